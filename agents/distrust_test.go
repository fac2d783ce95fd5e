package agents_test

import (
	"fmt"
	"strings"
	"testing"

	"thingward/agents/journal"
)

func TestDoGetsNoStepsGrantUnderAnotherName(t *testing.T) {
	for _, name := range []string{"rig__lamp", "rig__lamp__set"} {
		step := table(`{"invoke": "` + name + `", "args": true}`)
		c := newCell(t, `"may": ["rig__dose"]`+step, calls("", "rig__lamp__set", `{"value": true}`), dose, done).start()
		c.do(journal.Completed)
		c.expect(dosed)
	}
}

func TestReloadGivesNoStepsGrantToARunningModel(t *testing.T) {
	asked, reloaded := make(chan bool), make(chan bool)
	reply := inTurn(toolCall("rig__beep", "{}"), toolCall("rig__dose", `{"ml": 5}`))
	s := newServer(t, func(n int) string {
		if n == 0 {
			close(asked)
			<-reloaded
		}
		return reply(n)
	})
	c := newCell(t, `"may": ["rig__dose", "rig__beep"],`+s.settings()).start()
	end := c.begin("bot__do", task)
	<-asked
	c.agent("bot", `"may": ["rig__dose"],`+s.settings()+table(`{"invoke": "rig__beep"}`))
	err := c.daemon.Reload()
	close(reloaded)
	c.must(err)
	c.ends(journal.Completed, end())
	c.expect(dosed)
}

func TestHugeArgumentsAreNotKept(t *testing.T) {
	c := newCell(t, grants+`, "brain": "script"`, says("", fenced(`for n in range(4): attempt("rig__dose", ml = "x" * 500000)
rig__say("y" * 5000)`)), done).start()
	r := c.do(journal.Completed)
	c.expect(`say "` + strings.Repeat("y", 5000) + `"`)
	size := len(fmt.Sprint(r.Acted))
	for _, e := range c.entries(r.Run) {
		if e.Act != nil {
			size += len(e.Act.Args)
		}
	}
	if size > 32<<10 {
		t.Errorf("the run keeps %d bytes of its calls", size)
	}
}

func TestRunsAtOnceKeepTheirOwnGrants(t *testing.T) {
	const each = 10
	both := `{"calls": [{"name": "rig__beep"}]}, ` + dose + ", " + done
	c := newCell(t, `"may": ["rig__beep"]`, both)
	c.agent("doser", `"may": ["rig__dose"]`, both)
	c.write("thingward.json", `{"fleet": "things", "agents": "agents", "safety": "safety.json", "allow": {"alice": ["bot", "doser"]}}`)
	c.start()
	var ends []func() report
	for range each {
		ends = append(ends, c.begin("bot__do", task), c.begin("doser__do", task))
	}
	for i, end := range ends {
		r := c.ends(journal.Completed, end())
		if len(r.Acted) != 2 || r.Acted[i%2]["schema:actionStatus"] != "schema:CompletedActionStatus" {
			t.Errorf("run %d reports %v", i, r.Acted)
		}
	}
	if all := fmt.Sprint(received(c.rig)); strings.Count(all, beeped) != each || strings.Count(all, dosed) != each {
		t.Errorf("the device received %s", all)
	}
}
