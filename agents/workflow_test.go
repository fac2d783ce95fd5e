package agents_test

import (
	"os"
	"strings"
	"testing"

	"thingward/agents/journal"
)

func newWorkflow(t *testing.T, source string, replies ...string) *cell {
	c := newCell(t, grants+`, "workflow": "flow.star", "feedback": true`, replies...)
	c.write("flow.star", "\ufeff"+strings.ReplaceAll(source, "\n", "\r\n"))
	return c.start()
}

func TestWorkflowBranchesOnAModelAndResumesWithoutRepeating(t *testing.T) {
	c := newWorkflow(t, `
if ask("Is %s low?" % rig__level__get(), choices = ["low", "fine"]) == "low":
    rig__dose(ml = 5)
rig__say(value = ask_person("Name?"))
print(task, ask("Sum up."))`, `{"text": {"answer": "low"}}`, `{"error": "down"}`, says("Sum up.", "is over"))
	r := c.do(journal.Paused)
	c.holds(r.Question, "Name?")
	c.restart()
	c.resume(r.Run, "Ada", journal.Failed)
	c.holds(c.resume(r.Run, "", journal.Completed).Answer, "work is over")
	c.expect(dosed, `say "Ada"`)
}

func TestWorkflowEndsAtAnAnswerThatIsNoChoice(t *testing.T) {
	c := newWorkflow(t, `ask("?", choices = ["a"])`+"\nrig__beep()", `{"text": {"answer": "b"}}`)
	c.holds(c.do(journal.Failed).Detail, "not_a_choice")
	c.expect()
}

// Wherever the journal was cut off, no call that it shows as begun is made again.
func TestGuarantee3WorkflowResumedFromAnyLineRepeatsNothing(t *testing.T) {
	c := newWorkflow(t, "rig__dose(ml = 5)\nrig__beep()")
	id := c.do(journal.Completed).Run
	name := "state/runs/" + id + ".jsonl"
	whole, err := os.ReadFile(c.path(name))
	c.must(err)
	lines := strings.SplitAfter(string(whole), "\n")
	for n := 1; n < len(lines)-1; n++ {
		kept, before := strings.Join(lines[:n], ""), len(received(c.rig))
		c.write(name, kept)
		c.restart()
		r := c.begin("bot__do", `{"resume": "`+id+`"}`)()
		begun, ended, sent := strings.Count(kept, `"kind":"intent"`), strings.Count(kept, `"kind":"act"`), len(received(c.rig))-before
		if lost := begun > ended; lost && (sent != 0 || !strings.Contains(r.Detail, "unknown")) || !lost && (sent != 2-begun || r.State != "completed") {
			t.Errorf("after %d lines it sent %d calls, and is %s: %s", n, sent, r.State, r.Detail)
		}
	}
}

func TestChangedWorkflowIsNotResumed(t *testing.T) {
	c := newWorkflow(t, "rig__dose(ml = 5)\nask_person('?')")
	r := c.do(journal.Paused)
	c.write("flow.star", "rig__dose(ml = 6)\nask_person('?')")
	c.restart()
	c.holds(c.resume(r.Run, "x", journal.Failed).Detail, "cannot be resumed")
	c.expect(dosed)
}

func TestGuarantee3WorkflowDoesNotRepeatAHoldThatWasCutShort(t *testing.T) {
	c := newWorkflow(t, "rig__drive(speed = 1, hold_seconds = 400)\nrig__beep()")
	c.begin("bot__do", task)
	c.await(drove)
	c.restart()
	c.holds(c.resume(c.latest().ID, "", journal.Failed).Detail, "not sent again")
	if got := strings.Join(received(c.rig), " "); strings.Count(got, drove) != 1 || strings.Contains(got, beeped) {
		t.Errorf("the device received %s", got)
	}
}

func TestNothingFollowsBlindlyOnAHoldThatAGuardCutShort(t *testing.T) {
	for _, workflow := range []bool{true, false} {
		c := newCell(t, grants, `{"calls": [{"name": "rig__dose", "arguments": {"ml": 5}},
			{"name": "rig__drive", "arguments": {"speed": 1, "hold_seconds": 400}}, {"name": "rig__beep"}]}`, done)
		if workflow {
			c.agent("bot", grants+`, "workflow": "flow.star"`)
			c.write("flow.star", "rig__dose(ml = 5)\nrig__drive(speed = 1, hold_seconds = 400)\nrig__beep()")
		}
		c.write("safety.json", `{"stop": {"rig__drive": [{"invoke": "rig__drive", "args": {"speed": 0}}]},
			"require": {"rig__drive": [{"that": "!rig__lamp", "max_age": 2}]}}`)
		end := c.start().begin("bot__do", task)
		c.await(drove)
		c.rig.Set("lamp", true)
		if r := end(); workflow {
			c.holds(c.ends(journal.Failed, r).Detail, "cut short")
		}
		c.expect(dosed, drove, stood)
	}
}
