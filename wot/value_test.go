package wot_test

import (
	"encoding/json"
	"encoding/json/jsontext"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"thingward/wot"
)

func TestGuarantee2AmbiguousJSONIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"speed":9,"speed":0.1}`: `duplicate key "speed"`, `{"a":{"b":1,"\u0062":1}}`: "duplicate key",
		`{"speed":1e999}`: `too large, near "/speed"`, `NaN`: "invalid character", "\"\xff\"": "UTF-8", `"\ud800"`: "surrogate",
		`{} {}`: "more follows", `{`: "ends too soon", ``: "ends too soon", `[1,]`: "invalid character", `{1:1}`: "name",
		strings.Repeat("[", 65) + strings.Repeat("]", 65): "nested more than 64",
	} {
		if value, err := wot.ParseJSON([]byte(text)); value != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, %v; want %q", text, value, err, want)
		}
	}
	valueFrom(t, strings.Repeat("[", wot.MaxNesting)+strings.Repeat("]", wot.MaxNesting))
}

func TestJSONIsCanonical(t *testing.T) {
	for want, value := range map[string]any{
		`{"a":[1,0,"\n"],"b":null}`:              valueFrom(t, ` {"b":null, "a":[1.0,-0,"\u000a"]} `),
		`[9007199254740993,9223372036854775808]`: []any{valueFrom(t, "9007199254740993"), float64(1 << 63)},
		`["AQ==","data:a/b;base64,AQ==",null]`:   []any{[]byte{1}, wot.Blob{MediaType: "a/b", Data: []byte{1}}, math.NaN()},
	} {
		if got := textOf(value); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEqualityIsTyped(t *testing.T) {
	for _, c := range []struct {
		a, b  any
		equal bool
	}{
		{true, 1.0, false}, {"1", 1.0, false}, {nil, map[string]any{}, false}, {math.NaN(), math.NaN(), false},
		{int64(1<<53 + 1), float64(1 << 53), false}, {map[string]any{"a": nil}, map[string]any{"b": nil}, false},
		{uint64(1 << 60), float64(1 << 60), true}, {[]byte{1}, "AQ==", true}, {[]byte{1}, []any{1.0}, true},
	} {
		if wot.Equal(c.a, c.b) != c.equal || wot.Equal(c.b, c.a) != c.equal {
			t.Errorf("%v and %v: want %v", c.a, c.b, c.equal)
		}
	}
}

func TestLookupFollowsMembersAndIndexes(t *testing.T) {
	value := valueFrom(t, `{"a":[{"b":1}]}`)
	for path, want := range map[string]any{"a.0.b": 1.0, "a.1": nil, "a.-1": nil, "A": nil, "a.0.b.c": nil} {
		if got, found := wot.Lookup(value, path); got != want || found != (want != nil) {
			t.Errorf("%s: got %v, %v", path, got, found)
		}
	}
}

func TestTimestampsNeedAZone(t *testing.T) {
	want := time.Date(2026, 10, 13, 8, 0, 25, 5e8, time.UTC)
	for _, text := range []string{`"2026-10-13T08:00:25.5Z"`, `"2026-10-13 10:00:25.5+02:00"`, `"2026-10-13T10:00:25.5+0200"`, `1791878425.5`, `{"sec":1791878425,"nanosec":5e8}`} {
		if got, err := wot.ParseTime(valueFrom(t, text)); err != nil || !got.Equal(want) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{`"2026-10-13T08:00:25"`, `"yesterday"`, `true`, `1.7e12`, `null`, `{"sec":1}`} {
		if got, err := wot.ParseTime(valueFrom(t, text)); err == nil {
			t.Errorf("%s: got %v", text, got)
		}
	}
}

func FuzzWhatIsParsedIsWhatIsSent(f *testing.F) {
	f.Add([]byte(`{"a":[1e19,-0,9007199254740993,1e22,"\u00e9",true,null]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if value, err := wot.ParseJSON(data); err == nil && (!json.Valid(data) || !wot.Equal(value, valueFrom(t, textOf(value)))) {
			t.Errorf("%q became %s", data, textOf(value))
		}
	})
}

func TestNumbersAreWrittenAsTheStandardLibraryWritesThem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200_000 {
		digits := random.Int64N(int64(math.Pow10(1 + random.IntN(15))))
		f := float64((digits+1)*(1-2*random.Int64N(2))) / math.Pow10(random.IntN(10))
		for _, f := range []float64{f, math.Nextafter(f, 0)} {
			if got, want := string(wot.AppendJSON(nil, f)), string(jsontext.AppendFloat(nil, f, 64)); got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
	}
}
