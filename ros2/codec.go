package ros2

import (
	"encoding/binary"
	"errors"
	"fmt"

	"thingward/ros2/msg"
	"thingward/ros2/rtps"
)

const encapsulationSize = 4

// encode returns a whole payload. The header, a multiple of 8 bytes, goes before the body.
func encode(t *msg.Type, header []byte, value any) ([]byte, error) {
	payload := append(append(make([]byte, 0, 128), 0, 1, 0, 0), header...)
	payload, err := t.Append(payload, value)
	if err != nil {
		return nil, err
	}
	padding := -len(payload) & 3
	payload[3] = byte(padding)
	return append(payload, make([]byte, padding)...), nil
}

// body is a payload without its encapsulation.
type body struct {
	bytes     []byte
	bigEndian bool
	err       error // why it cannot be read
}

func bodyOf(s *rtps.Sample) body {
	switch {
	case s.Oversize:
		return body{err: fmt.Errorf("the message is over %d MiB", rtps.MaxSample>>20)}
	case len(s.Payload) < encapsulationSize:
		return body{err: errors.New("the message is cut short")}
	case binary.BigEndian.Uint16(s.Payload) > 1:
		return body{err: fmt.Errorf("the message is in encoding %#x, not plain CDR", s.Payload[:2])}
	}
	return body{bytes: s.Payload[encapsulationSize:], bigEndian: s.Payload[1] == 0}
}

func (b body) decode(t *msg.Type) (any, error) {
	if b.err != nil {
		return nil, b.err
	}
	return t.Decode(b.bytes, b.bigEndian)
}

// endpointConfig describes an endpoint that turns down peers with another type.
// DDS compares only names, and would have fields read as other fields.
func endpointConfig(topic string, t *msg.Type, qos QoS) rtps.EndpointConfig {
	ddsName, hash := t.DDSName(), t.Hash()
	return rtps.EndpointConfig{
		Topic: topic, Type: ddsName, QoS: qos, UserData: "typehash=" + hash + ";",
		Accept: func(peer *rtps.Endpoint) error {
			if peer.Type != ddsName {
				return fmt.Errorf("%w: the peer has %q, and we have %s", ErrTypeMismatch, typeName(peer.Type), t.Name)
			}
			if peer.Vendor == rtps.VendorCyclone && typeHash(peer) != "" && t.UnsettledWideText() {
				return fmt.Errorf("%w: %s has a wstring, which we can exchange with Cyclone DDS only if the ROS release "+
					"is set, to kilted or earlier", ErrTypeMismatch, t.Name)
			}
			if theirs := typeHash(peer); theirs != "" && theirs != hash {
				return fmt.Errorf("%w: the peer's definition of %s (%.15q) differs from ours (%.15q)",
					ErrTypeMismatch, t.Name, theirs, hash)
			}
			return nil
		},
	}
}

// typeHash is empty for a peer before Iron.
func typeHash(e *rtps.Endpoint) string { return userValue(e.UserData, "typehash") }

// Decoded values of built-in types have a known shape. These read them without
// panicking should a definition on disk differ.

func field(value any, path ...string) any {
	for _, name := range path {
		members, _ := value.(map[string]any)
		value = members[name]
	}
	return value
}

func fieldAs[T any](value any, path ...string) T {
	typed, _ := field(value, path...).(T)
	return typed
}

type object = map[string]any
