// Package doctor finds what is wrong with a site, and says how to fix it. It moves
// nothing, claims no GPIO line and writes no file.
package doctor

import (
	"context"
	"fmt"
	"time"

	"thingward/daemon/config"
	"thingward/daemon/socket"
	"thingward/wot"
	"thingward/wot/fleetbus"
)

// devicePatience is how long a device gets to answer.
const devicePatience = 4 * time.Second

// A Level says how much a finding matters.
type Level string

// The levels of a finding.
const (
	Fine    Level = "ok"
	Warning Level = "warning"
	Problem Level = "problem"
)

// A Finding is the result of one of the doctor's checks.
type Finding struct {
	Level  Level  `json:"level"`
	Check  string `json:"check"`
	Detail string `json:"detail"`
	// Fix is given unless the level is Fine.
	Fix string `json:"fix,omitempty"`
}

func fine(check, format string, args ...any) Finding {
	return Finding{Level: Fine, Check: check, Detail: fmt.Sprintf(format, args...)}
}

// OrFine gives the findings, or says that there are none.
func OrFine(findings []Finding, check, detail string) []Finding {
	if len(findings) == 0 {
		return []Finding{fine(check, "%s", detail)}
	}
	return findings
}

// Files checks what is the same whoever looks: the configuration, the clock, the disk,
// and who can touch the files at paths. loaded is nil if there are problems.
func Files(home socket.Home, loaded *config.Loaded, paths []string, problems config.Problems) (findings []Finding) {
	for _, problem := range problems {
		findings = append(findings, Finding{Problem, "config", problem.Error(), "edit the file; until then a running daemon keeps its last good configuration"})
	}
	findings = OrFine(findings, "config", home.Config+" has no problems")
	findings = append(findings, checkClock(time.Now(), clockSynchronized()))
	return append(findings, checkMachine(home, loaded, paths)...)
}

// A Kit is what devices are tried with.
type Kit struct {
	// Drivers, by scheme, must be the doctor's alone. It only connects and listens.
	Drivers map[string]wot.Binding
	// Dial reaches the fleet's broker.
	Dial fleetbus.Dial
	// Lines lists this machine's GPIO lines, and claims none.
	Lines func() ([]Line, error)
	// Simulated says that no device is to be tried.
	Simulated bool
}

// Peers checks what depends on who looks: the devices, the models and their secrets.
func Peers(ctx context.Context, loaded *config.Loaded, kit Kit) (findings []Finding) {
	for _, advice := range loaded.Advice() {
		findings = append(findings, Finding{Warning, "config", advice.Error(), "change that place in the file, unless you mean it so"})
	}
	devices := func() []Finding {
		if kit.Simulated {
			return []Finding{fine("device", "every device is a simulated twin")}
		}
		ctx, cancel := context.WithTimeout(ctx, devicePatience)
		defer cancel()
		return checkDevices(ctx, loaded.Things, kit)
	}
	bus := func() []Finding { return checkBus(ctx, loaded.Bus, kit.Dial) }
	return append(findings, together(devices, bus, func() []Finding { return checkModels(ctx, loaded.AgentSpec) })...)
}
