package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"thingward/daemon"
	"thingward/drivers/sim"
	"thingward/wot"
	"thingward/wot/chans"
)

// mostKept bounds the commands that are remembered from one cause to the next.
const mostKept = 1 << 20

// A world is the devices of one scenario. It outlasts restarts of the daemon, and
// sees every command on its way to a device.
type world struct {
	twins   *sim.Binding
	drivers map[string]wot.Binding
	real    []string
	story   *timeline
	// silent holds, by target, when each silenced property last reported.
	silent    sync.Map
	lastWords *sim.Binding

	mu sync.Mutex
	// commands holds those since the last cause, in order.
	commands []*command
	overflow bool
	// cut holds the twins whose link is down.
	cut map[string]bool
	// news receives when commands has changed.
	news chan struct{}
}

// A command is one that was handed to a driver.
type command struct {
	at     time.Time
	to     *wot.Affordance
	cancel bool
	args   any
	// A command is under way to a real device until it has arrived or is unsent.
	arrived, unsent bool
	// matched marks a command that an expectation has accounted for.
	matched bool
}

func (c *command) String() string {
	if c.cancel {
		return "a cancel of " + c.to.Target()
	}
	return c.to.Target() + " " + show(c.args)
}

func newWorld(realThings []string, story *timeline) *world {
	w := &world{
		twins: sim.New(), lastWords: sim.New(), drivers: daemon.Drivers(), real: realThings, story: story,
		cut: map[string]bool{}, news: make(chan struct{}, 1),
	}
	w.twins.Imitate(w.drivers)
	return w
}

func (w *world) close() error {
	err, closed := errors.Join(w.twins.Close(), w.lastWords.Close()), map[wot.Binding]bool{}
	for _, driver := range w.drivers {
		if !closed[driver] {
			closed[driver], err = true, errors.Join(err, driver.Close())
		}
	}
	return err
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// deliver notes a command, and has send send it.
func (w *world) deliver(ctx context.Context, c *command, order wot.Order, send func() error) error {
	thing, isReal := c.to.Thing.Name, slices.Contains(w.real, c.to.Thing.Name)
	c.at = time.Now()
	w.locked(func() {
		c.arrived = !isReal && !w.cut[thing] && ctx.Err() == nil
		c.unsent = !isReal && !c.arrived
		if w.overflow = w.overflow || len(w.commands) == mostKept; !w.overflow {
			w.commands = append(w.commands, c)
		}
	})
	chans.Signal(w.news)
	w.story.add(lazily(func() string {
		w.mu.Lock()
		defer w.mu.Unlock()
		text := fmt.Sprintf("    %s receives %v", thing, c)
		if c.unsent {
			text = fmt.Sprintf("    %s cannot be reached with %v", thing, c)
		}
		if order.Stop {
			text += " (a stop)"
		}
		return text
	}))
	err := send()
	if isReal {
		w.locked(func() { c.unsent = errors.Is(err, wot.ErrNotSent); c.arrived = !c.unsent })
		chans.Signal(w.news)
	}
	return err
}

// A switchboard connects one life of the daemon to the world, for every scheme.
type switchboard struct {
	*world
	// alive ends when the daemon crashes. What it sends from then on goes nowhere.
	alive context.Context
}

func (b *switchboard) Bind(form *wot.Form, op wot.Op) (wot.Endpoint, error) {
	// The driver is asked first, so that a twin serves no form that it would pass over.
	var endpoint, wire wot.Endpoint
	var err error
	isReal := slices.Contains(b.real, form.Affordance.Thing.Name)
	if driver := b.drivers[form.Scheme]; driver != nil {
		endpoint, err = driver.Bind(form, op)
	} else if isReal {
		err = fmt.Errorf("no driver serves the scheme %q", form.Scheme)
	}
	if err == nil && !isReal {
		wire = endpoint
		endpoint, err = b.twins.Bind(form, op)
	}
	if _, canBeAsked := wire.(wot.Reader); err == nil && op == wot.OpRead && wire != nil && !canBeAsked {
		return b.listenTo(form, endpoint)
	}
	if err != nil || op != wot.OpInvoke && op != wot.OpWrite {
		return endpoint, err
	}
	tap := tappedSender{Sender: endpoint.(wot.Sender), board: b, to: form.Affordance}
	if tracker, tracks := endpoint.(wot.Tracker); tracks {
		return tappedTracker{tracker, tap}, nil
	}
	return tap, nil
}

func (b *switchboard) Links() []wot.Link { return append(b.twins.Links(), b.realLinks()...) }

func (w *world) realLinks() (links []wot.Link) {
	for _, scheme := range sortedKeys(w.drivers) {
		links = append(links, w.drivers[scheme].Links()...)
	}
	return links
}

func (*switchboard) Close() error { return nil }

type tappedSender struct {
	wot.Sender
	board *switchboard
	to    *wot.Affordance
}

func (t tappedSender) Prepare(args any) (wot.Command, error) {
	send, err := t.Sender.Prepare(args)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, order wot.Order) (wot.Reply, error) {
		reply := wot.Reply{Answered: true} // A crashed daemon is to end quickly.
		err := t.pass(ctx, &command{to: t.to, args: args}, order, func(ctx context.Context) (err error) {
			reply, err = send(ctx, order)
			return err
		})
		return reply, err
	}, nil
}

func (t tappedSender) pass(ctx context.Context, c *command, order wot.Order, send func(context.Context) error) error {
	if t.board.crashed() {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.board.alive, cancel)()
	return t.board.deliver(ctx, c, order, func() error { return send(ctx) })
}

func (b *switchboard) crashed() bool { return b.alive.Err() != nil }

type tappedTracker struct {
	wot.Tracker
	tap tappedSender
}

func (t tappedTracker) Prepare(args any) (wot.Command, error) { return t.tap.Prepare(args) }

func (t tappedTracker) Cancel(ctx context.Context, id wot.CallID, handle string) error {
	return t.tap.pass(ctx, &command{to: t.tap.to, cancel: true}, wot.Order{}, func(ctx context.Context) error {
		return t.Tracker.Cancel(ctx, id, handle)
	})
}
