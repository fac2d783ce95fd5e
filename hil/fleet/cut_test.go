//go:build hil

package fleet

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"thingward/hil/rig"
	"thingward/wot/fleetbus"
)

func (f *fleet) awaitHostsOutcome() {
	rig.Eventually(f.t, "the host to have its answer", func() bool { return strings.Contains(f.Expect(0, "log", "--kind", "outcome"), "confirmed") })
}

func (f *fleet) awaitHalt() {
	rig.Eventually(f.t, "the rule to halt", func() bool {
		status, _, _ := f.Run("status", "--json")
		return strings.Contains(status, "an earlier step was stopped")
	})
}

// forbidSpeed has the gateway's own guards stop a fast drive.
func (f *fleet) forbidSpeed() {
	f.Edit("guards.json", "{", `{"limits": {"rover__drive": {"properties": {"speed": {"type": "number", "maximum": 0.5}}}}, `)
}

func TestGuarantee4HoldThatItsGatewayCutsShortSaysWhyAndEndsTheAgentsWork(t *testing.T) {
	t.Parallel()
	for name, guards := range map[string]struct{ gateway, host string }{
		"no lease":                     {},
		"a lease":                      {gateway: `"lease": {"rover__drive": {"for": 600}}, `},
		"a stop at the host too":       {host: driveStop},
		"a lease, and the host's stop": {gateway: `"lease": {"rover__drive": {"for": 600}}, `, host: driveStop},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			f.Write("guards.json", `{`+guards.gateway+`"stop": {"rover__drive": [{"invoke": "rover__drive", "args": {"speed": 0}}],
				"rover__mode": [{"invoke": "rover__mode", "args": "rest"}]}}`)
			f.Write("own.json", "{"+guards.host+"}")
			// The first call stays open, so the host's heartbeat alone would notice nothing.
			f.Write("script.json", `[{"calls": [{"name": "rover__mode__set", "arguments": {"value": "run"}},
				{"name": "rover__drive", "arguments": {"speed": 1, "hold_seconds": 500}}, {"name": "rover__dose", "arguments": {"ml": 7}}]}, {"text": "Over."}]`)
			f.Write("keeper.json", `{"name": "keeper", "model": "scripted/script.json", "may": ["rover__mode", "rover__drive", "rover__dose"]}`)
			f.Edit("thingward.json", "{", `{"safety": "own.json", "agents": ["keeper.json"], "broker_binds_identity": true, "policy": {},`)
			f.identify("keeper", "keeper")
			f.startBroker("keeper")
			f.startGateway()
			f.Serve()
			working := rig.Start(t, f.Command("do", "keeper", "drive"))
			f.device.expect(`mode "run"`, drove)
			f.forbidSpeed()
			working.Await(t, regexp.MustCompile("Over"))
			f.device.expect(`mode "run"`, drove, stood, `mode "rest"`)
			rig.Contains(t, f.Expect(0, "runs", "show", "--json", rig.Decode[[]struct{ ID string }](t, f.Expect(0, "runs", "--json"))[0].ID),
				"it ended early at its gateway: the configuration")
		})
	}
}

func TestGuarantee4HoldEndsWhenItsBrokerDies(t *testing.T) {
	t.Parallel()
	f := newFleet(t).start()
	holding := rig.Start(t, f.Command("call", "--as", "pilot", "--hold", "500", "rover__drive", fast))
	f.awaitHostsOutcome()
	f.broker.Kill()
	holding.Await(t, regexp.MustCompile("it ended early: .*its stop is not confirmed"))
	f.device.expect(drove, stood)
}

func TestGuarantee4HoldEndsWhenItsGatewayDies(t *testing.T) {
	t.Parallel()
	f := newFleet(t).start()
	holding := rig.Start(t, f.Command("call", "--as", "pilot", "--hold", "500", "rover__drive", fast))
	f.device.expect(drove)
	f.awaitHostsOutcome()
	f.gateway.Stop(syscall.SIGKILL)
	holding.Await(t, regexp.MustCompile("it ended early: the gateway is down, but its stop is not confirmed"))
	f.startGateway()
	f.device.expect(drove, stood)
}

const (
	driveStep = `{"invoke": "rover__drive", "args": {"speed": 1}}, `
	standStep = `{"invoke": "rover__drive", "args": {"speed": 0}}`
)

// writeRule writes one that fires as soon as it runs, takes these steps, and then doses 9 ml.
func (f *fleet) writeRule(steps string) {
	f.device.bumps.Store(1)
	f.Write("bumped.json", `{"name": "bumped", "event": "rover__bump", "when": {"n": 1}, "edge": true,
		"steps": [`+steps+`, {"invoke": "rover__dose", "args": {"ml": 9}}]}`)
}

func (f *fleet) startWithRule(steps string) {
	f.writeRule(steps)
	f.Edit("thingward.json", "{", `{"rules": ["bumped.json"],`)
	f.identify("bumped", "bumped")
	f.startBroker("bumped")
	f.startGateway()
	f.Serve()
}

func TestRuleHaltsIfAGatewayCutsItsEarlierStepShortAndOnlyThen(t *testing.T) {
	t.Parallel()
	const wait, swept = `{"wait": 500}`, "/sweep {}"
	for name, c := range map[string]struct {
		lease, hostGuards, steps string
		cut                      func(*fleet)
		// before is what the device gets before the stop, if not one drive.
		before []string
	}{
		"a guard":                         {steps: driveStep + wait, cut: (*fleet).forbidSpeed},
		"a guard, and a stop at the host": {steps: driveStep + wait, cut: (*fleet).forbidSpeed, hostGuards: driveStop},
		"a guard during a hold":           {steps: `{"invoke": "rover__drive", "args": {"speed": 1}, "hold": 500}`, cut: (*fleet).forbidSpeed},
		"another caller":                  {steps: driveStep + wait, cut: func(f *fleet) { f.expect("confirmed", "rover__drive", `{"speed": 0}`) }},
		"the gateway's emergency stop":    {steps: driveStep + wait, cut: func(f *fleet) { f.Expect(0, "stop", "gateway.json") }},
		"another caller's hold": {steps: driveStep + wait, before: []string{drove, drove},
			cut: func(f *fleet) { f.Expect(0, "call", "--as", "pilot", "--hold", "0.2", "rover__drive", fast) }},
		"the broker's death": {steps: driveStep + wait, cut: func(f *fleet) { f.awaitHostsOutcome(); f.broker.Kill() }},
		"a refused token":    {steps: driveStep + wait, cut: func(f *fleet) { f.Edit("gateway.json", `"audience": "fleet"`, `"audience": "other"`) }},
		"a stop after a long action": {steps: `{"invoke": "rover__sweep"}, ` + wait, before: []string{swept},
			cut: func(f *fleet) { f.awaitInGatewaysRecord("completed"); f.Expect(0, "stop", "gateway.json") }},
		"the end of a long action's hold": {steps: `{"invoke": "rover__sweep", "hold": 1}, {"wait": 1}`, before: []string{swept}},
		"its own release":                 {steps: driveStep + `{"wait": 1}, {"invoke": "thingward__release", "keep": true}, {"wait": 2}`},
		"its lease":                       {steps: driveStep + `{"wait": 3}`, lease: `, "lease": {"rover__drive": {"for": 0.5}}`},
		"its lease at the host":           {steps: driveStep + `{"wait": 3}`, hostGuards: driveStop + `, "lease": {"rover__drive": {"for": 0.5}}`},
		"its hold's end":                  {steps: `{"invoke": "rover__drive", "args": {"speed": 1}, "hold": 0.5}, {"wait": 3}`},
		"its own stop":                    {steps: driveStep + standStep + `, {"wait": 3}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			f.Write("guards.json", `{"stop": {"rover__drive": [`+standStep+`], "rover__sweep": [`+standStep+`]}`+c.lease+"}")
			f.Write("own.json", "{"+c.hostGuards+"}")
			f.Edit("thingward.json", "{", `{"safety": "own.json",`)
			f.startWithRule(c.steps)
			if c.before == nil {
				c.before = []string{drove}
			}
			if c.cut == nil {
				f.device.expect(append(c.before, stood, dosed(9))...)
				return
			}
			f.device.expect(c.before[0])
			c.cut(f)
			f.awaitHalt()
			f.device.expect(append(c.before, stood)...)
		})
	}
}

func TestGuarantee6RuleThatHaltsHasTheGatewayStopItsEarlierStep(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Edit("guards.json", "{", `{"limits": {"rover__dose": {"properties": {"ml": {"type": "number", "maximum": 1}}}}, `)
	f.startWithRule(driveStep + `{"wait": 0.1}`)
	f.device.expect(drove, stood)
	f.awaitInGatewaysRecord("bumped went away")
}

func TestGuarantee6HeldLongActionThatAnswersAtOnceGetsItsGatewaysStop(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Edit("rover.json", `"purge": {`, `"purge": {"synchronous": false, `)
	f.Write("guards.json", `{"stop": {"rover__purge": [`+standStep+`]}}`)
	f.startWithRule(`{"invoke": "rover__purge", "hold": 0.5}`)
	f.device.expect("purge", stood, dosed(9))
}

func TestRuleHaltsAtAnothersStopThoughAnUnguardedGatewayKnowsBothAsAnonymous(t *testing.T) {
	t.Parallel()
	f, broker := newFleet(t), rig.StartMosquitto(t)
	f.Write("guards.json", "{"+driveStop+"}")
	f.Write("gateway.json", `{"broker": "`+broker.URL+`", "things": ["rover.json"], "safety": ["guards.json"],
		"clients": [{"name": "anonymous", "reads": ["rover__*"], "may": ["rover__dose", "rover__drive"]}]}`)
	f.writeRule(driveStep + `{"wait": 500}`)
	f.Write("thingward.json", `{"broker": "`+broker.URL+`", "fleet": "bus", "listen": "127.0.0.1:0", "rules": ["bumped.json"],
		"clients": [{"name": "pilot", "may": ["rover__drive"]}]}`)
	f.startGateway()
	f.Serve()
	f.device.expect(drove)
	f.expect("confirmed", "rover__drive", `{"speed": 0}`)
	f.awaitHalt()
	f.device.expect(drove, stood)
}

func TestGuarantee7HostsRepeatDoesNotRestartWhatItsGatewayStopped(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string][]string{
		"an emergency stop": {"stop", "gateway.json"},
		"a stop step":       {"call", "gateway.json", "--as", "operator", "rover__drive", `{"speed": 0}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			f.Write("guards.json", "{"+driveStop+"}")
			f.Edit("gateway.json", "{", `{"clients": [{"name": "operator", "may": ["rover__drive"]}],`)
			f.Write("own.json", "{"+driveStop+`, "lease": {"rover__drive": {"for": 500, "repeat": 5}}}`)
			f.Edit("thingward.json", "{", `{"safety": "own.json",`)
			f.start().expect("confirmed", "rover__drive", fast)
			rig.Eventually(t, "the repeats", func() bool { return len(f.device.commands()) > 2 })
			f.Expect(0, stop...)
			rig.Eventually(t, "the host to give up", func() bool { return strings.Contains(f.Expect(0, "log", "--kind", "closed"), "its repeat was refused") })
			if got := f.device.commands(); got[len(got)-1] != stood {
				t.Fatalf("the device received %q", got)
			}
			f.Expect(0, "resume", "gateway.json")
			f.expect("confirmed", "rover__drive", fast)
		})
	}
}

func TestGuarantee4CutIsReportedThoughItsCallWasDeliveredTwice(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.startBroker()
	f.startGateway()
	host := f.dial("pilot")
	request := func(action, args string) *fleetbus.Message {
		m := host.request("rover/actions/"+action, args)
		m.Set(fleetbus.Peer, "1")
		m.Set(fleetbus.Holder, "one")
		return m
	}
	drive, follow := request("drive", fast), request(fleetbus.Follow, "")
	follow.Set(fleetbus.Held, "rover__drive")
	f.device.slow.Store(true)
	rig.Must(t, host.Publish(t.Context(), drive))
	host.send(drive)
	f.forbidSpeed()
	f.device.expect(drove, stood)
	rig.Contains(t, host.send(follow).Get(fleetbus.Cut), "1")
}
