package mqtt

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"thingward/wot"
)

// A peer plays a broker, packet by packet, for what no real one does on demand.
type peer struct {
	t *testing.T
	net.Conn
	in *bufio.Reader
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// accept takes a connection and returns the protocol level that it asks for.
func accept(t *testing.T, listener net.Listener) (*peer, byte) {
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	p := &peer{t, conn, bufio.NewReader(conn)}
	t.Cleanup(func() { conn.Close() })
	return p, p.expect(packets.CONNECT).body[6]
}

// expect returns the next packet but for pings, which go unanswered.
func (p *peer) expect(kind byte) frame {
	p.t.Helper()
	for {
		f, err := readFrame(p.in)
		if err != nil || f.kind != kind && f.kind != packets.PINGREQ {
			p.t.Fatalf("got packet type %d, %v; want type %d", f.kind, err, kind)
		}
		if f.kind == kind {
			return f
		}
	}
}

func (p *peer) send(packet ...byte) {
	if _, err := p.Write(packet); err != nil {
		p.t.Fatal(err)
	}
}

func (p *peer) expectReset() {
	p.t.Helper()
	if _, err := io.Copy(io.Discard, p.in); !errors.Is(err, syscall.ECONNRESET) {
		p.t.Fatalf("the connection ended with %v, want a reset", err)
	}
}

func inBackground[T any](work func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- work() }()
	return result
}

func dialInBackground(t *testing.T, listener net.Listener) <-chan *Conn {
	return inBackground(func() *Conn {
		conn, err := Dial(t.Context(), Options{Address: listener.Addr().String()})
		if err != nil {
			t.Error(err)
			return nil
		}
		t.Cleanup(func() { conn.fail(errClosed); conn.Close() })
		return conn
	})
}

func connect(t *testing.T, properties ...byte) (*Conn, *peer) {
	t.Parallel()
	listener := listen(t)
	conn := dialInBackground(t, listener)
	p, _ := accept(t, listener)
	p.send(append([]byte{0x20, byte(3 + len(properties)), 0, 0, byte(len(properties))}, properties...)...)
	return <-conn, p
}

type inbox chan Message

func (inbox) Up()              {}
func (i inbox) Hear(m Message) { i <- m }

func (p *peer) subscribe(conn *Conn, filter string, verdict byte) (inbox, error) {
	heard := make(inbox, 8)
	result := inBackground(func() error {
		_, err := conn.Subscribe(p.t.Context(), filter, 0, heard)
		return err
	})
	id := p.expect(packets.SUBSCRIBE).body
	p.send(0x90, 4, id[0], id[1], 0, verdict)
	return heard, <-result
}

func TestGuarantee3UnreceiptedCommandResetsTheConnection(t *testing.T) {
	for name, c := range map[string]struct {
		qos      byte
		handling Handling
	}{"QoS 0": {0, Checked}, "QoS 0 unchecked": {0, Unchecked}, "QoS 1": {1, Checked}, "QoS 2": {2, Checked}} {
		t.Run(name, func(t *testing.T) {
			conn, p := connect(t)
			ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
			defer cancel()
			err := conn.Publish(ctx, &Message{Topic: "a", QoS: c.qos}, c.handling)
			if (err == nil) != (c.handling == Unchecked) || errors.Is(err, wot.ErrNotSent) {
				t.Errorf("got %v", err)
			}
			p.expectReset()
			if <-conn.Done(); !errors.Is(conn.Err(), errLate) {
				t.Errorf("it ended with %v", conn.Err())
			}
		})
	}
}

func TestGuarantee3EndedContextSendsNothing(t *testing.T) {
	conn, p := connect(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for qos := range byte(3) {
		if err := conn.Publish(ctx, &Message{Topic: "late", QoS: qos}, Checked); !errors.Is(err, wot.ErrNotSent) {
			t.Errorf("QoS %d: got %v", qos, err)
		}
	}
	if err := conn.Publish(t.Context(), &Message{Topic: "live"}, Unchecked); err != nil {
		t.Fatal(err)
	}
	if body := p.expect(packets.PUBLISH).body; !bytes.Contains(body, []byte("live")) {
		t.Errorf("the broker got %q", body)
	}
}

func TestStopPassesAFullWindow(t *testing.T) {
	conn, p := connect(t, packets.PropReceiveMaximum, 0, 2)
	inBackground(func() error { return conn.Publish(t.Context(), &Message{Topic: "a", QoS: 1}, Checked) })
	p.expect(packets.PUBLISH)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := conn.Publish(ctx, &Message{Topic: "b", QoS: 1}, Checked); !errors.Is(err, wot.ErrNotSent) {
		t.Errorf("beyond the window: %v", err)
	}
	stop := inBackground(func() error { return conn.Publish(t.Context(), &Message{Topic: "s", QoS: 1}, Urgent) })
	body := p.expect(packets.PUBLISH).body
	p.send(0x40, 2, body[3], body[4])
	if err := <-stop; err != nil || body[2] != 's' {
		t.Errorf("the broker got %q, and the stop %v", body, err)
	}
}

func TestPacketsStayWholeAndInOrderWhenTheSocketTakesOnlyPart(t *testing.T) {
	conn, p := connect(t)
	if err := conn.socket.SetWriteBuffer(1); err != nil {
		t.Fatal(err)
	}
	const count = 12
	payload := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, 60_000) }
	for i := range count {
		conn.mu.Lock()
		conn.wrote = time.Time{} // The link seems quiet, so each call tries the socket itself.
		conn.mu.Unlock()
		if err := conn.Publish(t.Context(), &Message{Topic: "a", Payload: payload(i)}, Unchecked); err != nil {
			t.Fatal(err)
		}
	}
	for i := range count {
		var heard publication
		if err := heard.parse(p.expect(packets.PUBLISH), true); err != nil || !bytes.Equal(heard.Payload, payload(i)) {
			t.Fatalf("message %d is damaged or out of order (%v)", i, err)
		}
	}
}

func TestGuarantee3LaterPacketTakesNoOverdueCommandWithIt(t *testing.T) {
	conn, p := connect(t)
	conn.mu.Lock() // This keeps the writer away, as a stalled process would.
	conn.wrote = time.Now().Add(time.Hour)
	_, first := conn.enqueueLocked(t.Context(), &packets.Publish{Topic: "late", Properties: &packets.Properties{}}, Unchecked, nil)
	conn.wrote, conn.outDeadline = time.Time{}, time.Now().Add(-time.Second)
	_, second := conn.enqueueLocked(t.Context(), &packets.Publish{Topic: "next", Properties: &packets.Properties{}}, Unchecked, nil)
	conn.mu.Unlock()
	if err := errors.Join(first, second); err != nil {
		t.Fatal(err)
	}
	if f, err := readFrame(p.in); !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("the broker got %q, %v; want a reset", f.body, err)
	}
}

func TestBrokerLimitsAreKept(t *testing.T) {
	conn, p := connect(t, packets.PropMaximumQOS, 0, packets.PropRetainAvailable, 0, packets.PropMaximumPacketSize, 0, 0, 0, 100)
	for _, m := range []*Message{{Topic: "a", Retain: true}, {Topic: "a", Payload: make([]byte, 100)}} {
		if err := conn.Publish(t.Context(), m, Checked); !errors.Is(err, wot.ErrNotSent) {
			t.Errorf("got %v", err)
		}
	}
	if err := conn.Publish(t.Context(), &Message{Topic: "b", QoS: 2}, Unchecked); err != nil {
		t.Fatal(err)
	}
	if f := p.expect(packets.PUBLISH); f.flags != 0 || f.body[2] != 'b' {
		t.Errorf("the broker got %+v", f)
	}
}

func TestRefusedSubscriptionIsAnError(t *testing.T) {
	conn, p := connect(t)
	if _, err := p.subscribe(conn, "a", 0x87); err == nil || !strings.Contains(err.Error(), "not authorized") {
		t.Errorf("got %v", err)
	}
}

func TestOneCopyCanServeSeveralFilters(t *testing.T) {
	conn, p := connect(t)
	first, _ := p.subscribe(conn, "a", 0)
	second, _ := p.subscribe(conn, "+", 0)
	p.send(0x30, 9, 0, 1, 'a', 4, packets.PropSubscriptionIdentifier, 1, packets.PropSubscriptionIdentifier, 2, 'x')
	if a, b := <-first, <-second; string(a.Payload) != "x" || string(b.Payload) != "x" {
		t.Errorf("heard %q and %q", a.Payload, b.Payload)
	}
}

func TestOversizedPayloadIsReportedAndTheLinkLives(t *testing.T) {
	conn, p := connect(t)
	heard, _ := p.subscribe(conn, "a", 0)
	for _, size := range []int{wot.MaxPayload + 2*headRoom, 3} {
		if _, err := (&packets.Publish{Topic: "a", Payload: make([]byte, size)}).WriteTo(p); err != nil {
			t.Fatal(err)
		}
	}
	if big, small := <-heard, <-heard; !big.TooLarge || big.Payload != nil || small.TooLarge || len(small.Payload) != 3 {
		t.Errorf("heard %v then %v", big.TooLarge, small)
	}
}

func TestGuarantee5WhatAStallHeldUpIsNotLive(t *testing.T) {
	conn, p := connect(t)
	heard, _ := p.subscribe(conn, "a", 0)
	conn.mu.Lock()
	conn.pingLocked().sent = time.Now().Add(-2 * stallLimit)
	conn.mu.Unlock()
	p.send(0x30, 4, 0, 1, 'a', 0, 0xd0, 0, 0x30, 4, 0, 1, 'a', 0)
	if before, after := <-heard, <-heard; !before.Delayed || after.Delayed {
		t.Errorf("delayed is %v before the ping's answer and %v after", before.Delayed, after.Delayed)
	}
}

func TestOneHangUpIsNoReasonToFallBack(t *testing.T) {
	for hangUps, want := range []byte{5, 5, 4} {
		listener := listen(t)
		conn := dialInBackground(t, listener)
		for range hangUps {
			p, _ := accept(t, listener)
			p.Close()
		}
		p, level := accept(t, listener)
		p.send(0x20, 2, 0, 0)
		if got := (<-conn).Version5(); level != want || got != (want == 5) {
			t.Errorf("after %d hang-ups: level %d", hangUps, level)
		}
	}
}

func FuzzPublication(f *testing.F) {
	f.Add([]byte{0x32, 11, 0, 1, 'a', 0, 7, 4, 9, 0, 1, 'c', 'x'})
	f.Add([]byte{0x31, 12, 0, 1, 'a', 7, 38, 0, 1, 'k', 0, 1, 'v', 'x'})
	f.Fuzz(func(t *testing.T, data []byte) {
		raw, err := readFrame(bufio.NewReader(bytes.NewReader(data)))
		var ours publication
		if _, _ = parseConnack(raw); err != nil || raw.kind != packets.PUBLISH || ours.parse(raw, true) != nil {
			return
		}
		packet, err := packets.ReadPacket(bytes.NewReader(data))
		if err != nil {
			return
		}
		theirs := packet.Content.(*packets.Publish)
		if ours.Topic != theirs.Topic || ours.id != theirs.PacketID || !bytes.Equal(ours.Payload, theirs.Payload) ||
			!bytes.Equal(ours.Correlation, theirs.Properties.CorrelationData) || !reflect.DeepEqual(ours.User, theirs.Properties.User) {
			t.Errorf("we read %+v, and Paho %v", ours, theirs)
		}
	})
}
