package approvals

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"thingward/safety"
	"thingward/wot/chans"
)

const (
	shuttingDown = "the daemon is shutting down"
	// withdrawPatience is how long a reload or a shutdown waits for lamps to go out.
	withdrawPatience = time.Second
)

// Options configure a [Desk].
type Options struct {
	// Transient marks a daemon that lasts for one command. It touches no lamp
	// until it has a question.
	Transient bool
	Logger    *slog.Logger
}

// A Desk holds the open questions, and runs the stations and the stop buttons.
type Desk struct {
	transient bool
	log       *slog.Logger
	kernel    *safety.Kernel
	darkness  time.Duration

	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup

	// openers maps a question's id to the function given to WhenOpen.
	openers sync.Map

	// applying orders Apply and Close.
	applying sync.Mutex

	mu   sync.Mutex
	plan *Plan
	// changing, unless nil, is closed when the next plan is in force.
	changing chan struct{}
	closing  bool
	// stations and stops are keyed by id, and replaced rather than changed.
	stations  map[string]*station
	stops     map[string]*stopButton
	questions []*question
	turns     turns
	// unclear says, by id, why a lamp may be lit with no question, and darkening
	// whether a goroutine is seeing to that.
	unclear   map[string]error
	darkening map[string]bool
}

var _ safety.Approver = (*Desk)(nil)

// New returns a desk to open a kernel with. Questions wait until [Desk.Start].
func New(options Options) *Desk {
	d := &Desk{
		transient: options.Transient, log: cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), darkness: darkness,
		plan: &Plan{}, changing: make(chan struct{}), unclear: map[string]error{}, darkening: map[string]bool{},
	}
	d.life, d.end = context.WithCancel(context.Background())
	return d
}

// Start puts the first plan in force, on a kernel that has its policy. It returns when
// each stop button is known to be safe or has set the stop, or ctx ends. Calls wait
// until then.
func (d *Desk) Start(ctx context.Context, kernel *safety.Kernel, plan *Plan) {
	d.kernel = kernel
	d.Apply(ctx, plan, func() {})
}

// Apply changes plans around commit, which puts the plan's policy in force. What is
// unchanged carries on. Other questions are withdrawn first, while the old policy
// still lets their lamps be put out. Like Start, it waits for new stop buttons.
func (d *Desk) Apply(ctx context.Context, plan *Plan, commit func()) {
	d.applying.Lock()
	defer d.applying.Unlock()
	d.mu.Lock()
	if d.changing == nil {
		d.changing = make(chan struct{})
	}
	d.mu.Unlock()
	d.withdraw("the configuration changed while the question waited; call again", func(q *question) bool {
		gone := d.plan.questions[audienceOf(q.Question)] && !plan.questions[audienceOf(q.Question)]
		return gone || plan.route(q.Question).id != q.id || slices.ContainsFunc(q.lamps, func(l *lamp) bool {
			return d.plan.lamps[l.id] != nil && plan.lamps[l.id] == nil
		})
	})
	stations, stops := map[string]*station{}, map[string]*stopButton{}
	for _, p := range plan.stops {
		if stops[p.id] = d.stops[p.id]; stops[p.id] == nil {
			stops[p.id] = d.newStopButton(p)
		}
	}
	commit()

	for id, button := range stops {
		if d.stops[id] == nil {
			button.start()
		}
	}
	for _, p := range plan.stations {
		if stations[p.id] = d.stations[p.id]; stations[p.id] == nil {
			stations[p.id] = d.startStation(p)
		}
	}
	oldStations, oldStops := d.adopt(plan, stations, stops)
	closeRetired(oldStations, stations)
	for _, button := range stops {
		chans.Await(ctx, button.judged)
	}
	closeRetired(oldStops, stops) // Only now, so that a button that is held is never unpinned.
}

func (d *Desk) adopt(plan *Plan, stations map[string]*station, stops map[string]*stopButton) (map[string]*station, map[string]*stopButton) {
	d.mu.Lock()
	defer d.mu.Unlock()
	old := d.plan
	d.plan = plan
	maps.DeleteFunc(d.unclear, func(id string, _ error) bool { return plan.lamps[id] == nil })
	for id, l := range plan.lamps {
		switch {
		case old.lamps[id] != nil || len(l.clear) == 0:
		case d.transient:
			d.unclear[id] = errUnknownLamp
		default:
			d.suspectLocked(l, errUnknownLamp)
		}
	}
	close(d.changing)
	d.changing = nil
	d.stations, stations = stations, d.stations
	d.stops, stops = stops, d.stops
	return stations, stops
}

func closeRetired[T interface{ close() }](old, current map[string]T) {
	for id, part := range old {
		if _, kept := current[id]; !kept {
			part.close()
		}
	}
}

// withdraw declines some questions, and waits a little for their lamps to go out.
func (d *Desk) withdraw(why string, whichLocked func(*question) bool) {
	var withdrawn []*question
	d.mu.Lock()
	for _, q := range d.questions {
		if whichLocked(q) {
			q.settleLocked(safety.Answer{Detail: why})
			withdrawn = append(withdrawn, q)
		}
	}
	d.mu.Unlock()
	ctx, cancel := context.WithTimeout(d.life, withdrawPatience)
	defer cancel()
	for _, q := range withdrawn {
		chans.Await(ctx, q.dark)
	}
}

// Close declines every question and puts out its lamps, then calls closeKernel, and
// then ends. Stop buttons work until the kernel closes.
func (d *Desk) Close(closeKernel func()) {
	d.applying.Lock()
	defer d.applying.Unlock()
	d.mu.Lock()
	d.closing = true
	d.mu.Unlock()
	d.withdraw(shuttingDown, func(*question) bool { return true })
	closeKernel()
	d.mu.Lock()
	d.end()
	d.mu.Unlock()
	closeRetired(d.stations, nil)
	closeRetired(d.stops, nil)
	d.work.Wait()
}

func (d *Desk) goLocked(work func()) {
	if d.life.Err() == nil {
		d.work.Go(work)
	}
}
