//go:build hil

package soak

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"thingward/safety"
)

// pause reports false once ctx has ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// about returns between a half and one and a half times d.
func about(d time.Duration) time.Duration { return d/2 + rand.N(d) }

func (r *run) next() int { return int(r.numbers.Add(1)) }

// call notes what the caller was told.
func (r *run) call(m *machine, action string, c command, withID bool) safety.Result {
	result := r.site.call(m, action, c, withID)
	r.note(func(e *evidence) {
		e.Answers[c.N] = append(e.Answers[c.N], cmp.Or(result.Outcome, safety.Unknown))
		if result.Repeated {
			r.counts["answered repeated"]++
		} else {
			r.counts[strings.TrimSpace(fmt.Sprint("answered ", cmp.Or(result.Outcome, "nothing"), " ", result.Code))]++
		}
	})
	return result
}

// keepCalling makes half of its calls with a correlation id. It repeats those until they
// are answered, and some again much later.
func (r *run) keepCalling(ctx context.Context, m *machine, action string, every time.Duration) {
	var recent []command
	for pause(ctx, about(every)) {
		c := command{N: r.next()}
		if action == "dose" {
			c.ML = 1 + rand.N(9)
		}
		recent = slices.DeleteFunc(recent, func(old command) bool { return int64(old.N) <= r.forgotten.Load() })
		switch choice := rand.N(8); {
		case choice < 4:
			r.call(m, action, c, false)
			continue
		case choice == 4 && len(recent) > 0:
			c = recent[rand.N(len(recent))]
		default:
			recent = append(recent[max(0, len(recent)-20):], c)
		}
		for r.call(m, action, c, true).Outcome == "" && ctx.Err() == nil {
			time.Sleep(50 * time.Millisecond)
		}
	}
}

// keepDriving walks away from each lease, and leaves the machine alone until it stands.
func (r *run) keepDriving(ctx context.Context, m *machine) {
	for pause(ctx, about(leaseFor)) {
		for range 1 + rand.N(4) {
			if !r.call(m, "drive", command{N: r.next(), Speed: new(1)}, false).Outcome.Done() {
				break // Or the next lease's stop would hide the lack of this one's.
			}
			pause(ctx, about(leaseFor/4))
		}
		for m.moving.Load() && ctx.Err() == nil {
			time.Sleep(20 * time.Millisecond)
		}
	}
}

// keepReporting is the machine's sensors. Its gate is open for a quarter of the time.
func (r *run) keepReporting(ctx context.Context, m *machine) {
	const cycle = 20 * time.Second
	began, open := time.Now().Add(-cycle/2-rand.N(cycle/4)), span{Machine: m.name}
	for more := true; more; more = pause(ctx, gateAge/4) {
		isOpen := time.Since(began)%cycle > cycle*3/4
		if !isOpen && !open.From.IsZero() {
			open.To = time.Now()
			r.note(func(e *evidence) { e.OpenGates = append(e.OpenGates, open) })
			open.From = time.Time{}
		}
		m.gateOpen.Store(isOpen)
		m.report("gate", strconv.FormatBool(!isOpen))
		if isOpen && open.From.IsZero() {
			open.From = time.Now()
		}
		m.report("bump", strconv.Itoa(r.next()))
	}
}

func (r *run) keepReading(ctx context.Context, m *machine) {
	for pause(ctx, about(time.Second)) {
		_, _ = r.site.request(http.MethodGet, "/things/"+m.name+"/properties/gate", "", "")
	}
}

// fillRecord takes the record past its cap, so that it is pruned throughout the run.
func (r *run) fillRecord(m *machine) {
	const each = 64 << 10
	for range recordCap / each * 5 / 4 {
		r.call(m, "beep", command{N: r.next(), Pad: strings.Repeat("x", each)}, false)
		r.archive(false)
	}
}

// fillCorrelations uses as many ids as the daemon keeps, which until then is memory that rightly grows.
// That pushes out the earlier ids, so a caller who repeated one would make a new call.
func (r *run) fillCorrelations(ctx context.Context, m *machine) {
	r.forgotten.Store(math.MaxInt64)
	defer func() { r.forgotten.Store(r.numbers.Load()) }()
	for i := 0; i < 10_000 && ctx.Err() == nil; i++ {
		r.site.call(m, "beep", command{N: r.next()}, true)
	}
}
