package main

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"thingward/hil/rig"
)

const (
	// pace is the time between one contender's calls while latency is measured.
	pace = 5 * time.Millisecond
	// width is how many calls are under way while the rate is measured.
	width = 16
)

// A caller makes the call with this number, and returns once it has succeeded.
type caller func(number int64) error

// A contender is one way to make a row's call.
type contender struct {
	name string
	// servers are the processes whose CPU time and memory count.
	servers []*rig.Process
	// dial gives a caller that can run beside the others.
	dial func() caller
	// device, unless nil, must receive each call exactly once.
	device *arrivals

	callers []caller
}

// compare measures the contenders in turns, and returns their series in the same order.
func (b *bench) compare(contenders ...*contender) []*series {
	all := make([]*series, len(contenders))
	for i, c := range contenders {
		all[i] = &series{name: c.name, rounds: make([]round, b.rounds)}
		c.connect()
		b.saturate(c, after(b.warm))
		for _, server := range c.servers {
			server.ForgetUse(b)
		}
	}
	for r := range b.rounds {
		for range b.paced / pace {
			for _, i := range rand.Perm(len(contenders)) {
				start := time.Now()
				b.call(contenders[i], contenders[i].callers[0])
				took := time.Since(start)
				all[i].rounds[r].times = append(all[i].rounds[r].times, took)
				pause(pace/time.Duration(len(contenders)) - took)
			}
		}
		for _, i := range rand.Perm(len(contenders)) {
			c, round := contenders[i], &all[i].rounds[r]
			start, cpu := time.Now(), b.cpuTime(c.servers...)
			calls := b.saturate(c, after(b.flatOut))
			round.rate = float64(calls) / time.Since(start).Seconds()
			round.cpu, round.memory = (b.cpuTime(c.servers...)-cpu)/time.Duration(calls), b.memory(c.servers...)
			for _, server := range c.servers {
				round.used += server.MemoryUsed(b)
			}
		}
	}
	for _, c := range contenders {
		b.checkArrivals(c)
	}
	return all
}

// pause is finer than time.Sleep, which takes a millisecond at least.
func pause(d time.Duration) {
	if span := unix.NsecToTimespec(d.Nanoseconds()); d > 0 {
		_ = unix.Nanosleep(&span, nil) // A signal only shortens it.
	}
}

func (c *contender) connect() {
	for range width {
		c.callers = append(c.callers, c.dial())
	}
}

func (b *bench) call(c *contender, call caller) {
	number := b.calls.Add(1)
	if c.device != nil {
		c.device.expect(number)
	}
	if err := call(number); err != nil {
		b.Fatalf("%s: call %d: %v", c.name, number, err)
	}
}

func after(d time.Duration) (over func() bool) {
	end := time.Now().Add(d)
	return func() bool { return time.Now().After(end) }
}

// saturate keeps all of a contender's callers busy, and counts their calls.
func (b *bench) saturate(c *contender, over func() bool) int64 {
	var calls atomic.Int64
	var callers sync.WaitGroup
	for _, call := range c.callers {
		callers.Go(func() {
			for done := false; !done; done = over() {
				b.call(c, call)
				calls.Add(1)
			}
		})
	}
	b.wait(&callers)
	return calls.Load()
}

func (b *bench) checkArrivals(c *contender) {
	if c.device != nil {
		b.must(c.device.check())
	}
}

// sample fills each round with n times.
func (b *bench) sample(name string, n int, measure func() time.Duration) *series {
	s := &series{name: name, rounds: make([]round, b.rounds)}
	for r := range s.rounds {
		for range n {
			s.rounds[r].times = append(s.rounds[r].times, measure())
		}
	}
	return s
}

func quantile[T float64 | time.Duration](values []T, q float64) T {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}
