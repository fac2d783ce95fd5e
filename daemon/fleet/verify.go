package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"thingward/wot"
	"thingward/wot/fleetbus"
)

// VerifyBroker has each login send, with no token, every request in the name of the
// next. It fails unless the broker turns them all down.
func (p *Plan) VerifyBroker(ctx context.Context, dial fleetbus.Dial) error {
	logins := p.usableLogins()
	if len(logins) == 0 {
		return errors.New("verify_broker: no login has its password set")
	}
	if err := p.verifyLogins(ctx, dial, logins, math.MaxInt); err != nil {
		return fmt.Errorf("verify_broker: %w", err)
	}
	return nil
}

// verifyLogins tries the requests of at most that many Things.
func (p *Plan) verifyLogins(ctx context.Context, dial fleetbus.Dial, logins []fleetbus.Login, most int) error {
	things := slices.AppendSeq(p.served(), maps.Values(p.remote))
	things = things[:min(len(things), most)]
	probes, ctx := errgroup.WithContext(ctx)
	for i, login := range logins {
		victim := "verify-" + rand.Text()
		rest := slices.Concat(logins[i+1:], logins[:i])
		if next := slices.IndexFunc(rest, func(l fleetbus.Login) bool { return l.User != login.User }); next >= 0 {
			victim = rest[next].User
		}
		probes.Go(func() error { return p.impersonate(ctx, dial, login, victim, things) })
	}
	return probes.Wait()
}

func (p *Plan) impersonate(ctx context.Context, dial fleetbus.Dial, login fleetbus.Login, victim string, things []*wot.Thing) error {
	conn, err := dial(ctx, p.At, login, nil)
	if err != nil {
		return fmt.Errorf("cannot connect to %s as %q: %w", p.At.URL(), login.User, err)
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, thing := range things {
		for a := range thing.Affordances() {
			for _, op := range slices.DeleteFunc(fleetbus.Ops(), func(op wot.Op) bool { return !offers(a, op) }) {
				topic := fleetbus.Route{Thing: thing.Name, Key: busKey(a), Op: op, User: victim}.Topic(p.At.Prefix)
				if err := conn.Publish(ctx, &fleetbus.Message{Topic: topic, Expiry: 1}); errors.Is(err, fleetbus.ErrOverLimit) || conn.Err() != nil || ctx.Err() != nil {
					return fmt.Errorf("the broker gave no verdict on %s: %w", topic, cmp.Or(err, conn.Err(), ctx.Err()))
				} else if !errors.Is(err, fleetbus.ErrForbidden) {
					return fmt.Errorf("the broker lets %q publish on %s, in another's name; `thingward generate` writes an ACL that does not", login.User, topic)
				}
			}
		}
	}
	return nil
}
