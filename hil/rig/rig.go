// Package rig starts the outside programs that end-to-end tests run against.
package rig

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Patience bounds every wait. It is long because only a failing test uses it up.
const Patience = 60 * time.Second

// T is what a rig needs of a test. The benchmark program supplies its own.
type T interface {
	Helper()
	Cleanup(func())
	TempDir() string
	Failed() bool
	Logf(format string, args ...any)
	Skipf(format string, args ...any)
	Fatal(args ...any)
	Fatalf(format string, args ...any)
}

// Must ends the test on an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Root returns the top of the source tree.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Cache returns the path of something that a script in .ci/install has installed.
func Cache(elem ...string) string {
	folder := os.Getenv("THINGWARD_CACHE")
	if folder == "" {
		folder = filepath.Join(os.Getenv("HOME"), ".cache", "thingward")
	}
	return filepath.Join(append([]string{folder}, elem...)...)
}

// Need returns the path of a program, from an installed toolchain or else on PATH, or
// of a file given by its absolute path. If it is missing the test is skipped, or fails
// in CI, naming the script in .ci/install that provides it.
func Need(t T, name, script string) string {
	t.Helper()
	if _, err := os.Stat(name); err == nil && filepath.IsAbs(name) {
		return name
	}
	installed, _ := filepath.Glob(Cache("toolchains", "*", "bin", name)) // A bad pattern matches nothing.
	for _, candidate := range append(installed, name, "/usr/sbin/"+name) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	giveUp := t.Skipf
	if os.Getenv("CI") != "" {
		giveUp = t.Fatalf
	}
	giveUp("missing %s: run .ci/install/%s.sh", name, script)
	return ""
}

// Eventually waits until done reports true.
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > Patience {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// portsGiven keeps FreePort from giving a port twice, or the next, where libcoap serves DTLS.
var portsGiven atomic.Int64

// FreePort returns a loopback port that is free for both TCP and UDP. It is below the
// ephemeral range, so that no outgoing connection takes it before its server does.
func FreePort(t T) int {
	t.Helper()
	const first, count = 10_000, 22_000
	for range count {
		ip, port := net.IPv4(127, 0, 0, 1), first+int((int64(os.Getpid())*997+portsGiven.Add(2))%count)
		tcp, err := net.ListenTCP("tcp", &net.TCPAddr{IP: ip, Port: port})
		if err != nil {
			continue
		}
		udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: ip, Port: port})
		_ = tcp.Close()
		if err == nil {
			_ = udp.Close()
			return port
		}
	}
	t.Fatal("no loopback port is free")
	return 0
}

// AwaitPort waits until a loopback TCP port accepts connections.
func AwaitPort(t T, port int) {
	t.Helper()
	Eventually(t, fmt.Sprint("port ", port), func() bool { return accepts(port) })
}

func accepts(port int) bool {
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
	return err == nil && conn.Close() == nil
}

// A Process is a program that ends with its test.
type Process struct {
	*exec.Cmd
	exited chan struct{}
	mu     sync.Mutex
	output bytes.Buffer
	follow func(line string)
}

// Start runs cmd, collecting whichever of its outputs are not already taken. A
// failed test logs them.
func Start(t T, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = p
	}
	if cmd.Stderr == nil {
		cmd.Stderr = p
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL // A test that panics or times out runs no cleanup.
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // Tests read the exit code from ProcessState.
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Stop(syscall.SIGKILL)
		if t.Failed() && p.Output() != "" {
			t.Logf("%s said:\n%s", filepath.Base(cmd.Path), p.Output())
		}
	})
	return p
}

func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.output.Write(data)
	for p.follow != nil && bytes.IndexByte(p.output.Bytes(), '\n') >= 0 {
		line, _ := p.output.ReadString('\n')
		p.follow(line)
	}
	return len(data), nil
}

// Follow hands each line to deliver, those so far included, in place of collecting it.
func (p *Process) Follow(deliver func(line string)) {
	p.mu.Lock()
	p.follow = deliver
	p.mu.Unlock()
	_, _ = p.Write(nil)
}

// Output returns what the program has printed so far.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Exited is closed when the program has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Stop sends the signal and waits for the program to end.
func (p *Process) Stop(signal syscall.Signal) {
	_ = p.Process.Signal(signal) // It may have ended already.
	<-p.exited
}

// Await waits until the program has printed a match, and returns its groups.
func (p *Process) Await(t T, pattern *regexp.Regexp) (match []string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%s to print %q", filepath.Base(p.Path), pattern), func() bool {
		select {
		case <-p.exited:
			if !pattern.MatchString(p.Output()) {
				t.Fatalf("%s ended with %v", filepath.Base(p.Path), p.ProcessState)
			}
		default:
		}
		match = pattern.FindStringSubmatch(p.Output())
		return match != nil
	})
	return match
}

// Freeze returns once SIGSTOP has reached every thread. Until then one may still serve a request.
func (p *Process) Freeze(t T) {
	t.Helper()
	Must(t, p.Process.Signal(syscall.SIGSTOP))
	Eventually(t, "the process to freeze", func() bool {
		threads, _ := filepath.Glob(p.procFile("task/*/status")) // The pattern is sound.
		return !slices.ContainsFunc(threads, func(path string) bool {
			status, err := os.ReadFile(path)
			return err == nil && !strings.Contains(string(status), "(stopped)")
		})
	})
}
