package model

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"thingward/wot/chans"
	"thingward/wot/jsonc"
)

// scriptedReply is one item of a script, which is a JSON list of them.
type scriptedReply struct {
	Expect string        `json:"expect" doc:"Text that must be in the messages since the last reply, or the request fails."`
	Delay  jsonc.Seconds `json:"delay" doc:"How long to think first."`
	Text   any           `json:"text" doc:"What to say. Anything but a string is said as JSON."`
	Calls  []struct {
		Name      string `json:"name"`
		Arguments any    `json:"arguments" doc:"An object, or a string to pass on as it is."`
	} `json:"calls"`
	Finish Finish `json:"finish" doc:"finished, truncated or refused."`
	Usage  Usage  `json:"usage"`
	Error  string `json:"error" doc:"Fail with this message instead."`
	Repeat bool   `json:"repeat" doc:"Give this last reply to every later request too."`
}

// scripted replays a file, whatever it is asked.
type scripted struct {
	name    string
	replies []scriptedReply
}

func newScripted(path string, readFile func(string) ([]byte, error)) (Model, error) {
	if readFile == nil {
		readFile = os.ReadFile
	}
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	s := scripted{name: "scripted/" + path}
	if _, problems := jsonc.Decode(path, data, &s.replies); len(problems) > 0 {
		return nil, problems[0]
	}
	for i, reply := range s.replies {
		switch {
		case reply.Finish != "" && reply.Finish != Finished && reply.Finish != Truncated && reply.Finish != Refused:
			return nil, fmt.Errorf(`reply %d: "finish" must be finished, truncated or refused`, i+1)
		case reply.Repeat && i != len(s.replies)-1:
			return nil, fmt.Errorf(`reply %d: only the last reply can "repeat"`, i+1)
		}
	}
	return s, nil
}

func (s scripted) Complete(ctx context.Context, request *Request) (Reply, error) {
	reply, err := s.play(ctx, request)
	if err != nil {
		return Reply{}, fmt.Errorf("%s: %w", s.name, err)
	}
	if request.OnDelta != nil && reply.Message.Text != "" {
		request.OnDelta(reply.Message.Text)
	}
	return reply, nil
}

func (s scripted) play(ctx context.Context, request *Request) (Reply, error) {
	last := len(s.replies) - 1
	if request.Turn > last && (last < 0 || !s.replies[last].Repeat) {
		return Reply{}, fmt.Errorf("the script has no reply %d", request.Turn+1)
	}
	next := s.replies[min(request.Turn, last)]
	if next.Delay > 0 {
		chans.Sleep(ctx, next.Delay.Duration()) // ctx is looked at next
	}
	switch {
	case ctx.Err() != nil:
		return Reply{}, ctx.Err()
	case next.Error != "":
		return Reply{}, fmt.Errorf("reply %d: %s", request.Turn+1, next.Error)
	case next.Expect != "" && !strings.Contains(news(request.Messages), next.Expect):
		return Reply{}, fmt.Errorf("reply %d expects %q, and was told %.200q", request.Turn+1, next.Expect, news(request.Messages))
	}
	message := Message{Role: Assistant, Text: scriptedText(next.Text, "")}
	for i, call := range next.Calls {
		id := fmt.Sprintf("call_%d_%d", request.Turn+1, i+1)
		message.Calls = append(message.Calls, Call{ID: id, Name: call.Name, Arguments: scriptedText(call.Arguments, "{}")})
	}
	return Reply{Message: message, Finish: cmp.Or(next.Finish, Finished), Usage: next.Usage, Model: s.name}, nil
}

// news returns what the model has been told since it last spoke.
func news(messages []Message) string {
	var told []string
	for _, message := range messages {
		if told = append(told, message.Text); message.Role == Assistant {
			told = nil
		}
	}
	return strings.Join(told, "\n")
}

func scriptedText(value any, absent string) string {
	switch value := value.(type) {
	case nil:
		return absent
	case string:
		return value
	}
	text, _ := json.Marshal(value) // it was decoded from JSON
	return string(text)
}
