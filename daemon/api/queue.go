package api

import (
	"sync"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/chans"
)

// What may wait for one slow client.
const (
	queueLength = 1024
	queueBytes  = 2 * wot.MaxPayload
)

type delivery struct {
	name    string
	reading safety.Reading
	size    int
}

// A queue stands between the kernel, which must not wait, and a client. When it
// is full the oldest goes, so that a client always ends on the newest value.
type queue struct {
	// ready holds a signal whenever take may have something.
	ready chan struct{}

	mu      sync.Mutex
	waiting []delivery
	bytes   int
	dropped int
}

func newQueue() *queue { return &queue{ready: make(chan struct{}, 1)} }

func (u *queue) put(name string, reading safety.Reading) {
	d := delivery{name: name, reading: reading, size: sizeOf(reading.Value)}
	u.mu.Lock()
	u.waiting, u.bytes = append(u.waiting, d), u.bytes+d.size
	for len(u.waiting) > queueLength || u.bytes > queueBytes && len(u.waiting) > 1 {
		u.shift()
		u.dropped++
	}
	u.mu.Unlock()
	chans.Signal(u.ready)
}

// take returns the oldest delivery, and how many were dropped before it.
func (u *queue) take() (d delivery, dropped int, ok bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.waiting) == 0 {
		return delivery{}, 0, false
	}
	dropped, u.dropped = u.dropped, 0
	return u.shift(), dropped, true
}

func (u *queue) shift() delivery {
	d := u.waiting[0]
	u.waiting[0] = delivery{}
	u.waiting, u.bytes = u.waiting[1:], u.bytes-d.size
	return d
}

// sizeOf estimates the memory that a value holds.
func sizeOf(value any) int {
	size := 16
	switch v := value.(type) {
	case string:
		size += len(v)
	case []byte:
		size += len(v)
	case wot.Blob:
		size += len(v.Data)
	case []any:
		for _, item := range v {
			size += sizeOf(item)
		}
	case map[string]any:
		for name, member := range v {
			size += sizeOf(name) + sizeOf(member)
		}
	}
	return size
}
