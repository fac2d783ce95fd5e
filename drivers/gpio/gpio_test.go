package gpio

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"thingward/wot"
)

func parse(t testing.TB, name, affordances string) *wot.Thing {
	t.Helper()
	thing, problems := wot.ParseThing(name+".json", []byte(`{"@context": "https://www.w3.org/2022/wot/td/v1.1", "title": "t",
		"security": "s", "securityDefinitions": {"s": {"scheme": "nosec"}}, `+affordances+`}`), wot.ThingOptions{})
	if problems.Err() != nil {
		t.Fatal(problems)
	}
	return thing
}

// on describes an affordance x.
func on(section, members, href string) string {
	return fmt.Sprintf(`%q: {"x": {%s "forms": [{"href": "gpio://%s"}]}}`, section, members, href)
}

func bind(b *Binding, thing *wot.Thing, op wot.Op) (wot.Endpoint, error) {
	kind := wot.Property
	if other, ok := map[wot.Op]wot.Kind{wot.OpInvoke: wot.Action, wot.OpSubscribe: wot.Event}[op]; ok {
		kind = other
	}
	return b.Bind(thing.Find(kind, "x").Forms[0], op)
}

type bench struct {
	testing.TB
	binding *Binding
	*VirtualChip
}

func onVirtualChip(t *testing.T, test func(bench)) {
	synctest.Test(t, func(t *testing.T) {
		binding, chip := NewVirtual()
		defer binding.Close()
		test(bench{t, binding, chip})
	})
}

func (b bench) hold(thing *wot.Thing, op wot.Op) (wot.Endpoint, func()) {
	b.Helper()
	endpoint, err := bind(b.binding, thing, op)
	if err != nil {
		b.Fatal(err)
	}
	return endpoint, endpoint.Hold()
}

func (b bench) send(endpoint wot.Endpoint, args string) error {
	value, _ := wot.ParseJSON([]byte(args))
	command, err := endpoint.(wot.Sender).Prepare(value)
	if err == nil {
		_, err = command(b.Context(), wot.Order{})
	}
	return err
}

func (b bench) mustSend(endpoint wot.Endpoint, args string) {
	b.Helper()
	if err := b.send(endpoint, args); err != nil {
		b.Fatal(err)
	}
}

// A diary is a sink that notes what it hears, and when that began, in milliseconds.
type diary struct {
	start time.Time
	mu    sync.Mutex
	notes []string
}

func (d *diary) Up() {}

func (d *diary) Deliver(m wot.Message) {
	value, _ := m.Decode()
	note := fmt.Sprintf("%s@%d", wot.AppendJSON(nil, value), m.At.Sub(d.start).Milliseconds())
	if m.Replayed {
		note += " replayed"
	}
	d.note(note)
}

func (d *diary) note(text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.notes = append(d.notes, text)
}

func (b bench) watch(thing *wot.Thing, op wot.Op) *diary {
	endpoint, _ := b.hold(thing, op)
	time.Sleep(time.Second)
	d := &diary{start: time.Now()}
	go func() { d.note(endpoint.(wot.Watcher).Watch(b.Context(), d).Error()) }()
	synctest.Wait()
	return d
}

func (b bench) expect(d *diary, want ...string) {
	b.Helper()
	time.Sleep(time.Minute)
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Equal(d.notes, want) {
		b.Errorf("heard %q, want %q", d.notes, want)
	}
}

func (b bench) bounce(line string, edges int) {
	for range edges {
		b.Set(line, !b.Active(line))
		time.Sleep(600 * time.Microsecond)
	}
}

func TestBounceKeepsTheFinalEdgeAndSpikesAreNoPress(t *testing.T) {
	onVirtualChip(t, func(b bench) {
		heard := b.watch(parse(b, "panel", on("events", ``, "chip/1")), wot.OpSubscribe)
		for i, edges := range []int{9, 9, 2, 1} {
			time.Sleep(time.Until(heard.start.Add(time.Duration(i+1) * 100 * time.Millisecond)))
			b.bounce("chip/1", edges)
		}
		b.expect(heard, `{"pressed":false}@0 replayed`, `{"pressed":true}@100`, `{"pressed":false}@200`, `{"pressed":true}@400`)
	})
}

func TestGuarantee5HeldButtonIsAReadingButNoEvent(t *testing.T) {
	onVirtualChip(t, func(b bench) {
		b.Set("STOP", true)
		panel := parse(b, "panel", on("events", `"data": {"type": "boolean"},`, "/STOP?edge=press")+","+on("properties", `"type": "integer",`, "STOP"))
		events := b.watch(panel, wot.OpSubscribe)
		readings := b.watch(panel, wot.OpObserve)
		b.Set("STOP", false)
		time.Sleep(time.Second)
		b.Press("STOP")
		b.expect(events, "true@0 replayed", "true@2000")
		b.expect(readings, "1@0", "0@0", "1@1000", "0@1011")
	})
}

func TestGuarantee5LineThatNeverSettlesIsUnknown(t *testing.T) {
	onVirtualChip(t, func(b bench) {
		panel := parse(b, "panel", on("properties", ``, "chip/1"))
		heard := b.watch(panel, wot.OpObserve)
		b.bounce("chip/1", 1001)
		b.expect(heard, "false@0", "line chip/1 does not settle: check its wire and bias, or lower debounce")
		b.expect(b.watch(panel, wot.OpObserve), "true@0")
	})
}

func TestReadWaitsOutASpike(t *testing.T) {
	onVirtualChip(t, func(b bench) {
		reader, _ := b.hold(parse(b, "panel", on("properties", ``, "chip/1")), wot.OpRead)
		time.Sleep(time.Second)
		for _, want := range []bool{false, true} {
			b.Set("chip/1", true)
			time.AfterFunc(time.Millisecond, func() { b.Set("chip/1", want) })
			m, err := reader.(wot.Reader).Read(b.Context(), nil)
			if err != nil {
				b.Fatal(err)
			}
			if got, _ := m.Decode(); got != want {
				b.Errorf("read %v", got)
			}
		}
	})
}

func TestEncoderCountsEveryDetentThroughBounce(t *testing.T) {
	onVirtualChip(t, func(b bench) {
		heard := b.watch(parse(b, "knob", on("properties", `"type": "integer", "readOnly": true,`, "chip/5,6")), wot.OpObserve)
		random := rand.New(rand.NewPCG(3, 4))
		want, position := []string{"0@0"}, 0
		for range 500 {
			lines, step := [2]string{"chip/5", "chip/6"}, 1
			if random.IntN(3) == 0 {
				lines, step = [2]string{"chip/6", "chip/5"}, -1
			}
			for quarter := range 4 {
				for range 1 + 2*random.IntN(3) {
					b.Set(lines[quarter%2], !b.Active(lines[quarter%2]))
				}
			}
			position += step
			want = append(want, fmt.Sprint(position, "@0"))
			synctest.Wait()
		}
		b.Turn("chip/5", "chip/6", -1)
		b.expect(heard, append(want, fmt.Sprint(position-1, "@0"))...)
	})
}

const lampInput = `"input": {"type": "object", "properties": {"on": {"type": "boolean"}, "seconds": {"type": "number"}, "blink": {"type": "number"}}},`

func TestOutputPatterns(t *testing.T) {
	for _, c := range []struct{ input, query, args, want string }{
		{`"input": {"type": "boolean"},`, "", `true`, "1@0"},
		{``, "set=on", `{}`, "1@0"},
		{``, "set=off", `{}`, ""},
		{``, "pulse=0.5", `{}`, "1@0 0@500"},
		{lampInput, "pulse=0.5", `{"on": false}`, ""},
		{lampInput, "", `{"on": true, "seconds": 2}`, "1@0 0@2000"},
		{lampInput, "blink=1", `{"on": true, "seconds": 1.25}`, "1@0 0@500 1@1000 0@1250"},
	} {
		onVirtualChip(t, func(b bench) {
			lamp := parse(b, "lamp", on("actions", c.input, "chip/2?"+c.query)+","+on("properties", `"type": "number",`, "chip/2"))
			heard := b.watch(lamp, wot.OpObserve)
			action, _ := b.hold(lamp, wot.OpInvoke)
			b.mustSend(action, c.args)
			b.expect(heard, strings.Fields("0@0 "+c.want)...)
		})
	}
}

func TestCommandEndsThePatternBeforeIt(t *testing.T) {
	onVirtualChip(t, func(b bench) {
		lamp, _ := b.hold(parse(b, "lamp", on("actions", lampInput, "chip/2")), wot.OpInvoke)
		for first, level := range map[string]bool{`{"on": true, "seconds": 1}`: true, `{"on": true, "blink": 1}`: false} {
			b.mustSend(lamp, first)
			b.mustSend(lamp, fmt.Sprintf(`{"on": %v}`, level))
			for range 10 {
				if time.Sleep(300 * time.Millisecond); b.Active("chip/2") != level {
					b.Fatalf("%s outlived the next command", first)
				}
			}
		}
	})
}

func TestBadCommandsLeaveTheLineAlone(t *testing.T) {
	onVirtualChip(t, func(b bench) {
		lamp, _ := b.hold(parse(b, "lamp", on("actions", lampInput, "chip/2")), wot.OpInvoke)
		for args, want := range map[string]string{
			`{"seconds": 1}`: "on: is required", `{"on": 0.5}`: "on: a level is", `{"on": true, "seconds": 0}`: "seconds: must be",
			`{"on": true, "blink": 0.001}`: "blink: must be", `{"on": true, "x": 1}`: "x: means nothing",
		} {
			if err := b.send(lamp, args); err == nil || !strings.Contains(err.Error(), want) || b.Active("chip/2") {
				b.Errorf("%s: got %v, want %q", args, err, want)
			}
		}
	})
}

func TestGuarantee3LateCommandMovesNothing(t *testing.T) {
	onVirtualChip(t, func(b bench) {
		relay, _ := b.hold(parse(b, "pump", on("actions", ``, "chip/2?set=on")), wot.OpInvoke)
		command, _ := relay.(wot.Sender).Prepare(map[string]any{})
		ctx, cancel := context.WithTimeout(b.Context(), time.Second)
		defer cancel()
		time.Sleep(time.Second)
		if _, err := command(ctx, wot.Order{}); !errors.Is(err, wot.ErrNotSent) || b.Active("chip/2") {
			b.Errorf("got %v", err)
		}
		if reply, err := command(b.Context(), wot.Order{}); err != nil || !reply.Answered || !b.Active("chip/2") {
			b.Errorf("got %v, %v", reply, err)
		}
	})
}

func TestGuarantee10AnOutputNoticesThatItsChipWasUnplugged(t *testing.T) {
	onVirtualChip(t, func(b bench) {
		relay, _ := b.hold(parse(b, "pump", on("actions", ``, "chip/2?set=on")), wot.OpInvoke)
		command, _ := relay.(wot.Sender).Prepare(map[string]any{})
		synctest.Wait()
		b.Unplug()
		if _, err := command(b.Context(), wot.Order{}); !errors.Is(err, wot.ErrNotSent) {
			b.Errorf("with no chip: %v", err)
		}
		b.Plug()
		time.Sleep(time.Minute)
		b.Unplug() // This time no command shows it.
		b.Plug()
		time.Sleep(time.Minute)
		if _, err := command(b.Context(), wot.Order{}); err != nil || !b.Active("chip/2") {
			b.Errorf("after its return: %v", err)
		}
	})
}

func TestOutputKeepsItsLevelThroughAReloadAndEndsIdle(t *testing.T) {
	onVirtualChip(t, func(b bench) {
		td := on("actions", `"input": {"type": "boolean"},`, "chip/2")
		old, releaseOld := b.hold(parse(b, "pump", td), wot.OpInvoke)
		b.mustSend(old, "true")
		_, release := b.hold(parse(b, "pump", td), wot.OpInvoke)
		if releaseOld(); !b.Active("chip/2") {
			b.Error("a reload turned it off")
		}

		fan, _ := b.hold(parse(b, "fan", td), wot.OpInvoke)
		const busy = "line chip/2 is held by thingward:pump"
		if err := b.send(fan, "false"); !errors.Is(err, wot.ErrNotSent) || !b.Active("chip/2") || b.binding.Links()[1].Problem != "fan: "+busy {
			b.Errorf("a second Thing got %v, with links %v", err, b.binding.Links())
		}
		if release(); b.Active("chip/2") {
			b.Error("it is on with nobody to turn it off")
		}
		b.mustSend(fan, "true")
		if b.binding.Close(); b.Active("chip/2") {
			b.Error("it is on after shutdown")
		}
	})
}

func TestStopRebuiltFromItsExcerptIsTheSameRequest(t *testing.T) {
	pump := parse(t, "pump", on("actions", ``, "chip/2?active=low&set=off")+","+on("properties", ``, "chip/2?active=low&direction=out"))
	for original := range pump.Affordances() {
		rebuilt, err := wot.ParseExcerpt(original.Excerpt())
		if err != nil {
			t.Fatal(err)
		}
		_, want, _ := requestFor(original.Forms[0])
		if _, got, err := requestFor(rebuilt.Forms[0]); got != want || err != nil {
			t.Errorf("got %#v, %v", got, err)
		}
	}
}

func TestBindSaysWhatIsWrong(t *testing.T) {
	action := func(href string) string { return on("actions", `"input": {"type": "boolean"},`, href) }
	for _, c := range []struct {
		td   string
		op   wot.Op
		want string
	}{
		{action("gpiochip0"), wot.OpInvoke, "name a line"},
		{action("/17"), wot.OpInvoke, "name a line"},
		{action("chip/1?activ=low"), wot.OpInvoke, `did you mean "active"`},
		{action("chip/1?active=lo"), wot.OpInvoke, "one of high, low"},
		{action("chip/1?active=low&active=high"), wot.OpInvoke, "twice"},
		{action("chip/1?pulse=NaN"), wot.OpInvoke, "pulse=NaN: must be"},
		{action("chip/1?debounce=1"), wot.OpInvoke, "an output, which has no debounce"},
		{action("chip/1,2"), wot.OpInvoke, "is an input"},
		{action("chip/1?direction=in"), wot.OpInvoke, "is an input"},
		{action("pwmchip0/A"), wot.OpInvoke, "by its number"},
		{action("chip/1") + "," + on("events", ``, "chip/01?active=low"), wot.OpInvoke, "wire chip/1 differently"},
		{on("actions", ``, "chip/1"), wot.OpInvoke, "needs set=on"},
		{on("properties", `"type": "boolean",`, "chip/1"), wot.OpWrite, "taken for an input"},
		{on("properties", `"type": "string",`, "chip/1"), wot.OpRead, "boolean or a number"},
		{on("events", `"data": {"type": "boolean"},`, "chip/1,2"), wot.OpSubscribe, "step and position"},
	} {
		if _, err := bind(New(), parse(t, "t", c.td), c.op); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.td, err, c.want)
		}
	}
}

func TestCheckNamesTwoThingsOnOneLine(t *testing.T) {
	knob := parse(t, "knob", on("events", ``, "chip/5,6")+","+on("properties", ``, "chip/5,6"))
	problems := Check([]*wot.Thing{knob, parse(t, "door", on("events", ``, "chip/7")), parse(t, "bell", on("events", ``, "chip/06"))})
	if len(problems) != 1 || problems[0].File != "bell.json" || !strings.Contains(problems[0].Message, "bell__x uses line chip/6, which belongs to knob__x") {
		t.Errorf("got %v", problems)
	}
}

func TestPWMThroughSysfs(t *testing.T) {
	root := t.TempDir()
	channel := filepath.Join(root, "pwmchip0", "pwm1")
	err := os.MkdirAll(channel, 0o755)
	for name, value := range map[string]string{"period": "9000000", "duty_cycle": "8000000", "polarity": "normal", "enable": "0"} {
		err = errors.Join(err, os.WriteFile(filepath.Join(channel, name), []byte(value+"\n"), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
	expect := func(want string) {
		t.Helper()
		var got []string
		for _, name := range []string{"period", "duty_cycle", "polarity", "enable"} {
			data, _ := os.ReadFile(filepath.Join(channel, name))
			got = append(got, string(data))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("the channel is %q, want %q", got, want)
		}
	}
	b := bench{TB: t, binding: &Binding{board: kernelBoard{root}}}
	td := on("properties", `"type": "number",`, "pwmchip0/1?frequency=25000&active=low")
	fan, _ := b.hold(parse(t, "fan", td), wot.OpWrite)
	b.mustSend(fan, "0.3")
	other, _ := b.hold(parse(t, "other", td), wot.OpWrite)
	missing, _ := b.hold(parse(t, "other", strings.Replace(td, "chip0", "chip3", 1)), wot.OpWrite)
	for want, err := range map[string]error{"from 0 to 1": b.send(fan, "1.5"), "held by": b.send(other, "1"), "missing": b.send(missing, "1")} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	expect("40000 12000 inversed 1")
	b.binding.Close()
	expect("40000 0 inversed 1")
}

func FuzzHref(f *testing.F) {
	f.Add("gpio://gpiochip0/5,6?steps=2&active=low")
	f.Add("gpio://pwmchip0/0?frequency=50&pulse=1")
	f.Fuzz(func(t *testing.T, text string) {
		h, err := parseHref(text)
		if err == nil && (h.line == "" || h.debounce < 0 || h.pulse < 0 || h.steps < 1 || h.frequency.Period() <= 0) {
			t.Errorf("%q gave %#v", text, h)
		}
	})
}

type relay chan wot.Message

func (relay) Up()                     {}
func (r relay) Deliver(m wot.Message) { r <- m }

// BenchmarkEdgeToCommand times an edge on the virtual chip until another line has been set.
func BenchmarkEdgeToCommand(b *testing.B) {
	binding, chip := NewVirtual()
	defer binding.Close()
	cell, wired := bench{b, binding, chip}, parse(b, "cell", on("events", ``, "chip/1?debounce=0")+","+on("actions", ``, "chip/2?set=off"))
	button, _ := cell.hold(wired, wot.OpSubscribe)
	motor, _ := cell.hold(wired, wot.OpInvoke)
	stop, _ := motor.(wot.Sender).Prepare(map[string]any{})
	edges := make(relay, 1)
	go func() { _ = button.(wot.Watcher).Watch(b.Context(), edges) }()
	<-edges
	for active := true; b.Loop(); active = !active {
		chip.Set("chip/1", active)
		<-edges
		if _, err := stop(b.Context(), wot.Order{}); err != nil {
			b.Fatal(err)
		}
	}
}

func TestTheWiringGuidesPanelWorks(t *testing.T) {
	page, err := os.ReadFile("../../docs/gpio.md")
	if err != nil {
		t.Fatal(err)
	}
	_, td, _ := strings.Cut(string(page), "```json")
	td, _, _ = strings.Cut(td, "```")
	panel, problems := wot.ParseThing("panel.json", []byte(td), wot.ThingOptions{})
	if problems.Err() != nil {
		t.Fatal(problems)
	}
	onVirtualChip(t, func(b bench) {
		endpoints := map[string]wot.Endpoint{}
		for a := range panel.Affordances() {
			if endpoints[a.Name], err = b.binding.Bind(a.Forms[0], a.Forms[0].Ops[0]); err != nil {
				b.Fatal(err)
			}
			endpoints[a.Name].Hold()
		}
		b.mustSend(endpoints["run"], `{"seconds": 5}`)
		running := b.Active("GPIO23")
		if b.mustSend(endpoints["halt"], `{}`); !running || b.Active("GPIO23") {
			b.Errorf("the relay was on: %v, and after halt: %v", running, b.Active("GPIO23"))
		}
	})
}
