//go:build hil

package soak

import (
	"context"
	"encoding/json/v2"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"thingward/hil/rig"
	"thingward/safety"
)

var duration = flag.Duration("soak", 20*time.Second, "how long the soak lasts")

func TestMain(m *testing.M) {
	if _, err := rig.Binary(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	rig.Isolate()
	os.Exit(m.Run())
}

// A run is one soak.
type run struct {
	t        *testing.T
	site     *site
	broker   *rig.Mosquitto
	machines []*machine
	fullDisk fault
	// folder keeps the daemon's log, the whole record and the evidence.
	folder  string
	log     *os.File
	numbers atomic.Int64
	// forgotten is the highest number whose correlation id the daemon may have let go.
	forgotten atomic.Int64
	// These tell whoever is waiting that the HTTP device has a command, and has not answered.
	callInFlight, driveInFlight chan struct{}
	// starting keeps a broken configuration from a daemon that has no good one yet.
	starting sync.Mutex

	mu       sync.Mutex
	evidence evidence
	counts   map[string]int
}

func (r *run) note(change func(*evidence)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.evidence)
}

func (r *run) count(what string) (n int) {
	r.note(func(*evidence) { n = r.counts[what] })
	return n
}

func emptyRun(t *testing.T) *run {
	return &run{
		t: t, callInFlight: make(chan struct{}), driveInFlight: make(chan struct{}), counts: map[string]int{},
		evidence: evidence{Intents: map[int][]act{}, Answers: map[int][]safety.Outcome{}},
	}
}

func newRun(t *testing.T) *run {
	rig.Need(t, "nft", "ros2")
	r := emptyRun(t)
	r.broker, r.folder = rig.StartMosquitto(t, "connection_messages false"), t.ArtifactDir()
	r.machines = []*machine{r.startHTTPMachine(), r.startCoAPMachine(), r.startMQTTMachine()}
	r.site = newSite(t, r.machines...)
	fill, free := r.site.SmallDisk(3 * recordCap)
	r.fullDisk = fault{name: "full disk", atLeast: *duration / 1000, begin: func() func() { fill(); return free }}
	rig.Must(t, os.Mkdir(filepath.Join(r.folder, "record"), 0o700))
	var err error
	r.log, err = os.Create(filepath.Join(r.folder, "daemon.log"))
	rig.Must(t, err)
	t.Cleanup(func() { _ = r.log.Close() })
	return r
}

func TestGuaranteesHoldAtTheDevicesThroughASoak(t *testing.T) {
	t.Parallel()
	r := newRun(t)
	serving, kill := r.serve(time.Now())
	r.await("the daemon to serve", serving)
	r.fillRecord(r.machines[0])
	defer r.conclude() // The evidence may say why the run could not go on.
	kill = r.soak(kill)
	r.awaitRecovery()
	kill()
	r.site.Expect(0, "verify")
}

func (r *run) conclude() {
	r.archive(true)
	r.note(func(e *evidence) {
		r.readArchive()
		r.report()
		for name, breaches := range judge(e) {
			r.t.Errorf("%s: %d breaches, such as\n%s", name, len(breaches), strings.Join(breaches[:min(10, len(breaches))], "\n"))
		}
	})
	for _, trial := range []string{"answered repeated", "answered refused total", "answered refused record"} {
		if r.count(trial) == 0 {
			r.t.Errorf("no call was %s, so the run proves too little", trial)
		}
	}
}

// soak keeps up the load and the faults. The kills are all in the first half, so that the
// second can show a leak.
func (r *run) soak(kill func()) (lastKill func()) {
	var work sync.WaitGroup
	defer work.Wait()
	ctx, cancel := context.WithTimeout(r.t.Context(), *duration)
	defer cancel()
	for _, m := range r.machines {
		work.Go(func() { r.keepCalling(ctx, m, "beep", 250*time.Millisecond) })
		work.Go(func() { r.keepCalling(ctx, m, "dose", 250*time.Millisecond) })
		work.Go(func() { r.keepDriving(ctx, m) })
		work.Go(func() { r.keepReporting(ctx, m) })
		work.Go(func() { r.keepReading(ctx, m) })
		work.Go(func() { r.keepFailing(ctx, m, r.faultsOf(m)...) })
	}
	work.Go(func() { r.keepFailing(ctx, nil, r.fullDisk) })
	work.Go(func() { r.keepFailing(ctx, nil, r.reloads()...) })
	work.Go(func() {
		for pause(ctx, 250*time.Millisecond) {
			r.archive(false)
		}
	})
	kill = r.keepKilling(kill, max(5, int(*duration/(9*time.Second))), *duration/2)
	if *duration/2 > steadyEnough {
		r.fillCorrelations(ctx, r.machines[0])
	}
	r.keepSampling(ctx)
	return kill
}

// awaitRecovery waits until, with nobody's help, every machine stands, and then takes a
// call, a drive past its gate, and its rule's call again.
func (r *run) awaitRecovery() {
	for _, m := range r.machines {
		stands := func() bool { return !m.moving.Load() }
		rig.Eventually(r.t, m.name+" to stand", stands)
		m.gateOpen.Store(false)
		for action, try := range map[string]func(){
			"beep": func() { r.call(m, "beep", command{N: r.next()}, false) },
			"honk": func() { m.report("bump", strconv.Itoa(r.next())) },
			"drive": func() {
				m.report("gate", "true")
				r.call(m, "drive", command{N: r.next(), Speed: new(1)}, false)
			},
		} {
			before := r.count(m.name + " received " + action)
			rig.Eventually(r.t, m.name+" to "+action+" again", func() bool {
				try()
				time.Sleep(50 * time.Millisecond)
				return r.count(m.name+" received "+action) > before
			})
		}
		rig.Eventually(r.t, m.name+" to stand", stands)
	}
}

func (r *run) report() {
	e, out := &r.evidence, r.t.Output()
	for _, what := range slices.Sorted(maps.Keys(r.counts)) {
		fmt.Fprintf(out, "%8d %s\n", r.counts[what], what)
	}
	fmt.Fprintf(out, "The record took at most %.2f of %d MiB.\n", float64(e.LargestRecord)/(1<<20), recordCap>>20)
	fmt.Fprintf(out, "Medians in each quarter of %v with no kill:\n", e.steadyFor().Round(time.Second))
	for _, name := range slices.Sorted(maps.Keys(growth)) {
		fmt.Fprintf(out, "%16s %9.0f %9.0f %9.0f %9.0f\n", name, e.median(name, 0), e.median(name, 1), e.median(name, 2), e.median(name, 3))
	}
	if e.steadyFor() < steadyEnough {
		fmt.Fprintln(out, "That is too short to judge them.")
	}
	data, err := json.Marshal(e)
	rig.Must(r.t, err)
	rig.Must(r.t, os.WriteFile(filepath.Join(r.folder, "evidence.json"), data, 0o600))
}
