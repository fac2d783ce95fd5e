package main

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"thingward/daemon/daemontest"
	"thingward/hil/rig"
)

// An mcpHost has started the rover through `thingward mcp`, and reads none of its answers.
type mcpHost struct {
	*rig.Process
	requests, answers *os.File
}

func startMCPHost(t *testing.T, site *daemontest.Site, pair func() (r, w *os.File, err error)) mcpHost {
	in, requests, err := pair()
	site.Must(err)
	answers, out, err := pair()
	site.Must(err)
	t.Cleanup(func() { requests.Close(); answers.Close() })
	command := process("mcp agent")
	command.Stdin, command.Stdout = in, out
	host := mcpHost{rig.Start(t, command), requests, answers}
	in.Close()
	out.Close()
	_, err = io.WriteString(requests, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"rover__drive","arguments":{"speed":1,"hold_seconds":400}}}`+"\n")
	site.Must(err)
	awaitReceived(t, site, drove)
	return host
}

// ask makes n requests with long answers.
func (h mcpHost) ask(n int) {
	_, _ = io.WriteString(h.requests, strings.Repeat(`{"jsonrpc":"2.0","id":2,"method":"tools/list"}`+"\n", n))
}

// socketPair is what Node.js gives a child for each stream.
func socketPair() (r, w *os.File, err error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	return os.NewFile(uintptr(fds[0]), "r"), os.NewFile(uintptr(fds[1]), "w"), err
}

func TestGuarantee6HoldOverStdioEndsWithEitherSide(t *testing.T) {
	for name, test := range map[string]struct {
		pair func() (r, w *os.File, err error)
		end  func(host mcpHost, daemon *rig.Process)
		code int
	}{
		"the host closes its socket": {socketPair, func(h mcpHost, _ *rig.Process) { h.requests.Close() }, 0},
		"the host stops listening":   {os.Pipe, func(h mcpHost, _ *rig.Process) { h.answers.Close(); h.ask(1) }, 0},
		"SIGTERM with a full pipe":   {os.Pipe, func(h mcpHost, _ *rig.Process) { h.ask(4000); h.Stop(syscall.SIGTERM) }, 0},
		"the daemon ends":            {socketPair, func(_ mcpHost, daemon *rig.Process) { daemon.Stop(syscall.SIGTERM) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			site := newSite(t)
			daemon := serveProcess(t)
			host := startMCPHost(t, site, test.pair)
			test.end(host, daemon)
			awaitReceived(t, site, stood)
			if <-host.Exited(); host.ProcessState.ExitCode() != test.code {
				t.Errorf("%v: %s", host.ProcessState, host.Output())
			}
		})
	}
}
