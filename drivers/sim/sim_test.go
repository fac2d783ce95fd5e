package sim_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"thingward/drivers/sim"
	"thingward/wot"
)

const cellTD = `"properties": {
	"locked": {"type": "boolean", "readOnly": true, "forms": [{"href": "local://locked"}]},
	"left_open": {"type": "boolean", "forms": [{"href": "local://l"}]},
	"rightOpen": {"type": "boolean", "forms": [{"href": "local://r"}]},
	"speed": {"type": "number", "default": 2, "maximum": 9, "forms": [{"href": "local://speed"}]},
	"temp": {"type": "number", "tw:alive": {"href": "mqtt://b/up", "equals": "online", "max_age": 3},
		"forms": [{"href": "mqtt://b/t", "tw:path": "state.values.0", "tw:time": "at"}]}},
"actions": {
	"lock": {"output": {"type": "object"}, "forms": [{"href": "local://lock"}]},
	"unlock": {"output": {"type": "object"}, "forms": [{"href": "local://unlock"}]},
	"open_right": {"forms": [{"href": "local://open"}]},
	"setSpeed": {"input": {"type": "number"}, "forms": [{"href": "local://set"}]},
	"drive": {"synchronous": false, "input": {"type": "object", "properties": {"speed": {"type": "number"}}},
		"output": {"type": "object", "properties": {"speed": {"type": "number"}, "ok": {"const": true}}}, "forms": [{"href": "local://drive"}]}},
"events": {"bump": {"forms": [{"href": "local://bump"}]}}`

func parse(t *testing.T, name, members string) *wot.Thing {
	t.Helper()
	td := `{"@context": "https://www.w3.org/2022/wot/td/v1.1", "title": "T", "securityDefinitions": {"n": {"scheme": "nosec"}}, "security": "n",` + members + `}`
	thing, problems := wot.ParseThing(name+".json", []byte(td), wot.ThingOptions{})
	if problems != nil {
		t.Fatal(problems)
	}
	return thing
}

// A cell is a twin, and the kernel's side of it.
type cell struct {
	*testing.T
	*sim.Twin
	binding *sim.Binding
	thing   *wot.Thing
}

func inCell(t *testing.T, test func(c *cell)) {
	synctest.Test(t, func(t *testing.T) {
		binding := sim.New()
		defer binding.Close()
		test(&cell{t, binding.Twin("cell"), binding, parse(t, "cell", cellTD)})
	})
}

func (c *cell) bind(a *wot.Affordance, op wot.Op) wot.Endpoint {
	c.Helper()
	endpoint, err := c.binding.Bind(a.Forms[0], op)
	if err != nil {
		c.Fatal(err)
	}
	c.Cleanup(endpoint.Hold())
	return endpoint
}

func (c *cell) send(kind wot.Kind, name string, args any, id byte) (wot.Reply, error) {
	op := map[wot.Kind]wot.Op{wot.Action: wot.OpInvoke, wot.Property: wot.OpWrite}[kind]
	command, err := c.bind(c.thing.Find(kind, name), op).(wot.Sender).Prepare(args)
	if err != nil {
		c.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(c.Context(), 5*time.Second)
	defer cancel()
	return command(ctx, wot.Order{ID: wot.CallID{id}, Caller: "tester"})
}

func (c *cell) read(name string) (wot.Message, error) {
	return c.bind(c.thing.Find(wot.Property, name), wot.OpRead).(wot.Reader).Read(c.Context(), nil)
}

func (c *cell) want(property string, want any) {
	c.Helper()
	message, err := c.read(property)
	if err != nil {
		c.Fatal(err)
	}
	if got := decoded(message); got != want {
		c.Errorf("%s is %v, want %v", property, got, want)
	}
}

func decoded(message wot.Message) any {
	value, _ := message.Decode()
	return value
}

// heard collects what a subscription gives, and why it ended.
type heard chan string

func (h heard) Up() { h <- "up" }

func (h heard) Deliver(message wot.Message) {
	h <- fmt.Sprint(decoded(message)) + map[bool]string{true: "(replayed)"}[message.Replayed]
}

func (c *cell) watch(a *wot.Affordance, op wot.Op) heard {
	h, watcher := make(heard, 100), c.bind(a, op).(wot.Watcher)
	go func() { h <- watcher.Watch(c.Context(), h).Error() }()
	synctest.Wait()
	return h
}

func (c *cell) hears(h heard, want string) {
	c.Helper()
	synctest.Wait()
	var got []string
	for len(h) > 0 {
		got = append(got, <-h)
	}
	if strings.Join(got, " ") != want {
		c.Errorf("heard %q, want %q", got, want)
	}
}

func TestActionsSetThePropertiesTheyName(t *testing.T) {
	inCell(t, func(c *cell) {
		c.want("locked", false)
		for _, action := range []string{"lock", "unlock"} {
			reply, err := c.send(wot.Action, action, map[string]any{}, 0)
			if locked := action == "lock"; !reply.Answered || !wot.Equal(reply.Output, map[string]any{"locked": locked}) {
				c.Errorf("%s gave %+v, %v", action, reply, err)
			}
			c.want("locked", action == "lock")
		}
		_, _ = c.send(wot.Action, "open_right", map[string]any{}, 0)
		c.want("rightOpen", true)
		c.want("left_open", false)
		_, _ = c.send(wot.Action, "setSpeed", 4.0, 0)
		c.want("speed", 4.0)
	})
}

func TestWritesAreObservedAndOutlastAReload(t *testing.T) {
	inCell(t, func(c *cell) {
		h := c.watch(c.thing.Find(wot.Property, "speed"), wot.OpObserve)
		_, _ = c.send(wot.Property, "speed", 7.0, 0)
		c.Replay("speed", 8.0, time.Hour)
		_, _ = c.send(wot.Property, "speed", 6.0, 0)
		c.hears(h, "up 2 7 8(replayed) 6")
		c.thing = parse(c.T, "cell", cellTD)
		c.want("speed", 6.0)
		c.thing = parse(c.T, "cell", strings.Replace(cellTD, `"maximum": 9`, `"maximum": 5`, 1))
		c.want("speed", 2.0)
	})
}

func TestMessagesFitPathAndTime(t *testing.T) {
	inCell(t, func(c *cell) {
		form := c.thing.Find(wot.Property, "temp").Forms[0]
		for _, age := range []time.Duration{time.Minute, 0} {
			if c.Set("temp", 21.5); age > 0 {
				c.Replay("temp", 21.5, age)
			}
			message, _ := c.read("temp")
			value, stamp, err := form.Pick(decoded(message))
			if value != 21.5 || time.Since(stamp) != age || message.Replayed != (age > 0) {
				c.Errorf("age %v: got %v at %v, %v", age, value, stamp, err)
			}
		}
	})
}

func TestAWitnessBeatsUntilSilenced(t *testing.T) {
	inCell(t, func(c *cell) {
		witness := c.thing.Find(wot.Property, "temp").Alive.Witness
		h := c.watch(witness, wot.OpObserve)
		time.Sleep(2500 * time.Millisecond)
		c.hears(h, "up online online online")
		c.Silence(witness.Name)
		time.Sleep(time.Minute)
		c.hears(h, "")
	})
}

func TestFaultsGiveHonestErrors(t *testing.T) {
	inCell(t, func(c *cell) {
		bump, start := c.thing.Events[0], time.Now()
		h := c.watch(bump, wot.OpSubscribe)
		c.Emit("bump", 1.0)
		c.Cut()
		c.hears(h, "up 1 the simulated link is cut")
		h = c.watch(bump, wot.OpSubscribe)
		c.Emit("bump", 2.0)
		_, readErr := c.read("locked")
		if _, err := c.send(wot.Action, "lock", nil, 1); !errors.Is(err, wot.ErrNotSent) || readErr == nil || c.binding.Links()[0].Up {
			c.Errorf("cut: %v, %v, %v", err, readErr, c.binding.Links())
		}
		c.Hang()
		if _, err := c.send(wot.Action, "lock", nil, 2); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, wot.ErrNotSent) {
			c.Errorf("hanging: %v", err)
		}
		c.Reject("jammed")
		if _, err := c.send(wot.Action, "lock", nil, 3); !errors.Is(err, wot.ErrRejected) {
			c.Errorf("rejecting: %v", err)
		}
		c.Restore()
		c.want("locked", false)
		c.ReplayEvent("bump", 3.0, time.Hour)
		c.hears(h, "up 3(replayed)")
		got := c.Received()
		if len(got) != 2 || got[0].Order.ID[0] != 2 || got[1].Name != "lock" || got[1].At.Sub(start) != 5*time.Second {
			c.Errorf("received %+v", got)
		}
		_ = c.binding.Close()
		c.hears(h, "the simulator is closed")
	})
}

func TestLongActionsRunForASecondUnlessCancelled(t *testing.T) {
	inCell(t, func(c *cell) {
		tracker := c.bind(c.thing.Find(wot.Action, "drive"), wot.OpInvoke).(wot.Tracker)
		start := time.Now()
		reply, _ := c.send(wot.Action, "drive", map[string]any{"speed": 5.0}, 1)
		ending, err := tracker.Follow(c.Context(), wot.CallID{1}, reply.Handle, func(any) {})
		if !reply.Running || ending.State != wot.ActionCompleted || time.Since(start) != sim.RunTime ||
			!wot.Equal(ending.Output, map[string]any{"speed": 5.0, "ok": true}) {
			c.Errorf("got %+v, %v after %v", ending, err, time.Since(start))
		}

		_, _ = c.send(wot.Action, "drive", map[string]any{"speed": 6.0}, 2)
		err = errors.Join(tracker.Cancel(c.Context(), wot.CallID{2}, ""), tracker.Cancel(c.Context(), wot.CallID{9}, ""))
		time.Sleep(time.Minute)
		if ending, _ = tracker.Follow(c.Context(), wot.CallID{2}, "", func(any) {}); err != nil || ending.State != wot.ActionCancelled {
			c.Errorf("got %+v, %v", ending, err)
		}
		c.want("speed", 5.0)

		_, _ = c.send(wot.Action, "drive", map[string]any{}, 3)
		c.Cut()
		start = time.Now()
		time.AfterFunc(time.Minute, c.Restore)
		if ending, err = tracker.Follow(c.Context(), wot.CallID{3}, "", func(any) {}); ending.State != wot.ActionCompleted || time.Since(start) != time.Minute {
			c.Errorf("got %+v, %v after %v", ending, err, time.Since(start))
		}
	})
}

// fixedDriver gives every form one address, and calls every action long.
type fixedDriver struct {
	wot.Binding
	wot.Tracker
}

func (d fixedDriver) Bind(*wot.Form, wot.Op) (wot.Endpoint, error) { return d, nil }
func (fixedDriver) Long() bool                                     { return true }
func (fixedDriver) Address() string                                { return "the driver's own" }

func TestAddressesKeepTheRealIdentity(t *testing.T) {
	binding := sim.New()
	binding.Imitate(map[string]wot.Binding{"coap": fixedDriver{}})
	address := func(thing, form string) string {
		endpoint, _ := binding.Bind(parse(t, thing, `"actions": {"a": {"forms": [{"href": `+form+`}]}}`).Actions[0].Forms[0], wot.OpInvoke)
		if _, long := endpoint.(wot.Tracker); long != strings.Contains(form, "coap") {
			t.Errorf("%s: long is %v", form, long)
		}
		return endpoint.Address()
	}
	for pair, same := range map[[2]string]bool{
		{`"mqtt://B:1883/cmd"`, `"mqtt://b", "mqv:topic": "cmd"`}:    true,
		{`"ros2:///cmd?type=a/msg/B"`, `"ros2:///cmd?type=a/msg/C"`}: true,
		{`"gpio://gpiochip0/7?active=low"`, `"gpio://gpiochip0/7"`}:  true,
		{`"http://h/a"`, `"http://h/b"`}:                             false,
		{`"local://lock"`, `"local://lock"`}:                         false,
	} {
		if a, b := address("one", pair[0]), address("two", pair[1]); (a == b) != same {
			t.Errorf("%v gave %s and %s", pair, a, b)
		}
	}
	if got := address("one", `"coap://h/a"`); got != "the driver's own" {
		t.Error(got)
	}
}

func TestStartValuesFitTheirSchemas(t *testing.T) {
	for _, schema := range []string{
		`"type": "integer", "exclusiveMinimum": 3`, `"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.1`,
		`"type": "integer", "minimum": 11, "multipleOf": 5`, `"type": "number", "maximum": -2.5`, `"type": "integer", "minimum": 0.2`,
		`"type": "number", "minimum": 1, "default": 0`, `"type": "string", "minLength": 3`, `"type": "string", "format": "date-time"`,
		`"type": "string", "pattern": "^#[0-9a-f]{6}(-[A-Z]+|x)$"`, `"type": "string", "pattern": "^[a-z]+$", "minLength": 4`,
		`"type": "array", "minItems": 3, "uniqueItems": true, "items": {"type": "integer"}`,
		`"type": "array", "items": [{"type": "boolean"}, {"enum": ["a"]}]`, `"oneOf": [{"type": "null"}, {"type": "number"}]`,
		`"type": "object", "required": ["a", "b"], "properties": {"a": {"type": "integer", "minimum": 2}}`,
		`"type": "string", "contentMediaType": "image/png"`,
	} {
		a := parse(t, "t", `"properties": {"p": {`+schema+`, "forms": [{"href": "local://p"}]}}`).Properties[0]
		if err := a.Data.CheckData(sim.New().Twin("t").Value(a)); err != nil {
			t.Errorf("%s: %v", schema, err)
		}
	}
}

func TestEveryPublishedTDHasAValidTwin(t *testing.T) {
	files, _ := filepath.Glob("../../../shared/corpus/td/valid/*.json")
	examples, _ := filepath.Glob("../../../shared/corpus/thingagent/examples/*/things/*.json")
	if len(files) == 0 {
		t.Skip("the TD corpus is absent")
	}
	for _, file := range append(files, examples...) {
		data, _ := os.ReadFile(file)
		thing, problems := wot.ParseThing(file, data, wot.ThingOptions{})
		if problems != nil {
			t.Fatal(problems)
		}
		binding := sim.New()
		c := &cell{t, binding.Twin(thing.Name), binding, thing}
		for _, a := range thing.Actions {
			reply, err := c.send(wot.Action, a.Name, map[string]any{}, 0)
			if err == nil && !reply.Running {
				err = a.Data.CheckData(reply.Output)
			}
			if err != nil {
				t.Errorf("%s: %s: %v", file, a.Key, err)
			}
		}
		for _, a := range thing.Properties {
			if err := a.Data.CheckData(c.Value(a)); err != nil {
				t.Errorf("%s: %s: %v", file, a.Key, err)
			}
		}
		_ = binding.Close()
	}
}

func TestTwinForgetsLargeCommandsSoonAndSaysSo(t *testing.T) {
	inCell(t, func(c *cell) {
		const commands = 10
		for i := range commands {
			if _, err := c.send(wot.Action, "lock", strings.Repeat("x", wot.MaxArguments-2), byte(i)); err != nil {
				c.Fatal(err)
			}
		}
		if kept := c.Received(); len(kept) != 2 || c.Dropped() != commands-2 || kept[1].Order.ID[0] != commands-1 {
			c.Errorf("it kept %d commands and dropped %d", len(kept), c.Dropped())
		}
	})
}

func TestAForgetfulTwinActsAndKeepsNoCommand(t *testing.T) {
	binding := sim.NewForgetful()
	thing := parse(t, "lamp", `"properties": {"level": {"type": "number", "forms": [{"href": "local://level"}]}}`)
	endpoint, _ := binding.Bind(thing.Properties[0].Forms[0], wot.OpWrite)
	command, _ := endpoint.(wot.Sender).Prepare(7.0)
	_, err := command(t.Context(), wot.Order{})
	if twin := binding.Twin(thing.Name); err != nil || twin.Value(thing.Properties[0]) != 7.0 || len(twin.Received()) > 0 {
		t.Errorf("%v, and it kept %v", err, twin.Received())
	}
}
