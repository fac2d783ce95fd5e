package safety

import (
	"slices"
	"strings"

	"thingward/wot"
	"thingward/wot/jsonc"
)

// unpinnedMembers decide what a pose or a trajectory means, so a bound on its
// numbers is empty while the caller picks them.
var unpinnedMembers = []string{"frame_id", "joint_names", "behavior_tree"}

// eachGrant visits the grants on devices.
func (p *Policy) eachGrant(visit func(*grant)) {
	for _, who := range p.callers {
		for _, g := range who.grants {
			if g.affordance.Thing.Name != OwnThing {
				visit(g)
			}
		}
	}
}

// refuseBypasses finds grants that would get round a guard, chiefly by writing to
// a guarded action's endpoint under another name.
func (c *compiler) refuseBypasses() {
	byAddress := map[string][]*target{}
	seen := map[*target]bool{}
	note := func(t *target) {
		if seen[t] {
			return
		}
		seen[t] = true
		if port, err := t.bound(); err == nil {
			byAddress[port.endpoint.Address()] = append(byAddress[port.endpoint.Address()], t)
		}
	}
	for _, t := range c.allTargets {
		if t.plan != nil || !t.shared.empty() || t.affordance.NeedsApproval {
			note(t)
		}
	}
	c.eachGrant(func(g *grant) {
		if !g.empty() {
			note(g.target)
		}
	})
	c.eachGrant(func(g *grant) {
		for _, b := range g.budgets {
			if b.kind == CodeTotal && g.lease != nil && g.lease.period > 0 {
				c.problems.Add(b.place, "the lease on %s repeats the command, which a total cannot count", g.name)
			}
		}
		for _, other := range reachedBy(g.port.endpoint.Address(), byAddress) {
			if other != g.target {
				c.compareWithNeighbour(g, other)
			}
		}
	})
}

// reachedBy lists the targets at an address, or at any that its variables could make of it.
func reachedBy(address string, byAddress map[string][]*target) (targets []*target) {
	if !strings.Contains(splitAddress(address).Path, "{") {
		return byAddress[address]
	}
	for other, there := range sorted(byAddress) {
		if reaches(address, other) {
			targets = append(targets, there...)
		}
	}
	return targets
}

func (g *guards) empty() bool {
	return len(g.limits)+len(g.budgets)+len(g.conditions)+len(g.questions) == 0
}

// compareWithNeighbour checks g against another target on the same endpoint.
func (c *compiler) compareWithNeighbour(g *grant, other *target) {
	theirs := &other.shared
	if granted := g.caller.grants[other]; granted != nil {
		theirs = &granted.guards
	}
	var lacks []string
	if slices.ContainsFunc(theirs.conditions, func(theirs *condition) bool {
		return !slices.ContainsFunc(g.conditions, theirs.coveredBy)
	}) {
		lacks = append(lacks, "require")
	}
	if other.lease != nil && g.lease == nil {
		lacks = append(lacks, "lease")
	}
	if other.plan != nil && len(other.plan.steps) > 0 && g.plan != other.plan {
		lacks = append(lacks, "stop")
	}
	if g.free() && g.canImitate(other) {
		lacks = append(lacks, g.lacksBounds(theirs, other)...)
	}
	switch {
	case len(lacks) == 0:
	case len(g.stops) > 0 && g.plan == nil:
		c.narrowToStops(g, other)
	default:
		c.problems.Add(g.place, "%s writes to %s as %s does, but lacks its %s",
			g.name, c.Address(other.name), other.name, strings.Join(lacks, " and "))
	}
}

// canImitate reports whether g's caller could send what other sends. Actions that share a
// topic often differ in their members, as a lamp's state and its brightness do.
func (g *grant) canImitate(other *target) bool {
	ours, theirs := g.affordance.Arguments, other.affordance.Arguments
	if g.port.form.Templated() {
		return true
	}
	if !free(theirs) {
		args := other.complete(nil, false)
		filled, err := g.fill(args, true)
		return err == nil && wot.Equal(filled, args) && g.checkLimits(args) == nil
	}
	if ours.Type != "object" || theirs.Type != "object" {
		return ours.Type != "object" && theirs.Type != "object" || ours.Type == "" || theirs.Type == ""
	}
	shared := len(ours.Properties) == 0 || len(theirs.Properties) == 0
	for name, member := range theirs.Properties {
		if own := ours.Properties[name]; own != nil {
			if !free(own) && !free(member) && !wot.Equal(own.Fill(nil), member.Fill(nil)) {
				return false // As with a method's name, this tells them apart.
			}
			shared = shared || free(own)
		}
	}
	return shared
}

// lacksBounds lists the kinds of guard on a neighbour's arguments that g has none of.
func (g *grant) lacksBounds(theirs *guards, other *target) (lacks []string) {
	isTotal := func(b *budget) bool { return b.kind == CodeTotal }
	if len(theirs.limits) > 0 && len(g.limits) == 0 {
		lacks = append(lacks, "limits")
	}
	if slices.ContainsFunc(theirs.budgets, isTotal) && !slices.ContainsFunc(g.budgets, isTotal) {
		lacks = append(lacks, "total")
	}
	if (len(theirs.questions) > 0 || other.affordance.NeedsApproval) && len(g.questions) == 0 {
		lacks = append(lacks, "approve")
	}
	return lacks
}

// narrowToStops keeps a grant on a stop step's target from doing anything else.
func (c *compiler) narrowToStops(g *grant, other *target) {
	if g.free() {
		c.advice.Add(g.place, "%s lacks the guards of %s on the same endpoint, so only its stop is granted", g.name, other.name)
	}
	only := []any{}
	for _, s := range g.stops {
		if g.permits(s.args) {
			only = append(only, s.args)
		}
	}
	if len(only) < len(g.only) {
		c.problems.Add(g.place, "%s writes to the same endpoint as %s, and this step is not its stop", g.name, other.name)
	}
	g.only = only
}

// free reports whether the caller has any say in the arguments.
func (g *grant) free() bool { return g.only == nil && free(g.affordance.Arguments) }

func free(schema *wot.Schema) bool {
	shown := schema.Fold()
	members, _ := shown["properties"].(map[string]any)
	_, fixed := schema.JSON()["const"]
	open := shown["additionalProperties"] != nil && shown["additionalProperties"] != false
	return !fixed && (shown["type"] != "object" || len(members) > 0 || open)
}

// coveredBy reports whether other guards as c does. Arguments differ from action
// to action, so a condition on them need only read the same properties.
func (c *condition) coveredBy(other *condition) bool {
	if c.usesReadings() && other.MaxAge > c.MaxAge {
		return false
	}
	if !c.usesArgs() {
		return slices.Equal(strings.Fields(c.That), strings.Fields(other.That))
	}
	return !slices.ContainsFunc(c.reads, func(r *readable) bool { return r != nil && !slices.Contains(other.reads, r) })
}

// Advice lists what is legal but probably not meant. It goes through every grant, so a
// large fleet's is worked out only on request, and not on the way into force.
func (p *Policy) Advice() jsonc.Problems {
	advice := slices.Clone(p.advice)
	p.eachGrant(func(g *grant) {
		if fields := g.unbounded(); len(fields) > 0 {
			advice.Add(g.place, "%s may call %s with any number for %s; add limits", g.caller.name, g.name, strings.Join(fields, ", "))
		}
		if len(g.limits) == 0 || g.only != nil {
			return
		}
		if fields := g.affordance.Arguments.Unpinned(unpinnedMembers, g.schemas()...); len(fields) > 0 {
			advice.Add(g.place, "the limits on %s mean little while %s picks %s; pin with const",
				g.name, g.caller.name, strings.Join(fields, ", "))
		}
	})
	advice.Sort()
	return advice
}

// unbounded lists the numeric fields that no limit, total or condition mentions.
func (g *grant) unbounded() (fields []string) {
	if g.only != nil {
		return nil
	}
	for _, field := range g.affordance.Arguments.Unbounded(g.schemas()...) {
		name := strings.TrimSuffix(argsName+"."+field, ".")
		totalled := slices.ContainsFunc(g.budgets, func(b *budget) bool { return b.kind == CodeTotal && b.of == field })
		if !totalled && !slices.ContainsFunc(g.conditions, func(c *condition) bool { return strings.Contains(c.That, name) }) {
			fields = append(fields, fieldName(field))
		}
	}
	return fields
}

func fieldName(path string) string {
	if path == "" {
		return "the value"
	}
	return path
}
