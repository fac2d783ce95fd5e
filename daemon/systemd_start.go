package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/activation"

	"thingward/daemon/api"
	"thingward/daemon/config"
	"thingward/safety"
	"thingward/wot/chans"
)

const (
	// mendPatience is below systemd's TimeoutStartSec, and bounds the wait of the
	// units that are ordered after ours.
	mendPatience = time.Minute
	mendEvery    = time.Second
	// commandPatience outlasts the daemon of a command that began at the same moment.
	commandPatience = 2 * time.Second
	// retryEvery is slower, since these attempts may write to the record.
	retryEvery = 10 * time.Second
)

// StartService is [Start] for the process that systemd runs. It serves the sockets
// that systemd hands over, and reports to systemd until Close. Without systemd it is
// just Start, but waits a moment for the state folder.
//
// A first failure is returned at once, so that `systemctl start` fails. When systemd
// then starts the unit again it waits for the cause to be mended, which keeps the
// reason on show and spares the journal and the record a restart loop.
func StartService(ctx context.Context, options Options) (*Daemon, error) {
	options.inherited, options.lockPatience = activation.Files(true), commandPatience
	defer func() {
		for _, file := range options.inherited {
			_ = file.Close() // Each listener has a copy.
		}
	}()
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return Start(ctx, options)
	}
	marker, remembers := filepath.Join(runtimeFolder(), "failed"), runtimeFolder() != ""
	failedBefore := remembers && os.Remove(marker) == nil

	d, err := Start(ctx, options)
	if err != nil && failedBefore {
		d, err = awaitMending(ctx, options, err)
	} else if err != nil && remembers {
		_ = os.WriteFile(marker, nil, 0o600) // Without it, the next start fails at once too.
	}
	if err != nil {
		notify(failureField(err))
		return nil, err
	}
	d.supervise()
	return d, nil
}

func failureField(err error) string {
	if problems, broken := errors.AsType[config.Problems](err); broken {
		return statusField("NOT SERVING until this is mended: " + firstOf(problems))
	}
	return statusField("NOT SERVING: " + err.Error())
}

func firstOf(problems config.Problems) string {
	if len(problems) > 1 {
		return fmt.Sprintf("%v (and %d more: run thingward check)", problems[0], len(problems)-1)
	}
	return problems[0].Error()
}

// awaitMending tries to start until mendPatience is over. Meanwhile it keeps trying
// the stops of whatever was left open, since at boot their devices may come up later.
func awaitMending(ctx context.Context, options Options, failure error) (d *Daemon, err error) {
	defer turnAway(options.inherited)()
	stopped := false
	for deadline := time.Now().Add(mendPatience); ; failure = err {
		notify(failureField(failure))
		pause := retryEvery
		if _, broken := errors.AsType[config.Problems](failure); broken {
			pause = mendEvery
		}
		if !stopped {
			_, err := Recover(options)
			stopped = err == nil || errors.Is(err, ErrNoState)
		}
		if time.Now().After(deadline) || !chans.Sleep(ctx, pause) {
			return nil, failure
		}
		if d, err = Start(ctx, options); err == nil {
			return d, nil
		}
	}
}

// turnAway answers on systemd's sockets while we do not serve. A call that waited in
// their queue instead would reach its device long after it was made.
func turnAway(sockets []*os.File) (end func()) {
	server := &http.Server{ReadHeaderTimeout: time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		api.WriteProblem(w, http.StatusServiceUnavailable, safety.Result{Outcome: safety.Failed, Detail: "Thingward is not serving: see systemctl status thingward"})
	})}
	server.SetKeepAlivesEnabled(false)
	var serving sync.WaitGroup
	for _, file := range sockets {
		if listener, err := net.FileListener(file); err == nil { // Start reports one that is unfit.
			serving.Go(func() { _ = server.Serve(listener) })
		}
	}
	return func() {
		_ = server.Close()
		serving.Wait()
	}
}

func beyondLoopback(socket *os.File) bool {
	listener, err := net.FileListener(socket)
	if err != nil { // listenInherited reports it.
		return false
	}
	defer listener.Close()
	address, isTCP := listener.Addr().(*net.TCPAddr)
	return isTCP && !address.IP.IsLoopback()
}

// listenInherited serves systemd's sockets. A TCP one replaces "listen".
func (d *Daemon) listenInherited(settings config.Settings) error {
	for _, file := range d.options.inherited {
		listener, err := net.FileListener(file)
		if err != nil {
			return fmt.Errorf("the socket unit must give only ListenStream sockets: %w", err)
		}
		switch address, isTCP := listener.Addr().(*net.TCPAddr); {
		case !isTCP:
			d.serve(listener)
		case address.IP.IsLoopback() || settings.Secure:
			d.serveTCP(listener, settings)
		default:
			_ = listener.Close()
			return fmt.Errorf(`the socket unit listens on %s, and beyond loopback that needs "listen_tls", or tokens would cross the network in the clear`, address)
		}
	}
	return nil
}
