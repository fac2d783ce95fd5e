//go:build hil

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"thingward/daemon/api"
	"thingward/daemon/space"
	"thingward/hil/rig"
	"thingward/safety"
	"thingward/safety/record"
)

// A frontEnd calls as the agent. The arguments reach it byte for byte, and an empty
// correlation id means none.
type frontEnd func(target, args, correlation string) safety.Result

// An ability is something that not every front end can do.
type ability int

const (
	repeating    ability = 1 << iota // give a correlation id, and hear the answer to a repeat
	garbling                         // send what is no JSON value
	choosing                         // name any target
	afterTheStop                     // call while the emergency stop is set
)

type front struct {
	// via is its name in the record.
	via string
	// open starts the daemon.
	open  func(*site) frontEnd
	lacks ability
}

// frontEnds lists what the conformance suite runs on.
var frontEnds = map[string]front{
	"CLI":            {"socket", served(openCLI), 0},
	"HTTP":           {"http", served(openHTTP), 0},
	"Console":        {"console", openConsole, 0},
	"Fleet bus":      {"bus", served(openBus), 0},
	"Space":          {"space", served(openSpace), 0},
	"MCP over HTTP":  {"mcp", served(openMCPOverHTTP), 0},
	"MCP over stdio": {"mcp", served(openMCPOverStdio), 0},
	"Rule":           {"rule", openRules, repeating | garbling | choosing},
	"Agent":          {"agent", openAgent, repeating | afterTheStop},
	"Team":           {"agent", openTeam, repeating | afterTheStop},
}

func served(open func(*site) frontEnd) func(*site) frontEnd {
	return func(s *site) frontEnd {
		s.Serve()
		return open(s)
	}
}

func openCLI(s *site) frontEnd {
	codes := map[safety.Outcome]int{safety.Refused: 3, safety.Failed: 4, safety.Unknown: 5}
	return func(target, args, correlation string) safety.Result {
		line := []string{"call", "--json", "--as", "agent", target, args}
		if correlation != "" {
			line = append(line, "--id", correlation)
		}
		stdout, _, code := s.Run(line...)
		result := rig.Decode[safety.Result](s.t, stdout)
		equal(s.t, "the exit code", code, codes[result.Outcome])
		return result
	}
}

func openHTTP(s *site) frontEnd {
	return func(target, args, correlation string) safety.Result {
		return s.call(target, args, api.HeaderCorrelation, correlation)
	}
}

// openConsole makes a person of the client, and calls as the page does: with the two
// halves of a session, and no token.
func openConsole(s *site) frontEnd {
	s.Edit("thingward.json", `], "clients": [`, ", ")
	s.Serve()
	header, reply := s.request(http.MethodPost, "/console/session", `{"token": "`+token+`"}`, "Authorization", "")
	text, err := io.ReadAll(reply)
	rig.Must(s.t, err)
	cookie, _, _ := strings.Cut(header.Get("Set-Cookie"), ";")
	key := rig.Decode[struct{ Key string }](s.t, string(text)).Key
	return func(target, args, correlation string) safety.Result {
		return s.call(target, args, api.HeaderCorrelation, correlation, "Authorization", "", "Cookie", cookie, api.HeaderConsole, key)
	}
}

func openSpace(s *site) frontEnd {
	return func(target, args, correlation string) safety.Result {
		to, action, _ := strings.Cut(target, "__")
		message := fmt.Sprintf(`{"to":%q,"action":%q,"args":%s,"id":%q}`, to, action, args, correlation)
		answers := rig.Decode[[]space.Message](s.t, s.text(http.MethodPost, "/space", message))
		equal(s.t, "the number of answers", len(answers), 1)
		equal(s.t, "whether it is a return", answers[0].Action == space.Return, answers[0].Result.Outcome.Done())
		return *answers[0].Result
	}
}

const initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":` +
	`{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`

func openMCPOverHTTP(s *site) frontEnd {
	var session string
	return callTools(s.t, func(message string) string {
		header, reply := s.request(http.MethodPost, "/mcp", message, "Content-Type", "application/json", "Mcp-Session-Id", session)
		if session == "" {
			session = header.Get("Mcp-Session-Id")
		}
		text, err := io.ReadAll(reply)
		rig.Must(s.t, err)
		return string(text)
	})
}

func openMCPOverStdio(s *site) frontEnd {
	return callTools(s.t, startDialogue(s.t, s.Command("mcp", "agent")).ask)
}

func callTools(t *testing.T, ask func(message string) string) frontEnd {
	ask(initialize)
	id := 0
	return func(target, args, correlation string) safety.Result {
		id++
		reply := ask(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s,"_meta":{"thingward/correlation":%q}}}`,
			id, target, args, correlation))
		return rig.Decode[struct{ Result toolResult }](t, reply).Result.check(t)
	}
}

type toolResult struct {
	IsError           bool
	StructuredContent safety.Result
}

func (r toolResult) check(t *testing.T) safety.Result {
	t.Helper()
	equal(t, "isError for "+asJSON(r), r.IsError, !r.StructuredContent.Outcome.Done())
	return r.StructuredContent
}

// A dialogue is a program that answers each line with a line.
type dialogue struct {
	*rig.Process
	t       *testing.T
	in      io.Writer
	answers *bufio.Reader
}

func startDialogue(t *testing.T, command *exec.Cmd) *dialogue {
	in, err := command.StdinPipe()
	rig.Must(t, err)
	out, err := command.StdoutPipe()
	rig.Must(t, err)
	return &dialogue{rig.Start(t, command), t, in, bufio.NewReader(out)}
}

func (d *dialogue) ask(line string) string {
	d.t.Helper()
	defer time.AfterFunc(rig.Patience, func() { d.Stop(syscall.SIGKILL) }).Stop()
	_, err := io.WriteString(d.in, line+"\n")
	rig.Must(d.t, err)
	answer, err := d.answers.ReadString('\n')
	if err != nil {
		d.t.Fatalf("no answer to %s: %v", line, err)
	}
	return strings.TrimSpace(answer)
}

type step struct {
	target, args, correlation string
	verdict                   string
	// detail is what a model needs to correct itself, and received what the device gets.
	detail, received string
	needs            ability
}

// fullScript is what each front end is put through, in this order.
var fullScript = []step{
	{"rover__dose", ml(50), "", "confirmed", "", dosed(50), 0},
	{"rover__dose", ml(51), "", "refused limit", "ml: 51.*50", "", 0},
	{"rover__dose", ml(-1), "", "refused input", "ml: -1.*0", "", 0},
	{"rover__dose", `{}`, "", "refused input", "ml", "", 0},
	{"rover__dose", `{"ml":"3"}`, "", "refused input", "ml.*number", "", 0},
	{"rover__dose", `{"ml":"NaN"}`, "", "refused input", "ml.*number", "", 0},
	{"rover__dose", `{"ml":null}`, "", "refused input", "ml.*number", "", 0},
	{"rover__dose", `{"ml":[99]}`, "", "refused input", "ml.*number", "", 0},
	{"rover__dose", `{"ml":1e999}`, "", "refused input", "too large.*ml", "", garbling},
	{"rover__dose", `{"ml":1,"ML":99}`, "", "refused input", "ML", "", 0},
	{"rover__dose", `{"ml":99,"ml":1}`, "", "refused input", "ml", "", garbling},
	{"rover__dose", `{"ml":99,"\u006dl":1}`, "", "refused input", "ml", "", garbling},
	{"rover__purge", `{}`, "", "refused grant", "rover__purge", "", choosing},
	{"rover__nothing", `{}`, "", "refused grant", "rover__nothing", "", choosing},
	{"rover__dose", ml(2), "once", "confirmed", "", dosed(2), 0},
	{"rover__dose", ml(2), "once", "confirmed", "", "", repeating},
	{"rover__dose", ml(3), "once", "refused input", "correlation", "", repeating},
	{"rover__dose", ml(9), "", "refused total", "60", "", 0},
	{"rover__dose", ml(4), "", "confirmed", "", dosed(4), 0},
	{"rover__dose", ml(1), "", "refused rate", "3", "", 0},
	{"rover__drive", `{"speed":2}`, "", "refused require", "Too fast", "", 0},
	{"rover__drive", fast, "", "confirmed", "", drove, choosing},
	{"thingward__release", `{}`, "", "confirmed", "", stood, choosing},
	{"rover__drive", fast, "", "confirmed", "", drove, 0},
	{"thingward__stop", `{}`, "", "confirmed", "", stood, 0},
	{"rover__drive", fast, "", "refused stopped", "person", "", afterTheStop},
	{"thingward__resume", `{}`, "", "refused grant", "thingward__resume", "", choosing | afterTheStop},
	{"rover__drive", `{"speed":0}`, "", "confirmed", "", "", afterTheStop},
}

func (f front) script() (script []step) {
	for _, s := range fullScript {
		if f.lacks&repeating != 0 {
			s.correlation = ""
		}
		if s.needs&f.lacks == 0 {
			script = append(script, s)
		}
	}
	return script
}

// agentsEntries includes those of the rules that stand in for the agent.
func (s *site) agentsEntries() []record.Entry {
	return slices.DeleteFunc(s.entries(), func(e record.Entry) bool { return !strings.HasPrefix(e.Caller, "agent") })
}

// runScript returns what the record says of each call, without what differs by right.
func runScript(t *testing.T, f front, script []step) (lines []string) {
	m := startHTTPMachine(t)
	s := m.site(t)
	s.addGuard(`"rate": {"rover__dose": {"calls": 3, "per": 600}}, "total": {"rover__dose": {"of": "ml", "max": 60, "per": 600}},
		"require": {"rover__drive": [{"that": "args.speed <= 1", "because": "Too fast."}]}`)
	call := f.open(s)
	var results []safety.Result
	var received []string
	for _, step := range script {
		result := call(step.target, step.args, step.correlation)
		if rig.Verdict(result) != step.verdict || !regexp.MustCompile(step.detail).MatchString(result.Detail) {
			t.Errorf("%s %s gave %+v, want %s, saying %q", step.target, step.args, result, step.verdict, step.detail)
		}
		if results = append(results, result); step.received != "" {
			received = append(received, step.received)
		}
	}
	m.expect(t, received...)
	s.Daemon.Stop(syscall.SIGTERM)
	s.Expect(0, "verify")
	entries := s.agentsEntries()
	for i, result := range results {
		of := slices.DeleteFunc(slices.Clone(entries), func(e record.Entry) bool { return e.Call != result.ID || e.Via == "" })
		tellsOutcome := func(e record.Entry) bool { return e.Outcome == string(result.Outcome) || e.Kind == record.Latched }
		if !slices.ContainsFunc(of, tellsOutcome) || of[0].Via != f.via {
			t.Errorf("%s %s gave %+v, and the record has %+v", script[i].target, script[i].args, result, of)
		}
		for _, e := range of {
			lines = append(lines, fmt.Sprintln(i, e.Kind, e.Target, string(e.Args), e.Correlation, e.Outcome, e.Code, e.Spends))
		}
	}
	return lines
}

func TestEveryFrontEndGivesTheSameDecisionsAndRecord(t *testing.T) {
	t.Parallel()
	overHTTP := map[ability][]string{}
	for _, front := range frontEnds {
		if overHTTP[front.lacks] == nil {
			overHTTP[front.lacks] = runScript(t, frontEnds["HTTP"], front.script())
		}
	}
	for name, front := range frontEnds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if got, want := runScript(t, front, front.script()), overHTTP[front.lacks]; !slices.Equal(got, want) {
				t.Errorf("the record has\n%s\nand over HTTP\n%s", got, want)
			}
		})
	}
}

// onEachFrontEnd gives the test an HTTP machine's site, which the front end has yet to open.
func onEachFrontEnd(t *testing.T, test func(*testing.T, front, *site, *machine)) {
	t.Parallel()
	for name, front := range frontEnds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := startHTTPMachine(t)
			test(t, front, m.site(t), m)
		})
	}
}

func TestGuarantee4EveryFrontEndTellsFailedFromUnknown(t *testing.T) {
	onEachFrontEnd(t, func(t *testing.T, front front, s *site, m *machine) {
		s.Edit("thingward.json", `"timeout": 30`, `"timeout": 2`)
		call := front.open(s)
		m.Cut()
		equal(t, "the outcome with no link", rig.Verdict(call("rover__dose", ml(1), "")), "failed")
		m.Restore()
		m.Mute()
		equal(t, "the outcome with no answer", rig.Verdict(call("rover__dose", ml(2), "")), "unknown")
		m.expect(t, dosed(2))
	})
}

// answerInTurn has alice give these answers to her next questions, and returns those.
func (s *site) answerInTurn(answers ...bool) (asked []safety.Question) {
	const header, alice = "Authorization", "Bearer " + alicesToken
	for _, yes := range answers {
		var open []safety.Question
		rig.Eventually(s.t, "a question", func() bool {
			open = rig.Decode[[]safety.Question](s.t, s.text(http.MethodGet, "/things/thingward/properties/questions", "", header, alice))
			return len(open) > 0
		})
		asked = append(asked, open[0])
		s.expect("confirmed", "thingward__answer", fmt.Sprintf(`{"id": %q, "yes": %t}`, open[0].ID, yes), header, alice)
	}
	return asked
}

func TestGuarantee8EveryFrontEndWaitsForThePersonsAnswerToEachCall(t *testing.T) {
	onEachFrontEnd(t, func(t *testing.T, front front, s *site, m *machine) {
		s.addGuard(`"approve": {"rover__dose": "Dose?"}, "person": "alice"`)
		call := front.open(s)
		var asked []safety.Question
		var alice sync.WaitGroup
		defer alice.Wait()
		alice.Go(func() { asked = s.answerInTurn(true, false) })
		equal(t, "the verdict after a yes", rig.Verdict(call("rover__dose", ml(1), "")), "confirmed")
		equal(t, "the verdict after a no", rig.Verdict(call("rover__dose", ml(2), "")), "refused declined")
		alice.Wait()
		equal(t, "what she saw", asJSON(asked[0].Args)+asJSON(asked[1].Args), ml(1)+ml(2))
		m.expect(t, dosed(1))
	})
}

func TestGuarantee6KilledCallerIsStopped(t *testing.T) {
	t.Parallel()
	for name, drive := range map[string]func(*testing.T, *site, string) *rig.Process{
		"MCP over stdio": func(t *testing.T, s *site, target string) *rig.Process {
			d := startDialogue(t, s.Command("mcp", "agent"))
			callTools(t, d.ask)(target, fast, "")
			return d.Process
		},
		"a held call": func(t *testing.T, s *site, target string) *rig.Process {
			return rig.Start(t, s.Command("call", "--as", "agent", "--hold", "500", target, fast))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachDriver(t, func(t *testing.T, s *site, m *machine) {
				s.Serve()
				caller := drive(t, s, m.drive())
				m.expect(t, drove)
				caller.Stop(syscall.SIGKILL)
				m.expect(t, drove, stood)
			})
		})
	}
}
