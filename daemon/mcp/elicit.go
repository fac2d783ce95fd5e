package mcp

import (
	"bytes"
	"context"
	"crypto/rand"
	"sync"
	"time"

	"thingward/approvals"
	"thingward/safety"
	"thingward/safety/tools/rawjson"
)

const (
	// viaDialog is where an answer came from, in the record.
	viaDialog = "mcp-elicitation"
	// dialogKey names our request in a result that needs input, and its one field.
	dialogKey = "approve"
	// keptForRetry is how long the outcome of a parked call waits to be fetched.
	keptForRetry = 5 * time.Minute
	maxParked    = 32 // for each client
)

// dialogs puts questions to people through their own clients. Nothing shows us that a
// client has a person behind it, so this rests on the word of the configuration.
type dialogs struct {
	desk    *approvals.Desk
	ownerOf func(client string) string

	mu sync.Mutex
	// shown holds the dialogs that we have sent in sessions, by request id.
	shown map[string]dialog
	// parked holds the calls that wait for a sessionless client's retry, by requestState.
	parked map[string]*parkedCall
}

type dialog struct {
	session  *session
	question safety.Question
}

// Elicit lets a client's dialog answer the questions that the client's own calls raise
// for its owner. ownerOf returns "" for a client that has none. Call it before serving.
func (s *Server) Elicit(desk *approvals.Desk, ownerOf func(client string) string) {
	s.dialogs = &dialogs{desk: desk, ownerOf: ownerOf, shown: map[string]dialog{}, parked: map[string]*parkedCall{}}
}

func showsForms(capabilities []byte) bool {
	var elicitation, form, url []byte
	if rawjson.Pick(capabilities, rawjson.Field{Name: "elicitation", Into: &elicitation}) != nil || rawjson.Pick(elicitation, rawjson.Field{Name: "form", Into: &form}, rawjson.Field{Name: "url", Into: &url}) != nil {
		return false
	}
	return !rawjson.Absent(elicitation) && (!rawjson.Absent(form) || rawjson.Absent(url))
}

func (d *dialogs) mayAnswer(client string, q safety.Question) bool {
	return q.At == "" && q.Person == d.ownerOf(client)
}

func dialogRequest(q safety.Question) object {
	return object{"method": "elicitation/create", "params": object{
		"message": q.Text + "\n\n" + approvals.Describe(q),
		"requestedSchema": object{"type": "object", "required": []any{dialogKey}, "properties": object{
			dialogKey: object{"type": "boolean", "title": "Allow this one call"},
		}},
	}}
}

// answer passes on what came of a dialog. Only a ticked box is a yes.
func (d *dialogs) answer(client string, q safety.Question, result []byte) {
	var action string
	var content, ticked []byte
	err := rawjson.Pick(result, rawjson.Field{Name: "action", Into: &action}, rawjson.Field{Name: "content", Into: &content})
	if err != nil || action == "" || !d.mayAnswer(client, q) {
		return // The question stays open to its other ways of answering.
	}
	yes := action == "accept" && rawjson.Pick(content, rawjson.Field{Name: dialogKey, Into: &ticked}) == nil && string(ticked) == "true"
	_ = d.desk.Answer(q.Person, viaDialog, q.ID, yes) // If it has closed, the call's outcome says why.
}

// callAsking makes a call, with a dialog for any question that the client may answer.
func (r *request) callAsking(call safety.Call) safety.Result {
	d := r.server.dialogs
	switch {
	case r.requestState != "":
		return r.resume(call)
	case d == nil || d.ownerOf(call.Caller) == "":
	case r.sessionless() && showsForms(r.capabilities):
		return r.follow(r.park(call))
	case !r.sessionless() && r.hasForms.Load():
		var ids []string
		defer func() { r.closeDialogs(ids) }()
		d.onQuestion(&call, func(q safety.Question) { ids = append(ids, r.openDialog(q)) })
	}
	return r.server.kernel.Call(r.ctx, call)
}

func (d *dialogs) onQuestion(call *safety.Call, show func(safety.Question)) {
	client, waiting := call.Caller, call.Waiting
	call.Waiting = func(q safety.Question) {
		if waiting != nil {
			waiting(q)
		}
		if d.mayAnswer(client, q) {
			d.desk.WhenOpen(q.ID, func() { show(q) })
		}
	}
}

func (r *request) openDialog(q safety.Question) (id string) {
	d, id := r.server.dialogs, `"`+rand.Text()+`"`
	d.mu.Lock()
	d.shown[id] = dialog{r.session, q}
	d.mu.Unlock()
	r.notify(with(with(encode(dialogRequest(q)), `"jsonrpc"`, []byte(`"2.0"`)), `"id"`, []byte(id)))
	return id
}

// closeDialogs takes away those that were not answered.
func (r *request) closeDialogs(ids []string) {
	for _, id := range ids {
		if _, open := r.server.dialogs.take(r.session, id); open {
			r.notify(notification("notifications/cancelled", with(emptyResult, `"requestId"`, []byte(id))))
		}
	}
}

func (d *dialogs) take(s *session, id string) (safety.Question, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	shown := d.shown[id]
	if shown.session != s {
		return safety.Question{}, false
	}
	delete(d.shown, id)
	return shown.question, true
}

// receiveResponse takes a client's response to a dialog.
func (s *session) receiveResponse(m *message) {
	if d := s.server.dialogs; d != nil {
		if q, open := d.take(s, idKey(m.requestID)); open {
			d.answer(s.caller.name, q, m.result)
		}
	}
}

// A parkedCall outlasts its request. Without sessions we cannot send requests, so a
// dialog goes out as the result, and its answer comes back in a retry of the call.
type parkedCall struct {
	call     safety.Call
	withdraw context.CancelFunc
	asked    chan safety.Question
	done     chan struct{}
	result   safety.Result

	// Set while it is parked.
	question safety.Question
	expiry   *time.Timer
}

func (r *request) park(call safety.Call) *parkedCall {
	life := r.server.ctx
	if r.connection != "" {
		life = r.session.ctx
	}
	ctx, withdraw := context.WithCancel(life)
	p := &parkedCall{call: call, withdraw: withdraw, asked: make(chan safety.Question, 1), done: make(chan struct{})}
	r.server.dialogs.onQuestion(&call, func(q safety.Question) {
		select { // An earlier question that is still here has closed.
		case <-p.asked:
		default:
		}
		p.asked <- q
	})
	r.server.serving.Go(func() {
		defer withdraw()
		p.result = r.server.kernel.Call(ctx, call)
		close(p.done)
	})
	return p
}

// follow waits for a call's outcome, or answers the request with its next dialog.
func (r *request) follow(p *parkedCall) safety.Result {
	select {
	case <-r.ctx.Done():
	case <-p.done:
	case p.question = <-p.asked:
		if state, kept := r.server.dialogs.keep(p); kept {
			r.inputRequired = encode(object{"requestState": state, "inputRequests": object{dialogKey: dialogRequest(p.question)}})
			return safety.Result{Outcome: safety.Unknown, Detail: "the call is waiting for a person"}
		}
	}
	p.withdraw()
	<-p.done
	return p.result
}

// keep stores a call for its retry, unless its client has left too many unfetched.
func (d *dialogs) keep(p *parkedCall) (state string, kept bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	count := 0
	for _, other := range d.parked {
		if other.call.Caller == p.call.Caller {
			count++
		}
	}
	if count >= maxParked {
		return "", false
	}
	state = rand.Text()
	d.parked[state] = p
	p.expiry = time.AfterFunc(p.question.Timeout+keptForRetry, func() { d.unpark(state, p.call) })
	return state, true
}

// unpark returns the call that a retry goes on with, if the retry is the same call.
func (d *dialogs) unpark(state string, retry safety.Call) *parkedCall {
	if d == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	p := d.parked[state]
	if p == nil || p.call.Caller != retry.Caller || p.call.Target != retry.Target || p.call.Hold != retry.Hold || !bytes.Equal(p.call.Args, retry.Args) {
		return nil
	}
	delete(d.parked, state)
	p.expiry.Stop()
	return p
}

func (r *request) resume(retry safety.Call) safety.Result {
	p := r.server.dialogs.unpark(r.requestState, retry)
	if p == nil {
		return r.refuse(safety.CodeInput, "this requestState is used up, or belongs to another call; this retry did nothing")
	}
	var result []byte
	if rawjson.Pick(r.inputResponses, rawjson.Field{Name: dialogKey, Into: &result}) == nil {
		r.server.dialogs.answer(retry.Caller, p.question, result)
	}
	return r.follow(p)
}
