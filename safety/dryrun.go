package safety

import (
	"context"
	"fmt"
)

// DryRun gives the decision that a call would meet now, with each check's result. It
// may read sensors, but sends nothing, spends nothing and asks nobody.
func (k *Kernel) DryRun(ctx context.Context, request Call) Decision {
	c, d := k.intake.take(request), Decision{Allowed: true, Checks: make([]Check, 0, 4)}
	defer k.intake.giveBack(c)
	c.regime, c.latching, c.haltings = k.regime.Load(), k.NextLatching(), k.haltings.Load()
	c.setDeadline(c.regime.timeout)
	if !d.add("grant", c.checkGrant(c.regime.Policy), "") {
		return d
	}
	g := c.grant
	if s := c.stopStep(g); s != nil || g.name == stopTarget || g.name == releaseTarget {
		d.add("stop", nil, "it is a stop, which nothing holds back")
		return d
	}
	k.mu.Lock()
	if g.name == resumeTarget {
		d.add("latch", k.checkResumeLocked(), "")
	} else {
		d.add("latch", k.checkLatchLocked(c), "")
	}
	k.mu.Unlock()

	fault := c.checkArguments()
	if fault != nil && fault.Code == CodeInput {
		d.add("input", fault, "")
		return d
	}
	d.Args = c.args
	d.add("input", nil, "")
	d.add("limits", fault, "")

	if g.watched() {
		k.mu.Lock()
		k.gatherNeedsLocked(c)
		k.mu.Unlock()
		refresh(ctx, c.evidence.needs, c.deadline)
	}
	for i, condition := range g.conditions {
		d.add("require", c.regime.judge(g.conditions[i:i+1], c.args, nil), condition.String())
	}
	k.dryRunState(c, &d)
	for _, q := range g.questions {
		d.add("approve", nil, fmt.Sprintf("%s would be asked %q", q.audience(), q.text))
	}
	if err := k.log.Fault(); err != nil {
		d.add("record", recordFault(err), "")
	}
	return d
}

func (k *Kernel) dryRunState(c *call, d *Decision) {
	k.mu.Lock()
	defer k.mu.Unlock()
	g, now := c.grant, k.clock.now()
	if g.plan != nil {
		_, fault := k.checkLeaseLocked(c)
		if k.beingStoppedLocked(g.plan) {
			fault = refuse(CodeStopped, "the stop of %s has not got through yet", g.name)
		}
		d.add("lease", fault, "")
	}
	for i, b := range g.budgets {
		_, fault := k.ledger.price(g.budgets[i:i+1], c.args, now)
		d.add(string(b.kind), fault, fmt.Sprintf("%s; %s used", b, number(k.ledger.Meters[b.meter].since(now-b.per))))
	}
}

// add notes a check, and reports whether it passed.
func (d *Decision) add(name string, fault *Fault, detail string) bool {
	if fault != nil {
		if detail = fault.Detail; d.Allowed {
			d.Allowed, d.Code, d.Detail = false, fault.Code, fault.Detail
		}
	}
	d.Checks = append(d.Checks, Check{Name: name, Passed: fault == nil, Detail: detail})
	return fault == nil
}
