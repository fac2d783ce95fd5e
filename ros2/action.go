package ros2

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"thingward/ros2/msg"
	"thingward/ros2/rtps"
)

// GoalID names a goal. The client picks it, so it can be stored before the goal is sent.
type GoalID [16]byte

// NewGoalID returns a random id.
func NewGoalID() (id GoalID) {
	_, _ = rand.Read(id[:]) // never fails
	return id
}

func (id GoalID) value() object { return object{"uuid": id[:]} }

func goalIDOf(value any) (id GoalID) {
	copy(id[:], fieldAs[[]byte](value, "goal_id", "uuid"))
	return id
}

// GoalStatus is where a goal stands.
type GoalStatus int8

// The values of action_msgs/msg/GoalStatus.
const (
	GoalUnknown GoalStatus = iota
	GoalAccepted
	GoalExecuting
	GoalCanceling
	GoalSucceeded
	GoalCanceled
	GoalAborted
)

// The return codes of action_msgs/srv/CancelGoal.
const (
	cancelAccepted    = 0
	cancelUnknownGoal = 2
	cancelEnded       = 3
)

const (
	cancelType = "action_msgs/srv/CancelGoal"
	statusType = "action_msgs/msg/GoalStatusArray"

	sendGoalSuffix  = "/_action/send_goal"
	getResultSuffix = "/_action/get_result"
	cancelSuffix    = "/_action/cancel_goal"
	feedbackSuffix  = "/_action/feedback"
	statusSuffix    = "/_action/status"

	recentFeedback = 16
	lateAcceptance = 10 * time.Minute // how long we watch for it
	retryPause     = 100 * time.Millisecond
)

var (
	// ErrUnknownGoal means that the server does not know the goal: it never got it,
	// has restarted, or has let the result expire.
	ErrUnknownGoal = errors.New("the server does not know the goal")

	errZeroGoal = errors.New("the zero goal id would mean every goal")
)

// Result is how a goal ended.
type Result struct {
	Status GoalStatus
	body   body
	client *Client
}

// Decode returns the result message. The Status holds even if this fails.
func (r Result) Decode() (any, error) {
	value, err := r.client.decode(r.body)
	return field(value, "result"), err
}

// ActionClient sends goals to an action server.
//
// rclcpp on Humble and Kilted accepts a goal a moment before it registers it, and
// another of its threads may answer in between. So "unknown goal" is believed only
// when it is said again after a pause.
type ActionClient struct {
	*scope
	name                    string
	typ                     *msg.Action
	goals, results, cancels *Client

	mu        sync.Mutex // taken under the participant's lock
	followers map[*queue[body]]GoalID
	recent    []body // feedback can come before anyone follows its goal
}

// NewActionClient prepares to send goals.
func (n *Node) NewActionClient(action string, t *msg.Action) (*ActionClient, error) {
	action, err := n.resolve(action)
	if err != nil {
		return nil, err
	}
	cancel, err := builtin().Service(cancelType)
	if err != nil {
		return nil, err
	}
	return open(n, func(s *scope) (*ActionClient, error) {
		a := &ActionClient{scope: s, name: action, typ: t, followers: map[*queue[body]]GoalID{}}
		feedback := endpointConfig(topicName(action+feedbackSuffix), t.FeedbackMessage, QoS{})
		feedback.Follow = true
		var errs [4]error
		_, errs[0] = s.newReader(feedback, a.onFeedback)
		a.cancels, errs[1] = s.newClient(action+cancelSuffix, cancel)
		a.results, errs[2] = s.newClient(action+getResultSuffix, t.GetResult)
		a.goals, errs[3] = s.newClient(action+sendGoalSuffix, t.SendGoal)
		return a, errors.Join(errs[:]...)
	})
}

func (a *ActionClient) readiness() (time.Time, error) {
	for _, c := range []*Client{a.goals, a.cancels, a.results} {
		if _, joinBy, err := c.server(rtps.Prefix{}); err != nil {
			return joinBy, err
		}
	}
	return time.Time{}, nil
}

// Ready is nil if a goal could be sent, followed and cancelled now.
func (a *ActionClient) Ready() error {
	_, err := a.readiness()
	return err
}

// Wait returns once the server is ready.
func (a *ActionClient) Wait(ctx context.Context) error { return a.wait(ctx, a.Ready) }

// SendGoal returns when the server has accepted the goal, or wraps [ErrRejected].
// A goal that is accepted after SendGoal has given up is cancelled, unless it is
// Urgent. Otherwise a goal outlives its client.
func (a *ActionClient) SendGoal(ctx context.Context, id GoalID, goal any, options ...Option) error {
	if id == (GoalID{}) {
		return notSent(errZeroGoal)
	}
	d := deliveryOf(options)
	if err := a.awaitDiscovery(ctx, d.urgent, a.readiness); err != nil {
		return notSent(err)
	}
	request := object{"goal_id": id.value()}
	if goal != nil {
		request["goal"] = goal
	}
	call, err := a.goals.start(ctx, request, d)
	if err != nil {
		return err
	}
	reply, err := call.awaitLingering(ctx, d.linger)
	if err != nil && !d.urgent {
		a.spawn(func() { a.cancelIfAccepted(call, id) })
		return err
	}
	if call.forget(); err != nil {
		return err
	}
	response, err := a.goals.decode(reply)
	if err == nil && !fieldAs[bool](response, "accepted") {
		return fmt.Errorf("%s: the goal was %w", a.name, ErrRejected)
	}
	return err
}

// cancelIfAccepted covers a server so slow that a Cancel would overtake the goal.
func (a *ActionClient) cancelIfAccepted(call *call, id GoalID) {
	defer call.forget()
	vigil, end := context.WithTimeout(a.ctx, lateAcceptance)
	defer end()
	if _, err := call.await(vigil); err != nil {
		return
	}
	for {
		ctx, cancel := context.WithTimeout(vigil, discoveryTime)
		err := a.Cancel(ctx, id)
		cancel()
		if err == nil || errors.Is(err, ErrRejected) || !pause(vigil) {
			return
		}
	}
}

func pause(ctx context.Context) bool {
	select {
	case <-time.After(retryPause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Cancel asks the server to end a goal. It succeeds if the server agrees, has
// ended the goal, or does not know it. Agreeing is not yet stopping: see Follow.
func (a *ActionClient) Cancel(ctx context.Context, id GoalID) error {
	if id == (GoalID{}) {
		return notSent(errZeroGoal)
	}
	known, err := a.askCancel(ctx, id)
	if err == nil && !known {
		pause(ctx)
		_, err = a.askCancel(ctx, id)
	}
	return err
}

func (a *ActionClient) askCancel(ctx context.Context, id GoalID) (known bool, err error) {
	responses, err := a.cancels.CallAll(ctx, object{"goal_info": object{"goal_id": id.value()}})
	if err != nil {
		return false, err
	}
	for _, response := range responses {
		code := fieldAs[float64](response, "return_code")
		// rclpy refuses by leaving the goal out of the list.
		if code != cancelUnknownGoal && code != cancelEnded && len(fieldAs[[]any](response, "goals_canceling")) == 0 {
			return true, fmt.Errorf("%s: the cancellation was %w", a.name, ErrRejected)
		}
		known = known || code != cancelUnknownGoal
	}
	return known, nil
}

// Follow passes a goal's feedback to progress, which may be nil, until the goal
// ends. It rides out a lost link. Call it soon: servers keep a result for about 10 s.
func (a *ActionClient) Follow(ctx context.Context, id GoalID, progress func(feedback any)) (Result, error) {
	feedback := a.watch(id)
	defer a.unwatch(feedback)
	var (
		result Result
		err    error
	)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		result, err = a.result(ctx, id)
	}()
	for {
		select {
		case b := <-feedback.entries:
			if progress == nil {
				continue
			}
			if value, err := b.decode(a.typ.FeedbackMessage); err == nil {
				progress(field(value, "feedback"))
			}
		case <-ended:
			if len(feedback.entries) == 0 {
				return result, err
			}
		}
	}
}

// result asks again after a failure, since asking changes nothing.
func (a *ActionClient) result(ctx context.Context, id GoalID) (Result, error) {
	for denied := false; ; {
		if err := a.results.Wait(ctx); err != nil {
			return Result{}, err
		}
		reply, err := a.askResult(ctx, id)
		switch {
		case err == nil && len(reply.bytes) == 0:
			_, err = a.results.decode(reply)
			return Result{}, err
		case err == nil && GoalStatus(reply.bytes[0]) == GoalUnknown:
			if denied {
				return Result{}, fmt.Errorf("%s: %w", a.name, ErrUnknownGoal)
			}
			denied = true
			pause(ctx)
		case err == nil:
			return Result{GoalStatus(reply.bytes[0]), reply, a.results}, nil
		case errors.Is(err, ErrClosed) || !pause(ctx):
			return Result{}, err
		}
	}
}

// askResult gives up when the question may not have arrived, or an outage may
// have cost the answer: the server could have forgotten us when it replied.
func (a *ActionClient) askResult(ctx context.Context, id GoalID) (body, error) {
	call, err := a.results.start(ctx, object{"goal_id": id.value()}, delivery{})
	if err != nil {
		return body{}, err
	}
	defer call.forget()
	call.impatient = true
	return call.await(ctx)
}

func (a *ActionClient) onFeedback(s rtps.Sample) {
	b := bodyOf(&s)
	a.mu.Lock()
	defer a.mu.Unlock()
	for q, id := range a.followers {
		if bytes.HasPrefix(b.bytes, id[:]) {
			q.push(b, len(b.bytes))
		}
	}
	if len(b.bytes) <= queueBytes/queueLength {
		a.recent = append(a.recent[max(0, len(a.recent)+1-recentFeedback):], b)
	}
}

func (a *ActionClient) watch(id GoalID) *queue[body] {
	q := newQueue[body]()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.followers[q] = id
	for _, b := range a.recent {
		if bytes.HasPrefix(b.bytes, id[:]) {
			q.push(b, len(b.bytes))
		}
	}
	return q
}

func (a *ActionClient) unwatch(q *queue[body]) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.followers, q)
}
