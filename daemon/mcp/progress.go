package mcp

import (
	"context"
	"sync/atomic"
	"time"

	"thingward/wot/chans"
)

// Progress is sent this often, so that a client's timeout does not end a long wait.
const (
	progressEvery = time.Second
	progressGap   = 100 * time.Millisecond // between two pieces of news
)

// progress tells a client that its request is still being served.
type progress struct {
	message atomic.Pointer[string]
	news    chan struct{}
	stop    func()
}

// reportProgress sends notifications until stop is called, and none after it.
func (r *request) reportProgress(message string) *progress {
	p := &progress{news: make(chan struct{}, 1)}
	p.message.Store(&message)
	ctx, cancel := context.WithCancel(r.ctx)
	done := make(chan struct{})
	p.stop = func() { cancel(); <-done }
	go func() {
		defer close(done)
		for count := 1.0; ; count++ {
			select {
			case <-ctx.Done():
			case <-p.news:
			case <-time.After(progressEvery - progressGap):
			}
			if ctx.Err() != nil { // Even with news: a cancelled request gets no further message.
				return
			}
			params := encode(object{"progress": count, "message": *p.message.Load()})
			r.notify(notification("notifications/progress", with(params, `"progressToken"`, r.progressToken)))
			chans.Sleep(ctx, progressGap)
		}
	}()
	return p
}

// say changes the message. It never waits for the client.
func (p *progress) say(message string) {
	p.message.Store(&message)
	chans.Signal(p.news)
}
