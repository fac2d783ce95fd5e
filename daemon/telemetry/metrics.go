package telemetry

import (
	"fmt"
	"maps"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"time"

	"thingward/rules"
	"thingward/safety"
	"thingward/wot"
)

// MediaType is that of Prometheus's text format.
const MediaType = "text/plain; version=0.0.4; charset=utf-8"

// mostSeries bounds each metric, whatever the size of the fleet.
const mostSeries = 1000

// Status is what the gauges show.
type Status struct {
	safety.Status
	Version        string
	Started        time.Time
	Links          []wot.Link
	Rules          []rules.Status
	Questions      int
	ConfigRejected bool
}

// Metrics returns all metrics, in Prometheus's text format.
func (t *Telemetry) Metrics(status Status) []byte {
	var x exposition
	t.counts.snapshot().expose(&x)
	status.expose(&x)
	exposeRuntime(&x)
	if t.tracer != nil {
		x.single("telemetry_entries_missed_total", "Entries of the record that tracing fell too far behind to read.", float64(t.missed.Load()))
		x.single("telemetry_spans_dropped_total", "Spans that did not reach the collector.", float64(t.tracer.exporter.dropped.Load()))
	}
	x.single("telemetry_series_omitted", "Series left out of this scrape, past the limit for one metric.", float64(x.omitted))
	return x.text
}

func (c *counts) expose(x *exposition) {
	labelled := func(name, help, label string, counts map[string]int64) {
		x.family(name, help)
		for _, value := range slices.Sorted(maps.Keys(counts)) {
			x.sample(float64(counts[value]), label, value)
		}
	}
	labelled("calls_total", "Calls, by outcome.", "outcome", c.calls)
	labelled("refusals_total", "Refusals, by the check that failed.", "code", c.refusals)
	labelled("stop_steps_total", "Attempts to send a stop step, by outcome.", "outcome", c.stopSteps)
	x.single("emergency_stops_total", "Times that the emergency stop was asked for.", float64(c.latchings))

	const name = "call_duration_seconds"
	x.head(name, "histogram", "Time from a call's intent to its outcome.")
	x.name = name + "_bucket"
	var count int64
	for i, n := range c.buckets {
		bound := "+Inf"
		if count += n; i < len(bounds) {
			bound = strconv.FormatFloat(bounds[i], 'f', -1, 64)
		}
		x.sample(float64(count), "le", bound)
	}
	x.text = fmt.Appendf(x.text, "thingward_%s_sum %v\nthingward_%[1]s_count %[3]d\n", name, c.seconds, count)
}

func (s Status) expose(x *exposition) {
	x.family("build_info", "The running version.")
	x.sample(1, "version", s.Version)
	x.single("start_time_seconds", "When the daemon started, since 1970.", float64(s.Started.Unix()))
	x.single("stopped", "1 while the emergency stop is set.", bit(s.Latch.Set))
	x.single("open_calls", "Calls whose stop has yet to get through.", float64(len(s.Open)))
	x.single("stops_pending", "Stop steps that are still being tried.", float64(len(s.Stops)))
	x.single("questions_waiting", "Open questions, counted once for each person who is asked.", float64(s.Questions))
	x.single("config_rejected", "1 while the files on disk are not in force.", bit(s.ConfigRejected))
	x.single("record_fault", "1 while the record cannot be written.", bit(s.Record.Fault != ""))

	// Links that are down and readings that are not live come first, so that no limit hides them.
	x.family("link_up", "1 while a connection is up.")
	for _, up := range []bool{false, true} {
		for _, link := range s.Links {
			if link.Up == up {
				x.sample(bit(up), "address", link.Address)
			}
		}
	}
	x.family("reading_live", "1 while a followed property has a live, valid reading.")
	for _, live := range []bool{false, true} {
		for _, r := range s.Readings {
			if (r.Live && r.Valid) == live {
				x.sample(bit(live), "property", r.Name)
			}
		}
	}
	x.family("reading_age_seconds", "The age of a followed property's last reading.")
	for _, r := range s.Readings {
		if !r.Received.IsZero() {
			x.sample(r.Age, "property", r.Name)
		}
	}
	x.family("rule_firings_total", "A rule's firings since it last changed.")
	for _, rule := range s.Rules {
		x.sample(float64(rule.Fired), "rule", rule.Name)
	}
	x.family("rule_drops_total", "A rule's messages and firings that came to nothing, by reason.")
	for _, rule := range s.Rules {
		for _, reason := range slices.Sorted(maps.Keys(rule.Dropped)) {
			x.sample(float64(rule.Dropped[reason]), "rule", rule.Name, "reason", string(reason))
		}
	}
}

// exposeRuntime gives what shows a leak, and cannot be seen from outside the process.
func exposeRuntime(x *exposition) {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	x.single("heap_live_bytes", "Memory that the last garbage collection found in use.", float64(heap[0].Value.Uint64()))
	x.single("goroutines", "Goroutines in the daemon.", float64(runtime.NumGoroutine()))
}

func bit(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

// An exposition is a scrape that is being written.
type exposition struct {
	text []byte
	name string
	// written holds the label sets of the current metric: one twice would fail the scrape.
	written map[string]bool
	omitted int
}

func (x *exposition) head(name, kind, help string) {
	x.name, x.written = name, map[string]bool{}
	x.text = fmt.Appendf(x.text, "# HELP thingward_%s %s\n# TYPE thingward_%[1]s %[3]s\n", name, help, kind)
}

// family begins a counter or a gauge, as its name says.
func (x *exposition) family(name, help string) {
	if strings.HasSuffix(name, "_total") {
		x.head(name, "counter", help)
	} else {
		x.head(name, "gauge", help)
	}
}

func (x *exposition) single(name, help string, value float64) {
	x.family(name, help)
	x.sample(value)
}

// sample takes labels as name, value.
func (x *exposition) sample(value float64, labels ...string) {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+escapeLabel(pair[1])+`"`)
	}
	var set string
	if pairs != nil {
		set = "{" + strings.Join(pairs, ",") + "}"
	}
	switch {
	case x.written[set]:
	case len(x.written) >= mostSeries:
		x.omitted++
	default:
		x.written[set] = true
		x.text = fmt.Appendf(x.text, "thingward_%s%s %v\n", x.name, set, value)
	}
}

func escapeLabel(value string) string {
	value = strings.ReplaceAll(strings.ToValidUTF8(value, "\ufffd"), `\`, `\\`)
	return strings.ReplaceAll(strings.ReplaceAll(value, `"`, `\"`), "\n", `\n`)
}
