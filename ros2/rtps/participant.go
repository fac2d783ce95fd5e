package rtps

import (
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"sync"
	"time"
)

// Limits on what peers can make us hold.
const (
	// MaxSample is the largest payload that is sent or received.
	MaxSample = 16 << 20

	maxPeers     = 1024
	maxEndpoints = 1 << 16
	maxHeldBytes = 64 << 20 // of samples that are incomplete or wait behind a hole
)

// ErrClosed is returned by a participant or endpoint after its Close.
var ErrClosed = errors.New("closed")

// Transport carries datagrams. It may lose, repeat and reorder them.
type Transport interface {
	// Start begins calling receive, possibly from several goroutines. The datagram
	// is valid only during the call.
	Start(receive func(datagram []byte, from netip.Addr))
	// Domain is the id of the domain that the transport reaches.
	Domain() int
	// Locators returns where peers reach us with discovery and with data.
	Locators() (discovery, data []netip.AddrPort)
	// Route picks where to send to a peer that announced these locators from this address.
	Route(announced []netip.AddrPort, from netip.Addr) []netip.AddrPort
	// Send neither blocks, nor queues, nor keeps the datagram.
	Send(datagram []byte, to netip.AddrPort)
	// Announce is Send to wherever undiscovered participants may listen.
	Announce(datagram []byte)
	// Close returns when receive is no longer being called.
	Close() error
}

// multihomed is a Transport that goes by different addresses with different peers.
type multihomed interface {
	locatorsFor(peer netip.Addr) (discovery, data []netip.AddrPort)
	announceEach(datagramFor func(peer netip.Addr) []byte)
}

// Participant is one member of a DDS domain. It and its endpoints are safe for
// concurrent use. Endpoints of one participant do not match each other.
type Participant struct {
	transport Transport
	prefix    Prefix
	userData  string
	done      chan struct{}
	stopped   sync.WaitGroup

	mu         sync.Mutex
	now        time.Time // when mu was taken
	closed     bool
	changed    chan struct{}
	timer      *time.Timer
	wakeAt     time.Time
	out        packet
	lastEntity EntityID
	heldBytes  int
	locals     map[string][]local // by topic; the built-in ones are under ""
	discovery
}

// NewParticipant joins the domain that the transport reaches, and owns the
// transport from then on.
func NewParticipant(transport Transport, userData string) *Participant {
	p := &Participant{
		transport: transport,
		userData:  userData,
		done:      make(chan struct{}),
		changed:   make(chan struct{}),
		timer:     time.NewTimer(0),
		out:       packet{transport: transport},
		locals:    map[string][]local{},
		now:       time.Now(),
	}
	_, _ = rand.Read(p.prefix[2:]) // never fails; the first two bytes are the vendor
	p.startDiscovery()
	transport.Start(p.receive)
	p.stopped.Go(p.keepTime)
	return p
}

// GUID identifies the participant.
func (p *Participant) GUID() GUID { return GUID{p.prefix, participantEntity} }

// Done is closed by Close.
func (p *Participant) Done() <-chan struct{} { return p.done }

// Close says goodbye to the peers and closes every endpoint and the transport.
func (p *Participant) Close() error {
	p.lock()
	if p.closed {
		p.mu.Unlock()
		return nil
	}
	p.leave()
	p.closed = true
	close(p.done)
	p.notify()
	p.mu.Unlock()
	p.stopped.Wait()
	return p.transport.Close()
}

// Changed returns a channel that is closed when an endpoint next comes, goes,
// or changes in readiness. Take it before looking at the state.
func (p *Participant) Changed() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.changed
}

// Await returns once holds is true, trying it after each change.
func (p *Participant) Await(ctx context.Context, holds func() bool) error {
	for {
		changed := p.Changed()
		if holds() {
			return nil
		}
		select {
		case <-changed:
		case <-p.done:
			return ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *Participant) lock() {
	p.mu.Lock()
	p.now = time.Now()
}

func (p *Participant) notify() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// wakeBy has tick run no later than t.
func (p *Participant) wakeBy(t time.Time) {
	if p.wakeAt.IsZero() || t.Before(p.wakeAt) {
		p.wakeAt = t
		p.timer.Reset(t.Sub(p.now))
	}
}

// after returns the time d from now, having arranged to wake by then.
func (p *Participant) after(d time.Duration) time.Time {
	t := p.now.Add(d)
	p.wakeBy(t)
	return t
}

// due reports whether t has come, and otherwise arranges to wake by then. The
// zero time never comes.
func (p *Participant) due(t time.Time) bool {
	if t.After(p.now) {
		p.wakeBy(t)
		return false
	}
	return !t.IsZero()
}

// retryAt spaces out the repeats of something that has gone unanswered since then.
func (p *Participant) retryAt(since time.Time) time.Time {
	return p.after(min(max(p.now.Sub(since)/8, 10*time.Millisecond), time.Second))
}

func (p *Participant) keepTime() {
	defer p.timer.Stop()
	for {
		select {
		case <-p.timer.C:
			p.tick()
		case <-p.done:
			return
		}
	}
}

func (p *Participant) tick() {
	p.lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	p.wakeAt = time.Time{}
	p.tickDiscovery()
	for _, locals := range p.locals {
		for _, l := range locals {
			l.tick()
		}
	}
}

func (p *Participant) receive(datagram []byte, from netip.Addr) {
	m := newParser(datagram)
	p.lock()
	defer p.mu.Unlock()
	for !p.closed && m.next() {
		if m.source == p.prefix || (m.dest != Prefix{} && m.dest != p.prefix) {
			continue
		}
		if m.writer == participantsWriter && m.kind == kindData {
			p.onParticipant(&m.submessage, from)
		}
		if peer := p.peers[m.source]; peer != nil {
			p.heardFrom(peer, &m.submessage)
			peer.dispatch(&m.submessage)
		}
	}
}

// packetTo starts a packet from one of our endpoints to a peer's.
func (p *Participant) packetTo(r *remote, from EntityID) *packet {
	if r.Writer {
		p.out.reset(p.prefix, from, r.GUID.Entity)
	} else {
		p.out.reset(p.prefix, r.GUID.Entity, from)
	}
	p.out.address(r.GUID.Prefix, r.route)
	return &p.out
}
