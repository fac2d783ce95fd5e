package safety

import (
	"cmp"
	"context"
	_ "embed" // for the daemon's own TD
	"strings"
	"sync"

	"thingward/safety/record"
	"thingward/wot"
)

const (
	// OwnThing is the name of the daemon's own Thing.
	OwnThing = wot.OwnName
	// OwnScheme is the scheme of its forms. The daemon's binding for it serves all
	// but the four actions that the kernel does.
	OwnScheme = "thingward"

	keepaliveTarget = "thingward__keepalive"
	releaseTarget   = "thingward__release"
	stopTarget      = "thingward__stop"
	resumeTarget    = "thingward__resume"
	answerTarget    = "thingward__answer"
	statusName      = "thingward__status"
	questionsName   = "thingward__questions"
)

//go:embed own.td.json
var ownTD []byte

var ownThing = sync.OnceValue(func() *wot.Thing {
	thing, problems := wot.ParseThing("thingward.td.json", ownTD, wot.ThingOptions{Name: OwnThing})
	if len(problems) > 0 {
		panic(problems)
	}
	return thing
})

func servedByKernel(target string) bool {
	return target == keepaliveTarget || target == releaseTarget || target == stopTarget || target == resumeTarget
}

type callerKey struct{}

func withCaller(ctx context.Context, request Call) context.Context {
	return context.WithValue(ctx, callerKey{}, [2]string{request.Caller, request.Via})
}

// CallerOf tells any binding who is reading, and that for [OwnScheme] who is calling.
func CallerOf(ctx context.Context) (caller, via string) {
	who, _ := ctx.Value(callerKey{}).([2]string)
	return who[0], who[1]
}

// IsStop reports whether a call only makes things safer, and so nothing may hold it back.
func (k *Kernel) IsStop(request Call) bool { return k.asStop(newCall(request)) != nil }

// asStop returns how to serve a call that only makes things safer, or nil for any
// other. Such a call needs its grant and nothing else, and is always sent.
func (k *Kernel) asStop(c *call) func(context.Context) Result {
	g := k.Policy().grant(c.Caller, c.Target, c.Within...)
	switch {
	case g == nil:
		return nil
	case g.name == stopTarget:
		return func(ctx context.Context) Result { return k.serveStop(ctx, c) }
	case g.name == releaseTarget:
		return func(ctx context.Context) Result { return k.serveRelease(ctx, c) }
	}
	if s := c.stopStep(g); s != nil {
		c.grant = g
		return func(context.Context) Result { return k.sendStopStep(c, s) }
	}
	return nil
}

// stopStep returns the stop step that the call equals, or nil.
func (c *call) stopStep(g *grant) *step {
	if len(g.stops) == 0 || c.malformed != nil {
		return nil
	}
	args := g.complete(c.given, len(c.Args) > 0)
	for _, s := range g.stops {
		if wot.Equal(s.args, args) && g.permits(args) {
			return s
		}
	}
	return nil
}

func (k *Kernel) serveRelease(ctx context.Context, c *call) Result {
	e := c.entry(record.Outcome)
	e.Outcome = string(Confirmed)
	k.mu.Lock()
	k.halted[haltedKey{caller: c.Caller}] = k.haltings.Add(1)
	for other, withdraw := range k.waiting {
		if other.Caller == c.Caller {
			withdraw(refuse(CodeDeclined, "the question was withdrawn: its caller released"))
		}
	}
	k.remote.End(func(caller, _ string) bool { return caller == c.Caller })
	attempts := k.stopWhereLocked(c.Caller+" released it", func(other *call) bool { return other.Caller == c.Caller })
	k.mu.Unlock()
	k.appendChatter(&e)
	return k.stopResult(ctx, c, attempts)
}

// stopResult answers a stop or a release with what each device said. The outcome is
// the kernel's own: it has taken the stop in hand.
func (k *Kernel) stopResult(ctx context.Context, c *call, attempts []*attempt) Result {
	result, stops := Result{ID: c.name, Outcome: Confirmed}, []any{}
	for _, s := range append(k.report(ctx, attempts), k.remoteStops(ctx, c)...) {
		stop := map[string]any{"target": s.Target, "outcome": string(s.Outcome)}
		if !s.Outcome.Done() {
			stop["detail"] = s.Detail
			result.Detail = "not every device has stopped; those stops are being retried"
		}
		switch {
		case c.Target == releaseTarget || k.Policy().knowsOf(c, s.Target):
			stops = append(stops, stop)
		case !s.Outcome.Done():
			stops = append(stops, map[string]any{"target": "another device", "outcome": string(s.Outcome)})
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	result.Output = map[string]any{"stops": stops, "latched": k.latch.Set}
	return result
}

// knowsOf reports whether a caller may learn how a target's stop went. Anyone can set
// the emergency stop, and it must not list the fleet for them. A person has to know.
func (p *Policy) knowsOf(c *call, target string) bool {
	if role, _ := p.Role(c.Caller); role == Person {
		return true
	}
	thing, _, _ := strings.Cut(target, wot.Separator)
	_, visible := p.ViewOf(c.Caller, thing, c.Within...)
	return visible
}

// serveOwn serves keepalive and resume.
func (k *Kernel) serveOwn(ctx context.Context, c *call) Result {
	c.regime = k.regime.Load()
	fault := c.checkGrant(c.regime.Policy)
	if fault == nil {
		fault = c.checkArguments()
	}
	if fault != nil {
		return k.refused(c, fault)
	}
	c.encodeArguments()
	serve := k.resume
	if c.Target == keepaliveTarget {
		serve = k.keepAlive
	}
	output, fault := serve(ctx, c)
	if fault != nil {
		return k.refused(c, fault)
	}
	return Result{ID: c.name, Outcome: Confirmed, Output: output}
}

func (k *Kernel) keepAlive(ctx context.Context, c *call) (any, *Fault) {
	var only *plan
	name := textMember(c.args, "target")
	if name != "" {
		g := c.regime.grant(c.Caller, name)
		if g == nil {
			return nil, refuse(CodeLease, "%s holds no lease on %s", c.Caller, clip(name, maxName))
		}
		only, name = cmp.Or(g.plan, &plan{}), g.affordance.Target() // With no stop here, only another host has its lease.
	}
	if err := k.log.Fault(); err != nil {
		return nil, recordFault(err)
	}
	k.mu.Lock()
	fault, renewed := k.checkLatchLocked(c), k.keepAliveLocked(c.holder(), only)
	k.mu.Unlock()
	if fault == nil {
		renewed = append(renewed, k.remote.Renew(ctx, c.Caller, c.Session, name)...)
	}
	if fault == nil && renewed == nil {
		fault = refuse(CodeLease, "%s holds no lease; one that has ended takes a new call", c.Caller)
	}
	if fault != nil {
		return nil, fault
	}
	e := c.entry(record.Outcome)
	e.Outcome, e.Args = string(Confirmed), c.encoded
	k.appendChatter(&e)
	return map[string]any{"leases": renewed}, nil
}

func textMember(args any, name string) string {
	object, _ := args.(map[string]any)
	text, _ := object[name].(string)
	return text
}

// EmergencyStop is the target that sets the latch, and its [Effect.Stop].
const EmergencyStop = stopTarget

// Own returns the daemon's own Thing.
func Own() *wot.Thing { return ownThing() }
