package rosbridge

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"thingward/ros2/msg"
	"thingward/wot"
	"thingward/wot/chans"
)

var _ wot.Reader = (*service)(nil)

// service calls a ROS service.
type service struct {
	endpoint
	request, response shape
}

func newService(e endpoint, types *msg.Registry) (wot.Sender, error) {
	t, err := types.Service(e.typeName)
	if e.typeName != "" && unlessUnknown(err) != nil {
		return nil, err
	}
	if err != nil {
		t = &msg.Service{}
	}
	return &service{e, newShape(e.typeName, t.Request), newShape(e.typeName, t.Response)}, nil
}

func (s *service) Prepare(args any) (wot.Command, error) {
	request, err := s.request.outgoing(args)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, _ wot.Order) (wot.Reply, error) {
		values, err := call(ctx, s.server, s.name, request)
		if err != nil {
			return wot.Reply{}, err
		}
		output, err := s.response.incoming(values)
		if err != nil {
			return wot.Reply{}, err
		}
		// A service has no errors. By convention it refuses with these two fields.
		if members := output.(object); members["success"] == false {
			reason, _ := members["message"].(string)
			err = fmt.Errorf("%w: %s answered success: false, %.200q", wot.ErrRejected, s.name, reason)
		}
		return wot.Reply{Answered: true, Output: output}, err
	}, nil
}

// Read calls the service with an empty request.
func (s *service) Read(ctx context.Context, _ map[string]any) (wot.Message, error) {
	values, err := call(ctx, s.server, s.name, object{})
	return wot.Message{Decode: func() (any, error) { return s.response.incoming(values) }, At: time.Now()}, err
}

// call makes one service call on a socket of its own.
func call(ctx context.Context, server, name string, args any) (values any, err error) {
	var answer *frame // set before answered closes
	answered := make(chan struct{})
	conn, err := dial(ctx, server, func(f *frame) error {
		if f.op == "service_response" && answer == nil {
			answer = f
			close(answered)
		}
		return nil
	})
	if err != nil {
		return nil, notSent(err)
	}
	defer conn.close()
	request := object{"op": "call_service", "id": rand.Text(), "service": name, "args": args}
	if deadline, ok := ctx.Deadline(); ok {
		request["timeout"] = time.Until(deadline).Seconds() // The bridge's own is five seconds.
	}
	if err := conn.send(ctx, encode(request), answered); err != nil {
		return nil, err
	}
	err = await(ctx, conn, answered)
	if deadline, ok := ctx.Deadline(); ok && err != nil { // A stop may have cancelled a call that the robot has.
		settle, cancel := context.WithTimeout(context.Background(), min(wot.Settle, time.Until(deadline)))
		defer cancel()
		_ = await(settle, conn, answered) // The first reason stands.
	}
	if !chans.Closed(answered) {
		return nil, fmt.Errorf("no answer from %s: %w", name, err)
	}
	if answer.members["values"] == nil { // It is optional in the protocol.
		return object{}, answer.refusal()
	}
	return answer.members["values"], answer.refusal()
}
