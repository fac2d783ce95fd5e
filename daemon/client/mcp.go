package client

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"syscall"

	"thingward/daemon/api"
)

// MCP joins in and out to the daemon's MCP server until either side ends. A read of in or
// a write to out may still be waiting when it returns, since neither can be interrupted.
//
// It copies, where it could pass its descriptors to the daemon. A host can keep the lock of
// its own pipe for ever, and the daemon's thread would then wait where no signal ends it.
func (c *Client) MCP(ctx context.Context, in io.Reader, out io.Writer) error {
	var conn *net.UnixConn
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { conn, _ = got.Conn.(*net.UnixConn) }}
	response, err := c.send(httptrace.WithClientTrace(ctx, trace), request{method: http.MethodGet, path: "/mcp/stdio", header: map[string]string{
		"Connection": "Upgrade", "Upgrade": api.StdioProtocol,
	}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if conn == nil || response.StatusCode != http.StatusSwitchingProtocols {
		return errors.New("the daemon does not serve MCP on this socket")
	}
	if err := waitInKernel(conn); err != nil {
		return err
	}
	// Only these interrupt a blocking read or write, which Close waits for. They fail if the daemon has gone.
	defer func() { _, _ = conn.CloseWrite(), conn.CloseRead() }()

	var hostLeft atomic.Bool
	go func() {
		hostLeft.Store(relay(conn, in) == nil)
		_ = conn.CloseWrite() // The other direction reports a failure.
	}()
	answered := make(chan error, 1)
	go func(answers io.Reader) { answered <- relay(out, answers) }(response.Body)
	select {
	case <-ctx.Done():
		return nil
	case err = <-answered:
	}
	if hostLeft.Load() || errors.Is(err, syscall.EPIPE) { // The latter is a host that closed its end of out.
		return nil
	}
	return errors.Join(errEnded, err)
}

// waitInKernel puts conn in blocking mode. An answer then wakes the one thread that
// passes it on, where Go's poller would wake several.
func waitInKernel(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) { failure = syscall.SetNonblock(int(fd), false) })
	return errors.Join(err, failure)
}

// relay copies with plain reads and writes, and never by splice(2), which would hold the lock of the host's pipe.
func relay(to io.Writer, from io.Reader) error {
	_, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
	return err
}
