package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"thingward/wot"
)

const (
	// RunTime is how long a long action takes.
	RunTime = time.Second
	// maxEnded bounds the finished long actions that a twin remembers.
	maxEnded = 1024
)

type sender struct {
	*endpoint
	op   wot.Op
	long bool
	// words are those of the action's name.
	words []string
	// wire, unless nil, is the real endpoint, which says whether arguments would fit.
	wire wot.Sender
}

func (s sender) Prepare(args any) (wot.Command, error) {
	if s.wire != nil {
		if _, err := s.wire.Prepare(args); err != nil {
			return nil, err
		}
	}
	return func(ctx context.Context, order wot.Order) (wot.Reply, error) {
		t, a := s.twin, s.form.Affordance
		t.mu.Lock()
		defer t.mu.Unlock()
		if err := t.receiveLocked(ctx, Receipt{Op: s.op, Name: a.Name, Args: args, Order: order}); err != nil {
			return wot.Reply{}, err
		}
		switch {
		case s.op == wot.OpWrite:
			_, value, _ := s.form.Split(args)
			t.reportLocked(topic{wot.Property, a.Name}, report{value: value})
			return wot.Reply{Answered: true}, nil
		case s.long:
			s.startLocked(order.ID, args)
			return wot.Reply{Answered: true, Running: true}, nil
		}
		return wot.Reply{Answered: true, Output: s.performLocked(args)}, nil
	}, nil
}

// receiveLocked takes a command in, and fails if the twin will not act on it.
func (t *Twin) receiveLocked(ctx context.Context, receipt Receipt) error {
	if err := errors.Join(wot.Expired(ctx), t.downLocked()); err != nil {
		return fmt.Errorf("%w: %w", wot.ErrNotSent, err)
	}
	t.noteLocked(receipt)
	switch t.mode {
	case rejecting:
		return fmt.Errorf("%w: %s", wot.ErrRejected, t.reason)
	case hanging:
		return fmt.Errorf("no answer: %w", t.awaitLocked(ctx, nil, func() bool { return true }))
	}
	return nil
}

// A run is a long action. It takes effect when it completes.
type run struct {
	timer  *time.Timer
	ending wot.Ending
	done   chan struct{}
}

func (s sender) startLocked(id wot.CallID, args any) {
	t := s.twin
	if earlier := t.runs[id]; earlier != nil && earlier.ending.State == wot.ActionRunning {
		return // a repeat of the same call
	}
	r := &run{ending: wot.Ending{State: wot.ActionRunning}, done: make(chan struct{})}
	t.runs[id] = r
	r.timer = time.AfterFunc(RunTime, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if r.ending.State == wot.ActionRunning && t.mode != closed {
			t.endLocked(id, wot.Ending{State: wot.ActionCompleted, Output: s.performLocked(args)})
		}
	})
}

func (t *Twin) endLocked(id wot.CallID, ending wot.Ending) {
	r := t.runs[id]
	r.timer.Stop()
	r.ending = ending
	close(r.done)
	if t.ended = append(t.ended, id); len(t.ended) > maxEnded {
		if oldest := t.runs[t.ended[0]]; oldest != nil && oldest.ending.State != wot.ActionRunning {
			delete(t.runs, t.ended[0])
		}
		t.ended = t.ended[1:]
	}
}

type tracker struct{ sender }

var _ wot.Tracker = tracker{}

func (tracker) Long() bool { return true }

func (k tracker) Follow(ctx context.Context, id wot.CallID, _ string, _ func(any)) (wot.Ending, error) {
	t := k.twin
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.runs[id]
	if r == nil {
		return wot.Ending{}, errors.New("the twin does not know this action")
	}
	unheard := func() bool { return r.ending.State == wot.ActionRunning || t.mode == cut || t.mode == hanging }
	if err := t.awaitLocked(ctx, r.done, unheard); err != nil {
		return wot.Ending{}, err
	}
	return r.ending, nil
}

func (k tracker) Cancel(ctx context.Context, id wot.CallID, _ string) error {
	t := k.twin
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.receiveLocked(ctx, Receipt{Op: wot.OpCancel, Name: k.form.Affordance.Name, Order: wot.Order{ID: id}}); err != nil {
		return err
	}
	if r := t.runs[id]; r != nil && r.ending.State == wot.ActionRunning {
		t.endLocked(id, wot.Ending{State: wot.ActionCancelled})
	}
	return nil
}
