package daemon

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"thingward/agents"
	"thingward/daemon/space"
	"thingward/drivers/bus"
	"thingward/drivers/coap"
	"thingward/drivers/gpio"
	"thingward/drivers/host"
	"thingward/drivers/http"
	"thingward/drivers/mqtt"
	"thingward/drivers/ros2"
	"thingward/drivers/rosbridge"
	"thingward/drivers/sim"
	"thingward/safety"
	"thingward/wot"
	"thingward/wot/fleetbus"
)

// drivers finds the binding for a scheme.
type drivers struct {
	override  safety.Bindings
	own       wot.Binding
	agents    *agents.Service
	spaces    *space.Server
	bus       *bus.Binding
	rehearsal bool
	builtIn   map[string]wot.Binding
	// twins serves every scheme in a simulation, and is otherwise nil.
	twins *sim.Binding
	owned []wot.Binding

	mu sync.Mutex
	// borrowed holds, by scheme, the bindings that override gave.
	borrowed map[string]wot.Binding
}

func newDrivers(options Options, own wot.Binding) *drivers {
	d := &drivers{override: options.Bindings, own: own, builtIn: map[string]wot.Binding{}, borrowed: map[string]wot.Binding{}}
	d.rehearsal = options.Rehearsal
	d.add(http.New(), "http", "https")
	d.add(coap.New(), "coap", "coaps")
	d.add(gpio.New(), "gpio")
	d.add(mqtt.New(), "mqtt", "mqtts")
	d.add(ros2.New(), "ros2")
	d.add(rosbridge.New(), "rosbridge")
	d.add(host.New(), host.Scheme)
	d.bus = newBusDriver()
	d.add(d.bus, fleetbus.Scheme)
	d.add(sim.NewForgetful(), "local")
	d.spaces, d.agents = space.New(), agents.NewService(d.program)
	d.add(d.spaces, space.Scheme)
	if options.Simulate {
		d.twins = sim.NewForgetful()
		d.twins.Imitate(d.builtIn)
		d.add(d.twins)
	}
	return d
}

// Drivers returns new built-in drivers by scheme, for the caller to close. One driver
// may serve several schemes.
func Drivers() map[string]wot.Binding { return newDrivers(Options{}, nil).builtIn }

func (d *drivers) add(binding wot.Binding, schemes ...string) {
	d.owned = append(d.owned, binding)
	for _, scheme := range schemes {
		d.builtIn[scheme] = binding
	}
}

func (d *drivers) binding(scheme string) wot.Binding {
	if scheme == safety.OwnScheme {
		return d.own
	}
	if scheme == agents.Scheme && d.rehearsal {
		return understudy{d.agents, d.override(scheme)}
	} else if scheme == agents.Scheme { // A simulation has real agents too.
		return d.agents
	}
	if d.override != nil {
		if binding := d.override(scheme); binding != nil {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.borrowed[scheme] = binding
			return binding
		}
	}
	if d.twins != nil {
		return d.twins
	}
	return d.builtIn[scheme]
}

func (d *drivers) links() []wot.Link {
	d.mu.Lock()
	bindings := slices.AppendSeq(slices.Clone(d.owned), maps.Values(d.borrowed))
	d.mu.Unlock()
	links := []wot.Link{}
	for _, binding := range bindings {
		links = append(links, binding.Links()...)
	}
	slices.SortFunc(links, func(a, b wot.Link) int { return cmp.Compare(a.Address, b.Address) })
	return slices.Compact(links) // One borrowed binding may serve several schemes.
}

func (d *drivers) close() error {
	var closing errgroup.Group
	for _, binding := range d.owned {
		closing.Go(binding.Close)
	}
	return closing.Wait()
}
