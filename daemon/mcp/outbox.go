package mcp

import (
	"errors"
	"io"
	"runtime"
	"sync"

	"thingward/wot/chans"
)

const (
	// maxUnread is how many bytes of answers a caller may leave unread, over all its streams.
	maxUnread = 64 << 20
	// smallBacklog is what a stream that is being read may have waiting, and keeps room for.
	smallBacklog = 64 << 10
)

var errUnread = errors.New("the MCP client has stopped reading its answers")

// An outbox holds a stream's messages until they are written, so that a client that
// does not read them can still stop.
type outbox struct {
	caller *caller
	ready  chan struct{}

	mu     sync.Mutex
	lines  []byte
	unread int64 // its share of the caller's: lines, and what is being written
}

// add reports false, and drops the message, if too much is unread.
func (o *outbox) add(message []byte) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.unread > smallBacklog && o.caller.unread.Load() > maxUnread {
		return false
	}
	o.lines = append(append(o.lines, message...), '\n')
	o.countLocked(int64(len(message)) + 1)
	chans.Signal(o.ready)
	return true
}

func (o *outbox) countLocked(bytes int64) {
	o.unread += bytes
	o.caller.unread.Add(bytes)
}

// writeTo sends what is added, for the last time once finished is closed.
func (o *outbox) writeTo(w io.Writer, finished <-chan struct{}) error {
	var lines []byte
	for last := false; !last; {
		select {
		case <-o.ready:
		case <-finished:
			last = true
		}
		if o.caller.requests.Load() > 0 {
			runtime.Gosched() // Answers that are nearly ready then share this write.
		}
		o.mu.Lock()
		lines, o.lines = o.lines, lines[:0]
		o.mu.Unlock()
		if len(lines) == 0 {
			continue
		}
		if _, err := w.Write(lines); err != nil {
			return err
		}
		o.mu.Lock()
		o.countLocked(-int64(len(lines)))
		o.mu.Unlock()
		if cap(lines) > smallBacklog {
			lines = nil
		}
	}
	return nil
}

// discard gives the caller back its share, once the stream has ended.
func (o *outbox) discard() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.countLocked(-o.unread)
}
