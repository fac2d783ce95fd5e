package wot

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"thingward/wot/jsonc"
)

// maxAlternatives bounds what combos multiply out to.
const maxAlternatives = 64

var schemeNames = []string{"nosec", "auto", "combo", "basic", "digest", "apikey", "bearer", "psk", "oauth2"}

func (p *tdParser) readSchemes(definitions tdNode) {
	p.schemes = map[string]*SecurityScheme{}
	p.flattened = map[string][][]*SecurityScheme{}
	for key, node := range definitions.members() {
		p.schemes[key] = readScheme(key, node)
		p.resolveToken(p.schemes[key])
		p.thing.schemes = append(p.thing.schemes, p.schemes[key])
	}
	for key := range definitions.members() {
		p.flatten(key, definitions, 0)
	}
}

// resolveToken completes the address of an OAuth2 server, to which the base applies too.
func (p *tdParser) resolveToken(s *SecurityScheme) {
	if token, _ := s.Terms["token"].(string); s.Scheme == "oauth2" && token != "" && splitURI(token).scheme == "" {
		s.Terms = maps.Clone(s.Terms)
		s.Terms["token"] = resolveURI(p.base, token)
	}
}

func readScheme(key string, node tdNode) *SecurityScheme {
	s := &SecurityScheme{Key: key, Terms: node.object()}
	node.need(`security definition "`+key+`"`, "scheme")
	node.checkExtensions()
	scheme := node.get("scheme")
	s.Scheme, s.In, s.Name = scheme.text(), node.get("in").text(), node.get("name").text()
	// A prefix marks a scheme from another vocabulary.
	if scheme.value != nil && !slices.Contains(schemeNames, s.Scheme) && !strings.Contains(s.Scheme, ":") {
		scheme.fail("unknown security scheme %q%s", s.Scheme, choices(s.Scheme, schemeNames))
	}
	switch s.Scheme {
	case "apikey":
		s.In = cmp.Or(s.In, "query")
	case "basic", "digest", "bearer", "oauth2":
		if s.In = cmp.Or(s.In, "header"); s.In == "header" {
			s.Name = cmp.Or(s.Name, "Authorization")
		}
	}
	return s
}

// choices ends a message about a word that is not among the known ones.
func choices(word string, known []string) string {
	return cmp.Or(jsonc.Suggest(word, slices.Values(known)), "; use one of "+strings.Join(known, ", "))
}

// flatten works out the alternatives that a definition stands for.
func (p *tdParser) flatten(key string, definitions tdNode, depth int) {
	if _, seen := p.flattened[key]; seen {
		return
	}
	switch s := p.schemes[key]; s.Scheme {
	case "nosec":
		p.flattened[key] = [][]*SecurityScheme{{}}
	case "combo":
		p.flattened[key] = nil // marks the combo as under way
		p.flattened[key] = p.flattenCombo(definitions.get(key), definitions, depth)
	default:
		p.flattened[key] = [][]*SecurityScheme{{s}}
	}
}

func (p *tdParser) flattenCombo(combo, definitions tdNode, depth int) [][]*SecurityScheme {
	broken := [][]*SecurityScheme{{}}
	oneOf, allOf := combo.get("oneOf"), combo.get("allOf")
	if (oneOf.value == nil) == (allOf.value == nil) {
		combo.fail(`a combo needs either "oneOf" or "allOf"`)
		return broken
	}
	some, all := p.knownSchemes(oneOf), p.knownSchemes(allOf)
	for _, key := range slices.Concat(some, all) {
		if depth < MaxNesting {
			p.flatten(key, definitions, depth+1)
		}
		if p.flattened[key] == nil {
			combo.fail("this combo includes itself through %q, or is nested more than %d deep", key, MaxNesting)
			return broken
		}
	}
	if len(some) == 0 {
		return p.together(all, combo)
	}
	var alternatives [][]*SecurityScheme
	for _, key := range some {
		if alternatives = append(alternatives, p.flattened[key]...); tooManyAlternatives(len(alternatives), combo) {
			return broken
		}
	}
	return alternatives
}

// together gives the alternatives that satisfy all of these definitions.
func (p *tdParser) together(keys []string, at tdNode) [][]*SecurityScheme {
	if len(keys) == 1 {
		return p.flattened[keys[0]]
	}
	product := [][]*SecurityScheme{{}}
	for _, key := range keys {
		if tooManyAlternatives(len(product)*len(p.flattened[key]), at) {
			break
		}
		var next [][]*SecurityScheme
		for _, left := range product {
			for _, right := range p.flattened[key] {
				added := slices.DeleteFunc(slices.Clone(right), func(s *SecurityScheme) bool { return slices.Contains(left, s) })
				if tooManyAlternatives(len(left)+len(added), at) {
					return product
				}
				next = append(next, slices.Concat(left, added))
			}
		}
		product = next
	}
	return product
}

func tooManyAlternatives(count int, at tdNode) bool {
	if count > maxAlternatives {
		at.fail("the security schemes combine in more than %d ways", maxAlternatives)
	}
	return count > maxAlternatives
}

// knownSchemes reads names of security definitions, and keeps those that exist.
func (p *tdParser) knownSchemes(node tdNode) []string {
	node.needSome("name from securityDefinitions")
	return slices.DeleteFunc(node.words(), func(key string) bool {
		if p.schemes[key] == nil {
			node.fail("security names %q, which securityDefinitions lacks%s", key, jsonc.Suggest(key, maps.Keys(p.schemes)))
		}
		return p.schemes[key] == nil
	})
}
