package host_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"thingward/daemon"
	"thingward/daemon/daemontest"
	"thingward/hil/rig"
	"thingward/safety"
	"thingward/wot"
)

const notes = `"folders": {"notes": {"path": "notes", "writable": true, "approve": false}, "manual": {"path": "manual"}}`

// A machine is a daemon whose person alice may use all that "host" declares.
type machine struct {
	*daemontest.Site
	*daemon.Daemon
	t *testing.T
}

func configure(t *testing.T, host string) *daemontest.Site {
	site := daemontest.NewSite(t)
	site.Write("notes/a.txt", "first")
	site.Write("manual/page.txt", "a page")
	site.Write("outside.txt", "private")
	site.Edit("thingward.json", `"may": ["thingward__resume"]`, `"person": "alice", "may": ["*"]`)
	site.Edit("thingward.json", `"fleet"`, `"host": {`+host+`}, "fleet"`)
	return site
}

func start(t *testing.T, host string) machine {
	site := configure(t, host)
	d, err := daemon.Start(t.Context(), daemon.Options{Config: site.Path, Socket: true})
	site.Must(err)
	t.Cleanup(func() { site.Must(d.Close()) })
	return machine{site, d, t}
}

func (m machine) path(name string) string { return filepath.Join(m.Folder, name) }

func (m machine) content(name string) string {
	data, _ := os.ReadFile(m.path(name))
	return string(data)
}

func (m machine) call(target, args string) safety.Result {
	return m.Kernel().Call(m.t.Context(), safety.Call{Caller: "alice", Target: target, Args: []byte(args)})
}

// finish sums up how a call ends, as its outcome or state, code, detail and output.
func (m machine) finish(action string, result safety.Result) string {
	if !result.Running {
		return fmt.Sprintf("%s %s %s %s", result.Outcome, result.Code, result.Detail, wot.AppendJSON(nil, result.Output))
	}
	ctx, cancel := context.WithTimeout(m.t.Context(), rig.Patience)
	defer cancel()
	task, _ := m.Kernel().AwaitTask(ctx, "alice", "host__"+action, result.ID, nil)
	return fmt.Sprintf("%s %s %s", task.State, task.Detail, wot.AppendJSON(nil, task.Output))
}

// expect says yes if it is asked.
func (m machine) expect(action, args string, parts ...string) string {
	m.t.Helper()
	got, _ := m.reply(action, args, true)
	for _, part := range parts {
		if !strings.Contains(got, part) {
			m.t.Errorf("%s %.200s gave %.600s, want %q", action, args, got, part)
		}
	}
	return got
}

// answer makes a call that must wait for alice, and gives her answer.
func (m machine) answer(action, args string, yes bool) string {
	m.t.Helper()
	got, asked := m.reply(action, args, yes)
	if !asked {
		m.t.Fatalf("%s did not ask: %s", action, got)
	}
	return got
}

func (m machine) reply(action, args string, yes bool) (got string, wasAsked bool) {
	m.t.Helper()
	asked, done := make(chan string, 1), make(chan safety.Result, 1)
	go func() {
		done <- m.Kernel().Call(m.t.Context(), safety.Call{Caller: "alice", Target: "host__" + action, Args: []byte(args),
			Waiting: func(q safety.Question) { asked <- q.ID }})
	}()
	select {
	case id := <-asked:
		rig.Eventually(m.t, "the answer to be taken", func() bool {
			return m.call("thingward__answer", fmt.Sprintf(`{"id": %q, "yes": %t}`, id, yes)).Outcome.Done()
		})
	case result := <-done:
		return m.finish(action, result), false
	}
	return m.finish(action, <-done), true
}
