package wot

import (
	"net/url"
	"strings"
)

// uriParts is a URI reference or a URI template cut into parts that, with a
// colon after the scheme, join up again. net/url cannot do this: it rejects or
// escapes a template's braces, and re-spells what a device may be strict about.
type uriParts struct {
	scheme    string
	authority string // with its leading //
	path      string
	rest      string // query and fragment, with the leading ? or #
}

func splitURI(text string) (uri uriParts) {
	end := strings.IndexFunc(text, func(c rune) bool { return !isAlphanumeric(c) && !strings.ContainsRune("+-.", c) })
	if end > 0 && text[end] == ':' && text[0] >= 'A' {
		uri.scheme, text = text[:end], text[end+1:]
	}
	end = delimiter(text, "?#")
	text, uri.rest = text[:end], text[end:]
	if strings.HasPrefix(text, "//") {
		end = 2 + delimiter(text[2:], "/")
		uri.authority, text = text[:end], text[end:]
	}
	uri.path = text
	return uri
}

// delimiter returns where one of marks stands, or an expression such as {?x}
// that starts with it, or else the length of text.
func delimiter(text, marks string) int {
	i := strings.IndexAny(text, marks)
	switch {
	case i < 0:
		return len(text)
	case i > 0 && text[i-1] == '{':
		return i - 1
	}
	return i
}

func (u uriParts) String() string {
	if u.scheme == "" {
		return u.authority + u.path + u.rest
	}
	return u.scheme + ":" + u.authority + u.path + u.rest
}

// resolveURI follows RFC 3986, section 5.2, and keeps expressions as they are.
// A base without a scheme resolves nothing.
func resolveURI(base, reference string) string {
	from, to := splitURI(base), splitURI(reference)
	if to.scheme != "" || from.scheme == "" {
		return reference
	}
	switch {
	case to.authority != "":
		from.authority, from.path = to.authority, to.path
	case strings.HasPrefix(to.path, "{/"):
		from.path = to.path
	case to.path != "":
		from.path = (&url.URL{Path: from.path}).ResolveReference(&url.URL{Path: to.path}).Path
	case to.rest == "":
		return base
	case to.rest[0] == '#':
		query, _, _ := strings.Cut(from.rest, "#")
		to.rest = query + to.rest
	}
	from.rest = to.rest
	return from.String()
}
