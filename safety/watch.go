package safety

import (
	"cmp"
	"context"
	"sync"
	"time"

	"thingward/wot"
)

// A Subscription delivers a property's or an event's messages to one caller.
type Subscription struct {
	kernel       *Kernel
	caller, name string
	within       []string
	kind         wot.Kind
	listener     listener
	done         chan struct{}

	mu     sync.Mutex
	source *source // changed with both mu and the kernel's applying held
	link   func(up bool)
}

// Watch follows a property or an event, or with no kind whichever there is. deliver
// must not block, and of the kernel may only call Pin. It gets every message, and a
// property's last value first, as replayed: the reading says whether each is valid
// and live.
func (k *Kernel) Watch(request Call, kind wot.Kind, deliver func(Reading)) (*Subscription, *Fault) {
	k.applying.Lock()
	defer k.applying.Unlock()
	r, ports, fault := k.Policy().grantRead(request.Caller, request.Within, kind, request.Target)
	switch {
	case fault != nil:
	case k.closing:
		fault = refuse(CodeStopped, "the daemon is shutting down")
	case ports.listen == nil:
		fault = refuse(CodeInput, "%s cannot be observed; read it", r.name)
	}
	if fault != nil {
		k.refused(newCall(request).mint(), fault)
		return nil, fault
	}
	s := &Subscription{kernel: k, caller: request.Caller, within: request.Within, name: r.name, kind: r.affordance.Kind, done: make(chan struct{})}
	// Holding mu keeps deliveries in order, and keeps any from following Close.
	s.listener.heard = func(latest *sample) {
		reading := latest.reading(time.Now())
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.source != nil {
			deliver(reading)
		}
	}
	s.listener.link = func(up bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.source != nil && s.link != nil {
			s.link(up)
		}
	}
	k.subscriptions[s] = true
	s.mu.Lock()
	defer s.mu.Unlock()
	s.source = k.readings.acquire(r)
	if last := s.source.listenTo(&s.listener); last != nil && s.kind == wot.Property {
		reading := last.reading(time.Now())
		reading.Replayed, reading.Stamp = true, time.Time{} // It is state, not news.
		deliver(reading)
	}
	return s, nil
}

// OnLink has link called now, and whenever the subscription to the device comes up or
// is lost. Like deliver, it must not block.
func (s *Subscription) OnLink(link func(up bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.link = link
	link(s.source != nil && s.source.isUp())
}

// Done is closed when the subscription has ended: by Close, with its grant, or with
// the kernel.
func (s *Subscription) Done() <-chan struct{} { return s.done }

// Close ends the subscription. Nothing is delivered afterwards.
func (s *Subscription) Close() {
	s.kernel.applying.Lock()
	defer s.kernel.applying.Unlock()
	s.endLocked()
}

func (s *Subscription) endLocked() {
	if s.kernel.subscriptions[s] {
		delete(s.kernel.subscriptions, s)
		s.moveTo(nil)
		close(s.done)
	}
}

func (s *Subscription) carryOverLocked(policy *Policy) {
	r, ports, fault := policy.grantRead(s.caller, s.within, s.kind, s.name)
	if fault != nil || ports.listen == nil {
		s.endLocked()
	} else if sourceKey(r) != s.source.key {
		s.moveTo(s.kernel.readings.acquire(r))
	}
}

func (s *Subscription) moveTo(next *source) {
	previous := s.source
	previous.unlisten(&s.listener)
	s.mu.Lock()
	if s.source = next; next != nil {
		if next.listenTo(&s.listener); s.link != nil {
			s.link(next.isUp())
		}
	}
	s.mu.Unlock()
	s.kernel.readings.release(previous)
}

// retryPoll is the pause before a device that gave no usable value is asked again.
const retryPoll = 500 * time.Millisecond

// Track tells what is known of a watched property, now and whenever that may have
// changed, until ctx or the subscription ends. A reading is Live only while the link
// is up and it is younger than maxAge or tw:alive vouches for it. With neither of
// those, the link is enough. A device that can be asked is asked in time.
//
// tell is ordered with the subscription's deliveries, and is bound by their rules.
// Call [Subscription.OnLink] first, if at all.
func (s *Subscription) Track(ctx context.Context, maxAge time.Duration, tell func(Reading)) {
	l, news := newsListener()
	s.mu.Lock()
	link := s.link
	s.link = func(up bool) { // It is also called when a reload replaces the source.
		if l.changed(); link != nil {
			link(up)
		}
	}
	s.mu.Unlock()

	var asked time.Time // zero while the link is down
	for ctx.Err() == nil {
		s.mu.Lock()
		source := s.source
		if source == nil {
			s.mu.Unlock()
			return
		}
		source.listenTo(l)
		now := time.Now()
		reading, again := source.standing(now, maxAge)
		tell(reading)
		s.mu.Unlock()

		if source.ask == nil || !source.isUp() {
			asked = time.Time{}
		} else {
			asked = cmp.Or(asked, now) // A new subscription usually brings the value.
			due, pause := again.Add(-maxAge/2), min(retryPoll, cmp.Or(maxAge/4, retryPoll))
			if !reading.Live || !now.Before(due) {
				if now.Sub(asked) >= pause {
					asked = now
					source.poll(time.Time{}, DefaultTimeout)
				}
				due = asked.Add(pause)
			}
			if due.Before(again) {
				again = due
			}
		}
		select {
		case <-ctx.Done():
		case <-s.done:
		case <-news:
		case <-time.After(time.Until(again)):
		}
		source.unlisten(l)
	}
}

// standing returns the reading as [Subscription.Track] tells it, and when it expires.
func (s *source) standing(now time.Time, maxAge time.Duration) (Reading, time.Time) {
	if maxAge == 0 && s.alive == nil {
		maxAge = never
	}
	known := s.current(now)
	until, problem := known.expiry(now, maxAge)
	switch {
	case problem == "" && !s.isUp():
		problem = "its link is down"
	case problem == "":
		return known.Reading, until
	case maxAge == 0 && known.Live && known.Valid && known.Value != nil:
		problem = "its tw:alive does not vouch for it"
	}
	known.Live, known.Problem = false, problem
	return known.Reading, now.Add(never)
}
