package safety

import (
	"context"
	"slices"
	"strings"
	"time"

	"thingward/wot"
	"thingward/wot/chans"
)

// reportPatience is the longest that a call waits for a sensor that cannot be asked:
// for its first report, or for it to report what our last command did.
const reportPatience = time.Second

// evidence is what a call's conditions were judged on.
type evidence struct {
	// renewal is set if the caller already holds the lease under this grant. Its
	// conditions are then being watched, and its own commands outdate nothing.
	renewal bool
	opening *opening
	needs   []need
	// recorded is the readings named in noted, as a JSON object.
	noted    []string
	recorded []byte
}

// A need is one property that a condition reads.
type need struct {
	source *source
	maxAge time.Duration
	// activity is its Thing's, and seen is how that stood before the reading was taken.
	activity *activity
	seen     activity
	// floor is when our last command to the Thing ended.
	floor time.Time
	// outdated is set if the reading that was judged is from before floor.
	outdated bool
}

// checkConditions gets the readings that the call's conditions need, and judges them.
func (k *Kernel) checkConditions(ctx context.Context, c *call) *Fault {
	g := c.grant
	c.evidence = evidence{}
	if !g.watched() {
		return c.regime.judge(g.conditions, c.args, nil)
	}
	k.mu.Lock()
	fault := k.checkLatchLocked(c)
	k.gatherNeedsLocked(c)
	k.mu.Unlock()
	if fault != nil {
		return fault
	}
	if c.evidence.renewal {
		return c.regime.judge(g.conditions, c.args, &c.evidence)
	}
	refresh(ctx, c.evidence.needs, c.deadline)
	for i := range c.evidence.needs {
		n := &c.evidence.needs[i]
		n.outdated = n.source.current(time.Now()).Received.Before(n.floor)
	}
	return c.regime.judge(g.conditions, c.args, &c.evidence)
}

func (k *Kernel) gatherNeedsLocked(c *call) {
	g := c.grant
	if o := k.openings[c.openingKey()]; o != nil && g.lease != nil && o.reason == "" && o.holder == c.holder() &&
		slices.ContainsFunc(o.calls, func(open openCall) bool { return open.grant == g }) {
		c.evidence = evidence{renewal: true, opening: o}
		return
	}
	for _, condition := range g.conditions {
		for _, r := range condition.reads {
			if r == nil {
				continue
			}
			a := k.activityLocked(r.affordance.Thing.Name)
			n := need{source: c.regime.sources[r], maxAge: condition.MaxAge.Duration(), activity: a, seen: *a, floor: a.commanded}
			// Waiting for a machine's own telemetry after each of its stops would only
			// delay every start: a stop is safe.
			if a.stopped.After(n.floor) && (n.source.ask != nil || r.affordance.Thing != g.affordance.Thing) {
				n.floor = a.stopped
			}
			c.evidence.needs = append(c.evidence.needs, n)
		}
	}
}

// refresh gets new readings where the last will not do, side by side.
func refresh(ctx context.Context, needs []need, deadline time.Time) {
	var waits []func(context.Context)
	now := time.Now()
	for _, n := range needs {
		s := n.source
		known := s.current(now)
		_, problem := known.expiry(now, n.maxAge)
		switch {
		case problem == "" && !known.Received.Before(n.floor):
		case s.ask != nil:
			notBefore := now.Add(-n.maxAge / 2)
			if n.floor.After(notBefore) {
				notBefore = n.floor
			}
			answered := s.poll(notBefore, n.maxAge)
			waits = append(waits, func(ctx context.Context) { chans.Await(ctx, answered) })
		case problem != "" && now.Before(s.created.Add(reportPatience)):
			waits = append(waits, func(ctx context.Context) {
				s.awaitNews(ctx.Done(), s.created.Add(reportPatience), func() bool {
					known := s.current(time.Now())
					return known.Live || known.Replayed && s.alive == nil
				})
			})
		}
	}
	if len(waits) > 0 {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		for _, wait := range waits {
			wait(ctx)
		}
	}
}

// awaitEffectsLocked pauses a call whose readings may not show what another command
// did: one that is in flight, began since, or ended too lately to be reported.
func (k *Kernel) awaitEffectsLocked(c *call) pause {
	if o := c.evidence.opening; o != nil && o.reason != "" {
		return noPause
	}
	for i := range c.evidence.needs {
		n := &c.evidence.needs[i]
		settled := n.floor.Add(min(n.maxAge, reportPatience))
		switch {
		case n.activity.inFlight > 0:
			return c.patiently(n.source, func(ctx context.Context) bool {
				return k.await(ctx, func() bool { return n.activity.inFlight == 0 || c.overtaken() })
			})
		case n.seen.inFlight > 0 || n.activity.begun != n.seen.begun:
			return noPause
		case n.outdated && time.Now().Before(settled):
			return c.patiently(n.source, func(ctx context.Context) bool {
				return n.source.awaitNews(ctx.Done(), settled, func() bool { return !n.source.current(time.Now()).Received.Before(n.floor) })
			})
		}
	}
	return nil
}

// patiently bounds a wait for a source by the call's deadline.
func (c *call) patiently(s *source, wait func(context.Context) bool) pause {
	return func(ctx context.Context) *Fault {
		ctx, cancel := context.WithDeadline(ctx, c.deadline)
		defer cancel()
		if !wait(ctx) {
			return refuse(CodeStale, "%s is unknown while another command to its device is on its way; try again", s.name)
		}
		return nil
	}
}

// judge evaluates conditions on the readings at hand, noting those in seen unless
// that is nil.
func (r *regime) judge(conditions []*condition, args any, seen *evidence) *Fault {
	for _, c := range conditions {
		now := time.Now()
		values := make([]any, len(c.reads))
		for i, read := range c.reads {
			if values[i] = args; read == nil {
				continue
			}
			var problem string
			if values[i], problem = r.sources[read].value(now, c.MaxAge.Duration()); problem != "" {
				if known := r.sources[read].current(now); !known.Valid && !known.Received.IsZero() {
					problem = "it does not fit its TD" // The details quote it, and the caller may have no right to read it.
				}
				return refuse(CodeStale, "%s is unknown, so %s cannot be checked: %s", read.name, c.That, problem)
			}
			seen.note(read.name, values[i])
		}
		if fault := c.evaluate(values); fault != nil {
			return fault
		}
	}
	return nil
}

// judgeReadings judges again the conditions that can change. Those on the arguments alone
// may be costly, and a caller could have them slow a sensor's driver down.
func (r *regime) judgeReadings(conditions []*condition, args any) *Fault {
	for i, c := range conditions {
		if !c.usesReadings() {
			continue
		}
		if fault := r.judge(conditions[i:i+1], args, nil); fault != nil {
			return fault
		}
	}
	return nil
}

func (c *condition) evaluate(values []any) *Fault {
	holds, err := c.program.Holds(values)
	switch {
	case err != nil:
		return refuse(CodeRequire, "%s cannot be evaluated: %v", c.That, err)
	case holds:
		return nil
	}
	// The values are left out: the caller may have no right to read them.
	return refuse(CodeRequire, "%s", strings.TrimSpace(c.Because+" It requires "+c.That))
}

// note adds a reading to those for the record, unless it is large or there already.
func (e *evidence) note(name string, value any) {
	if e == nil || !fits(value, maxName) || slices.Contains(e.noted, name) {
		return
	}
	if len(e.noted) == 0 {
		e.recorded = append(make([]byte, 0, 96), '{')
	} else {
		e.recorded[len(e.recorded)-1] = ','
	}
	e.noted = append(e.noted, name)
	e.recorded = append(append(append(e.recorded, '"'), name...), '"', ':') // Names need no escapes.
	e.recorded = append(wot.AppendJSON(e.recorded, value), '}')
}
