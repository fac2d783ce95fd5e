package fleet

import (
	"context"
	"sync/atomic"
	"time"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/fleetbus"
)

// streamQueue bounds the readings that wait for a slow broker.
const streamQueue = 256

// A stream carries one subscription to one topic.
type stream struct {
	conn  *connection
	topic string
	// asker made the latest request for it. The stream lasts while that one's token does.
	asker   atomic.Pointer[request]
	news    chan news
	up      atomic.Bool
	dropped atomic.Int64
	ctx     context.Context
	end     context.CancelFunc
}

// news is a reading or, if source is set, a change of their source.
type news struct {
	safety.Reading
	source string
}

func (r *request) subscribe() {
	topic := r.Message.Topic + fleetbus.StreamSuffix
	result := safety.Result{Outcome: safety.Confirmed, Output: object{"subscribed": true, "stream": topic}}
	if r.Get(fleetbus.Peer) == fleetbus.Unsubscribe {
		r.conn.mu.Lock()
		if s := r.conn.streams[topic]; s != nil {
			s.end()
		}
		r.conn.mu.Unlock()
		result.Output = object{"subscribed": false}
	} else if fault := r.conn.openStream(topic, r); fault != nil {
		result = fault.Result()
	}
	r.answer(result)
}

// claimStream returns a topic's stream, and whether it is new. A repeated request takes
// over the one that runs, so that nothing is missed or doubled, unless its token makes it
// another caller's: that one needs a grant of its own.
func (c *connection) claimStream(topic string, r *request) (s *stream, fresh bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s = c.streams[topic]; s != nil && s.asker.Load().call.Caller != r.call.Caller {
		s.end()
	}
	if s == nil || s.ctx.Err() != nil {
		s, fresh = &stream{conn: c, topic: topic, news: make(chan news, streamQueue)}, true
		s.ctx, s.end = context.WithCancel(c.ctx)
		c.streams[topic] = s
	}
	s.asker.Store(r)
	return s, fresh
}

func (s *stream) close() {
	s.end()
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.conn.streams[s.topic] == s {
		delete(s.conn.streams, s.topic)
	}
}

func (c *connection) openStream(topic string, r *request) *safety.Fault {
	s, fresh := c.claimStream(topic, r)
	if !fresh {
		s.link(s.up.Load())
		return nil
	}
	kind := wot.Event
	if r.Op == wot.OpObserve {
		kind = wot.Property
	}
	subscription, fault := c.kernel.Watch(r.call, kind, func(reading safety.Reading) { s.put(news{Reading: reading}) })
	if fault != nil {
		s.close()
		return fault
	}
	subscription.OnLink(s.link)
	c.work.Go(func() {
		s.run(subscription.Done())
		s.close()
		subscription.Close()
		s.send(news{source: fleetbus.SourceEnded})
	})
	return nil
}

func (s *stream) link(up bool) {
	if s.up.Store(up); up {
		s.put(news{source: fleetbus.SourceUp})
	} else {
		s.put(news{source: fleetbus.SourceDown})
	}
}

func (s *stream) put(n news) {
	select {
	case s.news <- n:
	default:
		s.dropped.Add(1)
	}
}

// run passes news on until the stream, the grant or the token ends.
func (s *stream) run(revoked <-chan struct{}) {
	for tick := time.Tick(fleetbus.Heartbeat); ; {
		select {
		case n := <-s.news:
			s.send(n)
		case <-tick:
			if !s.asker.Load().stillProved() {
				return
			}
		case <-revoked:
			return
		case <-s.ctx.Done():
			return
		}
		if dropped := s.dropped.Swap(0); dropped > 0 {
			s.conn.log.Warn("the broker is too slow for a stream", "topic", s.topic, "dropped", dropped)
			if s.asker.Load().peer { // It takes a stream that is up to miss nothing, and will ask again.
				return
			}
		}
	}
}

// send gives thingagent only what is live and sound, since it cannot be told otherwise.
func (s *stream) send(n news) {
	m, peer := &fleetbus.Message{Topic: s.topic}, s.asker.Load().peer
	if !peer && (!n.Live || !n.Valid) {
		return
	}
	if m.Set(fleetbus.Source, n.source); n.source == "" {
		encode(m, n.Value, peer)
		n.Age = max(n.Age, time.Since(n.Received).Seconds())
		if date(m, n.Reading); !n.Valid {
			m.Set(fleetbus.Invalid, n.Problem)
		}
		m.Correlation = []byte(n.Correlation)
	}
	s.conn.send(m)
}

// mirrorEvents serves a gateway with no guard, which pushes the events that
// [Anonymous] may see to open topics.
func (c *connection) mirrorEvents(f *face) {
	for _, view := range c.kernel.Policy().View(Anonymous) {
		for _, event := range view.Events {
			if route := (fleetbus.Route{Thing: view.Thing.Name, Key: busKey(event.Affordance), Op: wot.OpSubscribe}); f.tds[route.Thing] != nil {
				call := safety.Call{Caller: Anonymous, Via: Via, Target: event.Target()}
				_ = c.openStream(route.Topic(f.At.Prefix), &request{Message: &fleetbus.Message{}, Route: route, conn: c, call: call}) // The kernel records a refusal.
			}
		}
	}
}
