package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coreos/go-systemd/v22/journal"

	"thingward/daemon/daemontest"
	"thingward/daemon/socket"
	"thingward/hil/rig"
	"thingward/safety"
)

// A manager is systemd's end of the notify socket. Like systemd it reads all the time,
// since the socket's queue is short and a full one blocks the daemon.
type manager struct {
	t        *testing.T
	messages chan string
}

func newManager(t *testing.T) manager {
	name := fmt.Sprintf("@thingward-%d-%s", os.Getpid(), t.Name())
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: name})
	rig.Must(t, err)
	m := manager{t, make(chan string, 4096)}
	var reading sync.WaitGroup
	reading.Go(func() {
		buffer := make([]byte, 4096)
		for n, err := conn.Read(buffer); err == nil; n, err = conn.Read(buffer) {
			m.messages <- string(buffer[:n])
		}
	})
	t.Cleanup(func() { _ = conn.Close(); reading.Wait() })
	t.Setenv("NOTIFY_SOCKET", name)
	t.Setenv("RUNTIME_DIRECTORY", os.Getenv("THINGWARD_RUNTIME_DIR"))
	return m
}

// await returns the next message that holds text.
func (m manager) await(text string) string {
	m.t.Helper()
	for limit := time.After(rig.Patience); ; {
		select {
		case message := <-m.messages:
			if strings.Contains(message, text) {
				return message
			}
		case <-limit:
			m.t.Fatalf("systemd was not told %q", text)
		}
	}
}

func (m manager) close(d *Daemon) {
	rig.Must(m.t, d.Close())
	m.await("STOPPING=1")
}

func TestServiceIsReadyAndFedWhileABrokerAndADeviceAreDown(t *testing.T) {
	site := daemontest.NewSite(t)
	down := fmt.Sprint("127.0.0.1:", rig.FreePort(t))
	const reading = `"properties": {"level": {"type": "number", "readOnly": true, "observable": true, "forms": [{"href": "level"%s}]}}`
	site.Write("things/tank.json", rig.TD("tank", "mqtt://"+down+"/", fmt.Sprintf(reading, "")))
	site.Write("things/well.json", rig.TD("well", "http://"+down+"/", fmt.Sprintf(reading, "")))
	site.Write("safety/dry.json", `{"require": {"rover__dock": [{"that": "tank__level > well__level", "max_age": 1}]}}`)
	systemd := newManager(t)
	t.Setenv("WATCHDOG_USEC", "2000000")

	d, err := StartService(t.Context(), Options{Config: site.Path, Socket: true})
	site.Must(err)
	defer systemd.close(d)
	// Being ready waits for no link, so the first line may not count them yet.
	if ready := systemd.await("READY=1\nSTATUS=Things: 3"); !strings.Contains(ready, "links up: 0 of") {
		systemd.await("STATUS=Things: 3; links up: 0 of")
	}
	systemd.await("WATCHDOG=1")
	d.Kernel().Call(t.Context(), safety.Call{Caller: "agent", Target: "rover__beep", Args: []byte(`{"volume":1}`)})
	site.Expect(`POST /beep {"volume":1}`)
	systemd.await("WATCHDOG=1")
	conn, err := net.Dial("unix", filepath.Join(runtimeFolder(), "socket"))
	site.Must(err)
	site.Must(conn.Close())

	site.Write("safety/dry.json", "{")
	_ = d.Reload()
	systemd.await("RELOADING=1\nMONOTONIC_USEC=")
	if ready := systemd.await("READY=1"); !strings.Contains(ready, "REJECTED") || !strings.Contains(ready, "dry.json:1:") {
		t.Errorf("got %q", ready)
	}
}

func TestStatusLineOfAReloadDoesNotOutstayItsCause(t *testing.T) {
	systemd := newManager(t)
	var s supervisor
	s.tell("calm", "READY=1")
	s.tell("calm")
	s.tell("busy", "READY=1")
	s.tell("calm")
	for _, want := range []string{"READY=1\nSTATUS=calm", "READY=1\nSTATUS=busy", "STATUS=calm"} {
		if got := systemd.await(""); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWatchdogIsFedOnlyAfterAProbeThatPassed(t *testing.T) {
	systemd := newManager(t)
	ctx, cancel := context.WithCancel(t.Context())
	asked, verdicts := make(chan bool), make(chan error)
	var feeding sync.WaitGroup
	feeding.Go(func() {
		feedWatchdog(ctx, 3*time.Millisecond, func(time.Duration) error { asked <- true; return <-verdicts }, slog.New(slog.DiscardHandler))
	})
	late := errors.New("a lease is overdue")
	<-asked
	for _, verdict := range []error{nil, late, late, nil, late} {
		verdicts <- verdict
		<-asked // The next probe hangs, as on a stuck kernel.
		notify("END")
		if fed := systemd.await("") == "WATCHDOG=1"; fed != (verdict == nil) {
			t.Errorf("after %v, fed is %v", verdict, fed)
		} else if fed {
			systemd.await("END")
		}
	}
	cancel()
	verdicts <- late
	feeding.Wait()
}

func TestBrokenServiceFailsOnceAndThenWaitsToBeMended(t *testing.T) {
	site := daemontest.NewSite(t)
	site.Write("safety/limits.json", "{\n]")
	systemd := newManager(t)
	options := Options{Config: site.Path}
	if _, err := StartService(t.Context(), options); err == nil {
		t.Fatal("it started")
	}
	if why := systemd.await("STATUS=NOT SERVING"); !strings.Contains(why, "limits.json:2:1") {
		t.Errorf("got %q", why)
	}
	started := make(chan *Daemon)
	go func() {
		d, err := StartService(t.Context(), options)
		if err != nil {
			t.Error(err)
		}
		started <- d
	}()
	systemd.await("STATUS=NOT SERVING")
	site.Write("safety/limits.json", daemontest.Limits)
	systemd.await("READY=1")
	systemd.close(<-started)
}

func TestInheritedSocketReplacesListenAndTurnsCallsAwayMeanwhile(t *testing.T) {
	site := daemontest.NewSite(t)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	site.Must(err)
	defer listener.Close()
	file, err := listener.File()
	site.Must(err)
	defer file.Close()
	address := "http://" + listener.Addr().String()
	health := func() int {
		response, err := http.Get(address + "/healthz")
		site.Must(err)
		defer response.Body.Close()
		return response.StatusCode
	}
	end := turnAway([]*os.File{file})
	if got := health(); got != http.StatusServiceUnavailable {
		t.Errorf("while not serving: %d", got)
	}
	end()
	d, err := Start(t.Context(), Options{Config: site.Path, HTTP: true, inherited: []*os.File{file}})
	site.Must(err)
	defer d.Close()
	if got := health(); got != http.StatusOK || d.URL() != address {
		t.Errorf("while serving at %s: %d", d.URL(), got)
	}
}

func TestStatusTextCannotGiveSystemdOrders(t *testing.T) {
	if got := statusField("a\nMAINPID=1\x00b"); got != "STATUS=a MAINPID=1 b" {
		t.Errorf("got %q", got)
	}
	if got := statusField("x" + strings.Repeat("é", longestStatus)); len(got) > longestStatus+len("STATUS=") || !strings.HasSuffix(got, "é") {
		t.Errorf("got %q", got)
	}
}

func TestJournalGetsEachAttributeAsAField(t *testing.T) {
	var got map[string]string
	log := slog.New(journalHandler{level: slog.LevelInfo, send: func(message string, priority journal.Priority, fields map[string]string) error {
		got = fields
		got["MESSAGE"], got["PRIORITY"] = message, fmt.Sprint(priority)
		return nil
	}})
	log.With("rule", "frost").WithGroup("call").Warn("refused", "max-age", "a\nb")
	log.Debug("not wanted")
	want := map[string]string{
		"MESSAGE": `refused rule="frost" call_max-age="a\nb"`, "PRIORITY": "4", "SYSLOG_IDENTIFIER": "thingward",
		"THINGWARD_RULE": "frost", "THINGWARD_CALL_MAX_AGE": "a\nb",
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestGuarantee6ShutdownStopsThoughSystemdIsNotReading(t *testing.T) {
	site := daemontest.NewSite(t)
	address := &net.UnixAddr{Name: fmt.Sprintf("@thingward-%d-deaf", os.Getpid())}
	deaf, err := net.ListenUnixgram("unixgram", address)
	site.Must(err)
	t.Setenv("NOTIFY_SOCKET", address.Name)
	d, err := StartService(t.Context(), Options{Config: site.Path})
	site.Must(err)
	for full := false; !full; { // A new sender that cannot write shows that the queue is full.
		filler, err := net.DialUnix("unixgram", nil, address)
		site.Must(err)
		raw, err := filler.SyscallConn()
		site.Must(err)
		site.Must(raw.Control(func(fd uintptr) { _, err = syscall.Write(int(fd), []byte("x")) }))
		full = errors.Is(err, syscall.EAGAIN)
		site.Must(filler.Close())
	}
	d.Kernel().Call(t.Context(), safety.Call{Caller: "agent", Target: "rover__drive", Args: []byte(`{"speed":1}`)})
	var closing sync.WaitGroup
	defer closing.Wait()
	defer deaf.Close()
	closing.Go(func() { _ = d.Close() })
	rig.Eventually(t, "the stop", func() bool { return slices.Contains(site.Received(), `POST /drive {"speed":0}`) })
}

func TestServiceWaitsOnlyAMomentForItsStateFolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		home := socket.Home{State: t.TempDir()}
		command, err := lockState(home)
		rig.Must(t, err)
		time.AfterFunc(commandPatience/2, func() { _ = command.Close() })
		service, err := awaitState(home, commandPatience)
		rig.Must(t, err)
		defer service.Close()
		if _, err := awaitState(home, commandPatience); !errors.Is(err, ErrLocked) {
			t.Errorf("a second service got %v", err)
		}
	})
}
