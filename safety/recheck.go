package safety

import "time"

// listenLocked has the opening's conditions judged whenever one of their readings
// changes, in the driver's goroutine, so that even a brief break is seen.
func (k *Kernel) listenLocked(o *opening) {
	for _, open := range o.calls {
		open.eachSource(func(s *source, _ time.Duration) {
			if o.listening[s] == nil {
				o.listening[s] = &listener{changed: func() { k.recheck(o) }}
				s.listenTo(o.listening[s])
			}
		})
	}
}

func (open openCall) eachSource(visit func(s *source, maxAge time.Duration)) {
	for _, c := range open.grant.conditions {
		for _, r := range c.reads {
			if r != nil {
				visit(open.regime.sources[r], c.MaxAge.Duration())
			}
		}
	}
}

// recheck stops the opening if a condition is false or stale. Otherwise it polls what
// is growing old, and arranges to look again before anything can expire.
func (k *Kernel) recheck(o *opening) {
	o.checking.Lock()
	defer o.checking.Unlock()
	k.mu.Lock()
	calls, stopped := o.calls, o.reason != ""
	k.mu.Unlock()
	if stopped {
		return
	}
	next := never
	for _, open := range calls {
		if fault := open.regime.judgeReadings(open.grant.conditions, open.args); fault != nil {
			k.stopBroken(o, open, fault)
			return
		}
		open.eachSource(func(s *source, maxAge time.Duration) { next = min(next, s.keepFresh(maxAge)) })
	}
	if o.checkTimer == nil {
		o.checkTimer = time.AfterFunc(next, func() { k.recheck(o) })
	} else {
		o.checkTimer.Reset(next)
	}
}

func (k *Kernel) stopBroken(o *opening, open openCall, fault *Fault) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stopLocked(o, nil, "a condition of "+open.grant.name+" no longer holds: "+fault.Detail)
}
