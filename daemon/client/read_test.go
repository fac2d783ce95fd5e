package client

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

// Version 0.1.0 ends a reading so, and may still be serving after an upgrade.
func TestAReadingIsOneLineThoughTheDaemonEndsItWithANewline(t *testing.T) {
	const reading = `{"value":1,"age":0,"live":true,"valid":true}`
	daemon := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, reading+"\n") }))
	defer daemon.Close()
	if got, err := (&Client{URL: daemon.URL, Token: "any"}).ReadDocument(t.Context(), "fan__speed", nil); string(got) != reading {
		t.Errorf("got %q, %v", got, err)
	}
}
