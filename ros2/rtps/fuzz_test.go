package rtps

import (
	"bytes"
	"net/netip"
	"runtime"
	"testing"
	"time"
)

var (
	ourPrefix   = Prefix{1}
	theirPrefix = Prefix{2}
	theirAddr   = netip.MustParseAddrPort("192.0.2.1:7410")
)

const (
	theirWriter = 0x100 | keylessWriter
	theirReader = 0x200 | keylessReader
)

// void is a transport that reaches nobody.
type void struct{}

func (void) Start(func([]byte, netip.Addr))                           {}
func (void) Domain() int                                              { return 0 }
func (void) Locators() (_, _ []netip.AddrPort)                        { return nil, nil }
func (void) Route(to []netip.AddrPort, _ netip.Addr) []netip.AddrPort { return to }
func (void) Send([]byte, netip.AddrPort)                              {}
func (void) Announce([]byte)                                          {}
func (void) Close() error                                             { return nil }

func datagram(reader, writer EntityID, fill func(*packet)) []byte {
	out := &packet{transport: void{}}
	out.reset(theirPrefix, reader, writer)
	fill(out)
	return out.buf
}

func introductions() [][]byte {
	data := func(writer EntityID, payload []byte) []byte {
		return datagram(0, writer, func(out *packet) {
			out.sample(&change{seq: 1, payload: payload})
			out.heartbeat(1, 1, 0)
		})
	}
	config, addrs := topic(QoS{Lease: time.Second}), []netip.AddrPort{theirAddr}
	return [][]byte{
		data(participantsWriter, encodeParticipant(theirPrefix, 0, "", addrs, addrs)),
		data(publicationsWriter, encodeEndpoint(GUID{theirPrefix, theirWriter}, &config)),
		data(subscriptionsWriter, encodeEndpoint(GUID{theirPrefix, theirReader}, &config)),
		data(theirWriter, []byte("data")),
	}
}

// acquainted returns a participant that has matched a peer in every way.
func acquainted(t *testing.T) (*Participant, *inbox) {
	p := NewParticipant(void{}, "")
	t.Cleanup(func() { p.Close() })
	config := topic(QoS{Latched: true})
	config.Follow = true
	must(0, must(p.NewWriter(config)).Write(Outgoing{Payload: make([]byte, 5000)}))
	in := newInbox(p, config)
	newInbox(p, topic(QoS{BestEffort: true}))
	for _, d := range introductions() {
		p.receive(d, theirAddr.Addr())
	}
	if len(in.all()) != 1 {
		t.Fatal("the peer is not matched")
	}
	return p, in
}

func FuzzParticipant(f *testing.F) {
	large := &change{seq: 2, payload: make([]byte, fragmentSize+8), inline: encodeRelated(SampleID{GUID{ourPrefix, 1}, 1})}
	some := numberSet{base: 1}
	some.add(1)
	some.add(3)
	seeds := append(introductions(),
		datagram(theirReader, 0x103, func(out *packet) { out.ackNack(&some, flagFinal); out.nackFrag(1, &some) }),
		datagram(0, theirWriter, func(out *packet) { out.fragments(large, 1, 2) }),
	)
	for _, writer := range []EntityID{theirWriter, publicationsWriter, livelinessWriter, participantsWriter} {
		gone := disposal(pidEndpoint, GUID{theirPrefix, theirWriter})
		gone.seq = 2
		seeds = append(seeds, datagram(0, writer, func(out *packet) {
			out.gap(3, 9)
			out.sample(gone)
			out.heartbeat(5, 20, 0)
		}))
	}
	for i, seed := range seeds {
		f.Add(seed, seeds[(i+1)%len(seeds)])
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		p, _ := acquainted(t)
		for _, d := range [][]byte{first, second, first} {
			p.receive(d, theirAddr.Addr())
			p.tick()
		}
		if p.Close(); p.heldBytes != 0 {
			t.Errorf("%d bytes are still charged", p.heldBytes)
		}
	})
}

func fragmentOf(seq SeqNum, size uint32) []byte {
	d := datagram(0, theirWriter, func(out *packet) {
		out.fragments(&change{seq: seq, payload: make([]byte, 2*fragmentSize)}, 0, 1)
	})
	le.PutUint32(d[len(d)-fragmentSize-4:], size)
	return d
}

func TestALengthFieldAloneAllocatesNothing(t *testing.T) {
	p, in := acquainted(t)
	// The writer has earned trust with a large sample.
	p.receive(datagram(0, theirWriter, func(out *packet) {
		out.fragments(&change{seq: 2, payload: make([]byte, 60_000)}, 0, 49)
	}), theirAddr.Addr())
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for seq := range SeqNum(100) {
		p.receive(fragmentOf(3+seq, MaxSample), theirAddr.Addr())
	}
	p.receive(datagram(0, theirWriter, func(out *packet) { out.gap(500, maxSeq-1); out.heartbeat(1, maxSeq-1, 0) }), theirAddr.Addr())
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 2<<20 || len(in.all()) != 2 {
		t.Errorf("%d bytes were allocated, and %d samples came", after.TotalAlloc-before.TotalAlloc, len(in.all()))
	}
}

func TestAnOversizeSampleIsReportedAndHoldsNothingUp(t *testing.T) {
	p, in := acquainted(t)
	p.receive(fragmentOf(2, MaxSample+1), theirAddr.Addr())
	p.receive(datagram(0, theirWriter, func(out *packet) { out.sample(&change{seq: 3, payload: []byte("next")}) }), theirAddr.Addr())
	if got := in.all(); len(got) != 3 || !got[1].Oversize || string(got[2].Payload) != "next" {
		t.Errorf("the reader got %+v", got)
	}
	if must(p.NewWriter(topic(QoS{}))).Write(Outgoing{Payload: make([]byte, MaxSample+1)}) == nil {
		t.Error("an oversize sample was written")
	}
}

func TestBigEndianSubmessagesAreRead(t *testing.T) {
	p, in := acquainted(t)
	d := datagram(0, 0, func(*packet) {})
	d = append(d, 0x7f, 0, 0, 4, 1, 2, 3, 4)                                     // an unknown kind
	d = append(d, kindData, flagData, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0, 0, 1, 3) // length 0: to the end
	p.receive(append(d, 0, 0, 0, 0, 0, 0, 0, 2, 'b', 'i', 'g', '!'), theirAddr.Addr())
	if got := in.all(); len(got) != 2 || !bytes.Equal(got[1].Payload, []byte("big!")) {
		t.Errorf("the reader got %+v", got)
	}
}
