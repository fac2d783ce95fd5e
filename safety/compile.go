package safety

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"thingward/wot"
	"thingward/wot/jsonc"
)

// writeSuffix names a property's write where an action has the property's name.
const writeSuffix = wot.Separator + "set"

func validCallerName(name string) bool {
	plain := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) || r == '_' }
	return strings.IndexFunc(name, plain) == 0 && utf8.RuneCountInString(name) <= 64 &&
		!strings.ContainsFunc(name, func(r rune) bool { return !plain(r) && !strings.ContainsRune(".@:|-", r) })
}

type compiler struct {
	*Policy
	spec     Spec
	problems jsonc.Problems
	// allTargets and allReadables hold each once, in the fleet's order.
	allTargets   []*target
	allReadables []*readable
	// readablesByName is sorted, and matching holds the patterns known to match one.
	readablesByName []*readable
	matching        map[string]bool
	plans           map[string]*plan
	stepsByKey      map[string]*step
	// approver is the first safety file that names a person, or nil.
	approver *Guards
}

// Compile checks a configuration and reports every problem in it. It opens no
// device. The policy is nil if there is a problem.
func Compile(spec Spec) (*Policy, jsonc.Problems) {
	c := &compiler{
		spec: spec, plans: map[string]*plan{}, stepsByKey: map[string]*step{}, matching: map[string]bool{},
		Policy: &Policy{
			digest: spec.Digest, timeout: cmp.Or(spec.Timeout, DefaultTimeout),
			things: map[string]*wot.Thing{}, targets: map[string]*target{}, callers: map[string]*caller{},
			readables: map[wot.Kind]map[string]*readable{wot.Property: {}, wot.Event: {}},
			budgets:   map[string][]*budget{}, ready: map[*port]bool{}, followed: map[*readable]bool{},
		},
	}
	c.addThing(ownThing())
	for _, thing := range spec.Things {
		c.addThing(thing)
	}
	slices.Sort(c.thingNames)
	c.declareCallers()
	for i := range spec.Files {
		file := &spec.Files[i]
		c.compileGuards(&file.Guards, file.Place, "", func(t *target, _ jsonc.Place) *guards { return &t.shared })
	}
	c.compileStops()
	for i := range spec.Callers {
		c.compileCaller(&spec.Callers[i])
	}
	c.refuseBypasses()
	if len(c.problems) > 0 {
		c.problems.Sort()
		return nil, c.problems
	}
	return c.Policy, nil
}

func (c *compiler) addThing(thing *wot.Thing) {
	if c.things[thing.Name] != nil {
		c.problems.Add(thing.Place, "another Thing is named %q", thing.Name)
		return
	}
	c.things[thing.Name], c.thingNames = thing, append(c.thingNames, thing.Name)
	for _, action := range thing.Actions {
		c.addTarget(action.Target(), action)
	}
	for _, property := range thing.Properties {
		if property.Arguments == nil || len(property.FormsFor(wot.OpWrite)) == 0 {
			continue
		}
		name := property.Target()
		if c.targets[name] != nil {
			name += writeSuffix
		}
		if c.targets[name] == nil {
			alias(c.targets, property.Target()+writeSuffix, c.addTarget(name, property))
		}
	}
	for _, affordance := range slices.Concat(thing.Properties, thing.Events) {
		r := newReadable(c.spec.Bindings, affordance)
		c.allReadables = append(c.allReadables, r)
		c.readables[affordance.Kind][r.name] = r
		alias(c.readables[affordance.Kind], thing.Name+wot.Separator+affordance.Key, r)
	}
}

func (c *compiler) addTarget(name string, affordance *wot.Affordance) *target {
	t := newTarget(c.spec.Bindings, name, affordance)
	c.allTargets = append(c.allTargets, t)
	c.targets[name] = t
	if affordance.Key != affordance.Name {
		alias(c.targets, affordance.Thing.Name+wot.Separator+affordance.Key, t)
	}
	return t
}

func alias[T any](names map[string]*T, name string, item *T) {
	if names[name] == nil {
		names[name] = item
	}
}

// declareCallers creates everyone, with what every caller may do.
func (c *compiler) declareCallers() {
	c.declare(Owner, Person, jsonc.Place{})
	c.callers[Owner].patterns = []string{"*"}
	c.addGrant(c.callers[Owner], c.targets[resumeTarget], jsonc.Place{})
	for i := range c.spec.Callers {
		entry := &c.spec.Callers[i]
		if at := entry.Place.At("name"); entry.Name == Owner {
			c.problems.Add(at, "the name %q is kept for the user who owns the daemon", Owner)
		} else if c.callers[entry.Name] != nil {
			c.problems.Add(at, "another caller is named %q", entry.Name)
		} else {
			c.declare(entry.Name, entry.Role, at)
		}
	}
	for i := range c.spec.Files {
		file := &c.spec.Files[i]
		c.declarePerson(file.Person, file.Place)
		if c.approver == nil && file.Person != "" {
			c.approver = &file.Guards
		}
	}
	for i := range c.spec.Callers {
		c.declarePerson(c.spec.Callers[i].Person, c.spec.Callers[i].Place)
	}
}

func (c *compiler) declarePerson(name string, at jsonc.Place) {
	switch known := c.callers[name]; {
	case name == "":
	case known == nil:
		c.declare(name, Person, at.At("person"))
	case known.role != Person:
		c.problems.Add(at.At("person"), "%q is a %s, and only a person can answer", name, known.role)
	}
}

func (c *compiler) declare(name string, role Role, at jsonc.Place) {
	if !validCallerName(name) {
		c.problems.Add(at, "the name %q must be 1 to 64 letters, digits and _ . @ : | -", name)
	}
	who := &caller{name: name, role: role, grants: map[*target]*grant{}, reads: map[*readable]bool{}}
	c.callers[name] = who
	for _, own := range []string{stopTarget, releaseTarget, keepaliveTarget} {
		c.addGrant(who, c.targets[own], at)
	}
	if role == Person {
		c.addGrant(who, c.targets[answerTarget], at)
		who.reads[c.readables[wot.Property][questionsName]] = true
	}
}

func (c *compiler) compileCaller(entry *Caller) {
	who := c.callers[entry.Name]
	for i, name := range entry.Reads {
		c.grantRead(who, name, entry.Place.At("reads", i))
	}
	for i, name := range entry.May {
		c.grantCall(who, name, entry.Place.At("may", i))
	}
	for _, s := range entry.Steps {
		c.grantStep(who, s)
	}
	c.compileGuards(&entry.Guards, entry.Place, who.name, func(t *target, at jsonc.Place) *guards {
		if g := who.grants[t]; g != nil {
			return &g.guards
		}
		if _, err := t.bound(); err == nil { // Otherwise the grant's problem is reported already.
			c.problems.Add(at, "%s is not in the may list of %s, so this guards nothing", t.name, who.name)
		}
		return &guards{}
	})
	for _, g := range who.grants {
		c.settleQuestions(g, &entry.Guards)
		if who.role == Station && (len(g.questions) > 0 || g.lease != nil) {
			c.problems.Add(g.place, "%s has a lease or needs approval, so it cannot be a signal", g.name)
		}
	}
}

func (c *compiler) grantRead(who *caller, name string, at jsonc.Place) {
	if strings.Contains(name, "*") {
		who.patterns = append(who.patterns, name)
		if !c.keepMatching(name) {
			c.problems.Add(at, "%q matches no property or event", name)
		}
		return
	}
	found := false
	for _, names := range c.readables {
		if r := names[name]; r != nil {
			found, who.reads[r] = true, true
			if _, err := r.bound(); err != nil {
				c.problems.Add(at, "%s cannot be read: %v", name, err)
			}
			c.keepReadable(r)
		}
	}
	switch {
	case found:
	case c.targets[name] != nil:
		c.problems.Add(at, "%s is an action, so it belongs in may", name)
	default:
		c.problems.Add(at, "there is no property or event %q%s", name, c.problems.Suggest(name, c.readableNames()))
	}
}

// keepReadable has the kernel stay ready for reads of r. A property that can only
// be listened to is followed from the start, so that there is a value to give.
func (c *compiler) keepReadable(r *readable) {
	switch ports, err := r.bound(); {
	case err != nil:
	case ports.ask != nil:
		c.ready[ports.ask] = true
	case r.affordance.Kind == wot.Property && !r.affordance.Image:
		c.followed[r] = true
	}
}

// keepMatching reports whether a pattern matches anything. With many callers and many
// Things, trying each pattern on each name would take most of the loading time.
func (c *compiler) keepMatching(pattern string) bool {
	if c.matching[pattern] {
		return true
	}
	if c.readablesByName == nil {
		c.readablesByName = slices.SortedFunc(slices.Values(c.allReadables), func(a, b *readable) int { return strings.Compare(a.name, b.name) })
	}
	prefix, _, _ := strings.Cut(pattern, "*")
	first, _ := slices.BinarySearchFunc(c.readablesByName, prefix, func(r *readable, name string) int { return strings.Compare(r.name, name) })
	for _, r := range c.readablesByName[first:] {
		if !strings.HasPrefix(r.name, prefix) {
			break
		}
		if matches(pattern, r.name) {
			c.matching[pattern] = true
			c.keepReadable(r)
		}
	}
	return c.matching[pattern]
}

func (c *compiler) readableNames() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, r := range c.allReadables {
			if !yield(r.name) {
				return
			}
		}
	}
}

func (c *compiler) grantCall(who *caller, name string, at jsonc.Place) {
	if !strings.Contains(name, "*") {
		if t := c.findTarget(name, at); t != nil {
			c.addGrant(who, t, at)
		}
		return
	}
	if who.role != Person {
		c.problems.Add(at, "only a person's may takes *; name each action that %s needs", who.name)
		return
	}
	matched := false
	for _, t := range c.allTargets {
		if !matches(name, t.name) {
			continue
		}
		matched = true
		if _, err := t.bound(); err != nil && t.affordance.Thing.Name != OwnThing {
			c.advice.Add(at, "%q leaves out %s: %v", name, t.name, err)
		} else {
			c.addGrant(who, t, at)
		}
	}
	if !matched {
		c.problems.Add(at, "%q matches no action or writable property", name)
	}
}

func (c *compiler) grantStep(who *caller, s Step) {
	t, args := c.checkStep(s)
	if t == nil {
		return
	}
	if g := who.grants[t]; g != nil && g.only == nil {
		return
	}
	if g := c.addGrant(who, t, s.Place.At("invoke")); g != nil {
		g.only = append(g.only, args)
	}
}

// checkStep returns a step's target and filled arguments, or nil after a problem.
func (c *compiler) checkStep(s Step) (*target, any) {
	t := c.findTarget(s.Invoke, s.Place.At("invoke"))
	if t == nil {
		return nil, nil
	}
	args, err := t.fill(s.Args, s.Args != nil)
	if err != nil {
		c.problems.Add(s.Place.At("args"), "the TD of %s refuses these arguments: %v", t.name, err)
		return nil, nil
	}
	return t, args
}

func (c *compiler) addGrant(who *caller, t *target, at jsonc.Place) *grant {
	if g := who.grants[t]; g != nil {
		return g
	}
	if (t.name == resumeTarget || t.name == answerTarget) && who.role != Person {
		c.problems.Add(at, "only a person can be granted %s", t.name)
		return nil
	}
	g := &grant{target: t, caller: who, place: at, guards: guards{
		slices.Clip(t.shared.limits), slices.Clip(t.shared.budgets),
		slices.Clip(t.shared.conditions), slices.Clip(t.shared.questions),
	}}
	if !servedByKernel(t.name) {
		var err error
		if g.port, err = t.bound(); err != nil {
			if t.affordance.Thing.Name != OwnThing { // A kernel may run without a daemon.
				c.problems.Add(at, "%s cannot be sent: %v", t.name, err)
			}
			return nil
		}
		g.tracker, _ = g.port.endpoint.(wot.Tracker)
		g.long = g.tracker != nil && g.tracker.Long()
		c.ready[g.port] = true
	}
	who.grants[t] = g
	return g
}

func (c *compiler) findTarget(name string, at jsonc.Place) *target {
	t := c.targets[name]
	switch {
	case t != nil:
	case c.readable("", name) != nil:
		c.problems.Add(at, "%s can be read, but not called or written", name)
	default:
		c.problems.Add(at, "there is no action or writable property %q%s", name, c.problems.Suggest(name, maps.Keys(c.targets)))
	}
	return t
}

// sorted visits a map in the order of its keys, so that results repeat.
func sorted[V any](m map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if !yield(key, m[key]) {
				return
			}
		}
	}
}
