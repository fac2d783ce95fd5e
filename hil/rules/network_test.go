//go:build hil

package rules_test

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"thingward/hil/rig"
	"thingward/rules"
)

const (
	on  = `{"state":"ON"}`
	off = `{"state":"OFF"}`
)

func greenhouse(t *testing.T, broker *rig.Mosquitto, bed *rig.CoAPServer) *rig.Site {
	files, folder := map[string]string{}, os.DirFS(filepath.Join(rig.Root(), "examples", "greenhouse"))
	local := strings.NewReplacer("mqtt://broker.local", broker.URL, "coap://bed.local", bed.URL(), `"fleet"`, `"listen": "127.0.0.1:0", "fleet"`)
	for _, pattern := range []string{"*.json", "things/*.json"} {
		names, err := fs.Glob(folder, pattern)
		rig.Must(t, err)
		for _, name := range names {
			data, err := fs.ReadFile(folder, name)
			rig.Must(t, err)
			files[name] = local.Replace(string(data))
		}
	}
	return rig.NewSite(t, files)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			t.Errorf("%q is not in\n%s", part, text)
		}
	}
}

func TestGuarantee5TheGreenhouseActsOnLiveMessagesOnly(t *testing.T) {
	t.Parallel()
	broker, bed := rig.StartMosquitto(t), rig.StartCoAP(t)
	site, heater := greenhouse(t, broker, bed), newTap(t, broker, "zigbee2mqtt/heater/set")
	bed.Put("/valve", "closed")
	bed.Put("/moisture", "20")
	broker.Publish("zigbee2mqtt/air", `{"temperature": 1, "humidity": 80, "linkquality": 120}`, "-r")
	broker.Publish("zigbee2mqtt/button", `{"action": "single", "battery": 90}`, "-r")
	broker.Publish("zigbee2mqtt/door", `{"contact": true, "battery": 100}`, "-r")
	broker.Publish("zigbee2mqtt/door/availability", `{"state": "online"}`, "-r")
	site.Serve()
	rig.Eventually(t, "the retained messages", func() bool {
		return strings.Contains(site.Expect(0, "explain", "frost", "3"), "door__contact is true") &&
			ruleStatus(site, "frost").Dropped[rules.Replayed] == 1 && ruleStatus(site, "water_now").Dropped[rules.Replayed] == 1
	})
	if heater.expect(off); bed.Get("/valve") != "closed" {
		t.Fatal("a retained press opened the valve")
	}
	contains(t, site.Expect(0, "status"), "frost 1 0 0 dropped: replayed 1", "last drop at")
	contains(t, site.Expect(0, "explain", "frost", "7"), "if FAILS data < 5", "It would not act.")
	contains(t, site.Expect(0, "explain", "frost", "3"), "if ok data < 5 && door__contact", "kernel FAILS heater__switch is allowed now: air__temperature is unknown")
	contains(t, site.Expect(0, "explain", "morning_water"), "reading ok bed__moisture is 20", "kernel ok")

	broker.Publish("zigbee2mqtt/air", `{"temperature": 2.5, "humidity": 80}`)
	heater.expect(off, on)
	broker.Publish("zigbee2mqtt/air", `{"temperature": 9, "humidity": 80}`)
	heater.expect(off, on, off)

	// A reload in the middle of the watering, which changes that rule, shuts the valve.
	broker.Publish("zigbee2mqtt/button", `{"action": "single"}`)
	rig.Eventually(t, "the valve to open", func() bool { return bed.Get("/valve") == "open" })
	site.Edit("rules.json", `"cooldown": 30`, `"cooldown": 0.01`)
	rig.Eventually(t, "the valve to close", func() bool { return bed.Get("/valve") == "closed" })
	if fired := ruleStatus(site, "frost").Fired; fired != 1 {
		t.Errorf("the unchanged rule has fired %d times", fired)
	}

	rig.Eventually(t, "the valve to open again", func() bool {
		broker.Publish("zigbee2mqtt/button", `{"action": "single"}`)
		return bed.Get("/valve") == "open"
	})
	if site.Daemon.Stop(syscall.SIGTERM); bed.Get("/valve") != "closed" {
		t.Error("the shutdown left the valve open")
	}
}

func mqttThings(broker *rig.Mosquitto) map[string]string {
	return map[string]string{
		"door": rig.TD("door", broker.URL+"/", `"events": {"opened": {"data": {"type": "string"}, "forms": [{"href": "door"}]}}`),
		"lamp": rig.TD("lamp", broker.URL+"/", `"actions": {"show": {"input": {"type": "string"}, "forms": [{"href": "lamp", "contentType": "text/plain"}]}}`),
	}
}

const showDoor = `{"name": "show", "event": "door__opened", "if": "data != 'hello'", "calls": "lamp__show", "args_from": "data"}`

// greet waits until the rule hears the door's topic.
func greet(t *testing.T, site *rig.Site, broker *rig.Mosquitto, rule string) {
	before := ruleStatus(site, rule).Heard
	rig.Eventually(t, "the subscription", func() bool {
		broker.Publish("door", `"hello"`)
		return ruleStatus(site, rule).Heard > before
	})
}

func TestGuarantee10RuleOutlivesABrokerRestart(t *testing.T) {
	t.Parallel()
	broker := rig.StartMosquitto(t)
	site := newSite(t, showDoor, mqttThings(broker))
	site.Serve()
	greet(t, site, broker, "show")
	broker.Restart()
	lamp := newTap(t, broker, "lamp")
	greet(t, site, broker, "show")
	broker.Publish("door", `"first"`)
	lamp.expect("", "first")

	// Nothing that was published while the daemon was away waits for it.
	site.Daemon.Stop(syscall.SIGKILL)
	broker.Publish("door", `"missed"`, "-q", "1")
	site.Serve()
	greet(t, site, broker, "show")
	for _, event := range [][2]string{{`"second"`, "a"}, {`"second"`, "a"}, {`"third"`, "b"}} {
		broker.Publish("door", event[0], "-V", "5", "-D", "publish", "correlation-data", event[1])
	}
	lamp.expect("", "first", "second", "third")
}

func TestGuarantee7StopButtonActsDuringASlowCallAndAFlood(t *testing.T) {
	t.Parallel()
	broker := rig.StartMosquitto(t, "max_queued_messages 0")
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	defer mute.Close()
	things := mqttThings(broker)
	things["slow"] = rig.TD("slow", "http://"+mute.Addr().String()+"/", `"actions": {"work": {"forms": [{"href": "work"}]}}`)
	site := newSite(t, `{"name": "slow", "event": "door__opened", "when": "work", "max_age": 600, "time": "$received", "calls": "slow__work"},
		{"name": "panic", "event": "door__opened", "when": "stop", "calls": "thingward__stop"}`, things)
	site.Edit("thingward.json", `"fleet"`, `"timeout": 600, "fleet"`)
	site.Serve()
	greet(t, site, broker, "panic")
	flood := func(events int, last string) {
		client := broker.Client("mosquitto_pub", "-t", "door", "-l")
		client.Stdin = strings.NewReader(strings.Repeat("\"work\"\n", events) + last)
		rig.Must(t, client.Run())
	}
	flood(20_000, "")
	rig.Eventually(t, "the first flood", func() bool { return ruleStatus(site, "slow").Fired == 20_000 })
	before := site.Daemon.Memory(t, "RssAnon")
	flood(50_000, "\"stop\"\n")
	rig.Eventually(t, "the latch", func() bool { return status(site).Latch.Set })
	if slow := ruleStatus(site, "slow"); slow.Fired != 70_000 || slow.Dropped[rules.Full] < 68_000 || slow.Calls != 0 {
		t.Errorf("%+v", slow)
	}
	// Keeping each firing would take over 12 MiB.
	if after := site.Daemon.Memory(t, "RssAnon"); after > before+8 {
		t.Errorf("the daemon grew from %.1f to %.1f MiB", before, after)
	}
	if log := site.Daemon.Output(); strings.Contains(log, "lost a subscription") || strings.Count(log, "did not act") > 10 {
		t.Errorf("the daemon logged:\n%s", log)
	}
}

func TestObservedCoAPValueFiresAcrossAReboot(t *testing.T) {
	t.Parallel()
	broker, sensor := rig.StartMosquitto(t), rig.StartCoAP(t)
	things := mqttThings(broker)
	things["tank"] = rig.TD("tank", sensor.URL()+"/", `"properties": {"temp": {"type": "number", "readOnly": true, "observable": true,
		"forms": [{"href": "example_data", "contentType": "text/plain"}]}}`)
	site := newSite(t, `{"name": "cold", "event": "tank__temp", "if": "data < 5", "edge": true, "calls": "lamp__show", "args_from": "string(data)"}`, things)
	lamp := newTap(t, broker, "lamp")
	report := func(temp string) {
		before := ruleStatus(site, "cold").Heard
		sensor.Put("/example_data", temp)
		rig.Eventually(t, "the report", func() bool { return ruleStatus(site, "cold").Heard > before })
	}
	site.Serve()
	report("9")
	report("3")
	lamp.expect("", "3")
	report("9")
	sensor.Restart()
	sensor.Put("/example_data", "1")
	lamp.expect("", "3", "1")
}

func TestRuleOnTheRecordDoesNotFeedItself(t *testing.T) {
	t.Parallel()
	broker := rig.StartMosquitto(t)
	site := newSite(t, showDoor+`, {"name": "audit", "event": "thingward__record", "if": "data.kind == 'outcome'",
		"calls": "lamp__show", "args_from": "'by-' + data.caller"}`, mqttThings(broker))
	lamp := newTap(t, broker, "lamp")
	site.Serve()
	greet(t, site, broker, "show")
	broker.Publish("door", `"open"`)
	rig.Eventually(t, "the rule to hear itself", func() bool { return ruleStatus(site, "audit").Dropped[rules.Echo] > 0 })
	lamp.expect("", "open", "by-show")
}

func TestCommandWithNoDaemonSetsNoMachineGoing(t *testing.T) {
	t.Parallel()
	broker := rig.StartMosquitto(t)
	site := newSite(t, `{"name": "tick", "schedule": 0.01, "calls": "lamp__show", "args": "tick"},
		{"name": "panic", "event": "door__opened", "when": "stop", "calls": "thingward__stop"}`, mqttThings(broker))
	lamp := newTap(t, broker, "lamp")
	watch := rig.Start(t, site.Command("watch", "door__opened"))
	rig.Eventually(t, "the command's own daemon", func() bool {
		broker.Publish("door", `"hello"`)
		return strings.Contains(watch.Output(), "hello")
	})
	time.Sleep(100 * time.Millisecond)
	lamp.expect("")
	broker.Publish("door", `"stop"`)
	rig.Eventually(t, "the latch", func() bool { return status(site).Latch.Set })
}

func TestDiscoveredThingsLoadAndTriggerRules(t *testing.T) {
	t.Parallel()
	broker, device := rig.StartMosquitto(t), rig.StartCoAP(t)
	device.Put("/example_data", "7")
	broker.Publish("zigbee2mqtt/air", `{"temperature": 21.5}`, "-r")
	site := newSite(t, "", mqttThings(broker))
	site.Write("coap.json", site.Expect(0, "discover", "coap", device.URL()))
	site.Write("mqtt.json", site.Expect(0, "discover", "mqtt", broker.URL+"/zigbee2mqtt", "--for", "2"))
	site.Edit("thingward.json", `"things"`, `["things", {"source": "coap.json", "name": "box"}, {"source": "mqtt.json", "name": "hub"}]`)
	contains(t, site.Expect(0, "read", "box__example_data"), "7")
	site.Write("rules.json", `{"name": "r", "event": "hub__zigbee2mqtt_air", "if": "data.temperature > 20", "calls": "lamp__show", "args": "warm"}`)
	contains(t, site.Expect(0, "explain", "r", `{"temperature": 21.5}`), "if ok")
}
