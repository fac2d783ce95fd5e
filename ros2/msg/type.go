// Package msg reads ROS 2 interface definitions at run time, and turns plain Go values into CDR and back.
//
// A value is what JSON decodes to: map[string]any, []any, string, bool and float64. An integer beyond
// ±2^53, which a float64 would round, is an int64, or a uint64 if it must be. An array of uint8 or byte
// is a []byte. As input, any Go number or slice will do, and so will base64 text for bytes.
package msg

import (
	"fmt"
	"math"
	"strings"
	"sync"
)

// Limits on a type and on one message. They keep a hostile definition from costing more than a real one.
const (
	maxDepth  = 32
	maxFields = 1 << 16 // with nested types written out
	maxBody   = 64 << 20
)

// Type is a message type, compiled. It never changes and is safe for concurrent use.
type Type struct {
	// Name is the full name, such as "geometry_msgs/msg/Twist" or "std_srvs/srv/SetBool_Request".
	Name string

	fields  []field
	minSize int // no body is shorter
	depth   int
	spread  int  // fields, with nested types written out
	stamped bool // Stamp may find something to fill
	hash    func() string

	unsettledWideText bool
}

// Service is the two messages of a service type.
type Service struct {
	Request, Response *Type
}

// Action is the messages of an action type, and the services and the topic type that carry them.
type Action struct {
	Goal, Result, Feedback, FeedbackMessage *Type
	SendGoal, GetResult                     *Service
}

// DDSName is the name on the wire, such as "geometry_msgs::msg::dds_::Twist_".
func (t *Type) DDSName() string {
	last := strings.LastIndexByte(t.Name, '/')
	return strings.ReplaceAll(t.Name[:last], "/", "::") + "::dds_::" + t.Name[last+1:] + "_"
}

// Hash is the RIHS01 type hash that nodes announce from Iron on, with its "RIHS01_" prefix.
func (t *Type) Hash() string { return t.hash() }

// UnsettledWideText reports whether the type holds a wstring and its registry names no release up to
// Kilted. Later ones write a wstring differently over Cyclone DDS, under the same hash, so that
// every field after it would be misread.
func (t *Type) UnsettledWideText() bool { return t.unsettledWideText }

// kind is the type of one element. The numbers are those of type_description_interfaces/msg/FieldType.
type kind uint8

const (
	kindNested  kind = 1
	kindInt8    kind = 2
	kindUint8   kind = 3
	kindInt16   kind = 4
	kindUint16  kind = 5
	kindInt32   kind = 6
	kindUint32  kind = 7
	kindInt64   kind = 8
	kindUint64  kind = 9
	kindFloat32 kind = 10
	kindFloat64 kind = 11
	kindChar    kind = 13 // from IDL only: char in a .msg file is uint8
	kindBool    kind = 15
	kindByte    kind = 16
	kindString  kind = 17
	kindWString kind = 18
)

var kinds = [...]struct {
	name string
	size int // on the wire; for a string, of its length
	zero any
	min  int64
	max  uint64
}{
	kindNested:  {"message", 0, map[string]any{}, 0, 0},
	kindInt8:    {"int8", 1, 0.0, math.MinInt8, math.MaxInt8},
	kindUint8:   {"uint8", 1, 0.0, 0, math.MaxUint8},
	kindInt16:   {"int16", 2, 0.0, math.MinInt16, math.MaxInt16},
	kindUint16:  {"uint16", 2, 0.0, 0, math.MaxUint16},
	kindInt32:   {"int32", 4, 0.0, math.MinInt32, math.MaxInt32},
	kindUint32:  {"uint32", 4, 0.0, 0, math.MaxUint32},
	kindInt64:   {"int64", 8, 0.0, math.MinInt64, math.MaxInt64},
	kindUint64:  {"uint64", 8, 0.0, 0, math.MaxUint64},
	kindFloat32: {"float32", 4, 0.0, 0, 0},
	kindFloat64: {"float64", 8, 0.0, 0, 0},
	kindChar:    {"char", 1, 0.0, 0, math.MaxUint8},
	kindBool:    {"bool", 1, false, 0, 0},
	kindByte:    {"byte", 1, 0.0, 0, math.MaxUint8},
	kindString:  {"string", 4, "", 0, 0},
	kindWString: {"wstring", 4, "", 0, 0},
}

func (k kind) isText() bool  { return k == kindString || k == kindWString }
func (k kind) isOctet() bool { return k == kindUint8 || k == kindByte || k == kindChar }
func (k kind) isFloat() bool { return k == kindFloat32 || k == kindFloat64 }

// shape says how many elements a field has. FieldType adds shapeStep to the kind for each step.
type shape uint8

const (
	single shape = iota
	array
	boundedSequence
	sequence

	shapeStep = 48
)

// field is one step of a type's plan.
type field struct {
	name       string
	kind       kind
	shape      shape
	length     int // of an array; the bound of a bounded sequence
	textBound  int // of a string; 0 for none
	nestedName string
	nested     *Type // set by compile
	fallback   any   // the declared default, or nil
}

// elementSize is the least that one element takes on the wire; never 0.
func (f *field) elementSize() int {
	if f.nested != nil {
		return f.nested.minSize
	}
	return kinds[f.kind].size
}

// checkCount reports whether the field may have n elements.
func (f *field) checkCount(n int) error {
	if f.shape == array && n != f.length {
		return fmt.Errorf("has %d elements, and must have %d", n, f.length)
	}
	if f.shape == boundedSequence && n > f.length {
		return fmt.Errorf("has %d elements, and may have %d at most", n, f.length)
	}
	return nil
}

func (f *field) checkTextLength(n int) error {
	if f.textBound > 0 && n > f.textBound {
		return fmt.Errorf("is %d long, and may be %d at most", n, f.textBound)
	}
	return nil
}

// compile makes the plan for fields whose nested types are resolved.
func compile(name string, fields []field) (*Type, error) {
	t := &Type{Name: name, fields: fields, depth: 1, spread: len(fields), stamped: name == headerType}
	t.hash = sync.OnceValue(t.computeHash)
	var size int64
	for i := range fields {
		f := &fields[i]
		if f.nested != nil {
			t.depth = max(t.depth, f.nested.depth+1)
			t.spread += f.nested.spread
			t.stamped = t.stamped || f.nested.stamped
		}
		switch f.shape {
		case single:
			size += int64(f.elementSize())
		case array:
			size += int64(f.elementSize()) * int64(f.length)
		default:
			size += 4
		}
		if size > maxBody || t.spread > maxFields || t.depth > maxDepth {
			return nil, fmt.Errorf("%s is too large: a type may have %d MiB, %d fields and %d levels",
				name, maxBody>>20, maxFields, maxDepth)
		}
	}
	t.minSize = max(1, int(size)) // a message without fields is one byte
	t.stamped = t.stamped && !startsOnArrival(name)
	return t, nil
}

// fieldError gathers the path to a fault on the way out, so that success pays nothing for it.
type fieldError struct {
	path  string
	cause error
}

func (e *fieldError) Error() string { return strings.TrimPrefix(e.path, ".") + ": " + e.cause.Error() }

func within(step string, err error) error {
	if inner, ok := err.(*fieldError); ok { //nolint:errorlint // it is wrapped only once it leaves the package
		inner.path = step + inner.path
		return inner
	}
	return &fieldError{step, err}
}

func withinElement(i int, err error) error { return within(fmt.Sprintf("[%d]", i), err) }
