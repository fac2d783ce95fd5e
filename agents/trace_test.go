package agents_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"uuid"

	"github.com/tidwall/gjson"

	"thingward/agents/journal"
	"thingward/daemon"
)

func newTracedCell(t *testing.T, settings string, replies ...string) *cell {
	c := newCell(t, settings, replies...)
	c.write("thingward.json", `{"fleet": "things", "agents": "agents", "safety": "safety.json", "allow": {"alice": ["bot"]}, "trace": "trace.jsonl"}`)
	return c.start()
}

// trace ends the daemon, checks that the file is what log --sosa gives, and returns its lines as a list.
func (c *cell) trace() gjson.Result {
	c.Helper()
	c.must(c.daemon.Close())
	file, err := os.ReadFile(c.path("trace.jsonl"))
	c.must(err)
	var lines []string
	for line, err := range daemon.SOSA(c.Context(), daemon.Options{Config: c.path("thingward.json")}, daemon.Filter{}) {
		c.must(err)
		lines = append(lines, string(line))
	}
	if logged := strings.Join(lines, "\n") + "\n"; logged != string(file) {
		c.Errorf("the file has\n%s\nand the log\n%s", file, logged)
	}
	return gjson.Parse("[" + strings.Join(lines, ",") + "]")
}

func TestTraceHasEachCallOfAModel(t *testing.T) {
	c := newTracedCell(t, grants, calls("", "rig__lamp__set", `{"value": true}`), calls("", "rig__lamp__get", ""),
		calls("", "rig__dose", `{"ml": 50}`), calls("", "rig__dock", ""), done)
	c.do(journal.Completed)
	var got []string
	for _, line := range c.trace().Get("#(call)#").Array() {
		if line.Get("agent").Str != "bot" || line.Get("started").Str == "" || line.Get("started").Str > line.Get("at").Str {
			t.Errorf("got %s", line)
		}
		got = append(got, line.Get("[call,args,result.outcome,result.code,result.value]").Raw)
	}
	const want = `[["rig__lamp__set",true,"confirmed"] ["rig__lamp__get",{},"confirmed",true] ` +
		`["rig__dose",{"ml":50},"refused","limit"] ["rig__dock",{},"confirmed"]]`
	if fmt.Sprint(got) != want {
		t.Errorf("got %s", got)
	}
}

func TestTraceHasEachEndingOfARunHoweverLarge(t *testing.T) {
	answer := strings.Repeat("word ", 1000) + "end"
	eight := `{"calls": [` + strings.Repeat(`{"name": "rig__beep"},`, 7) + `{"name": "rig__beep"}]}`
	c := newTracedCell(t, grants+`, "rounds": 1`, eight, says("", answer))
	c.resume(c.do(journal.Paused).Run, "", journal.Completed)
	trace := c.trace()
	if got := trace.Get(`#(did)#.did.[state,task,acted.#]`).Raw; got != `[["paused","work",8],["completed","work",8]]` {
		t.Errorf("got %s", got)
	}
	if got := trace.Get("#(answer)#.answer").Array(); len(got) != 1 || got[0].Str != answer {
		t.Errorf("got %s", got)
	}
}

func TestRecordsNameTheirTDAndTheirGoal(t *testing.T) {
	c := newCell(t, grants, calls("", "rig__dose", `{"ml": 50}`), dose, calls("", "rig__dock", ""), done)
	c.write("things/rig.json", strings.Replace(rigTD, `"title"`, `"version": {"instance": "1.2"}, "title"`, 1))
	c.write("thingward.json", `{"fleet": "things", "agents": "agents", "safety": "safety.json", "allow": {"alice": ["bot"]}, "trace": "trace.jsonl"}`)
	r := c.start().do(journal.Completed)
	var goal string
	for _, e := range c.entries(r.Run) {
		if e.Kind == journal.Acted && e.Act.Target == "rig__dock" {
			goal = "urn:uuid:" + uuid.MustParse(e.Act.Call).String()
		}
	}
	trace := c.trace()
	records := append(trace.Get("#(record)#.record").Array(), trace.Get("#(did).did.acted").Array()...)
	if len(records) != 7 { // The trace has the long action's start too.
		t.Fatalf("got %s", records)
	}
	for _, record := range records {
		members := record.Map()
		if members["schema:instrument"].Raw != `{"@id":"urn:test:rig","@type":"schema:CreativeWork","schema:version":"1.2"}` ||
			(members["dcat:accessURL"].Str == goal) != (members["sosa:actsOnProperty"].Str == "dock") || members["@context"].Get("schema").Str != "http://schema.org/" {
			t.Errorf("got %s", record)
		}
	}
}
