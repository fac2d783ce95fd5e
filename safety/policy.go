package safety

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"thingward/safety/expr"
	"thingward/wot"
	"thingward/wot/jsonc"
)

// A Policy is a compiled configuration. It never changes.
type Policy struct {
	digest  string
	timeout time.Duration
	things  map[string]*wot.Thing
	// thingNames is sorted.
	thingNames []string
	// targets and readables are keyed by every spelling of their names.
	targets   map[string]*target
	readables map[wot.Kind]map[string]*readable
	callers   map[string]*caller
	// steps holds every stop step once.
	steps []*step
	// budgets is keyed by meter.
	budgets map[string][]*budget
	// ready lists the ports to keep connected, and followed the properties to
	// keep a reading of.
	ready    map[*port]bool
	followed map[*readable]bool
	advice   jsonc.Problems
	// chains caches the grants of callers that act within others.
	chains sync.Map
}

// A target is an action or a writable property.
type target struct {
	name       string
	affordance *wot.Affordance
	// bound is lazy, since most of a large fleet is granted to nobody.
	bound  func() (*port, error)
	shared guards
	// plan is nil if there is nothing to stop.
	plan  *plan
	lease *lease
	// stops lists the stop steps that invoke this target.
	stops []*step
}

// A readable is a property or an event.
type readable struct {
	name       string
	affordance *wot.Affordance
	bound      func() (*readPorts, error)
}

// readPorts holds the ways to learn a value. At least one is set.
type readPorts struct {
	ask, listen *port
	witness     *readable
}

type caller struct {
	name   string
	role   Role
	grants map[*target]*grant
	reads  map[*readable]bool
	// patterns are the entries of reads that hold a *.
	patterns []string
}

// A grant lets one caller call one target, within guards: the target's shared
// ones and the caller's own.
type grant struct {
	*target
	guards
	caller *caller
	// within lists the callers above it whose guards are included.
	within  []string
	port    *port
	tracker wot.Tracker // nil if no call can go on running
	long    bool
	// only, unless nil, lists the only arguments allowed.
	only  []any
	place jsonc.Place
}

type guards struct {
	limits     []*limit
	budgets    []*budget
	conditions []*condition
	questions  []*question
}

// An origin says where a guard was written.
type origin struct {
	place  jsonc.Place
	shared bool
}

type limit struct {
	origin
	schema *wot.Schema
}

// A budget is a rate or a total.
type budget struct {
	origin
	kind           Code
	meter          string
	caller, target string
	of             string
	max            float64
	per            time.Duration
}

type condition struct {
	origin
	Condition
	program *expr.Program
	// reads has an item for each of the program's names: nil for args.
	reads []*readable
}

type question struct {
	origin
	text, person, at string
	approval         Approval
}

// A plan is a set of stop steps. Targets with equal plans share one open call.
type plan struct {
	key   string
	steps []*step
}

func (p *plan) has(key string) bool {
	return slices.ContainsFunc(p.steps, func(s *step) bool { return s.key == key })
}

// A step is one command of a stop, checked ahead of need.
type step struct {
	key    string
	target string
	port   *port
	args   any
}

type lease struct {
	term, longest time.Duration
	// period is the time between repeats, or zero.
	period time.Duration
}

// Role reports what sort of caller name is, and whether it exists.
func (p *Policy) Role(name string) (Role, bool) {
	if c := p.callers[name]; c != nil {
		return c.role, true
	}
	return "", false
}

// Callers returns every caller's name, sorted.
func (p *Policy) Callers() []string { return slices.Sorted(maps.Keys(p.callers)) }

// readable finds a property or an event. With no kind, an event comes first.
func (p *Policy) readable(kind wot.Kind, name string) *readable {
	if kind != "" {
		return p.readables[kind][name]
	}
	if r := p.readables[wot.Event][name]; r != nil {
		return r
	}
	return p.readables[wot.Property][name]
}

// matches reports whether name fits pattern, in which * stands for any text.
func matches(pattern, name string) bool {
	prefix, rest, wild := strings.Cut(pattern, "*")
	name, ok := strings.CutPrefix(name, prefix)
	if !ok || !wild {
		return ok && name == ""
	}
	for {
		part, after, more := strings.Cut(rest, "*")
		if !more {
			return strings.HasSuffix(name, part)
		}
		if _, name, ok = strings.Cut(name, part); !ok {
			return false
		}
		rest = after
	}
}

func newTarget(bindings Bindings, name string, affordance *wot.Affordance) *target {
	bound := func() (*port, error) { return bind(bindings, affordance, sendOp(affordance)) }
	return &target{name: name, affordance: affordance, bound: sync.OnceValues(bound)}
}

func sendOp(affordance *wot.Affordance) wot.Op {
	if affordance.Kind == wot.Action {
		return wot.OpInvoke
	}
	return wot.OpWrite
}

func newReadable(bindings Bindings, affordance *wot.Affordance) *readable {
	bound := func() (*readPorts, error) {
		if affordance.Kind == wot.Event {
			listen, err := bind(bindings, affordance, wot.OpSubscribe)
			return &readPorts{listen: listen}, err
		}
		ports := &readPorts{}
		read, readErr := bind(bindings, affordance, wot.OpRead)
		var listenErr error
		ports.listen, listenErr = bind(bindings, affordance, wot.OpObserve)
		if readErr != nil && listenErr != nil {
			if len(affordance.FormsFor(wot.OpRead)) == 0 && len(affordance.FormsFor(wot.OpObserve)) > 0 {
				return nil, listenErr
			}
			return nil, readErr
		}
		if read != nil {
			if _, asks := read.endpoint.(wot.Reader); asks {
				ports.ask = read
			} else if ports.listen == nil {
				ports.listen = read
			}
		}
		if alive := affordance.Alive; alive != nil && alive.Witness != nil {
			// A witness's own tw:alive is not followed, so there can be no cycle.
			witness := *alive.Witness
			witness.Alive = nil
			ports.witness = newReadable(bindings, &witness)
		}
		return ports, nil
	}
	return &readable{name: affordance.Target(), affordance: affordance, bound: sync.OnceValues(bound)}
}

// complete adds the TD's constants and defaults to arguments.
func (t *target) complete(args any, given bool) any {
	schema := t.affordance.Arguments
	if !given {
		args = schema.JSON()["default"]
	}
	if args == nil && schema.Type == "object" && (!given || len(schema.Properties) == 0) {
		args = map[string]any{}
	}
	return schema.Fill(args)
}

// fill completes arguments and checks them against the TD.
func (t *target) fill(args any, given bool) (any, error) {
	args = t.complete(args, given)
	return args, t.affordance.Arguments.CheckInput(args)
}

// opens reports whether a call stays open after it is sent.
func (g *grant) opens() bool { return g.plan != nil || g.long }

// holdable reports whether a call can be held, here or at its gateway.
func (g *grant) holdable() bool { return g.opens() || g.affordance.StopsRemotely }

func (c *condition) usesArgs() bool { return slices.Contains(c.reads, nil) }

func (c *condition) usesReadings() bool {
	return slices.ContainsFunc(c.reads, func(r *readable) bool { return r != nil })
}

// watched reports whether any condition can change while a call is open.
func (g *guards) watched() bool { return slices.ContainsFunc(g.conditions, (*condition).usesReadings) }

// watchesArgs reports whether what is watched differs from call to call.
func (g *guards) watchesArgs() bool {
	return slices.ContainsFunc(g.conditions, func(c *condition) bool { return c.usesArgs() && c.usesReadings() })
}
