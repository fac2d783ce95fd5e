package approvals

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"thingward/drivers/sim"
	"thingward/safety"
	"thingward/safety/record"
	"thingward/safety/record/recordtest"
	"thingward/wot"
	"thingward/wot/jsonc"
)

// tds describes a panel and a door. An affordance's form is local://its name, unless
// it has one.
var tds = map[string]string{
	"panel": `"properties": {
		"left": {"type": "boolean", "readOnly": true, "observable": true},
		"right": {"type": "boolean", "readOnly": true, "observable": true},
		"position": {"type": "integer", "readOnly": true, "observable": true},
		"polled": {"type": "boolean", "readOnly": true},
		"estop": {"type": "boolean", "readOnly": true, "observable": true}},
	"actions": {
		"lamp": {"input": {"type": "object", "properties": {"on": {"type": "boolean"}}}},
		"show": {"input": {"type": "object", "properties": {"text": {"type": "string", "maxLength": 100}}}},
		"fake": {"forms": [{"href": "local://knob"}]},
		"flash": {"forms": [{"href": "local://lamp"}]}},
	"events": {
		"knob": {"data": {"type": "object", "properties": {"pressed": {"type": "boolean"}, "at": {"type": "number"}}}},
		"stamped": {"data": {"type": "object"}, "forms": [{"href": "local://stamped", "tw:time": "at"}]},
		"uplink": {"data": {"type": "object"}, "forms": [{"href": "local://uplink", "tw:path": "object", "tw:time": "time"}]},
		"turn": {"data": {"type": "object", "properties": {"step": {"type": "integer"}}}},
		"word": {"data": {"type": "string"}},
		"cancel": {}, "reset": {}}`,
	"door": `"actions": {
		"unlock": {"input": {"type": "object", "properties": {"note": {"type": "string"}}}},
		"sound": {}, "drive": {}, "halt": {}, "wipe": {"tc:requiresApproval": true}}`,
	"radio": `"properties": {
		"estop": {"type": "boolean", "readOnly": true, "observable": true, "forms": [{"href": "mqtt://broker/+/estop"}]},
		"vouched": {"type": "boolean", "readOnly": true, "observable": true, "tw:alive": {"property": "online", "equals": true}},
		"online": {"type": "boolean", "readOnly": true, "observable": true}},
	"actions": {"say": {"uriVariables": {"to": {"type": "string"}}, "forms": [{"href": "mqtt://broker/{to}/estop"}]}}`,
}

func things(t testing.TB) (things []*wot.Thing) {
	for name, body := range tds {
		td, _, problems := jsonc.Parse(name, []byte(`{"@context": "https://www.w3.org/2022/wot/td/v1.1", "title": "T",
			"securityDefinitions": {"n": {"scheme": "nosec"}}, "security": "n", `+body+`}`))
		must(t, problems)
		for _, section := range []string{"properties", "actions", "events"} {
			affordances, _ := td.(map[string]any)[section].(map[string]any)
			for key, value := range affordances {
				affordance := value.(map[string]any)
				if affordance["forms"] == nil {
					affordance["forms"] = []any{map[string]any{"href": "local://" + key}}
				}
				if affordance["observable"] == true {
					affordance["forms"].([]any)[0].(map[string]any)["op"] = []any{"readproperty", "observeproperty"}
				}
			}
		}
		thing, problems := wot.ParseThing(name+".json", wot.AppendJSON(nil, td), wot.ThingOptions{Name: name})
		must(t, problems)
		things = append(things, thing)
	}
	return things
}

func must(t testing.TB, problems jsonc.Problems) {
	t.Helper()
	if len(problems) > 0 {
		t.Fatal(problems)
	}
}

// Parts of safety files.
const (
	lampSteps = `"signal": [{"invoke": "panel__lamp", "args": {"on": true}}], "clear": [{"invoke": "panel__lamp", "args": {"on": false}}]`
	knobIsYes = `"yes": {"event": "panel__knob", "when": {"pressed": true}}`
	leftIsYes = `"yes": {"property": "panel__left"}`
	askAlice  = `"person": "alice", "approve": {"door__unlock": "Unlock?", "door__sound": "Sound?"}`
)

// panelWith is a safety file whose door__unlock is answered at a station of alice's.
func panelWith(options string) string {
	return `"person": "alice", "approval": {"timeout": 20}, "approve": {"door__unlock": {"question": "Unlock?", "at": "panel"}, "door__sound": "Sound?"},
		"stations": {"panel": {"person": "alice", ` + lampSteps + `, ` + options + `}}`
}

// A cell is a desk on a real kernel, with simulated devices.
type cell struct {
	t                  testing.TB
	things             []*wot.Thing
	bindings           safety.Bindings
	panel, door, radio *sim.Twin
	may                []string
	rules              []Rule
	disk               *recordtest.Disk
	wallOffset         func() time.Duration
	kernel             *safety.Kernel
	desk               *Desk
}

func newCell(t testing.TB) *cell {
	twins := sim.New()
	t.Cleanup(func() { _ = twins.Close() })
	return &cell{
		t: t, things: things(t), bindings: func(string) wot.Binding { return twins }, disk: recordtest.New(1),
		panel: twins.Twin("panel"), door: twins.Twin("door"), radio: twins.Twin("radio"),
		may: []string{"door__unlock", "door__sound", "door__drive"},
	}
}

// simulate runs a test on a started cell, in simulated time.
func simulate(t *testing.T, file string, test func(*cell)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c := newCell(t)
		c.start(file)
		pass(1)
		test(c)
	})
}

func (c *cell) compile(file string) (*safety.Policy, *Plan, jsonc.Problems) {
	var guards safety.File
	var hardware File
	value, root, problems := jsonc.Parse("safety.json", []byte("{"+file+"}"))
	must(c.t, problems)
	ours, theirs := map[string]any{}, value.(map[string]any)
	for _, key := range []string{"stations", "stop_buttons"} {
		if member, given := theirs[key]; given {
			ours[key] = member
			delete(theirs, key)
		}
	}
	if problems = append(jsonc.DecodeValue(theirs, root, &guards), jsonc.DecodeValue(ours, root, &hardware)...); problems != nil {
		return nil, nil, problems
	}
	spec := Spec{Files: []File{hardware}, Rules: c.rules}
	policySpec := safety.Spec{Things: c.things, Files: []safety.File{guards}, Bindings: c.bindings, Callers: []safety.Caller{
		{Name: "model", Role: safety.Client, May: c.may},
		{Name: "reflex", Role: safety.Rule, May: c.may},
		{Name: "alice", Role: safety.Person, May: []string{resumeTarget}},
	}}
	policySpec.Callers = append(policySpec.Callers, spec.Callers(policySpec)...)
	policy, problems := safety.Compile(policySpec)
	if problems != nil {
		return nil, nil, problems
	}
	plan, problems := Compile(spec, policy)
	return policy, plan, problems
}

func (c *cell) start(file string) {
	c.t.Helper()
	policy, plan, problems := c.compile(file)
	must(c.t, problems)
	c.desk = New(Options{})
	var err error
	c.kernel, err = safety.Open(safety.Options{State: "state", Disk: c.disk, Policy: policy, Bindings: c.bindings, Approver: c.desk, WallOffset: c.wallOffset})
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(c.close)
	c.desk.Start(context.Background(), c.kernel, plan)
}

func (c *cell) reload(file string) {
	c.t.Helper()
	policy, plan, problems := c.compile(file)
	must(c.t, problems)
	c.desk.Apply(context.Background(), plan, func() { c.kernel.Apply(policy) })
	synctest.Wait()
}

func (c *cell) close() {
	c.desk.Close(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if err := c.kernel.Close(ctx); err != nil {
			c.t.Error(err)
		}
	})
}

func pass(seconds float64) {
	time.Sleep(time.Duration(seconds * float64(time.Second)))
	synctest.Wait()
}

// A pending is a call that may be waiting.
type pending struct {
	t      testing.TB
	result chan safety.Result
	hangUp func()
}

func (c *cell) callAs(caller, target, args string) *pending {
	ctx, hangUp := context.WithCancel(c.t.Context())
	p := &pending{c.t, make(chan safety.Result, 1), hangUp}
	go func() {
		p.result <- c.kernel.Call(ctx, safety.Call{Caller: caller, Target: target, Args: []byte(args)})
	}()
	synctest.Wait()
	return p
}

func (c *cell) call(target, args string) *pending { return c.callAs("model", target, args) }

// ask calls door__unlock, and waits until a press would count.
func (c *cell) ask() *pending {
	p := c.call("door__unlock", "")
	pass(1)
	return p
}

func (p *pending) waits() {
	p.t.Helper()
	if synctest.Wait(); len(p.result) > 0 {
		p.t.Fatalf("the call has ended: %+v", <-p.result)
	}
}

// ends checks that the call has ended, with this text in "outcome code detail".
func (p *pending) ends(want string) {
	p.t.Helper()
	if synctest.Wait(); len(p.result) == 0 {
		p.t.Fatalf("the call still waits, want %q", want)
	}
	result := <-p.result
	if got := fmt.Sprint(result.Outcome, " ", result.Code, " ", result.Detail); !strings.Contains(got, want) {
		p.t.Fatalf("got %q, want %q", got, want)
	}
}

func pressed(down bool) map[string]any { return map[string]any{"pressed": down} }

func (c *cell) knob(down bool) {
	c.panel.Emit("knob", pressed(down))
	synctest.Wait()
}

func (c *cell) click() {
	c.knob(true)
	pass(0.1)
	c.knob(false)
	pass(0.1)
}

func (c *cell) set(property string, value any) {
	c.panel.Set(property, value)
	synctest.Wait()
}

func (c *cell) emit(event string, data any) {
	c.panel.Emit(event, data)
	synctest.Wait()
}

func commands(twin *sim.Twin) (list []string) {
	for _, r := range twin.Received() {
		list = append(list, strings.TrimSuffix(r.Name+" "+string(wot.AppendJSON(nil, r.Args)), " {}"))
	}
	return list
}

// doorGot checks all that has ever reached the door.
func (c *cell) doorGot(want ...string) {
	c.t.Helper()
	if synctest.Wait(); !slices.Equal(commands(c.door), want) {
		c.t.Fatalf("the door received %q, want %q", commands(c.door), want)
	}
}

// last returns the arguments of the panel's latest command of that name.
func (c *cell) last(action, member string) any {
	synctest.Wait()
	for _, r := range slices.Backward(c.panel.Received()) {
		if r.Name == action {
			return r.Args.(map[string]any)[member]
		}
	}
	return nil
}

func (c *cell) lampIs(lit bool) {
	c.t.Helper()
	if c.last("lamp", "on") != lit {
		c.t.Fatalf("want the lamp at %v after %q", lit, commands(c.panel))
	}
}

// approvals follows the record, and returns a function that lists who has said what.
func (c *cell) approvals() func() []record.Approval {
	lines := make(chan []byte, 100)
	c.t.Cleanup(c.kernel.Record().Follow(func(line []byte) { lines <- slices.Clone(line) }))
	return func() (list []record.Approval) {
		for pass(1); len(lines) > 0; {
			var e record.Entry
			if err := json.Unmarshal(<-lines, &e); err != nil {
				c.t.Fatal(err)
			}
			list = append(list, e.Approvals...)
		}
		return list
	}
}
