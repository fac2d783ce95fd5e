package approvals

import (
	"maps"
	"slices"
	"strings"
	"time"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/jsonc"
)

// longestStopAge bounds max_age, which is also how long a start may wait for a report.
const longestStopAge = 10 * time.Second

type compiler struct {
	*Plan
	problems jsonc.Problems
}

// Compile checks a spec against a policy that has its [Spec.Callers], and reports
// every problem. It opens no device. The plan is nil if there is a problem.
func Compile(spec Spec, policy *safety.Policy) (*Plan, jsonc.Problems) {
	c := &compiler{Plan: &Plan{policy: policy, lamps: map[string]*lamp{}, questions: map[audience]bool{}}}
	spec.eachStation(c.addStation)
	spec.eachStopButton(c.addStopButton)
	c.checkQuestions()
	if c.problems.Sort(); len(c.problems) > 0 {
		return nil, c.problems
	}
	c.advice.Sort()
	return c.Plan, nil
}

func (c *compiler) addStation(name string, written Station) {
	s := &stationPlan{Station: written, name: name}
	c.stations = append(c.stations, s)
	for role, input := range s.inputs() {
		if input == nil {
			continue
		}
		held := role == int(roleWith) || role == int(roleYes) && s.With != nil ||
			s.Hold > 0 && (role == int(roleYes) || role == int(roleSecond))
		s.feeds[role] = c.checkButton(input, held, role != int(roleNo), s.rule != nil)
		if role != int(roleReset) {
			s.uses = append(s.uses, s.feeds[role].Addresses...)
		}
	}
	if s.Select != nil {
		s.knob = c.checkKnob(s.Select)
		s.uses = append(s.uses, s.knob.Addresses...)
	}
	if s.lamp = c.newLamp(stationCaller(name), s.Signal, s.Clear, s.steps()); s.lamp != nil {
		c.addLamp(s.lamp, s.steps(), &c.problems)
		s.uses, s.id = append(s.uses, s.lamp.addresses...), s.lamp.id
	}
	if s.rule != nil { // Its lamp, if any, tells none of this person's questions from another.
		s.uses = append(s.uses, s.Person)
	}
	s.id += identify(name, written, s.rule, s.uses)
	for _, feed := range append(s.feeds[:], s.knob) {
		if feed.Affordance != nil {
			s.id += string(feed.Kind)
		}
	}
	c.checkOptions(s)
	c.checkDistinct(s)
}

func (c *compiler) checkOptions(s *stationPlan) {
	add := func(key, format string, args ...any) { c.problems.Add(s.Place.At(key), format, args...) }
	if s.Person == "" || s.Second != nil && s.Second.Person == "" {
		add("person", "a person needs a name")
	}
	if s.Yes == nil && s.Reset == nil && s.rule == nil {
		add("yes", `a station needs a "yes" or a "reset" button`)
	} else if s.Yes == nil && (s.With != nil || s.Second != nil || s.Select != nil || s.Hold > 0) {
		add("yes", `with, second, select and hold need a "yes" button`)
	}
	if s.Second != nil && s.Second.Person == s.Person {
		add("second", `the second person must be someone else; for one person's two hands use "with"`)
	}
	if s.arm() < leastArm {
		add("arm", "arm must be at least %v seconds: nobody reacts to a lamp faster", leastArm.Seconds())
	}
	switch {
	case s.lamp != nil && len(s.Clear) == 0:
		add("signal", `nothing puts this lamp out: add "clear"`)
	case len(s.Signal) == 0 && s.Yes != nil && s.rule == nil:
		c.advice.Add(s.Place, `%s has no "signal", so nothing there shows when a press would count`, s.name)
	}
	if s.Reset != nil && s.Person != "" && c.policy.CheckArguments(s.Person, resumeTarget, nil) != nil {
		add("reset", "%s cannot resume: add %s to that person's may", s.Person, resumeTarget)
	}
}

// checkDistinct refuses one button that would count as two.
func (c *compiler) checkDistinct(s *stationPlan) {
	inputs := s.inputs()
	for a, first := range s.feeds {
		for b, second := range s.feeds[:a] {
			if first.Affordance == nil || second.Affordance == nil || first.Addresses[0] != second.Addresses[0] || a == int(roleReset) {
				continue
			}
			samePart := first.Forms[0].Text("tw:path") == second.Forms[0].Text("tw:path")
			if isWire(first) || samePart && !differ(inputs[a].When, inputs[b].When) {
				c.problems.Add(inputs[a].Place, "one press could count as both %s and %s: they need different inputs", roleKeys[b], roleKeys[a])
			}
		}
	}
}

// differ reports whether each picks by something that the other does not.
func differ(a, b safety.When) bool {
	exceeds := func(a, b safety.When) bool {
		for path, value := range a {
			if other, found := b[path]; !found || !wot.Equal(value, other) {
				return true
			}
		}
		return false
	}
	return exceeds(a, b) && exceeds(b, a)
}

// isWire reports whether no network lies between us and the input.
func isWire(feed safety.Feed) bool {
	return strings.HasPrefix(feed.Addresses[0], "gpio:")
}

// findFeed returns a feed with no Affordance after a problem.
func (c *compiler) findFeed(source Source, at jsonc.Place) safety.Feed {
	if (source.Event == "") == (source.Property == "") {
		c.problems.Add(at, `name either an "event" or a "property"`)
		return safety.Feed{}
	}
	feed, found := c.policy.Feed(source.kind(), source.name())
	if !found || feed.Thing.Name == safety.OwnThing {
		c.problems.Add(at, "%s is no device's %s that can be observed", source.name(), map[wot.Kind]string{"": "event or property", wot.Property: "property"}[source.kind()])
		return safety.Feed{}
	}
	return feed
}

func (c *compiler) checkButton(input *Input, held, permits, fromRule bool) safety.Feed {
	feed := c.findFeed(input.Source, input.Place)
	if feed.Affordance == nil {
		return feed
	}
	// Where a TD says nothing of the data, a mistyped path only fails to match.
	undeclared := feed.Data == nil || feed.Data.Type == "object" && len(feed.Data.Properties) == 0
	if !undeclared || fromRule || wantsNull(input.When) {
		c.problems = append(c.problems, input.When.Check(feed.Affordance, input.Place.At("when"))...)
	}
	switch isProperty := feed.Kind == wot.Property; {
	case held && !isProperty:
		c.problems.Add(input.Place, "an event does not show that a button is still down; hold and with need a property")
	case isProperty && len(input.When) == 0 && !fromRule && (feed.Data == nil || feed.Data.Type != "boolean"):
		c.problems.Add(input.Place, `%s is not a boolean: say in "when" which value is a press`, feed.Target())
	case len(input.When) == 0 && permits && !fromRule && saysMore(feed.Data):
		c.problems.Add(input.Place, `%s can report more than a press: say in "when" which data is one`, feed.Target())
	}
	if permits {
		c.refuseForgers(feed)
	}
	return feed
}

// saysMore reports whether a TD declares data that [saysOn] would not take for a press.
func saysMore(data *wot.Schema) bool {
	const levelAndTime = 2
	return data != nil && (data.Type == "string" || data.Type == "array" || len(data.Properties) > levelAndTime && data.Properties["pressed"] == nil)
}

func wantsNull(when safety.When) bool {
	return slices.Contains(slices.Collect(maps.Values(when)), nil)
}

func (c *compiler) checkKnob(knob *Select) safety.Feed {
	feed := c.findFeed(knob.Source, knob.Place)
	if feed.Affordance == nil {
		return feed
	}
	if number := feed.Data.At(knob.Path); number == nil || number.Type != "number" && number.Type != "integer" {
		c.problems.Add(knob.Place.At("path"), `the TD of %s declares no number here; name its step or position in "path"`, feed.Target())
	}
	if (len(knob.OnYes) == 0) != (len(knob.OnNo) == 0) {
		c.problems.Add(knob.Place, "on_yes and on_no go together, or a choice that was taken back would still show")
	}
	c.refuseForgers(feed)
	return feed
}

func (c *compiler) addStopButton(name string, written StopButton) {
	feed := c.findFeed(Source{Property: written.Property}, written.Place.At("property"))
	if feed.Affordance == nil {
		return
	}
	at := written.Place.At("safe_when")
	c.problems = append(c.problems, written.SafeWhen.Check(feed.Affordance, at)...)
	if len(written.SafeWhen) == 0 || wantsNull(written.SafeWhen) {
		c.problems.Add(at, "safe_when needs a value other than null, since what is missing is not safe")
	}
	simulated := strings.HasPrefix(feed.Addresses[0], "local:")
	if written.MaxAge == 0 && feed.Alive == nil && !isWire(feed) && !simulated {
		c.problems.Add(written.Place, `%s could die unnoticed: give "max_age" here, or tw:alive in its TD`, feed.Target())
	}
	if written.MaxAge.Duration() > longestStopAge {
		c.problems.Add(written.Place.At("max_age"), "max_age of a stop button must be at most %v seconds", longestStopAge.Seconds())
	}
	c.refuseForgers(feed)
	c.stops = append(c.stops, &stopPlan{written, name, identify(name, written)})
}

// refuseForgers finds who could speak for an input.
func (c *compiler) refuseForgers(feed safety.Feed) {
	for _, address := range feed.Addresses {
		for _, w := range c.policy.Writers(address) {
			const could = "%s writes to %s, so %s could fake %s"
			switch {
			case w.Caller == "":
				c.problems.Add(feed.Place, could, "the stop step "+w.Target, address, "any caller", feed.Target())
			case w.Role == safety.Person:
				c.advice.Add(w.Place, could, w.Target, address, w.Caller, feed.Target())
			default:
				c.problems.Add(w.Place, could, w.Target, address, w.Caller, feed.Target())
			}
		}
	}
}

// addLamp checks a lamp, and adds to rivals the grants that could light or darken it.
func (c *compiler) addLamp(l *lamp, steps []safety.Step, rivals *jsonc.Problems) {
	c.lamps[l.id] = l
	for i, step := range steps {
		for _, w := range c.policy.Writers(l.addresses[i]) {
			if w.Caller != "" && w.Role != safety.Person && w.Role != safety.Station {
				rivals.Add(w.Place, "%s writes to %s, so %s could fake the signal %s", w.Target, l.addresses[i], w.Caller, step.Invoke)
			}
		}
		if !isDisplay(step) {
			c.checkStep(l, step, safety.Question{})
		}
	}
	for _, step := range l.clear {
		if isDisplay(step) {
			c.problems.Add(step.Place, "clear runs with no question open, so it cannot show one")
		}
	}
}

func (c *compiler) checkStep(l *lamp, step safety.Step, q safety.Question) {
	if fault := c.policy.CheckArguments(l.caller, step.Invoke, arguments(step, q)); fault != nil {
		c.problems.Add(step.Place, "this step would be refused: %s", fault.Detail)
	}
}

func (c *compiler) checkQuestions() {
	type placed struct {
		safety.Question
		at jsonc.Place
	}
	var questions []placed
	c.policy.Questions(func(q safety.Question, at jsonc.Place) {
		c.questions[audienceOf(q)], questions = true, append(questions, placed{q, at})
		if q.At != "" {
			c.checkAt(q.At, at.At("at"))
		}
	})
	shown := map[*stationPlan][]string{}
	for _, q := range questions {
		// thingagent's files may grant an agent its own lamp, and must load.
		if l := c.lampOf(q.Question); l != nil && c.lamps[l.id] == nil {
			c.addLamp(l, slices.Concat(l.signal, l.clear), &c.advice)
		}
		r := c.route(q.Question)
		for _, s := range r.stations {
			shown[s] = append(shown[s], q.Target)
		}
		for _, l := range r.lamps {
			for _, step := range l.signal {
				if isDisplay(step) {
					c.checkStep(l, step, q.Question)
				}
			}
		}
	}
	for _, s := range c.stations {
		for i, target := range s.For {
			if !slices.Contains(shown[s], target) {
				c.advice.Add(s.Place.At("for", i), "%s is never asked about %q%s", s.Person, target, jsonc.Suggest(target, c.targets))
			}
		}
	}
}

func (c *compiler) targets(yield func(string) bool) {
	for q := range c.questions {
		if !yield(q.target) {
			return
		}
	}
}

func (c *compiler) checkAt(name string, at jsonc.Place) {
	var names []string
	for _, s := range c.stations {
		if s.rule != nil || s.Yes == nil {
			continue
		}
		if s.name == name {
			s.named = true
			return
		}
		names = append(names, s.name)
	}
	c.problems.Add(at, `nobody can answer this question: there is no station %q with a "yes" button%s`, name, jsonc.Suggest(name, slices.Values(names)))
}
