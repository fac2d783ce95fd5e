package rtps

import (
	"slices"
	"time"
)

// settleTime lets a peer act on an announcement that it has acknowledged. A
// best-effort reader gives no other sign of having matched.
const settleTime = 20 * time.Millisecond

// readerProxy is a writer's view of one reader.
type readerProxy struct {
	writer *Writer
	remote *remote
	first  SeqNum // nothing earlier is meant for it
	acked  SeqNum
	ready  bool
	since  time.Time // the last progress
	beatAt time.Time
	told   bool // best effort: its participant has acknowledged our writer
}

func (r *readerProxy) reliable() bool { return !r.remote.QoS.BestEffort }

func (r *readerProxy) wants(c *change) bool {
	return c.seq >= r.first && (c.to == Prefix{} || c.to == r.remote.GUID.Prefix)
}

func (r *readerProxy) packet() *packet { return r.writer.p.packetTo(r.remote, r.writer.id) }

func (r *readerProxy) send(c *change, flags byte) {
	out := r.packet()
	out.sample(c)
	if r.reliable() {
		r.heartbeat(out, flags)
		if p := r.writer.p; r.beatAt.IsZero() || r.writer.command != nil {
			r.since, r.beatAt = p.now, p.retryAt(p.now)
		}
	}
	out.flush()
}

func (r *readerProxy) heartbeat(out *packet, flags byte) {
	out.heartbeat(r.firstFrom(1), r.writer.last, flags)
}

// firstFrom is the first sample from seq on that this reader can get, now or later.
func (r *readerProxy) firstFrom(seq SeqNum) SeqNum {
	rest := r.writer.from(seq)
	if i := slices.IndexFunc(rest, r.wants); i >= 0 {
		return rest[i].seq
	}
	return r.writer.last + 1
}

func (r *readerProxy) beat() {
	out := r.packet()
	r.heartbeat(out, 0)
	out.flush()
}

func (r *readerProxy) retry() {
	w, p := r.writer, r.writer.p
	r.beatAt = p.retryAt(r.since)
	if !r.reliable() {
		r.awaitSettling()
		return
	}
	if w == p.publications && !r.ready {
		p.tell(r.remote.peer, p.hello) // it cannot answer before it knows us
	}
	r.beat()
}

func (r *readerProxy) awaitSettling() {
	w, p := r.writer, r.writer.p
	if !r.told {
		if r.told = r.remote.peer.publicationsProxy().acked >= w.announcement.seq; r.told {
			r.beatAt = p.after(settleTime)
		}
		return
	}
	r.ready, r.beatAt = true, time.Time{}
	p.notify()
	for _, c := range w.history {
		if r.remote.QoS.Latched && r.wants(c) {
			r.send(c, 0)
		}
	}
}

func (r *readerProxy) receive(m *submessage) {
	switch {
	case !r.reliable():
	case m.kind == kindNackFrag:
		r.repairFragments(m)
	case m.set.base <= 1 && m.set.size == 0 && m.flags&flagFinal == 0:
		r.restart()
	default:
		r.acknowledge(min(m.set.base-1, r.writer.last))
		r.repair(&m.set)
	}
}

// restart answers a reader that has seen no heartbeat, being new or having
// forgotten us. Cyclone drops data until it has one, so it is not ready yet.
func (r *readerProxy) restart() {
	p := r.writer.p
	if r.ready {
		r.ready, r.since, r.remote.seen = false, p.now, p.now
		if r.remote.QoS.Latched {
			r.acked = r.first - 1
		} else {
			r.first = max(r.first, r.acked+1) // it would take a repeat for news
		}
		p.notify()
	}
	r.beatAt = p.retryAt(r.since)
	r.beat()
}

func (r *readerProxy) acknowledge(seq SeqNum) {
	w := r.writer
	if !r.ready {
		r.ready = true
		w.p.notify()
	}
	if seq > r.acked {
		r.acked, r.since = seq, w.p.now
		if w.command != nil {
			w.command.acknowledged(r)
		}
		w.prune()
	}
	if r.acked == w.last {
		r.beatAt = time.Time{}
	}
}

// available returns the sample if it may still be sent to this reader.
func (r *readerProxy) available(seq SeqNum) *change {
	w := r.writer
	rest := w.from(seq)
	if len(rest) == 0 || rest[0].seq != seq || !r.wants(rest[0]) {
		return nil
	}
	if c := w.command; c != nil && !c.repairable() {
		c.finish(ErrLost)
		return nil
	}
	return rest[0]
}

func (r *readerProxy) repair(missing *numberSet) {
	if missing.size == 0 {
		return
	}
	out, next := r.packet(), SeqNum(1)
	for seq := range missing.all() {
		if seq < next || seq > r.writer.last {
			continue
		}
		if c := r.available(seq); c != nil {
			out.sample(c)
		} else {
			next = r.firstFrom(seq + 1) // A reader can ask for only 256 at a time.
			out.gap(seq, next)
		}
	}
	r.heartbeat(out, 0)
	out.flush()
}

func (r *readerProxy) repairFragments(m *submessage) {
	out := r.packet()
	if c := r.available(m.seq); c != nil {
		for n := range m.set.all() {
			if n >= 1 && n <= SeqNum(c.fragmentCount()) {
				out.fragments(c, int(n-1), int(n))
			}
		}
	} else if m.seq >= 1 && m.seq <= r.writer.last {
		out.gap(m.seq, m.seq+1)
	}
	r.heartbeat(out, 0)
	out.flush()
}
