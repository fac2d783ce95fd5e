package wot

import (
	"fmt"
	"math"
	"reflect"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// largestExact is the integer up to which a float64 holds them all.
const largestExact = 1 << 53

var (
	cborEncoder = sync.OnceValues(cbor.CoreDetEncOptions().EncMode)
	cborDecoder = sync.OnceValues(cbor.DecOptions{
		DupMapKey:            cbor.DupMapKeyEnforcedAPF,
		MaxNestedLevels:      MaxNesting,
		MaxArrayElements:     maxPayloadValues,
		MaxMapPairs:          maxPayloadValues,
		DefaultMapType:       reflect.TypeFor[map[string]any](),
		TimeTagToAny:         cbor.TimeTagToRFC3339Nano,
		UnrecognizedTagToAny: cbor.UnrecognizedTagContentToAny,
	}.DecMode)
)

func encodeCBOR(body any) ([]byte, error) {
	encoder, err := cborEncoder()
	if err != nil {
		return nil, err
	}
	return encoder.Marshal(mapScalars(body, func(value any) any {
		switch value := value.(type) {
		case float64:
			if value == math.Trunc(value) && math.Abs(value) <= largestExact {
				return int64(value)
			}
		case Blob:
			return value.Data
		}
		return value
	}))
}

func decodeCBOR(payload []byte) (any, error) {
	decoder, err := cborDecoder()
	if err != nil {
		return nil, err
	}
	if countCBOR(payload) > maxPayloadValues {
		return nil, errTooManyValues
	}
	var decoded any
	if err := decoder.Unmarshal(payload, &decoded); err != nil {
		return nil, err
	}
	decoded = mapScalars(decoded, func(value any) any {
		switch value := value.(type) {
		case uint64:
			if value <= largestExact {
				return float64(value)
			} else if value <= math.MaxInt64 {
				return int64(value)
			}
		case int64:
			if value >= -largestExact {
				return float64(value)
			}
		case nil, bool, string, float64, []byte:
		default:
			err = fmt.Errorf("cbor: a %T has no JSON value", value)
		}
		return value
	})
	if err != nil {
		return nil, err
	}
	return decoded, nil
}

// countCBOR counts a payload's values as parsePayload does. The library bounds only each
// list by itself. What is malformed is left for it to name.
func countCBOR(payload []byte) (values int) {
	const byteString, textString, pairs = 2, 3, 5 // the major types of RFC 8949
	for len(payload) > 0 && values <= maxPayloadValues {
		major, argument := payload[0]>>5, uint64(payload[0]&31)
		payload = payload[1:]
		switch {
		case argument > 27: // an indefinite length, or its end
			argument = 0
		case argument >= 24:
			width := min(1<<(argument-24), len(payload))
			argument = 0
			for _, octet := range payload[:width] {
				argument = argument<<8 | uint64(octet)
			}
			payload = payload[width:]
		}
		switch values++; major {
		case byteString, textString:
			payload = payload[min(argument, uint64(len(payload))):]
		case pairs:
			values += objectValues - 1
		}
	}
	return values
}

// mapScalars copies value, with convert applied to all but lists and objects.
func mapScalars(value any, convert func(any) any) any {
	switch value := value.(type) {
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = mapScalars(item, convert)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(value))
		for name, member := range value {
			object[name] = mapScalars(member, convert)
		}
		return object
	}
	return convert(value)
}
