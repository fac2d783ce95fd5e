package api

import (
	"context"
	"net/http"
	"slices"

	"thingward/daemon/auth"
	"thingward/safety"
)

// HeaderConsole marks a browser's request, whose caller [Server.Sessions] finds.
const HeaderConsole = "Thingward-Console"

// A Visit is a request from a known caller to a front end that is mounted here.
type Visit struct {
	Caller string
	Writer http.ResponseWriter
	HTTP   *http.Request

	server *Server
	q      *request
}

// Mount serves a pattern to known callers.
func (s *Server) Mount(pattern string, handle func(*Visit)) {
	s.mux.Handle(pattern, s.identified(func(q *request) { handle(&Visit{q.caller, q.w, q.r, s, q}) }))
}

// MountPublic serves a pattern to anyone who can connect.
func (s *Server) MountPublic(pattern string, handle http.HandlerFunc) { s.mux.Handle(pattern, handle) }

// MountForOwner serves a pattern to the daemon's owner and root, on the socket.
func (s *Server) MountForOwner(pattern string, handle func(*http.Request) (any, error)) {
	s.mux.Handle(pattern, s.identified(s.forOwner(func(q *request) (any, error) { return handle(q.r) })))
}

// MayRead reports whether a caller may see a property or event of the daemon's own Thing.
func MayRead(policy *safety.Policy, caller, name string) bool {
	view, _ := policy.ViewOf(caller, safety.OwnThing)
	return slices.ContainsFunc(slices.Concat(view.Properties, view.Events), func(a safety.Access) bool {
		return a.Name == name && (a.Read || a.Watch)
	})
}

// Needs is [MayRead], and refuses the visit if it may not.
func (v *Visit) Needs(name string) bool {
	may := MayRead(v.server.kernel.Policy(), v.Caller, name)
	if !may {
		v.Refuse(safety.CodeGrant, "reading "+safety.OwnThing+"__"+name+" is not granted to "+v.Caller)
	}
	return may
}

// Refuse answers with a refusal, and records it.
func (v *Visit) Refuse(code safety.Code, detail string) {
	result := v.server.kernel.Refuse(v.q.callTo(""), code, detail)
	writeProblem(v.Writer, statusOf(result), result)
}

// Reply answers with JSON.
func (v *Visit) Reply(document any) {
	writeDocument(v.Writer, http.StatusOK, "application/json", document)
}

// Stream answers with the events that serve sends, within the caller's limit of
// streams. Its context ends when the client leaves, is revoked, or the server closes.
func (v *Visit) Stream(serve func(context.Context, Events)) {
	if release := v.server.admitStream(v.q); release != nil {
		defer release()
		events := Events{v.q.startStream()}
		serve(v.q.ctx, events)
	}
}

// Events is an open stream of server-sent events.
type Events struct{ writer *eventWriter }

// Send writes one line of JSON as an event. It fails once the client has stalled or left.
func (e Events) Send(name string, data []byte) error {
	e.writer.event(name, data)
	e.writer.flush()
	return e.writer.err
}

// WriteProblem answers a request that has no known caller with a problem document.
func WriteProblem(w http.ResponseWriter, status int, result safety.Result) {
	writeProblem(w, status, result)
}

// identifyBrowser returns the pass of a browser's session, or nil and the reason.
func (s *Server) identifyBrowser(q *request) (*auth.Pass, string) {
	pass, denial := s.Sessions(q.r)
	if pass == nil {
		return nil, "the browser" + q.origin() + " is turned away: " + denial
	}
	q.browser = true
	return pass, ""
}
