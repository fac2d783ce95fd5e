package wot

import (
	"context"
	"encoding/hex"
	"errors"
	"time"
)

// A Binding speaks one protocol. It holds no policy, takes all its settings
// from the forms it is given, and lives as long as the daemon, so connections
// outlast a reload. Bindings and endpoints are safe for concurrent use.
type Binding interface {
	// Bind prepares form for op, or says why it cannot be served. It opens no
	// connection or device, looks up no name and needs no secret yet.
	//
	// The endpoint is a [Sender] for [OpInvoke] and [OpWrite], and a [Watcher]
	// for [OpObserve] and [OpSubscribe]. For [OpRead] it is a [Reader] where
	// the device can be asked, and a Watcher where we can only listen.
	Bind(form *Form, op Op) (Endpoint, error)
	// Links reports on the connections in use.
	Links() []Link
	// Close ends every connection and waits for the binding's goroutines.
	Close() error
}

// An Endpoint is one operation on one form.
type Endpoint interface {
	// Address names the topic, line or URL, without secrets. Forms that reach
	// the same place, however they spell it, have the same address.
	Address() string
	// Hold keeps the endpoint ready until release is called: it connects in
	// the background, reconnects with back-off and never blocks. An endpoint is
	// only used while held. Holds overlap during a reload, so a connection or
	// line that both configurations use stays open; see [Pool].
	Hold() (release func())
}

// A Linked endpoint depends on the links that have this address.
type Linked interface{ LinkAddress() string }

// A Reader asks a device for a property's value now.
type Reader interface {
	Endpoint
	// Read takes the URI variables, already checked, or nil.
	Read(ctx context.Context, variables map[string]any) (Message, error)
}

// A Watcher follows a property or an event.
type Watcher interface {
	Endpoint
	// Watch subscribes, calls sink.Up, and delivers messages in order until
	// ctx ends or the subscription is lost. It then returns why, and the caller
	// watches again after a pause. It may first wait for its link. It must
	// notice a peer that has died silently, since a subscription that is up is
	// taken to miss nothing. No sink method is called after it returns.
	Watch(ctx context.Context, sink Sink) error
}

// A Sink receives what a [Watcher] hears. Its methods return quickly, and are
// called one at a time.
type Sink interface {
	Up()
	Deliver(Message)
}

// A Message is one payload from a device.
type Message struct {
	// Decode gives the whole payload as a value, before tw:path. It is called
	// at most once, perhaps much later, and only if someone needs the value.
	Decode func() (any, error)
	// At is when the payload arrived, or the edge happened, with a monotonic
	// clock reading.
	At time.Time
	// Replayed marks a payload of unknown age: retained, latched, cached, or
	// queued while we were away.
	Replayed bool
	// Correlation is the sender's id for this message, if it gave one.
	Correlation string
}

// A Sender writes a property or invokes an action.
type Sender interface {
	Endpoint
	// Prepare encodes checked arguments and sends nothing. It fails, naming
	// the field, if they do not fit the wire. It does not change args.
	Prepare(args any) (Command, error)
}

// A Command transmits prepared arguments, once each time it is called. Stops
// and repeats call it again.
//
// ctx always has a deadline. It is cancelled by a stop, or at the caller's last
// moment for leaving. Once it has ended no byte may leave: no first send, no
// retransmission, nothing from a library's queue or a socket's buffer. A command
// that the device certainly has may wait up to [Settle] longer for its answer
// after a cancellation, but never past the deadline that ctx shows then.
//
// An error means that the command may have run, unless it wraps [ErrNotSent] or
// [ErrRejected].
type Command func(ctx context.Context, order Order) (Reply, error)

// Expired is ctx.Err for the last look before a [Command] sends. After a pause of
// the whole process, the deadline may have passed before ctx's timer has fired.
func Expired(ctx context.Context) error {
	err := ctx.Err()
	if deadline, has := ctx.Deadline(); err == nil && has && time.Until(deadline) <= 0 {
		return context.DeadlineExceeded
	}
	return err
}

// Settle bounds the wait for the answer to a cancelled [Command].
const Settle = 2 * time.Second

// An Order says on whose behalf a [Command] runs.
type Order struct {
	ID     CallID
	Caller string
	// Session tells the caller's connection from its others.
	Session string
	// Hold is how long the call is to be held, unless Stopping is closed first. That is nil
	// if only another host knows its stop.
	Hold     time.Duration
	Stopping <-chan struct{}
	// Ended, unless nil, is told if another host stops the call while Listening lasts. It was
	// cut unless its lease ran out there, or its own caller stopped it.
	Ended     func(why error, cut bool)
	Listening context.Context
	// Repeat marks a lease's command that is being sent again.
	Repeat bool
	// Stop marks a stop step. It waits behind no other command, and for no
	// back-off: a link that is down is tried again at once.
	Stop bool
}

// ErrEndedEarly is for [Order.Ended], where no more is known.
var ErrEndedEarly = errors.New("it ended early, by a stop or by one of its gateway's guards")

// A CallID is the random name that the kernel gives a call.
type CallID [16]byte

func (id CallID) String() string { return hex.EncodeToString(id[:]) }

// A Reply is what came of a [Command] that left.
type Reply struct {
	// Answered is true if the device itself replied. A broker's or a
	// transport's acknowledgement is no answer.
	Answered bool
	// Output is the decoded answer, before tw:path.
	Output any
	// Running is true if the device accepted a long action that has not ended.
	// The endpoint is then a [Tracker].
	Running bool
	// Handle is whatever the Tracker needs beside the call's id. It is stored
	// in the record, so it holds no secret.
	Handle string
}

// A Tracker is a [Sender] whose actions may outlast their [Command].
type Tracker interface {
	Sender
	// Long reports whether the TD or the type says that the action is long. The
	// kernel then records each call durably first, so that it can cancel it
	// after a crash.
	Long() bool
	// Follow reports progress until the action ends, riding out a lost link.
	// It fails if ctx ends or the device no longer knows the action.
	Follow(ctx context.Context, id CallID, handle string, progress func(any)) (Ending, error)
	// Cancel asks the device to end the action, and succeeds if it agrees, has
	// ended it or does not know it. After a crash, or a Command whose outcome
	// is unknown, it is called with no Follow, perhaps with an empty handle. It
	// returns [errors.ErrUnsupported] if it can never succeed.
	Cancel(ctx context.Context, id CallID, handle string) error
}

// An Ending is how a long action ended.
type Ending struct {
	State  ActionState
	Output any
	Detail string
}

// ActionState is where a long action stands.
type ActionState string

// The states of a long action.
const (
	ActionRunning   ActionState = "running"
	ActionCompleted ActionState = "completed"
	ActionFailed    ActionState = "failed"
	ActionCancelled ActionState = "cancelled"
	ActionUnknown   ActionState = "unknown"
)

var (
	// ErrNotSent is wrapped by the error of a command that certainly never left.
	ErrNotSent = errors.New("not sent")
	// ErrRejected is wrapped by the error of a command that the device turned down.
	ErrRejected = errors.New("the device refused")
)

// A Link is the health of one connection.
type Link struct {
	Address string    `json:"address"`
	Up      bool      `json:"up"`
	Since   time.Time `json:"since,omitzero"`
	// Problem says why the link is down, or what is wrong although it is up.
	Problem string `json:"problem,omitempty"`
}
