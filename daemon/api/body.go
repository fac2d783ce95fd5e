package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"

	"thingward/daemon/space"
	"thingward/safety"
)

// The kernel bounds a caller's arguments, but sees them only once they are in memory.
const (
	// smallBody is not counted, so a stop step gets past its caller's own uploads.
	smallBody = 16 << 10
	// largestBody is the most that any handler reads.
	largestBody = space.MaxMessage + 1
	// mostBodies is for each caller's requests under way, in bytes.
	mostBodies = 4 << 20
)

var (
	errCrowded = fmt.Errorf("one caller's requests under way may have %d bytes of bodies between them; wait for one to end", mostBodies)
	errCut     = errors.New("the body did not arrive whole")
)

// withBody runs handle if the caller has room for a body that may be large.
func (s *Server) withBody(q *request, handle func(*request)) {
	held, err := s.reserveBody(q)
	if err == nil {
		defer s.bodies.give(q.caller, held)
		handle(q)
		return
	}
	s.bodies.give(q.caller, held)
	if q.call().Target == stopTarget { // It goes without its reason.
		q.r.Body, q.r.ContentLength = http.NoBody, 0
		handle(q)
		return
	}
	// A client that is cut off while it writes would not learn that nothing was done.
	_, _ = io.CopyN(io.Discard, q.r.Body, largestBody)
	code := safety.CodeInput
	if errors.Is(err, errCrowded) {
		code = safety.CodeRate
	}
	result := s.kernel.Refuse(q.call(), code, err.Error())
	writeProblem(q.w, statusOf(result), result)
}

// reserveBody counts a body against its caller. One of unknown length, which is how
// node-wot sends even the smallest, is read ahead and counted as it comes.
func (s *Server) reserveBody(q *request) (held int, err error) {
	if q.r.ContentLength >= 0 {
		size := int(min(q.r.ContentLength, largestBody))
		if !s.bodies.take(q.caller, size, mostBodies) {
			return 0, errCrowded
		}
		return size, nil
	}
	var ahead bytes.Buffer
	for ; held < largestBody; held += smallBody {
		if _, err := io.CopyN(&ahead, q.r.Body, smallBody); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return held, errCut
		}
		if !s.bodies.take(q.caller, smallBody, mostBodies) {
			return held, errCrowded
		}
	}
	q.r.Body, q.r.ContentLength = io.NopCloser(&ahead), int64(ahead.Len())
	return held, nil
}
