package rosbridge

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"thingward/wot"
	"thingward/wot/chans"
)

// endedGoals is how many past goals are remembered, so that cancelling one disturbs no other.
const endedGoals = 256

// goal is one goal and its socket.
type goal struct {
	socket   *socket  // nil if none could be had
	feedback chan any // holds the newest
	created  time.Time

	heard chan struct{} // closes at the first feedback, or when it has ended
	ended chan struct{} // closes once result or refusal is set
	over  chan struct{} // closes when the socket has gone, whether or not the goal has ended

	hear, end sync.Once
	result    object
	refusal   error
}

func newGoal() *goal {
	return &goal{
		feedback: make(chan any, 1), created: time.Now(),
		heard: make(chan struct{}), ended: make(chan struct{}), over: make(chan struct{}),
	}
}

var errEnded = errors.New("the goal has ended")

func (g *goal) handle(f *frame) error {
	switch f.op {
	case "action_feedback":
		select {
		case <-g.feedback:
		default:
		}
		g.feedback <- f.members["values"]
		g.hear.Do(func() { close(g.heard) })
	case "action_result":
		refusal := f.refusal()
		if refusal != nil && !errors.Is(refusal, wot.ErrNotSent) && !errors.Is(refusal, wot.ErrRejected) {
			return refusal // The bridge has failed, and the goal may be running.
		}
		g.finish(f.members, refusal)
		return errEnded
	}
	return nil
}

func (g *goal) finish(result object, refusal error) {
	g.end.Do(func() {
		g.result, g.refusal = result, refusal
		close(g.ended)
	})
	g.hear.Do(func() { close(g.heard) })
}

// abandon ends a goal that is known not to be running.
func (g *goal) abandon(why error) {
	g.finish(nil, why)
	if g.socket != nil {
		g.socket.fail(errEnded)
	}
}

type goalKey struct {
	address string
	id      wot.CallID
}

// goals owns the goals' sockets, which outlast a command and a reload. The zero value is ready.
type goals struct {
	mu      sync.Mutex
	byKey   map[goalKey]*goal
	running map[*goal]struct{}
	past    []goalKey // oldest first
	closed  bool
	tasks   sync.WaitGroup
}

// start gives g its socket, and remembers it even if there is none.
func (all *goals) start(ctx context.Context, key goalKey, server string, g *goal) (err error) {
	g.socket, err = dial(ctx, server, g.handle)
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byKey == nil {
		all.byKey, all.running = map[goalKey]*goal{}, map[*goal]struct{}{}
	}
	all.byKey[key] = g
	if err == nil && all.closed {
		g.socket.close()
		err = net.ErrClosed
	}
	if err != nil {
		all.retireLocked(key, g)
		return notSent(err)
	}
	all.running[g] = struct{}{}
	all.tasks.Go(func() {
		<-g.socket.life.Done()
		g.socket.close()
		all.mu.Lock()
		defer all.mu.Unlock()
		all.retireLocked(key, g)
	})
	return nil
}

func (all *goals) retireLocked(key goalKey, g *goal) {
	close(g.over)
	delete(all.running, g)
	if all.past = append(all.past, key); len(all.past) > endedGoals {
		if oldest := all.byKey[all.past[0]]; oldest != nil && chans.Closed(oldest.over) {
			delete(all.byKey, all.past[0])
		}
		all.past = all.past[1:]
	}
}

func (all *goals) find(key goalKey) *goal {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byKey[key]
}

func (all *goals) close() {
	all.mu.Lock()
	all.closed = true
	for g := range all.running {
		g.socket.fail(net.ErrClosed)
	}
	all.mu.Unlock()
	all.tasks.Wait()
}
