// Package mcp offers each caller's grants as Model Context Protocol tools and
// resources, over streamable HTTP and over a stream such as stdio. It translates;
// the kernel decides.
//
// It speaks JSON-RPC itself, and is tested with the official SDK's client. The
// SDK's server takes a fresh 32 KB buffer for each of the several times that it
// decodes a request, which no option or transport avoids; see BenchmarkToolCall.
package mcp

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"thingward/safety"
)

// via names this front end in the record.
const via = "mcp"

// A Server serves any number of callers.
type Server struct {
	// TraceNote, unless nil, makes a call's note of its traceparent. It is set before serving.
	TraceNote func(traceparent string) string

	kernel  *safety.Kernel
	info    object
	meta    []byte // what a sessionless result says of the server
	log     *slog.Logger
	dialogs *dialogs // nil without Elicit

	ctx     context.Context
	cancel  context.CancelFunc
	serving sync.WaitGroup

	mu      sync.Mutex
	callers map[string]*caller
}

// A caller is what the server keeps for one identity, over all its connections.
type caller struct {
	name     string
	requests atomic.Int32 // being served now
	unread   atomic.Int64 // bytes in its outboxes

	// Guarded by Server.mu.
	sessions map[string]*session // over HTTP
	feeds    map[*feed]bool

	building sync.Mutex
	catalog  *catalog
}

// New returns a server that reports the given version of Thingward.
func New(kernel *safety.Kernel, version string, log *slog.Logger) *Server {
	s := &Server{
		kernel: kernel, log: log, callers: map[string]*caller{},
		info: object{"name": "thingward", "title": "Thingward", "version": version},
	}
	s.meta = encode(object{metaServer: s.info})
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// enter admits one connection or HTTP request, unless the server has closed. It is
// to be followed by s.serving.Done.
func (s *Server) enter(name string) (*caller, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, false
	}
	if s.callers[name] == nil {
		s.callers[name] = &caller{name: name, sessions: map[string]*session{}, feeds: map[*feed]bool{}}
	}
	s.serving.Add(1)
	return s.callers[name], true
}

// catalogOf returns what the policy in force offers to a caller.
func (s *Server) catalogOf(c *caller) *catalog {
	c.building.Lock()
	defer c.building.Unlock()
	if policy := s.kernel.Policy(); c.catalog == nil || c.catalog.policy != policy {
		c.catalog = newCatalog(policy, c.name, s.log)
	}
	return c.catalog
}

// Reloaded tells those whose tools or resources the new policy has changed.
func (s *Server) Reloaded() {
	var feeds []*feed
	s.mu.Lock()
	callers := slices.Collect(maps.Values(s.callers))
	for _, c := range callers {
		feeds = slices.AppendSeq(feeds, maps.Keys(c.feeds))
	}
	s.mu.Unlock()
	for _, c := range callers { // Or each that has gone away would keep a whole old policy in memory.
		c.building.Lock()
		c.catalog = nil
		c.building.Unlock()
	}
	for _, f := range feeds {
		f.compare()
	}
}

// Close ends every connection, withdraws questions and ends holds, and waits for
// calls that have already left.
func (s *Server) Close() {
	var sessions []*session
	s.mu.Lock()
	s.cancel()
	for _, c := range s.callers {
		sessions = slices.AppendSeq(sessions, maps.Values(c.sessions))
	}
	s.mu.Unlock()
	for _, session := range sessions {
		s.forget(session)
	}
	s.serving.Wait()
}
