package wot

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"thingward/wot/jsonc"
)

// The terms that we add to the TD vocabulary, and thingagent's.
const (
	termPath     = "tw:path"
	termTime     = "tw:time"
	termAlive    = "tw:alive"
	termApproval = "tc:requiresApproval"
)

// formExtensions lists every tw: term, those that only a driver reads too. All
// may stand on a form.
var formExtensions = []string{termPath, termTime, termAlive, "tw:request", "tw:reply", "tw:correlation"}

// servedTerms annotate the TDs that the daemon serves, which may be loaded again.
var servedTerms = []string{"tw:guards", "tw:input"}

// A tdNode is a value in a TD, nil if absent, with its place. Its accessors
// report a value of the wrong type and give the zero value, so that reading
// goes on and every problem is found at once.
type tdNode struct {
	value  any
	parser *tdParser
	// It stands at place or, if isMember, at that member of place. Most nodes are
	// never asked where they are, and so cost no allocation.
	place    jsonc.Place
	member   string
	isMember bool
}

func (p *tdParser) node(value any, at jsonc.Place) tdNode {
	return tdNode{value: value, parser: p, place: at}
}

func (n tdNode) at() jsonc.Place {
	if n.isMember {
		return n.place.At(n.member)
	}
	return n.place
}

func (n tdNode) fail(format string, args ...any) { n.parser.problems.Add(n.at(), format, args...) }

func (n tdNode) get(name string) tdNode {
	members, _ := n.value.(map[string]any)
	value, present := members[name]
	if !present {
		n.value = nil
		return n
	}
	return tdNode{value, n.parser, n.at(), name, true}
}

func expect[T any](n tdNode, what string) T {
	value, ok := n.value.(T)
	if !ok && n.value != nil {
		n.fail("must be %s", what)
	}
	return value
}

func (n tdNode) text() string           { return expect[string](n, "a string") }
func (n tdNode) flag() bool             { return expect[bool](n, "true or false") }
func (n tdNode) object() map[string]any { return expect[map[string]any](n, "an object") }

// words reads a string or a list of strings.
func (n tdNode) words() []string {
	if word, ok := n.value.(string); ok {
		return []string{word}
	}
	var words []string
	for i, item := range expect[[]any](n, "a string or a list of strings") {
		word, ok := item.(string)
		if !ok {
			n.parser.node(item, n.at().At(i)).fail("must be a string")
			continue
		}
		words = append(words, word)
	}
	return words
}

// members yields an object's members in order of name.
func (n tdNode) members() iter.Seq2[string, tdNode] {
	return func(yield func(string, tdNode) bool) {
		object := n.object()
		if len(object) == 0 {
			return
		}
		names, at := slices.AppendSeq(make([]string, 0, len(object)), maps.Keys(object)), n.at()
		slices.Sort(names)
		for _, name := range names {
			if !yield(name, n.parser.node(object[name], at.At(name))) {
				return
			}
		}
	}
}

// items yields the objects in a list, which must not be empty.
func (n tdNode) items(noun string) iter.Seq[tdNode] {
	return func(yield func(tdNode) bool) {
		n.needSome(noun)
		for i, value := range expect[[]any](n, "a list") {
			item := n.parser.node(value, n.at().At(i))
			if _, ok := value.(map[string]any); !ok {
				item.fail("a %s must be an object", noun)
			} else if !yield(item) {
				return
			}
		}
	}
}

func (n tdNode) needSome(noun string) {
	if list, ok := n.value.([]any); ok && len(list) == 0 {
		n.fail("the list is empty; it needs at least one %s", noun)
	}
}

func (n tdNode) need(owner string, names ...string) {
	for _, name := range names {
		if n.get(name).value == nil {
			n.fail("%s has no %q", owner, name)
		}
	}
}

func (n tdNode) schema() *Schema {
	if n.value == nil {
		return nil
	}
	n.checkExtensions()
	schema, problems := n.parser.shared.schema(n)
	n.parser.problems = append(n.parser.problems, problems...)
	return schema
}

// checkExtensions reports our terms where they are misspelt or misplaced. A TD
// may hold any foreign term, so these would otherwise be ignored in silence.
func (n tdNode) checkExtensions(allowed ...string) {
	members, _ := n.value.(map[string]any)
	for term := range members {
		prefix, _, prefixed := strings.Cut(term, ":")
		switch {
		case !prefixed || slices.Contains(allowed, term) || slices.Contains(servedTerms, term):
		case slices.Contains(formExtensions, term):
			n.get(term).fail("%q has no effect here; it belongs on a form", term)
		case strings.EqualFold(prefix, "tw"):
			n.get(term).fail("unknown term %q%s", term, jsonc.Suggest(term, slices.Values(formExtensions)))
		case strings.EqualFold(prefix, "tc") && term != termApproval:
			if hint := jsonc.Suggest(term, slices.Values([]string{termApproval})); hint != "" {
				n.get(term).fail("unknown term %q%s", term, hint)
			}
		}
	}
}
