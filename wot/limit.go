package wot

import (
	"cmp"
	"maps"
	"slices"

	"thingward/wot/jsonc"
)

// Limit compiles a limit: JSON Schema 2020-12, without references, over the
// input that over describes (nil if unknown). Whatever in it could never bind is
// a problem, and a limit with problems admits nothing.
//
// The result is stricter than JSON Schema, where a bound says nothing about a
// field that is absent or of another type. See [tighten].
func Limit(value any, at jsonc.Place, over *Schema) (*Schema, jsonc.Problems) {
	c := schemaCompiler{places: map[*Schema]jsonc.Place{}}
	s := c.compile(value, at)
	c.vet(s, presentSchemas(over))
	if c.Problems == nil && s.admitsAll() {
		c.Add(at, "this limit allows everything")
	}
	if c.Problems != nil {
		c.Sort()
		return &Schema{source: s.source, excluded: typeAny}, c.Problems
	}
	tighten(s, presentSchemas(over))
	return s, nil
}

var (
	limitKeywords = []string{
		"type", "const", "enum", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
		"minLength", "maxLength", "pattern", "items", "prefixItems", "minItems", "maxItems", "uniqueItems",
		"contains", "minContains", "maxContains", "properties", "required", "additionalProperties",
		"patternProperties", "propertyNames", "minProperties", "maxProperties", "dependentRequired",
		"dependentSchemas", "allOf", "anyOf", "oneOf", "not", "if", "then", "else",
	}
	limitAnnotations = []string{
		"title", "description", "unit", "examples", "deprecated", "readOnly", "writeOnly", "$comment", "$schema", "$id",
	}
	unenforcedKeywords = []string{
		"$ref", "$dynamicRef", "$defs", "$anchor", "$dynamicAnchor", "unevaluatedProperties", "unevaluatedItems",
		"format", "contentEncoding", "contentMediaType", "contentSchema",
	}
)

// checkAnnotation judges a keyword of a limit that sets no rule.
func (k keyword) checkAnnotation() {
	switch {
	case slices.Contains(limitAnnotations, k.name):
	case slices.Contains(unenforcedKeywords, k.name):
		k.Add(k.at(), "%q is not supported in a limit", k.name)
	case !slices.Contains(limitKeywords, k.name):
		k.Add(k.at(), "unknown keyword %.60q%s", k.name, cmp.Or(
			map[string]string{"min": `; write "minimum"`, "max": `; write "maximum"`}[k.name],
			jsonc.Suggest(k.name, slices.Values(slices.Concat(limitKeywords, limitAnnotations))),
			`; a field's limit goes under "properties"`))
	}
}

// declared is what the TD says of the value that a part of a limit is about.
// The value fits at least one of these schemas. It is nil if there is no TD.
type declared []*Schema

func (d declared) variants() (all []*Schema) {
	for _, s := range d {
		all = slices.AppendSeq(all, s.variants())
	}
	return all
}

func (d declared) memberNames() (names []string) {
	for _, s := range d.variants() {
		names = append(names, s.memberNames()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (d declared) member(name string) (member declared) {
	for _, s := range d.variants() {
		if schema := s.Properties[name]; schema != nil {
			member = append(member, schema)
		}
	}
	if member == nil && slices.Contains(d.memberNames(), name) {
		return declared{untyped}
	}
	return member
}

// unnamed returns the members that a limit's patterns or additionalProperties
// hand to rule. It is nil if the TD leaves the object open.
func (d declared) unnamed(limit, rule *Schema) (names []string, members declared) {
	for _, name := range d.memberNames() {
		if slices.Contains(limit.appendMember(nil, name), rule) {
			names, members = append(names, name), append(members, d.member(name)...)
		}
	}
	return names, members
}

func (d declared) open() bool {
	return d == nil || slices.ContainsFunc(d.variants(), func(s *Schema) bool { return len(s.unnamedRules()) > 0 })
}

// items returns what the TD says of the items from index first to last.
func (d declared) items(first, last int) (items declared) {
	described := false
	for _, s := range d.variants() {
		described = described || s.Items != nil || s.prefix() != nil
		for i := first; i <= min(last, max(first, len(s.prefix()))); i++ {
			if item := s.item(i); item != nil && (!s.list.length.capped || i < s.list.length.most) {
				items = append(items, item)
			}
		}
	}
	if d != nil && !described {
		return declared{untyped}
	}
	return items
}

func (d declared) types() (types typeSet) {
	if d == nil {
		return typeAny
	}
	for _, s := range d {
		own := ^s.excluded
		if s.fixed() {
			own &= typesOfValues(s.choices())
		}
		if s.logic != nil {
			own &= declared(s.logic.anyOf).types() & declared(s.logic.oneOf).types()
			for _, part := range s.logic.allOf {
				own &= declared{part}.types()
			}
		}
		types |= own
	}
	return types
}

func typesOfValues(values []any) (types typeSet) {
	for _, value := range values {
		types |= typeOfValue(value)
	}
	if types&typeFraction != 0 {
		types |= typeNumber
	}
	return types
}

// unnamedRules returns the schemas for members that s admits without naming.
func (s *Schema) unnamedRules() (rules []*Schema) {
	if s.object == nil {
		return nil
	}
	for _, p := range s.object.patterns {
		rules = append(rules, p.schema)
	}
	return slices.DeleteFunc(presentSchemas(append(rules, s.object.additional)...), (*Schema).forbids)
}

// vet reports the parts of a limit that could never bind.
func (c *schemaCompiler) vet(s *Schema, over declared) {
	if s.forbids() || !c.vetTypes(s, over) {
		return
	}
	c.vetChoices(s, over)
	c.vetRanges(s)
	c.vetCompanions(s)
	if s.object != nil {
		c.vetObject(s, over)
	}
	if s.list != nil {
		c.vetList(s, over)
	}
	for _, branch := range slices.Concat(s.branches(), s.conditions()) {
		c.vet(branch, over)
	}
}

func (c *schemaCompiler) vetTypes(s *Schema, over declared) bool {
	at, own, possible := c.places[s], ^s.excluded, over.types()
	if own&possible == 0 {
		c.Add(at.At("type"), "the limit expects %v, but the TD declares %v", own, possible)
		return false
	}
	for _, kind := range []typeSet{typeNumber, typeString, typeArray, typeObject} {
		switch {
		case s.addressed()&kind == 0:
		case own&kind == 0:
			c.Add(at, "these keywords apply to %v, but the limit's type is %v", kind, own)
			return false
		case possible&kind == 0:
			c.Add(at, "these keywords apply to %v, but the TD declares %v", kind, possible)
			return false
		}
	}
	if loose := own &^ s.addressed(); s.excluded != 0 && s.addressed() != 0 && loose != 0 {
		c.Add(at.At("type"), `%v would escape these bounds; if that is meant, list it in an "anyOf"`, loose)
	}
	return true
}

// vetChoices catches a misspelt value, which under not or if would let the real
// one through.
func (c *schemaCompiler) vetChoices(s *Schema, over declared) {
	for i, choice := range s.choices() {
		fits := func(td *Schema) bool { return td.CheckData(choice) == nil }
		if over == nil || slices.ContainsFunc(over, fits) {
			continue
		}
		at := c.places[s].At("enum", i)
		if s.isConstant() {
			at = c.places[s].At("const")
		}
		c.Add(at, "the TD never allows this value: %v", over[0].CheckData(choice))
	}
}

func (c *schemaCompiler) vetRanges(s *Schema) {
	for _, pair := range [][2]string{
		{"minimum", "maximum"}, {"minLength", "maxLength"}, {"minItems", "maxItems"},
		{"minProperties", "maxProperties"}, {"minContains", "maxContains"},
		{"exclusiveMinimum", "maximum"}, {"minimum", "exclusiveMaximum"}, {"exclusiveMinimum", "exclusiveMaximum"},
	} {
		low, high := s.source[pair[0]], s.source[pair[1]]
		if !isFiniteNumber(low) || !isFiniteNumber(high) {
			continue
		}
		inclusive := pair[0][:3] == "min" && pair[1][:3] == "max"
		if order := compareNumbers(low, high); order > 0 || order == 0 && !inclusive {
			c.Add(c.places[s].At(pair[0]), "nothing lies between %q of %v and %q of %v", pair[0], low, pair[1], high)
		}
	}
}

// vetCompanions reports keywords that JSON Schema ignores when they stand alone.
func (c *schemaCompiler) vetCompanions(s *Schema) {
	needs := map[string]string{"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}
	if s.source["else"] == nil {
		needs["if"] = "then"
	}
	for name := range needs {
		if s.source[name] != nil && s.source[needs[name]] == nil {
			c.Add(c.places[s].At(name), "%q does nothing without %q", name, needs[name])
		}
	}
}

func (c *schemaCompiler) vetObject(s *Schema, over declared) {
	known := over.memberNames()
	isDeclared := func(name string, at jsonc.Place) bool {
		if _, found := slices.BinarySearch(known, name); !found && over != nil {
			c.Add(at, "the TD declares no field %.60q here%s", name, c.Suggest(name, slices.Values(known)))
			return false
		}
		return true
	}
	for _, m := range s.object.members {
		if isDeclared(m.name, c.places[m.schema]) {
			c.vet(m.schema, over.member(m.name))
		}
	}
	for i, name := range s.object.required {
		isDeclared(name, c.places[s].At("required", i))
	}
	for _, dependent := range s.object.dependents {
		isDeclared(dependent.name, c.places[dependent.schema])
	}
	for _, rule := range s.unnamedRules() {
		switch _, members := over.unnamed(s, rule); {
		case over.open():
			c.vet(rule, nil)
		case members != nil:
			c.vet(rule, members)
		case !rule.blank():
			c.Add(c.places[rule], "this applies to no field that the TD declares")
		}
	}
}

func (c *schemaCompiler) vetList(s *Schema, over declared) {
	vetItems := func(rule *Schema, first, last int) {
		if rule == nil || rule.forbids() {
			return
		}
		if items := over.items(first, last); items != nil || over == nil {
			c.vet(rule, items)
		} else {
			c.Add(c.places[rule], "the TD declares no item at index %d", first)
		}
	}
	for i, item := range s.list.prefix {
		vetItems(item, i, i)
	}
	vetItems(s.Items, len(s.list.prefix), MaxArguments)
	vetItems(s.list.contains, 0, MaxArguments)
}

// admitsAll reports whether s plainly has nothing that a value could fail.
func (s *Schema) admitsAll() bool {
	if s == nil {
		return true
	}
	if s.excluded != 0 || s.fixed() || s.number != nil || s.text != nil {
		return false
	}
	parts := slices.Concat(s.prefix(), []*Schema{s.Items}, s.branches())
	if r := s.logic; r != nil {
		if r.not != nil || len(r.oneOf) > 1 {
			return false
		}
		if slices.ContainsFunc(r.anyOf, (*Schema).admitsAll) {
			parts = slices.DeleteFunc(parts, func(part *Schema) bool { return slices.Contains(r.anyOf, part) })
		}
	}
	if r := s.list; r != nil && (r.length != countRange{} || r.unique || r.contains != nil) {
		return false
	}
	if r := s.object; r != nil {
		if r.size != (countRange{}) || len(r.required) > 0 {
			return false
		}
		parts = append(slices.AppendSeq(parts, maps.Values(s.Properties)), r.additional, r.names)
		for _, p := range r.patterns {
			parts = append(parts, p.schema)
		}
	}
	return !slices.ContainsFunc(parts, func(part *Schema) bool { return !part.admitsAll() })
}

// recompile returns a fresh copy of a part of a limit that has no problems.
func recompile(s *Schema) *Schema {
	return new(schemaCompiler).compile(s.source, jsonc.Place{})
}
