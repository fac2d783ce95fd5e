package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"

	"thingward/safety"
	"thingward/wot"
)

const (
	// DroppedEvent tells how many deliveries a slow client missed. No
	// affordance's name has a dot.
	DroppedEvent = "thingward.dropped"
	heartbeat    = 15 * time.Second
	// stalled is how long a client may take to accept one write.
	stalled = 10 * time.Second
)

// An eventWriter writes server-sent events. After an error it does nothing.
type eventWriter struct {
	w       http.ResponseWriter
	control *http.ResponseController
	err     error
}

// startStream may end q.ctx, which must be read after it.
func (q *request) startStream() *eventWriter {
	q.w.Header().Set("Content-Type", EventStream)
	q.w.Header()["Cache-Control"] = noStore
	stream := &eventWriter{w: q.w, control: http.NewResponseController(q.w)}
	if stream.flush(); q.r.Method == http.MethodHead {
		// Its client has the whole answer, and may send its next request on this connection.
		var end context.CancelFunc
		q.ctx, end = context.WithCancel(q.ctx)
		end()
		stream.err = http.ErrBodyNotAllowed
	}
	return stream
}

// event takes data as one line of JSON, so no value can begin another event.
func (e *eventWriter) event(name string, data []byte) {
	e.write("event: "+name+"\ndata: ", data)
}

func (e *eventWriter) document(name string, document any) {
	data, _ := json.Marshal(document) // Values went through encoded.
	e.event(name, data)
}

func (e *eventWriter) comment(text string) { e.write(": ", wot.AppendJSON(nil, text)) }

func (e *eventWriter) write(head string, line []byte) {
	if e.err != nil {
		return
	}
	// The parts are not joined, or each stream would keep a copy of its largest event.
	_ = e.control.SetWriteDeadline(time.Now().Add(stalled)) // Only a recorder has none.
	_, _ = io.WriteString(e.w, head)                        // A failure stays for the last write to report.
	_, _ = paced{e.w}.Write(line)
	_, e.err = io.WriteString(e.w, "\n\n")
}

func (e *eventWriter) flush() {
	if e.err == nil {
		e.err = e.control.Flush()
		_ = e.control.SetWriteDeadline(time.Time{})
	}
}

// usable reports whether a client that sees only the bare value may have it. An
// event of unknown age would look as if it had just happened.
func usable(kind wot.Kind, reading safety.Reading) bool {
	return reading.Valid && (reading.Live || kind == wot.Property)
}

func (s *Server) subscribe(q *request) {
	kind := wot.Event
	if q.accepts(Envelope) {
		kind = "" // The command line does not know an event from a property.
	}
	s.stream(q, kind, q.r.PathValue("name"))
}

func (s *Server) streamAll(q *request, kind wot.Kind) {
	view, ok := s.view(q)
	if !ok {
		return
	}
	affordances := view.Events
	if kind == wot.Property {
		affordances = view.Properties
	}
	var names []string
	for _, affordance := range affordances {
		if affordance.Watch {
			names = append(names, affordance.Name)
		}
	}
	if names == nil {
		writeProblem(q.w, http.StatusForbidden, s.kernel.Refuse(q.call(), safety.CodeGrant, "there is nothing here that you may watch"))
		return
	}
	s.stream(q, kind, names...)
}

// stream sends readings until the client leaves, or its pass or a grant goes.
func (s *Server) stream(q *request, kind wot.Kind, names ...string) {
	release := s.admitStream(q)
	if release == nil {
		return
	}
	defer release()
	var guards sync.WaitGroup
	defer guards.Wait()
	ctx, end := context.WithCancel(q.ctx)
	defer end()
	deliveries := newQueue()
	for _, name := range names {
		subscription, fault := s.kernel.Watch(q.callTo(name), kind, func(r safety.Reading) { deliveries.put(name, r) })
		if fault != nil {
			writeFault(q.w, fault)
			return
		}
		guards.Go(func() {
			defer subscription.Close()
			select {
			case <-subscription.Done():
				end()
			case <-ctx.Done():
			}
		})
	}
	q.startStream().relay(ctx, deliveries, kind, q.accepts(Envelope))
}

func (e *eventWriter) relay(ctx context.Context, deliveries *queue, kind wot.Kind, whole bool) {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for e.err == nil && ctx.Err() == nil {
		if d, dropped, ok := deliveries.take(); ok {
			if dropped > 0 {
				e.document(DroppedEvent, dropped)
			}
			e.deliver(d, kind, whole)
			continue
		}
		e.flush()
		select {
		case <-deliveries.ready:
		case <-beat.C:
			e.comment("alive")
		case <-ctx.Done():
		}
	}
}

func (e *eventWriter) deliver(d delivery, kind wot.Kind, whole bool) {
	if whole {
		d.reading.Value = encoded(d.reading.Value)
		e.document(d.name, d.reading)
		return
	}
	if d.reading.Problem != "" {
		e.comment(d.name + ": " + d.reading.Problem)
	}
	if usable(kind, d.reading) {
		e.event(d.name, wot.AppendJSON(nil, d.reading.Value))
	}
}
