package safety

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"thingward/safety/record"
	"thingward/wot/chans"
)

// Options configure a [Kernel].
type Options struct {
	// State is the state folder. The caller holds its lock.
	State string
	// RecordCap is the record's largest size in bytes, or zero for the default.
	RecordCap int64
	// Policy, if nil, grants nothing: the kernel only stops what was left open.
	Policy   *Policy
	Bindings Bindings
	// Approver, if nil, makes every question a no.
	Approver Approver
	Logger   *slog.Logger
	// Remote may be nil.
	Remote Remote

	// Disk and Boot stand in for the machine's own in a simulation, and WallOffset
	// is then added to the wall clock.
	Disk       record.Disk
	Boot       *record.Boot
	WallOffset func() time.Duration
}

// A Kernel decides, records and sends every call.
type Kernel struct {
	log        *record.Log
	logger     *slog.Logger
	approver   Approver
	remote     Remote
	clock      clock
	wallOffset func() time.Duration
	repairs    []string
	readings   readings
	intake     intake
	regime     atomic.Pointer[regime]

	// life ends when the kernel gives up on its background work, which work counts.
	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup

	// applying orders Apply, Watch and Close, and guards subscriptions.
	applying      sync.Mutex
	subscriptions map[*Subscription]bool
	// latching orders writes of the latch file. It is a channel so that waiting for
	// it counts as blocked in testing/synctest.
	latching chan struct{}

	mu      sync.Mutex
	closing bool
	ledger  *ledger
	latch   record.Latch
	// nextLatching is closed and replaced at each emergency stop.
	nextLatching atomic.Pointer[chan struct{}]
	// pauses counts those who keep calls waiting; see [Kernel.Pause].
	pauses int
	// haltings counts the ordinary stops that callers have asked for, and halted holds the
	// count at the last, by stop step and by releasing caller.
	haltings  atomic.Int64
	halted    map[haltedKey]int64
	latchedAt time.Time
	// pinned holds what keeps the latch from being lifted.
	pinned map[*string]bool
	// openings is keyed by plan, or by call where there is none.
	openings map[string]*opening
	halts    map[string]*halt
	flights  map[*flight]bool
	activity map[string]*activity
	tasks    tasks
	waiting  map[*call]context.CancelCauseFunc
	claims   map[claimKey]*call
	chatter  map[chatterKey]chatter
	// changed, if not nil, is closed when a halt, a flight or an opening ends.
	changed chan struct{}
}

// Open rebuilds the kernel's state from the record, and begins to stop whatever
// that shows as open.
func Open(options Options) (*Kernel, error) {
	policy := options.Policy
	if policy == nil {
		policy, _ = Compile(Spec{Bindings: options.Bindings})
	}
	ledger := newLedger()
	log, recovery, err := record.Open(record.Options{Dir: options.State, Disk: options.Disk, Cap: options.RecordCap, State: ledger})
	if err != nil {
		return nil, err
	}
	if options.Boot == nil {
		options.Boot = new(machineBoot())
	}
	if options.WallOffset == nil {
		options.WallOffset = func() time.Duration { return 0 }
	}
	k := &Kernel{
		log: log, logger: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), approver: options.Approver,
		clock: resumeClock(ledger, *options.Boot), wallOffset: options.WallOffset, repairs: recovery.Repairs, ledger: ledger,
		subscriptions: map[*Subscription]bool{}, latching: make(chan struct{}, 1), pinned: map[*string]bool{},
		openings: map[string]*opening{}, halts: map[string]*halt{}, halted: map[haltedKey]int64{}, flights: map[*flight]bool{},
		activity: map[string]*activity{}, tasks: tasks{byID: map[string]*task{}},
		waiting: map[*call]context.CancelCauseFunc{}, claims: map[claimKey]*call{}, chatter: map[chatterKey]chatter{},
	}
	k.remote = cmp.Or[Remote](options.Remote, noRemote{})
	k.life, k.end = context.WithCancel(context.Background())
	k.readings = readings{life: k.life, logger: k.logger, wallOffset: k.wallOffset, sources: map[string]*source{}}
	k.nextLatching.Store(new(make(chan struct{})))
	k.regime.Store(k.newRegime(policy))

	k.append(&record.Entry{Kind: record.Started, Boot: options.Boot, Detail: policy.digest})
	k.recover(recovery, options.Bindings)
	k.work.Go(k.keepHouse)
	return k, nil
}

// Policy returns the policy in force.
func (k *Kernel) Policy() *Policy { return k.regime.Load().Policy }

// Record returns the record, to follow it.
func (k *Kernel) Record() *record.Log { return k.log }

// Settle waits until no stop is pending or ctx ends, and returns the stop steps that
// have not got through.
func (k *Kernel) Settle(ctx context.Context) []StopStatus {
	k.await(ctx, k.settledLocked)
	return k.Status().Stops
}

func (k *Kernel) settledLocked() bool {
	for _, o := range k.openings {
		if o.reason != "" {
			return false
		}
	}
	return len(k.halts) == 0
}

// await waits until doneLocked reports true, and reports false if ctx ends first.
func (k *Kernel) await(ctx context.Context, doneLocked func() bool) bool {
	for {
		k.mu.Lock()
		if doneLocked() {
			k.mu.Unlock()
			return true
		}
		if k.changed == nil {
			k.changed = make(chan struct{})
		}
		changed := k.changed
		k.mu.Unlock()
		if !chans.Await(ctx, changed) {
			return false
		}
	}
}

func (k *Kernel) announceLocked() {
	if k.changed != nil {
		close(k.changed)
		k.changed = nil
	}
}

// Close refuses further calls, stops what is open, and closes the record. What is
// not stopped when ctx ends stays open in the record, for the next start.
func (k *Kernel) Close(ctx context.Context) error {
	k.applying.Lock()
	k.mu.Lock()
	again := k.closing
	k.closing = true
	k.interruptLocked("the daemon is shutting down")
	k.mu.Unlock()
	for s := range k.subscriptions {
		s.endLocked()
	}
	k.applying.Unlock()
	if again {
		return nil
	}

	k.await(ctx, func() bool { return k.settledLocked() && len(k.flights)+len(k.waiting) == 0 })
	unstopped := k.Status().Stops
	k.mu.Lock()
	k.end()
	for f := range k.flights {
		f.recall()
	}
	k.mu.Unlock()
	k.await(context.Background(), func() bool { return len(k.flights) == 0 })
	k.work.Wait()
	k.regime.Load().release(&k.readings)
	k.readings.wait()

	k.mu.Lock()
	k.confessLocked()
	k.appendLocked(&record.Entry{Kind: record.Shutdown})
	k.mu.Unlock()
	for _, s := range unstopped {
		k.logger.Error("a stop did not get through", "target", s.Target, "detail", s.Detail)
	}
	return k.log.Close()
}

// goLocked runs background work, unless the kernel has given up on it.
func (k *Kernel) goLocked(work func()) bool {
	alive := k.life.Err() == nil
	if alive {
		k.work.Go(work)
	}
	return alive
}
