package http

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"thingward/wot"
)

const eventStream = "text/event-stream"

// A watcher follows server-sent events or a long poll. TCP keep-alive tells it
// of a peer that has died silently.
type watcher struct{ *endpoint }

func (w watcher) Watch(ctx context.Context, sink wot.Sink) error {
	req, err := w.compose(nil, nil, false)
	if err != nil {
		return err
	}
	req.lasting, req.harmless = true, req.method == http.MethodGet
	p := poll{watcher: w, sink: sink, up: sync.OnceFunc(sink.Up)}
	if w.form.Subprotocol != "sse" {
		req.onHold = func() {
			p.held = true
			p.up()
		}
	}
	for {
		res, err := w.open(ctx, req)
		if err != nil {
			return err
		}
		if res.StatusCode == http.StatusOK && strings.HasPrefix(strings.ToLower(res.Header.Get("Content-Type")), eventStream) {
			p.up()
			return w.stream(res, sink)
		}
		if w.form.Subprotocol == "sse" && res.StatusCode/100 == 2 {
			res.finish(false)
			return errors.New("the device answered with something other than " + eventStream)
		}
		if err := p.take(ctx, res.collect()); err != nil {
			return err
		}
	}
}

// A poll is the state of a long poll. The device may instead be a plain resource, which
// repeats its last event to anyone who asks, and now and then is slow to.
type poll struct {
	watcher
	sink wot.Sink
	up   func()
	// held is set if the device has kept the current request waiting.
	held bool
	// waits is set once it has kept any waiting.
	waits    bool
	previous *answer
	// echoes goes up with each repeat that comes at once, and down with each wait.
	echoes int
	pause  wot.Backoff
}

// A repeat that was held is news only below suspectEchoes. So a plain resource must be
// slow several times in a row to pass for a long poll.
const suspectEchoes, mostEchoes = 2, 5

func (p *poll) take(ctx context.Context, got answer) error {
	nothing := got.status == http.StatusNoContent || got.status == http.StatusNotModified ||
		got.status == http.StatusRequestTimeout
	if err := p.verdict(got); err != nil && (!nothing || p.form.Subprotocol == "sse") {
		return err
	}
	if got.broken != nil {
		return got.broken
	}
	p.up()
	held, repeats := p.held, !nothing && p.previous != nil && bytes.Equal(got.body, p.previous.body)
	p.held, p.waits = false, p.waits || held
	if !nothing {
		message := p.message(got)
		old := repeats && (!held || p.echoes >= suspectEchoes) || p.previous == nil && !p.waits
		message.Replayed = message.Replayed || old && p.form.Affordance.Kind == wot.Event
		p.sink.Deliver(message)
		p.previous = &got
	} else if got.status == http.StatusNoContent && p.waits {
		p.previous = nil // The device has no last event to repeat.
	}
	if held {
		p.echoes = max(p.echoes-1, 0)
		p.pause.Reset()
	} else if repeats || nothing {
		p.pause.Wait(ctx, nil)
	}
	if repeats && !held {
		p.echoes = min(p.echoes+1, mostEchoes)
	}
	return ctx.Err()
}

// stream delivers server-sent events. It sends no Last-Event-ID, so what
// happened while we were away does not come back as news.
func (w watcher) stream(res *response, sink wot.Sink) error {
	defer res.finish(false)
	affordance, resource := w.form.Affordance, path.Base(w.address)
	err := readEvents(res.Body, func(name string, data []byte) {
		// A stream may carry other affordances, or pings.
		if name == "" || name == "message" || name == affordance.Key || name == resource {
			sink.Deliver(wot.Message{At: time.Now(), Decode: func() (any, error) { return w.form.Decode(data, "") }})
		}
	})
	switch {
	case err == nil:
		return errors.New("the device ended the stream")
	case !errors.Is(err, errTooLarge):
		err = fmt.Errorf("the stream broke off: %w", res.conn.cause())
	}
	if !errors.Is(err, context.Canceled) {
		res.conn.origin.report(err)
	}
	return err
}

// readEvents parses an event stream as the HTML standard defines it.
func readEvents(stream io.Reader, emit func(name string, data []byte)) error {
	lines := bufio.NewScanner(stream)
	lines.Buffer(nil, wot.MaxPayload+len("data: \r\n"))
	lines.Split(splitLines())
	var name string
	var data []byte
	for first := true; lines.Scan(); first = false {
		line := lines.Bytes()
		if first {
			line = bytes.TrimPrefix(line, []byte("\ufeff"))
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch {
		case len(line) == 0:
			if data != nil {
				emit(name, data[:len(data)-1])
			}
			name, data = "", nil
		case string(field) == "event":
			name = string(value)
		case string(field) == "data":
			if len(data)+len(value) > wot.MaxPayload {
				return errTooLarge
			}
			data = append(append(data, value...), '\n')
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errTooLarge
	}
	return lines.Err()
}

// splitLines ends a line at CR, LF or both, without waiting to see which.
func splitLines() bufio.SplitFunc {
	afterCR, searched := false, 0
	return func(data []byte, _ bool) (int, []byte, error) {
		start := 0
		if afterCR && len(data) > 0 && data[0] == '\n' {
			start = 1
		}
		searched = max(searched, start)
		offset := bytes.IndexAny(data[searched:], "\r\n")
		if offset < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		end := searched + offset
		afterCR, searched = data[end] == '\r', 0
		return end + 1, data[start:end], nil
	}
}
