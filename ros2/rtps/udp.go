package rtps

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/ipv4"
)

const (
	maxIndex      = 120 // participants of one domain on one host
	probedIndices = 32
	maxRoutes     = 4
	socketBuffer  = 8 << 20 // asked for; the kernel caps it at net.core.rmem_max
	surveyPeriod  = 3 * time.Second
)

var (
	multicastGroup = netip.AddrFrom4([4]byte{239, 255, 0, 1})
	loopback       = netip.AddrFrom4([4]byte{127, 0, 0, 1})
)

// udp is the Transport of real networks.
type udp struct {
	config          UDPConfig
	discovery, data *socket
	multicast       *socket // nil if its port is taken for good
	port            int     // of discovery
	links           atomic.Pointer[[]link]
	peers           atomic.Pointer[[]netip.AddrPort] // port 0: the usual ones
	cancel          context.CancelFunc
	running         sync.WaitGroup
}

// link is an address of an interface that is up.
type link struct {
	net.Interface
	subnet netip.Prefix
}

// ListenUDP binds the domain's first free pair of ports. Interfaces that come
// up later, and peers whose names resolve later, are picked up then.
func ListenUDP(config UDPConfig) (Transport, error) {
	if config.Domain < 0 || config.Domain > MaxDomain {
		return nil, fmt.Errorf("domain %d is not from 0 to %d", config.Domain, MaxDomain)
	}
	u := &udp{config: config, cancel: func() {}}
	u.peers.Store(new([]netip.AddrPort))
	if err := u.bind(); err != nil {
		return nil, fmt.Errorf("joining DDS domain %d: %w", config.Domain, err)
	}
	if config.Range != Off {
		// Listening on a group's address makes Go share the port. Without it, unicast still finds peers.
		u.multicast, _ = listen(multicastGroup, config.multicastPort())
	}
	u.surveyLinks()
	return u, nil
}

func (u *udp) confined() bool {
	return u.config.Range == Off || (u.config.Range == Localhost && len(u.config.Peers) == 0)
}

func (u *udp) bind() (err error) {
	host := netip.IPv4Unspecified()
	if u.confined() {
		host = loopback
	}
	for index := 0; index < maxIndex && u.config.discoveryPort(index) < 0xffff; index++ {
		u.port = u.config.discoveryPort(index)
		if u.discovery, err = listen(host, u.port); err == nil {
			if u.data, err = listen(host, u.port+1); err == nil {
				return nil
			}
			_ = u.discovery.Close()
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return err
}

func (u *udp) Start(receive func([]byte, netip.Addr)) {
	screened := func(datagram []byte, from netip.Addr) {
		if u.inRange(from) {
			receive(datagram, from)
		}
	}
	for _, s := range []*socket{u.discovery, u.data, u.multicast} {
		if s != nil {
			u.running.Go(func() { s.serve(screened) })
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	u.cancel = cancel
	u.running.Go(func() {
		for !u.confined() {
			u.resolvePeers(ctx)
			select {
			case <-time.After(surveyPeriod):
				u.surveyLinks()
			case <-ctx.Done():
				return
			}
		}
	})
}

func (u *udp) Close() error {
	u.cancel()
	err := errors.Join(u.discovery.Close(), u.data.Close())
	if u.multicast != nil {
		err = errors.Join(err, u.multicast.Close())
	}
	u.running.Wait()
	return err
}

func (u *udp) surveyLinks() {
	var links []link
	interfaces, _ := net.Interfaces() // on failure loopback still works, and we look again
	for _, ifc := range interfaces {
		local := ifc.Flags&net.FlagLoopback != 0
		chosen := !u.confined() && (len(u.config.Interfaces) == 0 || slices.Contains(u.config.Interfaces, ifc.Name))
		if ifc.Flags&net.FlagUp == 0 || (!local && (!chosen || ifc.Flags&net.FlagRunning == 0)) {
			continue
		}
		addrs, _ := ifc.Addrs()
		for _, addr := range addrs {
			if subnet, err := netip.ParsePrefix(addr.String()); err == nil && subnet.Addr().Is4() {
				links = append(links, link{ifc, subnet})
			}
		}
	}
	u.links.Store(&links)
	for _, l := range links {
		if u.multicast != nil && u.multicastsOn(&l) {
			// It fails if we have joined already.
			_ = ipv4.NewPacketConn(u.multicast.UDPConn).JoinGroup(&l.Interface, &net.UDPAddr{IP: multicastGroup.AsSlice()})
		}
	}
}

func (u *udp) multicastsOn(l *link) bool {
	return l.subnet.Addr() == loopback || (u.config.Range == Subnet && l.Flags&net.FlagMulticast != 0)
}

// resolvePeers keeps the old addresses if a name does not resolve.
func (u *udp) resolvePeers(ctx context.Context) {
	var peers []netip.AddrPort
	for _, peer := range u.config.Peers {
		host, portText, err := net.SplitHostPort(peer)
		if err != nil {
			host = peer
		}
		port, _ := strconv.ParseUint(portText, 10, 16)
		lookup, cancel := context.WithTimeout(ctx, surveyPeriod)
		addrs, err := net.DefaultResolver.LookupNetIP(lookup, "ip4", host)
		cancel()
		if err != nil {
			peers = append(peers, *u.peers.Load()...)
		}
		for _, addr := range addrs {
			peers = append(peers, netip.AddrPortFrom(addr.Unmap(), uint16(port)))
		}
	}
	slices.SortFunc(peers, netip.AddrPort.Compare)
	peers = slices.Compact(peers)
	u.peers.Store(&peers)
}

// inRange reports whether the configuration lets us talk with this address.
func (u *udp) inRange(addr netip.Addr) bool {
	switch {
	case u.config.Range == Off || addr.IsMulticast() || addr.IsUnspecified():
		return false
	case addr.IsLoopback() || (u.config.Range == Subnet && len(u.config.Interfaces) == 0):
		return true
	}
	return slices.ContainsFunc(*u.peers.Load(), func(peer netip.AddrPort) bool { return peer.Addr() == addr }) ||
		slices.ContainsFunc(*u.links.Load(), func(l link) bool {
			return l.subnet.Addr() == addr || (u.config.Range == Subnet && l.subnet.Contains(addr))
		})
}

func (u *udp) Domain() int { return u.config.Domain }

func (u *udp) Locators() (discovery, data []netip.AddrPort) { return u.locatorsFor(netip.Addr{}) }

// locatorsFor gives a neighbour only the address on its subnet, as Cyclone picks
// any one of several. It names loopback only when there is nothing else, or
// peers would send everything twice.
func (u *udp) locatorsFor(peer netip.Addr) (discovery, data []netip.AddrPort) {
	links := *u.links.Load()
	if i := slices.IndexFunc(links, func(l link) bool { return l.subnet.Contains(peer) }); i >= 0 && !peer.IsLoopback() {
		links = links[i : i+1]
	}
	add := func(addr netip.Addr) {
		discovery = append(discovery, netip.AddrPortFrom(addr, uint16(u.port)))
		data = append(data, netip.AddrPortFrom(addr, uint16(u.port+1)))
	}
	for _, l := range links {
		if !l.subnet.Addr().IsLoopback() && len(data) < maxLocators {
			add(l.subnet.Addr())
		}
	}
	if len(data) == 0 {
		add(loopback)
	}
	return discovery, data
}

// Route prefers the address that the peer was heard from: others that it
// announces are often container bridges that mean something else here.
func (u *udp) Route(announced []netip.AddrPort, from netip.Addr) []netip.AddrPort {
	var routes []netip.AddrPort
	for _, addr := range announced {
		if addr.Addr() == from {
			return []netip.AddrPort{addr}
		}
		if u.inRange(addr.Addr()) && (from.IsLoopback() || !addr.Addr().IsLoopback()) && len(routes) < maxRoutes {
			routes = append(routes, addr)
		}
	}
	if len(announced) > 0 && len(routes) == 0 {
		return []netip.AddrPort{netip.AddrPortFrom(from, announced[0].Port())}
	}
	return routes
}

func (u *udp) Send(datagram []byte, to netip.AddrPort) { u.data.send(datagram, to) }

func (u *udp) Announce(datagram []byte) { u.announceEach(func(netip.Addr) []byte { return datagram }) }

// announceEach has its own socket, whose buffer absent static peers can fill harmlessly.
func (u *udp) announceEach(datagramFor func(netip.Addr) []byte) {
	if u.config.Range == Off {
		return
	}
	for _, l := range *u.links.Load() {
		if u.multicastsOn(&l) && u.discovery.multicastFrom(l.subnet.Addr()) == nil {
			u.discovery.send(datagramFor(l.subnet.Addr()), netip.AddrPortFrom(multicastGroup, uint16(u.config.multicastPort())))
		}
	}
	for _, peer := range append([]netip.AddrPort{netip.AddrPortFrom(loopback, 0)}, *u.peers.Load()...) {
		datagram := datagramFor(peer.Addr())
		if peer.Port() != 0 {
			u.discovery.send(datagram, peer)
			continue
		}
		for index := 0; index < probedIndices && u.config.discoveryPort(index) < 0xffff; index++ {
			u.discovery.send(datagram, netip.AddrPortFrom(peer.Addr(), uint16(u.config.discoveryPort(index))))
		}
	}
}
