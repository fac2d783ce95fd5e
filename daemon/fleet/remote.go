package fleet

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"thingward/wot"
	"thingward/wot/fleetbus"
	"thingward/wot/jsonc"
)

var errNotADevice = errors.New("it is an agent or a chat")

// parseRemote makes a Thing of the TD that is retained for a slug. Whoever wrote that
// is not our owner, so its forms are made anew: they lead to that slug's topics on
// our own broker, and nowhere else.
func parseRemote(prefix, slug string, data []byte) (*wot.Thing, error) {
	if len(data) > jsonc.MaxSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", jsonc.MaxSize>>20)
	}
	value, err := wot.ParseJSON(data)
	if err != nil {
		return nil, err
	}
	given, _ := value.(object)
	id, _ := given["id"].(string)
	if strings.HasPrefix(id, "urn:thingagent:") {
		return nil, errNotADevice
	}
	if wot.Slug(id) != slug || !wot.ValidName(slug) || slug == wot.OwnName {
		return nil, fmt.Errorf("its id %.80q does not fit its topic", id)
	}
	td := object{"@context": tdContext, "id": id, "title": slug, "security": "none", "securityDefinitions": object{"none": object{"scheme": "nosec"}}}
	for _, term := range []string{"title", "description"} {
		if text, ok := given[term].(string); ok {
			td[term] = text
		}
	}
	for _, kind := range []wot.Kind{wot.Property, wot.Action, wot.Event} {
		affordances, _ := given[section(kind)].(object)
		for key, value := range affordances {
			terms, _ := value.(object)
			forms, variables := remoteForms(terms["forms"], fleetbus.Scheme+"://"+slug+"/"+section(kind)+"/"+url.PathEscape(key))
			if forms == nil {
				delete(affordances, key)
				continue
			}
			terms["forms"] = forms
			delete(terms, "tw:alive")
			if delete(terms, "uriVariables"); kind == wot.Property && variables != nil {
				terms["uriVariables"] = variables
			}
		}
		if len(affordances) > 0 {
			td[section(kind)] = affordances
		}
	}
	thing, problems := wot.ThingOf(td, jsonc.Whole(fleetbus.TDTopic(prefix, slug)), wot.ThingOptions{})
	if len(problems) > 0 {
		return nil, errors.New(problems[0].Message)
	}
	for a := range thing.Affordances() {
		a.StopsRemotely = slices.ContainsFunc(a.Forms, func(f *wot.Form) bool { return f.Terms[fleetbus.TermStops] == true })
	}
	return thing, nil
}

func remoteForms(given any, href string) (forms []any, variables object) {
	list, _ := given.([]any)
	for _, value := range list {
		theirs, _ := value.(object)
		address, _ := theirs["href"].(string)
		if !strings.HasPrefix(address, "mqtt") || theirs["op"] == nil {
			continue
		}
		form := object{"href": href, "op": theirs["op"], fleetbus.TermGuarded: strings.Contains(address, userVariable+"}")}
		if gateway, _ := theirs[fleetbus.TermGateway].(string); wot.ValidName(gateway) {
			if form[fleetbus.TermGateway] = gateway; theirs[fleetbus.TermStops] == true {
				form[fleetbus.TermStops] = true
			}
			schema, _ := theirs[fleetbus.TermVariables].(object)
			if members, _ := schema["properties"].(object); len(members) > 0 {
				if form["href"] = href + template(members, schema["required"]); variables == nil {
					variables = object{}
				}
				maps.Copy(variables, members)
			}
		}
		forms = append(forms, form)
	}
	return forms, variables
}

// template returns the end of an href that uses these variables. Only one in a query is optional.
func template(variables object, required any) string {
	var path, query string
	needed, _ := required.([]any)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if slices.Contains(needed, any(name)) {
			path += "{/" + name + "}"
		} else {
			query += "{&" + name + "}"
		}
	}
	return path + strings.Replace(query, "&", "?", 1)
}
