package rtps

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// EndpointConfig describes a reader or writer.
type EndpointConfig struct {
	Topic, Type string
	QoS         QoS
	UserData    string
	// Follow adapts the QoS to the peers. A writer raises its offer to what its
	// readers request. A reader asks for the most that all its writers offer, and
	// stays unannounced until there is one. The GUID changes with the QoS.
	Follow bool
	// Accept may turn down a peer's endpoint, giving the reason. It must not call
	// the participant.
	Accept func(*Endpoint) error
}

// Match is a peer's endpoint on the same topic as ours.
type Match struct {
	*Endpoint
	// Ready means that both sides know each other, the peer is present and, if it
	// is a writer, its liveliness holds.
	Ready bool
	// Silent means that the peer has stopped answering but its lease still runs.
	Silent bool
	// Since is when both endpoints had been announced, or the peer last started over.
	Since time.Time
	// Problem says why the two cannot match.
	Problem error
}

// local is a Reader or a Writer.
type local interface {
	base() *endpoint
	match(*remote)
	unmatch(*remote)
	unmatchAll()
	ready(*remote) bool
	// qosFor returns the QoS that suits these peers, of which there is at least one.
	qosFor([]*remote) QoS
	tick()
}

// endpoint is what readers and writers share.
type endpoint struct {
	p            *Participant
	id           EntityID // 0 while unannounced
	kind         EntityID
	config       EndpointConfig
	announcement *change
	closed       bool
}

func (e *endpoint) base() *endpoint { return e }

// GUID identifies the endpoint. Its Entity is 0 while it is unannounced.
func (e *endpoint) GUID() GUID {
	e.p.mu.Lock()
	defer e.p.mu.Unlock()
	return GUID{e.p.prefix, e.id}
}

func (e *endpoint) announcer() *Writer {
	if e.kind == keylessWriter {
		return e.p.publications
	}
	return e.p.subscriptions
}

func (e *endpoint) opposes(r *remote) bool { return r.Writer != (e.kind == keylessWriter) }

// objection gives the reasons not to match that no change of our QoS would cure.
func (e *endpoint) objection(r *remote) error {
	if e.config.Accept != nil {
		if err := e.config.Accept(r.Endpoint); err != nil {
			return err
		}
	}
	switch kind := r.GUID.Entity.kind(); {
	case r.Type != e.config.Type:
		return fmt.Errorf("the peer's type is %q, not %q", r.Type, e.config.Type)
	case kind != keylessWriter && kind != keylessReader:
		return errors.New("the peer's topic has a key")
	case r.unsupported != "":
		return fmt.Errorf("QoS: the peer uses %s", r.unsupported)
	}
	return nil
}

func (e *endpoint) problem(r *remote) error {
	if err := e.objection(r); err != nil {
		return err
	}
	if r.Writer {
		return r.QoS.Satisfies(e.config.QoS)
	}
	return e.config.QoS.Satisfies(r.QoS)
}

// linked counts a match made or ended, so that the peer's presence is watched.
func (e *endpoint) linked(r *remote, delta int) {
	if e.id.builtin() {
		return
	}
	if r.peer.links == 0 {
		r.peer.expected = e.p.now
		e.p.after(quietAfter)
	}
	r.peer.links += delta
}

func offer(l local, r *remote) {
	if e := l.base(); e.id != 0 && e.opposes(r) && e.problem(r) == nil {
		l.match(r)
	}
}

func (p *Participant) add(l local) error {
	e := l.base()
	if e.config.Topic == "" || max(len(e.config.Topic), len(e.config.Type), len(e.config.UserData)) >= maxText {
		return fmt.Errorf("a topic needs a name, and names and user data must be under %d bytes", maxText)
	}
	p.lock()
	defer p.mu.Unlock()
	if p.closed {
		return ErrClosed
	}
	p.locals[e.config.Topic] = append(p.locals[e.config.Topic], l)
	p.follow(e.config.Topic)
	if e.id == 0 && (!e.config.Follow || e.kind == keylessWriter) {
		p.declare(l)
	}
	return nil
}

func (p *Participant) remove(l local) {
	p.lock()
	defer p.mu.Unlock()
	if e := l.base(); !e.closed && !p.closed {
		e.closed = true
		removeFrom(p.locals, e.config.Topic, l)
		p.retract(l)
	}
}

// declare gives an endpoint a new identity, announces it and matches it.
func (p *Participant) declare(l local) {
	e := l.base()
	p.lastEntity++
	e.id = p.lastEntity<<8 | e.kind
	guid := GUID{p.prefix, e.id}
	e.announcement = &change{payload: encodeEndpoint(guid, &e.config), inline: keyed(guid).end()}
	e.announcer().publish(e.announcement)
	for _, r := range p.topics[e.config.Topic] {
		offer(l, r)
	}
	if e.config.QoS.Lease != 0 {
		p.assertAt = p.after(0)
	}
	p.notify()
}

func (p *Participant) retract(l local) {
	if e := l.base(); e.id != 0 {
		l.unmatchAll()
		e.announcer().drop(e.announcement)
		e.announcer().publish(disposal(pidEndpoint, GUID{p.prefix, e.id}))
	}
	p.notify()
}

// follow lets a topic's following endpoints adapt to the peers that are present
// or arriving. DDS fixes QoS for life, so adapting means a new identity.
func (p *Participant) follow(topic string, arriving ...*remote) {
	for _, l := range p.locals[topic] {
		e := l.base()
		if !e.config.Follow {
			continue
		}
		peers := slices.DeleteFunc(slices.Concat(p.topics[topic], arriving), func(r *remote) bool {
			return !e.opposes(r) || r.peer.silent || e.objection(r) != nil
		})
		if len(peers) == 0 {
			continue
		}
		if qos := l.qosFor(peers); e.id == 0 || qos != e.config.QoS {
			p.retract(l)
			e.config.QoS = qos
			p.declare(l)
		}
	}
}

func (p *Participant) matches(l local) []Match {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := l.base()
	var list []Match
	for _, r := range p.topics[e.config.Topic] {
		if e.opposes(r) && !e.closed && !p.closed {
			m := Match{Endpoint: r.Endpoint, Silent: r.peer.silent, Ready: !r.peer.silent && l.ready(r)}
			if m.Since = r.seen; e.announcement != nil {
				m.Since = later(r.seen, e.announcement.written)
			}
			if !m.Ready && !m.Silent {
				m.Problem = e.problem(r)
			}
			list = append(list, m)
		}
	}
	return list
}
