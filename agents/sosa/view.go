package sosa

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"thingward/safety"
	"thingward/safety/record"
	"thingward/safety/tools"
	"thingward/wot"
	"thingward/wot/fleetbus"
)

const (
	// Via is the front end that the record names for an agent's calls.
	Via = "agent"
	// AgentID begins the id of an agent's Thing.
	AgentID = "urn:thingagent:agent:"
)

// A View turns the record's entries, in their order, into lines of a trace.
type View struct {
	Fleet Fleet
	// Result, unless nil, gives a run's result where that is too large for the record:
	// the first that it had after a time, or nil.
	Result func(run string, after time.Time) map[string]any
	// open holds, by call, the intents that have not ended.
	open map[string]*record.Entry
}

// Add returns the lines that an entry gives rise to, which may be none.
func (v *View) Add(e *record.Entry) []map[string]any {
	if v.open == nil {
		v.open = map[string]*record.Entry{}
	}
	thing, _, _ := strings.Cut(e.Target, wot.Separator)
	switch intent := v.open[e.Call]; {
	case e.Kind == record.Started:
		return v.Flush()
	case thing == safety.OwnThing || e.Caller == "" && e.Kind != record.Stop:
	case e.Kind == record.Read && e.Outcome != string(safety.Confirmed):
		return v.callLine(e, e, safety.Outcome(e.Outcome))
	case e.Kind == record.Read, e.Kind == record.Refusal, e.Kind == record.Stop:
		return v.lines(e, e, safety.Outcome(e.Outcome))
	case e.Kind == record.Intent:
		v.open[e.Call] = new(*e)
		if task := cmp.Or(member(e.Args, "task"), member(e.Args, "prompt")); v.isAgent(thing) && task != "" {
			return []object{{"at": Time(e.At), "agent": thing, "task": task}}
		}
	case e.Kind == record.Outcome && e.Running:
		if intent != nil && !v.isAgent(thing) {
			return []object{v.line(intent, e, "")}
		} else if intent != nil {
			intent.Handle = e.Handle
		}
	case e.Kind == record.Outcome:
		delete(v.open, e.Call)
		return v.lines(cmp.Or(intent, e), e, safety.Outcome(e.Outcome))
	case e.Kind == record.Ended:
		delete(v.open, e.Call)
		first, outcome := cmp.Or(intent, e), OutcomeOf(wot.ActionState(e.Outcome))
		if v.isAgent(thing) {
			return append(v.conclusion(thing, first, e), v.callLine(first, e, outcome)...)
		}
		return v.lines(first, e, outcome)
	}
	return nil
}

// Flush gives the calls whose end has not been seen as unknown, and forgets them.
func (v *View) Flush() (lines []map[string]any) {
	for _, intent := range slices.SortedFunc(maps.Values(v.open), func(a, b *record.Entry) int { return cmp.Compare(a.Seq, b.Seq) }) {
		if thing, _, _ := strings.Cut(intent.Target, wot.Separator); !v.isAgent(thing) {
			lines = append(lines, v.lines(intent, intent, safety.Unknown)...)
		}
	}
	clear(v.open)
	return lines
}

func (v *View) isAgent(thing string) bool {
	return v.Fleet[thing] != nil && v.Fleet[thing].ID == AgentID+thing
}

func (v *View) line(first, last *record.Entry, outcome safety.Outcome) object {
	fact := Fact{
		Read: last.Kind == record.Read, Caller: cmp.Or(first.Caller, safety.OwnThing), Client: first.Via != Via, Target: first.Target,
		Value: first.Args, Outcome: outcome, Detail: last.Detail, Started: first.At, Ended: last.At, Subject: first.Via == fleetbus.Scheme,
	}
	if fact.Read {
		fact.Value = last.Output
	} else if last.Running || last.Kind == record.Ended {
		fact.Goal = last.Call
	}
	line := object{"at": Time(last.At), "record": v.Fleet.Record(fact)}
	if !fact.Client {
		line["agent"] = fact.Caller
	}
	return line
}

// lines tells of a read or a call that is over.
func (v *View) lines(first, last *record.Entry, outcome safety.Outcome) []object {
	return append([]object{v.line(first, last, outcome)}, v.callLine(first, last, outcome)...)
}

// callLine gives an agent's use of a tool, and nothing for any other caller.
func (v *View) callLine(first, last *record.Entry, outcome safety.Outcome) []object {
	if first.Via != Via {
		return nil
	}
	name, result, output := first.Target, object{"outcome": string(outcome)}, "output"
	thing, affordance, _ := strings.Cut(name, wot.Separator)
	if known := v.Fleet[thing]; last.Kind == record.Read {
		name, output = name+string(tools.Get), "value"
	} else if last.Kind != record.Refusal && known != nil && known.Find(wot.Action, affordance) == nil && known.Find(wot.Property, affordance) != nil {
		name += string(tools.Set)
	}
	tools.Put(result, "code", last.Code)
	tools.Put(result, "detail", last.Detail)
	if value, _ := wot.ParseJSON(last.Output); value != nil { // A large value is not kept.
		result[output] = value
	}
	args, _ := wot.ParseJSON(first.Args)
	if args == nil {
		args = object{}
	}
	return []object{{"at": Time(last.At), "agent": first.Caller, "call": name, "args": args, "result": result, "started": Time(first.At)}}
}

// conclusion tells how a run ended.
func (v *View) conclusion(agent string, intent, ended *record.Entry) (lines []object) {
	add := func(name string, value any) {
		lines = append(lines, object{"at": Time(ended.At), "agent": agent, name: value})
	}
	recorded, _ := wot.ParseJSON(ended.Output)
	result, _ := recorded.(object)
	if result == nil && v.Result != nil && intent.Handle != "" {
		result = v.Result(intent.Handle, intent.At)
	}
	if answer, _ := result["answer"].(string); answer != "" {
		add("answer", answer)
	}
	if _, mode, _ := strings.Cut(ended.Target, wot.Separator); result != nil && Events[mode] != "" {
		add(Events[mode], result)
	}
	return lines
}

// Events names the event that follows each of an agent's actions that has one.
var Events = map[string]string{"decide": "decided", "do": "did"}

func member(encoded []byte, name string) string {
	value, _ := wot.ParseJSON(encoded) // What is absent has no members.
	found, _ := wot.Lookup(value, name)
	text, _ := found.(string)
	return text
}

// AddLine is Add for an entry as [record.Log.Follow] gives it.
func (v *View) AddLine(line []byte) []map[string]any {
	var e record.Entry
	_ = json.Unmarshal(line, &e) // The record wrote it.
	return v.Add(&e)
}

// Dropped is the line that says how many entries a trace has missed.
func Dropped(entries int64) map[string]any {
	return object{"at": Time(time.Now()), "dropped": entries}
}
