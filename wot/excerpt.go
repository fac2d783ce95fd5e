package wot

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An excerpt is a TD cut down to one affordance and its witnesses, with what
// was known of the Thing from outside.
type excerpt struct {
	Thing  string `json:"thing"`
	Access Access `json:"access,omitzero"`
	// Affordances starts with the one that the excerpt is of.
	Affordances []excerptEntry  `json:"affordances"`
	TD          json.RawMessage `json:"td"`
}

type excerptEntry struct {
	Kind     Kind   `json:"kind"`
	Key      string `json:"key"`
	Name     string `json:"name"`
	Unlisted bool   `json:"unlisted,omitempty"`
}

// Excerpt returns canonical JSON from which [ParseExcerpt] makes this affordance
// again, with no other file. It changes when the way to reach or to check the
// affordance changes, and not with titles, descriptions or other affordances.
func (a *Affordance) Excerpt() []byte {
	t := a.Thing
	e := excerpt{Thing: t.Name, Access: t.Access}
	// Each form carries its own security, so the Thing's is a placeholder under
	// a name that no definition has.
	definitions, placeholder := map[string]any{}, "none"
	td := map[string]any{"@context": context11, "id": t.ID, "title": t.Name, "securityDefinitions": definitions}
	for _, part := range a.withWitnesses() {
		e.Affordances = append(e.Affordances, excerptEntry{part.Kind, part.Key, part.Name, part.unlisted})
		section, ok := td[sections[part.Kind]].(map[string]any)
		if !ok {
			section = map[string]any{}
			td[sections[part.Kind]] = section
		}
		section[part.Key] = part.standAlone(definitions)
	}
	for definitions[placeholder] != nil {
		placeholder += "-"
	}
	td["security"], definitions[placeholder] = placeholder, map[string]any{"scheme": "nosec"}
	e.TD = AppendJSON(nil, td)
	data, _ := json.Marshal(e) // Strings and valid JSON cannot fail.
	return data
}

// withWitnesses lists a, its witness, that one's witness, and so on.
func (a *Affordance) withWitnesses() []*Affordance {
	chain := []*Affordance{a}
	for a.Alive != nil && a.Alive.Witness != nil && !slices.Contains(chain, a.Alive.Witness) {
		a = a.Alive.Witness
		chain = append(chain, a)
	}
	return chain
}

// standAlone returns a's terms with all that it inherits from its Thing written
// in, and adds the security definitions that it uses.
func (a *Affordance) standAlone(definitions map[string]any) map[string]any {
	terms := maps.Clone(a.terms)
	delete(terms, "forms")
	delete(terms, termAlive)
	delete(terms, "uriVariables")
	if a.declared != nil {
		terms["uriVariables"] = a.declared
	}
	terms = withoutProse(terms).(map[string]any)
	var forms []any
	for _, f := range a.Forms {
		form := dropProse(f.Terms)
		delete(form, termAlive)
		var keys []any
		for _, key := range f.securityKeys {
			keys = append(keys, key)
			a.Thing.copyDefinition(key, definitions)
		}
		form["href"], form["security"] = f.Href, keys
		forms = append(forms, form)
	}
	terms["forms"] = forms
	if a.Alive != nil {
		terms[termAlive] = a.Alive.terms()
	}
	return terms
}

// terms spells any witness as a sibling, which it is within an excerpt.
func (alive *Alive) terms() any {
	if alive.Witness == nil {
		return "link"
	}
	terms := map[string]any{string(alive.Witness.Kind): alive.Witness.Key}
	if alive.Equals != nil {
		terms["equals"] = alive.Equals
	}
	if alive.MaxAge != 0 {
		terms["max_age"] = alive.MaxAge.Seconds()
	}
	return terms
}

func (t *Thing) copyDefinition(key string, into map[string]any) {
	if into[key] != nil {
		return
	}
	i, _ := slices.BinarySearchFunc(t.schemes, key, func(s *SecurityScheme, key string) int { return strings.Compare(s.Key, key) })
	definition := t.schemes[i].Terms // A TD that names a missing one does not load.
	into[key] = dropProse(definition)
	if definition["scheme"] != "combo" {
		return
	}
	combo := new(tdParser).node(definition, t.Place)
	for _, member := range slices.Concat(combo.get("oneOf").words(), combo.get("allOf").words()) {
		t.copyDefinition(member, into)
	}
}

// dropProse copies an object without the members that only people read.
func dropProse(terms map[string]any) map[string]any {
	kept := maps.Clone(terms)
	for _, term := range []string{"title", "titles", "description", "descriptions", "$comment"} {
		delete(kept, term)
	}
	return kept
}

// withoutProse drops prose from a schema at every depth. A member that is named
// "description" stays, and so does anything inside a const, default or enum.
func withoutProse(schema any) any {
	if list, ok := schema.([]any); ok {
		kept := make([]any, len(list))
		for i, item := range list {
			kept[i] = withoutProse(item)
		}
		return kept
	}
	terms, ok := schema.(map[string]any)
	if !ok {
		return schema
	}
	kept := dropProse(terms)
	for term, value := range kept {
		switch term {
		case "properties", "patternProperties", "uriVariables", "dependentSchemas", "$defs":
			if named, ok := value.(map[string]any); ok {
				named = maps.Clone(named)
				for name, member := range named {
					named[name] = withoutProse(member)
				}
				kept[term] = named
			}
		case "input", "output", "data", "subscription", "cancellation", "dataResponse", "items", "prefixItems", "contains",
			"additionalProperties", "propertyNames", "oneOf", "anyOf", "allOf", "not", "if", "then", "else":
			kept[term] = withoutProse(value)
		}
	}
	return kept
}

// ParseExcerpt makes an affordance from its [Affordance.Excerpt].
func ParseExcerpt(data []byte) (*Affordance, error) {
	var e excerpt
	if err := json.Unmarshal(data, &e); err != nil {
		return nil, fmt.Errorf("excerpt: %w", err)
	}
	thing, problems := ParseThing("excerpt", e.TD, ThingOptions{Name: e.Thing, Access: e.Access})
	if len(problems) > 0 {
		return nil, problems
	}
	var first *Affordance
	for _, entry := range e.Affordances {
		list := thing.list(entry.Kind)
		i := slices.IndexFunc(*list, func(a *Affordance) bool { return a.Key == entry.Key })
		if i < 0 {
			return nil, fmt.Errorf("excerpt: no %s %q", entry.Kind, entry.Key)
		}
		a := (*list)[i]
		if first == nil {
			first = a
		}
		if a.Name, a.unlisted = entry.Name, entry.Unlisted; a.unlisted {
			a.Data = nil
			*list = slices.Delete(*list, i, i+1)
		}
		sortByName(*list)
	}
	if first == nil {
		return nil, errors.New("excerpt: no affordance")
	}
	return first, nil
}
