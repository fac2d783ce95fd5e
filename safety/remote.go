package safety

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"thingward/wot"
	"thingward/wot/chans"
)

// Remote keeps the calls that are open at other hosts' kernels. The policy here may know
// nothing of their stops and leases, so it is told what their callers do.
type Remote interface {
	// End has the calls of the matching callers stopped. It must not block, nor call the kernel.
	End(match func(caller, session string) bool)
	// Unconfirmed waits for a first answer to End, for one caller or with "" for all, and
	// says by target why there was none.
	Unconfirmed(ctx context.Context, caller string) map[string]error
	// Renew renews a caller's leases, on one target or with "" on all, and lists them.
	Renew(ctx context.Context, caller, session, target string) []any
	// Hold keeps a call open until ctx ends or it is stopped, and then has it stopped. It
	// reports false if there was nothing to stop, or a later call took its place.
	Hold(ctx context.Context, order wot.Order, a *wot.Affordance) (stopped bool, err error)
}

type noRemote struct{}

func (noRemote) End(func(caller, session string) bool)                          {}
func (noRemote) Unconfirmed(context.Context, string) map[string]error           { return nil }
func (noRemote) Renew(context.Context, string, string, string) []any            { return nil }
func (noRemote) Hold(context.Context, wot.Order, *wot.Affordance) (bool, error) { return false, nil }

// remoteStops lists what a stop or a release has not been seen to reach at other hosts.
func (k *Kernel) remoteStops(ctx context.Context, c *call) (stops []StopStatus) {
	caller := ""
	if c.Target == releaseTarget {
		caller = c.Caller
	}
	problems := k.remote.Unconfirmed(ctx, caller)
	for _, target := range slices.Sorted(maps.Keys(problems)) {
		stops = append(stops, StopStatus{Target: target, Outcome: Unknown, Detail: problems[target].Error()})
	}
	return stops
}

// Holds reports whether a caller has a call open through a connection.
func (k *Kernel) Holds(caller, session string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, o := range k.openings {
		if o.openFor(holder{caller, session}) {
			return true
		}
	}
	return false
}

func (o *opening) openFor(who holder) bool {
	return o != nil && o.reason == "" && slices.ContainsFunc(o.calls, func(open openCall) bool { return open.call.holder() == who })
}

// endedRemotely returns what takes the news that another host has stopped the call.
func (c *call) endedRemotely(stopping <-chan struct{}) func(why error, cut bool) {
	var endHold context.CancelCauseFunc
	c.heldRemotely, endHold = context.WithCancelCause(context.Background())
	return func(why error, cut bool) {
		if c.grant.plan != nil && chans.Closed(stopping) { // That stop was our own.
			return
		}
		if cut {
			c.tellCut(why.Error())
		}
		endHold(why)
	}
}

func (c *call) tellCut(reason string) {
	if c.CutShort != nil {
		c.CutShort(reason)
	}
}

// holdRemote is [Kernel.hold] for a call whose stop only its gateway knows.
func (k *Kernel) holdRemote(ctx context.Context, c *call, result Result) Result {
	if result.Outcome == Refused {
		return result
	}
	began, term, over := time.Now(), c.Hold, errors.New(holdEnded)
	if !result.Outcome.Done() {
		term, over = 0, errors.New("its outcome was "+string(result.Outcome))
	}
	held, cancel := context.WithTimeoutCause(ctx, term, over)
	defer cancel()
	defer context.AfterFunc(k.life, cancel)()
	defer context.AfterFunc(c.heldRemotely, cancel)()
	stopped, err := k.keepRemote(held, c)
	if !stopped && result.Outcome == Failed {
		return result
	}
	reason := wot.ErrEndedEarly.Error()
	switch {
	case ctx.Err() != nil:
		reason = c.Caller + " went away"
	case errors.Is(context.Cause(held), over):
		reason = over.Error()
	case c.heldRemotely.Err() != nil:
		reason = context.Cause(c.heldRemotely).Error()
	}
	if result.CutShort = stopped && !errors.Is(context.Cause(held), over); result.CutShort && ctx.Err() == nil {
		c.tellCut(reason)
	}
	note := stoppedAfter(min(time.Since(began), term), reason)
	if result.Open = err != nil; result.Open {
		note = stopUnconfirmed(reason, err)
	} else if !stopped {
		note = "it is not held: nothing was left open, or a later call took its place"
	}
	return result.noting(note)
}

func (k *Kernel) keepRemote(ctx context.Context, c *call) (stopped bool, err error) {
	return k.remote.Hold(ctx, c.bareOrder(), c.grant.affordance)
}

// endRemoteHold has a held call's gateway run its own stop, which ours may not have set off.
func (k *Kernel) endRemoteHold(c *call) (err error) {
	if c.grant.affordance.StopsRemotely {
		over, end := context.WithCancel(k.life)
		end()
		_, err = k.keepRemote(over, c)
	}
	return err
}

// AwaitStop waits for the stop of a call that another host holds under one of these names,
// and says why it began. It returns "" if ctx ends first.
func (k *Kernel) AwaitStop(ctx context.Context, callers []string, target string) (reason string) {
	var held *opening
	k.mu.Lock()
	for _, o := range k.openings {
		if (held == nil || o.reason == "") && slices.ContainsFunc(o.calls, func(open openCall) bool {
			return slices.Contains(callers, open.call.Caller) && open.grant.affordance.Target() == target
		}) {
			held = o
		}
	}
	k.mu.Unlock()
	if held == nil {
		return "its stop has run"
	}
	if !chans.Await(ctx, held.stopping) {
		return ""
	}
	return held.reason // It no longer changes.
}

// EndHold stops a call that another host has held, and reports on the stops.
func (k *Kernel) EndHold(ctx context.Context, caller, session, target string) []StopStatus {
	k.mu.Lock()
	attempts := k.stopWhereLocked(holdEnded, func(c *call) bool {
		return c.holder() == holder{caller, session} && c.grant.affordance.Target() == target
	})
	k.mu.Unlock()
	return k.report(ctx, attempts)
}

// StopUnleased stops what a caller has open through a connection that cannot tell us
// that it has died, unless a lease or a running action is to end that.
func (k *Kernel) StopUnleased(caller, session, reason string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stopWhereLocked(reason, func(c *call) bool {
		o := c.flight.opening
		return c.holder() == holder{caller, session} && o.lease == nil && len(o.tasks) == 0
	})
}

// Timeout returns what bounds each send.
func (p *Policy) Timeout() time.Duration { return p.timeout }
