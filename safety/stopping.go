package safety

import (
	"context"
	"slices"
	"time"

	"thingward/safety/record"
	"thingward/wot"
)

// stragglerGrace is how long a device gets to act on a command that a stop cut off
// without an answer, before the stop is sent a last time.
const stragglerGrace = 500 * time.Millisecond

// stopLocked begins an opening's stop, unless it has begun. by, unless nil, matches the calls
// whose own doing that is. The others are told that they were cut short.
func (k *Kernel) stopLocked(o *opening, by func(*call) bool, reason string) {
	k.cutShortLocked(o, by, reason, map[string]*attempt{})
}

func (c *call) sharesHolder(other *call) bool { return c.holder() == other.holder() }

func (k *Kernel) cutShortLocked(o *opening, by func(*call) bool, reason string, begun map[string]*attempt) {
	for _, open := range o.calls {
		if o.reason == "" && (by == nil || !by(open.call)) {
			open.call.tellCut(reason)
		}
	}
	k.stopWithLocked(o, reason, begun)
}

// stopWithLocked shares the attempts in begun, so that one request sends a step
// once however many plans it is in.
func (k *Kernel) stopWithLocked(o *opening, reason string, begun map[string]*attempt) {
	if o.reason != "" {
		return
	}
	o.disarm(reason)
	raced := o.inFlight > 0
	if raced {
		why := refuse(CodeStopped, "it was stopped before it left: %s", reason)
		for f := range k.flights {
			if f.opening == o {
				f.recallLocked(why)
			}
		}
	}
	k.appendLocked(&record.Entry{Kind: record.Stopping, Opening: o.id, Caller: o.caller, Target: o.target, Detail: reason})
	k.goLocked(func() { k.seeStopThrough(o, raced) })
	k.haltAllLocked(o, begun)
}

func (k *Kernel) haltAllLocked(o *opening, begun map[string]*attempt) {
	for t := range o.tasks {
		o.attempts = append(o.attempts, k.cancelLocked(t))
	}
	for _, s := range o.plan.steps {
		o.attempts = append(o.attempts, k.haltOnceLocked(s, begun))
	}
}

// seeStopThrough closes the opening once every part of its stop has got through.
func (k *Kernel) seeStopThrough(o *opening, raced bool) {
	again := func() (doubtful bool) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.haltAllLocked(o, map[string]*attempt{})
		return o.doubtful
	}
	if raced {
		// A command that was in flight may have landed after the stop.
		if !k.await(k.life, func() bool { return o.inFlight == 0 }) {
			return
		}
		if again() {
			grace, cancel := context.WithTimeout(k.life, stragglerGrace)
			<-grace.Done()
			cancel()
			again()
		}
	}
	through := k.await(k.life, func() bool {
		return len(o.tasks) == 0 && !slices.ContainsFunc(o.attempts, func(a *attempt) bool { return !a.halt.through })
	})
	if through {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.closeLocked(o)
	}
}

// Leave stops what a caller has open through a connection that has ended.
func (k *Kernel) Leave(caller, session string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for c, withdraw := range k.waiting {
		if c.holder() == (holder{caller, session}) {
			withdraw(nil)
		}
	}
	k.remote.End(func(name, connection string) bool { return name == caller && connection == session })
	k.stopWhereLocked(caller+" went away", func(c *call) bool { return c.holder() == holder{caller, session} })
}

// AwaitStops waits, after [Kernel.Leave], until those stops have got through. It gives up
// when ctx ends or after the policy's timeout, and returns the targets that are still open.
func (k *Kernel) AwaitStops(ctx context.Context, caller, session string) (open []string) {
	ctx, cancel := context.WithTimeout(ctx, k.Policy().timeout)
	defer cancel()
	defer context.AfterFunc(k.life, cancel)()
	k.await(ctx, func() bool {
		open = nil
		for _, o := range k.openings {
			if slices.ContainsFunc(o.calls, func(c openCall) bool { return c.call.holder() == holder{caller, session} }) {
				open = append(open, o.target)
			}
		}
		return open == nil
	})
	slices.Sort(open)
	return open
}

// stopWhereLocked stops each opening that has a matching call.
func (k *Kernel) stopWhereLocked(reason string, match func(*call) bool) (attempts []*attempt) {
	begun := map[string]*attempt{}
	for _, o := range k.openings {
		if slices.ContainsFunc(o.calls, func(open openCall) bool { return match(open.call) }) {
			k.cutShortLocked(o, match, reason, begun)
			attempts = append(attempts, o.attempts...)
		}
	}
	return attempts
}

type haltedKey struct{ step, caller string }

// haltedSinceLocked reports whether the call's own stop was asked for after the call
// arrived. Starting the machine now would undo that stop.
func (k *Kernel) haltedSinceLocked(c *call) bool {
	if !c.grant.opens() || k.haltings.Load() == c.haltings {
		return false
	}
	return k.releasedSinceLocked(c) || c.grant.plan != nil &&
		slices.ContainsFunc(c.grant.plan.steps, func(s *step) bool { return k.halted[haltedKey{step: s.key}] > c.haltings })
}

func (k *Kernel) releasedSinceLocked(c *call) bool {
	return k.halted[haltedKey{caller: c.Caller}] > c.haltings
}

// sendStopStep serves a caller's call that equals a stop step. It stops every open
// call that has this step in its plan.
func (k *Kernel) sendStopStep(c *call, s *step) Result {
	intent := c.entry(record.Intent)
	intent.Args = wot.AppendJSON(nil, s.args)
	begun := map[string]*attempt{}
	k.mu.Lock()
	noted := k.appendStopLocked(&intent, k.stoppedLocked(s.key), 3) // with the stop and the outcome
	k.halted[haltedKey{step: s.key}] = k.haltings.Add(1)
	for _, o := range k.openings {
		if o.plan.has(s.key) {
			k.cutShortLocked(o, c.sharesHolder, c.Caller+" sent its stop", begun)
		}
	}
	a := k.haltOnceLocked(s, begun)
	a.unnoted = !noted
	k.mu.Unlock()

	<-a.tried
	result := Result{ID: c.name, Outcome: a.first.outcome, Detail: a.first.detail, Output: a.first.Output}
	if !result.Outcome.Done() {
		result.Detail += "; it is a stop, so it is being retried"
	}
	if noted {
		outcome := c.entry(record.Outcome)
		outcome.Outcome, outcome.Detail, outcome.Output = string(result.Outcome), result.Detail, recorded(result.Output)
		k.append(&outcome)
	}
	return result
}

// stoppedLocked reports whether the stop step with this key would begin no opening's stop.
func (k *Kernel) stoppedLocked(key string) bool {
	for _, o := range k.openings {
		if o.reason == "" && o.plan.has(key) {
			return false
		}
	}
	return true
}

// Stopped reports whether the stop with this name would find nothing that the kernel
// knows to be going on.
func (k *Kernel) Stopped(stop string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if stop == EmergencyStop {
		return k.latch.Set
	}
	return k.stoppedLocked(stop) && k.halts[stop] == nil
}
