// Package rtpstest is an in-memory network for testing what is built on RTPS.
// It works inside a testing/synctest bubble.
package rtpstest

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"sync"
)

const (
	port      = 7410
	queueSize = 1 << 14
)

// Network joins hosts, and loses datagrams on request.
type Network struct {
	mu     sync.Mutex
	random *rand.Rand
	loss   float64
	hosts  []*Host
	filter func(datagram []byte, from, to *Host) bool
}

// NewNetwork returns a network whose losses follow from the seed.
func NewNetwork(seed uint64) *Network {
	return &Network{random: rand.New(rand.NewPCG(seed, 0))}
}

// SetLoss sets the share of datagrams lost, from 0 to 1.
func (n *Network) SetLoss(share float64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.loss = share
}

// SetFilter has pass see each datagram and say whether it goes on. Nil passes all.
func (n *Network) SetFilter(pass func(datagram []byte, from, to *Host) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.filter = pass
}

// Host is an rtps.Transport.
type Host struct {
	network  *Network
	addr     netip.AddrPort
	inbox    chan arrival
	cut      bool // guarded by network.mu
	done     chan struct{}
	draining sync.WaitGroup
}

type arrival struct {
	datagram []byte
	from     netip.Addr
}

// NewHost adds a host.
func (n *Network) NewHost() *Host {
	n.mu.Lock()
	defer n.mu.Unlock()
	i := len(n.hosts) + 1
	addr := netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), port)
	h := &Host{network: n, addr: addr, inbox: make(chan arrival, queueSize), done: make(chan struct{})}
	n.hosts = append(n.hosts, h)
	return h
}

// Cut unplugs the host or plugs it back in. Cutting it for good is a crash.
func (h *Host) Cut(cut bool) {
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	h.cut = cut
}

// Inject delivers a datagram to the host as if from had sent it, such as one
// that a filter held back.
func (h *Host) Inject(datagram []byte, from *Host) {
	select {
	case h.inbox <- arrival{bytes.Clone(datagram), from.addr.Addr()}:
	default: // a full socket buffer loses datagrams too
	}
}

// Start implements rtps.Transport.
func (h *Host) Start(receive func([]byte, netip.Addr)) {
	h.draining.Go(func() {
		for {
			select {
			case a := <-h.inbox:
				receive(a.datagram, a.from)
			case <-h.done:
				return
			}
		}
	})
}

// Domain implements rtps.Transport.
func (h *Host) Domain() int { return 0 }

// Locators implements rtps.Transport.
func (h *Host) Locators() (discovery, data []netip.AddrPort) {
	return []netip.AddrPort{h.addr}, []netip.AddrPort{h.addr}
}

// Route implements rtps.Transport.
func (h *Host) Route(announced []netip.AddrPort, _ netip.Addr) []netip.AddrPort { return announced }

// Send implements rtps.Transport.
func (h *Host) Send(datagram []byte, to netip.AddrPort) {
	h.carry(datagram, func(other *Host) bool { return other.addr == to })
}

// Announce implements rtps.Transport.
func (h *Host) Announce(datagram []byte) {
	h.carry(datagram, func(other *Host) bool { return other != h })
}

func (h *Host) carry(datagram []byte, addressed func(*Host) bool) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, to := range n.hosts {
		if addressed(to) && (n.filter == nil || n.filter(datagram, h, to)) &&
			!h.cut && !to.cut && n.random.Float64() >= n.loss {
			to.Inject(datagram, h)
		}
	}
}

// Close implements rtps.Transport.
func (h *Host) Close() error {
	h.Cut(true)
	close(h.done)
	h.draining.Wait()
	return nil
}
