package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"unicode"
)

// geminiUnsigned is the signature that Gemini accepts for a call that another
// model made: "skip_thought_signature_validator" in base64.
const geminiUnsigned = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="

// gemini is the Gemini API's generateContent.
type gemini struct{}

type geminiTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parametersJsonSchema"`
}

type geminiPart struct {
	Text      string          `json:"text,omitempty"`
	Thought   bool            `json:"thought,omitempty"`
	Signature string          `json:"thoughtSignature,omitempty"`
	Call      *geminiFunction `json:"functionCall,omitempty"`
	Result    *geminiFunction `json:"functionResponse,omitempty"`
}

// geminiFunction is a call or its result.
type geminiFunction struct {
	ID       string          `json:"id"`
	Name     string          `json:"name"`
	Args     json.RawMessage `json:"args,omitempty"`
	Response struct {
		Output string `json:"output,omitempty"`
		Error  string `json:"error,omitempty"`
	} `json:"response,omitzero"`
}

func (f gemini) encode(s *settings, request *Request) (exchange, error) {
	body := s.body(request)
	body["contents"] = alternate(request.Messages, "model", func(message Message) turn { return turn{Parts: f.parts(message)} })
	if request.System != "" {
		body["systemInstruction"] = object{"parts": []object{{"text": request.System}}}
	}
	if len(request.Tools) > 0 {
		declared := make([]geminiTool, len(request.Tools))
		for i, tool := range request.Tools {
			declared[i] = geminiTool{f.name(tool.Name), tool.Description, tool.Parameters}
		}
		body["tools"] = []object{{"functionDeclarations": declared}}
	}
	f.configure(body, s.limit(request), request.Schema)

	address := s.at("models", s.id+":generateContent")
	if s.stream {
		address = s.at("models", s.id+":streamGenerateContent")
		address.RawQuery = strings.TrimPrefix(address.RawQuery+"&alt=sse", "&")
	}
	return exchange{address: address, body: body, authorize: func(header http.Header, key string) {
		if key != "" {
			header.Set("X-Goog-Api-Key", key)
		}
	}}, nil
}

// configure moves the options that litellm names as OpenAI does to their places.
func (gemini) configure(body object, limit int, schema json.RawMessage) {
	config := nested(body, "generationConfig")
	for name, as := range map[string]string{
		"temperature": "temperature", "seed": "seed", "top_p": "topP", "top_k": "topK", "stop": "stopSequences",
		"presence_penalty": "presencePenalty", "frequency_penalty": "frequencyPenalty",
	} {
		move(body, name, config, as)
	}
	if limit > 0 {
		config["maxOutputTokens"] = limit
	}
	if schema != nil {
		config["responseMimeType"], config["responseJsonSchema"] = "application/json", schema
	}
	if choice, ok := body["tool_choice"].(string); ok {
		delete(body, "tool_choice")
		mode := strings.ToUpper(strings.Replace(choice, "required", "any", 1))
		body["toolConfig"] = object{"functionCallingConfig": object{"mode": mode}}
	}
}

// name fits a tool's name to this API, where it cannot begin with a digit or a hyphen,
// as that of a Thing with a UUID does. One leading _ is taken off a call again.
func (gemini) name(tool string) string {
	if strings.IndexFunc(tool, unicode.IsLetter) == 0 {
		return tool
	}
	return "_" + tool
}

func (f gemini) parts(message Message) []any {
	if message.Role == ToolResult {
		result := &geminiFunction{ID: message.CallID, Name: f.name(message.Tool)}
		if message.Failed {
			result.Response.Error = message.Text
		} else {
			result.Response.Output = message.Text
		}
		return []any{geminiPart{Result: result}}
	}
	var parts []any
	if message.Text != "" {
		parts = append(parts, geminiPart{Text: message.Text})
	}
	for _, image := range message.Images {
		if image.Data != nil {
			parts = append(parts, object{"inlineData": object{"mimeType": image.MediaType, "data": image.Data}})
		} else {
			parts = append(parts, object{"fileData": object{"mimeType": cmp.Or(image.MediaType, "image/jpeg"), "fileUri": image.URL}})
		}
	}
	for i, call := range message.Calls {
		part := geminiPart{Call: &geminiFunction{ID: call.ID, Name: f.name(call.Name), Args: json.RawMessage(call.Arguments)}}
		// Of parallel calls only the first is signed.
		if signature := unpack(call.Opaque).Gemini; signature != "" || i == 0 {
			part.Signature = cmp.Or(signature, geminiUnsigned)
		}
		parts = append(parts, part)
	}
	return parts
}

func (gemini) take(d *draft, frame []byte) error {
	var chunk struct {
		frameError
		Candidates []struct {
			Content struct {
				Parts []geminiPart `json:"parts"`
			} `json:"content"`
			Finish string `json:"finishReason"`
		} `json:"candidates"`
		Feedback struct {
			Block string `json:"blockReason"`
		} `json:"promptFeedback"`
		Usage *struct {
			Input    int `json:"promptTokenCount"`
			Output   int `json:"candidatesTokenCount"`
			Thoughts int `json:"thoughtsTokenCount"`
		} `json:"usageMetadata"`
	}
	if err := decode(frame, &chunk); err != nil {
		return err
	}
	if chunk.Usage != nil {
		d.count = count{input: chunk.Usage.Input, output: chunk.Usage.Output + chunk.Usage.Thoughts}
	}
	if chunk.Feedback.Block != "" {
		d.finish = Refused
	}
	if len(chunk.Candidates) == 0 {
		return nil
	}
	for _, part := range chunk.Candidates[0].Content.Parts {
		if call := part.Call; call != nil {
			name := strings.TrimPrefix(call.Name, "_")
			// A call without parameters comes without args.
			d.addCall(&draftCall{id: call.ID, name: name, arguments: call.Args, unstreamed: []byte("{}"), opaque: opaque{Gemini: part.Signature}})
		} else if !part.Thought {
			d.say(part.Text)
		}
	}
	switch finish := chunk.Candidates[0].Finish; finish {
	case "", "FINISH_REASON_UNSPECIFIED":
	case "STOP":
		d.finish = Finished
	case "MAX_TOKENS", "CONTINUATION":
		d.finish = Truncated
	case "SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII",
		"IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "ESCALATION", "PUP_LIMITED_DISABLED", "MODEL_ARMOR":
		d.finish = Refused
	default:
		return transient{error: fmt.Errorf("the answer ended with %q", finish)}
	}
	return nil
}
