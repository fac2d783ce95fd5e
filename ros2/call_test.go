package ros2

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"thingward/ros2/rtps"
)

func TestGuarantee3UnderLossACallRunsAtMostOnceAndGetsItsOwnAnswer(t *testing.T) {
	for seed := range uint64(10) {
		inWorld(t, seed, func(t *testing.T, w *world) {
			w.SetLoss(0.2)
			w.serveSet(w.robot, 0)
			client := must(w.ours.NewClient("/set", setType))
			must(0, client.Wait(t.Context()))
			var calls sync.WaitGroup
			var answered atomic.Int32
			for i := range 50 {
				calls.Go(func() {
					response, err := client.Call(w.within(time.Minute), object{"data": i%2 == 0})
					if err == nil && field(response, "success") == (i%2 == 0) {
						answered.Add(1)
					}
				})
			}
			if calls.Wait(); answered.Load() != 50 || len(w.noted()) != 50 {
				t.Errorf("seed %d: %d right answers, %d runs", seed, answered.Load(), len(w.noted()))
			}
		})
	}
}

func TestGuarantee3NoRequestCrossesAnOutage(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		w.serveSet(w.robot, 0)
		client := must(w.ours.NewClient("/set", setType))
		pass(time.Minute)
		w.cable.Cut(true)
		time.AfterFunc(1600*time.Millisecond, func() { w.cable.Cut(false) })
		var calls sync.WaitGroup
		for range 5 {
			calls.Go(func() {
				if _, err := client.Call(w.within(30*time.Second), switchOn); err == nil {
					t.Error("a call made during the outage succeeded")
				}
			})
		}
		calls.Wait()
		must(client.Call(t.Context(), switchOff))
		if got := w.noted(); !slices.Equal(got, []any{false}) {
			t.Errorf("the server got %v", got)
		}
	})
}

func TestGuarantee4AnUnansweredCallIsNotCalledUnsent(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		w.serveSet(w.robot, time.Second)
		client := must(w.ours.NewClient("/set", setType))
		if _, err := client.Call(w.within(time.Second/2), switchOn); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrNotSent) {
			t.Errorf("a slow call gave %v", err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second/2, cancel)
		if response, err := client.Call(ctx, switchOff, Linger(2*time.Second)); err != nil || field(response, "success") != false {
			t.Errorf("a lingering call gave %v, %v", response, err)
		}
		time.AfterFunc(time.Second/2, func() { w.cable.Cut(true) })
		if _, err := client.Call(t.Context(), switchOn); !errors.Is(err, errServerLost) || errors.Is(err, ErrNotSent) {
			t.Errorf("a call whose server crashed gave %v", err)
		}
	})
}

// clientOfTwoServers returns once the client has found both.
func (w *world) clientOfTwoServers() *Client {
	twin, _ := w.join("twin")
	w.serveSet(w.robot, 0)
	w.serveSet(twin, 0)
	client := must(w.ours.NewClient("/set", setType))
	pass(time.Second)
	return client
}

func TestTwoServersGetNoCallButBothGetAStop(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		client := w.clientOfTwoServers()
		if _, err := client.Call(t.Context(), switchOn); !errors.Is(err, ErrNotSent) || !strings.Contains(err.Error(), "2 servers") {
			t.Errorf("the call gave %v", err)
		}
		if responses := must(client.CallAll(t.Context(), switchOff, Urgent())); len(responses) != 2 || !slices.Equal(w.noted(), []any{false, false}) {
			t.Errorf("the stop gave %v, and the servers got %v", responses, w.noted())
		}
	})
}

func TestAServerOfUnknownVendorGetsNoRequest(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		request, reply := rpcConfigs("/set", setType, "serviceid")
		request.UserData, reply.UserData = "", ""
		must(w.robot.dds.NewReader(request, func(s rtps.Sample) { w.note(s.Payload) }))
		must(w.robot.dds.NewWriter(reply))
		_, err := must(w.ours.NewClient("/set", setType)).Call(t.Context(), switchOn)
		if !errors.Is(err, ErrNotSent) || !strings.Contains(err.Error(), "vendor 00.00") || len(w.noted()) > 0 {
			t.Errorf("the call gave %v, and the server got %v", err, w.noted())
		}
	})
}

func TestAHandlersErrorIsReportedAndServingGoesOn(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		server := must(w.robot.Serve("/set", setType, func(_ context.Context, request any) (any, error) {
			if field(request, "data") == true {
				return object{"typo": 1}, nil
			}
			return nil, nil
		}))
		client := must(w.ours.NewClient("/set", setType))
		if _, err := client.Call(w.within(time.Second), switchOn); err == nil || !strings.Contains((<-server.Errors()).Error(), "typo") {
			t.Errorf("a bad response gave %v", err)
		}
		must(client.Call(t.Context(), switchOff))
	})
}

// serveGrip offers /grip, whose goals take 30 s.
func (w *world) serveGrip(node *Node, acceptAfter time.Duration) *ActionClient {
	must(node.ServeAction("/grip", gripType, ActionHandler{
		Accept: func(any) bool { time.Sleep(acceptAfter); return true },
		Execute: func(ctx context.Context, _ any, feedback func(any) error) (any, error) {
			must(0, feedback(object{"position": 0.5}))
			select {
			case <-time.After(30 * time.Second):
				w.note("gripped")
			case <-ctx.Done():
				w.note("cancelled")
			}
			return object{"reached_goal": true}, ctx.Err()
		},
	}))
	client := must(w.ours.NewActionClient("/grip", gripType))
	pass(time.Second)
	return client
}

func TestGuarantee10FollowingRidesOutAnOutageInWhichTheGoalEnds(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		client, id := w.serveGrip(w.robot, 0), NewGoalID()
		must(0, client.SendGoal(t.Context(), id, nil))
		pass(time.Second)
		time.AfterFunc(time.Second, func() { w.cable.Cut(true) })
		time.AfterFunc(40*time.Second, func() { w.cable.Cut(false) })
		var positions []any
		result := must(client.Follow(w.within(time.Hour), id, func(f any) { positions = append(positions, field(f, "position")) }))
		if got := fmt.Sprint(result.Status == GoalSucceeded, field(must(result.Decode()), "reached_goal"), positions, w.noted()); got != "true true [0.5] [gripped]" {
			t.Errorf("got %s", got)
		}
	})
}

func TestGuarantee6AGoalAcceptedAfterWeGaveUpIsCancelled(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		client, id := w.serveGrip(w.robot, 5*time.Second), NewGoalID()
		if err := client.SendGoal(w.within(time.Second), id, nil); err == nil || errors.Is(err, ErrNotSent) {
			t.Errorf("the slow goal gave %v", err)
		}
		must(0, client.Cancel(t.Context(), id)) // The server does not know it yet.
		if got := w.noted(); !slices.Equal(got, []any{"cancelled"}) {
			t.Errorf("the robot %v", got)
		}
	})
}

func TestCancelEndsOnlyItsGoalEvenBesideASecondServer(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		client, id := w.serveGrip(w.robot, 0), NewGoalID()
		must(0, client.SendGoal(t.Context(), id, nil))
		must(0, client.SendGoal(t.Context(), NewGoalID(), nil))
		if err := client.SendGoal(t.Context(), id, nil); !errors.Is(err, ErrRejected) {
			t.Errorf("a repeated id gave %v", err)
		}
		twin, _ := w.join("twin")
		w.serveGrip(twin, 0)
		if err := client.Cancel(t.Context(), GoalID{}); !errors.Is(err, ErrNotSent) {
			t.Errorf("the zero id gave %v", err)
		}
		must(0, client.Cancel(t.Context(), id))
		if got := w.noted(); !slices.Equal(got, []any{"cancelled", "gripped"}) {
			t.Errorf("the robot %v", got)
		}
	})
}

func TestGuarantee6AStopThatLeavesOutASilentServerDoesNotSucceed(t *testing.T) {
	inWorld(t, 1, func(t *testing.T, w *world) {
		client := w.clientOfTwoServers()
		w.cable.Cut(true)
		pass(5 * time.Second)
		if _, err := client.CallAll(t.Context(), switchOff, Urgent()); err == nil || errors.Is(err, ErrNotSent) {
			t.Errorf("the stop gave %v", err)
		}
		w.cable.Cut(false)
		pass(time.Second)
		must(client.CallAll(t.Context(), switchOff, Urgent()))
		if got := w.noted(); len(got) != 3 {
			t.Errorf("the servers got %v", got)
		}
	})
}

func TestGuarantee6AGoalThatIsAcceptedBeforeItIsRegisteredIsStillReached(t *testing.T) {
	for want, use := range map[string]func(context.Context, *ActionClient, GoalID){
		"cancelled": func(ctx context.Context, client *ActionClient, id GoalID) { must(0, client.Cancel(ctx, id)) },
		"gripped":   func(ctx context.Context, client *ActionClient, id GoalID) { must(client.Follow(ctx, id, nil)) },
	} {
		inWorld(t, 1, func(t *testing.T, w *world) {
			client, id := w.serveGrip(w.robot, 20*time.Millisecond), NewGoalID()
			var using sync.WaitGroup
			using.Go(func() { time.Sleep(time.Millisecond); use(t.Context(), client, id) })
			must(0, client.SendGoal(t.Context(), id, nil))
			if using.Wait(); !slices.Equal(w.noted(), []any{want}) {
				t.Errorf("the robot %v, want %s", w.noted(), want)
			}
			if _, err := client.Follow(t.Context(), NewGoalID(), nil); !errors.Is(err, ErrUnknownGoal) {
				t.Errorf("a goal that was never sent gave %v", err)
			}
		})
	}
}
