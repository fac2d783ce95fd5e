//go:build hil

package fleet

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"thingward/hil/rig"
	"thingward/wot/fleetbus"
)

func TestTakingEveryKeyOrTheGrantsAwayShutsCallersOut(t *testing.T) {
	t.Parallel()
	for name, revoke := range map[string]func(*fleet){
		"no keys":   func(f *fleet) { f.Write("keys/jwks.json", `{"keys": []}`) },
		"no grants": func(f *fleet) { rig.Must(f.t, os.Remove(f.Path("policy/grants.json"))) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			f.startBroker()
			f.startGateway()
			pilot := f.dial("pilot")
			rig.Contains(t, pilot.ask("rover/actions/dose", dose(1)), "done")
			revoke(f)
			rig.Eventually(t, "the refusal", func() bool { return strings.Contains(pilot.ask("rover/props/mode/read", ""), `"denied":true`) })
			rig.Contains(t, pilot.ask("rover/actions/dose", dose(2)), `"denied":true`)
			f.device.expect(dosed(1))
		})
	}
}

func (f *fleet) editACL(old, next string) {
	reloads := func() int { return strings.Count(f.broker.Output(), "Reloading config") }
	before := reloads()
	f.Edit("policy/acl", old, next)
	rig.Must(f.t, f.broker.Process.Process.Signal(syscall.SIGHUP))
	rig.Eventually(f.t, "the broker's reload", func() bool { return reloads() > before })
}

func TestHostsOwnHoldAndRepeatWorkUnderThingagentsACL(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Write("guards.json", "{"+driveStop+"}")
	f.Write("own.json", "{"+driveStop+`, "lease": {"rover__drive": {"for": 5, "longest": 30, "repeat": 1}}}`)
	f.Edit("thingward.json", "{", `{"safety": "own.json",`)
	f.startBroker()
	_, ours, _ := strings.Cut(f.read("policy/acl"), "# Thingward")
	f.editACL(ours, "\n")
	f.startGateway()
	f.Serve()
	hold := fmt.Sprint((fleetbus.Abandoned + fleetbus.Heartbeat).Seconds())
	rig.Contains(t, f.Expect(0, "call", "--json", "--as", "pilot", "--hold", hold, "rover__drive", fast), "stopped after "+hold+" s: its hold ended")
}

func TestGuarantee10TDThatTheBrokerRefusedIsOfferedAgain(t *testing.T) {
	t.Parallel()
	const rule = "topic write tc/rover/td\n"
	f := newFleet(t)
	f.startBroker()
	f.editACL(rule, "# none\n")
	f.startGateway()
	rig.Contains(t, f.gateway.Output(), "does not let this gateway publish")
	f.editACL("# none\n", rule)
	rig.Contains(t, f.dial("pilot").listen(fleetbus.TDTopic("tc", "rover"))(), "urn:test:rover")
}
