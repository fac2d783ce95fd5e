package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"sync"
	"testing/synctest"
	"time"

	"thingward/daemon"
	"thingward/safety"
	"thingward/safety/record"
	"thingward/safety/record/recordtest"
	"thingward/wot"
	"thingward/wot/chans"
)

const (
	// warmUp lets subscriptions settle before the first step, since a button does not
	// count on a link that has only just come up.
	warmUp       = time.Second
	defaultStart = "2030-01-01T12:00:00Z"
	// via names the runner in the record, and is the session of all its calls.
	via = "test"
)

// Run runs each scenario against a daemon of its own. It ends early with ctx.
func (s *Suite) Run(ctx context.Context) iter.Seq[Result] {
	return func(yield func(Result) bool) {
		for _, scenario := range s.Scenarios {
			if ctx.Err() != nil || !yield(s.runOne(ctx, scenario)) {
				return
			}
		}
	}
}

func (s *Suite) runOne(ctx context.Context, scenario *Scenario) (result Result) {
	began := time.Now()
	switch {
	case len(scenario.Real) == 0:
		result = s.runOnTwins(ctx, scenario)
	case !s.options.Real:
		result = Result{Verdict: Skipped, Reason: "it leaves Things real, which needs --real"}
	case s.halted:
		result = Result{Verdict: Skipped, Reason: "an earlier scenario on real Things failed"}
	default:
		result = s.runForReal(ctx, scenario)
		s.halted = result.Verdict == Failed
	}
	result.Name, result.File, result.Took = scenario.Name, scenario.Place.File(), time.Since(began).Seconds()
	return result
}

func failure(err error) Result { return Result{Verdict: Failed, Reason: err.Error()} }

func (s *Suite) runOnTwins(ctx context.Context, scenario *Scenario) Result {
	// It holds little but the daemon's lock: the record is in memory.
	state, err := os.MkdirTemp("", "thingward.test.")
	if err != nil {
		return failure(err)
	}
	defer os.RemoveAll(state)
	patience := cmp.Or(s.options.Patience, time.Minute)
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it did not end within %v of real time; see --timeout", patience))
	defer cancel()
	return inBubble(ctx, s.options.T, func() Result {
		start, _ := time.Parse(time.RFC3339, cmp.Or(scenario.Start, defaultStart)) // It was checked.
		time.Sleep(time.Until(start))
		r := s.newRun(context.Background(), scenario, state)
		r.disk, r.abandoned = recordtest.New(0), ctx.Err
		return r.play()
	})
}

// A run is one playing of a scenario.
type run struct {
	*Suite
	scenario *Scenario
	// ctx ends a run on real Things. A bubble cannot wait on what is outside it, so a
	// run on twins asks abandoned between steps.
	ctx       context.Context
	abandoned func() error
	state     string
	// disk holds the record on virtual time, and is otherwise nil.
	disk  *recordtest.Disk
	world *world
	story *timeline
	began time.Time

	daemon *daemon.Daemon
	crash  context.CancelFunc
	// opened, unless nil, is told of each daemon that starts.
	opened func(*daemon.Daemon)

	// caused is when the last cause began.
	caused time.Time
	// pending holds the calls that are left waiting, oldest first.
	pending []*pendingCall
	calls   sync.WaitGroup
}

func (s *Suite) newRun(ctx context.Context, scenario *Scenario, state string) *run {
	r := &run{Suite: s, scenario: scenario, ctx: ctx, abandoned: ctx.Err, state: state, began: time.Now(), story: &timeline{}}
	r.world = newWorld(scenario.Real, r.story)
	return r
}

func (r *run) virtual() bool { return r.disk != nil }

func (r *run) kernel() *safety.Kernel { return r.daemon.Kernel() }

func (r *run) play() Result {
	for name, value := range r.scenario.Given {
		property := r.lookUp(name, wot.Property)
		r.world.twins.Twin(property.Thing.Name).Set(property.Name, value)
	}
	err := r.start()
	if err == nil {
		err = r.warmUp()
	}
	if r.caused = time.Now(); err == nil {
		err = r.steps(r.scenario.Steps)
	}
	result := Result{Verdict: Passed, Covered: time.Since(r.began).Seconds()}
	r.story.end()
	// A twin that is still cut off owes nobody its stop.
	for name := range r.things {
		r.world.twins.Twin(name).Restore()
	}
	if ending := errors.Join(r.stop(), r.world.close()); ending != nil && !r.virtual() {
		err = errors.Join(err, ending)
	}
	if err != nil {
		result.Verdict, result.Reason = Failed, err.Error()
		if failed, ok := errors.AsType[*stepError](err); ok {
			result.Step, result.Place = failed.step.number, failed.step.Place.String()
		}
	}
	if err != nil || r.options.Timelines {
		result.Timeline = r.story.tell(r.began, r.entries())
	}
	return result
}

func (r *run) entries() iter.Seq2[record.Entry, error] {
	if r.virtual() {
		return record.Folder{Dir: r.state, Disk: r.disk}.Entries(record.Filter{})
	}
	return record.Entries(r.state, record.Filter{})
}

func (r *run) lastEntry() ([]record.Entry, error) {
	if r.virtual() {
		return record.Folder{Dir: r.state, Disk: r.disk}.Tail(record.Filter{}, 1)
	}
	return record.Tail(r.state, record.Filter{}, 1)
}

func (r *run) daemonOptions() daemon.Options {
	alive, crash := context.WithCancel(context.Background())
	board := &switchboard{r.world, alive}
	r.crash = crash
	options := daemon.Options{
		Config: r.options.Config, State: r.state, Listen: "off", Fetch: r.fetch, BusTDs: r.busTDs, Rehearsal: true,
		Bindings: func(string) wot.Binding { return board },
		Logger:   slog.New(&storyLog{story: r.story, muted: board.crashed}),
		// `thingward stop` must reach whatever moves real devices.
		Socket: !r.virtual(),
	}
	if r.virtual() {
		options.Disk, options.Boot = r.disk, &record.Boot{ID: via, Uptime: time.Since(r.began)}
	}
	return options
}

func (r *run) start() (err error) {
	if r.daemon, err = daemon.Start(r.ctx, r.daemonOptions()); err != nil {
		return fmt.Errorf("the daemon does not start: %w", err)
	}
	r.story.follow(r.kernel().Record(), r.kernel().Record().Last())
	if r.opened != nil {
		r.opened(r.daemon)
	}
	return nil
}

func (r *run) warmUp() error {
	if !r.virtual() {
		if err := r.awaitLinks(); err != nil {
			return err
		}
	}
	return r.sleep(warmUp)
}

// stop ends the daemon, and with it the calls that wait.
func (r *run) stop() error {
	if r.daemon == nil {
		return nil
	}
	defer r.calls.Wait()
	d := r.daemon
	r.daemon = nil
	return d.Close()
}

func (r *run) restart(s *Step) error {
	if s.Daemon == "crash" {
		r.crash()
		r.disk = r.disk.Kill()
	}
	if err := r.stop(); err != nil && s.Daemon != "crash" {
		r.story.say("    " + err.Error())
	}
	if last, _ := r.lastEntry(); len(last) > 0 { // It only orders the timeline.
		r.story.follow(nil, last[0].Seq)
	}
	if err := r.sleep(s.Down.Duration()); err != nil {
		return err
	}
	r.caused = time.Now()
	return r.start()
}

// settle waits, on virtual time, until all that can happen at this instant has.
func (r *run) settle() {
	if r.virtual() {
		synctest.Wait()
	}
}

func (r *run) sleep(span time.Duration) error {
	chans.Sleep(r.ctx, span)
	r.settle()
	return context.Cause(r.ctx)
}

func (r *run) wait(s *Step) error { return r.sleep(s.Wait.Duration()) }

// A stepError is why a step failed.
type stepError struct {
	step *Step
	err  error
}

func (e *stepError) Error() string { return e.err.Error() }

func (r *run) steps(steps []Step) error {
	for i := range steps {
		s := &steps[i]
		err := r.step(s)
		if _, placed := errors.AsType[*stepError](err); placed {
			return err
		} else if err != nil {
			r.story.say("    FAILS: " + err.Error())
			return &stepError{s, err}
		}
	}
	return nil
}

func (r *run) step(s *Step) error {
	if err := cmp.Or(context.Cause(r.ctx), r.abandoned()); err != nil {
		return err
	}
	r.story.add(lazily(func() string { return "step " + s.number + ": " + s.String() }))
	if verbs[s.verb].cause {
		r.caused = time.Now()
		r.world.locked(func() { r.world.commands, r.world.overflow = nil, false })
	}
	err := verbs[s.verb].run(r, s)
	r.settle()
	return cmp.Or(context.Cause(r.ctx), err)
}

func (r *run) repeat(s *Step) error {
	for round := range s.Repeat {
		if err := r.steps(s.Steps); err != nil {
			return fmt.Errorf("in round %d: %w", round+1, err)
		}
	}
	return nil
}
