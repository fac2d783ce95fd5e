package jsonc

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tailscale/hujson"
)

// A Place is where a value stands in a file. The zero Place is in no file.
type Place struct {
	document *document
	step     *step
}

// Whole returns the place of a value that has a name but no text.
func Whole(name string) Place { return Place{document: &document{file: name}} }

// A step is the last member name or index of a path. Paths share their starts.
type step struct {
	parent *step
	key    key
}

// A key is a member's name or, with an index that is not negative, a list's item.
type key struct {
	name  string
	index int
}

func named(name string) key { return key{name, -1} }

// At returns the place beneath p that member names (string) and indexes (int)
// lead to. A path that the file lacks locates at its nearest ancestor.
func (p Place) At(path ...any) Place {
	for _, part := range path {
		switch part := part.(type) {
		case string:
			p.step = &step{p.step, named(part)}
		case int:
			p.step = &step{p.step, key{index: part}}
		}
	}
	return p
}

// File returns the name that the file was parsed under.
func (p Place) File() string {
	if p.document == nil {
		return ""
	}
	return p.document.file
}

// String gives file:line:column. A member stands where its name does.
func (p Place) String() string { return p.locate().location() }

// Problem describes something that is wrong at p.
func (p Place) Problem(format string, args ...any) Problem {
	problem := p.locate()
	problem.Message = fmt.Sprintf(format, args...)
	return problem
}

func (p Place) locate() Problem {
	if p.document == nil {
		return Problem{}
	}
	found, _ := p.document.outline().find(p.step)
	return Problem{File: p.document.file, Line: found.line, Column: found.column}
}

// subject names the value at p for the start of a message.
func (p Place) subject() string {
	if p.step == nil {
		return "the top level"
	}
	if key := p.step.key; key.index < 0 {
		return fmt.Sprintf("%.60q", key.name)
	}
	return "each entry of " + Place{step: p.step.parent}.subject()
}

// A document keeps only its text until someone asks for a position, which for
// most files nobody does.
type document struct {
	file string
	text []byte
	once sync.Once
	root *node
}

type node struct {
	line, column int
	children     map[key]*node
}

func (d *document) outline() *node {
	d.once.Do(func() {
		d.root = &node{line: 1, column: 1}
		if tree, problems := d.syntaxTree(); problems == nil {
			d.root = d.cursor().outline(&tree, tree.StartOffset)
		}
	})
	return d.root
}

func (n *node) find(s *step) (nearest *node, exact bool) {
	if s == nil {
		return n, true
	}
	parent, exact := n.find(s.parent)
	if child := parent.children[s.key]; exact && child != nil {
		return child, true
	}
	return parent, false
}

// A cursor turns rising byte offsets into lines and columns of characters.
type cursor struct {
	*document
	offset, line, column int
}

func (d *document) cursor() *cursor { return &cursor{document: d, line: 1, column: 1} }

func (c *cursor) advance(offset int) {
	for ; c.offset < min(offset, len(c.text)); c.offset++ {
		if b := c.text[c.offset]; b == '\n' {
			c.line, c.column = c.line+1, 1
		} else if utf8.RuneStart(b) {
			c.column++
		}
	}
}

func (c *cursor) problem(offset int, format string, args ...any) Problem {
	c.advance(offset)
	return Problem{c.file, c.line, c.column, fmt.Sprintf(format, args...)}
}

func (c *cursor) outline(value *hujson.Value, start int) *node {
	c.advance(start)
	n := &node{line: c.line, column: c.column}
	switch v := value.Value.(type) {
	case *hujson.Object:
		n.children = make(map[key]*node, len(v.Members))
		for i := range v.Members {
			member := &v.Members[i]
			n.children[named(memberName(member))] = c.outline(&member.Value, member.Name.StartOffset)
		}
	case *hujson.Array:
		n.children = make(map[key]*node, len(v.Elements))
		for i := range v.Elements {
			n.children[key{index: i}] = c.outline(&v.Elements[i], v.Elements[i].StartOffset)
		}
	}
	return n
}

// A Problem is one thing wrong with a file. Line and Column count from 1, and
// are 0 if unknown.
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	Message string `json:"message"`
}

func (p Problem) location() string {
	if p.Line == 0 {
		return p.File
	}
	return strings.TrimPrefix(fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column), ":")
}

// Error gives file:line:column: message.
func (p Problem) Error() string {
	if location := p.location(); location != "" {
		return location + ": " + p.Message
	}
	return p.Message
}

// Problems is everything that is wrong with some files.
type Problems []Problem

// Add appends a problem.
func (ps *Problems) Add(at Place, format string, args ...any) {
	*ps = append(*ps, at.Problem(format, args...))
}

// Error gives one problem a line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}

// Err returns ps as an error, or nil if it is empty.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	return ps
}

// Sort orders the problems by file and position, and drops repeats.
func (ps *Problems) Sort() {
	slices.SortFunc(*ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line),
			cmp.Compare(a.Column, b.Column), cmp.Compare(a.Message, b.Message))
	})
	*ps = slices.Compact(*ps)
}
