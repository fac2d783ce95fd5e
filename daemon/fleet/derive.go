package fleet

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"thingward/safety"
	"thingward/wot"
)

// A need is something that a caller does at another gateway.
type need struct {
	*wot.Affordance
	op    wot.Op
	limit any
	stop  bool
}

func (n need) sends() bool { return n.op == wot.OpInvoke || n.op == wot.OpWrite }

// derive lists what a caller needs from other gateways: its grants, and what the
// kernel reads and sends to guard its calls. With no broker the rows become the caller's
// own grants, so the kernel's work is left out.
func (p *Plan) derive(caller safety.Caller) (needs []need) {
	guards, forKernel := []safety.Guards{caller.Guards}, p.Broker != ""
	for _, file := range p.spec.Files {
		guards = append(guards, file.Guards)
	}
	for _, view := range p.policy.View(caller.Name) {
		remote := p.remote[view.Thing.Name] != nil
		for _, access := range slices.Concat(view.Properties, view.Actions, view.Events) {
			if remote && (access.Read || access.Watch) {
				needs = append(needs, seeing(access.Affordance, caller.Role != safety.Agent)...)
			}
			if remote && access.Call != "" {
				needs = append(needs, p.calling(caller, access))
			}
			if forKernel && access.Call != "" {
				needs = append(needs, p.guarding(guards, access.Affordance)...)
			}
		}
	}
	for _, g := range guards {
		if forKernel && caller.Role != safety.Station && (len(g.Approve) > 0 || g.Person != "") {
			needs = append(needs, p.stepping(slices.Concat(g.Approval.Signal, g.Approval.Clear), false)...)
		}
	}
	return needs
}

func seeing(a *wot.Affordance, follows bool) (needs []need) {
	for _, op := range []wot.Op{wot.OpRead, wot.OpObserve, wot.OpSubscribe} {
		if len(a.FormsFor(op)) > 0 && (op != wot.OpObserve || follows || len(needs) == 0) {
			needs = append(needs, need{Affordance: a, op: op})
		}
	}
	return needs
}

func sendOp(a *wot.Affordance) wot.Op {
	if a.Kind == wot.Action {
		return wot.OpInvoke
	}
	return wot.OpWrite
}

// names reports whether a name in a file means a call of a.
func names(name string, a *wot.Affordance) bool {
	if a.Kind == wot.Property {
		name = strings.TrimSuffix(name, setSuffix)
	}
	return name == a.Target() || name == a.Thing.Name+wot.Separator+a.Key
}

func (p *Plan) calling(caller safety.Caller, access safety.Access) need {
	a := access.Affordance
	n := need{Affordance: a, op: sendOp(a)}
	for name, limit := range caller.Limits {
		if names(name, a) {
			n.limit = limit
		}
	}
	var fixed []any
	for _, step := range caller.Steps {
		if !names(step.Invoke, a) {
			continue
		}
		if args := filled(a, step); !slices.ContainsFunc(fixed, func(other any) bool { return wot.Equal(args, other) }) {
			fixed = append(fixed, args)
		}
	}
	switch only := map[string]any{"enum": fixed}; {
	case fixed == nil || slices.ContainsFunc(caller.May, func(name string) bool { return names(name, a) }):
	case n.limit == nil:
		n.limit = only
	default:
		n.limit = map[string]any{"allOf": []any{n.limit, only}}
	}
	return n
}

func filled(a *wot.Affordance, step safety.Step) any {
	if step.Args == nil && a.Arguments.Type == "object" {
		return a.Arguments.Fill(map[string]any{})
	}
	return a.Arguments.Fill(step.Args)
}

var propertyName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[\w-]+__\w+`) })

// guarding lists what the conditions on a call read, and what its stop sends.
func (p *Plan) guarding(guards []safety.Guards, a *wot.Affordance) (needs []need) {
	for _, g := range guards {
		for name, conditions := range g.Require {
			if !names(name, a) {
				continue
			}
			for _, condition := range conditions {
				for _, word := range propertyName().FindAllString(condition.That, -1) {
					if read := p.findRemote(word, wot.Property); read != nil {
						needs = append(needs, seeing(read, true)...)
					}
				}
			}
		}
	}
	for _, file := range p.spec.Files {
		for name, steps := range file.Stop {
			if names(name, a) {
				needs = append(needs, p.stepping(steps, true)...)
			}
		}
	}
	return needs
}

func (p *Plan) stepping(steps []safety.Step, stop bool) (needs []need) {
	for _, step := range steps {
		a := p.findRemote(step.Invoke, wot.Action)
		if a == nil {
			a = p.findRemote(strings.TrimSuffix(step.Invoke, setSuffix), wot.Property)
		}
		if a != nil {
			needs = append(needs, need{Affordance: a, op: sendOp(a), limit: map[string]any{"enum": []any{filled(a, step)}}, stop: stop})
		}
	}
	return needs
}

func (p *Plan) findRemote(name string, kind wot.Kind) *wot.Affordance {
	thing, key, _ := strings.Cut(name, wot.Separator)
	if p.remote[thing] == nil {
		return nil
	}
	return p.remote[thing].Find(kind, key)
}
