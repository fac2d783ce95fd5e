package config

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"thingward/daemon/daemontest"
	"thingward/drivers/sim"
	"thingward/wot"
)

func load(t testing.TB, path string) (*Loaded, *Inputs, Problems) {
	twins := sim.New()
	return Load(t.Context(), Options{Path: path, Bindings: func(string) wot.Binding { return twins }})
}

func TestEveryProblemIsReportedAtOnceWithItsPlace(t *testing.T) {
	site := daemontest.NewSite(t)
	site.Write("thingward.json", `{
"fleet": "things", "safety": ["safety", "gone.json"],
"handlers": {}, "People": [],
"listen": "0.0.0.0:8470", "record": {"max_mib": 0},
"clients": [{"name": "a", "may": ["rover__bep"], "token_env": "AGENT_TOKEN", "user": "0"},
 {"name": "b", "token_env": "AGENT_TOKEN", "user": "root"},
 {"name": "c", "token_env": "s3cret-pasted-here"}]}`)
	site.Write("safety/more.json", `{"stations": {}, "limit": {}}`)
	_, _, problems := load(t, site.Path)
	got := strings.Split(strings.ReplaceAll(problems.Error(), site.Folder+"/", ""), "\n")
	want := []string{
		`safety/more.json:1:18: unknown key "limit"; did you mean "limits"?`,
		`thingward.json:2:41: cannot read gone.json: no such file`,
		`thingward.json:3:1: Python handlers cannot be loaded`,
		`thingward.json:3:17: unknown key "People"; did you mean "people"?`,
		`thingward.json:4:1: listening beyond loopback needs "listen_tls"`,
		`thingward.json:4:38: max_mib must be at least`,
		`thingward.json:6:16: a and b have the same token`,
		`thingward.json:6:44: a and b are the same Unix user`,
		`thingward.json:7:16: token_env must name an environment variable`,
		`thingward.json:5:35: there is no action or writable property "rover__bep"; did you mean "rover__beep"?`,
	}
	if len(got) != len(want) || strings.Contains(problems.Error(), "s3cret") {
		t.Fatalf("got:\n%s", strings.Join(got, "\n"))
	}
	for i := range want {
		if !strings.HasPrefix(got[i], want[i]) {
			t.Errorf("got  %s\nwant %s", got[i], want[i])
		}
	}
}

func TestFileAsPeopleSaveItLoadsTheSame(t *testing.T) {
	site := daemontest.NewSite(t)
	site.Write("thingward.json", "\ufeff// note\r\n{\"$schema\": \"x\", \"fleet\": \"things\",\r\n\"safety\": [\"safety\", \"./safety/limits.json\",],}\r\n")
	site.Write("safety/.#limits.json", "an editor's lock")
	site.Write("safety/limits.json~", "a backup")
	loaded, _, problems := load(t, site.Path)
	if problems != nil || len(loaded.Things) != 1 || len(loaded.guarding) != 2 || loaded.Address != defaultListen {
		t.Fatalf("got %+v, %v", loaded, problems)
	}
}

func TestAGuardOrRuleThatWouldBePassedOverIsAProblem(t *testing.T) {
	for name, want := range map[string]string{
		"safety/arm.json.txt": "safety/arm.json.txt would not be read", "safety/Arm.YAML": "safety/Arm.YAML would not be read",
		"rules/halt.json5": "rules/halt.json5 would not be read", "safety/cell/arm.json": "safety/cell would not be read",
		"safety/arm":       "safety/arm would not be read",
		"safety/notes.txt": "", "safety/arm.json.bak": "", "safety/.arm.yaml": "", "safety/.git/a.json": "",
		"safety/listed/arm.json": "", "things/notes.yaml": "",
	} {
		site := daemontest.NewSite(t)
		site.Write("thingward.json", `{"fleet": "things", "safety": ["safety", "safety/listed"], "rules": "rules"}`)
		site.Write("safety/listed/README", "")
		site.Write("rules/README", "")
		site.Write(name, "{}")
		_, inputs, problems := load(t, site.Path)
		if got := problems.Error(); !strings.Contains(got, want) || want == "" && got != "" || inputs.Changed() {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
		if site.Must(os.Remove(filepath.Join(site.Folder, name))); want != "" && !inputs.Changed() {
			t.Errorf("%s: its removal is not noticed", name)
		}
	}
}

func TestUnsetTokenLetsNobodyIn(t *testing.T) {
	site := daemontest.NewSite(t)
	t.Setenv("AGENT_TOKEN", "")
	loaded, _, problems := load(t, site.Path)
	if problems != nil || len(loaded.Roster.Tokens) != 1 || !strings.Contains(loaded.Advice().Error(), "lets nobody in as agent") {
		t.Fatalf("got %+v, %v", loaded, problems)
	}
}

func TestStateFolderIsFoundInABrokenFile(t *testing.T) {
	site := daemontest.NewSite(t)
	site.Write("kept/lock", "")
	site.Write("on/lock", "")
	for text, want := range map[string]string{
		`{"state": "kept", "fleet": 7, "bogus": 1}`:                           "kept",
		`{"state": "kept", "fleet": [`:                                        "kept",
		"{// \"state\": \"on\",\n /* \"state\": \"on\" */ \"state\":\"kept\"": "kept",
		`{"a": "http://x/{", "b": {"state": "on"} "state": "kept"}`:           "kept",
		`{"a": {"b": 1, "state": "k\u0065pt"}`:                                "kept",
		`{"fleet": [`:                                                         "state",
		"":                                                                    "state",
	} {
		site.Write("thingward.json", text)
		if got := StateFolder(site.Path); got != filepath.Join(site.Folder, want) {
			t.Errorf("%s gave %s, want %s", text, got, want)
		}
	}
}

func TestPublishedSchemasAreCurrentAndFitRealFiles(t *testing.T) {
	samples := map[string]string{
		"config": daemontest.Config, "safety": daemontest.Limits,
		"agent": `{"name": "bot", "may": ["rover__beep"], "budget": {"calls": 5}}`, "rule": `{"name": "r", "event": "rover__bump", "calls": "rover__beep"}`,
	}
	for _, kind := range Kinds() {
		want, _ := Schema(kind)
		if got, _ := os.ReadFile("../../docs/schemas/" + kind + ".schema.json"); !bytes.Equal(got, want) {
			t.Fatalf("run: go run ./cmd/thingward schema %[1]s > docs/schemas/%[1]s.schema.json", kind)
		}
		schema, err := jsonschema.NewCompiler().Compile("../../docs/schemas/" + kind + ".schema.json")
		if err != nil {
			t.Fatal(err)
		}
		var sample map[string]any
		if err := json.Unmarshal([]byte(samples[kind]), &sample); err != nil || schema.Validate(sample) != nil {
			t.Errorf("the %s schema refuses a good file: %v, %v", kind, err, schema.Validate(sample))
		}
		if sample["aprove"] = true; schema.Validate(sample) == nil {
			t.Errorf("the %s schema takes an unknown key", kind)
		}
	}
}

func TestShortTokenIsRefusedWhereASocketUnitExposesTheDaemon(t *testing.T) {
	site, twins := daemontest.NewSite(t), sim.New()
	t.Setenv("AGENT_TOKEN", "short")
	for _, exposed := range []bool{false, true} {
		_, _, problems := Load(t.Context(), Options{Path: site.Path, Exposed: exposed, Bindings: func(string) wot.Binding { return twins }})
		if strings.Contains(problems.Error(), "at least 16 characters") != exposed {
			t.Errorf("exposed %v: got %v", exposed, problems)
		}
	}
}
