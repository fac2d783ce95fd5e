package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"thingward/wot"
	"thingward/wot/chans"
	"thingward/wot/fleetbus"
)

const (
	// quiet is the pause that ends a broker's retained messages. MQTT has no marker for that.
	quiet = 150 * time.Millisecond
	// longestGathering keeps a bus that never pauses from holding up a start.
	longestGathering = 5 * time.Second
	maxDirectory     = 256 << 20 // bytes
)

// A Directory knows the TDs that are retained on the bus. A Thing stays in it while
// its gateway or the broker is away, until its TD is cleared.
type Directory struct {
	prefix string
	// Changed receives when the Things may differ from the last that were given.
	Changed chan struct{}

	mu      sync.Mutex
	entries map[string]*entry
	size    int
	dropped int
	link    *fleetbus.Link

	saving sync.Mutex
	savers sync.WaitGroup
}

type entry struct {
	data  []byte
	parse func() (*wot.Thing, error)
}

// NewDirectory returns one that holds these TDs, by slug.
func NewDirectory(prefix string, tds map[string][]byte) *Directory {
	d := &Directory{prefix: prefix, Changed: make(chan struct{}, 1), entries: map[string]*entry{}}
	for slug, data := range tds {
		d.put(slug, data)
	}
	return d
}

func (d *Directory) put(slug string, data []byte) (changed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	old, size := d.entries[slug], d.size+len(data)
	if old != nil {
		size -= len(old.data)
	}
	switch {
	case old == nil && len(data) == 0, old != nil && bytes.Equal(old.data, data):
		return false
	case len(data) == 0:
		delete(d.entries, slug)
	case size > maxDirectory || old == nil && len(d.entries) >= 2*wot.MaxThings: // Agents are among them.
		d.dropped++
		return false
	default:
		d.entries[slug] = &entry{data, sync.OnceValues(func() (*wot.Thing, error) { return parseRemote(d.prefix, slug, data) })}
	}
	d.size = size
	return true
}

// Follow keeps the directory up to date until Close. It returns once the retained TDs
// are in, or with the reason that they are not.
func (d *Directory) Follow(ctx context.Context, dial fleetbus.Dial, bus *Bus) error {
	login, gathered := bus.Listener(), make(chan error, 1)
	d.link = fleetbus.Keep(bus.At, login, func(ctx context.Context) (fleetbus.Conn, error) {
		return dial(ctx, bus.At, login, nil)
	}, func(ctx context.Context, conn fleetbus.Conn) error {
		err := gather(ctx, conn, fleetbus.TDTopic(d.prefix, "+"), func(m *fleetbus.Message) {
			if !m.TooLarge && d.put(fleetbus.Level(d.prefix, m.Topic, 0), m.Payload) {
				chans.Signal(d.Changed)
			}
		})
		select {
		case gathered <- err:
		default: // Only the first is waited for.
		}
		if err == nil {
			<-ctx.Done()
		}
		return err
	})
	if _, err := d.link.Conn(ctx, false); err != nil {
		return err
	}
	select {
	case err := <-gathered:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// gather subscribes for as long as the connection lasts, and returns when the retained
// messages have come. At QoS 0 a broker sends them without waiting for receipts.
func gather(ctx context.Context, conn fleetbus.Conn, filter string, hear func(*fleetbus.Message)) error {
	retained := make(chan struct{}, 1)
	_, err := conn.Subscribe(ctx, filter, 0, func(m *fleetbus.Message) {
		if hear(m); m.Retain {
			chans.Signal(retained)
		}
	})
	if err != nil {
		return err
	}
	// Mosquitto answers in order, so on a slow link this answer follows the last of them.
	if cancel, err := conn.Subscribe(ctx, strings.ReplaceAll(filter, "#", "+")+"/thingward__end", 0, func(*fleetbus.Message) {}); err == nil {
		cancel()
	}
	for limit := time.After(longestGathering); ; {
		select {
		case <-retained:
		case <-time.After(quiet):
			return conn.Err()
		case <-limit:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Gather returns the TDs that are retained under a filter, in the order of their topics.
func Gather(ctx context.Context, dial fleetbus.Dial, broker fleetbus.Broker, login fleetbus.Login, filter string) ([]json.RawMessage, error) {
	conn, err := dial(ctx, broker, login, nil)
	if err != nil {
		return nil, err
	}
	found := map[string][]byte{}
	err = gather(ctx, conn, filter, func(m *fleetbus.Message) {
		if len(found) <= wot.MaxThings && json.Valid(m.Payload) {
			found[m.Topic] = m.Payload
		}
	})
	conn.Close()
	var tds []json.RawMessage
	for _, topic := range slices.Sorted(maps.Keys(found)) {
		tds = append(tds, found[topic])
	}
	if err == nil && tds == nil {
		err = errors.New("no TD is retained there")
	}
	return tds, err
}

// Close stops following the bus.
func (d *Directory) Close() {
	if d.link != nil {
		d.link.Close()
	}
	d.savers.Wait()
}

func (d *Directory) snapshot() (entries map[string]*entry, dropped int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return maps.Clone(d.entries), d.dropped
}

// Things returns the devices in order, and why any TD was passed over.
func (d *Directory) Things() (things []*wot.Thing, skipped []error) {
	select {
	case <-d.Changed:
	default:
	}
	entries, dropped := d.snapshot()
	unparsed := make(chan *entry, len(entries))
	for _, e := range entries {
		unparsed <- e
	}
	close(unparsed)
	var parsers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		parsers.Go(func() {
			for e := range unparsed {
				_, _ = e.parse() // It keeps its result.
			}
		})
	}
	parsers.Wait()
	for _, slug := range slices.Sorted(maps.Keys(entries)) {
		switch thing, err := entries[slug].parse(); {
		case err == nil && len(things) < wot.MaxThings:
			things = append(things, thing)
		case err == nil:
			dropped++
		case !errors.Is(err, errNotADevice):
			skipped = append(skipped, fmt.Errorf("the TD at %q is passed over: %w", fleetbus.TDTopic(d.prefix, slug), err))
		}
	}
	if dropped > 0 {
		skipped = append(skipped, fmt.Errorf("%d TDs are passed over: the bus has more than one daemon can hold", dropped))
	}
	return things, skipped
}

// Save keeps a copy for a start at which the broker is down, or has lost its TDs. It works
// in the background, since a large fleet's would hold up a start.
func (d *Directory) Save(path string, failed func(error)) {
	d.savers.Go(func() {
		d.saving.Lock()
		defer d.saving.Unlock()
		entries, _ := d.snapshot()
		tds := make(map[string][]byte, len(entries))
		for slug, e := range entries {
			tds[slug] = e.data
		}
		if err := SaveJSON(path, tds); err != nil {
			failed(err)
		}
	})
}
