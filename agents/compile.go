package agents

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"thingward/agents/model"
	"thingward/agents/script"
	"thingward/agents/sosa"
	"thingward/safety"
	"thingward/wot"
	"thingward/wot/jsonc"
)

// Terminal is the person that the daemon's owner is when they give an agent work
// and name nobody. It is granted every agent, and no device.
const Terminal = safety.Owner + "@cli"

// The modes, which are the actions of an agent's Thing.
const (
	Decide = "decide"
	Ask    = "ask"
	Do     = "do"
)

// A Spec is everything that a [Set] is compiled from.
type Spec struct {
	Files  []File
	Models model.Config
	// Allow lists, by person, the agents that they may set to work. It is written at AllowAt.
	Allow   map[string][]string
	AllowAt jsonc.Place
	// ReadFile reads a workflow or a model's script, by its path as written.
	ReadFile func(path string) ([]byte, error)
}

// A Set is the agents of one configuration.
type Set struct {
	agents map[string]*agent
	fleet  sosa.Fleet
}

type agent struct {
	File
	thing   *wot.Thing
	model   model.Model
	dialect *dialect
	// selfContained is as [SelfContained] says.
	selfContained bool
	// source is the workflow's.
	source string
	// extraction is Extract, or nil.
	extraction *regexp.Regexp
	// members are a team's, beneath names those and all of theirs, and height counts the levels.
	members []*agent
	beneath []string
	height  int
	// toolboxes holds a *toolbox for each mode and chain of callers.
	toolboxes sync.Map
}

type compiler struct {
	Spec
	*Set
	policy   *safety.Spec
	problems jsonc.Problems
	parser   wot.Parser
	// modes and teamModes are from [describeModes], once, since every Thing keeps them.
	modes, teamModes map[string]object
}

// Compile checks the agents, and adds their Things, their grants and the people who
// may use them to a policy that has its clients and people already.
func Compile(spec Spec, policy *safety.Spec) (*Set, jsonc.Problems) {
	c := &compiler{Spec: spec, Set: &Set{agents: map[string]*agent{}}, policy: policy}
	policy.Things = slices.Clip(policy.Things)
	for _, file := range c.membersFirst() {
		c.add(&agent{File: file})
	}
	for _, person := range slices.Sorted(maps.Keys(spec.Allow)) {
		c.allow(person, spec.Allow[person], spec.AllowAt.At(person))
	}
	if len(c.agents) > 0 {
		c.fleet = sosa.NewFleet(policy.Things)
		c.allow(Terminal, slices.Sorted(maps.Keys(c.agents)), jsonc.Place{})
	}
	return c.Set, c.problems
}

// Reach says what a call of target sets in motion, if that is an agent's action.
func (s *Set) Reach(target string) string {
	name, mode, _ := strings.Cut(target, wot.Separator)
	a := s.agents[name]
	if a == nil {
		return ""
	}
	var calls []string
	switch mode {
	case Do:
		calls = slices.Clone(a.May)
	case Decide:
		for _, step := range a.steps() {
			calls = append(calls, step.Invoke)
		}
	}
	slices.Sort(calls)
	list := func(names []string) string { return cmp.Or(strings.Join(names, ", "), "nothing") }
	return name + " then reads " + list(a.reads()) + " and calls " + list(slices.Compact(calls))
}

func (c *compiler) add(a *agent) {
	switch at := a.Place.At("name"); {
	case a.Name == "": // Decoding has reported it.
		return
	case !wot.ValidName(a.Name) || a.Name == safety.OwnThing:
		c.problems.Add(at, "%q cannot name an agent: use ASCII letters, digits, - and _, with no __", a.Name)
		return
	case c.agents[a.Name] != nil:
		c.problems.Add(at, "another agent is named %q", a.Name)
		return
	}
	c.agents[a.Name] = a
	c.checkSettings(a)
	c.checkQuestions(a)
	c.checkAct(a)
	c.checkWording(a)
	if a.Team != nil {
		c.loadTeam(a)
	} else {
		c.loadModel(a)
		c.loadWorkflow(a)
	}
	thing, problems := c.describe(a)
	if c.problems = append(c.problems, problems...); thing != nil {
		a.thing, c.policy.Things = thing, append(c.policy.Things, thing)
	}
	c.policy.Callers = append(c.policy.Callers, a.caller())
}

func (c *compiler) checkSettings(a *agent) {
	if a.dialect = dialects[cmp.Or(a.Brain, "tools")]; a.dialect == nil {
		c.problems.Add(a.Place.At("brain"), "brain must be one of %q", slices.Sorted(maps.Keys(dialects)))
	}
	positive := func(value float64, path ...any) {
		if value <= 0 {
			c.problems.Add(a.Place.At(path...), "%s must be more than 0", path[len(path)-1])
		}
	}
	positive(float64(valueOr(a.Rounds, 1)), "rounds")
	positive(float64(valueOr(a.History, 1)), "history")
	positive(float64(valueOr(a.Budget.Calls, 1)), "budget", "calls")
	positive(float64(valueOr(a.Budget.Tokens, 1)), "budget", "tokens")
	positive(valueOr(a.Budget.Cost, 1), "budget", "cost")
	if strings.Contains(a.Image, "*") {
		c.problems.Add(a.Place.At("image"), "image names one property")
	}
	for i, name := range a.May {
		if strings.HasPrefix(name, a.Name+wot.Separator) {
			c.problems.Add(a.Place.At("may", i), "an agent cannot hand work to itself")
		}
	}
}

func (c *compiler) checkQuestions(a *agent) {
	for i, q := range a.Questions {
		switch at := a.Place.At("questions", i); {
		case q.Name == "" || slices.ContainsFunc(a.Questions[:i], func(other model.Question) bool { return other.Name == q.Name }):
			c.problems.Add(at, "each question needs a name of its own")
		case !slices.Contains([]string{model.Choice, model.Score, model.Predicate}, q.Type):
			c.problems.Add(at.At("type"), "type must be choice, score or predicate")
		case (q.Type == model.Predicate) != (len(q.Values) == 0):
			c.problems.Add(at, "a choice or a score needs values, and a predicate takes none")
		}
	}
}

func (c *compiler) checkAct(a *agent) {
	for name, table := range a.Act {
		i := slices.IndexFunc(a.Questions, func(q model.Question) bool { return q.Name == name })
		if i < 0 {
			c.problems.Add(a.Place.At("act", name), "there is no question %q", name)
			continue
		}
		for value := range table {
			if values := a.Questions[i].Values; !slices.Contains(values, value) {
				c.problems.Add(a.Place.At("act", name, value), "%q is not one of the values of %s%s", value, name, jsonc.Suggest(value, slices.Values(values)))
			}
		}
	}
}

func (c *compiler) loadModel(a *agent) {
	if a.Program != "" {
		c.checkProgram(a)
		return
	}
	_, renamed := c.Models[a.Model]
	a.selfContained = strings.HasPrefix(a.Model, "scripted/") && !renamed && a.Fallback == "" && a.Workflow == "" && a.Brain != "script"
	var err error
	a.model, err = model.New(model.Spec{
		Name: a.Model, Options: a.Options, Fallback: a.Fallback, Config: c.Models, ReadFile: c.ReadFile,
		Secret: func(name string) (string, error) { return wot.Secret(name).Reveal() },
	})
	if err != nil {
		c.problems.Add(a.Place.At("model"), "%v", err)
	} else if a.onlyDecides() && (len(a.May) > 0 || a.Workflow != "" || len(a.Questions) == 0) {
		c.problems.Add(a.Place.At("model"), "this model only decides, so the agent needs questions, and takes no may or workflow")
	}
}

// does reports whether it has the mode do.
func (a *agent) does() bool { return len(a.May) > 0 || a.Workflow != "" || a.Team != nil }

func (a *agent) onlyDecides() bool {
	_, is := a.model.(model.Decider)
	return is
}

func (c *compiler) loadWorkflow(a *agent) {
	if a.Workflow == "" {
		return
	}
	source, err := c.ReadFile(a.Workflow)
	if err == nil {
		if source, err = jsonc.Text(source); err != nil {
			err = fmt.Errorf("%s: %w", a.Workflow, err)
		}
	}
	if a.source = string(source); err == nil {
		err = script.Check(a.Workflow, a.source, a.knownToWorkflow)
	}
	if err != nil {
		c.problems.Add(a.Place.At("workflow"), "%v", err)
	}
}

// steps lists the whole table of act, in an order that repeats.
func (a *agent) steps() (steps []Step) {
	for _, q := range a.Questions {
		for _, value := range q.Values {
			steps = append(steps, a.Act[q.Name][value]...)
		}
	}
	return steps
}

func (a *agent) reads() []string {
	if a.Image == "" {
		return a.Reads
	}
	return append(slices.Clip(a.Reads), a.Image)
}

// caller gives the agent's grants. A step's question goes to the kernel as a guard
// on the action, so that no other mode can get round it.
func (a *agent) caller() safety.Caller {
	caller := a.Caller
	caller.Role, caller.Reads, caller.Approve = safety.Agent, a.reads(), map[string]safety.Approve{}
	for _, step := range slices.Backward(a.steps()) {
		caller.Steps = append(caller.Steps, step.Step)
		if step.Approve != "" {
			caller.Approve[step.Invoke] = safety.Approve{Question: step.Approve}
		}
	}
	maps.Copy(caller.Approve, a.Approve)
	return caller
}

// allow grants a person all of some agents, and declares the person if need be.
func (c *compiler) allow(name string, agents []string, at jsonc.Place) {
	i := slices.IndexFunc(c.policy.Callers, func(caller safety.Caller) bool { return caller.Name == name })
	if i < 0 {
		i = len(c.policy.Callers)
		c.policy.Callers = append(c.policy.Callers, safety.Caller{Name: name, Role: safety.Person, Place: at})
	} else if caller := c.policy.Callers[i]; name == Terminal {
		c.problems.Add(caller.Place, "the name %q is kept for the user who owns the daemon", name)
	} else if caller.Role != safety.Person {
		c.problems.Add(at, "allow is for people, and %q is not one; put the agent's actions in its may", name)
	}
	person := &c.policy.Callers[i]
	person.Reads, person.May = slices.Clip(person.Reads), slices.Clip(person.May)
	for j, agent := range agents {
		switch a := c.agents[agent]; {
		case a == nil:
			c.problems.Add(at.At(j), "there is no agent %q%s", agent, c.problems.Suggest(agent, maps.Keys(c.agents)))
		case a.onlyDecides() && name != Terminal:
			c.problems.Add(at.At(j), "%s only decides, so nobody can talk to it", agent)
		case a.thing != nil:
			person.Reads = append(person.Reads, agent+wot.Separator+"*")
			for _, action := range a.thing.Actions {
				person.May = append(person.May, action.Target())
			}
		}
	}
}
