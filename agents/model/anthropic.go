package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// anthropic is the Messages API.
type anthropic struct{}

// usualMaxTokens is for options that set no bound, which this API requires. It covers
// thinking too, and must be above any budget for that.
func (anthropic) usualMaxTokens(options object) int {
	const forTheAnswer = 4096
	thinking, _ := json.Marshal(options["thinking"]) // It was decoded from JSON.
	return forTheAnswer + int(min(max(gjson.GetBytes(thinking, "budget_tokens").Int(), 0), million))
}

type anthropicTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"input_schema"`
}

// anthropicToolBlock is a call or its result.
type anthropicToolBlock struct {
	Type    string          `json:"type"`
	ID      string          `json:"id,omitempty"`
	Name    string          `json:"name,omitempty"`
	Input   json.RawMessage `json:"input,omitempty"`
	CallID  string          `json:"tool_use_id,omitempty"`
	Content string          `json:"content,omitempty"`
	Failed  bool            `json:"is_error,omitempty"`
}

func (f anthropic) encode(s *settings, request *Request) (exchange, error) {
	turns := alternate(request.Messages, "assistant", func(message Message) turn { return turn{Content: f.blocks(message)} })
	body := s.body(request)
	body["model"], body["messages"], body["stream"] = s.id, turns, s.stream
	body["max_tokens"] = s.limit(request)
	move(body, "stop", body, "stop_sequences")
	if choice, ok := body["tool_choice"].(string); ok {
		body["tool_choice"] = object{"type": strings.Replace(choice, "required", "any", 1)}
	}
	if request.System != "" {
		body["system"] = request.System
	}
	if len(request.Tools) > 0 {
		tools := make([]anthropicTool, len(request.Tools))
		for i, tool := range request.Tools {
			tools[i] = anthropicTool(tool)
		}
		body["tools"] = tools
	}
	if request.Schema != nil {
		nested(body, "output_config")["format"] = object{"type": "json_schema", "schema": f.schema(nil, gjson.ParseBytes(request.Schema), false)}
	}
	return exchange{address: s.at("v1", "messages"), body: body, authorize: func(header http.Header, key string) {
		header.Set("Anthropic-Version", "2023-06-01")
		if key != "" {
			header.Set("X-Api-Key", key)
		}
	}}, nil
}

// schema appends a schema without the bounds that structured output refuses.
// It keeps the order of members, which is the order in which the model answers.
// The members of a value that is named are properties, not keywords.
func (f anthropic) schema(to json.RawMessage, value gjson.Result, named bool) json.RawMessage {
	if !value.IsObject() {
		return append(to, value.Raw...)
	}
	to = append(to, '{')
	for key, member := range value.ForEach {
		switch key.Str {
		case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems":
			if !named {
				continue
			}
		}
		if to[len(to)-1] != '{' {
			to = append(to, ',')
		}
		to = f.schema(append(to, key.Raw+":"...), member, !named && key.Str == "properties")
	}
	return append(to, '}')
}

func (f anthropic) blocks(message Message) []any {
	if message.Role == ToolResult {
		return []any{anthropicToolBlock{Type: "tool_result", CallID: f.id(message.CallID), Content: message.Text, Failed: message.Failed}}
	}
	var blocks []any
	for _, thinking := range unpack(message.Opaque).Anthropic {
		blocks = append(blocks, thinking)
	}
	for _, image := range message.Images {
		source := object{"type": "url", "url": image.URL}
		if image.Data != nil {
			source = object{"type": "base64", "media_type": image.MediaType, "data": image.Data}
		}
		blocks = append(blocks, object{"type": "image", "source": source})
	}
	if strings.TrimSpace(message.Text) != "" { // a blank block is refused
		blocks = append(blocks, object{"type": "text", "text": message.Text})
	}
	for _, call := range message.Calls {
		blocks = append(blocks, anthropicToolBlock{Type: "tool_use", ID: f.id(call.ID), Name: call.Name, Input: json.RawMessage(call.Arguments)})
	}
	return blocks
}

// id fits another provider's call id to the characters that this one allows.
func (anthropic) id(id string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r >= '0' && r <= '9' || r >= 'A' && r <= 'Z' || r >= 'a' && r <= 'z' {
			return r
		}
		return '_'
	}, id)
}

type anthropicUsage struct {
	Input      int `json:"input_tokens"`
	CacheWrite int `json:"cache_creation_input_tokens"`
	CacheRead  int `json:"cache_read_input_tokens"`
	Output     int `json:"output_tokens"`
}

// addTo keeps the larger figures: those in a stream are running totals.
func (u anthropicUsage) addTo(c *count) {
	c.input, c.output = max(c.input, u.Input+u.CacheWrite+u.CacheRead), max(c.output, u.Output)
}

func (f anthropic) take(d *draft, frame []byte) error {
	var event struct {
		frameError
		Type    string `json:"type"`
		Index   int    `json:"index"`
		Message struct {
			Usage anthropicUsage `json:"usage"`
		} `json:"message"`
		Block json.RawMessage `json:"content_block"`
		Delta struct {
			Text      string `json:"text"`
			JSON      string `json:"partial_json"`
			Thinking  string `json:"thinking"`
			Signature string `json:"signature"`
			Stop      string `json:"stop_reason"`
		} `json:"delta"`
		Usage anthropicUsage `json:"usage"`
		// Content and Stop are those of a message that is not streamed.
		Content []json.RawMessage `json:"content"`
		Stop    string            `json:"stop_reason"`
	}
	if err := decode(frame, &event); err != nil {
		return err
	}
	event.Message.Usage.addTo(&d.count)
	event.Usage.addTo(&d.count)
	for index, block := range event.Content {
		f.takeBlock(d, index, block)
	}
	switch event.Type {
	case "content_block_start":
		f.takeBlock(d, event.Index, event.Block)
	case "content_block_delta":
		d.say(event.Delta.Text)
		d.think("thinking", event.Delta.Thinking)
		d.think("signature", event.Delta.Signature)
		if call := d.call(event.Index); call != nil {
			d.addArguments(call, event.Delta.JSON)
		}
	}
	switch stop := cmp.Or(event.Delta.Stop, event.Stop); stop {
	case "":
	case "end_turn", "tool_use", "stop_sequence":
		d.finish = Finished
	case "max_tokens", "model_context_window_exceeded", "pause_turn":
		d.finish = Truncated
	case "refusal":
		d.finish = Refused
	default:
		return transient{error: fmt.Errorf("the answer ended with %q", stop)}
	}
	return nil
}

func (anthropic) takeBlock(d *draft, index int, raw json.RawMessage) {
	switch block := gjson.ParseBytes(raw); block.Get("type").Str {
	case "text":
		d.say(block.Get("text").Str)
	case "tool_use":
		d.addCall(&draftCall{index: index, id: block.Get("id").Str, name: block.Get("name").Str, unstreamed: []byte(block.Get("input").Raw)})
	case "thinking", "redacted_thinking":
		d.addThought(raw)
	}
}
