//go:build hil

package fleet

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"thingward/hil/rig"
	"thingward/wot/fleetbus"
)

const driveStop = `"stop": {"rover__drive": [{"invoke": "rover__drive", "args": {"speed": 0}}]}`

func TestGuarantee6CallWithNoLeaseLastsAsLongAsItsHost(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Write("guards.json", "{"+driveStop+"}")
	f.start().expect("confirmed", "rover__drive", fast)
	time.Sleep(fleetbus.Abandoned + fleetbus.Heartbeat)
	f.device.expect(drove)
	f.Daemon.Stop(syscall.SIGKILL)
	f.device.expect(drove, stood)
}

func TestGuarantee6CallEndsAtTheGatewayWhenItsCallerLeavesTheHost(t *testing.T) {
	t.Parallel()
	f := newFleet(t).start()
	server := f.callByMCP("rover__drive", fast)
	f.expect("refused lease", "rover__drive", fast) // The same identity, on another connection.
	server.Stop(syscall.SIGKILL)
	f.device.expect(drove, stood)
}

func TestGuarantee6CallEndsAtTheGatewayWhenItsHostTakesTheGrantAwayOrShutsDown(t *testing.T) {
	t.Parallel()
	f := newFleet(t).start()
	f.expect("confirmed", "rover__drive", fast)
	f.Edit("thingward.json", `"rover__sweep", `, "")
	rig.Eventually(t, "the reload", func() bool { return !strings.Contains(f.Expect(0, "things", "--as", "pilot"), "rover__sweep") })
	f.expect("confirmed", "thingward__keepalive", "")
	f.Edit("thingward.json", `"rover__drive", `, "")
	f.device.expect(drove, stood)

	f.Edit("thingward.json", `"may": [`, `"may": ["rover__drive", `)
	rig.Eventually(t, "the grant", func() bool { return strings.Contains(f.Expect(0, "things", "--as", "pilot"), "rover__drive") })
	rig.Start(t, f.Command("call", "--as", "pilot", "--hold", "500", "rover__drive", fast))
	f.device.expect(drove, stood, drove)
	f.Daemon.Stop(syscall.SIGTERM)
	f.device.expect(drove, stood, drove, stood)
}

func TestGuarantee7HostsStopReachesACallThatWasOnItsWay(t *testing.T) {
	t.Parallel()
	f := newFleet(t).start()
	f.device.deaf.Store(true)
	rig.Start(t, f.Command("call", "--as", "pilot", "rover__drive", fast))
	f.device.expect(drove)
	f.device.deaf.Store(false)
	f.Expect(0, "stop", "thingward.json")
	f.device.expect(drove, stood)
}

func TestGuarantee4ReleaseNamesAGatewayThatDidNotAnswer(t *testing.T) {
	t.Parallel()
	f := newFleet(t).start()
	f.expect("confirmed", "rover__drive", fast)
	f.gateway.Freeze(t)
	result := f.call("thingward__release", "")
	rig.Must(t, f.gateway.Process.Signal(syscall.SIGCONT))
	rig.Contains(t, fmt.Sprint(result), "not every device has stopped", "rover__drive")
	f.device.expect(drove, stood)
}

func TestKeepaliveAndHoldRenewTheGatewaysLease(t *testing.T) {
	t.Parallel()
	const term = 3 * time.Second
	guards := fmt.Sprintf(`{%s, "lease": {"rover__drive": {"for": %g}}}`, driveStop, term.Seconds())
	t.Run("keepalive", func(t *testing.T) {
		t.Parallel()
		f := newFleet(t)
		f.Write("guards.json", guards)
		f.start().expect("refused lease", "thingward__keepalive", "")
		f.expect("confirmed", "rover__drive", fast)
		for start := time.Now(); time.Since(start) < term+time.Second; time.Sleep(term / 10) {
			rig.Contains(t, fmt.Sprint(f.expect("confirmed", "thingward__keepalive", `{"target": "rover__drive"}`).Output), "target:rover__drive")
		}
		f.device.expect(drove)
		f.device.expect(drove, stood)
		f.expect("refused lease", "thingward__keepalive", "")
	})
	for name, own := range map[string]string{"hold": "{}", "hold, with a stop at the host too": "{" + driveStop + "}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			f.Write("guards.json", guards)
			f.Write("own.json", own)
			f.Edit("thingward.json", "{", `{"safety": "own.json",`)
			rig.Contains(t, f.start().Expect(0, "call", "--json", "--as", "pilot", "--hold", "5", "rover__drive", fast), "stopped after 5 s: its hold ended")
			if got := f.device.commands(); !slices.Equal(got, []string{drove, stood}) {
				t.Fatalf("at the answer the device had received %q", got)
			}
			if log := f.Expect(0, "log", "gateway.json", "--json", "-n", "0"); strings.Contains(log, "lease expired") {
				t.Fatal(log)
			}
		})
	}
}

func TestGuarantee6HoldEndsOnlyItsOwnCallAndEndsWithAStopOrItsHost(t *testing.T) {
	t.Parallel()
	const ran, rested = `mode "run"`, `mode "rest"`
	f := newFleet(t)
	f.Write("guards.json", `{"stop": {"rover__drive": [{"invoke": "rover__drive", "args": {"speed": 0}}],
		"rover__mode": [{"invoke": "rover__mode", "args": "rest"}]}, "lease": {"rover__drive": {"for": 3}}}`)
	f.start()
	hold := func(seconds, target, args string) *rig.Process {
		return rig.Start(t, f.Command("call", "--as", "pilot", "--hold", seconds, target, args))
	}
	f.Expect(3, "call", "--as", "pilot", "--hold", "1", "rover__dose", dose(1))
	driving := hold("25", "rover__drive", fast)
	f.device.expect(drove)
	hold("0.1", "rover__mode", `"run"`).Await(t, regexp.MustCompile("its hold ended"))
	f.device.expect(drove, ran, rested)
	f.Expect(0, "stop", "thingward.json")
	driving.Await(t, regexp.MustCompile("it ended early"))
	f.device.expect(drove, ran, rested, stood)

	f.Expect(0, "resume")
	hold("25", "rover__drive", fast)
	f.device.expect(drove, ran, rested, stood, drove)
	f.Daemon.Stop(syscall.SIGKILL)
	f.device.expect(drove, ran, rested, stood, drove, stood)
	f.awaitInGatewaysRecord("its lease expired")
}

// awaitInGatewaysRecord allows for a stop's reaching its device before it reaches the disk.
func (f *fleet) awaitInGatewaysRecord(text string) {
	f.t.Helper()
	rig.Eventually(f.t, "the record to say "+text, func() bool {
		return strings.Contains(f.Expect(0, "log", "gateway.json", "--json", "-n", "0"), text)
	})
}

func TestGuarantee6HoldThatTimesOutIsStoppedThoughTheGatewayStillAwaitsItsDevice(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Write("guards.json", "{"+driveStop+"}")
	f.Edit("thingward.json", `"timeout": 30`, `"timeout": 5`)
	f.start().device.deaf.Store(true)
	holding := rig.Start(t, f.Command("call", "--as", "pilot", "--hold", "20", "rover__drive", fast))
	f.device.expect(drove)
	f.device.deaf.Store(false)
	holding.Await(t, regexp.MustCompile("its outcome was unknown"))
	f.device.expect(drove, stood)
}

func TestGuarantee6HoldThatItsDeviceRejectsIsStopped(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Write("guards.json", "{"+driveStop+"}")
	f.start().device.rejecting.Store(true)
	rig.Contains(t, f.Expect(4, "call", "--json", "--as", "pilot", "--hold", "20", "rover__drive", fast), "its outcome was failed")
	f.device.expect(drove, stood)
}

func TestGuarantee6CallerWithNoHeartbeatKeepsACallOpenOnlyByAskingOrByALease(t *testing.T) {
	t.Parallel()
	const timeout, ran = 3 * time.Second, `mode "run"`
	f := newFleet(t)
	f.Write("guards.json", `{"stop": {"rover__drive": [{"invoke": "rover__drive", "args": {"speed": 0}}],
		"rover__mode": [{"invoke": "rover__mode", "args": "rest"}]}, "lease": {"rover__mode": {"for": 600}}}`)
	f.Edit("gateway.json", "{", fmt.Sprintf(`{"timeout": %g,`, timeout.Seconds()))
	f.startBroker()
	f.startGateway()
	pilot := f.dial("pilot")
	pilot.ask("rover/props/mode/write", `{"value": "run"}`)
	pilot.ask("rover/actions/drive", fast)
	for start := time.Now(); time.Since(start) < timeout+time.Second; time.Sleep(timeout / 20) {
		pilot.ask("rover/props/mode/read", "")
	}
	f.device.expect(ran, drove)
	f.device.expect(ran, drove, stood)
	f.awaitInGatewaysRecord("pilot sends no heartbeat")
	rig.Contains(t, fmt.Sprint(f.status("gateway.json").Open), "rover__mode")
}

func TestGuarantee7ResumeThatCameTooLateLiftsNothing(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Edit("gateway.json", "{", `{"people": [{"name": "alice", "may": ["thingward__resume"]}],`)
	f.startBroker()
	f.startGateway()
	alice := f.dial("alice")
	rig.Contains(t, alice.ask("rover/actions/thingward__stop", "{}"), `"latched":true`)
	for range 12 {
		late := alice.request("rover/actions/thingward__resume", "{}")
		late.Set(fleetbus.Within, "0.000000001")
		rig.Contains(t, alice.send(late).Get(fleetbus.Code), "stale")
	}
	rig.Contains(t, alice.ask("rover/actions/thingward__resume", "{}"), `"latched":false`)
}

func TestGuarantee3RequestMeantForAnEarlierConnectionIsNeverSent(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.startBroker()
	f.startGateway()
	pilot := f.dial("pilot")
	late := pilot.request("rover/actions/dose", dose(1))
	late.Set(fleetbus.Deadline, fleetbus.Clock{Epoch: "earlier", Elapsed: time.Hour}.String())
	rig.Contains(t, pilot.send(late).Get(fleetbus.Code), "stale")
	rig.Contains(t, pilot.ask("rover/actions/dose", dose(2)), "done")
	f.device.expect(dosed(2))
}

// A time namespace puts one side's monotonic clock a year ahead. No wall clock is read but for tokens.
func TestGuarantee3NoRequestIsLateOrActsTwiceThoughClocksDisagree(t *testing.T) {
	t.Parallel()
	year := []string{"--time", "--monotonic", "31536000", "--boottime", "31536000"}
	for name, ahead := range map[string]struct{ gateway, host []string }{"the gateway is ahead": {gateway: year}, "the host is ahead": {host: year}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			f.Edit("thingward.json", `"timeout": 30`, `"timeout": 3.5`)
			f.startBroker()
			f.gateway = startUnder(t, f.Command("gateway", "gateway.json"), append([]string{"unshare"}, ahead.gateway...)...)
			f.gateway.Await(t, onBus)
			f.Daemon = startUnder(t, f.Command("serve"), append([]string{"unshare"}, ahead.host...)...)
			f.Daemon.Await(t, serving)
			f.awaitGateway(true)
			f.doseOnceBack(1)
			thingagent := f.dial("pilot")
			done, late := thingagent.request("rover/actions/dose", dose(2)), thingagent.request("rover/actions/dose", dose(3))
			first := thingagent.send(done)

			f.gateway.Freeze(t)
			late.Expiry = 1
			rig.Must(t, thingagent.Publish(t.Context(), late))
			f.expect("unknown", "rover__dose", dose(4))
			rig.Must(t, f.gateway.Process.Signal(syscall.SIGCONT))
			f.doseOnceBack(5)
			rig.Contains(t, thingagent.send(done).Get(fleetbus.CallID), first.Get(fleetbus.CallID))
			f.device.expect(dosed(1), dosed(2), dosed(5))
		})
	}
}

func TestStreamIsNotProlongedByATokenThatLacksItsRole(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Edit("gateway.json", "{", `{"policy": {"watcher": [["urn:test:rover", "bump", "subscribeevent"]]},`)
	f.Edit("thingward.json", "{", `{"callers": ["visitor"],`)
	f.startBroker()
	f.startGateway()
	plain, watcher := f.dial("visitor"), f.dial("visitor")
	watcher.token = strings.TrimSpace(f.Expect(0, "token", "--bus", "--role", "watcher", "visitor"))
	rig.Contains(t, watcher.ask("rover/events/bump/subscribe", "{}"), `"subscribed":true`)
	rig.Contains(t, plain.ask("rover/events/bump/subscribe", "{}"), "subscribe denied")
}
