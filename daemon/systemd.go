package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	sd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"

	"thingward/wot/chans"
)

const (
	// feedsPerTimeout leaves room for one feed to be late.
	feedsPerTimeout = 3
	statusEvery     = 2 * time.Second
	// longestStatus keeps a message well inside the datagram that systemd reads.
	longestStatus = 1000
)

func notify(lines ...string) {
	_, _ = sd.SdNotify(false, strings.Join(lines, "\n")) // systemd's own timeouts catch what is lost.
}

// statusField keeps text to one field, since a line break would start an order to systemd.
func statusField(text string) string {
	text = strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
	return "STATUS=" + strings.ToValidUTF8(text[:min(len(text), longestStatus)], "")
}

// A supervisor is what the daemon remembers of systemd.
type supervisor struct {
	// present is set once systemd has been told that the daemon is ready.
	present atomic.Bool

	mu sync.Mutex
	// shown is the status line that it was last given.
	shown string
}

// tell sends the states with a status line. With no states, it sends only a new line.
func (s *supervisor) tell(line string, states ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if line != s.shown || len(states) > 0 {
		s.shown = line
		notify(append(states, statusField(line))...)
	}
}

// supervise says that the daemon is ready, and keeps systemd informed until Close.
func (d *Daemon) supervise() {
	d.supervisor.present.Store(true)
	d.linkSocket()
	if timeout, _ := sd.SdWatchdogEnabled(false); timeout > 0 {
		d.workers.Go(func() { feedWatchdog(d.running, timeout, d.kernel.Alive, d.log) })
	}
	d.supervisor.tell(headline(d.Status()), sd.SdNotifyReady)
	// Apart from the watchdog, so that a driver that is slow to report starves nothing.
	d.workers.Go(func() {
		for chans.Sleep(d.running, statusEvery) {
			if line := headline(d.Status()); d.running.Err() == nil {
				d.supervisor.tell(line)
			}
		}
	})
}

// feedWatchdog feeds it only after a timer has fired and the probe has passed.
func feedWatchdog(ctx context.Context, timeout time.Duration, alive func(grace time.Duration) error, log *slog.Logger) {
	period := timeout / feedsPerTimeout
	for chans.Sleep(ctx, period) {
		if err := alive(period); err != nil {
			log.Error("the watchdog is not fed", "error", err)
			continue
		}
		notify(sd.SdNotifyWatchdog)
	}
}

// notifyReload says that a reload begins, and returns what says that it is over.
func (d *Daemon) notifyReload() (done func()) {
	if !d.supervisor.present.Load() {
		return func() {}
	}
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // Linux always has this clock.
	notify(sd.SdNotifyReloading, fmt.Sprint("MONOTONIC_USEC=", now.Nano()/int64(time.Microsecond)))
	return func() { d.supervisor.tell(headline(d.Status()), sd.SdNotifyReady) }
}

func (d *Daemon) notifyStopping() {
	if d.supervisor.present.Load() {
		notify(sd.SdNotifyStopping, statusField("stopping whatever is open"))
	}
}

// linkSocket gives the public socket a fixed name, for programs other than our command.
func (d *Daemon) linkSocket() {
	folder := runtimeFolder()
	if target, err := d.home.Public(); err == nil && filepath.Dir(target) == folder {
		link := filepath.Join(folder, "socket")
		_ = os.Remove(link) // If it stays, Symlink says so.
		if err := os.Symlink(filepath.Base(target), link); err != nil {
			d.log.Warn("the socket has no fixed name", "error", err)
		}
	}
}

// runtimeFolder returns the unit's RuntimeDirectory, or "".
func runtimeFolder() string {
	first, _, _ := strings.Cut(os.Getenv("RUNTIME_DIRECTORY"), ":")
	return first
}

// headline is the line in `systemctl status`. Every user can read that, so it
// holds no caller's text.
func headline(s Status) string {
	var parts []string
	add := func(given bool, format string, args ...any) {
		if given {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	down := 0
	for _, link := range s.Links {
		if !link.Up {
			down++
		}
	}
	add(s.Latch.Set, "STOPPED until a person resumes")
	add(len(s.Stops) > 0, "STOPS NOT THROUGH: %d", len(s.Stops))
	add(s.Record.Fault != "", "RECORD UNWRITABLE: %s", s.Record.Fault)
	add(s.Simulated, "SIMULATED")
	add(true, "Things: %d", s.Config.Things)
	add(len(s.Links) > 0, "links up: %d of %d", len(s.Links)-down, len(s.Links))
	add(len(s.Open) > 0, "open calls: %d", len(s.Open))
	if rejected := s.Config.Rejected; rejected != nil {
		add(true, "a newer configuration is REJECTED: %s", firstOf(rejected.Problems))
	}
	return strings.Join(parts, "; ")
}
