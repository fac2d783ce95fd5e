package sim

import (
	"bytes"
	"context"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"
	"github.com/plgd-dev/go-coap/v3/udp/coder"
)

const (
	reportPeriod = 500 * time.Millisecond
	maxObservers = 16
	maxDatagram  = 1280
	maxOptions   = 16
)

// A tank serves its sensors and its valve over CoAP. It uses only go-coap's codec: that
// library's server would link a second DTLS into every daemon.
type tank struct {
	plant  *plant
	socket net.PacketConn

	mu sync.Mutex
	// observers of the temperature, oldest first. The oldest makes room.
	observers []observer
	sequence  uint32
}

type observer struct {
	address net.Addr
	token   string
}

func (c *Cell) serveCoAP() error {
	socket, err := net.ListenPacket("udp4", anyLoopbackPort)
	if err != nil {
		return err
	}
	t := &tank{plant: c.plant, socket: socket}
	ctx, cancel := context.WithCancel(context.Background())
	c.hosts["coap"] = socket.LocalAddr().String()
	c.closers = append(c.closers, func() error {
		cancel()
		return socket.Close()
	})
	c.running.Go(t.serve)
	c.running.Go(func() { every(ctx, reportPeriod, t.notify) })
	return nil
}

// serve ends when the socket is closed.
func (t *tank) serve() {
	for datagram := make([]byte, maxDatagram); ; {
		size, from, err := t.socket.ReadFrom(datagram)
		if err != nil {
			return
		}
		request := message.Message{Options: make(message.Options, 0, maxOptions)}
		_, err = coder.DefaultCoder.Decode(bytes.Clone(datagram[:size]), &request)
		if err != nil || request.Type != message.Confirmable && request.Type != message.NonConfirmable {
			continue
		}
		reply := t.answer(request, from)
		if reply.Type, reply.MessageID, reply.Token = request.Type, request.MessageID, request.Token; request.Code == codes.Empty {
			reply.Type, reply.Code = message.Reset, codes.Empty // the answer to a ping
		} else if request.Type == message.Confirmable {
			reply.Type = message.Acknowledgement
		}
		t.send(reply, from)
	}
}

func (t *tank) answer(request message.Message, from net.Addr) message.Message {
	switch path, _ := request.Options.Path(); { // No path is found nowhere.
	case path == "/temp":
		return t.temp(request, observer{from, string(request.Token)})
	case path == "/level":
		return reading(t.plant.look().Level)
	case path != "/drain":
		return message.Message{Code: codes.NotFound}
	case request.Code != codes.POST:
		return message.Message{Code: codes.MethodNotAllowed}
	}
	t.plant.change(func(s *PlantState) { s.Level = 0 })
	return message.Message{Code: codes.Changed}
}

func (t *tank) send(m message.Message, to net.Addr) {
	datagram := make([]byte, maxDatagram)
	if size, err := coder.DefaultCoder.Encode(m, datagram); err == nil {
		_, _ = t.socket.WriteTo(datagram[:size], to) // A datagram may be lost anyway.
	}
}

func reading(x float64) message.Message {
	return message.Message{
		Code: codes.Content, Payload: strconv.AppendFloat(nil, x, 'f', -1, 64),
		Options: message.Options{{ID: message.ContentFormat, Value: []byte{byte(message.AppJSON)}}},
	}
}

func (t *tank) temp(request message.Message, asker observer) message.Message {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.observers = slices.DeleteFunc(t.observers, func(o observer) bool { return o.token == asker.token })
	if cancels, err := request.Options.Observe(); err != nil || cancels != 0 {
		return reading(t.plant.look().Temp)
	}
	t.observers = append(t.observers[max(0, len(t.observers)+1-maxObservers):], asker)
	return t.notificationLocked()
}

func (t *tank) notificationLocked() message.Message {
	t.sequence++
	m := reading(t.plant.look().Temp)
	m.Type, m.MessageID = message.NonConfirmable, int32(uint16(t.sequence))
	m.Options = m.Options.Add(message.Option{ID: message.Observe, Value: []byte{byte(t.sequence >> 16), byte(t.sequence >> 8), byte(t.sequence)}})
	return m
}

func (t *tank) notify() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, o := range t.observers {
		m := t.notificationLocked()
		m.Token = message.Token(o.token)
		t.send(m, o.address)
	}
}
