package config

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"thingward/daemon/fleet"
	"thingward/wot"
	"thingward/wot/fleetbus"
	"thingward/wot/jsonc"
)

// BusKeys is the fleet bus's part of [Main].
type BusKeys = fleet.Keys

// BusOptions say how a load reaches the fleet bus.
type BusOptions struct {
	// Things gives the Things on the bus, and why any is passed over or may be missing.
	Things func(ctx context.Context, bus *fleet.Bus, state string) (things []*wot.Thing, notes []error, err error)
	// Dial serves a gateway whose TDs are retained on another broker.
	Dial fleetbus.Dial
	// Deriving marks a load for generate, which needs no keys, grants or secrets.
	Deriving bool
}

// A Served is an entry of a gateway's "things": a fleet entry, or TDs that a broker retains.
type Served struct {
	wot.Source
	retained *retained
}

type retained struct {
	Broker string      `json:"broker" required:"true" doc:"A broker that needs no login, or the bus's own."`
	Topic  string      `json:"topic" required:"true" doc:"The filter under which it retains TDs."`
	Place  jsonc.Place `json:"-"`
}

// UnmarshalJSONC implements [jsonc.Unmarshaler].
func (s *Served) UnmarshalJSONC(value any, at jsonc.Place) jsonc.Problems {
	if members, _ := value.(map[string]any); members["broker"] != nil {
		s.retained = &retained{}
		return jsonc.DecodeValue(value, at, s.retained)
	}
	return s.Source.UnmarshalJSONC(value, at)
}

// admitGatewayFile lets thingagent's gateway.json pass for a configuration.
func (l *loader) admitGatewayFile(members map[string]any, root jsonc.Place) {
	if _, given := members["handlers"]; given {
		l.problems.Add(root.At("handlers"), `Python handlers cannot be loaded: run that code as a program of its own behind an http or mqtt form, or as a command of the Thing "host" (see docs/thingagent.md)`)
		delete(members, "handlers")
	}
	if members["things"] != nil && members["fleet"] == nil {
		members["fleet"] = []any{}
	}
}

// ReadBus reads only the bus's keys, so it works whatever the other files hold.
func ReadBus(path string) (*fleet.Bus, Problems) {
	l := &loader{Loaded: &Loaded{}, folder: filepath.Dir(path)}
	if l.inputs = newInputs(l.folder); l.decode("config", path, jsonc.Place{}, &l.main) {
		l.readBus()
	}
	return l.bus, l.problems
}

// readBus comes before the other parts, since a gateway's file has other defaults.
func (l *loader) readBus() {
	if l.main.Things.Items != nil {
		l.main.Gateway, l.main.Listen = cmp.Or(l.main.Gateway, &fleet.Section{}), cmp.Or(l.main.Listen, listenOff)
	}
	var problems Problems
	l.bus, problems = fleet.NewBus(l.main.BusKeys, l.main.Place, l.folder)
	l.problems, l.busIsSound = append(l.problems, problems...), problems == nil
	if old := l.Previous; old != nil && old.Bus.Broker != "" && l.bus.Broker != "" && old.Bus.At != l.bus.At {
		l.problems.Add(l.main.Place.At("broker"), `this change to "broker", "prefix" or "tls" needs a restart`)
	}
	l.main.Fleet.Items = slices.DeleteFunc(l.main.Fleet.Items, func(source wot.Source) bool {
		if source.Source == wot.BusSource {
			l.busSource = &source
		}
		return source.Source == wot.BusSource
	})
	for _, served := range l.main.Things.Items {
		if served.retained == nil {
			l.main.Fleet.Items = append(l.main.Fleet.Items, served.Source)
		}
	}
}

// readBusThings follows the part that reads the fleet's files.
func (l *loader) readBusThings() {
	for _, served := range l.main.Things.Items {
		if served.retained != nil && l.busIsSound {
			l.addThings(l.readRetained(served.retained), &l.problems)
		}
	}
	if l.busSource == nil || !l.busIsSound {
		return
	}
	at := l.busSource.Place
	if l.bus.Broker == "" {
		l.problems.Add(at, `the fleet "bus" needs a "broker"`)
		return
	}
	things, notes, err := l.BusOptions.Things(l.ctx, l.bus, l.Folder)
	if l.busUnreached = err != nil; l.busUnreached {
		l.problems.Add(at, "cannot find the Things on the bus: %v; check, generate and test take --gateway FILE in its place", err)
	} else if len(things) == 0 {
		notes = append(notes, fmt.Errorf("no gateway has put a Thing on the bus under %s/, or the broker's ACL hides them", l.bus.At.Prefix))
	}
	for _, note := range notes {
		l.busNotes.Add(at, "%v", note)
	}
	l.advice = append(l.advice, l.busNotes...)
	// What this daemon serves comes back to it, and no other gateway can displace that.
	l.remote = l.addThings(things, new(Problems))
	for _, thing := range l.remote {
		l.inputs.sum(thing.Name, nil)
	}
}

// withBusCauses adds why Things may be missing. If the bus could not be reached, that stands
// for all the names that were not found, which would bury it.
func (l *loader) withBusCauses(problems Problems) Problems {
	return append(slices.DeleteFunc(problems, func(p jsonc.Problem) bool {
		notFound := strings.HasPrefix(p.Message, "there is no ") && strings.Contains(p.Message, wot.Separator) || strings.Contains(p.Message, " matches no ")
		return l.busUnreached && notFound
	}), l.busNotes...)
}

// addThings adds those whose names are free, and returns them.
func (l *loader) addThings(things []*wot.Thing, clashes *Problems) (added []*wot.Thing) {
	taken := map[string]bool{}
	for _, thing := range l.Things {
		taken[thing.Name] = true
	}
	for _, thing := range things {
		if taken[thing.Name] {
			clashes.Add(thing.Place, "another Thing is named %q", thing.Name)
		} else {
			taken[thing.Name], added = true, append(added, thing)
		}
	}
	l.Things = slices.SortedFunc(slices.Values(slices.Concat(l.Things, added)), func(a, b *wot.Thing) int { return strings.Compare(a.Name, b.Name) })
	l.spec.Things = l.Things
	return added
}

func (l *loader) readRetained(from *retained) (things []*wot.Thing) {
	broker, problems := fleet.NewBroker(from.Broker, l.bus.InsecureBus, from.Place)
	var login fleetbus.Login
	if from.Broker == l.bus.Broker || broker.Address == l.bus.At.Address {
		broker, login, problems = l.bus.At, l.bus.Login, nil
	}
	if l.problems = append(l.problems, problems...); problems != nil {
		return nil
	}
	source := wot.Source{Source: broker.URL() + "/" + from.Topic}
	document, failure, err := l.fetchWith(l.ctx, source, func(ctx context.Context, _ wot.Source) (document wot.Document, err error) {
		tds, err := fleet.Gather(ctx, l.BusOptions.Dial, broker, login, from.Topic)
		if err == nil {
			document.Data, err = json.Marshal(tds)
		}
		return document, err
	})
	var tds []json.RawMessage
	if err == nil {
		err = json.Unmarshal(document.Data, &tds)
	}
	if err != nil {
		l.problems.Add(from.Place, "cannot load %s: %v", source.Source, err)
	} else if l.fetched[source.Source] = document; failure != nil {
		l.advice.Add(from.Place, "this source cannot be fetched (%v), so its last copy is used", failure)
	}
	for i, td := range tds {
		thing, problems := wot.ParseThing(fmt.Sprint(source.Source, "/", i), td, wot.ThingOptions{})
		if l.problems = append(l.problems, problems...); thing != nil {
			things = append(things, thing)
		}
	}
	l.inputs.sum("", document.Data)
	return things
}

// planBus follows every part that adds Things or callers.
func (l *loader) planBus() {
	var problems Problems
	l.Bus, problems = fleet.NewPlan(l.bus, fleet.Inputs{
		Spec: &l.spec, Devices: l.Things, Agents: l.AgentThings, Remote: l.remote, ReadFile: l.inputs.readFile,
		Deriving: l.BusOptions.Deriving, Reloading: l.Previous != nil,
	})
	l.problems = append(l.problems, problems...)
}
