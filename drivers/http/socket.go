package http

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"thingward/drivers/internal/tcp"
)

// A socket can ask the kernel how far a request has got. It lies beneath TLS.
type socket struct {
	*tcp.Conn
	// written counts the bytes of the current request.
	written int
}

func (s *socket) Write(data []byte) (int, error) {
	n, err := s.Conn.Write(data)
	s.written += n
	return n, err
}

// quiet reports whether the peer has neither closed nor spoken out of turn.
func (s *socket) quiet() (quiet bool) {
	_ = s.Raw.Control(func(fd uintptr) { // A closed socket is not quiet.
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		quiet = ready == 0 && err == nil
	})
	return quiet
}

// arrives reports whether the peer has the whole request. A peer may delay its
// acknowledgement by 40 ms, so it waits that long where no byte is left to send: TCP's
// retransmission timer is at least 200 ms.
func (s *socket) arrives() bool {
	const delayedAck = 50 * time.Millisecond
	for start := time.Now(); s.unacknowledged() != 0; time.Sleep(time.Millisecond) {
		if s.queued(unix.SIOCOUTQNSD) != 0 || time.Since(start) > delayedAck {
			return false
		}
	}
	return true
}

// unacknowledged returns how many bytes the peer has not confirmed, or -1.
func (s *socket) unacknowledged() int { return s.queued(unix.SIOCOUTQ) }

func (s *socket) queued(queue uint) int {
	count := -1
	_ = s.Raw.Control(func(fd uintptr) { // A closed socket gives -1.
		if n, err := unix.IoctlGetInt(int(fd), queue); err == nil {
			count = n
		}
	})
	return count
}

// bounced is asked after the peer has closed in good order. It reports whether
// that was before the request arrived: the peer's FIN acknowledged none of it,
// and its TCP then turned the request away with a reset. A peer that only shut
// its sending side, and might still read, acknowledges instead.
func (s *socket) bounced(giveUp func() bool) bool {
	const patience = 250 * time.Millisecond
	for start := time.Now(); !giveUp() && time.Since(start) < patience; time.Sleep(time.Millisecond) {
		reset := false
		_ = s.Raw.Control(func(fd uintptr) { // A closed socket fails the test below.
			_, err := unix.Getpeername(int(fd))
			reset = errors.Is(err, unix.ENOTCONN)
		})
		if s.unacknowledged() != s.written {
			return false
		}
		if reset {
			return true
		}
	}
	return false
}
