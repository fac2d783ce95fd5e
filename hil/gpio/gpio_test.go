//go:build hil

// Package gpio_test runs the GPIO driver on a real kernel's character device.
package gpio_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warthog618/go-gpiocdev"

	"thingward/drivers/gpio"
	"thingward/hil/guest"
	"thingward/hil/rig"
	"thingward/wot"
)

func TestOnARealKernel(t *testing.T) {
	if !guest.Inside() {
		guest.New(t).RunTest()
		return
	}
	for name, test := range map[string]func(bench){
		"active-low relay is active only when told": relayIsActiveOnlyWhenTold,
		"pulse and blink end by themselves":         pulseAndBlinkEnd,
		"bouncing button is pressed once":           bouncingButtonIsPressedOnce,
		"edges keep the kernel's time":              edgesKeepTheKernelsTime,
		"lost edges end the watch":                  lostEdgesEndTheWatch,
		"encoder loses no step":                     encoderLosesNoStep,
		"bias and drive reach the chip":             biasAndDriveReachTheChip,
		"missing and busy lines are named":          missingAndBusyLinesAreNamed,
		"unplugged chip is picked up again":         unpluggedChipIsPickedUpAgain,
		"waiting on 32 lines does no work":          waitingDoesNoWork,
		"discovery describes the free inputs":       discoveryDescribesFreeInputs,
	} {
		t.Run(name, func(t *testing.T) {
			for pin := range guest.Pin(guest.Pins) {
				pin.Pull(t, false)
			}
			b := bench{t, gpio.New()}
			defer b.binding.Close()
			test(b)
		})
	}
}

type bench struct {
	*testing.T
	binding *gpio.Binding
}

func (b bench) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// hold gives a Thing with one action, event or property on an href.
func (b bench) hold(thing string, op wot.Op, href string) (wot.Endpoint, func()) {
	b.Helper()
	affordance := map[wot.Op]string{
		wot.OpInvoke: `"actions": {"x": {"input": {"type": "boolean"},`, wot.OpSubscribe: `"events": {"x": {`, wot.OpRead: `"properties": {"x": {`,
	}[op]
	td := fmt.Sprintf(`{"@context": "https://www.w3.org/2022/wot/td/v1.1", "title": "t", "security": "s",
		"securityDefinitions": {"s": {"scheme": "nosec"}}, %s "forms": [{"href": %q}]}}}`, affordance, href)
	parsed, problems := wot.ParseThing(thing+".json", []byte(td), wot.ThingOptions{})
	b.check(problems.Err())
	for a := range parsed.Affordances() {
		endpoint, err := b.binding.Bind(a.Forms[0], op)
		b.check(err)
		return endpoint, endpoint.Hold()
	}
	return nil, nil
}

func (b bench) set(endpoint wot.Endpoint, on bool) error {
	command, err := endpoint.(wot.Sender).Prepare(on)
	b.check(err)
	ctx, cancel := context.WithTimeout(b.Context(), rig.Patience)
	defer cancel()
	_, err = command(ctx, wot.Order{})
	return err
}

func (b bench) read(endpoint wot.Endpoint) string {
	m, err := endpoint.(wot.Reader).Read(b.Context(), nil)
	if err != nil {
		return err.Error()
	}
	return text(m)
}

func text(m wot.Message) string {
	value, _ := m.Decode()
	return string(wot.AppendJSON(nil, value))
}

// A watch is a sink. While its channel is full it holds the driver up.
type watch struct {
	messages chan wot.Message
	ended    chan error
}

func (watch) Up()                     {}
func (w watch) Deliver(m wot.Message) { w.messages <- m }

func (b bench) watch(href string, room int, initial string) watch {
	b.Helper()
	endpoint, _ := b.hold("panel", wot.OpSubscribe, href)
	w := watch{make(chan wot.Message, room), make(chan error, 1)}
	go func() { w.ended <- endpoint.(wot.Watcher).Watch(b.Context(), w) }()
	if !b.expect(w, initial).Replayed {
		b.Error("the level at the start counts as an event")
	}
	return w
}

func (b bench) expect(w watch, want string) (m wot.Message) {
	b.Helper()
	select {
	case m = <-w.messages:
		if text(m) != want {
			b.Fatalf("heard %s, want %s", text(m), want)
		}
	case err := <-w.ended:
		b.Fatalf("the watch ended: %v", err)
	case <-time.After(rig.Patience):
		b.Fatalf("did not hear %s", want)
	}
	return m
}

const pressed, released = `{"pressed":true}`, `{"pressed":false}`

func relayIsActiveOnlyWhenTold(b bench) {
	const href = "gpio:///RELAY?active=low"
	written := guest.Relay.Trace(b) // Undriven, the line is low, which is active.
	relay, release := b.hold("pump", wot.OpInvoke, href)
	rig.Eventually(b, "the relay to be idle", func() bool { return guest.Relay.High(b) })
	b.check(b.set(relay, true))

	b.hold("pump", wot.OpInvoke, href) // A reload.
	release()
	if guest.Relay.High(b) {
		b.Error("the relay is off after a reload")
	}
	b.check(b.binding.Close())
	if got := written(); got != "101" {
		b.Errorf("the levels written were %q, want idle, active, idle", got)
	}
}

func pulseAndBlinkEnd(b bench) {
	written := guest.Lamp.Trace(b)
	lamp, _ := b.hold("lamp", wot.OpInvoke, "gpio://gpiochip0/LAMP?pulse=0.05")
	b.check(b.set(lamp, true))
	rig.Eventually(b, "the pulse to end", func() bool { return written() == "010" })

	blinker, _ := b.hold("lamp", wot.OpInvoke, "gpio://gpiochip0/LAMP?blink=0.1")
	b.check(b.set(blinker, true))
	rig.Eventually(b, "three flashes", func() bool { return strings.Count(written(), "01") > 3 })
	b.check(b.set(blinker, false))
	before := written()
	time.Sleep(200 * time.Millisecond)
	if written() != before || guest.Lamp.High(b) {
		b.Errorf("the levels written were %q at the end of blinking, and then %q", before, written())
	}
}

func bouncingButtonIsPressedOnce(b bench) {
	// The debounce time is long because the guest may stall in the middle of a bounce.
	const href = "gpio:///BUTTON?active=low&bias=pull-up&debounce=0.5"
	button := b.watch(href, 64, released)
	level, _ := b.hold("panel", wot.OpRead, href)
	for _, want := range []string{pressed, released, pressed} {
		for i := range 9 {
			guest.Button.Pull(b, (i%2 == 0) == (want == released))
		}
		if got := b.read(level); got != fmt.Sprint(want == pressed) {
			b.Errorf("read %s while it is %s", got, want)
		}
		if b.expect(button, want).Replayed {
			b.Error("an edge is replayed")
		}
	}
}

func edgesKeepTheKernelsTime(b bench) {
	button := b.watch("gpio://gpiochip0/0?debounce=0", 0, released)
	guest.Button.Pull(b, true) // The driver is now stuck delivering this.
	time.Sleep(100 * time.Millisecond)
	before := time.Now()
	guest.Button.Pull(b, false)
	after := time.Now()
	time.Sleep(time.Second)
	b.expect(button, pressed)
	if at := b.expect(button, released).At; at.Before(before.Add(-300*time.Millisecond)) || at.After(after.Add(300*time.Millisecond)) {
		b.Errorf("the edge is stamped %v after it was made", at.Sub(before))
	}
}

func lostEdgesEndTheWatch(b bench) {
	button := b.watch("gpio://gpiochip0/0?debounce=0", 0, released)
	for i := range 1300 {
		guest.Button.Pull(b, i%2 == 0)
	}
	for {
		select {
		case <-button.messages:
		case err := <-button.ended:
			if !strings.Contains(err.Error(), "lost") {
				b.Errorf("the watch ended with %v", err)
			}
			return
		case <-time.After(rig.Patience):
			b.Fatal("the loss went unnoticed")
		}
	}
}

func encoderLosesNoStep(b bench) {
	const detents = 400
	knob := b.watch("gpio:///KNOB_A,KNOB_B", 2*detents, `{"position":0,"step":0}`)
	start := time.Now()
	for _, pins := range [][2]guest.Pin{{guest.KnobA, guest.KnobB}, {guest.KnobB, guest.KnobA}} {
		for i := range 4 * detents {
			pins[i%2].Pull(b, i%4 < 2)
		}
	}
	b.Logf("%.0f edges a second", 8*detents/time.Since(start).Seconds())
	for i := range detents {
		b.expect(knob, fmt.Sprintf(`{"position":%d,"step":1}`, i+1))
	}
	for i := range detents {
		b.expect(knob, fmt.Sprintf(`{"position":%d,"step":-1}`, detents-i-1))
	}
}

func biasAndDriveReachTheChip(b bench) {
	input, _ := b.hold("a", wot.OpRead, "gpio://gpiochip0/10?bias=pull-up")
	if got := b.read(input); got != "true" {
		b.Errorf("a line that is pulled up reads %s", got)
	}
	output, _ := b.hold("a", wot.OpInvoke, "gpio://gpiochip0/11?drive=open-drain&active=low")
	b.check(b.set(output, false))
	if guest.Pin(11).High(b) {
		b.Error("an open drain drives its line high")
	}
	guest.Pin(11).Pull(b, true)
	if b.check(b.set(output, true)); guest.Pin(11).High(b) {
		b.Error("an open drain does not pull its line low")
	}
}

func missingAndBusyLinesAreNamed(b bench) {
	other, err := gpiocdev.RequestLine("gpiochip0", 12, gpiocdev.WithConsumer("heater.py"), gpiocdev.AsInput)
	b.check(err)
	relay, _ := b.hold("pump", wot.OpInvoke, "gpio:///RELAY")
	b.check(b.set(relay, false))
	for href, want := range map[string]string{
		"gpio://gpiochip7/1":  "/dev/gpiochip7: no such file",
		"gpio://gpiochip0/99": "there is no line gpiochip0/99",
		"gpio:///RELAI":       "there is no line RELAI",
		"gpio://gpiochip0/12": "gpiochip0/12 is held by heater.py",
		"gpio://gpiochip0/1":  "gpiochip0/1 is held by thingward:pump",
	} {
		endpoint, _ := b.hold("fan", wot.OpInvoke, href)
		if err := b.set(endpoint, true); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(fmt.Sprint(b.binding.Links()), want) {
			b.Errorf("%s: got %v and %v, want %q", href, err, b.binding.Links(), want)
		}
	}
	b.check(other.Close())
	fan, _ := b.hold("fan", wot.OpInvoke, "gpio://gpiochip0/12")
	rig.Eventually(b, "the freed line", func() bool { return b.set(fan, true) == nil })
	if guest.Relay.High(b) || !guest.Pin(12).High(b) {
		b.Error("the wrong line is driven")
	}
}

func unpluggedChipIsPickedUpAgain(b bench) {
	const chip = "/sys/kernel/config/gpio-sim/usb/"
	b.check(os.MkdirAll(chip+"bank/line0", 0o755))
	store := func(name, value string) { b.check(os.WriteFile(chip+name, []byte(value), 0)) }
	store("bank/label", "expander")
	store("bank/num_lines", "2")
	store("bank/line0/name", "BUTTON")
	store("live", "1")
	defer store("live", "0")

	twice, release := b.hold("a", wot.OpRead, "gpio:///BUTTON")
	if got := b.read(twice); !strings.Contains(got, "could be gpiochip0/0 or gpiochip1/0") {
		b.Errorf("a name that two lines have gives %s", got)
	}
	release()
	output, release := b.hold("a", wot.OpInvoke, "gpio://expander/0")
	defer release()
	b.check(b.set(output, true))
	button := b.watch("gpio://expander/1", 1, released)
	store("live", "0")
	select {
	case err := <-button.ended:
		if err == nil {
			b.Error("the watch ended with no reason")
		}
	case <-time.After(rig.Patience):
		b.Error("a button that is gone is still watched")
	}
	rig.Eventually(b, "the output to be down with no command", func() bool {
		return !slices.ContainsFunc(b.binding.Links(), func(link wot.Link) bool { return link.Up })
	})
	if err := b.set(output, true); !errors.Is(err, wot.ErrNotSent) {
		b.Errorf("a line that is gone gave %v", err)
	}
	store("live", "1")
	rig.Eventually(b, "the chip to be claimed again", func() bool { return b.set(output, true) == nil })
}

func waitingDoesNoWork(b bench) {
	var last watch
	for offset := range 32 {
		last = b.watch(fmt.Sprint("gpio://gpiochip0/", offset), 1, released)
	}
	wakeups := func() int64 {
		var usage syscall.Rusage
		b.check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return int64(usage.Nvcsw) //nolint:unconvert // It is 32 bits wide on arm.
	}
	rig.Eventually(b, "two seconds with fewer wake-ups than lines", func() bool {
		before := wakeups()
		time.Sleep(2 * time.Second)
		b.Logf("%d wake-ups", wakeups()-before)
		return wakeups()-before < 32
	})
	guest.Pin(31).Pull(b, true)
	b.expect(last, pressed)
}

func discoveryDescribesFreeInputs(b bench) {
	relay, _ := b.hold("pump", wot.OpInvoke, "gpio:///RELAY")
	b.check(b.set(relay, false))
	lines, err := gpio.Lines()
	b.check(err)
	if got := lines[guest.Relay]; len(lines) != guest.Pins || got.Name != "RELAY" || got.Holder != "thingward:pump" || !got.Output {
		b.Errorf("%d lines, and the relay's is %#v", len(lines), got)
	}
	td, err := gpio.Describe()
	b.check(err)
	thing, problems := wot.ParseThing("gpio.json", td, wot.ThingOptions{})
	b.check(problems.Err())
	if thing.Find(wot.Property, "RELAY") != nil || len(thing.Actions) > 0 {
		b.Errorf("the TD reaches for an output: %s", td)
	}
	stop, err := b.binding.Bind(thing.Find(wot.Property, "STOP").Forms[0], wot.OpRead)
	b.check(err)
	guest.Stop.Pull(b, true)
	defer stop.Hold()()
	if got := b.read(stop); got != "true" {
		b.Errorf("STOP reads %s", got)
	}
}
