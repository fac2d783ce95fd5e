//go:build hil

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
)

// A bridge speaks the rosbridge protocol for a robot whose topics are latched. It is
// ours, as no registry has a build of the real one.
type bridge struct {
	*cable
	commands logbook
	// services is set if commands come as service calls.
	services bool
	silent   atomic.Bool

	mu          sync.Mutex
	latched     map[string]string
	subscribers map[*websocket.Conn]string
}

// Mute spares the handshake of a service call, which has a socket of its own.
func (b *bridge) Mute() {
	if b.silent.Store(true); !b.services {
		b.cable.Mute()
	}
}

func (b *bridge) Restore() {
	b.silent.Store(false)
	b.cable.Restore()
}

func say(ws *websocket.Conn, format string, args ...any) {
	_ = ws.Write(context.Background(), websocket.MessageText, fmt.Appendf(nil, format, args...)) // The client may have gone.
}

func (b *bridge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ws, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() {
		_ = ws.CloseNow()
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.subscribers, ws)
	}()
	for _, text, err := ws.Read(r.Context()); err == nil; _, text, err = ws.Read(r.Context()) {
		var request struct {
			Op, ID, Topic, Service string
			Msg, Args              json.RawMessage
		}
		if err := json.Unmarshal(text, &request); err != nil {
			b.t.Errorf("%s: %v", text, err)
		}
		switch request.Op {
		case "publish":
			b.commands.note(request.Topic[1:], string(request.Msg))
		case "call_service":
			if b.commands.note(request.Service[1:], string(request.Args)); !b.silent.Load() {
				say(ws, `{"op": "service_response", "id": %q, "service": %q, "values": {}, "result": true}`, request.ID, request.Service)
			}
		case "subscribe":
			b.subscribe(ws, request.Topic)
		}
	}
}

func (b *bridge) subscribe(ws *websocket.Conn, topic string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.subscribers[ws] = topic; b.latched[topic] != "" {
		say(ws, "%s", b.latched[topic])
	}
}

func (b *bridge) report(name, value string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	topic := "/" + name
	b.latched[topic] = fmt.Sprintf(`{"op": "publish", "topic": %q, "msg": {"data": %s}}`, topic, asJSON(reported(value)))
	for ws, subscribed := range b.subscribers {
		if subscribed == topic {
			say(ws, "%s", b.latched[topic])
		}
	}
}

// startBridgedMachine takes commands as messages (msg) or as service calls (srv).
func startBridgedMachine(t *testing.T, category, done string) *machine {
	b := &bridge{services: category == "srv", latched: map[string]string{}, subscribers: map[*websocket.Conn]string{}}
	server := httptest.NewServer(b)
	t.Cleanup(server.Close)
	b.cable = newCable(t, "tcp", server.Listener.Addr().String())
	return &machine{
		link: b, base: "rosbridge://" + b.near + "/", hrefs: rosHrefs(category), done: done,
		gateTerms: `, "tw:path": "data"`, bumpTerms: `, "tw:path": "data"`,
		received: b.commands.read, report: b.report,
	}
}
