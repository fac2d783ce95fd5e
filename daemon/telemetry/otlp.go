package telemetry

import (
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// The kinds of span, as opentelemetry/proto/trace/v1/trace.proto numbers them.
const (
	kindInternal = 1
	kindClient   = 3
	kindConsumer = 5
)

// A place is a span's identity, and so where its children go.
type place struct {
	trace [16]byte
	span  [8]byte
	// unsampled says that the caller asked for no spans.
	unsampled bool
}

type span struct {
	place
	parent     [8]byte
	name       string
	kind       uint64
	start, end time.Time
	attributes []attribute
	// failure, unless empty, makes the span an error.
	failure string
}

// An attribute's value is a string, an int or a float64. One that is "" is left out.
type attribute struct {
	key   string
	value any
}

// A message is protobuf. Each method appends the field with this number.
type message []byte

func (m message) bytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func (m message) text(field protowire.Number, value string) message {
	return m.bytes(field, []byte(strings.ToValidUTF8(value, "\ufffd")))
}

func (m message) varint(field protowire.Number, value uint64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), value)
}

func (m message) fixed(field protowire.Number, value uint64) message {
	return protowire.AppendFixed64(protowire.AppendTag(m, field, protowire.Fixed64Type), value)
}

// attributes appends a KeyValue for each.
func (m message) attributes(field protowire.Number, attributes []attribute) message {
	for _, a := range attributes {
		var anyValue message
		switch value := a.value.(type) {
		case string:
			if value == "" {
				continue
			}
			anyValue = anyValue.text(1, value)
		case int:
			anyValue = anyValue.varint(3, uint64(value))
		case float64:
			anyValue = anyValue.fixed(4, math.Float64bits(value))
		}
		m = m.bytes(field, message(nil).text(1, a.key).bytes(2, anyValue))
	}
	return m
}

// encode returns a Span.
func (s *span) encode() message {
	m := message(nil).bytes(1, s.trace[:]).bytes(2, s.span[:])
	if s.parent != [8]byte{} {
		m = m.bytes(4, s.parent[:])
	}
	m = m.text(5, s.name).varint(6, s.kind).fixed(7, uint64(s.start.UnixNano())).fixed(8, uint64(s.end.UnixNano())).attributes(9, s.attributes)
	if s.failure != "" {
		const statusError = 2
		m = m.bytes(15, message(nil).text(2, s.failure).varint(3, statusError))
	}
	return m
}

// exportRequest returns an ExportTraceServiceRequest with one ResourceSpans, which
// has one ScopeSpans.
func exportRequest(resource []attribute, spans []message) message {
	scopeSpans := message(nil).bytes(1, message(nil).text(1, "thingward"))
	for _, encoded := range spans {
		scopeSpans = scopeSpans.bytes(2, encoded)
	}
	return message(nil).bytes(1, message(nil).bytes(1, message(nil).attributes(1, resource)).bytes(2, scopeSpans))
}

// rejectedSpans reads partial_success.rejected_spans of an ExportTraceServiceResponse.
func rejectedSpans(response message) int64 {
	partial, _ := protowire.ConsumeBytes(response.field(1, protowire.BytesType))
	rejected, _ := protowire.ConsumeVarint(message(partial).field(1, protowire.VarintType))
	return max(int64(rejected), 0)
}

// field returns the message from a field's value on, or nil if it has no such field.
func (m message) field(number protowire.Number, kind protowire.Type) []byte {
	for len(m) > 0 {
		n, k, length := protowire.ConsumeField(m)
		if length < 0 {
			break
		} else if n == number && k == kind {
			return m[protowire.SizeTag(n):]
		}
		m = m[length:]
	}
	return nil
}
