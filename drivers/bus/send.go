package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"thingward/wot"
	"thingward/wot/fleetbus"
)

// rosterPatience is how long a command waits for first news of its gateway.
const rosterPatience = 200 * time.Millisecond

type sender struct {
	*endpoint
	follows bool
}

func (s sender) Prepare(args any) (wot.Command, error) {
	if s.route.Op == wot.OpWrite {
		args = map[string]any{"value": args}
	}
	payload := wot.AppendJSON(nil, args)
	return func(ctx context.Context, order wot.Order) (wot.Reply, error) {
		h, holder := s.begin(order), ""
		if h != nil {
			holder = h.id
		}
		reply, err := s.send(ctx, order, holder, payload)
		if h != nil {
			s.finish(h, order, err == nil && reply.Get(fleetbus.Open) != "" || err != nil && !errors.Is(err, wot.ErrNotSent))
		}
		if err != nil {
			return wot.Reply{}, err
		}
		return s.judge(reply)
	}, nil
}

func (s sender) send(ctx context.Context, order wot.Order, holder string, payload []byte) (*fleetbus.Message, error) {
	v, err := s.voice(ctx, order.Caller, order.Stop, order.Stop)
	if err != nil {
		return nil, err
	}
	if !order.Stop {
		s.readClock(ctx, order.Caller)
	}
	wish := plainWish
	if s.follows && !order.Stop {
		wish = fleetbus.WillFollow
	}
	m, gone, err := s.request(ctx, v, s.route, wish, order.Stop)
	if err != nil {
		return nil, err
	}
	if m.Set(fleetbus.Holder, holder); order.Repeat && s.gateway != "" {
		m.Set(fleetbus.Renewal, "1")
	}
	// Stops and repeats are meant to act again, so only a long action goes by the call's id.
	if m.Payload = payload; wish == fleetbus.WillFollow {
		m.Correlation = order.ID[:]
	}
	answer, forget, err := v.Send(ctx, m)
	if err == nil {
		defer forget()
		var reply *fleetbus.Message
		if reply, err = v.Await(ctx, answer, gone); errors.Is(err, context.Canceled) {
			s.recall(order.Caller, m.Correlation)
			deadline, _ := ctx.Deadline()
			settle, cancel := context.WithTimeout(context.Background(), min(wot.Settle, time.Until(deadline)))
			defer cancel()
			reply, err = v.Await(settle, answer, gone)
		}
		return reply, err
	}
	if !errors.Is(err, wot.ErrNotSent) {
		s.recall(order.Caller, m.Correlation)
	}
	return nil, err
}

// readClock makes sure that we know the gateway's time well enough to give it a
// deadline, by asking after no call at all if need be.
func (s sender) readClock(ctx context.Context, caller string) {
	if s.gateway == "" {
		return
	}
	sign := s.binding.roster.find(s.gateway)
	if sign.gone == nil {
		sign = s.binding.roster.await(ctx, s.gateway, rosterPatience)
	}
	if deadline, _ := ctx.Deadline(); sign.rough && time.Until(deadline) < 2*fleetbus.Heartbeat {
		ctx, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
		_, _ = s.control(ctx, caller, fleetbus.Follow, nil) // Without it the deadline only comes early.
	}
}

// recall withdraws a request that may be waiting for a person at the gateway.
func (s sender) recall(caller string, correlation []byte) {
	if s.gateway != "" {
		s.binding.background(func() {
			ctx, cancel := context.WithTimeout(context.Background(), wot.Settle)
			defer cancel()
			_, _ = s.control(ctx, caller, fleetbus.Cancel, correlation) // The request expires by itself too.
		})
	}
}

// A failure is the word of a gateway that a call was not done.
type failure string

func (f failure) Error() string      { return "at the gateway: " + string(f) }
func (failure) Is(target error) bool { return target == wot.ErrRejected }

// judge says what a reply means.
func (e *endpoint) judge(m *fleetbus.Message) (wot.Reply, error) {
	e.binding.roster.setClock(e.gateway, m)
	detail := m.Get(fleetbus.Detail)
	switch outcome := m.Get(fleetbus.Outcome); outcome {
	case "":
		return e.judgeForeign(m)
	case "refused":
		return wot.Reply{}, e.binding.Refusal(m.Get(fleetbus.Code), "at the gateway: "+detail, m.Duration(fleetbus.RetryAfter))
	case "failed":
		return wot.Reply{}, failure(detail)
	case "sent", "confirmed":
		output, _ := e.decode(m) // The outcome stands without it.
		return wot.Reply{Answered: outcome == "confirmed", Output: output, Running: m.Get(fleetbus.State) == string(wot.ActionRunning)}, nil
	}
	return wot.Reply{}, errors.New("at the gateway: " + strings.TrimPrefix(detail, "it may have run: "))
}

// judgeForeign reads thingagent's reply, which has only its shape to go by.
func (e *endpoint) judgeForeign(m *fleetbus.Message) (wot.Reply, error) {
	value, err := e.decode(m)
	if err != nil {
		return wot.Reply{}, err
	}
	object, _ := value.(map[string]any)
	text, _ := object["error"].(string)
	reason, _ := object["reason"].(string)
	status, _ := object["status"].(string)
	_, long := object["href"]
	code := map[string]string{"invalid input": "input", "authorization denied": "grant", "approval denied": "declined"}[text]
	switch {
	case object["denied"] == true || code != "":
		return wot.Reply{}, e.binding.Refusal(cmp.Or(code, "grant"), strings.TrimSpace("at the gateway: "+text+" "+reason), 0)
	case long && status == string(wot.ActionCompleted):
		return wot.Reply{Answered: true, Output: object["output"]}, nil
	case long && (status == string(wot.ActionFailed) || status == string(wot.ActionCancelled)):
		return wot.Reply{}, failure(strings.TrimSpace("the action " + status + " " + text))
	case long && status != "":
		return wot.Reply{}, errors.New("the gateway stopped waiting for the action, and cannot cancel it")
	case text != "" && e.form.Affordance.Data.At("error") == nil:
		return wot.Reply{}, errors.New("at the gateway: " + text)
	}
	return wot.Reply{Answered: true, Output: value}, nil
}

// decode gives a payload's value. thingagent leaves strings unquoted.
func (e *endpoint) decode(m *fleetbus.Message) (any, error) {
	if m.TooLarge {
		return nil, fmt.Errorf("the payload is over the limit of %d MiB", wot.MaxPayload>>20)
	}
	if problem := m.Get(fleetbus.Invalid); problem != "" {
		return nil, errors.New("at the gateway: " + problem)
	}
	value, err := wot.ParseJSON(m.Payload)
	object, _ := value.(map[string]any)
	data := e.form.Affordance.Data
	isText := err != nil || data != nil && data.Type == "string" && object["error"] == nil && object["status"] == nil
	if isText && m.Get(fleetbus.Peer) == "" {
		value, err = string(m.Payload), nil
	}
	return value, err
}

// A tracker serves a long action of a Thingward gateway.
type tracker struct{ sender }

var _ wot.Tracker = tracker{}

func (tracker) Long() bool { return true }

// Prepare makes the caller's name the handle, since it takes that identity to follow.
func (t tracker) Prepare(args any) (wot.Command, error) {
	command, err := t.sender.Prepare(args)
	return func(ctx context.Context, order wot.Order) (wot.Reply, error) {
		reply, err := command(ctx, order)
		if reply.Running {
			reply.Handle = order.Caller
		}
		return reply, err
	}, err
}

// Follow keeps asking, which also tells the gateway that the caller is still there.
func (t tracker) Follow(ctx context.Context, id wot.CallID, caller string, progress func(any)) (wot.Ending, error) {
	var backoff wot.Backoff
	for {
		poll, cancel := context.WithTimeout(ctx, 2*fleetbus.Heartbeat)
		reply, err := t.control(poll, caller, fleetbus.Follow, id[:])
		if cancel(); reply == nil && backoff.Wait(ctx, nil) {
			continue
		}
		if err != nil {
			return wot.Ending{}, err
		}
		backoff.Reset()
		value, _ := t.decode(reply) // The state stands without it.
		if state := wot.ActionState(reply.Get(fleetbus.State)); state != wot.ActionRunning {
			return wot.Ending{State: cmp.Or(state, wot.ActionUnknown), Output: value, Detail: reply.Get(fleetbus.Detail)}, nil
		}
		if value != nil {
			progress(value)
		}
	}
}

// Cancel has no caller if the call's outcome is unknown, and goes out in a stand-in's
// name. The call's id, which only we and the gateway know, then shows the right to cancel.
func (t tracker) Cancel(ctx context.Context, id wot.CallID, caller string) error {
	_, err := t.control(ctx, caller, fleetbus.Cancel, id[:])
	if errors.Is(err, fleetbus.ErrForbidden) {
		return fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	}
	return err
}
