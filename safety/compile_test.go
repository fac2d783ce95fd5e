package safety_test

import (
	"strings"
	"testing"

	. "thingward/safety"
)

func TestGuarantee2BadPolicyIsALoadErrorWithItsPlace(t *testing.T) {
	client := func(members string) string { return `"clients": [{"name": "a", ` + members + `}]` }
	for members, want := range map[string]string{
		client(`"may": ["rover__driv"]`):                                                   `1:36: there is no action or writable property "rover__driv"; did you mean "rover__drive"?`,
		client(`"may": ["rover__*"]`):                                                      "only a person's may takes *",
		client(`"may": ["gate__closed"]`):                                                  "can be read, but not called",
		client(`"may": ["thingward__resume"]`):                                             "only a person can be granted",
		client(`"may": ["door__fax"]`):                                                     "no driver serves fax",
		client(`"may": ["door__blow"]`):                                                    "asks for approval",
		client(`"reads": ["gate__close"]`):                                                 `did you mean "gate__closed"`,
		client(`"reads": ["gait__*"]`):                                                     "matches no property",
		client(`"rate": {"pump__dose": {"calls": 1, "per": 1}}`):                           "guards nothing",
		client(`"person": "a"`):                                                            "only a person can answer",
		`"clients": [{"name": "a"}, {"name": "a"}]`:                                        "another caller is named",
		`"clients": [{"name": "owner"}]`:                                                   "is kept for",
		`"clients": [{"name": "a/b"}]`:                                                     "must be 1 to 64 letters",
		`"aprove": {}`:                                                                     `did you mean "approve"`,
		`"approve": {"door__unlock": "Unlock?"}`:                                           "nobody can answer",
		`"limits": {"rover__drive": {"properties": {"sped": {"maximum": 1}}}}`:             "sped",
		`"limits": {"thingward__stop": {}}`:                                                "takes no guards",
		`"rate": {"pump__dose": {"calls": 0, "per": 1}}`:                                   "at least 1",
		`"total": {"pump__dose": {"of": "mls", "max": 1, "per": 1}}`:                       `did you mean "ml"`,
		`"require": {"pump__dose": [{"that": "gate__closed"}]}`:                            "needs max_age",
		require("pump__dose", "gate__closed > 1"):                                          "no matching overload",
		require("pump__dose", "gate__clsed"):                                               `did you mean "gate__closed"`,
		require("pump__dose", "args.mls < 1"):                                              "mls",
		require("pump__dose", "args.ml"):                                                   "not true or false",
		`"lease": {"rover__drive": {"for": 1}}`:                                            "needs a stop",
		`"stop": {"rover__drive": []}`:                                                     "at least one step",
		`"stop": {"rover__drive": [{"invoke": "rover__drive", "args": {"speed": "0"}}]}`:   "refuses these arguments",
		`"stop": {"rover__drive": [{"invoke": "pump__dose", "args": {"ml": 1e39}}]}`:       "float32",
		`"stop": {"rover__drive": [{"invoke": "thingward__resume"}]}`:                      "no device's action",
		roverStop + `, "lease": {"rover__drive": {"for": 2, "longest": 1}}`:                "at least as long",
		`"lease": {"rover__visit": {"for": 2, "repeat": 1}}`:                               "start it anew",
		client(`"may": ["rover__creep"]`) + "," + roverLease:                               "lacks its lease and stop",
		client(`"may": ["rover__creep"]`) + "," + require("rover__drive", "!gate__closed"): "lacks its require",
		roverStop + `, "lease": {"rover__drive": {"for": 1, "repeat": 5}}, "total": {"rover__drive": {"of": "speed", "max": 1, "per": 1}}`: "cannot count",
	} {
		policy, problems := compile(&devices{}, members)
		if policy != nil || !strings.Contains(problems.Error(), want) || problems[0].File != "safety.json" || problems[0].Line == 0 {
			t.Errorf("%s\ngave %v\nwant %s", members, problems, want)
		}
	}
}

func TestUnguardedActionThatIsAnothersStopCanOnlyStop(t *testing.T) {
	inCell(t, `"clients": [{"name": "a", "may": ["rover__drive", "rover__creep"]}],
		"stop": {"rover__drive": [{"invoke": "rover__creep", "args": {"speed": 0}}]}`, func(c *cell) {
		c.call(CodeLimit, "a", "rover__creep", forward)
		c.call(Confirmed, "a", "rover__creep", `{"speed":0}`)
		c.got(`rover__creep{"speed":0}`)
	})
}

func TestAdviceNamesUnboundedNumbers(t *testing.T) {
	policy, _ := compile(&devices{}, `"clients": [{"name": "a", "may": ["rover__drive", "pump__dose", "door__unlock"]}],
		"total": {"pump__dose": {"of": "ml", "max": 1, "per": 1}},`+speedLimit)
	if advice := policy.Advice(); len(advice) != 1 || !strings.Contains(advice[0].Message, "door__unlock with any number for for") {
		t.Errorf("got %v", advice)
	}
}

func TestGuarantee2AVariableInAnAddressIsNoWayRoundAGuard(t *testing.T) {
	const poker = `"clients": [{"name": "a", "may": ["rover__poke"]}]`
	if _, problems := compile(&devices{}, poker); len(problems) > 0 {
		t.Fatal(problems)
	}
	if _, problems := compile(&devices{}, poker+","+roverLease); len(problems) != 1 || !strings.Contains(problems.Error(), "lacks its lease and stop") {
		t.Errorf("got %v", problems)
	}
}

func TestGuarantee8AnotherNameOnTheEndpointGetsRoundNoGuard(t *testing.T) {
	const ask = `"person": "alice", "approve": {"lock__unlock": "Unlock?"}`
	for _, test := range []struct{ may, guards, lacks string }{
		{"lock__put", ask, "approve"},
		{"lock__put", ask + `, "limits": {"lock__put": {"properties": {"state": {"const": "SHUT"}}}}`, ""},
		{"lock__lock", ask, ""},
		{"lock__chime", ask, ""},
		{"lock__put", `"limits": {"lock__chime": {"properties": {"volume": {"maximum": 1}}}}`, ""},
		{"rover__creep", speedLimit, "limits"},
		{"rover__creep", `"total": {"rover__drive": {"of": "speed", "max": 1, "per": 1}}`, "total"},
	} {
		_, problems := compile(&devices{}, `"clients": [{"name": "a", "may": ["`+test.may+`"]}], `+test.guards)
		if (test.lacks == "") != (len(problems) == 0) || !strings.Contains(problems.Error(), test.lacks) {
			t.Errorf("%s under %s: got %v, want it to lack %q", test.may, test.guards, problems, test.lacks)
		}
	}
}

func TestPersonsWildcardTakesInResume(t *testing.T) {
	inCell(t, `"clients": [], "people": [{"name": "alice", "may": ["*"], "person": "alice"}]`, func(c *cell) {
		c.call(Confirmed, "alice", "thingward__stop", "")
		c.call(Confirmed, "alice", "thingward__resume", "")
		c.holdsThat(!strings.Contains(c.policy.Advice().Error(), "thingward__"), "the advice is %v", c.policy.Advice())
	})
}
