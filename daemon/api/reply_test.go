package api

import (
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// onePipe is a listener with one connection, which works on virtual time.
type onePipe chan net.Conn

func (p onePipe) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (onePipe) Close() error   { return nil }
func (onePipe) Addr() net.Addr { return &net.UnixAddr{} }

func TestLargeReplyWaitsForASlowClientButNotForAStalledOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, sip = 1 << 20, 128 << 10
		client, server := net.Pipe()
		defer client.Close()
		listener, ended := make(onePipe, 1), make(chan time.Time, 1)
		listener <- server
		close(listener)
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			writeParts(w, make([]byte, size))
			ended <- time.Now()
		}))
		_, _ = io.WriteString(client, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
		for range 4 {
			time.Sleep(stalled / 2)
			if _, err := io.CopyN(io.Discard, client, sip); err != nil {
				t.Fatal(err)
			}
		}
		if stopped := time.Now(); (<-ended).Sub(stopped) != stalled {
			t.Errorf("it was cut off after %v", time.Since(stopped))
		}
	})
}
