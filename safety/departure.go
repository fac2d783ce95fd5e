package safety

import (
	"cmp"
	"context"
	"time"

	"thingward/safety/record"
	"thingward/wot"
)

// bareOrder says which call a command is for, and whose.
func (c *call) bareOrder() wot.Order {
	return wot.Order{ID: c.id, Caller: c.Caller, Session: c.Session}
}

// order describes an admitted call to its driver, which may pass on news of it until ctx ends.
func (c *call) order(ctx context.Context) wot.Order {
	order := c.bareOrder()
	order.Hold = c.Hold
	if o := c.flight.opening; o != nil {
		order.Stopping = o.stopping
	}
	if c.Hold > 0 || c.CutShort != nil {
		order.Listening, order.Ended = ctx, c.endedRemotely(order.Stopping)
	}
	return order
}

// send waits for the record, hands the command to its driver, and records the outcome.
func (k *Kernel) send(c *call, order wot.Order) Result {
	var d delivery
	fault := k.clearForDeparture(c)
	if fault == nil {
		ctx := c.flight.ctx
		if c.grant.affordance.Thing.Name == OwnThing {
			ctx = withCaller(ctx, c.Call)
		}
		d = c.grant.port.transmit(ctx, c.command, order)
	}
	output := recorded(d.Output)
	if d.Running && c.plan == "" { // Its TD did not say that it is long.
		c.plan, _ = k.attach(c.regime, c.grant) // Without it, only a crash would lose track.
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if fault == nil && d.unsent {
		fault = cmp.Or(d.refusal, c.flight.recalled)
	}
	result := Result{Outcome: d.outcome, Detail: d.detail, Output: d.Output, Running: d.Running && c.grant.tracker != nil}
	if fault != nil {
		result, d.unsent = fault.Result(), true
	}
	result.ID = c.name
	outcome := c.entry(record.Outcome)
	outcome.Outcome, outcome.Code, outcome.Detail = string(result.Outcome), string(result.Code), result.Detail
	outcome.Output, outcome.Unsent, outcome.Running, outcome.Handle = output, d.unsent, result.Running, d.Handle
	if result.Running && c.flight.opening == nil {
		k.adoptLocked(c)
	}
	o := c.flight.opening
	if o != nil {
		outcome.Opening, outcome.Plan = o.id, c.plan
	}
	k.appendLocked(&outcome)
	if o != nil {
		result.Open = k.concludeLocked(o, c, d)
	}
	k.landLocked(&c.flight)
	return result
}

// clearForDeparture waits until the intent is safely recorded. A disk can be slow,
// so it then looks again at what may have changed.
func (k *Kernel) clearForDeparture(c *call) *Fault {
	c.giveWay()
	err := k.log.Written(c.written)
	if err == nil && c.synced != 0 {
		err = k.log.Synced(c.synced)
	}
	if err != nil {
		return recordFault(err)
	}
	if fault := k.reconsider(c); fault != nil {
		return fault
	}
	if c.flight.ctx.Err() == nil && time.Now().Before(c.deadline) {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if c.flight.recalled != nil {
		return c.flight.recalled
	}
	return refuse(CodeRecord, "the call ran out of time while its intent was being recorded")
}

func (k *Kernel) reconsider(c *call) *Fault {
	now, g, o := k.regime.Load(), c.grant, c.flight.opening
	if now != c.regime {
		if g = now.regrant(g, c.args); g == nil {
			return refuse(CodeGrant, "the configuration changed, and no longer allows this call")
		}
		if fault := now.judge(g.conditions, c.args, nil); fault != nil {
			return fault
		}
	}
	if o == nil {
		return now.judgeReadings(g.conditions, c.args)
	}
	if g.watched() && (!c.evidence.renewal || g.watchesArgs()) {
		k.recheck(o)
	}
	if c.synced == c.written {
		k.mu.Lock()
		defer k.mu.Unlock()
		if o.latest == c { // Its time counts from now.
			k.renewLocked(o, c)
		}
	}
	return nil
}
