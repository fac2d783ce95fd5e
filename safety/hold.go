package safety

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"thingward/wot/chans"
)

// hold keeps a call open for the time that it asked for, stops it, and reports.
func (k *Kernel) hold(ctx context.Context, c *call, result Result) Result {
	o, reason := c.flight.opening, holdEnded
	var finished <-chan struct{}
	if c.task != nil {
		finished = c.task.done
	}
	if result.Outcome.Done() {
		timer := time.NewTimer(time.Until(c.heldUntil))
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-o.stopping:
			result.CutShort = time.Now().Before(c.heldUntil) && !chans.Closed(finished)
		case <-c.heldRemotely.Done():
			if result.CutShort = time.Now().Before(c.heldUntil); result.CutShort {
				reason = context.Cause(c.heldRemotely).Error()
				c.tellCut(reason)
			}
		case <-finished:
			reason = "the action ended"
		case <-ctx.Done():
			reason, result.CutShort = c.Caller+" went away", true
		}
	} else {
		reason = "its outcome was " + string(result.Outcome)
	}
	held := max(0, min(c.Hold, c.Hold-time.Until(c.heldUntil)))

	k.mu.Lock()
	replaced := o.reason == "" && o.latest != c && o.lease != nil && !o.until.Equal(c.heldUntil)
	if replaced {
		c.endHold()
	} else {
		k.stopLocked(o, c.sharesHolder, reason)
	}
	reason, attempts := o.reason, slices.Clone(o.attempts)
	k.mu.Unlock()
	if replaced {
		result.Detail = "a later call took its place"
		return result
	}
	note := stoppedAfter(held, reason)
	result.Open, result.Running = false, false
	for _, s := range k.report(context.WithoutCancel(ctx), attempts) {
		if !s.Outcome.Done() {
			result.Open = true
			note = fmt.Sprintf("its stop began after %s (%s), but %s has not got through and is being retried: %s",
				seconds(held), reason, s.Target, s.Detail)
		}
	}
	if err := k.endRemoteHold(c); err != nil && !result.Open && c.grant.plan == nil { // Or ours has got through.
		result.Open, note = true, stopUnconfirmed(reason, err)
	}
	return result.noting(note)
}

func stopUnconfirmed(reason string, err error) string {
	return fmt.Sprintf("%s, but its stop is not confirmed: %v", reason, err)
}

func stoppedAfter(held time.Duration, reason string) string {
	return fmt.Sprintf("stopped after %s: %s", seconds(held), reason)
}

func (r Result) noting(note string) Result {
	r.Detail = strings.TrimPrefix(r.Detail+"; "+note, "; ")
	return r
}

// endHold notes that nobody holds the call any more, in case its term is restored.
func (c *call) endHold() {
	if c.Hold > 0 {
		c.heldUntil = time.Now()
	}
}
