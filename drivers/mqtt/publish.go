package mqtt

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"thingward/wot"
)

const (
	maxBacklog = 1 << 20 // bytes that may wait for the socket
	// vouchDelay lets one ping vouch for many publications.
	vouchDelay = 20 * time.Millisecond
)

// Handling says how [Conn.Publish] treats a message.
type Handling byte

const (
	// Checked waits until the broker has the message, at QoS 0 too.
	Checked Handling = iota
	// Urgent is Checked, and is not held back by other publications.
	Urgent
	// Unchecked does not wait for the broker at QoS 0.
	Unchecked
)

// Publish sends a message once. If the broker does not have it by ctx's deadline,
// or when ctx is cancelled during the wait, the connection is reset so that it
// cannot arrive late. An error means that it may have been delivered, unless it
// wraps [wot.ErrNotSent].
func (c *Conn) Publish(ctx context.Context, m *Message, handling Handling) error {
	packet := &packets.Publish{
		Topic: m.Topic, Payload: m.Payload, QoS: min(m.QoS, c.maxQoS), Retain: m.Retain,
		Properties: &packets.Properties{ResponseTopic: m.ResponseTopic, CorrelationData: m.Correlation, User: m.User},
	}
	if m.Expiry > 0 {
		packet.Properties.MessageExpiry = &m.Expiry
	}
	switch {
	case m.Retain && !c.retains:
		return notSent(errors.New("the broker retains no messages"))
	case packet.QoS == 0:
		return c.publishPlain(ctx, packet, handling)
	}
	return c.publishAcknowledged(ctx, packet, handling)
}

func notSent(err error) error { return fmt.Errorf("%w: %w", wot.ErrNotSent, err) }

// enqueueLocked is the last point at which a publication is certainly not sent.
func (c *Conn) enqueueLocked(ctx context.Context, packet *packets.Publish, handling Handling, answered func(byte, reason)) (deadline time.Time, err error) {
	now := time.Now()
	deadline, limited := ctx.Deadline()
	if !limited {
		deadline = now.Add(writeLimit)
	}
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case !now.Before(deadline):
		err = context.DeadlineExceeded
	case c.out.Len() > maxBacklog && handling != Urgent:
		err = errors.New("the broker is not keeping up")
	case answered == nil:
		err = c.queueLocked(packet)
	default:
		err = c.requestLocked(packet, &packet.PacketID, answered)
	}
	if err != nil {
		return deadline, notSent(err)
	}
	if c.out.Len() > 0 {
		c.outDeadline = earlier(c.outDeadline, deadline)
	}
	if !c.version5 {
		c.routes.expectEcho(packet.Topic, packet.Payload, now)
	}
	return deadline, nil
}

func (c *Conn) publishPlain(ctx context.Context, packet *packets.Publish, handling Handling) error {
	var answered chan struct{}
	c.mu.Lock()
	deadline, err := c.enqueueLocked(ctx, packet, handling, nil)
	if err == nil && handling == Unchecked {
		c.guardLocked(deadline)
	} else if err == nil {
		answered = c.pingLocked().answered
	}
	c.mu.Unlock()
	if answered != nil {
		_, err = await(ctx, c, answered)
	}
	return err
}

// guardLocked resets the connection unless a ping shows, by the deadline, that
// the broker has all that is queued now.
func (c *Conn) guardLocked(deadline time.Time) {
	p := c.nextPingLocked()
	if p.watchdog != nil {
		if !deadline.Before(p.deadline) {
			return
		}
		p.watchdog.Stop()
	}
	left := time.Until(deadline)
	p.deadline, p.watchdog = deadline, time.AfterFunc(left, func() { c.fail(errLate) })
	c.pingSoon.Reset(min(vouchDelay, left/4))
}

func (c *Conn) publishAcknowledged(ctx context.Context, packet *packets.Publish, handling Handling) error {
	slot, err := c.takeSlot(ctx, handling)
	if err != nil {
		return notSent(err)
	}
	defer func() { <-slot }()

	verdicts := make(chan reason, 2) // PUBACK, or PUBREC and PUBCOMP
	c.mu.Lock()
	_, err = c.enqueueLocked(ctx, packet, handling, func(_ byte, code reason) {
		select {
		case verdicts <- code:
		default: // The broker is repeating itself.
		}
	})
	c.mu.Unlock()
	if err != nil {
		return err
	}
	verdict, err := await(ctx, c, verdicts)
	if err == nil && packet.QoS == 2 && verdict < firstFailure {
		err = c.release(ctx, packet.PacketID, verdicts)
	}
	// A retained message that nobody has heard yet still takes effect.
	if verdict >= firstFailure || verdict == noSubscribers && !packet.Retain {
		return notSent(fmt.Errorf("the broker answered: %w", verdict))
	}
	return err
}

// release ends a QoS 2 exchange. Many brokers deliver only now.
func (c *Conn) release(ctx context.Context, id uint16, verdicts <-chan reason) error {
	c.mu.Lock()
	if ctx.Err() == nil {
		c.sendLocked(packets.PUBREL<<4|2, 2, byte(id>>8), byte(id))
		if deadline, limited := ctx.Deadline(); limited {
			c.outDeadline = earlier(c.outDeadline, deadline)
		}
	}
	c.mu.Unlock()
	verdict, err := await(ctx, c, verdicts)
	if verdict >= firstFailure {
		return fmt.Errorf("the broker answered: %w", verdict)
	}
	return err
}

func (c *Conn) takeSlot(ctx context.Context, handling Handling) (chan struct{}, error) {
	var kept chan struct{}
	if handling == Urgent {
		kept = c.urgentSlots
	}
	select {
	case c.window <- struct{}{}:
		return c.window, nil
	case kept <- struct{}{}:
		return kept, nil
	case <-c.done:
		return nil, c.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// await waits for the broker's receipt, and resets the connection if ctx ends first.
func await[T any](ctx context.Context, c *Conn, receipt <-chan T) (value T, err error) {
	select {
	case value = <-receipt:
		return value, nil
	case <-c.done:
		err = c.err
	case <-ctx.Done():
		err = ctx.Err()
	}
	select {
	case value = <-receipt:
		return value, nil
	default:
		c.fail(errLate)
		return value, fmt.Errorf("no receipt from the broker: %w", err)
	}
}
