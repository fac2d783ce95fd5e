package mcp

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	headerSession  = "Mcp-Session-Id"
	headerRevision = "Mcp-Protocol-Version"
	// writeTimeout is how long a client may take to read one message.
	writeTimeout = 30 * time.Second
)

// ServeHTTP serves the streamable HTTP transport to a caller whose identity is proved.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request, caller string) {
	x := &exchange{server: s, w: w, r: r}
	if !trustedOrigin(r) {
		x.reject(http.StatusForbidden, errorf(codeInvalidRequest, "a web page of another site may not use this server"))
		return
	}
	// The body is read first, so that Close never waits for a slow client.
	if r.Method == http.MethodPost && !x.readMessage(caller) {
		return
	}
	var ok bool
	if x.caller, ok = s.enter(caller); !ok {
		x.reject(http.StatusServiceUnavailable, errorf(codeBusy, "%v", errClosed))
		return
	}
	defer s.serving.Done()
	if err := x.checkHeaders(); err != nil {
		x.reject(http.StatusBadRequest, err)
		return
	}
	switch {
	case r.Method == http.MethodPost:
		x.post()
	case r.Method == http.MethodGet && r.Header.Get(headerSession) != "":
		x.listen()
	case r.Method == http.MethodDelete && r.Header.Get(headerSession) != "":
		if session := x.session(); session != nil {
			s.forget(session)
			w.WriteHeader(http.StatusNoContent)
		}
	default:
		w.Header().Set("Allow", "GET, POST, DELETE")
		x.reject(http.StatusMethodNotAllowed, errorf(codeInvalidRequest, "POST a JSON-RPC message; GET and DELETE need a session"))
	}
}

// trustedOrigin refuses other sites' pages. Without TLS a page whose name was
// rebound to this address would look like our own, so only loopback counts there.
func trustedOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if origin == "" {
		return true
	}
	page, err := url.Parse(origin)
	if err != nil {
		return false
	}
	address, _ := netip.ParseAddr(page.Hostname())
	return page.Hostname() == "localhost" || address.IsLoopback() || r.TLS != nil && page.Host == r.Host
}

// An exchange is one HTTP request and its reply: plain JSON, unless something has
// to be said before the answer.
type exchange struct {
	server    *Server
	caller    *caller
	w         http.ResponseWriter
	r         *http.Request
	message   *message
	streaming bool
	// notifying orders a dialog against progress.
	notifying sync.Mutex
}

func (x *exchange) readMessage(caller string) bool {
	if kind := x.r.Header.Get("Content-Type"); kind != "application/json" {
		if kind, _, _ = mime.ParseMediaType(kind); kind != "application/json" {
			x.reject(http.StatusUnsupportedMediaType, errorf(codeInvalidRequest, "Content-Type must be application/json"))
			return false
		}
	}
	body, err := io.ReadAll(http.MaxBytesReader(x.w, x.r.Body, maxMessage))
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		x.reject(http.StatusRequestEntityTooLarge, x.server.refuseTooLong(caller))
		return false
	}
	if err != nil {
		x.reject(http.StatusBadRequest, errorf(codeParse, "the message was cut short"))
		return false
	}
	var problem *rpcError
	if x.message, problem = parseMessage(body); problem != nil {
		x.reject(http.StatusBadRequest, problem)
	}
	return problem == nil
}

// checkHeaders makes sure that a proxy that reads only headers was told the truth.
func (x *exchange) checkHeaders() *rpcError {
	m, revision := x.message, x.r.Header.Get(headerRevision)
	if m == nil || m.id == nil || (!m.sessionless() && revision < sessionlessRevision) {
		if revision == "" {
			return nil
		}
		return checkRevision(revision)
	}
	if m.revision == "" {
		return cmp.Or(checkRevision(revision), errorf(codeInvalidParams, "_meta needs %q", metaRevision))
	}
	name := map[string]string{methodCall: m.name, methodRead: m.uri}[m.method]
	for _, want := range [][2]string{{headerRevision, m.revision}, {"Mcp-Method", m.method}, {"Mcp-Name", name}} {
		if want[1] != "" && headerText(x.r.Header.Get(want[0])) != want[1] {
			return errorf(codeHeaderMismatch, "the %s header must be %.100q, as in the body", want[0], want[1])
		}
	}
	return nil
}

// headerText undoes the encoding that MCP gives text that a header cannot hold.
func headerText(value string) string {
	if encoded, ok := strings.CutPrefix(value, "=?base64?"); ok && strings.HasSuffix(encoded, "?=") {
		if text, err := base64.StdEncoding.DecodeString(strings.TrimSuffix(encoded, "?=")); err == nil {
			return string(text)
		}
	}
	return value
}

// session returns the session that the request names, or rejects the request.
func (x *exchange) session() *session {
	key := x.r.Header.Get(headerSession)
	session := x.server.findSession(x.caller, key)
	if key == "" {
		x.reject(http.StatusBadRequest, errorf(codeInvalidRequest, "the %s header is missing; initialize first", headerSession))
	} else if session == nil {
		x.reject(http.StatusNotFound, errorf(codeInvalidRequest, "the session has ended; initialize again"))
	}
	return session
}

func (x *exchange) post() {
	m := x.message
	var session *session
	switch {
	case m.id == nil && x.r.Header.Get(headerSession) == "":
	case m.id != nil && (m.sessionless() || m.halts()): // A halt needs no session, which may have expired.
		session = x.server.newSession(x.server.ctx, x.caller)
		defer session.end()
	case m.id != nil && m.method == methodInitialize:
		session = x.server.openSession(x.caller)
		x.w.Header().Set(headerSession, session.key)
	default:
		if session = x.session(); session == nil {
			return
		}
	}
	if m.id == nil {
		if session != nil {
			session.receive(m)
		}
		x.w.WriteHeader(http.StatusAccepted)
		return
	}
	x.serve(session, m, func(r *request) {
		r.idempotencyKey, r.traceHeader = x.r.Header.Get("Idempotency-Key"), x.r.Header.Get("Traceparent")
		answer, err := r.answer()
		x.reply(statusOf(m, err), answer)
	})
}

// serve runs a request that ends when the client hangs up.
func (x *exchange) serve(session *session, m *message, run func(*request)) {
	r, err := session.admit(m, x.notify)
	if err != nil {
		x.reject(http.StatusTooManyRequests, err)
		return
	}
	defer r.finish()
	defer context.AfterFunc(x.r.Context(), func() { r.cancel(nil) })()
	run(r)
}

// statusOf is 200 for an error under a session, where 404 would mean that it has ended.
func statusOf(m *message, err *rpcError) int {
	switch {
	case err == nil || !m.sessionless() || err.code == codeInternal:
		return http.StatusOK
	case err.code == codeNoMethod:
		return http.StatusNotFound
	}
	return http.StatusBadRequest
}

// listen streams a session's notifications. A new stream takes over from the last,
// whose client may have vanished.
func (x *exchange) listen() {
	session := x.session()
	if session == nil {
		return
	}
	x.serve(session, &message{}, func(r *request) {
		session.mu.Lock()
		if session.listener != nil {
			session.listener.cancel(nil)
		}
		session.listener = r
		session.mu.Unlock()
		x.notify(nil)
		session.feed.deliver(r.ctx, x.notify)
	})
}

func (x *exchange) reject(status int, err *rpcError) {
	var id []byte
	if x.message != nil {
		id = x.message.id
	}
	x.reply(status, err.response(id))
}

func (x *exchange) reply(status int, message []byte) {
	if x.streaming {
		x.notify(message)
		return
	}
	x.w.Header().Set("Content-Type", "application/json")
	x.w.Header().Set("Content-Length", strconv.Itoa(len(message)))
	x.w.WriteHeader(status)
	x.write(message)
}

// notify sends one server-sent event, or a comment for nil.
func (x *exchange) notify(message []byte) {
	x.notifying.Lock()
	defer x.notifying.Unlock()
	if !x.streaming {
		x.streaming = true
		x.w.Header().Set("Content-Type", "text/event-stream")
		x.w.Header().Set("Cache-Control", "no-store")
		x.w.Header().Set("X-Accel-Buffering", "no")
	}
	if message == nil {
		x.write([]byte(":\n\n"))
	} else {
		x.write([]byte("event: message\ndata: "), message, []byte("\n\n"))
	}
}

// write ignores errors: net/http then ends the request's context.
func (x *exchange) write(parts ...[]byte) {
	control := http.NewResponseController(x.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout))
	for _, part := range parts {
		_, _ = x.w.Write(part)
	}
	if x.streaming {
		_ = control.Flush()
		_ = control.SetWriteDeadline(time.Time{})
	}
}
