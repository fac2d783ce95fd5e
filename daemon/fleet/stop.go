package fleet

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/fleetbus"
)

// A stopMemory holds, by topic, the id of the last stop that was obeyed. A fleet's
// stop stays retained, and must not undo a later resume at each reconnection.
type stopMemory struct {
	path string
	mu   sync.Mutex
	ids  map[string]string
}

func newStopMemory(state string) *stopMemory {
	m := &stopMemory{path: filepath.Join(state, "bus", "stops.json")}
	if !LoadJSON(m.path, &m.ids) || m.ids == nil { // Forgetting only stops again.
		m.ids = map[string]string{}
	}
	return m
}

func (r *request) stop() {
	memory, id := r.conn.stops, hex.EncodeToString(r.Correlation)
	if r.Retain {
		memory.mu.Lock()
		last, known := memory.ids[r.Message.Topic]
		memory.mu.Unlock()
		if known && last == id {
			return
		}
	}
	r.call.NotAfter = time.Time{}
	result := r.conn.kernel.Call(r.conn.ctx, r.call)
	if r.answer(result); result.Outcome.Done() && (r.Retain || r.Get(fleetbus.Peer) == staysRetained) {
		memory.mu.Lock()
		memory.ids[r.Message.Topic] = id
		err := SaveJSON(memory.path, memory.ids)
		if memory.mu.Unlock(); err != nil {
			r.conn.log.Warn("cannot note the fleet's stop, so a restart will obey it again", "error", err)
		}
	}
}

// staysRetained is the value of [fleetbus.Peer] on a fleet's stop.
const staysRetained = "retained"

// A Report is one gateway's answer to a fleet's stop or resume.
type Report struct {
	// Gateway is the name of one of its Things.
	Gateway   string              `json:"gateway"`
	Confirmed bool                `json:"confirmed"`
	Stops     []safety.StopStatus `json:"stops,omitempty"`
	Problem   string              `json:"problem,omitempty"`
}

// ordererOf returns a caller's identity or, with none named, the first that this
// process has the secrets for.
func (b *Bus) ordererOf(caller string) (fleetbus.Identity, error) {
	identities := b.Identities()
	if identity, known := identities[caller]; known {
		return identity, nil
	} else if caller != "" {
		return identity, fmt.Errorf(`%s has no entry in "logins" or "token_env"`, caller)
	}
	for _, name := range slices.Sorted(maps.Keys(identities)) {
		if i := identities[name]; i.Token != "" && isSet(i.Token) && isSet(i.Login.Password) {
			return i, nil
		}
	}
	return b.Host(), nil
}

// Order sends [fleetbus.Stop] or [fleetbus.Resume] to every gateway on the bus, and
// reports each answer as it comes, one at a time. A stop stays with the broker for
// a gateway that is away.
func (b *Bus) Order(ctx context.Context, dial fleetbus.Dial, action, caller string, args []byte, report func(Report)) error {
	identity, err := b.ordererOf(caller)
	if err != nil {
		return err
	}
	if b.Broker == "" {
		return errors.New(`the configuration names no "broker"`)
	}
	conn, err := dial(ctx, b.At, identity.Login, nil)
	if err != nil {
		return fmt.Errorf("cannot reach %s: %w", b.At.URL(), err)
	}
	defer conn.Close()
	o := &order{Exchanges: fleetbus.NewExchanges(conn), prefix: b.At.Prefix, identity: identity, action: action, args: args, seen: map[string]bool{}}
	var reporting sync.Mutex
	o.report = func(r Report) {
		reporting.Lock()
		defer reporting.Unlock()
		report(r)
	}
	// Each gateway is told as soon as it is heard of.
	err = gather(ctx, conn, fleetbus.PresenceTopic(o.prefix, "+"), func(m *fleetbus.Message) { o.tell(ctx, m) })
	if err == nil && action == fleetbus.Stop {
		o.awaitAnswers() // The TDs are large, and answers would queue behind them.
		err = gather(ctx, conn, fleetbus.TDTopic(o.prefix, "+"), o.noteForeign)
	}
	o.mu.Lock()
	o.over = true
	o.mu.Unlock()
	if o.work.Wait(); err == nil && len(o.seen) == 0 {
		err = errors.New("there is no gateway on the bus")
	}
	return err
}

type order struct {
	*fleetbus.Exchanges
	prefix, action string
	identity       fleetbus.Identity
	args           []byte
	report         func(Report)
	work           sync.WaitGroup

	mu   sync.Mutex
	seen map[string]bool
	over bool
	// answered holds a channel for each piece of work, which closes it.
	answered []chan struct{}
}

// once runs work in the background, the first time that it is given a name.
func (o *order) once(name string, work func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.over && !o.seen[name] {
		o.seen[name] = true
		done := make(chan struct{})
		o.answered = append(o.answered, done)
		o.work.Go(func() {
			defer close(done)
			work()
		})
	}
}

func (o *order) awaitAnswers() {
	o.mu.Lock()
	answered := o.answered
	o.mu.Unlock()
	for _, done := range answered {
		<-done
	}
}

func (o *order) tell(ctx context.Context, m *fleetbus.Message) {
	var presence fleetbus.Presence
	if gateway := fleetbus.Level(o.prefix, m.Topic, 0); json.Unmarshal(m.Payload, &presence) == nil {
		o.once(gateway, func() { o.report(o.send(ctx, gateway, presence)) })
	}
}

// answerLimit is how long a gateway has to confirm.
const answerLimit = 10 * time.Second

func (o *order) send(ctx context.Context, gateway string, presence fleetbus.Presence) Report {
	report := Report{Gateway: gateway}
	limited, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	m, err := o.identity.Request(limited, o.prefix, fleetbus.Route{Thing: gateway, Key: o.action, Op: wot.OpInvoke}, presence.Guarded)
	if err != nil {
		report.Problem = err.Error()
		return report
	}
	if m.Payload = o.args; o.action == fleetbus.Stop {
		if m.Retain, m.Expiry = true, 0; len(m.Payload) == 0 {
			m.Payload = []byte("{}") // A broker retains nothing that is empty.
		}
		m.Set(fleetbus.Peer, staysRetained)
	}
	answer, forget, err := o.Send(limited, m)
	for backoff := (wot.Backoff{}); errors.Is(err, fleetbus.ErrOverLimit) && backoff.Wait(limited, nil); {
		answer, forget, err = o.Send(limited, m)
	}
	if err != nil {
		report.Problem = err.Error()
		return report
	}
	defer forget()
	var reply *fleetbus.Message
	if err = fleetbus.ErrGone; presence.Up {
		reply, err = o.Await(limited, answer, nil)
	}
	if err != nil {
		if report.Problem = err.Error(); m.Retain {
			report.Problem += "; the broker keeps the stop for it"
		}
		return report
	}
	var output struct{ Stops []safety.StopStatus }
	_ = json.Unmarshal(reply.Payload, &output) // A refusal has none.
	report.Confirmed, report.Stops, report.Problem = reply.Get(fleetbus.Outcome) == string(safety.Confirmed), output.Stops, reply.Get(fleetbus.Detail)
	return report
}

// noteForeign reports the Things that no stop reaches: thingagent's, and those whose
// gateway has not been heard of.
func (o *order) noteForeign(m *fleetbus.Message) {
	slug := fleetbus.Level(o.prefix, m.Topic, 0)
	var td struct {
		Actions map[string]struct{ Forms []object }
	}
	if json.Unmarshal(m.Payload, &td) != nil {
		return
	}
	for _, action := range td.Actions {
		for _, form := range action.Forms {
			gateway, _ := form[fleetbus.TermGateway].(string)
			name := cmp.Or(gateway, slug)
			o.once(name, func() {
				o.report(Report{Gateway: name, Problem: "it is not known to be a Thingward gateway, and only those have a stop"})
			})
		}
	}
}
