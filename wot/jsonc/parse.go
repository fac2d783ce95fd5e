// Package jsonc reads JSON as people write it, with comments, trailing commas,
// a byte order mark and CRLF, and says where in the file each problem is.
//
// A value is nil, bool, string, float64, []any or map[string]any. Only an
// integer beyond ±2^53 is an int64 or uint64, so that none is rounded. Messages
// quote keys but never text values, which may be secrets in the wrong place.
package jsonc

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"encoding/json/jsontext"
	"github.com/tailscale/hujson"
)

// Stated limits.
const (
	MaxSize    = 4 << 20
	MaxNesting = 64
	// MaxValues bounds memory: to locate a problem takes some 400 bytes for each.
	MaxValues = 250_000
)

// Parse reads a file's content. If there are problems the value is nil or
// incomplete. Places keep data, so the caller must not change it afterwards.
func Parse(file string, data []byte) (value any, root Place, problems Problems) {
	value, root, problems, _ = parse(file, data, ParseStrict)
	return value, root, problems
}

// parse tries the text as plain JSON first, with parsePlain.
func parse(file string, data []byte, parsePlain func([]byte) (any, error)) (value any, root Place, problems Problems, readable bool) {
	d := &document{file: file, text: Plain(data)}
	root = Place{document: d}
	cause := unreadable(d.text)
	if cause == "" && len(bytes.TrimSpace(d.text)) == 0 {
		cause = "the file is empty"
	}
	if cause != "" {
		d.text = nil
		return nil, root, Problems{root.Problem("%s", cause)}, false
	}
	if offset, err := pastLimit(d.text); err != nil {
		problem := d.cursor().problem(offset, "%v", err)
		d.text = nil
		return nil, root, Problems{problem}, false
	}
	// Most files are plain JSON, which needs no syntax tree.
	if value, err := parsePlain(d.text); err == nil {
		return value, root, nil, true
	}
	tree, problems := d.syntaxTree()
	if problems != nil {
		return nil, root, problems, false
	}
	c := converter{cursor: d.cursor()}
	value = c.value(&tree)
	return value, root, c.problems, true
}

func (d *document) syntaxTree() (hujson.Value, Problems) {
	// hujson wants a newline after a last // comment.
	tree, err := hujson.Parse(append(slices.Clip(d.text), '\n'))
	if err != nil {
		return tree, Problems{d.syntaxProblem(err)}
	}
	return tree, nil
}

// syntaxProblem takes the position out of hujson's error, which offers it only
// as text, with the column in bytes.
func (d *document) syntaxProblem(err error) Problem {
	var line, column, offset int
	if _, scanErr := fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &line, &column); scanErr != nil {
		return d.cursor().problem(0, "not valid JSON")
	}
	for text := range bytes.Lines(d.text) {
		if line--; line == 0 {
			break
		}
		offset += len(text)
	}
	_, cause, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ": ")
	switch {
	case strings.HasPrefix(cause, `invalid literal: "`):
		cause = `this string lacks its closing quote, or holds a tab or a bad escape (write \ as \\)`
	case strings.HasPrefix(cause, "invalid literal"):
		cause = "expected a number, true, false, null, or text in double quotes"
	case strings.HasSuffix(cause, "unexpected EOF"):
		cause = "the file ends too soon: a value, or the end of a string, comment or bracket, is missing"
	}
	return d.cursor().problem(offset+column-1, "not valid JSON: %s", cause)
}

// pastLimit finds the first bracket past MaxNesting, or value past MaxValues.
// hujson recurses without a bound, and would overflow the stack.
func pastLimit(text []byte) (offset int, err error) {
	depth, values := 0, 1
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '[', '{':
			if depth++; depth > MaxNesting {
				return i, errTooDeep
			}
			fallthrough
		case ',':
			if values++; values > MaxValues {
				return i, fmt.Errorf("the file has more than %d values", MaxValues)
			}
		case ']', '}':
			depth--
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '/':
			i += commentLength(text[i:]) - 1
		}
	}
	return 0, nil
}

func commentLength(text []byte) int {
	end := "\n"
	if bytes.HasPrefix(text, []byte("/*")) {
		end = "*/"
	} else if !bytes.HasPrefix(text, []byte("//")) {
		return 1
	}
	_, rest, _ := bytes.Cut(text[2:], []byte(end))
	return len(text) - len(rest)
}

// A converter turns a syntax tree into a value.
type converter struct {
	*cursor
	problems Problems
}

func (c *converter) value(tree *hujson.Value) any {
	switch v := tree.Value.(type) {
	case *hujson.Object:
		object := make(map[string]any, len(v.Members))
		for i := range v.Members {
			member := &v.Members[i]
			name, _ := c.value(&member.Name).(string)
			if _, repeated := object[name]; repeated {
				c.problems = append(c.problems, c.problem(member.Name.StartOffset, "duplicate key %.60q", name))
			}
			object[name] = c.value(&member.Value)
		}
		return object
	case *hujson.Array:
		list := make([]any, len(v.Elements))
		for i := range v.Elements {
			list[i] = c.value(&v.Elements[i])
		}
		return list
	}
	literal, _ := tree.Value.(hujson.Literal)
	value, err := ParseStrict(literal)
	if err == nil {
		return value
	}
	if literal.Kind() == '"' {
		c.problems = append(c.problems, c.problem(tree.StartOffset, "this string is not valid UTF-8; save the file as UTF-8"))
		return literal.String()
	}
	c.problems = append(c.problems, c.problem(tree.StartOffset, "%v", errNotFinite))
	return 0.0
}

func memberName(member *hujson.ObjectMember) string {
	literal, _ := member.Name.Value.(hujson.Literal)
	name, _ := jsontext.AppendUnquote(nil, literal) // The converter reports bad text.
	return string(name)
}
