package manual

import (
	"fmt"
	"strings"

	"thingward/hil/rig"
)

// The schemas of the cast's affordances, without their braces.
const (
	nothing = `"title": "none"`
	boolean = `"type": "boolean"`
	number  = `"type": "number"`
)

func object(members ...string) string {
	var list []string
	for i := 0; i < len(members); i += 2 {
		list = append(list, fmt.Sprintf("%q: {%s}", members[i], members[i+1]))
	}
	return `"type": "object", "properties": {` + strings.Join(list, ", ") + "}"
}

// cast holds the Things that the manual's samples speak of. A sample that names
// another needs it added here.
var cast = map[string]struct{ properties, events, actions map[string]string }{
	"rover": {
		properties: map[string]string{"battery": number},
		actions:    map[string]string{"drive": object("speed", number, "force", number, "linear", object("x", number))},
	},
	"base":   {properties: map[string]string{"position": number}, actions: map[string]string{"drive": object("linear", object("x", number))}},
	"belt":   {actions: map[string]string{"jog": nothing, "halt": nothing, "stop": nothing}},
	"door":   {properties: map[string]string{"locked": boolean}, actions: map[string]string{"lock": nothing, "unlock": object("seconds", number)}},
	"gate":   {properties: map[string]string{"closed": boolean}},
	"heater": {actions: map[string]string{"on": nothing}},
	"panel": {
		properties: map[string]string{"stop": boolean, "enable": boolean},
		events:     map[string]string{"knob": object("pressed", boolean), "cancel": object("pressed", boolean)},
		actions:    map[string]string{"lamp": object("on", boolean)},
	},
	"press": {actions: map[string]string{"cycle": nothing}},
	"pump":  {actions: map[string]string{"dose": object("ml", number), "run": nothing, "halt": nothing}},
	"tank":  {properties: map[string]string{"temp": number}},
	"valve": {actions: map[string]string{"open": nothing, "close": nothing}},
}

// stage returns a configuration of the cast. A sample takes the place of one of its files.
func stage() map[string]string {
	files := map[string]string{
		"thingward.json": `{"fleet": "things", "safety": ["safety.json", "safety"], "rules": "rules", "agents": "agents",
			"clients": [{"name": "assistant", "may": ["rover__drive"]}, {"name": "planner"}], "people": [{"name": "alice"}]}`,
		"safety.json": `{"require": {"rover__drive": [{"that": "gate__closed", "max_age": 1}]},
			"stop": {"rover__drive": [{"invoke": "rover__drive", "args": {"linear": {"x": 0}}}],
				"valve__open": [{"invoke": "valve__close"}], "pump__run": [{"invoke": "pump__halt"}]}}`,
		"safety/README": "", "rules/README": "", "replies.json": `[{"text": "Done."}]`,
	}
	for _, name := range []string{"scout", "safety", "arm", "clerk"} {
		files["agents/"+name+".json"] = fmt.Sprintf(`{"name": %q, "model": "scripted/replies.json"}`, name)
	}
	for name, thing := range cast {
		files["things/"+name+".json"] = rig.TD(name, "local://"+name+"/",
			`"properties": `+affordances(thing.properties, `"observable": true, "readOnly": true, %s`)+
				`, "events": `+affordances(thing.events, `"data": {%s}`)+`, "actions": `+affordances(thing.actions, `"input": {%s}`))
	}
	return files
}

func affordances(schemas map[string]string, layout string) string {
	var list []string
	for name, schema := range schemas {
		if schema != nothing {
			schema = fmt.Sprintf(layout, schema)
		}
		list = append(list, fmt.Sprintf(`%q: {%s, "forms": [{"href": %[1]q}]}`, name, schema))
	}
	return "{" + strings.Join(list, ", ") + "}"
}
