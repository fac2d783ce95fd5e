// Package tcp dials connections that carry commands, where a byte that arrives
// late is worse than one that never does.
package tcp

import (
	"context"
	"errors"
	"net"
	"syscall"
	"time"
)

// dialer notices a silent peer within about eight seconds. Go turns Nagle's
// algorithm off on every TCP connection, so writes leave without delay.
var dialer = net.Dialer{
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: time.Second, Count: 3},
}

// A Conn is a TCP connection that can be aborted.
type Conn struct {
	*net.TCPConn
	// Raw reaches the descriptor, for as long as the socket is open.
	Raw syscall.RawConn
}

// Dial connects to a host:port.
//
// The socket never lingers: however it is closed, even by the death of this
// process, the kernel drops what it has not yet delivered.
func Dial(ctx context.Context, address string) (*Conn, error) {
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	socket := conn.(*net.TCPConn)
	raw, err := socket.SyscallConn()
	if err = errors.Join(err, socket.SetLinger(0)); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return &Conn{socket, raw}, nil
}

// Offer writes as much of data as the socket takes without waiting. It reports no
// error, since a Write of the rest will.
func (c *Conn) Offer(data []byte) (taken int) {
	_ = c.Raw.Control(func(fd uintptr) { taken, _ = syscall.Write(int(fd), data) })
	return max(0, taken)
}

// Abort resets the connection. Once it returns, no byte is sent or sent again.
// It may be called at any time, and more than once.
func (c *Conn) Abort() {
	_ = c.Close() // It fails only if the socket is closed already.
}
