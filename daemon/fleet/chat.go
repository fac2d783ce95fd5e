package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"thingward/agents"
	"thingward/safety"
	"thingward/wot"
	"thingward/wot/fleetbus"
)

// A conversation is a person who listens to the chat.
type conversation struct {
	// asker subscribed to its messages.
	asker *request
	// shown is the question that the person was last told of.
	shown   string
	shownAt time.Time
}

// An utterance is the input of receive, send or approve.
type utterance struct {
	Person, Text, Action string
	Yes                  bool
}

func (r *request) chat(ctx context.Context, f *face) {
	var said utterance
	role, _ := r.conn.kernel.Policy().Role(r.call.Caller)
	inChat := r.Thing == f.chatName()
	switch {
	case role != safety.Person || f.Guard == nil:
		r.answer(r.conn.kernel.Refuse(r.call, safety.CodeGrant, "this is for the host's people, each with a token in their own name"))
	case r.Op == wot.OpSubscribe && r.Key == "message":
		r.listen()
	case inChat && !r.is("receive") || json.Unmarshal(r.Payload, &said) != nil || said.Person != r.call.Caller:
		r.answer(r.conn.kernel.Refuse(r.call, safety.CodeInput, `the chat takes receive {"person", "text"}, and an agent approve {"person", "yes", "action"}, where person is the token's subject`))
	case inChat:
		r.receive(ctx, strings.TrimSpace(said.Text))
	default:
		if q := r.shownQuestion(); q.ID != "" && q.Caller == r.Thing && q.Target == said.Action {
			r.decide(ctx, q, said.Yes)
		} else {
			r.answer(safety.Result{Outcome: safety.Confirmed, Output: object{"answered": false, "refused": "the chat has shown no such question"}})
		}
	}
}

// notify serves send. Its text comes on one line under its sender's name, so that it
// cannot pass for a question.
func (r *request) notify(f *face) {
	var said utterance
	c := r.conn
	switch {
	case f.Guard == nil || !f.notifiers[r.call.Caller] && !slices.ContainsFunc(r.roles, func(role string) bool { return f.notifiers[rolePrefix+role] }):
		r.answer(c.kernel.Refuse(r.call, safety.CodeGrant, "sending in the chat is not granted"))
	case json.Unmarshal(r.Payload, &said) != nil || said.Text == "":
		r.answer(c.kernel.Refuse(r.call, safety.CodeInput, `send takes {"person", "text"}`))
	case c.say(said.Person, fmt.Sprintf("%s says: %q", r.User, said.Text)):
		r.answer(safety.Result{Outcome: safety.Sent, Output: object{"sent": true}})
	default:
		r.answer(safety.Result{Outcome: safety.Failed, Detail: "that person is not listening"})
	}
}

// shownQuestion returns the open question that the sender was shown before this request came.
func (r *request) shownQuestion() (none safety.Question) {
	var talk conversation
	r.conn.mu.Lock()
	if listening := r.conn.chats[r.call.Caller]; listening != nil {
		talk = *listening
	}
	r.conn.mu.Unlock()
	if talk.shown != "" && r.At.After(talk.shownAt) {
		if q := r.conn.question(r.call.Caller); q.ID == talk.shown {
			return q
		}
	}
	return none
}

func (r *request) decide(ctx context.Context, q safety.Question, yes bool) {
	r.call.Target, r.call.Args = "thingward__answer", wot.AppendJSON(nil, object{"id": q.ID, "yes": yes})
	r.call.Correlation = r.correlation()
	result := r.conn.kernel.Call(ctx, r.call)
	result.Output = object{"answered": true}
	r.answer(result)
}

func (r *request) listen() {
	c, person := r.conn, r.call.Caller
	c.mu.Lock()
	if c.chats[person] == nil {
		c.work.Go(func() { c.relayQuestions(person) })
	}
	c.chats[person] = &conversation{asker: r}
	c.mu.Unlock()
	r.answer(safety.Result{Outcome: safety.Confirmed, Output: object{"subscribed": true, "stream": r.Message.Topic + fleetbus.StreamSuffix}})
}

// say speaks to a person who listens, with a token that is still good.
func (c *connection) say(person, text string) (heard bool) {
	c.mu.Lock()
	talk := c.chats[person]
	c.mu.Unlock()
	if talk == nil || !talk.asker.stillProved() {
		return false
	}
	c.send(&fleetbus.Message{Topic: talk.asker.Message.Topic + fleetbus.StreamSuffix, Payload: wot.AppendJSON(nil, object{"person": person, "text": text})})
	return true
}

// question returns the first that waits for a person, if any does.
func (c *connection) question(person string) (question safety.Question) {
	var open []safety.Question
	reading, fault := c.kernel.Read(c.ctx, safety.Call{Caller: person, Via: Via, Target: "thingward__questions"})
	if fault == nil && json.Unmarshal(wot.AppendJSON(nil, reading.Value), &open) == nil {
		if i := slices.IndexFunc(open, func(q safety.Question) bool { return q.At == "" }); i >= 0 {
			return open[i]
		}
	}
	return question
}

func (c *connection) relayQuestions(person string) {
	for tick := time.Tick(250 * time.Millisecond); ; {
		select {
		case <-c.ctx.Done():
			return
		case <-tick:
		}
		c.mu.Lock()
		talk := c.chats[person]
		shown := talk.shown
		c.mu.Unlock()
		if role, _ := c.kernel.Policy().Role(person); role != safety.Person || !talk.asker.stillProved() {
			continue
		}
		q := c.question(person)
		if q.ID == "" || q.ID == shown {
			continue
		}
		c.mu.Lock()
		talk.shown, talk.shownAt = q.ID, time.Now() // A yes from before now does not count for it.
		c.mu.Unlock()
		held := ""
		if q.Hold > 0 {
			held = fmt.Sprintf(", held for %g s", q.Hold)
		}
		c.say(person, fmt.Sprintf("%s (%s %s%s) yes or no?", q.Text, q.Target, wot.AppendJSON(nil, q.Args), held))
	}
}

// receive takes a line as the answer to the question that its person was shown, or
// else as work for an agent.
func (r *request) receive(ctx context.Context, text string) {
	c, person := r.conn, r.call.Caller
	if q := r.shownQuestion(); q.ID != "" {
		r.decide(ctx, q, slices.Contains([]string{"yes", "y", "ok", "approve", "approved"}, strings.ToLower(text)))
		return
	}
	r.call.Correlation = r.correlation()
	name, task, _ := strings.Cut(text, " ")
	view, _ := c.kernel.Policy().ViewOf(person, strings.TrimPrefix(name, "@"))
	received := safety.Result{Outcome: safety.Confirmed, Output: object{"received": true}}
	for _, mode := range []string{agents.Do, agents.Ask} {
		i := slices.IndexFunc(view.Actions, func(a safety.Access) bool { return a.Name == mode && a.Call != "" })
		if i >= 0 && strings.HasPrefix(name, "@") && slices.Contains(c.face.Load().Agents, view.Thing) {
			r.call.Target, r.call.Args = view.Actions[i].Call, wot.AppendJSON(nil, object{agents.TaskMember[mode]: task})
			r.delegate(ctx, received)
			return
		}
	}
	r.answer(received)
	c.say(person, "Start with @ and the name of an agent that you may set to work.")
}

func (r *request) delegate(ctx context.Context, received safety.Result) {
	result := r.conn.kernel.Call(ctx, r.call)
	if !result.Running {
		r.answer(result)
		return
	}
	if r.answer(received); result.Repeated {
		return
	}
	task := r.await(r.conn.ctx, result.ID, true, nil)
	answer, _ := wot.Lookup(task.Output, "answer")
	text, _ := answer.(string)
	if task.State != wot.ActionCompleted {
		text = string(task.State) + ": " + task.Detail
	}
	r.conn.say(r.call.Caller, text)
}
