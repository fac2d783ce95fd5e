package host_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"thingward/daemon"
	"thingward/drivers/host"
	"thingward/hil/rig"
	"thingward/safety"
)

// TestMain lets this program be a declared command, and a daemon that a test can kill.
func TestMain(m *testing.M) {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "dial":
		_, err = net.Dial(args[1], args[2])
	case len(args) == 2 && args[0] == "serve":
		var d *daemon.Daemon
		if d, err = daemon.Start(context.Background(), daemon.Options{Config: args[1]}); err == nil {
			fmt.Println(d.Kernel().Call(context.Background(), safety.Call{Caller: "alice", Target: "host__family"}))
			select {}
		}
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func needSandbox(t *testing.T) {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || version < 6 {
		t.Skip("commands need Linux 6.12 with Landlock")
	}
}

// declare gives a command that takes the string x if its words do, and else asks nobody.
func declare(name, words, more string) string {
	if strings.Contains(words, "{x}") {
		more += `, "args": {"x": {"type": "string"}}`
	} else {
		more += `, "approve": false`
	}
	return fmt.Sprintf(`%q: {"run": [%s], "folders": ["notes", "manual"]%s}`, name, words, more)
}

func script(name, text, more string) string {
	return declare(name, fmt.Sprintf(`"/bin/sh", "-c", %q`, text), more)
}

func commands(t *testing.T, declared ...string) string {
	needSandbox(t)
	return `"folders": {"notes": {"path": "notes", "writable": true}, "manual": {"path": "manual"}}, "commands": {` + strings.Join(declared, ",") + "}"
}

func TestAnArgumentStaysOneWordAndNoOption(t *testing.T) {
	const show = `"/usr/bin/printf", "[%s]", `
	m := start(t, commands(t, declare("bare", show+`"{x}"`, ""), declare("after", show+`"--", "{x}"`, ""),
		declare("joined", show+`"--to={x}"`, ""), declare("open", show+`"--{x}"`, "")))
	m.expect("bare", `{"x": "a b; $(id) {x} *"}`, "completed", `"exit_code":0`, `"[a b; $(id) {x} *]"`)
	m.expect("bare", `{"x": "-rf"}`, "refused input", "dash")
	m.expect("open", `{"x": "force"}`, "refused input", "dash")
	m.expect("bare", `{"x": "a\u0000b"}`, "refused input", "NUL")
	m.expect("bare", `{}`, "refused input")
	m.expect("after", `{"x": "-rf"}`, `"[--][-rf]"`)
	m.expect("joined", `{"x": "-rf"}`, `"[--to=-rf]"`)
}

func TestGuarantee8NoTextOfACallersReachesACommandUnasked(t *testing.T) {
	const text, unasked = `"args": {"x": {"type": "string"}}`, `, "approve": false`
	const folders = `"folders": {"open": {"path": "notes/in", "writable": true, "approve": false},
		"same": {"path": "notes/in"}, "above": {"path": "notes"}, "asked": {"path": "manual", "writable": true}}`
	for command, want := range map[string]string{
		`"run": ["/usr/bin/python3", "-c", "{x}"], ` + text + unasked:                                      "any text as code",
		`"run": ["/usr/bin/ssh", "--", "robot", "{x}"], ` + text + unasked:                                 "any text as code",
		`"run": ["/usr/bin/find", "{x}"], ` + text + unasked:                                               "any text as code",
		`"run": ["/opt/vendor/tool", "--say={x}"], ` + text + unasked:                                      "any text as code",
		`"run": ["/bin/sh", "-c", "eval $1", "sh", "{x}"], ` + text + unasked:                              "any text as code",
		`"run": ["/usr/bin/env", "{x}"], "args": {"x": {"type": "string", "pattern": "^\\w+$"}}` + unasked: "any text as code",
		`"run": ["/usr/bin/make"], "folders": ["open"]` + unasked:                                          "any file as code",
		`"run": ["/usr/bin/make"], "folders": ["asked", "same"]` + unasked:                                 "any file as code",
		`"run": ["/usr/bin/make", "-C", "in"], "folders": ["above"]` + unasked:                             "any file as code",
		`"run": ["/usr/bin/curl"], "folders": ["open"], "network": true`:                                   "any file as code",

		`"run": ["/usr/bin/python3", "-c", "{x}"], "folders": ["open"], ` + text:                      "",
		`"run": ["/usr/bin/make"], "folders": ["asked"], "network": true` + unasked:                   "",
		`"run": ["/usr/bin/make", "{x}"], "args": {"x": {"type": "string", "enum": ["a"]}}` + unasked: "",
		`"run": ["/usr/bin/sleep", "{x}"], "args": {"x": {"type": "number"}}` + unasked:               "",
	} {
		site := configure(t, folders+`, "commands": {"c": {`+command+`}}`)
		_, problems := daemon.Check(t.Context(), daemon.Options{Config: site.Path})
		if (problems == nil) != (want == "") || !strings.Contains(fmt.Sprint(problems), want) {
			t.Errorf("%s gave %v, want %q", command, problems, want)
		}
	}
}

func TestAnUnaskedCommandTakesOnlyTheListedWords(t *testing.T) {
	m := start(t, commands(t, `"mark": {"run": ["/bin/cp", "a.txt", "{x}"], "folders": ["notes"], "approve": false,
		"args": {"x": {"type": "string", "enum": ["listed"]}}}`))
	for word, want := range map[string]string{"listed": "first", "other": ""} {
		m.finish("mark", m.call("host__mark", fmt.Sprintf(`{"x": %q}`, word)))
		if got := m.content("notes/" + word); got != want {
			t.Errorf("%s holds %q, want %q", word, got, want)
		}
	}
}

func TestACommandReachesOnlyItsFolders(t *testing.T) {
	m := start(t, commands(t, declare("cat", `"/bin/cat", "{x}"`, ""), declare("copy", `"/bin/cp", "a.txt", "{x}"`, ""),
		declare("link", `"/bin/ln", "{x}", "linked"`, ""), declare("chmod", `"/bin/chmod", "0", "{x}"`, ""), declare("env", `"/usr/bin/env"`, ""),
		script("signal", "kill -0 $PPID", "")))
	with := func(path string) string { return fmt.Sprintf(`{"x": %q}`, path) }
	m.expect("cat", with("../manual/page.txt"), "completed", "a page")
	m.expect("copy", with("b.txt"), "completed")
	for _, path := range []string{m.Path, m.path("outside.txt"), fmt.Sprintf("/proc/%d/environ", os.Getpid())} {
		m.expect("cat", with(path), "failed", "Permission denied", `"stdout":""`)
	}
	for _, path := range []string{m.Path, m.path("state/new"), m.path("manual/page.txt")} {
		m.expect("copy", with(path), "failed", "Permission denied")
	}
	m.expect("link", with(m.Path), "failed")
	m.expect("chmod", with(m.Path), "failed", "not permitted")
	m.expect("signal", "", "failed", "not permitted")
	if got := m.expect("env", "", "completed", "PATH="); strings.Contains(got, "TOKEN") {
		t.Errorf("the daemon's environment got through: %s", got)
	}
}

func TestACommandCannotUseTheDaemonsSocket(t *testing.T) {
	self, err := os.Executable()
	rig.Must(t, err)
	dial := func(name, network, more string) string {
		return declare(name, fmt.Sprintf(`%q, "dial", %q, "{x}"`, self, network), more)
	}
	const online = `, "network": true`
	m := start(t, commands(t, dial("unix", "unix", online), dial("online", "tcp", online), dial("offline", "tcp", "")))
	device := fmt.Sprintf(`{"x": %q}`, strings.TrimPrefix(m.Device, "http://"))
	m.expect("online", device, "completed")
	m.expect("offline", device, "failed", "socket: operation not permitted")
	m.expect("unix", fmt.Sprintf(`{"x": %q}`, m.Socket()), "failed", "socket: operation not permitted")
}

func TestCommandsEndWithinTheirLimits(t *testing.T) {
	m := start(t, commands(t, script("slow", "sleep 600", `, "timeout": 0.2`), script("loud", "yes", ""), script("nap", "sleep 600", ""),
		script("wrong", "echo no >&2; exit 3", ""), declare("missing", `"/usr/bin/no-such-program"`, "")))
	m.expect("slow", "", "failed", "time limit")
	if got := m.expect("loud", "", "failed", "printing more"); strings.Count(got, `y\n`) != host.MaxOutput/2 {
		t.Errorf("kept %d bytes", len(got))
	}
	m.expect("wrong", "", "failed", `"exit_code":3`, `"stderr":"no\n"`)
	m.expect("missing", "", "failed", "no such file")
	for range host.MaxRunning {
		if result := m.call("host__nap", ""); !result.Running {
			t.Fatalf("got %+v", result)
		}
	}
	m.expect("nap", "", "failed", "running already")
}

// family leaves a child that ignores polite signals and tries to leave the group.
const family = `trap '' TERM HUP; setsid sleep 600 || sleep 600 & echo $! > child; `

// awaitChild returns a function that waits for the end of family's child.
func awaitChild(m machine) (awaitEnd func()) {
	rig.Eventually(m.t, "the child to start", func() bool { return strings.HasSuffix(m.content("notes/child"), "\n") })
	return func() {
		rig.Eventually(m.t, "the child to end", func() bool {
			stat, err := os.ReadFile("/proc/" + strings.TrimSpace(m.content("notes/child")) + "/stat")
			return err != nil || strings.Contains(string(stat), ") Z ")
		})
	}
}

func TestGuarantee7StopKillsTheWholeGroup(t *testing.T) {
	for _, halt := range []string{"thingward__stop", "thingward__release"} {
		m := start(t, commands(t, script("family", family+"sleep 600", `, "timeout": 600`)))
		result := m.call("host__family", "")
		awaitEnd := awaitChild(m)
		m.call(halt, "")
		if got := m.finish("family", result); !strings.HasPrefix(got, "cancelled") {
			t.Errorf("after %s: %s", halt, got)
		}
		awaitEnd()
	}
}

func TestNothingOutlivesItsCommand(t *testing.T) {
	m := start(t, commands(t, script("family", family, `, "timeout": 600`), script("leave", "setsid true", "")))
	m.expect("family", "", "completed")
	awaitChild(m)()
	m.expect("leave", "", "failed", "not permitted")
}

func TestGuarantee6KilledDaemonLeavesNoCommand(t *testing.T) {
	m := machine{Site: configure(t, commands(t, script("family", family+"sleep 600", `, "timeout": 600`))), t: t}
	victim := rig.Start(t, exec.Command(os.Args[0], "serve", m.Path))
	awaitEnd := awaitChild(m)
	victim.Stop(syscall.SIGKILL)
	awaitEnd()
	d, err := daemon.Start(t.Context(), daemon.Options{Config: m.Path})
	m.Must(err)
	m.Must(d.Close())
}

func TestACommandCanBeAStop(t *testing.T) {
	m := start(t, commands(t, script("off", "echo off > state", "")))
	m.Write("safety/host.json", `{"stop": {"rover__beep": [{"invoke": "host__off"}]}}`)
	m.Must(m.Reload())
	m.call("rover__beep", `{"volume": 1}`)
	m.call("thingward__release", "")
	if got := m.content("notes/state"); got != "off\n" {
		t.Errorf("the stop left %q", got)
	}
}
