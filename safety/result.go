package safety

import (
	"context"
	"fmt"
	"time"

	"thingward/wot"
)

// A Call asks for an action to be invoked or a property to be written.
type Call struct {
	// Caller is an identity that the front end has proved.
	Caller string
	// Within lists the callers that handed this work down, outermost first. The call
	// must pass the grants and guards of each of them too.
	Within []string
	// Session, if the caller holds a connection, tells it from the caller's
	// others. See [Kernel.Leave].
	Session string
	// Via names the front end, for the record.
	Via string
	// Note is the caller's stated reason, for the record.
	Note string
	// Target is thing__action, or thing__property with or without __set.
	Target string
	// Args is JSON as the caller gave it. Empty means none.
	Args []byte
	// Correlation, unless empty, makes a repeat get the first outcome.
	Correlation string
	// Hold keeps a call that has a stop open for this long, then stops it, and
	// only then answers.
	Hold time.Duration
	// NotAfter, unless zero, is the latest that the call may leave. Its question ends
	// then too, and its answer may take [wot.Settle] longer.
	NotAfter time.Time
	// Renewal marks another host's repeat of an open call. It is refused once that has been stopped.
	Renewal bool
	// Followed says that the caller tells nobody the result, and has another call to make
	// at once. One write to the record then serves for this outcome and that intent.
	Followed bool
	// Waiting, unless nil, is called when the call starts to wait for a person.
	Waiting func(Question)
	// CutShort, unless nil, is called if the open call is stopped by a condition, a reload
	// or another caller: at another host, only while the call's context lasts. It must not
	// block, nor call the kernel.
	CutShort func(reason string)
	// Decided, unless zero, is when a person decided to resume. A later stop stays set.
	Decided time.Time
}

// Outcome is what is known of a call.
type Outcome string

// The five outcomes.
const (
	Refused   Outcome = "refused"   // policy said no
	Failed    Outcome = "failed"    // certainly not done, or the device said so
	Sent      Outcome = "sent"      // handed over; the protocol gives no answer
	Confirmed Outcome = "confirmed" // the device answered
	Unknown   Outcome = "unknown"   // it may have run
)

// Done reports whether the call got through.
func (o Outcome) Done() bool { return o == Sent || o == Confirmed }

// Code says which check refused a call.
type Code string

// The reasons for a refusal.
const (
	CodeGrant    Code = "grant"
	CodeInput    Code = "input"
	CodeLimit    Code = "limit"
	CodeRequire  Code = "require"
	CodeStale    Code = "stale"
	CodeRate     Code = "rate"
	CodeTotal    Code = "total"
	CodeLease    Code = "lease"
	CodeStopped  Code = "stopped"
	CodeDeclined Code = "declined"
	CodeRecord   Code = "record"
)

// A Result is the answer to a call.
type Result struct {
	ID      string  `json:"id,omitempty"`
	Outcome Outcome `json:"outcome"`
	Code    Code    `json:"code,omitempty"`
	// Detail says why, in words from which a model can correct itself.
	Detail string `json:"detail,omitempty"`
	// RetryAfter is the seconds until the same call could pass, if that is known.
	RetryAfter float64 `json:"retry_after,omitempty"`
	Output     any     `json:"output,omitempty"`
	// Running marks a long action that goes on; [Kernel.Task] takes ID.
	Running bool `json:"running,omitempty"`
	// Open marks a call whose stop is still to run.
	Open bool `json:"open,omitempty"`
	// CutShort marks a hold that a guard, a stop or its caller ended before its time.
	// Other callers than agents learn that from Detail.
	CutShort bool `json:"-"`
	// Repeated marks the stored answer to a repeated correlation id.
	Repeated bool `json:"repeated,omitempty"`
}

// A Fault is why a read, a watch or a task's query did not succeed. Outcome is
// [Refused], with a Code, or [Failed].
type Fault struct {
	Outcome    Outcome
	Code       Code
	Detail     string
	RetryAfter time.Duration
}

func (f *Fault) Error() string { return f.Detail }

// Result gives the fault in the form that a call's would have.
func (f *Fault) Result() Result {
	return Result{Outcome: f.Outcome, Code: f.Code, Detail: f.Detail, RetryAfter: f.RetryAfter.Seconds()}
}

func refuse(code Code, format string, args ...any) *Fault {
	return &Fault{Outcome: Refused, Code: code, Detail: fmt.Sprintf(format, args...)}
}

func fail(format string, args ...any) *Fault {
	return &Fault{Outcome: Failed, Detail: fmt.Sprintf(format, args...)}
}

// A Decision is what a call would meet if it were made now.
type Decision struct {
	Allowed bool `json:"allowed"`
	// Code and Detail are those of the first check that fails.
	Code   Code    `json:"code,omitempty"`
	Detail string  `json:"detail,omitempty"`
	Args   any     `json:"args,omitempty"`
	Checks []Check `json:"checks"`
}

// A Check is one step of a [Decision].
type Check struct {
	Name   string `json:"name"`
	Passed bool   `json:"passed"`
	Detail string `json:"detail,omitempty"`
}

// A Reading is a property's value or an event's data.
type Reading struct {
	Value any `json:"value"`
	// Age is in seconds, from arrival or from the payload's own earlier time.
	Age float64 `json:"age"`
	// Live is false for a value of unknown age, or from a link since lost.
	Live bool `json:"live"`
	// Valid is false for a payload that does not fit its TD.
	Valid bool `json:"valid"`
	// Problem says why it is not live or not valid.
	Problem string `json:"problem,omitempty"`

	// Received is when it arrived, on the monotonic clock.
	Received time.Time `json:"-"`
	// Stamp is the payload's own time (tw:time), if it has one.
	Stamp time.Time `json:"-"`
	// Replayed marks a retained, latched or queued delivery, vouched for or not.
	Replayed bool `json:"-"`
	// Correlation is the sender's id for the message, if it gave one.
	Correlation string `json:"-"`
}

// A Task is the state of a long action.
type Task struct {
	ID       string          `json:"id"`
	Caller   string          `json:"caller"`
	Target   string          `json:"target"`
	State    wot.ActionState `json:"state"`
	Progress any             `json:"progress,omitempty"`
	Output   any             `json:"output,omitempty"`
	Detail   string          `json:"detail,omitempty"`
	Started  time.Time       `json:"started"`
	Ended    time.Time       `json:"ended,omitzero"`
}

// An Approver puts questions to people.
type Approver interface {
	// Ask waits for the answer, and withdraws the question when ctx ends.
	Ask(ctx context.Context, question Question) Answer
}

// A Question asks a person for leave to make one call.
type Question struct {
	ID     string `json:"id"`
	Caller string `json:"caller"`
	Target string `json:"target"`
	// Args are exactly what would be sent.
	Args any `json:"args"`
	// Hold is the seconds for which the call would be held.
	Hold float64 `json:"hold,omitempty"`
	// Text comes from the configuration, never from the caller.
	Text string `json:"question"`
	// Person is who may answer. With At set it is empty: the station says who.
	Person string `json:"person,omitempty"`
	// At, unless empty, is the only station at which it can be answered.
	At       string        `json:"at,omitempty"`
	Timeout  time.Duration `json:"-"`
	Approval Approval      `json:"-"`
}

// An Answer is what came of a question.
type Answer struct {
	Yes bool
	// By lists who answered, and is empty if nobody did.
	By []string
	// Where is the station or front end.
	Where string
	// Detail says why a question that nobody declined still ended in no.
	Detail string
}
