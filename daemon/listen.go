package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"thingward/daemon/api"
	"thingward/daemon/config"
	"thingward/daemon/socket"
)

// drainPatience is how long answers under way get to leave at shutdown.
const drainPatience = time.Second

func (d *Daemon) listen(settings config.Settings) error {
	d.server = &http.Server{
		Handler: d.api, ConnContext: api.ConnContext, ConnState: d.api.ConnState,
		// ReadTimeout ends with the body, so it cuts no stream or held call short.
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, IdleTimeout: 5 * time.Minute,
		MaxHeaderBytes: 16 << 10,
		// HTTP/2 buffers this much of bodies before any handler has counted them.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerConnection: 128 << 10},
		// Anyone who can connect can cause these lines.
		ErrorLog: slog.NewLogLogger(d.log.Handler(), slog.LevelDebug),
	}
	// TCP goes first, so that whoever finds the socket finds a daemon that stays.
	if err := d.listenInherited(settings); err != nil {
		return err
	}
	if d.options.HTTP && settings.Address != "" && d.url == "" {
		if err := d.listenTCP(settings); err != nil {
			return err
		}
	}
	if !d.options.Socket {
		return nil
	}
	// A full disk may take no new file, and either socket alone carries a stop.
	private := d.listenUnix(d.home.Private(), nil)
	public := d.listenUnix(d.home.Public())
	if private != nil && public != nil {
		return fmt.Errorf("cannot listen on a Unix socket: %w", errors.Join(private, public))
	}
	if err := errors.Join(private, public); err != nil {
		d.log.Warn("one of the two sockets is missing, so commands may need --socket", "error", err)
	}
	return nil
}

func (d *Daemon) listenTCP(settings config.Settings) error {
	listener, err := net.Listen("tcp", settings.Address)
	if err != nil {
		return fmt.Errorf(`%w; set "listen" to another address`, err)
	}
	d.serveTCP(listener, settings)
	return nil
}

func (d *Daemon) serveTCP(listener net.Listener, settings config.Settings) {
	d.url = "http://" + listener.Addr().String()
	if settings.Secure {
		d.url = "https://" + listener.Addr().String()
		listener = tls.NewListener(listener, &tls.Config{
			MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"},
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return d.certificate.Load(), nil },
		})
	}
	d.serve(listener)
}

func (d *Daemon) listenUnix(path string, err error) error {
	if err != nil {
		return err
	}
	listener, err := socket.Listen(path)
	if err == nil {
		d.socket = cmp.Or(d.socket, path)
		d.serve(listener)
	}
	return err
}

func (d *Daemon) serve(listener net.Listener) {
	d.listeners = append(d.listeners, listener)
	d.workers.Go(func() {
		if err := d.server.Serve(listener); d.running.Err() == nil {
			d.log.Error("a listener failed", "address", listener.Addr(), "error", err)
		}
	})
}

func (d *Daemon) stopListening() {
	if d.server == nil {
		return
	}
	// A socket's file must be gone before the lock is, even if Serve never began.
	for _, listener := range d.listeners {
		_ = listener.Close()
	}
	d.api.Close()
	d.mcp.Close()
	ctx, cancel := context.WithTimeout(context.Background(), drainPatience)
	defer cancel()
	_ = d.server.Shutdown(ctx) // Close ends whatever is left.
	_ = d.server.Close()
}
