package model

import (
	"encoding/json"
	"errors"
	"fmt"
)

// ollama is Ollama's own /api/chat. Unlike its Chat Completions, that takes
// options such as num_ctx.
type ollama struct{}

type ollamaMessage struct {
	Role     Role         `json:"role"`
	Content  string       `json:"content"`
	Thinking string       `json:"thinking,omitempty"`
	Images   [][]byte     `json:"images,omitempty"`
	Calls    []ollamaCall `json:"tool_calls,omitempty"`
	Tool     string       `json:"tool_name,omitempty"`
}

type ollamaCall struct {
	ID       string `json:"id,omitempty"`
	Function struct {
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"`
	} `json:"function"`
}

func (f ollama) encode(s *settings, request *Request) (exchange, error) {
	messages, err := f.messages(s, request)
	if err != nil {
		return exchange{}, err
	}
	// Left to itself, Ollama makes room by silently dropping the oldest
	// messages, the task first.
	body := object{"model": s.id, "messages": messages, "stream": s.stream, "truncate": false}
	options := s.body(request)
	for _, name := range []string{"think", "keep_alive", "format", "truncate"} {
		move(options, name, body, name)
	}
	move(options, "stop", options, "stop")
	if limit := s.limit(request); limit > 0 {
		options["num_predict"] = limit
	}
	body["options"] = options
	addFunctionTools(body, request.Tools)
	if request.Schema != nil {
		body["format"] = request.Schema
	}
	return exchange{address: s.at("api", "chat"), body: body, authorize: bearer}, nil
}

func (ollama) messages(s *settings, request *Request) ([]ollamaMessage, error) {
	messages := make([]ollamaMessage, 0, len(request.Messages)+1)
	if request.System != "" {
		messages = append(messages, ollamaMessage{Role: "system", Content: request.System})
	}
	for _, message := range request.Messages {
		encoded := ollamaMessage{Role: message.Role, Content: message.Text, Thinking: unpack(message.Opaque).plainFor(s), Tool: message.Tool}
		for _, image := range message.Images {
			if image.Data == nil {
				return nil, errors.New("this provider takes an image's bytes, and the image is only a URL")
			}
			encoded.Images = append(encoded.Images, image.Data)
		}
		for _, call := range message.Calls {
			c := ollamaCall{ID: call.ID}
			c.Function.Name, c.Function.Arguments = call.Name, json.RawMessage(call.Arguments)
			encoded.Calls = append(encoded.Calls, c)
		}
		messages = append(messages, encoded)
	}
	return messages, nil
}

func (ollama) take(d *draft, frame []byte) error {
	var chunk struct {
		frameError
		Message ollamaMessage `json:"message"`
		Done    bool          `json:"done"`
		Reason  string        `json:"done_reason"`
		Input   int           `json:"prompt_eval_count"`
		Output  int           `json:"eval_count"`
	}
	if err := decode(frame, &chunk); err != nil {
		return err
	}
	d.say(chunk.Message.Content)
	d.reason(chunk.Message.Thinking)
	for _, call := range chunk.Message.Calls {
		d.addCall(&draftCall{id: call.ID, name: call.Function.Name, arguments: call.Function.Arguments})
	}
	if !chunk.Done {
		return nil
	}
	d.count = count{input: chunk.Input, output: chunk.Output}
	switch chunk.Reason {
	case "stop", "":
		d.finish = Finished
	case "length":
		d.finish = Truncated
	default:
		return transient{error: fmt.Errorf("the answer ended with %q", chunk.Reason)}
	}
	return nil
}
