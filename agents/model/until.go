package model

import (
	"context"
	"time"
)

type outlastsKey struct{}

// Until tells models when ctx is due to end, where that may move and so cannot be its
// deadline. They then ask a fallback rather than pause past it.
func Until(ctx context.Context, end func() time.Time) context.Context {
	return context.WithValue(ctx, outlastsKey{}, func(pause time.Duration) bool {
		return time.Until(end()) < pause || outlasts(ctx, pause)
	})
}

// outlasts reports whether ctx would end within the pause.
func outlasts(ctx context.Context, pause time.Duration) bool {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < pause {
		return true
	}
	told, ok := ctx.Value(outlastsKey{}).(func(time.Duration) bool)
	return ok && told(pause)
}
