//go:build hil

package console_test

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"html"
	"image"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"thingward/hil/rig"
)

const (
	markup                = `<img src=x onerror=alert(1)><b>bold</b>`
	aliceToken, bobsToken = "alice-0123456789abcdef", "bob-0123456789abcdefgh"
	clientToken           = "client-0123456789abcdef"
)

// A world is a device and a model, and the hands with which the browser's script works
// them and the daemon.
type world struct {
	*httptest.Server
	// orders go to the test's goroutine, which has the daemon.
	orders chan string
	done   chan struct{}

	mu       sync.Mutex
	received []string
	broken   bool
	// finish lets the model end its reply.
	finish chan struct{}
}

func newWorld(t *testing.T) *world {
	w, mux := &world{orders: make(chan string), done: make(chan struct{}), finish: make(chan struct{}, 1), received: []string{}}, http.NewServeMux()
	w.Server = httptest.NewServer(mux)
	t.Cleanup(w.Close)
	value := func(pattern string, give func(*http.Request) any) {
		mux.HandleFunc(pattern, func(out http.ResponseWriter, r *http.Request) {
			w.mu.Lock()
			defer w.mu.Unlock()
			out.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(out).Encode(give(r))
		})
	}
	value("GET /label", func(*http.Request) any { return markup })
	value("GET /temp", func(*http.Request) any { return map[bool]any{false: 21.5, true: "broken"}[w.broken] })
	value("/act/{name}", func(r *http.Request) any {
		body, _ := io.ReadAll(r.Body)
		w.received = append(w.received, r.PathValue("name")+" "+string(body))
		return nil
	})
	value("GET /rig/received", func(*http.Request) any { taken := w.received; w.received = []string{}; return taken })
	value("GET /rig/break", func(*http.Request) any { w.broken = true; return nil })
	value("GET /rig/finish", func(*http.Request) any { w.finish <- struct{}{}; return nil })
	mux.HandleFunc("GET /frame", func(out http.ResponseWriter, _ *http.Request) {
		_ = png.Encode(out, image.NewGray(image.Rect(0, 0, 64, 24)))
	})
	mux.HandleFunc("GET /blank", func(out http.ResponseWriter, r *http.Request) {
		fmt.Fprint(out, "<!doctype html><body>cookie: ", html.EscapeString(r.Header.Get("Cookie")))
	})
	mux.HandleFunc("GET /rig/daemon/{order}", func(out http.ResponseWriter, r *http.Request) {
		w.orders <- r.PathValue("order")
		<-w.done
		_, _ = io.WriteString(out, "null")
	})
	mux.HandleFunc("POST /v1/chat/completions", w.reply)
	return w
}

// reply streams half of what the model says, and waits.
func (w *world) reply(out http.ResponseWriter, r *http.Request) {
	out.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(out, `data: {"choices": [{"delta": {"content": %q}}]}`+"\n\n", markup)
	out.(http.Flusher).Flush()
	select {
	case <-w.finish:
		fmt.Fprint(out, `data: {"choices": [{"delta": {"content": " and the rest"}, "finish_reason": "stop"}]}`+"\n\ndata: [DONE]\n\n")
	case <-r.Context().Done():
	}
}

// withTLS makes a site's files serve a certificate of the standard library's.
func withTLS(t *testing.T, files map[string]string) {
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	rig.Must(t, err)
	files["key.pem"] = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	files["cert.pem"] = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}))
	files["thingward.json"] = strings.Replace(files["thingward.json"], `"fleet"`, `"listen_tls": {"cert": "cert.pem", "key": "key.pem"}, "fleet"`, 1)
}

func newSite(t *testing.T, w *world, changes ...func(*testing.T, map[string]string)) *rig.Site {
	files := map[string]string{}
	entries, err := os.ReadDir("testdata")
	rig.Must(t, err)
	fill := strings.NewReplacer("$DEVICE", w.URL, "$PORT", fmt.Sprint(rig.FreePort(t)), "$MARKUP", markup)
	for _, entry := range entries {
		content, err := os.ReadFile("testdata/" + entry.Name())
		rig.Must(t, err)
		files[entry.Name()] = fill.Replace(string(content))
	}
	for _, change := range changes {
		change(t, files)
	}
	site := rig.NewSite(t, files, "ALICE_TOKEN="+aliceToken, "BOB_TOKEN="+bobsToken, "CLIENT_TOKEN="+clientToken,
		"OPENAI_API_BASE="+w.URL+"/v1", "OPENAI_API_KEY=none")
	site.Serve()
	return site
}

// TestInChromium runs browser/console.cjs against the built binary.
func TestInChromium(t *testing.T) {
	chromium := rig.Need(t, "chromium", "console")
	rig.Need(t, rig.Cache("console", "installed"), "console")
	w := newWorld(t)
	site := newSite(t, w)
	var link, secure struct{ URL string }
	newSite(t, w, withTLS).Decode(&secure, 0, "console", "alice")
	site.Decode(&link, 0, "console", "alice")
	demo := rig.Start(t, rig.NewSite(t, nil).Command("demo"))
	settings, err := json.Marshal(map[string]string{
		"chromium": chromium, "url": site.URL, "link": link.URL, "world": w.URL, "folder": site.Folder, "markup": markup, "bob": bobsToken, "client": clientToken,
		"secure": secure.URL, "demo": demo.Await(t, regexp.MustCompile(`Open the console.*: (http\S+)\n`))[1],
	})
	rig.Must(t, err)
	script := rig.Node(t, "browser/console.cjs", string(settings))
	script.Env = append(script.Env, "NODE_PATH="+rig.Cache("console", "node_modules"))
	script.Stdout = t.Output()
	browser := rig.Start(t, script)
	for {
		select {
		case order := <-w.orders:
			w.carryOut(t, site, order)
		case <-browser.Exited():
			if !script.ProcessState.Success() {
				t.Error("the script failed")
			}
			return
		}
	}
}

func (w *world) carryOut(t *testing.T, site *rig.Site, order string) {
	switch order {
	case "freeze":
		site.Daemon.Freeze(t)
	case "kill":
		site.Daemon.Stop(syscall.SIGKILL)
	case "serve":
		site.Serve()
	}
	w.done <- struct{}{}
}
