package mqtt

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/eclipse/paho.golang/packets"
	packets3 "github.com/eclipse/paho.mqtt.golang/packets"

	"thingward/wot"
)

// A Message is one publication. MQTT 3.1.1 carries only its first four fields.
type Message struct {
	Topic   string
	Payload []byte
	QoS     byte
	// Retain, on a message that we hear, means that the broker had it stored.
	Retain bool

	// Expiry is how many seconds the broker may keep the message. Zero is for ever.
	Expiry        uint32
	ResponseTopic string
	Correlation   []byte
	User          []packets.User

	// At is when the message arrived.
	At time.Time
	// Delayed marks a message that was redelivered, or held up by a stalled link.
	Delayed bool
	// TooLarge marks a message whose payload was dropped for its size.
	TooLarge bool
}

// encode appends a CONNECT, PUBLISH, SUBSCRIBE or UNSUBSCRIBE packet. Everything
// above it speaks version 5.
func encode(out *bytes.Buffer, packet packets.Packet, version5 bool) error {
	if version5 {
		_, err := packet.WriteTo(out)
		return err
	}
	switch p := packet.(type) {
	case *packets.Connect:
		return (&packets3.ConnectPacket{
			MessageType:  packets3.Connect,
			ProtocolName: p.ProtocolName, ProtocolVersion: 4, CleanSession: true,
			Keepalive: p.KeepAlive, ClientIdentifier: p.ClientID,
			UsernameFlag: p.UsernameFlag, Username: p.Username, PasswordFlag: p.PasswordFlag, Password: p.Password,
		}).Write(out)
	case *packets.Publish:
		return (&packets3.PublishPacket{
			MessageType: packets3.Publish, Qos: p.QoS, Retain: p.Retain,
			MessageID: p.PacketID, TopicName: p.Topic, Payload: p.Payload,
		}).Write(out)
	case *packets.Subscribe:
		return (&packets3.SubscribePacket{
			MessageType: packets3.Subscribe, Qos: 1,
			MessageID: p.PacketID, Topics: []string{p.Subscriptions[0].Topic}, Qoss: []byte{p.Subscriptions[0].QoS},
		}).Write(out)
	case *packets.Unsubscribe:
		return (&packets3.UnsubscribePacket{
			MessageType: packets3.Unsubscribe, Qos: 1,
			MessageID: p.PacketID, Topics: p.Topics,
		}).Write(out)
	}
	return fmt.Errorf("MQTT 3.1.1 has no %T", packet)
}

const (
	headRoom   = 256 << 10 // bytes allowed for a topic and properties
	maxVarint  = 1<<28 - 1
	flagRetain = 0x01
	flagDup    = 0x08
)

var errMalformed = errors.New("the broker sent a malformed packet")

// A frame is one packet as it arrived.
type frame struct {
	kind, flags byte
	body        []byte
	// cut says that only the head of an oversized body was kept.
	cut bool
}

func readFrame(r *bufio.Reader) (frame, error) {
	first, err := r.ReadByte()
	if err != nil {
		return frame{}, err
	}
	size, err := binary.ReadUvarint(r)
	if err != nil {
		return frame{}, err
	}
	if size > maxVarint {
		return frame{}, errMalformed
	}
	f := frame{kind: first >> 4, flags: first & 0x0f, cut: size > wot.MaxPayload+headRoom}
	keep := int(size)
	if f.cut {
		keep = headRoom
	}
	f.body = make([]byte, keep)
	if _, err = io.ReadFull(r, f.body); err == nil {
		_, err = r.Discard(int(size) - keep)
	}
	return f, err
}

// A publication is a PUBLISH packet that we heard.
type publication struct {
	Message
	id uint16
	// filters identifies the subscriptions that this copy is for, if the broker says.
	filters []int
}

// parse reads a PUBLISH packet in place. Paho's parser copies the payload twice,
// and keeps only one of a packet's subscription identifiers.
func (p *publication) parse(f frame, version5 bool) error {
	body := cursor{rest: f.body}
	*p = publication{filters: p.filters[:0]}
	p.Topic = string(body.sized())
	p.QoS, p.Retain, p.Delayed = f.flags>>1&3, f.flags&flagRetain != 0, f.flags&flagDup != 0
	if p.QoS > 0 {
		p.id = uint16(body.integer(2))
	}
	if version5 && !p.parseProperties(cursor{rest: body.take(body.varint())}) || body.short || p.QoS > 1 {
		return errMalformed
	}
	if p.TooLarge = f.cut || len(body.rest) > wot.MaxPayload; !p.TooLarge {
		p.Payload = body.rest
	}
	return nil
}

func (p *publication) parseProperties(c cursor) bool {
	for len(c.rest) > 0 {
		switch byte(c.integer(1)) {
		case packets.PropPayloadFormat:
			c.take(1)
		case packets.PropContentType:
			c.sized()
		case packets.PropMessageExpiry:
			p.Expiry = c.integer(4)
		case packets.PropResponseTopic:
			p.ResponseTopic = string(c.sized())
		case packets.PropCorrelationData:
			p.Correlation = c.sized()
		case packets.PropSubscriptionIdentifier:
			p.filters = append(p.filters, c.varint())
		case packets.PropUser:
			p.User = append(p.User, packets.User{Key: string(c.sized()), Value: string(c.sized())})
		default:
			return false
		}
	}
	return !c.short
}

// A cursor reads fields. Past the end it gives zeros and sets short.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) take(n int) (field []byte) {
	if n > len(c.rest) {
		c.rest, c.short = nil, true
		return nil
	}
	field, c.rest = c.rest[:n:n], c.rest[n:]
	return field
}

func (c *cursor) integer(size int) (value uint32) {
	for _, b := range c.take(size) {
		value = value<<8 | uint32(b)
	}
	return value
}

func (c *cursor) sized() []byte { return c.take(int(c.integer(2))) }

func (c *cursor) varint() int {
	value, size := binary.Uvarint(c.rest)
	if size <= 0 || value > maxVarint {
		c.rest, c.short = nil, true
		return 0
	}
	c.take(size)
	return int(value)
}

// A reason is a broker's verdict on a packet.
type reason byte

const (
	noSubscribers      reason = 0x10
	firstFailure       reason = 0x80
	unsupportedVersion reason = 0x84
)

var reasons = map[reason]string{
	noSubscribers:      "no matching subscribers",
	firstFailure:       "no reason given",
	unsupportedVersion: "unsupported protocol version",
	0x85:               "client identifier not valid",
	0x86:               "bad user name or password",
	0x87:               "not authorized",
	0x88:               "server unavailable",
	0x89:               "server busy",
	0x8a:               "banned",
	0x8b:               "server shutting down",
	0x8c:               "bad authentication method",
	0x8d:               "keep alive timeout",
	0x8e:               "session taken over",
	0x8f:               "topic filter invalid",
	0x90:               "topic name invalid",
	0x93:               "receive maximum exceeded",
	0x95:               "packet too large",
	0x96:               "message rate too high",
	0x97:               "quota exceeded",
	0x99:               "payload format invalid",
	0x9a:               "retain not supported",
	0x9c:               "use another server",
	0x9d:               "server moved",
	0x9f:               "connection rate exceeded",
	0xa2:               "wildcard subscriptions not supported",
}

func (r reason) Error() string {
	if text, known := reasons[r]; known {
		return text
	}
	return fmt.Sprintf("reason code %#x", byte(r))
}

// connackCodes3 translates the return codes of 3.1.1.
var connackCodes3 = [...]reason{0, unsupportedVersion, 0x85, 0x88, 0x86, 0x87}

// parseConnack reads either version's answer to CONNECT, since an old broker
// refuses version 5 in its own words.
func parseConnack(f frame) (*packets.Properties, error) {
	if f.kind != packets.CONNACK || len(f.body) < 2 {
		return nil, errors.New("the peer is not an MQTT broker")
	}
	code := reason(f.body[1])
	if int(code) < len(connackCodes3) {
		code = connackCodes3[code]
	}
	if code != 0 {
		return nil, fmt.Errorf("the broker refused the connection: %w", code)
	}
	offer := &packets.Properties{}
	if len(f.body) > 2 && offer.Unpack(bytes.NewBuffer(f.body[2:]), packets.CONNACK) != nil {
		return nil, errMalformed
	}
	return offer, nil
}
