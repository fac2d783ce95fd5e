package rtps

import (
	"encoding/binary"
	"math"
	"net/netip"
	"time"
)

const (
	// fragmentSize, with our headers and a closing heartbeat, fits Ethernet's MTU,
	// so a lost frame costs one fragment.
	fragmentSize     = 1240
	networkDatagram  = 1430
	loopbackDatagram = 64000
	dataOverhead     = 48 // INFO_TS and the fixed part of DATA_FRAG

	// lastCount is where counts start over, in good time before they would wrap.
	lastCount = math.MaxUint32 - 1<<24
)

var (
	le = binary.LittleEndian
	be = binary.BigEndian
)

func appendSeq(b []byte, n SeqNum) []byte {
	return le.AppendUint32(le.AppendUint32(b, uint32(n>>32)), uint32(n))
}

func appendGUID(b []byte, g GUID) []byte {
	return be.AppendUint32(append(b, g.Prefix[:]...), uint32(g.Entity))
}

// appendTime rounds up, so that a peer that rounds down gets the same nanosecond.
func appendTime(b []byte, seconds int64, nanos int) []byte {
	return le.AppendUint32(le.AppendUint32(b, uint32(seconds)), uint32((uint64(nanos)<<32+1e9-1)/1e9))
}

// appendDuration writes 0 as infinity.
func appendDuration(b []byte, d time.Duration) []byte {
	if d == 0 {
		return le.AppendUint32(le.AppendUint32(b, math.MaxInt32), math.MaxUint32)
	}
	return appendTime(b, int64(d/time.Second), int(d%time.Second))
}

func appendBitmap(b []byte, s *numberSet) []byte {
	b = le.AppendUint32(b, s.size)
	for _, word := range s.bits[:(s.size+31)/32] {
		b = le.AppendUint32(b, word)
	}
	return b
}

// closeBlock pads the submessage or parameter at start and fills in its length.
func closeBlock(b []byte, start int) []byte {
	b = append(b, make([]byte, -(len(b)-start)&3)...)
	le.PutUint16(b[start+2:], uint16(len(b)-start-4))
	return b
}

// packet gathers submessages from one endpoint to another into datagrams.
type packet struct {
	transport      Transport
	buf            []byte
	empty          int // length of buf with no submessage in it
	limit          int
	to             []netip.AddrPort
	reader, writer EntityID
	start          int    // of the open submessage
	count          uint32 // rises across all endpoints, so it never restarts for a peer that we forgot
}

func (p *packet) reset(from Prefix, reader, writer EntityID) {
	p.buf = append(append(p.buf[:0], 'R', 'T', 'P', 'S', 2, 3, 0, 0), from[:]...)
	p.reader, p.writer, p.limit = reader, writer, loopbackDatagram
}

// address must precede any submessage. Cyclone ignores a GAP without it.
func (p *packet) address(dest Prefix, to []netip.AddrPort) {
	p.buf = append(append(p.buf, kindDest, flagLittle, 12, 0), dest[:]...)
	p.empty, p.to = len(p.buf), to
	for _, addr := range to {
		if !addr.Addr().IsLoopback() {
			p.limit = networkDatagram
		}
	}
}

func (p *packet) flush() {
	if len(p.buf) > p.empty {
		for _, addr := range p.to {
			p.transport.Send(p.buf, addr)
		}
		p.buf = p.buf[:p.empty]
	}
}

func (p *packet) reserve(size int) {
	if len(p.buf)+size > p.limit {
		p.flush()
	}
}

func (p *packet) open(kind, flags byte) {
	p.start = len(p.buf)
	p.buf = append(p.buf, kind, flags|flagLittle, 0, 0)
	switch kind {
	case kindData:
		p.buf = append(p.buf, 0, 0, 16, 0)
	case kindDataFrag:
		p.buf = append(p.buf, 0, 0, 28, 0)
	}
	p.buf = be.AppendUint32(be.AppendUint32(p.buf, uint32(p.reader)), uint32(p.writer))
}

func (p *packet) closeCounted() {
	p.count++
	p.buf = closeBlock(le.AppendUint32(p.buf, p.count), p.start)
}

// heartbeat never starts a new datagram: it must share the fate of the data before it.
func (p *packet) heartbeat(first, last SeqNum, flags byte) {
	p.open(kindHeartbeat, flags)
	p.buf = appendSeq(appendSeq(p.buf, first), last)
	p.closeCounted()
}

func (p *packet) ackNack(missing *numberSet, flags byte) {
	p.open(kindAckNack, flags)
	p.buf = appendBitmap(appendSeq(p.buf, missing.base), missing)
	p.closeCounted()
}

func (p *packet) nackFrag(seq SeqNum, missing *numberSet) {
	p.reserve(64)
	p.open(kindNackFrag, 0)
	p.buf = appendBitmap(le.AppendUint32(appendSeq(p.buf, seq), uint32(missing.base)), missing)
	p.closeCounted()
}

// gap declares the samples in [from, to) as never coming.
func (p *packet) gap(from, to SeqNum) {
	p.reserve(32)
	p.open(kindGap, 0)
	p.buf = closeBlock(le.AppendUint32(appendSeq(appendSeq(p.buf, from), to), 0), p.start)
}

func (p *packet) openData(kind, flags byte, c *change, size int) {
	p.reserve(dataOverhead + len(c.inline) + size)
	p.buf = appendTime(append(p.buf, kindTimestamp, flagLittle, 8, 0), c.written.Unix(), c.written.Nanosecond())
	if c.inline != nil {
		flags |= flagInline
	}
	p.open(kind, flags)
	p.buf = appendSeq(p.buf, c.seq)
}

// sample adds all of c, in fragments if it must.
func (p *packet) sample(c *change) {
	if len(c.payload) > p.fragmentsPerDatagram()*fragmentSize {
		p.fragments(c, 0, c.fragmentCount())
		return
	}
	flags := byte(flagData)
	if c.disposal {
		flags = flagKey
	}
	p.openData(kindData, flags, c, len(c.payload))
	p.buf = closeBlock(append(append(p.buf, c.inline...), c.payload...), p.start)
}

func (p *packet) fragmentsPerDatagram() int { return p.limit / fragmentSize }

// fragments adds c's fragments [from, to), counted from 0.
func (p *packet) fragments(c *change, from, to int) {
	for from < to {
		count := min(to-from, p.fragmentsPerDatagram())
		part := c.payload[from*fragmentSize : min(len(c.payload), (from+count)*fragmentSize)]
		p.openData(kindDataFrag, 0, c, len(part))
		p.buf = le.AppendUint16(le.AppendUint32(p.buf, uint32(from+1)), uint16(count))
		p.buf = le.AppendUint32(le.AppendUint16(p.buf, fragmentSize), uint32(len(c.payload)))
		p.buf = closeBlock(append(append(p.buf, c.inline...), part...), p.start)
		from += count
	}
}
