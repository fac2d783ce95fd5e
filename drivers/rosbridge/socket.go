package rosbridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"thingward/drivers/internal/tcp"
	"thingward/wot"
	"thingward/wot/chans"
)

const (
	dialTimeout = 5 * time.Second
	// A bridge that has been asked for a sign of life, and gives none for this long, is taken for dead.
	silenceLimit = 3 * time.Second
)

// dialTCP is replaced by tests that run on a fake clock.
var dialTCP = func(ctx context.Context, server string) (net.Conn, error) {
	conn, err := tcp.Dial(ctx, server)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// socket is one WebSocket to a bridge. However it ends it is reset, so no byte arrives afterwards.
type socket struct {
	server string
	raw    net.Conn
	ws     *websocket.Conn
	heard  atomic.Bool // since the last check for silence

	life  context.Context
	end   context.CancelCauseFunc
	mu    sync.Mutex // orders the start of tasks and the end of life
	tasks sync.WaitGroup
}

// dial connects, and passes the bridge's frames to handle, one at a time. An error from it ends the socket.
func dial(ctx context.Context, server string, handle func(*frame) error) (*socket, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	raw, err := dialTCP(ctx, server)
	if err != nil {
		return nil, fmt.Errorf("rosbridge at %s: %w", server, err)
	}
	client := &http.Client{
		Transport:     &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return raw, nil }},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	ws, _, err := websocket.Dial(ctx, "ws://"+server+"/", &websocket.DialOptions{HTTPClient: client}) //nolint:bodyclose // the library owns the body
	if err != nil {
		_ = raw.Close()
		return nil, fmt.Errorf("rosbridge at %s: %w", server, err)
	}
	ws.SetReadLimit(wot.MaxPayload)
	s := &socket{server: server, raw: raw, ws: ws}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.start(func() { s.fail(s.read(handle)) })
	s.start(s.watchSilence)
	return s, nil
}

func (s *socket) start(task func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() == nil {
		s.tasks.Go(task)
	}
}

// fail resets the socket. The first cause stays.
func (s *socket) fail(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end(cause)
	_ = s.raw.Close()
}

func (s *socket) failure() error {
	return fmt.Errorf("rosbridge at %s: %w", s.server, context.Cause(s.life))
}

// close resets the socket and waits until handle is no longer called.
func (s *socket) close() {
	s.fail(net.ErrClosed)
	s.tasks.Wait()
	_ = s.ws.CloseNow() // It only frees buffers by now.
}

func (s *socket) read(handle func(*frame) error) error {
	var pieces reassembly
	for {
		_, text, err := s.ws.Read(context.Background())
		if err != nil {
			return err
		}
		s.heard.Store(true)
		f, err := pieces.add(text)
		if f != nil {
			if err = f.complaint(); err == nil {
				err = handle(f)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (s *socket) watchSilence() {
	tick := time.NewTicker(silenceLimit)
	defer tick.Stop()
	for s.heard.Store(true); await(s.life, s, tick.C) == nil; s.ping() {
		if !s.heard.Swap(false) {
			s.fail(errors.New("the bridge has stopped answering"))
		}
	}
}

// ping returns a channel that closes once the bridge has read all that was written before.
func (s *socket) ping() <-chan struct{} {
	read := make(chan struct{})
	s.start(func() {
		if s.ws.Ping(s.life) == nil {
			s.heard.Store(true)
			close(read)
		}
	})
	return read
}

// write hands a request to the operating system. If that fails, so does the socket.
func (s *socket) write(ctx context.Context, request []byte) error {
	if err := s.ws.Write(ctx, websocket.MessageText, request); err != nil {
		s.fail(err)
		return s.failure()
	}
	return nil
}

// send writes a request, and returns once the bridge certainly has it: it has answered a ping that
// followed, or answered has closed. If ctx ends first the socket is reset, which recalls what is left.
func (s *socket) send(ctx context.Context, request []byte, answered <-chan struct{}) error {
	if err := wot.Expired(ctx); err != nil {
		return notSent(err)
	}
	if s.life.Err() != nil {
		return notSent(s.failure())
	}
	if err := s.write(ctx, request); err != nil {
		return err
	}
	select {
	case <-s.ping():
		return nil
	case <-answered:
	case <-s.life.Done():
	case <-ctx.Done():
	}
	if chans.Closed(answered) {
		return nil
	}
	s.fail(fmt.Errorf("no sign that the request arrived: %w", cmp.Or(ctx.Err(), net.ErrClosed)))
	return s.failure()
}
