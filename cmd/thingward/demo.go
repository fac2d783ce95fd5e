package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"thingward/daemon"
	"thingward/hil/sim"
)

func (a *app) demoCommand() *cobra.Command {
	options := daemon.Options{HTTP: true, Socket: true, Watch: true}
	var pilot demoPilot
	command := a.command("demo [FOLDER]", "Guard a simulated work cell, with nothing to set up", func(ctx context.Context, args []string) (err error) {
		if a.named || a.state != "" || a.simulate {
			return usageError("the demo has its own configuration, state and devices; to simulate yours, use `thingward serve --simulate`")
		}
		if err := pilot.chooseModel(); err != nil {
			return err
		}
		folder := args[0]
		if folder == "" {
			if folder, err = os.MkdirTemp("", "thingward.demo."); err != nil {
				return fmt.Errorf("%w; name a folder for the demo", err)
			}
			defer os.RemoveAll(folder)
		}
		// Ctrl-Z would freeze the leases, and so would reading the terminal from the background.
		signal.Ignore(syscall.SIGTSTP, syscall.SIGTTIN)
		options.Logger = a.logger(slog.LevelWarn)
		demo, err := sim.StartDemo(ctx, folder, options)
		if err != nil {
			return err
		}
		if err = a.introduce(demo, demo.Tour(ctx), args[0] == ""); err == nil {
			a.attend(ctx, demo, pilot)
		}
		return errors.Join(err, demo.Close())
	})
	command.Use = "demo [FOLDER]"
	command.Long = `Guard a simulated work cell, with nothing to set up. It touches no real device.

Its configuration is in a temporary folder. Name a FOLDER to keep your edits and
the record from one run to the next.`
	command.Flags().StringVar(&options.Listen, "listen", "", "serve HTTP at this `address`, not on any free port")
	pilot.addFlags(command)
	return command
}

// program returns how to run this binary again: by its name where PATH leads to it.
func program() (short, full string) {
	full, err := os.Executable()
	if err != nil {
		return "thingward", "thingward"
	}
	found, _ := exec.LookPath("thingward") // What is not found is not the same file.
	theirs, _ := os.Stat(found)
	if ours, _ := os.Stat(full); os.SameFile(ours, theirs) {
		return "thingward", full
	}
	return full, full
}

var shellWord = regexp.MustCompile(`^[\w./:=@%+-]+$`)

func shellQuote(word string) string {
	if shellWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// demoTrials are the commands to try: a name, what follows the configuration, and why.
var demoTrials = [][3]string{
	{"explain", "assistant", "What may the model do?"},
	{"call", `--as assistant pump__dose '{"ml": 40}'`, "Dose three times, and meet the hourly total:"},
	{"call", `--as assistant rover__drive '{"linear": {"x": 0.3}}' --hold 20`, "Drive, and open the gate meanwhile (g):"},
	{"call", "--as assistant tank__drain", "Ask for something that needs the knob (y):"},
	{"test", "", "Run the cell's safety case:"},
}

func (a *app) introduce(demo *sim.Demo, tour []sim.Showing, temporary bool) error {
	short, full := program()
	link := a.openDemoConsole(demo)
	mcp := struct {
		Command string   `json:"command"`
		Args    []string `json:"args"`
	}{full, []string{"mcp", demo.Config, sim.Assistant}}
	return a.show(map[string]any{"config": demo.Config, "url": demo.Daemon.URL(), "console": link, "mcp": mcp, "calls": tour}, func(t *table) {
		t.row("Thingward is guarding a simulated work cell: a ROS 2 rover, a pump and a heater")
		t.row("on HTTP, a tank on CoAP, and a gate and a panel on GPIO.")
		for _, shown := range tour {
			t.row()
			describeShowing(t, shown)
		}
		t.row()
		t.row("Connect an MCP client:")
		t.row("  " + compact(map[string]any{"mcpServers": map[string]any{"thingward": mcp}}))
		t.row()
		t.row("Try these in another terminal:")
		for _, trial := range demoTrials {
			t.row("  # " + trial[2])
			t.row("  " + words(" ", shellQuote(short), trial[0], shellQuote(demo.Config), trial[1]))
		}
		t.row()
		t.row("Edit the files in " + filepath.Dir(demo.Config) + ": a saved change is in force at once.")
		if temporary {
			t.row("They go when the demo ends. `thingward demo FOLDER` keeps them.")
		}
		t.row()
		describeControls(t)
		t.row()
		if link != "" {
			t.row("Open the console, with a map of the cell: " + link)
			t.row()
		}
		t.row("Serving" + when(demo.Daemon.URL() != "", " at "+demo.Daemon.URL()) + ". Ctrl-C ends the demo.")
	})
}

func describeShowing(t *table, shown sim.Showing) {
	t.row(shown.Caller + " calls " + shown.Target + " " + shown.Args)
	result := shown.Result
	outcome := string(result.Outcome) + when(result.Code != "", " ("+string(result.Code)+")")
	if !result.Outcome.Done() {
		t.row("  " + outcome + ": " + result.Detail)
		return
	}
	t.row("  allowed, and " + words(": ", outcome, result.Detail))
	for _, check := range shown.Checks {
		if check.Detail != "" {
			t.row("    "+check.Name, check.Detail)
		}
	}
}

func describeControls(t *table) {
	t.row("Work the cell by hand: type a letter here, then Enter.")
	for _, control := range sim.Controls {
		t.row("  "+control.Key, control.Does)
	}
}

// attend works the controls and tells what happens, until ctx ends.
func (a *app) attend(ctx context.Context, demo *sim.Demo, pilot demoPilot) {
	defer a.progress.during("")()
	const backlog = 256
	// A terminal that is slow or paused loses lines here. The record has them all.
	lines := make(chan string, backlog)
	defer demo.Daemon.Kernel().Record().Follow(func(line []byte) {
		select {
		case lines <- string(line):
		default:
		}
	})()
	typed, seen, last := a.typedLines(ctx), demo.Cell.State(), demo.Daemon.Kernel().Record().Last()
	ended, wait := pilot.start(ctx, demo)
	defer wait()
	looks := time.NewTicker(50 * time.Millisecond)
	defer looks.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case line, more := <-typed:
			if !more { // The input's end is not the demo's.
				typed = nil
			}
			a.operate(demo, line.text)
		case line := <-lines:
			var entry daemon.Entry
			if json.Unmarshal([]byte(line), &entry) == nil && entry.Seq > last {
				a.narrate(entry, entry.Seq-last-1)
				last = entry.Seq
			}
		case ending := <-ended:
			a.note("%s", ending)
		case <-looks.C:
		}
		now := demo.Cell.State()
		for _, change := range now.Since(seen) {
			a.note("%s", "        "+change)
		}
		seen = now
	}
}

func (a *app) operate(demo *sim.Demo, typed string) {
	for word := range strings.FieldsSeq(strings.ToLower(typed)) {
		if !demo.Cell.Operate(word) && !a.json {
			_ = a.show(nil, describeControls) // The demo serves on without a terminal.
		}
	}
}

func (a *app) narrate(entry daemon.Entry, missed uint64) {
	if missed > 0 {
		a.note("(%d entries are left out here; `thingward log` has them)", missed)
	}
	if entry.Kind != "read" && entry.Kind != "tick" && entry.Kind != "closed" {
		_ = a.showEntry(entry) // The demo serves on without a terminal.
	}
}
