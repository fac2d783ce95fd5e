package approvals

import (
	"strings"
	"testing"
)

func TestBadConfigurationIsNamedAtLoad(t *testing.T) {
	with := func(options string) string { return panelWith(knobIsYes + ", " + options) }
	for _, c := range []struct{ file, may, want string }{
		{`"approve": {"door__unlock": "Unlock?"}`, "", "nobody can answer"},
		{strings.Replace(with(`"arm": 1`), `"at": "panel"`, `"at": "pannel"`, 1), "", `safety.json:1:102: nobody can answer this question: there is no station "pannel" with a "yes" button; did you mean "panel"?`},
		{panelWith(`"reset": {"event": "panel__reset"}`), "", `no station "panel" with a "yes" button`},
		{panelWith(`"no": {"event": "panel__cancel"}`), "", `needs a "yes" or a "reset"`},
		{panelWith(`"yes": {}`), "", `name either an "event" or a "property"`},
		{panelWith(`"yes": {"event": "panel__knb"}`), "", `did you mean "panel__knob"`},
		{panelWith(`"yes": {"event": "panel__*"}`), "", "no device's event or property"},
		{panelWith(`"yes": {"property": "panel__polled"}`), "", "that can be observed"},
		{panelWith(`"yes": {"event": "thingward__record"}`), "", "no device's"},
		{panelWith(`"yes": {"property": "panel__position"}`), "", "is not a boolean"},
		{panelWith(`"yes": {"event": "panel__knob", "when": {"presed": true}}`), "", `did you mean "pressed"`},
		{panelWith(`"yes": {"event": "panel__stamped", "when": {"fault": null}}`), "", `declares no "fault"`},
		{panelWith(`"yes": {"event": "panel__word"}`), "", "can report more than a press"},
		{with(`"hold": 2`), "", "hold and with need a property"},
		{with(`"arm": 0.1`), "", "arm must be at least 0.3"},
		{with(`"second": {"person": "alice", "property": "panel__left"}`), "", "must be someone else"},
		{with(`"second": {"person": "model", "property": "panel__left"}`), "", "only a person can answer"},
		{with(`"second": {"person": "bob", "event": "panel__knob"}`), "", "both yes and second"},
		{with(`"select": {"event": "panel__turn"}`), "", "declares no number"},
		{with(`"select": {"property": "panel__position", "on_yes": [{"invoke": "panel__lamp"}]}`), "", "go together"},
		{`"stations": {"s": {"person": "bob", "reset": {"event": "panel__reset"}}}`, "", "bob cannot resume"},
		{`"stations": {"s": {"person": "bob", ` + knobIsYes + `, "signal": [{"invoke": "panel__lamp"}]}}`, "", "nothing puts this lamp out"},
		{`"limits": {"panel__lamp": {"properties": {"on": {"const": true}}}}, ` + panelWith(knobIsYes), "", "this step would be refused"},
		{askAlice + `, "approval": {"signal": [{"invoke": "panel__lamp", "args": {"on": "$question"}}]}`, "", "this step would be refused"},
		{panelWith(knobIsYes), "panel__fake", "model could fake panel__knob"},
		{panelWith(knobIsYes), "panel__flash", "reflex could fake the signal panel__lamp"},
		{panelWith(knobIsYes) + `, "stop": {"door__drive": [{"invoke": "panel__fake"}]}`, "", "any caller could fake panel__knob"},
		{stopWith(`"property": "radio__estop", "max_age": 1`), "radio__say", "model could fake radio__estop"},
		{stopWith(`"property": "radio__estop"`), "", "could die unnoticed"},
		{stopWith(`"property": "radio__estop", "max_age": 60`), "", "at most 10 seconds"},
		{strings.Replace(wiredStop, "false", "0", 1), "", "can never report this value"},
		{strings.Replace(wiredStop, "false", "{}", 1), "", "safe_when needs a value"},
	} {
		cell := newCell(t)
		cell.may = append(cell.may, strings.Fields(c.may)...)
		if _, plan, problems := cell.compile(c.file); plan != nil || !strings.Contains(problems.Error(), c.want) {
			t.Errorf("want %q, got %q", c.want, problems.Error())
		}
	}
}
