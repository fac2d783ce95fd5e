package rosbridge

import (
	"context"
	"sync"
	"time"

	"thingward/wot"
	"thingward/wot/chans"
)

// matchTime is how long subscribers get to find a new publisher. The bridge drops what is published
// before they have, and does not say when that is.
const matchTime = time.Second

// drainTime is how long a socket stays after its last message. The bridge answers our ping
// before it publishes, and drops what a closed socket had queued.
const drainTime = 250 * time.Millisecond

// linkKey names a server and, unless empty, the topic to advertise on it.
type linkKey struct{ server, topic, typeName string }

// link keeps one socket connected.
type link struct {
	key  linkKey
	wake chan struct{}
	stop context.CancelFunc
	task sync.WaitGroup

	mu      sync.Mutex
	current *attempt
	state   wot.Link
	usedAt  time.Time // when the bridge last took a message
}

// attempt is one try at connecting. Its results may be read once tried has closed.
type attempt struct {
	tried, replaced chan struct{}
	socket          *socket
	matchedAt       time.Time
	err             error
}

func newAttempt() *attempt {
	return &attempt{tried: make(chan struct{}), replaced: make(chan struct{})}
}

func openLink(key linkKey) *link {
	ctx, stop := context.WithCancel(context.Background())
	l := &link{
		key: key, wake: make(chan struct{}, 1), stop: stop, current: newAttempt(),
		state: wot.Link{Address: address(key.server, key.topic), Since: time.Now(), Problem: "connecting"},
	}
	l.task.Go(func() { l.run(ctx) })
	return l
}

func (l *link) Close() error {
	l.mu.Lock()
	drained := l.usedAt.Add(drainTime)
	l.mu.Unlock()
	time.Sleep(time.Until(drained))
	l.stop()
	l.task.Wait()
	return nil
}

func (l *link) run(ctx context.Context) {
	var backoff wot.Backoff
	for {
		a := l.attempt()
		a.socket, a.err = l.connect(ctx)
		a.matchedAt = time.Now().Add(matchTime)
		l.report(a.err)
		close(a.tried)
		if a.err == nil {
			l.report(await[any](ctx, a.socket, nil))
			a.socket.close()
			if time.Now().After(a.matchedAt) {
				backoff.Reset()
			}
		}
		if ctx.Err() != nil {
			close(a.replaced) // by itself, to refuse whoever still comes
			return
		}
		l.mu.Lock()
		l.current = newAttempt()
		l.mu.Unlock()
		close(a.replaced)
		backoff.Wait(ctx, l.wake)
	}
}

func (l *link) connect(ctx context.Context) (*socket, error) {
	s, err := dial(ctx, l.key.server, func(*frame) error { return nil })
	if err != nil || l.key.topic == "" {
		return s, err
	}
	// The bridge would otherwise keep a hundred commands, for subscribers that are slow or come later.
	err = s.send(ctx, encode(object{
		"op": "advertise", "topic": l.key.topic, "type": l.key.typeName, "latch": false, "queue_size": 1.0,
		"qos": object{"history": "keep_last", "depth": 1.0, "reliability": "reliable", "durability": "volatile"},
	}), nil)
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (l *link) attempt() *attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current
}

// connected returns the socket in use. If there is none it makes one attempt at once, and waits for
// no other: a command is not kept for the end of an outage.
func (l *link) connected(ctx context.Context) (*attempt, error) {
	a := l.attempt()
	if chans.Closed(a.tried) && (a.err != nil || a.socket.life.Err() != nil) {
		select {
		case <-a.replaced:
			a = l.attempt()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if !chans.Closed(a.tried) {
		chans.Signal(l.wake)
	}
	select {
	case <-a.tried:
		return a, a.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// publish sends a message on a's socket.
func (l *link) publish(ctx context.Context, a *attempt, request []byte) error {
	if err := a.socket.send(ctx, request, nil); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.usedAt = time.Now()
	return nil
}

func (l *link) report(problem error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if up := problem == nil; up != l.state.Up {
		l.state.Up, l.state.Since = up, time.Now()
	}
	if l.state.Problem = ""; problem != nil {
		l.state.Problem = problem.Error()
	}
}

func (l *link) health() wot.Link {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}
