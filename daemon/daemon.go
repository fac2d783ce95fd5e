// Package daemon wires the kernel to its drivers, its configuration and its
// front ends, and runs them from start to shutdown.
package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"thingward/approvals"
	"thingward/daemon/api"
	"thingward/daemon/auth"
	"thingward/daemon/config"
	"thingward/daemon/console"
	"thingward/daemon/mcp"
	"thingward/daemon/socket"
	"thingward/daemon/telemetry"
	"thingward/rules"
	"thingward/safety"
	"thingward/safety/record"
)

// StopPatience is how long a daemon that is ending keeps trying its stops.
const StopPatience = 10 * time.Second

// Options says what to run. With only Config set, a daemon listens nowhere and
// watches nothing, and is used through [Daemon.Kernel].
type Options struct {
	// Config is the path of thingward.json.
	Config string
	// State and Listen, unless empty, replace what that file says.
	State, Listen string
	// Simulate puts a twin in the place of every device, with a state of its own.
	Simulate bool
	// HTTP serves the configured address, and Socket the Unix sockets.
	HTTP, Socket bool
	// Watch reloads the configuration when its files change.
	Watch bool
	// Gateway insists that the configuration serves devices on the fleet bus.
	Gateway bool
	// BusTDs, unless nil, stands in for the TDs on the bus; see [DescribeGateways].
	BusTDs map[string][]byte
	// Transient marks a daemon that lasts only as long as one command.
	Transient bool
	// Bindings, where it gives a binding, replaces the built-in driver. The
	// caller closes its own bindings, after the daemon.
	Bindings safety.Bindings
	// Operators, unless empty, is a Unix group. Those of its members who are no
	// caller's "user" act as the caller owner, but never as another.
	Operators string
	// Rehearsal keeps a scenario from the world beyond its Bindings, which then serve
	// the agents too, but for scripted ones: no model is asked, and no trace is written.
	Rehearsal bool
	// Disk, Boot and Fetch, unless nil, stand in for the record's disk, this boot of
	// the machine, and the fetching of TDs.
	Disk  record.Disk
	Boot  *record.Boot
	Fetch config.Fetch
	// Progress, unless nil, follows a query of the record; see [record.Watched].
	Progress func(share float64) error
	// Logger may be nil.
	Logger *slog.Logger

	// inherited holds the sockets that systemd handed over.
	inherited []*os.File
	// lockPatience is how long to wait for a state folder that is in use.
	lockPatience time.Duration
}

// A Daemon is a running kernel with all that surrounds it.
type Daemon struct {
	options     Options
	log         *slog.Logger
	home        socket.Home
	started     time.Time
	lock        *os.File
	drivers     *drivers
	kernel      *safety.Kernel
	desk        *approvals.Desk
	rules       *rules.Engine
	tracer      *tracer
	identities  *auth.Registry
	mcp         *mcp.Server
	api         *api.Server
	console     *console.Console
	telemetry   *telemetry.Telemetry
	server      *http.Server
	listeners   []net.Listener
	url, socket string
	// exposed is set if systemd listens for us beyond loopback.
	exposed bool
	watcher *config.Watcher
	bus     onBus

	// ready is closed when Start has set the fields above, or failed.
	ready chan struct{}
	// running ends when Close begins.
	running context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	// reloading orders reloads against each other and against Close.
	reloading   sync.Mutex
	state       atomic.Pointer[configState]
	certificate atomic.Pointer[tls.Certificate]
	supervisor  supervisor
	closed      sync.Once
	closeErr    error
}

func newDaemon(options Options) *Daemon {
	d := &Daemon{options: options, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), started: time.Now(), ready: make(chan struct{})}
	d.running, d.end = context.WithCancel(context.Background())
	d.exposed = slices.ContainsFunc(options.inherited, beyondLoopback)
	d.desk = approvals.New(approvals.Options{Transient: options.Transient, Logger: d.log})
	d.drivers = newDrivers(options, &ownBinding{daemon: d})
	return d
}

// Start loads the configuration and puts it in force. ctx bounds only the
// start. The error for a bad configuration is a [config.Problems], and that for
// a state folder in use wraps [ErrLocked].
func Start(ctx context.Context, options Options) (*Daemon, error) {
	d := newDaemon(options)
	err := d.start(ctx)
	close(d.ready)
	if err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Daemon) start(ctx context.Context) error {
	loaded, inputs, problems := d.loadAtStart(ctx)
	if problems != nil {
		return problems
	}
	path, err := filepath.Abs(d.options.Config)
	if err != nil {
		return err
	}
	d.home = socket.Home{Config: path, State: loaded.Folder, Simulated: d.options.Simulate}
	d.recallBus()
	d.configureBus(loaded.Bus)
	if err := d.open(loaded.Policy, loaded.RecordCap); err != nil {
		return err
	}
	if err := d.joinBus(ctx, loaded.Bus); err != nil {
		return err
	}
	d.drivers.agents.Open(d.running, d.kernel, d.home.Folder(), d.log)
	d.applyAgents(loaded)
	// A command that only wanted a daemon for itself must not set machines going.
	d.rules = rules.New(d.running, rules.Options{Kernel: d.kernel, OnlyStops: d.options.Transient, Logger: d.log})
	if d.desk.Start(ctx, d.kernel, loaded.Plan); ctx.Err() != nil { // A stop button may be unknown still.
		return ctx.Err()
	}
	d.identities = auth.New(d.home.Folder())
	d.identities.Set(loaded.Roster, func() {})
	d.adopt(loaded)
	d.mcp = mcp.New(d.kernel, Version(), d.log)
	d.mcp.Elicit(d.desk, d.ownerOf)
	d.api = api.New(d.kernel, d.identities, d.mcp, path)
	d.api.Operators = d.options.Operators
	d.drivers.spaces.Open(d.kernel)
	d.api.ServeSpace(d.drivers.spaces)
	d.api.ServeRuns(d.drivers.agents)
	d.api.ServeDoctor(d.diagnose)
	d.mountConsole()
	d.startTelemetry()
	if err := d.listen(loaded.Settings); err != nil {
		return err
	}
	d.applyBus(loaded.Bus)
	d.rules.Apply(loaded.Rules)
	if d.options.Watch {
		d.watcher = config.NewWatcher(inputs)
		d.workers.Go(func() { d.watcher.Run(d.running, func() { _ = d.reload(false) }) })
	}
	d.logAdvice(nil, loaded)
	return nil
}

// open takes the state folder and starts the kernel, which at once begins to
// stop whatever the record shows as open.
func (d *Daemon) open(policy *safety.Policy, recordCap int64) (err error) {
	if d.lock, err = awaitState(d.home, d.options.lockPatience); err != nil {
		return err
	}
	d.kernel, err = safety.Open(safety.Options{
		State: d.home.Folder(), Policy: policy, RecordCap: recordCap, Disk: d.options.Disk, Boot: d.options.Boot,
		Bindings: d.drivers.binding, Approver: d.desk, Logger: d.log, Remote: d.drivers.bus,
	})
	return err
}

// Kernel returns the kernel, for callers in this process.
func (d *Daemon) Kernel() *safety.Kernel { return d.kernel }

// Tokens returns the registry that issues and revokes tokens.
func (d *Daemon) Tokens() *auth.Registry { return d.identities }

// URL returns the address of the HTTP interface, or "" if it is not served.
func (d *Daemon) URL() string { return d.url }

// Socket returns the path of a Unix socket that is served, or "".
func (d *Daemon) Socket() string { return d.socket }

// Close stops what is open, for up to [StopPatience], and then ends everything.
// Its error names any stop that did not get through.
func (d *Daemon) Close() error {
	d.closed.Do(func() {
		d.end()
		d.workers.Go(d.notifyStopping) // It waits for a systemd that is not reading, and the stops must not.
		d.reloading.Lock()             // A reload under way ends first, and none follows.
		defer d.reloading.Unlock()
		// The listeners outlive the kernel, so that calls under way get their answers.
		if d.kernel != nil {
			ctx, cancel := context.WithTimeout(context.Background(), StopPatience)
			defer cancel()
			d.desk.Close(func() { d.closeErr = errors.Join(d.kernel.Close(ctx), unsettled(d.kernel.Status().Stops)) })
		}
		if d.rules != nil { // They stopped firing with d.running.
			d.rules.Close()
		}
		d.closeErr = errors.Join(d.closeErr, d.drivers.agents.Close())
		d.leaveBus()
		d.endTrace()
		d.stopListening()
		d.endTelemetry()
		d.closeErr = errors.Join(d.closeErr, d.drivers.close())
		if d.lock != nil {
			d.closeErr = errors.Join(d.closeErr, d.lock.Close())
		}
	})
	d.workers.Wait()
	return d.closeErr
}

func unsettled(stops []safety.StopStatus) error {
	if len(stops) == 0 {
		return nil
	}
	var lines []string
	for _, stop := range stops {
		lines = append(lines, fmt.Sprintf("%s (%s: %s)", stop.Target, stop.Outcome, stop.Detail))
	}
	return fmt.Errorf("these stops did not get through, and the next start tries them again: %s", strings.Join(lines, ", "))
}
