//go:build hil

package fleet

import (
	"fmt"
	"regexp"
	"testing"

	"thingward/hil/rig"
	"thingward/safety"
)

func TestGuarantee4AGoalThatTheRobotAbortsIsFailedAcrossTheBus(t *testing.T) {
	t.Parallel()
	f := newFleet(t).start()
	f.Expect(0, "call", "--as", "pilot", "rover__sweep")
	f.device.aborting.Store(true)
	f.Expect(4, "call", "--as", "pilot", "rover__sweep")
	rig.Contains(t, f.dial("pilot").ask("rover/actions/sweep", ""), `"status":"failed"`)
	f.device.expect("/sweep {}", "/sweep {}", "/sweep {}")
}

func TestGuarantee8ATDsMarkAsksOnceAtTheGatewayAndBindsABareToken(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	f.Edit("rover.json", `"dose": {`, `"dose": {"tc:requiresApproval": true, `)
	f.Edit("guards.json", "{", `{"person": "bob",`)
	f.start()
	answer := func(yes bool) {
		var questions []safety.Question
		rig.Eventually(t, "the question", func() bool {
			questions = rig.Decode[struct{ Value []safety.Question }](t, f.Expect(0, "read", "gateway.json", "--json", "--as", "bob", "thingward__questions")).Value
			return len(questions) == 1
		})
		f.Expect(0, "call", "gateway.json", "--as", "bob", "thingward__answer", fmt.Sprintf(`{"id": %q, "yes": %t}`, questions[0].ID, yes))
	}
	pilot := f.dial("pilot")
	request := pilot.request("rover/actions/dose", dose(1))
	replies := make(chan string, 1)
	go func() {
		reply, err := pilot.Ask(t.Context(), request, nil)
		if err != nil {
			replies <- err.Error()
			return
		}
		replies <- string(reply.Payload)
	}()
	answer(false)
	rig.Contains(t, <-replies, "bob")
	calling := rig.Start(t, f.Command("call", "--as", "pilot", "rover__dose", dose(2)))
	answer(true)
	calling.Await(t, regexp.MustCompile("confirmed"))
	f.device.expect(dosed(2))
}

// withLog gives the rover a property that has URI variables.
func (f *fleet) withLog() *fleet {
	f.Edit("rover.json", `"properties": {"mode"`, `"properties": {"log": {"type": "string",
		"uriVariables": {"level": {"type": "string", "enum": ["info", "error"], "default": "info"}, "size": {"type": "integer"}},
		"forms": [{"href": "log/{level}{?size}", "op": ["readproperty", "writeproperty"]}]}, "mode"`)
	f.Edit("thingward.json", `"rover__sweep"`, `"rover__sweep", "rover__log"`)
	return f
}

func TestURIVariablesCrossTheBus(t *testing.T) {
	t.Parallel()
	f := newFleet(t).withLog().start()
	rig.Contains(t, f.Expect(0, "read", "--as", "pilot", "rover__log", `{"level": "error", "size": 3}`), "xxx")
	f.expect("confirmed", "rover__log", `{"value": "a", "level": "error"}`)
	thingagent := f.dial("pilot")
	rig.Contains(t, thingagent.ask("rover/props/log/read", `{"level": "../dose"}`), `"denied":true`)
	thingagent.ask("rover/props/log/write", `{"value": "b"}`)
	f.device.expect("GET /log/error?size=3", `PUT /log/error"a"`, `PUT /log/info"b"`)
}

func TestGuarantee4AnswerThatTheBrokerWillNotTakeStillGivesTheOutcome(t *testing.T) {
	t.Parallel()
	f := newFleet(t).withLog().start()
	_, stderr, _ := f.Run("read", "--as", "pilot", "rover__log", fmt.Sprintf(`{"size": %d}`, largestPacket))
	rig.Contains(t, stderr, "is lost", "over the broker's limit")
}
