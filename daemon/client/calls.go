package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"thingward/daemon/api"
	"thingward/daemon/auth"
	"thingward/safety"
	"thingward/wot"
)

// MaxArguments is the most bytes of arguments that a call may have.
const MaxArguments = wot.MaxArguments

// A Call asks for an action to be invoked or a property to be written.
type Call struct {
	Target string
	// Args is JSON, or empty for none.
	Args        []byte
	Correlation string
	// Hold is in seconds.
	Hold float64
}

func (call Call) request(suffix string) request {
	r := request{method: http.MethodPost, path: pathOf(call.Target, "actions") + suffix, body: call.Args, header: map[string]string{}}
	if call.Correlation != "" {
		r.header[api.HeaderCorrelation] = call.Correlation
	}
	if call.Hold != 0 {
		r.header[api.HeaderHold] = strconv.FormatFloat(call.Hold, 'g', -1, 64)
	}
	return r
}

// Call always gives an outcome. If the answer is lost, that is [Unknown].
func (c *Client) Call(ctx context.Context, call Call) Result {
	result, err := fetch[Result](ctx, c, call.request(""))
	if problem, ok := errors.AsType[*Problem](err); ok && problem.Outcome != "" {
		return problem.Result
	}
	switch {
	case errors.Is(err, ErrUnreached):
		return Result{Outcome: Failed, Detail: err.Error()}
	case err != nil && ctx.Err() != nil:
		return Result{Outcome: Unknown, Detail: "gave up waiting for the answer; `thingward log` shows what happened"}
	case err != nil:
		return Result{Outcome: Unknown, Detail: err.Error()}
	}
	return result
}

// DryRun says what a call would meet, and sends and spends nothing.
func (c *Client) DryRun(ctx context.Context, call Call) (safety.Decision, error) {
	return fetch[safety.Decision](ctx, c, call.request("/dry-run"))
}

// Convert stores a value that a client was given in a type that fits it.
func Convert(value, into any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("the daemon's answer cannot be read: %w", err)
	}
	return decode(bytes.NewReader(data), into)
}

// Things returns the TDs of what the caller may use.
func (c *Client) Things(ctx context.Context) ([]json.RawMessage, error) {
	return fetch[[]json.RawMessage](ctx, c, request{method: http.MethodGet, path: "/things"})
}

func taskPath(target, id string) string { return pathOf(target, "actions") + "/" + segment(id) }

// Task returns the state of a long action. id may be [api.Latest].
func (c *Client) Task(ctx context.Context, target, id string) (Task, error) {
	return fetch[Task](ctx, c, request{method: http.MethodGet, path: taskPath(target, id)})
}

// CancelTask ends a long action.
func (c *Client) CancelTask(ctx context.Context, target, id string) (Task, error) {
	return fetch[Task](ctx, c, request{method: http.MethodDelete, path: taskPath(target, id)})
}

// Tokens lists the issued tokens.
func (c *Client) Tokens(ctx context.Context) ([]auth.Token, error) {
	return fetch[[]auth.Token](ctx, c, request{method: http.MethodGet, path: "/tokens"})
}

// Doctor has the daemon check itself and its devices.
func (c *Client) Doctor(ctx context.Context) (any, error) {
	return fetch[any](ctx, c, request{method: http.MethodGet, path: "/doctor"})
}

// IssueToken makes a token for a client or a person.
func (c *Client) IssueToken(ctx context.Context, caller string) (auth.Token, error) {
	return fetch[auth.Token](ctx, c, request{method: http.MethodPost, path: "/tokens/" + segment(caller)})
}

// RevokeTokens ends one token, or all of a caller's.
func (c *Client) RevokeTokens(ctx context.Context, idOrCaller string) ([]auth.Token, error) {
	return fetch[[]auth.Token](ctx, c, request{method: http.MethodDelete, path: "/tokens/" + segment(idOrCaller)})
}
