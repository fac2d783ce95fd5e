//go:build hil

package fleet

import (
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

func TestGuarantee10TDThatTheBrokerRefusedIsOfferedAgain(t *testing.T) {
	t.Parallel()
	const rule = "topic write tc/rover/td\n"
	f := newFleet(t)
	f.startBroker()
	reloads := 0
	editACL := func(old, next string) {
		f.Edit("policy/acl", old, next)
		rig.Must(t, f.broker.Process.Process.Signal(syscall.SIGHUP))
		reloads++
		rig.Eventually(t, "the broker's reload", func() bool { return strings.Count(f.broker.Output(), "Reloading config") == reloads })
	}
	editACL(rule, "# none\n")
	f.startGateway()
	rig.Contains(t, f.gateway.Output(), "does not let this gateway publish")
	editACL("# none\n", rule)
	rig.Contains(t, f.dial("pilot").listen(fleetbus.TDTopic("tc", "rover"))(), "urn:test:rover")
}

// withKeeper adds an agent that doses once alice agrees.
func (f *fleet) withKeeper() {
	f.Write("script.json", `[{"calls": [{"name": "rover__dose", "arguments": {"ml": 7}}]}, {"text": "Dosed."}]`)
	f.Write("keeper.json", `{"name": "keeper", "model": "scripted/script.json", "may": ["rover__dose"], "person": "alice", "approve": {"rover__dose": "Dose?"}}`)
	f.Edit("thingward.json", `"logins": {`, `"agents": ["keeper.json"], "broker_binds_identity": true, "callers": ["visitor"],
		"policy": {"boss": [["urn:thingagent:agent:keeper", "do", "invokeaction"]]}, "logins": {"keeper": `+login("keeper")+`,`)
	f.Edit("thingward.json", `"token_env": {`, `"token_env": {"keeper": "KEEPER_TOKEN",`)
}

func TestGuarantee8KnobAtAGatewayAnswersForAnAgentThatRepliesAsThingagentsDo(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.withKeeper()
	f.Write("bumped.json", `{"name": "bumped", "event": "rover__bump", "when": {"n": 1}, "calls": "keeper__approve",
		"args": {"person": "alice", "yes": true, "action": "rover__dose"}}`)
	f.Edit("thingward.json", `"reads": ["rover__*"], `, "") // Nobody else can hear the knob.
	f.Edit("thingward.json", "{", `{"rules": ["bumped.json"],`)
	rig.Contains(t, f.Expect(1, "check", "--gateway", "gateway.json"), "bumped uses rover__bump, whose gateway wants a token")

	f.Edit("thingward.json", `"logins": {`, `"logins": {"bumped": `+login("bumped")+`,`)
	f.Edit("thingward.json", `"token_env": {`, `"token_env": {"bumped": "BUMPED_TOKEN",`)
	f.startBroker("keeper", "bumped")
	f.startGateway()
	f.Serve()
	f.Daemon.Await(t, onBus)
	boss := f.dial("visitor")
	boss.token = strings.TrimSpace(f.Expect(0, "token", "--bus", "--role", "boss", "visitor"))
	if td := boss.listen("tc/keeper/td")(); strings.Contains(td, `"synchronous":false`) {
		t.Fatal(td)
	}
	reply, forget, err := boss.Send(t.Context(), boss.request("keeper/actions/do", `{"task": "dose"}`))
	rig.Must(t, err)
	defer forget()
	rig.Eventually(t, "a turn of the knob to count", func() bool {
		f.device.bumps.Store(1 - f.device.bumps.Load())
		return strings.Contains(f.Expect(0, "log", "--kind", "outcome"), "rover__dose")
	})
	f.device.expect(dosed(7))
	answer, err := boss.Await(t.Context(), reply, nil)
	rig.Must(t, err)
	rig.Contains(t, rig.Decode[struct{ Answer string }](t, string(answer.Payload)).Answer, "Dosed.")
	rig.Eventually(t, "the trace to name the token's subject", func() bool {
		return strings.Contains(f.read("trace.jsonl"), `"prov:wasAssociatedWith":"keeper"`)
	})
}
