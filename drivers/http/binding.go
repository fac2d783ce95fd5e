// Package http reaches devices over HTTP/1.1, with or without TLS.
//
// It keeps connections of its own instead of using net/http's Transport, which
// repeats requests, and cannot tell whether one has left or take it back. No
// redirect is followed and no proxy is used.
package http

import (
	"context"
	"net/http"
	"sync"
	"time"

	"thingward/drivers/internal/rest"
	"thingward/wot"
)

// A Binding serves http and https forms.
type Binding struct {
	origins wot.Pool[originKey, *origin]
	grants  wot.Pool[grantKey, *grant]
	// following maps each action being followed to whether we have cancelled it.
	following sync.Map
}

var (
	_ wot.Binding = (*Binding)(nil)
	_ wot.Tracker = (*action)(nil)
)

// New returns a binding with no connection yet.
func New() *Binding { return &Binding{} }

func (b *Binding) Bind(form *wot.Form, op wot.Op) (wot.Endpoint, error) {
	e, err := b.newEndpoint(form, op)
	if err != nil {
		return nil, err
	}
	if op == wot.OpInvoke {
		return newAction(e)
	}
	return rest.Choose(form, op, reader{e}, watcher{e}, writer{e})
}

// Links lists the origins that have been tried. A connection is opened only for
// a request, because a silent one blocks a device that serves one at a time.
func (b *Binding) Links() []wot.Link { return b.origins.Links((*origin).health) }

func (b *Binding) Close() error {
	b.origins.Close()
	b.grants.Close()
	return nil
}

type reader struct{ *endpoint }

func (r reader) Read(ctx context.Context, variables map[string]any) (wot.Message, error) {
	req, err := r.compose(variables, nil, false)
	if err != nil {
		return wot.Message{}, err
	}
	got, err := r.ask(ctx, req)
	if err == nil {
		err = r.verdict(got)
	}
	if err == nil {
		err = got.broken
	}
	if err != nil {
		return wot.Message{}, err
	}
	return r.message(got), nil
}

// ask makes a request that changes nothing, so a stale token or connection
// earns it a second try.
func (e *endpoint) ask(ctx context.Context, req request) (answer, error) {
	req.harmless = req.method == http.MethodGet
	got, err := e.call(ctx, req)
	if err == nil && got.status == http.StatusUnauthorized && e.login.grant != nil {
		return e.call(ctx, req)
	}
	return got, err
}

func (e *endpoint) message(got answer) wot.Message {
	age := got.header.Get("Age")
	return wot.Message{
		Decode:   func() (any, error) { return e.decode(got) },
		At:       time.Now(),
		Replayed: age != "" && age != "0", // A cache answered.
	}
}

type writer struct{ *endpoint }

func (w writer) Prepare(args any) (wot.Command, error) {
	req, err := w.compose(w.form.Split(args))
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, order wot.Order) (wot.Reply, error) {
		_, err := w.command(ctx, req, order)
		return wot.Reply{Answered: err == nil}, err
	}, nil
}

// command sends req once, and fails unless the device accepts it.
func (e *endpoint) command(ctx context.Context, req request, order wot.Order) (answer, error) {
	req.settles, req.urgent = true, order.Stop
	got, err := e.call(ctx, req)
	if err != nil {
		return answer{}, err
	}
	return got, e.verdict(got)
}
