package rtps

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"thingward/ros2/rtps/rtpstest"
)

func TestALateJoinerLearnsExactlyTheEndpointsThatRemain(t *testing.T) {
	for seed := range uint64(10) {
		onPair(t, seed, func(t *testing.T, p *pair) {
			p.SetLoss(0.2)
			var want []string
			for i := range 600 {
				w := must(p.a.NewWriter(EndpointConfig{Topic: fmt.Sprint(1000 + i), Type: "T"}))
				if i%50 < 3 && i%2 == 0 {
					want = append(want, w.config.Topic)
				} else {
					w.Close()
				}
			}
			_, late := p.join(t)
			pass(30 * time.Second)
			for _, other := range []*Participant{p.b, late} {
				var got []string
				for _, e := range other.Endpoints() {
					got = append(got, e.Topic)
				}
				if slices.Sort(got); !slices.Equal(got, want) || !other.CaughtUp() {
					t.Errorf("seed %d: the topics are %v", seed, got)
				}
			}
			if p.a.Close(); len(p.a.publications.history) != len(want) {
				t.Errorf("seed %d: %d announcements are kept", seed, len(p.a.publications.history))
			}
		})
	}
}

func TestAPeerThatLeavesGoesAtOnceAndOneThatCrashesSoon(t *testing.T) {
	onPair(t, 1, func(t *testing.T, p *pair) {
		_, polite := p.join(t)
		must(polite.NewWriter(topic(QoS{})))
		must(p.b.NewWriter(topic(QoS{})))
		in := newInbox(p.a, topic(QoS{}))
		expect := func(after time.Duration, listed, ready int) {
			t.Helper()
			if pass(after); len(in.Matches()) != listed || readyCount(in.Matches()) != ready {
				t.Errorf("the matches are %+v", in.Matches())
			}
		}
		expect(time.Hour, 2, 2)
		polite.Close()
		expect(0, 1, 1)
		p.hostB.Cut(true)
		expect(silentAfter, 1, 0)
		expect(ownLease, 0, 0)
		if _, err := polite.NewWriter(topic(QoS{})); !errors.Is(err, ErrClosed) {
			t.Errorf("a closed participant gave %v", err)
		}
	})
}

func TestGuarantee10MatchesReturnWhicheverSideForgotTheOther(t *testing.T) {
	for _, deaf := range []string{"writer", "reader", "both"} {
		onPair(t, 1, func(t *testing.T, p *pair) {
			w, in := must(p.a.NewWriter(topic(QoS{}))), newInbox(p.b, topic(QoS{}))
			pass(time.Second)
			write(w, "before")
			pass(time.Second)
			p.SetFilter(func(_ []byte, _, to *rtpstest.Host) bool {
				return deaf != "both" && (to == p.hostA) != (deaf == "writer")
			})
			pass(2 * ownLease)
			p.SetFilter(nil)
			pass(5 * time.Second)
			write(w, "after")
			pass(time.Second)
			if in.expect(t, "before after"); readyCount(w.Matches())+readyCount(in.Matches()) != 2 {
				t.Errorf("with a deaf %s, the matches are %+v and %+v", deaf, w.Matches(), in.Matches())
			}
		})
	}
}

func TestEnvironmentSetsTheNetwork(t *testing.T) {
	for _, c := range []struct {
		env  [4]string
		want *UDPConfig
	}{
		{[4]string{"", "", "", ""}, &UDPConfig{Peers: []string{}}},
		{[4]string{"7\r", "localhost", "a; b:7412;", "0"}, &UDPConfig{Domain: 7, Range: Localhost, Peers: []string{"a", "b:7412"}}},
		{[4]string{"", "SUBNET", "a", "1"}, &UDPConfig{Range: Localhost}},
		{[4]string{"233", "", "", ""}, nil},
		{[4]string{"", "LOCAL", "", ""}, nil},
	} {
		for i, name := range []string{"ROS_DOMAIN_ID", "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_STATIC_PEERS", "ROS_LOCALHOST_ONLY"} {
			t.Setenv(name, c.env[i])
		}
		if got, err := UDPConfigFromEnv(); (err != nil) != (c.want == nil) || (err == nil && !reflect.DeepEqual(&got, c.want)) {
			t.Errorf("%q gave %+v, %v", c.env, got, err)
		}
	}
}

func TestRoutesStayWithinTheRange(t *testing.T) {
	addrs := func(texts ...string) (list []netip.AddrPort) {
		for _, s := range texts {
			list = append(list, netip.MustParseAddrPort(s+":7410"))
		}
		return list
	}
	for _, c := range []struct {
		reach           Range
		from            string
		announced, want []netip.AddrPort
	}{
		{Subnet, "192.0.2.5", addrs("172.17.0.1", "192.0.2.5"), addrs("192.0.2.5")},
		{Subnet, "192.0.2.5", addrs("127.0.0.1", "239.255.0.1", "198.51.100.1"), addrs("198.51.100.1")},
		{Localhost, "127.0.0.1", addrs("192.0.2.5"), addrs("127.0.0.1")},
	} {
		u := &udp{config: UDPConfig{Range: c.reach}}
		u.peers.Store(new([]netip.AddrPort))
		u.links.Store(new([]link))
		if got := u.Route(c.announced, netip.MustParseAddr(c.from)); !slices.Equal(got, c.want) {
			t.Errorf("%v from %s goes to %v", c.announced, c.from, got)
		}
	}
}

func TestALateJoinerIsNotWalkedThroughEndpointsLongGone(t *testing.T) {
	onPair(t, 1, func(t *testing.T, p *pair) {
		must(p.a.NewWriter(topic(QoS{})))
		p.a.lock()
		p.a.publications.last += 1 << 16 // as many came and went
		p.a.mu.Unlock()
		must(p.a.NewWriter(topic(QoS{})))
		pass(time.Minute)
		datagrams := 0
		p.SetFilter(func([]byte, *rtpstest.Host, *rtpstest.Host) bool { datagrams++; return true })
		_, late := p.join(t)
		pass(time.Second)
		if p.SetFilter(nil); len(late.Endpoints()) != 2 || datagrams > 200 {
			t.Errorf("after %d datagrams it knows %d endpoints", datagrams, len(late.Endpoints()))
		}
	})
}

// strictCounts does as Fast DDS: it drops a heartbeat whose count does not rise,
// until their sender has said goodbye. It loses the first goodbyes.
func strictCounts(sender *rtpstest.Host, lostGoodbyes int) func([]byte, *rtpstest.Host, *rtpstest.Host) bool {
	var last uint32
	return func(datagram []byte, from, _ *rtpstest.Host) bool {
		for m := newParser(datagram); from == sender && m.next(); {
			if m.writer == participantsWriter && m.inline.disposed {
				if lostGoodbyes--; lostGoodbyes >= 0 {
					return false
				}
				last = 0
			}
			if m.kind == kindHeartbeat { // It ends its datagram.
				count := le.Uint32(datagram[len(datagram)-4:])
				if count <= last {
					return false
				}
				last = count
			}
		}
		return true
	}
}

func TestGuarantee10CommandsStillArriveWhenTheCountRunsOut(t *testing.T) {
	for _, c := range []struct {
		lostGoodbyes int
		outage       time.Duration
	}{{0, 100 * time.Millisecond}, {2, 5 * time.Second}} {
		onCommandPair(t, func(t *testing.T, p *pair, w *Writer, in *inbox) {
			p.SetFilter(strictCounts(p.hostA, c.lostGoodbyes))
			expectEnd(t, must(w.Command(t.Context(), text("before"), prompt)), nil)
			p.a.lock()
			p.a.out.count = math.MaxUint32 - 20
			w.readers[0].beat()
			p.a.mu.Unlock()
			pass(announcePeriod + c.outage)
			for range 30 {
				expectEnd(t, must(w.Command(t.Context(), text(""), prompt)), nil)
			}
			expectEnd(t, must(w.Command(t.Context(), text("after"), prompt)), nil)
			if got := len(in.all()); got != 32 {
				t.Errorf("%d of 32 commands arrived", got)
			}
		})
	}
}

func TestAParticipantOfAnotherDomainIsIgnored(t *testing.T) {
	addrs := []netip.AddrPort{netip.MustParseAddrPort("10.9.9.9:7410")}
	tagged := func(tag string) []byte {
		payload := encodeParticipant(theirPrefix, 0, "", addrs, addrs)
		return parameters(payload[:len(payload)-4]).text(pidDomainTag, tag+"\x00").end()
	}
	for name, c := range map[string]struct {
		payload []byte
		met     bool
	}{
		"ours":       {encodeParticipant(theirPrefix, 0, "", addrs, addrs), true},
		"empty tag":  {tagged(""), true},
		"another id": {encodeParticipant(theirPrefix, 7, "", addrs, addrs), false},
		"a tag":      {tagged("cell2"), false},
	} {
		onPair(t, 1, func(t *testing.T, p *pair) {
			p.a.lock()
			defer p.a.mu.Unlock()
			p.a.onParticipant(&submessage{source: theirPrefix, payload: c.payload}, addrs[0].Addr())
			if met := p.a.peers[theirPrefix] != nil; met != c.met {
				t.Errorf("%s: met is %v", name, met)
			}
		})
	}
}

func TestAReaderWhosePolicyWeCannotServeIsNotMatched(t *testing.T) {
	for _, c := range []struct {
		id    uint16
		value []byte
		want  string
	}{
		{pidRepresentation, word(0), ""},
		{pidRepresentation, append(word(2), 2, 0, 0, 0), ""},
		{pidRepresentation, append(word(1), 2, 0), "XCDR2"},
		{pidRepresentation, word(math.MaxUint32), "XCDR2"},
		{pidDestinationOrder, word(0), ""},
		{pidDestinationOrder, word(1), "source timestamp"},
		{pidDurability, word(1), ""},
		{pidDurability, word(2), "persistent"},
		{pidOwnership, word(1), "ownership"},
	} {
		a, ok := parseAnnouncement(newParameterPayload().add(c.id, c.value).end(), subscriptionsWriter)
		if !ok || !strings.Contains(a.unsupported, c.want) || (c.want == "") != (a.unsupported == "") {
			t.Errorf("parameter %#x with %v gave %q, %v", c.id, c.value, a.unsupported, ok)
		}
	}
}

func TestAReaderThatStartsOverCountsAsNewlyConnecting(t *testing.T) {
	onCommandPair(t, func(t *testing.T, p *pair, w *Writer, _ *inbox) {
		pass(time.Minute)
		p.hostB.Cut(true)
		p.a.lock()
		w.readers[0].receive(&submessage{kind: kindAckNack, set: numberSet{base: 1}})
		p.a.mu.Unlock()
		if m := w.Matches()[0]; m.Ready || time.Since(m.Since) > 0 {
			t.Errorf("ready is %v, since %v ago", m.Ready, time.Since(m.Since))
		}
	})
}
