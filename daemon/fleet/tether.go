package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"thingward/safety"
	"thingward/wot/fleetbus"
)

// A tether ties what one session has open to the link, and to signs of its sender's life.
// The connection's lock guards it.
type tether struct {
	// callers are the names under which the session has acted: its user's, and its roles'.
	callers map[string]bool
	lapse   *time.Timer
	// fates has, by target, that of the latest open call. Its host may ask after it has closed.
	fates map[string]*fate
}

// session tells a sender from all others. It starts with the user whom the token proved,
// so nobody can speak for another's.
func (r *request) session() string {
	if r.tethered() {
		return Via + ":" + r.User + "/" + r.Get(fleetbus.Holder)
	}
	return Via + ":" + r.User
}

func (r *request) tethered() bool { return fleetbus.ValidLevel(r.Get(fleetbus.Holder)) }

// noteOpen ties a call that is open to its sender.
func (r *request) noteOpen() {
	c, session, tethered := r.conn, r.call.Session, r.tethered()
	c.mu.Lock()
	t := c.tethers[session]
	if t == nil {
		t = &tether{callers: map[string]bool{}, fates: map[string]*fate{}, lapse: time.AfterFunc(r.silenceLimit(), func() { c.lapse(session, tethered) })}
		c.tethers[session] = t
	}
	if t.callers[r.call.Caller] = true; r.fate != nil {
		t.fates[r.fate.target] = r.fate
	}
	t.lapse.Reset(r.silenceLimit())
	c.mu.Unlock()
	if c.ctx.Err() != nil { // The link went while the call was on its way.
		c.cut(session)
	}
}

// silenceLimit is how long the sender may say nothing. thingagent has no heartbeat, and no
// connection between its requests, so any request is taken for a sign of life.
func (r *request) silenceLimit() time.Duration {
	if r.tethered() {
		return fleetbus.Abandoned
	}
	return r.conn.kernel.Policy().Timeout()
}

// noteAlive returns the callers that the sender's session has had something open as.
func (r *request) noteAlive() (callers []string) {
	r.conn.mu.Lock()
	defer r.conn.mu.Unlock()
	if t := r.conn.tethers[r.call.Session]; t != nil {
		t.lapse.Reset(r.silenceLimit())
		return slices.Collect(maps.Keys(t.callers))
	}
	return nil
}

// lapse ends what a silent session has open. Without a heartbeat silence proves less, so
// a lease then has the last word.
func (c *connection) lapse(session string, tethered bool) {
	if tethered {
		c.cut(session)
		return
	}
	var callers []string
	c.mu.Lock()
	if t := c.tethers[session]; t != nil {
		callers = slices.Collect(maps.Keys(t.callers))
	}
	c.mu.Unlock()
	for _, caller := range callers {
		c.kernel.StopUnleased(caller, session, fmt.Sprintf("%s sends no heartbeat, and made no request for %v; a lease would set another time", caller, c.kernel.Policy().Timeout()))
	}
}

// cut stops what a session has open, and withdraws what it has under way.
func (c *connection) cut(session string) {
	callers := map[string]bool{}
	c.mu.Lock()
	if t := c.tethers[session]; t != nil {
		callers = t.callers
		t.lapse.Stop()
		delete(c.tethers, session)
	}
	for _, j := range c.jobs {
		if j.session == session {
			j.withdraw()
			callers[j.caller] = true
		}
	}
	c.mu.Unlock()
	for caller := range callers {
		c.kernel.Leave(caller, session)
	}
}

// underWay returns the callers that the session has a request as. Such a call may have
// started a machine, and has no tether until its device has answered.
func (c *connection) underWay(session string) (callers []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, j := range c.jobs {
		if j.session == session {
			callers = append(callers, j.caller)
		}
	}
	return callers
}

// tendSession serves a host's word that it still wants what it has open, or no longer does.
func (r *request) tendSession(ctx context.Context) {
	c, session, held := r.conn, r.call.Session, r.Get(fleetbus.Held)
	if r.is(fleetbus.Cancel) && held == "" {
		c.cut(session)
	}
	var callers []string
	if held != "" {
		callers = c.underWay(session) // These first: a call gets its tether before its job ends.
	}
	callers = append(callers, r.noteAlive()...)
	slices.Sort(callers)
	callers = slices.Compact(callers)
	if r.is(fleetbus.Follow) && held != "" {
		r.awaitStop(callers, held)
		return
	}
	result := safety.Result{Outcome: safety.Confirmed}
	for _, caller := range callers {
		if r.is(fleetbus.Cancel) {
			for _, stop := range c.kernel.EndHold(ctx, caller, session, held) {
				if !stop.Outcome.Done() {
					result.Outcome, result.Detail = safety.Unknown, stop.Target+" has not got through and is being retried: "+stop.Detail
				}
			}
		}
		result.Open = result.Open || c.kernel.Holds(caller, session)
	}
	r.answer(result)
}
