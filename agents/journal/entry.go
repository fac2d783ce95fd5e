// Package journal keeps each run as an append-only file of JSON lines. A run's
// transcript, its state and its resumption all come from reading that file.
package journal

import (
	"encoding/json"
	"time"

	"thingward/agents/model"
	"thingward/safety"
)

// Kind says what an entry tells of.
type Kind string

// The kinds of entry.
const (
	Changed  Kind = "state"    // the run began, resumed or ended; always the first entry
	Said     Kind = "message"  // a message joined an agent's conversation
	Observed Kind = "read"     // a property was read
	Intended Kind = "intent"   // a call is about to be put to the kernel
	Waiting  Kind = "approval" // that call waits for a person
	Acted    Kind = "act"      // what the kernel said came of it
	Stepped  Kind = "step"     // a workflow got the result of one of its calls
	Spoke    Kind = "turn"     // a member of a team ended its turn, or a caller said something
	Delta    Kind = "delta"    // part of a reply as it arrives; followers get it, the file does not
)

// format is the version of the journals that this package writes.
const format = 1

// An Entry is one line of a journal.
type Entry struct {
	// Format is set in the first entry of a file.
	Format int       `json:"format,omitempty"`
	At     time.Time `json:"at"`
	Kind   Kind      `json:"kind"`
	// Agent is whose entry it is. A sub-agent's acts are in its parents' journals too.
	Agent    string           `json:"agent"`
	Run      *Run             `json:"run,omitempty"`
	Message  *model.Message   `json:"message,omitempty"`
	Act      *Act             `json:"act,omitempty"`
	Question *safety.Question `json:"question,omitempty"`
	Step     *Step            `json:"step,omitempty"`
	Turn     *Turn            `json:"turn,omitempty"`
	// Tick is that of a team's run, from 0.
	Tick int `json:"tick,omitempty"`
	// Model and Usage are set on the entry that a request to a model led to.
	Model string       `json:"model,omitempty"`
	Usage *model.Usage `json:"usage,omitempty"`
	// Input is what the run was asked, in its first entry.
	Input json.RawMessage `json:"input,omitempty"`
	Text  string          `json:"text,omitempty"`
}

// State is where a run stands.
type State string

// The states of a run.
const (
	Running     State = "running"
	Completed   State = "completed"
	Paused      State = "paused" // for a person: at a budget, or with a question
	Failed      State = "failed"
	Cancelled   State = "cancelled"
	Interrupted State = "interrupted" // the daemon ended under it
)

// A Run sums up a run.
type Run struct {
	ID    string `json:"id"`
	Agent string `json:"agent"`
	Mode  string `json:"mode"`
	// Caller started it, from the run Parent if it is an agent.
	Caller      string `json:"caller"`
	Parent      string `json:"parent,omitempty"`
	Correlation string `json:"correlation,omitempty"`
	// Task is the beginning of what it was asked.
	Task    string    `json:"task,omitempty"`
	Started time.Time `json:"started"`

	State State `json:"state"`
	// Detail says why it is neither running nor completed.
	Detail string `json:"detail,omitempty"`
	// Question is what a paused run asks of a person.
	Question string `json:"question,omitempty"`
	// Answer is the model's words, and proves nothing.
	Answer string `json:"answer,omitempty"`
	Turns  int    `json:"turns"`
	// Calls counts reads too, and Acts does not.
	Calls int         `json:"calls"`
	Acts  int         `json:"acts"`
	Usage model.Usage `json:"usage"`
	// Team is nil unless Agent is one.
	Team *Team `json:"team,omitempty"`
}

// An Act is a call or a read, with what the kernel said of it.
type Act struct {
	Target  string          `json:"target"`
	Args    json.RawMessage `json:"args,omitempty"`
	Started time.Time       `json:"started,omitzero"`
	// Within lists the agents and teams above its caller, outermost first.
	Within []string `json:"within,omitempty"`
	// Digest is the same for calls that send the same.
	Digest string `json:"digest,omitempty"`
	// Call is its id in the record.
	Call    string         `json:"call,omitempty"`
	Outcome safety.Outcome `json:"outcome,omitempty"`
	// Long marks a call that went on after the device had accepted it.
	Long bool `json:"long,omitempty"`
	// Partial marks a long or held call that began, and was cut short.
	Partial bool            `json:"partial,omitempty"`
	Code    safety.Code     `json:"code,omitempty"`
	Detail  string          `json:"detail,omitempty"`
	Output  json.RawMessage `json:"output,omitempty"`
}

// A Step is a workflow's call with its result, kept so that a resumed workflow
// need not make the call again.
type Step struct {
	// Call is the function's name and its arguments.
	Call   string          `json:"call"`
	Result json.RawMessage `json:"result,omitempty"`
}
