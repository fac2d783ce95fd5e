package msg

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Append adds value to dst as a little-endian CDR body, without the encapsulation header. Alignment
// counts from the end of dst. A missing field takes its default, and a nil value is all defaults.
// An unknown member, a wrong type or a number that does not fit is an error that names the field;
// dst then comes back as it was.
func (t *Type) Append(dst []byte, value any) ([]byte, error) {
	if value == nil {
		value = kinds[kindNested].zero
	}
	e := encoder{out: slices.Grow(dst, t.minSize), origin: len(dst)}
	if err := e.message(t, value); err != nil {
		return dst, fmt.Errorf("%s: %w", t.Name, err)
	}
	return e.out, nil
}

type encoder struct {
	out    []byte
	origin int
}

var errTooLarge = fmt.Errorf("the message is larger than %d MiB", maxBody>>20)

// put aligns to size, and writes that many of the low bytes of bits.
func (e *encoder) put(size int, bits uint64) {
	for range (e.origin - len(e.out)) & (size - 1) {
		e.out = append(e.out, 0)
	}
	switch size {
	case 1:
		e.out = append(e.out, byte(bits))
	case 2:
		e.out = binary.LittleEndian.AppendUint16(e.out, uint16(bits))
	case 4:
		e.out = binary.LittleEndian.AppendUint32(e.out, uint32(bits))
	default:
		e.out = binary.LittleEndian.AppendUint64(e.out, bits)
	}
}

func (e *encoder) message(t *Type, value any) error {
	members, ok := value.(map[string]any)
	if !ok {
		return wrongType("an object", value)
	}
	if len(t.fields) == 0 {
		e.put(1, 0)
	}
	known := 0
	for i := range t.fields {
		f := &t.fields[i]
		var err error
		if member, given := members[f.name]; given {
			known++
			err = e.field(f, member)
		} else {
			err = e.missing(f)
		}
		if err != nil {
			return within("."+f.name, err)
		}
	}
	if known < len(members) {
		return unknownMember(t, members)
	}
	return nil
}

func unknownMember(t *Type, members map[string]any) error {
	unknown := maps.Clone(members)
	names := make([]string, len(t.fields))
	for i, f := range t.fields {
		names[i] = f.name
		delete(unknown, f.name)
	}
	return fmt.Errorf("has no field %.80q; its fields are [%s]",
		slices.Min(slices.Collect(maps.Keys(unknown))), strings.Join(names, ", "))
}

func (e *encoder) missing(f *field) error {
	switch {
	case f.fallback != nil:
		return e.field(f, f.fallback)
	case f.shape == single:
		return e.element(f, kinds[f.kind].zero)
	case f.shape == array:
		return e.elements(f, f.length, func(int) any { return kinds[f.kind].zero })
	}
	return e.count(f, 0)
}

func (e *encoder) field(f *field, value any) error {
	if f.shape == single {
		return e.element(f, value)
	}
	if f.kind.isOctet() {
		switch data := value.(type) {
		case []byte:
			return e.octets(f, data)
		case string:
			decoded, err := base64.StdEncoding.DecodeString(data)
			if err != nil {
				return fmt.Errorf("must be base64 or a list of numbers: %w", err)
			}
			return e.octets(f, decoded)
		}
	}
	if list, ok := value.([]any); ok {
		return e.elements(f, len(list), func(i int) any { return list[i] })
	}
	list := reflect.ValueOf(value)
	if list.Kind() != reflect.Slice && list.Kind() != reflect.Array {
		return wrongType("a list", value)
	}
	return e.elements(f, list.Len(), func(i int) any { return list.Index(i).Interface() })
}

// count starts a list of n elements.
func (e *encoder) count(f *field, n int) error {
	if err := f.checkCount(n); err != nil {
		return err
	}
	if n > (maxBody-(len(e.out)-e.origin))/f.elementSize() {
		return errTooLarge
	}
	if f.shape != array {
		e.put(4, uint64(n))
	}
	e.out = slices.Grow(e.out, n*f.elementSize())
	return nil
}

func (e *encoder) octets(f *field, data []byte) error {
	if err := e.count(f, len(data)); err != nil {
		return err
	}
	e.out = append(e.out, data...)
	return nil
}

func (e *encoder) elements(f *field, n int, at func(int) any) error {
	if err := e.count(f, n); err != nil {
		return err
	}
	for i := range n {
		if err := e.element(f, at(i)); err != nil {
			return withinElement(i, err)
		}
	}
	return nil
}

func (e *encoder) element(f *field, value any) (err error) {
	var bits uint64
	switch f.kind {
	case kindNested:
		return e.message(f.nested, value)
	case kindString, kindWString:
		return e.text(f, value)
	case kindFloat32, kindFloat64:
		bits, err = floatBits(f.kind, value)
	case kindBool:
		if on, ok := value.(bool); !ok {
			err = wrongType("true or false", value)
		} else if on {
			bits = 1
		}
	default:
		bits, err = integerBits(f.kind, value)
	}
	e.put(kinds[f.kind].size, bits)
	return err
}

func (e *encoder) text(f *field, value any) error {
	text, ok := value.(string)
	switch {
	case !ok:
		return wrongType("a string", value)
	case len(text) > maxBody-(len(e.out)-e.origin):
		return errTooLarge
	case strings.IndexByte(text, 0) >= 0:
		return errors.New("has a NUL character, at which the receiver would cut it short")
	case !utf8.ValidString(text):
		return errors.New("is not valid UTF-8")
	case f.kind == kindString:
		e.put(4, uint64(len(text)+1))
		e.out = append(append(e.out, text...), 0)
		return f.checkTextLength(len(text))
	}
	units := utf16.Encode([]rune(text))
	e.put(4, uint64(len(units)))
	for _, unit := range units {
		e.put(wideUnitSize, uint64(unit))
	}
	return f.checkTextLength(len(units))
}

// wideUnitSize is what the ROS layers over Fast DDS and, up to Kilted, Cyclone DDS spend on one UTF-16 unit.
const wideUnitSize = 4
