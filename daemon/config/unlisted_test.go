package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"thingward/daemon/daemontest"
)

func TestAGuardThatWasWrittenAndNotListedIsAProblem(t *testing.T) {
	const rate = `{"rate": {"rover__beep": {"calls": 1, "per": 1}}}`
	for _, c := range []struct{ name, content, listed, want string }{
		{"safety.json", rate, `{}`, `safety.json:1:11: rover__beep would run without this "rate"`},
		{"safety/base.json", rate, `{}`, `safety/base.json:1:11: rover__beep would run without this "rate"`},
		{"safety/another-site.json", rate, rate, ""},
		{"safety/another-site.json", strings.ReplaceAll(rate, "rover", "crane"), `{}`, ""},
		{"safety/broken.json", "{", `{}`, ""},
	} {
		site := daemontest.NewSite(t)
		site.Must(os.RemoveAll(filepath.Join(site.Folder, "safety")))
		site.Write("thingward.json", `{"fleet": "things", "safety": "listed.json"}`)
		site.Write("listed.json", c.listed)
		site.Write(c.name, c.content)
		_, inputs, problems := load(t, site.Path)
		if got := problems.Error(); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
		if site.Must(os.Remove(filepath.Join(site.Folder, c.name))); inputs.Changed() != (c.want != "") {
			t.Errorf("%s: its removal is a change: %v", c.name, inputs.Changed())
		}
	}
}

func TestRulesThatAreNotListedGetAdvice(t *testing.T) {
	site := daemontest.NewSite(t)
	site.Write("rules.json", "[]")
	if loaded, _, problems := load(t, site.Path); problems != nil || !strings.Contains(loaded.Advice().Error(), "rules.json: this is not read") {
		t.Fatalf("got %+v, %v", loaded, problems)
	}
}

func TestAValueOfTheWrongTypeCausesNoProblemWithoutAPlace(t *testing.T) {
	site := daemontest.NewSite(t)
	site.Write("safety/more.json", `{"stations": {"panel": {"person": "alice", "yes": "rover__bump"}}}`)
	if _, _, problems := load(t, site.Path); len(problems) != 1 || !strings.Contains(problems.Error(), `"yes" must be an object`) {
		t.Fatalf("got %v", problems)
	}
}
