package agents

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"thingward/agents/journal"
	"thingward/agents/model"
	"thingward/safety/tools"
	"thingward/wot"
)

var errCutShort = errors.New("the model's reply was cut short at its limit of tokens")

// A dialect is a way for a model to ask for calls.
type dialect struct {
	// offer makes the tools known: in the box, or in what it returns for the system prompt.
	offer func(*toolbox) string
	// read returns a reply as it is safe to keep, and how to serve the calls that it
	// asks for. That is nil for a final answer.
	read func(*actor, model.Reply) (model.Message, func(context.Context) error)
}

var dialects = map[string]*dialect{
	"tools":  {offerNative, readNative},
	"xml":    {offerXML, readXML},
	"json":   {offerJSON, readJSON},
	"script": {offerScript, readScript},
}

func (a *actor) conversation() *conversation {
	a.run.mu.Lock()
	defer a.run.mu.Unlock()
	return a.run.conversation(a.Name)
}

// tell adds a message of ours to the conversation.
func (a *actor) tell(m model.Message) error {
	return a.run.write(&journal.Entry{Kind: journal.Said, Agent: a.Name, Message: &m})
}

func (a *actor) tellText(text string, images tools.Gallery) error {
	return a.tell(userMessage(text, images))
}

func userMessage(text string, images tools.Gallery) model.Message {
	m := model.Message{Role: model.User, Text: text}
	for _, image := range images {
		m.Images = append(m.Images, model.Image{MediaType: image.MediaType, Data: image.Data})
	}
	return m
}

// brief gives the model its task, and after a resumption what it has to know.
func (a *actor) brief(ctx context.Context) error {
	if len(a.conversation().messages) == 0 {
		q := a.run.asked()
		task := model.Message{Role: model.User, Text: q.task}
		if a.run.sitting == nil { // A turn's briefing has been filled in.
			task.Text = a.fill(q.task, "")
		}
		if q.trigger != nil {
			task.Text += "\n\nTrigger: " + shortJSON(withoutCorrelation(q.trigger))
		}
		var problem string
		var err error
		if task.Images, problem, err = a.look(ctx); err != nil {
			return err
		}
		task.Text = paragraphs(task.Text, problem)
		if err := a.tell(task); err != nil {
			return err
		}
	}
	resumed := a.run.resumption
	if resumed == nil {
		return nil
	}
	for _, call := range a.conversation().unanswered() {
		const text = "The run stopped before this had a result. The next message says what happened."
		if err := a.tell(model.Message{Role: model.ToolResult, CallID: call.ID, Tool: call.Name, Text: text}); err != nil {
			return err
		}
	}
	news := fmt.Sprintf("The run was %s (%s), and all that you had started was stopped. %s has resumed it. Calls so far:\n%s",
		resumed.after.State, resumed.after.Detail, resumed.by, a.run.recount(0))
	if resumed.text != "" {
		news += "\n\n" + resumed.by + " says: " + resumed.text
	}
	return a.tellText(news, nil)
}

// work takes turns until the model gives its final answer.
func (a *actor) work(ctx context.Context) (answer string, err error) {
	for {
		answer, final, err := a.turn(ctx)
		if final || err != nil {
			return answer, err
		}
	}
}

// turn asks the model once, and serves the calls that it asks for.
func (a *actor) turn(ctx context.Context) (answer string, final bool, err error) {
	reply, err := a.converse(ctx)
	if err != nil {
		return "", false, err
	}
	kept, serve := a.dialect.read(a, reply)
	kept.Role, kept.Text = model.Assistant, clip(kept.Text, journal.MaxText)
	if err := a.heard(kept, reply); err != nil {
		return "", false, err
	}
	switch answer = strings.TrimSpace(kept.Text); {
	case serve != nil:
		a.note = answer
		return "", false, serve(ctx)
	case reply.Finish == model.Truncated:
		err = errCutShort
	}
	return answer, true, err
}

// heard journals a reply, with what it cost.
func (a *actor) heard(kept model.Message, reply model.Reply) error {
	return a.run.write(&journal.Entry{Kind: journal.Said, Agent: a.Name, Message: &kept, Model: reply.Model, Usage: &reply.Usage})
}

// converse returns the model's next reply. It asks again after one that is empty,
// once, and with less history while that is too long.
func (a *actor) converse(ctx context.Context) (model.Reply, error) {
	c := a.conversation()
	c.trim(int(valueOr(a.History, defaultHistory)))
	for wasEmpty := false; ; {
		request, err := a.request(c)
		if err != nil {
			return model.Reply{}, err
		}
		reply, err := a.complete(ctx, request)
		switch {
		case errors.Is(err, model.ErrTooLong) && c.trim(len(c.messages)/2):
			continue
		case err != nil:
			return reply, err
		case reply.Finish != model.Refused && (len(reply.Message.Calls) > 0 || strings.TrimSpace(reply.Message.Text) != ""):
			return reply, nil
		}
		if a.run.charge(reply.Usage, 1); reply.Finish == model.Refused {
			return reply, errors.New("the model declined the task")
		} else if wasEmpty {
			return reply, errors.New("the model gave an empty reply twice")
		}
		wasEmpty = true
	}
}

func (a *actor) request(c *conversation) (*model.Request, error) {
	box := a.toolbox()
	request := &model.Request{
		System: box.system, Messages: c.messages, Tools: box.native,
		OnDelta: func(text string) { a.run.addDelta(a.Name, text) },
	}
	if s := a.run.sitting; s != nil && len(box.list) == 0 {
		request.Schema = s.schema
	}
	if a.remembers() {
		notes, err := a.run.service.memory.notes(a.Name)
		if err != nil {
			return nil, err
		} else if len(notes) > 0 {
			request.System += "\n\nYour notes: " + string(wot.AppendJSON(nil, valueOf(notes)))
		}
	}
	if c.forgetful && a.mode == Do { // Context may be lost, but not the facts of what moved.
		request.System += "\n\nOlder messages are left out. Calls so far:\n" + a.run.recount(0)
	}
	return request, nil
}

// complete makes one request within the budgets. The caller accounts for a reply.
func (a *actor) complete(ctx context.Context, request *model.Request) (reply model.Reply, err error) {
	request.Turn = a.run.snapshot().Turns
	complete, most := a.consultProgram, model.Bound{}
	if a.Program == "" {
		complete, most = a.model.Complete, a.model.Most(request)
	}
	noRoom := a.run.spendOnModel(ctx, most, func() model.Usage {
		if reply, err = complete(ctx, request); err != nil {
			a.run.charge(reply.Usage, 1)
		}
		return reply.Usage
	})
	reply.Message.Text = withoutThinking(reply.Message.Text)
	return reply, cmp.Or(noRoom, err)
}

// withoutThinking drops the thinking that some servers leave in the text, since a call
// that a model only considered is none. Some templates open it in the prompt.
func withoutThinking(text string) string {
	if _, after, closed := strings.CutLast(text, "</think>"); closed {
		text = after
	}
	text, _, _ = strings.Cut(text, "<think>")
	return text
}
