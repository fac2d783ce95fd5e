//go:build hil

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"thingward/daemon"
	"thingward/daemon/api"
	"thingward/hil/rig"
	"thingward/safety"
	"thingward/safety/record"
	"thingward/wot"
)

const token, alicesToken = "agent-0123456789abcdef", "alice-0123456789abcdef"

func TestMain(m *testing.M) {
	if _, err := rig.Binary(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	rig.Isolate()
	_ = flag.Set("test.parallel", "12") // These tests mostly wait. The command line overrides it.
	// Every daemon inherits the tokens. A site's own runtime folder replaces this one.
	runtime, err := os.MkdirTemp("", "thingward")
	if err = errors.Join(err, os.Setenv("THINGWARD_RUNTIME_DIR", runtime), os.Setenv("AGENT_TOKEN", token), os.Setenv("ALICE_TOKEN", alicesToken)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(runtime)
	m.Run()
}

// A site has the client "agent" and the person "alice", whose tokens are known.
type site struct {
	*rig.Site
	t *testing.T
	// binding, unless nil, serves every scheme for a daemon in this process, which is inside.
	binding wot.Binding
	inside  *daemon.Daemon
}

// Serve starts the daemon, and waits until it serves.
func (s *site) Serve() {
	s.t.Helper()
	if s.binding == nil {
		s.Site.Serve()
		return
	}
	d, err := daemon.Start(context.Background(), daemon.Options{
		Config: s.Path("thingward.json"), HTTP: true, Socket: true, Watch: true,
		Bindings: func(string) wot.Binding { return s.binding },
	})
	rig.Must(s.t, err)
	s.inside, s.URL = d, d.URL()
	s.t.Cleanup(func() {
		if s.inside == d {
			s.end(syscall.SIGTERM)
		}
	})
}

// end waits for the daemon to end. One in this process can only be closed in good order.
func (s *site) end(signal syscall.Signal) {
	s.t.Helper()
	if d := s.inside; d != nil {
		s.inside = nil
		rig.Must(s.t, d.Close())
		return
	}
	if s.Daemon.Stop(signal); signal == syscall.SIGTERM {
		equal(s.t, "the exit code", s.Daemon.ProcessState.ExitCode(), 0)
	}
}

// newSite grants the agent every read and the targets in may, and guards them with
// a safety file. TDs are file contents or URLs.
func newSite(t *testing.T, may []string, guards string, tds ...string) *site {
	files := map[string]string{"safety.json": guards}
	fleet := slices.Clone(tds)
	for i, td := range tds {
		if strings.HasPrefix(td, "{") {
			fleet[i] = fmt.Sprintf("things/%d.json", i)
			files[fleet[i]] = td
		}
	}
	files["thingward.json"] = fmt.Sprintf(`{"fleet": %s, "safety": ["safety.json"], "listen": "127.0.0.1:0", "timeout": 30,
		"people": [{"name": "alice", "token_env": "ALICE_TOKEN"}], "clients": [{"name": "agent", "token_env": "AGENT_TOKEN", "reads": ["*"], "may": %s}]}`, asJSON(fleet), asJSON(may))
	return &site{Site: rig.NewSite(t, files, "AMENT_PREFIX_PATH="+rig.Root()+"/hil/e2e/peers"), t: t}
}

func asJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

// A connection is never reused, so that net/http has no reason to repeat a request.
var web = &http.Client{Timeout: rig.Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// request takes headers as pairs of name and value, where "" means none. The test closes the body.
func (s *site) request(method, path, body string, headers ...string) (http.Header, io.Reader) {
	s.t.Helper()
	request, err := http.NewRequest(method, s.URL+path, strings.NewReader(body))
	rig.Must(s.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	for pair := range slices.Chunk(headers, 2) {
		if request.Header.Del(pair[0]); pair[1] != "" {
			request.Header.Set(pair[0], pair[1])
		}
	}
	response, err := web.Do(request)
	rig.Must(s.t, err)
	s.t.Cleanup(func() { _ = response.Body.Close() })
	return response.Header, response.Body
}

func (s *site) text(method, path, body string, headers ...string) string {
	s.t.Helper()
	_, reply := s.request(method, path, body, headers...)
	text, err := io.ReadAll(reply)
	rig.Must(s.t, err)
	return string(text)
}

func pathOf(kind, target string) string {
	return "/things/" + strings.Replace(target, "__", "/"+kind+"/", 1)
}

// call invokes an action over HTTP, as the agent. It waits for a command of the host's to
// end, so that the next does not overtake it.
func (s *site) call(target, args string, headers ...string) safety.Result {
	s.t.Helper()
	path := pathOf("actions", target)
	result := rig.Decode[safety.Result](s.t, s.text(http.MethodPost, path, args, append(headers, "Accept", api.Envelope)...))
	if result.Running && strings.HasPrefix(target, "host__") {
		rig.Eventually(s.t, target+" to end", func() bool { return !strings.Contains(s.text(http.MethodGet, path+"/"+result.ID, ""), "running") })
	}
	return result
}

// expect makes a call that must have this verdict.
func (s *site) expect(want, target, args string, headers ...string) safety.Result {
	s.t.Helper()
	result := s.call(target, args, headers...)
	if rig.Verdict(result) != want {
		s.t.Fatalf("%s %s gave %+v, want %s", target, args, result, want)
	}
	return result
}

// decide makes a dry run.
func (s *site) decide(target, args string) safety.Decision {
	s.t.Helper()
	return rig.Decode[safety.Decision](s.t, s.text(http.MethodPost, pathOf("actions", target)+"/dry-run", args))
}

// awaitDecision waits until a dry run gives this code, or for "" until it passes.
func (s *site) awaitDecision(code safety.Code, target, args string) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprintf("%s to get the code %q", target, code), func() bool { return s.decide(target, args).Code == code })
}

func (s *site) status() daemon.Status {
	s.t.Helper()
	return rig.Decode[daemon.Status](s.t, s.text(http.MethodGet, "/things/thingward/properties/status", ""))
}

func (s *site) awaitStatus(what string, holds func(daemon.Status) bool) {
	s.t.Helper()
	rig.Eventually(s.t, what, func() bool { return holds(s.status()) })
}

func settled(status daemon.Status) bool { return len(status.Open)+len(status.Stops) == 0 }

// subscribe returns a function that waits for an event's next reading.
func (s *site) subscribe(target string) func() safety.Reading {
	s.t.Helper()
	_, stream := s.request(http.MethodGet, pathOf("events", target), "", "Accept", api.EventStream+", "+api.Envelope)
	lines := bufio.NewScanner(stream)
	return func() safety.Reading {
		s.t.Helper()
		for lines.Scan() {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				return rig.Decode[safety.Reading](s.t, data)
			}
		}
		s.t.Fatalf("the stream of %s ended: %v", target, lines.Err())
		return safety.Reading{}
	}
}

// entries returns what `thingward log` lists with these flags.
func (s *site) entries(flags ...string) []record.Entry {
	s.t.Helper()
	return jsonLines[record.Entry](s.t, s.Expect(0, append([]string{"log", "--json", "-n", "0"}, flags...)...))
}

// jsonLines decodes the whole lines that are objects.
func jsonLines[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "{") && strings.HasSuffix(line, "\n") {
			values = append(values, rig.Decode[T](t, line))
		}
	}
	return values
}

// awaitStopReason waits until the record gives this reason for a stop.
func (s *site) awaitStopReason(reason string) {
	s.t.Helper()
	rig.Eventually(s.t, "the record to say "+reason, func() bool {
		return slices.ContainsFunc(s.entries("--kind", "stopping"), func(e record.Entry) bool { return strings.Contains(e.Detail, reason) })
	})
}

// expectReceived waits for as many commands as are wanted, and fails unless they are
// those. A stop may be sent again, so a run of them counts as one.
func expectReceived(t *testing.T, received func() []string, want ...string) {
	t.Helper()
	var got []string
	for start := time.Now(); time.Since(start) < rig.Patience; time.Sleep(5 * time.Millisecond) {
		got = slices.CompactFunc(received(), func(a, b string) bool { return a == stood && b == stood })
		if len(got) >= len(want) {
			break
		}
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the device received %q, want %q", got, want)
	}
}
