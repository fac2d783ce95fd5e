package approvals

import (
	"time"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/chans"
)

const (
	resumeTarget = "thingward__resume"
	// resetAge is how late a press of reset may arrive. An older one could be from
	// before the stop that it would lift.
	resetAge = time.Second
)

// A station is a running [Station]. Desk.mu guards what changes.
type station struct {
	*stationPlan
	desk          *Desk
	subscriptions []*safety.Subscription
	links         []*link
	buttons       [roles]*button
	// position is the knob's, or nil if that is not known.
	position *float64
	// round is nil unless a question is lit here.
	round    *round
	resuming bool
	// puzzled is set if yes has sent what is neither a press nor a release during a
	// question, and none has been answered here since.
	puzzled bool
}

// A round is one question's time at a station.
type round struct {
	question *question
	// armed is the earliest that a press may begin.
	armed time.Time
	// first and second are set once that person has said yes.
	first, second bool
	// choice is the knob's. While it is unshown, no press counts.
	choice, unshown bool
	// timer ends a hold.
	timer *time.Timer
}

func (r *round) stopTimer() {
	if r.timer != nil {
		r.timer.Stop()
	}
}

func (d *Desk) startStation(plan *stationPlan) *station {
	s := &station{stationPlan: plan, desk: d}
	for i, input := range plan.inputs() {
		if input != nil {
			s.buttons[i] = newButton(input, plan.feeds[i], plan.rule, role(i))
		}
	}
	for i, b := range s.buttons {
		if b != nil {
			s.watch(plan.feeds[i], &b.link, func(r safety.Reading) { s.hearLocked(role(i), r) }, b.forget)
		}
	}
	if plan.Select != nil {
		knob := &link{name: plan.knob.Target()}
		s.watch(plan.knob, knob, func(r safety.Reading) { s.turnLocked(knob, r) }, func() { s.position = nil })
	}
	return s
}

func (s *station) watch(feed safety.Feed, l *link, hearLocked func(safety.Reading), lostLocked func()) {
	d := s.desk
	s.links = append(s.links, l)
	request := safety.Call{Caller: stationCaller(s.name), Via: "approvals", Target: feed.Target()}
	subscription, fault := d.kernel.Watch(request, feed.Kind, func(r safety.Reading) {
		d.mu.Lock()
		defer d.mu.Unlock()
		hearLocked(r)
	})
	if fault != nil { // Its link stays down, so no press counts.
		d.log.Error("a station cannot hear an input", "station", s.name, "error", fault)
		return
	}
	s.subscriptions = append(s.subscriptions, subscription)
	subscription.OnLink(func(up bool) {
		d.mu.Lock()
		defer d.mu.Unlock()
		if !l.upSince.IsZero() {
			lostLocked()
		}
		if l.upSince = (time.Time{}); up {
			l.upSince = time.Now()
		}
	})
}

func (s *station) close() {
	for _, subscription := range s.subscriptions {
		subscription.Close()
	}
}

func (s *stationPlan) people() []string {
	if s.Second != nil {
		return []string{s.Person, s.Second.Person}
	}
	return []string{s.Person}
}

func (s *station) hearLocked(pressed role, r safety.Reading) {
	b := s.buttons[pressed]
	fresh := b.hear(r)
	switch {
	case pressed == roleReset:
		if fresh && time.Since(b.began) < resetAge {
			s.resumeLocked(b.began)
		}
	case s.round == nil:
	case pressed == roleNo:
		if b.pressedSince(s.round.armed) {
			s.answerLocked(false, s.Person)
		}
	default:
		if down, up := b.classify(r); pressed == roleYes && !down && !up {
			s.puzzled = true
		}
		s.judgeLocked()
	}
}

func (s *station) answerLocked(yes bool, by ...string) {
	s.puzzled = false
	s.round.question.settleLocked(safety.Answer{Yes: yes, By: by, Where: stationCaller(s.name)})
}

// judgeLocked answers the question if the buttons now do.
func (s *station) judgeLocked() {
	r := s.round
	if r.stopTimer(); r.unshown {
		return
	}
	if s.Select != nil && !r.choice {
		if s.buttons[roleYes].pressedSince(r.armed) {
			s.answerLocked(false, s.Person)
		}
		return
	}
	var next time.Time
	held := func(buttons ...*button) bool {
		var since time.Time
		for _, b := range buttons {
			if !b.pressedSince(r.armed) {
				return false
			}
			since = later(since, b.closed)
		}
		due := since.Add(s.Hold.Duration())
		if s.Hold == 0 || !time.Now().Before(due) {
			return true
		}
		if next.IsZero() || due.Before(next) {
			next = due
		}
		return false
	}
	if s.With != nil {
		r.first = r.first || held(s.buttons[roleYes], s.buttons[roleWith])
	} else {
		r.first = r.first || held(s.buttons[roleYes])
	}
	r.second = r.second || s.Second == nil || held(s.buttons[roleSecond])
	switch {
	case r.first && r.second:
		s.answerLocked(true, s.people()...)
	case !next.IsZero():
		r.timer = time.AfterFunc(time.Until(next), func() {
			s.desk.mu.Lock()
			defer s.desk.mu.Unlock()
			if s.round == r {
				s.judgeLocked()
			}
		})
	}
}

// turnLocked takes in the knob's step or position.
func (s *station) turnLocked(knob *link, reading safety.Reading) {
	value, _ := wot.Lookup(reading.Value, s.Select.Path)
	step, isNumber := wot.Number(value)
	if !reading.Valid || !isNumber {
		s.position = nil
		return
	}
	if s.knob.Kind == wot.Property {
		previous, position := s.position, step
		if s.position = &position; previous == nil {
			return
		}
		step -= *previous
	}
	r, at := s.round, happened(reading)
	if r == nil || step == 0 || step > 0 == r.choice || reading.Replayed || !knob.steady(at) {
		return
	}
	if step > 0 && at.Before(r.armed) { // A turn back to no always counts.
		return
	}
	r.choice, r.first, r.second, r.armed = step > 0, false, false, later(r.armed, reading.Received)
	if r.unshown = len(s.Select.OnYes) > 0; r.unshown {
		chans.Signal(r.question.turned)
	}
}

// showChoice shows what the knob now says, and lets presses count again.
func (s *station) showChoice(q *question) error {
	d := s.desk
	d.mu.Lock()
	r := s.round
	if r == nil || !r.unshown {
		d.mu.Unlock()
		return nil
	}
	choice, steps := r.choice, s.Select.OnNo
	d.mu.Unlock()
	if choice {
		steps = s.Select.OnYes
	}
	if err := d.display(q, s.lamp, steps); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.choice == choice { // Otherwise it has turned again, and said so.
		r.unshown, r.armed = false, later(r.armed, time.Now())
	}
	return nil
}

// resumeLocked lifts a stop that was set before the press, if the station's person may.
func (s *station) resumeLocked(pressed time.Time) {
	if s.resuming {
		return
	}
	d := s.desk
	s.resuming = true
	d.goLocked(func() {
		if d.kernel.Stopped(safety.EmergencyStop) {
			result := d.kernel.Call(d.life, safety.Call{
				Caller: s.Person, Via: stationCaller(s.name), Target: resumeTarget, Decided: pressed,
				Args: []byte(`{"reason":"the reset button was pressed"}`),
			})
			d.log.Info("reset was pressed", "station", s.name, "outcome", result.Outcome, "detail", result.Detail)
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		s.resuming = false
	})
}
