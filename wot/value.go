package wot

import (
	"cmp"
	"encoding/base64"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"encoding/json/jsontext"

	"thingward/wot/jsonc"
)

// ParseJSON reads exactly one value. It refuses duplicate keys, bad UTF-8,
// numbers that are not finite and nesting past [MaxNesting].
func ParseJSON(data []byte) (any, error) { return jsonc.ParseStrict(data) }

// AppendJSON appends a value as one line of compact JSON with sorted keys, so
// that equal values give equal bytes. A [Blob] is a data: URL and a []byte is
// base64. NaN, the infinities and whatever is not a value are null.
func AppendJSON(dst []byte, value any) []byte {
	switch v := value.(type) {
	case bool:
		return strconv.AppendBool(dst, v)
	case string:
		return appendString(dst, v)
	case float64:
		return appendFloat(dst, v)
	case int64:
		return strconv.AppendInt(dst, v, 10)
	case uint64:
		return strconv.AppendUint(dst, v, 10)
	case []any:
		dst = append(dst, '[')
		for i, item := range v {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = AppendJSON(dst, item)
		}
		return append(dst, ']')
	case map[string]any:
		return appendObject(dst, v)
	case []byte:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v), '"')
	case Blob:
		dst = appendString(dst, "data:"+v.MediaType+";base64,")
		return append(base64.StdEncoding.AppendEncode(dst[:len(dst)-1], v.Data), '"')
	}
	return append(dst, "null"...)
}

// MarshalJSON gives a data: URL.
func (b Blob) MarshalJSON() ([]byte, error) { return AppendJSON(nil, b), nil }

func appendString(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // Bad UTF-8 becomes U+FFFD.
	return dst
}

// maxExactInteger is the magnitude up to which a float64 holds every integer.
const maxExactInteger = 1 << 53

func appendFloat(dst []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case !isFinite(f):
		return append(dst, "null"...)
	case f == 0:
		return append(dst, '0')
	case size > maxExactInteger && size < 1<<64:
		// The shortest digits, padded with zeros, would be another integer.
		return strconv.AppendFloat(dst, f, 'f', 0, 64)
	}
	// Most readings and set points have few decimals. Up to 15 digits, those that give
	// f back are its shortest, and are found several times as fast like this.
	const million = 1e6
	if scaled := math.Round(f * million); math.Abs(scaled) < 1e15 && scaled/million == f {
		if f < 0 {
			dst = append(dst, '-')
		}
		size := uint64(math.Abs(scaled))
		dst = strconv.AppendUint(dst, size/million, 10)
		if size%million != 0 {
			dst = append(dst, '.')
		}
		for rest := size % million; rest != 0; rest = rest * 10 % million {
			dst = append(dst, '0'+byte(rest*10/million))
		}
		return dst
	}
	return jsontext.AppendFloat(dst, f, 64)
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

func appendObject(dst []byte, object map[string]any) []byte {
	names := make([]string, 0, 16)
	for name := range object {
		names = append(names, name)
	}
	slices.Sort(names)
	dst = append(dst, '{')
	for i, name := range names {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = AppendJSON(append(appendString(dst, name), ':'), object[name])
	}
	return append(dst, '}')
}

// Equal reports whether two values are the same. true is not 1, nor is "1".
// Numbers are compared exactly, and NaN equals nothing.
func Equal(a, b any) bool {
	switch x := a.(type) {
	case nil, bool, string:
		if data, ok := b.([]byte); ok {
			return equalBytes(data, a)
		}
		return a == b
	case float64, int64, uint64:
		return isFiniteNumber(a) && isFiniteNumber(b) && compareNumbers(a, b) == 0
	case []any:
		if data, ok := b.([]byte); ok {
			return equalBytes(data, a)
		}
		y, ok := b.([]any)
		return ok && slices.EqualFunc(x, y, Equal)
	case map[string]any:
		y, ok := b.(map[string]any)
		return ok && equalObjects(x, y)
	case []byte:
		return equalBytes(x, b)
	case Blob:
		y, ok := b.(Blob)
		return ok && x.MediaType == y.MediaType && slices.Equal(x.Data, y.Data)
	}
	return false
}

func equalObjects(a, b map[string]any) bool {
	if len(a) != len(b) {
		return false
	}
	for name, member := range a {
		if other, ok := b[name]; !ok || !Equal(member, other) {
			return false
		}
	}
	return true
}

func equalBytes(data []byte, other any) bool {
	switch y := other.(type) {
	case []byte:
		return slices.Equal(data, y)
	case string:
		return base64.StdEncoding.EncodedLen(len(data)) == len(y) && base64.StdEncoding.EncodeToString(data) == y
	case []any:
		return slices.EqualFunc(data, y, func(b byte, item any) bool { return item == float64(b) })
	}
	return false
}

// Number returns a float64, int64 or uint64 as the nearest float64.
func Number(value any) (float64, bool) {
	switch n := value.(type) {
	case float64:
		return n, true
	case int64:
		return float64(n), true
	case uint64:
		return float64(n), true
	}
	return 0, false
}

func isFiniteNumber(value any) bool {
	f, ok := Number(value)
	return ok && isFinite(f)
}

// compareNumbers orders two finite numbers without rounding either.
func compareNumbers(a, b any) int {
	x, _ := Number(a)
	y, _ := Number(b)
	if x != y || math.Abs(x) < maxExactInteger {
		return cmp.Compare(x, y)
	}
	return exactNumber(a).Cmp(exactNumber(b))
}

func exactNumber(number any) *big.Float {
	switch n := number.(type) {
	case int64:
		return new(big.Float).SetInt64(n)
	case uint64:
		return new(big.Float).SetUint64(n)
	}
	f, _ := Number(number)
	return big.NewFloat(f)
}

// Lookup follows member names and list indexes, as in "poses.0.x". The empty
// path is the value itself.
func Lookup(value any, dottedPath string) (any, bool) {
	if dottedPath == "" {
		return value, true
	}
	for step := range strings.SplitSeq(dottedPath, ".") {
		var found bool
		if value, found = lookupStep(value, step); !found {
			return nil, false
		}
	}
	return value, true
}

func lookupStep(value any, step string) (any, bool) {
	switch v := value.(type) {
	case map[string]any:
		member, ok := v[step]
		return member, ok
	case []any:
		if i, ok := listIndex(step); ok && i < len(v) {
			return v[i], true
		}
	case []byte:
		if i, ok := listIndex(step); ok && i < len(v) {
			return float64(v[i]), true
		}
	}
	return nil, false
}

func listIndex(step string) (int, bool) {
	i, err := strconv.ParseUint(step, 10, 31)
	return int(i), err == nil
}
