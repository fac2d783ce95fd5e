package rtps

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// skipNotice is when a reader hears of a sample that was not for it, so that the history can let go.
const skipNotice = 500 * time.Millisecond

// change is a sample in a writer's history.
type change struct {
	seq      SeqNum
	payload  []byte
	inline   []byte
	written  time.Time
	to       Prefix // if set, the only participant that gets it
	disposal bool
}

func (c *change) fragmentCount() int { return (len(c.payload) + fragmentSize - 1) / fragmentSize }

// Outgoing is a sample to be sent.
type Outgoing struct {
	// Payload starts with its encapsulation header, and belongs to the writer from now on.
	Payload []byte
	// Related, if set, travels beside the payload.
	Related SampleID
	// To, if set, is the only participant that gets the sample.
	To Prefix
}

// Writer sends the samples of one topic.
type Writer struct {
	endpoint
	history []*change // by rising seq, with holes
	last    SeqNum
	readers []*readerProxy
	command *Command // in flight
}

// NewWriter announces a writer.
func (p *Participant) NewWriter(config EndpointConfig) (*Writer, error) {
	w := &Writer{p: p, kind: keylessWriter, config: config}
	return w, p.add(w)
}

// Close withdraws the writer and whatever it has not delivered.
func (w *Writer) Close() { w.p.remove(w) }

// Matches lists the readers of the topic.
func (w *Writer) Matches() []Match { return w.p.matches(w) }

// Last returns the number of the latest sample.
func (w *Writer) Last() SeqNum {
	w.p.mu.Lock()
	defer w.p.mu.Unlock()
	return w.last
}

// Write sends a sample to the readers matched now. It never blocks, and a
// reliable writer repairs it for as long as it stays in the history.
func (w *Writer) Write(o Outgoing) error {
	w.p.lock()
	defer w.p.mu.Unlock()
	c, err := w.admit(o)
	if err == nil {
		w.publish(c)
	}
	return err
}

func (w *Writer) admit(o Outgoing) (*change, error) {
	switch {
	case w.closed || w.p.closed:
		return nil, ErrClosed
	case len(o.Payload) > MaxSample:
		return nil, fmt.Errorf("the message has %d bytes, and the limit is %d", len(o.Payload), MaxSample)
	}
	return &change{payload: o.Payload, inline: encodeRelated(o.Related), to: o.To}, nil
}

func (w *Writer) publish(c *change) {
	w.record(c)
	// Discovery wants its acknowledgements at once; data can wait for the next heartbeat.
	flags := byte(flagFinal)
	if w.id.builtin() {
		flags = 0
	}
	for _, r := range w.readers {
		if r.wants(c) {
			r.send(c, flags)
		} else if r.beatAt.IsZero() && r.reliable() {
			r.since, r.beatAt = w.p.now, w.p.after(skipNotice)
		}
	}
	w.prune()
}

func (w *Writer) record(c *change) {
	w.last++
	c.seq, c.written = w.last, w.p.now
	if len(w.history) >= w.config.QoS.depth() {
		w.history[0] = nil
		w.history = w.history[1:]
	}
	w.history = append(w.history, c)
}

func (w *Writer) drop(c *change) { w.history = without(w.history, c) }

// from returns the history from seq on.
func (w *Writer) from(seq SeqNum) []*change {
	i, _ := slices.BinarySearchFunc(w.history, seq, func(c *change, seq SeqNum) int { return cmp.Compare(c.seq, seq) })
	return w.history[i:]
}

// prune forgets what everyone has and no late joiner will need.
func (w *Writer) prune() {
	acked := w.last
	for _, r := range w.readers {
		if r.reliable() {
			acked = min(acked, r.acked)
		}
	}
	if w.config.QoS.Latched {
		w.history = slices.DeleteFunc(w.history, func(c *change) bool { return c.disposal && c.seq <= acked })
		return
	}
	for len(w.history) > 0 && w.history[0].seq <= acked {
		w.history[0] = nil
		w.history = w.history[1:]
	}
}

func (w *Writer) qosFor(readers []*remote) QoS {
	qos := w.config.QoS
	for _, r := range readers {
		qos = qos.raisedTo(r.QoS)
	}
	return qos
}

func (w *Writer) match(to *remote) {
	r := &readerProxy{writer: w, remote: to, first: w.last + 1, since: w.p.now}
	if to.QoS.Latched && w.command == nil {
		r.first = 1
	}
	r.acked = r.first - 1
	w.readers, to.sinks = append(w.readers, r), append(to.sinks, r)
	w.linked(to, 1)
	r.beatAt = w.p.retryAt(r.since)
	if r.reliable() {
		r.beat()
	}
}

func (w *Writer) proxy(to *remote) *readerProxy {
	for _, r := range to.sinks {
		if r.writer == w {
			return r
		}
	}
	return nil
}

func (w *Writer) unmatch(to *remote) {
	r := w.proxy(to)
	if r == nil {
		return
	}
	w.readers, to.sinks = without(w.readers, r), without(to.sinks, r)
	w.linked(to, -1)
	if w.command != nil {
		w.command.readerLeft(r)
	}
}

func (w *Writer) unmatchAll() {
	if w.command != nil {
		w.command.finish(ErrUnacknowledged)
	}
	for len(w.readers) > 0 {
		w.unmatch(w.readers[0].remote)
	}
}

func (w *Writer) ready(to *remote) bool {
	r := w.proxy(to)
	return r != nil && r.ready
}

func (w *Writer) tick() {
	if c := w.command; c != nil && w.p.due(c.change.written.Add(CommandLife)) {
		c.withdraw(ErrUnacknowledged)
	}
	for _, r := range w.readers {
		if w.p.due(r.beatAt) {
			r.retry()
		}
	}
}
