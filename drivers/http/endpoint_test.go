package http

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"thingward/wot"
)

func TestURIVariablesKeepTheMethodAndStayText(t *testing.T) {
	seen := make(chan string, 1)
	base := serve(t, func(_ http.ResponseWriter, r *http.Request) { seen <- r.Method + " " + r.RequestURI })
	e, _ := thing{base: base, x: `{"uriVariables":{"state":{"type":"string"}},
		"forms":[{"href":"/relay{?state}","htv:methodName":"PUT"}]}`}.bind(t, wot.OpInvoke)
	for value, wanted := range map[string]string{"0": "0", "a&b=/c": "a%26b%3D%2Fc", "\r\nX: y": "%0D%0AX%3A%20y"} {
		want(t, outcome(prepare(t, e, object{"state": value})(patient(t), wot.Order{})), "confirmed")
		want(t, <-seen, "PUT /relay?state="+wanted)
	}
}

func TestAPropertyIsWrittenAndReadAndAReadNeverWrites(t *testing.T) {
	var stored atomic.Value
	th := thing{x: `{"type":"number","forms":[{"href":"/x","htv:methodName":"POST"}]}`}
	th.base = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPost {
			stored.Store(body)
		}
		_, _ = w.Write(stored.Load().([]byte))
	})
	writer, _ := th.bind(t, wot.OpWrite)
	want(t, outcome(prepare(t, writer, 2.5)(patient(t), wot.Order{})), "confirmed")
	reader, _ := th.bind(t, wot.OpRead)
	value, err := read(t, reader)
	want(t, err, nil)
	want(t, value, 2.5)
}

func TestACachedReadingIsReplayed(t *testing.T) {
	e, _ := thing{base: serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Age", "30") })}.bind(t, wot.OpRead)
	m, err := e.(wot.Reader).Read(patient(t), nil)
	want(t, err, nil)
	want(t, m.Replayed, true)
}

func TestARedirectCarriesNothingElsewhere(t *testing.T) {
	var calls atomic.Int32
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { calls.Add(1) })
	base := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
	})
	want(t, outcome(thing{base: base}.command(t, object{})(patient(t), wot.Order{})), "rejected")
	want(t, calls.Load(), 0)
}

func TestSpellingsOfOnePlaceShareAnAddress(t *testing.T) {
	for _, href := range []string{"http://lamp/relay", "HTTP://LAMP:80/%72elay/", "http://lamp/relay?key=secret", "http://lamp:080//relay{?on}"} {
		e, _ := thing{base: "http://lamp/", x: fmt.Sprintf(`{"uriVariables":{"on":{"type":"boolean"}},"forms":[{"href":%q,"op":"subscribeevent"}]}`, href)}.bind(t, wot.OpSubscribe)
		want(t, e.Address(), "http://lamp:80/relay")
	}
}

func TestWhatCannotBeServedIsRefusedWithTheFix(t *testing.T) {
	for fix, th := range map[string]thing{
		"credentials.user":       {base: "http://hunter2@lamp/"},
		"credentials.token_env":  {base: "http://lamp/", security: `{"scheme":"bearer"}`},
		"use basic":              {base: "http://lamp/", security: `{"scheme":"digest"}`},
		"use sse or longpoll":    {base: "http://lamp/", x: `{"forms":[{"href":"/x","subprotocol":"websub"}]}`},
		"is not a method":        {base: "http://lamp/", x: `{"forms":[{"href":"/x","htv:methodName":"GET /y"}]}`},
		"Content-Length cannot":  {base: "http://lamp/", x: `{"forms":[{"href":"/x","htv:headers":[{"htv:fieldName":"content-length","htv:fieldValue":"1"}]}]}`},
		"a valid htv:fieldName ": {base: "http://lamp/", x: `{"forms":[{"href":"/x","htv:headers":[{"htv:fieldName":"A","htv:fieldValue":"hunter2\n"}]}]}`},
	} {
		_, err := New().Bind(th.form(t, wot.OpInvoke), wot.OpInvoke)
		if err == nil || !strings.Contains(err.Error(), fix) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, fix)
		}
	}
}

func TestAnInputThatAGETWouldLoseIsRefused(t *testing.T) {
	e, _ := thing{base: "http://lamp/", x: `{"input":{"type":"number"},"forms":[{"href":"/x","htv:methodName":"GET"}]}`}.bind(t, wot.OpInvoke)
	_, err := e.(wot.Sender).Prepare(1.0)
	want(t, strings.Contains(fmt.Sprint(err), "uriVariables"), true)
}

var names = wot.Access{Credentials: wot.Credentials{User: "u", Password: "SECRET", Token: "SECRET", Key: "SECRET"}}

func TestSecretsReachTheDeviceAndNoError(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	seen := make(chan string, 1)
	base := serve(t, func(w http.ResponseWriter, r *http.Request) {
		dump, _ := httputil.DumpRequest(r, true)
		seen <- string(dump)
		http.Error(w, string(dump), http.StatusBadRequest)
	})
	for scheme, wanted := range map[string]string{
		`{"scheme":"basic"}`:                             "Authorization: Basic dTpodW50ZXIy",
		`{"scheme":"bearer"}`:                            "Authorization: Bearer hunter2",
		`{"scheme":"apikey","in":"header","name":"Key"}`: "\nKey: hunter2",
		`{"scheme":"apikey","in":"query","name":"k"}`:    "/x?k=hunter2 ",
		`{"scheme":"apikey","in":"cookie","name":"k"}`:   "Cookie: k=hunter2",
		`{"scheme":"apikey","in":"body","name":"/a/k"}`:  `{"a":{"k":"hunter2"}}`,
		`{"scheme":"apikey","in":"uri","name":"k"}`:      "/hunter2/x ",
	} {
		th := thing{base: base, security: scheme, access: names}
		if strings.Contains(scheme, "uri") {
			th.x = `{"forms":[{"href":"/{k}/x"}]}`
		}
		e, b := th.bind(t, wot.OpInvoke)
		reply, err := prepare(t, e, object{})(patient(t), wot.Order{})
		want(t, outcome(reply, err), "rejected")
		if request := <-seen; !strings.Contains(request, wanted) {
			t.Errorf("%s sent %s", scheme, request)
		}
		if shown := fmt.Sprint(err, e.Address(), b.Links()); strings.Contains(shown, "hunter2") || strings.Contains(shown, "dTpod") {
			t.Errorf("%s shows %s", scheme, shown)
		}
	}
	t.Setenv("SECRET", "")
	want(t, outcome(thing{base: base, security: `{"scheme":"bearer"}`, access: names}.command(t, object{})(patient(t), wot.Order{})), "not sent")
}

func TestAnOAuth2TokenIsSharedUntilTheDeviceRefusesIt(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	var issued, valid, calls atomic.Int32
	issuer := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("client_secret") != "hunter2" || r.FormValue("scope") != "a b" || r.FormValue("grant_type") != "client_credentials" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"access_token":"t%d","expires_in":3600}`, issued.Add(1))
	})
	base := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1); r.Header.Get("Authorization") != fmt.Sprint("Bearer t", valid.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	command := thing{base: base, access: wot.Access{Credentials: wot.Credentials{User: "u", Password: "SECRET"}},
		security: fmt.Sprintf(`{"scheme":"oauth2","flow":"client","token":%q,"scopes":["a","b"]}`, issuer)}.command(t, object{})
	for i, wanted := range []string{"confirmed", "confirmed", "rejected", "confirmed"} {
		valid.Store(int32(1 + i/2))
		want(t, outcome(command(patient(t), wot.Order{})), wanted)
	}
	want(t, issued.Load(), 2)
	want(t, calls.Load(), 4)
}

func TestTLSTrustsOnlyTheNamedAuthority(t *testing.T) {
	var calls atomic.Int32
	var from atomic.Value
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if before := from.Swap(r.RemoteAddr); before == nil || before == r.RemoteAddr {
			calls.Add(1)
		}
	}))
	defer server.Close()
	want(t, outcome(thing{base: server.URL}.command(t, object{})(patient(t), wot.Order{})), "not sent")
	ca := filepath.Join(t.TempDir(), "ca.pem")
	want(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600), nil)
	command := thing{base: server.URL, access: wot.Access{TLS: wot.TLS{CA: ca}}}.command(t, object{})
	want(t, outcome(command(patient(t), wot.Order{})), "confirmed")
	want(t, outcome(command(patient(t), wot.Order{})), "confirmed")
	want(t, calls.Load(), 2)
}

func TestACompressedAnswerIsNeitherAskedForNorTakenForThePicture(t *testing.T) {
	e, _ := thing{base: serve(t, func(w http.ResponseWriter, r *http.Request) {
		want(t, r.Header.Get("Accept-Encoding"), "identity")
		w.Header().Set("Content-Type", "image/png")
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write([]byte{0x1f, 0x8b})
	})}.bind(t, wot.OpRead)
	_, err := read(t, e)
	want(t, err != nil && strings.Contains(err.Error(), "compressed"), true)
}
