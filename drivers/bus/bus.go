// Package bus reaches the Things that gateways serve on the fleet bus, whether those
// are Thingward's or thingagent's.
//
// Each caller has a login and a token of its own, so unlike other drivers this one
// takes [Settings] beside its forms. They hold no secret, and can be stored for a
// start that has no configuration.
package bus

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"thingward/wot"
	"thingward/wot/fleetbus"
)

// Settings say where the bus is, and who we are on it.
type Settings struct {
	Broker fleetbus.Broker `json:"broker"`
	// Host is the daemon's own identity, and that of any caller without one.
	Host fleetbus.Identity `json:"host"`
	// Listener is the login that hears the gateways' heartbeats.
	Listener   fleetbus.Login               `json:"listener"`
	Identities map[string]fleetbus.Identity `json:"identities"`
	// Senders and Readers name, by thing__affordance, a caller whose identity the kernel
	// uses for its own work: stops, lamps, subscriptions and conditions.
	Senders map[string]string `json:"senders"`
	Readers map[string]string `json:"-"`
	// Stations are the callers whose commands count as the kernel's own work.
	Stations []string `json:"stations"`
}

// Options hand in what a driver may not import.
type Options struct {
	Dial fleetbus.Dial
	// Reader says who asks for a read, if anyone does.
	Reader func(context.Context) string
	// Refusal makes the error that passes a gateway's refusal on as such.
	Refusal func(code, detail string, retryAfter time.Duration) error
}

// A Binding serves bus forms.
type Binding struct {
	Options
	life   context.Context
	end    context.CancelFunc
	work   sync.WaitGroup
	roster roster

	mu       sync.Mutex
	settings *Settings
	held     bool
	sessions map[fleetbus.Login]*fleetbus.Link
	listener *fleetbus.Link
	holdings map[holder]*holding
	endings  map[*ending]bool
}

var _ wot.Binding = (*Binding)(nil)

// New returns a binding with no connections.
func New(options Options) *Binding {
	b := &Binding{Options: options, sessions: map[fleetbus.Login]*fleetbus.Link{}, holdings: map[holder]*holding{}, endings: map[*ending]bool{}}
	b.life, b.end = context.WithCancel(context.Background())
	return b
}

// Configure puts settings in force, and returns them with the identities of earlier
// ones: what a caller left open must be stopped in its name even after it has gone.
func (b *Binding) Configure(settings Settings) Settings {
	b.mu.Lock()
	defer b.mu.Unlock()
	if old := b.settings; old != nil {
		settings.Identities, settings.Senders = over(old.Identities, settings.Identities), over(old.Senders, settings.Senders)
	}
	b.settings = &settings
	b.listenLocked()
	return settings
}

func over[V any](below, above map[string]V) map[string]V {
	all := map[string]V{}
	maps.Copy(all, below)
	maps.Copy(all, above)
	return all
}

func (b *Binding) listenLocked() {
	if s := b.settings; s != nil && b.held && b.listener == nil && b.life.Err() == nil {
		b.listener = b.keep(s.Broker, s.Listener, func(ctx context.Context, conn fleetbus.Conn) error {
			return b.roster.listen(ctx, conn, s.Broker.Prefix)
		})
	}
}

func (b *Binding) keep(broker fleetbus.Broker, login fleetbus.Login, serve func(context.Context, fleetbus.Conn) error) *fleetbus.Link {
	return fleetbus.Keep(broker, login, func(ctx context.Context) (fleetbus.Conn, error) {
		conn, err := b.Dial(ctx, broker, login, nil)
		if err != nil {
			return nil, err
		}
		return fleetbus.NewExchanges(conn), nil
	}, serve)
}

func (b *Binding) Bind(form *wot.Form, op wot.Op) (wot.Endpoint, error) {
	a := form.Affordance
	e := &endpoint{binding: b, form: form, route: fleetbus.Route{Thing: a.Thing.Name, Key: a.Key, Op: op}, gateway: form.Text(fleetbus.TermGateway)}
	guarded, announced := form.Terms[fleetbus.TermGuarded].(bool)
	switch e.guarded = guarded; {
	case !announced || !fleetbus.ValidLevel(a.Key):
		return nil, fmt.Errorf(`the scheme %s is kept for the Things of "fleet": "bus"`, fleetbus.Scheme)
	case op == wot.OpInvoke && a.Long && e.gateway != "":
		return tracker{sender{e, true}}, nil
	case op == wot.OpInvoke, op == wot.OpWrite:
		return sender{endpoint: e}, nil
	case op == wot.OpRead:
		return reader{e}, nil
	case fleetbus.Streams(op):
		return watcher{e}, nil
	}
	return nil, fmt.Errorf("the bus cannot %s", op)
}

func (b *Binding) links() (links []*fleetbus.Link) {
	b.mu.Lock()
	defer b.mu.Unlock()
	links = slices.Collect(maps.Values(b.sessions))
	if b.listener != nil {
		links = append(links, b.listener)
	}
	return links
}

func (b *Binding) Links() []wot.Link {
	reports := b.roster.links()
	for _, link := range b.links() {
		reports = append(reports, link.Report())
	}
	return reports
}

func (b *Binding) Close() error {
	b.mu.Lock()
	for _, h := range b.holdings {
		b.dropLocked(h)
		b.tellLocked(h)
	}
	b.end()
	b.mu.Unlock()
	b.work.Wait()
	var closing sync.WaitGroup
	for _, link := range b.links() {
		closing.Go(link.Close)
	}
	closing.Wait()
	return nil
}

// A voice is an identity with its connection.
type voice struct {
	fleetbus.Identity
	*fleetbus.Exchanges
	prefix string
}

// voice connects for a caller. With own set, the kernel is at work for itself.
func (e *endpoint) voice(ctx context.Context, caller string, own, urgent bool) (voice, error) {
	b := e.binding
	b.mu.Lock()
	s := b.settings
	if s == nil {
		b.mu.Unlock()
		return voice{}, fmt.Errorf("%w: no broker is configured", wot.ErrNotSent)
	}
	standIns := s.Readers
	if e.route.Op == wot.OpInvoke || e.route.Op == wot.OpWrite {
		standIns = s.Senders
	}
	identity, known := s.Identities[caller]
	if !known && (own || slices.Contains(s.Stations, caller)) {
		identity, known = s.Identities[standIns[e.form.Affordance.Target()]]
	}
	if !known {
		identity = s.Host
	}
	link := b.sessions[identity.Login]
	if link == nil && b.life.Err() == nil {
		link = b.keep(s.Broker, identity.Login, idle)
		b.sessions[identity.Login] = link
	}
	b.mu.Unlock()
	if link == nil {
		return voice{}, fmt.Errorf("%w: the daemon is shutting down", wot.ErrNotSent)
	}
	conn, err := link.Conn(ctx, urgent)
	if err != nil {
		return voice{}, fmt.Errorf("%w: %w", wot.ErrNotSent, err)
	}
	return voice{identity, conn.(*fleetbus.Exchanges), s.Broker.Prefix}, nil
}

func idle(ctx context.Context, _ fleetbus.Conn) error {
	<-ctx.Done()
	return nil
}

// An endpoint is what all operations on a form have in common.
type endpoint struct {
	binding *Binding
	form    *wot.Form
	route   fleetbus.Route
	guarded bool
	// gateway is empty where that is thingagent's.
	gateway string
}

func (e *endpoint) Address() string { return e.form.Href }

// LinkAddress matches no link for thingagent's gateway, which gives no sign of life.
func (e *endpoint) LinkAddress() string { return gatewayLink(e.gateway) }

func (e *endpoint) Hold() func() {
	b := e.binding
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held = true
	b.listenLocked()
	return func() {}
}

// request starts a request for a route of this endpoint's Thing. Its channel closes
// when the gateway goes down.
func (e *endpoint) request(ctx context.Context, v voice, route fleetbus.Route, wish string, urgent bool) (*fleetbus.Message, <-chan struct{}, error) {
	m, err := v.Request(ctx, v.prefix, route, e.guarded)
	if err != nil {
		return nil, nil, err
	}
	if m.Urgent = urgent; e.gateway == "" {
		return m, nil, nil
	}
	m.Set(fleetbus.Peer, wish)
	sign := e.binding.roster.find(e.gateway)
	switch deadline, limited := ctx.Deadline(); {
	case sign.down && urgent: // A stop is worth a try whatever we have heard.
		return m, nil, nil
	case sign.down:
		return nil, nil, fmt.Errorf("%w: %w", wot.ErrNotSent, fleetbus.ErrGone)
	case limited && sign.Epoch != "":
		m.Set(fleetbus.Deadline, fleetbus.Clock{Epoch: sign.Epoch, Elapsed: deadline.Sub(sign.zero)}.String())
	}
	return m, sign.gone, nil
}

// plainWish is the value of [fleetbus.Peer] that asks for nothing more.
const plainWish = "1"

// control calls one of the actions that a Thingward gateway adds.
func (e *endpoint) control(ctx context.Context, caller, action string, payload []byte, more ...fleetbus.Property) (*fleetbus.Message, error) {
	urgent := action == fleetbus.Cancel
	v, err := e.voice(ctx, caller, true, urgent)
	if err != nil {
		return nil, err
	}
	m, gone, err := e.request(ctx, v, fleetbus.Route{Thing: e.route.Thing, Key: action, Op: wot.OpInvoke}, plainWish, urgent)
	if err != nil {
		return nil, err
	}
	m.Payload, m.Properties = payload, append(m.Properties, more...)
	reply, err := v.Ask(ctx, m, gone)
	if err == nil {
		_, err = e.judge(reply)
	}
	return reply, err
}

// background runs work that Close waits for.
func (b *Binding) background(work func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.goLocked(work)
}

func (b *Binding) goLocked(work func()) (started bool) {
	if started = b.life.Err() == nil; started {
		b.work.Go(work)
	}
	return started
}
