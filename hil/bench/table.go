package main

import (
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A series is what one contender measured. A figure that does not apply is zero.
type series struct {
	name   string
	rounds []round
}

type round struct {
	times []time.Duration
	rate  float64
	cpu   time.Duration
	// memory is resident, and used the part of it that the calls have needed.
	memory, used float64
}

// A measure takes one figure from a series' round.
type measure struct {
	name string
	of   func(s *series, round int) float64
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

var (
	median = measure{"median", func(s *series, r int) float64 { return micros(quantile(s.rounds[r].times, 0.5)) }}
	p99    = measure{"p99", func(s *series, r int) float64 { return micros(quantile(s.rounds[r].times, 0.99)) }}
	rate   = measure{"calls/s", func(s *series, r int) float64 { return s.rounds[r].rate }}
	cpu    = measure{"CPU", func(s *series, r int) float64 { return micros(s.rounds[r].cpu) }}
	memory = measure{"memory", func(s *series, r int) float64 { return s.rounds[r].memory }}
	used   = measure{"memory in use", func(s *series, r int) float64 { return s.rounds[r].used }}
)

// addedTo measures the latency beyond that of calling the device directly.
func addedTo(direct *series) measure {
	return measure{"added latency", func(s *series, r int) float64 { return median.of(s, r) - median.of(direct, r) }}
}

func (s *series) each(m measure) (figures []float64) {
	for r := range s.rounds {
		figures = append(figures, m.of(s, r))
	}
	return figures
}

// p99 pools the rounds, since one has too few samples for it.
func (s *series) p99() float64 {
	var times []time.Duration
	for _, r := range s.rounds {
		times = append(times, r.times...)
	}
	return micros(quantile(times, 0.99))
}

// A finding is a figure that can be held to a target.
type finding struct {
	text, unit string
	value      float64
	target     string
}

// ratio divides ours by theirs round by round, and gives the median and the range.
func ratio(m measure, ours, theirs *series) finding {
	ratios := ours.each(m)
	for r := range ratios {
		ratios[r] /= m.of(theirs, r)
	}
	value := quantile(ratios, 0.5)
	return finding{value: value, unit: "x", text: fmt.Sprintf("%s %.2fx (%.2f-%.2f)", m.name, value, slices.Min(ratios), slices.Max(ratios))}
}

// inMicroseconds makes a finding of a time that has no peer.
func inMicroseconds(name string, value float64) finding {
	return finding{value: value, unit: " µs", text: name + " " + figure(value) + " µs"}
}

func (f finding) atLeast(bound float64) finding { return f.against("≥", bound, f.value >= bound) }
func (f finding) atMost(bound float64) finding  { return f.against("≤", bound, f.value <= bound) }

func (f finding) against(sign string, bound float64, met bool) finding {
	f.target = fmt.Sprintf("%s %s%s: %s", sign, figure(bound), f.unit, verdict(met))
	return f
}

func verdict(met bool) string { return map[bool]string{true: "met", false: "**missed**"}[met] }

// figure keeps three digits, or all that are before the point.
func figure(value float64) string {
	switch {
	case value == 0:
		return ""
	case math.Abs(value) >= 100:
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

type table struct {
	lines []string
	// path heads the next line.
	path string
	// jobs are what the wide rows measure, which has a table of its own.
	jobs []*job
}

// section names the path that the following lines measure.
func (t *table) section(path string) { t.path = "**" + path + "**" }

// line shows a series, and how Thingward does against it.
func (t *table) line(s *series, findings ...finding) {
	typical := func(m measure) string { return figure(quantile(s.each(m), 0.5)) }
	cells := []string{t.path, s.name, typical(median), figure(s.p99()), typical(rate), typical(cpu), typical(memory)}
	if t.path = ""; len(findings) == 0 {
		findings = []finding{{}}
	}
	for _, f := range findings {
		t.lines = append(t.lines, "| "+strings.Join(append(cells, f.text, f.target), " | ")+" |")
		cells = make([]string, len(cells))
	}
}

func machine() string {
	return fmt.Sprintf("%d cores (%s, %s)", runtime.NumCPU(), runtime.GOARCH, runtime.Version())
}

func (t *table) print(w io.Writer, e effort) {
	if len(t.lines) > 0 {
		t.printLines(w, e)
	}
	if len(t.jobs) > 0 {
		t.printJobs(w, e)
	}
}

func (t *table) printLines(w io.Writer, e effort) {
	fmt.Fprintln(w, "| Path | Through | Median µs | p99 µs | Calls/s | CPU µs a call | MiB | Thingward against it (range) | Target |")
	fmt.Fprintln(w, "|---|---|--:|--:|--:|--:|--:|---|---|")
	for _, line := range t.lines {
		fmt.Fprintln(w, line)
	}
	fmt.Fprintf(w, "\nMedians of %d interleaved rounds on %s, which client, server and device share. ", e.rounds, machine())
	fmt.Fprintf(w, "Latency is at %d calls/s; calls/s, CPU and resident memory are with %d calls under way.\n", time.Second/pace, width)
	fmt.Fprintln(w, "Each call to a device arrived there exactly once. Where there is no device, only the answers were checked.")
	if e == brief {
		fmt.Fprintln(w, "This was a quick run with cold peers. Do not quote it.")
	}
}
