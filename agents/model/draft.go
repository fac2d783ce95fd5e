package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

const (
	// maxReply bounds a reply's text, calls and thinking together, in bytes.
	maxReply = 1 << 20
	// maxCalls bounds the tool calls of one reply.
	maxCalls = 128
)

// draft is a reply as it arrives.
type draft struct {
	// author names the model.
	author   string
	onDelta  func(string)
	text     strings.Builder
	calls    []*draftCall
	thoughts []*thought
	// reasoning is thinking as plain text, with no signature.
	reasoning strings.Builder
	// finish is empty until the server says that the reply is whole.
	finish  Finish
	refused bool
	count   count
	// size counts the bytes kept, against maxReply.
	size int
}

type draftCall struct {
	// index is the server's number for the call.
	index     int
	id, name  string
	arguments []byte
	// unstreamed stands in for arguments if the reply finishes without any.
	unstreamed json.RawMessage
	opaque     opaque
}

// thought is a block of a model's thinking, to be sent back as it came.
type thought struct {
	members object
	// more holds what later frames added to members, by name.
	more map[string][]byte
}

// opaque is the content of Message.Opaque and Call.Opaque. Each format has
// its own member, so that a fallback is not sent another provider's signature.
type opaque struct {
	Anthropic []object        `json:"anthropic,omitempty"`
	Reasoning []object        `json:"reasoning_details,omitempty"`
	Extra     json.RawMessage `json:"extra_content,omitempty"`
	Gemini    string          `json:"gemini,omitempty"`
	// Plain is thinking that has no signature. It goes back only to Author, since
	// some servers refuse a member that they do not know.
	Plain  string `json:"plain,omitempty"`
	Author string `json:"author,omitempty"`
}

func (o opaque) pack() json.RawMessage {
	if o.Anthropic == nil && o.Reasoning == nil && o.Extra == nil && o.Gemini == "" && o.Plain == "" {
		return nil
	}
	packed, _ := json.Marshal(o) // it was all decoded from JSON
	return packed
}

func (o opaque) plainFor(s *settings) string {
	if o.Author != s.name {
		return ""
	}
	return o.Plain
}

func unpack(packed json.RawMessage) (o opaque) {
	if len(packed) > 0 {
		_ = json.Unmarshal(packed, &o) // what is not ours is not sent
	}
	return o
}

func (d *draft) read(f format, response *http.Response, key string) (Reply, error) {
	err := readFrames(response, func(frame []byte) error {
		err := f.take(d, frame)
		switch {
		case d.size > maxReply:
			return errOversize
		case len(d.calls) > maxCalls:
			return fmt.Errorf("the answer has more than %d tool calls", maxCalls)
		}
		return err
	})
	if err != nil {
		return Reply{}, err
	}
	if d.finish == "" {
		return Reply{}, transient{error: errBrokenOff}
	}
	reply := d.reply()
	if repeatsKey(reply.Message, key) {
		return Reply{}, errors.New("the answer repeats the key, and was dropped")
	}
	return reply, nil
}

// repeatsKey catches a gateway that passes its own error off as the model's
// words, which would be journalled.
func repeatsKey(message Message, key string) bool {
	return len(key) >= 2*keyPiece && (strings.Contains(message.Text, key) || slices.ContainsFunc(message.Calls,
		func(call Call) bool { return strings.Contains(call.ID+call.Name+call.Arguments, key) }))
}

func (d *draft) reply() Reply {
	reply := Reply{Message: Message{Role: Assistant, Text: d.text.String()}, Finish: d.finish}
	if d.refused {
		reply.Finish = Refused
	}
	for _, call := range d.calls {
		if len(call.arguments) == 0 && reply.Finish == Finished {
			call.arguments = call.unstreamed
		}
		reply.Message.Calls = append(reply.Message.Calls,
			Call{ID: call.id, Name: call.name, Arguments: string(call.arguments), Opaque: call.opaque.pack()})
	}
	var kept opaque
	for _, t := range d.thoughts {
		for name, more := range t.more {
			start, _ := t.members[name].(string)
			t.members[name] = start + string(more)
		}
		if kind := t.members["type"]; kind == "thinking" || kind == "redacted_thinking" {
			kept.Anthropic = append(kept.Anthropic, t.members)
		} else {
			kept.Reasoning = append(kept.Reasoning, t.members)
		}
	}
	if len(d.calls) > 0 && d.reasoning.Len() > 0 { // A model needs it back only while it is using tools.
		kept.Plain, kept.Author = d.reasoning.String(), d.author
	}
	reply.Message.Opaque = kept.pack()
	return reply
}

func (d *draft) say(text string) {
	if d.size += len(text); text == "" || d.size > maxReply {
		return
	}
	d.text.WriteString(text)
	if d.onDelta != nil {
		d.onDelta(text)
	}
}

func (d *draft) reason(text string) {
	d.size += len(text)
	d.reasoning.WriteString(text)
}

func (d *draft) addCall(call *draftCall) *draftCall {
	d.size += len(call.id) + len(call.name) + len(call.arguments) + len(call.unstreamed) + len(call.opaque.Gemini)
	d.calls = append(d.calls, call)
	return call
}

// call returns the latest call with that index, or nil.
func (d *draft) call(index int) *draftCall {
	for _, call := range slices.Backward(d.calls[:min(len(d.calls), maxCalls)]) {
		if call.index == index {
			return call
		}
	}
	return nil
}

func (d *draft) addArguments(call *draftCall, more string) {
	d.size += len(more)
	call.arguments = append(call.arguments, more...)
}

// addThought starts a block of thinking from a JSON object.
func (d *draft) addThought(block json.RawMessage) {
	const overhead = 100 // so that empty blocks run into the limit too
	t := &thought{more: map[string][]byte{}}
	if json.Unmarshal(block, &t.members) == nil && t.members != nil {
		d.size += len(block) + overhead
		d.thoughts = append(d.thoughts, t)
	}
}

// think adds text to a member of the latest block of thinking.
func (d *draft) think(member, text string) {
	if len(d.thoughts) > 0 && text != "" {
		more := d.thoughts[len(d.thoughts)-1].more
		d.size += len(text)
		more[member] = append(more[member], text...)
	}
}
