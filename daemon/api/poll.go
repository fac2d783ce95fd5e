package api

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/chans"
)

// linger is how long a subscription outlives its last poll, and so the longest
// that a delivery waits for the next one to begin.
const linger = 5 * time.Second

// polls serves long polling, which is the only way that node-wot subscribes
// with a token: its SSE client sends none. One subscription for each caller and
// target spans the gaps between polls, so that nothing is lost in them.
type polls struct {
	mu    sync.Mutex
	boxes map[pollKey]*mailbox
}

type pollKey struct {
	caller, target string
	kind           wot.Kind
}

type mailbox struct {
	subscription *safety.Subscription
	// polls and expiry belong to the lock of polls.
	polls  int
	expiry *time.Timer

	mu      sync.Mutex
	waiters map[chan safety.Reading]bool
	backlog *queue
}

func (s *Server) poll(q *request, kind wot.Kind) {
	release := s.admitStream(q)
	if release == nil {
		return
	}
	defer release()
	box, leave, fault := s.polls.enter(s.kernel, q.call(), kind)
	if fault != nil {
		writeFault(q.w, fault)
		return
	}
	defer leave()
	if q.r.Method == http.MethodHead {
		return
	}
	next, dropped, forget := box.next()
	defer forget()
	select {
	case reading := <-next:
		if dropped > 0 {
			q.w.Header().Set("Thingward-Dropped", strconv.Itoa(dropped))
		}
		q.writeReading(reading)
		return
	case <-box.subscription.Done():
	case <-q.ctx.Done():
	}
	writeFault(q.w, &safety.Fault{Outcome: safety.Refused, Code: safety.CodeGrant, Detail: "the subscription has ended: its grant has gone, or the daemon is shutting down"})
}

func (p *polls) enter(kernel *safety.Kernel, call safety.Call, kind wot.Kind) (box *mailbox, leave func(), fault *safety.Fault) {
	key := pollKey{call.Caller, call.Target, kind}
	p.mu.Lock()
	defer p.mu.Unlock()
	if box = p.boxes[key]; box == nil || chans.Closed(box.subscription.Done()) {
		box = &mailbox{waiters: map[chan safety.Reading]bool{}, backlog: newQueue()}
		box.subscription, fault = kernel.Watch(call, kind, func(reading safety.Reading) {
			if usable(kind, reading) {
				box.deliver(reading)
			}
		})
		if fault != nil {
			return nil, nil, fault
		}
		if p.boxes == nil {
			p.boxes = map[pollKey]*mailbox{}
		}
		box.expiry = time.AfterFunc(linger, func() { p.expire(key, box) })
		p.boxes[key] = box
	}
	box.polls++
	return box, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		box.polls--
		box.expiry.Reset(linger)
	}, nil
}

func (p *polls) expire(key pollKey, box *mailbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if box.polls == 0 && p.boxes[key] == box {
		delete(p.boxes, key)
		box.subscription.Close()
	}
}

func (p *polls) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, box := range p.boxes {
		box.expiry.Stop()
		box.subscription.Close()
	}
	clear(p.boxes)
}

// deliver answers every poll that waits, or else keeps the reading for the next.
func (m *mailbox) deliver(reading safety.Reading) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.waiters) == 0 {
		m.backlog.put("", reading)
	}
	for waiter := range m.waiters {
		waiter <- reading
	}
	clear(m.waiters)
}

func (m *mailbox) next() (next chan safety.Reading, dropped int, forget func()) {
	next = make(chan safety.Reading, 1)
	m.mu.Lock()
	defer m.mu.Unlock()
	d, dropped, ok := m.backlog.take()
	if ok {
		d.reading.Age = max(d.reading.Age, time.Since(d.reading.Received).Seconds())
		next <- d.reading
	} else {
		m.waiters[next] = true
	}
	return next, dropped, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.waiters, next)
	}
}
