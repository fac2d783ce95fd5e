package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"thingward/wot"
	"thingward/wot/chans"
)

// maxQueued bounds the messages that wait for one subscriber.
const maxQueued = 4096

type watcher struct{ *endpoint }

// A watch is one subscription. The twin's lock guards queue and lost.
type watch struct {
	*endpoint
	queue []wot.Message
	lost  error
	wake  chan struct{}
}

func (w *watch) pushLocked(r report) {
	switch {
	case w.lost != nil:
	case len(w.queue) == maxQueued:
		w.lost = fmt.Errorf("messages were dropped: the subscriber is %d behind", maxQueued)
	default:
		w.queue = append(w.queue, w.message(r, time.Now()))
	}
	chans.Signal(w.wake)
}

func (t *Twin) dropWatchesLocked(cause error) {
	for _, watches := range t.watches {
		for _, w := range watches {
			w.lost = cause
			chans.Signal(w.wake)
		}
	}
}

// Watch gives a property's current value first. A witness of tw:alive also
// beats as often as it must, so that a twin left alone counts as alive.
func (e watcher) Watch(ctx context.Context, sink wot.Sink) error {
	a := e.form.Affordance
	alive := vouchedBy(a)
	w, err := e.subscribe(ctx, a.Kind == wot.Property || alive != nil)
	if err != nil {
		return err
	}
	defer w.unsubscribe()
	var beats <-chan time.Time
	if alive != nil && alive.MaxAge > 0 {
		ticker := time.NewTicker(max(alive.MaxAge/3, time.Millisecond))
		defer ticker.Stop()
		beats = ticker.C
	}
	sink.Up()
	for {
		beat := false
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-beats:
			beat = true
		case <-w.wake:
		}
		messages, lost := w.take(beat)
		for _, message := range messages {
			sink.Deliver(message)
		}
		if lost != nil {
			return lost
		}
	}
}

func (e watcher) subscribe(ctx context.Context, announce bool) (*watch, error) {
	t := e.twin
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.awaitLocked(ctx, nil, func() bool { return t.mode == cut }); err != nil {
		return nil, err
	}
	w := &watch{endpoint: e.endpoint, wake: make(chan struct{}, 1)}
	t.watches[w.topic()] = append(t.watches[w.topic()], w)
	if announce {
		w.announceLocked()
	}
	return w, nil
}

func (w *watch) topic() topic { return topic{w.form.Affordance.Kind, w.form.Affordance.Name} }

func (w *watch) announceLocked() {
	switch t, a := w.twin, w.form.Affordance; {
	case t.silenced[a.Name] || t.mode == hanging:
	case a.Kind == wot.Property:
		w.pushLocked(t.currentLocked(a, w.sample))
	default:
		w.pushLocked(report{value: w.sample()})
	}
}

func (w *watch) take(beat bool) (messages []wot.Message, lost error) {
	w.twin.mu.Lock()
	defer w.twin.mu.Unlock()
	if beat {
		w.announceLocked()
	}
	messages, w.queue = w.queue, nil
	return messages, w.lost
}

func (w *watch) unsubscribe() {
	t := w.twin
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watches[w.topic()] = slices.DeleteFunc(t.watches[w.topic()], func(other *watch) bool { return other == w })
}

// vouchedBy returns the most that any tw:alive asks of this witness, or nil.
func vouchedBy(witness *wot.Affordance) *wot.Alive {
	var most *wot.Alive
	for a := range witness.Thing.Affordances() {
		if a.Alive == nil || a.Alive.Witness != witness {
			continue
		}
		if most == nil {
			most = &wot.Alive{Witness: witness}
		}
		if most.Equals == nil {
			most.Equals = a.Alive.Equals
		}
		if age := a.Alive.MaxAge; age > 0 && (most.MaxAge == 0 || age < most.MaxAge) {
			most.MaxAge = age
		}
	}
	return most
}
