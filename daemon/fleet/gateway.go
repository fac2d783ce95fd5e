package fleet

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/chans"
	"thingward/wot/fleetbus"
)

const (
	// Via names this front end in the record.
	Via = fleetbus.Scheme
	// publishLimit is how long the broker may take over a receipt before we reconnect.
	publishLimit = 10 * time.Second
	// announcePause is the wait before a TD that the broker refused is offered again.
	announcePause = 5 * time.Second
	// parallelThings is how many Things are announced side by side.
	parallelThings = 16
)

// A Gateway serves Things on the bus. It translates for the kernel, and decides nothing
// but who a caller is.
type Gateway struct {
	kernel *safety.Kernel
	dial   fleetbus.Dial
	log    *slog.Logger
	stops  *stopMemory
	work   sync.WaitGroup

	face atomic.Pointer[face]
	// changed receives after each new face.
	changed chan struct{}
	link    atomic.Pointer[fleetbus.Link]
	// trouble is why the last try to connect failed, so that an outage is logged once.
	trouble string
}

// A face is what one plan shows to the bus. It never changes.
type face struct {
	*Plan
	// verifier is nil where there is no guard.
	verifier *verifier
	// name is the Thing under whose topics the gateway reports its presence.
	name   string
	tds    map[string][]byte
	things map[string]*wot.Thing
}

// NewGateway returns a gateway that serves nothing yet. It keeps a file in the state folder.
func NewGateway(kernel *safety.Kernel, dial fleetbus.Dial, state string, log *slog.Logger) *Gateway {
	return &Gateway{kernel: kernel, dial: dial, log: log, stops: newStopMemory(state), changed: make(chan struct{}, 1)}
}

// Apply puts a plan in force, after its policy. It does not wait for the broker.
func (g *Gateway) Apply(plan *Plan) {
	old, next, served := g.face.Load(), &face{Plan: plan, things: map[string]*wot.Thing{}}, plan.served()
	for _, thing := range served {
		next.things[thing.Name] = thing
	}
	if old != nil && next.things[old.name] != nil {
		next.name = old.name
	} else if len(served) > 0 {
		next.name = served[0].Name
	}
	if len(served) > 0 {
		next.tds = plan.descriptions(next.name)
	}
	if old != nil && reflect.DeepEqual(old.Guard, plan.Guard) && bytes.Equal(old.jwks, plan.jwks) {
		next.verifier = old.verifier
	} else if plan.Guard != nil {
		next.verifier = newVerifier(*plan.Guard, plan.jwks)
	}
	g.face.Store(next)
	chans.Signal(g.changed)
	if g.link.Load() == nil && len(served) > 0 {
		g.link.Store(fleetbus.Keep(plan.At, plan.Login, g.connect, func(ctx context.Context, conn fleetbus.Conn) error {
			return conn.(*connection).serve(ctx)
		}))
	}
}

// Links reports on the gateway's connection, if it has needed one.
func (g *Gateway) Links() []wot.Link {
	if link := g.link.Load(); link != nil {
		return []wot.Link{link.Report()}
	}
	return nil
}

// Close leaves the bus. The TDs stay, so that callers' configurations still load.
func (g *Gateway) Close() {
	if link := g.link.Load(); link != nil {
		link.Close()
	}
	g.work.Wait()
}

// A connection is the gateway for as long as one session with the broker lasts. What
// was asked for through it ends with it.
type connection struct {
	fleetbus.Conn
	*Gateway
	// first is the face with which it connected.
	first   *face
	epoch   string
	started time.Time
	ctx     context.Context
	// announced and confessed are used only by serve.
	announced map[string]*announcement
	confessed time.Time
	forbidden sync.Once
	// vouched is when we sent the last heartbeat that the broker has answered, since started.
	vouched atomic.Int64
	// open is closed once the stops that the broker kept for us are obeyed.
	open chan struct{}

	mu sync.Mutex
	// busy counts the requests under way, by lane and in all.
	busy        map[lane]int
	allBusy     int
	dropped     int
	tethers     map[string]*tether
	jobs        map[string]*job
	streams     map[string]*stream
	chats       map[string]*conversation
	lastSent    map[string]chan struct{}
	storedStops []chan struct{}
}

type announcement struct {
	td      []byte
	cancels []func()
	// refused is set while the broker has not taken td.
	refused bool
}

func (c *connection) Close() { c.Conn.Close() }

func (g *Gateway) connect(ctx context.Context) (fleetbus.Conn, error) {
	c := &connection{
		Gateway: g, first: g.face.Load(), epoch: rand.Text()[:12], started: time.Now(), announced: map[string]*announcement{},
		busy: map[lane]int{}, tethers: map[string]*tether{}, jobs: map[string]*job{}, streams: map[string]*stream{},
		chats: map[string]*conversation{}, lastSent: map[string]chan struct{}{}, open: make(chan struct{}),
	}
	if c.first.name == "" {
		return nil, errors.New("there is nothing to serve")
	}
	var err error
	if c.Conn, err = g.dial(ctx, c.first.At, c.first.Login, c.presence(false)); err != nil {
		if err.Error() != g.trouble && ctx.Err() == nil {
			g.log.Warn("cannot join the bus, and will keep trying", "broker", c.first.At.URL(), "error", err)
		}
		g.trouble = err.Error()
		return nil, err
	}
	g.trouble = ""
	return c, nil
}

func (c *connection) now() fleetbus.Clock {
	return fleetbus.Clock{Epoch: c.epoch, Elapsed: time.Since(c.started)}
}

func (c *connection) presence(up bool) *fleetbus.Message {
	payload, _ := json.Marshal(fleetbus.Presence{Up: up, Guarded: c.first.Guard != nil, Clock: c.now()}) // It cannot fail.
	return &fleetbus.Message{Topic: fleetbus.PresenceTopic(c.first.At.Prefix, c.first.name), Payload: payload, Retain: true, Urgent: true}
}

// publish ends the connection if the broker does not answer.
func (c *connection) publish(m *fleetbus.Message) error {
	ctx, cancel := context.WithTimeout(context.Background(), publishLimit)
	defer cancel()
	err := c.Publish(ctx, m)
	if errors.Is(err, fleetbus.ErrForbidden) {
		c.forbidden.Do(func() {
			c.log.Error("the broker's ACL does not let this gateway publish; `thingward generate` writes one", "topic", m.Topic)
		})
	}
	return err
}

// send publishes what nobody need hear, or what we could do nothing more about.
func (c *connection) send(m *fleetbus.Message) { _ = c.publish(m) }

func (c *connection) beat() {
	sent := time.Since(c.started)
	if c.send(c.presence(true)); c.Err() == nil {
		c.vouched.Store(int64(sent))
	}
}

// unheard is by how much a message that has just come may be older than heartbeats would
// explain. The broker sends in order, so it sent this after it had the last that it answered.
// That shows a stalled link, and also a pause of this process.
func (c *connection) unheard(arrived time.Time) time.Duration {
	return max(0, arrived.Sub(c.started)-time.Duration(c.vouched.Load())-fleetbus.Heartbeat)
}

var errReconfigured = errors.New("the configuration changed")

func (c *connection) serve(ctx context.Context) error {
	var end func()
	c.ctx, end = context.WithCancel(ctx)
	defer c.leave(end)
	err := c.announce()
	if c.obeyStoredStops(); err == nil {
		c.log.Info("on the bus", "broker", c.first.At.URL(), "things", len(c.announced))
	}
	var again <-chan time.Time
	for tick := time.Tick(fleetbus.Heartbeat); err == nil; {
		if again == nil && c.anyRefused() {
			again = time.After(announcePause)
		}
		c.beat()
		select {
		case <-ctx.Done():
			return nil
		case <-c.changed:
			err = c.announce()
		case <-again:
			again, err = nil, c.announce()
		case <-tick:
			c.confess(confessPause)
		}
	}
	return err
}

func (c *connection) anyRefused() bool {
	for _, a := range c.announced {
		if a.refused {
			return true
		}
	}
	return false
}

// obeyStoredStops keeps a caller from getting in ahead of a stop that is older than its call.
func (c *connection) obeyStoredStops() {
	defer close(c.open)
	c.mu.Lock()
	stops := slices.Clone(c.storedStops)
	c.mu.Unlock()
	for _, done := range stops {
		<-done
	}
}

// leave stops what callers have open: with the link gone, none of them could.
func (c *connection) leave(end func()) {
	end()
	defer c.confess(0)
	c.mu.Lock()
	sessions := slices.Collect(maps.Keys(c.tethers))
	c.mu.Unlock()
	for _, session := range sessions {
		c.cut(session)
	}
	if c.Err() != nil {
		c.log.Warn("lost the bus", "error", c.Err())
		return
	}
	farewell := c.presence(false)
	if c.face.Load().name != c.first.name {
		farewell.Payload = nil
	}
	c.send(farewell)
}

// announce brings the subscriptions and the retained TDs in line with the plan.
func (c *connection) announce() error {
	f := c.face.Load()
	for slug, old := range c.announced {
		if f.tds[slug] == nil {
			for _, cancel := range old.cancels {
				cancel()
			}
			delete(c.announced, slug)
			c.send(&fleetbus.Message{Topic: fleetbus.TDTopic(c.first.At.Prefix, slug), Retain: true})
		}
	}
	if f.name != c.first.name || (f.Guard == nil) != (c.first.Guard == nil) || f.Login != c.first.Login {
		return errReconfigured
	}
	var things errgroup.Group
	things.SetLimit(parallelThings)
	for slug, td := range f.tds {
		if c.announced[slug] == nil {
			c.announced[slug] = &announcement{}
		}
		if a := c.announced[slug]; a.refused || !bytes.Equal(a.td, td) {
			things.Go(func() error { return c.announceThing(a, slug, td) })
		}
	}
	err := things.Wait()
	if f.Guard == nil {
		c.mirrorEvents(f)
	}
	return err
}

// announceThing subscribes first, so that whoever finds the TD finds it served.
func (c *connection) announceThing(a *announcement, slug string, td []byte) error {
	user, ops := "+", fleetbus.Ops()
	if c.first.Guard == nil {
		user, ops = "", []wot.Op{wot.OpInvoke, wot.OpRead}
	}
	for _, op := range ops[len(a.cancels):] {
		filter := fleetbus.Route{Thing: slug, Key: "+", Op: op, User: user}.Topic(c.first.At.Prefix)
		cancel, err := c.Subscribe(c.ctx, filter, 1, func(m *fleetbus.Message) { c.admit(op, m) })
		if err != nil {
			return err
		}
		a.cancels = append(a.cancels, cancel)
	}
	err := c.publish(&fleetbus.Message{Topic: fleetbus.TDTopic(c.first.At.Prefix, slug), Payload: td, Retain: true})
	if !a.refused && errors.Is(err, wot.ErrNotSent) && !errors.Is(err, fleetbus.ErrForbidden) && c.Err() == nil {
		c.log.Error("the broker does not take this Thing's TD, so no host will find it", "thing", slug, "error", err)
	}
	a.td, a.refused = td, err != nil
	return nil
}
