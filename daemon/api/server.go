// Package api serves the kernel over HTTP as a WoT Thing server, on TCP and on
// the Unix socket alike. It proves who calls and translates; it decides nothing.
package api

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"thingward/daemon/auth"
	"thingward/daemon/socket"
	"thingward/safety"
	"thingward/wot"
)

// Our own headers and media type.
const (
	HeaderAs          = "Thingward-As"
	HeaderConfig      = "Thingward-Config"
	HeaderHold        = "Thingward-Hold"
	HeaderOutcome     = "Thingward-Outcome"
	HeaderCorrelation = "Idempotency-Key"
	// Envelope, in Accept, asks for the whole result, reading or task where a
	// WoT client gets the bare value.
	Envelope = "application/vnd.thingward+json"
	// EventStream, in Accept, asks for server-sent events.
	EventStream = "text/event-stream"
	// StdioProtocol is what a connection is upgraded to for MCP's stdio framing.
	StdioProtocol = "mcp-stdio"
)

// MCP is the front end that is mounted at /mcp.
type MCP interface {
	ServeHTTP(w http.ResponseWriter, r *http.Request, caller string)
	ServeStream(ctx context.Context, caller string, conn io.ReadWriteCloser) error
}

// A Server is the HTTP handler.
type Server struct {
	// Operators, unless empty, is a Unix group whose members act as the caller owner.
	// Set it before serving.
	Operators string
	// Sessions returns the pass of a request that has [HeaderConsole], or nil and why.
	// TraceNote, unless nil, makes a call's note of its traceparent header.
	Sessions  func(*http.Request) (*auth.Pass, string)
	TraceNote func(traceparent string) string

	kernel     *safety.Kernel
	identities *auth.Registry
	mcp        MCP
	mux        *http.ServeMux
	polls      polls

	connections, streams, bodies tally
	// parties maps each counted connection to whom it counts against.
	parties sync.Map

	// open ends when the server closes, and with it every request that waits.
	open  context.Context
	close context.CancelFunc
	// mu orders a new upgraded connection against Close.
	mu       sync.Mutex
	upgraded sync.WaitGroup
}

// New returns the handler of a daemon that runs the file config. Its http.Server
// must have [ConnContext] and [Server.ConnState].
func New(kernel *safety.Kernel, identities *auth.Registry, mcp MCP, config string) *Server {
	s := &Server{kernel: kernel, identities: identities, mcp: mcp, mux: http.NewServeMux()}
	s.open, s.close = context.WithCancel(context.Background())
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		if r.Context().Value(peerKey{}) != nil {
			w.Header().Set(HeaderConfig, url.PathEscape(config))
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	for pattern, handle := range map[string]func(*request){
		"GET /things":                                 s.listThings,
		"GET /things/{thing}":                         s.describeThing,
		"GET /things/{thing}/properties":              s.readAll,
		"GET /things/{thing}/properties/{name}":       s.read,
		"PUT /things/{thing}/properties/{name}":       s.write,
		"GET /things/{thing}/properties/{name}/next":  func(q *request) { s.poll(q, wot.Property) },
		"GET /things/{thing}/actions":                 s.queryAll,
		"POST /things/{thing}/actions/{name}":         s.invoke,
		"POST /things/{thing}/actions/{name}/dry-run": s.dryRun,
		"GET /things/{thing}/actions/{name}/{id}":     s.query,
		"DELETE /things/{thing}/actions/{name}/{id}":  s.cancel,
		"GET /things/{thing}/events":                  func(q *request) { s.streamAll(q, wot.Event) },
		"GET /things/{thing}/events/{name}":           s.subscribe,
		"GET /things/{thing}/events/{name}/next":      func(q *request) { s.poll(q, wot.Event) },
		"/mcp":                                        s.serveMCP,
		"GET /mcp/stdio":                              s.serveStdio,
		"GET /tokens":                                 s.forOwner(s.listTokens),
		"POST /tokens/{who}":                          s.forOwner(s.issueToken),
		"DELETE /tokens/{who}":                        s.forOwner(s.revokeTokens),
		"/":                                           s.unrouted,
	} {
		s.mux.Handle(pattern, s.identified(handle))
	}
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Close ends the streams and upgraded connections, and waits for the latter,
// which an http.Server forgets.
func (s *Server) Close() {
	s.mu.Lock()
	s.close()
	s.mu.Unlock()
	s.polls.close()
	s.upgraded.Wait()
}

type peerKey struct{}

// ConnContext notes who is at the other end of a Unix socket.
func ConnContext(ctx context.Context, conn net.Conn) context.Context {
	if local, ok := conn.(*net.UnixConn); ok {
		if peer, err := socket.PeerOf(local); err == nil {
			return context.WithValue(ctx, peerKey{}, &peer)
		}
	}
	return ctx
}

// unrouted tells a wrong method from a wrong path, which the mux leaves to its last pattern.
func (s *Server) unrouted(q *request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: q.r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if allowed == nil {
		notFound(q)
		return
	}
	list := strings.Join(allowed, ", ")
	q.w.Header().Set("Allow", list)
	writeProblem(q.w, http.StatusMethodNotAllowed, safety.Result{Detail: "this path takes only " + list})
}

func notFound(q *request) {
	writeProblem(q.w, http.StatusNotFound, safety.Result{Detail: "nothing here answers that path; GET /things lists what does"})
}
