package safety

import (
	"context"

	"thingward/wot"
	"thingward/wot/chans"
)

const maxCorrelation = 256

type claimKey struct{ caller, correlation string }

// A claim is a call's hold on its correlation id while it runs.
type claim struct {
	fingerprint string
	finished    chan struct{}
	result      Result
}

// claim reserves the call's correlation id. If the id has been used, it returns what
// the first call got, waiting for that if need be.
func (k *Kernel) claim(ctx context.Context, c *call) (first Result, repeated bool) {
	if len(c.Correlation) > maxCorrelation {
		return k.refused(c, refuse(CodeInput, "a correlation id has at most %d bytes", maxCorrelation)), true
	}
	fingerprint, key := k.fingerprint(c), claimKey{c.Caller, c.Correlation}
	k.mu.Lock()
	running, stored := k.claims[key], k.ledger.Answers[c.Caller].to(c.Correlation)
	if running == nil && stored == nil {
		c.claim, k.claims[key] = claim{fingerprint: fingerprint, finished: make(chan struct{})}, c
	}
	k.mu.Unlock()

	switch {
	case running == nil && stored == nil:
		return Result{}, false
	case running != nil && running.fingerprint == fingerprint:
		first = Result{ID: running.name, Outcome: Unknown, Detail: "the first call with this correlation id has not ended"}
		if chans.Await(ctx, running.finished) {
			first = running.result
		}
	case running == nil && stored.Fingerprint == fingerprint:
		first = Result{ID: stored.Call, Outcome: stored.Outcome, Code: stored.Code, Detail: stored.Detail, Running: stored.Running}
		if stored.Output != nil {
			first.Output, _ = wot.ParseJSON(stored.Output) // We wrote it.
		}
	default:
		return k.refused(c, refuse(CodeInput, "the correlation id %q was used for another call; use a new one", c.Correlation)), true
	}
	first.Repeated = true
	return first, true
}

// fingerprint is the same for the same request, however it is spelt.
func (k *Kernel) fingerprint(c *call) string {
	target, args := c.Target, c.Args
	if t := k.Policy().targets[target]; t != nil {
		target = t.name
	}
	if c.malformed == nil {
		if args = wot.AppendJSON(nil, c.given); c.given == nil {
			args = []byte("{}")
		}
	}
	return digest([]byte(target), args, []byte(c.Hold.String()))
}

func (k *Kernel) unclaim(c *call, result Result) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.claims, claimKey{c.Caller, c.Correlation})
	c.result = result
	close(c.finished)
}
