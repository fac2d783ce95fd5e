package fleet

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"thingward/agents"
	"thingward/safety"
	"thingward/wot"
	"thingward/wot/fleetbus"
)

const (
	// laneWidth bounds one user's requests under way, and mostRequests everyone's.
	laneWidth    = 256
	mostRequests = 4096
	// orderLimit is how long a command that wants no reply waits for the one before it.
	orderLimit = time.Second
	// confessPause is as often as the record takes an entry that names no caller.
	confessPause = time.Minute
	// defaultLife is that of a request that names none.
	defaultLife = 5 * time.Minute
)

// A lane is a share of the gateway. Stops have their own, so that none waits behind a flood.
type lane struct {
	user  string
	halts bool
}

// A request is one message from a caller.
type request struct {
	*fleetbus.Message
	fleetbus.Route
	conn *connection
	// peer is set for a Thingward caller.
	peer bool
	// heldUp is how long it may have waited on our link or in our socket.
	heldUp time.Duration
	call   safety.Call
	// roles are its token's.
	roles []string
	// fate is set for a host that may ask how its call ended.
	fate *fate
}

// admit runs on the connection's reader, and hands a message to a goroutine.
func (c *connection) admit(op wot.Op, m *fleetbus.Message) {
	prefix := c.first.At.Prefix
	r := &request{Message: m, conn: c, peer: m.Get(fleetbus.Peer) != "", heldUp: c.unheard(m.At)}
	r.Route = fleetbus.Route{Thing: fleetbus.Level(prefix, m.Topic, 0), Key: fleetbus.Level(prefix, m.Topic, 2), Op: op}
	if c.first.Guard != nil {
		r.User = m.Topic[strings.LastIndexByte(m.Topic, '/')+1:]
	}
	// A stored command is of unknown age. Only a stop is still wanted.
	if m.Retain && !r.is(fleetbus.Stop) || c.first.Guard != nil && !fleetbus.ValidUser(r.User) {
		return
	}
	l := lane{r.User, r.is(fleetbus.Stop) || r.is(fleetbus.Release) || r.is(fleetbus.Cancel)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return
	}
	if c.busy[l] >= laneWidth || c.allBusy >= mostRequests && (!l.halts || c.allBusy >= 2*mostRequests) {
		c.dropped++
		return
	}
	c.busy[l]++
	c.allBusy++
	var before, done chan struct{}
	if op != wot.OpObserve && op != wot.OpSubscribe && m.ResponseTopic == "" && !l.halts {
		// Its sender waits for no reply, so only we can keep its commands in order.
		before, done = c.lastSent[r.Thing], make(chan struct{})
		c.lastSent[r.Thing] = done
	}
	if m.Retain {
		c.storedStops = append(c.storedStops, make(chan struct{}))
		done = c.storedStops[len(c.storedStops)-1]
	}
	c.work.Go(func() {
		defer c.dismiss(l, done)
		if before != nil {
			select {
			case <-before:
			case <-time.After(orderLimit):
			}
		}
		if !l.halts {
			<-c.open
		}
		r.serve()
	})
}

func (c *connection) dismiss(l lane, done chan struct{}) {
	if done != nil {
		close(done)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.allBusy--
	if c.busy[l]--; c.busy[l] == 0 {
		delete(c.busy, l)
	}
}

// confess records how many requests were dropped, unless it last did so within the pause.
func (c *connection) confess(pause time.Duration) {
	if time.Since(c.confessed) < pause {
		return
	}
	c.mu.Lock()
	dropped := c.dropped
	c.dropped = 0
	c.mu.Unlock()
	if dropped > 0 {
		c.confessed = time.Now()
		c.kernel.Refuse(safety.Call{Via: Via}, safety.CodeRate, fmt.Sprintf("%d requests were dropped unanswered: too many were under way", dropped))
	}
}

func (r *request) is(action string) bool { return r.Op == wot.OpInvoke && r.Key == action }

func (r *request) isOwn() bool {
	return r.is(fleetbus.Stop) || r.is(fleetbus.Resume) || r.is(fleetbus.Release) || r.is(fleetbus.Keepalive)
}

func (r *request) serve() {
	f, kernel := r.conn.face.Load(), r.conn.kernel
	args, problem := r.arguments(f)
	r.call = safety.Call{Via: Via, Target: target(r.Thing, r.Key, r.Op)}
	if r.isOwn() {
		r.call.Target = r.Key
	}
	if err := r.identify(f); err != nil {
		// With no caller named, the record takes only so many of these.
		result := kernel.Refuse(r.call, safety.CodeGrant, fmt.Sprintf("the token on the topic of %.64q is refused: %v", r.User, err))
		result.Detail = unauthenticated
		r.answer(result)
		return
	}
	if !r.peer {
		r.noteAlive()
	}
	r.call.Args, r.call.NotAfter, r.call.Decided = args, r.deadline(), r.At
	ctx, cancel := context.WithDeadline(r.conn.ctx, r.call.NotAfter)
	defer cancel()
	switch {
	case problem != "":
		r.answer(kernel.Refuse(r.call, safety.CodeInput, problem))
	case r.is(fleetbus.Stop):
		r.stop()
	case r.isOwn() && !r.is(fleetbus.Release) && ctx.Err() != nil: // The kernel gives these no deadline.
		r.answer(kernel.Refuse(r.call, safety.CodeStale, "the request ran out of time on its way"))
	case (r.is(fleetbus.Follow) || r.is(fleetbus.Cancel)) && len(r.Payload) == 0 && r.tethered():
		r.tendSession(ctx)
	case r.is(fleetbus.Follow), r.is(fleetbus.Cancel):
		r.tend(ctx)
	case len(f.Agents) > 0 && r.Thing == f.chatName() && r.is(chatSend):
		r.notify(f)
	case len(f.Agents) > 0 && r.Thing == f.chatName() && !r.isOwn(), r.is(agentApprove) && f.servesAgent(r.Thing):
		r.chat(ctx, f)
	case fleetbus.Streams(r.Op):
		r.subscribe()
	case r.Op == wot.OpRead:
		r.read(ctx)
	default:
		r.invoke(ctx)
	}
}

const unauthenticated = "authentication required"

// arguments takes a write's value out of its wrapping. With no guard, that is also
// all that tells a write from a read.
func (r *request) arguments(f *face) (args []byte, problem string) {
	if r.TooLarge || len(r.Payload) > wot.MaxArguments {
		return nil, fmt.Sprintf("the arguments are larger than the limit of %d bytes", wot.MaxArguments)
	}
	if r.Op == wot.OpInvoke || len(r.Payload) == 0 && r.Op != wot.OpWrite || fleetbus.Streams(r.Op) {
		return r.Payload, ""
	}
	value, _ := wot.ParseJSON(r.Payload) // What is malformed has no value.
	members, _ := value.(object)
	value, given := members["value"]
	if r.Op == wot.OpRead && (r.User != "" || !given) {
		return r.Payload, ""
	}
	if r.Op = wot.OpWrite; !given || len(members) > 1 {
		return nil, `a write carries its value as {"value": ...}, and nothing else`
	}
	args = wot.AppendJSON(nil, value)
	if thing := f.things[r.Thing]; thing != nil && !r.peer { // thingagent knows no URI variables, and gives the bare value.
		if a := thing.Find(wot.Property, r.Key); a != nil {
			args, _ = a.JoinWrite(args, nil) // With sound JSON and no variables it cannot fail.
		}
	}
	return args, ""
}

// identify finds the kernel's caller: the token's subject or, if only that is granted
// the request, one of its roles.
func (r *request) identify(f *face) error {
	caller, roles := Anonymous, []string(nil)
	if r.User != "" || f.verifier != nil {
		if f.verifier == nil || r.User == "" {
			return errReconfigured
		}
		// A stop may have waited for us, and must not fail for a clock.
		claims, err := f.verifier.verify(r.conn.ctx, r.Get(fleetbus.Authorization), r.User, r.is(fleetbus.Stop))
		if err != nil {
			return err
		}
		caller, roles = r.User, claims.roles()
	}
	// An agent's or a rule's token is for other hosts, and the owner has none.
	policy := r.conn.kernel.Policy()
	role, known := policy.Role(caller)
	if known && role != safety.Client && role != safety.Person || strings.HasPrefix(caller, rolePrefix) || caller == agents.Terminal || caller == safety.Owner {
		caller = "bus:" + caller
	}
	if _, known := policy.Role(caller); !known && r.is(fleetbus.Stop) { // That much its own agents and rules may do.
		caller = cmp.Or(f.ownCaller(r.User), caller)
	}
	r.call.Caller, r.call.Session, r.roles = caller, r.session(), roles
	if len(roles) > 0 && !r.granted(policy, caller) {
		if i := slices.IndexFunc(roles, func(role string) bool { return r.granted(policy, rolePrefix+role) }); i >= 0 {
			r.call.Caller, r.call.Note = rolePrefix+roles[i], "for "+r.User
		}
	}
	return nil
}

// ownCaller returns the caller of this host that is a user on the bus, if one is.
func (p *Plan) ownCaller(user string) string {
	for _, caller := range p.spec.Callers {
		if p.Tokens[caller.Name] != "" && p.User(caller.Name) == user {
			return caller.Name
		}
	}
	return ""
}

// stillProved reports whether the request would be taken for the same caller's now.
func (r *request) stillProved() bool {
	again := *r
	return again.identify(r.conn.face.Load()) == nil && again.call.Caller == r.call.Caller
}

func (r *request) granted(policy *safety.Policy, caller string) bool {
	if _, known := policy.Role(caller); r.is(fleetbus.Keepalive) {
		return r.conn.kernel.Holds(caller, r.call.Session)
	} else if r.isOwn() {
		return known
	}
	view, _ := policy.ViewOf(caller, r.Thing)
	return slices.ContainsFunc(slices.Concat(view.Properties, view.Actions, view.Events), func(a safety.Access) bool {
		if r.Op == wot.OpInvoke || r.Op == wot.OpWrite {
			return busKey(a.Affordance) == r.Key && a.Call != ""
		}
		return busKey(a.Affordance) == r.Key && (a.Read || a.Watch)
	})
}

// deadline is the earliest that the request's sender could have meant.
func (r *request) deadline() time.Time {
	life := defaultLife
	if r.Expiry > 0 {
		life = time.Duration(r.Expiry) * time.Second
	}
	if within := r.Duration(fleetbus.Within); within > 0 {
		life = min(life, within)
	}
	if clock := fleetbus.ParseClock(r.Get(fleetbus.Deadline)); clock.Epoch == r.conn.epoch {
		life = min(life, clock.Elapsed-r.At.Sub(r.conn.started))
	} else if r.Delayed || clock.Epoch != "" { // There is no telling how long it took.
		life = 0
	} else {
		life -= r.heldUp
	}
	return r.At.Add(life)
}

// correlation makes a repeat of the request get the first one's outcome.
func (r *request) correlation() string {
	id := string(r.Correlation)
	if !fleetbus.ValidLevel(id) {
		id = hex.EncodeToString(r.Correlation)
	}
	if id != "" && strings.HasPrefix(r.call.Caller, rolePrefix) { // Several users share that caller.
		return r.User + "/" + id
	}
	return id
}

func (r *request) read(ctx context.Context) {
	reading, fault := r.conn.kernel.Read(ctx, r.call)
	switch {
	case fault != nil:
		r.answer(fault.Result())
	case !reading.Valid:
		r.answer(safety.Result{Outcome: safety.Failed, Detail: reading.Problem})
	default:
		result := safety.Result{Outcome: safety.Confirmed, Output: reading.Value}
		m := r.reply(result)
		date(m, reading)
		r.deliver(m, result)
	}
}
