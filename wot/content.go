package wot

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"
)

// A codec is a family of content types. The better ones come first.
type codec int

const (
	codecJSON codec = iota
	codecCBOR
	codecText
	codecFields // application/x-www-form-urlencoded
	codecBinary
	codecMultipart
)

const typeEventStream = "text/event-stream"

// baseType drops a content type's parameters.
func baseType(contentType string) string {
	name, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(name))
}

func codecFor(contentType string) codec {
	if contentType == typeJSON {
		return codecJSON
	}
	switch name := baseType(contentType); {
	case name == typeJSON, strings.HasSuffix(name, "+json"):
		return codecJSON
	case name == "application/cbor", strings.HasSuffix(name, "+cbor"):
		return codecCBOR
	case strings.HasPrefix(name, "text/"), name == "application/xml":
		return codecText
	case name == "application/x-www-form-urlencoded":
		return codecFields
	case strings.HasPrefix(name, "multipart/"):
		return codecMultipart
	}
	return codecBinary
}

// CheckContent says why [Form.Encode] cannot serve this form's body, if so.
func (f *Form) CheckContent() error {
	a := f.Affordance
	var bodyType string
	switch a.layout.shape {
	case noBody:
		return nil
	case wrappedBody:
		bodyType = a.Arguments.Properties[bodyMember].Type
	default:
		bodyType = a.Arguments.Type
	}
	var needed string
	switch codecFor(f.ContentType) {
	case codecMultipart:
		return fmt.Errorf("content type %s is not supported", baseType(f.ContentType))
	case codecFields:
		needed = "object"
	case codecBinary:
		needed = "string"
	}
	if needed != "" && bodyType != "" && bodyType != needed {
		return fmt.Errorf("content type %s needs an input of type %s, not %s", baseType(f.ContentType), needed, bodyType)
	}
	return nil
}

// Encode gives the bytes of a body in the form's ContentType. Binary content
// is given as a [Blob], a data: URL or base64.
func (f *Form) Encode(body any) ([]byte, error) {
	switch codecFor(f.ContentType) {
	case codecJSON:
		return AppendJSON(make([]byte, 0, 64), body), nil
	case codecCBOR:
		return encodeCBOR(body)
	case codecText:
		if text, ok := scalarText(body); ok {
			return []byte(text), nil
		}
		return AppendJSON(nil, body), nil
	case codecFields:
		return encodeFields(body)
	case codecBinary:
		return encodeBinary(body)
	}
	return nil, fmt.Errorf("content type %s is not supported", baseType(f.ContentType))
}

func encodeFields(body any) ([]byte, error) {
	members, ok := body.(map[string]any)
	if !ok {
		return nil, errors.New("form fields need an object")
	}
	fields := url.Values{}
	for name, value := range members {
		items, isList := value.([]any)
		if !isList {
			items = []any{value}
		}
		for _, item := range items {
			text, ok := scalarText(item)
			if !ok {
				return nil, fmt.Errorf("%s: only strings, numbers and booleans fit in a form field", name)
			}
			fields.Add(name, text)
		}
	}
	return []byte(fields.Encode()), nil
}

func encodeBinary(body any) ([]byte, error) {
	switch body := body.(type) {
	case Blob:
		return body.Data, nil
	case []byte:
		return body, nil
	case string:
		if header, encoded, found := strings.Cut(body, ";base64,"); found && strings.HasPrefix(header, "data:") {
			body = encoded
		}
		if data, err := base64.StdEncoding.DecodeString(body); err == nil {
			return data, nil
		}
	}
	return nil, errors.New("binary content must be given as base64, or as a data: URL in base64")
}

// Decode gives the value of a payload, before tw:path. An empty contentType
// means the form's ResponseType. Text is read as the type that the Data schema
// declares. An empty payload is nil, and unknown content is a [Blob], which
// shares payload's memory.
func (f *Form) Decode(payload []byte, contentType string) (any, error) {
	switch {
	case len(payload) == 0:
		return nil, nil
	case len(payload) > MaxPayload:
		return nil, fmt.Errorf("the payload is larger than %d MiB", MaxPayload>>20)
	}
	contentType = cmp.Or(contentType, f.ResponseType)
	// Small servers label everything as bytes; then the TD knows better.
	if baseType(contentType) == "application/octet-stream" {
		contentType = f.ResponseType
	}
	switch codec := codecFor(contentType); {
	case codec == codecCBOR:
		return decodeCBOR(payload)
	case codec == codecJSON && !f.Affordance.unlisted:
		return parsePayload(trimBOM(payload))
	case codec == codecJSON, codec == codecText:
		return f.decodeText(trimBOM(payload))
	}
	return Blob{MediaType: baseType(contentType), Data: payload}, nil
}

func trimBOM(payload []byte) []byte { return bytes.TrimPrefix(payload, []byte("\uFEFF")) }

func (f *Form) decodeText(payload []byte) (any, error) {
	if !utf8.Valid(payload) {
		return nil, errors.New("the text is not UTF-8")
	}
	a := f.Affordance
	if f.Text(termPath, termTime) != "" {
		return parsePayload(payload)
	}
	var declared string
	if a.Data != nil {
		declared = a.Data.Type
	}
	// Where the TD promises JSON, text may be JSON under the wrong label.
	maybeJSON := a.unlisted || codecFor(f.ResponseType) == codecJSON || baseType(f.ResponseType) == typeEventStream
	switch declared {
	case "", "string":
		if maybeJSON {
			value, err := parsePayload(payload)
			if _, isText := value.(string); err == nil && (isText || declared == "") {
				return value, nil
			}
		}
		return strings.TrimRight(string(payload), "\r\n"), nil
	case "boolean":
		switch strings.ToLower(string(bytes.TrimSpace(payload))) {
		case "true", "1":
			return true, nil
		case "false", "0":
			return false, nil
		}
		return nil, fmt.Errorf("the text %.40q is not true, false, 1 or 0", payload)
	}
	value, err := parsePayload(payload)
	if err != nil {
		return nil, fmt.Errorf("the text %.40q is not of type %s", payload, declared)
	}
	return value, nil
}

const (
	// maxPayloadValues bounds what a payload takes in memory, which is up to fifty times its size.
	maxPayloadValues = 1 << 20
	// objectValues is how many of them an object counts as.
	objectValues = 8
)

var errTooManyValues = fmt.Errorf("the payload has more than %d values", maxPayloadValues)

// parsePayload is ParseJSON for what a device sent. It refuses more than about maxPayloadValues.
func parsePayload(payload []byte) (any, error) {
	if len(payload) < maxPayloadValues/4 {
		return ParseJSON(payload)
	}
	values, quoted := 0, false
	for i := 0; i < len(payload); i++ {
		switch c := payload[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == ',' || c == '[':
			values++
		case c == '{':
			values += objectValues
		}
	}
	if values > maxPayloadValues {
		return nil, errTooManyValues
	}
	return ParseJSON(payload)
}
