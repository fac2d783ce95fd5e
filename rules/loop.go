package rules

import (
	"slices"
	"time"

	"thingward/safety"
	"thingward/wot/chans"
)

// A loop through a device looks just like a sensor that streams: nothing in a message
// says what caused it. But a loop falls silent when the rules do. So a rule that could
// be in one, and keeps firing, pauses to listen.
const (
	// loopGap is the longest time between the firings of one run.
	loopGap = time.Second
	// firstPause is the length of run at which the rule first pauses. If it hears a
	// stream, it next pauses when the run is trustFactor times as long.
	firstPause  = 32
	trustFactor = 64
	// echoTime is how long the effects of earlier calls may take to be reported.
	echoTime = 250 * time.Millisecond
	// relapse is how many firings after a silent pause show that it was no mere burst.
	relapse = 8
)

// A circuit is the rules whose calls could lead, from Thing to Thing, to each other.
type circuit struct {
	// gate is held during a pause, and guards the rest.
	gate                 chan struct{}
	paused, resumed, cut time.Time
}

// A run is a rule's firings in quick succession. Only its goroutine uses it.
type run struct {
	length, pauseAt int64
	last            time.Time
	// pace is the longest time between two of them.
	pace time.Duration
	// silentAt, unless zero, is the count of prompts at which a pause heard nothing.
	silentAt int64
}

// looping reports whether a firing is part of a loop, pausing to find out if need be.
func (r *rule) looping(f *firing) bool {
	c, streak := f.circuit, &r.streak
	if c == nil {
		return false
	}
	c.gate <- struct{}{}
	defer func() { <-c.gate }()
	if streak.length >= relapse && streak.last.Before(c.cut) {
		if !f.at.After(c.cut) {
			return true
		}
		*streak = run{}
	}
	now := time.Now()
	gap := now.Sub(streak.last)
	if c.resumed.After(streak.last) && c.paused.Sub(streak.last) <= loopGap { // A pause ends no run.
		gap = now.Sub(c.resumed)
	}
	if gap > loopGap {
		*streak, gap = run{pauseAt: firstPause}, 0
	}
	streak.length, streak.last, streak.pace = streak.length+1, now, max(streak.pace, gap)
	if streak.length < streak.pauseAt || streak.silentAt != 0 && r.prompts.Load() < streak.silentAt+relapse {
		return false
	}
	heard := r.listen(f)
	switch c.paused, c.resumed = now, time.Now(); {
	case heard:
		streak.pauseAt, streak.silentAt = streak.length*trustFactor, 0
	case streak.silentAt == 0 && c.resumed.Before(f.notAfter):
		streak.silentAt = r.prompts.Load()
	default:
		c.cut = c.resumed
		return true
	}
	return false
}

// listen reports whether the rule goes on firing while its circuit makes no call.
func (r *rule) listen(f *firing) bool {
	const step = 10 * time.Millisecond
	chans.Sleep(f.ctx, echoTime)
	before := r.prompts.Load()
	for end := time.Now().Add(echoTime + 2*r.streak.pace); time.Now().Before(end); {
		if !chans.Sleep(f.ctx, step) || r.prompts.Load() != before {
			return true
		}
	}
	return false
}

// watchesRecord reports whether the rule is triggered by the daemon itself.
func (p *plan) watchesRecord() bool { return p.hasData() && p.source.Thing.Name == safety.OwnThing }

// ownEcho reports whether data is the record of a call that the record itself triggered.
func (r *rule) ownEcho(data any) bool {
	if !r.watchesRecord() || r.MayLoop {
		return false
	}
	entry, _ := data.(map[string]any)
	caller, _ := entry["caller"].(string)
	return slices.Contains(*r.engine.watchers.Load(), caller)
}

// findCircuits gives each plan's circuit, or nil. A call may lead to any message of its
// Thing, and leads to the record.
func findCircuits(plans []*plan) []*circuit {
	leadsTo := map[string][]string{}
	for _, p := range plans {
		for _, s := range p.steps {
			if p.hasData() && s.target != nil {
				from := p.source.Thing.Name
				leadsTo[from] = append(leadsTo[from], s.target.Thing.Name, safety.OwnThing)
			}
		}
	}
	group, shared := stronglyConnected(leadsTo), map[string]*circuit{}
	circuits := make([]*circuit, len(plans))
	for i, p := range plans {
		if !p.hasData() || p.MayLoop {
			continue
		}
		own := group[p.source.Thing.Name]
		if own == group[safety.OwnThing] || slices.ContainsFunc(p.steps, func(s *step) bool { return s.target != nil && group[s.target.Thing.Name] == own }) {
			if shared[own] == nil {
				shared[own] = &circuit{gate: make(chan struct{}, 1)}
			}
			circuits[i] = shared[own]
		}
	}
	return circuits
}

// stronglyConnected maps the nodes that can reach each other to one of them, by
// Kosaraju's algorithm.
func stronglyConnected(edges map[string][]string) map[string]string {
	var order []string
	seen, reversed := map[string]bool{}, map[string][]string{}
	var visit func(node string)
	visit = func(node string) {
		if seen[node] {
			return
		}
		seen[node] = true
		for _, next := range edges[node] {
			reversed[next] = append(reversed[next], node)
			visit(next)
		}
		order = append(order, node)
	}
	for node := range edges {
		visit(node)
	}
	group := map[string]string{}
	var assign func(node, root string)
	assign = func(node, root string) {
		if group[node] == "" {
			group[node] = root
			for _, previous := range reversed[node] {
				assign(previous, root)
			}
		}
	}
	for _, node := range slices.Backward(order) {
		assign(node, node)
	}
	return group
}
