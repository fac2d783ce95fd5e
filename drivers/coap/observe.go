package coap

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"

	"thingward/wot"
)

const (
	// A device forgets its observers when it restarts, and does not tell them. So
	// after quietFor without news we ask again, and wait answerWithin for a reply.
	quietFor     = 2 * time.Second
	answerWithin = 3 * time.Second
	// replaceEvery counts the quiet spells between new registrations at a
	// device that does not answer one at once.
	replaceEvery = 4
	// maxBacklog bounds the notifications that wait for their turn.
	maxBacklog = 1024
	// orderedFor is how long sequence numbers can be compared (RFC 7641, 3.4).
	orderedFor = 128 * time.Second
)

// newer reports whether the 24-bit sequence number a comes after b.
func newer(a, b uint32) bool {
	ahead := (a - b) & (1<<24 - 1)
	return ahead != 0 && ahead < 1<<23
}

type watcher struct{ *endpoint }

// An observation is the state of one Watch.
//
// Most devices answer a registration in its acknowledgement, so renewing it with
// the same token cannot be mistaken for news. With the others it could, and some
// of them add an observer each time. There a plain GET shows that the device
// lives, and now and then the registration is replaced under a new token.
type observation struct {
	watcher
	*session
	sink    wot.Sink
	req     request
	inbox   *inbox
	token   message.Token
	unroute func()

	prompt bool // The acknowledgement carried the answer.
	// opening is set while the next message would be the answer to a registration.
	opening  bool
	ordered  bool // sequence and at are those of a message with this token
	sequence uint32
	at       time.Time
	payload  []byte // the first block of the last message
}

func (w watcher) Watch(ctx context.Context, sink wot.Sink) error {
	req, err := w.compose(nil, nil, false)
	if err != nil {
		return err
	}
	p, held := w.binding.peers.Get(w.peer)
	if !held {
		return errClosed
	}
	s, _, err := p.acquire(ctx, false, false)
	if err != nil {
		p.report(err)
		return err
	}
	defer s.release()
	o := observation{watcher: w, session: s, sink: sink, req: req, inbox: newInbox(maxBacklog)}
	defer o.deregister()
	err = o.register(ctx, func() {
		p.report(nil)
		sink.Up()
	})
	if err == nil {
		err = o.run(ctx)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, context.DeadlineExceeded) || s.life.Err() != nil {
		p.retire(s)
		p.report(err)
	}
	return err
}

func (o *observation) run(ctx context.Context) (err error) {
	quiet := time.NewTimer(quietFor)
	defer quiet.Stop()
	for spells := 0; err == nil; {
		select {
		case p := <-o.inbox.packets:
			before := o.at
			if err = o.notified(ctx, *p); o.at.Equal(before) {
				continue // A duplicate shows nothing.
			}
			spells = 0
		case <-quiet.C:
			switch spells++; {
			case o.prompt:
				err = o.renew(ctx)
			case spells%replaceEvery == 0:
				err = o.register(ctx, func() {})
			default:
				_, err = o.ask(ctx, o.req.opening(newToken()))
			}
		case <-o.life.Done():
			return o.cause()
		case <-ctx.Done():
			return ctx.Err()
		}
		quiet.Reset(quietFor)
	}
	return err
}

// ask waits only for m's acknowledgement, which may carry the answer.
func (o *observation) ask(ctx context.Context, m message.Message) (packet, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	return o.exchange(ctx, m, manner{acknowledgement: true})
}

func (o *observation) observe(token message.Token, value uint32) message.Message {
	m := o.req.opening(token)
	m.Options = withNumber(m.Options, message.Observe, value)
	return m
}

// register observes under a new token, and calls up before it delivers anything new.
func (o *observation) register(ctx context.Context, up func()) error {
	token, fresh := newToken(), newInbox(maxBacklog)
	unroute := o.route(token, fresh)
	got, err := o.ask(ctx, o.observe(token, 0))
	// What came later under the old token comes under the new one too.
	for err == nil && len(o.inbox.packets) > 0 {
		if p := <-o.inbox.packets; p.at.Before(got.at) {
			err = o.notified(ctx, *p)
		}
	}
	o.deregister()
	o.token, o.inbox, o.unroute, o.ordered, o.opening = token, fresh, unroute, false, true
	if err != nil {
		return err
	}
	if o.prompt = got.Code != codes.Empty; !o.prompt {
		up()
		return nil
	}
	if _, err := sequenceOf(got); err != nil {
		return err
	}
	up()
	return o.notified(ctx, got)
}

// deregister tells the device if it can. Else the next notification is reset.
func (o *observation) deregister() {
	if o.unroute == nil {
		return
	}
	o.unroute()
	m := o.observe(o.token, 1)
	m.Type, m.MessageID = message.NonConfirmable, o.nextID()
	if _, err := o.write(m); err != nil {
		o.end(err)
	}
}

// renew repeats the registration, which a restarted device takes as a new one.
func (o *observation) renew(ctx context.Context) error {
	known := o.sequence
	got, err := o.ask(ctx, o.observe(o.token, 0))
	if err != nil {
		return err
	}
	if got.Code == codes.Empty {
		return errors.New("the device put off its answer, which could pass for a notification")
	}
	sequence, err := sequenceOf(got)
	if err != nil {
		return err
	}
	if newer(known, sequence) {
		return errors.New("the device has restarted")
	}
	for err == nil && len(o.inbox.packets) > 0 {
		err = o.notified(ctx, *<-o.inbox.packets)
	}
	if err != nil || newer(o.sequence, sequence) {
		return err
	}
	// An event's answer is not news. A property's makes up for a lost notification.
	if o.form.Affordance.Kind == wot.Event {
		return nil
	}
	if part, _ := blockOf(got, message.Block2); bytes.Equal(got.Payload, o.payload) && (!part.more || sequence == o.sequence) {
		return nil
	}
	o.ordered = false
	return o.notified(ctx, got)
}

func sequenceOf(p packet) (uint32, error) {
	sequence, absent := p.Options.Observe()
	if absent != nil {
		absent = errors.New("the device does not let the resource be observed")
	}
	return sequence, cmp.Or(p.verdict(), absent)
}

// notified delivers p, unless it is a duplicate or has been overtaken.
func (o *observation) notified(ctx context.Context, p packet) error {
	if dropped := o.inbox.dropped.Load(); dropped > 0 {
		return fmt.Errorf("%d notifications came faster than they could be taken, and were dropped", dropped)
	}
	sequence, err := sequenceOf(p)
	if err != nil {
		return err
	}
	if o.ordered && !newer(sequence, o.sequence) && (sequence == o.sequence || p.at.Sub(o.at) < orderedFor) {
		return nil
	}
	opening, unchanged := o.opening, !o.at.IsZero() && bytes.Equal(p.Payload, o.payload)
	o.opening, o.ordered, o.sequence, o.at, o.payload = false, true, sequence, p.at, p.Payload
	got := answer{packet: p}
	if part, _ := blockOf(p, message.Block2); part.more || part.offset > 0 {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		got = o.download(ctx, o.req, newToken(), p)
	} else if opening && unchanged {
		return nil // We replaced the registration, and nothing has happened.
	}
	if errors.Is(got.broken, errChanged) && o.form.Affordance.Kind != wot.Event {
		return nil // The newer value is on its way.
	}
	if got.broken == nil {
		m := o.message(got)
		m.Replayed = opening && o.form.Affordance.Kind == wot.Event
		o.sink.Deliver(m)
	}
	return got.broken
}
