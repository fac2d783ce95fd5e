package sim

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"thingward/wot"
)

// These bound the commands that a twin remembers, in number and as bytes of JSON.
const (
	maxReceived      = 10_000
	maxReceivedBytes = 2 * wot.MaxArguments
)

var errCut = errors.New("the simulated link is cut")

// A Twin is one simulated Thing. Its methods take the Name of a property or an
// event, and values as package wot defines them. Values are not checked, so that
// a test can make a device misbehave.
type Twin struct {
	name      string
	forgetful bool

	mu       sync.Mutex
	values   map[string]report // by property; the others have their start value
	silenced map[string]bool
	watches  map[topic][]*watch
	runs     map[wot.CallID]*run
	ended    []wot.CallID // oldest first
	received []Receipt
	weight   int // of received, in bytes
	dropped  int
	holders  int

	mode    mode
	reason  string // why commands are rejected
	since   time.Time
	changed chan struct{} // closed and replaced when mode changes
}

type mode int

const (
	working mode = iota
	cut
	hanging
	rejecting
	closed
)

// A topic is a property or an event.
type topic struct {
	kind wot.Kind
	name string
}

// A report is a value as the device gives it.
type report struct {
	value    any
	dictated bool // by a test, so it is passed on as it is
	replayed bool
	stamp    time.Time // of a replayed value
}

// A Receipt is one command that reached a twin.
type Receipt struct {
	At time.Time
	// Op is [wot.OpInvoke], [wot.OpWrite] or [wot.OpCancel].
	Op wot.Op
	// Name is the action's or the property's.
	Name  string
	Args  any
	Order wot.Order

	weight int
}

func newTwin(name string, isClosed bool) *Twin {
	t := &Twin{
		name: name, since: time.Now(), changed: make(chan struct{}),
		values: map[string]report{}, silenced: map[string]bool{},
		watches: map[topic][]*watch{}, runs: map[wot.CallID]*run{},
	}
	if isClosed {
		t.mode = closed
	}
	return t
}

// Set gives a property a live value, and tells its observers.
func (t *Twin) Set(property string, value any) {
	t.dictate(topic{wot.Property, property}, report{value: value})
}

// Replay gives a property a value that was measured age ago, as a retained
// message does. Reads are marked as replayed until the next live value. Only a
// form with tw:time shows the age.
func (t *Twin) Replay(property string, value any, age time.Duration) {
	t.dictate(topic{wot.Property, property}, report{value: value, replayed: true, stamp: time.Now().Add(-age)})
}

// Emit sends an event to those who are subscribed now.
func (t *Twin) Emit(event string, data any) {
	t.dictate(topic{wot.Event, event}, report{value: data})
}

// ReplayEvent is Emit for an event that happened age ago.
func (t *Twin) ReplayEvent(event string, data any, age time.Duration) {
	t.dictate(topic{wot.Event, event}, report{value: data, replayed: true, stamp: time.Now().Add(-age)})
}

func (t *Twin) dictate(to topic, r report) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r.dictated = true
	delete(t.silenced, to.name)
	t.reportLocked(to, r)
}

func (t *Twin) reportLocked(to topic, r report) {
	if to.kind == wot.Property {
		t.values[to.name] = r
	}
	if !t.silenced[to.name] {
		for _, w := range t.watches[to] {
			w.pushLocked(r)
		}
	}
}

// Silence makes a property or a heartbeat die while the link stays up: reads
// fail and observers hear nothing, until it is next set or emitted.
func (t *Twin) Silence(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.silenced[name] = true
}

// Value returns what a property of this twin's Thing holds now.
func (t *Twin) Value(property *wot.Affordance) any {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.currentLocked(property, func() any { return startValue(property) }).value
}

// currentLocked passes over a stored value that a reload has made invalid.
func (t *Twin) currentLocked(property *wot.Affordance, start func() any) report {
	if r, stored := t.values[property.Name]; stored && (r.dictated || property.Data.CheckData(r.value) == nil) {
		return r
	}
	return report{value: start()}
}

// Cut takes the link down: subscriptions are lost, and commands are not sent.
func (t *Twin) Cut() { t.setMode(cut, "") }

// Hang makes the twin take commands and reads, and never act on or answer them.
func (t *Twin) Hang() { t.setMode(hanging, "") }

// Reject makes the twin turn down every command.
func (t *Twin) Reject(reason string) { t.setMode(rejecting, reason) }

// Restore undoes Cut, Hang and Reject.
func (t *Twin) Restore() { t.setMode(working, "") }

func (t *Twin) close() { t.setMode(closed, "") }

func (t *Twin) setMode(m mode, reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.mode == closed {
		return
	}
	if (m == cut) != (t.mode == cut) {
		t.since = time.Now()
	}
	t.mode, t.reason = m, reason
	close(t.changed)
	t.changed = make(chan struct{})
	if err := t.downLocked(); err != nil {
		t.dropWatchesLocked(err)
	}
	if m == closed {
		for _, r := range t.runs {
			r.timer.Stop()
		}
	}
}

// downLocked says why the link is down, if it is.
func (t *Twin) downLocked() error {
	switch t.mode {
	case cut:
		return errCut
	case closed:
		return errClosed
	}
	return nil
}

// awaitLocked waits, with the lock released, while blocked is true. It looks
// again whenever the mode changes or wake receives.
func (t *Twin) awaitLocked(ctx context.Context, wake <-chan struct{}, blocked func() bool) error {
	for ctx.Err() == nil && t.mode != closed && blocked() {
		changed := t.changed
		t.mu.Unlock()
		select {
		case <-changed:
		case <-wake:
			wake = nil
		case <-ctx.Done():
		}
		t.mu.Lock()
	}
	if t.mode == closed {
		return errClosed
	}
	return ctx.Err()
}

// Received lists the commands that reached the twin, oldest first. Reads are
// not listed.
func (t *Twin) Received() []Receipt {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.received)
}

// Dropped counts the old commands that Received no longer lists.
func (t *Twin) Dropped() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.dropped
}

func (t *Twin) noteLocked(receipt Receipt) {
	if t.forgetful {
		return
	}
	receipt.At = time.Now()
	receipt.weight = len(wot.AppendJSON(make([]byte, 0, 128), receipt.Args))
	t.weight += receipt.weight
	for len(t.received) == maxReceived || len(t.received) > 0 && t.weight > maxReceivedBytes {
		t.weight -= t.received[0].weight
		t.received[0] = Receipt{}
		t.received = t.received[1:]
		t.dropped++
	}
	t.received = append(t.received, receipt)
}

func (t *Twin) hold(count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.holders += count
}

func (t *Twin) link() (link wot.Link, held bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	link = wot.Link{Address: t.linkAddress(), Up: true, Since: t.since}
	if err := t.downLocked(); err != nil {
		link.Up, link.Problem = false, err.Error()
	}
	return link, t.holders > 0
}

func (t *Twin) linkAddress() string { return "local://" + t.name }
