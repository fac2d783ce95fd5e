package mcp

import (
	"slices"
	"sort"

	"thingward/safety/tools"
	"thingward/safety/tools/rawjson"
)

// Revisions of the protocol, newest first. From the first, each request stands
// alone; those before it begin with a handshake and have sessions.
const (
	sessionlessRevision = "2026-07-28"
	handshakeRevision   = "2025-11-25"
)

var revisions = []any{sessionlessRevision, handshakeRevision, "2025-06-18", "2025-03-26", "2024-11-05"}

// Keys in _meta.
const (
	metaCorrelation  = "thingward/correlation"
	metaRevision     = "io.modelcontextprotocol/protocolVersion"
	metaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	metaServer       = "io.modelcontextprotocol/serverInfo"
	metaSubscription = "io.modelcontextprotocol/subscriptionId"
)

const (
	methodInitialize = "initialize"
	methodCall       = "tools/call"
	methodRead       = "resources/read"
	methodListen     = "subscriptions/listen"
)

const instructions = "These tools operate real hardware, within limits set by its owner. " +
	"Every call has an outcome: confirmed (the device answered), sent (handed over, with no answer to be had), " +
	"refused (nothing was sent; the detail says what to change), failed (not done), " +
	"or unknown (it may have run, so check before repeating it). " +
	"Trust a reading only if it is live and valid, and mind its age in seconds. " +
	"To halt what you started, call " + tools.Release + ". In an emergency, call " + tools.Stop + "."

var (
	capabilities = object{"tools": object{"listChanged": true}, "resources": object{"listChanged": true, "subscribe": true}}
	emptyResult  = []byte("{}")
)

// sessionless is true of an unknown revision too, since only those name theirs in _meta.
func (m *message) sessionless() bool {
	return m.revision >= sessionlessRevision || m.revision != "" && checkRevision(m.revision) != nil
}

func (m *message) calls(tool string) bool { return m.method == methodCall && m.name == tool }

// halts reports whether the message is one that nothing may hold up.
func (m *message) halts() bool { return m.calls(tools.Stop) || m.calls(tools.Release) }

func checkRevision(revision string) *rpcError {
	if slices.Contains(revisions, any(revision)) {
		return nil
	}
	return &rpcError{codeUnknownRevision, "this protocol version is not supported", object{"supported": revisions, "requested": revision}}
}

// answer serves a request, and returns the response and any error in it.
func (r *request) answer() ([]byte, *rpcError) {
	serve := (*request).serveInSession
	if r.sessionless() {
		serve = (*request).serveAlone
	}
	result, err := serve(r)
	if err != nil {
		return err.response(r.id), err
	}
	return response(r.id, result), nil
}

func (r *request) serveInSession() ([]byte, *rpcError) {
	switch r.method {
	case methodInitialize:
		revision := r.requestedRevision
		if checkRevision(revision) != nil || revision > handshakeRevision {
			revision = handshakeRevision
		}
		r.feed.followLists(true, true)
		r.hasForms.Store(showsForms(r.sessionCapabilities))
		return encode(object{
			"protocolVersion": revision, "capabilities": capabilities, "serverInfo": r.server.info, "instructions": instructions,
		}), nil
	case "ping":
		return emptyResult, nil
	case "resources/subscribe":
		return emptyResult, r.subscribe(r.feed, r.uri)
	case "resources/unsubscribe":
		r.feed.unsubscribe(r.uri)
		return emptyResult, nil
	}
	return r.serve()
}

func (r *request) serveAlone() (result []byte, err *rpcError) {
	if err := checkRevision(r.revision); err != nil {
		return nil, err
	}
	if rawjson.Absent(r.capabilities) || r.capabilities[0] != '{' {
		return nil, errorf(codeInvalidParams, "_meta needs an object for %q", metaCapabilities)
	}
	meta := r.server.meta
	switch r.method {
	case "server/discover":
		result = encode(object{"supportedVersions": revisions, "capabilities": capabilities, "instructions": instructions})
	case methodListen:
		result, err, meta = emptyResult, r.listen(), with(meta, `"`+metaSubscription+`"`, r.id)
	default:
		result, err = r.serve()
	}
	if err != nil {
		return nil, err
	}
	if r.inputRequired != nil {
		return with(r.inputRequired, `"resultType":"input_required","_meta"`, meta), nil
	}
	extra := `"resultType":"complete","_meta"`
	if r.method != methodCall && r.method != methodListen {
		extra = `"ttlMs":0,"cacheScope":"private",` + extra // Grants and readings can change at any time.
	}
	return with(result, extra, meta), nil
}

// serve answers the methods that all revisions share.
func (r *request) serve() ([]byte, *rpcError) {
	switch r.method {
	case methodCall:
		return r.callTool()
	case "tools/list":
		return r.server.catalogOf(r.caller).toolList.page(`"tools"`, r.cursor), nil
	case "resources/list":
		return r.server.catalogOf(r.caller).resourceList.page(`"resources"`, r.cursor), nil
	case "resources/templates/list":
		return []byte(`{"resourceTemplates":[]}`), nil
	case methodRead:
		return r.readResource()
	}
	return nil, errorf(codeNoMethod, "there is no method %.100q", r.method)
}

const pageSize = 1000

// A list holds encoded tools or resources, sorted by name.
type list []listItem

type listItem struct {
	name    string
	encoded []byte
}

// page encodes the items that follow cursor. That is a name, so it outlasts a reload.
func (l list) page(key, cursor string) []byte {
	l = l[sort.Search(len(l), func(i int) bool { return l[i].name > cursor }):]
	result := object{}
	if len(l) > pageSize {
		l = l[:pageSize]
		result["nextCursor"] = l[pageSize-1].name
	}
	items := []byte{'['}
	for i, item := range l {
		if i > 0 {
			items = append(items, ',')
		}
		items = append(items, item.encoded...)
	}
	return with(encode(result), key, append(items, ']'))
}
