package safety

import (
	"context"
	"maps"
	"slices"
	"time"

	"thingward/safety/record"
	"thingward/wot/chans"
)

func (k *Kernel) checkLatchLocked(c *call) *Fault {
	switch {
	case k.closing && (c.grant.caller.role != Station || k.life.Err() != nil):
		return refuse(CodeStopped, "the daemon is shutting down")
	case c.grant.caller.role == Station:
		return nil
	case k.latch.Set:
		// The reason is left out: another caller wrote it, and a model would read it.
		return refuse(CodeStopped, "the emergency stop is set, and only a person can resume")
	case c.overtaken():
		return refuse(CodeStopped, "the emergency stop was set while the call waited")
	}
	return nil
}

// overtaken reports whether an emergency stop came after the call did. Such a call
// never runs, even if a person has resumed since.
func (c *call) overtaken() bool { return chans.Closed(c.latching) && c.grant.caller.role != Station }

// NextLatching returns a channel that the next emergency stop closes.
func (k *Kernel) NextLatching() <-chan struct{} { return *k.nextLatching.Load() }

// Pause keeps new calls waiting until proceed is called, once. Stops and a station's
// signals go on. It is for a stop button that has yet to report.
func (k *Kernel) Pause() (proceed func()) {
	count := func(change int) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.pauses += change
		k.announceLocked()
	}
	count(1)
	return func() { count(-1) }
}

func (k *Kernel) awaitProceedLocked(c *call) pause {
	if k.pauses == 0 || c.grant.caller.role == Station {
		return nil
	}
	return func(ctx context.Context) *Fault {
		ctx, cancel := context.WithDeadline(ctx, c.deadline)
		defer cancel()
		if !k.await(ctx, func() bool { return k.pauses == 0 || k.closing || c.overtaken() }) {
			return refuse(CodeStale, "a new stop button has not reported yet; try again")
		}
		return nil
	}
}

// interruptLocked ends all that callers have going on: questions, commands in flight
// and open calls. It returns the stops that this began.
func (k *Kernel) interruptLocked(reason string) map[string]*attempt {
	why, begun := refuse(CodeStopped, "it was stopped before it left: %s", reason), map[string]*attempt{}
	k.announceLocked()
	for _, withdraw := range k.waiting {
		withdraw(why)
	}
	k.remote.End(func(string, string) bool { return true })
	for f := range k.flights {
		if !f.exempt {
			f.recallLocked(why)
		}
	}
	for _, o := range k.openings {
		k.stopWithLocked(o, reason, begun)
	}
	return begun
}

// latchLocked sets the emergency stop and runs every stop step, whether or not we
// started its machine. The caller then saves the latch.
func (k *Kernel) latchLocked(e *record.Entry) []*attempt {
	e.Kind = record.Latched
	noted := k.appendStopLocked(e, k.latch.Set, 1+len(k.Policy().steps))
	k.latch = k.ledger.Latch
	return k.stopEverythingLocked(noted)
}

func (k *Kernel) stopEverythingLocked(noted bool) []*attempt {
	k.latchedAt = time.Now()
	close(*k.nextLatching.Swap(new(make(chan struct{}))))
	begun := k.interruptLocked("the emergency stop was set")
	var attempts []*attempt
	for _, o := range k.openings {
		attempts = append(attempts, o.attempts...)
	}
	for _, s := range k.Policy().steps {
		a := k.haltOnceLocked(s, begun)
		a.unnoted, attempts = !noted, append(attempts, a)
	}
	return attempts
}

// saveLatch writes the latch as it now is, so that of two writers the later is right.
func (k *Kernel) saveLatch() error {
	k.latching <- struct{}{}
	defer func() { <-k.latching }()
	k.mu.Lock()
	latch := k.latch
	k.mu.Unlock()
	err := k.log.SetLatch(latch)
	if err != nil {
		k.logger.Error("cannot save the emergency stop", "error", err)
	}
	return err
}

func (k *Kernel) serveStop(ctx context.Context, c *call) Result {
	e := c.entry(record.Latched)
	e.Detail = textMember(c.given, "reason")
	k.mu.Lock()
	attempts := k.latchLocked(&e)
	k.mu.Unlock()
	err := k.saveLatch()
	result := k.stopResult(ctx, c, attempts)
	if err != nil {
		result.Detail = "the stop is set, but may not outlast a restart: " + err.Error()
	}
	return result
}

// Pin sets the emergency stop for a wired input, and refuses every resume until
// unpin is called. Unpinning resumes nothing. It does not wait for the devices or
// the disk.
func (k *Kernel) Pin(by, reason string) (unpin func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pinned[&reason] = true
	k.latchLocked(&record.Entry{Caller: by, Target: stopTarget, Detail: reason})
	k.goLocked(func() { _ = k.saveLatch() }) // It logs its own failure.
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.pinned, &reason)
	}
}

// resume lifts the latch. The record and the latch file both have to say so first,
// and a stop that arrives meanwhile wins.
func (k *Kernel) resume(ctx context.Context, c *call) (any, *Fault) {
	select {
	case k.latching <- struct{}{}:
		defer func() { <-k.latching }()
	case <-ctx.Done():
		return nil, refuse(CodeStale, "the caller left")
	}
	intent := c.entry(record.Intent)
	intent.Args = c.encoded
	k.mu.Lock()
	fault := k.checkResumeLocked()
	if !c.Decided.IsZero() && c.Decided.Before(k.latchedAt) {
		fault = refuse(CodeStopped, "the stop was set after that; resume again if that is safe")
	}
	if fault == nil {
		fault = k.tryAppendLocked(&intent)
	}
	k.mu.Unlock()
	if fault != nil {
		return nil, fault
	}
	err := k.log.Synced(intent.Seq)
	if err == nil {
		err = k.log.SetLatch(record.Latch{})
	}

	k.mu.Lock()
	switch {
	case err != nil:
		fault = recordFault(err)
	case c.overtaken():
		fault = refuse(CodeStopped, "another stop arrived; resume again if that is safe")
	}
	if latch := k.latch; fault != nil {
		k.mu.Unlock()
		_ = k.log.SetLatch(latch) // The record still shows the stop if this fails.
		return nil, fault
	}
	resumed, outcome := c.entry(record.Resumed), c.entry(record.Outcome)
	resumed.Detail, outcome.Outcome = textMember(c.args, "reason"), string(Confirmed)
	k.appendLocked(&resumed)
	k.appendLocked(&outcome)
	k.latch = record.Latch{}
	k.mu.Unlock()
	_ = k.log.Synced(outcome.Seq) // If this is lost, a restart finds the stop still set.
	return map[string]any{"latched": false}, nil
}

func (k *Kernel) checkResumeLocked() *Fault {
	if k.closing {
		return refuse(CodeStopped, "the daemon is shutting down")
	}
	if reasons := slices.Collect(maps.Keys(k.pinned)); len(reasons) > 0 {
		return refuse(CodeStopped, "the emergency stop cannot be lifted yet: %s", *reasons[0])
	}
	return nil
}
