package model

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAKeyGoesOnlyWhereItWasNamedFor(t *testing.T) {
	clearEnvironment(t)
	const other = "https://other.example/v1"
	keyed := Config{"easy": {Model: "openai/m", Options: object{"api_base": "https://own.example", "api_key_env": "OWN"}}}
	for _, c := range []struct {
		spec Spec
		want string
	}{
		{Spec{Name: "openai/m"}, "Bearer OPENAI_API_KEY"},
		{Spec{Name: "openai/m", Options: object{"api_base": "https://api.openai.com/v1/"}}, "Bearer OPENAI_API_KEY"},
		{Spec{Name: "openai/m", Options: object{"api_base": other}}, ""},
		{Spec{Name: "openai/m", Options: object{"api_base": "http://api.openai.com/v1"}}, ""},
		{Spec{Name: "openai/m", Options: object{"api_base": "https://api.openai.com.example/v1"}}, ""},
		{Spec{Name: "openai/m", Options: object{"api_base": "https://api.openai.co"}}, ""},
		{Spec{Name: "openai/m", Options: object{"api_base": other, "api_key_env": "OPENAI_API_KEY"}}, "Bearer OPENAI_API_KEY"},
		{Spec{Name: "openai/m", Options: object{"api_base": other, "api_key": "os.environ/MINE"}}, "Bearer MINE"},
		{Spec{Name: "openai/m", Options: object{"api_base": "http://127.0.0.1:8080", "api_key": "none"}}, "Bearer none"},
		{Spec{Name: "easy", Config: keyed}, "Bearer OWN"},
		{Spec{Name: "easy", Config: keyed, Options: object{"api_base": other}}, ""},
	} {
		c.spec.Secret = func(name string) (string, error) { return name, nil }
		model, server := faked(t, c.spec, hello)
		_, err := model.Complete(t.Context(), question())
		if got := server.got[0]; err != nil || got.Header.Get("Authorization") != c.want || strings.Contains(got.body, "api_") {
			t.Errorf("%s %v sent %v %s, %v", c.spec.Name, c.spec.Options, got.Header, got.body, err)
		}
	}

	t.Setenv("OPENAI_API_BASE", other)
	model, server := faked(t, Spec{}, answer{status: http.StatusUnauthorized})
	_, err := model.Complete(t.Context(), question())
	wantError(t, err, "openai/gpt-4o-mini: other.example answered 401 Unauthorized: no key was sent")
	if key := server.got[0].Header.Get("Authorization"); key != "" {
		t.Errorf("the environment's server got %q", key)
	}
}

func TestAMissingOrMangledKeySendsNothing(t *testing.T) {
	clearEnvironment(t)
	for key, saying := range map[string]string{"": "no key: set the environment variable or systemd credential ANTHROPIC_API_KEY", "a\nb": "holds more than a key"} {
		model, server := faked(t, Spec{Name: "anthropic/m", Secret: func(string) (string, error) { return key, nil }}, hello)
		_, err := model.Complete(t.Context(), question())
		if wantError(t, err, saying); len(server.got) > 0 {
			t.Error("a request was sent")
		}
	}
}

func TestNoErrorOrReplyHoldsTheKey(t *testing.T) {
	clearEnvironment(t)
	for _, a := range []answer{
		{status: 401, body: `{"error":{"message":"Incorrect key: sk-t***ghij"}}`},
		{status: 403, body: `{"error":{"message":"Bad\n\u001b[2Jkey 'KEY'."}}`},
		{status: 400, body: `{"error":"` + strings.Repeat("x", longestError-60) + ` KEY"}`},
		{status: 400, body: `{"message":"context length, for ` + testKey[10:] + `"}`},
		{status: 502, body: `<html>KEY</html>`},
		events(`{"error":{"message":"Bearer KEY"}}`),
		events(`{"choices":[{"finish_reason":"KEY"}]}`),
		{body: `{"choices":[{"message":{"content":"No credit on KEY"}}]}`},
	} {
		a.body = strings.ReplaceAll(a.body, "KEY", testKey)
		model, _ := faked(t, Spec{Name: "openai/m", Options: object{"num_retries": 0}}, a)
		reply, err := model.Complete(t.Context(), question())
		wantError(t, err, "openai/m: ")
		if told := fmt.Sprintf("%+v %+v %v", reply, err, errors.Unwrap(err)); strings.Contains(told, "sk-t") || strings.Contains(told, "ghij") || strings.Contains(told, "\x1b") {
			t.Errorf("%s gave %q", a.body, told)
		}
	}
}

func TestOverRealSockets(t *testing.T) {
	clearEnvironment(t)
	var strayed atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Store(true) }))
	defer elsewhere.Close()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch strings.TrimSuffix(r.URL.Path, "/chat/completions") {
		case "/moved":
			http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
		case "/cut":
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = io.WriteString(w, events(`{"choices":[{"delta":{"content":"Hel"}}]}`).body)
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		case "/page":
			_, _ = io.WriteString(w, "<html>")
		default:
			_, _ = io.WriteString(w, hello.body)
		}
	}))
	ask := func(path string) error {
		model, err := New(Spec{Name: "openai/m", Secret: func(string) (string, error) { return testKey, nil },
			Options: object{"api_base": server.URL + path, "api_key_env": "KEY", "num_retries": 0}})
		if err == nil {
			_, err = model.Complete(t.Context(), question())
		}
		return err
	}
	if err := ask("/v1"); err != nil {
		t.Error(err)
	}
	if wantError(t, ask("/moved"), "redirects are not followed"); strayed.Load() {
		t.Error("the redirect was followed")
	}
	wantError(t, ask("/cut"), "broke off")
	wantError(t, ask("/page"), "not in this provider's format")
	server.Close()
	wantError(t, ask("/v1"), "openai/m: cannot reach "+server.Listener.Addr().String())
}

func TestRetriesAreBoundedAndHonourRetryAfter(t *testing.T) {
	clearEnvironment(t)
	busy := func(after string) answer {
		return answer{status: 429, header: http.Header{"Retry-After": {after}, "Date": {"Tue, 01 Jan 2030 00:00:00 GMT"}}}
	}
	for _, c := range []struct {
		first    answer
		requests int
		pause    time.Duration
		saying   string
	}{
		{busy("7"), 3, 7 * time.Second, "429"},
		{busy("Tue, 01 Jan 2030 00:00:09 GMT"), 3, 9 * time.Second, "429"},
		{busy("3600"), 1, 0, "try again in 1h0m0s"},
		{answer{status: 429, header: http.Header{"Retry-After-Ms": {"2500"}, "Retry-After": {"3"}}}, 3, 2500 * time.Millisecond, "429"},
		{answer{status: 429, body: `{"error":{"details":[{"links":[]},{"retryDelay":"7.5s"}]}}`}, 3, 7500 * time.Millisecond, "429"},
		{answer{status: 429, header: http.Header{"X-Should-Retry": {"false"}}}, 1, 0, "429"},
		{answer{status: 424, header: http.Header{"X-Should-Retry": {"true"}}}, 3, 0, "424"},
		{answer{status: 409}, 3, 0, "409"},
		{answer{status: 413}, 1, 0, ErrTooLong.Error()},
		{answer{status: 529}, 3, 0, "529"},
		{events(`{"choices":[{"delta":{"content":"Hel"}}]}`), 3, 0, "broke off"},
		{answer{status: 404, body: `{"error":"model 'm' not found"}`}, 1, 0, "404 Not Found: model 'm' not found"},
		{answer{status: 500, body: `{"error":{"message":"Context size has been exceeded."}}`}, 1, 0, ErrTooLong.Error()},
		{answer{hang: true}, 1, 0, "no whole answer within 5m0s"},
	} {
		synctest.Test(t, func(t *testing.T) {
			model, server := faked(t, Spec{Name: "openai/m"}, c.first)
			_, err := model.Complete(t.Context(), question())
			wantError(t, err, c.saying)
			if len(server.got) != c.requests || errors.Is(err, ErrTooLong) != (c.saying == ErrTooLong.Error()) {
				t.Errorf("%v came after %d requests", err, len(server.got))
			} else if c.pause > 0 && server.got[1].at.Sub(server.got[0].at) != c.pause {
				t.Errorf("the pause was %v, want %v", server.got[1].at.Sub(server.got[0].at), c.pause)
			}
		})
	}
}

func TestAFallbackAnswersWithItsOwnSettings(t *testing.T) {
	clearEnvironment(t)
	spec := Spec{Name: "hard", Options: object{"seed": 1}, Config: Config{
		"hard": {Model: "openai/big", Options: object{"num_retries": 0}, Fallback: "easy"},
		"easy": {Model: "openai/small", Options: object{"api_base": "http://127.0.0.1:8080/v1"}},
	}}
	broken := events(`{"choices":[{"delta":{"content":"Hel"}}]}`)
	model, server := faked(t, spec, broken, hello)
	reply, err := model.Complete(t.Context(), question())
	if second := server.got[1]; err != nil || reply.Model != "openai/small" || reply.Usage.OutputTokens != 101 ||
		second.Header.Get("Authorization") != "" || strings.Contains(second.body, "seed") {
		t.Errorf("got %+v, %v for %s", reply, err, second.body)
	}

	model, _ = faked(t, spec, answer{status: 503}, answer{status: 404})
	_, err = model.Complete(t.Context(), question())
	wantError(t, err, "503 Service Unavailable; then openai/small: 127.0.0.1:8080 answered 404")

	model, server = faked(t, Spec{Name: "openai/m", Fallback: "openai/n"}, broken, hello)
	if _, err = model.Complete(t.Context(), &Request{OnDelta: func(string) {}}); err == nil || len(server.got) != 1 {
		t.Errorf("after text was shown there were %d requests, and %v", len(server.got), err)
	}

	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		model, server := faked(t, spec, answer{hang: true})
		if _, err := model.Complete(ctx, question()); !errors.Is(err, context.Canceled) || len(server.got) != 1 {
			t.Errorf("after a cancellation there were %d requests, and %v", len(server.got), err)
		}
	})
}

func TestCost(t *testing.T) {
	clearEnvironment(t)
	for _, c := range []struct {
		name     string
		options  object
		answer   answer
		cost     float64
		unpriced bool
	}{
		{"openai/gpt-4o-mini", nil, hello, 0.00021, false},
		{"openai/gpt-4o-mini", object{"api_base": "https://other.example"}, hello, 0, true},
		{"openai/m", nil, hello, 0, true},
		{"openai/m", object{"api_base": "http://[::1]:8080"}, hello, 0, false},
		{"openai/m", object{"input_cost_per_token": 0.001, "output_cost_per_token": 0.01}, hello, 2, false},
		{"openrouter/m", nil, wires[0].answer, 0.25, false},
	} {
		model, _ := faked(t, Spec{Name: c.name, Options: c.options}, c.answer)
		reply, err := model.Complete(t.Context(), question())
		if err != nil || math.Abs(reply.Usage.Cost-c.cost) > 1e-12 || reply.Usage.Unpriced != c.unpriced {
			t.Errorf("%s %v: got %+v, %v", c.name, c.options, reply.Usage, err)
		}
	}
}
