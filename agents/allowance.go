package agents

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"thingward/agents/journal"
	"thingward/safety"
)

// A tally counts calls by each team that they were made in, and by target as it was spelt.
type tally map[tallied]int64

type tallied struct{ team, target string }

func (f *floor) count(act *journal.Act, n int64) {
	for _, team := range act.Within {
		f.runCalls[tallied{team, act.Target}] += n
		f.tickCalls[tallied{team, act.Target}] += n
	}
}

func (t tally) sum(team string, counts func(target string) bool) (n int64) {
	for key, calls := range t {
		if key.team == team && counts(key.target) {
			n += calls
		}
	}
	return n
}

// overdrawn says which of a team's allowances has no room for a call, or "". isTarget
// knows each name of the call's target.
func (f *floor) overdrawn(tools map[string]Allowance, isTarget func(name string) bool) string {
	for _, key := range slices.Sorted(maps.Keys(tools)) {
		what, counts := "calls of "+key, isTarget
		if key == anyCall {
			what, counts = "calls", func(string) bool { return true }
		} else if !isTarget(key) {
			continue
		}
		if most := tools[key].PerRun; most != nil && f.runCalls.sum(f.team, counts) >= int64(*most) {
			return fmt.Sprintf("the team %s may make %d %s in a run, and has", f.team, *most, what)
		}
		if most := tools[key].PerTick; most != nil && f.tickCalls.sum(f.team, counts) >= int64(*most) {
			return fmt.Sprintf("the team %s may make %d %s in a tick, and has", f.team, *most, what)
		}
	}
	return ""
}

// intend journals a call's intent, unless a team above has no allowance left for it.
// Then it says why.
func (a *actor) intend(ctx context.Context, call safety.Call, act *journal.Act) (refusal string, err error) {
	var teams []*run
	for r := a.run; r != nil; r = r.parent {
		if r.agent.Team != nil {
			teams = append(teams, r)
		}
	}
	switch {
	case a.isStop(ctx, call):
		return "", a.journal(journal.Intended, act)
	case teams == nil:
		err = a.journal(journal.Intended, act)
	default:
		refusal, err = a.draw(teams, act)
	}
	if refusal != "" || err != nil {
		return refusal, err
	}
	// A resumed run makes again a call that its journal lacks, even after a power cut.
	return "", a.run.root().journal.Sync()
}

// draw checks the allowances and journals the intent in one step.
func (a *actor) draw(teams []*run, act *journal.Act) (refusal string, err error) {
	access, granted := a.access(act.Target)
	isTarget := func(name string) bool { return name == act.Target || granted && isNameOf(access, name) }
	root := a.run.root()
	root.spending.Lock()
	defer root.spending.Unlock()
	for _, r := range teams {
		if r.onFloor(func(f *floor) { refusal = f.overdrawn(r.latest().Team.Tools, isTarget) }); refusal != "" {
			return refusal, nil
		}
	}
	return "", a.journal(journal.Intended, act)
}
