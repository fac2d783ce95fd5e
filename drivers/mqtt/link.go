package mqtt

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"
	"time"

	"thingward/wot"
	"thingward/wot/chans"
)

// firstWait is how long a command waits for a link that was only just opened.
const firstWait = 3 * time.Second

var errConnecting = errors.New("still connecting")

// A broker is a server and a login. Forms with equal brokers share a connection.
type broker struct {
	scheme, host, port string
	user               string
	password           wot.Secret
	tls                wot.TLS
}

func (b broker) url() *url.URL {
	return &url.URL{Scheme: b.scheme, Host: net.JoinHostPort(b.host, b.port)}
}

// dial reads secrets and certificates anew, so renewed ones are picked up.
func (b broker) dial(ctx context.Context) (conn *Conn, err error) {
	options := Options{Address: b.url().Host, User: b.user}
	if b.password != "" {
		if options.Password, err = b.password.Reveal(); err != nil {
			return nil, fmt.Errorf("credentials.password_env %w", err)
		}
	}
	if b.scheme == "mqtts" {
		if options.TLS, err = b.tls.Config(); err != nil {
			return nil, err
		}
		options.TLS.ServerName = b.host
	}
	return Dial(ctx, options)
}

// A link keeps a connection to a broker up.
type link struct {
	broker    broker
	cancel    context.CancelFunc
	stopped   chan struct{}
	retry     chan struct{}
	exchanges exchanges

	mu    sync.Mutex
	state *linkState
}

// A linkState is a connection, or why there is none. It never changes.
type linkState struct {
	conn     *Conn
	err      error
	since    time.Time
	replaced chan struct{}
}

func (s *linkState) problem() error {
	if s.conn != nil {
		return s.conn.Err()
	}
	return s.err
}

func openLink(b broker) *link {
	ctx, cancel := context.WithCancel(context.Background())
	l := &link{
		broker: b, cancel: cancel, stopped: make(chan struct{}), retry: make(chan struct{}, 1),
		state: &linkState{err: errConnecting, since: time.Now(), replaced: make(chan struct{})},
	}
	go l.run(ctx)
	return l
}

func (l *link) run(ctx context.Context) {
	defer close(l.stopped)
	defer l.set(nil, errClosed)
	var backoff wot.Backoff
	for again := true; again; again = backoff.Wait(ctx, l.retry) {
		conn, err := l.broker.dial(ctx)
		l.set(conn, err)
		if err != nil {
			continue
		}
		connected := time.Now()
		select {
		case <-conn.Done():
		case <-ctx.Done():
		}
		conn.Close()
		// A broker that drops us at once is backed off from like one that is down.
		if time.Since(connected) > time.Second || errors.Is(conn.Err(), errLate) {
			backoff.Reset()
		}
	}
}

func (l *link) set(conn *Conn, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.state
	l.state = &linkState{conn: conn, err: err, since: time.Now(), replaced: make(chan struct{})}
	if conn == nil && old.conn == nil {
		l.state.since = old.since
	}
	close(old.replaced)
}

func (l *link) current() *linkState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

func (l *link) Close() error {
	l.cancel()
	<-l.stopped
	l.exchanges.close()
	return nil
}

// connection returns the connection if there is one now. It waits only for the
// first attempt to connect or, for a stop, for one more.
func (l *link) connection(ctx context.Context, stop bool) (*Conn, error) {
	state := l.current()
	if state.problem() == nil {
		return state.conn, nil
	}
	if stop {
		chans.Signal(l.retry)
		l.awaitChange(ctx, state)
	} else if errors.Is(state.err, errConnecting) {
		ctx, cancel := context.WithTimeout(ctx, firstWait)
		defer cancel()
		l.awaitChange(ctx, state)
	}
	state = l.current()
	if err := state.problem(); err != nil {
		return nil, fmt.Errorf("no connection to %s: %w", l.broker.url(), err)
	}
	return state.conn, nil
}

// awaitConnection waits until there is a connection.
func (l *link) awaitConnection(ctx context.Context) (*Conn, error) {
	for ctx.Err() == nil {
		state := l.current()
		if state.problem() == nil {
			return state.conn, nil
		}
		if errors.Is(state.err, errClosed) {
			return nil, errClosed
		}
		l.awaitChange(ctx, state)
	}
	return nil, ctx.Err()
}

func (l *link) awaitChange(ctx context.Context, state *linkState) {
	select {
	case <-state.replaced:
	case <-l.stopped:
	case <-ctx.Done():
	}
}

func (b broker) linkAddress() string {
	address := b.url()
	if b.user != "" {
		address.User = url.User(b.user)
	}
	return address.String()
}

func (l *link) report() wot.Link {
	state := l.current()
	report := wot.Link{Address: l.broker.linkAddress(), Up: true, Since: state.since}
	if err := state.problem(); err != nil {
		report.Up, report.Problem = false, err.Error()
	}
	return report
}
