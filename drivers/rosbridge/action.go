package rosbridge

import (
	"context"
	"errors"
	"fmt"
	"time"
	"uuid"

	"thingward/ros2/msg"
	"thingward/wot"
	"thingward/wot/chans"
)

const (
	// refusalTime is how long a goal's command waits to hear of it. The bridge never says that a goal was
	// accepted, but within a second that it has no server.
	refusalTime = 1500 * time.Millisecond
	// cancelInterval spaces out requests to cancel, which the bridge does not answer either.
	cancelInterval = 500 * time.Millisecond
	// quietCancels is how many of them a goal that was never heard from may ignore.
	quietCancels = 6
)

// action sends goals to a ROS 2 action server.
type action struct {
	endpoint
	goal, result, feedback shape
}

func newAction(e endpoint, types *msg.Registry) (wot.Tracker, error) {
	t, err := types.Action(e.typeName)
	if err != nil {
		t = &msg.Action{}
	}
	return &action{e, newShape(e.typeName, t.Goal), newShape(e.typeName, t.Result), newShape(e.typeName, t.Feedback)},
		unlessUnknown(err)
}

func (a *action) Prepare(args any) (wot.Command, error) {
	message, err := a.goal.outgoing(args)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, order wot.Order) (wot.Reply, error) {
		g := newGoal()
		err := a.binding.goals.start(ctx, a.key(order.ID), a.server, g)
		if err == nil {
			err = g.socket.send(ctx, encode(object{
				"op": "send_action_goal", "id": goalID(order.ID), "action": a.name, "action_type": a.typeName,
				"args": message, "feedback": true,
			}), g.heard)
		}
		if errors.Is(err, wot.ErrNotSent) {
			g.abandon(err)
		}
		if err != nil {
			return wot.Reply{}, err
		}
		brief, cancel := context.WithTimeout(ctx, refusalTime)
		defer cancel()
		_ = await(brief, g.socket, g.heard) // The bridge has the goal, whether or not we hear of it.
		if chans.Closed(g.ended) && g.refusal != nil {
			return wot.Reply{}, g.refusal
		}
		if g.socket.life.Err() != nil && !chans.Closed(g.heard) {
			return wot.Reply{}, g.socket.failure()
		}
		return wot.Reply{Answered: chans.Closed(g.heard), Running: true}, nil
	}, nil
}

func (a *action) Long() bool { return true }

func (a *action) key(id wot.CallID) goalKey { return goalKey{a.Address(), id} }

func goalID(id wot.CallID) string { return uuid.UUID(id).String() }

// Follow cancels a goal whose socket is lost. The bridge reports to that socket alone, so nobody could
// tell when the robot had finished.
func (a *action) Follow(ctx context.Context, id wot.CallID, _ string, progress func(any)) (wot.Ending, error) {
	g := a.binding.goals.find(a.key(id))
	for g != nil && !chans.Closed(g.over) {
		select {
		case values := <-g.feedback:
			if feedback, err := a.feedback.incoming(values); err == nil {
				progress(feedback)
			}
		case <-g.over:
		case <-ctx.Done():
			return wot.Ending{}, ctx.Err()
		}
	}
	if g != nil && chans.Closed(g.ended) {
		return a.ending(g), nil
	}
	var backoff wot.Backoff
	for a.cancelLost(ctx, g) != nil {
		if !backoff.Wait(ctx, nil) {
			return wot.Ending{}, ctx.Err()
		}
	}
	return wot.Ending{
		State:  wot.ActionUnknown,
		Detail: "the link to the bridge was lost with the goal's result, so the action's goals were cancelled",
	}, nil
}

// The final states in action_msgs/msg/GoalStatus.
const (
	statusSucceeded = 4.0
	statusCanceled  = 5.0
	statusAborted   = 6.0
)

// ending judges by the status: the bridge's own "result" is true for an aborted goal too.
func (a *action) ending(g *goal) wot.Ending {
	if g.refusal != nil {
		return wot.Ending{State: wot.ActionFailed, Detail: g.refusal.Error()}
	}
	output, _ := a.result.incoming(g.result["values"]) // The status stands without it.
	switch status := g.result["status"]; status {
	case statusSucceeded:
		return wot.Ending{State: wot.ActionCompleted, Output: output}
	case statusCanceled:
		return wot.Ending{State: wot.ActionCancelled, Output: output}
	case statusAborted:
		return wot.Ending{State: wot.ActionFailed, Output: output, Detail: "the robot aborted the goal"}
	case nil:
		return wot.Ending{State: wot.ActionUnknown, Output: output, Detail: "this bridge is too old to say how a goal ended"}
	default:
		return wot.Ending{State: wot.ActionFailed, Output: output, Detail: fmt.Sprintf("the goal ended with status %.20v", status)}
	}
}

// Cancel succeeds once the goal has ended. It cancels all the action's goals if ours is out of reach.
func (a *action) Cancel(ctx context.Context, id wot.CallID, _ string) error {
	g := a.binding.goals.find(a.key(id))
	request := encode(object{"op": "cancel_action_goal", "id": goalID(id), "action": a.name})
	for tries := 0; g != nil && !chans.Closed(g.over); tries++ {
		if tries == quietCancels && !chans.Closed(g.heard) {
			err := a.cancelAll(ctx)
			if err == nil {
				g.abandon(errors.New("the bridge never answered, so the action's goals were cancelled"))
			}
			return err
		}
		if tries%2 == 0 {
			_ = g.socket.write(ctx, request) // A failure ends the socket, and with it this loop.
		} else {
			a.sendAside(ctx, request)
		}
		select {
		case <-g.over:
		case <-time.After(cancelInterval):
		case <-ctx.Done():
			return fmt.Errorf("the goal has not ended: %w", ctx.Err())
		}
	}
	if g != nil && chans.Closed(g.ended) {
		return nil
	}
	return a.cancelLost(ctx, g)
}

// cancelLost stops a goal that has no socket; g is nil after a restart. The bridge may still have been
// looking for the action server, in which case the goal starts after the first cancellation.
func (a *action) cancelLost(ctx context.Context, g *goal) error {
	inFlight := g != nil && !chans.Closed(g.heard) && time.Since(g.created) < refusalTime
	if err := a.cancelAll(ctx); err != nil || !inFlight {
		return err
	}
	select {
	case <-time.After(refusalTime):
		return a.cancelAll(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// sendAside tries a new socket, because an older bridge reads nothing from a goal's own until it has ended.
func (a *action) sendAside(ctx context.Context, request []byte) {
	ctx, cancel := context.WithTimeout(ctx, cancelInterval)
	defer cancel()
	conn, err := dial(ctx, a.server, func(*frame) error { return nil })
	if err != nil {
		return
	}
	defer conn.close()
	if conn.send(ctx, request, nil) == nil {
		<-ctx.Done() // The bridge drops what a closed socket had queued.
	}
}

// cancelAll asks the action server itself to cancel every goal, since only the bridge knew the id of ours.
func (a *action) cancelAll(ctx context.Context) error {
	const rejected = 1.0 // of action_msgs/srv/CancelGoal
	values, err := call(ctx, a.server, a.name+"/_action/cancel_goal", object{})
	if err != nil {
		return fmt.Errorf("cancel the goals of %s: %w", a.name, err)
	}
	if code, _ := wot.Lookup(values, "return_code"); code == rejected {
		return fmt.Errorf("%w to cancel the goals of %s", wot.ErrRejected, a.name)
	}
	return nil
}
