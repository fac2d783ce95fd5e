package host_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"thingward/drivers/host"
	"thingward/hil/rig"
	"thingward/wot"
)

// overdue is a context after a pause of the whole process: its timer has yet to fire.
type overdue struct{ context.Context }

func (overdue) Deadline() (time.Time, bool) { return time.Now().Add(-time.Second), true }

func TestGuarantee3NothingIsWrittenOrRunPastItsDeadline(t *testing.T) {
	needSandbox(t)
	type object = map[string]any
	folder, binding := t.TempDir(), host.New()
	defer binding.Close()
	for name, terms := range map[string]object{
		"written": {"host:files": object{"folder": folder, "verb": "write"}},
		"run": {"host:command": object{
			"argv": []any{"/usr/bin/touch", "{path}"}, "timeout": 60.0,
			"sandbox": object{"dir": folder, "read": []any{"/"}, "write": []any{folder}},
		}},
	} {
		endpoint, err := binding.Bind(&wot.Form{Affordance: &wot.Affordance{Thing: &wot.Thing{Name: host.Scheme}}, Terms: terms}, wot.OpInvoke)
		rig.Must(t, err)
		command, err := endpoint.(wot.Sender).Prepare(object{"path": name})
		rig.Must(t, err)
		for i, ctx := range []context.Context{overdue{t.Context()}, t.Context()} {
			_, err := command(ctx, wot.Order{Stop: true}) // A stop is waited for.
			if _, missing := os.Stat(filepath.Join(folder, name)); (err == nil) != (i == 1) || (missing == nil) != (i == 1) {
				t.Errorf("%s, call %d: %v; the file: %v", name, i, err, missing)
			}
		}
	}
}
