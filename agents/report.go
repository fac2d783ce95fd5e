package agents

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"thingward/agents/journal"
	"thingward/agents/sosa"
	"thingward/safety"
	"thingward/safety/tools"
	"thingward/wot"
)

// report gives an ended run's result, in thingagent's shape for its mode.
func (r *run) report() object {
	r.mu.Lock()
	defer r.mu.Unlock()
	summary, q := r.summary, r.asked()
	result := object{
		"agent": summary.Agent, "run": summary.ID, "state": string(summary.State), "correlation": summary.Correlation, "at": sosa.Time(r.changedAt),
		"usage": object{"input_tokens": float64(summary.Usage.InputTokens), "output_tokens": float64(summary.Usage.OutputTokens)},
	}
	tools.Put(result, "detail", summary.Detail)
	tools.Put(result, "question", summary.Question)
	tools.Put(result, "cost", summary.Usage.Cost)
	tools.Put(result, "acted_omitted", float64(summary.Acts-len(r.acts)))
	acted := make([]any, len(r.acts))
	for i, e := range r.acts {
		if summary.Mode == Decide {
			acted[i] = describeStep(e.Act)
			continue
		}
		acted[i] = r.set.fleet.Record(sosa.Fact{
			Caller: e.Agent, Target: e.Act.Target, Value: e.Act.Args, Outcome: e.Act.Outcome, Detail: e.Act.Detail,
			Goal: when(e.Act.Long, e.Act.Call), Started: e.Act.Started, Ended: e.At,
		})
	}
	switch summary.Mode {
	case Decide:
		parsed, _ := wot.ParseJSON([]byte(summary.Answer))
		answers, _ := parsed.([]any) // A run that was cut off has none.
		result["trigger"], result["answers"], result["acted"] = q.trigger, answers, acted
	case Do:
		result["task"], result["answer"], result["acted"] = q.task, summary.Answer, acted
	default:
		result["answer"] = summary.Answer
	}
	return result
}

func describeStep(act *journal.Act) object {
	step := object{"invoke": act.Target, "outcome": string(act.Outcome)}
	switch {
	case act.Outcome.Done():
		step["result"], _ = wot.ParseJSON(act.Output) // With no output it is null.
	case act.Code == safety.CodeDeclined:
		step["declined"] = true
	case act.Code == safety.CodeInput:
		step["refused"] = object{"error": "invalid input", "code": string(act.Code), "reason": act.Detail}
	case act.Outcome == safety.Refused:
		step["refused"] = object{"error": "authorization denied", "code": string(act.Code), "reason": act.Detail}
	default:
		step["failed"] = act.Detail
	}
	return step
}

// reportToParent is a sub-agent's result, short enough for a model to read.
func (r *run) reportToParent() object {
	summary := r.snapshot()
	return object{"answer": summary.Answer, "question": summary.Question, "calls": r.recount(0)}
}

// recount tells a model what came of the latest calls, after the first few.
func (r *run) recount(after int) string {
	const (
		latest    = 16
		argsShown = 120
	)
	r.mu.Lock()
	defer r.mu.Unlock()
	count := r.summary.Acts - after
	if count == 0 {
		return "No action was called."
	}
	shown := slices.Clone(r.acts[max(0, len(r.acts)-count):])
	for i := 0; len(shown) > latest && i < len(shown)-1; { // Refusals go first, so that none crowds out what moved.
		if shown[i].Act.Outcome == safety.Refused {
			shown = slices.Delete(shown, i, i+1)
		} else {
			i++
		}
	}
	var lines []string
	if count > latest {
		lines = append(lines, fmt.Sprintf("(%d earlier calls are left out)", count-latest))
	}
	for _, e := range shown[max(0, len(shown)-latest):] {
		target := e.Act.Target
		if !wellFormed().MatchString(target) { // A model may have made it up, to pose as another call.
			target = strconv.Quote(target)
		}
		line := fmt.Sprintf("%s %s: %s", target, clip(string(e.Act.Args), argsShown), e.Act.Outcome)
		if e.Act.Outcome == safety.Unknown {
			line += " (it may have run; do not repeat it)"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// valueOf turns one of our own types into a value as package wot defines it.
func valueOf(data any) any {
	encoded, _ := json.Marshal(data) // Our types all encode.
	value, _ := wot.ParseJSON(encoded)
	return value
}
