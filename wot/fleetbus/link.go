package fleetbus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"thingward/wot"
	"thingward/wot/chans"
)

// A Broker is where a bus is.
type Broker struct {
	// Address is host:port.
	Address string  `json:"address"`
	Secure  bool    `json:"secure"`
	TLS     wot.TLS `json:"tls,omitzero"`
	Prefix  string  `json:"prefix"`
}

// URL returns the broker's address as forms have it.
func (b Broker) URL() string {
	if b.Secure {
		return "mqtts://" + b.Address
	}
	return "mqtt://" + b.Address
}

// A Login is an account at the broker. The zero Login is anonymous.
type Login struct {
	User     string     `json:"user" required:"true" doc:"The broker's user name, which is also the subject of its token."`
	Password wot.Secret `json:"password_env,omitempty" doc:"Names the environment variable or systemd credential that holds its password."`
}

// A Conn is one clean MQTT 5 session. It never reconnects or resends.
type Conn interface {
	// Publish returns once the broker has the message. An error means that it may
	// have been delivered, unless it wraps [wot.ErrNotSent].
	Publish(context.Context, *Message) error
	// Subscribe returns once the broker has agreed. hear must not block, and is not
	// called once cancel has returned.
	Subscribe(ctx context.Context, filter string, qos byte, hear func(*Message)) (cancel func(), err error)
	Done() <-chan struct{}
	Err() error
	Close()
}

// Dial connects. will may be nil.
type Dial func(ctx context.Context, broker Broker, login Login, will *Message) (Conn, error)

// ErrGone says that a gateway has left the bus.
var ErrGone = errors.New("the gateway is down")

// ErrForbidden is wrapped by the error of a publication that the broker refused.
var ErrForbidden = errors.New("the broker's rules forbid it")

// ErrOverLimit is wrapped instead if that was for the message's size or a quota.
var ErrOverLimit = errors.New("it is over a limit of the broker's")

var (
	errConnecting = errors.New("still connecting")
	errClosed     = errors.New("the connection was closed")
)

// A Link keeps a connection up.
type Link struct {
	address string
	cancel  context.CancelFunc
	stopped chan struct{}
	retry   chan struct{}

	mu      sync.Mutex
	conn    Conn
	err     error
	since   time.Time
	changed chan struct{}
}

// Keep connects in the background, and again whenever the connection ends. serve
// runs on each connection with a context that ends with it, and ends it by returning.
func Keep(broker Broker, login Login, connect func(context.Context) (Conn, error), serve func(context.Context, Conn) error) *Link {
	ctx, cancel := context.WithCancel(context.Background())
	l := &Link{
		address: broker.URL(), cancel: cancel, stopped: make(chan struct{}), retry: make(chan struct{}, 1),
		err: errConnecting, since: time.Now(), changed: make(chan struct{}),
	}
	if login.User != "" {
		l.address += " as " + login.User
	}
	go func() {
		defer close(l.stopped)
		defer l.set(nil, errClosed)
		var backoff wot.Backoff
		for again := true; again; again = backoff.Wait(ctx, l.retry) {
			conn, err := connect(ctx)
			if started := time.Now(); err == nil {
				l.set(conn, nil)
				if err = use(ctx, conn, serve); time.Since(started) > time.Second {
					backoff.Reset()
				}
			}
			l.set(nil, err)
		}
	}()
	return l
}

func use(ctx context.Context, conn Conn, serve func(context.Context, Conn) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		<-conn.Done()
		cancel()
	})
	err := serve(ctx, conn)
	if conn.Err() != nil || err == nil {
		err = conn.Err()
	}
	conn.Close()
	watching.Wait()
	if err == nil {
		return errClosed
	}
	return err
}

func (l *Link) set(conn Conn, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if conn != nil || l.conn != nil {
		l.since = time.Now()
	}
	l.conn, l.err = conn, err
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *Link) current() (conn Conn, changed <-chan struct{}, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil {
		return l.conn, l.changed, l.conn.Err()
	}
	return nil, l.changed, l.err
}

// Conn returns the connection if there is one now. It waits only for the first attempt
// to connect or, if urgent, for one more.
func (l *Link) Conn(ctx context.Context, urgent bool) (Conn, error) {
	conn, changed, err := l.current()
	if err != nil && (urgent || errors.Is(err, errConnecting)) {
		chans.Signal(l.retry)
		select {
		case <-changed:
		case <-l.stopped:
		case <-ctx.Done():
		}
		conn, _, err = l.current()
	}
	if err != nil {
		return nil, fmt.Errorf("no connection to %s: %w", l.address, err)
	}
	return conn, nil
}

// Report gives the link's health.
func (l *Link) Report() wot.Link {
	_, _, err := l.current()
	l.mu.Lock()
	defer l.mu.Unlock()
	report := wot.Link{Address: l.address, Up: err == nil, Since: l.since}
	if err != nil {
		report.Problem = err.Error()
	}
	return report
}

// Close disconnects, and waits for serve to return.
func (l *Link) Close() {
	l.cancel()
	<-l.stopped
}
