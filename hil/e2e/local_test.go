//go:build hil

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"thingward/drivers/gpio"
	"thingward/drivers/sim"
	"thingward/hil/rig"
	"thingward/wot"
)

// These machines have no network between them and the daemon.

// A plug is the link of a machine that cannot be muted.
type plug struct{ pull, push func() }

func (plug) Mute()      { panic("the test must declare that it needs muting") }
func (p plug) Cut()     { p.pull() }
func (p plug) Restore() { p.push() }

// startGPIOMachine drives by a line and doses by a duty cycle, so doses are at most 1.
func startGPIOMachine(t *testing.T) *machine {
	binding, chip := gpio.NewVirtual()
	t.Cleanup(func() { rig.Must(t, binding.Close()) })
	var commands logbook
	chip.OnWrite(func(line string, level float64) {
		switch {
		case line == "chip/drive":
			commands.note("drive", fmt.Sprintf(`{"speed":%g}`, level))
		case level == 0: // Every output is made idle when it is let go.
		case line == "pwmchip0/0":
			commands.note("dose", ml(level))
		default:
			commands.note(line, "")
		}
	})
	return &machine{
		link: plug{chip.Unplug, chip.Plug}, binding: binding, base: "gpio://chip/", done: "confirmed",
		hrefs:    map[string]string{"dose": "gpio://pwmchip0/0", "purge": "purge?set=on"},
		received: commands.read,
		report:   func(name, value string) { chip.Set("chip/"+name, value == "true" || value == "1") },
	}
}

type twinLink struct{ *sim.Twin }

func (l twinLink) Mute() { l.Hang() }

func startTwinMachine(t *testing.T) *machine {
	binding := sim.New()
	t.Cleanup(func() { rig.Must(t, binding.Close()) })
	twin := binding.Twin("rover")
	return &machine{
		link: twinLink{twin}, binding: binding, base: "local://rover/", done: "confirmed",
		received: func() (commands []string) {
			for _, receipt := range twin.Received() {
				commands = append(commands, receipt.Name+" "+asJSON(receipt.Args))
			}
			return commands
		},
		report: func(name, text string) {
			if name == "bump" {
				twin.Emit(name, reported(text))
			} else {
				twin.Set(name, reported(text))
			}
		},
	}
}

// reported reads JSON, or else a bare word.
func reported(text string) any {
	if value, err := wot.ParseJSON([]byte(text)); err == nil {
		return value
	}
	return text
}

// startHostMachine is a program that logs its arguments. It is cut off by being moved away.
func startHostMachine(t *testing.T) *machine {
	program, folder := filepath.Join(t.TempDir(), "rover"), t.TempDir()
	rig.Must(t, os.WriteFile(program, []byte("#!/bin/sh\necho \"$@\" >>log\n"), 0o755))
	command := func(name, arg string) string {
		return fmt.Sprintf(`%[1]q: {"run": [%[2]q, %[1]q, "{\"%[3]s\":{%[3]s}}"], "args": {%[3]q: {"type": "number"}},
			"folders": ["rover"], "approve": false}`, name, program, arg)
	}
	return &machine{
		name: "host", done: "confirmed",
		link: plug{
			pull: func() { rig.Must(t, os.Rename(program, program+".gone")) },
			push: func() { rig.Must(t, os.Rename(program+".gone", program)) },
		},
		announce: func(string) string { return rig.TD("spare", "local://spare/", `"properties": {}`) },
		join: func(s *site) {
			s.Edit("thingward.json", "{", fmt.Sprintf(`{"host": {"folders": {"rover": {"path": %q, "writable": true}}, "commands": {%s, %s, %s}},`,
				folder, command("drive", "speed"), command("dose", "ml"), command("purge", "ml")))
		},
		received: func() (commands []string) {
			log, _ := os.ReadFile(filepath.Join(folder, "log")) // There is none before the first command.
			for line := range strings.Lines(string(log)) {
				commands = append(commands, strings.TrimSpace(line))
			}
			return commands
		},
	}
}
