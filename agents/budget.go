package agents

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"thingward/agents/journal"
	"thingward/agents/model"
)

const (
	defaultRounds    = 12
	defaultAskRounds = 8
	defaultCalls     = 200
	defaultTime      = 15 * time.Minute
)

func spent(format string, args ...any) *halt {
	return &halt{state: journal.Paused, detail: "it has spent its budget of " + fmt.Sprintf(format, args...)}
}

// latest returns the run's agent as the configuration now has it. Budgets and
// allowances come from that, so that a reload binds a run that goes on.
func (r *run) latest() *agent {
	if now := r.service.set.Load().agents[r.agent.Name]; now != nil && (now.Team == nil) == (r.agent.Team == nil) {
		return now
	}
	return r.agent
}

// timed returns the context in which the run works. It ends once the budget for time
// is spent, which a reload may move either way.
func (r *run) timed() (context.Context, context.CancelFunc) {
	s, started := r.service, time.Now()
	allowed := func() time.Duration { return cmp.Or(r.latest().Budget.Seconds.Duration(), defaultTime) }
	ctx, end := context.WithCancelCause(model.Until(r.ctx, func() time.Time { return started.Add(allowed()) }))
	var timer *time.Timer
	wind := func() {
		if timer != nil {
			timer.Stop()
		}
		limit := allowed()
		timer = time.AfterFunc(limit-time.Since(started), func() { end(spent("%v", limit)) })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clocks[r] = wind
	wind()
	return ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.clocks, r)
		timer.Stop()
		end(nil)
	}
}

// mayCall says why the run, or one above it, has no room for another read or call.
func (r *run) mayCall() error {
	return r.checkUp(func(r *run) error {
		if most := valueOr(r.latest().Budget.Calls, defaultCalls); r.calls.Load() >= most {
			return spent("%d calls", most)
		}
		return nil
	})
}

// spendCall checks and counts in one step, since members may work at the same time.
func (r *run) spendCall() error {
	root := r.root()
	root.spending.Lock()
	defer root.spending.Unlock()
	err := r.mayCall()
	for ; r != nil && err == nil; r = r.parent {
		r.calls.Add(1)
	}
	return err
}

// root returns the outermost run, which is r if none is above it.
func (r *run) root() *run {
	for r.parent != nil {
		r = r.parent
	}
	return r
}

// mayThink says why there is no room for another request to a model.
func (r *run) mayThink() error {
	rounds := valueOr(r.latest().Rounds, defaultRounds)
	if r.request.mode == Ask {
		rounds = valueOr(r.latest().Rounds, defaultAskRounds)
	}
	if r.agent.Team == nil && int64(r.snapshot().Turns-r.before.Turns) >= int64(rounds) {
		return spent("%d turns", rounds)
	}
	return r.checkUp(func(r *run) error { return r.exhausted(model.Bound{}) })
}

// exhausted says which of the run's own budgets for models would be spent after more.
func (r *run) exhausted(more model.Bound) error {
	b, now, before := r.latest().Budget, r.snapshot(), r.before
	tokens := now.Usage.InputTokens + now.Usage.OutputTokens - before.Usage.InputTokens - before.Usage.OutputTokens
	switch {
	case b.Tokens != nil && float64(tokens)+more.Tokens >= float64(*b.Tokens):
		return spent("%d tokens", *b.Tokens)
	case b.Cost != nil && now.Usage.Cost-before.Usage.Cost+more.Cost >= *b.Cost:
		return spent("$%g", *b.Cost)
	case b.Cost != nil && now.Usage.Unpriced && (now.Turns > before.Turns || tokens > 0):
		return &halt{state: journal.Paused, detail: "it has a budget for cost, and a model's price is not known"}
	}
	return nil
}

func (r *run) checkUp(check func(*run) error) error {
	for ; r != nil; r = r.parent {
		if err := cmp.Or(r.stillMoving(), check(r)); err != nil {
			return err
		}
	}
	return nil
}

// charge counts, in this run alone, usage that none of its entries carries: a request
// that led to nothing, or one from beneath it.
func (r *run) charge(usage model.Usage, turns int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.summary.Usage.Add(usage)
	r.summary.Turns += turns
}
