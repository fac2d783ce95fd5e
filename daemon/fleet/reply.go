package fleet

import (
	"encoding/json"
	"errors"
	"fmt"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/fleetbus"
)

func date(m *fleetbus.Message, reading safety.Reading) {
	if m.SetSeconds(fleetbus.Age, reading.Age); !reading.Live {
		m.Set(fleetbus.Replayed, "1")
	}
}

// encode sets a payload. thingagent leaves strings unquoted.
func encode(m *fleetbus.Message, value any, peer bool) {
	if m.Payload = wot.AppendJSON(nil, value); peer {
		m.Set(fleetbus.Peer, "1")
	} else if text := ""; m.Payload[0] == '"' && json.Unmarshal(m.Payload, &text) == nil {
		m.Payload = []byte(text)
	}
}

func (r *request) answer(result safety.Result) { r.deliver(r.reply(result), result) }

// deliver publishes a reply. If the broker will not take its payload, the caller still learns the outcome.
func (r *request) deliver(reply *fleetbus.Message, result safety.Result) {
	err := r.conn.publish(reply)
	if !errors.Is(err, wot.ErrNotSent) || errors.Is(err, fleetbus.ErrForbidden) || result.Output == nil {
		return
	}
	if result.Output, result.Detail = nil, fmt.Sprintf("its answer of %d bytes is lost: %v", len(reply.Payload), err); r.Op == wot.OpRead {
		result.Outcome = safety.Failed
	}
	r.conn.send(r.reply(result))
}

// reply gives a result in thingagent's payload, and in full as properties.
func (r *request) reply(result safety.Result) *fleetbus.Message {
	m := &fleetbus.Message{Topic: r.Message.Topic + fleetbus.ReplySuffix, Correlation: r.Correlation, Urgent: r.is(fleetbus.Stop)}
	body := result.Output
	switch {
	case result.Outcome.Done():
	case result.Detail == unauthenticated:
		body = object{"error": unauthenticated, "denied": true}
	case result.Outcome == safety.Refused && fleetbus.Streams(r.Op):
		body = object{"error": "subscribe denied", "denied": true}
	case result.Outcome == safety.Refused:
		body = object{"error": "authorization denied: " + result.Detail, "denied": true}
	default:
		body = object{"error": string(result.Outcome) + ": " + result.Detail}
	}
	encode(m, body, r.peer)
	if r.peer {
		m.Set(fleetbus.Now, r.conn.now().String())
	}
	m.Set(fleetbus.Outcome, string(result.Outcome))
	m.Set(fleetbus.Code, string(result.Code))
	m.Set(fleetbus.Detail, result.Detail)
	m.Set(fleetbus.CallID, result.ID)
	m.SetSeconds(fleetbus.RetryAfter, result.RetryAfter)
	if result.Open {
		m.Set(fleetbus.Open, "1")
	}
	return m
}
