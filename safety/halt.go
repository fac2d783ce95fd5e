package safety

import (
	"cmp"
	"context"
	"slices"
	"time"

	"thingward/safety/record"
	"thingward/wot"
	"thingward/wot/chans"
)

const (
	// A stop's first attempt has this long. Each retry has twice the last one's time,
	// up to the configured timeout, so that a slow device can confirm too.
	firstStopTimeout = 2 * time.Second
	// A stop that the device cannot confirm is sent this often, this far apart.
	unconfirmedSends = 3
	unconfirmedGap   = 10 * time.Millisecond
	// maxStopAttempts bounds the attempts at one step that wait on a hung device.
	maxStopAttempts = 8
)

// A halt is a stop step, or a cancellation, that has been asked for and has not got
// through. Each request makes an attempt of its own at once, waiting behind no
// other. The latest goes on retrying, and so does the oldest while the device is silent.
type halt struct {
	key, thing string
	args       []byte
	send       func(ctx context.Context, id wot.CallID) delivery
	// port, if not nil, is held until the halt is through.
	port    *port
	status  StopStatus
	running []*attempt
	wake    chan struct{}
	through bool
	logged  bool
}

// An attempt is one request's share in a halt.
type attempt struct {
	halt   *halt
	id     wot.CallID
	cancel context.CancelFunc
	// tried is closed once first holds the outcome of the first try.
	tried chan struct{}
	first delivery
	// unnoted leaves the first try out of the record, as its request was.
	unnoted bool
	// answered is what a later attempt got, if that one got through first.
	answered *delivery
}

func (k *Kernel) haltOnceLocked(s *step, begun map[string]*attempt) *attempt {
	if begun[s.key] == nil {
		begun[s.key] = k.haltLocked(&halt{
			key: s.key, thing: s.port.thing(), port: s.port, args: wot.AppendJSON(nil, s.args),
			status: StopStatus{Target: s.target}, send: s.send,
		})
	}
	return begun[s.key]
}

func (s *step) send(ctx context.Context, id wot.CallID) delivery {
	command, err := s.port.prepare(s.args)
	if err != nil {
		return delivery{outcome: Failed, detail: err.Error(), unsent: true}
	}
	return s.port.transmit(ctx, command, wot.Order{ID: id, Caller: OwnThing, Stop: true})
}

// haltLocked starts an attempt at wanted, or at the pending halt with its key.
func (k *Kernel) haltLocked(wanted *halt) *attempt {
	h := k.halts[wanted.key]
	if h == nil {
		h, k.halts[wanted.key] = wanted, wanted
		h.wake, h.status.Outcome, h.status.Detail = make(chan struct{}, 1), Unknown, "no answer yet"
		if h.port != nil {
			h.port.hold()
		}
	}
	if len(h.running) >= maxStopAttempts {
		// Were the oldest to give way, a flood of requests would leave none the time to arrive.
		h.running[maxStopAttempts-1].cancel()
		h.running = h.running[:maxStopAttempts-1]
	}
	ctx, cancel := context.WithCancel(k.life)
	a := &attempt{halt: h, id: newID(), cancel: cancel, tried: make(chan struct{})}
	h.running = append(h.running, a)
	if !k.goLocked(func() { k.persist(ctx, a) }) {
		a.first = delivery{outcome: Failed, detail: "the daemon has shut down"}
		close(a.tried)
	}
	return a
}

// hurry cuts short the pause before the next retry.
func (h *halt) hurry() {
	chans.Signal(h.wake)
}

// persist tries until the stop is through, or a later attempt has taken over.
func (k *Kernel) persist(ctx context.Context, a *attempt) {
	defer a.cancel()
	longest := k.Policy().timeout
	var backoff wot.Backoff
	for tries, sends, timeout := 0, 0, firstStopTimeout; ; tries++ {
		d := k.try(ctx, a, min(timeout, longest))
		if d.outcome == Sent {
			sends++
		}
		over, wake := k.concludeTry(a, d, tries == 0, sends)
		switch {
		case over:
			return
		case d.outcome == Sent:
			time.Sleep(unconfirmedGap)
		case d.outcome == Unknown:
			timeout = min(2*timeout, longest)
			fallthrough
		default:
			backoff.Wait(ctx, wake)
		}
		if ctx.Err() != nil {
			k.mu.Lock()
			k.retireLocked(a, nil)
			k.mu.Unlock()
			return
		}
	}
}

// concludeTry takes in a try's outcome. It reports whether the attempt is over and, if
// not, what cuts its next pause short.
func (k *Kernel) concludeTry(a *attempt, d delivery, first bool, sends int) (over bool, wake <-chan struct{}) {
	k.mu.Lock()
	defer k.mu.Unlock()
	h := a.halt
	// A stop that keeps failing is recorded once, and again when it gets through.
	switch {
	case a.answered != nil && !d.outcome.Done():
		d = *a.answered
	case first && !a.unnoted, !first && d.outcome.Done() && sends <= 1:
		k.noteStopLocked(a, d)
	}
	if first {
		a.first = d
		close(a.tried)
	}
	place := slices.Index(h.running, a)
	latest := place >= 0 && place == len(h.running)-1
	if latest {
		h.status, wake = StopStatus{h.status.Target, d.outcome, d.detail, h.status.Attempts + 1}, h.wake
	}
	switch {
	case d.outcome == Confirmed || sends == unconfirmedSends || d.hopeless:
		k.retireLocked(a, &d)
	case latest, place == 0 && d.outcome == Unknown:
		return false, wake
	default:
		k.retireLocked(a, nil)
	}
	return true, nil
}

func (k *Kernel) try(ctx context.Context, a *attempt, timeout time.Duration) delivery {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	k.mu.Lock()
	activity := k.beginLocked(a.halt.thing)
	k.mu.Unlock()
	d := a.halt.send(ctx, a.id)
	k.mu.Lock()
	defer k.mu.Unlock()
	activity.inFlight--
	if !d.unsent {
		activity.stopped = time.Now()
	}
	k.announceLocked()
	return d
}

func (k *Kernel) noteStopLocked(a *attempt, d delivery) {
	h := a.halt
	k.appendLocked(&record.Entry{Kind: record.Stop, Call: a.id.String(), Target: h.status.Target, Args: h.args,
		Outcome: string(d.outcome), Detail: d.detail})
	if !d.outcome.Done() && !h.logged {
		h.logged = true
		target := h.status.Target // A log that blocks must not hold the lock.
		k.goLocked(func() { k.logger.Error("a stop has not got through", "target", target, "detail", d.detail) })
	}
}

// retireLocked ends an attempt. One that got through, with that delivery, also answers
// those before it.
func (k *Kernel) retireLocked(a *attempt, through *delivery) {
	h := a.halt
	i := slices.Index(h.running, a)
	if i < 0 || k.life.Err() != nil && through == nil {
		return
	}
	if through == nil {
		h.running = slices.Delete(h.running, i, i+1)
		return
	}
	for _, earlier := range h.running[:i] {
		earlier.answered = through
		earlier.cancel()
	}
	if h.running = h.running[i+1:]; len(h.running) > 0 {
		return
	}
	h.through = true
	delete(k.halts, h.key)
	k.announceLocked()
	if h.port != nil {
		k.goLocked(h.port.drop)
	}
}

// report waits for the first try of each attempt, and says how each step stands.
func (k *Kernel) report(ctx context.Context, attempts []*attempt) []StopStatus {
	latest := map[*halt]*attempt{}
	for _, a := range attempts {
		latest[a.halt] = a
	}
	statuses := []StopStatus{}
	for h, a := range latest {
		tried := chans.Await(ctx, a.tried)
		k.mu.Lock()
		status := h.status
		if tried && a.first.outcome.Done() {
			status.Outcome, status.Detail = a.first.outcome, a.first.detail
		}
		k.mu.Unlock()
		statuses = append(statuses, status)
	}
	slices.SortFunc(statuses, func(a, b StopStatus) int { return cmp.Compare(a.Target, b.Target) })
	return statuses
}
