package wot

import (
	"maps"
	"slices"
	"strings"

	"thingward/wot/jsonc"
)

// The members of a tw:alive object: when its witness counts, and what else each
// of its two shapes may hold. An inline form may also hold prefixed terms.
var (
	aliveTests   = []string{"equals", "max_age"}
	siblingTerms = append([]string{"property", "event", "description"}, aliveTests...)
	inlineTerms  = append([]string{"href", "contentType", "subprotocol", "security", "scopes", "description"}, aliveTests...)
)

// readAlive runs once all affordances are named, since it may refer to any.
func (p *tdParser) readAlive(a *Affordance) {
	node := p.node(a.terms, a.Place).get(termAlive)
	for _, f := range a.Forms {
		switch other := p.node(f.Terms, f.Place).get(termAlive); {
		case other.value == nil:
		case node.value == nil:
			node = other
		case !Equal(node.value, other.value):
			other.fail("%s %q has two different %s", a.Kind, a.Key, termAlive)
		}
	}
	_, isObject := node.value.(map[string]any)
	switch {
	case node.value == nil:
	case a.Kind == Action:
		node.fail("%s belongs on a property or an event", termAlive)
	case node.value == "link":
		a.Alive = &Alive{}
	case isObject:
		a.Alive = p.readWitness(a, node)
	default:
		node.fail(`%s must be "link", or an object with "property", "event" or "href"`, termAlive)
	}
}

func (p *tdParser) readWitness(a *Affordance, node tdNode) *Alive {
	alive := &Alive{Equals: node.get("equals").value}
	if maxAge := node.get("max_age"); maxAge.value != nil {
		var seconds jsonc.Seconds
		p.problems = append(p.problems, jsonc.DecodeValue(maxAge.value, maxAge.at(), &seconds)...)
		alive.MaxAge = seconds.Duration()
	} else if alive.Equals == nil {
		node.fail(`%s needs "equals" or "max_age": what would show that the source has died?`, termAlive)
	}

	inline := node.get("href").value != nil
	known := siblingTerms
	if inline {
		known = inlineTerms
	}
	for term, member := range node.members() {
		if !slices.Contains(known, term) && (!inline || !strings.Contains(term, ":") || term == termAlive) {
			member.fail("unknown key %q in %s%s", term, termAlive, choices(term, known))
		}
	}
	if inline {
		alive.Witness = p.inlineWitness(a, node)
	} else {
		alive.Witness = p.siblingWitness(a, node)
	}
	if w := alive.Witness; w != nil && w.Data != nil && alive.Equals != nil {
		if err := w.Data.CheckData(alive.Equals); err != nil {
			node.get("equals").fail("%s %q can never equal this: %v", w.Kind, w.Key, err)
		}
	}
	return alive
}

func (p *tdParser) siblingWitness(a *Affordance, node tdNode) *Affordance {
	kind, name := Property, node.get("property")
	if event := node.get("event"); (event.value == nil) == (name.value == nil) {
		node.fail(`%s needs exactly one of "property", "event" and "href"`, termAlive)
		return nil
	} else if event.value != nil {
		kind, name = Event, event
	}
	witness := p.thing.Find(kind, name.text())
	switch witness {
	case nil:
		var names []string
		for _, sibling := range *p.thing.list(kind) {
			names = append(names, sibling.Name)
		}
		name.fail("this Thing has no %s %q%s", kind, name.text(), jsonc.Suggest(name.text(), slices.Values(names)))
	case a:
		name.fail("%s %q cannot vouch for itself", kind, a.Key)
	}
	return witness
}

// inlineWitness makes a property that is in none of the Thing's lists. The
// Separator in its name keeps it apart from those that are.
func (p *tdParser) inlineWitness(a *Affordance, node tdNode) *Affordance {
	form := maps.Clone(node.object())
	for _, term := range aliveTests {
		delete(form, term)
	}
	form["op"] = string(OpObserve)
	name := a.Name + Separator + string(a.Kind) + "-alive"
	witness := &Affordance{
		Thing: p.thing, Kind: Property, Name: name, Key: name, Place: node.at(),
		terms: map[string]any{"forms": []any{form}}, unlisted: true,
	}
	owner := p.node(witness.terms, witness.Place)
	witness.Forms = []*Form{p.readForm(witness, owner, p.node(form, witness.Place))}
	p.declareVariables(witness, owner)
	return witness
}
