package scenario

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/jsonc"
)

const (
	mostRepeats = 1_000_000
	longestSpan = 366 * 24 * time.Hour
	// The outcomes that a scenario has beside the kernel's.
	done    = "done"
	waiting = "waiting"
)

var (
	outcomes = []string{done, waiting, "sent", "confirmed", "refused", "failed", "unknown"}
	codes    = []string{"grant", "input", "limit", "require", "stale", "rate", "total", "lease", "stopped", "declined", "record"}
	endings  = []string{"completed", "failed", "cancelled", "unknown"}
)

// A checker is strict about names and types. A misspelt action is refused, and gets
// no command, so a scenario that named one would pass and prove nothing.
type checker struct {
	*Suite
	scenario *Scenario
	// step is the one being checked, or nil for the file's heading.
	step     *Step
	judges   bool
	problems jsonc.Problems
	// waiting holds the targets of the calls so far that are left waiting.
	waiting []string
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// fail notes a problem at a key of the step or the heading.
func (c *checker) fail(key, format string, args ...any) {
	at, prefix := c.scenario.Place, ""
	if c.step != nil {
		at, prefix = c.step.Place, "step "+c.step.number+": "
	}
	for part := range strings.SplitSeq(key, "/") {
		at = at.At(part)
	}
	c.problems.Add(at, "%s%s", prefix, fmt.Sprintf(format, args...))
}

func (c *checker) oneOf(key, value string, known []string) {
	if c.step.has(key) && !slices.Contains(known, value) {
		c.fail(key, "%s must be one of %s", key, strings.Join(known, ", "))
	}
}

func (c *checker) heading() {
	s := c.scenario
	for _, name := range s.Real {
		c.thing("real", name)
	}
	c.realStops()
	if start, err := time.Parse(time.RFC3339, s.Start); s.Start != "" {
		if err != nil || start.Year() <= 2000 || start.Year() > 2200 {
			c.fail("start", "start must be a time from 2001 to 2200, such as 2030-06-01T05:59:00+02:00")
		} else if len(s.Real) > 0 {
			c.fail("start", "real Things run on the real clock, so start cannot be set")
		}
	}
	for _, name := range sortedKeys(s.Given) {
		if property := c.steerable("given/"+name, name, wot.Property); property != nil {
			if err := property.Data.CheckData(s.Given[name]); err != nil {
				c.fail("given/"+name, "the TD of %s does not allow this: %v", name, err)
			}
		}
	}
}

// steps checks a list of steps, and names the step in each problem.
func (c *checker) steps(steps []Step, prefix string) {
	for i := range steps {
		step := &steps[i]
		step.number, c.step = prefix+strconv.Itoa(i+1), step
		for _, problem := range step.undecodable {
			problem.Message = "step " + step.number + ": " + problem.Message
			c.problems = append(c.problems, problem)
		}
		if len(step.undecodable) == 0 && c.shape(step) {
			c.judges = c.judges || verbs[step.verb].judges
			verbs[step.verb].check(c, step)
		}
	}
}

// shape finds a step's verb, and reports whether its other keys go with that.
func (c *checker) shape(step *Step) bool {
	before := len(c.problems)
	var given []string
	for _, key := range sortedKeys(step.written) {
		if verbs[key] != nil {
			given = append(given, key)
		}
	}
	if len(given) == 0 {
		c.fail("", "it needs one of %s", strings.Join(sortedKeys(verbs), ", "))
		return false
	} else if len(given) > 1 {
		c.fail(given[1], "%s and %s must be two steps", given[0], given[1])
		return false
	}
	step.verb = given[0]
	keys := verbs[step.verb].keys(step.verb)
	for _, key := range sortedKeys(step.written) {
		if !slices.Contains(keys, key) {
			c.fail(key, "%s takes no %q", step.verb, key)
		}
	}
	for _, key := range verbs[step.verb].needs {
		if !step.has(key) {
			c.fail("", "%s needs %q", step.verb, key)
		}
	}
	for key, span := range map[string]jsonc.Seconds{
		"wait": step.Wait, "for": step.For, "within": step.Within, "hold": step.Hold, "down": step.Down,
	} {
		if span.Duration() > longestSpan {
			c.fail(key, "%s may be at most a year", key)
		}
	}
	if step.has("as") {
		c.caller("as", step.As)
	}
	return len(c.problems) == before
}

func (c *checker) thing(key, name string) *wot.Thing {
	thing := c.things[name]
	if thing == nil || name == safety.OwnThing {
		c.fail(key, "there is no device %q%s", name, jsonc.Suggest(name, maps.Keys(c.things)))
		return nil
	}
	return thing
}

func (c *checker) caller(key, name string) {
	if _, known := c.loaded.Policy.Role(name); !known {
		c.fail(key, "there is no caller %q%s", name, jsonc.Suggest(name, slices.Values(c.loaded.Policy.Callers())))
	}
}

// lookUp returns the first affordance of these kinds that has a name, or nil.
func (s *Suite) lookUp(name string, kinds ...wot.Kind) *wot.Affordance {
	thing, rest, _ := strings.Cut(name, wot.Separator)
	for _, kind := range kinds {
		if t := s.things[thing]; t != nil && t.Find(kind, rest) != nil {
			return t.Find(kind, rest)
		}
	}
	return nil
}

func (c *checker) find(key, name string, kinds ...wot.Kind) *wot.Affordance {
	if found := c.lookUp(name, kinds...); found != nil {
		return found
	}
	var known []string
	for _, thing := range c.things {
		for a := range thing.Affordances() {
			if slices.Contains(kinds, a.Kind) {
				known = append(known, a.Target())
			}
		}
	}
	slices.Sort(known)
	what := strings.ReplaceAll(strings.Trim(fmt.Sprint(kinds), "[]"), " ", " or ")
	c.fail(key, "there is no %s %q%s", what, name, jsonc.Suggest(name, slices.Values(known)))
	return nil
}

// target finds what the step's verb says is invoked or written.
func (c *checker) target(s *Step) *wot.Affordance {
	if property, isWrite := strings.CutSuffix(s.name(), wot.Separator+"set"); isWrite && c.lookUp(s.name(), wot.Action) == nil {
		s.subject = c.find(s.verb, property, wot.Property)
	} else {
		s.subject = c.find(s.verb, s.name(), wot.Action, wot.Property)
	}
	if s.subject != nil && s.subject.Arguments == nil && s.verb != "call" {
		c.fail(s.verb, "%s is read-only, so no command is ever sent to it", s.name())
	}
	return s.subject
}

// twin reports whether a Thing is one.
func (c *checker) twin(key string, thing *wot.Thing) bool {
	if thing == nil || c.thing(key, thing.Name) == nil {
		return false
	}
	if slices.Contains(c.scenario.Real, thing.Name) {
		c.fail(key, "%s is real here, and only a twin can be steered", thing.Name)
		return false
	}
	return true
}

func (c *checker) steerable(key, name string, kinds ...wot.Kind) *wot.Affordance {
	if found := c.find(key, name, kinds...); found != nil && c.twin(key, found.Thing) {
		return found
	}
	return nil
}

func (c *checker) report(s *Step, kind wot.Kind, key string, value any) {
	if s.subject = c.steerable(s.verb, s.name(), kind); s.subject == nil {
		return
	}
	if err := s.subject.Data.CheckData(value); err != nil && !s.Invalid {
		c.fail(key, `the TD of %s does not allow this %q: %v; if that is meant, add "invalid": true`, s.name(), key, err)
	}
}

func (c *checker) set(s *Step)  { c.report(s, wot.Property, "to", s.To) }
func (c *checker) emit(s *Step) { c.report(s, wot.Event, "data", s.Data) }

func (c *checker) press(s *Step) {
	if s.subject = c.steerable("press", s.Press, wot.Event, wot.Property); s.subject == nil {
		return
	}
	if data := buttonData(s.subject.Data, true); data == nil || s.subject.Data.CheckData(data) != nil {
		c.fail("press", "the TD of %s does not say what a press looks like: use emit or set", s.Press)
	}
}

func (c *checker) silence(s *Step) {
	s.subject = c.steerable("silence", s.Silence, wot.Property, wot.Event)
}

func (c *checker) fault(s *Step) { c.twin(s.verb, c.thing(s.verb, s.name())) }
func (c *checker) leave(s *Step) { c.caller("leave", s.Leave) }

func (c *checker) daemon(s *Step) {
	if c.oneOf("daemon", s.Daemon, []string{"restart", "crash"}); s.Daemon == "crash" && len(c.scenario.Real) > 0 {
		c.fail("daemon", "a crash can be staged only where every Thing is a twin")
	}
}

func (c *checker) repeat(s *Step) {
	if s.Repeat < 1 || s.Repeat > mostRepeats || len(s.Steps) == 0 {
		c.fail("repeat", "repeat needs a count from 1 to %d, and at least one step", mostRepeats)
	}
	c.steps(s.Steps, s.number+".")
}

func (c *checker) outcome(s *Step) {
	c.oneOf("expect", s.Expect, outcomes)
	c.oneOf("code", s.Code, codes)
	if s.Code != "" && cmp.Or(s.Expect, "refused") != "refused" {
		c.fail("code", "only a refusal has a code")
	}
	if s.Expect == waiting && (s.verb != "call" || s.has("saying")) {
		c.fail("expect", "only a call can be left waiting, and await checks what it then says")
	}
}

func (c *checker) call(s *Step) {
	if c.outcome(s); c.target(s) != nil && s.Expect == waiting {
		c.waiting = append(c.waiting, s.subject.Target())
	}
	if s.Call == safety.OwnThing+wot.Separator+"resume" && len(c.scenario.Real) > 0 {
		c.fail("call", "only a person lifts a stop on real Things")
	}
}

func (c *checker) await(s *Step) {
	if c.outcome(s); c.target(s) != nil && !slices.Contains(c.waiting, s.subject.Target()) {
		c.fail("await", `no earlier call of %s has "expect": "waiting"`, s.Await)
	}
}

func (c *checker) received(s *Step) {
	if c.target(s) != nil {
		c.thing(s.verb, s.subject.Thing.Name)
	}
	if s.has("times") && s.Times < 1 {
		c.fail("times", "times must be at least 1; for none, use nothing")
	}
	if s.After.Duration() > s.within() {
		c.fail("after", "within must be at least as long as after")
	}
}

func (c *checker) nothing(s *Step) {
	if !strings.Contains(s.Nothing, wot.Separator) {
		c.thing("nothing", s.Nothing)
	} else if c.target(s) != nil {
		c.thing("nothing", s.subject.Thing.Name)
	}
}

func (c *checker) ended(s *Step) {
	s.subject = c.find("ended", s.Ended, wot.Action)
	c.oneOf("state", s.State, endings)
}

func (c *checker) read(s *Step) {
	s.subject = c.find("read", s.Read, wot.Property)
	if c.outcome(s); s.has("is") && s.expected() != done {
		c.fail("is", "only a read that is done has a value")
	}
}
