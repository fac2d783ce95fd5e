package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"thingward/wot"
	"thingward/wot/fleetbus"
)

// A holder is one connection of one caller, as one gateway sees it.
type holder struct{ caller, session, gateway string }

// A holding is what a holder has open or under way. The gateway stops all of it when told
// to, or when it no longer hears of it. The binding's lock guards what changes.
type holding struct {
	holder
	// id names it at the gateway. None is used twice, so a late word about one ends no other.
	id  string
	via *endpoint
	// sending counts the calls under way, and sent all that have begun.
	sending, sent int
	// targets lists the calls that are or may be open.
	targets  []string
	attended bool
	// renewed is when the latest of those ended, which the gateway takes for a sign of life.
	renewed time.Time
	// ended is closed once it is over.
	ended chan struct{}
	// givenUp is set if that was its own caller's doing, or this host's emergency stop.
	givenUp atomic.Bool
	// holds has, by target, the latest call that is held.
	holds map[string]*hold
	// curious has, by target, the calls that want to hear of their stop.
	curious map[string][]*wot.Order
}

// An ending is the telling of a gateway that a holding is over.
type ending struct {
	caller  string
	targets []string
	// tried is closed after the first try, and problem then says why that failed.
	tried   chan struct{}
	problem error
}

// begin returns the holding that a call joins, or nil if it joins none.
func (s sender) begin(order wot.Order) *holding {
	if s.gateway == "" {
		return nil
	}
	b, who, target := s.binding, holder{order.Caller, order.Session, s.gateway}, s.form.Affordance.Target()
	b.mu.Lock()
	defer b.mu.Unlock()
	h := b.holdings[who]
	switch {
	case order.Stop: // The gateway may not know it for a stop, and would then keep all but the holder out.
		for _, other := range b.holdings {
			if slices.Contains(other.targets, target) {
				h = other
			}
		}
		if h == nil {
			return nil
		}
	case h == nil:
		h = &holding{holder: who, id: rand.Text(), via: s.endpoint, ended: make(chan struct{}), holds: map[string]*hold{}, curious: map[string][]*wot.Order{}}
		b.holdings[who] = h
	}
	if held := h.holds[target]; held != nil && held.id != order.ID {
		close(held.replaced)
		delete(h.holds, target)
	}
	h.sending++
	h.sent++
	return h
}

// finish notes whether a call is, or may be, open at the gateway.
func (s sender) finish(h *holding, order wot.Order, open bool) {
	b, target := s.binding, s.form.Affordance.Target()
	b.mu.Lock()
	defer b.mu.Unlock()
	if h.sending--; open && !slices.Contains(h.targets, target) {
		h.targets = append(h.targets, target)
	}
	switch {
	case b.holdings[h.holder] != h:
		if open && !order.Stop { // It ended while the call was on its way, and that news may have come first.
			b.tellLocked(h)
			if order.Ended != nil {
				order.Ended(wot.ErrEndedEarly, !h.givenUp.Load())
			}
		}
	case open:
		if h.renewed = time.Now(); !h.attended {
			h.attended = b.goLocked(func() { b.attend(h) })
		}
		if order.Ended != nil && (!s.follows || s.form.Affordance.StopsRemotely) { // With no stop it is open only while it is followed.
			b.awaitNewsLocked(h, target, &order)
		}
		if order.Hold > 0 && order.Stopping != nil {
			replaced := h.holdLocked(order.ID, target)
			b.goLocked(func() {
				ctx, cancel := context.WithTimeout(b.life, order.Hold)
				defer cancel()
				h.keepRenewing(ctx, target, replaced, order.Stopping)
			})
		}
	case h.sending == 0 && !h.attended:
		delete(b.holdings, h.holder)
	}
}

func (h *holding) ask(ctx context.Context, action string, payload []byte, more ...fleetbus.Property) (*fleetbus.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, wot.Settle)
	defer cancel()
	return h.via.control(ctx, h.caller, action, payload, append(more, fleetbus.Property{Key: fleetbus.Holder, Value: h.id})...)
}

// attend tells the gateway that this host is still there, until nothing is open.
func (b *Binding) attend(h *holding) {
	for tick := time.Tick(fleetbus.Heartbeat); ; {
		select {
		case <-tick:
		case <-h.ended:
			return
		}
		b.mu.Lock()
		sent, quiet := h.sent, h.sending == 0
		b.mu.Unlock()
		reply, err := h.ask(b.life, fleetbus.Follow, nil)
		closed := err == nil && reply.Get(fleetbus.Open) == ""
		b.mu.Lock()
		if closed && quiet && h.sent == sent && b.holdings[h.holder] == h {
			b.dropLocked(h)
		}
		b.mu.Unlock()
	}
}

func (b *Binding) dropLocked(h *holding) {
	delete(b.holdings, h.holder)
	close(h.ended)
}

// End has the gateways stop what the matching callers have open there, in the background.
func (b *Binding) End(match func(caller, session string) bool) {
	b.endWhere(func(h *holding) bool {
		signals := len(h.targets) == 0 && b.settings != nil && slices.Contains(b.settings.Stations, h.caller) // No stop holds a lamp back.
		if signals || !match(h.caller, h.session) {
			return false
		}
		h.givenUp.Store(true)
		return true
	})
}

// Revoke is [Binding.End] for the holders that have something open which they may no longer call.
func (b *Binding) Revoke(granted func(caller, target string) bool) {
	b.endWhere(func(h *holding) bool {
		return slices.ContainsFunc(h.targets, func(target string) bool { return !granted(h.caller, target) })
	})
}

// endWhere calls match under the lock.
func (b *Binding) endWhere(match func(*holding) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, h := range b.holdings {
		if match(h) {
			b.dropLocked(h)
			b.tellLocked(h)
		}
	}
}

// tellLocked keeps trying until the gateway will have stopped the holding by itself.
func (b *Binding) tellLocked(h *holding) {
	e := &ending{caller: h.caller, targets: slices.Clone(h.targets), tried: make(chan struct{})}
	tell := func() error {
		_, err := h.ask(context.Background(), fleetbus.Cancel, nil) // A shutdown waits for it.
		return err
	}
	started := b.goLocked(func() {
		ctx, cancel := context.WithTimeout(b.life, fleetbus.Abandoned)
		defer cancel()
		e.problem = tell()
		close(e.tried)
		var backoff wot.Backoff
		for err := e.problem; err != nil && !errors.Is(err, fleetbus.ErrForbidden) && backoff.Wait(ctx, nil); {
			err = tell()
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.endings, e)
	})
	if started {
		b.endings[e] = true
	}
}

// Unconfirmed waits for the first try of each [Binding.End] that concerns a caller, or
// with "" anyone, and says by target why it failed.
func (b *Binding) Unconfirmed(ctx context.Context, caller string) map[string]error {
	var endings []*ending
	b.mu.Lock()
	for e := range b.endings {
		if len(e.targets) > 0 && (caller == "" || e.caller == caller) {
			endings = append(endings, e)
		}
	}
	b.mu.Unlock()
	problems := map[string]error{}
	for _, e := range endings {
		var problem error
		select {
		case <-e.tried:
			problem = e.problem
		case <-ctx.Done():
			problem = ctx.Err()
		}
		if problem != nil {
			for _, target := range e.targets {
				problems[target] = problem
			}
		}
	}
	return problems
}
