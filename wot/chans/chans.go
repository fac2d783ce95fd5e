// Package chans has the small waits on channels that every layer needs.
package chans

import (
	"context"
	"time"
)

// Await reports true once done is closed or gives a value, or false once ctx ends.
// If both have happened, it may report either.
func Await(ctx context.Context, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

// Sleep reports false if ctx ends first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

// Closed reports whether a channel that is never sent to has been closed.
func Closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// Signal leaves a signal in a buffered channel, unless one waits there already.
func Signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
