package mcp

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"

	"thingward/safety"
	"thingward/safety/tools/rawjson"
	"thingward/wot"
)

// maxMessage leaves room for an envelope around the largest arguments.
const maxMessage = wot.MaxArguments + 64<<10

// Error codes of JSON-RPC and MCP.
const (
	codeParse           = -32700
	codeInvalidRequest  = -32600
	codeNoMethod        = -32601
	codeInvalidParams   = -32602
	codeInternal        = -32603
	codeNoResource      = -32002
	codeHeaderMismatch  = -32020
	codeUnknownRevision = -32022
	// Our own. It lies outside the reserved range, where clients read -32000 as a closed connection.
	codeBusy = 429
)

// object is a JSON object, in the form that wot.AppendJSON takes.
type object = map[string]any

// An rpcError answers a request that could not be served. A refused tool call is
// not one: that is a result, so that the model gets to read it.
type rpcError struct {
	code    int
	message string
	data    object
}

func errorf(code int, format string, args ...any) *rpcError {
	return &rpcError{code: code, message: fmt.Sprintf(format, args...)}
}

// A message is what a client sent. Each []byte is raw JSON, or nil if absent.
type message struct {
	id     []byte
	method string // empty in a response
	result []byte // of a response to requestID

	name, uri, cursor                   string
	arguments, requestID, notifications []byte
	// From the handshake.
	requestedRevision   string
	sessionCapabilities []byte
	// From the retry of a call that needed input.
	requestState   string
	inputResponses []byte

	// From _meta. Only a request of a sessionless revision names it there.
	revision                                              string
	capabilities, progressToken, correlation, traceparent []byte
}

// parseMessage returns as much as it understood even beside an error.
func parseMessage(data []byte) (*message, *rpcError) {
	m := &message{}
	var version string
	var result, failure []byte
	var inParams, inMeta error
	meta := rawjson.Object{Problem: &inMeta, Fields: []rawjson.Field{
		{Name: "progressToken", Into: &m.progressToken}, {Name: metaCorrelation, Into: &m.correlation},
		{Name: metaRevision, Into: &m.revision}, {Name: metaCapabilities, Into: &m.capabilities},
		{Name: "traceparent", Into: &m.traceparent},
	}}
	params := rawjson.Object{Problem: &inParams, Fields: []rawjson.Field{
		{Name: "name", Into: &m.name}, {Name: "arguments", Into: &m.arguments}, {Name: "_meta", Into: &meta},
		{Name: "uri", Into: &m.uri}, {Name: "cursor", Into: &m.cursor},
		{Name: "protocolVersion", Into: &m.requestedRevision}, {Name: "capabilities", Into: &m.sessionCapabilities},
		{Name: "requestId", Into: &m.requestID}, {Name: "notifications", Into: &m.notifications},
		{Name: "requestState", Into: &m.requestState}, {Name: "inputResponses", Into: &m.inputResponses},
	}}
	err := rawjson.Pick(bytes.TrimPrefix(data, []byte("\ufeff")), []rawjson.Field{
		{Name: "jsonrpc", Into: &version}, {Name: "id", Into: &m.id}, {Name: "method", Into: &m.method},
		{Name: "params", Into: &params}, {Name: "result", Into: &result}, {Name: "error", Into: &failure},
	}...)
	_, syntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case syntax, errors.Is(err, io.EOF):
		return &message{}, errorf(codeParse, "the message is not JSON: %v", err)
	case err != nil:
		return &message{}, errorf(codeInvalidRequest, "the message %v", err)
	case m.method == "" && (result != nil || failure != nil):
		return &message{requestID: m.id, result: result}, nil
	case m.id != nil && !isID(m.id):
		return &message{}, errorf(codeInvalidRequest, "id must be a number or a string of at most %d bytes", maxID)
	case version != "2.0" || m.method == "":
		return m, errorf(codeInvalidRequest, `a request needs "jsonrpc": "2.0" and a method`)
	case inParams != nil:
		return m, errorf(codeInvalidParams, "params %v", inParams)
	case inMeta != nil:
		return m, errorf(codeInvalidParams, "_meta %v", inMeta)
	}
	if !isID(m.progressToken) {
		m.progressToken = nil
	}
	return m, nil
}

const maxID = 256

func isID(raw []byte) bool {
	kind := jsontext.Value(raw).Kind()
	return len(raw) <= maxID && (kind == '0' || kind == '"' && jsontext.Value(raw).IsValid())
}

func (s *Server) refuseTooLong(caller string) *rpcError {
	err := errorf(codeInvalidRequest, "the message is longer than %d bytes; nothing was done", maxMessage)
	s.kernel.Refuse(safety.Call{Caller: caller, Via: via}, safety.CodeInput, err.message)
	return err
}

// tailLength is how much of the end of a message that is too long is searched for its id.
const tailLength = 2 * maxID

// idAtEitherEnd finds the id of a message that is too long to parse, or returns nil. Given
// an error with no id, the TypeScript SDK goes on waiting, and the Go SDK hangs up.
func idAtEitherEnd(data []byte) (id []byte) {
	field := rawjson.Field{Name: "id", Into: &id}
	_ = rawjson.Pick(data[:maxMessage], field) // It picks as far as it gets.
	tail := data[len(data)-tailLength:]
	// Only the message's own members are followed by a single brace.
	if at := bytes.LastIndex(tail, []byte(`"id"`)); id == nil && at >= 0 && rawjson.Pick(append([]byte("{"), tail[at:]...), field) != nil {
		return nil
	}
	if !isID(id) {
		return nil
	}
	return id
}

// idKey gives all spellings of a string id one form.
func idKey(id []byte) string {
	if bytes.IndexByte(id, '\\') >= 0 {
		text, _ := rawjson.Unquote(id)
		return `"` + text + `"`
	}
	return string(id)
}

// with returns a copy of an encoded object that has one more member.
func with(encoded []byte, key string, value []byte) []byte {
	open := append(make([]byte, 0, len(encoded)+len(key)+len(value)+2), encoded[:len(encoded)-1]...)
	return append(rawjson.AppendMember(open, key, value), '}')
}

func encode(value any) []byte { return wot.AppendJSON(nil, value) }

func response(id, result []byte) []byte {
	b := append(make([]byte, 0, len(id)+len(result)+40), `{"jsonrpc":"2.0","id":`...)
	return append(rawjson.AppendMember(append(b, id...), `"result"`, result), '}')
}

// response leaves out an id that is unknown: unlike JSON-RPC, MCP allows no null there.
func (e *rpcError) response(id []byte) []byte {
	body := object{"code": float64(e.code), "message": e.message}
	if e.data != nil {
		body["data"] = e.data
	}
	encoded := encode(object{"jsonrpc": "2.0", "error": body})
	if id == nil {
		return encoded
	}
	return with(encoded, `"id"`, id)
}

func notification(method string, params []byte) []byte {
	return with(encode(object{"jsonrpc": "2.0", "method": method}), `"params"`, params)
}
