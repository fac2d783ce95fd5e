package mcp

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"thingward/safety"
	"thingward/wot/chans"
)

const (
	// noticeGap keeps a fast sensor from flooding a client, which reads the latest value anyway.
	noticeGap = 100 * time.Millisecond
	// keepAliveEvery keeps proxies from closing a quiet stream, and finds a dead one.
	keepAliveEvery = 25 * time.Second
)

// A feed holds the notifications that a client has yet to get. They say only that
// something changed, so each waits at most once and none is ever dropped.
type feed struct {
	server *Server
	caller *caller
	listen []byte // the id of the sessionless request that it answers, or nil
	ready  chan struct{}

	// comparing is held while the caller's catalog is looked at.
	comparing                  sync.Mutex
	tools, resources           bool
	toolDigest, resourceDigest uint64

	mu      sync.Mutex
	pending map[string]bool
	watches map[string]*safety.Subscription // nil once closed
}

func (s *Server) newFeed(c *caller, listen []byte) *feed {
	f := &feed{
		server: s, caller: c, listen: listen, ready: make(chan struct{}, 1),
		pending: map[string]bool{}, watches: map[string]*safety.Subscription{},
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c.feeds[f] = true
	return f
}

func (f *feed) close() {
	f.server.mu.Lock()
	delete(f.caller.feeds, f)
	f.server.mu.Unlock()
	f.mu.Lock()
	watches := f.watches
	f.watches = nil
	f.mu.Unlock()
	for _, watch := range watches {
		watch.Close()
	}
}

// followLists has the feed tell of changes to the lists from now on.
func (f *feed) followLists(tools, resources bool) {
	f.comparing.Lock()
	defer f.comparing.Unlock()
	now := f.server.catalogOf(f.caller)
	f.tools, f.resources, f.toolDigest, f.resourceDigest = tools, resources, now.toolDigest, now.resourceDigest
}

func (f *feed) compare() {
	f.comparing.Lock()
	defer f.comparing.Unlock()
	now := f.server.catalogOf(f.caller)
	if f.tools && f.toolDigest != now.toolDigest {
		f.post(f.notice("notifications/tools/list_changed", object{}))
	}
	if f.resources && f.resourceDigest != now.resourceDigest {
		f.post(f.notice("notifications/resources/list_changed", object{}))
	}
	f.toolDigest, f.resourceDigest = now.toolDigest, now.resourceDigest
}

func (f *feed) notice(method string, params object) string {
	encoded := encode(params)
	if f.listen != nil {
		encoded = with(encoded, `"_meta"`, with(emptyResult, `"`+metaSubscription+`"`, f.listen))
	}
	return string(notification(method, encoded))
}

func (f *feed) post(notice string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending[notice] = true
	chans.Signal(f.ready)
}

// keep makes watch the feed's subscription to uri. Nil means none.
func (f *feed) keep(uri string, watch *safety.Subscription) {
	f.mu.Lock()
	ended := f.watches[uri]
	switch {
	case f.watches == nil:
		ended = watch
	case watch == nil:
		delete(f.watches, uri)
	default:
		f.watches[uri] = watch
	}
	f.mu.Unlock()
	if ended != nil {
		ended.Close()
	}
}

func (f *feed) unsubscribe(uri string) { f.keep(uri, nil) }

// deliver sends notifications until ctx ends, and nil when there has long been none.
func (f *feed) deliver(ctx context.Context, send func([]byte)) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(keepAliveEvery):
			send(nil)
		case <-f.ready:
			f.mu.Lock()
			notices := slices.Sorted(maps.Keys(f.pending))
			clear(f.pending)
			f.mu.Unlock()
			for _, notice := range notices {
				send([]byte(notice))
			}
			chans.Sleep(ctx, noticeGap)
		}
	}
}
