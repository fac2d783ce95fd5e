package model

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// openAI is Chat Completions, as OpenAI, OpenRouter, llama.cpp and vLLM serve it.
type openAI struct{}

type openAIMessage struct {
	Role      Role         `json:"role"`
	Content   any          `json:"content"`
	Calls     []openAICall `json:"tool_calls,omitempty"`
	CallID    string       `json:"tool_call_id,omitempty"`
	Reasoning []object     `json:"reasoning_details,omitempty"`
	Plain     string       `json:"reasoning_content,omitempty"`
}

type openAICall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
	Extra json.RawMessage `json:"extra_content,omitempty"`
}

// functionTool is a tool as Chat Completions and Ollama declare it.
type functionTool struct {
	Type     string `json:"type"`
	Function struct {
		Name        string          `json:"name"`
		Description string          `json:"description"`
		Parameters  json.RawMessage `json:"parameters,omitempty"`
	} `json:"function"`
}

func addFunctionTools(body object, tools []Tool) {
	if len(tools) == 0 {
		return
	}
	declared := make([]functionTool, len(tools))
	for i, tool := range tools {
		declared[i].Type = "function"
		f := &declared[i].Function
		f.Name, f.Description, f.Parameters = tool.Name, tool.Description, tool.Parameters
	}
	body["tools"] = declared
}

func (f openAI) encode(s *settings, request *Request) (exchange, error) {
	messages := make([]openAIMessage, 0, len(request.Messages)+1)
	if request.System != "" {
		messages = append(messages, openAIMessage{Role: "system", Content: request.System})
	}
	for _, message := range request.Messages {
		messages = append(messages, f.message(s, message))
	}
	body := s.body(request)
	body["model"], body["messages"], body["stream"] = s.id, messages, s.stream
	if _, given := body["stream_options"]; s.stream && !given {
		body["stream_options"] = json.RawMessage(`{"include_usage":true}`)
	}
	addFunctionTools(body, request.Tools)
	if _, given := body["response_format"]; request.Schema != nil && !given {
		body["response_format"] = object{"type": "json_schema", "json_schema": object{"name": "answer", "strict": true, "schema": request.Schema}}
	}
	if limit := s.limit(request); limit > 0 {
		// OpenAI's reasoning models refuse the old name; many other servers know no other.
		if s.official && strings.HasPrefix(s.name, "openai/") {
			body["max_completion_tokens"] = limit
		} else {
			body["max_tokens"] = limit
		}
	}
	return exchange{address: s.at("chat", "completions"), body: body, authorize: bearer}, nil
}

func (openAI) message(s *settings, message Message) openAIMessage {
	thinking := unpack(message.Opaque)
	encoded := openAIMessage{Role: message.Role, Content: message.Text, CallID: message.CallID, Reasoning: thinking.Reasoning, Plain: thinking.plainFor(s)}
	for _, call := range message.Calls {
		c := openAICall{ID: call.ID, Type: "function", Extra: unpack(call.Opaque).Extra}
		c.Function.Name, c.Function.Arguments = call.Name, call.Arguments
		encoded.Calls = append(encoded.Calls, c)
	}
	if len(message.Images) > 0 {
		encoded.Content = illustrated(message.Text, message.Images)
	}
	return encoded
}

// illustrated gives the parts of a content that has pictures.
func illustrated(text string, images []Image) []object {
	parts := []object{{"type": "text", "text": text}}
	for _, image := range images {
		address := image.URL
		if image.Data != nil {
			address = "data:" + image.MediaType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
		}
		parts = append(parts, object{"type": "image_url", "image_url": object{"url": address}})
	}
	return parts
}

// openAIDelta is a piece of a streamed message, or a whole one.
type openAIDelta struct {
	Content   string            `json:"content"`
	Refusal   string            `json:"refusal"`
	Reasoning []json.RawMessage `json:"reasoning_details"`
	Plain     string            `json:"reasoning_content"`
	Calls     []openAICallDelta `json:"tool_calls"`
}

type openAICallDelta struct {
	Index    *int   `json:"index"`
	ID       string `json:"id"`
	Function struct {
		Name string `json:"name"`
		// Arguments is a string of JSON, though some servers send the object.
		Arguments json.RawMessage `json:"arguments"`
	} `json:"function"`
	Extra json.RawMessage `json:"extra_content"`
}

func (f openAI) take(d *draft, frame []byte) error {
	var chunk struct {
		frameError
		Choices []struct {
			Delta   openAIDelta  `json:"delta"`
			Message *openAIDelta `json:"message"`
			Finish  string       `json:"finish_reason"`
		} `json:"choices"`
		Usage *struct {
			Input  int      `json:"prompt_tokens"`
			Output int      `json:"completion_tokens"`
			Cost   *float64 `json:"cost"`
		} `json:"usage"`
	}
	if err := decode(frame, &chunk); err != nil {
		return err
	}
	if chunk.Usage != nil {
		d.count = count{chunk.Usage.Input, chunk.Usage.Output, chunk.Usage.Cost}
	}
	if len(chunk.Choices) == 0 {
		return nil
	}
	choice := chunk.Choices[0]
	if choice.Message != nil {
		choice.Delta, choice.Finish = *choice.Message, cmp.Or(choice.Finish, "stop")
	}
	d.say(choice.Delta.Content + choice.Delta.Refusal)
	d.reason(choice.Delta.Plain)
	d.refused = d.refused || choice.Delta.Refusal != ""
	for _, detail := range choice.Delta.Reasoning {
		f.takeReasoning(d, detail)
	}
	for _, call := range choice.Delta.Calls {
		f.takeCall(d, call, choice.Message != nil)
	}
	switch choice.Finish {
	case "":
	case "stop", "tool_calls", "function_call", "eos":
		d.finish = Finished
	case "length":
		d.finish = Truncated
	case "content_filter":
		d.finish = Refused
	default:
		return transient{error: fmt.Errorf("the answer ended with %q", choice.Finish)}
	}
	return nil
}

// takeCall adds a piece to its call. Not every server numbers its calls, or
// numbers them apart, so a new id or a name without a number starts one too.
func (openAI) takeCall(d *draft, piece openAICallDelta, whole bool) {
	index := 0
	if piece.Index != nil {
		index = *piece.Index
	}
	call := d.call(index)
	if call == nil || whole || piece.Function.Name != "" && call.name != "" && (piece.Index == nil || piece.ID != "" && piece.ID != call.id) {
		call = d.addCall(&draftCall{index: index})
	}
	d.size += len(piece.ID) + len(piece.Function.Name) + len(piece.Extra)
	call.id, call.name = cmp.Or(call.id, piece.ID), cmp.Or(call.name, piece.Function.Name)
	if present(piece.Extra) {
		call.opaque.Extra = piece.Extra
	}
	if arguments := piece.Function.Arguments; present(arguments) {
		var text string
		if json.Unmarshal(arguments, &text) != nil {
			text = string(arguments)
		}
		d.addArguments(call, text)
	}
}

// takeReasoning rejoins the pieces in which OpenRouter streams a block of
// thinking, since its signature covers the whole.
func (openAI) takeReasoning(d *draft, detail json.RawMessage) {
	piece := gjson.ParseBytes(detail)
	if last := len(d.thoughts) - 1; last >= 0 {
		members, kind := d.thoughts[last].members, piece.Get("type").Str
		if index, _ := members["index"].(float64); members["type"] == kind && kind != "reasoning.encrypted" && index == piece.Get("index").Num {
			for _, member := range []string{"text", "summary", "signature"} {
				d.think(member, piece.Get(member).Str)
			}
			return
		}
	}
	d.addThought(detail)
}
