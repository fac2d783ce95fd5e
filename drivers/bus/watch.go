package bus

import (
	"context"
	"errors"
	"sync"
	"time"

	"thingward/wot"
	"thingward/wot/fleetbus"
)

// subscribeLimit bounds the wait for a gateway to agree to a stream.
const subscribeLimit = 10 * time.Second

func (e *endpoint) message(m *fleetbus.Message) wot.Message {
	return wot.Message{
		At: m.At.Add(-m.Duration(fleetbus.Age)), Replayed: m.Retain || m.Delayed || m.Get(fleetbus.Replayed) != "",
		Decode: func() (any, error) { return e.decode(m) }, Correlation: string(m.Correlation),
	}
}

func (e *endpoint) ask(ctx context.Context, v voice, wish string, payload []byte) (*fleetbus.Message, error) {
	m, gone, err := e.request(ctx, v, e.route, wish, false)
	if err != nil {
		return nil, err
	}
	m.Payload = payload
	reply, err := v.Ask(ctx, m, gone)
	if err == nil {
		_, err = e.judge(reply)
	}
	return reply, err
}

type reader struct{ *endpoint }

func (r reader) Read(ctx context.Context, variables map[string]any) (wot.Message, error) {
	var payload []byte
	if _, writes := variables["value"]; writes && !r.guarded {
		return wot.Message{}, errors.New(`a gateway with no guard would take the variable "value" for a write`)
	} else if len(variables) > 0 {
		payload = wot.AppendJSON(nil, variables)
	}
	v, err := r.voice(ctx, r.binding.Reader(ctx), true, false)
	if err != nil {
		return wot.Message{}, err
	}
	reply, err := r.ask(ctx, v, plainWish, payload)
	if err != nil {
		return wot.Message{}, err
	}
	reply.Correlation = nil // It is ours, not the device's.
	return r.message(reply), nil
}

type watcher struct{ *endpoint }

// Watch subscribes, and asks for the stream where the gateway wants that.
func (w watcher) Watch(ctx context.Context, sink wot.Sink) error {
	v, err := w.voice(ctx, "", true, false)
	if err != nil {
		return err
	}
	var gone <-chan struct{}
	if w.gateway != "" {
		sign := w.binding.roster.await(ctx, w.gateway, rosterPatience)
		if gone = sign.gone; sign.down || gone == nil {
			return fleetbus.ErrGone
		}
	}
	watching, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	if w.gateway == "" { // thingagent's gateway shows that it has started again only by its TD.
		cancel, err := v.Subscribe(ctx, fleetbus.TDTopic(v.prefix, w.route.Thing), 0, func(m *fleetbus.Message) {
			if !m.Retain {
				lose(errors.New("the gateway has started again"))
			}
		})
		if err != nil {
			return err
		}
		defer cancel()
	}
	s := &stream{watcher: w, sink: sink, lose: lose}
	cancel, err := s.open(ctx, v)
	if err != nil {
		return err
	}
	defer cancel()
	select {
	case <-watching.Done():
		if ctx.Err() != nil && w.guarded && w.gateway != "" {
			w.unsubscribe(v)
		}
		return context.Cause(watching)
	case <-gone:
		return fleetbus.ErrGone
	case <-v.Done():
		return v.Err()
	}
}

func (w watcher) unsubscribe(v voice) {
	w.binding.background(func() {
		ctx, cancel := context.WithTimeout(w.binding.life, wot.Settle)
		defer cancel()
		_, _ = w.ask(ctx, v, fleetbus.Unsubscribe, []byte("{}")) // At worst it runs until the token expires.
	})
}

// A stream passes one subscription's messages to the kernel.
type stream struct {
	watcher
	sink wot.Sink
	lose context.CancelCauseFunc

	mu sync.Mutex
	up bool
}

func (s *stream) open(ctx context.Context, v voice) (cancel func(), err error) {
	ctx, release := context.WithTimeout(ctx, subscribeLimit)
	defer release()
	route := s.route
	topic := route.Topic(v.prefix)
	if route.User = v.Login.User; s.guarded {
		topic = route.Topic(v.prefix) + fleetbus.StreamSuffix
	}
	if cancel, err = v.Subscribe(ctx, topic, 1, s.hear); err != nil {
		return nil, err
	}
	if s.guarded {
		if _, err = s.ask(ctx, v, plainWish, []byte("{}")); err != nil {
			cancel()
			return nil, err
		}
	}
	if !s.guarded || s.gateway == "" { // Otherwise the gateway says when its own source is up.
		s.mu.Lock()
		defer s.mu.Unlock()
		s.riseLocked()
	}
	return cancel, nil
}

func (s *stream) riseLocked() {
	if !s.up {
		s.up = true
		s.sink.Up()
	}
}

func (s *stream) hear(m *fleetbus.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch source := m.Get(fleetbus.Source); {
	case source == "":
		s.riseLocked()
		s.sink.Deliver(s.message(m))
	case source == fleetbus.SourceUp:
		s.riseLocked()
	case source == fleetbus.SourceEnded || s.up:
		s.lose(errors.New("the gateway says that the stream is " + source))
	}
}
