package main

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"thingward/daemon"
	"thingward/daemon/daemontest"
)

const drove, stood = `POST /drive {"speed":1}`, `POST /drive {"speed":0}`

// newSite also makes the site the working directory.
func newSite(t *testing.T) *daemontest.Site {
	site := daemontest.NewSite(t)
	t.Setenv(tokenVariable, "")
	t.Chdir(site.Folder)
	return site
}

func serveInProcess(t *testing.T, options daemon.Options) *daemon.Daemon {
	t.Helper()
	options.Socket = true
	d, err := daemon.Start(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// expect runs a command line, split at spaces, and returns its standard output.
// Each of want must be in that or in standard error.
func expect(t *testing.T, commandLine string, code int, want ...string) string {
	t.Helper()
	var out, errOut strings.Builder
	got := run(t.Context(), strings.Fields(commandLine), strings.NewReader(`{"volume": 2}`), &out, &errOut)
	all := out.String() + errOut.String()
	if got != code {
		t.Fatalf("%s: exit code %d, want %d:\n%s", commandLine, got, code, all)
	}
	for _, text := range want {
		if !strings.Contains(all, text) {
			t.Fatalf("%s: no %q in:\n%s", commandLine, text, all)
		}
	}
	return out.String()
}

func TestStarterWorksAsInitSays(t *testing.T) {
	newSite(t)
	expect(t, "init", 1, "in the way")
	expect(t, "init new", 0, "wrote new/thingward.json")
	t.Chdir("new")
	if out := expect(t, "check", 0); out != "" {
		t.Errorf("a clean check printed %q", out)
	}
	expect(t, "explain assistant", 0, "fan__run", "lease", "thingward.json:")
	expect(t, "explain fan__rnu", 1, `did you mean "fan__run"`)
	expect(t, `call --as assistant fan__run {"speed":90}`, 3, "refused (limit)", "60")
	expect(t, `call --as assistant fan__run {"speed":40}`, 0, "stopped as this command ends")
	expect(t, "read fan__speed", 0, "old")
	expect(t, "things --as assistant", 0, "fan__speed", "read, watch")
	expect(t, "verify", 0, "sound")
	expect(t, "__complete call fan", 0, "fan__run")
}

func TestCallExitCodesTellTheOutcome(t *testing.T) {
	site := newSite(t)
	serveInProcess(t, daemon.Options{Config: site.Path})
	const call = "call --as agent rover__beep "
	expect(t, call+`{"volume":9}`, 3, "refused (limit)")
	expect(t, call+`{"volume":1} --id=`, 2, "--id is empty")
	expect(t, call+`{"volume":9} --dry-run`, 3, "FAIL", "would be refused")
	expect(t, call+`{"volume":1} --dry-run`, 0, "would be allowed")
	expect(t, `call rover__beep {"volume":1}`, 3, "--as")
	expect(t, "call --as agent ..", 3, "refused (grant)")
	for _, wrong := range []string{"call", call + "1 2", call + "--hold 0", "cal", "status --bogus", "token", "log --since never"} {
		expect(t, wrong, 2)
	}
	site.Expect()
	expect(t, call+"-", 0, "confirmed", `"beeped"`)
	expect(t, "call thingward.json --as agent rover__light 4 --json", 0, `"outcome":"confirmed"`)
	expect(t, `call --as agent rover__drive {"speed":1} --hold 2`, 0)
	site.Expect(`POST /beep {"volume":2}`, "PUT /light 4", drove, stood)
	site.Answer("POST /beep", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusConflict) })
	expect(t, call+"-", 4, "failed")
	site.Answer("POST /beep", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	expect(t, call+"-", 5, "unknown")
}

func TestLongActionIsAwaitedQueriedAndCancelled(t *testing.T) {
	site := newSite(t)
	serveInProcess(t, daemon.Options{Config: site.Path})
	expect(t, "call --as agent rover__dock --no-wait", 0, "running as")
	expect(t, "task --as agent rover__dock", 0, "running")
	expect(t, "status", 0, "RUNNING", "rover__dock")
	expect(t, "task --as agent rover__dock --cancel --wait", 0, "cancelled")
	site.Reply("GET /dock/1", `{"status": "completed", "output": "docked"}`)
	expect(t, "call --as agent rover__dock", 0, "completed", `"docked"`)
}

func TestGuarantee7StopFindsEveryDaemonWhateverTheConfiguration(t *testing.T) {
	other := newSite(t)
	site := newSite(t)
	expect(t, "stop", 1, "no daemon is running")
	if _, err := os.Stat("state"); err == nil {
		t.Fatal("stop started a daemon")
	}
	first, second := serveInProcess(t, daemon.Options{Config: site.Path}), serveInProcess(t, daemon.Options{Config: other.Path})
	expect(t, `call --as agent rover__drive {"speed":1}`, 0, "open")
	site.Write("thingward.json", `{"state": "moved", `)
	expect(t, "stop thingward.json --as nobody --reason smoke", 0, "stopped", "rover__drive", "confirmed")
	site.Expect(drove, stood)
	if second.Status().Latch.Set {
		t.Error("a stop with a configuration named reached another daemon")
	}
	expect(t, "status", 0, "STOPPED by owner", "smoke")
	expect(t, "resume --as agent", 1, "refused")
	expect(t, "resume", 0)
	t.Chdir(t.TempDir())
	if out := expect(t, "stop", 0); strings.Count(out, "stopped the daemon") != 2 || !first.Status().Latch.Set || !second.Status().Latch.Set {
		t.Errorf("both daemons must be stopped, once each:\n%s", out)
	}
}

func TestCommandNeverGuessesBetweenDaemons(t *testing.T) {
	site := newSite(t)
	const call = "call --as agent rover__beep -"
	serveInProcess(t, daemon.Options{Config: site.Path, Simulate: true})
	expect(t, call, 0, "simulation")
	expect(t, "log", 0, "simulation", "rover__beep")
	serveInProcess(t, daemon.Options{Config: site.Path})
	expect(t, call, 1, "both running")
	site.Write("other.json", daemontest.Config)
	expect(t, "call other.json --simulate=false --as agent rover__beep -", 1, "not other.json")
	site.Expect()
	expect(t, call+" --simulate=false", 0)
	site.Expect(`POST /beep {"volume":2}`)
}

func TestTextFromDevicesAndCallersCannotSteerTheTerminal(t *testing.T) {
	site := newSite(t)
	const hostile = `"\u001b[2J\u009b1m\u202e\r\nforged"`
	site.Reply("POST /beep", hostile)
	site.Reply("GET /log", hostile)
	site.Edit("things/rover.json", `"battery": {`, `"battery": {"title": `+hostile+`,`)
	serveInProcess(t, daemon.Options{Config: site.Path})
	for _, command := range []string{"call --as agent rover__beep -", "read rover__log", "things", "stop --reason \x1b[2J\u009bforged", "status", "log"} {
		for _, format := range []string{"", " --json"} {
			if command == "log" {
				expect(t, "resume", 0) // which also waits for the record
			}
			out := expect(t, command+format, 0)
			if strings.ContainsAny(out, "\x1b\u009b\u202e\r") || strings.Contains(out, "\nforged") {
				t.Errorf("%s printed %q", command+format, out)
			}
			if first, _, _ := strings.Cut(out, "\n"); format != "" && !json.Valid([]byte(first)) {
				t.Errorf("%s printed %q", command+format, out)
			}
		}
	}
}

func TestWatchPrintsEvents(t *testing.T) {
	site := newSite(t)
	go func() { site.Bumps <- `"left"` }()
	expect(t, "watch rover__bump -n 1", 0, `"left"`)
	expect(t, `read rover__log {"n":2,"tag":"a&b"}`, 0, "n=2&tag=a%26b")
	expect(t, "watch --as agent rover__secret", 1, "refused (grant)")
}

func TestTokensAreIssuedListedAndRevoked(t *testing.T) {
	site := newSite(t)
	token := strings.TrimSpace(expect(t, "token agent", 0))
	expect(t, "token nobody", 1, "no client or person")
	serveInProcess(t, daemon.Options{Config: site.Path})
	if out := expect(t, "token --list --json", 0, `"agent"`); strings.Contains(out, token) || strings.Contains(out, "sha256") {
		t.Errorf("the list gives the token away: %s", out)
	}
	t.Setenv(tokenVariable, token)
	expect(t, "call rover__beep -", 0)
	expect(t, "token --revoke agent", 0, "REVOKED")
	expect(t, "call rover__beep -", 3, "revoked")
}

func TestRecordIsListedReplayedAndVerified(t *testing.T) {
	site := newSite(t)
	expect(t, "verify", 1, "no record")
	expect(t, `call --as agent rover__beep {"volume":4}`, 0)
	expect(t, `call --as agent rover__beep {"volume":9}`, 3)
	if out := expect(t, "log --outcome refused --since 1h", 0, `{"volume":9}`); strings.Count(out, "\n") != 1 {
		t.Errorf("log printed:\n%s", out)
	}
	expect(t, "replay", 0, "0 of 2")
	site.Edit("safety/limits.json", "5", "3")
	expect(t, "replay", 1, "1 of 2", `{"volume":4}`)
	site.Expect(`POST /beep {"volume":4}`)
	segments, _ := filepath.Glob("state/record/*.jsonl")
	site.Edit(segments[0], `"volume":4`, `"volume":1`)
	expect(t, "verify", 1, ".jsonl:")
}

func TestCheckPrintsProblemsOnStandardOutput(t *testing.T) {
	site := newSite(t)
	site.Edit("safety/limits.json", "maximum", "maximun")
	if out := expect(t, "check", 1); !strings.HasPrefix(out, "safety/limits.json:1:") || !strings.Contains(out, `did you mean "maximum"`) {
		t.Errorf("check printed %q", out)
	}
	expect(t, "check --json", 1, `"line":1`)
	expect(t, "check missing.json", 1, "missing.json: cannot read it")
}

func TestCheckFindsTwoThingsOnOneLineWithoutOpeningIt(t *testing.T) {
	site := newSite(t)
	const relay = `{"@context": "https://www.w3.org/2022/wot/td/v1.1", "title": "Relay",
"securityDefinitions": {"none": {"scheme": "nosec"}}, "security": "none",
"properties": {"on": {"type": "boolean", "forms": [{"href": "gpio://gpiochip99/17"}]}}}`
	site.Write("things/pump.json", relay)
	expect(t, "check", 0)
	site.Write("things/valve.json", relay)
	expect(t, "check", 1, "valve.json:3:", "pump")
}

func TestReadPrintsALargeValueWholeAndSpellsOutControls(t *testing.T) {
	site := newSite(t)
	serveInProcess(t, daemon.Options{Config: site.Path})
	for _, value := range []string{`"null <&> ` + strings.Repeat("x", 200<<10) + `"`, `"é\u009b\u202e"`} {
		site.Reply("GET /log", value)
		if got := expect(t, "read rover__log", 0); got != value+"\n" {
			t.Errorf("got %.100q", got)
		}
		if got := expect(t, "read --json rover__log", 0, `"valid":true}`); !strings.HasPrefix(got, `{"value":`+value+`,"age":`) || !json.Valid([]byte(got)) {
			t.Errorf("got %.100q", got)
		}
	}
}
