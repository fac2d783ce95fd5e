// Package rawjson takes members out of a JSON object and leaves the rest byte for
// byte, so that the kernel judges what the caller really wrote.
package rawjson

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
)

// Absent reports whether a member was left out, or is null.
func Absent(raw []byte) bool { return raw == nil || string(raw) == "null" }

// Unquote reads a JSON string.
func Unquote(raw []byte) (string, bool) {
	var buf [64]byte
	text, err := jsontext.AppendUnquote(buf[:0], raw)
	return string(text), err == nil
}

// A Field names a member, and a *string, a *[]byte or an [*Object] to put it in.
type Field struct {
	Name string
	Into any
}

// An Object has members of a member picked in the same pass.
type Object struct {
	Fields []Field
	// Problem is set to what [Pick] would say of the member alone, which is no error of the whole.
	Problem *error
}

// Pick takes members out of an object, if there is one, by their exact names. A
// repeat is an error, since two readers could disagree on which counts.
func Pick(data []byte, fields ...Field) error {
	if Absent(data) {
		return nil
	}
	return pickOr(data, fields, nil)
}

// A visitor is given a member that no field names. key and value are untouched parts of the data.
type visitor func(key, value []byte) error

// pickOr is Pick that hands each member it does not know to other, unless that is nil.
func pickOr(data []byte, fields []Field, other visitor) error {
	s := scanners.Get().(*scanner)
	defer scanners.Put(s)
	s.data, s.input, s.broken = data, *bytes.NewBuffer(data), nil
	s.Reset(&s.input, lenient...)
	problem := s.pick(fields, other)
	if problem == nil && len(bytes.TrimSpace(data[s.InputOffset():])) > 0 {
		problem = errNotObject
	}
	return cmp.Or(s.broken, problem)
}

var errNotObject = errors.New("must be one JSON object")

type scanner struct {
	jsontext.Decoder
	input bytes.Buffer
	data  []byte
	// broken is the first error of syntax, after which nothing is read.
	broken error
}

var (
	scanners = sync.Pool{New: func() any { return new(scanner) }}
	// What is wrong inside the arguments is for the kernel to refuse and record.
	lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
)

// pick reads a value to its end, and returns the first thing that is wrong with it as an object.
func (s *scanner) pick(fields []Field, other visitor) (problem error) {
	if s.PeekKind() != '{' {
		s.next()
		return errNotObject
	}
	_, s.broken = s.ReadToken()
	var seen uint
	for s.broken == nil && s.PeekKind() != '}' {
		key := s.next()
		i := indexOf(fields, key)
		if i >= 0 && seen&(1<<i) == 0 {
			seen |= 1 << i
			problem = cmp.Or(problem, s.store(key, fields[i].Into))
			continue
		}
		switch value := s.next(); {
		case problem != nil:
		case i >= 0:
			problem = fmt.Errorf("has %.100s twice", key)
		case other != nil:
			problem = other(key, value)
		}
	}
	if s.broken == nil {
		_, s.broken = s.ReadToken()
	}
	return problem
}

// next returns a name or a value, or nil once the syntax is broken.
func (s *scanner) next() []byte {
	if s.broken != nil {
		return nil
	}
	var value []byte
	if value, s.broken = s.ReadValue(); s.broken != nil {
		return nil
	}
	end := int(s.InputOffset())
	return s.data[end-len(value) : end : end]
}

func indexOf(fields []Field, key []byte) int {
	if key == nil {
		return -1
	}
	name := key[1 : len(key)-1]
	if bytes.IndexByte(name, '\\') >= 0 {
		name, _ = jsontext.AppendUnquote(nil, key) // One that is not valid matches no field.
	}
	return slices.IndexFunc(fields, func(f Field) bool { return f.Name == string(name) })
}

func (s *scanner) store(key []byte, into any) error {
	switch into := into.(type) {
	case *Object:
		if s.PeekKind() == 'n' {
			s.next()
		} else {
			*into.Problem = s.pick(into.Fields, nil)
		}
	case *[]byte:
		*into = s.next()
	case *string:
		value := s.next()
		var ok bool
		if *into, ok = Unquote(value); !ok && !Absent(value) {
			return fmt.Errorf("needs a string for %s", key)
		}
	}
	return nil
}

// AppendMember adds to an object that lacks its closing brace.
func AppendMember(open []byte, key string, value []byte) []byte {
	if open[len(open)-1] != '{' {
		open = append(open, ',')
	}
	return append(append(append(open, key...), ':'), value...)
}

// TakeOut picks fields, and returns an object of the other members if any are allowed.
func TakeOut(arguments []byte, othersAllowed bool, fields ...Field) ([]byte, error) {
	if Absent(arguments) {
		return nil, nil
	}
	rest := append(make([]byte, 0, len(arguments)), '{')
	err := pickOr(arguments, fields, func(key, value []byte) error {
		if !othersAllowed {
			name, _ := Unquote(key)
			return fmt.Errorf("has %.100q, which this tool does not take", name)
		}
		rest = AppendMember(rest, string(key), value)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("the input %w", err)
	}
	return append(rest, '}'), nil
}

// Number reads a JSON number.
func Number(raw []byte) (float64, bool) {
	n, err := strconv.ParseFloat(string(raw), 64)
	return n, err == nil
}
