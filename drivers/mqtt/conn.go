package mqtt

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"sync"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"thingward/drivers/internal/tcp"
	"thingward/wot/chans"
)

const (
	pingInterval = 2 * time.Second
	// stallLimit is how long a ping may go unanswered before what arrives
	// ahead of its answer is of unknown age.
	stallLimit   = 2 * time.Second
	silenceLimit = 6 * time.Second
	writeLimit   = 30 * time.Second
	closeLimit   = time.Second
	keptBuffer   = 64 << 10
	// busyFor is how long after a write further packets are gathered for the writer.
	busyFor = 500 * time.Microsecond
)

var (
	errClosed = errors.New("the connection was closed")
	errSilent = errors.New("the broker stopped answering")
	errLate   = errors.New("the connection was reset so that a command could not arrive late")
)

// A Conn is one clean session with a broker, in MQTT 5 or 3.1.1. It never
// reconnects or resends, and nothing that it has not delivered outlives it.
//
// Paho encodes its packets. Paho's clients are not used, since they keep
// publications to send again, and make several system calls for each.
type Conn struct {
	socket   *tcp.Conn
	stream   net.Conn // the socket, or TLS over it
	version5 bool

	// What the broker offers.
	maxQoS      byte
	maxPacket   uint32
	retains     bool
	identifies  bool
	window      chan struct{} // a slot for each unacknowledged publication
	urgentSlots chan struct{} // the part of the window that is kept for stops

	wake     chan struct{}
	pingSoon *time.Timer
	workers  sync.WaitGroup
	failOnce sync.Once
	done     chan struct{}
	err      error // set before done is closed

	mu          sync.Mutex
	out         bytes.Buffer // what the writer has yet to take
	outDeadline time.Time    // the earliest deadline in out
	writing     bool         // The writer has taken bytes that the socket has not.
	wrote       time.Time
	closing     bool
	lastID      uint16
	awaited     map[uint16]func(kind byte, code reason) // called by the reader
	pings       []*ping                                 // unanswered, oldest first
	nextPing    *ping                                   // will vouch for publications already written
	routes      routes
}

// A ping's answer shows that the broker has everything written before it.
type ping struct {
	sent     time.Time
	answered chan struct{}
	deadline time.Time
	watchdog *time.Timer
}

func (c *Conn) start(in *bufio.Reader, offer *packets.Properties) {
	c.maxQoS = valueOr(offer.MaximumQOS, 2)
	c.maxPacket = valueOr(offer.MaximumPacketSize, maxVarint)
	c.retains = valueOr(offer.RetainAvailable, 1) == 1
	c.identifies = c.version5 && valueOr(offer.SubIDAvailable, 1) == 1
	window := int(valueOr(offer.ReceiveMaximum, defaultWindow))
	c.window = make(chan struct{}, max(1, window-1))
	if window > 1 {
		c.urgentSlots = make(chan struct{}, 1)
	}
	c.awaited = map[uint16]func(byte, reason){}
	c.wake = make(chan struct{}, 1)
	c.pingSoon = time.NewTimer(pingInterval)
	c.workers.Go(func() { c.fail(c.read(in)) })
	c.workers.Go(func() { c.fail(c.write()) })
}

// Version5 reports whether the broker speaks MQTT 5.
func (c *Conn) Version5() bool { return c.version5 }

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err says why the connection has ended, and is nil until it has.
func (c *Conn) Err() error {
	select {
	case <-c.done:
		return c.err
	default:
		return nil
	}
}

// Close gives the broker a moment to take what was published, and disconnects.
func (c *Conn) Close() {
	c.mu.Lock()
	c.sendLocked(packets.DISCONNECT<<4, 0)
	c.closing = true
	c.mu.Unlock()
	select {
	case <-c.done: // The broker hangs up once it has read that far.
	case <-time.After(closeLimit):
	}
	c.fail(errClosed)
	c.workers.Wait()
}

// fail resets the socket. Once it returns no byte leaves.
func (c *Conn) fail(err error) {
	c.failOnce.Do(func() {
		c.socket.Abort()
		c.err = explain(err)
		close(c.done)
	})
}

// sendLocked queues one of the short packets that both versions share.
func (c *Conn) sendLocked(packet ...byte) {
	if !c.closing {
		c.out.Write(packet)
		chans.Signal(c.wake)
	}
}

// queueLocked queues a whole packet, or nothing.
func (c *Conn) queueLocked(packet packets.Packet) error {
	if err := c.Err(); err != nil {
		return err
	}
	if c.closing {
		return errClosed
	}
	start := c.out.Len()
	err := encode(&c.out, packet, c.version5)
	if size := c.out.Len() - start; err == nil && uint32(size) > c.maxPacket {
		err = fmt.Errorf("a packet of %d bytes is over the broker's limit of %d", size, c.maxPacket)
	}
	if err != nil {
		c.out.Truncate(start)
		return err
	}
	c.pushLocked()
	return nil
}

// pushLocked sends what is queued. On a quiet link it does so itself, which is quicker
// than waking the writer. On a busy one the writer needs fewer system calls. A
// command that is waiting already stays the writer's, which heeds its deadline.
func (c *Conn) pushLocked() {
	quiet := !c.writing && c.outDeadline.IsZero()
	if now := time.Now(); quiet && now.Sub(c.wrote) > busyFor && c.stream == net.Conn(c.socket) && c.out.Len() <= keptBuffer {
		c.out.Next(c.socket.Offer(c.out.Bytes()))
		c.wrote = now
	}
	if c.out.Len() > 0 {
		chans.Signal(c.wake)
	}
}

// requestLocked gives a packet a free id, queues it, and has its answer handled.
func (c *Conn) requestLocked(packet packets.Packet, id *uint16, answered func(kind byte, code reason)) error {
	if len(c.awaited) >= math.MaxUint16 {
		return errors.New("too many packets await the broker's answer")
	}
	for c.lastID++; c.lastID == 0 || c.awaited[c.lastID] != nil; {
		c.lastID++
	}
	*id = c.lastID
	err := c.queueLocked(packet)
	if err == nil {
		c.awaited[*id] = answered
	}
	return err
}

func (c *Conn) nextPingLocked() *ping {
	if c.nextPing == nil {
		c.nextPing = &ping{answered: make(chan struct{})}
	}
	return c.nextPing
}

func (c *Conn) pingLocked() *ping {
	p := c.nextPingLocked()
	p.sent = time.Now()
	c.pings, c.nextPing = append(c.pings, p), nil
	c.sendLocked(packets.PINGREQ<<4, 0)
	c.pingSoon.Reset(pingInterval)
	return p
}

// write sends whatever has gathered since its last system call in one more.
func (c *Conn) write() error {
	var batch bytes.Buffer
	for {
		select {
		case <-c.done:
			return errClosed
		case <-c.pingSoon.C:
			c.mu.Lock()
			c.pingLocked()
			c.mu.Unlock()
			continue
		case <-c.wake:
		}
		c.mu.Lock()
		batch, c.out = c.out, batch
		c.writing, c.wrote = true, time.Now()
		deadline := earlier(c.outDeadline, c.wrote.Add(writeLimit))
		c.outDeadline = time.Time{}
		c.mu.Unlock()
		if err := c.stream.SetWriteDeadline(deadline); err != nil {
			return err
		}
		if _, err := batch.WriteTo(c.stream); errors.Is(err, os.ErrDeadlineExceeded) {
			return errLate
		} else if err != nil {
			return err
		}
		if batch.Cap() > keptBuffer {
			batch = bytes.Buffer{}
		}
		c.mu.Lock()
		c.writing = false
		c.mu.Unlock()
	}
}

// earlier returns the earlier time, where a zero a means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

func (c *Conn) read(in *bufio.Reader) error {
	var heard publication
	for {
		f, err := readFrame(in)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return errSilent
		} else if err != nil {
			return err
		}
		switch f.kind {
		case packets.PUBLISH:
			if err = heard.parse(f, c.version5); err == nil {
				c.dispatch(&heard)
			}
		case packets.PINGRESP:
			c.pong()
		case packets.PUBACK, packets.PUBREC, packets.PUBCOMP, packets.SUBACK, packets.UNSUBACK:
			err = c.acknowledged(f)
		case packets.DISCONNECT:
			err = errHungUp
			if len(f.body) > 0 {
				err = fmt.Errorf("%w: %w", err, reason(f.body[0]))
			}
		default:
			err = errMalformed
		}
		if err != nil {
			return err
		}
	}
}

func (c *Conn) pong() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.pings) == 0 {
		return
	}
	p := c.pings[0]
	c.pings = c.pings[1:]
	if p.watchdog != nil {
		p.watchdog.Stop()
	}
	close(p.answered)
}

func (c *Conn) acknowledged(f frame) error {
	body := cursor{rest: f.body}
	id := uint16(body.integer(2))
	var code reason
	if f.kind == packets.SUBACK {
		if c.version5 {
			body.take(body.varint())
		}
		code = reason(body.integer(1))
	} else if len(body.rest) > 0 {
		code = reason(body.rest[0])
	}
	if body.short {
		return errMalformed
	}
	c.mu.Lock()
	answered := c.awaited[id]
	if f.kind != packets.PUBREC || code >= firstFailure {
		delete(c.awaited, id)
	}
	c.mu.Unlock()
	if answered != nil {
		answered(f.kind, code)
	}
	return nil
}
