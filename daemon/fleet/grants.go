package fleet

import (
	"cmp"
	"maps"
	"slices"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/fleetbus"
	"thingward/wot/jsonc"
)

const (
	// Anonymous is every caller of a gateway that has no guard.
	Anonymous = "anonymous"
	// rolePrefix makes a caller's name from a role of "policy".
	rolePrefix = "role:"
	anyName    = "*"
	// setSuffix ends the name of a write.
	setSuffix = wot.Separator + "set"
)

// A Grant is a row of grants.json: [thing id, affordance, op, limit].
type Grant struct {
	Thing, Key string
	Op         wot.Op
	// Limit is nil if any arguments will do.
	Limit any
	at    jsonc.Place
}

// UnmarshalJSONC implements [jsonc.Unmarshaler].
func (g *Grant) UnmarshalJSONC(value any, at jsonc.Place) jsonc.Problems {
	row, _ := value.([]any)
	if len(row) != 3 && len(row) != 4 {
		return jsonc.Problems{at.Problem("a grant is [thing id, affordance, op], with an optional limit after these")}
	}
	var names []string
	if problems := jsonc.DecodeValue(row[:3], at, &names); problems != nil {
		return problems
	}
	*g = Grant{Thing: names[0], Key: names[1], Op: wot.Op(names[2]), at: at}
	if len(row) == 4 {
		g.Limit = row[3]
	}
	switch _, isSchema := g.Limit.(map[string]any); {
	case g.Thing == anyName:
		return jsonc.Problems{at.At(0).Problem("a grant names its Thing; only the affordance and the op may be *")}
	case !slices.Contains(append(fleetbus.Ops(), anyName, wot.OpQuery, wot.OpCancel), g.Op):
		return jsonc.Problems{at.At(2).Problem("the op must be * or one of %q", fleetbus.Ops())}
	case len(row) == 4 && (!isSchema || g.Op != wot.OpInvoke && g.Op != wot.OpWrite):
		return jsonc.Problems{at.At(3).Problem("a limit is a JSON Schema, on invokeaction or writeproperty")}
	}
	return nil
}

// JSONSchema describes a row to editors.
func (*Grant) JSONSchema() map[string]any {
	return map[string]any{"type": "array", "minItems": 3, "maxItems": 4}
}

// offers reports whether the TD lets a caller on the bus do op.
func offers(a *wot.Affordance, op wot.Op) bool {
	if op == wot.OpRead && a.Kind == wot.Property && len(a.FormsFor(wot.OpObserve)) > 0 {
		return true // The kernel gives the last report.
	}
	return len(a.FormsFor(op)) > 0 && (op != wot.OpWrite || a.Arguments != nil)
}

// target is the kernel's name for an operation.
func target(thing, key string, op wot.Op) string {
	if op == wot.OpWrite {
		return thing + wot.Separator + key + setSuffix
	}
	return thing + wot.Separator + key
}

// grant gives a caller the rows that concern these Things, which are by id. One file
// may serve many gateways, so other Things' rows are passed over.
func grant(caller *safety.Caller, rows []Grant, things map[string]*wot.Thing) (problems jsonc.Problems) {
	limits := map[string][]any{}
	for _, row := range rows {
		thing := things[row.Thing]
		if thing == nil || row.Op == wot.OpQuery || row.Op == wot.OpCancel { // These two go with the call.
			continue
		}
		found := false
		for a := range thing.Affordances() {
			for _, op := range fleetbus.Ops() {
				if row.Key != anyName && row.Key != a.Key || row.Op != anyName && row.Op != op || !offers(a, op) {
					continue
				}
				name := target(thing.Name, a.Name, op)
				if found = true; op == wot.OpInvoke || op == wot.OpWrite {
					limits[name] = append(limits[name], row.Limit)
				} else {
					caller.Reads = append(caller.Reads, name)
				}
			}
		}
		if !found && row.Key != anyName {
			problems.Add(row.at, "%s has no %q that offers %s", row.Thing, row.Key, row.Op)
		}
	}
	caller.May, caller.Limits = slices.Sorted(maps.Keys(limits)), map[string]any{}
	for name, alternatives := range limits {
		switch {
		case slices.ContainsFunc(alternatives, func(limit any) bool { return limit == nil }):
		case len(alternatives) == 1:
			caller.Limits[name] = alternatives[0]
		default:
			caller.Limits[name] = map[string]any{"anyOf": alternatives}
		}
	}
	return problems
}

// busID is the id under which a Thing is served. Its slug has to be the Thing's name.
func busID(thing *wot.Thing) string {
	if wot.Slug(thing.ID) == thing.Name {
		return thing.ID
	}
	return "urn:thingward:" + thing.Name + ":1"
}

func byID(things []*wot.Thing) map[string]*wot.Thing {
	found := make(map[string]*wot.Thing, len(things))
	for _, thing := range things {
		found[busID(thing)] = thing
	}
	return found
}

func sortGrants(rows []Grant) []Grant {
	order := func(a, b Grant) int {
		if first := cmp.Or(cmp.Compare(a.Thing, b.Thing), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Op, b.Op)); first != 0 {
			return first
		}
		return slices.Compare(wot.AppendJSON(nil, a.Limit), wot.AppendJSON(nil, b.Limit))
	}
	slices.SortFunc(rows, order)
	return slices.CompactFunc(rows, func(a, b Grant) bool { return order(a, b) == 0 })
}
