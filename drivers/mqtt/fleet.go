package mqtt

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/eclipse/paho.golang/packets"

	"thingward/wot/fleetbus"
)

// DialBus is the [fleetbus.Dial] of a real broker.
func DialBus(ctx context.Context, at fleetbus.Broker, login fleetbus.Login, will *fleetbus.Message) (fleetbus.Conn, error) {
	options := Options{Address: at.Address, User: login.User}
	var err error
	if login.Password != "" {
		if options.Password, err = login.Password.Reveal(); err != nil {
			return nil, fmt.Errorf("password_env %w", err)
		}
	}
	if at.Secure {
		if options.TLS, err = at.TLS.Config(); err != nil {
			return nil, err
		}
		options.TLS.ServerName, _, _ = net.SplitHostPort(at.Address) // A bad address fails to dial.
	}
	if will != nil {
		options.WillTopic, options.Will = will.Topic, will.Payload
	}
	conn, err := Dial(ctx, options)
	if err != nil {
		return nil, err
	}
	if !conn.Version5() {
		conn.Close()
		return nil, errors.New("the fleet bus needs a broker that speaks MQTT 5")
	}
	return busConn{conn}, nil
}

type busConn struct{ *Conn }

func (c busConn) Publish(ctx context.Context, m *fleetbus.Message) error {
	message := &Message{
		Topic: m.Topic, Payload: m.Payload, QoS: 1, Retain: m.Retain, Expiry: m.Expiry,
		ResponseTopic: m.ResponseTopic, Correlation: m.Correlation, User: make([]packets.User, len(m.Properties)),
	}
	for i, property := range m.Properties {
		message.User[i] = packets.User(property)
	}
	handling := Checked
	if m.Urgent {
		handling = Urgent
	}
	err := c.Conn.Publish(ctx, message, handling)
	switch verdict, answered := errors.AsType[reason](err); {
	case !answered || verdict < firstFailure || c.Err() != nil:
		return err
	case passing(verdict):
		return fmt.Errorf("%w; %w", err, fleetbus.ErrOverLimit)
	}
	return fmt.Errorf("%w; %w", err, fleetbus.ErrForbidden)
}

// passing reports whether a refusal is of one message, for its size or a quota, and says
// nothing of the broker's rules.
func passing(verdict reason) bool {
	const packetTooLarge, quotaExceeded = 0x95, 0x97
	return verdict == packetTooLarge || verdict == quotaExceeded
}

func (c busConn) Subscribe(ctx context.Context, filter string, qos byte, hear func(*fleetbus.Message)) (func(), error) {
	subscription, err := c.Conn.Subscribe(ctx, filter, qos, busListener(hear))
	if err != nil {
		return nil, err
	}
	return subscription.Cancel, nil
}

type busListener func(*fleetbus.Message)

func (busListener) Up() {}

func (hear busListener) Hear(m Message) {
	message := &fleetbus.Message{
		Topic: m.Topic, Payload: m.Payload, Retain: m.Retain, Expiry: m.Expiry, ResponseTopic: m.ResponseTopic,
		Correlation: m.Correlation, Properties: make([]fleetbus.Property, len(m.User)), At: m.At, Delayed: m.Delayed, TooLarge: m.TooLarge,
	}
	for i, property := range m.User {
		message.Properties[i] = fleetbus.Property(property)
	}
	hear(message)
}
