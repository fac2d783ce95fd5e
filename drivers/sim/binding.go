// Package sim stands in for devices. It gives any Thing a twin that keeps
// state, made from the TD alone, and lets tests steer that twin. It serves
// local:// forms and, when the daemon simulates, forms of every scheme.
//
// It uses no socket and no goroutine of its own, so it runs in testing/synctest.
package sim

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"thingward/wot"
)

var errClosed = errors.New("the simulator is closed")

// A Binding holds the twins. They are kept by their Thing's name, so their
// state outlasts a reload.
type Binding struct {
	mu      sync.Mutex
	twins   map[string]*Twin
	drivers map[string]wot.Binding
	closed  bool
	// forgetful twins keep no receipts.
	forgetful bool
}

var _ wot.Binding = (*Binding)(nil)

// New returns a binding that has no twins yet.
func New() *Binding { return &Binding{twins: map[string]*Twin{}} }

// NewForgetful is New for twins that nobody will ask what they have [Twin.Received].
func NewForgetful() *Binding { return &Binding{twins: map[string]*Twin{}, forgetful: true} }

// Imitate makes endpoints take their Address, whether they are long, and which
// arguments fit the wire from the real drivers, given by scheme, so that a call is
// judged as it would be in earnest. Only the drivers' Bind and Prepare are called,
// which open nothing. Call it before the first Bind.
func (b *Binding) Imitate(drivers map[string]wot.Binding) { b.drivers = drivers }

// Twin returns the twin of the Thing with this name. The Thing need not be
// loaded yet, so a test can set the scene first.
func (b *Binding) Twin(thing string) *Twin {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.twins[thing] == nil {
		b.twins[thing] = newTwin(thing, b.closed)
		b.twins[thing].forgetful = b.forgetful
	}
	return b.twins[thing]
}

// Bind changes no state, since the configuration may yet be rejected.
func (b *Binding) Bind(form *wot.Form, op wot.Op) (wot.Endpoint, error) {
	e := &endpoint{twin: b.Twin(form.Affordance.Thing.Name), form: form, address: plainAddress(form, op)}
	original := b.original(form, op)
	if original != nil {
		e.address = original.Address()
	}
	e.sample = sync.OnceValue(func() any { return startValue(form.Affordance) })
	switch op {
	case wot.OpRead:
		return reader{e}, nil
	case wot.OpObserve, wot.OpSubscribe:
		return watcher{e}, nil
	case wot.OpWrite, wot.OpInvoke:
		s := sender{endpoint: e, op: op, words: words(form.Affordance.Name)}
		s.wire, _ = original.(wot.Sender)
		// A driver may know that an action is long when the TD does not say.
		follower, tracks := original.(wot.Tracker)
		if s.long = form.Affordance.Long || tracks && follower.Long(); s.long {
			return tracker{s}, nil
		}
		return s, nil
	}
	return nil, fmt.Errorf("a twin cannot serve %s", op)
}

// Links has one entry for each twin that is in use.
func (b *Binding) Links() []wot.Link {
	b.mu.Lock()
	defer b.mu.Unlock()
	var links []wot.Link
	for _, twin := range b.twins {
		if link, held := twin.link(); held {
			links = append(links, link)
		}
	}
	slices.SortFunc(links, func(a, b wot.Link) int { return strings.Compare(a.Address, b.Address) })
	return links
}

// Close cuts every link for good, and abandons long actions.
func (b *Binding) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	for _, twin := range b.twins {
		twin.close()
	}
	return nil
}
