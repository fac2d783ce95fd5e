package bus

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"thingward/wot"
	"thingward/wot/chans"
	"thingward/wot/fleetbus"
)

// A lease is the gateway's answer about one that it has renewed.
type lease struct {
	Target string  `json:"target"`
	Left   float64 `json:"left"`
}

// renew returns no leases and no error if the gateway says that there are none.
func (h *holding) renew(ctx context.Context, target string) ([]lease, error) {
	args := map[string]any{}
	if target != "" {
		args["target"] = target
	}
	reply, err := h.ask(ctx, fleetbus.Keepalive, wot.AppendJSON(nil, args))
	if reply == nil {
		return nil, err
	}
	var output struct{ Leases []lease }
	_ = json.Unmarshal(reply.Payload, &output) // A refusal has none.
	return output.Leases, nil
}

// A hold is a call whose lease at the gateway we renew.
type hold struct {
	id wot.CallID
	// replaced is closed by the holder's next call of that target.
	replaced chan struct{}
}

func (h *holding) holdLocked(id wot.CallID, target string) (replaced <-chan struct{}) {
	if h.holds[target] == nil || h.holds[target].id != id {
		h.holds[target] = &hold{id, make(chan struct{})}
	}
	return h.holds[target].replaced
}

// keepRenewing renews the gateway's lease for as long as a call is held here and has
// one. It reports whether it ever had.
func (h *holding) keepRenewing(ctx context.Context, target string, replaced, stopping <-chan struct{}) (leased bool) {
	const shortestPause = 20 * time.Millisecond
	for {
		leases, err := h.renew(ctx, target)
		pause := shortestPause
		if len(leases) > 0 && leases[0].Left > 0 {
			leased, pause = true, max(pause, time.Duration(min(leases[0].Left/3, time.Hour.Seconds())*float64(time.Second)))
		} else if err == nil || errors.Is(err, fleetbus.ErrForbidden) {
			return leased
		}
		select {
		case <-time.After(pause):
			continue
		case <-replaced:
		case <-stopping:
		case <-h.ended:
		case <-ctx.Done():
		}
		return leased
	}
}

// Hold serves a held call whose stop only the gateway knows. If this host dies meanwhile,
// the gateway's lease lapses as it would for any other call.
func (b *Binding) Hold(ctx context.Context, order wot.Order, a *wot.Affordance) (stopped bool, err error) {
	target := a.Target()
	b.mu.Lock()
	h := b.holdings[holder{order.Caller, order.Session, a.Forms[0].Text(fleetbus.TermGateway)}]
	if h == nil || !slices.Contains(h.targets, target) {
		b.mu.Unlock()
		return false, nil
	}
	replaced := h.holdLocked(order.ID, target)
	b.mu.Unlock()
	if leased := h.keepRenewing(ctx, target, replaced, nil); leased && chans.Closed(replaced) {
		return false, nil
	} else if !leased {
		chans.Await(ctx, h.ended)
	}
	if _, err = h.ask(context.Background(), fleetbus.Cancel, nil, fleetbus.Property{Key: fleetbus.Held, Value: target}); err != nil && !errors.Is(err, fleetbus.ErrForbidden) {
		b.endWhere(func(other *holding) bool { return other == h }) // Our heartbeat would keep it open.
	}
	return true, err
}

// Renew passes a caller's keepalive on to its gateways, and lists the leases that they renewed.
func (b *Binding) Renew(ctx context.Context, caller, session, target string) (renewed []any) {
	var asking sync.WaitGroup
	b.mu.Lock()
	for _, h := range b.holdings {
		if h.caller == caller && h.session == session && h.attended && (target == "" || slices.Contains(h.targets, target)) {
			asking.Go(func() {
				leases, _ := h.renew(ctx, target) // One that is not listed was not renewed.
				b.mu.Lock()
				defer b.mu.Unlock()
				for _, l := range leases {
					renewed = append(renewed, map[string]any{"target": l.Target, "left": l.Left})
				}
			})
		}
	}
	b.mu.Unlock()
	asking.Wait()
	return renewed
}
