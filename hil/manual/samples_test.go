package manual

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"thingward/hil/rig"
	"thingward/wot/jsonc"
)

var (
	// A comment that names a file begins another sample in the same block.
	nextFile = regexp.MustCompile(`(?m)^// \S+\.json\b`)
	hereFile = regexp.MustCompile(`(?s)\.json\b[^\n]*<<'END'\n(.*?)\nEND\n`)
	// bareMembers matches an excerpt that lacks the braces around it.
	bareMembers = regexp.MustCompile(`^(?:\s*//.*)*\s*"`)
)

// samples gives the page's JSON blocks, and the JSON files of its shell blocks that are not run here.
func (p page) samples() (samples []passage) {
	for _, block := range p.blocks {
		add := func(from, to int) {
			if text := block.text[from:to]; text != "" {
				samples = append(samples, passage{p.name, block.line + strings.Count(block.text[:from], "\n"), block.language, text})
			}
		}
		if !strings.HasPrefix(block.language, "json") {
			for _, match := range hereFile.FindAllStringSubmatchIndex(block.text, -1) {
				if slices.ContainsFunc(commandsIn(block), isExcused) {
					add(match[2], match[3])
				}
			}
			continue
		}
		from := 0
		for _, match := range nextFile.FindAllStringIndex(block.text, -1) {
			add(from, match[0])
			from = match[0]
		}
		add(from, len(block.text))
	}
	return samples
}

// A kind of sample is known by any one of some keys, and the first that matches counts.
type kind struct {
	keys  string
	check func(t *testing.T, sample string)
}

var kinds = []kind{
	{"@context", loadsAsTD(`{%s}`)},
	{"broker fleet", func(t *testing.T, sample string) {
		if strings.Contains(sample, `"broker"`) || strings.Contains(sample, "://") { // To load it would be to reach for that host.
			fitsSchema("config", `{"fleet": [], %s}`)(t, sample)
		} else {
			loadsAs("thingward.json", `{%s}`)(t, sample)
		}
	}},
	{"clients models spaces host", fitsSchema("config", `{"fleet": [], %s}`)},
	{"source", fitsSchema("config", `{"fleet": [{%s}]}`)},
	{"event schedule", loadsAs("rules/sample.json", `{%s}`)},
	{"steps", passesAsScenario},
	{"team instructions program", loadsAs("agents/sample.json", `{%s}`)},
	{"model questions", fitsSchema("agent", `{"name": "sample", %s}`)},
	{"name", loadsAs("thingward.json", `{"fleet": "things", "people": [{"name": "alice"}], "clients": [{%s}]}`)},
	{"approve", loadsBesideAStation},
	{"limits rate total require stop lease stations stop_buttons", loadsAs("safety.json", `{%s}`)},
	{"select", fitsSchema("safety", `{"stations": {"panel": {"person": "alice", %s}}}`)},
	{"base actions events", loadsAsTD(`{` + tdHeading + `%s}`)},
	{"forms", loadsAsTD(`{` + tdHeading + `"actions": {"act": {%s}}}`)},
	{"href", func(t *testing.T, sample string) {
		if !strings.Contains(sample, `"status"`) { // That is a reply.
			loadsAsTD(`{`+tdHeading+`"properties": {"value": {"forms": [{%s}]}}}`)(t, sample)
		}
	}},
	{"anyOf properties", func(t *testing.T, sample string) {
		if strings.Contains(sample, `"forms"`) {
			loadsAsTD(`{`+tdHeading+`%s}`)(t, sample)
		} else {
			loadsAs("safety.json", `{"limits": {"rover__drive": {%s}}}`)(t, sample)
		}
	}},
	{"calls", func(t *testing.T, sample string) {
		if strings.HasPrefix(sample, "[") { // One by itself is a program's answer.
			loadsAs("replies.json", `%s`)(t, sample)
		}
	}},
	// Messages, and other programs' settings, need only parse.
	{"action outcome mcpServers", func(*testing.T, string) {}},
}

const tdHeading = `"@context": "https://www.w3.org/2022/wot/td/v1.1", "title": "Sample",
	"securityDefinitions": {"none": {"scheme": "nosec"}}, "security": "none", `

// within puts a sample's members, or a list as it is, in a layout's %s. The sample's
// keys replace those of the layout's own object.
func within(t *testing.T, layout, sample string) string {
	if strings.HasPrefix(sample, "{") {
		sample = sample[1 : len(sample)-1]
	}
	var value any
	rig.Must(t, json.Unmarshal(fmt.Appendf(nil, layout, sample), &value))
	text, err := json.Marshal(value)
	rig.Must(t, err)
	return string(text)
}

func loadsAs(file, layout string) func(*testing.T, string) {
	return func(t *testing.T, sample string) {
		site := rig.NewSite(t, stage())
		if site.Write(file, within(t, layout, sample)); file == "thingward.json" {
			site.Write("safety.json", "{}") // The sample may not list it.
		}
		site.Expect(0, "check")
	}
}

func loadsBesideAStation(t *testing.T, sample string) {
	loadsAs("safety.json", `{"stations": {"panel": {"person": "alice", "yes": {"event": "panel__knob"}}}, %s}`)(t, sample)
}

// loadsAsTD grants all of a Thing, since only then does a driver judge its forms. None is opened.
func loadsAsTD(layout string) func(*testing.T, string) {
	return func(t *testing.T, sample string) {
		td := within(t, layout, sample)
		if strings.Contains(sample, `"href":"/`) {
			td = within(t, `{"base": "http://127.0.0.1/", %s}`, td)
		}
		var has struct {
			Properties, Events, Actions map[string]any
		}
		rig.Must(t, json.Unmarshal([]byte(td), &has))
		grants := map[string][]string{"reads": {}, "may": {}}
		for _, readable := range []map[string]any{has.Properties, has.Events} {
			for name := range readable {
				grants["reads"] = append(grants["reads"], "sample__"+name)
			}
		}
		for name := range has.Actions {
			grants["may"] = append(grants["may"], "sample__"+name)
		}
		granted, err := json.Marshal(grants)
		rig.Must(t, err)
		main := within(t, `{"fleet": {"source": "td.json", "name": "sample"}, "clients": [{"name": "assistant", %s}]}`, string(granted))
		rig.NewSite(t, map[string]string{"thingward.json": main, "td.json": td}).Expect(0, "check")
	}
}

func passesAsScenario(t *testing.T, sample string) {
	site := rig.NewSite(t, stage())
	site.Write("scenarios/sample.json", sample)
	site.Expect(0, "test")
}

// fitsSchema is for an excerpt, which names files and callers that only its reader has.
func fitsSchema(kind, layout string) func(*testing.T, string) {
	return func(t *testing.T, sample string) {
		schema, err := jsonschema.NewCompiler().Compile(schemaPath(kind))
		rig.Must(t, err)
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(within(t, layout, sample)))
		rig.Must(t, err)
		rig.Must(t, schema.Validate(value))
	}
}

func checkSample(t *testing.T, sample passage) {
	text := sample.text
	if bareMembers.MatchString(text) {
		text = "{" + text + "\n}"
	}
	value, _, problems := jsonc.Parse("sample", []byte(text))
	rig.Must(t, problems.Err())
	if sample.language == "json" && !json.Valid([]byte(text)) {
		t.Error("it has a comment or a trailing comma, so mark it as jsonc")
	}
	plain, err := json.Marshal(value)
	rig.Must(t, err)
	if list, _ := value.([]any); len(list) > 0 {
		value = list[0]
	}
	members, _ := value.(map[string]any)
	i := slices.IndexFunc(kinds, func(k kind) bool {
		return slices.ContainsFunc(strings.Fields(k.keys), func(key string) bool { return members[key] != nil })
	})
	if i < 0 {
		t.Fatal("this sample is of no known kind: mend its keys, or add a row to kinds")
	}
	kinds[i].check(t, string(plain))
}

func TestEveryJSONSampleLoadsAsItsKind(t *testing.T) {
	t.Parallel()
	for _, p := range manual(t) {
		for _, sample := range p.samples() {
			t.Run(sample.String(), func(t *testing.T) {
				t.Parallel()
				checkSample(t, sample)
			})
		}
	}
}
