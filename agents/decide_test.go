package agents_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"thingward/agents/journal"
	"thingward/hil/rig"
	"thingward/safety"
	"thingward/wot"
)

func table(steps string) string {
	return `, "questions": [{"type": "choice", "name": "tank", "values": ["low", "fine"]}, {"type": "predicate", "name": "leak"}],
	  "act": {"tank": {"low": [` + steps + `]}}`
}

const low = `{"text": {"tank": "low", "leak": 0.25}}`

func (c *cell) decide() func() report { return c.begin("bot__decide", `{"from": {"any": ["thing"]}}`) }

func TestDecideRunsOnlyTheTable(t *testing.T) {
	for reply, want := range map[string]string{
		low: "choice:low",
		says("", "```json\n{\"tank\": \"low\"}\n```"):                "choice:low",
		`{"text": {"tank": "rig__beep", "leak": 7}}`:                 "not_a_choice",
		says("", `{"tank": "fine", "tank": "low"}`):                  "not_a_choice",
		`{"calls": [{"name": "rig__beep"}]}`:                         "not_a_choice",
		`{"finish": "refused"}`:                                      "model_refused",
		`{"finish": "truncated", "text": {"tank": "low", "leak":1}}`: "request_failed",
		`{"error": "down"}`:                                          "request_failed",
	} {
		c := newCell(t, grants+table(`{"invoke": "rig__dose", "args": {"ml": 5}}`), reply).start()
		if c.holds(fmt.Sprint(c.decide()().Answers[0]), want); want == "choice:low" {
			c.expect(dosed)
		} else {
			c.expect()
		}
	}
}

func TestGuarantee5NothingIsDecidedWithoutAReading(t *testing.T) {
	c := newCell(t, reading+table(`{"invoke": "rig__beep"}`), low).start()
	c.rig.Silence("level")
	c.holds(c.ends(journal.Failed, c.decide()()).Detail, "rig__level")
	c.expect()
	c.rig.Set("level", 1.0)
	c.decide()()
	c.expect(beeped)
}

func TestStepsHaltAtADecline(t *testing.T) {
	c := newCell(t, reading+table(`{"invoke": "rig__dose", "args": {"ml": 5}, "approve": "Dose?"}, {"invoke": "rig__beep"}`), low).start()
	end := c.decide()
	c.answer(false)
	if r := end(); len(r.Acted) != 1 || r.Acted[0]["declined"] != true {
		t.Errorf("acted: %v", r.Acted)
	}
	c.expect()
	end = c.decide()
	c.answer(true)
	end()
	c.expect(dosed, beeped)
}

func TestLongStepIsAwaitedAndJudgedByItsEnd(t *testing.T) {
	c := newCell(t, reading+table(`{"invoke": "rig__dock"}, {"invoke": "rig__beep"}`), low).start()
	end := c.decide()
	c.await("dock {}")
	rig.Eventually(t, "the cancellation", func() bool {
		_, fault := c.daemon.Kernel().CancelTask(t.Context(), "bot", "rig__dock", "")
		return fault == nil
	})
	task, _ := c.daemon.Kernel().Task("bot", "rig__dock", "")
	// On a loaded machine the action may have completed first.
	if r, aborted := end(), task.State != wot.ActionCompleted; aborted != (r.Acted[0]["outcome"] == "failed") || aborted == slices.Contains(received(c.rig), beeped) {
		t.Errorf("it is %s, and the run has %v", task.State, r.Acted)
	}
	if r := c.decide()(); len(r.Acted) != 2 || r.Acted[0]["outcome"] != "confirmed" {
		t.Errorf("acted: %v", r.Acted)
	}
}

func TestGuarantee8EitherMarkInATDAsksInDoAndInAStep(t *testing.T) {
	for _, mark := range []string{`"tc:requiresApproval": true`, `"@type": ["tc:Destructive"]`} {
		for _, mode := range []struct{ target, input, reply string }{{"bot__do", task, dose}, {"bot__decide", "{}", low}} {
			c := newCell(t, grants+table(`{"invoke": "rig__dose", "args": {"ml": 5}}`), mode.reply, done)
			c.write("things/rig.json", strings.Replace(rigTD, `"dose": {`, `"dose": {`+mark+`, `, 1))
			c.start()
			for _, yes := range []bool{false, true} {
				end := c.begin(mode.target, mode.input)
				c.answer(yes)
				if end(); yes {
					c.expect(dosed)
				} else {
					c.expect()
				}
			}
		}
	}
}

func TestGuarantee8AStepsQuestionCoversTheSameActionInDo(t *testing.T) {
	c := newCell(t, grants+table(`{"invoke": "rig__dose", "args": {"ml": 1}, "approve": "Dose?"}`), dose, done).start()
	end := c.begin("bot__do", task)
	c.answer(false)
	end()
	c.expect()
}

func TestDoCannotUseWhatOnlyAStepIsGranted(t *testing.T) {
	c := newCell(t, `"may": ["rig__dose"]`+table(`{"invoke": "rig__beep"}`), calls("", "rig__beep", ""), dose, done).start()
	c.do(journal.Completed)
	c.expect(dosed)
}

const examples = "../../shared/corpus/thingagent/examples"

// thingagentCell holds thingagent's own examples, unchanged.
func thingagentCell(t *testing.T, folder string) *cell {
	if _, err := os.Stat(examples); err != nil {
		t.Skip("thingagent's examples are not here")
	}
	c := newCell(t, grants)
	c.folder = t.TempDir()
	c.must(os.CopyFS(c.folder, os.DirFS(examples+folder)))
	return c
}

func TestThingagentQuickstartRunsUnchanged(t *testing.T) {
	t.Setenv("THINGCTX_MODEL", "scripted/script.json")
	for yes, want := range map[bool][]string{false: {"lock {}"}, true: {"lock {}", "unlock {}"}} {
		c := thingagentCell(t, "/quickstart")
		c.write("script.json", "["+calls("", "door__locked__get", "{}")+","+calls("false", "door__lock", "{}")+","+calls(`"locked":true`, "door__unlock", "{}")+","+done+"]")
		end := c.startOn("thingagent.json").begin("keeper__do", task)
		c.holds(fmt.Sprint(c.question()), "Unlock the front door?")
		c.answer(yes)
		if failed := strings.Contains(fmt.Sprint(end().Acted), "schema:FailedActionStatus"); failed == yes {
			t.Errorf("after %v, failed is %v", yes, failed)
		}
		c.rig = c.twins.Twin("door")
		c.expect(want...)
	}
}

func thing(name, affordances string) string {
	return `{"@context": "https://www.w3.org/2022/wot/td/v1.1", "id": "urn:demo:` + name + `", "title": "` + name + `",
	  "securityDefinitions": {"none": {"scheme": "nosec"}}, "security": "none", ` + affordances + `}`
}

func TestThingagentDoorWatchAndKnobRunUnchanged(t *testing.T) {
	c := thingagentCell(t, "")
	s := newServer(t, func(int) string { return `"content": "{\"who\": \"stranger\"}"` })
	t.Setenv("OPENROUTER_API_BASE", s.url)
	c.write("things/camera.json", thing("camera", `"properties": {"snapshot": {"type": "string", "readOnly": true, "forms": [{"href": "local://snapshot", "contentType": "image/jpeg"}]}},
	  "events": {"person": {"data": {"type": "object", "properties": {"label": {"type": "string"}, "at": {"type": "string"}}}, "forms": [{"href": "local://person"}]}}`))
	c.write("things/alarm.json", thing("alarm", `"actions": {"sound": {"output": {"type": "object"}, "forms": [{"href": "local://sound"}]}}`))
	c.write("things/knob.json", thing("knob", `"events": {"press": {"data": {"type": "object", "properties": {"pressed": {"type": "boolean"}}}, "forms": [{"href": "local://press"}]}}`))
	c.write("knob.json", `{"name": "knob_yes", "event": "knob__press", "when": {"pressed": true}, "calls": "doorwatch__approve",
	  "args": {"person": "alice", "yes": true, "action": "alarm__sound"}}`)
	c.write("thingward.json", `{"fleet": ["things", "quickstart/things"], "agents": ["agents/doorwatch.json", "agents/advisor.json"],
	  "rules": ["rules/stranger.json", "knob.json"], "allow": {"alice": ["doorwatch", "advisor"]}, "trace": "record/trace.jsonl"}`)
	camera, door, alarm := c.twins.Twin("camera"), c.twins.Twin("door"), c.twins.Twin("alarm")
	camera.Set("snapshot", "data:image/jpeg;base64,/9j/")
	c.start()
	decided := make(chan any, 16)
	subscription, _ := c.daemon.Kernel().Watch(safety.Call{Caller: "alice", Target: "doorwatch__decided"}, wot.Event, func(r safety.Reading) {
		if r.Valid {
			decided <- r.Value
		}
	})
	defer subscription.Close()
	rig.Eventually(t, "a decision", func() bool { // The rule may not have subscribed yet.
		camera.Emit("person", map[string]any{"label": "cat"})
		camera.Emit("person", map[string]any{"label": "person", "correlation": "visit"})
		return len(c.daemon.Agents().Runs("alice")) > 0
	})
	c.holds(fmt.Sprint(c.question()), "A stranger is at the door. Sound the alarm?")
	if len(door.Received()) != 1 || len(alarm.Received()) != 0 {
		t.Fatalf("before the yes, the door has %v and the alarm %v", received(door), received(alarm))
	}
	presses := time.Tick(400 * time.Millisecond) // One that is too early, or too soon after another, does not count.
	rig.Eventually(t, "the alarm", func() bool {
		<-presses
		c.twins.Twin("knob").Emit("press", map[string]any{"pressed": true})
		return len(alarm.Received()) == 1
	})
	c.holds(string(wot.AppendJSON(nil, <-decided)), `"answers":[{"choice":"stranger","name":"who","type":"choice"}]`, `"invoke":"alarm__sound"`, `"correlation":"visit"`)
	c.holds(s.request(0), "data:image/jpeg;base64,/9j/", `\"door__locked\":false`, `"enum":["resident"`)
	if result := c.call("doorwatch", "door__lock", `{"force": true}`); result.Outcome != safety.Refused || len(c.daemon.Agents().Runs("alice")) != 1 {
		t.Errorf("%+v", result)
	}
	c.must(c.daemon.Close())
	trace, err := os.ReadFile(c.path("record/trace.jsonl"))
	c.must(err)
	c.holds(string(trace), `"sosa:Observation"`, `"sosa:actsOnProperty":"sound"`, `"sosa:hasFeatureOfInterest":"urn:demo:alarm"`, `"decided":`, "prov:Activity")
}

func TestADecisionsModelIsGivenTheInstructionsAndThePicture(t *testing.T) {
	s := newServer(t, inTurn())
	c := newCell(t, `"model": "decisions/m", "options": {"api_base": "`+s.url+`"}, "instructions": "Guard the door.", "image": "rig__label",
		"questions": [{"type": "predicate", "name": "who", "instructions": "Is anyone there?"}]`)
	c.write("thingward.json", `{"fleet": "things", "agents": "agents", "safety": "safety.json", "people": [{"name": "alice", "may": ["bot__decide"]}]}`)
	c.rig.Set("label", "data:image/png;base64,UE5H")
	c.start().begin("bot__decide", `{"bell": 1}`)()
	c.holds(s.request(0), `"Guard the door.\n\nIs anyone there?"`, `"url":"data:image/png;base64,UE5H"`, `{\"context\":{\"trigger\":{\"bell\":1}}}`)
}
