package rules

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/chans"
)

const (
	// A rule's queue holds at most this many firings, and this many bytes of arguments.
	maxQueued      = 1024
	maxQueuedBytes = 4 * wot.MaxArguments
	// A longer correlation id is replaced by its digest.
	maxCorrelation = 128
)

var (
	errRetired   = errors.New("the rule was changed or removed")
	errOvertaken = errors.New("another firing sent its stop")
)

// A firing is a rule's decision to act.
type firing struct {
	// ctx ends with the rule, or when a later stop overtakes the firing.
	ctx          context.Context
	at, notAfter time.Time
	// came is when its trigger did.
	came              time.Time
	correlation, note string
	// latching is closed by the first emergency stop after the firing.
	latching <-chan struct{}
	// args has an item for each step.
	args [][]byte
	size int
	// tickets stand for the leading stops, which are on their way.
	tickets []*ticket
	// followed is set if another firing was waiting when this one's turn came.
	followed bool
	circuit  *circuit
	// cutShort, if there are several steps, halts them.
	cutShort func(reason string)
	turn
}

func (f *firing) latched() bool { return chans.Closed(f.latching) }

// fireLocked reports whether the rule fired.
func (r *rule) fireLocked(o occasion, readings []any) bool {
	now := time.Now()
	if !r.lastFired.IsZero() && now.Sub(r.lastFired) < r.Cooldown.Duration() {
		r.dropLocked(cause{Cooldown, "it fired too lately"})
		return false
	}
	if r.ownEcho(o.data) {
		r.dropLocked(cause{Echo, "the entry is of a rule that watches the record itself"})
		return false
	}
	f := &firing{came: o.at, at: now, notAfter: o.notAfter, correlation: o.correlation, args: make([][]byte, len(r.steps)), circuit: r.links.circuit}
	if f.correlation == "" && !o.stamp.IsZero() && r.stops < len(r.steps) {
		// This keeps a redelivery from acting again, even after a restart.
		f.correlation = r.Event + "@" + strconv.FormatInt(o.stamp.UnixNano(), 10) + "/" + digest(string(wot.AppendJSON(nil, o.data)))
	}
	// Nothing starts unless every step has its arguments, but a stop goes regardless.
	var failure error
	for i, s := range r.steps {
		var err error
		if f.args[i], err = s.arguments(o.data, readings); err != nil {
			failure = err
		}
		f.size += len(f.args[i])
	}
	if failure != nil {
		if r.dropLocked(cause{Error, failure.Error()}); r.stops == 0 {
			return false
		}
	}
	r.fired, r.lastFired = r.fired+1, now
	r.sendStopsLocked(f)
	if failure == nil && r.stops < len(r.steps) {
		r.enqueueLocked(f)
	}
	return true
}

func (r *rule) enqueueLocked(f *firing) {
	f.ctx, f.latching = r.currentEpoch(), r.engine.kernel.NextLatching()
	if len(f.correlation) > maxCorrelation {
		f.correlation = digest(f.correlation)
	}
	f.take(r.links.line)
	for len(r.queue) == maxQueued || len(r.queue) > 0 && r.queuedBytes+f.size > maxQueuedBytes {
		r.dequeueLocked().pass()
		r.dropLocked(cause{Full, "its queue was full, so the oldest firing went"})
	}
	r.queue, r.queuedBytes = append(r.queue, f), r.queuedBytes+f.size
	r.prompts.Add(1)
	if r.finished == nil {
		r.finished = make(chan struct{})
		r.engine.work.Go(r.work)
	}
	chans.Signal(r.wake)
}

func (r *rule) dequeueLocked() *firing {
	if len(r.queue) == 0 {
		return nil
	}
	f := r.queue[0]
	if r.queue[0], r.queuedBytes = nil, r.queuedBytes-f.size; len(r.queue) == 1 {
		r.queue = r.queue[:0] // This keeps the memory.
	} else {
		r.queue = r.queue[1:]
	}
	return f
}

// work carries out the rule's firings in order, until the rule ends.
func (r *rule) work() {
	defer close(r.finished)
	if r.predecessor != nil {
		<-r.predecessor
	}
	for {
		r.mu.Lock()
		f, ended := r.dequeueLocked(), r.ended()
		if r.busy = f != nil; r.busy {
			f.followed = len(r.queue) > 0
		}
		r.mu.Unlock()
		switch {
		case f != nil:
			why := r.traced(f.came, f.at, func(note string) cause {
				f.note = note
				return r.run(f)
			})
			if f.pass(); why.any() {
				r.drop(why)
			}
		case ended:
			return
		default:
			select {
			case <-r.wake:
			case <-r.life.Done():
			}
		}
	}
}

// run carries out the steps after the leading stops, and says why if it halts.
func (r *rule) run(f *firing) (why cause) {
	if why = r.awaitStart(f); why.any() {
		return why
	}
	if len(r.steps) > 1 { // A later step may count on an earlier one's machine.
		var halt context.CancelCauseFunc
		f.ctx, halt = context.WithCancelCause(f.ctx)
		defer halt(nil)
		f.cutShort = func(reason string) { halt(errors.New("an earlier step was stopped: " + reason)) }
	}
	var abandon func()
	for i := r.stops; i < len(r.steps) && !why.any(); i++ {
		var open bool
		open, why = r.runStep(f, i)
		if f.pass(); open && abandon == nil && len(r.steps) > 1 {
			// A step that hangs must not put off the stop of those before it.
			abandon = sync.OnceFunc(func() { r.engine.kernel.Leave(r.Name, "") })
			defer context.AfterFunc(f.ctx, abandon)()
		}
	}
	if abandon != nil && (why.any() || f.ctx.Err() != nil) {
		abandon()
	}
	return why
}

func (r *rule) awaitStart(f *firing) cause {
	for _, t := range f.tickets {
		if !chans.Await(f.ctx, t.done) {
			return interruption(f.ctx)
		}
		if !t.through {
			return cause{Halted, "a stop before the other steps did not get through"}
		}
	}
	if r.looping(f) {
		return cause{Loop, "its calls keep triggering it, so it was cut off; if that is meant, set may_loop"}
	}
	f.await(f.ctx, f.at)
	if !time.Now().Before(f.notAfter) {
		return cause{Late, "it waited for longer than " + r.maxAge.String() + " allows"}
	}
	return cause{}
}

// runStep reports whether the step left a call open, and why if the steps must halt.
func (r *rule) runStep(f *firing, i int) (open bool, why cause) {
	s, kernel := r.steps[i], r.engine.kernel
	switch {
	case f.ctx.Err() != nil:
		return false, interruption(f.ctx)
	case f.latched(): // Resuming restarts nothing.
		return false, cause{Halted, "the emergency stop was set after it fired"}
	case s.target == nil && kernel.Stopped(safety.EmergencyStop): // It could outlast the stop.
		return false, cause{Halted, "the emergency stop is set"}
	case s.target == nil:
		select {
		case <-time.After(s.Wait.Duration()):
		case <-f.latching:
		case <-f.ctx.Done():
		}
		return false, cause{}
	}
	call := safety.Call{Caller: r.Name, Via: via, Note: f.note, Target: s.Invoke, Args: f.args[i], Correlation: f.correlation, Hold: s.Hold.Duration(), CutShort: f.cutShort}
	if i == r.stops {
		call.NotAfter = f.notAfter
	}
	call.Followed = f.followed && len(r.steps) == 1
	if call.Correlation != "" && len(r.steps) > 1 {
		call.Correlation += "#" + strconv.Itoa(i+1)
	}
	result := kernel.Call(f.ctx, call)
	if result.Repeated {
		return false, cause{Repeat, "it has acted on this message before"}
	}
	open = result.Open || s.target.StopsRemotely && !s.Keep && result.Outcome != safety.Refused
	if why = r.note(s, result); why.any() || !result.Running || len(r.steps) == 1 {
		return open, why
	}
	switch task, fault := kernel.AwaitTask(f.ctx, r.Name, s.Invoke, result.ID, nil); {
	case f.ctx.Err() != nil:
		why = interruption(f.ctx)
	case fault != nil:
		why = cause{Halted, s.Invoke + ": " + fault.Detail}
	case task.State != wot.ActionCompleted:
		why = cause{Halted, s.Invoke + " ended as " + string(task.State) + " " + task.Detail}
	}
	return open, why
}

// note counts a call that got through, or says why it did not.
func (r *rule) note(s *step, result safety.Result) cause {
	if !result.Outcome.Done() {
		return cause{Reason(result.Outcome), s.Invoke + ": " + result.Detail}
	}
	r.calls.Add(1)
	return cause{}
}

func interruption(ctx context.Context) cause {
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return cause{Halted, err.Error()}
	}
	return cause{Halted, "the daemon is shutting down"}
}
