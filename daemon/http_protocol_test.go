package daemon_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"thingward/hil/rig"
	"thingward/wot"
)

// A wire is one connection, for what net/http's client would not send.
type wire struct {
	running
	conn    net.Conn
	replies *bufio.Reader
}

func (r running) dial() wire {
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.URL(), "http://"))
	r.Must(err)
	r.t.Cleanup(func() { _ = conn.Close() })
	r.Must(conn.SetDeadline(time.Now().Add(rig.Patience)))
	return wire{r, conn, bufio.NewReader(conn)}
}

// ask sends a request up to the end of its headers and then rest, and reads the reply's head.
func (w wire) ask(token, request, rest string) (status int) {
	w.t.Helper()
	_, err := fmt.Fprintf(w.conn, "%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n%s", request, token, rest)
	w.Must(err)
	method, _, _ := strings.Cut(request, " ")
	response, err := http.ReadResponse(w.replies, &http.Request{Method: method})
	w.Must(err)
	w.Must(response.Body.Close())
	return response.StatusCode
}

func chunked(body string) string {
	return fmt.Sprintf("Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(body), body)
}

func TestCallersBodiesAreCountedBeforeTheyAreRead(t *testing.T) {
	r := serve(t)
	var uploads []wire
	for range 4 { // Each has its room once the daemon asks for the body.
		uploads = append(uploads, r.dial())
		if got := uploads[len(uploads)-1].ask(agent, beep, fmt.Sprintf("Expect: 100-continue\r\nContent-Length: %d\r\n\r\n", wot.MaxArguments)); got != 100 {
			t.Fatalf("an upload got %d", got)
		}
	}
	large := `{"volume":1` + strings.Repeat(" ", 100<<10) + "}"
	for _, request := range []string{beep, beep + "/dry-run", "PUT /things/rover/properties/light", "POST /mcp", "POST /space"} {
		r.do(agent, request, large).is(t, 429, `"code":"rate"`)
		if got := r.dial().ask(agent, request, chunked(large)); got != 429 {
			t.Errorf("%s in chunks got %d", request, got)
		}
	}
	r.Expect()
	r.do(alice, beep, large).is(t, 403)
	if got := r.dial().ask(agent, beep, chunked(`{"volume":2}`)); got != 200 {
		t.Errorf("a small call in chunks got %d", got)
	}
	r.do(agent, "POST /things/thingward/actions/stop", large).is(t, 200, `"latched":true`)
	r.do(alice, "POST /things/thingward/actions/resume", "")

	r.Must(uploads[0].conn.Close())
	rig.Eventually(t, "room", func() bool { return r.do(agent, beep+"/dry-run", large).status == 200 })
	for range 20 { // More than fits at once, so each must give its room back.
		if got := r.dial().ask(agent, beep+"/dry-run", chunked(large)); got != 200 {
			t.Fatalf("a large call in chunks got %d", got)
		}
	}
	r.Expect(`POST /beep {"volume":2}`, stood)
}

func TestBodyInChunksKeepsToTheLimitAndMustBeWhole(t *testing.T) {
	r := serve(t)
	padded := func(size int) string { return chunked(`{"volume":1}` + strings.Repeat(" ", size-len(`{"volume":1}`))) }
	for rest, want := range map[string]int{
		padded(wot.MaxArguments):     200,
		padded(wot.MaxArguments + 1): 413,
		"Transfer-Encoding: chunked\r\n\r\nc\r\n{\"volume\":2}\r\nbroken\r\n": 400,
	} {
		if got := r.dial().ask(agent, beep, rest); got != want {
			t.Errorf("%.60q got %d, want %d", rest, got, want)
		}
	}
	r.Expect(`POST /beep {"volume":1}`)
}

func TestHeaderThatCannotBeHonouredRefusesTheCall(t *testing.T) {
	r := serve(t)
	const key = "Idempotency-Key"
	for _, headers := range [][]string{{key, ""}, {key, "a", key, "b"}, {key, "caf\xe9"}} {
		r.do(agent, beep, `{"volume":1}`, headers...).is(t, 400, key)
	}
	r.do(agent, beep, `{"volume":1}`, "If-Match", `"v1"`).is(t, 412, `"outcome":"refused"`)
	r.do(agent, "PUT /things/rover/properties/light", "1", "If-None-Match", "*").is(t, 412)
	r.Expect()
	r.do(agent, beep, `{"volume":1}`, key, `"café"`, "If-Match", "*").is(t, 200)
}

func TestGuarantee7NoHeaderHoldsBackAStopStepOrARelease(t *testing.T) {
	const drive = "POST /things/rover/actions/drive"
	for _, header := range [][]string{{"Idempotency-Key", ""}, {"If-Match", `"v1"`}, {"Thingward-Hold", "0"}} {
		r := serve(t)
		if got := r.do(agent, drive, `{"speed":1}`, header...); got.status/100 != 4 {
			t.Errorf("%q: a motion got %d", header, got.status)
		}
		r.do(agent, drive+"/dry-run", `{"speed":0}`, header...).is(t, 200, `"allowed":true`)
		r.do(agent, drive, `{"speed":0}`, header...).is(t, 204)
		r.do(agent, "POST /things/thingward/actions/release", "", header...).is(t, 200)
		r.Expect(`POST /drive {"speed":0}`)
	}
}

func TestHeadOfAStreamLeavesItsConnectionFree(t *testing.T) {
	r := serve(t)
	r.do(agent, "POST /things/rover/actions/dock", "").is(t, 201)
	w := r.dial()
	for path, token := range map[string]string{"/things/rover/actions/dock/latest": agent, "/things/rover/events/bump": agent, "/console/live": alice} {
		if head, next := w.ask(token, "HEAD "+path, "Accept: text/event-stream\r\n\r\n"), w.ask(token, "GET /healthz", "\r\n"); head != 200 || next != 200 {
			t.Errorf("%s got %d, and the next request %d", path, head, next)
		}
	}
}

func TestRepliesFollowHTTPAndTheProfile(t *testing.T) {
	r := serve(t)
	const battery = "GET /things/rover/properties/battery"
	r.Reply("PUT /light", "7")
	r.do(agent, "PUT /things/rover/properties/light", "7").is(t, 204)
	r.do(agent, "GET /nothing", "").is(t, 404)
	for _, c := range []struct {
		got          answer
		header, want string
	}{
		{r.do(agent, "GET /things/rover/actions/beep", "").is(t, 405), "Allow", "POST"},
		{r.do(agent, "PUT /things/rover/properties", "{}").is(t, 405), "Allow", "GET, HEAD"},
		{r.do("", battery, ""), "WWW-Authenticate", `Bearer realm="thingward"`},
		{r.do("wrong", battery, ""), "WWW-Authenticate", `Bearer realm="thingward", error="invalid_token"`},
		{r.do(agent, battery, "", "Accept", "application/json, text/event-stream; q=0.0"), "Content-Type", "application/json"},
		{r.do(agent, battery, "", "Accept", "Application/VND.thingward+JSON;q=0.5").is(t, 200, `{"value":0.75,"age":`), "Content-Type", "application/vnd.thingward+json"},
		{r.do(agent, "GET /things/rover", ""), "Cache-Control", "no-store"},
		{r.do(agent, "GET /things/rover/properties", ""), "Cache-Control", "no-store"},
	} {
		if got := c.got.header.Get(c.header); got != c.want {
			t.Errorf("%s is %q, want %q", c.header, got, c.want)
		}
	}
}
