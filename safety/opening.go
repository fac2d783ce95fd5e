package safety

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"thingward/safety/record"
	"thingward/wot"
)

const (
	// maxOpenCalls bounds the calls, with their conditions, in one opening.
	maxOpenCalls = 64
	// maxHold bounds a hold that no lease does.
	maxHold = time.Hour
)

// An opening is a machine that has been started and not yet stopped: the calls that
// share one stop plan, or one long action that has none.
type opening struct {
	id, key        string
	caller, target string // of the latest call
	since          time.Time
	// seq is the entry that tells a restart how to stop it.
	seq  uint64
	plan *plan

	// calls are those still in effect. The slice is replaced, never changed.
	calls    []openCall
	tasks    map[*task]bool
	inFlight int
	// touched is set once a command may have reached the device.
	touched bool
	// doubtful is set if its stop cut off a command that may yet run.
	doubtful bool
	// ports are held until it closes.
	ports map[*port]bool

	term
	timer *time.Timer
	// timerAt is when timer fires, or zero.
	timerAt time.Time
	// repeating is the call that the lease sends again, if any.
	repeating *call
	repeater  bool
	repeats   int

	// checking orders the evaluations of its conditions, and guards checkTimer.
	checking   sync.Mutex
	checkTimer *time.Timer
	listening  map[*source]*listener

	// reason says why its stop began, and is empty until then.
	reason   string
	stopping chan struct{}
	attempts []*attempt
}

// A term says who holds an opening, and for how long.
type term struct {
	latest *call
	// holder is empty if there is no lease.
	holder holder
	lease  *lease
	// until and longest are zero where they do not apply.
	until, longest time.Time
}

type holder struct{ caller, session string }

type openCall struct {
	call   *call
	regime *regime
	grant  *grant
	args   any
}

func (c *call) holder() holder { return holder{c.Caller, c.Session} }

func (c *call) openingKey() string {
	if c.grant.plan != nil {
		return c.grant.plan.key
	}
	return c.name
}

func (k *Kernel) newOpeningLocked(id, key string, p *plan) *opening {
	o := &opening{
		id: id, key: key, since: time.Now(), plan: p, stopping: make(chan struct{}),
		tasks: map[*task]bool{}, ports: map[*port]bool{}, listening: map[*source]*listener{},
	}
	if p == nil {
		o.plan = &plan{}
	}
	for _, s := range o.plan.steps {
		o.keep(s.port)
	}
	k.openings[key] = o
	return o
}

func (o *opening) keep(p *port) {
	if !o.ports[p] {
		o.ports[p] = true
		p.hold()
	}
}

// joinLocked adds an admitted call to its opening, which is nil if it is the first.
func (k *Kernel) joinLocked(o *opening, c *call) *opening {
	if o == nil {
		o = k.newOpeningLocked(c.name, c.openingKey(), c.grant.plan)
		o.seq = c.written
	}
	o.caller, o.target = c.Caller, c.grant.name
	o.calls = append(slices.Clip(o.calls), openCall{c, c.regime, c.grant, c.args})
	if !c.evidence.renewal {
		k.listenLocked(o)
	}
	c.previous, o.repeating = o.term, nil
	o.latest = c
	k.renewLocked(o, c)
	return o
}

// adoptLocked opens a call that turned out to be a long action.
func (k *Kernel) adoptLocked(c *call) {
	o := k.joinLocked(nil, c)
	c.flight.opening = o
	o.inFlight++
	switch why := c.flight.recalled; {
	case why != nil:
		k.stopLocked(o, c.sharesHolder, why.Detail)
	case k.releasedSinceLocked(c):
		k.stopLocked(o, c.sharesHolder, c.Caller+" released it")
	default: // A reload may have come and gone, and not known of it.
		k.carryOverLocked(o, k.regime.Load())
	}
}

// concludeLocked updates an opening with a call's outcome, and reports whether the
// call is now open.
func (k *Kernel) concludeLocked(o *opening, c *call, d delivery) bool {
	previous := c.previous
	c.previous = term{} // Or each call would keep all before it alive.
	if o.touched = o.touched || !d.unsent; d.unsent {
		c.endHold()
	}
	if d.Running && c.grant.tracker != nil || c.grant.long && d.outcome == Unknown {
		k.trackLocked(o, c, d)
	}
	if o.reason != "" {
		o.doubtful = o.doubtful || d.outcome == Unknown
		return !d.unsent
	}
	o.calls = slices.DeleteFunc(slices.Clone(o.calls), func(other openCall) bool {
		if d.unsent {
			return other.call == c
		}
		return d.outcome != Failed && c.supersedes(other, d.outcome)
	})
	switch {
	case c.grant.long && d.outcome == Unknown:
		k.stopLocked(o, c.sharesHolder, "it is unknown whether the device accepted "+c.grant.name)
	case !o.touched && len(o.calls) == 0, len(o.plan.steps) == 0 && len(o.tasks) == 0 && o.inFlight == 1:
		k.dismissLocked(o)
		return false
	case o.latest != c:
	case d.unsent && previous.latest != nil: // It renews nothing.
		k.restoreTermLocked(o, previous)
	case c.grant.long && c.task == nil:
		k.lapseLocked(o)
	case d.outcome != Failed && c.grant.lease != nil && c.grant.lease.period > 0:
		k.repeatLocked(o, c)
	}
	if d.outcome == Failed && !d.unsent {
		o.forgetRejected(c)
	}
	return !d.unsent
}

// supersedes reports whether c takes the place of an earlier call, whose conditions
// then no longer apply.
func (c *call) supersedes(other openCall, outcome Outcome) bool {
	if other.call.written >= c.written || other.call.Caller != c.Caller || other.grant.name != c.grant.name {
		return false
	}
	if t := other.call.task; t != nil && t.state.State == wot.ActionRunning {
		return false
	}
	// After an unknown outcome the device may still be obeying the earlier call.
	return c.grant.lease != nil && outcome.Done() || !c.grant.watchesArgs() || wot.Equal(c.args, other.args)
}

// forgetRejected drops a call that the device turned down, unless nothing else would
// keep its conditions in force.
func (o *opening) forgetRejected(c *call) {
	if slices.ContainsFunc(o.calls, func(other openCall) bool { return other.call != c && other.grant == c.grant }) {
		o.calls = slices.DeleteFunc(slices.Clone(o.calls), func(other openCall) bool { return other.call == c })
	}
}

// dismissLocked closes an opening that has nothing to stop.
func (k *Kernel) dismissLocked(o *opening) {
	o.disarm("nothing was left to stop")
	k.closeLocked(o)
}

func (o *opening) disarm(reason string) {
	o.reason, o.repeating = reason, nil
	close(o.stopping)
	if o.timer != nil {
		o.timer.Stop()
	}
	for s, l := range o.listening {
		s.unlisten(l)
	}
}

func (k *Kernel) closeLocked(o *opening) {
	closed := record.Entry{Kind: record.Closed, Opening: o.id, Caller: o.caller, Target: o.target, Detail: o.reason}
	if o.repeats > 0 {
		closed.Detail += fmt.Sprintf("; the command was repeated %d times", o.repeats)
	}
	k.appendLocked(&closed)
	delete(k.openings, o.key)
	k.announceLocked()
	k.goLocked(o.letGo)
}

func (o *opening) letGo() {
	for p := range o.ports {
		p.drop()
	}
	o.checking.Lock()
	defer o.checking.Unlock()
	if o.checkTimer != nil {
		o.checkTimer.Stop()
	}
}

func (o *opening) status() OpenStatus {
	s := OpenStatus{ID: o.id, Caller: o.caller, Target: o.target, Since: o.since, Stopping: o.reason}
	if end := o.end(); !end.IsZero() && o.reason == "" {
		s.Left = max(0, time.Until(end).Seconds())
	}
	return s
}
