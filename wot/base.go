package wot

import (
	"cmp"
	"strings"

	"thingward/wot/jsonc"
)

// A writtenBase is a base that someone wrote. A TD's own URL is none: it is meant to lose its end.
type writtenBase struct {
	uri string
	// ofEntry is set if it stands in the fleet entry, and not in the TD.
	ofEntry bool
}

// readBase finds what hrefs resolve against, given the TD's own base.
func (p *tdParser) readBase(own string, options ThingOptions) {
	entry := writtenBase{options.Base, true}
	if options.Base != "" && (own == "" || splitURI(own).scheme != "") {
		p.base, p.written = options.Base, entry
		return
	}
	if p.base = resolveURI(cmp.Or(options.Base, options.Location), own); own != "" {
		p.written = writtenBase{uri: p.base}
		p.noteShortening(entry, own)
	}
}

func (b writtenBase) lastSegment() string {
	path := splitURI(b.uri).path
	return path[strings.LastIndexByte(path, '/')+1:]
}

// noteShortening keeps a base whose last segment the reference replaces, as RFC 3986 has it.
// A reference that repeats that segment was written with this in mind.
func (p *tdParser) noteShortening(base writtenBase, reference string) {
	to, last := splitURI(reference), base.lastSegment()
	first, _, _ := strings.Cut(to.path, "/")
	if last != "" && to.scheme == "" && first != "" && first != "{" && first != last {
		p.thing.shortened = new(base)
	}
}

// Advice gives what the TD's author may not have meant.
func (t *Thing) Advice() (advice jsonc.Problems) {
	if base := t.shortened; base != nil {
		at, whose := t.Place.At("base"), "this"
		if base.ofEntry {
			at, whose = t.Place, "the fleet entry's"
		}
		advice.Add(at, `%s "base" does not end in a slash, so relative hrefs lose its %.60q`, whose, base.lastSegment())
	}
	return advice
}
