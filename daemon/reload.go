package daemon

import (
	"errors"
	"log/slog"
	"slices"
	"time"

	"thingward/daemon/config"
	"thingward/drivers/gpio"
)

// mostLogged bounds the problems in the log. `thingward check` lists them all.
const mostLogged = 20

// A configState is the configuration in force, and a newer one that was not.
type configState struct {
	loaded   *config.Loaded
	since    time.Time
	rejected *Rejection
}

// A Rejection says why the files on disk are not in force.
type Rejection struct {
	At       time.Time       `json:"at"`
	Problems config.Problems `json:"problems"`
}

var (
	errClosed   = errors.New("the daemon is shutting down")
	errUnsteady = errors.New("the files changed while they were read")
)

func (d *Daemon) loadOptions() config.Options {
	return config.Options{
		Path: d.options.Config, State: d.options.State, Listen: d.options.Listen, Exposed: d.exposed,
		Bindings: d.drivers.binding, CheckFleet: gpio.Check, Fetch: d.options.Fetch, BusOptions: d.busOptions(),
	}
}

// Reload reads the configuration again, as on SIGHUP. If that has problems they
// are the error, and the old one stays in force.
func (d *Daemon) Reload() error {
	defer d.notifyReload()()
	err := d.reload(true)
	for range 3 {
		if errors.Is(err, errUnsteady) {
			err = d.reload(true)
		}
	}
	return err
}

func (d *Daemon) reload(deliberate bool) error {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	old, options := d.state.Load(), d.loadOptions()
	options.Previous, options.Deliberate = old.loaded, deliberate
	if d.running.Err() != nil {
		return errClosed
	}
	loaded, inputs, problems := config.Load(d.running, options)
	if problems == nil && d.bus.gateway != nil {
		problems = loaded.Bus.Unset
	}
	if d.watcher != nil {
		d.watcher.Follow(inputs)
	}
	switch {
	case d.running.Err() != nil:
		return errClosed
	case inputs.Changed(): // The watcher comes back to them.
		return errUnsteady
	case problems != nil:
		d.state.Store(&configState{old.loaded, old.since, &Rejection{At: time.Now(), Problems: problems}})
		d.log.Error("the new configuration is rejected, and the old one stays in force", "digest", old.loaded.Digest)
		for _, problem := range problems[:min(len(problems), mostLogged)] {
			d.log.Error("configuration problem", "problem", problem.Error())
		}
		return problems
	}
	d.configureBus(loaded.Bus)
	d.desk.Apply(d.running, loaded.Plan, func() {
		d.identities.Set(loaded.Roster, func() { d.kernel.Apply(loaded.Policy) })
		d.applyAgents(loaded)
		d.applyBus(loaded.Bus)
		d.rules.Apply(loaded.Rules)
		d.adopt(loaded)
	})
	d.mcp.Reloaded()
	d.logAdvice(old.loaded, loaded)
	return nil
}

// adopt notes that a configuration has come into force.
func (d *Daemon) adopt(loaded *config.Loaded) {
	d.certificate.Store(loaded.Certificate)
	d.drivers.spaces.Apply(loaded.Spaces)
	d.state.Store(&configState{loaded: loaded, since: time.Now()})
	d.log.Info("configuration in force", "digest", loaded.Digest, "things", len(loaded.Things))
	if err := loaded.KeepFetched(); err != nil {
		d.log.Warn("cannot keep a copy of the remote TDs", "error", err)
	}
	if err := d.identities.Fault(); err != nil {
		d.log.Error("no issued token is accepted", "error", err)
	}
}

// logAdvice comes last, since a large fleet's takes a while. old is nil at the start.
func (d *Daemon) logAdvice(old, loaded *config.Loaded) {
	if !d.log.Enabled(d.running, slog.LevelWarn) {
		return
	}
	if all := loaded.Advice(); old == nil || !slices.Equal(old.Advice(), all) {
		for _, advice := range all[:min(len(all), mostLogged)] {
			d.log.Warn("configuration advice", "advice", advice.Error())
		}
	}
}
