package jsonc_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"thingward/wot/jsonc"
)

func TestFilesAsPeopleSaveThemReadTheSame(t *testing.T) {
	want := map[string]any{"a": []any{1.0, "//"}}
	for _, text := range []string{
		`{"a":[1,"//"]}`, "\uFEFF{\r\n\"a\": [1, \"//\",],\r\n}\r\n", `/* " */ {"a":[1,"//"]} // last`,
		"{\n// note\r\"a\":[1,\"//\"]\n}", "// note\r{\r\"a\":[1,\"//\"]\r}\r",
		"// " + strings.Repeat("[", 99) + "\n" + `{"a":[1,"//"]}`,
	} {
		if got, _, problems := jsonc.Parse("f", []byte(text)); problems != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, %v", text, got, problems)
		}
	}
}

func TestBadFilesNameThePlaceAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"{\n \"é\": 1 \"b\": 2}":             "f:2:9: not valid JSON: invalid character",
		"{\"a\": 1,\n\"a\": 2}":              `f:2:1: duplicate key "a"`,
		`{"token": hunter2}`:                 "f:1:11: not valid JSON: expected a number",
		`{"path": "C:\hunter2"}`:             "f:1:10: not valid JSON: this string",
		`{"a": [`:                            "f:1:8: not valid JSON: the file ends too soon",
		"[\"\xe9\"]":                         "f:1:2: this string is not valid UTF-8",
		"[1e999]":                            "f:1:2: the number is too large",
		"\xff\xfe{\x00}\x00":                 "f:1:1: the file is saved as UTF-16",
		"\x00{\x00}":                         "f:1:1: the file is saved as UTF-16",
		" \n":                                "f:1:1: the file is empty",
		strings.Repeat("[", jsonc.MaxSize):   "f:1:65: nested more than 64 deep",
		strings.Repeat(" ", jsonc.MaxSize+1): "f:1:1: the file is larger than 4 MiB",
	} {
		_, _, problems := jsonc.Parse("f", []byte(text))
		if got := problems.Error(); !strings.HasPrefix(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%.40q: got %q, want %q", text, got, want)
		}
	}
}

func TestValuesAreBounded(t *testing.T) {
	list := func(values int) []byte { return []byte(`["a,b"` + strings.Repeat(",0", values-2) + "]") }
	if _, _, problems := jsonc.Parse("f", list(jsonc.MaxValues)); problems != nil {
		t.Error(problems)
	}
	if _, _, problems := jsonc.Parse("f", list(jsonc.MaxValues+1)); !strings.Contains(problems.Error(), "more than 250000 values") {
		t.Errorf("got %v", problems)
	}
}

func TestManyProblemsEndAListAndTheSearchForHints(t *testing.T) {
	var rates []rate
	_, problems := jsonc.Decode("f", []byte("["+strings.Repeat("0,", 5000)+"0]"), &rates)
	if len(problems) != 101 || len(rates) != 100 || !strings.Contains(problems[100].Message, "the rest of this list") {
		t.Fatalf("got %d problems and %d items", len(problems), len(rates))
	}
	known := slices.Values([]string{"limits"})
	if problems[:99].Suggest("limit", known) == "" || problems.Suggest("limit", known) != "" {
		t.Error("only the first problems should get a hint")
	}
}

func TestAFileCutAtTheLimitNeverComesToFit(t *testing.T) {
	for _, start := range []string{"\uFEFF{}", "{}\r\n"} {
		data := []byte((start + strings.Repeat(" ", jsonc.MaxSize))[:jsonc.MaxSize+1])
		_, _, problems := jsonc.Parse("f", data)
		if _, err := jsonc.Text(data); err == nil || !strings.Contains(problems.Error(), "larger than 4 MiB") {
			t.Errorf("%q: got %v and %v", start, problems, err)
		}
	}
}

func TestTextIsWholeOrRefused(t *testing.T) {
	for data, want := range map[string]string{
		"":                      "",
		" \n":                   " \n",
		"\uFEFF# °C\ra\r\nb\n":  "# °C\na\nb\n",
		"a\n# \x00\nb":          "line 2 holds a NUL byte, so the file is damaged or is no text",
		"a\r\nb\r25 \xb0C":      "line 3 is not valid UTF-8; save the file as UTF-8",
		"\x00a\x00=\x001\x00\n": "the file is saved as UTF-16; save it as UTF-8",
	} {
		got, err := jsonc.Text([]byte(data))
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != want {
			t.Errorf("%q: got %q, want %q", data, got, want)
		}
	}
}

func TestPlacesLocateAtTheNearestAncestor(t *testing.T) {
	_, root, _ := jsonc.Parse("f", []byte("\uFEFF{\r\n  \"a\": [1, {\"b\": 2}]}"))
	for want, place := range map[string]jsonc.Place{
		"f:1:1": root.At("x", "a"), "f:2:3": root.At("a", 7), "f:2:13": root.At("a").At(1, "b"), "": jsonc.Place{}.At("a"),
	} {
		if got := place.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

type rate struct {
	Calls uint8         `json:"calls" required:"true" doc:"How many."`
	Per   jsonc.Seconds `json:"per"`
	Place jsonc.Place   `json:"-"`
}

type guards struct {
	Rate map[string]*rate `json:"rate"`
}

type shout string

func (s *shout) UnmarshalJSONC(value any, at jsonc.Place) jsonc.Problems {
	var text string
	problems := jsonc.DecodeValue(value, at, &text)
	*s = shout(strings.ToUpper(text))
	return problems
}

func (shout) JSONSchema() map[string]any { return map[string]any{"type": "string"} }

type config struct {
	guards
	Open  bool          `json:"open"`
	Wait  jsonc.Seconds `json:"wait" zero:"ok"`
	Names []shout       `json:"names"`
	Args  any           `json:"args"`
	Inner *config       `json:"inner"`
}

const goodConfig = `{"$schema":"x","rate":{"go":{"calls":2,"per":0.5}},"wait":0,"names":["a"],"args":[null],"inner":{}}`

func TestDecodeFillsAStruct(t *testing.T) {
	got := config{Open: true, Wait: 1}
	if _, problems := jsonc.Decode("f", []byte(goodConfig), &got); problems != nil {
		t.Fatal(problems)
	}
	r := got.Rate["go"]
	if r.Calls != 2 || r.Per.Duration() != time.Second/2 || r.Place.String() != "f:1:24" ||
		!got.Open || got.Wait != 0 || got.Names[0] != "A" || !reflect.DeepEqual(got.Args, []any{nil}) || got.Inner == nil {
		t.Errorf("got %+v with %+v", got, r)
	}
}

func TestGuarantee2EveryMistakeInAFileIsReported(t *testing.T) {
	_, problems := jsonc.Decode("f", []byte(`{
"Open": true, "open": "false",
"rate": {"a": {"per": 0}, "b": {"calls": 256}, "c": {"calls": 1.5}, "d": null},
"names": [1], "wait": 1e18, "inner": {"$schema": "x", "rat": {}}}`), new(config))
	const want = `f:2:1: unknown key "Open"; did you mean "open"?
f:2:15: "open" must be a boolean, not a string
f:3:10: "calls" is missing
f:3:16: "per" must be a positive number of seconds, not 0
f:3:33: "calls" is out of range: 256
f:3:54: "calls" must be a whole number, not 1.5
f:3:69: "d" must be an object, not null
f:4:11: each entry of "names" must be a string, not a number
f:4:15: "wait" must be at most 100 years, in seconds
f:4:39: unknown key "$schema"
f:4:55: unknown key "rat"; did you mean "rate"?`
	if got := problems.Error(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestSchemaOfAgreesWithDecode(t *testing.T) {
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("urn:config", jsonc.SchemaOf(config{})); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("urn:config")
	for _, text := range []string{goodConfig, `{"opne":true}`, `{"open":1}`, `{"names":[1]}`, `{"wait":-1}`, `{"rate":{"a":{}}}`, `{"rate":{"a":{"calls":1,"per":0}}}`} {
		value, root, _ := jsonc.Parse("f", []byte(text))
		if err, problems := schema.Validate(value), jsonc.DecodeValue(value, root, new(config)); (err == nil) != (problems == nil) {
			t.Errorf("%s: the schema says %v, and Decode %v", text, err, problems)
		}
	}
}

func FuzzCommentsChangeNothing(f *testing.F) {
	f.Add(goodConfig)
	f.Add(`{"a":[1,/*[*/],"a":"\""} //`)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = jsonc.Decode("f", []byte(text), new(config))
		if plain, err := jsonc.ParseStrict([]byte(text)); err == nil {
			if got, _, problems := jsonc.Parse("f", []byte("/**/"+text)); problems != nil || !reflect.DeepEqual(got, plain) {
				t.Errorf("%q: got %v, %v", text, got, problems)
			}
		}
	})
}

func FuzzSharingChangesNothing(f *testing.F) {
	for _, seed := range []string{
		` {"a": [1, -0, 9007199254740993, "\u00e9\"", {}, [], null], "\u0062\\": {"a": true}, "c": {"a": true}} `,
		`{"a": 1, "\u0061": 2}`, `[1e999]`, `"\ud800"`, `[1,]`, `[] []`, ` 7 `, ` "a" `, "[\n{ }\t,false\r]",
	} {
		f.Add([]byte(seed))
	}
	var sharer jsonc.Sharer
	f.Fuzz(func(t *testing.T, data []byte) {
		want, _, wantProblems := jsonc.Parse("f", data)
		for range 2 {
			if got, _, problems := sharer.Parse("f", data); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(problems, wantProblems) {
				t.Fatalf("got %#v, %v; want %#v, %v", got, problems, want, wantProblems)
			}
		}
	})
}
