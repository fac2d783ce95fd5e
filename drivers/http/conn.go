package http

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"thingward/drivers/internal/tcp"
	"thingward/wot"
)

const (
	maxHeader = 64 << 10
	// dialTimeout also bounds the TLS handshake, which takes a microcontroller seconds.
	dialTimeout = 10 * time.Second
	// oneSegment is the size up to which an answer shows that all of a request arrived.
	oneSegment = 512
	// holdTime is how long a server must stay silent to be holding a long poll.
	holdTime = 250 * time.Millisecond
)

// A request is what goes on the wire, and how to treat it.
type request struct {
	method, target string
	// header and credentials are whole lines, already checked.
	header, credentials string
	contentType         string
	body                []byte
	// variables and value are kept for an API key that goes among them.
	variables map[string]any
	value     any

	located  bool // Its target came from the device, not from the form.
	harmless bool // It may be sent twice.
	settles  bool // Its answer is awaited after a cancellation.
	urgent   bool // It belongs to a stop.
	lasting  bool // It belongs to a subscription.
	// onHold, unless nil, is called if holdTime passes without an answer.
	onHold func()
}

func (r *request) queues() bool { return !r.urgent && !r.lasting }

func (r *request) appendTo(wire []byte) []byte {
	for _, part := range [...]string{r.method, " ", r.target, " HTTP/1.1\r\n", r.header, r.credentials} {
		wire = append(wire, part...)
	}
	if r.contentType != "" {
		wire = append(append(append(wire, "Content-Type: "...), r.contentType...), "\r\n"...)
	}
	if len(r.body) > 0 || r.method != http.MethodGet && r.method != http.MethodHead {
		wire = strconv.AppendInt(append(wire, "Content-Length: "...), int64(len(r.body)), 10)
		wire = append(wire, "\r\n"...)
	}
	return append(append(wire, "\r\n"...), r.body...)
}

// A conn carries one exchange at a time.
type conn struct {
	origin    *origin
	socket    *socket
	stream    net.Conn // the socket, or TLS over it
	reader    *bufio.Reader
	scratch   [1024]byte
	idleSince time.Time

	// Of the exchange under way:
	ctx       context.Context
	allowance int64      // bytes that may still be read
	readErr   error      // why the stream ended
	writing   sync.Mutex // held while the request is written; guards whole
	whole     bool       // The socket has taken all of the request.
}

func (o *origin) dial(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	defer context.AfterFunc(o.life, cancel)()
	dialed, err := tcp.Dial(ctx, o.key.hostPort)
	if err != nil {
		return nil, err
	}
	c := &conn{origin: o, socket: &socket{Conn: dialed}}
	c.stream, c.reader = c.socket, bufio.NewReader(c)
	if o.key.secure {
		err = c.handshake(ctx)
	}
	if err == nil && !o.adopt(c) {
		err = errClosed
	}
	if err != nil {
		dialed.Abort()
		return nil, err
	}
	return c, nil
}

// handshake reads the certificates afresh, so that renewed ones are picked up.
func (c *conn) handshake(ctx context.Context) error {
	config, err := c.origin.key.files.Config()
	if err != nil {
		return err
	}
	config.ServerName, _, _ = net.SplitHostPort(c.origin.key.hostPort) // We joined it.
	secured := tls.Client(c.socket, config)
	c.stream = secured
	return secured.HandshakeContext(ctx)
}

func (c *conn) Read(into []byte) (int, error) {
	if c.allowance <= 0 {
		c.readErr = fmt.Errorf("the header is larger than %d KiB", maxHeader>>10)
		return 0, c.readErr
	}
	n, err := c.stream.Read(into)
	c.allowance -= int64(n)
	c.readErr = err
	return n, err
}

// cause says why reading failed. The parser's own errors are not used, as they
// quote the peer, which may be echoing a secret.
func (c *conn) cause() error {
	switch {
	case c.ctx.Err() != nil:
		return c.ctx.Err()
	case c.readErr == nil:
		return errors.New("the device does not speak valid HTTP")
	case errors.Is(c.readErr, io.EOF):
		return errors.New("the device closed the connection")
	}
	return c.readErr
}

// A response keeps its connection until finish or collect is called.
type response struct {
	*http.Response
	conn    *conn
	queued  bool
	unwatch func() bool
}

func (r *response) finish(reusable bool) {
	c, o := r.conn, r.conn.origin
	// An early answer can leave part of the request in the socket.
	if r.unwatch() && reusable && c.reader.Buffered() == 0 &&
		(c.socket.written <= oneSegment || c.socket.unacknowledged() == 0) {
		c.ctx = nil
		o.putIdle(c)
	} else {
		o.discard(c)
	}
	if r.queued {
		<-o.slots
	}
}

// exchange writes req and reads the response's header. If it fails, the
// connection has been reset.
func (c *conn) exchange(ctx context.Context, req *request) (*response, error) {
	c.ctx, c.allowance, c.readErr, c.whole, c.socket.written = ctx, maxHeader, nil, false, 0
	settles := req.settles
	unwatch := context.AfterFunc(ctx, func() { c.interrupt(ctx, settles) })
	var res *http.Response
	err := c.write(req)
	if err == nil {
		res, err = c.readHeader(req) //nolint:bodyclose // Closing would drain it; finish ends the exchange.
	}
	if err != nil {
		unwatch()
		c.origin.discard(c)
		return nil, err
	}
	c.allowance = math.MaxInt64
	return &response{Response: res, conn: c, queued: req.queues(), unwatch: unwatch}, nil
}

func (c *conn) write(req *request) error {
	wire := req.appendTo(c.scratch[:0])
	c.writing.Lock()
	defer c.writing.Unlock()
	err := wot.Expired(c.ctx)
	if err == nil {
		_, err = c.stream.Write(wire)
	}
	c.whole = err == nil
	switch {
	case err == nil:
		return nil
	case c.ctx.Err() != nil:
		err = c.ctx.Err()
	}
	if c.socket.written == 0 {
		return fmt.Errorf("%w: %w", wot.ErrNotSent, err)
	}
	return fmt.Errorf("the request broke off: %w", err)
}

// interrupt runs when ctx ends. It resets the connection, so that nothing more
// leaves, unless nothing is left to leave and the answer is worth waiting for.
func (c *conn) interrupt(ctx context.Context, settles bool) {
	_ = c.socket.SetWriteDeadline(time.Unix(1, 0)) // It fails only once closed.
	c.writing.Lock()
	defer c.writing.Unlock()
	if !settles || !c.whole || !errors.Is(ctx.Err(), context.Canceled) || !c.socket.arrives() {
		c.socket.Abort()
		return
	}
	limit := time.Now().Add(wot.Settle)
	if deadline, has := ctx.Deadline(); has && deadline.Before(limit) {
		limit = deadline
	}
	_ = c.socket.SetReadDeadline(limit)
}

var headRequest = &http.Request{Method: http.MethodHead}

func (c *conn) readHeader(req *request) (*http.Response, error) {
	if req.onHold != nil {
		_ = c.socket.SetReadDeadline(time.Now().Add(holdTime))
		_, err := c.reader.Peek(1)
		_ = c.socket.SetReadDeadline(time.Time{})
		if errors.Is(err, os.ErrDeadlineExceeded) {
			c.origin.report(nil)
			req.onHold()
		}
	}
	if _, err := c.reader.Peek(1); err != nil {
		if errors.Is(err, io.EOF) && c.socket.bounced(func() bool { return c.ctx.Err() != nil }) {
			return nil, fmt.Errorf("%w: %w", wot.ErrNotSent, c.cause())
		}
		return nil, fmt.Errorf("no answer: %w", c.cause())
	}
	var asked *http.Request
	if req.method == http.MethodHead {
		asked = headRequest
	}
	for {
		res, err := http.ReadResponse(c.reader, asked)
		if err != nil {
			return nil, fmt.Errorf("no answer: %w", c.cause())
		}
		if res.StatusCode >= http.StatusOK {
			return res, nil
		}
	}
}
