package safety

import (
	"context"
	"errors"
	"slices"
	"time"

	"thingward/safety/record"
	"thingward/wot"
	"thingward/wot/chans"
)

// Ended long actions can still be asked about: this many, with this many bytes of output.
const keptTasks, keptTaskBytes = 1000, 16 << 20

// A task is a long action that we follow, or have to cancel.
type task struct {
	state   Task
	id      wot.CallID
	handle  string
	port    *port
	opening *opening
	// followed is false if we can only cancel it blindly: after a crash, an unknown
	// outcome, or losing track of it.
	followed bool
	// done is closed when state is final, and moved, if not nil, on any change.
	done, moved chan struct{}
	// bytes is the rough size of state, once it is archived.
	bytes int
}

type tasks struct {
	byID  map[string]*task
	ended []string
	bytes int
}

// archive keeps an ended task's state alone, as its opening would keep a whole policy alive.
func (all *tasks) archive(state Task) {
	t := &task{state: state, bytes: keptTaskBytes - roomAfter(state.Output, roomAfter(state.Progress, keptTaskBytes))}
	all.byID[state.ID], all.ended, all.bytes = t, append(all.ended, state.ID), all.bytes+t.bytes
	for len(all.ended) > keptTasks || len(all.ended) > 1 && all.bytes > keptTaskBytes {
		all.bytes -= all.byID[all.ended[0]].bytes
		delete(all.byID, all.ended[0])
		all.ended = all.ended[1:]
	}
}

func (k *Kernel) newTaskLocked(o *opening, id wot.CallID, caller string, port *port, handle string) *task {
	t := &task{id: id, handle: handle, port: port, opening: o, done: make(chan struct{}), state: Task{
		ID: id.String(), Caller: caller, Target: port.form.Affordance.Target(), State: wot.ActionRunning, Started: time.Now(),
	}}
	o.keep(port)
	o.tasks[t], k.tasks.byID[t.state.ID] = true, t
	return t
}

// checkRunningLocked bounds a caller's long actions that have no stop, each of which is
// an opening by itself.
func (k *Kernel) checkRunningLocked(c *call) *Fault {
	if c.grant.tracker == nil || len(k.openings) < maxOpenCalls {
		return nil
	}
	running := 0
	for _, o := range k.openings {
		if o.caller == c.Caller && o.target == c.grant.name {
			running++
		}
	}
	if running < maxOpenCalls {
		return nil
	}
	return refuse(CodeRate, "%d calls of %s are running already; wait for them or cancel them", running, c.grant.name)
}

func (k *Kernel) trackLocked(o *opening, c *call, d delivery) {
	t := k.newTaskLocked(o, c.id, c.Caller, c.grant.port, d.Handle)
	c.task = t
	if d.Running {
		t.followed = k.goLocked(func() { k.follow(t) })
	}
}

func (t *task) tracker() wot.Tracker { return t.port.endpoint.(wot.Tracker) }

func (k *Kernel) follow(t *task) {
	ending, err := t.tracker().Follow(k.life, t.id, t.handle, func(progress any) {
		k.mu.Lock()
		defer k.mu.Unlock()
		t.state.Progress = progress
		t.notifyLocked()
	})
	if err == nil && ending.Output != nil {
		if picked, _, err := t.port.form.Pick(ending.Output); err == nil {
			ending.Output = picked
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	switch o := t.opening; {
	case k.life.Err() != nil: // It stays open in the record.
	case err == nil:
		k.endTaskLocked(t, ending)
	case o.reason == "":
		t.followed = false
		k.stopLocked(o, nil, "we lost track of "+t.state.Target+": "+err.Error())
	default:
		t.followed = false
		o.attempts = append(o.attempts, k.cancelLocked(t))
	}
}

func (t *task) notifyLocked() {
	if t.moved != nil {
		close(t.moved)
		t.moved = nil
	}
}

func (k *Kernel) endTaskLocked(t *task, ending wot.Ending) {
	o := t.opening
	if !o.tasks[t] {
		return
	}
	delete(o.tasks, t)
	t.state.State, t.state.Output, t.state.Detail, t.state.Ended = ending.State, ending.Output, ending.Detail, time.Now()
	if ending.State != wot.ActionCompleted && ending.Detail == "" {
		t.state.Detail = o.reason
	}
	close(t.done)
	t.notifyLocked()
	k.appendLocked(&record.Entry{Kind: record.Ended, Call: t.state.ID, Caller: t.state.Caller, Target: t.state.Target,
		Opening: o.id, Outcome: string(ending.State), Detail: t.state.Detail, Output: recorded(ending.Output)})
	k.tasks.archive(t.state)
	k.announceLocked()
	switch {
	case o.reason != "":
	case len(o.plan.steps) == 0 && len(o.tasks)+o.inFlight == 0:
		k.dismissLocked(o)
	default:
		k.lapseLocked(o)
	}
}

// cancelLocked starts to cancel a task. That is through once the task has ended: a
// device that has agreed to stop may still be moving.
func (k *Kernel) cancelLocked(t *task) *attempt {
	send := func(ctx context.Context, _ wot.CallID) delivery {
		err := t.tracker().Cancel(ctx, t.id, t.handle)
		hopeless := errors.Is(err, errors.ErrUnsupported)
		k.mu.Lock()
		if !t.followed && (err == nil || hopeless) {
			k.endTaskLocked(t, wot.Ending{State: wot.ActionUnknown})
		}
		over := !t.opening.tasks[t]
		k.mu.Unlock()
		switch {
		case hopeless:
			return delivery{outcome: Failed, detail: "it cannot be cancelled: " + err.Error(), hopeless: true}
		case over, err == nil && chans.Await(ctx, t.done):
			return delivery{outcome: Confirmed}
		case err == nil:
			return delivery{outcome: Unknown, detail: "the device agreed to cancel, but the action has not ended"}
		}
		return delivery{outcome: Unknown, detail: err.Error()}
	}
	return k.haltLocked(&halt{
		key: t.state.ID, thing: t.port.thing(), port: t.port, send: send,
		status: StopStatus{Target: t.state.Target + wot.Separator + "cancel"},
	})
}

// findTaskLocked finds one of the caller's own tasks, the latest if id is empty.
func (k *Kernel) findTaskLocked(caller, target, id string) (*task, *Fault) {
	g := k.Policy().grant(caller, target)
	if g == nil {
		return nil, refuse(CodeGrant, "%s is not granted to %s", clip(target, maxName), caller)
	}
	mine := func(t *task) bool { return t != nil && t.state.Caller == caller && t.state.Target == g.name }
	found := k.tasks.byID[id]
	if id == "" {
		for _, t := range k.tasks.byID {
			if mine(t) && (found == nil || t.state.Started.After(found.state.Started)) {
				found = t
			}
		}
	}
	if !mine(found) {
		return nil, refuse(CodeInput, "%s has no such run of %s", caller, g.name)
	}
	return found, nil
}

// Task returns the state of one of the caller's long actions: the one with this id,
// or the latest if id is empty.
func (k *Kernel) Task(caller, target, id string) (Task, *Fault) {
	k.mu.Lock()
	defer k.mu.Unlock()
	t, fault := k.findTaskLocked(caller, target, id)
	if fault != nil {
		return Task{}, fault
	}
	return t.state, nil
}

// AwaitTask waits until a long action ends or ctx does, and returns its state then.
// It calls progress, unless that is nil, on each change before.
func (k *Kernel) AwaitTask(ctx context.Context, caller, target, id string, progress func(Task)) (Task, *Fault) {
	k.mu.Lock()
	t, fault := k.findTaskLocked(caller, target, id)
	k.mu.Unlock()
	if fault != nil {
		return Task{}, fault
	}
	for {
		k.mu.Lock()
		if t.moved == nil {
			t.moved = make(chan struct{})
		}
		state, moved := t.state, t.moved
		k.mu.Unlock()
		if state.State != wot.ActionRunning {
			return state, nil
		}
		if progress != nil && state.Progress != nil {
			progress(state)
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return state, nil
		case <-k.life.Done():
			return state, nil
		}
	}
}

// CancelTask cancels one of the caller's long actions, runs its stop, and returns its
// state after the first try. It fails if the action may still be running.
func (k *Kernel) CancelTask(ctx context.Context, caller, target, id string) (Task, *Fault) {
	k.mu.Lock()
	t, fault := k.findTaskLocked(caller, target, id)
	var attempts []*attempt
	if fault == nil && t.opening != nil {
		k.stopLocked(t.opening, func(c *call) bool { return c.Caller == caller }, caller+" cancelled it")
		attempts = slices.Clone(t.opening.attempts)
	}
	k.mu.Unlock()
	if fault != nil {
		return Task{}, fault
	}
	for _, s := range k.report(ctx, attempts) {
		if !s.Outcome.Done() {
			fault = fail("%s has not got through: %s", s.Target, s.Detail)
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return t.state, fault
}
