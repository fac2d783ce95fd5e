//go:build hil

package mqtt_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"thingward/drivers/mqtt"
	"thingward/wot"
)

func TestGuarantee5RetainedValueIsReplayedOnceToEachWatcher(t *testing.T) {
	inBothVersions(t, func(_ *testing.T, s *setup) {
		s.broker.Publish("site/knob", "1", "-r")
		var watches []*watch
		for _, filter := range []string{"site/knob", "site/knob", "site/+", "#", "site/+"} {
			watches = append(watches, s.watch(filter))
			watches[len(watches)-1].expect(1.0, true)
		}
		s.broker.Publish("site/knob", "2", "-r")
		for _, w := range watches {
			w.expect(2.0, false)
		}
		s.watch("site/knob").expect(2.0, true)
		s.broker.Publish("site/knob", "3")
		for _, w := range watches {
			w.expect(3.0, false)
		}
	})
}

func TestGuarantee5OurOwnCommandIsNoReading(t *testing.T) {
	inBothVersions(t, func(t *testing.T, s *setup) {
		state, device := s.watch("valve"), s.device("valve")
		command, err := s.hold(wot.OpWrite, `"mqv:topic": "valve"`).(wot.Sender).Prepare("closed")
		check(t, err)
		check(t, run(command).err)
		device.expect(`"closed"`)
		device.say("valve", `"jammed"`, nil)
		device.say("valve", `"closed"`, nil)
		state.expect("jammed", false)
		state.expect("closed", false)
	})
}

func TestGuarantee10SubscriptionsReturnWithTheBroker(t *testing.T) {
	inBothVersions(t, func(t *testing.T, s *setup) {
		door := s.watch("door")
		s.broker.Restart()
		receive(t, door.ups)
		s.broker.Publish("door", "1")
		s.broker.Publish("door", "2")
		door.expect(1.0, false)
		door.expect(2.0, false)
	})
}

func TestGuarantee10FrozenBrokerIsNoticed(t *testing.T) {
	t.Parallel()
	s := newSetup(t, true)
	door := s.watch("door")
	s.broker.Freeze(t)
	if err := receive(t, door.losses); !strings.Contains(err.Error(), "stopped answering") {
		t.Errorf("the watch ended with %v", err)
	}
	check(t, s.broker.Process.Process.Signal(syscall.SIGCONT))
	receive(t, door.ups)
	s.broker.Publish("door", "1")
	door.expect(1.0, false)
}

func TestEventCarriesItsSendersCorrelation(t *testing.T) {
	t.Parallel()
	s := newSetup(t, true)
	events, device := s.watch("event"), s.device("other")
	for sent, want := range map[string]string{"order-7": "order-7", "\x00\xff": "00ff"} {
		device.say("event", "1", []byte(sent))
		if got := receive(t, events.messages).Correlation; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestDescribeWritesAWorkingDescriptionByListening(t *testing.T) {
	t.Parallel()
	s := newSetup(t, true, "log_type all")
	for topic, payload := range map[string]string{
		"z/Green house": `{"temperature": 4.5, "update": {"state": "idle"}}`, "z/Green_house": "online", "z/{1}%?": "7", "other": "1",
	} {
		s.broker.Publish(topic, payload, "-r")
	}
	td, err := mqtt.Describe(t.Context(), fmt.Sprint("127.0.0.1:", s.broker.Port, "/z"), wot.Access{}, time.Second)
	check(t, err)
	thing, problems := wot.ParseThing("t.json", td, wot.ThingOptions{})
	check(t, problems.Err())

	var got []string
	for _, property := range thing.Properties {
		endpoint, err := s.binding.Bind(property.FormsFor(wot.OpRead)[0], wot.OpRead)
		check(t, err)
		defer endpoint.Hold()()
		w := &watch{ups: make(chan struct{}, 1), messages: make(chan wot.Message, 1)}
		go func() { _ = endpoint.(wot.Watcher).Watch(t.Context(), w) }()
		value, err := receive(t, w.messages).Decode()
		check(t, err)
		check(t, property.Data.CheckData(value))
		got = append(got, fmt.Sprint(property.Name, " ", property.Data.Type, " ", value))
	}
	const want = "z_1 number 7, z_Green_house object map[temperature:4.5 update:map[state:idle]], z_Green_house_2 string online"
	if strings.Join(got, ", ") != want || len(thing.Events) != 3 {
		t.Errorf("got %q from %s", got, td)
	}
	if log := s.broker.Output(); !strings.Contains(log, "SUBSCRIBE from thingward") || strings.Contains(log, "PUBLISH from thingward") {
		t.Error("the broker's log should show subscriptions and no publication")
	}
}
