// Package model speaks to language models. Everything that a model returns is
// untrusted text: this package carries it, and never repairs or acts on it.
package model

import (
	"context"
	"encoding/json"
	"errors"
)

// Model answers requests. It is safe for concurrent use.
type Model interface {
	// Complete returns one reply. It keeps and changes nothing in the request.
	// An error is one line that names the model and the cause, and holds no
	// key. The Reply that comes with an error carries only Usage.
	Complete(ctx context.Context, request *Request) (Reply, error)
	// Most bounds the Usage that Complete can give for a request.
	Most(request *Request) Bound
}

// Decider is a Model that answers fixed questions natively: decisions/<id>,
// whose Complete always fails. Other models are asked through Request.Schema.
type Decider interface {
	// Decide returns the answers that the service gave, in any order.
	Decide(ctx context.Context, situation Situation, questions []Question) ([]Answer, Usage, error)
}

// A Situation is what a Decider is told beside the questions.
type Situation struct {
	// Instructions are the agent's, for every question.
	Instructions string
	State        json.RawMessage
	Images       []Image
}

// Config is the "models" member of the configuration. It gives names, such as
// the tiers easy, medium and hard, to models with their options.
type Config map[string]Entry

// Entry is a model under a name of the owner's.
type Entry struct {
	Model    string         `json:"model" doc:"A model named as in litellm: provider/model."`
	Options  map[string]any `json:"options" doc:"Added to each request. An agent's own options win."`
	Fallback string         `json:"fallback" doc:"The model, or the name of another entry, to ask when this one fails."`
}

// Spec says which model an agent wants.
type Spec struct {
	// Name is provider/model, or a key of Config. Empty means THINGWARD_MODEL,
	// then THINGCTX_MODEL, then openai/gpt-4o-mini.
	Name string
	// Options are numbers (json.Number), strings and so on, as in the file.
	Options map[string]any
	// Fallback is a second Name, tried when the first fails. Options do not
	// apply to it.
	Fallback string
	Config   Config
	// Secret looks a key up by the name of its variable.
	Secret func(name string) (string, error)
	// ReadFile reads the file of a scripted/ model, by its path as written.
	ReadFile func(path string) ([]byte, error)
}

// Role says who a message is from.
type Role string

// The roles. The system prompt is Request.System.
const (
	User       Role = "user"
	Assistant  Role = "assistant"
	ToolResult Role = "tool"
)

// Message is one item of a conversation. Runs keep it in their journals as
// JSON, so all that a provider needs back has to survive that.
type Message struct {
	Role Role   `json:"role"`
	Text string `json:"text,omitempty"`
	// Images go with a User message.
	Images []Image `json:"-"`
	// Calls are an Assistant's. In a request each has an ID and Arguments that
	// are a JSON object, and is followed by its ToolResult.
	Calls []Call `json:"calls,omitempty"`
	// CallID, Tool and Failed describe a ToolResult.
	CallID string `json:"call_id,omitempty"`
	Tool   string `json:"tool,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// Opaque is what a provider wants back with an Assistant's message, such
	// as a signature of its thinking.
	Opaque json.RawMessage `json:"opaque,omitempty"`
}

// Image is a picture shown to the model: its bytes, or else a URL that the
// provider fetches.
type Image struct {
	MediaType string
	Data      []byte
	URL       string
}

// Call is a model's request to use a tool.
type Call struct {
	// ID may be empty in a Reply.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Arguments is the text that the model wrote, byte for byte. In a Reply it
	// may be malformed, cut short or empty.
	Arguments string `json:"arguments"`
	// Opaque is as in Message.
	Opaque json.RawMessage `json:"opaque,omitempty"`
}

// Tool is something that the model may call.
type Tool struct {
	// Name matches [A-Za-z0-9_-]{1,64}.
	Name        string
	Description string
	// Parameters is a JSON Schema of type object.
	Parameters json.RawMessage
}

// Request is one turn's question to a model.
type Request struct {
	System   string
	Messages []Message
	Tools    []Tool
	// Schema, if set, is a JSON Schema that Reply.Text should match. The server
	// enforces it where it can; the caller checks it anyway. It is an object
	// whose members are all required, with no others allowed.
	Schema json.RawMessage
	// MaxTokens bounds the reply, if it is positive and below the options' own.
	MaxTokens int
	// Turn counts the requests that this run has made before. A scripted model
	// picks its reply by it, so that each run starts at the top of the script.
	Turn int
	// OnDelta, if set, is given the reply's text as it arrives, from the
	// goroutine that called Complete.
	OnDelta func(text string)
}

// Finish says why a reply ended.
type Finish string

// The ways in which a reply ends.
const (
	Finished Finish = "finished"
	// Truncated means that the token limit cut it short.
	Truncated Finish = "truncated"
	// Refused means that the model or the provider's filter declined.
	Refused Finish = "refused"
)

// Reply is a model's answer. A stream that breaks off is an error instead.
type Reply struct {
	// Message has the role Assistant.
	Message Message
	Finish  Finish
	Usage   Usage
	// Model names the model that answered, which may be the fallback.
	Model string
}

// Usage is what requests consumed.
type Usage struct {
	InputTokens  int `json:"input_tokens"`
	OutputTokens int `json:"output_tokens"`
	// Cost is in US dollars. Unpriced means that the price is not known, so
	// that Cost is too low; a local model is free, not unpriced.
	Cost     float64 `json:"cost,omitempty"`
	Unpriced bool    `json:"unpriced,omitempty"`
}

// Add adds other to u.
func (u *Usage) Add(other Usage) {
	u.InputTokens += other.InputTokens
	u.OutputTokens += other.OutputTokens
	u.Cost += other.Cost
	u.Unpriced = u.Unpriced || other.Unpriced
}

// ErrTooLong is wrapped by the error for a request that exceeds the model's
// context, so that the caller can try again with less history.
var ErrTooLong = errors.New("the request is too long for the model")

// The types of Question and Answer.
const (
	Choice    = "choice"
	Score     = "score"
	Predicate = "predicate"
	// Refusal is the type of an Answer that holds none.
	Refusal = "refusal"
)

// Question is one of an agent's fixed questions.
type Question struct {
	Type         string   `json:"type" doc:"choice, score or predicate."`
	Name         string   `json:"name"`
	Instructions string   `json:"instructions,omitempty"`
	Values       []string `json:"values,omitempty" doc:"The answers to choose from; for a score, in rising order."`
}

// Answer answers a Question, in the member that its Type names. A Score is
// one of the question's Values, not an index.
type Answer struct {
	Type        string   `json:"type"`
	Name        string   `json:"name"`
	Choice      string   `json:"choice,omitempty"`
	Score       string   `json:"score,omitempty"`
	Probability *float64 `json:"probability,omitempty"`
	Confidence  *float64 `json:"confidence,omitempty"`
	// Reason is a Refusal's: model_refused, not_a_choice or request_failed.
	Reason string `json:"reason,omitempty"`
}
