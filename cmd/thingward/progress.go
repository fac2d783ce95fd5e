package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// quietTime is how long a command may be silent before it shows progress.
const quietTime = 2 * time.Second

// A progress is a line on a terminal, which gives way to all other output. The nil
// progress shows nothing.
type progress struct {
	terminal io.Writer

	mu sync.Mutex
	// doing is what takes the time, or "" while the command waits for a person or for news.
	doing string
	// share is how far that is, or negative if that is not known.
	share float64
	// since is when it began, and spoke when other output last ended.
	since, spoke time.Time
	// writers counts the writes under way, which last as long as a pager has the screen.
	writers int
	midLine bool
	shown   string
}

// showProgress counts a command's seconds, if standard error is a terminal.
func (a *app) showProgress(doing string) (end func()) {
	if !a.onTerminal {
		return func() {}
	}
	p := &progress{terminal: a.err, doing: doing, share: -1, since: time.Now(), spoke: time.Now()}
	a.progress, a.out, a.err = p, clearing{p, a.out}, clearing{p, a.err}
	finished := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for ticks := time.Tick(quietTime / 4); ; {
			select {
			case <-finished:
				return
			case <-ticks:
				p.draw()
			}
		}
	})
	return func() {
		close(finished)
		drawing.Wait()
		p.during("")
	}
}

// during names a stage of the work, until end. With "", nothing is shown meanwhile.
func (p *progress) during(doing string) (end func()) {
	if p == nil {
		return func() {}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.doing
	p.doing, p.share, p.since = doing, -1, time.Now()
	p.showLocked("")
	return func() { p.during(before) }
}

// watchReading returns a function to tell how much of the record has been read. It fails
// once ctx has ended, so that Ctrl-C ends a long command.
func (p *progress) watchReading(ctx context.Context) (tell func(share float64) error) {
	return func(share float64) error {
		if p != nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.doing, p.share = "Reading the record", share
		}
		return ctx.Err()
	}
}

func (p *progress) draw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.doing == "" || p.writers > 0 || p.midLine || time.Since(p.spoke) < quietTime:
	case p.share >= 0:
		p.showLocked(fmt.Sprintf("%s: %d%%", p.doing, int(100*p.share)))
	case time.Since(p.since) >= quietTime:
		p.showLocked(fmt.Sprintf("%s: %d s", p.doing, time.Since(p.since)/time.Second))
	}
}

func (p *progress) showLocked(text string) {
	if text != p.shown {
		p.shown = text
		fmt.Fprint(p.terminal, "\r\x1b[K", text)
	}
}

// clearing takes the progress away before it writes.
type clearing struct {
	*progress
	to io.Writer
}

func (c clearing) Write(data []byte) (int, error) {
	if len(data) == 0 {
		return 0, nil
	}
	c.mu.Lock()
	c.showLocked("")
	c.writers++
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.writers--
		c.spoke, c.midLine = time.Now(), data[len(data)-1] != '\n'
	}()
	return c.to.Write(data)
}

func isTerminal(stream any) bool {
	if wrapped, is := stream.(clearing); is {
		stream = wrapped.to
	}
	file, isFile := stream.(*os.File)
	if !isFile {
		return false
	}
	raw, err := file.SyscallConn() // Fd would change a pipe's mode.
	if err == nil {
		_ = raw.Control(func(fd uintptr) { _, err = unix.IoctlGetTermios(int(fd), unix.TCGETS) })
	}
	return err == nil
}
