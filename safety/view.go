package safety

import (
	"fmt"
	"slices"
	"strings"

	"thingward/wot"
	"thingward/wot/jsonc"
)

// A ThingView is as much of a Thing as one caller may use.
type ThingView struct {
	Thing                       *wot.Thing
	Properties, Actions, Events []Access
}

// Access is what one caller may do with an affordance.
type Access struct {
	*wot.Affordance
	Read, Watch bool
	// Call is the target that invokes or writes it, or empty if that is not granted.
	Call string
	// Holdable is set if a call can be held, and Tracked if it can go on running.
	Holdable, Tracked bool
	grant             *grant
}

// A Guard describes one constraint in words.
type Guard struct {
	Kind   string `json:"kind"`
	Text   string `json:"text"`
	Shared bool   `json:"shared"`
	// Place is for the owner, and is not shown to other callers.
	Place string `json:"place,omitempty"`
}

// View returns the Things that caller may use, within the rights of any callers above
// it, sorted by name.
func (p *Policy) View(caller string, within ...string) (views []ThingView) {
	who := p.callers[caller]
	if who == nil {
		return nil
	}
	things := p.thingsNamedBy(who)
	for _, name := range things {
		if view, ok := p.ViewOf(caller, name, within...); ok {
			views = append(slices.Grow(views, len(things)-len(views)), view)
		}
	}
	return views
}

// thingsNamedBy returns, sorted, at least the Things on which who has a grant. Its cost
// is about that of those grants, whatever the size of the fleet.
func (p *Policy) thingsNamedBy(who *caller) (things []string) {
	if slices.Contains(who.patterns, "*") {
		return p.thingNames
	}
	for t := range who.grants {
		things = append(things, t.affordance.Thing.Name)
	}
	for r := range who.reads {
		things = append(things, r.affordance.Thing.Name)
	}
	for _, pattern := range who.patterns {
		prefix, _, _ := strings.Cut(pattern, "*")
		for end := range len(prefix) { // The prefix may go on past a Thing's name.
			if p.things[prefix[:end]] != nil {
				things = append(things, prefix[:end])
			}
		}
		for i, _ := slices.BinarySearch(p.thingNames, prefix); i < len(p.thingNames) && strings.HasPrefix(p.thingNames[i], prefix); i++ {
			things = append(things, p.thingNames[i])
		}
	}
	slices.Sort(things)
	return slices.Compact(things)
}

// ViewOf returns one Thing, unless caller may use none of it.
func (p *Policy) ViewOf(caller, thing string, within ...string) (ThingView, bool) {
	view := ThingView{Thing: p.things[thing]}
	if view.Thing == nil {
		return ThingView{}, false
	}
	view.Properties = p.accesses(caller, within, view.Thing.Properties)
	view.Actions = p.accesses(caller, within, view.Thing.Actions)
	view.Events = p.accesses(caller, within, view.Thing.Events)
	if len(view.Properties)+len(view.Actions)+len(view.Events) == 0 {
		return ThingView{}, false
	}
	return view, true
}

func (p *Policy) accesses(caller string, within []string, affordances []*wot.Affordance) (list []Access) {
	for _, affordance := range affordances {
		access, name := Access{Affordance: affordance}, affordance.Target()
		if r := p.readables[affordance.Kind][name]; r != nil && p.mayRead(caller, within, r) {
			if ports, err := r.bound(); err == nil {
				access.Read, access.Watch = affordance.Kind == wot.Property, ports.listen != nil
			}
		}
		if affordance.Kind == wot.Property {
			name += writeSuffix
		}
		if g := p.grant(caller, name, within...); g != nil && g.affordance == affordance {
			access.grant, access.Call, access.Holdable, access.Tracked = g, g.name, g.holdable(), g.long
		}
		if access.Read || access.Watch || access.grant != nil {
			list = append(list, access)
		}
	}
	return list
}

// Input returns the schema of the arguments with the caller's limits folded in, or
// nil if no call is granted.
func (a Access) Input() map[string]any {
	if a.grant == nil {
		return nil
	}
	return a.Arguments.Fold(a.grant.schemas()...)
}

func (g *guards) schemas() []*wot.Schema {
	schemas := make([]*wot.Schema, len(g.limits))
	for i, l := range g.limits {
		schemas[i] = l.schema
	}
	return schemas
}

// Guards describes all that constrains the call, in the order of the checks.
func (a Access) Guards() (list []Guard) {
	g := a.grant
	if g == nil {
		return nil
	}
	add := func(kind string, from origin, format string, args ...any) {
		guard := Guard{Kind: kind, Text: fmt.Sprintf(format, args...), Shared: from.shared}
		if from.place.File() != "" {
			guard.Place = from.place.String()
		}
		list = append(list, guard)
	}
	if g.only != nil {
		add("limits", origin{place: g.place}, "only with the arguments %s", wot.AppendJSON(nil, g.only))
	}
	for _, l := range g.limits {
		add("limits", l.origin, "%s", wot.AppendJSON(nil, l.schema.JSON()))
	}
	for _, c := range g.conditions {
		add("require", c.origin, "%s", c)
	}
	if g.lease != nil {
		add("lease", origin{shared: true}, "%s", g.lease)
	}
	for _, b := range g.budgets {
		add(string(b.kind), b.origin, "%s", b)
	}
	for _, q := range g.questions {
		add("approve", q.origin, "%s is asked %q", q.audience(), q.text)
	}
	if g.plan != nil {
		for _, s := range g.plan.steps {
			add("stop", origin{shared: true}, "%s %s", s.target, wot.AppendJSON(nil, s.args))
		}
	}
	if fields := g.unbounded(); len(fields) > 0 {
		add("unbounded", origin{place: g.place}, "nothing bounds %s", strings.Join(fields, ", "))
	}
	return list
}

func (c *condition) String() string {
	if !c.usesReadings() {
		return c.That
	}
	return fmt.Sprintf("%s, on readings at most %s old", c.That, seconds(c.MaxAge.Duration()))
}

func (l *lease) String() string {
	text := fmt.Sprintf("stops after %s unless renewed, and after %s at the latest", seconds(l.term), seconds(l.longest))
	if l.period > 0 {
		text += "; sent again every " + seconds(l.period)
	}
	return text
}

func (b *budget) String() string {
	if b.kind == CodeRate {
		return fmt.Sprintf("at most %s calls in %s", number(b.max), seconds(b.per))
	}
	return fmt.Sprintf("%s adds up to at most %s in %s", fieldName(b.of), number(b.max), seconds(b.per))
}

func (q *question) audience() string {
	if q.at != "" {
		return "the person at " + q.at
	}
	return q.person
}

// Questions calls visit for each question that a caller could raise, with the
// place where it is written.
func (p *Policy) Questions(visit func(question Question, at jsonc.Place)) {
	for _, who := range p.callers {
		for _, g := range who.grants {
			for _, q := range g.questions {
				visit(q.about(g), q.place)
			}
		}
	}
}
