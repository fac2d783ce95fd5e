//go:build hil

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"thingward/daemon"
	"thingward/daemon/api"
	"thingward/hil/rig"
	"thingward/safety"
	"thingward/safety/record"
)

// doseUntilRefused uses up the room that the record's last page still has.
func doseUntilRefused(t *testing.T, s *site) (received []string) {
	rig.Eventually(t, "a refusal", func() bool {
		result := s.call("rover__dose", ml(1))
		if result.Outcome.Done() {
			received = append(received, dosed(1))
			return false
		}
		equal(t, "the verdict", rig.Verdict(result), "refused record")
		return true
	})
	return received
}

func TestGuarantee9FullDiskRefusesActionsButNotReadsOrStops(t *testing.T) {
	t.Parallel()
	m := startHTTPMachine(t)
	m.report("gate", "true")
	s := m.site(t)
	fill, free := s.SmallDisk(4 << 20)
	s.Serve()
	s.expect(m.done, "rover__drive", fast)
	fill()
	doses := doseUntilRefused(t, s)
	equal(t, "a read", s.text(http.MethodGet, "/things/rover/properties/gate", ""), "true")
	rig.Contains(t, s.Expect(0, "status"), "no space left")
	rig.Contains(t, s.Expect(0, "stop"), "rover__drive", "confirmed")
	want := slices.Concat([]string{drove}, doses, []string{stood})
	m.expect(t, want...)

	s.kill()
	s.Serve()
	equal(t, "the latch after a crash on a full disk", s.status().Latch.Set, true)
	free()
	s.awaitStatus("the record to recover", func(status daemon.Status) bool { return status.Record.Fault == "" && settled(status) })
	s.Expect(0, "resume")
	s.expect(m.done, "rover__dose", ml(2))
	m.expect(t, append(want, dosed(2))...)
	if intents := s.entries("--kind", "intent", "--target", "rover__dose"); len(intents) < len(doses)+1 {
		t.Errorf("the record has %d intents for %d doses", len(intents), len(doses)+1)
	}
	s.Expect(0, "verify")
}

func TestGuarantee6RecoverStopsTheMachineOnAFullDisk(t *testing.T) {
	t.Parallel()
	m := startHTTPMachine(t)
	s := m.site(t)
	fill, _ := s.SmallDisk(4 << 20)
	s.Serve()
	s.expect(m.done, "rover__drive", fast)
	fill()
	doses := doseUntilRefused(t, s)
	s.kill()
	stdout, stderr, _ := s.Run("recover")
	m.expect(t, slices.Concat([]string{drove}, doses, []string{stood})...)
	rig.Contains(t, stdout+stderr, "no space left")
}

func TestTornRecordTailIsRepairedAndReported(t *testing.T) {
	t.Parallel()
	m := startHTTPMachine(t)
	s := m.site(t)
	s.Serve()
	s.expect(m.done, "rover__dose", ml(1), api.HeaderCorrelation, "first")
	s.expect(m.done, "rover__drive", fast)
	s.kill()
	segments, err := filepath.Glob(s.Path("state/record/*.jsonl"))
	rig.Must(t, err)
	last := segments[len(segments)-1]
	content, err := os.ReadFile(last)
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(last, append(content, `{"seq":99,"at":"20`...), 0o600))

	s.Serve()
	m.expect(t, dosed(1), drove, stood)
	rig.Contains(t, asJSON(s.status().Record.Repairs), filepath.Base(last))
	rig.Eventually(t, "the repair in the record", func() bool { return len(s.entries("--kind", string(record.Repair))) == 1 })
	equal(t, "repeated", s.expect(m.done, "rover__dose", ml(1), api.HeaderCorrelation, "first").Repeated, true)
	s.expect(m.done, "rover__dose", ml(2))
	m.expect(t, dosed(1), drove, stood, dosed(2))
	s.Expect(0, "verify")
}

func TestGuarantee7EmptiedLatchFileCountsAsStopped(t *testing.T) {
	t.Parallel()
	m := startHTTPMachine(t)
	s := m.site(t)
	s.Serve()
	s.kill()
	s.Write("state/latch", "")
	s.Serve()
	s.expect("refused stopped", "rover__dose", ml(1))
	s.awaitStatus("the stop to end", settled)
	s.Expect(0, "resume")
	s.expect(m.done, "rover__dose", ml(2))
	m.expect(t, stood, dosed(2))
}

func TestTotalOutlastsACrash(t *testing.T) {
	t.Parallel()
	m := startHTTPMachine(t)
	s := m.site(t)
	s.addGuard(`"total": {"rover__dose": {"of": "ml", "max": 60, "per": 86400}}`)
	s.Serve()
	s.expect(m.done, "rover__dose", ml(50))
	s.kill()
	s.Serve()
	s.expect("refused total", "rover__dose", ml(11))
	s.expect(m.done, "rover__dose", ml(10))
	m.expect(t, dosed(50), dosed(10))
}

// A greenhouse has a contact and a plug as zigbee2mqtt presents them: the contact
// reports only changes, and its state and availability are retained.
type greenhouse struct {
	*site
	broker *rig.Mosquitto
	plug   *rig.Process
}

const (
	on, off      = `{"state":"ON"}`, `{"state":"OFF"}`
	doorTopic    = "zigbee2mqtt/door"
	availability = doorTopic + "/availability"
)

func startGreenhouse(t *testing.T) *greenhouse {
	t.Parallel()
	g := &greenhouse{broker: rig.StartMosquitto(t)}
	base := g.broker.URL + "/zigbee2mqtt/"
	g.site = newSite(t, []string{"heater__set"}, `{
		"require": {"heater__set": [{"that": "door__contact", "max_age": 0.2, "because": "The door is open."}]},
		"stop": {"heater__set": [{"invoke": "heater__set", "args": `+off+`}]}}`,
		rig.TD("door", base, `"properties": {"contact": {"type": "boolean", "readOnly": true, "observable": true,
			"tw:alive": {"href": "door/availability", "tw:path": "state", "equals": "online"},
			"forms": [{"href": "door", "tw:path": "contact"}]}}`),
		rig.TD("heater", base, `"actions": {"set": {"forms": [{"href": "heater/set"}],
			"input": {"type": "object", "properties": {"state": {"enum": ["ON", "OFF"]}}, "required": ["state"]}}}`))
	g.plug = listenTo(t, g.broker, "zigbee2mqtt/heater/set")
	g.door(true)
	return g
}

func (g *greenhouse) door(closed bool) {
	g.broker.Publish(doorTopic, `{"battery":97,"contact":`+asJSON(closed)+`,"linkquality":120,"voltage":3005}`, "-r")
}

func (g *greenhouse) available(state string) {
	g.broker.Publish(availability, `{"state":"`+state+`"}`, "-r")
}

var plugCommand = regexp.MustCompile(`heater/set ()(.*)\n`)

func (g *greenhouse) expectPlug(want ...string) {
	g.t.Helper()
	expectReceived(g.t, func() []string {
		return slices.CompactFunc(matches(plugCommand, g.plug.Output()), func(a, b string) bool { return a == off && b == off })
	}, want...)
}

func (g *greenhouse) heat() {
	g.t.Helper()
	g.awaitDecision("", "heater__set", on)
	g.expect("sent", "heater__set", on)
}

func TestGuarantee5ZigbeeContactIsAnInterlockWhileItIsAvailable(t *testing.T) {
	g := startGreenhouse(t)
	g.Serve()
	g.expect("refused stale", "heater__set", on) // Nothing vouches for the retained state.
	g.available("online")
	g.heat()
	g.awaitStatus("the reading to outlive max_age", func(status daemon.Status) bool {
		return slices.ContainsFunc(status.Readings, func(r safety.ReadingStatus) bool { return r.Name == "door__contact" && r.Age > 0.5 })
	})
	g.expectPlug(on)

	g.door(false)
	g.expectPlug(on, off)
	rig.Contains(t, g.expect("refused require", "heater__set", on).Detail, "The door is open.")
	g.door(true)
	g.heat()

	g.available("offline")
	g.expectPlug(on, off, on, off)
	g.available("online")
	g.expect("refused stale", "heater__set", on) // The door may have moved meanwhile.
	g.door(true)
	g.heat()
	g.expectPlug(on, off, on, off, on)
}

func TestGuarantee10BrokerRestartStopsTheHeaterAndRestoresTheInterlock(t *testing.T) {
	g := startGreenhouse(t)
	g.available("online")
	g.Serve()
	g.heat()
	g.expectPlug(on)
	g.plug.Stop(syscall.SIGKILL)
	g.broker.Kill()
	g.awaitStatus("the stop to be tried again", retrying)
	g.expect("refused stale", "heater__set", on)

	// The plug comes back after the daemon has, and must still get its stop.
	g.broker.Start()
	g.awaitStatus("the link", func(status daemon.Status) bool { return len(status.Links) == 1 && status.Links[0].Up })
	g.plug = listenTo(t, g.broker, "zigbee2mqtt/heater/set")
	g.expectPlug(off)
	g.available("online")
	g.door(true)
	g.heat()
	g.expectPlug(off, on)
}

func TestQuotedNumberIsRefusedByFieldAndTypeWithinItsLimitToo(t *testing.T) {
	t.Parallel()
	m := startHTTPMachine(t)
	s := m.site(t)
	s.Serve()
	for _, args := range []string{`{"ml":"99"}`, `{"ml":"3"}`} {
		rig.Contains(t, s.expect("refused input", "rover__dose", args).Detail, "ml", "number")
	}
	s.expect(m.done, "rover__dose", ml(3))
	m.expect(t, dosed(3))
}

func TestTwoThingsWhoseIDsGiveOneNameDoNotLoad(t *testing.T) {
	t.Parallel()
	arm := func(id string) string { return rig.TD(id, "local://arm/", `"properties": {}`) }
	rig.Contains(t, newSite(t, []string{}, "{}", arm("arm:1"), arm("arm:2")).Expect(1, "check"), "things/0.json", "things/1.json", "arm")
	newSite(t, []string{}, "{}", arm("left:1"), arm("right:1")).Expect(0, "check")
}
