package mcp

import (
	"context"
	"hash/maphash"
	"sync"

	"thingward/safety"
	"thingward/safety/tools"
)

// How far back a session recognises a repeated request id.
const (
	keptResults = 128
	keptAnswer  = 48 << 10 // bytes, of each, in which the output stands twice
	keptIDs     = 16384    // at least, and at most twice that
)

// repeats keeps a request id from acting twice. It lives in memory, as the session
// does, so unlike a correlation id it costs no sync.
type repeats struct {
	mu           sync.Mutex
	calls        map[string]*firstCall // running, and recently ended
	ended        []string              // a ring of keys into calls
	next         int
	newer, older map[uint64]struct{} // hashes of the ids that calls has let go
}

type firstCall struct {
	params uint64
	done   chan struct{}
	result safety.Result
}

var seed = maphash.MakeSeed()

// invokeOnce makes the call, unless the request is a repeat. A sessionless revision lets a
// client reuse an id that has been answered, so there only a running one counts.
func (r *request) invokeOnce(t *tools.Tool) []byte {
	key := idKey(r.id)
	mine := &firstCall{params: maphash.String(seed, r.name) ^ maphash.Bytes(seed, r.arguments)*31, done: make(chan struct{})}
	switch first := r.repeats.claim(key, mine); {
	case first == nil:
		return callResult(t, r.refuse(safety.CodeInput, "this request id was used before, and its outcome is no longer kept; nothing was done now"))
	case first.params != mine.params:
		return callResult(t, r.refuse(safety.CodeInput, "this request id was already used for a different call; give each request a new id"))
	case first != mine:
		return callResult(t, first.await(r.ctx))
	}
	mine.result = r.invoke(t)
	answer := callResult(t, mine.result)
	if len(answer) > keptAnswer && mine.result.Output != nil {
		mine.result.Output, mine.result.Detail = nil, "the output was too large to keep for a repeat"
	}
	close(mine.done)
	r.repeats.release(key, !r.sessionless())
	return answer
}

func (f *firstCall) await(ctx context.Context) safety.Result {
	select {
	case <-f.done:
		result := f.result
		result.Repeated = true
		return result
	case <-ctx.Done():
		return safety.Result{Outcome: safety.Unknown, Repeated: true, Detail: "the first call with this request id has not ended"}
	}
}

// claim returns the first call with this id, or nil if that is long past.
func (p *repeats) claim(key string, call *firstCall) *firstCall {
	hash := maphash.String(seed, key)
	p.mu.Lock()
	defer p.mu.Unlock()
	if first := p.calls[key]; first != nil {
		return first
	}
	_, newer := p.newer[hash]
	if _, older := p.older[hash]; newer || older {
		return nil
	}
	if p.calls == nil {
		p.calls = map[string]*firstCall{}
	}
	p.calls[key] = call
	return call
}

func (p *repeats) release(key string, remember bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !remember {
		delete(p.calls, key)
		return
	}
	if p.ended == nil {
		p.ended, p.newer, p.older = make([]string, keptResults), map[uint64]struct{}{}, map[uint64]struct{}{}
	}
	if oldest := p.ended[p.next]; oldest != "" {
		if len(p.newer) == keptIDs {
			p.older, p.newer = p.newer, p.older
			clear(p.newer)
		}
		p.newer[maphash.String(seed, oldest)] = struct{}{}
		delete(p.calls, oldest)
	}
	p.ended[p.next], p.next = key, (p.next+1)%keptResults
}
