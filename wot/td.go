package wot

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"thingward/wot/jsonc"
)

const (
	context10 = "https://www.w3.org/2019/wot/td/v1"
	context11 = "https://www.w3.org/2022/wot/td/v1.1"
)

// Every form inherits the base and may use the Thing's URI variables, so without
// these limits a small TD could take any amount of memory.
const (
	maxHref           = 4 << 10 // bytes in an href with its base
	maxForms          = 10_000
	maxThingVariables = 16 << 10 // bytes of compact JSON
)

var (
	kinds = []Kind{Property, Action, Event}
	// sections names the member of a TD that holds each kind.
	sections = map[Kind]string{Property: "properties", Action: "actions", Event: "events"}
)

// ThingOptions is what is known of a Thing from outside its TD.
type ThingOptions struct {
	// Name replaces the name made from the TD's id or file.
	Name string
	// Base replaces the TD's base, or completes it if that is relative.
	Base string
	// Location is the URL that the TD came from, the base of last resort.
	Location string
	Access   Access
}

// tdParser holds what is needed while one TD is read.
type tdParser struct {
	shared    *Parser
	thing     *Thing
	problems  jsonc.Problems
	base      string
	written   writtenBase
	usedBase  bool
	variables tdNode // the Thing's uriVariables
	schemes   map[string]*SecurityScheme
	flattened map[string][][]*SecurityScheme
	// The Thing's security, by name and flattened.
	securityKeys []string
	security     [][]*SecurityScheme
	forms        int
}

func readTD(shared *Parser, value any, at jsonc.Place, options ThingOptions) (*Thing, jsonc.Problems) {
	p := &tdParser{shared: shared, thing: &Thing{Access: options.Access, Place: at}}
	if root := p.node(value, at); p.isTD(root) {
		p.readThing(root, options)
		p.nameThing(root, at.File(), options.Name)
	}
	if len(p.problems) > 0 {
		p.problems.Sort()
		return nil, p.problems
	}
	return p.thing, nil
}

// isTD turns away other kinds of document with one problem instead of many.
func (p *tdParser) isTD(root tdNode) bool {
	members, isObject := root.value.(map[string]any)
	switch {
	case !isObject:
		root.fail("a Thing Description must be one JSON object")
	case slices.Contains(root.get("@type").words(), "tm:ThingModel"):
		root.get("@type").fail("this is a Thing Model, which has no addresses; make a Thing Description from it")
	case members["@context"] == nil && members["title"] == nil && members["securityDefinitions"] == nil:
		root.fail(`this is not a Thing Description: it has no "@context", "title" or "securityDefinitions"`)
	default:
		return true
	}
	return false
}

func (p *tdParser) readThing(root tdNode, options ThingOptions) {
	t := p.thing
	root.need("the Thing", "@context", "title", "securityDefinitions", "security")
	checkContext(root.get("@context"))
	root.checkExtensions()
	t.ID = root.get("id").text()
	t.Title = root.get("title").text()
	t.Description = root.get("description").text()
	t.Version, _ = root.get("version").get("instance").value.(string)
	p.readBase(root.get("base").text(), options)
	if len(p.base) > maxHref {
		root.get("base").fail("the base is longer than %d bytes", maxHref)
		p.base = ""
	}
	p.readThingVariables(root.get("uriVariables"))
	p.readSchemes(root.get("securityDefinitions"))
	p.securityKeys = p.knownSchemes(root.get("security"))
	p.security = p.together(p.securityKeys, root.get("security"))
	p.checkThingForms(root.get("forms"))

	for _, kind := range kinds {
		section := root.get(sections[kind])
		list := t.list(kind)
		for key, node := range section.members() {
			*list = append(*list, p.readAffordance(kind, key, node))
		}
		nameAffordances(*list)
	}
	for a := range t.Affordances() {
		p.readAlive(a)
	}
	// Left unsaid, calls would go to another device than the fleet entry names.
	if options.Base != "" && !p.usedBase && len(t.Properties)+len(t.Actions)+len(t.Events) > 0 {
		root.fail(`the fleet entry's "base" would have no effect, since every href here is absolute`)
	}
}

func checkContext(context tdNode) {
	entries, isList := context.value.([]any)
	if !isList {
		entries = []any{context.value}
	}
	known := func(entry any) bool { return entry == context10 || entry == context11 }
	if context.value != nil && !slices.ContainsFunc(entries, known) {
		context.fail(`"@context" must be or hold %q, or %q for version 1.0`, context11, context10)
	}
}

func (p *tdParser) readAffordance(kind Kind, key string, node tdNode) *Affordance {
	a := &Affordance{Thing: p.thing, Kind: kind, Key: key, Place: node.at()}
	if a.terms = node.object(); a.terms == nil {
		if node.value == nil {
			node.fail("%s %q must be an object", kind, key)
		}
		return a
	}
	node.need(string(kind)+` "`+key+`"`, "forms")
	node.checkExtensions(termAlive)
	a.Title = node.get("title").text()
	a.Description = node.get("description").text()
	a.NeedsApproval = node.get(termApproval).flag() || slices.Contains(node.get("@type").words(), "tc:Destructive")
	for form := range node.get("forms").items("form") {
		if p.forms++; p.forms <= maxForms {
			a.Forms = append(a.Forms, p.readForm(a, node, form))
		} else if p.forms == maxForms+1 {
			form.fail("the Thing has more than %d forms", maxForms)
		}
	}
	p.declareVariables(a, node)

	switch kind {
	case Property:
		p.readProperty(a, node)
	case Action:
		a.Safe, a.Idempotent = node.get("safe").flag(), node.get("idempotent").flag()
		synchronous := node.get("synchronous")
		a.Long = synchronous.value != nil && !synchronous.flag() || a.offers(OpQuery)
		a.Data = node.get("output").schema()
		input := node.get("input")
		a.readArguments(OpInvoke, input, input.schema())
	case Event:
		a.Data = node.get("data").schema()
	}
	return a
}

func (p *tdParser) readProperty(a *Affordance, node tdNode) {
	// A property is its own data schema. Callers are shown schemas, so what
	// says how to reach the device is left out.
	own := maps.Clone(a.terms)
	for _, term := range []string{"forms", "uriVariables", "observable", termAlive, termApproval} {
		delete(own, term)
	}
	data := p.node(own, a.Place)
	a.Data = data.schema()
	if a.offers(OpWrite) {
		a.readArguments(OpWrite, data, a.Data)
	}
	a.readReadVariables(node)
	isImage := func(mediaType string) bool { return strings.HasPrefix(baseType(mediaType), "image/") }
	a.Image = isImage(node.get("contentMediaType").text()) ||
		slices.ContainsFunc(a.Forms, func(f *Form) bool { return isImage(f.ResponseType) })
}

func (t *Thing) list(kind Kind) *[]*Affordance {
	switch kind {
	case Property:
		return &t.Properties
	case Action:
		return &t.Actions
	case Event:
		return &t.Events
	}
	return new([]*Affordance)
}

// Find returns the affordance with this Name, else with this Key, else nil.
func (t *Thing) Find(kind Kind, name string) *Affordance {
	list := *t.list(kind)
	i, found := slices.BinarySearchFunc(list, name, func(a *Affordance, name string) int {
		return strings.Compare(a.Name, name)
	})
	if found {
		return list[i]
	}
	if i = slices.IndexFunc(list, func(a *Affordance) bool { return a.Key == name }); i >= 0 {
		return list[i]
	}
	return nil
}

// Affordances yields the properties, then the actions, then the events.
func (t *Thing) Affordances() iter.Seq[*Affordance] {
	return func(yield func(*Affordance) bool) {
		for _, kind := range kinds {
			for _, a := range *t.list(kind) {
				if !yield(a) {
					return
				}
			}
		}
	}
}
