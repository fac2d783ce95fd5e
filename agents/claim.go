package agents

import (
	"cmp"
	"context"

	"thingward/agents/model"
)

// spendOnModel makes one request, which can use at most most, within the budgets. It
// charges the runs above; what the run itself used is for the caller to count.
//
// A request that is under way has a claim on those budgets. Another waits while the
// claims could use up the rest, so members that work at once pass a budget by one
// reply between them, as one agent would.
func (r *run) spendOnModel(ctx context.Context, most model.Bound, request func() model.Usage) error {
	for {
		settled, err := r.claim(most)
		if err = cmp.Or(context.Cause(ctx), err); err != nil {
			r.settleClaim(model.Usage{})
			return err
		} else if settled == nil {
			r.settleClaim(request())
			return nil
		}
		select {
		case <-settled:
		case <-ctx.Done():
		}
	}
}

// claim either makes the run's claim, or returns a channel that is closed once
// another has been settled, or says why there is no room whatever the others use.
func (r *run) claim(most model.Bound) (settled <-chan struct{}, err error) {
	root := r.root()
	root.spending.Lock()
	defer root.spending.Unlock()
	if err := r.mayThink(); err != nil {
		return nil, err
	}
	for above := r.parent; above != nil; above = above.parent {
		var claimed model.Bound
		for _, other := range above.claims {
			claimed = claimed.Plus(other)
		}
		if len(above.claims) > 0 && above.exhausted(claimed) != nil {
			if root.claimSettled == nil {
				root.claimSettled = make(chan struct{})
			}
			return root.claimSettled, nil
		}
	}
	for above := r.parent; above != nil; above = above.parent {
		if above.claims == nil {
			above.claims = map[*run]model.Bound{}
		}
		above.claims[r] = most
	}
	return nil, nil
}

// settleClaim puts what the run has used in place of its claim, if it has one.
func (r *run) settleClaim(used model.Usage) {
	root := r.root()
	root.spending.Lock()
	defer root.spending.Unlock()
	for above := r.parent; above != nil; above = above.parent {
		above.charge(used, 0)
		delete(above.claims, r)
	}
	if root.claimSettled != nil {
		close(root.claimSettled)
		root.claimSettled = nil
	}
}
