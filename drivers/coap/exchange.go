package coap

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"

	"thingward/wot"
)

// Retransmissions start sooner than the RFC's two seconds, which would leave
// none within a short deadline. Only what is harmless twice is retransmitted.
const (
	firstRetry   = 250 * time.Millisecond
	longestRetry = 4 * time.Second
)

var (
	errDoubted = errors.New("no answer: the DTLS session has gone silent")
	errReset   = fmt.Errorf("%w: it reset the message", wot.ErrRejected)
)

// A manner says how a message is treated.
type manner struct {
	// once forbids retransmission. The RFC has devices drop a duplicate, but
	// libcoap and others act on it.
	once bool
	// command has an acknowledged request's answer awaited after a cancellation.
	command bool
	urgent  bool
	// doubts gives up on a session from which nothing is heard.
	doubts bool
	// acknowledgement is set if that is all we wait for.
	acknowledgement bool
}

// An exchange is one confirmable message on its way.
type exchange struct {
	*session
	manner
	request message.Message
	sends   int
	number  int // of the first datagram, as session.write gives it
	acked   bool
}

// exchange sends m and waits for the response. Everything is sent from the
// caller's goroutine, so nothing leaves once it has returned.
func (s *session) exchange(ctx context.Context, m message.Message, how manner) (packet, error) {
	in, token := newInbox(4), ""
	if !how.acknowledgement {
		token = string(m.Token)
	}
	s.expect(&m, token, in)
	defer s.forget(m.MessageID, token)
	x := exchange{session: s, manner: how, request: m}
	if err := x.transmit(ctx); err != nil {
		return packet{}, notSent(err)
	}
	return x.await(ctx, in)
}

func (x *exchange) transmit(ctx context.Context) error {
	if err := wot.Expired(ctx); err != nil {
		return err
	}
	if x.life.Err() != nil {
		return x.cause()
	}
	number, err := x.write(x.request)
	if err != nil {
		x.end(err)
		return x.cause()
	}
	if x.sends++; x.sends == 1 {
		x.number = number
	}
	return nil
}

func (x *exchange) await(ctx context.Context, in *inbox) (packet, error) {
	var start time.Time
	var retry <-chan time.Time
	pause := firstRetry + rand.N(firstRetry/4)
	if !x.once {
		start, retry = time.Now(), time.After(pause)
	}
	ended, settling := ctx.Done(), false
	for {
		select {
		case p := <-in.packets:
			if done, err := x.take(p); done {
				return *p, err
			}
		case <-retry:
			if x.acked || len(in.packets) > 0 {
				retry = time.After(longestRetry)
				continue
			}
			if x.doubts && time.Since(start) > doubtAfter && x.lastHeard().Before(start) {
				return packet{}, errDoubted
			}
			_ = x.transmit(ctx) // If it fails, ctx or the session is ending.
			if !x.urgent {
				pause = min(2*pause, longestRetry)
			}
			retry = time.After(pause)
		case <-ended:
			if len(in.packets) > 0 {
				continue
			}
			if settling || !x.command || !x.acked || !errors.Is(ctx.Err(), context.Canceled) {
				return packet{}, fmt.Errorf("no answer: %w", ctx.Err())
			}
			settle, cancel := context.WithTimeout(context.Background(), settleFor(ctx))
			defer cancel() // Reached once only.
			ended, settling = settle.Done(), true
		case <-x.life.Done():
			if len(in.packets) == 0 {
				return packet{}, x.lost()
			}
		}
	}
}

func settleFor(ctx context.Context) time.Duration {
	if deadline, has := ctx.Deadline(); has {
		return min(wot.Settle, time.Until(deadline))
	}
	return wot.Settle
}

// take reports whether p ends the exchange.
func (x *exchange) take(p *packet) (bool, error) {
	switch p.afterRepeat = x.command && x.sends > 1; {
	case p.Type == message.Reset && p.afterRepeat:
		return true, errors.New("the device reset a retransmission")
	case p.Type == message.Reset:
		return true, errReset
	case p.Code == codes.Empty:
		x.acked = true
		return x.acknowledgement, nil
	}
	return bytes.Equal(p.Token, x.request.Token), nil
}

// lost explains the end of the session. A "port unreachable" does not say which
// datagram it is about, so it clears only one that was alone on the wire.
func (x *exchange) lost() error {
	if errors.Is(x.cause(), syscall.ECONNREFUSED) && !x.acked && x.isLast(x.number) {
		return notSent(x.cause())
	}
	return fmt.Errorf("no answer: %w", x.cause())
}

// ping sends an empty message, which a device answers with a reset.
func (s *session) ping(ctx context.Context) error {
	_, err := s.exchange(ctx, message.Message{Code: codes.Empty}, manner{doubts: true, acknowledgement: true})
	if errors.Is(err, errReset) {
		return nil
	}
	return err
}
