package safety

import (
	"slices"
	"sync"

	"thingward/safety/record"
)

// A regime is a policy in force, with what it keeps open.
type regime struct {
	*Policy
	sources map[*readable]*source
	// attached maps a target to the digest of its stop plan in the record.
	attached sync.Map
}

func (k *Kernel) newRegime(policy *Policy) *regime {
	r := &regime{Policy: policy, sources: map[*readable]*source{}}
	for port := range policy.ready {
		port.hold()
	}
	for readable := range policy.followed {
		r.sources[readable] = k.readings.acquire(readable)
	}
	return r
}

func (r *regime) release(readings *readings) {
	for _, s := range r.sources {
		readings.release(s)
	}
	for port := range r.ready {
		port.drop()
	}
}

// Apply puts a policy in force. Budgets carry over. An open call that the new
// policy would not allow, or would stop differently, is stopped the old way.
func (k *Kernel) Apply(policy *Policy) {
	k.applying.Lock()
	defer k.applying.Unlock()
	if k.closing { // It is only set with applying held.
		return
	}
	next := k.newRegime(policy)

	k.mu.Lock()
	previous := k.regime.Swap(next)
	k.appendLocked(&record.Entry{Kind: record.Config, Detail: policy.digest})
	for c, withdraw := range k.waiting {
		if policy.grant(c.Caller, c.Target, c.Within...) == nil {
			withdraw(refuse(CodeGrant, "%s is no longer granted to %s", c.Target, c.Caller))
		}
	}
	for _, o := range k.openings {
		k.carryOverLocked(o, next)
	}
	// Closing a connection may be slow, and must not delay the next reload.
	k.goLocked(func() { previous.release(&k.readings) })
	k.mu.Unlock()

	for s := range k.subscriptions {
		s.carryOverLocked(policy)
	}
}

func (k *Kernel) carryOverLocked(o *opening, next *regime) {
	if o.reason != "" {
		return
	}
	calls := slices.Clone(o.calls)
	for i, open := range calls {
		g := next.regrant(open.grant, open.args)
		if g == nil {
			k.stopLocked(o, nil, "the configuration no longer allows "+open.grant.name+" as it was called")
			return
		}
		calls[i].grant, calls[i].regime = g, next
	}
	o.calls = calls
	k.listenLocked(o)
	k.goLocked(func() {
		for _, open := range calls {
			if fault := next.judge(open.grant.conditions, open.args, nil); fault != nil {
				k.stopBroken(o, open, fault)
			}
		}
		k.recheck(o)
	})
}

// regrant returns this policy's grant for a call that another policy allowed, if
// the call passes its limits and is sent, leased and stopped in the same way.
func (p *Policy) regrant(old *grant, args any) *grant {
	g := p.grant(old.caller.name, old.name, old.within...)
	if g == nil || g.port.key() != old.port.key() || !g.permits(args) || g.checkLimits(args) != nil {
		return nil
	}
	samePlan := g.plan == old.plan || g.plan != nil && old.plan != nil && g.plan.key == old.plan.key
	sameLease := g.lease == old.lease || g.lease != nil && old.lease != nil && *g.lease == *old.lease
	if !samePlan || !sameLease {
		return nil
	}
	return g
}
