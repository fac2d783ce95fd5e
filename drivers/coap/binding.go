// Package coap reaches devices over CoAP (RFC 7252), with observe (RFC 7641),
// block-wise transfer (RFC 7959) and DTLS.
//
// go-coap encodes the messages and pion speaks DTLS. The exchanges are ours,
// because an outcome depends on exactly which datagrams left and when.
package coap

import (
	"context"

	"thingward/drivers/internal/rest"
	"thingward/wot"
)

// A Binding serves coap and coaps forms.
type Binding struct {
	peers wot.Pool[peerKey, *peer]
}

var _ wot.Binding = (*Binding)(nil)

// New returns a binding with no connection yet.
func New() *Binding { return &Binding{} }

func (b *Binding) Bind(form *wot.Form, op wot.Op) (wot.Endpoint, error) {
	e, err := b.newEndpoint(form, op)
	if err != nil {
		return nil, err
	}
	return rest.Choose(form, op, reader{e}, watcher{e}, sender{e})
}

// Links lists the devices that have been tried.
func (b *Binding) Links() []wot.Link { return b.peers.Links((*peer).health) }

func (b *Binding) Close() error {
	b.peers.Close()
	return nil
}

type reader struct{ *endpoint }

func (r reader) Read(ctx context.Context, variables map[string]any) (wot.Message, error) {
	req, err := r.compose(variables, nil, false)
	if err != nil {
		return wot.Message{}, err
	}
	got, err := r.call(ctx, req)
	if err == nil {
		err = got.broken
	}
	if err != nil {
		return wot.Message{}, err
	}
	return r.message(got), nil
}

type sender struct{ *endpoint }

func (s sender) Prepare(args any) (wot.Command, error) {
	prepared, err := s.compose(s.form.Split(args))
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, order wot.Order) (wot.Reply, error) {
		req := prepared
		req.command, req.urgent = true, order.Stop
		req.once = req.once && !order.Stop
		got, err := s.call(ctx, req)
		if err != nil {
			return wot.Reply{}, err
		}
		reply := wot.Reply{Answered: true}
		// The code is the answer, whatever comes with it.
		if output, err := s.decode(got); err == nil && got.broken == nil {
			reply.Output = output
		}
		return reply, nil
	}, nil
}
