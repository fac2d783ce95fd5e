package rtps

import (
	"net/netip"
	"slices"
	"time"
)

const (
	ownLease       = 10 * time.Second
	longestLease   = 2 * time.Minute // that we grant a peer
	announcePeriod = 1500 * time.Millisecond

	quietAfter  = time.Second // when we start to prod a peer
	prodPeriod  = 200 * time.Millisecond
	silentAfter = 3 * time.Second // when it stops counting as present
)

// peer is a discovered participant.
type peer struct {
	prefix          Prefix
	vendor          Vendor
	source          netip.Addr
	discovery, data []netip.AddrPort
	lease           time.Duration
	endpoints       map[EntityID]*remote
	links           int // matches with endpoints of our user

	told     []netip.AddrPort // our locators when we met
	heard    time.Time        // any submessage
	answered time.Time        // any but an announcement, which does not show that it can reach us
	asserted time.Time        // manual liveliness
	expected time.Time        // since when we expect answers: the first of those matches
	prodAt   time.Time
	silent   bool
}

// discovery is the part of a participant that finds the others.
type discovery struct {
	peers      map[Prefix]*peer
	topics     map[string][]*remote
	remotes    int
	locators   []netip.AddrPort // ours
	version    SeqNum           // of our announcement
	started    time.Time
	announceAt time.Time
	assertAt   time.Time
	recounted  bool // see recount

	publications, subscriptions, liveliness *Writer
	builtinReaders                          [3]*Reader
}

func (p *Participant) startDiscovery() {
	p.peers, p.topics = map[Prefix]*peer{}, map[string][]*remote{}
	p.version, p.started, p.announceAt = 1, p.now, p.now
	// A discovery writer keeps one sample per endpoint, however many there are.
	p.publications = p.builtinWriter(publicationsWriter, maxEndpoints)
	p.subscriptions = p.builtinWriter(subscriptionsWriter, maxEndpoints)
	p.liveliness = p.builtinWriter(livelinessWriter, 1)
	p.builtinReaders = [3]*Reader{
		p.builtinReader(publicationsReader, p.onEndpoint),
		p.builtinReader(subscriptionsReader, p.onEndpoint),
		p.builtinReader(livelinessReader, p.onLiveliness),
	}
}

func (p *Participant) builtinWriter(id EntityID, depth int) *Writer {
	w := &Writer{p: p, id: id, config: EndpointConfig{QoS: QoS{Latched: true, Depth: depth}}}
	p.locals[""] = append(p.locals[""], w)
	return w
}

func (p *Participant) builtinReader(id EntityID, deliver func(Sample)) *Reader {
	r := &Reader{p: p, id: id, config: EndpointConfig{QoS: QoS{Latched: true}}, deliver: deliver}
	p.locals[""] = append(p.locals[""], r)
	return r
}

func (p *Participant) locatorsFor(peer netip.Addr) (discovery, data []netip.AddrPort) {
	if m, ok := p.transport.(multihomed); ok {
		return m.locatorsFor(peer)
	}
	return p.transport.Locators()
}

// hello is our announcement to a peer at this address.
func (p *Participant) hello(peer netip.Addr) []byte {
	if all, _ := p.transport.Locators(); !slices.Equal(all, p.locators) {
		p.locators = all
		p.version++
	}
	discovery, data := p.locatorsFor(peer)
	payload := encodeParticipant(p.prefix, p.transport.Domain(), p.userData, discovery, data)
	return p.participantDatagram(&change{payload: payload, inline: keyed(p.GUID()).end()})
}

func (p *Participant) goodbye(netip.Addr) []byte {
	p.version++
	datagram := p.participantDatagram(disposal(pidParticipant, p.GUID()))
	p.version++ // any later hello is newer
	return datagram
}

// participantDatagram names no destination, since Cyclone answers at once only when none is named.
func (p *Participant) participantDatagram(c *change) []byte {
	c.seq, c.written = p.version, p.now
	p.out.reset(p.prefix, participantsReader, participantsWriter)
	p.out.sample(c)
	return p.out.buf
}

func (p *Participant) announce(say func(netip.Addr) []byte) {
	if m, ok := p.transport.(multihomed); ok {
		m.announceEach(say)
	} else {
		p.transport.Announce(say(netip.Addr{}))
	}
	for _, peer := range p.peers {
		p.tell(peer, say)
	}
}

func (p *Participant) tell(peer *peer, say func(netip.Addr) []byte) {
	datagram := say(peer.source)
	for _, addr := range peer.discovery {
		p.transport.Send(datagram, addr)
	}
}

func (p *Participant) leave() {
	for _, locals := range p.locals {
		for _, l := range locals {
			l.unmatchAll()
		}
	}
	p.announce(p.goodbye)
}

// recount starts the count of heartbeats and acknowledgements over, which takes
// months. Fast DDS ignores any count below the last, so every peer must meet us anew.
func (p *Participant) recount() {
	p.announce(p.goodbye)
	for _, peer := range p.peers {
		p.forgetPeer(peer)
	}
	p.out.count, p.recounted, p.started, p.announceAt = 0, true, p.now, p.now
}

// mustMeetAnew reports whether a peer holds something outdated about us: the
// address that it first heard or, having missed our goodbye, an old count.
func (p *Participant) mustMeetAnew(peer *peer) bool {
	proxy := peer.publicationsProxy()
	if !peer.silent && proxy.ready {
		return false
	}
	ours, _ := p.locatorsFor(peer.source)
	return !slices.Equal(peer.told, ours) || (p.recounted && !proxy.ready && p.now.Sub(proxy.since) > silentAfter)
}

func (p *Participant) tickDiscovery() {
	if p.out.count >= lastCount {
		p.recount()
	}
	for _, peer := range p.peers {
		if p.due(peer.heard.Add(peer.lease)) {
			p.forgetPeer(peer)
		} else if peer.links > 0 || peer.silent {
			p.checkPresence(peer)
		}
	}
	if p.due(p.announceAt) {
		p.announce(p.hello)
		p.announceAt = p.after(min(max(p.now.Sub(p.started)/2, 50*time.Millisecond), announcePeriod))
	}
	if p.due(p.assertAt) {
		p.assertLiveliness()
	}
}

// checkPresence prods a quiet peer with a heartbeat, which every vendor answers.
func (p *Participant) checkPresence(peer *peer) {
	since := later(peer.answered, peer.expected)
	if !peer.silent && p.due(since.Add(silentAfter)) {
		peer.silent = true
		p.refollow(peer)
	}
	if p.due(later(since.Add(quietAfter), peer.prodAt)) {
		peer.prodAt = p.after(prodPeriod)
		peer.publicationsProxy().beat()
	}
}

// publicationsProxy is our view of the reader by which the peer learns of our writers.
func (peer *peer) publicationsProxy() *readerProxy {
	return peer.endpoints[publicationsReader].sinks[0]
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (p *Participant) heardFrom(peer *peer, m *submessage) {
	if peer.heard = p.now; m.writer == participantsWriter {
		return
	}
	if peer.answered = p.now; peer.silent {
		peer.silent = false
		p.refollow(peer)
	}
}

// refollow reconsiders the topics of a peer that fell silent or came back.
func (p *Participant) refollow(peer *peer) {
	for _, r := range peer.endpoints {
		if !r.GUID.Entity.builtin() {
			p.follow(r.Topic)
		}
	}
	p.notify()
}

func (p *Participant) onParticipant(m *submessage, from netip.Addr) {
	known := p.peers[m.source]
	if m.inline.disposed {
		if known != nil {
			p.forgetPeer(known)
		}
		return
	}
	a, ok := parseAnnouncement(m.payload, participantsWriter)
	if !ok || a.GUID.Prefix != m.source || !a.inDomain(p.transport.Domain()) {
		return
	}
	if known != nil {
		if p.relocate(known, &a, from); !p.mustMeetAnew(known) {
			return
		}
		p.tell(known, p.goodbye)
		p.forgetPeer(known)
	}
	peer := &peer{prefix: m.source, vendor: m.vendor, lease: shorter(a.lease, longestLease), heard: p.now, endpoints: map[EntityID]*remote{}}
	peer.told, _ = p.locatorsFor(from)
	p.relocate(peer, &a, from)
	if len(peer.discovery) == 0 || len(p.peers) == maxPeers {
		return
	}
	p.peers[peer.prefix] = peer
	p.tell(peer, p.hello)
	p.matchBuiltins(peer, a.builtins)
	p.notify()
}

// relocate takes a peer's addresses, unless those in use are still announced
// and working: one with several interfaces is heard from each in turn.
func (p *Participant) relocate(peer *peer, a *announcement, from netip.Addr) {
	if peer.source.IsValid() && !peer.silent && slices.Equal(peer.discovery, p.transport.Route(a.discovery, peer.source)) {
		return
	}
	peer.source = from
	peer.discovery, peer.data = p.transport.Route(a.discovery, from), p.transport.Route(a.data, from)
	for id, r := range peer.endpoints {
		r.route = peer.data
		if id.builtin() {
			r.route = peer.discovery
		}
	}
}

func (p *Participant) matchBuiltins(peer *peer, builtins uint32) {
	add := func(id EntityID, writer bool) *remote {
		e := &Endpoint{GUID: GUID{peer.prefix, id}, Vendor: peer.vendor, Writer: writer, QoS: QoS{Latched: true}}
		peer.endpoints[id] = &remote{Endpoint: e, peer: peer, route: peer.discovery}
		return peer.endpoints[id]
	}
	for i, w := range []*Writer{p.publications, p.subscriptions, p.liveliness} {
		if w != p.liveliness || builtins&hasLiveliness == hasLiveliness {
			r := p.builtinReaders[i]
			w.match(add(r.id, false))
			r.match(add(w.id, true))
		}
	}
}

func (p *Participant) forgetPeer(peer *peer) {
	peer.silent = true // so that nobody follows the endpoints that go last
	for _, r := range peer.endpoints {
		p.forget(r)
	}
	delete(p.peers, peer.prefix)
}
