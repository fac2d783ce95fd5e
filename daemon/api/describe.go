package api

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"thingward/safety"
)

// IDPrefix and a Thing's name make the id of the TD that we serve for it.
const IDPrefix = "urn:thingward:"

type object = map[string]any

var (
	tdContext = []any{"https://www.w3.org/2019/wot/td/v1", "https://www.w3.org/2022/wot/td/v1.1", object{"tw": "urn:thingward:terms:", "@language": "en"}}
	profiles  = []string{"https://www.w3.org/2022/wot/profile/http-basic/v1", "https://www.w3.org/2022/wot/profile/http-sse/v1"}
	security  = object{"bearer": object{"scheme": "bearer", "in": "header", "name": "Authorization"}}
	// A property is its own schema, so only these terms of it are passed on: the
	// others say how to reach the device.
	schemaTerms = strings.Fields(`@type type unit const default enum oneOf anyOf allOf not format pattern
		minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength contentEncoding contentMediaType
		items prefixItems minItems maxItems uniqueItems properties required additionalProperties`)
)

func (q *request) thingURL(thing string) string {
	scheme := "http://"
	if q.r.TLS != nil {
		scheme = "https://"
	}
	return scheme + q.r.Host + "/things/" + url.PathEscape(thing)
}

// view returns the Thing in the path as the caller may use it, or refuses.
func (s *Server) view(q *request) (safety.ThingView, bool) {
	name := q.r.PathValue("thing")
	view, ok := s.kernel.Policy().ViewOf(q.caller, name)
	if !ok {
		detail := fmt.Sprintf("%s has no grant on a Thing named %.64q", q.caller, name)
		writeProblem(q.w, http.StatusForbidden, s.kernel.Refuse(q.call(), safety.CodeGrant, detail))
	}
	return view, ok
}

func (s *Server) listThings(q *request) {
	// Each TD leaves as it is made: a large fleet's together would double the daemon's memory.
	q.w.Header()["Content-Type"], q.w.Header()["Cache-Control"] = jsonType, noStore
	list := bufio.NewWriterSize(paced{q.w}, piece)
	_ = list.WriteByte('[') // A failure stays, and ends the loop.
	for i, view := range s.kernel.Policy().View(q.caller) {
		if i > 0 {
			_ = list.WriteByte(',')
		}
		td, _ := json.Marshal(describe(view, q.thingURL(view.Thing.Name))) // It is made of JSON's own values.
		if _, err := list.Write(td); err != nil {
			return
		}
	}
	_, _ = list.WriteString("]\n")
	_ = list.Flush()
}

func (s *Server) describeThing(q *request) {
	if view, ok := s.view(q); ok {
		writeDocument(q.w, http.StatusOK, "application/td+json", describe(view, q.thingURL(view.Thing.Name)))
	}
}

// describe writes the TD of a Thing served at base.
func describe(view safety.ThingView, base string) object {
	td := object{
		"@context": tdContext, "profile": profiles, "id": IDPrefix + view.Thing.Name,
		"securityDefinitions": security, "security": []string{"bearer"},
	}
	label(td, cmp.Or(view.Thing.Title, view.Thing.Name), view.Thing.Description)
	section := func(name string, list []safety.Access, one func(safety.Access, string) object) {
		members := object{}
		for _, access := range list {
			member := one(access, base+"/"+name+"/"+access.Name)
			label(member, access.Title, access.Description)
			if guards := guardsOf(access); guards != nil {
				member["tw:guards"] = guards
			}
			members[access.Name] = member
		}
		td[name] = members
	}
	section("properties", view.Properties, describeProperty)
	section("actions", view.Actions, describeAction)
	section("events", view.Events, describeEvent)
	if forms := thingForms(view, base); forms != nil {
		td["forms"] = forms
	}
	return td
}

func thingForms(view safety.ThingView, base string) (forms []object) {
	watched := func(a safety.Access) bool { return a.Watch }
	if slices.ContainsFunc(view.Properties, func(a safety.Access) bool { return a.Read }) {
		forms = append(forms, form(base+"/properties", "", "readallproperties"))
	}
	if slices.ContainsFunc(view.Properties, watched) {
		forms = append(forms, form(base+"/properties", "sse", "observeallproperties", "unobserveallproperties"))
	}
	if slices.ContainsFunc(view.Actions, func(a safety.Access) bool { return a.Tracked }) {
		forms = append(forms, form(base+"/actions", "", "queryallactions"))
	}
	if slices.ContainsFunc(view.Events, watched) {
		forms = append(forms, form(base+"/events", "sse", "subscribeallevents", "unsubscribeallevents"))
	}
	return forms
}

func label(into object, title, description string) {
	if title != "" {
		into["title"] = title
	}
	if description != "" {
		into["description"] = description
	}
}

func guardsOf(access safety.Access) (guards []object) {
	if access.Call == "" {
		return nil
	}
	for _, guard := range access.Guards() {
		if guard.Kind != "unbounded" { // That is advice for the owner.
			guards = append(guards, object{"kind": guard.Kind, "text": guard.Text})
		}
	}
	return guards
}

func form(href, subprotocol string, ops ...string) object {
	f := object{"href": href, "op": ops, "contentType": "application/json"}
	if subprotocol != "" {
		f["subprotocol"] = subprotocol
	}
	return f
}

// watchForms lists long polling first, since node-wot takes the first form.
func watchForms(href string, ops ...string) []object {
	return []object{form(href+"/next", "longpoll", ops...), form(href, "sse", ops...)}
}

func schemaPart(schema object) object {
	part := object{}
	for _, term := range schemaTerms {
		if value, ok := schema[term]; ok {
			part[term] = value
		}
	}
	return part
}

func describeProperty(access safety.Access, href string) object {
	property, variables := object{}, object{}
	var forms []object
	if access.Call != "" {
		value, ofWrite := access.PartWrite(access.Input())
		property = schemaPart(value)
		maps.Copy(variables, ofWrite)
		forms = append(forms, form(withQuery(href, ofWrite), "", "writeproperty"))
	}
	if access.Read || access.Watch {
		// Clients check what they read against the schema, and a device may well
		// hold a value that this caller may not write.
		written := property
		if property = (object{}); access.Data != nil {
			property = schemaPart(access.Data.JSON())
		}
		if access.Call != "" {
			property["tw:input"] = written
		}
	}
	if access.Read {
		var ofRead object
		if access.Variables != nil {
			ofRead, _ = access.Variables.Fold()["properties"].(object)
		}
		maps.Copy(variables, ofRead)
		forms = slices.Insert(forms, 0, form(withQuery(href, ofRead), "", "readproperty"))
	}
	if len(variables) > 0 {
		property["uriVariables"] = variables
	}
	if access.Watch {
		forms = append(forms, watchForms(href, "observeproperty", "unobserveproperty")...)
	}
	property["readOnly"], property["writeOnly"], property["observable"] = access.Call == "", !access.Read && !access.Watch, access.Watch
	property["forms"] = forms
	return property
}

func describeAction(access safety.Access, href string) object {
	action := object{"input": access.Input(), "safe": access.Safe, "idempotent": access.Idempotent}
	ops := []string{"invokeaction"}
	if access.Tracked {
		// It may end at once or go on, which a TD says by leaving out "synchronous".
		ops = append(ops, "queryaction", "cancelaction")
	} else {
		action["synchronous"] = true
	}
	if access.Data != nil {
		action["output"] = access.Data.JSON()
	}
	action["forms"] = []object{form(href, "", ops...)}
	return action
}

func describeEvent(access safety.Access, href string) object {
	event := object{"forms": watchForms(href, "subscribeevent", "unsubscribeevent")}
	if access.Data != nil {
		event["data"] = access.Data.JSON()
	}
	return event
}
