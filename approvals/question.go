package approvals

import (
	"context"
	"fmt"
	"slices"
	"time"

	"thingward/safety"
	"thingward/wot/chans"
)

// darkness is how long a lamp stays out between two questions, so that whoever was
// reaching for the button sees that the first has gone.
const darkness = 500 * time.Millisecond

// A question lasts from Ask until its lamps are out.
type question struct {
	safety.Question
	route
	// ctx ends, under Desk.mu, when it is settled.
	ctx    context.Context
	end    context.CancelFunc
	answer chan safety.Answer
	// at holds the running stations of its route.
	at []*station
	// turned says that a knob's choice is to be shown.
	turned chan struct{}
	// dark is closed when its lamps have been cleared, as far as they can be.
	dark chan struct{}
	// deadline, under Desk.mu, is zero until it is shown.
	deadline time.Time
}

// Ask implements [safety.Approver].
func (d *Desk) Ask(ctx context.Context, asked safety.Question) safety.Answer {
	opened, wanted := d.openers.LoadAndDelete(asked.ID)
	q := d.admit(ctx, asked)
	if q == nil {
		return safety.Answer{Detail: shuttingDown}
	}
	defer context.AfterFunc(ctx, func() { d.decline(q, "the question was withdrawn") })()
	if wanted {
		opened.(func())()
	}
	return <-q.answer
}

// WhenOpen has opened called, on the caller's goroutine, as soon as a question can be
// answered. It is for [safety.Call.Waiting], which comes a moment too early for that.
func (d *Desk) WhenOpen(id string, opened func()) { d.openers.Store(id, opened) }

// admit waits out a reload, and opens the question.
func (d *Desk) admit(ctx context.Context, asked safety.Question) *question {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.changing != nil && !d.closing {
		changing := d.changing
		d.mu.Unlock()
		chans.Await(ctx, changing)
		if d.mu.Lock(); ctx.Err() != nil {
			return nil
		}
	}
	if d.closing {
		return nil
	}
	q := &question{Question: asked, route: d.plan.route(asked)}
	q.answer, q.turned, q.dark = make(chan safety.Answer, 1), make(chan struct{}, 1), make(chan struct{})
	q.ctx, q.end = context.WithCancel(context.Background())
	for _, s := range q.stations {
		q.at = append(q.at, d.stations[s.id])
	}
	d.questions = append(d.questions, q)
	t := d.turns.join(q.uses)
	d.goLocked(func() { d.attend(q, t) })
	return q
}

// attend shows a question when its turn comes, and tidies up after it.
func (d *Desk) attend(q *question, t *turn) {
	var lit []*lamp
	shown := chans.Await(q.ctx, t.come) && q.ctx.Err() == nil
	if shown {
		var err error
		if lit, err = d.light(q); err == nil {
			err = d.listen(q)
		}
		if err != nil && q.ctx.Err() == nil {
			// The caller has no grant to learn more of the station's devices.
			d.decline(q, "the question could not be shown, so the answer is no")
			defer d.log.Error("a question could not be shown", "target", q.Target, "error", err) // The lamps come first.
		}
	}
	for _, l := range lit {
		_ = d.darken(l) // It notes its failure, and tries again.
	}
	close(q.dark)
	if shown && len(q.uses) > 0 {
		chans.Sleep(d.life, d.darkness)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.turns.leave(t)
	d.questions = slices.DeleteFunc(d.questions, func(other *question) bool { return other == q })
}

// light returns the lamps that it may have lit.
func (d *Desk) light(q *question) (lit []*lamp, err error) {
	for _, l := range q.lamps {
		// One that never went out would seem to be showing the question before.
		if d.isUnclear(l) {
			if err := d.darken(l); err != nil {
				return nil, err
			}
		}
	}
	for _, l := range q.lamps {
		lit = append(lit, l)
		if err := d.display(q, l, l.signal); err != nil {
			return lit, err
		}
	}
	for _, s := range q.at {
		if s.Select != nil {
			if err := d.display(q, s.lamp, s.Select.OnNo); err != nil {
				return lit, err
			}
		}
	}
	return lit, nil
}

// listen arms the stations, and returns when the question is settled or a knob's
// choice cannot be shown.
func (d *Desk) listen(q *question) error {
	d.mu.Lock()
	q.deadline = time.Now().Add(q.Timeout)
	for _, s := range q.at {
		if q.ctx.Err() == nil {
			s.round = &round{question: q, armed: time.Now().Add(s.arm())}
		}
	}
	d.mu.Unlock()
	silence := time.AfterFunc(q.Timeout, func() {
		d.decline(q, fmt.Sprintf("nobody answered within %v s, so the answer is no", q.Timeout.Seconds()))
	})
	defer silence.Stop()
	for chans.Await(q.ctx, q.turned) {
		for _, s := range q.at {
			if err := s.showChoice(q); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *Desk) decline(q *question, why string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	q.settleLocked(safety.Answer{Detail: why})
}

// settleLocked gives the answer, unless there is one already.
func (q *question) settleLocked(answer safety.Answer) {
	if q.ctx.Err() != nil {
		return
	}
	for _, s := range q.at {
		if s.round != nil && s.round.question == q {
			s.round.stopTimer()
			s.round = nil
		}
	}
	q.end()
	q.answer <- answer // Last, since Go runs first whom it woke last, and the lamp can wait.
}

// concerns reports whether a question is open and is for this person to see.
func (q *question) concerns(person string) bool {
	return q.ctx.Err() == nil && slices.Contains(q.people(), person)
}

func (q *question) people() []string {
	if q.At == "" || len(q.at) == 0 {
		return []string{q.Person}
	}
	return q.at[0].people()
}

// A Pending is an open question.
type Pending struct {
	safety.Question
	// Deadline is when silence becomes no. It is zero while the question waits for a lamp.
	Deadline time.Time
}

// Pending returns the questions that wait for a person, oldest first.
func (d *Desk) Pending(person string) (list []Pending) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, q := range d.questions {
		if q.concerns(person) {
			list = append(list, Pending{q.Question, q.deadline})
		}
	}
	return list
}

// Questions is [Desk.Pending] without the deadlines.
func (d *Desk) Questions(person string) []safety.Question {
	list := []safety.Question{}
	for _, pending := range d.Pending(person) {
		list = append(list, pending.Question)
	}
	return list
}

func refuse(format string, args ...any) error {
	return &safety.Fault{Outcome: safety.Refused, Code: safety.CodeGrant, Detail: fmt.Sprintf(format, args...)}
}

// Answer settles a question in the name of a person, whom the front end named by where
// has identified. Its error is a [safety.Fault].
func (d *Desk) Answer(person, where, id string, yes bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, q := range d.questions {
		switch {
		case q.ID != id || !q.concerns(person):
		case q.At != "":
			return refuse("this question can be answered only at the station %s", q.At)
		default:
			q.settleLocked(safety.Answer{Yes: yes, By: []string{person}, Where: where})
			return nil
		}
	}
	return refuse("no question with that id waits for %s", person)
}
