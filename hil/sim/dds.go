package sim

import (
	"net"
	"net/netip"
	"slices"
	"sync"

	"thingward/ros2/rtps"
)

// privateDDS is a DDS network on loopback UDP that nobody else is part of. Its
// members use no multicast and none of a domain's well-known ports, and talk only
// to each other. So it cannot meet a real robot, or another cell.
type privateDDS struct {
	mu      sync.Mutex
	members []netip.AddrPort
}

// join ignores the configuration: domain, range and peers all lead here.
func (n *privateDDS) join(rtps.UDPConfig) (rtps.Transport, error) {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	m := &ddsMember{network: n, conn: conn, address: conn.LocalAddr().(*net.UDPAddr).AddrPort()}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.members = append(n.members, m.address)
	return m, nil
}

func (n *privateDDS) list() []netip.AddrPort {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.members)
}

type ddsMember struct {
	network   *privateDDS
	conn      *net.UDPConn
	address   netip.AddrPort
	receiving sync.WaitGroup
}

func (m *ddsMember) Start(receive func([]byte, netip.Addr)) {
	m.receiving.Go(func() {
		buf := make([]byte, 1<<16)
		for {
			n, from, err := m.conn.ReadFromUDPAddrPort(buf)
			if err != nil {
				return
			}
			if slices.Contains(m.network.list(), from) {
				receive(buf[:n], from.Addr())
			}
		}
	})
}

func (m *ddsMember) Domain() int { return 0 }

func (m *ddsMember) Locators() (discovery, data []netip.AddrPort) {
	return []netip.AddrPort{m.address}, []netip.AddrPort{m.address}
}

func (*ddsMember) Route(announced []netip.AddrPort, _ netip.Addr) []netip.AddrPort { return announced }

func (m *ddsMember) Send(datagram []byte, to netip.AddrPort) {
	_, _ = m.conn.WriteToUDPAddrPort(datagram, to) // RTPS expects loss.
}

func (m *ddsMember) Announce(datagram []byte) {
	for _, other := range m.network.list() {
		if other != m.address {
			m.Send(datagram, other)
		}
	}
}

func (m *ddsMember) Close() error {
	m.network.mu.Lock()
	m.network.members = slices.DeleteFunc(m.network.members, func(a netip.AddrPort) bool { return a == m.address })
	m.network.mu.Unlock()
	defer m.receiving.Wait()
	return m.conn.Close()
}
