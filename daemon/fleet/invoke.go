package fleet

import (
	"context"
	"sync/atomic"
	"time"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/fleetbus"
)

const (
	// keepJob is how long the end of a long action can still be asked about.
	keepJob = time.Minute
	// followWait is how long a follower's request waits for the end of what it follows.
	followWait = fleetbus.Heartbeat / 2
)

// A job is a call that its sender can withdraw, and follow if it is long.
type job struct {
	user     string
	caller   string
	session  string
	ctx      context.Context
	withdraw context.CancelFunc
	// abandon withdraws a long action, unless its follower keeps putting that off.
	abandon *time.Timer
	task    atomic.Pointer[safety.Task]
	done    chan struct{}
}

// cancellable reports whether the request can be told from all others. An id that can be
// guessed would let anyone cancel it.
func (r *request) cancellable() bool { return r.peer && len(r.Correlation) == len(wot.CallID{}) }

// begin returns the request's job, or nil if it needs none or an earlier delivery has it.
func (r *request) begin() *job {
	if !r.cancellable() {
		return nil
	}
	c, key := r.conn, string(r.Correlation)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.jobs[key] != nil {
		return nil
	}
	j := &job{user: r.User, caller: r.call.Caller, session: r.call.Session, done: make(chan struct{})}
	j.ctx, j.withdraw = context.WithCancel(c.ctx)
	j.abandon = time.AfterFunc(fleetbus.Abandoned, j.withdraw)
	j.abandon.Stop()
	c.jobs[key] = j
	return j
}

func (r *request) end(j *job) {
	j.withdraw()
	j.abandon.Stop()
	close(j.done)
	c, key := r.conn, string(r.Correlation)
	forget := func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.jobs[key] == j {
			delete(c.jobs, key)
		}
	}
	if j.task.Load() != nil {
		time.AfterFunc(keepJob, forget)
	} else {
		forget()
	}
}

func (r *request) invoke(ctx context.Context) {
	c, j := r.conn, r.begin()
	if j != nil {
		defer r.end(j)
		var cancel func()
		ctx, cancel = context.WithDeadline(j.ctx, r.call.NotAfter)
		defer cancel()
	}
	// A device may be moving well before it answers.
	defer context.AfterFunc(c.ctx, func() { c.kernel.Leave(r.call.Caller, r.call.Session) })()
	r.call.Correlation, r.call.Renewal = r.correlation(), r.Get(fleetbus.Renewal) != ""
	if r.tethered() {
		r.watchFate()
	}
	result := c.kernel.Call(ctx, r.call)
	if result.Repeated { // The first delivery is the one that can be cut short.
		r.fate = nil
	}
	if result.Open {
		r.noteOpen()
	}
	switch {
	case !result.Running:
		r.answer(result)
	case r.Get(fleetbus.Peer) == fleetbus.WillFollow && r.cancellable():
		m := r.reply(result)
		m.Set(fleetbus.State, string(wot.ActionRunning))
		if c.send(m); j != nil && !result.Repeated {
			r.escort(j, result.ID)
		}
	default:
		r.answerAtEnd(ctx, result)
		r.noteOpen() // Its sender was not silent, but waiting.
	}
}

// await waits for a long action, and cancels it if ctx ends first.
func (r *request) await(ctx context.Context, id string, cancels bool, progress func(safety.Task)) safety.Task {
	kernel, caller, target := r.conn.kernel, r.call.Caller, r.call.Target
	task, fault := kernel.AwaitTask(ctx, caller, target, id, progress)
	if fault == nil && task.State == wot.ActionRunning && cancels {
		task, _ = kernel.CancelTask(r.conn.ctx, caller, target, id) // The kernel keeps trying.
	}
	if fault != nil {
		return safety.Task{State: wot.ActionUnknown, Detail: fault.Detail}
	}
	return task
}

// answerAtEnd serves a caller that gets one reply. Once it has stopped waiting nobody
// watches the machine, so the action is cancelled.
func (r *request) answerAtEnd(ctx context.Context, result safety.Result) {
	task := r.await(ctx, result.ID, !result.Repeated, nil)
	switch result.Output, result.Detail, result.Open = task.Output, task.Detail, task.State == wot.ActionRunning; task.State {
	case wot.ActionCompleted:
	case wot.ActionFailed, wot.ActionCancelled:
		result.Outcome = safety.Failed
	default:
		result.Outcome = safety.Unknown
	}
	m := r.reply(result)
	if !r.peer && !r.conn.face.Load().servesAgent(r.Thing) {
		status := object{"status": string(task.State), "output": task.Output, "error": nil, "href": nil}
		if task.State != wot.ActionCompleted {
			status["error"] = string(task.State) + ": " + task.Detail
		}
		encode(m, status, false)
	}
	r.deliver(m, result)
}

// escort keeps a job's state for its follower, and cancels the action if that falls silent.
func (r *request) escort(j *job, id string) {
	j.abandon.Reset(fleetbus.Abandoned)
	task := r.await(j.ctx, id, true, func(task safety.Task) { j.task.Store(&task) })
	if task.State == wot.ActionRunning {
		task = r.await(r.conn.ctx, id, false, nil)
	}
	j.task.Store(&task)
}

// tend serves follow and cancel. Only who made a request can follow it, while knowing
// its id is enough to cancel it: a host that has crashed no longer knows whose it was.
func (r *request) tend(ctx context.Context) {
	r.conn.mu.Lock()
	j := r.conn.jobs[string(r.Payload)]
	r.conn.mu.Unlock()
	result, follows := safety.Result{Outcome: safety.Confirmed}, r.is(fleetbus.Follow)
	if j == nil || follows && j.user != r.User {
		if follows {
			result = safety.Result{Outcome: safety.Failed, Detail: "it knows no such action"}
		}
		r.answer(result)
		return
	}
	if follows {
		j.abandon.Reset(fleetbus.Abandoned)
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, followWait)
		defer cancel()
	} else {
		j.withdraw()
	}
	state := wot.ActionUnknown
	select {
	case <-j.done:
	case <-ctx.Done():
		if state = wot.ActionRunning; !follows {
			result = safety.Result{Outcome: safety.Unknown, Detail: "the action has not ended"}
		}
	}
	if task := j.task.Load(); task != nil && follows {
		if state, result.Output, result.Detail = task.State, task.Output, task.Detail; state == wot.ActionRunning {
			result.Output = task.Progress
		}
	}
	m := r.reply(result)
	if follows {
		m.Set(fleetbus.State, string(state))
	}
	r.conn.send(m)
}
