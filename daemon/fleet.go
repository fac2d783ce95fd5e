package daemon

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"thingward/daemon/config"
	"thingward/daemon/fleet"
	"thingward/drivers/bus"
	"thingward/drivers/mqtt"
	"thingward/safety"
	"thingward/wot"
	"thingward/wot/chans"
	"thingward/wot/fleetbus"
)

const (
	// firstGateways is how long a host's very first start waits for the Things that it names.
	firstGateways = 10 * time.Second
	// copyPatience is how long a start waits for a broker of whose TDs it has a copy.
	copyPatience = 3 * time.Second
	// settling lets a gateway announce its Things before they are loaded.
	settling = 100 * time.Millisecond
)

// onBus is a daemon's part in the fleet bus.
type onBus struct {
	directory *fleet.Directory
	// virgin is set if there was no copy of the directory.
	virgin    bool
	following bool
	gateway   *fleet.Gateway
}

func newBusDriver() *bus.Binding {
	return bus.New(bus.Options{
		Dial: mqtt.DialBus,
		Reader: func(ctx context.Context) string {
			caller, _ := safety.CallerOf(ctx)
			return caller
		},
		Refusal: func(code, detail string, retryAfter time.Duration) error {
			return &safety.Fault{Outcome: safety.Refused, Code: safety.Code(code), Detail: detail, RetryAfter: retryAfter}
		},
	})
}

func busFile(state, name string) string { return filepath.Join(state, "bus", name) }

func (d *Daemon) busOptions() config.BusOptions {
	return config.BusOptions{Things: d.busThings, Dial: mqtt.DialBus}
}

// busThings follows the bus from the first load that wants it.
func (d *Daemon) busThings(ctx context.Context, keys *fleet.Bus, state string) (things []*wot.Thing, notes []error, err error) {
	if d.bus.directory == nil && d.options.BusTDs != nil {
		d.bus.directory = fleet.NewDirectory(keys.At.Prefix, d.options.BusTDs)
	} else if d.bus.directory == nil && d.options.Fetch != nil { // Only a scenario keeps a load off the network.
		return nil, nil, errors.New("a scenario touches no network")
	}
	if d.bus.directory == nil {
		var copied map[string][]byte
		patience := firstGateways
		if d.bus.virgin = !fleet.LoadJSON(busFile(state, "things.json"), &copied); !d.bus.virgin {
			patience = copyPatience
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		d.bus.directory = fleet.NewDirectory(keys.At.Prefix, copied)
		if err = d.bus.directory.Follow(ctx, mqtt.DialBus, keys); err != nil && !d.bus.virgin {
			notes, err = []error{fmt.Errorf("the bus cannot be reached (%w), so the last copy of its TDs is used", err)}, nil
		}
		if err != nil { // The keys may be mended before the next load.
			d.bus.directory.Close()
			d.bus.directory = nil
			return nil, nil, err
		}
	}
	things, skipped := d.bus.directory.Things()
	return things, append(notes, skipped...), nil
}

// loadAtStart loads the configuration. Hosts may be started in any order, so one that
// has never seen the bus gives its gateways a moment to appear.
func (d *Daemon) loadAtStart(ctx context.Context) (*config.Loaded, *config.Inputs, config.Problems) {
	for limit := time.After(firstGateways); ; {
		loaded, inputs, problems := config.Load(ctx, d.loadOptions())
		if problems == nil || d.bus.directory == nil || !d.bus.virgin || d.options.Transient {
			return loaded, inputs, problems
		}
		d.log.Info("waiting for gateways", "problem", firstOf(problems))
		select {
		case <-d.bus.directory.Changed:
			chans.Sleep(ctx, settling)
		case <-limit:
			return nil, inputs, problems
		case <-ctx.Done():
			return nil, inputs, problems
		}
	}
}

// recallBus gives the driver what the last daemon knew, so that it can stop what that
// left open on other hosts whatever the configuration now says.
func (d *Daemon) recallBus() {
	var settings bus.Settings
	if fleet.LoadJSON(busFile(d.home.Folder(), "settings.json"), &settings) {
		d.drivers.bus.Configure(settings)
	}
}

// configureBus comes before the policy, which at once begins to use the driver.
func (d *Daemon) configureBus(plan *fleet.Plan) (settings *bus.Settings) {
	if plan.Broker == "" {
		return nil
	}
	return new(d.drivers.bus.Configure(bus.Settings{
		Broker: plan.At, Host: plan.Host(), Listener: plan.Listener(), Identities: plan.Speakers,
		Senders: plan.Senders, Readers: plan.Readers, Stations: plan.Stations,
	}))
}

// joinBus starts the gateway, once the kernel has begun its stops.
func (d *Daemon) joinBus(ctx context.Context, plan *fleet.Plan) error {
	// A simulation must not answer for real Things, unless it was started as a gateway.
	if d.options.Rehearsal || d.options.Simulate && !d.options.Gateway {
		return nil
	}
	if d.options.Gateway && plan.Gateway == nil {
		return fmt.Errorf(`%s has neither "things" nor a "gateway" section, so it serves no device on the bus`, d.options.Config)
	}
	if plan.Unset != nil && !d.options.Transient {
		return plan.Unset
	}
	if plan.Verify && plan.Broker != "" {
		if err := plan.VerifyBroker(ctx, mqtt.DialBus); err != nil {
			return err
		}
	}
	if !d.options.Transient {
		d.bus.gateway = fleet.NewGateway(d.kernel, mqtt.DialBus, d.home.Folder(), d.log)
	}
	return nil
}

// applyBus follows the policy into force.
func (d *Daemon) applyBus(plan *fleet.Plan) {
	if d.bus.gateway != nil {
		d.bus.gateway.Apply(plan)
	}
	d.drivers.bus.Revoke(plan.MayCall)
	directory := d.bus.directory
	if directory == nil || plan.Broker == "" || d.options.BusTDs != nil {
		return
	}
	failed := func(err error) { d.log.Warn("cannot keep a copy of what is on the bus", "error", err) }
	if err := fleet.SaveJSON(busFile(d.home.Folder(), "settings.json"), d.configureBus(plan)); err != nil {
		failed(err)
	}
	directory.Save(busFile(d.home.State, "things.json"), failed)
	if d.bus.following {
		return
	}
	d.bus.following = true
	d.workers.Go(func() {
		for <-d.ready; d.options.Watch && d.state.Load() != nil; {
			select {
			case <-directory.Changed:
				for chans.Sleep(d.running, settling) && errors.Is(d.reload(false), errUnsteady) {
					continue
				}
			case <-d.running.Done():
				return
			}
		}
	})
}

func (d *Daemon) leaveBus() {
	if d.bus.gateway != nil {
		d.bus.gateway.Close()
	}
	if d.bus.directory != nil {
		d.bus.directory.Close()
	}
}

func (d *Daemon) links() []wot.Link {
	if d.bus.gateway == nil {
		return d.drivers.links()
	}
	return append(d.bus.gateway.Links(), d.drivers.links()...)
}

// DescribeGateways returns, for [Options.BusTDs], the TDs that the gateways with these files
// would put on the bus. With no files it returns nil.
func DescribeGateways(ctx context.Context, files []string, fetch config.Fetch) (map[string][]byte, error) {
	_, tds, err := readGateways(ctx, files, fetch)
	return tds, err
}

func readGateways(ctx context.Context, files []string, fetch config.Fetch) (plans []*fleet.Plan, tds map[string][]byte, err error) {
	if len(files) > 0 {
		tds = map[string][]byte{}
	}
	for _, path := range files {
		plan, err := derive(ctx, Options{Config: path, Fetch: fetch})
		if err != nil {
			return nil, nil, err
		}
		if plan.Gateway == nil {
			return nil, nil, fmt.Errorf(`%s has neither "things" nor a "gateway" section`, path)
		}
		for slug, td := range plan.Descriptions() {
			if tds[slug] != nil {
				return nil, nil, fmt.Errorf("%s serves %q, and so does another gateway", path, slug)
			}
			tds[slug] = td
		}
		plans = append(plans, plan)
	}
	return plans, tds, nil
}

// Generate returns grants.json and the Mosquitto ACL for a configuration. The files of
// gateways, if any are given, stand in for the bus.
func Generate(ctx context.Context, options Options, gateways []string) (grants, acl []byte, err error) {
	var plans []*fleet.Plan
	if plans, options.BusTDs, err = readGateways(ctx, gateways, nil); err != nil {
		return nil, nil, err
	}
	plan, err := derive(ctx, options)
	if err != nil {
		return nil, nil, err
	}
	acl, err = plan.ACLFile(plans)
	return plan.GrantsFile(), acl, err
}

func derive(ctx context.Context, options Options) (*fleet.Plan, error) {
	d := newDaemon(options)
	defer d.Close()
	load := d.loadOptions()
	load.BusOptions.Deriving = true
	loaded, _, problems := config.Load(ctx, load)
	if problems != nil {
		return nil, problems
	}
	return loaded.Bus, nil
}

// OrderFleet stops every gateway on a configuration's bus or, with resume set, lifts
// their stops. It needs no daemon.
func OrderFleet(ctx context.Context, path string, resume bool, caller string, args []byte, report func(fleet.Report)) error {
	keys, problems := config.ReadBus(path)
	if keys == nil || keys.At.Address == "" || keys.Exposed() {
		return errors.Join(errors.New(path+` names no usable "broker"`), problems.Err())
	}
	action := fleetbus.Stop
	if resume {
		action = fleetbus.Resume
	}
	return keys.Order(ctx, mqtt.DialBus, action, caller, args, report)
}
