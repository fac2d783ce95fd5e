package model

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
)

// format is a provider's wire format for chat.
type format interface {
	// encode fills in all of an exchange but read.
	encode(s *settings, request *Request) (exchange, error)
	// take adds one frame of the answer to the draft.
	take(d *draft, frame []byte) error
}

// chat is a Model behind a server.
type chat struct {
	*server
	format format
}

// Complete asks again without the model's earlier thinking if that is refused. A
// signature may cover all that came before it, and an agent changes that: it drops
// old exchanges and pictures, and its system prompt follows its notes and grants.
func (c chat) Complete(ctx context.Context, request *Request) (Reply, error) {
	reply, err := c.ask(ctx, request)
	if !errors.Is(err, errStaleThinking) {
		return reply, err
	}
	again, err := c.ask(ctx, request.withoutThinking())
	again.Usage.Add(reply.Usage)
	return again, err
}

func (r Request) withoutThinking() *Request {
	r.Messages = slices.Clone(r.Messages)
	for i := range r.Messages {
		message := &r.Messages[i]
		message.Opaque, message.Calls = nil, slices.Clone(message.Calls)
		for j := range message.Calls {
			message.Calls[j].Opaque = nil
		}
	}
	return &r
}

func (c chat) ask(ctx context.Context, request *Request) (Reply, error) {
	e, err := c.format.encode(&c.settings, request)
	if err != nil {
		return Reply{}, c.failure(err, "")
	}
	var reply Reply
	var usage Usage
	e.read = func(response *http.Response, key string) error {
		d := &draft{author: c.name, onDelta: request.OnDelta}
		var err error
		reply, err = d.read(c.format, response, key)
		if err == nil || d.size > 0 || d.count != (count{}) {
			usage.Add(c.usage(d.count, request.size(), d.size))
		}
		// Text that has been shown cannot be taken back, so no other may follow it.
		if again, ok := errors.AsType[transient](err); ok && d.onDelta != nil && d.text.Len() > 0 {
			return again.error
		}
		return err
	}
	if err := c.post(ctx, e); err != nil {
		return Reply{Usage: usage}, err
	}
	reply.Usage, reply.Model = usage, c.name
	return reply, nil
}

// size is the length of the request's text, in bytes.
func (r *Request) size() int {
	size := len(r.System)
	for _, message := range r.Messages {
		size += len(message.Text)
		for _, call := range message.Calls {
			size += len(call.Name) + len(call.Arguments)
		}
	}
	for _, tool := range r.Tools {
		size += len(tool.Name) + len(tool.Description) + len(tool.Parameters)
	}
	return size
}

// turn is a message of a format in which roles must alternate. Anthropic calls
// its pieces content, and Gemini parts.
type turn struct {
	Role    string `json:"role"`
	Content []any  `json:"content,omitempty"`
	Parts   []any  `json:"parts,omitempty"`
}

// alternate joins neighbouring messages of one side, and leaves out empty ones.
func alternate(messages []Message, assistant string, encode func(Message) turn) []turn {
	turns := make([]turn, 0, len(messages))
	for _, message := range messages {
		next := encode(message)
		if next.Role = "user"; message.Role == Assistant {
			next.Role = assistant
		}
		switch last := len(turns) - 1; {
		case len(next.Content)+len(next.Parts) == 0:
		case last >= 0 && turns[last].Role == next.Role:
			turns[last].Content = append(turns[last].Content, next.Content...)
			turns[last].Parts = append(turns[last].Parts, next.Parts...)
		default:
			turns = append(turns, next)
		}
	}
	return turns
}

// move takes an option out of one object and into another, under the name
// that the provider has for it. A lone stop string becomes a list.
func move(from object, name string, to object, as string) {
	value, given := from[name]
	if !given {
		return
	}
	if text, ok := value.(string); ok && name == "stop" {
		value = []string{text}
	}
	delete(from, name)
	to[as] = value
}

// nested returns a copy of the object that the owner gave under name, put in
// its place, so that members can be added to it.
func nested(body object, name string) object {
	given, _ := body[name].(object)
	copied := make(object, len(given))
	maps.Copy(copied, given)
	body[name] = copied
	return copied
}
