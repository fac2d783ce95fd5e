//go:build hil

package fleet

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"thingward/hil/rig"
	"thingward/wot"
)

// A device answers HTTP commands and, at its root, as a rosbridge.
type device struct {
	t    *testing.T
	host string
	// bumps counts up. Each subscriber is sent the count ten times a second.
	bumps atomic.Int64
	// endless makes goals run until they are cancelled, and deaf keeps commands unanswered.
	endless, deaf atomic.Bool
	// aborting makes goals end as aborted.
	aborting atomic.Bool
	// slow delays each answer.
	slow atomic.Bool
	// rejecting has the next command turned down.
	rejecting atomic.Bool

	mu       sync.Mutex
	received []string
}

const (
	drove = `drive {"speed":1}`
	stood = `drive {"speed":0}`
	fast  = `{"speed":1}`
)

func dose(ml int) string  { return fmt.Sprintf(`{"ml":%d}`, ml) }
func dosed(ml int) string { return "dose " + dose(ml) }

func startDevice(t *testing.T, address string) *device {
	listener, err := net.Listen("tcp", address)
	rig.Must(t, err)
	d, mux := &device{t: t, host: listener.Addr().String()}, http.NewServeMux()
	mux.HandleFunc("/{$}", d.bridge)
	mux.HandleFunc("GET /bump", d.bump)
	mux.HandleFunc("/log/{level}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		d.note(r.Method+" "+r.URL.RequestURI()+string(body), nil)
		size, _ := strconv.Atoi(r.FormValue("size")) // It is optional.
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, "%q", strings.Repeat("x", size))
	})
	mux.HandleFunc("/{name}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.Method == http.MethodGet {
			_, _ = io.WriteString(w, `"42"`)
			return
		}
		body, _ := io.ReadAll(r.Body)
		args, _ := wot.ParseJSON(body) // No body is null.
		if d.note(r.PathValue("name"), args); d.deaf.Load() {
			<-r.Context().Done()
		}
		if d.slow.Load() {
			time.Sleep(200 * time.Millisecond)
		}
		if d.rejecting.Swap(false) {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, `{"done":true}`)
	})
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: mux}}
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return d
}

func (d *device) td() string {
	number := func(name string) string {
		return `"input": {"type": "object", "properties": {"` + name + `": {"type": "number"}}, "required": ["` + name + `"]}`
	}
	return rig.TD("rover", "http://"+d.host+"/", `
		"properties": {"mode": {"type": "string", "forms": [{"href": "mode", "op": ["readproperty", "writeproperty"]}]}},
		"events": {"bump": {"data": {"type": "object", "properties": {"n": {"type": "number"}}}, "forms": [{"href": "bump", "subprotocol": "sse", "op": "subscribeevent"}]}},
		"actions": {
			"dose": {`+number("ml")+`, "output": {"type": "object"}, "forms": [{"href": "dose"}]},
			"drive": {`+number("speed")+`, "forms": [{"href": "drive"}]},
			"purge": {"forms": [{"href": "purge"}]},
			"sweep": {"synchronous": false, "forms": [{"href": "rosbridge://`+d.host+`/sweep?type=rover/action/Sweep"}]}}`)
}

func (d *device) note(name string, args any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.received = append(d.received, strings.TrimSuffix(name+" "+string(wot.AppendJSON(nil, args)), " null"))
}

func (d *device) bump(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	for r.Context().Err() == nil {
		fmt.Fprintf(w, "data: {\"n\":%d}\n\n", d.bumps.Load())
		w.(http.Flusher).Flush()
		time.Sleep(100 * time.Millisecond)
	}
}

func (d *device) bridge(w http.ResponseWriter, r *http.Request) {
	type object = map[string]any
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = socket.CloseNow() }()
	const succeeded, cancelled, aborted = 4, 5, 6
	for in := (object{}); wsjson.Read(r.Context(), socket, &in) == nil; in = (object{}) {
		out := object{"op": "action_result", "id": in["id"], "action": in["action"], "values": object{}, "result": true, "status": succeeded}
		switch in["op"] {
		case "send_action_goal":
			if d.note(in["action"].(string), in["args"]); d.endless.Load() {
				out["op"] = "action_feedback"
			} else if d.aborting.Load() {
				out["status"] = aborted
			}
		case "cancel_action_goal":
			d.note("cancel", nil)
			out["status"] = cancelled
		case "call_service":
			d.note(in["service"].(string), in["args"])
			out["op"], out["service"] = "service_response", in["service"]
		case "subscribe":
			out = object{"op": "publish", "topic": in["topic"], "msg": object{"data": ""}}
		default:
			continue
		}
		_ = wsjson.Write(r.Context(), socket, out) // The next read fails too.
	}
}

// commands counts a run of stops as one, since a stop may be sent again.
func (d *device) commands() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.CompactFunc(slices.Clone(d.received), func(a, b string) bool { return a == b && (a == stood || a == "cancel") })
}

// expect waits for as many commands as are wanted, and fails unless they are those.
func (d *device) expect(want ...string) {
	d.t.Helper()
	for start := time.Now(); len(d.commands()) < len(want) && time.Since(start) < rig.Patience; {
		time.Sleep(5 * time.Millisecond)
	}
	if got := d.commands(); !slices.Equal(got, want) {
		d.t.Fatalf("the device received %q, want %q", got, want)
	}
}
