package gpio

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"thingward/wot"
	"thingward/wot/chans"
)

var (
	errOpening  = errors.New("still opening")
	errReleased = errors.New("the line was released")
)

// A claim keeps one request's pins open, and tells watchers what they do.
type claim struct {
	request
	binding *Binding
	cancel  context.CancelFunc
	stopped chan struct{}
	retry   chan struct{}

	mu      sync.Mutex
	problem error // nil while the value is known
	since   time.Time
	// changed is closed and replaced when problem is set, so also when the value is lost.
	changed  chan struct{}
	value    float64 // a level, or an encoder's position
	watchers map[*watch]struct{}
	in       inputPin
	out      outputPin
	broken   chan error  // ends the use of out
	pattern  *time.Timer // the next change of a pulse or blink
}

// A change is a new value, and when it began.
type change struct {
	value, step float64
	at          time.Time
	// initial marks the value that a watcher finds, as against one that it sees come.
	initial bool
}

type watch struct {
	since  time.Time
	notify func(change)
}

func (b *Binding) claim(r request) *claim {
	ctx, cancel := context.WithCancel(context.Background())
	c := &claim{
		request: r, binding: b, cancel: cancel, stopped: make(chan struct{}), retry: make(chan struct{}, 1),
		problem: errOpening, since: time.Now(), changed: make(chan struct{}),
	}
	go c.run(ctx)
	return c
}

func (c *claim) run(ctx context.Context) {
	defer close(c.stopped)
	use := c.useInput
	if c.output {
		use = c.useOutput
	}
	var backoff wot.Backoff
	for again := true; again; again = backoff.Wait(ctx, c.retry) {
		start := time.Now()
		c.setProblem(use(ctx))
		if time.Since(start) > time.Second {
			backoff.Reset()
		}
	}
	c.setProblem(errReleased)
}

// Close returns an output to idle, and lets whoever waits for the line have it.
func (c *claim) Close() error {
	c.cancel()
	<-c.stopped
	for _, other := range c.binding.claims.Values() {
		chans.Signal(other.retry)
	}
	return nil
}

func (c *claim) setProblem(problem error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setProblemLocked(problem)
}

func (c *claim) setProblemLocked(problem error) {
	if (problem == nil) != (c.problem == nil) {
		c.since = time.Now()
	}
	c.problem, c.watchers = problem, nil
	close(c.changed)
	c.changed = make(chan struct{})
}

// lockReady takes the lock if the value is known. If it is not, it first has the
// line tried again, and waits for what comes of that.
func (c *claim) lockReady(ctx context.Context) error {
	c.mu.Lock()
	if c.problem != nil && !errors.Is(c.problem, errReleased) {
		changed := c.changed
		c.mu.Unlock()
		chans.Signal(c.retry)
		select {
		case <-changed:
		case <-ctx.Done():
		}
		c.mu.Lock()
	}
	err := wot.Expired(ctx)
	if err == nil {
		err = c.problem
	}
	if err != nil {
		c.mu.Unlock()
	}
	return err
}

func (c *claim) publishLocked(value float64, at time.Time) {
	step := value - c.value
	if step == 0 {
		return
	}
	c.value = value
	for w := range c.watchers {
		// A bounce may have begun before the watcher did; its messages still keep their order.
		began := at
		if began.Before(w.since) {
			began = w.since
		}
		w.notify(change{value: value, step: step, at: began})
	}
}

func (c *claim) watch(ctx context.Context, up func(), notify func(change)) error {
	if err := c.lockReady(ctx); err != nil {
		return err
	}
	w, lost := &watch{time.Now(), notify}, c.changed
	if c.watchers == nil {
		c.watchers = map[*watch]struct{}{}
	}
	c.watchers[w] = struct{}{}
	up()
	notify(change{value: c.value, at: w.since, initial: true})
	c.mu.Unlock()

	select {
	case <-lost:
	case <-ctx.Done():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.watchers, w)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case c.problem == nil:
		return fmt.Errorf("line %s was lost for a moment", c.place)
	}
	return c.problem
}

// read asks the pin. It waits out a bounce, so that it agrees with what watchers hear.
func (c *claim) read(ctx context.Context) (float64, error) {
	for {
		if err := c.lockReady(ctx); err != nil {
			return 0, err
		}
		value, settled, err := c.readLocked()
		c.mu.Unlock()
		if settled || err != nil {
			return value, err
		}
		select {
		case <-time.After(c.debounce / 2):
		case <-ctx.Done():
		}
	}
}

func (c *claim) readLocked() (value float64, settled bool, err error) {
	if c.output {
		value, err = c.out.level()
		return value, true, err
	}
	levels, err := c.in.levels()
	if c.isEncoder() {
		return c.value, true, err
	}
	return float64(levels), c.debounce == 0 || float64(levels) == c.value, err
}

func (c *claim) report() wot.Link {
	c.mu.Lock()
	defer c.mu.Unlock()
	link := wot.Link{Address: c.address(), Up: c.problem == nil, Since: c.since}
	if c.problem != nil {
		link.Problem = fmt.Sprintf("%s: %v", c.thing, c.problem)
	}
	return link
}
