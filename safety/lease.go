package safety

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	holdEnded = "its hold ended"
	// stopPatience is how long a call waits for an earlier stop to get through.
	stopPatience = time.Second
)

// checkLeaseLocked refuses a call on a machine that another holds, and pauses one
// while the machine's stop is on its way, since that would undo it.
func (k *Kernel) checkLeaseLocked(c *call) (pause, *Fault) {
	g := c.grant
	if k.haltedSinceLocked(c) {
		return nil, refuse(CodeStopped, "%s was told to stop while this call waited", g.name)
	}
	if !g.opens() && c.Hold > maxHold {
		return nil, refuse(CodeLease, "%s can be held for at most %s, not %s", g.name, seconds(maxHold), seconds(c.Hold))
	}
	if g.plan == nil {
		return nil, k.checkRunningLocked(c)
	}
	if c.Renewal && !k.openings[g.plan.key].openFor(c.holder()) {
		return nil, refuse(CodeStopped, "%s has been stopped, and a repeat does not start it again", g.name)
	}
	if k.beingStoppedLocked(g.plan) {
		return func(ctx context.Context) *Fault { return k.awaitStop(ctx, c) }, nil
	}
	o, now := k.openings[g.plan.key], time.Now()
	if o != nil && o.overdue(now) { // Its timer is late.
		k.expireLocked(o)
		return noPause, nil
	}
	room := maxHold
	if g.lease != nil {
		room = g.lease.longest
	}
	switch {
	case o == nil:
	case o.lease != nil && o.holder != c.holder():
		fault := refuse(CodeLease, "another caller or connection holds %s for %s more", g.name, seconds(o.end().Sub(now)))
		fault.RetryAfter = o.end().Sub(now)
		return nil, fault
	case len(o.calls) >= maxOpenCalls:
		return nil, refuse(CodeRate, "%d calls of %s are open already; stop them first", len(o.calls), g.name)
	case o.lease != nil:
		room = min(room, o.longest.Sub(now))
	}
	if c.Hold > room {
		return nil, refuse(CodeLease, "%s can be held for at most %s, not %s", g.name, seconds(room), seconds(c.Hold))
	}
	return nil, nil
}

func (k *Kernel) beingStoppedLocked(p *plan) bool {
	if o := k.openings[p.key]; o != nil && o.reason != "" {
		return true
	}
	return len(k.halts) > 0 && slices.ContainsFunc(p.steps, func(s *step) bool { return k.halts[s.key] != nil })
}

func (k *Kernel) awaitStop(ctx context.Context, c *call) *Fault {
	k.mu.Lock()
	for _, s := range c.grant.plan.steps {
		if h := k.halts[s.key]; h != nil {
			h.hurry()
		}
	}
	k.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	if !k.await(ctx, func() bool { return c.overtaken() || !k.beingStoppedLocked(c.grant.plan) }) {
		return refuse(CodeStopped, "the stop of %s has not got through yet, and is being retried; try again later", c.grant.name)
	}
	return nil
}

// renewLocked gives the opening the term of its latest call, from now.
func (k *Kernel) renewLocked(o *opening, c *call) {
	now := time.Now()
	if l := c.grant.lease; l != nil {
		if longest := now.Add(l.longest); o.lease == nil || c.previous.lease == nil || longest.Before(o.longest) {
			o.longest = longest
		}
		o.holder, o.lease, o.until = c.holder(), l, time.Time{}
		if term := o.shortestTerm(); term != never {
			o.until = now.Add(term)
		}
	}
	if c.Hold > 0 {
		c.heldUntil = now.Add(c.Hold)
		o.until = c.heldUntil
	}
	k.scheduleLocked(o)
}

// shortestTerm returns the strictest lease among the open calls, so that an action which
// shares a stop lengthens no other's. A long action holds its own while it runs.
func (o *opening) shortestTerm() time.Duration {
	term := never
	for _, open := range o.calls {
		if g := open.grant; g.lease != nil && !g.long {
			term = min(term, g.lease.term)
		}
	}
	return term
}

// restoreTermLocked takes back the renewal by a call that never left. What held the
// earlier term may have ended meanwhile.
func (k *Kernel) restoreTermLocked(o *opening, previous term) {
	o.term = previous
	if held := o.latest.heldUntil; !held.IsZero() && !held.After(time.Now()) {
		o.until = held
	}
	k.lapseLocked(o)
	k.scheduleLocked(o)
}

// lapseLocked lets the lease run out once no long action holds it.
func (k *Kernel) lapseLocked(o *opening) {
	if o.lease != nil && o.until.IsZero() && len(o.tasks) == 0 {
		o.until = time.Now().Add(o.lease.term)
		k.scheduleLocked(o)
	}
}

// end returns when the opening is to be stopped, or zero for never.
func (t *term) end() time.Time {
	if t.until.IsZero() || !t.longest.IsZero() && t.longest.Before(t.until) {
		return t.longest
	}
	return t.until
}

func (t *term) overdue(now time.Time) bool {
	end := t.end()
	return !end.IsZero() && !now.Before(end)
}

// scheduleLocked makes sure that the timer fires by the opening's end. A renewal
// leaves it alone: it finds the later end when it fires.
func (k *Kernel) scheduleLocked(o *opening) {
	end := o.end()
	if o.reason != "" || end.IsZero() || !o.timerAt.IsZero() && !end.Before(o.timerAt) {
		return
	}
	o.timerAt = end
	if o.timer != nil {
		o.timer.Reset(time.Until(end))
		return
	}
	o.timer = time.AfterFunc(time.Until(end), func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if o.timerAt = (time.Time{}); o.overdue(time.Now()) {
			k.expireLocked(o)
		}
		k.scheduleLocked(o)
	})
}

func (k *Kernel) expireLocked(o *opening) {
	end, owner := o.end(), o.latest
	for _, open := range o.calls { // With no lease, others may have called since a hold began.
		if end.Equal(open.call.heldUntil) {
			owner = open.call
		}
	}
	reason := "its lease expired"
	if end.Equal(owner.heldUntil) {
		reason = holdEnded
	} else if end.Equal(o.longest) {
		reason += ": it reached its longest time"
	}
	k.stopLocked(o, owner.sharesHolder, reason)
}

// keepAliveLocked renews the leases that a caller holds, on one target or on all.
func (k *Kernel) keepAliveLocked(who holder, only *plan) (renewed []any) {
	now := time.Now()
	for _, o := range k.openings {
		if o.lease == nil || o.holder != who || o.reason != "" || o.overdue(now) || only != nil && only.key != o.key {
			continue
		}
		if until := now.Add(min(o.lease.term, o.shortestTerm())); !o.until.IsZero() && until.After(o.until) {
			o.until = until
		}
		renewed = append(renewed, map[string]any{"target": o.target, "left": o.end().Sub(now).Seconds()})
	}
	return renewed
}

// repeatLocked has c's command sent again until another call or the stop.
func (k *Kernel) repeatLocked(o *opening, c *call) {
	if o.repeating = c; !o.repeater {
		o.repeater = k.goLocked(func() { k.repeat(o, c.grant.lease.period) })
	}
}

func (k *Kernel) repeat(o *opening, period time.Duration) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-o.stopping:
			return
		}
		k.mu.Lock()
		c, now := o.repeating, time.Now()
		if c == nil || o.overdue(now) {
			k.mu.Unlock()
			continue
		}
		if c.grant.lease.period != period { // Another action has taken over the lease.
			period = c.grant.lease.period
			ticker.Reset(period)
		}
		var f flight
		k.launchLocked(&f, c.grant.port, o, now.Add(min(c.grant.lease.term, c.regime.timeout)))
		o.repeats++
		k.mu.Unlock()

		order := c.bareOrder()
		order.Repeat = true
		d := c.grant.port.transmit(f.ctx, c.command, order)
		k.mu.Lock()
		// A gateway may refuse for a moment, or because it has stopped the machine.
		if r := d.refusal; r != nil && r.Outcome == Refused && r.Code != CodeRate && r.Code != CodeStale {
			k.stopLocked(o, nil, "its repeat was refused: "+r.Detail)
		}
		o.doubtful = o.doubtful || f.recalled != nil && d.outcome == Unknown
		k.landLocked(&f)
		k.mu.Unlock()
	}
}

// Alive is a watchdog's probe. It takes the lock under which every call is decided,
// so it does not return while the kernel is stuck. It fails if a lease ended more
// than grace ago and its stop has not begun.
func (k *Kernel) Alive(grace time.Duration) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := time.Now()
	for _, o := range k.openings {
		if o.reason == "" && o.overdue(now.Add(-grace)) {
			return fmt.Errorf("the lease on %s ended %s ago, and its stop has not begun", o.target, seconds(now.Sub(o.end())))
		}
	}
	return nil
}
