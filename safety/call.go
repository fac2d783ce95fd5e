package safety

import (
	"context"
	"crypto/rand"
	"time"

	"thingward/safety/record"
	"thingward/wot"
)

// A call is a [Call] on its way through the kernel.
type call struct {
	Call
	id   wot.CallID
	name string // id, as text
	// given is the arguments as parsed, or malformed says why there are none.
	given     any
	malformed *Fault
	// taken is its share of the kernel's intake.
	taken int
	// deadline is the latest that it may leave, and answerBy the end of its timeout.
	deadline, answerBy time.Time
	// latching and haltings tell which stops came after the call did.
	latching <-chan struct{}
	haltings int64

	// What the checks found, under one regime.
	regime   *regime
	grant    *grant
	args     any
	encoded  []byte // args, for the record
	command  wot.Command
	plan     string // the digest of the stop plan
	evidence evidence

	approved  []approval
	approvals []record.Approval

	// Set once the call is admitted.
	flight flight
	// crowded is set if several other calls were under way.
	crowded bool
	// written is the entry that must be in the record before the call leaves, and
	// synced, unless zero, the one that must be on the disk.
	written, synced uint64
	task            *task
	// previous is the opening's lease before this call renewed it.
	previous term
	// heldUntil is when its hold ends, and heldRemotely ends if another host stops it first.
	heldUntil    time.Time
	heldRemotely context.Context

	claim
}

// Call is the call path: every action and every write, from anyone, goes through
// here. If ctx ends, a question is withdrawn and a hold ends, but a send that has
// begun is seen through, so that its outcome is known.
func (k *Kernel) Call(ctx context.Context, request Call) (result Result) {
	c := k.intake.take(request).mint()
	defer k.intake.giveBack(c)
	c.latching, c.haltings = k.NextLatching(), k.haltings.Load()
	if !c.Followed {
		defer k.flush()
	}
	if stop := k.asStop(c); stop != nil {
		return stop(ctx)
	}
	if c.Correlation != "" {
		if first, repeated := k.claim(ctx, c); repeated {
			return first
		}
		defer func() { k.unclaim(c, result) }()
	}
	if servedByKernel(c.Target) {
		return k.serveOwn(ctx, c)
	}
	if fault := k.admit(ctx, c); fault != nil {
		return k.refused(c, fault)
	}
	if c.Hold > 0 {
		var over func()
		ctx, over = context.WithCancel(ctx)
		defer over()
	}
	result = k.send(c, c.order(ctx))
	c.giveWay()
	if c.Hold > 0 && result.Open {
		return k.hold(ctx, c, result)
	} else if c.Hold > 0 && (!c.grant.opens() || c.grant.affordance.StopsRemotely) {
		return k.holdRemote(ctx, c, result)
	}
	return result
}

// admit makes every check and, if they pass, records the intent. It starts over
// after each wait, so that the last word is that of one moment and one policy.
func (k *Kernel) admit(ctx context.Context, c *call) *Fault {
	c.setDeadline(k.Policy().timeout)
	for {
		if fault := k.checkRequest(c); fault != nil {
			return fault
		}
		fault := k.checkConditions(ctx, c)
		if fault == nil {
			fault = k.attachPlan(c)
		}
		if fault != nil && c.regime == k.regime.Load() {
			return fault
		}
		k.mu.Lock()
		pause, fault := k.decideLocked(ctx, c)
		k.mu.Unlock()
		if pause != nil {
			fault = pause(ctx)
		}
		if fault != nil || pause == nil {
			return fault
		}
	}
}

// A pause is a wait, outside the lock, after which a call is checked again.
type pause func(context.Context) *Fault

// checkRequest makes the checks that rest on the policy alone, and the latch.
func (k *Kernel) checkRequest(c *call) *Fault {
	c.regime = k.regime.Load()
	if fault := c.checkGrant(c.regime.Policy); fault != nil {
		return fault
	}
	fault := c.checkArguments()
	if fault == nil {
		c.encodeArguments()
		return nil
	}
	// The latch is the more useful answer: no other arguments would pass either.
	k.mu.Lock()
	defer k.mu.Unlock()
	if stopped := k.checkLatchLocked(c); stopped != nil {
		return stopped
	}
	return fault
}

// decideLocked makes the checks that rest on state, and commits the call unless it
// returns a pause or a fault.
func (k *Kernel) decideLocked(ctx context.Context, c *call) (pause, *Fault) {
	if fault := k.checkLatchLocked(c); fault != nil {
		return nil, fault
	}
	if ctx.Err() != nil || !time.Now().Before(c.deadline) {
		return nil, refuse(CodeStale, "the call ran out of time, or its caller left, before it could be sent")
	}
	if c.regime != k.regime.Load() {
		return noPause, nil
	}
	if pause := k.awaitProceedLocked(c); pause != nil {
		return pause, nil
	}
	if pause := k.awaitEffectsLocked(c); pause != nil {
		return pause, nil
	}
	if pause, fault := k.checkLeaseLocked(c); pause != nil || fault != nil {
		return pause, fault
	}
	spends, fault := k.ledger.price(c.grant.budgets, c.args, k.clock.now())
	if fault != nil {
		return nil, fault
	}
	if q := c.unanswered(); q != nil {
		return k.askLocked(ctx, c, q)
	}
	return nil, k.commitLocked(c, spends)
}

func noPause(context.Context) *Fault { return nil }

// commitLocked records the intent, and makes the call known to any later stop.
func (k *Kernel) commitLocked(c *call, spends []record.Spend) *Fault {
	intent := c.entry(record.Intent)
	intent.Args, intent.Readings, intent.Approvals, intent.Spends = c.encoded, c.evidence.recorded, c.approvals, spends
	o := k.openings[c.openingKey()]
	if c.grant.opens() {
		intent.Opening, intent.Plan, intent.Running = c.name, c.plan, c.grant.long
		if o != nil {
			intent.Opening = o.id
		}
	}
	if fault := k.tryAppendLocked(&intent); fault != nil {
		return fault
	}
	c.written, c.crowded = intent.Seq, len(k.flights) > 1
	if c.Correlation != "" || len(c.approvals) > 0 || c.grant.long {
		c.synced = intent.Seq
	}
	for _, s := range spends {
		k.ledger.Meters[s.Meter].tidy(intent.Clock, c.regime.budgets[s.Meter])
		if isTotal(s.Meter) {
			c.synced = intent.Seq
		}
	}
	c.flight.exempt = c.grant.caller.role == Station
	if c.grant.opens() {
		o = k.joinLocked(o, c)
		c.synced = max(c.synced, o.seq)
	}
	k.launchLocked(&c.flight, c.grant.port, o, c.answerBy)
	if c.deadline.Before(c.answerBy) {
		c.flight.leaveBy(c.deadline)
	}
	return nil
}

func newID() (id wot.CallID) {
	_, _ = rand.Read(id[:]) // It never fails.
	return id
}

func (c *call) setDeadline(timeout time.Duration) {
	c.answerBy = time.Now().Add(timeout)
	if c.deadline = c.answerBy; !c.NotAfter.IsZero() && c.NotAfter.Before(c.deadline) {
		c.deadline = c.NotAfter
	}
}
