package api

import (
	"fmt"
	"net"
	"net/http"
	"sync"

	"thingward/daemon/socket"
	"thingward/safety"
)

// These keep any one party from using up the files or the memory that the
// owner's stop needs.
const (
	mostTCPConnections  = 4096
	mostUserConnections = 512
	mostStreams         = 256 // for each caller
)

// A tally counts what each of several parties holds. The zero value is ready.
type tally struct {
	mu   sync.Mutex
	held map[string]int
}

// take reports false, and takes nothing, if the party would have more than most.
func (t *tally) take(party string, amount, most int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held[party]+amount > most {
		return false
	}
	if t.held == nil {
		t.held = map[string]int{}
	}
	t.held[party] += amount
	return true
}

func (t *tally) give(party string, amount int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held[party] == amount {
		delete(t.held, party)
	} else {
		t.held[party] -= amount
	}
}

// ConnState closes a connection that is one too many.
func (s *Server) ConnState(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		party, most := "tcp", mostTCPConnections
		if local, ok := conn.(*net.UnixConn); ok {
			peer, err := socket.PeerOf(local)
			if err == nil && peer.Privileged() {
				return
			}
			party, most = fmt.Sprint(peer.UID), mostUserConnections
		}
		if s.connections.take(party, 1, most) {
			s.parties.Store(conn, party)
		} else {
			_ = conn.Close()
		}
	case http.StateClosed, http.StateHijacked: // One that is hijacked counts as a stream.
		if party, counted := s.parties.LoadAndDelete(conn); counted {
			s.connections.give(party.(string), 1)
		}
	}
}

// admitStream counts a request that may last for ever against its caller, and
// makes it end when the server closes. It returns nil if it has refused.
func (s *Server) admitStream(q *request) (release func()) {
	if !s.streams.take(q.caller, 1, mostStreams) {
		detail := fmt.Sprintf("%s already has %d streams open", q.caller, mostStreams)
		writeProblem(q.w, http.StatusTooManyRequests, s.kernel.Refuse(q.call(), safety.CodeRate, detail))
		return nil
	}
	forget := q.endWith(s.open)
	return func() {
		forget()
		s.streams.give(q.caller, 1)
	}
}
