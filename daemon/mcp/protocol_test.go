package mcp_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestMessageThatIsTooLongIsRefusedUnderItsOwnID(t *testing.T) {
	inBubble(t, func(t *testing.T, c *cell, w wire) {
		for _, size := range []int{1<<20 + 64<<10, 1<<20 + 128<<10} {
			params := `"method":"tools/call","params":{"name":"rover__dose","arguments":{"pad":"` + strings.Repeat("x", size) + `","id":9}}`
			for line, want := range map[string]any{
				`{"jsonrpc":"2.0","id":1,` + params + `}`:    1.0,
				`{` + params + `,"jsonrpc":"2.0","id":2}`:    2.0,
				`{` + params + `,"id": "3","jsonrpc":"2.0"}`: "3",
				`{` + params + `}`:                           nil,
			} {
				if r := w.ask(line); r.Error.Code != -32600 || r.ID != want {
					t.Errorf("got %+v, want the id %v", r, want)
				}
			}
		}
		c.wantReceived()
	})
}

func TestSDKKeepsItsConnectionAfterArgumentsThatAreTooLong(t *testing.T) {
	c := newCell(t)
	conn := c.pipe("model")
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), &sdk.IOTransport{Reader: conn, Writer: conn}, nil)
	must(t, err)
	defer session.Close()
	if _, err = session.CallTool(t.Context(), &sdk.CallToolParams{Name: "rover__dose", Arguments: map[string]any{"ml": strings.Repeat("1", 2<<20)}}); err == nil {
		t.Error("the call was taken")
	}
	_, err = session.CallTool(t.Context(), &sdk.CallToolParams{Name: "rover__dose"})
	must(t, err)
	c.wantReceived("dose {}")
}

func TestErrorOfAnUnreadableMessageHasNoID(t *testing.T) {
	if w, r := post(newCell(t).handler("model"), "{"); r.Error.Code != -32700 || strings.Contains(w.Body.String(), `"id"`) {
		t.Errorf("got %s", w.Body)
	}
}

func TestUnknownRevisionDoesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, c *cell, w wire) {
		for id, revision := range []string{"1900-01-01", "2999-01-01"} {
			meta := `{"io.modelcontextprotocol/protocolVersion":"` + revision + `","io.modelcontextprotocol/clientCapabilities":{}}`
			if r := w.ask(withMeta(callLine(id, "rover__dose", `{}`), meta)); r.Error.Code != -32022 {
				t.Errorf("%s: got %+v", revision, r)
			}
		}
		c.wantReceived()
	})
}

func TestBusyClientIsNotToldThatItsConnectionClosed(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *cell, w wire) {
		for id := range 256 {
			w.send(callLine(id, "rover__hang", `{}`))
		}
		if r := w.ask(pingLine); r.ID != "ping" || r.Error.Code != 429 {
			t.Errorf("got %+v", r)
		}
	})
}

func TestCancellationThatNamesNoRequestIsIgnored(t *testing.T) {
	inBubble(t, func(t *testing.T, c *cell, _ wire) {
		h := c.handler("model")
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		listen, session := httptest.NewRequestWithContext(ctx, http.MethodGet, "/mcp", nil), initialize(h)
		listen.Header.Set(sessionHeader, session)
		go func() { defer hangUp(); h.ServeHTTP(httptest.NewRecorder(), listen) }()
		synctest.Wait()
		post(h, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{}}`, sessionHeader, session)
		if synctest.Wait(); ctx.Err() != nil {
			t.Error("the session's stream ended")
		}
	})
}

func TestClientThatHasLeftKeepsNoOldPolicy(t *testing.T) {
	inBubble(t, func(t *testing.T, c *cell, w wire) {
		c.kernel.Apply(c.policy(usualGrants))
		old := weak.Make(c.kernel.Policy())
		w.ask(initializeLine)
		w.Close()
		synctest.Wait()
		c.kernel.Apply(c.policy(usualGrants))
		c.server.Reloaded()
		synctest.Wait()
		if runtime.GC(); old.Value() != nil {
			t.Error("the old policy is still in memory")
		}
	})
}

func TestRequestsThatWaitHoldUpNoOthers(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *cell, w wire) {
		start := time.Now()
		for round := range 40 {
			var lines []string
			for i := range 25 {
				lines = append(lines, callLine(100*round+i, "rover__dose", `{}`))
			}
			lines[round%25] = callLine(-1-round, "rover__hang", `{}`)
			w.send(strings.Join(lines, "\n"))
			for range 24 {
				if r := w.next(); r.get("outcome") != "confirmed" || time.Since(start) > 0 {
					t.Fatalf("got %+v after %v", r, time.Since(start))
				}
			}
		}
	})
}
