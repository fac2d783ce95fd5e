package main

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"thingward/hil/rig"
	"thingward/wot"
)

func init() {
	rows["wide-fleet"] = func(b *bench) {
		broker, device := rig.StartMosquitto(b), b.startHTTPDevice(func([]byte) {})
		b.atBothSizes("10,000 Things, 1,000 callers, 1,000 rules", wot.MaxThings, func(s *survey, things int) {
			s.site = b.newFleet(things, device, broker.URL)
			last := fmt.Sprint("arm", things-1)
			s.command("check", "")
			s.command("explain", last)
			s.command("explain caller1", "arm10__move_to")
			s.command("test", "1 passed")
			s.command("__complete call arm1", "arm10__move_to")
			s.command("schema", `"fleet"`).prompt = true
			s.measure("`init FOLDER`", func() cost { return s.execute("", fmt.Sprint("init things/new", s.runs), "wrote") }).prompt = true
			s.measure("`doctor`, with no daemon", func() cost { return s.execute("", "doctor", last) })
			s.start("Start")
			s.fleetCommands(last, broker)
			s.get("/things", last)
			s.get("/console/index", last)
			s.get("/console/policy?things=arm0,arm10", "caller1")
			s.firstEvent("/console/live?things=arm0", `"latch"`)
			s.post("`help` in a space", "/space", `{"action": "help"}`, last)
			s.post("A broadcast in a space", "/space", `{"action": "state__get"}`, `"from":"`+last+`","to":"picker","action":"return"`)
			s.get("/metrics", "thingward_")
			s.listTools(things)
			s.request("Reload", b.limitFlipper(s.site, "safety.json", b.connect(s.site.URL+"/things/arm0/actions/move_to/dry-run")))
			s.stopDaemon()
			s.measure("`status`, with no daemon", func() cost { return s.execute("", "status", "not serving") })
		})
	}
}

// newFleet gives each Thing an action with a limit, a property and an event. There is a
// caller and a rule for every ten. The picker, a person here, may use everything.
func (b *bench) newFleet(things int, device, broker string) *rig.Site {
	site := rig.NewSite(b, map[string]string{
		"scenarios/move.json": `{"name": "a move", "steps": [{"call": "arm0__move_to", "as": "picker", "args": ` + string(appendMove(nil, 1)) + `}]}`,
	}, "PICKER_TOKEN="+token)
	var targets, limits, callers, rules []string
	for i := range things {
		name := fmt.Sprint("arm", i)
		site.Write("things/"+name+".json", rig.TD(name, device+name+"/", `"actions": {"move_to": {`+moveInput+`, "forms": [{"href": "move_to"}]}},
			"properties": {"state": {"type": "object", "readOnly": true, "forms": [{"href": "state"}]}},
			"events": {"load": {"data": {"type": "number"}, "forms": [{"href": "`+broker+"/"+name+`/load"}]}}`))
		targets = append(targets, `"`+name+`__move_to"`)
		limits = append(limits, fmt.Sprintf(`%s: {"properties": {"x": {"minimum": 0.2, "maximum": 0.6%d}}}`, targets[i], i))
		if i%10 == 9 {
			callers = append(callers, fmt.Sprintf(`{"name": "caller%d", "reads": ["%s__*"], "may": [%s]}`, i/10, name, strings.Join(targets[i-9:], ",")))
			rules = append(rules, fmt.Sprintf(`{"name": "rule%d", "event": "%s__load", "if": "data > %[1]d", "max_age": 5, "time": "$received", "calls": %[3]s, "args": %[4]s}`,
				i/10, name, targets[i-1], appendMove(nil, 1)))
		}
	}
	site.Write("safety.json", `{"limits": {`+strings.Join(limits, ",\n")+"}}")
	site.Write("rules.json", "["+strings.Join(rules, ",\n")+"]")
	site.Write("thingward.json", `{"fleet": "things", "safety": "safety.json", "rules": "rules.json", "listen": "127.0.0.1:0",
		"people": [{"name": "picker", "token_env": "PICKER_TOKEN", "reads": ["*"], "may": ["*"]}], "clients": [`+strings.Join(callers, ",\n")+"]}")
	return site
}

func (s *survey) fleetCommands(last string, broker *rig.Mosquitto) {
	s.watch(broker)
	move := string(appendMove(nil, 1))
	for _, c := range []struct{ input, line, want string }{
		{"", "status", "rule9"},
		{"", "things --as caller1", "arm10"},
		{"", "read arm0__state", "moved"},
		{move, "call --as caller0 arm0__move_to -", "confirmed"},
		{move, "call --as caller0 --dry-run arm0__move_to -", "would be allowed"},
		{initialize + "\n", "mcp caller0", "protocolVersion"},
		{"", "approve list --as picker", ""},
		{"", "token caller1", "tw_"},
		{"", "token --list", "caller1"},
		{"", "console picker", "http"},
		{"", "log", "arm0__move_to"},
		{"", "stop", "stopped the daemon"},
		{"", "resume", "resumed"},
	} {
		s.commandOn(c.input, c.line, c.want).prompt = true
	}
	s.command("things --as picker", last)
	s.command("doctor", last)
}

// watch has a sensor report all the time. A retained event would not reach a command
// that begins before the daemon has seen the last one leave.
func (s *survey) watch(broker *rig.Mosquitto) {
	sensor, err := connectToBroker(addressOf(broker))
	s.must(err)
	var reporting sync.WaitGroup
	defer reporting.Wait()
	defer sensor.Close()
	reporting.Go(func() {
		for ; sensor.out.Flush() == nil; time.Sleep(time.Millisecond) {
			sensor.queue("arm0/load", []byte("7.125"))
		}
	})
	s.command("watch arm0__load -n 1", "7.125").prompt = true
}

func (s *survey) listTools(things int) {
	c := s.mcpSession(s.site.URL + "/mcp")()
	s.request("MCP `tools/list`, every page", func() {
		tools := 0
		for cursor, more := "", true; more; more = cursor != "" {
			result := gjson.GetBytes(s.expect(c, fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":%q}}`, cursor), `"tools"`), "result")
			tools, cursor = tools+int(result.Get("tools.#").Int()), result.Get("nextCursor").Str
		}
		if tools < things {
			s.Fatalf("%d tools were listed for %d Things", tools, things)
		}
	})
}
