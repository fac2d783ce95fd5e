package agents_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"thingward/agents/journal"
	"thingward/hil/rig"
)

// together makes bot a team of so many members, all at once.
func (c *cell) together(members int, budget, settings string, replies ...string) {
	var names []string
	for i := range members {
		names = append(names, fmt.Sprintf(`"m%d"`, i))
		c.agent(fmt.Sprint("m", i), settings, replies...)
	}
	c.team("bot", grants+`, "budget": `+budget, fmt.Sprintf(`"members": [%[1]s], "together": [%[1]s]`, strings.Join(names, ",")))
}

func TestMembersAtOncePassABudgetByOneReplyBetweenThem(t *testing.T) {
	for _, budget := range []string{`{"tokens": 250}`, `{"cost": 2.5}`} {
		c := newCell(t, grants)
		c.together(16, budget, reading, `{"text": "hi", "delay": 0.02, "usage": {"input_tokens": 90, "output_tokens": 10, "cost": 1}}`)
		if c.start().do(journal.Paused); c.latest().Usage.InputTokens != 270 || c.latest().Usage.Cost != 3 {
			t.Errorf("a budget of %s paid for %+v", budget, c.latest().Usage)
		}
	}
}

func TestRepliesOfNoKnownLengthTakeTurnsUnderABudget(t *testing.T) {
	s := newServer(t, func(int) string { return `"content": "` + strings.Repeat("word", 1000) + `"` })
	c := newCell(t, grants)
	c.together(16, `{"tokens": 1500}`, s.settings())
	if c.start().do(journal.Paused); c.latest().Usage.OutputTokens != 2000 {
		t.Errorf("the budget paid for %+v", c.latest().Usage)
	}
}

func TestMembersThinkAtOnceWhileTheBudgetHasRoom(t *testing.T) {
	var all sync.WaitGroup
	all.Add(4)
	s := newServer(t, func(int) string { all.Done(); all.Wait(); return `"content": "hi"` })
	c := newCell(t, grants)
	c.together(4, `{"tokens": 100000, "cost": 1}`, `"model": "openai/test", "options": {"max_tokens": 100, "api_base": "`+s.url+`"}`)
	c.start().do(journal.Completed)
}

func TestATeamWithABudgetForCostPausesAtAnUnknownPriceWithinATurn(t *testing.T) {
	c := newCell(t, grants)
	c.together(1, `{"cost": 1}`, grants, `{"calls": [{"name": "rig__beep"}], "usage": {"input_tokens": 9, "unpriced": true}, "repeat": true}`)
	c.holds(c.start().do(journal.Paused).Detail, "price is not known")
	c.expect(beeped)
}

func TestAReloadBindsARunningThread(t *testing.T) {
	for _, row := range []struct {
		settings, team, member string
		state                  journal.State
		saying                 string
		doses                  int
	}{
		{settings: `, "budget": {"calls": 1}`, state: journal.Paused, saying: "budget of 1 calls", doses: 1},
		{settings: `, "budget": {"tokens": 1}`, state: journal.Paused, saying: "budget of 1 tokens", doses: 2},
		{member: `, "rounds": 2`, state: journal.Failed, saying: "budget of 2 turns", doses: 2},
		{team: `, "tools": {"rig__dose": {"per_run": 1}}`, state: journal.Completed, doses: 1},
		{team: `, "ticks": 1`, state: journal.Completed, doses: 3},
		{state: journal.Completed, doses: 6},
	} {
		var c *cell
		var s *server
		s = newServer(t, func(n int) string {
			if n == 1 {
				c.team("bot", grants+row.settings, `"members": ["doser"]`+row.team)
				c.agent("doser", grants+row.member+","+s.settings())
				if err := c.daemon.Reload(); err != nil {
					t.Error(err)
				}
			}
			if n%4 == 3 {
				return `"content": "done"`
			}
			return toolCall("rig__dose", `{"ml": 5}`)
		})
		c = newTeam(t, `"members": ["doser"]`)
		c.agent("doser", grants+","+s.settings())
		if c.holds(c.start().ticks(2, row.state).Detail, row.saying); len(c.rig.Received()) != row.doses {
			t.Errorf("with %+v the device received %q", row, received(c.rig))
		}
	}
}

func TestAReloadCutsShortTheTimeOfARun(t *testing.T) {
	c := newCell(t, grants, drive, stall).start()
	end := c.begin("bot__do", task)
	rig.Eventually(t, "the drive", func() bool { return len(c.rig.Received()) > 0 })
	c.agent("bot", grants+`, "budget": {"seconds": 0.001}`, done)
	c.must(c.daemon.Reload())
	c.holds(c.ends(journal.Paused, end()).Detail, "budget of 1ms")
	c.expect(drove, stood)
}

func TestAPauseThatWouldOutlastTheBudgetGoesToTheFallback(t *testing.T) {
	busy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "59")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer busy.Close()
	c := newCell(t, grants+`, "model": "busy", "budget": {"seconds": 20}`, `{"text": "done"}`)
	c.write("thingward.json", `{"fleet": "things", "agents": "agents", "safety": "safety.json", "allow": {"alice": ["bot"]}, "models": {
	  "busy": {"model": "openai/test", "options": {"api_base": "`+busy.URL+`"}, "fallback": "spare"}, "spare": {"model": "scripted/bot.json"}}}`)
	c.start().do(journal.Completed)
}
