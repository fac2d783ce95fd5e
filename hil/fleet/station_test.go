//go:build hil

package fleet

import (
	"slices"
	"strings"
	"testing"

	"thingward/hil/rig"
)

// pressUntil works the rover's bumper as a button.
func (f *fleet) pressUntil(command string) {
	rig.Eventually(f.t, "a press to count", func() bool {
		f.device.bumps.Store(1 - f.device.bumps.Load())
		return slices.Contains(f.device.commands(), command)
	})
}

// withKeeper adds an agent that doses once alice agrees.
func (f *fleet) withKeeper() {
	f.Write("script.json", `[{"calls": [{"name": "rover__dose", "arguments": {"ml": 7}}]}, {"text": "Dosed."}]`)
	f.Write("keeper.json", `{"name": "keeper", "model": "scripted/script.json", "may": ["rover__dose"], "person": "alice", "approve": {"rover__dose": "Dose?"}}`)
	f.Edit("thingward.json", `"logins": {`, `"agents": ["keeper.json"], "broker_binds_identity": true, "callers": ["visitor"],
		"policy": {"boss": [["urn:thingagent:agent:keeper", "do", "invokeaction"]]}, "logins": {`)
	f.identify("keeper", "keeper")
}

func TestGuarantee8KnobAtAGatewayAnswersForAnAgentThatRepliesAsThingagentsDo(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.withKeeper()
	f.Write("bumped.json", `{"name": "bumped", "event": "rover__bump", "when": {"n": 1}, "calls": "keeper__approve",
		"args": {"person": "alice", "yes": true, "action": "rover__dose"}}`)
	f.Edit("thingward.json", "{", `{"rules": ["bumped.json"],`)
	f.Expect(0, "check", "--gateway", "gateway.json")
	f.Edit("thingward.json", `"reads": ["rover__*"], `, "") // Now nobody else can hear the knob.
	rig.Contains(t, f.Expect(1, "check", "--gateway", "gateway.json"), "bumped uses rover__bump, whose gateway wants a token")

	f.identify("bumped", "bumped")
	f.Edit("thingward.json", "{", `{"grants": "policy/grants.json",`) // That has a user of the knob's name.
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
	f.pressUntil(dosed(7))
	f.device.expect(dosed(7))
	answer, err := boss.Await(t.Context(), reply, nil)
	rig.Must(t, err)
	rig.Contains(t, rig.Decode[struct{ Answer string }](t, string(answer.Payload)).Answer, "Dosed.")
	rig.Eventually(t, "the trace to name the token's subject", func() bool {
		return strings.Contains(f.read("trace.jsonl"), `"prov:wasAssociatedWith":"keeper"`)
	})
}

func TestGuarantee8StationAtAGatewayHearsAndLightsInItsOwnName(t *testing.T) {
	t.Parallel()
	station := func(name, n, ml string) string {
		return `"` + name + `": {"person": "alice", "yes": {"event": "rover__bump", "when": {"n": ` + n + `}},
			"signal": [{"invoke": "rover__dose", "args": {"ml": ` + ml + `}}], "clear": [{"invoke": "rover__dose", "args": {"ml": 0}}]}`
	}
	f := newFleet(t)
	f.Write("own.json", `{"approve": {"rover__sweep": {"question": "Sweep?", "at": "far"}, "rover__drive": {"question": "Go?", "at": "near"}},
		"person": "alice", "stations": {`+station("far", "5", "2")+", "+station("near", "1", "1")+"}}")
	f.Edit("thingward.json", "{", `{"safety": "own.json",`)
	f.Edit("thingward.json", `"reads": ["rover__*"], "may": ["rover__dose", `, `"may": [`) // Dosing is the lamp here.
	f.Edit("thingward.json", `"rover__dose": {"properties": {"ml": {"type": "number", "maximum": 50}}}`, "")
	f.Edit("thingward.json", `{"name": "alice"}`, `{"name": "alice", "reads": ["*"]}`)
	f.identify("far", "picker")
	f.identify("near", "bumped")
	f.startBroker("picker", "bumped")
	f.Env = append(f.Env, "ALICE_TOKEN=") // She keeps hers to herself.
	f.startGateway()
	f.Serve()
	f.awaitGateway(true)
	rig.Start(t, f.Command("call", "--as", "pilot", "rover__drive", fast))
	f.pressUntil(drove)
	if !slices.Contains(f.device.commands(), dosed(1)) {
		t.Fatalf("the lamp was not lit: %q", f.device.commands())
	}
}
