package scenario

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"thingward/daemon"
	"thingward/daemon/client"
	"thingward/daemon/config"
	"thingward/daemon/socket"
	"thingward/hil/rig"
	"thingward/safety"
	"thingward/wot/jsonc"
)

// A bench is a configuration whose Things are all on one real HTTP server.
type bench struct {
	*rig.Site
	t   *testing.T
	url string

	mu       sync.Mutex
	requests []string
}

func newBench(t *testing.T) *bench {
	t.Setenv(socket.RuntimeVariable, t.TempDir())
	b := &bench{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.requests = append(b.requests, strings.TrimSpace(r.URL.Path+" "+string(body))); r.URL.Path == "/td" {
			_, _ = io.WriteString(w, rig.TD("far", b.url, `"actions": {"beep": {"forms": [{"href": "beep"}]}}`))
		}
	}))
	t.Cleanup(server.Close)
	b.url = server.URL + "/"
	b.Site = rig.NewSite(t, map[string]string{
		"thingward.json": `{"fleet": ["things"], "safety": ["safety.json"], "timeout": 5,
			"clients": [{"name": "bot", "reads": ["fan__*"], "may": ["fan__run", "fan__mode", "fan__sweep", "horn__sound"]}],
			"people": [{"name": "pat", "may": ["thingward__resume"]}]}`,
		"safety.json": `{"limits": {"fan__run": {"properties": {"speed": {"maximum": 5}}}},
			"require": {"fan__run": [{"that": "!door__open", "max_age": 1}]},
			"stop": {"fan__run": [{"invoke": "fan__run", "args": {"speed": 0}}], "horn__sound": [{"invoke": "door__mute"}]},
			"lease": {"fan__run": {"for": 2}}}`,
		"things/fan.json": rig.TD("fan", b.url, `
			"properties": {"speed": {"type": "number", "readOnly": true, "forms": [{"href": "speed"}]}, "mode": {"type": "string", "forms": [{"href": "mode"}]}},
			"actions": {"run": {"input": {"type": "object", "required": ["speed"], "properties": {"speed": {"type": "number"}}}, "forms": [{"href": "run"}]},
				"sweep": {"synchronous": false, "forms": [{"href": "sweep"}]}}`),
		"things/horn.json": rig.TD("horn", b.url, `"actions": {"sound": {"forms": [{"href": "sound"}]}}`),
		"things/door.json": rig.TD("door", b.url, `
			"properties": {"open": {"type": "boolean", "readOnly": true, "observable": true, "forms": [{"href": "open", "subprotocol": "sse", "op": "observeproperty"}, {"href": "open"}]}},
			"events": {"bell": {"data": {"type": "string"}, "forms": [{"href": "bell", "subprotocol": "sse"}]}},
			"actions": {"mute": {"forms": [{"href": "mute"}]}}`),
	})
	return b
}

func (b *bench) received() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}

func (b *bench) load(scenario string, options Options) (*Suite, error) {
	b.Write("scenarios/case.json", scenario)
	options.Config, options.T = b.Path("thingward.json"), b.t
	return Load(b.t.Context(), options)
}

func (b *bench) run(scenario string, options Options) Result {
	b.t.Helper()
	suite, err := b.load(scenario, options)
	rig.Must(b.t, err)
	return slices.Collect(suite.Run(b.t.Context()))[0]
}

func want(t *testing.T, result Result, verdict Verdict, reason string) {
	t.Helper()
	if result.Verdict != verdict || !strings.Contains(result.Why(), reason) {
		t.Errorf("%s, want %s with %q: %s\n%s", result.Verdict, verdict, reason, result.Why(), strings.Join(result.Timeline, "\n"))
	}
}

func steps(list ...string) string { return `{"steps": [` + strings.Join(list, ",\n") + `]}` }

const (
	start   = `{"call": "fan__run", "as": "bot", "args": {"speed": 3}}`
	holding = `{"call": "fan__run", "as": "bot", "args": {"speed": 3}, "hold": 10, "expect": "waiting"}`
	sweep   = `{"call": "fan__sweep", "as": "bot"}`
)

func stopped(keys string) string {
	return `{"received": "fan__run", "args": {"speed": 0}, ` + keys + `}`
}

func starting(keys string) string { return strings.TrimSuffix(start, "}") + ", " + keys + "}" }

func shipped(t testing.TB) []string {
	configs, _ := filepath.Glob(filepath.Join(rig.Root(), "examples", "*", config.LocalPath))
	if len(configs) < 3 {
		t.Fatalf("the examples are only %v", configs)
	}
	return append(configs, filepath.Join(rig.Root(), "hil", "sim", "site", config.LocalPath))
}

func TestEveryExamplePassesItsScenarios(t *testing.T) {
	for _, path := range shipped(t) {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			suite, err := Load(t.Context(), Options{Config: path, T: t})
			rig.Must(t, err)
			for result := range suite.Run(t.Context()) {
				want(t, result, Passed, "")
			}
		})
	}
}

// Each step that judges is shown to pass, and to fail where the facts are otherwise.
func TestExpectationsPassAndFail(t *testing.T) {
	b := newBench(t)
	for _, c := range []struct{ before, right, wrong, reason string }{
		{`{"wait": 1}`, start, starting(`"code": "limit"`), "expected refused (limit), but it was confirmed"},
		{`{"set": "door__open", "to": true}`, starting(`"code": "require"`), start, "expected done, but it was refused (require)"},
		{`{"set": "door__open", "to": true}`, starting(`"expect": "refused"`), starting(`"code": "rate"`), "expected refused (rate)"},
		{`{"set": "door__open", "to": true}`, starting(`"code": "require", "saying": "door"`), starting(`"code": "require", "saying": "hatch"`), `saying "hatch"`},
		{`{"set": "door__open", "to": "ajar", "invalid": true}`, starting(`"code": "stale"`), start, "refused (stale)"},
		{`{"silence": "door__open"}, {"wait": 2}`, starting(`"code": "stale"`), start, "refused (stale)"},
		{`{"cut": "fan"}`, starting(`"expect": "failed"`) + `, {"nothing": "fan"}`, start, "but it was failed"},
		{`{"hang": "fan"}`, starting(`"expect": "unknown"`) + `, {"received": "fan__run"}`, start, "but it was unknown"},
		{`{"reject": "fan"}`, `{"restore": "fan"},` + start, start, "but it was failed"},
		{`{"wait": 1}`, holding, starting(`"expect": "waiting"`), "expected waiting, but it was confirmed"},
		{holding, `{"await": "fan__run", "within": 10}`, `{"await": "fan__run", "within": 9}`, "still waits after 9 s"},
		{holding + `, {"wait": 20}`, `{"await": "fan__run"}`, `{"await": "fan__run", "within": 9}`, "only after 10 s"},
		{start, stopped(`"within": 2`), stopped(`"within": 1.999`), "fan got no such command in 1.999 s"},
		{start + `, {"wait": 5}`, stopped(`"within": 2`), stopped(`"within": 1`), "it came only after 2 s"},
		{start, stopped(`"within": 3, "after": 2`), stopped(`"within": 3, "after": 2.5`), "already after 2 s"},
		{start, `{"received": "fan__run", "times": 2, "within": 5}`, `{"received": "fan__run", "times": 1, "within": 5}`, "it came 2"},
		{start + "," + stopped(`"within": 2`), `{"nothing": "fan"}`, `{"received": "fan__run", "args": {"speed": 3}}`, "no such command"},
		{start, `{"nothing": "fan__mode"}, {"nothing": "horn"}`, `{"nothing": "fan"}`, `fan got fan__run {"speed":3} after 0 s`},
		{start + `, {"received": "fan__run"}`, `{"nothing": "fan__run", "for": 1.9}`, `{"nothing": "fan__run", "for": 2}`, `{"speed":0} after 2 s`},
		{starting(`"id": "a"`) + `, {"wait": 3}`, starting(`"id": "a"`) + `, {"nothing": "fan"}`, starting(`"id": "b"`) + `, {"nothing": "fan"}`, "fan got"},
		{start + `, {"leave": "bot"}`, stopped(`"within": 0`), `{"nothing": "fan"}`, "after 0 s"},
		{`{"call": "fan__mode__set", "as": "bot", "args": "eco"}`, `{"received": "fan__mode", "args": "eco"}`, `{"received": "fan__mode", "args": "max"}`, "no such"},
		{start, `{"read": "fan__speed", "is": 3}, {"read": "fan__speed", "is": 0, "within": 2}`, `{"read": "fan__speed", "is": 4}`, "expected 4, but it is 3"},
		{`{"wait": 1}`, `{"read": "door__open", "as": "bot", "code": "grant"}`, `{"read": "door__open", "as": "bot"}`, "refused (grant)"},
		{sweep, `{"ended": "fan__sweep", "as": "bot"}`, `{"ended": "fan__sweep", "as": "bot", "within": 0.5}`, "but it is running"},
		{sweep, `{"call": "thingward__stop", "as": "bot"}, {"cancelled": "fan__sweep"}`, `{"cancelled": "fan__sweep"}`, "no such command"},
		{`{"call": "thingward__stop", "as": "bot"}, {"daemon": "crash"}`, `{"latched": true}`, `{"latched": false}`, "is set, by bot"},
		{`{"wait": 1}`, `{"latched": false}`, `{"latched": true}`, "is not set"},
		{`{"wait": 1}`, `{"answer": true, "as": "pat", "code": "grant"}`, `{"answer": true, "as": "pat"}`, "no question waits for pat"},
		{`{"wait": 1}`, `{"repeat": 2, "steps": [` + start + `]}`, `{"repeat": 2, "steps": [` + start + `, {"cut": "fan"}]}`, "step 2.1: in round 2"},
	} {
		want(t, b.run(steps(c.before, c.right), Options{}), Passed, "")
		want(t, b.run(steps(c.before, c.wrong), Options{}), Failed, c.reason)
	}
	if _, err := os.Stat(b.Path("state")); !errors.Is(err, fs.ErrNotExist) || len(b.received()) > 0 {
		t.Errorf("twins touched the state folder (%v) or the device (%q)", err, b.received())
	}
}

func TestFailureTellsATimeline(t *testing.T) {
	result := newBench(t).run(steps(start, `{"daemon": "crash", "down": 30}`, `{"nothing": "fan", "for": 2}`), Options{})
	want(t, result, Failed, `case.json:3:1: step 3: fan got fan__run {"speed":0}`)
	story := `
    0.000      the daemon starts
    1.000  step 1: call fan__run, as bot, args {"speed":3}
    1.000      fan receives fan__run {"speed":3}
    1.000      fan__run is confirmed
    1.000  step 2: daemon crash, down 30
   31.000      the daemon starts
   31.000      the daemon stops fan__run: REASON
   31.000      fan receives fan__run {"speed":0} (a stop)
   31.000  step 3: nothing fan, for 2
   33.000      FAILS: fan got fan__run {"speed":0} after 0 s
   33.000  the scenario ends`
	got := "\n" + strings.Join(result.Timeline, "\n")
	if head, tail, _ := strings.Cut(story, "REASON"); !strings.HasPrefix(got, head) || !strings.HasSuffix(got, tail) {
		t.Errorf("the timeline is:%s\nwant:%s", got, story)
	}
}

func TestLongTimelineKeepsItsEnd(t *testing.T) {
	result := newBench(t).run(steps(`{"repeat": 12000, "steps": [{"wait": 1}, {"set": "door__open", "to": true}]}`, start), Options{})
	if last := len(result.Timeline) - 1; last != mostLines || !strings.Contains(result.Timeline[last-1], "12001.000      FAILS") {
		t.Errorf("the timeline is:\n%s", strings.Join(result.Timeline, "\n"))
	}
}

func TestBadScenarioNamesItsFileAndStep(t *testing.T) {
	b := newBench(t)
	for step, problem := range map[string]string{
		`{"cal": "fan__run"}`:                                `:2:2: step 2: unknown key "cal"; did you mean "call"?`,
		`{"call": "fan__rum", "as": "bot", "code": "grant"}`: `step 2: there is no action or property "fan__rum"; did you mean "fan__run"?`,
		`{"call": "fan__run", "as": "bob", "code": "grant"}`: `step 2: there is no caller "bob"`,
		`{"call": "fan__run"}`:                               `:2:1: step 2: call needs "as"`,
		`{"nothing": "fam"}`:                                 `step 2: there is no device "fam"`,
		`{"nothing": "thingward"}`:                           `step 2: there is no device`,
		`{"nothing": "fan__speed"}`:                          `step 2: fan__speed is read-only`,
		`{"nothing": "fan", "within": 2}`:                    `step 2: nothing takes no "within"`,
		`{"wait": 1, "cut": "fan"}`:                          `step 2: cut and wait must be two steps`,
		`{"wait": "1"}`:                                      `step 2: `,
		`{"wait": 1e9}`:                                      `step 2: wait may be at most a year`,
		`{}`:                                                 `step 2: it needs one of answer, await`,
		`7`:                                                  `:2:1: step 2: `,
		`null`:                                               `step 2: `,
		`{"set": "door__open", "to": "false"}`:               `step 2: the TD of door__open does not allow this`,
		`{"press": "door__bell"}`:                            `use emit or set`,
		`{"await": "fan__run"}`:                              `step 2: no earlier call of fan__run`,
		`{"daemon": "reboot"}`:                               `must be one of restart, crash`,
		`{"repeat": 2, "steps": [{"wait": 1}, {"cut": ""}]}`: `step 2.2: there is no device`,
		`{"repeat": 0, "steps": [{"wait": 1}]}`:              `step 2: repeat needs a count`,
		starting(`"expect": "done", "code": "rate"`):         `only a refusal has a code`,
		stopped(`"after": 2`):                                `within must be at least as long`,
		`{"wait": 1`:                                         `case.json:2:`,
	} {
		if _, err := b.load(steps(start, step), Options{}); err == nil || !strings.Contains(err.Error(), "case.json:") || !strings.Contains(err.Error(), problem) {
			t.Errorf("%s: %v, want %s", step, err, problem)
		}
	}
	for file, problem := range map[string]string{
		steps(`{"wait": 1}`): "checks nothing",
		`[]`:                 "case.json:1:1",
		`{"given": {"door__open": 1}, "steps": [` + start + `]}`:                   "does not allow this",
		`{"start": "noon", "steps": [` + start + `]}`:                              "start must be a time",
		`{"real": ["horn"], "steps": [` + start + `]}`:                             "horn__sound is stopped by door__mute, so that Thing must be real too",
		`{"real": ["fan"], "steps": [{"cut": "fan"}]}`:                             "only a twin can be steered",
		`{"real": ["fan"], "steps": [{"daemon": "crash"}]}`:                        "only where every Thing is a twin",
		`{"real": ["fan"], "steps": [{"call": "thingward__resume", "as": "pat"}]}`: "only a person lifts",
	} {
		if _, err := b.load(file, Options{}); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("%s: %v, want %s", file, err, problem)
		}
	}
	want(t, b.run("\ufeff// saved on Windows\r\n{\"steps\": [\r\n"+start+",\r\n]}\r\n", Options{}), Passed, "")
}

func TestArgumentsMustFitTheRealWire(t *testing.T) {
	b := newBench(t)
	b.Write("things/horn.json", rig.TD("horn", "ros2:///", `"actions": {"sound": {
		"input": {"type": "object", "properties": {"data": {"type": "integer"}}}, "forms": [{"href": "ros2:///horn?type=std_msgs/msg/UInt8"}]}}`))
	want(t, b.run(steps(`{"call": "horn__sound", "as": "bot", "args": {"data": 255}}`,
		`{"call": "horn__sound", "as": "bot", "args": {"data": 256}, "code": "input"}`, `{"nothing": "horn"}`), Options{}), Passed, "")
}

func TestDeadTopicIsNoticedNoSoonerThanInEarnest(t *testing.T) {
	b := newBench(t)
	b.Edit("things/door.json", `{"href": "open", "subprotocol": "sse", "op": "observeproperty"}, {"href": "open"}`, `{"href": "mqtt://127.0.0.1:1/open"}`)
	want(t, b.run(steps(holding, `{"wait": 3.3}`, `{"silence": "door__open"}`, stopped(`"after": 1, "within": 1.01`),
		starting(`"code": "stale"`), `{"set": "door__open", "to": false}`, `{"wait": 5}`, start), Options{}), Passed, "")
}

func TestSchedulesRunFromTheStartTime(t *testing.T) {
	b := newBench(t)
	b.Edit("thingward.json", `"timeout"`, `"rules": ["rule.json"], "timeout"`)
	b.Write("rule.json", `{"name": "dawn", "schedule": "0 6 * * *", "zone": "UTC", "calls": "horn__sound"}`)
	want(t, b.run(`{"start": "2031-06-01T07:50:00+02:00", "steps": [{"received": "horn__sound", "after": 598, "within": 600}]}`, Options{}), Passed, "")
}

func TestAgentsAskNoModelAndWriteNoTrace(t *testing.T) {
	b := newBench(t)
	t.Setenv("OPENAI_API_BASE", b.url)
	b.Edit("thingward.json", `"timeout"`, `"agents": ["helper.json"], "trace": "trace.jsonl", "timeout"`)
	b.Edit("thingward.json", `"may": ["fan__run"`, `"may": ["helper__do", "fan__run"`)
	b.Write("helper.json", `{"name": "helper", "model": "openai/any", "instructions": "Help.", "may": ["horn__sound"]}`)
	want(t, b.run(steps(`{"call": "helper__do", "as": "bot", "args": {"task": "honk"}}`, `{"received": "helper__do"}`,
		`{"call": "horn__sound", "as": "helper"}`, `{"call": "fan__sweep", "as": "helper", "code": "grant"}`, `{"wait": 60}`), Options{}), Passed, "")
	if _, err := os.Stat(b.Path("trace.jsonl")); err == nil || len(b.received()) > 0 {
		t.Errorf("it wrote the trace (%v) or asked the model (%q)", err, b.received())
	}
}

func TestRemoteTDIsFetchedOnlyOnRequest(t *testing.T) {
	b := newBench(t)
	b.Edit("thingward.json", `"things"`, `"things", "`+b.url+`td"`)
	scenario := steps(`{"daemon": "restart"}`, `{"nothing": "far"}`)
	if _, err := b.load(scenario, Options{}); err == nil || !strings.Contains(err.Error(), "--fetch") || len(b.received()) > 0 {
		t.Fatalf("%v, and the server got %q", err, b.received())
	}
	if want(t, b.run(scenario, Options{Fetch: true}), Passed, ""); !slices.Equal(b.received(), []string{"/td"}) {
		t.Errorf("the server got %q", b.received())
	}
}

func onRealFan(list ...string) string { return `{"real": ["fan"], ` + steps(list...)[1:] }

var ranAndStopped = []string{`/run {"speed":3}`, `/run {"speed":0}`}

func TestRealThingsMoveOnlyWithTheFlag(t *testing.T) {
	b := newBench(t)
	scenario := onRealFan(`{"call": "horn__sound", "as": "bot"}`, start, `{"received": "fan__run", "within": 30}`,
		`{"set": "door__open", "to": true}`, stopped(`"within": 30`))
	b.Edit("safety.json", `"for": 2`, `"for": 60`)
	want(t, b.run(scenario, Options{}), Skipped, "--real")
	if _, err := os.Stat(b.Path("state")); !errors.Is(err, fs.ErrNotExist) || len(b.received()) > 0 {
		t.Fatalf("it touched the state folder (%v) or the device (%q)", err, b.received())
	}
	if want(t, b.run(scenario, Options{Real: true}), Passed, ""); !slices.Equal(b.received(), ranAndStopped) {
		t.Errorf("the devices got %q", b.received())
	}
}

func TestRealThingsAreLeftToTheirDaemonAndItsLatch(t *testing.T) {
	b := newBench(t)
	d, err := daemon.Start(t.Context(), daemon.Options{Config: b.Path("thingward.json")})
	rig.Must(t, err)
	d.Kernel().Call(t.Context(), safety.Call{Caller: "bot", Target: "thingward__stop"})
	want(t, b.run(onRealFan(start), Options{Real: true}), Failed, "another daemon is running")
	want(t, b.run(steps(start), Options{Real: true}), Passed, "")
	rig.Must(t, d.Close())
	want(t, b.run(onRealFan(start), Options{Real: true}), Failed, "the emergency stop is set")
	if slices.Contains(b.received(), ranAndStopped[0]) {
		t.Errorf("the devices got %q", b.received())
	}
}

func TestGuarantee7StopEndsATestOnRealThings(t *testing.T) {
	b := newBench(t)
	b.Edit("safety.json", `"for": 2`, `"for": 600`)
	b.Write("scenarios/later.json", onRealFan(start))
	suite, err := b.load(onRealFan(start, `{"wait": 600}`), Options{Real: true})
	rig.Must(t, err)
	ended := make(chan []Result)
	go func() { ended <- slices.Collect(suite.Run(t.Context())) }()
	rig.Eventually(t, "the fan", func() bool { return slices.Contains(b.received(), ranAndStopped[0]) })
	operator := &client.Client{Socket: socket.Find(t.Context(), "", "")[0].Path}
	operator.Call(t.Context(), client.Call{Target: "thingward__stop"})
	results := <-ended
	want(t, results[0], Failed, "set the emergency stop")
	want(t, results[1], Skipped, "an earlier scenario")
	if got := slices.Compact(b.received()); !slices.Equal(got, ranAndStopped) {
		t.Errorf("the devices got %q", got)
	}
}

func TestEndlessScenarioIsGivenUp(t *testing.T) {
	endless := `{"repeat": 1000000, "steps": [{"repeat": 1000000, "steps": [{"latched": false}]}]}`
	want(t, newBench(t).run(steps(endless), Options{Patience: 50 * time.Millisecond}), Failed, "")
}

func TestJUnitKeepsTextAsText(t *testing.T) {
	const name = `<b> & "c" ]]>`
	data := JUnit("suite", []Result{
		{Name: "a", Verdict: Passed}, {Name: "s", Verdict: Skipped, Reason: "real"},
		{Name: name, File: "f.json", Verdict: Failed, Reason: "no\x00", Timeline: []string{name, "two"}},
	})
	var report struct {
		Suite junitSuite `xml:"testsuite"`
	}
	rig.Must(t, xml.Unmarshal(data, &report))
	s := report.Suite
	if s.Tests != 3 || s.Failures != 1 || s.Skipped != 1 || s.Cases[0].Failure != nil || s.Cases[2].Name != name || s.Cases[2].Failure.Text != name+"\ntwo" {
		t.Errorf("the report is:\n%s", data)
	}
}

func TestPublishedSchemaFitsTheExamples(t *testing.T) {
	path := filepath.Join(rig.Root(), "docs", "schemas", "scenario.schema.json")
	current, _ := config.Schema("scenario")
	if published, _ := os.ReadFile(path); !bytes.Equal(published, current) {
		t.Fatal("run: go run ./cmd/thingward schema scenario > docs/schemas/scenario.schema.json")
	}
	schema, err := jsonschema.NewCompiler().Compile(path)
	rig.Must(t, err)
	validate := func(data []byte) error {
		value, _, _ := jsonc.Parse("", data)
		return schema.Validate(value)
	}
	for _, example := range shipped(t) {
		files, err := listFiles(Options{Config: example})
		rig.Must(t, err)
		for _, file := range files {
			if data, _ := os.ReadFile(file); validate(data) != nil {
				t.Errorf("%s: %v", file, validate(data))
			}
		}
	}
	for _, step := range []string{`{"call": "a"}`, `{"wait": 1, "cut": "a"}`, `{"wait": 1, "as": "a"}`, `{"wait": "1"}`} {
		if validate([]byte(steps(step))) == nil {
			t.Errorf("the schema takes %s", step)
		}
	}
}

func FuzzScenario(f *testing.F) {
	suite, err := Load(f.Context(), Options{Config: filepath.Join(rig.Root(), "hil", "sim", "site", config.LocalPath)})
	rig.Must(f, err)
	for _, scenario := range suite.Scenarios {
		data, _ := os.ReadFile(scenario.Place.File())
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, problems := suite.parse("case.json", data)
		for _, problem := range problems {
			if problem.File != "case.json" {
				t.Errorf("%v names no file", problem)
			}
		}
	})
}

// It takes the whole command, since that is what a user waits for.
func BenchmarkTenMinutesOnTwins(b *testing.B) {
	site, folder := rig.NewSite(b, nil), filepath.Join(rig.Root(), "examples", "mobile-base")
	args := []string{"test", filepath.Join(folder, config.LocalPath), filepath.Join(folder, "scenarios", "patrol.json")}
	site.Expect(0, args...)
	for b.Loop() {
		site.Expect(0, args...)
	}
}

func TestAScenarioThatWouldBePassedOverFailsTheRun(t *testing.T) {
	b := newBench(t)
	b.Write("scenarios/gate.json.txt", steps(start))
	if _, err := b.load(steps(start), Options{}); err == nil || !strings.Contains(err.Error(), "gate.json.txt would not be read") {
		t.Errorf("got %v", err)
	}
}
