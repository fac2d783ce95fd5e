package rtps

import (
	"net/netip"
	"strings"
	"time"
)

// Parameter ids.
const (
	pidSentinel         = 0x0001
	pidLease            = 0x0002
	pidTopic            = 0x0005
	pidType             = 0x0007
	pidDomain           = 0x000f
	pidVersion          = 0x0015
	pidVendor           = 0x0016
	pidReliability      = 0x001a
	pidLiveliness       = 0x001b
	pidDurability       = 0x001d
	pidOwnership        = 0x001f
	pidDeadline         = 0x0023
	pidDestinationOrder = 0x0025
	pidPartition        = 0x0029
	pidUserData         = 0x002c
	pidEndpointLocator  = 0x002f
	pidDataLocator      = 0x0031
	pidDiscoveryLocator = 0x0032
	pidHistory          = 0x0040
	pidParticipant      = 0x0050
	pidBuiltins         = 0x0058
	pidEndpoint         = 0x005a
	pidKeyHash          = 0x0070
	pidStatus           = 0x0071
	pidRepresentation   = 0x0073
	pidRelated          = 0x0083
	pidDomainTag        = 0x4014
	pidRelatedLegacy    = 0x800f
)

const (
	locatorUDPv4 = 1
	maxLocators  = 16
	maxText      = 1024 // of a name or user data that we keep

	hasDiscovery  = 0x03f // bits of pidBuiltins
	hasLiveliness = 0xc00
)

// Endpoint describes a reader or writer that another participant announced.
type Endpoint struct {
	GUID     GUID
	Vendor   Vendor
	Writer   bool
	Topic    string
	Type     string
	QoS      QoS
	UserData string
}

// announcement is a decoded discovery sample, of a participant or an endpoint.
type announcement struct {
	Endpoint
	lease           time.Duration
	builtins        uint32
	domain          int64 // -1 if it is not named
	domainTag       string
	discovery, data []netip.AddrPort
	unsupported     string // a policy that ROS never sets and we cannot match
}

// parseAnnouncement decodes the sample of the given discovery writer.
func parseAnnouncement(payload []byte, from EntityID) (a announcement, ok bool) {
	if len(payload) < 4 || payload[0] != 0 || payload[1]&^1 != 2 {
		return a, false
	}
	a.Writer = from == publicationsWriter
	a.QoS.BestEffort = !a.Writer
	a.domain = -1
	a.lease = 100 * time.Second // the specification's default
	c := cursor{rest: payload[4:], little: payload[1]&1 != 0}
	for {
		id, value, more := c.parameter()
		if !more {
			return a, !c.bad && max(len(a.Topic), len(a.Type), len(a.UserData)) <= maxText
		}
		if id == pidEndpoint || (id == pidParticipant && from == participantsWriter) {
			a.GUID = value.guid()
		}
		a.read(id, &value)
		a.readUnsupported(id, value)
		a.QoS.read(id, &value)
		c.bad = value.bad
	}
}

func (a *announcement) read(id uint16, v *cursor) {
	switch id {
	case pidTopic:
		a.Topic = strings.TrimSuffix(v.text(), "\x00")
	case pidType:
		a.Type = strings.TrimSuffix(v.text(), "\x00")
	case pidUserData:
		a.UserData = v.text()
	case pidLease:
		a.lease = v.duration()
	case pidBuiltins:
		a.builtins = v.u32()
	case pidDiscoveryLocator:
		a.discovery = v.appendLocator(a.discovery)
	case pidDataLocator, pidEndpointLocator:
		a.data = v.appendLocator(a.data)
	case pidDomain:
		a.domain = int64(v.u32())
	case pidDomainTag:
		a.domainTag = strings.TrimSuffix(v.text(), "\x00")
	}
}

// inDomain matters since ports do not keep domains apart: those of high ones are
// also handed out at random, and a static peer may name any.
func (a *announcement) inDomain(id int) bool {
	return (a.domain < 0 || a.domain == int64(id)) && a.domainTag == ""
}

// readUnsupported notes a policy for which the peer will not match us. A
// best-effort reader gives no sign of that, and its commands would count as sent.
func (a *announcement) readUnsupported(id uint16, v cursor) {
	switch id {
	case pidDurability:
		if !a.Writer && v.u32() > 1 {
			a.unsupported = "transient or persistent durability"
		}
	case pidDestinationOrder:
		if !a.Writer && v.u32() != 0 {
			a.unsupported = "order by source timestamp"
		}
	case pidRepresentation:
		if !v.listsPlainCDR() {
			a.unsupported = "an encoding other than plain CDR, such as XCDR2"
		}
	case pidOwnership:
		if v.u32() != 0 {
			a.unsupported = "exclusive ownership"
		}
	case pidPartition:
		if v.u32() != 0 && strings.Trim(v.text(), "*\x00") != "" {
			a.unsupported = "a partition"
		}
	}
}

// listsPlainCDR reads a list of data representations. An empty one means plain CDR.
func (c *cursor) listsPlainCDR() bool {
	count := c.u32()
	for i := uint32(0); i < count && !c.bad; i++ {
		if c.u16() == 0 {
			return !c.bad
		}
	}
	return count == 0
}

func (q *QoS) read(id uint16, v *cursor) {
	switch id {
	case pidReliability:
		q.BestEffort = v.u32() < 2
	case pidDurability:
		q.Latched = v.u32() != 0
	case pidDeadline:
		q.Deadline = v.duration()
	case pidLiveliness:
		q.Liveliness, q.Lease = min(Liveliness(v.u32()), ManualByTopic), v.duration()
	}
}

func (c *cursor) appendLocator(list []netip.AddrPort) []netip.AddrPort {
	kind, port, address := c.u32(), c.u32(), c.take(16)
	if c.bad || kind != locatorUDPv4 || port == 0 || port > 0xffff || len(list) == maxLocators {
		return list
	}
	return append(list, netip.AddrPortFrom(netip.AddrFrom4([4]byte(address[12:])), uint16(port)))
}

// parameters is a little-endian parameter list being written.
type parameters []byte

func newParameterPayload() parameters { return parameters{0, 3, 0, 0} }

func (p parameters) add(id uint16, value []byte) parameters {
	return closeBlock(append(append(le.AppendUint16(p, id), 0, 0), value...), len(p))
}

func (p parameters) text(id uint16, s string) parameters {
	return p.add(id, append(word(uint32(len(s))), s...))
}

func (p parameters) locators(id uint16, list []netip.AddrPort) parameters {
	for _, addr := range list {
		value := append(le.AppendUint32(word(locatorUDPv4), uint32(addr.Port())), make([]byte, 12)...)
		p = p.add(id, append(value, addr.Addr().AsSlice()...))
	}
	return p
}

func (p parameters) end() []byte { return p.add(pidSentinel, nil) }

func word(n uint32) []byte { return le.AppendUint32(nil, n) }

func encodeParticipant(prefix Prefix, domain int, userData string, discovery, data []netip.AddrPort) []byte {
	return newParameterPayload().
		add(pidVersion, []byte{2, 3}).
		add(pidVendor, []byte{0, 0}).
		add(pidParticipant, appendGUID(nil, GUID{prefix, participantEntity})).
		add(pidDomain, word(uint32(domain))).
		add(pidBuiltins, word(hasDiscovery|hasLiveliness)).
		add(pidLease, appendDuration(nil, ownLease)).
		locators(pidDiscoveryLocator, discovery).
		locators(pidDataLocator, data).
		text(pidUserData, userData).
		end()
}

func encodeEndpoint(guid GUID, c *EndpointConfig) []byte {
	reliability, durability := uint32(2), uint32(0)
	if c.QoS.BestEffort {
		reliability = 1
	}
	if c.QoS.Latched {
		durability = 1
	}
	return newParameterPayload().
		add(pidEndpoint, appendGUID(nil, guid)).
		add(pidParticipant, appendGUID(nil, GUID{guid.Prefix, participantEntity})).
		text(pidTopic, c.Topic+"\x00").
		text(pidType, c.Type+"\x00").
		add(pidReliability, appendDuration(word(reliability), 100*time.Millisecond)).
		add(pidDurability, word(durability)).
		add(pidHistory, le.AppendUint32(word(0), uint32(c.QoS.depth()))).
		add(pidDeadline, appendDuration(nil, c.QoS.Deadline)).
		add(pidLiveliness, appendDuration(word(uint32(c.QoS.Liveliness)), c.QoS.Lease)).
		text(pidUserData, c.UserData).
		end()
}

func keyed(guid GUID) parameters { return parameters{}.add(pidKeyHash, appendGUID(nil, guid)) }

// disposal says that a participant or endpoint has gone. Fast DDS reads the key
// hash and Cyclone the serialized key.
func disposal(id uint16, guid GUID) *change {
	return &change{
		disposal: true,
		inline:   keyed(guid).add(pidStatus, []byte{0, 0, 0, 3}).end(),
		payload:  newParameterPayload().add(id, appendGUID(nil, guid)).end(),
	}
}

// encodeRelated sends the standard id first: Fast DDS 2.6 knows only the legacy
// one, and from 2.14 it stops reading when another vendor sends that.
func encodeRelated(id SampleID) []byte {
	if id == (SampleID{}) {
		return nil
	}
	value := appendSeq(appendGUID(nil, id.GUID), id.Seq)
	return make(parameters, 0, 60).add(pidRelated, value).add(pidRelatedLegacy, value).end()
}
