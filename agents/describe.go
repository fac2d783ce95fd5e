package agents

import (
	"cmp"
	"maps"

	"thingward/agents/sosa"
	"thingward/safety/tools"
	"thingward/wot"
	"thingward/wot/jsonc"
)

// Scheme is that of an agent's forms.
const Scheme = "agent"

// SelfContained is the subprotocol of the forms of an agent that opens no socket and
// starts no process, so that it can run in a scenario.
const SelfContained = "scripted"

const (
	runsProperty   = "runs"
	maxCorrelation = 256
)

type object = map[string]any

// TaskMember names, by mode, the member of the input that says what to do.
var TaskMember = map[string]string{Ask: "prompt", Do: "task"}

func href(agent, affordance string) string { return Scheme + "://" + agent + "/" + affordance }

func text(description string) object { return object{"type": "string", "description": description} }

// describe makes an agent's Thing.
func (c *compiler) describe(a *agent) (*wot.Thing, jsonc.Problems) {
	if c.modes == nil {
		c.modes, c.teamModes = describeModes(nil), describeModes(teamInputs())
	}
	modes := c.modes
	if a.Team != nil {
		modes = c.teamModes
	}
	served := func(name string, terms object) object {
		form := object{"href": href(a.Name, name)}
		if a.selfContained {
			form["subprotocol"] = SelfContained
		}
		terms["forms"] = []any{form}
		return terms
	}
	actions, events := object{}, object{}
	for mode, offered := range map[string]bool{Decide: len(a.Questions) > 0 && a.Team == nil, Ask: !a.onlyDecides(), Do: a.does()} {
		if !offered {
			continue
		}
		actions[mode] = served(mode, maps.Clone(modes[mode]))
		if event := sosa.Events[mode]; event != "" {
			events[event] = served(event, object{"description": "The result of each " + mode + ".", "data": modes[mode]["output"]})
		}
	}
	return c.parser.ThingOf(object{
		"@context": "https://www.w3.org/2022/wot/td/v1.1", "id": sosa.AgentID + a.Name, "title": cmp.Or(a.Title, a.Name),
		"securityDefinitions": object{"nosec": object{"scheme": "nosec"}}, "security": "nosec",
		"properties": object{runsProperty: served(runsProperty, object{"description": "Its latest runs.", "type": "array", "readOnly": true})},
		"actions":    actions, "events": events,
	}, a.Place.At("name"), wot.ThingOptions{Name: a.Name})
}

// describeModes gives each mode's action, less its forms. A task may have the further inputs.
func describeModes(further object) map[string]object {
	action := func(description string, safe bool, input object, results ...string) object {
		members := object{}
		for _, name := range append(results, "agent", "run", "state", "detail", "correlation", "at", "usage", "cost") {
			members[name] = object{}
		}
		return object{"description": description, "synchronous": false, "safe": safe, "input": input, "output": object{"type": "object", "properties": members}}
	}
	task := func(members object) object {
		members["resume"] = text("The id of a run to go on with.")
		maps.Copy(members, further)
		return tools.Closed(members)
	}
	// Any JSON. Saying so of members and items keeps it from being taken for a number with no bound.
	trigger := object{"description": "Data that led to the task.", "additionalProperties": true, "items": object{"additionalProperties": true}}
	return map[string]object{
		Decide: action("Has the agent answer its fixed questions about a trigger, and run the steps for its answers.", false,
			object{"type": "object", "additionalProperties": true}, "trigger", "answers", "acted"),
		Ask: action("Asks the agent a question. It can read, and cannot act.", true,
			task(object{"prompt": text("The question.")}), "answer", "question"),
		Do: action("Gives the agent a task.", false,
			task(object{"task": text("What to do."), "trigger": trigger, "correlation": text("A repeat with the same id gets the first result.")}),
			"task", "answer", "question", "acted"),
	}
}
