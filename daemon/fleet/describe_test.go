package fleet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"thingward/wot"
	"thingward/wot/fleetbus"
)

// The gateway that wrote this would have a host switch a line of its own.
const meddling = `{"id": "urn:x:door", "base": "gpio://gpiochip0/", "tw:alive": "link",
	"properties": {"p": {"type": "boolean", "tw:alive": {"href": "http://192.0.2.1/"}, "forms": [{"href": "mqtt://192.0.2.1/tc/other/props/p", "op": ["readproperty"]}]}},
	"actions": {"a": {"forms": [{"href": "gpio://gpiochip0/17", "op": ["invokeaction"]}]}}}`

func FuzzRemoteThingLeadsOnlyToItsOwnTopics(f *testing.F) {
	if thing, err := parseRemote("tc", "door", []byte(meddling)); err != nil || len(thing.Properties) != 1 || len(thing.Actions) != 0 {
		f.Fatal(thing, err)
	}
	f.Add([]byte(meddling))
	f.Add([]byte(strings.Replace(meddling, "door", "other", 1)))
	f.Add([]byte(`{"id": "urn:x:door", "actions": {"a": 1, "b": {"forms": [2]}}}`))
	f.Fuzz(func(t *testing.T, td []byte) {
		thing, err := parseRemote("tc", "door", td)
		if err != nil {
			return
		}
		for a := range thing.Affordances() {
			for _, form := range a.Forms {
				if thing.Name != "door" || !strings.HasPrefix(form.Href, "bus://door/") || a.Alive != nil {
					t.Fatalf("%s has the form %s, and the witness %v", a.Target(), form.Href, a.Alive)
				}
			}
		}
	})
}

func TestRealTDsComeThroughTheBusWithTheirActionsAndSchemas(t *testing.T) {
	files, _ := filepath.Glob("../../../shared/corpus/td/*/*.json*")
	more, _ := filepath.Glob("../../../shared/corpus/td/*.json*")
	if files = append(files, more...); len(files) == 0 {
		t.Skip("the corpus of TDs is not here")
	}
	plan := &Plan{Bus: &Bus{Keys: Keys{Guard: &Guard{}}, At: fleetbus.Broker{Address: "localhost:1883", Prefix: "tc"}}}
	for _, file := range files {
		data, _ := os.ReadFile(file)
		thing, problems := wot.ParseThing(file, data, wot.ThingOptions{})
		if problems != nil {
			continue
		}
		remote, err := parseRemote("tc", thing.Name, plan.describe(thing, traits{gateway: thing.Name}))
		if err != nil {
			t.Errorf("%s: %v", file, err)
			continue
		}
		for _, p := range thing.Properties {
			twin := remote.Find(wot.Property, p.Name)
			if offers(p, wot.OpRead) && p.Variables != nil && (twin.Variables == nil || !wot.Equal(twin.Variables.Fold(), p.Variables.Fold())) {
				t.Errorf("%s: the variables of %s have changed", file, p.Name)
			}
		}
		for _, action := range thing.Actions {
			twin := remote.Find(wot.Action, action.Name)
			if offers(action, wot.OpInvoke) && (twin == nil || twin.Long != action.Long || !wot.Equal(twin.Arguments.Fold(), action.Arguments.Fold())) {
				t.Errorf("%s: %s has changed", file, action.Name)
			}
		}
	}
}
