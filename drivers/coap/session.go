package coap

import (
	"bytes"
	"context"
	"crypto/rand"
	mathrand "math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"
	"github.com/plgd-dev/go-coap/v3/udp/coder"
)

const (
	maxDatagram = 8 << 10
	maxOptions  = 32
	// exchangeLifetime is how long a device remembers a message id.
	exchangeLifetime = 247 * time.Second
)

// A packet is a message from the device.
type packet struct {
	message.Message
	at time.Time
	// afterRepeat is set if it answers a command that went more than once.
	afterRepeat bool
}

// An inbox is a bounded queue of packets.
type inbox struct {
	packets chan *packet
	dropped atomic.Int64
}

func newInbox(size int) *inbox { return &inbox{packets: make(chan *packet, size)} }

func (in *inbox) put(p *packet) {
	select {
	case in.packets <- p:
	default:
		in.dropped.Add(1)
	}
}

// A session is one socket, or one DTLS association, and routes what arrives on it.
type session struct {
	conn net.Conn
	// life ends, with the cause, when the socket fails or its last user leaves.
	life  context.Context
	end   context.CancelCauseFunc
	users atomic.Int32
	// worn is set before message ids would come round while the device still
	// remembers them, and takes a new request for an old one.
	worn atomic.Bool

	mu      sync.Mutex
	byID    map[int32]*inbox
	byToken map[string]*inbox
	lastID  uint16
	issued  uint16
	lap     time.Time // when issued last passed a half of its range
	heard   time.Time
	writes  int // datagrams sent
	settled int // writes when the device was last heard
}

// newSession returns a session with one user.
func newSession(parent context.Context, conn net.Conn) *session {
	s := &session{conn: conn, byID: map[int32]*inbox{}, byToken: map[string]*inbox{}, lastID: uint16(mathrand.Uint32())}
	s.life, s.end = context.WithCancelCause(parent)
	s.lap, s.heard = time.Now(), time.Now()
	s.users.Store(1)
	return s
}

func (s *session) release() {
	if s.users.Add(-1) == 0 {
		s.end(errClosed)
	}
}

// cause says why the session has ended.
func (s *session) cause() error {
	if cause := context.Cause(s.life); cause != s.life.Err() { //nolint:errorlint // Only the parent's own end is meant.
		return cause
	}
	return errClosed
}

func (s *session) lastHeard() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.heard
}

func (s *session) nextID() int32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nextIDLocked()
}

func (s *session) nextIDLocked() int32 {
	if s.issued++; s.issued%(1<<15) == 0 {
		if time.Since(s.lap) < exchangeLifetime {
			s.worn.Store(true)
		}
		s.lap = time.Now()
	}
	s.lastID++
	return int32(s.lastID)
}

func newToken() message.Token {
	token := make(message.Token, message.MaxTokenSize)
	_, _ = rand.Read(token) // It never fails.
	return token
}

// expect gives m an id, and sends its acknowledgement to in until forget is called.
// With a token, a response that comes by itself goes there too.
func (s *session) expect(m *message.Message, token string, in *inbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m.Type, m.MessageID = message.Confirmable, s.nextIDLocked()
	if s.byID[m.MessageID] = in; token != "" {
		s.byToken[token] = in
	}
}

func (s *session) forget(id int32, token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byID, id)
	delete(s.byToken, token)
}

// route sends the notifications with that token to in, until stop is called.
func (s *session) route(token message.Token, in *inbox) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byToken[string(token)] = in
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.byToken, string(token))
	}
}

// write sends m. It returns m's number among the session's datagrams if every
// earlier one has been followed by word from the device, and else zero.
func (s *session) write(m message.Message) (int, error) {
	size, err := coder.DefaultCoder.Size(m)
	if err != nil {
		return 0, err
	}
	wire := make([]byte, size)
	if _, err = coder.DefaultCoder.Encode(m, wire); err != nil {
		return 0, err
	}
	s.mu.Lock()
	s.writes++
	number := s.writes
	if number != s.settled+1 {
		number = 0
	}
	s.mu.Unlock()
	_, err = s.conn.Write(wire)
	return number, err
}

// isLast reports whether no datagram has followed the one with that number.
func (s *session) isLast(number int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return number == s.writes
}

// read runs until the session ends, and then closes the socket.
func (s *session) read() {
	closed := make(chan struct{})
	context.AfterFunc(s.life, func() {
		_ = s.conn.Close() // Nobody is left to act on the error.
		close(closed)
	})
	buffer, options := make([]byte, maxDatagram+1), make(message.Options, 0, maxOptions)
	for s.life.Err() == nil {
		n, err := s.conn.Read(buffer)
		if err != nil {
			s.end(err)
			break
		}
		if n > maxDatagram {
			continue // It has been cut short.
		}
		p := &packet{Options: options, at: time.Now()}
		if _, err := coder.DefaultCoder.Decode(bytes.Clone(buffer[:n]), &p.Message); err == nil {
			p.Options = slices.Clone(p.Options)
			s.dispatch(p)
		}
	}
	<-closed
}

func (s *session) dispatch(p *packet) {
	byID := p.Type == message.Acknowledgement || p.Type == message.Reset
	isResponse := p.Code>>5 >= 2
	s.mu.Lock()
	s.heard, s.settled = p.at, s.writes
	var in *inbox
	if byID {
		in = s.byID[p.MessageID]
	} else {
		in = s.byToken[string(p.Token)]
	}
	s.mu.Unlock()
	reply := message.Message{Type: message.Acknowledgement, Code: codes.Empty, MessageID: p.MessageID}
	switch {
	case byID:
		if in != nil {
			in.put(p)
		}
		return
	case !isResponse, in == nil && p.Options.HasOption(message.Observe):
		reply.Type = message.Reset // We serve nothing, and observe that no more.
	case p.Type != message.Confirmable:
		if in != nil {
			in.put(p)
		}
		return
	}
	// The reply goes first, since whoever gets the packet may close the session.
	if _, err := s.write(reply); err != nil {
		defer s.end(err)
	}
	if in != nil && isResponse {
		in.put(p)
	}
}
