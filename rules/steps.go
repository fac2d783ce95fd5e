package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/jsonc"
)

// passing says how an agent is given the event's data.
type passing string

const (
	asArguments passing = "decide"
	asTrigger   passing = "do"
)

// IsAgent reports whether a Thing is one of this daemon's agents.
func IsAgent(thing *wot.Thing) bool {
	return slices.ContainsFunc(thing.Actions, func(a *wot.Affordance) bool { return len(a.Forms) > 0 && a.Forms[0].Scheme == "agent" })
}

// A step is a compiled call, or a wait if it has no target.
type step struct {
	Step
	safety.Effect
	target *wot.Affordance
	// encoded is Args as JSON, or nil.
	encoded  []byte
	formulas []formula
	passes   passing
}

type formula struct {
	path string
	*expression
}

// computed reports whether the arguments differ from firing to firing.
func (s *step) computed() bool { return len(s.ArgsFrom) > 0 || s.passes != "" }

func (c *compiler) compileSteps(p *plan) {
	if (p.Calls == "") == (len(p.Steps) == 0) {
		c.problems.Add(p.Place, `the rule %s needs one effect: "calls" or "steps"`, p.Name)
		return
	}
	if p.Calls != "" {
		p.steps = []*step{c.compileCall(p, Step{Invoke: p.Calls, Input: p.Input, Place: p.Place}, "calls")}
		return
	}
	c.refuseKeys(p.Place, "steps", p.given())
	for i, written := range p.Steps {
		switch {
		case (written.Invoke == "") == (written.Wait == 0):
			c.problems.Add(written.Place, `a step has "invoke" or "wait"`)
		case written.Wait == 0:
			p.steps = append(p.steps, c.compileCall(p, written, "invoke"))
		case i == len(p.Steps)-1:
			c.problems.Add(written.Place, "nothing follows this wait; to space firings out, use cooldown")
		default:
			c.refuseKeys(written.Place, "wait", written.given())
			p.steps = append(p.steps, &step{Step: written})
		}
	}
}

func (in Input) given() map[string]bool {
	return map[string]bool{"args": in.Args != nil, "args_from": in.ArgsFrom != nil, "hold": in.Hold != 0}
}

// compileCall takes the key under which the target is written.
func (c *compiler) compileCall(p *plan, written Step, key string) *step {
	s := &step{Step: written}
	target := cmp.Or(c.find(s.Invoke, wot.Action, wot.Property), c.find(strings.TrimSuffix(s.Invoke, "__set"), wot.Property))
	if target == nil || target.Arguments == nil {
		c.problems.Add(s.Place.At(key), "there is no action or writable property %q%s", s.Invoke, c.problems.Suggest(s.Invoke, c.names(wot.Action)))
		return s
	}
	s.target = target
	if mode := passing(target.Name); p.hasData() && IsAgent(target.Thing) && (mode == asArguments || mode == asTrigger) {
		s.passes = mode
	}
	if IsAgent(target.Thing) && passing(target.Name) == asTrigger && s.lacksTask() {
		c.problems.Add(s.Place.At("args"), `%s needs a "task", as text, in args or args_from`, s.Invoke)
	}
	if s.Args != nil {
		s.encoded = wot.AppendJSON(nil, s.Args)
	}
	if len(s.ArgsFrom) > 0 {
		c.compileFormulas(p, s)
	}
	return s
}

// lacksTask excuses a team, which has threads and an objective of its own.
func (s *step) lacksTask() bool {
	fixed, _ := s.Args.(map[string]any)
	return s.target.Arguments.At("thread") == nil && !slices.ContainsFunc([]string{"task", "resume", ""}, func(name string) bool {
		text, _ := fixed[name].(string)
		return strings.TrimSpace(text) != "" || s.ArgsFrom[name] != ""
	})
}

func (c *compiler) compileFormulas(p *plan, s *step) {
	schema := s.target.Arguments
	fixed, isObject := s.Args.(map[string]any)
	if _, whole := s.ArgsFrom[""]; s.Args != nil && (whole || !isObject) {
		c.problems.Add(s.Place.At("args"), "args and args_from go together only as objects, each giving some arguments")
		return
	}
	given := map[string]bool{}
	for _, path := range slices.Sorted(maps.Keys(s.ArgsFrom)) {
		at, wanted := s.Place.At("args_from", path), schema.At(path)
		top, _, _ := strings.Cut(path, ".")
		given[top] = true
		if _, twice := wot.Lookup(s.Args, path); twice && path != "" {
			c.problems.Add(at, "args gives %q too", path)
		} else if wanted == nil || throughList(schema, path) {
			c.problems.Add(at, "the TD of %s declares no argument %q%s", s.Invoke, path, jsonc.Suggest(path, maps.Keys(schema.Properties)))
		} else if e := c.compileExpression(p, programKey{source: s.ArgsFrom[path], wanted: wanted}, at); e != nil {
			s.formulas = append(s.formulas, formula{path, e})
		}
	}
	// The kernel cannot check these at load, since it does not know the rest.
	for name, value := range fixed {
		if member := schema.At(name); member == nil {
			c.problems.Add(s.Place.At("args", name), "the TD of %s declares no argument %q", s.Invoke, name)
		} else if err := member.CheckInput(member.Fill(value)); err != nil && !given[name] {
			c.problems.Add(s.Place.At("args", name), "the TD of %s refuses this argument: %v", s.Invoke, err)
		}
	}
}

// throughList reports whether a path names an item of a list, which only an
// expression for the whole list can give.
func throughList(schema *wot.Schema, path string) bool {
	for name := range strings.SplitSeq(path, ".") {
		if path != "" && schema != nil && schema.Type == "array" {
			return true
		}
		schema = schema.At(name)
	}
	return false
}

func (p *plan) bindSteps(policy *safety.Policy, problems, advice *jsonc.Problems) {
	for i, s := range p.steps {
		if s.target == nil {
			continue
		}
		if s.Effect = policy.Effect(p.Name, s.Invoke, s.encoded); s.computed() && s.Stop != safety.EmergencyStop {
			s.Stop = ""
		}
		if s.Stop != "" && p.stops == i {
			p.stops++
		}
		switch {
		case s.Stop == safety.EmergencyStop && i >= p.stops:
			problems.Add(s.Place, "%s must be the first step, so that nothing can hold it back; to delay it, use for", s.Invoke)
		case s.Hold != 0 && (!s.stoppable() || s.Stop != ""):
			problems.Add(s.Place.At("hold"), "only a call that has a stop in a safety file can be held")
		case s.Keep && s.Opens:
			problems.Add(s.Place.At("keep"), "%s has a stop, which runs if the steps halt", s.Invoke)
		case s.Stop != "":
		case !s.stoppable() && !s.Keep && !s.target.Safe && slices.ContainsFunc(p.steps[i+1:], s.mayBeUndoneBy):
			problems.Add(s.Place, `if the steps halt after %s, nothing undoes it: give it a "stop" in a safety file or, if that does no harm, add "keep": true here`, s.Invoke)
		case s.Asks && i == p.stops && p.MaxAge == 0:
			advice.Add(s.Place, "%s needs approval, which must come within %g seconds unless the rule has a max_age", s.Invoke, defaultMaxAge.Seconds())
		}
		if s.Stop == "" && !s.computed() {
			if fault := policy.CheckArguments(p.Name, s.Invoke, s.encoded); fault != nil {
				advice.Add(s.Place.At("args"), "this call will always be refused: %s", fault.Detail)
			}
		}
	}
}

// stoppable reports whether the call has a stop, here or at its gateway.
func (s *step) stoppable() bool { return s.Opens || s.target.StopsRemotely }

// mayBeUndoneBy reports whether a later step could be, or lead up to, what ends s.
func (s *step) mayBeUndoneBy(later *step) bool {
	return later.target == nil || later.target.Thing == s.target.Thing
}

// arguments gives the step's arguments as JSON.
func (s *step) arguments(data any, readings []any) ([]byte, error) {
	if !s.computed() {
		return s.encoded, nil
	}
	args := s.Args
	switch s.passes {
	case asArguments:
		args = data
	case asTrigger:
		args = with(args, "trigger", data)
	}
	for _, f := range s.formulas {
		value, err := f.program.Eval(f.values(data, readings))
		if err != nil {
			return nil, fmt.Errorf("%s cannot be evaluated: %w", f.source, err)
		}
		args = with(args, f.path, value)
	}
	encoded := wot.AppendJSON(make([]byte, 0, 64), args)
	if len(encoded) > wot.MaxArguments {
		return nil, fmt.Errorf("the arguments of %s are larger than the limit of %d bytes", s.Invoke, wot.MaxArguments)
	}
	return encoded, nil
}

// with returns a copy of holder that has value at a dotted path.
func with(holder any, path string, value any) any {
	if path == "" {
		return value
	}
	name, rest, _ := strings.Cut(path, ".")
	members, _ := holder.(map[string]any)
	changed := make(map[string]any, len(members)+1)
	maps.Copy(changed, members)
	changed[name] = with(members[name], rest, value)
	return changed
}
