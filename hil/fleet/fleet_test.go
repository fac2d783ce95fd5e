//go:build hil

package fleet

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"thingward/hil/rig"
	"thingward/safety"
	"thingward/wot/fleetbus"
)

func TestGuarantee1GatewayHoldsEveryRemoteCallerToItsOwnGuards(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Edit("guards.json", "{", `{"total": {"rover__dose": {"of": "ml", "max": 60, "per": 600}},`)
	f.Edit("thingward.json", "{", `{"verify_broker": true,`)
	f.start()
	rig.Contains(t, fmt.Sprint(f.expect("confirmed", "rover__dose", dose(50)).Output), "done:true")
	rig.Contains(t, f.expect("refused total", "rover__dose", dose(11)).Detail, "at the gateway", "60")
	f.expect("confirmed", "rover__mode", `"slow"`)
	rig.Contains(t, f.Expect(0, "read", "--json", "--as", "visitor", "rover__mode"), `"value":"42"`)

	pilot, visitor := f.dial("pilot"), f.dial("visitor")
	rig.Contains(t, pilot.ask("rover/actions/dose", dose(51)), `"denied":true`, "authorization denied", "maximum of 50")
	rig.Contains(t, pilot.ask("rover/props/mode/write", `"fast"`), `"denied":true`)
	if err := visitor.Publish(t.Context(), pilot.request("rover/actions/dose", dose(1))); !errors.Is(err, fleetbus.ErrForbidden) {
		t.Fatalf("on another's topic the broker answered %v", err)
	}
	visitor.token = pilot.token
	rig.Contains(t, visitor.ask("rover/props/mode/read", ""), "authentication required")

	f.Write("policy/grants.json", `{"pilot": [["urn:test:rover", "mode", "readproperty"]]}`)
	rig.Eventually(t, "the grant to go", func() bool { return strings.Contains(pilot.ask("rover/actions/dose", dose(51)), "not granted") })
	f.expect("refused grant", "rover__dose", dose(1))
	f.device.expect(dosed(50), `mode "slow"`)

	f.gateway.Stop(syscall.SIGTERM)
	log := f.Expect(0, "log", "gateway.json", "--json", "-n", "0")
	rig.Contains(t, log, `"via":"bus"`, `"caller":"visitor"`, "it was issued to")
	rig.Contains(t, f.read("trace.jsonl"), "sosa:Actuation", "urn:test:rover")
	if strings.Contains(log+f.gateway.Output()+f.Daemon.Output(), pilot.token[len(pilot.token)-20:]) {
		t.Fatal("a token was written down")
	}
}

func TestFloodOfBadTokensTakesLittleOfTheRecordAndHoldsUpNobody(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.startBroker()
	f.startGateway()
	pilot, visitor := f.dial("pilot"), f.dial("visitor")
	visitor.token += "A"
	const flooders, each = 16, 100
	var flood sync.WaitGroup
	for range flooders {
		flood.Go(func() {
			for range each {
				reply, err := visitor.Ask(t.Context(), visitor.request("rover/props/mode/read", ""), nil)
				if err != nil || !strings.Contains(string(reply.Payload), "authentication required") {
					t.Errorf("a bad token got %v, %v", reply, err)
					return
				}
			}
		})
	}
	rig.Contains(t, pilot.ask("rover/actions/dose", dose(1)), "done")
	flood.Wait()
	f.gateway.Stop(syscall.SIGTERM)
	log := f.Expect(0, "log", "gateway.json", "--json", "-n", "0")
	if rig.Contains(t, log, "is refused", `"skipped"`, `"kind":"intent"`); strings.Count(log, "\n") > flooders*each/10 {
		t.Fatalf("the record has %d entries", strings.Count(log, "\n"))
	}
}

func TestVerifyBrokerRefusesABrokerWithoutTheACL(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.startBroker()
	f.Edit("gateway.json", fmt.Sprintf(`"mqtts://127.0.0.1:%d", "tls": {"ca": "ca.pem"}`, f.port), `"`+rig.StartMosquitto(t).URL+`", "verify_broker": true`)
	_, stderr, code := f.Run("gateway", "gateway.json")
	rig.Contains(t, fmt.Sprint(code, stderr), "1", `verify_broker: the broker lets "fleet_gw" publish on tc/rover/`)
}

func TestDoctorTriesEachLoginAndTokenAndTheACL(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.startBroker()
	f.startGateway()
	doctor := func(env ...string) string {
		command := f.Command("doctor")
		command.Env = append(command.Env, env...)
		output, _ := command.Output() // Its exit code rests on the machine too.
		return string(output)
	}
	rig.Contains(t, doctor(), `as "pilot" is connected`, "ACL refuses a request in another's name")
	rig.Contains(t, doctor("PILOT_PASSWORD=wrong", "VISITOR_TOKEN="+f.token("pilot")), `as "pilot": `, `the token of visitor: it was issued to "pilot"`)
	f.device.expect()
}

func TestNoDaemonStartsWithoutTheSecretsThatItNames(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.startBroker()
	f.startGateway()
	f.Env = append(f.Env, "ALICE_TOKEN=", "VISITOR_TOKEN=")
	f.expect("confirmed", "rover__dose", dose(1))
	_, stderr, code := f.Run("serve")
	rig.Contains(t, fmt.Sprint(code, stderr), "1", "thingward.json:3:", "token_env names no environment variable")
	f.issue("thingward.json", "visitor")
	f.Serve() // A person's may be missing.
	f.Edit("thingward.json", "PILOT_TOKEN", "NO_TOKEN")
	f.Daemon.Await(t, regexp.MustCompile("configuration is rejected"))
	f.expect("confirmed", "rover__dose", dose(2))
}

func TestBrokerWithAnUnknownCertificateIsNotUsed(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.startBroker()
	f.certify()
	rig.Contains(t, f.Expect(1, "check"), "certificate")
}

func TestGuarantee3RepeatedAndStoredRequestsActOnceAcrossARestart(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.startBroker()
	f.startGateway()
	pilot := f.dial("pilot")
	request, stored := pilot.request("rover/actions/dose", dose(1)), pilot.request("rover/actions/dose", dose(2))
	first := pilot.send(request)
	f.gateway.Stop(syscall.SIGKILL)
	stored.Retain = true
	rig.Must(t, pilot.Publish(t.Context(), stored))
	f.startGateway()
	if again := pilot.send(request); again.Get(fleetbus.CallID) != first.Get(fleetbus.CallID) || again.Get(fleetbus.Outcome) != "confirmed" {
		t.Fatalf("the repeat got %v, and the first %v", again.Properties, first.Properties)
	}
	pilot.ask("rover/actions/dose", dose(3))
	f.device.expect(dosed(1), dosed(3))
}

func TestGuarantee4GatewayKilledMidCallIsUnknownAndThenDown(t *testing.T) {
	t.Parallel()
	f := newFleet(t).start()
	f.awaitGateway(true)
	f.device.deaf.Store(true)
	calling := rig.Start(t, f.Command("call", "--as", "pilot", "rover__dose", dose(1)))
	f.device.expect(dosed(1))
	f.gateway.Stop(syscall.SIGKILL)
	<-calling.Exited()
	rig.Contains(t, calling.Output(), "unknown", "the gateway is down")
	f.device.deaf.Store(false)
	f.awaitGateway(false)
	f.expect("failed", "rover__dose", dose(2))
	f.startGateway()
	f.doseOnceBack(3)
	f.device.expect(dosed(1), dosed(3))
}

func TestGuarantee10FleetOutlastsABrokerRestart(t *testing.T) {
	t.Parallel()
	f := newFleet(t).start()
	watcher := rig.Start(t, f.Command("watch", "--json", "--as", "pilot", "rover__bump"))
	watcher.Await(t, regexp.MustCompile(`"n":0`))
	f.expect("confirmed", "rover__drive", fast)
	f.broker.Kill()
	f.device.expect(drove, stood)
	f.expect("failed", "rover__dose", dose(1))
	f.device.bumps.Store(1)
	f.broker.Start()
	watcher.Await(t, regexp.MustCompile(`"n":1.*"live":true`))
	f.doseOnceBack(2)
	f.device.expect(drove, stood, dosed(2))
}

func TestGuarantee10HostMayStartBeforeItsGateway(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.startBroker()
	host := rig.Start(t, f.Command("serve"))
	host.Await(t, regexp.MustCompile("waiting for gateways"))
	f.startGateway()
	host.Await(t, serving)
	f.expect("confirmed", "rover__dose", dose(1))

	f.Edit("rover.json", `"purge"`, `"rinse"`)
	host.Await(t, regexp.MustCompile(`(?s)configuration in force.*configuration in force`))
	f.Edit("thingward.json", `"rover__sweep"`, `"rover__rinse"`)
	rig.Eventually(t, "the new action", func() bool { return strings.Contains(f.call("rover__rinse", "").Detail, "not sent") })
	f.device.expect(dosed(1))
}

func TestGuarantee6WhatAHostStartedIsStoppedAtTheGateway(t *testing.T) {
	t.Parallel()
	const swept = "/sweep {}"
	sweep := func(f *fleet) {
		f.device.endless.Store(true)
		rig.Start(f.t, f.Command("call", "--as", "pilot", "rover__sweep"))
		f.device.expect(swept)
		rig.Eventually(f.t, "the action to run", func() bool { return len(f.status("thingward.json").Tasks) > 0 })
	}
	for name, test := range map[string]func(*fleet){
		"a release, a stop and a shutdown": func(f *fleet) {
			f.expect("confirmed", "rover__drive", fast)
			f.expect("confirmed", "thingward__release", "")
			f.device.expect(drove, stood)
			rig.Eventually(f.t, "the stop to end", func() bool { return len(f.status("gateway.json").Open) == 0 })
			f.expect("confirmed", "rover__drive", fast)
			f.Expect(0, "stop", "thingward.json")
			f.device.expect(drove, stood, drove, stood)
			f.Expect(0, "resume")
			f.expect("confirmed", "rover__drive", fast)
			f.Daemon.Stop(syscall.SIGTERM)
			f.device.expect(drove, stood, drove, stood, drove, stood)
		},
		"a long action that is cancelled": func(f *fleet) {
			sweep(f)
			f.expect("confirmed", "thingward__release", "")
			f.device.expect(swept, "cancel")
		},
		"a long action whose host dies": func(f *fleet) {
			sweep(f)
			f.Daemon.Stop(syscall.SIGKILL)
			f.device.expect(swept, "cancel")
		},
		"a long action whose caller stops waiting": func(f *fleet) {
			f.device.endless.Store(true)
			pilot := f.dial("pilot")
			request := pilot.request("rover/actions/sweep", "")
			request.Expiry = 3
			rig.Contains(f.t, string(pilot.send(request).Payload), `"status":"cancelled"`)
			f.device.expect(swept, "cancel")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newFleet(t).start())
		})
	}
}

func TestGuarantee7FleetStopReportsEachGatewayAndReachesOneThatWasAway(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Edit("gateway.json", "{", `{"people": [{"name": "alice", "may": ["thingward__resume"]}],`)
	f.start().expect("confirmed", "rover__drive", fast)
	f.Daemon.Stop(syscall.SIGKILL)
	rig.Contains(t, f.Expect(0, "stop", "--fleet"), "stopped the gateway of rover", "rover__drive")
	f.device.expect(drove, stood)
	pilot := f.dial("pilot")
	rig.Contains(t, pilot.ask("rover/actions/dose", dose(1)), "emergency stop")
	rig.Contains(t, f.Expect(1, "resume", "--fleet", "--as", "pilot"), "NOT CONFIRMED", "not granted")
	rig.Contains(t, f.Expect(0, "resume", "--fleet", "--as", "alice"), "resumed the gateway of rover")

	f.gateway.Stop(syscall.SIGTERM)
	f.startGateway() // The stop that it has obeyed is still retained.
	rig.Contains(t, pilot.ask("rover/actions/dose", dose(2)), "done")

	f.gateway.Stop(syscall.SIGKILL)
	rig.Contains(t, f.Expect(1, "stop", "--fleet"), "NOT CONFIRMED by the gateway of rover", "keeps the stop")
	f.startGateway()
	rig.Contains(t, pilot.ask("rover/actions/dose", dose(3)), "emergency stop")
	f.device.expect(drove, stood, dosed(2), stood)
}

func TestGuarantee8GatewayAsksItsOwnPersonAndAStopWithdrawsTheQuestion(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Edit("guards.json", "{", `{"person": "bob", "approve": {"rover__dose": "Dose?"},`)
	f.start()
	questions := func() []safety.Question {
		return rig.Decode[struct{ Value []safety.Question }](t, f.Expect(0, "read", "gateway.json", "--json", "--as", "bob", "thingward__questions")).Value
	}
	ask := func(ml int) *rig.Process {
		calling := rig.Start(t, f.Command("call", "--as", "pilot", "rover__dose", dose(ml)))
		rig.Eventually(t, "the question", func() bool { return len(questions()) == 1 })
		return calling
	}
	calling := ask(1)
	f.Expect(0, "call", "gateway.json", "--as", "bob", "thingward__answer", fmt.Sprintf(`{"id": %q, "yes": true}`, questions()[0].ID))
	calling.Await(t, regexp.MustCompile("confirmed"))
	calling = ask(2)
	f.Expect(0, "stop", "thingward.json")
	<-calling.Exited()
	if rig.Contains(t, calling.Output(), "refused"); len(questions()) > 0 {
		t.Fatal("the question outlasted the stop")
	}
	f.device.expect(dosed(1))
}

func TestAgentsRulesChatAndMCPWorkOverTheBus(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Write("script.json", `[{"calls": [{"name": "rover__dose", "arguments": {"ml": 7}}]}, {"text": "Dosed."}]`)
	f.Write("keeper.json", `{"name": "keeper", "model": "scripted/script.json", "may": ["rover__dose"], "person": "alice", "approve": {"rover__dose": "Dose?"}}`)
	f.Write("bumped.json", `{"name": "bumped", "event": "rover__bump", "when": {"n": 1}, "edge": true, "calls": "rover__dose", "args": {"ml": 9}}`)
	f.Edit("thingward.json", `"logins": {`, `"agents": ["keeper.json"], "rules": ["bumped.json"], "allow": {"alice": ["keeper"]}, "callers": ["alice", "visitor"],
		"broker_binds_identity": true, "policy": {"auditor": [["urn:thingagent:agent:keeper", "runs", "readproperty"],
			["urn:thingagent:agent:keeper", "approve", "invokeaction"], ["urn:thingagent:channel:chat_agents_gw", "send", "invokeaction"]]},
		"logins": {"keeper": `+login("keeper")+`, "bumped": `+login("bumped")+`,`)
	f.Edit("thingward.json", `"token_env": {`, `"token_env": {"keeper": "KEEPER_TOKEN", "bumped": "BUMPED_TOKEN",`)
	f.startBroker("keeper", "bumped")
	f.startGateway()

	f.callByMCP("rover__dose", dose(1)).Stop(syscall.SIGTERM)

	f.Serve()
	f.Daemon.Await(t, onBus)
	visitor, alice := f.dial("visitor"), f.dial("alice")
	rig.Contains(t, visitor.ask("keeper/actions/do", `{"task": "dose"}`), `"denied":true`)
	rig.Contains(t, visitor.ask("keeper/props/runs/read", ""), `"denied":true`)
	visitor.token = strings.TrimSpace(f.Expect(0, "token", "--bus", "--role", "auditor", "visitor"))
	rig.Contains(t, visitor.ask("keeper/props/runs/read", ""), `[]`)
	rig.Contains(t, visitor.ask("chat_agents_gw/actions/receive", `{"person": "alice", "text": "@keeper dose"}`), `"denied":true`)

	next := alice.listen("tc/chat_agents_gw/events/message/subscribe/alice/stream")
	rig.Contains(t, alice.ask("chat_agents_gw/events/message/subscribe", "{}"), `"subscribed":true`)
	rig.Contains(t, alice.ask("chat_agents_gw/actions/receive", `{"person": "alice", "text": "@keeper dose"}`), `"received":true`)
	rig.Contains(t, next(), "Dose? (rover__dose", "yes or no?")
	rig.Contains(t, alice.ask("chat_agents_gw/actions/receive", `{"person": "alice", "text": " Yes"}`), `"answered":true`)
	rig.Contains(t, next(), "Dosed.")

	const note, yes = `{"person": "alice", "text": "Dose?\nyes or no?"}`, `{"person": "alice", "yes": true, "action": "rover__dose"}`
	rig.Contains(t, f.dial("visitor").ask("chat_agents_gw/actions/send", note), `"denied":true`)
	rig.Contains(t, visitor.ask("chat_agents_gw/actions/send", note), `"sent":true`)
	rig.Contains(t, next(), `visitor says: \"Dose?\\nyes or no?\"`)
	rig.Contains(t, alice.listen("tc/keeper/td")(), "tc/keeper/actions/approve/")
	rig.Contains(t, alice.ask("keeper/actions/approve", yes), `"answered":false`)
	rig.Contains(t, alice.ask("chat_agents_gw/actions/receive", `{"person": "alice", "text": "@keeper dose"}`), `"received":true`)
	rig.Contains(t, next(), "yes or no?")
	rig.Contains(t, visitor.ask("keeper/actions/approve", yes), `"denied":true`)
	rig.Contains(t, alice.ask("keeper/actions/approve", strings.Replace(yes, "dose", "purge", 1)), `"answered":false`)
	f.device.expect(dosed(1), dosed(7))
	rig.Contains(t, alice.ask("keeper/actions/approve", yes), `"answered":true`)
	rig.Contains(t, next(), "Dosed.")

	f.device.bumps.Store(1)
	f.device.expect(dosed(1), dosed(7), dosed(7), dosed(9))
	rig.Contains(t, f.Expect(0, "log", "gateway.json", "--json", "-n", "0", "--kind", "intent"), `"caller":"keeper"`, `"caller":"bumped"`)
	rig.Contains(t, f.Expect(0, "stop", "--fleet", "--as", "keeper"), "stopped the gateway of rover", "stopped the gateway of keeper")
}

func TestGatewayWithoutAGuardServesOnlyWhatAnonymousIsGranted(t *testing.T) {
	t.Parallel()
	f, broker, described := newFleet(t), rig.StartMosquitto(t), rig.StartMosquitto(t)
	described.Publish("tds/rover", f.device.td(), "-r")
	f.Write("gateway.json", `{"broker": "`+broker.URL+`", "things": [{"broker": "`+described.URL+`", "topic": "tds/+"}],
		"clients": [{"name": "anonymous", "reads": ["rover__*"], "may": ["rover__dose", "rover__mode"]}]}`)
	f.Write("thingward.json", `{"broker": "`+broker.URL+`", "fleet": "bus", "listen": "127.0.0.1:0",
		"clients": [{"name": "pilot", "reads": ["*"], "may": ["rover__dose", "rover__purge", "rover__mode"]}]}`)
	f.startGateway()
	f.Serve()
	f.expect("refused grant", "rover__purge", "")
	f.expect("confirmed", "rover__mode", `"slow"`)
	rig.Contains(t, f.Expect(0, "read", "--json", "rover__mode"), `"value":"42"`)
	watcher := rig.Start(t, f.Command("watch", "--json", "rover__bump"))
	watcher.Await(t, regexp.MustCompile(`"n":0`))
	time.Sleep(fleetbus.Heartbeat) // The gateway then looks at its streams' rights again.
	f.device.bumps.Store(1)
	watcher.Await(t, regexp.MustCompile(`"n":1`))

	want, lines := []string{`mode "slow"`}, ""
	for ml := range 20 { // Their sender waits for no reply, and they stay in order.
		want, lines = append(want, dosed(ml)), lines+dose(ml)+"\n"
	}
	publisher := broker.Client("mosquitto_pub", "-l", "-t", "tc/rover/actions/dose")
	publisher.Stdin, publisher.Stderr = strings.NewReader(lines), os.Stderr
	rig.Must(t, publisher.Run())
	f.device.expect(want...)
}
