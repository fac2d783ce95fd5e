package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"thingward/hil/rig"
)

const (
	// growth is how much larger the second size of each job is.
	growth = 10
	// leeway allows for noise, and for caches that hold only the smaller job.
	leeway = 1.5
	// mostRuns is how often a quick job is run.
	mostRuns = 5
	// promptly is how soon a command that asks a running daemon for little must end.
	promptly = 30 * time.Millisecond
)

// A cost is what a job took, in the daemon and the command together.
type cost struct {
	wall, cpu time.Duration
	// memory is the peak in MiB.
	memory float64
}

// A job has a cost at each of two sizes.
type job struct {
	inputs, name string
	prompt       bool
	costs        []cost
}

// A survey times jobs on one site.
type survey struct {
	*bench
	site   *rig.Site
	inputs string
	// runs counts the runs of all its jobs.
	runs int64
}

// atBothSizes has a survey made at a tenth of the largest size, and at that size.
// inputs describes the largest.
func (b *bench) atBothSizes(inputs string, largest int, conduct func(s *survey, size int)) {
	for _, size := range []int{largest / growth, largest} {
		s := &survey{bench: b, inputs: inputs}
		conduct(s, size/b.shrink)
		s.stopDaemon()
	}
}

func (s *survey) stopDaemon() {
	if s.site.Daemon != nil {
		s.must(s.site.Daemon.Process.Signal(os.Interrupt))
		s.finish(s.site.Daemon)
		s.site.Daemon = nil
	}
}

// measure keeps the quickest of a few runs, or the only one of a long job. run returns
// the cost of any process besides the running daemon.
func (s *survey) measure(name string, run func() cost) *job {
	const enough = time.Second
	var best cost
	for i, over := 0, after(enough); i < mostRuns && !over(); i++ {
		if c := s.withDaemon(run); i == 0 || c.wall < best.wall {
			best = c
		}
	}
	return s.keep(name, best)
}

func (s *survey) withDaemon(run func() cost) cost {
	s.runs++
	daemon := s.site.Daemon
	var before time.Duration
	if daemon != nil {
		const resetPeak = "5"
		s.must(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", daemon.Process.Pid), []byte(resetPeak), 0))
		before = s.cpuTime(daemon)
	}
	start := time.Now()
	c := run()
	if c.wall = time.Since(start); daemon != nil {
		c.cpu, c.memory = c.cpu+s.cpuTime(daemon)-before, c.memory+daemon.Memory(s, "VmHWM")
	}
	return c
}

func (s *survey) keep(name string, c cost) *job {
	at := slices.IndexFunc(s.jobs, func(j *job) bool { return j.inputs == s.inputs && j.name == name })
	if at < 0 {
		at, s.jobs = len(s.jobs), append(s.jobs, &job{inputs: s.inputs, name: name})
	}
	s.jobs[at].costs = append(s.jobs[at].costs, c)
	return s.jobs[at]
}

// request measures something that only the daemon works for.
func (s *survey) request(name string, run func()) {
	s.measure(name, func() cost { run(); return cost{} })
}

// start measures the daemon's start, once, and leaves it running.
func (s *survey) start(name string) {
	begun := time.Now()
	s.site.Serve()
	s.keep(name, cost{time.Since(begun), s.cpuTime(s.site.Daemon), s.site.Daemon.Memory(s, "VmHWM")})
}

// launch measures a command that serves, until it says that it does, and leaves it running.
func (s *survey) launch(ready *regexp.Regexp, args ...string) cost {
	begun := time.Now()
	s.site.Daemon = rig.Start(s, s.site.Command(args...))
	s.site.Daemon.Await(s, ready)
	return cost{time.Since(begun), s.cpuTime(s.site.Daemon), s.site.Daemon.Memory(s, "VmHWM")}
}

// command measures a command line that must succeed and print want.
func (s *survey) command(line, want string) *job { return s.commandOn("", line, want) }

// commandOn is like command, with this on standard input.
func (s *survey) commandOn(input, line, want string) *job {
	return s.measure("`"+line+"`", func() cost { return s.execute(input, line, want) })
}

func (s *survey) execute(input, line, want string) (c cost) {
	// The peak that wait4 gives for our own child would include this program's memory.
	s.site.Under = []string{rig.Need(s, "/usr/bin/time", "bench-tools"), "--format=%M", "--output=" + s.site.Path("peak")}
	command := s.site.Command(strings.Fields(line)...)
	s.site.Under = nil
	var out bytes.Buffer
	command.Stdin, command.Stdout = strings.NewReader(input), &out
	p := rig.Start(s, command)
	if s.finish(p); !bytes.Contains(out.Bytes(), []byte(want)) {
		s.Fatalf("thingward %s did not print %q, but %.500s", line, want, &out)
	}
	out = bytes.Buffer{} // The process is remembered until the row ends.
	peak, err := os.ReadFile(s.site.Path("peak"))
	s.must(err)
	return cost{cpu: p.ProcessState.UserTime() + p.ProcessState.SystemTime(), memory: float64(s.integer(strings.TrimSpace(string(peak)))) / 1024}
}

// getter returns a connection whose every request is a GET of this path.
func (s *survey) getter(path string) *connection {
	c := s.connect(s.site.URL + "/")
	c.head = strings.Replace(c.head, "POST / ", "GET "+path+" ", 1)
	return c
}

// get measures a GET whose answer must hold want.
func (s *survey) get(path, want string) {
	c := s.getter(path)
	s.request("GET `"+path+"`", func() { s.expect(c, nil, want) })
}

// post measures a POST whose answer must hold want.
func (s *survey) post(name, path, body, want string) {
	c := s.connect(s.site.URL + path)
	s.request(name, func() { s.expect(c, []byte(body), want) })
}

// firstEvent measures the time until a new stream has sent a line that holds want.
func (s *survey) firstEvent(path, want string) {
	s.request("GET `"+path+"`, to its first event", func() {
		c := s.getter(path)
		defer c.Close()
		s.must(c.send(nil))
		s.must(c.SetReadDeadline(time.Now().Add(rig.Patience)))
		response, err := http.ReadResponse(c.reader, nil) //nolint:bodyclose // The connection is closed.
		s.must(err)
		for lines, line := bufio.NewReader(response.Body), ""; !strings.Contains(line, want); s.must(err) {
			line, err = lines.ReadString('\n')
		}
	})
}

func (b *bench) expect(c *connection, body []byte, want string) (reply []byte) {
	reply, err := c.post(body)
	if b.must(err); !bytes.Contains(reply, []byte(want)) {
		b.Fatalf("the answer lacks %q: %.500q", want, reply)
	}
	return reply
}

func (t *table) printJobs(w io.Writer, e effort) {
	fmt.Fprintf(w, "| Largest input | Job | ms at a tenth | ms | CPU ms at a tenth | CPU ms | MiB at a tenth | MiB | Growth ≤ %gx | A tenth in %v |\n", growth*leeway, promptly)
	fmt.Fprintln(w, "|---|---|--:|--:|--:|--:|--:|--:|---|---|")
	millis := func(d time.Duration) string { return figure(micros(d) / 1000) }
	var previous string
	for _, j := range t.jobs {
		if len(j.costs) < 2 { // Its row failed.
			continue
		}
		small, large, inputs, prompt := j.costs[0], j.costs[1], "", ""
		if j.inputs != previous {
			inputs, previous = "**"+j.inputs+"**", j.inputs
		}
		if j.prompt {
			prompt = verdict(small.wall <= promptly)
		}
		slower, larger := float64(large.wall)/float64(small.wall), large.memory/small.memory
		fmt.Fprintf(w, "| %s | %s | %s | %s | %s | %s | %s | %s | time %.1fx, memory %.1fx: %s | %s |\n", inputs, j.name, millis(small.wall), millis(large.wall),
			millis(small.cpu), millis(large.cpu), figure(small.memory), figure(large.memory), slower, larger, verdict(max(slower, larger) <= growth*leeway), prompt)
	}
	fmt.Fprintf(w, "\nThe quickest of up to five runs on %s. CPU and peak memory are the command's and the daemon's together.\n", machine())
	if e == brief {
		fmt.Fprintf(w, "This was a quick run on inputs %d times smaller. Do not quote it.\n", e.shrink)
	}
}
