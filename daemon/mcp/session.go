package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"thingward/safety"
	"thingward/safety/tools"
)

// Limits for each caller.
const (
	maxRequests = 256 // at once; thingward__release has as many more, and a stop is always served
	maxSessions = 64  // over HTTP; a further one replaces the least used
	sessionIdle = time.Hour
)

var errCancelled = errors.New("the client cancelled the request")

// A session is one stream, one HTTP session, or one sessionless HTTP request.
type session struct {
	server *Server
	caller *caller
	key    string // its Mcp-Session-Id
	// connection is the kernel's name for a stream. An HTTP client holds none, so
	// the end of its session stops nothing.
	connection string
	ctx        context.Context
	end        context.CancelFunc
	// feed carries notifications under the revisions that have sessions.
	feed    *feed
	repeats repeats
	// hasForms is set if the client said in its handshake that it can show a dialog.
	hasForms atomic.Bool

	mu       sync.Mutex
	running  map[*request]bool
	lastUsed time.Time
	expiry   *time.Timer
	listener *request // the HTTP stream that is reading feed
}

// A request is a message that is owed an answer.
type request struct {
	*message
	*session
	ctx    context.Context
	cancel context.CancelCauseFunc
	// notify sends a message ahead of the answer.
	notify func([]byte)
	// idempotencyKey and traceHeader are the HTTP headers Idempotency-Key and Traceparent.
	idempotencyKey, traceHeader string
	// inputRequired, unless nil, is a dialog to answer with in place of the outcome.
	inputRequired []byte
}

func (s *Server) newSession(ctx context.Context, c *caller) *session {
	ctx, end := context.WithCancel(ctx)
	return &session{server: s, caller: c, ctx: ctx, end: end, running: map[*request]bool{}}
}

// admit makes a message one of the session's running requests, until finish.
func (s *session) admit(m *message, notify func([]byte)) (*request, *rpcError) {
	limit := int32(maxRequests)
	if m.halts() {
		limit *= 2
	}
	r := &request{message: m, session: s, notify: notify}
	if s.caller.requests.Add(1) > limit && !m.calls(tools.Stop) {
		s.caller.requests.Add(-1)
		err := errorf(codeBusy, "nothing was done: %d of your requests are still being served; wait for their answers", maxRequests)
		if m.method == methodCall {
			r.refuse(safety.CodeRate, err.message)
		}
		return nil, err
	}
	r.ctx, r.cancel = context.WithCancelCause(s.ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[r] = true
	return r, nil
}

func (r *request) finish() {
	r.cancel(nil)
	r.caller.requests.Add(-1)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.running, r)
	r.lastUsed = time.Now()
}

// receive takes a message that needs no answer: a notification, or a response.
func (s *session) receive(m *message) {
	if m.method == "" {
		s.receiveResponse(m)
	}
	if m.method != "notifications/cancelled" || m.requestID == nil {
		return
	}
	key := idKey(m.requestID)
	s.mu.Lock()
	defer s.mu.Unlock()
	for r := range s.running {
		if idKey(r.id) == key {
			r.cancel(errCancelled)
		}
	}
}

// idle is how long the session has had nothing to do.
func (s *session) idle() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.running) > 0 {
		return 0
	}
	return time.Since(s.lastUsed)
}

// openSession begins an HTTP session.
func (s *Server) openSession(c *caller) *session {
	opened := s.newSession(s.ctx, c)
	opened.key, opened.lastUsed, opened.feed = rand.Text(), time.Now(), s.newFeed(c, nil)
	var surplus *session
	s.mu.Lock()
	if s.ctx.Err() != nil {
		surplus = opened
	} else if len(c.sessions) >= maxSessions {
		for _, other := range c.sessions {
			if surplus == nil || other.idle() > surplus.idle() {
				surplus = other
			}
		}
		delete(c.sessions, surplus.key)
	}
	c.sessions[opened.key] = opened
	opened.expiry = time.AfterFunc(sessionIdle, func() { s.expire(opened) })
	s.mu.Unlock()
	if surplus != nil {
		s.log.Warn("ended an MCP session to make room for a new one", "caller", c.name)
		s.forget(surplus)
	}
	return opened
}

// findSession looks only among the caller's own, so another's id is of no use.
func (s *Server) findSession(c *caller, id string) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return c.sessions[id]
}

func (s *Server) expire(session *session) {
	s.mu.Lock()
	left := sessionIdle - session.idle()
	if left > 0 && session.ctx.Err() == nil {
		session.expiry.Reset(left)
	}
	s.mu.Unlock()
	if left <= 0 {
		s.forget(session)
	}
}

func (s *Server) forget(session *session) {
	s.mu.Lock()
	delete(session.caller.sessions, session.key)
	session.end()
	session.expiry.Stop()
	s.mu.Unlock()
	session.feed.close()
}
