package bus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"thingward/wot"
	"thingward/wot/chans"
	"thingward/wot/fleetbus"
)

// shortestPoll paces the questions to a gateway that cannot be reached, or does not wait.
const shortestPoll = fleetbus.Heartbeat / 8

// awaitNewsLocked has an open call told when its gateway stops it. All the calls of one
// target share a question, so that they cannot fill their caller's lane there.
func (b *Binding) awaitNewsLocked(h *holding, target string, order *wot.Order) {
	waiting, asking := h.curious[target]
	h.curious[target] = append(slices.DeleteFunc(waiting, lostInterest), order)
	if !asking {
		b.goLocked(func() { b.relayNews(h, target) })
	}
}

func lostInterest(order *wot.Order) bool { return order.Listening.Err() != nil }

// stillCurious drops the calls that have been told or no longer listen, and returns the rest.
func (b *Binding) stillCurious(h *holding, target string, told []*wot.Order) []*wot.Order {
	b.mu.Lock()
	defer b.mu.Unlock()
	rest := slices.DeleteFunc(h.curious[target], func(order *wot.Order) bool { return lostInterest(order) || slices.Contains(told, order) })
	if h.curious[target] = rest; len(rest) == 0 {
		delete(h.curious, target)
	}
	return slices.Clone(rest)
}

// relayNews gives an answer only to the calls that were open before it asked: a later one
// may have started the machine again.
func (b *Binding) relayNews(h *holding, target string) {
	heard := time.Now()
	for orders := b.stillCurious(h, target, nil); len(orders) > 0; {
		asked := time.Now()
		reply, err := h.ask(b.life, fleetbus.Follow, nil, fleetbus.Property{Key: fleetbus.Held, Value: target})
		if err == nil {
			heard = time.Now()
		}
		b.mu.Lock()
		silence := min(time.Since(heard), time.Since(h.renewed))
		b.mu.Unlock()
		cut, why := h.judgeNews(reply, err, silence)
		if why == nil {
			if orders = nil; !chans.Sleep(b.life, shortestPoll-time.Since(asked)) {
				return
			}
		}
		for _, order := range orders {
			if !lostInterest(order) {
				order.Ended(why, cut && !h.givenUp.Load())
			}
		}
		orders = b.stillCurious(h, target, orders)
	}
}

// judgeNews returns no reason if the call is still open. Without its gateway's word we
// cannot take it to be, unless that is only slow, or the broker's ACL is thingagent's.
func (h *holding) judgeNews(reply *fleetbus.Message, err error, silence time.Duration) (cut bool, why error) {
	switch {
	case (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, fleetbus.ErrForbidden)) && silence < fleetbus.Abandoned:
		return false, nil
	case err != nil:
		return true, fmt.Errorf("it ended early: %w", err)
	case reply.Get(fleetbus.Ended) == "":
		return false, nil
	case chans.Closed(h.ended): // The gateway may only know that its caller has left.
		why = wot.ErrEndedEarly
	default:
		why = errors.New("it ended early at its gateway: " + reply.Get(fleetbus.Ended))
	}
	return reply.Get(fleetbus.Cut) != "", why
}
