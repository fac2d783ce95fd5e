package fleet_test

import (
	"strings"
	"testing"

	"thingward/daemon"
	"thingward/hil/rig"
)

const (
	guard = `"guard": {"issuers": ["us"], "audience": "fleet", "jwks": "jwks.json"}`
	door  = `"properties": {"locked": {"type": "boolean", "forms": [{"href": "locked", "op": ["readproperty", "writeproperty", "observeproperty"]}]}},
		"events": {"knock": {"data": {"type": "object"}, "forms": [{"href": "knock"}]}},
		"actions": {"open": {"input": {"type": "object", "properties": {"by": {"type": "number", "default": 1}}}, "forms": [{"href": "open"}]},
			"shut": {"forms": [{"href": "shut"}]}}`
)

func newSite(t *testing.T, keys, grants string) *rig.Site {
	return rig.NewSite(t, map[string]string{
		"door.json": rig.TD("door", "local://door/", door), "thingward.json": "{" + keys + "}", "grants.json": grants,
		"keeper.json": `{"name": "keeper", "model": "scripted/script.json", "may": ["door__open"]}`, "script.json": `[{"text": "Done."}]`,
	})
}

func TestCheckNamesWhatIsWrongWithTheBus(t *testing.T) {
	const gateway, host = `"things": "door.json", "broker": "localhost", `, `"fleet": "door.json", "agents": "keeper.json", "broker": "localhost", `
	for _, c := range []struct{ keys, grants, want string }{
		{keys: gateway + guard},
		{keys: `"things": "door.json", "broker": "192.0.2.1"`, want: "in the clear"},
		{keys: `"things": "door.json", "broker": "192.0.2.1", "insecure_bus": true`},
		{keys: `"things": "door.json", "broker": "192.0.2.1", "tls": {}`},
		{keys: `"things": "door.json", "broker": "mqtt://a:hunter2@localhost"`, want: `goes under "login"`},
		{keys: `"things": "door.json"`, want: `needs a "broker"`},
		{keys: `"fleet": "bus"`, want: `needs a "broker"`},
		{keys: `"things": [], "broker": "localhost"`, want: "no Thing to serve"},
		{keys: gateway + `"tls": {"insecure": true}`, want: "insecure"},
		{keys: gateway + `"tls": {"cert": "door.json"}`, want: "go together"},
		{gateway + `"grants": "grants.json"`, `{"auth0|12": [["urn:test:door", "shut", "invokeaction"]]}`, ""},
		{keys: gateway + `"prefix": "a/#"`, want: "plain topic"},
		{keys: gateway + `"handlers": {"door": "door.py:f"}`, want: "Python handlers cannot be loaded"},
		{keys: gateway + `"login": {"user": "reply"}`, want: `is not "reply"`},
		{keys: gateway + `"login": {"user": "gw", "password_env": "hunter2!"}`, want: "password_env must name"},
		{keys: gateway + `"guard": {"issuers": ["us"], "audience": "a", "jwks_url": "http://192.0.2.1/keys"}`, want: "https"},
		{keys: gateway + `"guard": {"issuers": ["us"], "audience": "a", "jwks": "door.json"}`, want: "has no RS256 key"},
		{keys: gateway + `"gateway": {"serves": ["dor"]}`, want: `no Thing "dor"`},
		{keys: gateway + `"grants": "none.json"`, want: "thingward generate"},
		{gateway + `"grants": "grants.json"`, "\ufeff{\r\n// a note\r\n\"a\": [[\"urn:test:door\", \"*\", \"*\"], [\"urn:elsewhere\", \"x\", \"invokeaction\"]]}", ""},
		{gateway + `"grants": "grants.json"`, `{"a": [["*", "*", "*"]]}`, "names its Thing"},
		{gateway + `"grants": "grants.json"`, `{"a": [["urn:test:door", "opn", "invokeaction"]]}`, `grants.json:1:8: urn:test:door has no "opn"`},
		{gateway + `"grants": "grants.json"`, `{"a": [["urn:test:door", "open", "invokeaction", {"properties": {"bye": {"const": 1}}}]]}`, "bye"},
		{keys: host + `"open_bus": false`, want: "broker_binds_identity"},
		{keys: host + `"open_bus": "false"`, want: "open_bus"},
		{keys: host + `"broker_binds_identity": true, ` + guard, want: `"policy"`},
		{keys: host + `"broker_binds_identity": true, "login": {"user": "host"}, "policy": {}, ` + guard},
		{keys: host + `"open_bus": true`},
	} {
		_, problems := daemon.Check(t.Context(), daemon.Options{Config: newSite(t, c.keys, c.grants).Path("thingward.json")})
		if got := problems.Error(); (c.want == "") != (problems == nil) || !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s %s gave %q, want %q", c.keys, c.grants, got, c.want)
		}
	}
}

func TestGeneratedGrantsAllowAtTheGatewayJustWhatTheHostNeeds(t *testing.T) {
	site := newSite(t, `"fleet": "bus", "broker": "localhost", "rules": "rule.json", "safety": "host-guards.json",
		"logins": {"panel": {"user": "wall"}},
		"clients": [{"name": "panel", "may": ["door__open", "door__locked"], "limits": {"door__open": {"properties": {"by": {"type": "number", "minimum": 1, "maximum": 5}}}}}]`, "")
	site.Write("rule.json", `{"name": "greet", "event": "door__knock", "calls": "door__open"}`)
	site.Write("host-guards.json", `{"stop": {"door__open": [{"invoke": "door__open", "args": {"by": 0}}]}}`)
	site.Write("gateway.json", `{"things": "door.json", "broker": "localhost", "login": {"user": "gw"}, "grants": "grants.json", `+guard+`}`)
	grants, _, err := daemon.Generate(t.Context(), daemon.Options{Config: site.Path("thingward.json")}, []string{site.Path("gateway.json")})
	rig.Must(t, err)
	site.Write("grants.json", string(grants))
	loaded, problems := daemon.Check(t.Context(), daemon.Options{Config: site.Path("gateway.json")})
	rig.Must(t, problems.Err())
	for call, want := range map[string]bool{
		`wall door__open {"by":5}`: true, `wall door__open {"by":0}`: true, `wall door__open {"by":6}`: false, `wall door__open {"by":0.5}`: false,
		`wall door__locked true`: true, `wall door__shut {}`: false, `panel door__open {}`: false,
		`greet door__open {}`: true, `greet door__open {"by":0}`: true, `greet door__open {"by":2}`: false,
	} {
		part := strings.Fields(call)
		if fault := loaded.Policy.CheckArguments(part[0], part[1], []byte(part[2])); (fault == nil) != want {
			t.Errorf("%s gave %v under\n%s", call, fault, grants)
		}
	}
}

func TestGenerateServesAFleetOfFilesAndLetsThingagentsRulesCallTheirAgents(t *testing.T) {
	site := newSite(t, `"fleet": "door.json", "broker": "localhost", "agents": "keeper.json", "rules": "rules.json", "gateways": ["gw"],
		"login": {"user": "host"}, "logins": {"greet": {"user": "porch"}, "knob": {"user": "dial"}}`, "")
	site.Write("rules.json", `[{"name": "greet", "event": "door__knock", "calls": "keeper__do", "args": {"task": "Greet."}},
		{"name": "knob", "event": "door__knock", "calls": "keeper__approve", "args": {"person": "alice", "yes": true, "action": "door__open"}}]`)
	site.Edit("keeper.json", "{", `{"person": "alice", "approve": {"door__open": "Open?"},`)
	grants, acl, err := daemon.Generate(t.Context(), daemon.Options{Config: site.Path("thingward.json")}, nil)
	rig.Must(t, err)
	const knock = `[["urn:test:door","knock","subscribeevent"]]`
	if got := strings.Join(strings.Fields(string(grants)), ""); got != `{"dial":`+knock+`,"keeper":[["urn:test:door","open","invokeaction"]],"porch":`+knock+"}" {
		t.Errorf("the grants are %s", got)
	}
	rig.Contains(t, string(acl), "user gw\ntopic read tc/door/actions/+/+\n", "topic write tc/keeper/actions/do/porch\n", "topic write tc/door/events/knock/subscribe/dial\n")
}

func TestGrantsGeneratedWithNoBrokerGiveAnAgentNoLampOrStop(t *testing.T) {
	site := newSite(t, `"fleet": "door.json", "agents": "keeper.json", "safety": "guards.json"`, "")
	site.Write("guards.json", `{"person": "alice", "approve": {"door__open": "Open?"}, "stop": {"door__open": [{"invoke": "door__shut"}]},
		"approval": {"signal": [{"invoke": "door__locked", "args": true}], "clear": [{"invoke": "door__locked", "args": false}]}}`)
	grants, _, err := daemon.Generate(t.Context(), daemon.Options{Config: site.Path("thingward.json")}, nil)
	rig.Must(t, err)
	if got := strings.Join(strings.Fields(string(grants)), ""); got != `{"keeper":[["urn:test:door","open","invokeaction"]]}` {
		t.Fatal(got)
	}
}

func TestCheckAdvisesOfWhatWillNotWorkOnTheBus(t *testing.T) {
	site := newSite(t, `"things": "door.json", "broker": "localhost", "tls": {"ca": "none.pem"}, "policy": {"staff": [["urn:test:dor", "*", "*"]]}, `+guard, "")
	site.Write("jwks.json", `{"keys": []}`)
	loaded, problems := daemon.Check(t.Context(), daemon.Options{Config: site.Path("thingward.json")})
	rig.Must(t, problems.Err())
	rig.Contains(t, loaded.Advice().Error(), "none.pem", `nothing with the id "urn:test:dor"`, "lists no key")
}

func TestRuleThatGivesAnAgentNoTaskDoesNotLoad(t *testing.T) {
	for input, loads := range map[string]bool{
		`"args": {"task": "Look."}`: true, `"args_from": {"task": "'Look.'"}`: true,
		`"args": {}`: false, `"args": {"tsak": "Look."}`: false, `"args": {"task": 1}`: false, `"args": {"task": " "}`: false,
	} {
		site := newSite(t, `"fleet": "door.json", "agents": "keeper.json", "rules": "rule.json"`, "")
		site.Write("rule.json", `{"name": "greet", "event": "door__knock", "calls": "keeper__do", `+input+"}")
		if _, problems := daemon.Check(t.Context(), daemon.Options{Config: site.Path("thingward.json")}); strings.Contains(problems.Error(), `needs a "task"`) == loads || loads && problems != nil {
			t.Errorf("%s gave %v", input, problems)
		}
	}
}

func TestGrantsFileWithNoBrokerReplacesAnAgentsOwn(t *testing.T) {
	site := newSite(t, `"fleet": "door.json", "agents": "keeper.json", "grants": "grants.json"`, `{"keeper": [["urn:test:door", "shut", "invokeaction"]]}`)
	loaded, problems := daemon.Check(t.Context(), daemon.Options{Config: site.Path("thingward.json")})
	rig.Must(t, problems.Err())
	if open, shut := loaded.Policy.CheckArguments("keeper", "door__open", nil), loaded.Policy.CheckArguments("keeper", "door__shut", nil); open == nil || shut != nil {
		t.Fatalf("open gave %v, and shut %v", open, shut)
	}
}
