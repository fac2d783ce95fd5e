//go:build hil

package fleet

import (
	"regexp"
	"strings"
	"syscall"
	"testing"

	"thingward/hil/rig"
)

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
			f.Edit("thingward.json", `"logins": {`, `"safety": "own.json", "agents": ["keeper.json"], "broker_binds_identity": true, "policy": {},
				"logins": {"keeper": `+login("keeper")+`,`)
			f.Edit("thingward.json", `"token_env": {`, `"token_env": {"keeper": "KEEPER_TOKEN",`)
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

func TestGuarantee4HoldEndsWhenItsGatewayDies(t *testing.T) {
	t.Parallel()
	f := newFleet(t).start()
	holding := rig.Start(t, f.Command("call", "--as", "pilot", "--hold", "500", "rover__drive", fast))
	f.device.expect(drove)
	rig.Eventually(t, "the host to have its answer", func() bool { return strings.Contains(f.Expect(0, "log", "--kind", "outcome"), "confirmed") })
	f.gateway.Stop(syscall.SIGKILL)
	holding.Await(t, regexp.MustCompile("it ended early: the gateway is down, but its stop is not confirmed"))
	f.startGateway()
	f.device.expect(drove, stood)
}

const driveStep = `{"invoke": "rover__drive", "args": {"speed": 1}}, `

// startWithRule fires a rule that takes these steps, and then doses 9 ml.
func (f *fleet) startWithRule(steps string) {
	f.Write("bumped.json", `{"name": "bumped", "event": "rover__bump", "when": {"n": 1}, "edge": true,
		"steps": [`+steps+`, {"invoke": "rover__dose", "args": {"ml": 9}}]}`)
	f.Edit("thingward.json", `"logins": {`, `"rules": ["bumped.json"], "logins": {"bumped": `+login("bumped")+`,`)
	f.Edit("thingward.json", `"token_env": {`, `"token_env": {"bumped": "BUMPED_TOKEN",`)
	f.startBroker("bumped")
	f.startGateway()
	f.Serve()
	f.device.bumps.Store(1)
}

func TestRuleHaltsIfAGatewayCutsItsEarlierStepShortAndOnlyThen(t *testing.T) {
	t.Parallel()
	const wait = `{"wait": 500}`
	for name, c := range map[string]struct {
		lease, hostGuards, steps string
		cut                      func(*fleet)
	}{
		"a guard":                         {steps: driveStep + wait, cut: (*fleet).forbidSpeed},
		"a guard, and a stop at the host": {steps: driveStep + wait, cut: (*fleet).forbidSpeed, hostGuards: driveStop},
		"a guard during a hold":           {steps: `{"invoke": "rover__drive", "args": {"speed": 1}, "hold": 500}`, cut: (*fleet).forbidSpeed},
		"another caller":                  {steps: driveStep + wait, cut: func(f *fleet) { f.expect("confirmed", "rover__drive", `{"speed": 0}`) }},
		"the gateway's emergency stop":    {steps: driveStep + wait, cut: func(f *fleet) { f.Expect(0, "stop", "gateway.json") }},
		"its lease":                       {steps: driveStep + `{"wait": 3}`, lease: `, "lease": {"rover__drive": {"for": 0.5}}`},
		"its lease at the host":           {steps: driveStep + `{"wait": 3}`, hostGuards: driveStop + `, "lease": {"rover__drive": {"for": 0.5}}`},
		"its hold's end":                  {steps: `{"invoke": "rover__drive", "args": {"speed": 1}, "hold": 0.5}, {"wait": 3}`},
		"its own stop":                    {steps: driveStep + `{"invoke": "rover__drive", "args": {"speed": 0}}, {"wait": 3}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			f.Write("guards.json", "{"+driveStop+c.lease+"}")
			f.Write("own.json", "{"+c.hostGuards+"}")
			f.Edit("thingward.json", "{", `{"safety": "own.json",`)
			f.startWithRule(c.steps)
			if c.cut == nil {
				f.device.expect(drove, stood, dosed(9))
				return
			}
			f.device.expect(drove)
			c.cut(f)
			rig.Eventually(t, "the rule to halt", func() bool { return strings.Contains(f.Expect(0, "status", "--json"), "an earlier step was stopped") })
			f.device.expect(drove, stood)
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
