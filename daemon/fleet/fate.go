package fleet

import (
	"context"
	"sync/atomic"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/chans"
	"thingward/wot/fleetbus"
)

// A fate shows a host whether its call was cut short here, so that it does not go on as
// if the machine ran.
type fate struct {
	target   string
	latching <-chan struct{}
	cutShort atomic.Pointer[string]
}

// watchFate comes before the call.
func (r *request) watchFate() {
	kind := wot.Action
	if r.Op == wot.OpWrite {
		kind = wot.Property
	}
	if thing := r.conn.face.Load().things[r.Thing]; thing != nil {
		if a := thing.Find(kind, r.Key); a != nil {
			f := &fate{target: a.Target(), latching: r.conn.kernel.NextLatching()}
			r.fate, r.call.CutShort = f, func(reason string) { f.cutShort.Store(&reason) }
		}
	}
}

func (c *connection) fateOf(session, target string) *fate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.tethers[session]; t != nil {
		return t.fates[target]
	}
	return nil
}

// awaitStop answers when a session's open call is stopped, or else after a moment.
func (r *request) awaitStop(callers []string, target string) {
	c := r.conn
	moment, cancel := context.WithTimeout(c.ctx, followWait)
	defer cancel()
	why := c.kernel.AwaitStop(moment, callers, target)
	reply := r.reply(safety.Result{Outcome: safety.Confirmed})
	if f := c.fateOf(r.call.Session, target); why != "" {
		cut := f == nil || chans.Closed(f.latching) // It has none once the link or its host has gone.
		if f != nil && f.cutShort.Load() != nil {
			cut, why = true, *f.cutShort.Load()
		}
		if reply.Set(fleetbus.Ended, why); cut {
			reply.Set(fleetbus.Cut, "1")
		}
	}
	c.send(reply)
}
