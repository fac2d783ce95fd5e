package api

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"

	"thingward/safety"
	"thingward/wot"
)

const (
	stopTarget = safety.OwnThing + wot.Separator + "stop"
	// longestHold only keeps the duration from overflowing; leases set the limit.
	longestHold = 365 * 24 * time.Hour
)

var (
	errTooLarge     = fmt.Errorf("the arguments are larger than the limit of %d bytes", wot.MaxArguments)
	errPrecondition = errors.New("nothing here has an entity tag, so If-Match or If-None-Match does not hold")
)

func (s *Server) invoke(q *request) {
	call := q.call()
	err := q.completeAction(&call)
	s.send(q, call, err)
}

// send makes the call, unless err says what is wrong with its request.
func (s *Server) send(q *request, call safety.Call, err error) {
	// Nothing that is wrong with a request holds back a stop.
	if err = cmp.Or(err, s.heedHeaders(q, &call)); err != nil && call.Target != stopTarget {
		writeProblem(q.w, statusOfBadRequest(err), s.kernel.Refuse(call, safety.CodeInput, err.Error()))
		return
	}
	if s.TraceNote != nil {
		call.Note = s.TraceNote(q.header("Traceparent"))
	}
	result := s.kernel.Call(q.ctx, call)
	if !result.Outcome.Done() {
		writeProblem(q.w, statusOf(result), result)
		return
	}
	describeResult(q.w.Header(), &result)
	status := http.StatusOK
	if result.Running {
		status = http.StatusCreated
		q.w.Header().Set("Location", q.taskURL(q.r.PathValue("name"), result.ID))
	}
	switch {
	case q.accepts(Envelope):
		result.Output = encoded(result.Output)
		writeDocument(q.w, status, Envelope, result)
	case result.Running:
		task, fault := s.kernel.Task(q.caller, call.Target, result.ID)
		if fault != nil { // The grant went meanwhile; the call still happened.
			task = safety.Task{ID: result.ID, State: wot.ActionRunning}
		}
		q.writeTask(status, task)
	case result.Output == nil, q.r.Method == http.MethodPut: // The Profile gives a write no output.
		q.w.WriteHeader(http.StatusNoContent)
	default:
		q.writeValue(result.Output)
	}
}

// dryRun has a path of its own: a header lost on the way would move a machine.
func (s *Server) dryRun(q *request) {
	call := q.call()
	var decision safety.Decision
	err := q.completeAction(&call)
	if err = cmp.Or(err, s.heedHeaders(q, &call)); err != nil {
		decision.Code, decision.Detail = safety.CodeInput, err.Error()
		decision.Checks = []safety.Check{{Name: string(decision.Code), Detail: decision.Detail}}
	} else {
		decision = s.kernel.DryRun(q.ctx, call)
	}
	writeDocument(q.w, http.StatusOK, "application/json", decision)
}

func statusOfBadRequest(err error) int {
	switch {
	case errors.Is(err, errTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, errPrecondition):
		return http.StatusPreconditionFailed
	}
	return http.StatusBadRequest
}

func (q *request) completeAction(call *safety.Call) (err error) {
	if call.Args, err = q.body(); err == nil && q.r.URL.RawQuery != "" {
		return errors.New("arguments belong in the body, as JSON, and not in the query")
	}
	return err
}

// heedHeaders adds what the headers say to a call that has its arguments. A stop step or a
// release has no use for them, and goes whatever they hold.
func (s *Server) heedHeaders(q *request, call *safety.Call) error {
	if err := q.readHeaders(call); err != nil && !s.kernel.IsStop(*call) {
		return err
	}
	return nil
}

func (q *request) readHeaders(call *safety.Call) error {
	if match := q.header("If-Match"); match != "" && match != "*" || q.header("If-None-Match") == "*" {
		return errPrecondition
	}
	if values, given := q.r.Header[HeaderCorrelation]; given {
		// The record holds only UTF-8, so any other key would be a new one after a restart.
		if len(values) > 1 || values[0] == "" || !utf8.ValidString(values[0]) {
			return errors.New(HeaderCorrelation + " must be one text in UTF-8, and not empty")
		}
		call.Correlation = values[0]
	}
	if values, given := q.r.Header[HeaderHold]; given {
		seconds, err := strconv.ParseFloat(values[0], 64)
		if inRange := seconds > 0 && seconds <= longestHold.Seconds(); err != nil || !inRange || len(values) > 1 {
			return errors.New(HeaderHold + " must be one positive number of seconds")
		}
		call.Hold = max(1, time.Duration(seconds*float64(time.Second)))
	}
	return nil
}

// body relies on [Server.withBody], after which the length is known and the caller has room.
func (q *request) body() ([]byte, error) {
	if q.r.ContentLength > wot.MaxArguments {
		return nil, errTooLarge
	}
	body := make([]byte, q.r.ContentLength)
	if _, err := io.ReadFull(q.r.Body, body); err != nil {
		return nil, errCut
	}
	return body, nil
}
