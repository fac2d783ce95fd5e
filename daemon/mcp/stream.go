package mcp

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"thingward/safety/tools"
)

const (
	// lastWords is how long a client has to read its answers once the stream is ending.
	lastWords = 2 * time.Second
	// maxIdleWorkers bounds what a quiet stream keeps for its next requests.
	maxIdleWorkers = 16
)

var errClosed = errors.New("the MCP server has closed")

// A stream is a session on a connection that carries a message a line.
//
// Its workers take turns to read, and each serves the request that it read. So requests
// begin in order, one that waits holds up no other, and quick ones follow each other on
// one goroutine. Workers are kept, since growing a stack costs as much as checking a call.
type stream struct {
	*session
	lines             *bufio.Reader // belongs to the worker whose turn it is
	outbox            outbox
	workers, requests sync.WaitGroup

	// Guarded by session.mu.
	turn     sync.Cond
	reading  bool // a worker has the turn
	summoned bool // one is on its way to take it
	idle     int
	ended    bool
	failure  error
}

// ServeStream serves caller on conn until the client leaves, ctx ends or the server
// closes. Then it stops what the client has open, and closes conn, which must
// interrupt a Read or a Write.
func (s *Server) ServeStream(ctx context.Context, caller string, conn io.ReadWriteCloser) error {
	c, ok := s.enter(caller)
	if !ok {
		return errors.Join(errClosed, conn.Close())
	}
	defer s.serving.Done()
	st := &stream{session: s.newSession(ctx, c), lines: bufio.NewReader(conn), outbox: outbox{caller: c, ready: make(chan struct{}, 1)}}
	st.connection, st.feed, st.turn.L = "mcp-"+rand.Text()[:12], s.newFeed(c, nil), &st.mu
	defer context.AfterFunc(s.ctx, st.end)()

	written, answered := make(chan struct{}), make(chan struct{})
	st.workers.Go(st.work)
	go func() { defer close(written); st.fail(st.outbox.writeTo(conn, answered)) }()
	st.feed.deliver(st.ctx, st.send)

	st.leave()
	close(answered)
	select {
	case <-written:
	case <-time.After(lastWords):
	}
	_ = conn.Close() // The other end may have closed it first.
	st.workers.Wait()
	<-written
	st.outbox.discard()
	if st.failure != nil {
		s.log.Info("an MCP connection broke", "caller", caller, "error", st.failure)
	}
	return st.failure
}

// leave stops what the client has open, and waits for its requests.
func (st *stream) leave() {
	kernel := st.server.kernel
	kernel.Leave(st.caller.name, st.connection)
	st.mu.Lock()
	st.ended = true // No request starts after this.
	st.turn.Broadcast()
	st.mu.Unlock()
	st.requests.Wait()
	kernel.Leave(st.caller.name, st.connection) // For a call that was on its way in.
	st.feed.close()
}

// fail ends the stream. Only an error that is the reason for that is kept.
func (st *stream) fail(err error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.ctx.Err() == nil && !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) {
		st.failure = err
	}
	st.end()
}

// work is the life of a worker that has been summoned.
func (st *stream) work() {
	for summoned := true; st.takeTurn(summoned); summoned = false {
		r := st.nextRequest()
		if r == nil {
			return
		}
		st.passTurn()
		st.serve(r)
	}
}

// takeTurn waits until nobody else reads. It reports false if the worker is not needed.
func (st *stream) takeTurn(summoned bool) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.summoned = st.summoned && !summoned
	for st.reading {
		if st.ended || st.idle == maxIdleWorkers {
			return false
		}
		st.idle++
		st.turn.Wait()
		st.idle--
		st.summoned = false
	}
	st.reading = true
	return true
}

// passTurn sees to it that the stream is read, however long this worker is away.
func (st *stream) passTurn() {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.reading = false
	if st.summoned {
		return
	}
	if st.summoned = true; st.idle > 0 {
		st.turn.Signal()
	} else {
		st.workers.Go(st.work)
	}
}

// nextRequest returns nil once the stream has ended.
func (st *stream) nextRequest() *request {
	for st.ctx.Err() == nil {
		line, err := readLine(st.lines)
		r := st.accept(line)
		if err != nil {
			st.fail(err)
		}
		if r != nil && r.calls(tools.Stop) && st.caller.requests.Load() > 3*maxRequests {
			st.serve(r) // Hundreds of stops are under way, so what follows can wait for this one.
		} else if r != nil {
			return r
		}
	}
	return nil
}

// readLine returns a new slice. Of a line that is longer than maxMessage, it leaves
// out what lies between that and the tail.
func readLine(reader *bufio.Reader) (line []byte, err error) {
	for {
		part, err := reader.ReadSlice('\n')
		if line = append(line, part...); len(line) > maxMessage+tailLength {
			line = slices.Delete(line, maxMessage, len(line)-tailLength)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

// accept returns the request that a line holds, which must be served. It deals with any other line itself.
func (st *stream) accept(line []byte) *request {
	if len(line) > maxMessage {
		st.send(st.server.refuseTooLong(st.caller.name).response(idAtEitherEnd(line)))
		return nil
	}
	if line = bytes.TrimSpace(line); len(line) == 0 {
		return nil
	}
	m, err := parseMessage(line)
	if err == nil && m.id == nil {
		st.receive(m)
		return nil
	}
	var r *request
	if err == nil {
		r, err = st.admit(m, st.send)
	}
	if err != nil {
		if m.id != nil || m.method == "" {
			st.send(err.response(m.id))
		}
		return nil
	}
	if !st.begin() {
		r.finish()
		return nil
	}
	return r
}

func (st *stream) begin() bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	if !st.ended {
		st.requests.Add(1)
	}
	return !st.ended
}

func (st *stream) serve(r *request) {
	defer st.requests.Done()
	answer, _ := r.answer()
	cancelled := errors.Is(context.Cause(r.ctx), errCancelled)
	r.finish()
	if !cancelled {
		st.send(answer)
	}
}

// send queues a message, and never waits. A stream needs no keep-alive, so nil is nothing.
func (st *stream) send(message []byte) {
	if message != nil && !st.outbox.add(message) {
		st.fail(errUnread)
	}
}
