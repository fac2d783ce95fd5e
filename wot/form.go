package wot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const typeJSON = "application/json"

// The operations that a form may name, by where it stands.
var (
	affordanceOps = map[Kind][]string{
		Property: {"readproperty", "writeproperty", "observeproperty", "unobserveproperty"},
		Action:   {"invokeaction", "queryaction", "cancelaction"},
		Event:    {"subscribeevent", "unsubscribeevent"},
	}
	thingOps = []string{
		"readallproperties", "writeallproperties", "readmultipleproperties", "writemultipleproperties",
		"observeallproperties", "unobserveallproperties", "queryallactions", "subscribeallevents", "unsubscribeallevents",
	}
)

// checkThingForms validates the Thing's own forms. Nothing is ever sent on
// them, since one request there would touch many affordances.
func (p *tdParser) checkThingForms(forms tdNode) {
	for form := range forms.items("form") {
		form.need("this form of the Thing", "href", "op")
		form.get("href").text()
		readOps(form.get("op"), thingOps)
		p.knownSchemes(form.get("security"))
	}
}

func readOps(node tdNode, known []string) []Op {
	node.needSome("operation")
	var ops []Op
	for _, op := range node.words() {
		if !slices.Contains(known, op) {
			node.fail("op %q is not allowed here%s", op, choices(op, known))
		}
		ops = append(ops, Op(op))
	}
	return ops
}

func (p *tdParser) readForm(a *Affordance, owner, node tdNode) *Form {
	node.need("this form", "href")
	node.checkExtensions(formExtensions...)
	f := &Form{
		Affordance:   a,
		Terms:        node.object(),
		ContentType:  cmp.Or(node.get("contentType").text(), typeJSON),
		Subprotocol:  node.get("subprotocol").text(),
		Place:        node.at(),
		Security:     p.security,
		securityKeys: p.securityKeys,
	}
	f.ResponseType = cmp.Or(node.get("response").get("contentType").text(), f.ContentType)
	p.readHref(f, node.get("href"))
	if own := node.get("security"); own.value != nil {
		f.securityKeys = p.knownSchemes(own)
		f.Security = p.together(f.securityKeys, own)
	}
	for _, term := range []string{termPath, termTime} {
		if path := node.get(term); path.value != nil && slices.Contains(strings.Split(path.text(), "."), "") {
			path.fail(`%s must be member names or list indexes joined by dots, such as "state.values.0"`, term)
		}
	}
	if approval := node.get(termApproval); approval.value != nil {
		approval.fail("%q has no effect on a form; it belongs on the action", termApproval)
	}

	if f.Ops = readOps(node.get("op"), affordanceOps[a.Kind]); f.Ops == nil {
		f.Ops = defaultOps(f, owner)
	}
	if a.Kind == Property {
		// Where a TD contradicts itself, the narrower statement holds.
		readOnly, writeOnly := owner.get("readOnly").flag(), owner.get("writeOnly").flag()
		f.Ops = slices.DeleteFunc(f.Ops, func(op Op) bool { return op == OpWrite && readOnly || op != OpWrite && writeOnly })
	}
	return f
}

func (p *tdParser) readHref(f *Form, node tdNode) {
	written := node.text()
	p.usedBase = p.usedBase || splitURI(written).scheme == ""
	f.Href = resolveURI(p.base, written)
	p.noteShortening(p.written, written)
	if len(f.Href) > maxHref {
		node.fail("the href, with its base, is longer than %d bytes", maxHref)
		return
	}
	uri := splitURI(f.Href)
	f.Scheme = strings.ToLower(uri.scheme)
	f.template = parseTemplate(f.Href)
	// An href is shown in errors and stored in the record.
	if login, _, found := strings.Cut(uri.authority, "@"); found && strings.Contains(login, ":") {
		node.fail(`this address holds a password; remove it, and name it under "credentials" in the fleet entry`)
	}
}

func defaultOps(f *Form, owner tdNode) []Op {
	switch f.Affordance.Kind {
	case Action:
		return []Op{OpInvoke}
	case Event:
		return []Op{OpSubscribe, "unsubscribeevent"}
	}
	// Plain HTTP is the one protocol with no way of its own to observe.
	plainHTTP := (f.Scheme == "http" || f.Scheme == "https") && f.Subprotocol == ""
	if owner.get("observable").flag() && !plainHTTP {
		return []Op{OpRead, OpWrite, OpObserve}
	}
	return []Op{OpRead, OpWrite}
}

func (a *Affordance) offers(op Op) bool {
	return slices.ContainsFunc(a.Forms, func(f *Form) bool { return f.Has(op) })
}

// FormsFor returns the forms that can carry out op, best first: those with an
// address, then pushed before polled, then JSON, CBOR and text before other
// content, then in the TD's order. It leaves out a form whose href would lose a
// URI variable that the caller gives.
func (a *Affordance) FormsFor(op Op) []*Form {
	var given []string
	switch op {
	case OpRead:
		given = a.readVariables
	case OpWrite, OpInvoke:
		given = a.sendVariables
	}
	var forms []*Form
	for _, f := range a.Forms {
		if f.Has(op) && !slices.ContainsFunc(given, func(name string) bool { return !f.template.uses(name) }) {
			forms = append(forms, f)
		}
	}
	slices.SortStableFunc(forms, func(f, g *Form) int { return f.rank(op) - g.rank(op) })
	return forms
}

func (f *Form) rank(op Op) int {
	rank := int(codecFor(f.ContentType))
	if op == OpRead && f.Affordance.Image && strings.HasPrefix(baseType(f.ResponseType), "image/") {
		rank = -1
	}
	// A stream suits only a subscription, and long polling suits it less.
	watching := op == OpObserve || op == OpSubscribe
	if watching && (f.Subprotocol == "longpoll" || f.Subprotocol == "" && strings.HasPrefix(f.Scheme, "http")) ||
		!watching && (f.Subprotocol == "longpoll" || f.Subprotocol == "sse") {
		rank += 10
	}
	if f.Scheme == "" {
		rank += 100
	}
	return rank
}

// Has reports whether the form offers op.
func (f *Form) Has(op Op) bool { return slices.Contains(f.Ops, op) }

// Text returns the first of these terms that the form gives as a string.
func (f *Form) Text(terms ...string) string {
	for _, term := range terms {
		if text, ok := f.Terms[term].(string); ok {
			return text
		}
	}
	return ""
}

// Pick takes the value at tw:path out of a payload, and its timestamp from
// tw:time. Both paths start at the payload's top. The stamp is zero if the form
// has no tw:time.
func (f *Form) Pick(payload any) (value any, stamp time.Time, err error) {
	if value, err = f.lookUp(payload, termPath); err != nil || f.Text(termTime) == "" {
		return value, time.Time{}, err
	}
	written, err := f.lookUp(payload, termTime)
	if err != nil {
		return nil, time.Time{}, err
	}
	if stamp, err = ParseTime(written); err != nil {
		return nil, time.Time{}, fmt.Errorf("%s %q: %w", termTime, f.Text(termTime), err)
	}
	return value, stamp, nil
}

func (f *Form) lookUp(payload any, term string) (any, error) {
	path := f.Text(term)
	if path == "" {
		return payload, nil
	}
	value, found := Lookup(payload, path)
	if !found {
		return nil, fmt.Errorf("the payload has nothing at %s %q", term, path)
	}
	return value, nil
}
