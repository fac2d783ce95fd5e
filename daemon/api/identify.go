package api

import (
	"context"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"thingward/daemon/auth"
	"thingward/daemon/socket"
	"thingward/safety"
	"thingward/wot"
	"thingward/wot/jsonc"
)

// A request is an HTTP request from a known caller.
type request struct {
	w http.ResponseWriter
	r *http.Request
	// ctx ends when the client leaves or its pass is revoked.
	ctx    context.Context
	caller string
	// peer is nil unless the request came over the Unix socket.
	peer *socket.Peer
	// browser is set if it came with a session of the console.
	browser bool
	// standsIn is set if the daemon's owner, or root, acts in a person's name.
	standsIn bool
}

// identified runs handle only for a caller who has proved who they are.
func (s *Server) identified(handle func(*request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		q := &request{w: w, r: r, ctx: r.Context()}
		q.peer, _ = q.ctx.Value(peerKey{}).(*socket.Peer)
		pass, denial := s.identify(q)
		if pass == nil {
			w.Header().Set("WWW-Authenticate", q.challenge())
			w.Header().Set("Connection", "close")
			writeProblem(w, http.StatusUnauthorized, s.kernel.Refuse(q.call(), safety.CodeGrant, denial))
			return
		}
		q.caller = pass.Caller
		defer q.endWith(pass.Valid)()
		if r.ContentLength < 0 || r.ContentLength > smallBody {
			// The server drains the body that it gave us, so the copy's may be replaced.
			q.r = r.WithContext(r.Context())
			s.withBody(q, handle)
		} else {
			handle(q)
		}
	}
}

// endWith makes q.ctx end when other does, until release is called.
func (q *request) endWith(other context.Context) (release func()) {
	ctx, cancel := context.WithCancel(q.ctx)
	forget := context.AfterFunc(other, cancel)
	q.ctx = ctx
	return func() {
		forget()
		cancel()
	}
}

// identify returns the caller's pass, or nil and the reason.
func (s *Server) identify(q *request) (*auth.Pass, string) {
	as, authorization := q.header(HeaderAs), q.header("Authorization")
	var pass *auth.Pass
	switch {
	case q.header(HeaderConsole) != "" && s.Sessions != nil:
		return s.identifyBrowser(q)
	case authorization != "" || q.peer == nil:
		scheme, token, _ := strings.Cut(authorization, " ")
		if !strings.EqualFold(scheme, "Bearer") {
			return nil, "the request" + q.origin() + " has no bearer token in its Authorization header"
		}
		if pass = s.identities.ByToken(strings.TrimLeft(token, " ")); pass == nil {
			return nil, "the token" + q.origin() + " is unknown or revoked"
		}
	case q.peer.Privileged():
		pass, denial := s.identifyOwner(q.peer.UID, as)
		if own := s.identities.ByUser(q.peer.UID); pass != nil && as != "" && as != safety.Owner {
			q.standsIn = pass.Role == safety.Person && (own == nil || own.Caller != as)
		}
		return pass, denial
	default:
		if pass = s.identities.ByUser(q.peer.UID); pass != nil {
			break
		}
		denial := fmt.Sprintf(`Unix user %d is not the "user" of any client or person`, q.peer.UID)
		if s.Operators == "" {
			return nil, denial
		}
		if !auth.InGroup(q.peer.UID, s.Operators) {
			return nil, denial + ", nor in the group " + s.Operators
		}
		pass, _ = s.identifyOwner(q.peer.UID, safety.Owner) // That caller always exists.
	}
	if as != "" && as != pass.Caller {
		return nil, fmt.Sprintf("%s may not act as %.64q: only the daemon's owner and root may act as another", pass.Caller, as)
	}
	return pass, ""
}

// identifyOwner lets whoever could rewrite the policy act as anyone in it.
func (s *Server) identifyOwner(uid uint32, as string) (*auth.Pass, string) {
	if as == "" {
		if pass := s.identities.ByUser(uid); pass != nil && pass.Role == safety.Person {
			return pass, ""
		}
		as = safety.Owner
	}
	policy := s.kernel.Policy()
	role, known := policy.Role(as)
	if !known {
		return nil, fmt.Sprintf("there is no caller named %.64q%s", as, jsonc.Suggest(as, slices.Values(policy.Callers())))
	}
	return &auth.Pass{Caller: as, Role: role, Valid: context.Background()}, ""
}

// challenge follows RFC 6750, which names an error only if a token was given.
func (q *request) challenge() string {
	if scheme, _, _ := strings.Cut(q.header("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return `Bearer realm="thingward", error="invalid_token"`
	}
	return `Bearer realm="thingward"`
}

func (q *request) origin() string {
	if q.peer != nil {
		return fmt.Sprint(" from Unix user ", q.peer.UID)
	}
	return " from " + q.r.RemoteAddr
}

// header takes a canonical name, which spares every call the conversion.
func (q *request) header(name string) string {
	if values := q.r.Header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// accepts reports whether Accept names a media type, and not with a weight of zero.
func (q *request) accepts(mediaType string) bool {
	for _, list := range q.r.Header["Accept"] {
		for item := range strings.SplitSeq(list, ",") {
			if name, _, _ := strings.Cut(item, ";"); strings.EqualFold(strings.TrimSpace(name), mediaType) {
				return len(name) == len(item) || !weightless(item)
			}
		}
	}
	return false
}

func weightless(mediaRange string) bool {
	_, parameters, _ := mime.ParseMediaType(mediaRange) // What cannot be read has the default weight.
	weight, err := strconv.ParseFloat(parameters["q"], 64)
	return err == nil && weight == 0
}

// call returns who asks, and for the target that the path names.
func (q *request) call() safety.Call { return q.callTo(q.r.PathValue("name")) }

func (q *request) callTo(name string) safety.Call {
	call := safety.Call{Caller: q.caller, Via: "http"}
	switch {
	case q.standsIn: // Or the record would show a yes from someone who never gave one.
		call.Via = "socket:owner"
	case q.peer != nil:
		call.Via = "socket"
	case q.browser:
		call.Via = "console"
	}
	switch thing := q.r.PathValue("thing"); {
	case name == " " && !strings.Contains(thing, wot.Separator): // how our client sends a target of one part, which names nothing
		call.Target = thing
	case name != "":
		call.Target = thing + wot.Separator + name
	}
	return call
}
