package http

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"thingward/wot"
)

// A diary is a sink that notes, as text, what it is told and how the watch ends.
type diary chan string

func (d diary) Up() { d <- "up" }

func (d diary) Deliver(m wot.Message) {
	value, err := m.Decode()
	if m.Replayed {
		value = fmt.Sprint("replayed ", value)
	}
	if err != nil {
		value = err
	}
	d <- fmt.Sprint(value)
}

func watch(t *testing.T, e wot.Endpoint) diary {
	d, ctx := make(diary, 100), patient(t)
	go func() { d <- "ended: " + e.(wot.Watcher).Watch(ctx, d).Error() }()
	return d
}

func (d diary) want(t *testing.T, entries ...string) {
	t.Helper()
	for _, entry := range entries {
		want(t, <-d, entry)
	}
}

func TestGuarantee10AStreamThatEndsIsReportedAndResumesWithoutItsPast(t *testing.T) {
	e, _ := thing{x: `{"forms":[{"href":"/x","subprotocol":"sse"}]}`, base: serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Accept") == eventStream && r.Header.Get("Last-Event-ID") == "" {
			w.Header().Set("Content-Type", eventStream)
			_, _ = io.WriteString(w, "id: 1\ndata: 1\n\nevent: ping\ndata: 9\n\nevent: x\ndata: [2,\ndata: 3]\n\ndata: 4")
		}
	})}.bind(t, wot.OpSubscribe)
	for range 2 {
		watch(t, e).want(t, "up", "1", "[2 3]", "ended: the device ended the stream")
	}
}

func TestALongPollIsUpWhileHeld(t *testing.T) {
	events := make(chan string)
	e, _ := thing{x: `{"forms":[{"href":"/x","subprotocol":"longpoll"}]}`, base: serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if event, open := <-events; !open {
			w.WriteHeader(http.StatusNotFound)
		} else if event == "" {
			w.WriteHeader(http.StatusNoContent)
		} else {
			_, _ = io.WriteString(w, event)
		}
	})}.bind(t, wot.OpSubscribe)
	d := watch(t, e)
	d.want(t, "up")
	for _, event := range []string{"1", "", "1"} {
		events <- event
	}
	close(events)
	d.want(t, "1", "1", "ended: the device refused: 404 Not Found")
}

func TestAPlainResourceThatRepeatsItsLastEventIsNotNews(t *testing.T) {
	e, _ := thing{base: "http://lamp/"}.bind(t, wot.OpSubscribe)
	d := make(diary, 10)
	p := poll{watcher: e.(watcher), sink: d, up: func() {}}
	for _, body := range []string{"1", "1", "2"} {
		want(t, p.take(t.Context(), answer{status: http.StatusOK, body: []byte(body)}), nil)
	}
	d.want(t, "replayed 1", "replayed 1", "2")
}

func TestGuarantee5OneSlowAnswerMakesNoNewsOfAnOldEvent(t *testing.T) {
	e, _ := thing{base: "http://lamp/"}.bind(t, wot.OpSubscribe)
	synctest.Test(t, func(t *testing.T) {
		// A dash is a request that the device held, and a dot one that it answered at once.
		for pace, wanted := range map[string]string{"...-..--.": "rrrrrrrrr", "--.--": "llrll", "-....": "lrrrr"} {
			d, got, start := make(diary, 1), "", time.Now()
			p := poll{watcher: e.(watcher), sink: d, up: func() {}}
			for _, step := range pace {
				p.held = step == '-'
				want(t, p.take(t.Context(), answer{status: http.StatusOK, body: []byte("1")}), nil)
				got += map[string]string{"1": "l", "replayed 1": "r"}[<-d]
			}
			want(t, got, wanted)
			want(t, time.Since(start) > 0, true) // It does not ask again as fast as it can.
		}
	})
}

func TestAnEndlessEventIsRefused(t *testing.T) {
	for _, line := range []string{"a", "data: " + strings.Repeat("a", 1000) + "\n"} {
		err := readEvents(strings.NewReader(strings.Repeat(line, 17<<20/len(line))), nil)
		want(t, errors.Is(err, errTooLarge), true)
	}
}

// Neither the line ends nor how a stream is cut into packets may change its events.
func FuzzReadEvents(f *testing.F) {
	f.Add([]byte("\ufeffdata: 1\n\n: comment\nevent: a\ndata\ndata:2\n\n\ndata: 3\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		events := func(r io.Reader) (all string) {
			want(t, readEvents(r, func(name string, data []byte) { all += fmt.Sprintf("%q %q\n", name, data) }), nil)
			return all
		}
		stream = bytes.ReplaceAll(stream, []byte("\r"), nil)
		plain := events(bytes.NewReader(stream))
		for _, end := range []string{"\r", "\r\n"} {
			changed := bytes.ReplaceAll(stream, []byte("\n"), []byte(end))
			want(t, events(bytes.NewReader(changed)), plain)
			want(t, events(iotest.OneByteReader(bytes.NewReader(changed))), plain)
		}
	})
}
