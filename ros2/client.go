package ros2

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"thingward/ros2/msg"
	"thingward/ros2/rtps"
)

// Client calls a service. Keep it between calls: matching takes far longer than a call.
type Client struct {
	*scope
	name      string
	typ       *msg.Service
	requests  *rtps.Writer
	replies   *rtps.Reader
	replyGUID rtps.GUID
	writeGUID rtps.GUID
	id        [8]byte // for headerMapping

	sending  sync.Mutex
	inFlight *rtps.Command

	mu      sync.Mutex // taken under the participant's lock
	pending map[rtps.SeqNum]chan body
}

// NewClient prepares to call a service.
func (n *Node) NewClient(service string, t *msg.Service) (*Client, error) {
	service, err := n.resolve(service)
	if err != nil {
		return nil, err
	}
	return open(n, func(s *scope) (*Client, error) { return s.newClient(service, t) })
}

func (s *scope) newClient(name string, t *msg.Service) (c *Client, err error) {
	c = &Client{scope: s, name: name, typ: t, pending: map[rtps.SeqNum]chan body{}}
	_, _ = rand.Read(c.id[:]) // never fails
	request, reply := rpcConfigs(name, t, "clientid")
	if c.replies, err = s.newReader(reply, c.onReply); err != nil {
		return nil, err
	}
	if c.requests, err = s.newWriter(request); err != nil {
		return nil, err
	}
	replyGUID, writeGUID := c.replies.GUID(), c.requests.GUID()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replyGUID, c.writeGUID = replyGUID, writeGUID
	return c, nil
}

// server returns the one server, once it is sure to hear us and able to answer.
// If only is set, the servers of other participants are ignored.
func (c *Client) server(only rtps.Prefix) (server *rtps.Endpoint, joinBy time.Time, err error) {
	requests := count(within(only, c.requests.Matches()))
	if err := requests.absence(c.name, "server"); err != nil {
		return nil, requests.joinBy, err
	}
	if n := requests.ready + requests.joining; n > 1 && only == (rtps.Prefix{}) {
		return nil, time.Time{}, fmt.Errorf("%s: %d servers offer it, and we cannot tell which is meant", c.name, n)
	}
	replies := count(within(requests.first.GUID.Prefix, c.replies.Matches()))
	return requests.first, replies.joinBy, replies.absence(c.name, "server")
}

func within(participant rtps.Prefix, matches []rtps.Match) []rtps.Match {
	return slices.DeleteFunc(matches, func(m rtps.Match) bool {
		return participant != rtps.Prefix{} && m.GUID.Prefix != participant
	})
}

// Ready is nil if a call could be sent now, and otherwise says why not.
func (c *Client) Ready() error {
	_, _, err := c.server(rtps.Prefix{})
	return err
}

// Wait returns once the server is ready.
func (c *Client) Wait(ctx context.Context) error { return c.wait(ctx, c.Ready) }

// Call fills in unset header stamps, sends the request once, and waits for the
// response. It does not wait for an absent server, except just after NewClient.
func (c *Client) Call(ctx context.Context, request any, options ...Option) (any, error) {
	return c.call(ctx, request, deliveryOf(options))
}

// CallAll is Call for a request that is safe to give to every server of the name,
// such as a stop. Call refuses when there are several. It fails if one has fallen
// silent, though the others get the request.
func (c *Client) CallAll(ctx context.Context, request any, options ...Option) (responses []any, err error) {
	var servers []rtps.Prefix
	matches := c.requests.Matches()
	for _, m := range matches {
		if !m.Silent && m.Problem == nil && !slices.Contains(servers, m.GUID.Prefix) {
			servers = append(servers, m.GUID.Prefix)
		}
	}
	leftOut := len(servers) > 0 && count(matches).silent > 0
	if len(servers) == 0 {
		servers = make([]rtps.Prefix, 1) // whichever discovery may yet find
	}
	responses, errs := make([]any, len(servers)), make([]error, len(servers))
	var calls sync.WaitGroup
	for i, server := range servers {
		d := deliveryOf(options)
		d.only = server
		calls.Go(func() { responses[i], errs[i] = c.call(ctx, request, d) })
	}
	calls.Wait()
	if leftOut {
		errs = append(errs, fmt.Errorf("%s: a server has stopped answering, and was left out", c.name))
	}
	if err = errors.Join(errs...); err != nil && len(errs) > 1 {
		err = errors.New(err.Error()) // ErrNotSent would not hold for the other servers
	}
	return responses, err
}

func (c *Client) decode(reply body) (any, error) {
	value, err := reply.decode(c.typ.Response)
	if err != nil {
		return nil, fmt.Errorf("%s: the response: %w", c.name, err)
	}
	return value, nil
}

func (c *Client) call(ctx context.Context, request any, d delivery) (any, error) {
	call, err := c.start(ctx, request, d)
	if err != nil {
		return nil, err
	}
	defer call.forget()
	reply, err := call.awaitLingering(ctx, d.linger)
	if err != nil {
		return nil, err
	}
	return c.decode(reply)
}
