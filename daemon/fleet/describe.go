package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"thingward/agents"
	"thingward/wot"
	"thingward/wot/fleetbus"
)

type object = map[string]any

const (
	tdContext    = "https://www.w3.org/2022/wot/td/v1.1"
	userVariable = "mqttUserName"
)

func section(kind wot.Kind) string {
	if kind == wot.Property {
		return "properties"
	}
	return string(kind) + "s"
}

// traits is what a gateway's policy adds to its TDs.
type traits struct {
	gateway string
	// long holds the actions that go on running although their TD does not say so.
	long map[*wot.Affordance]bool
	// stops holds the names that have a stop, as the safety files spell them.
	stops map[string]bool
}

// describe returns a Thing's TD as the bus has it. It shows no device's address.
func (p *Plan) describe(thing *wot.Thing, t traits) []byte {
	td := object{"@context": tdContext, "id": busID(thing), "title": cmp.Or(thing.Title, thing.Name)}
	if thing.Description != "" {
		td["description"] = thing.Description
	}
	user := ""
	td["security"], td["securityDefinitions"] = []any{"bus_nosec"}, object{"bus_nosec": object{"scheme": "nosec"}}
	if p.Login.User != "" {
		td["security"], td["securityDefinitions"] = []any{"bus_basic"}, object{"bus_basic": object{"scheme": "basic"}}
	}
	if p.Guard != nil {
		user, td["security"] = "{+"+userVariable+"}", []any{"bus_basic", "bus_bearer"}
		td["securityDefinitions"] = object{
			"bus_basic":  object{"scheme": "basic"},
			"bus_bearer": object{"scheme": "bearer", "in": "header", "name": fleetbus.Authorization, "format": "jwt", "alg": algorithm},
		}
		td["uriVariables"] = object{userVariable: object{"@type": "https://thingctx.com/vocab#MqttUserName", "type": "string", "minLength": 1.0}}
	}
	affordances := slices.Collect(thing.Affordances())
	if p.Guard != nil && p.servesAgent(thing.Name) && thing.Find(wot.Action, agents.Do) != nil {
		affordances = append(affordances, approveAction())
	}
	for _, a := range affordances {
		var forms []any
		for _, op := range fleetbus.Ops() {
			if !offers(a, op) || op == wot.OpObserve && user == "" {
				continue
			}
			href := p.At.URL() + "/" + fleetbus.Route{Thing: thing.Name, Key: busKey(a), Op: op, User: user}.Topic(p.At.Prefix)
			if fleetbus.Streams(op) && user != "" {
				href += fleetbus.StreamSuffix
			}
			forms = append(forms, t.form(a, op, href))
		}
		if forms == nil {
			continue
		}
		if td[section(a.Kind)] == nil {
			td[section(a.Kind)] = object{}
		}
		terms := describeAffordance(a, (a.Long || t.long[a]) && !p.servesAgent(thing.Name)) // As thingagent has them, agents answer at their end.
		terms["forms"], td[section(a.Kind)].(object)[busKey(a)] = forms, terms
	}
	return wot.AppendJSON(nil, td)
}

func (t traits) form(a *wot.Affordance, op wot.Op, href string) object {
	form := object{"href": href, "op": []any{string(op)}, "mqv:qos": "1", fleetbus.TermGateway: t.gateway}
	if op == sendOp(a) && (t.stops[a.Target()] || t.stops[a.Thing.Name+wot.Separator+a.Key]) {
		form[fleetbus.TermStops] = true
	}
	if op == wot.OpRead && a.Variables != nil {
		form[fleetbus.TermVariables] = a.Variables.JSON()
	} else if op == wot.OpWrite {
		all := a.Arguments.JSON()
		if _, variables := a.PartWrite(all); len(variables) > 0 {
			form[fleetbus.TermVariables] = object{"properties": variables, "required": all["required"]}
		}
	}
	return form
}

// busKey is an affordance's level in a topic.
func busKey(a *wot.Affordance) string {
	if fleetbus.ValidLevel(a.Key) && !strings.ContainsAny(a.Key, "{}%") && !strings.Contains(a.Key, wot.Separator) {
		return a.Key
	}
	return a.Name
}

func describeAffordance(a *wot.Affordance, long bool) object {
	terms := object{}
	add := func(term string, schema *wot.Schema) {
		if schema != nil {
			terms[term] = schema.JSON()
		}
	}
	switch a.Kind {
	case wot.Property:
		maps.Copy(terms, a.Data.JSON())
		// The gateway asks for approval and vouches for readings itself.
		for _, term := range []string{"uriVariables", "tw:alive", "tc:requiresApproval", "@type"} {
			delete(terms, term)
		}
		if a.Image && terms["contentMediaType"] == nil {
			terms["contentMediaType"] = "image/*"
		}
		terms["observable"], terms["readOnly"] = offers(a, wot.OpObserve), !offers(a, wot.OpWrite)
	case wot.Action:
		add("input", a.Arguments)
		add("output", a.Data)
		if terms["safe"], terms["idempotent"] = a.Safe, a.Idempotent; long {
			terms["synchronous"] = false
		}
	default:
		add("data", a.Data)
	}
	for term, text := range map[string]string{"title": a.Title, "description": a.Description} {
		if text != "" {
			terms[term] = text
		}
	}
	return terms
}

// Descriptions returns, by slug, the TDs that this plan's gateway would publish.
func (p *Plan) Descriptions() map[string][]byte { return p.descriptions(p.served()[0].Name) }

func (p *Plan) descriptions(gateway string) map[string][]byte {
	t := traits{gateway, map[*wot.Affordance]bool{}, map[string]bool{}}
	for _, file := range p.spec.Files {
		for name := range file.Stop {
			t.stops[name], t.stops[strings.TrimSuffix(name, setSuffix)] = true, true
		}
	}
	for _, caller := range p.policy.Callers() {
		for _, view := range p.policy.View(caller) {
			for _, access := range view.Actions {
				t.long[access.Affordance] = t.long[access.Affordance] || access.Tracked
			}
		}
	}
	tds := map[string][]byte{}
	for _, thing := range p.served() {
		tds[thing.Name] = p.describe(thing, t)
	}
	if chat := p.chatThing(); chat != nil {
		tds[chat.Name] = p.describe(chat, t)
	}
	return tds
}
