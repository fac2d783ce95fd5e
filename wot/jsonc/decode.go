package jsonc

import (
	"encoding"
	"fmt"
	"iter"
	"maps"
	"math"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/agext/levenshtein"
)

// An Unmarshaler decodes itself, as "a string or an object" must. It may also
// have a method JSONSchema() map[string]any, for [SchemaOf].
type Unmarshaler interface {
	UnmarshalJSONC(value any, at Place) Problems
}

// Decode parses a file's content and stores it as [DecodeValue] does.
func Decode(file string, data []byte, into any) (Place, Problems) {
	value, root, problems, readable := parse(file, data, ParseStrict)
	if readable {
		problems = append(problems, DecodeValue(value, root, into)...)
		problems.Sort()
	}
	return root, problems
}

// DecodeValue stores value in what into points to, and reports every problem.
// Keys match json tags exactly, an unknown key is a problem, nothing is
// converted, and only an any takes null. Fields that value lacks are left as
// they are. Embedded structs are flattened, a field of type [Place] is set to
// where its struct stands, and the tag required:"true" demands a key.
func DecodeValue(value any, at Place, into any) Problems {
	var d decoder
	d.decode(value, at, reflect.ValueOf(into).Elem(), "")
	d.Sort()
	return d.Problems
}

const schemaKey = "$schema"

type decoder struct{ Problems }

func (d *decoder) decode(value any, at Place, into reflect.Value, tag reflect.StructTag) {
	switch target := into.Addr().Interface().(type) {
	case *Seconds:
		d.seconds(value, at, target, tag.Get("zero") == "ok")
	case Unmarshaler:
		d.Problems = append(d.Problems, target.UnmarshalJSONC(value, at)...)
	case encoding.TextUnmarshaler:
		if text, ok := expect[string](d, value, at); ok {
			if err := target.UnmarshalText([]byte(text)); err != nil {
				d.Add(at, "%s: %v", at.subject(), err)
			}
		}
	case *any:
		*target = value
	default:
		d.byKind(value, at, into, tag)
	}
}

func (d *decoder) byKind(value any, at Place, into reflect.Value, tag reflect.StructTag) {
	switch into.Kind() {
	case reflect.Pointer:
		d.decode(value, at, allocate(into), tag)
	case reflect.Struct:
		if object, ok := expect[map[string]any](d, value, at); ok {
			d.structure(object, at, into)
		}
	case reflect.Map:
		if object, ok := expect[map[string]any](d, value, at); ok {
			d.mapping(object, at, into, tag)
		}
	case reflect.Slice:
		if list, ok := expect[[]any](d, value, at); ok {
			d.list(list, at, into, tag)
		}
	case reflect.String:
		if text, ok := expect[string](d, value, at); ok {
			into.SetString(text)
		}
	case reflect.Bool:
		if truth, ok := expect[bool](d, value, at); ok {
			into.SetBool(truth)
		}
	default:
		d.number(value, at, into)
	}
}

// list gives up on one that is plainly of something else, before it has made room for all.
func (d *decoder) list(items []any, at Place, into reflect.Value, tag reflect.StructTag) {
	into.Set(reflect.MakeSlice(into.Type(), 0, min(len(items), manyProblems)))
	before := len(d.Problems)
	for i, item := range items {
		if len(d.Problems)-before >= manyProblems {
			d.Add(at.At(i), "the rest of this list was not looked at")
			return
		}
		into.Grow(1)
		into.SetLen(i + 1)
		d.decode(item, at.At(i), into.Index(i), tag)
	}
}

// manyProblems is more than anyone reads before they mend the cause and try again.
const manyProblems = 100

// allocate returns what a pointer points to, making that first if need be.
func allocate(pointer reflect.Value) reflect.Value {
	if pointer.IsNil() {
		pointer.Set(reflect.New(pointer.Type().Elem()))
	}
	return pointer.Elem()
}

func expect[T any](d *decoder, value any, at Place) (T, bool) {
	typed, ok := value.(T)
	if !ok {
		d.Add(at, "%s must be %s, not %s", at.subject(), Describe(typed), Describe(value))
	}
	return typed, ok
}

// Describe names the type of a value for a message, such as "a list".
func Describe(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case bool:
		return "a boolean"
	case string:
		return "a string"
	case float64, int64, uint64:
		return "a number"
	case []any:
		return "a list"
	case map[string]any:
		return "an object"
	}
	return "binary data"
}

func (d *decoder) float(value any, at Place) (float64, bool) {
	switch n := value.(type) {
	case int64:
		return float64(n), true
	case uint64:
		return float64(n), true
	}
	return expect[float64](d, value, at)
}

func (d *decoder) number(value any, at Place, into reflect.Value) {
	f, ok := d.float(value, at)
	if !ok {
		return
	}
	digits := fmt.Sprint(value)
	if _, isFloat := value.(float64); isFloat {
		digits = strconv.FormatFloat(f, 'f', -1, 64)
	}
	i, signedErr := strconv.ParseInt(digits, 10, 64)
	u, unsignedErr := strconv.ParseUint(digits, 10, 64)
	switch {
	case into.CanFloat() && !into.OverflowFloat(f):
		into.SetFloat(f)
	case into.CanInt() && signedErr == nil && !into.OverflowInt(i):
		into.SetInt(i)
	case into.CanUint() && unsignedErr == nil && !into.OverflowUint(u):
		into.SetUint(u)
	case f != math.Trunc(f):
		d.Add(at, "%s must be a whole number, not %v", at.subject(), value)
	default:
		d.Add(at, "%s is out of range: %v", at.subject(), value)
	}
}

func (d *decoder) mapping(object map[string]any, at Place, into reflect.Value, tag reflect.StructTag) {
	into.Set(reflect.MakeMapWithSize(into.Type(), len(object)))
	for key, member := range object {
		if key == schemaKey && at.step == nil {
			continue
		}
		element := reflect.New(into.Type().Elem()).Elem()
		d.decode(member, at.At(key), element, tag)
		into.SetMapIndex(reflect.ValueOf(key).Convert(into.Type().Key()), element)
	}
}

func (d *decoder) structure(object map[string]any, at Place, into reflect.Value) {
	layout := layoutOf(into.Type())
	for _, index := range layout.places {
		fieldAt(into, index).Set(reflect.ValueOf(at))
	}
	for key, member := range object {
		if field, known := layout.fields[key]; known {
			d.decode(member, at.At(key), fieldAt(into, field.Index), field.Tag)
		} else if key != schemaKey || at.step != nil {
			d.Add(at.At(key), "unknown key %.60q%s", key, Suggest(key, maps.Keys(layout.fields)))
		}
	}
	for key, field := range layout.fields {
		if _, given := object[key]; !given && required(field) {
			d.Add(at, "%q is missing", key)
		}
	}
}

func required(field reflect.StructField) bool { return field.Tag.Get("required") == "true" }

func fieldAt(structure reflect.Value, index []int) reflect.Value {
	for _, i := range index {
		if structure.Kind() == reflect.Pointer {
			structure = allocate(structure)
		}
		structure = structure.Field(i)
	}
	return structure
}

// A layout is a struct type's fields by key, and where it keeps Places.
type layout struct {
	fields map[string]reflect.StructField
	places [][]int
}

var layouts sync.Map // reflect.Type to *layout

func layoutOf(t reflect.Type) *layout {
	cached, _ := layouts.Load(t)
	l, ok := cached.(*layout)
	if !ok {
		l = &layout{fields: map[string]reflect.StructField{}}
		l.add(t, nil)
		layouts.Store(t, l)
	}
	return l
}

func (l *layout) add(t reflect.Type, outer []int) {
	for field := range t.Fields() {
		field.Index = append(outer[:len(outer):len(outer)], field.Index...)
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		inner := field.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case field.Type == reflect.TypeFor[Place]() && field.IsExported():
			l.places = append(l.places, field.Index)
		case field.Anonymous && key == "" && inner.Kind() == reflect.Struct:
			l.add(inner, field.Index)
		case field.IsExported() && key != "-":
			if key == "" {
				key = field.Name
			}
			if other, taken := l.fields[key]; !taken || len(field.Index) < len(other.Index) {
				l.fields[key] = field
			}
		}
	}
}

// Seconds is a duration that files give as a positive number of seconds. The
// tag zero:"ok" on its field admits 0 too.
type Seconds time.Duration

// Duration returns s as the time package has it.
func (s Seconds) Duration() time.Duration { return time.Duration(s) }

// MarshalJSON gives the number of seconds.
func (s Seconds) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, s.Duration().Seconds(), 'f', -1, 64), nil
}

// UnmarshalJSON undoes MarshalJSON.
func (s *Seconds) UnmarshalJSON(data []byte) error {
	value, err := ParseStrict(data)
	if err != nil {
		return err
	}
	var d decoder
	d.seconds(value, Place{}.At("duration"), s, true)
	return d.Err()
}

// maxSeconds is 100 years, so that the sum of two durations cannot overflow.
const maxSeconds = 100 * 365 * 24 * 3600

func (d *decoder) seconds(value any, at Place, into *Seconds, zeroOK bool) {
	seconds, ok := d.float(value, at)
	switch {
	case !ok:
	case seconds < 0 && zeroOK:
		d.Add(at, "%s must be 0 or more seconds, not %v", at.subject(), value)
	case seconds <= 0 && !zeroOK:
		d.Add(at, "%s must be a positive number of seconds, not %v", at.subject(), value)
	case seconds > maxSeconds:
		d.Add(at, "%s must be at most 100 years, in seconds", at.subject())
	case seconds == 0:
		*into = 0
	default:
		// Never round down to zero, which often means "no limit".
		*into = max(1, Seconds(math.Round(seconds*float64(time.Second))))
	}
}

// Suggest is the function [Suggest] until there are many problems. Use it where the known
// words grow with the configuration, since each search goes through them all.
func (ps Problems) Suggest(word string, known iter.Seq[string]) string {
	if len(ps) >= manyProblems {
		return ""
	}
	return Suggest(word, known)
}

// Suggest returns `; did you mean "x"?` for the known word that is nearest to
// word, or "" if none is near.
func Suggest(word string, known iter.Seq[string]) string {
	const longestWord = 128
	if len(word) > longestWord {
		return ""
	}
	lower, length := strings.ToLower(word), utf8.RuneCountInString(word)
	// Swapped letters cost two edits.
	best, nearest := "", min(max(2, length/4), length/2)
	for candidate := range known {
		if candidate == word || max(len(candidate)-len(word), len(word)-len(candidate)) > nearest*utf8.UTFMax {
			continue
		}
		distance := levenshtein.Distance(lower, strings.ToLower(candidate), nil)
		if distance < nearest || distance == nearest && (best == "" || candidate < best) {
			best, nearest = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
