package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// wires has, for each format, a streamed reply that says "On it." and doses 5 ml,
// and the request that must follow it.
var wires = []struct {
	name, address, keyHeader string
	answer                   answer
	next                     string
}{{
	"openrouter/x/y", "https://openrouter.ai/api/v1/chat/completions", "Authorization",
	events(
		`{"choices":[{"delta":{"content":null,"reasoning_details":[{"type":"reasoning.text","index":0,"text":"Hm"}]}}]}`,
		`{"choices":[{"delta":{"reasoning_details":[{"type":"reasoning.text","index":0,"text":"m.","signature":"S"}]}}]}`,
		`{"choices":[{"delta":{"content":"On "},"finish_reason":null}]}`, `{"choices":[{"delta":{"content":"it."}}]}`,
		`{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c1","function":{"name":"dose","arguments":""}}]}}]}`,
		`{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"{\"ml\""}}]}}]}`,
		`{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":": 5}"}}]}}]}`,
		`{"choices":[{"delta":{},"finish_reason":"tool_calls"}]}`,
		`{"choices":[],"usage":{"prompt_tokens":30,"completion_tokens":7,"cost":0.25}}`, `[DONE]`),
	`{"model":"x/y","stream":true,"stream_options":{"include_usage":true},"temperature":0,"stop":"END","max_tokens":50,
	"tools":[{"type":"function","function":{"name":"dose","description":"Doses.","parameters":{"type":"object"}}}],
	"response_format":{"type":"json_schema","json_schema":{"name":"answer","strict":true,"schema":{"properties":{"minimum":{"maximum":1}}}}},
	"messages":[{"role":"system","content":"Be brief."},
	{"role":"user","content":[{"type":"text","text":"Go."},{"type":"image_url","image_url":{"url":"data:image/png;base64,UE5H"}}]},
	{"role":"assistant","content":"On it.","reasoning_details":[{"type":"reasoning.text","index":0,"text":"Hmm.","signature":"S"}],
	"tool_calls":[{"id":"c1","type":"function","function":{"name":"dose","arguments":"{\"ml\": 5}"}}]},
	{"role":"tool","tool_call_id":"c1","content":"No."}]}`,
}, {
	"anthropic/m", "https://api.anthropic.com/v1/messages", "X-Api-Key",
	events(
		`{"type":"message_start","message":{"content":[],"usage":{"input_tokens":10,"cache_read_input_tokens":20,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"thinking_delta","thinking":"Hmm."}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"S"}}`, `{"type":"ping"}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"text","text":""}}`,
		`{"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"On it."}}`,
		`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"c1","name":"dose","input":{}}}`,
		`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":"{\"ml\""}}`,
		`{"type":"content_block_delta","index":2,"delta":{"type":"input_json_delta","partial_json":": 5}"}}`,
		`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":7}}`, `{"type":"message_stop"}`),
	`{"model":"m","stream":true,"temperature":0,"stop_sequences":["END"],"max_tokens":50,"system":"Be brief.",
	"tools":[{"name":"dose","description":"Doses.","input_schema":{"type":"object"}}],
	"output_config":{"format":{"type":"json_schema","schema":{"properties":{"minimum":{}}}}},
	"messages":[{"role":"user","content":[{"type":"image","source":{"type":"base64","media_type":"image/png","data":"UE5H"}},{"type":"text","text":"Go."}]},
	{"role":"assistant","content":[{"type":"thinking","thinking":"Hmm.","signature":"S"},{"type":"text","text":"On it."},
	{"type":"tool_use","id":"c1","name":"dose","input":{"ml":5}}]},
	{"role":"user","content":[{"type":"tool_result","tool_use_id":"c1","content":"No.","is_error":true}]}]}`,
}, {
	"gemini/m", "https://generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent?alt=sse", "X-Goog-Api-Key",
	events(
		`{"candidates":[{"content":{"parts":[{"text":"Hmm.","thought":true},{"text":"On it."}]}}]}`,
		`{"candidates":[{"content":{"parts":[{"functionCall":{"id":"c1","name":"dose","args":{"ml": 5}},"thoughtSignature":"S"}]},"finishReason":"STOP"}],`+
			`"usageMetadata":{"promptTokenCount":30,"candidatesTokenCount":4,"thoughtsTokenCount":3}}`),
	`{"systemInstruction":{"parts":[{"text":"Be brief."}]},
	"generationConfig":{"temperature":0,"stopSequences":["END"],"maxOutputTokens":50,"responseMimeType":"application/json",
	"responseJsonSchema":{"properties":{"minimum":{"maximum":1}}}},
	"tools":[{"functionDeclarations":[{"name":"dose","description":"Doses.","parametersJsonSchema":{"type":"object"}}]}],
	"contents":[{"role":"user","parts":[{"text":"Go."},{"inlineData":{"mimeType":"image/png","data":"UE5H"}}]},
	{"role":"model","parts":[{"text":"On it."},{"functionCall":{"id":"c1","name":"dose","args":{"ml":5}},"thoughtSignature":"S"}]},
	{"role":"user","parts":[{"functionResponse":{"id":"c1","name":"dose","response":{"error":"No."}}}]}]}`,
}, {
	"ollama_chat/m:1b", "http://localhost:11434/api/chat", "",
	lines(`{"message":{"content":"On it."},"done":false}`,
		`{"message":{"tool_calls":[{"id":"c1","function":{"name":"dose","arguments":{"ml": 5}}}]},"done":false}`,
		`{"message":{"content":""},"done":true,"done_reason":"stop","prompt_eval_count":30,"eval_count":7}`),
	`{"model":"m:1b","stream":true,"truncate":false,"options":{"temperature":0,"stop":["END"],"num_predict":50},
	"format":{"properties":{"minimum":{"maximum":1}}},
	"tools":[{"type":"function","function":{"name":"dose","description":"Doses.","parameters":{"type":"object"}}}],
	"messages":[{"role":"system","content":"Be brief."},{"role":"user","content":"Go.","images":["UE5H"]},
	{"role":"assistant","content":"On it.","tool_calls":[{"id":"c1","function":{"name":"dose","arguments":{"ml":5}}}]},
	{"role":"tool","content":"No.","tool_name":"dose"}]}`,
}}

func TestEachFormatCarriesAConversation(t *testing.T) {
	clearEnvironment(t)
	for _, wire := range wires {
		t.Run(wire.name, func(t *testing.T) {
			model, server := faked(t, Spec{Name: wire.name, Options: object{"temperature": 0, "stop": "END", "max_tokens": 99}}, wire.answer)
			var shown string
			request := &Request{
				System: "Be brief.", MaxTokens: 50, OnDelta: func(text string) { shown += text },
				Messages: []Message{{Role: User, Text: "Go.", Images: []Image{{MediaType: "image/png", Data: []byte("PNG")}}}},
				Tools:    []Tool{{"dose", "Doses.", []byte(`{"type":"object"}`)}},
				Schema:   []byte(`{"properties":{"minimum":{"maximum":1}}}`),
			}
			reply, err := model.Complete(t.Context(), request)
			if err != nil || shown != "On it." || reply.Finish != Finished || reply.Model != wire.name ||
				reply.Usage.InputTokens != 30 || reply.Usage.OutputTokens != 7 || reply.Message.Calls[0].Arguments != `{"ml": 5}` {
				t.Fatalf("got %+v, %v after %q", reply, err, shown)
			}

			var journalled Message
			text, _ := json.Marshal(reply.Message)
			if err := json.Unmarshal(text, &journalled); err != nil {
				t.Fatal(err)
			}
			request.Messages = append(request.Messages, journalled, Message{Role: ToolResult, CallID: "c1", Tool: "dose", Text: "No.", Failed: true})
			if _, err := model.Complete(t.Context(), request); err != nil {
				t.Fatal(err)
			}
			got := server.got[1]
			wantJSON(t, got.body, wire.next)
			if got.URL.String() != wire.address || wire.keyHeader != "" && !strings.HasSuffix(got.Header.Get(wire.keyHeader), testKey) {
				t.Errorf("it went to %v with %v", got.URL, got.Header)
			}
		})
	}
}

func TestAStreamCutAnywhereIsAnErrorOrWhole(t *testing.T) {
	clearEnvironment(t)
	for _, wire := range wires {
		model, server := faked(t, Spec{Name: wire.name, Options: object{"num_retries": 0}}, wire.answer)
		failures := 0
		for length := range len(wire.answer.body) {
			server.answers[0].body = wire.answer.body[:length]
			reply, err := model.Complete(t.Context(), question())
			switch calls := reply.Message.Calls; {
			case err != nil && calls == nil && reply.Message.Text == "":
				failures++
			case err != nil || len(calls) != 1 || calls[0].Arguments != `{"ml": 5}` || reply.Usage.OutputTokens == 0:
				t.Fatalf("%s, cut to %d bytes, gave %+v, %v", wire.name, length, reply, err)
			}
		}
		if failures < len(wire.answer.body)/2 {
			t.Errorf("%s: only %d cuts were errors", wire.name, failures)
		}
	}
}

func TestRepliesKeepTheirCallsAndEndingAsWritten(t *testing.T) {
	clearEnvironment(t)
	calls := func(pieces string) string { return `{"choices":[{"delta":{"tool_calls":[` + pieces + `]}}]}` }
	ending := func(reason string) string { return `{"choices":[{"finish_reason":"` + reason + `"}]}` }
	const toolUse = `{"type":"content_block_start","content_block":{"type":"tool_use","name":"a","input":{}}}`
	for _, c := range []struct {
		what, name string
		answer     answer
		want       string
	}{
		{"malformed arguments", "openai/m", events(calls(`{"index":0,"function":{"name":"a","arguments":"{"}}`), ending("length")), "truncated a({)"},
		{"interleaved calls", "openai/m", events(
			calls(`{"index":0,"function":{"name":"a","arguments":"1"}},{"index":1,"function":{"name":"b","arguments":"3"}}`),
			calls(`{"index":0,"function":{"arguments":"2"}}`), ending("stop")), "finished a(12) b(3)"},
		{"calls that share an index", "openai/m", events(
			calls(`{"index":0,"id":"x","function":{"name":"a","arguments":"1"}},{"index":0,"id":"y","function":{"name":"a","arguments":"2"}}`),
			ending("stop")), "finished a(1) a(2)"},
		{"arguments as an object", "openai/m", answer{body: `{"choices":[{"message":{"tool_calls":[{"function":{"name":"a","arguments":{"x":1,"x":2}}}]}}]}`},
			`finished a({"x":1,"x":2})`},
		{"a refusal", "openai/m", events(`{"choices":[{"delta":{"refusal":"No."}}]}`, ending("stop")), "refused"},
		{"CRLF and comments", "openai/m", answer{header: events().header, body: ": wait\r\n\r\ndata:" + ending("stop") + "\r\n\r\n"}, "finished"},
		{"no arguments", "anthropic/m", events(toolUse, `{"delta":{"stop_reason":"tool_use"}}`), "finished a({})"},
		{"arguments that never came", "anthropic/m", events(toolUse, `{"delta":{"stop_reason":"max_tokens"}}`), "truncated a()"},
		{"no stream", "anthropic/m", answer{body: `{"content":[{"type":"tool_use","name":"a","input":{"x":1}}],"stop_reason":"tool_use"}`}, `finished a({"x":1})`},
		{"a blocked prompt", "gemini/m", events(`{"promptFeedback":{"blockReason":"SAFETY"}}`), "refused"},
		{"a reply that could be continued", "gemini/m", events(`{"candidates":[{"finishReason":"CONTINUATION"}]}`), "truncated"},
		{"an escalation", "gemini/m", events(`{"candidates":[{"finishReason":"ESCALATION"}]}`), "refused"},
		{"the token limit", "ollama/m", lines(`{"done":true,"done_reason":"length"}`), "truncated"},
	} {
		model, _ := faked(t, Spec{Name: c.name}, c.answer)
		reply, err := model.Complete(t.Context(), question())
		got := string(reply.Finish)
		for _, call := range reply.Message.Calls {
			got += fmt.Sprintf(" %s(%s)", call.Name, call.Arguments)
		}
		if err != nil || got != c.want {
			t.Errorf("%s: got %q, %v, want %q", c.what, got, err, c.want)
		}
	}
}

func TestAnOversizeAnswerIsRefused(t *testing.T) {
	clearEnvironment(t)
	text := `{"choices":[{"delta":{"content":"` + strings.Repeat("x", maxReply/2+1) + `"}}]}`
	call := `{"function":{"name":"a"}}`
	for saying, answers := range map[string][]answer{
		"too large":      {events(text, text), events(strings.Repeat("x", maxFrame+1)), {body: strings.Repeat(" ", maxFrame+1)}},
		"128 tool calls": {events(`{"choices":[{"delta":{"tool_calls":[` + strings.Repeat(call+",", maxCalls) + call + `]}}]}`)},
	} {
		for _, a := range answers {
			model, _ := faked(t, Spec{Name: "openai/m"}, a)
			_, err := model.Complete(t.Context(), question())
			wantError(t, err, saying)
		}
	}
	if err := readEvents(endlessComments{}, nil); !errors.Is(err, errOversize) {
		t.Errorf("an endless stream gave %v", err)
	}
}

type endlessComments struct{}

func (endlessComments) Read(into []byte) (int, error) {
	into[0], into[len(into)-1] = ':', '\n'
	return len(into), nil
}

func TestDecisionsAreCheckedAgainstTheirQuestions(t *testing.T) {
	clearEnvironment(t)
	model, server := faked(t, Spec{Name: "decisions/a/b", Fallback: "decisions/c/d"}, answer{status: http.StatusNotFound}, answer{body: `{"answers":{
		"who":{"type":"choice","choice":"cat","confidence":0.5},"odd":{"type":"choice","choice":"door__unlock"},
		"risk":{"type":"score","score":0.6},"wild":{"type":"score","score":7},"wet":{"type":"noul","noul":0},"shy":{"type":"refusal"}},
		"usage":{"input_tokens":9,"output_tokens":1,"cost":0.5}}`})
	pets, levels := []string{"cat"}, []string{"low", "high"}
	answers, usage, err := model.(Decider).Decide(t.Context(), Situation{State: []byte(`{"x":1}`)}, []Question{
		{Choice, "who", "Who?", pets}, {Choice, "odd", "", pets}, {Score, "risk", "", levels}, {Score, "wild", "", levels},
		{Predicate, "wet", "", nil}, {Predicate, "shy", "", nil}, {Predicate, "lost", "", nil},
	})
	if err != nil || usage != (Usage{9, 1, 0.5, false}) {
		t.Fatal(usage, err)
	}
	got, _ := json.Marshal(answers)
	wantJSON(t, string(got), `[{"type":"choice","name":"who","choice":"cat","confidence":0.5},{"type":"refusal","name":"odd","reason":"not_a_choice"},
		{"type":"score","name":"risk","score":"high"},{"type":"refusal","name":"wild","reason":"not_a_choice"},{"type":"predicate","name":"wet","probability":0},
		{"type":"refusal","name":"shy","reason":"model_refused"},{"type":"refusal","name":"lost","reason":"model_refused"}]`)
	wantJSON(t, server.got[1].body, `{"model":"c/d","state":{"context":{"x":1}},"questions":{
		"who":{"type":"choice","instructions":"Who?","criteria":{"cat":"cat"}},"odd":{"type":"choice","instructions":"odd","criteria":{"cat":"cat"}},
		"risk":{"type":"score","instructions":"risk","criteria":["low","high"]},"wild":{"type":"score","instructions":"wild","criteria":["low","high"]},
		"wet":{"type":"noul","instructions":"wet"},"shy":{"type":"noul","instructions":"shy"},"lost":{"type":"noul","instructions":"lost"}}}`)
	_, err = model.Complete(t.Context(), question())
	wantError(t, err, "only answers fixed questions")
}

func TestADecisionThatIsDeclinedIsNoFailure(t *testing.T) {
	clearEnvironment(t)
	for body, declined := range map[string]bool{"The model refused to answer.": true, "Connection refused": false} {
		model, _ := faked(t, Spec{Name: "decisions/a", Options: object{"num_retries": 0}}, answer{status: http.StatusBadGateway, body: body})
		answers, _, err := model.(Decider).Decide(t.Context(), Situation{State: []byte("{}")}, []Question{{Type: Predicate, Name: "wet"}})
		if (err == nil) != declined || declined && answers[0].Reason != "model_refused" {
			t.Errorf("%s gave %v, %v", body, answers, err)
		}
	}
}

func FuzzAnswers(f *testing.F) {
	clearEnvironment(f)
	for i, wire := range wires {
		f.Add(uint8(i), wire.answer.body)
	}
	f.Fuzz(func(t *testing.T, which uint8, body string) {
		wire := wires[int(which)%len(wires)]
		model, _ := faked(t, Spec{Name: wire.name, Options: object{"num_retries": 0}}, answer{header: wire.answer.header, body: body})
		reply, err := model.Complete(t.Context(), question())
		if _, unfit := json.Marshal(reply); unfit != nil || err == nil && reply.Finish == "" || reply.Usage.OutputTokens < 0 || reply.Usage.Cost < 0 {
			t.Errorf("got %+v, %v, %v", reply, err, unfit)
		}
	})
}

// BenchmarkTurn is our share of a turn with 20 tools and 40 messages.
func BenchmarkTurn(b *testing.B) {
	clearEnvironment(b)
	request := &Request{}
	for range 20 {
		request.Tools = append(request.Tools, Tool{"dose", "Doses.", []byte(`{"type":"object","properties":{"ml":{"type":"number","maximum":50}}}`)})
		request.Messages = append(request.Messages,
			Message{Role: Assistant, Calls: []Call{{ID: "c", Name: "dose", Arguments: `{"ml":5}`}}},
			Message{Role: ToolResult, CallID: "c", Tool: "dose", Text: `{"outcome":"confirmed"}`})
	}
	for _, wire := range wires {
		b.Run(wire.name, func(b *testing.B) {
			model, server := faked(b, Spec{Name: wire.name}, wire.answer)
			for b.Loop() {
				server.got = nil
				if _, err := model.Complete(b.Context(), request); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestThinkingThatIsRefusedIsLeftOut(t *testing.T) {
	clearEnvironment(t)
	for i, refusal := range []string{
		`{"error":{"message":"Provider returned error","metadata":{"raw":"Invalid signature in thinking block"}}}`,
		"{\"error\":{\"message\":\"messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation.\"}}",
		`{"error":{"message":"Invalid thought signature."}}`,
	} {
		wire := wires[i]
		model, server := faked(t, Spec{Name: wire.name}, wire.answer, answer{status: 400, body: refusal}, wire.answer, answer{status: 400, body: refusal})
		request := question()
		first, _ := model.Complete(t.Context(), request)
		request.Messages = append(request.Messages, first.Message, Message{Role: ToolResult, CallID: "c1", Tool: "dose", Text: "Done."})
		if _, err := model.Complete(t.Context(), request); err != nil || strings.Contains(server.got[2].body, `"S"`) || !strings.Contains(server.got[2].body, "Done.") {
			t.Fatalf("%s gave %v after %s", wire.name, err, server.got[len(server.got)-1].body)
		}
		if _, err := model.Complete(t.Context(), request); err == nil || len(server.got) != 5 || !strings.Contains(server.got[3].body, `"S"`) {
			t.Errorf("%s gave %v after %d requests", wire.name, err, len(server.got))
		}
	}
}

func TestPlainThinkingGoesBackWithItsCallsToItsAuthorAlone(t *testing.T) {
	clearEnvironment(t)
	const calls = `"tool_calls":[{"id":"c","function":{"name":"a","arguments":{}}}]`
	for name, c := range map[string]struct {
		answer answer
		want   string
	}{
		"openai/m": {answer{body: `{"choices":[{"message":{"reasoning_content":"Hmm.",` + calls + `}}]}`}, `"reasoning_content":"Hmm."`},
		"ollama/m": {lines(`{"message":{"thinking":"Hm"}}`, `{"message":{"thinking":"m.",`+calls+`},"done":true}`), `"thinking":"Hmm."`},
	} {
		author, _ := faked(t, Spec{Name: name}, c.answer)
		reply, _ := author.Complete(t.Context(), question())
		for _, next := range []string{name, name + "2"} {
			model, server := faked(t, Spec{Name: next}, c.answer)
			if _, err := model.Complete(t.Context(), &Request{Messages: []Message{reply.Message}}); err != nil || strings.Contains(server.got[0].body, c.want) != (next == name) {
				t.Errorf("%s was sent %s, %v", next, server.got[0].body, err)
			}
		}
	}
}

func TestGeminiGetsOnlyNamesThatItTakes(t *testing.T) {
	clearEnvironment(t)
	for own, sent := range map[string]string{"3d__go": "_3d__go", "_3d__go": "__3d__go", "-a__go": "_-a__go", "arm__go": "arm__go"} {
		model, server := faked(t, Spec{Name: "gemini/m"}, events(`{"candidates":[{"content":{"parts":[{"functionCall":{"name":"`+sent+`"}}]},"finishReason":"STOP"}]}`))
		reply, err := model.Complete(t.Context(), &Request{Tools: []Tool{{Name: own}}, Messages: []Message{
			{Role: Assistant, Calls: []Call{{ID: "c", Name: own, Arguments: "{}"}}}, {Role: ToolResult, CallID: "c", Tool: own, Text: "Done."},
		}})
		if err != nil || reply.Message.Calls[0].Name != own || strings.Count(server.got[0].body, `"name":"`+sent+`"`) != 3 {
			t.Errorf("got %+v, %v after %s", reply, err, server.got[0].body)
		}
	}
}

func TestAnthropicsUsualLimitLeavesRoomToThink(t *testing.T) {
	clearEnvironment(t)
	for want, options := range map[string]object{"4096": nil, "12096": {"thinking": object{"type": "enabled", "budget_tokens": 8000}}} {
		model, server := faked(t, Spec{Name: "anthropic/m", Options: options}, wires[1].answer)
		if _, err := model.Complete(t.Context(), question()); err != nil || !strings.Contains(server.got[0].body, `"max_tokens":`+want+",") {
			t.Errorf("got %v after %s", err, server.got[0].body)
		}
	}
}

func TestAReplyThatIsDroppedIsStillPaidFor(t *testing.T) {
	clearEnvironment(t)
	model, _ := faked(t, Spec{Name: "gemini/m", Options: object{"num_retries": 0}},
		events(`{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}],"usageMetadata":{"promptTokenCount":900,"thoughtsTokenCount":70}}`))
	if reply, err := model.Complete(t.Context(), question()); err == nil || reply.Usage.InputTokens != 900 || reply.Usage.OutputTokens != 70 {
		t.Errorf("got %+v, %v", reply, err)
	}
}
