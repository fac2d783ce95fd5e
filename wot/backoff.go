package wot

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 2 * time.Second
)

// A Backoff spaces out attempts to reach a peer. The zero value is ready.
type Backoff struct{ pause time.Duration }

// Wait pauses, each time for longer, or until wake receives; wake may be nil.
// It reports false if ctx ended.
func (b *Backoff) Wait(ctx context.Context, wake <-chan struct{}) bool {
	b.pause = min(max(2*b.pause, firstPause), longestPause)
	// Jitter keeps a fleet from returning to its broker in step.
	timer := time.NewTimer(b.pause - rand.N(b.pause/4))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Reset makes the next pause short again.
func (b *Backoff) Reset() { b.pause = 0 }

// RetryAfter reads the pause that a server asks for, in milliseconds, in seconds or as a
// date. It is not positive if there is none.
func RetryAfter(header http.Header) time.Duration {
	pauseOf := func(number string, unit time.Duration) time.Duration {
		const most = 1e6 // More could overflow.
		if n, err := strconv.ParseFloat(number, 64); err == nil && n > 0 {
			return time.Duration(min(n, most) * float64(unit))
		}
		return 0
	}
	value := header.Get("Retry-After")
	if pause := cmp.Or(pauseOf(header.Get("Retry-After-Ms"), time.Millisecond), pauseOf(value, time.Second)); pause > 0 {
		return pause
	}
	date, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// By the server's clock if it shows one, as ours may still say 1970.
	if now, err := http.ParseTime(header.Get("Date")); err == nil {
		return date.Sub(now)
	}
	return time.Until(date)
}
