package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"
	"github.com/plgd-dev/go-coap/v3/udp/coder"

	"thingward/hil/rig"
)

// An exchange sends a payload on a socket of its own, and waits for the answer.
type exchange func(payload []byte) (answer []byte, err error)

// direct is the contender with nothing between the client and the device.
func (b *bench) direct(device *arrivals, dial func() (exchange, error)) *contender {
	return &contender{name: "nothing", device: device, dial: func() caller {
		send, err := dial()
		b.must(err)
		return func(number int64) error {
			_, err := send(appendMove(nil, number))
			return err
		}
	}}
}

// servePooled is a floor with a socket to the device for each call under way.
func servePooled(dial func() (exchange, error)) error {
	pool := make(chan exchange, width)
	for range width {
		send, err := dial()
		if err != nil {
			return err
		}
		pool <- send
	}
	return serveFloor(func(body []byte) ([]byte, error) {
		send := <-pool
		defer func() { pool <- send }()
		return send(body)
	})
}

const datagram = 1500

var coapJSON = message.Option{ID: message.ContentFormat, Value: []byte{byte(message.AppJSON)}}

// startCoAPDevice acknowledges each request with its answer, and returns its address.
func (b *bench) startCoAPDevice(receive func(payload []byte)) string {
	return b.startCoAPServer(codes.POST, func(m *message.Message) {
		receive(m.Payload)
		m.Code, m.Options, m.Payload = codes.Changed, message.Options{coapJSON}, []byte(moved)
	})
}

// startCoAPServer has answer turn each request of one method into its reply.
func (b *bench) startCoAPServer(method codes.Code, answer func(*message.Message)) string {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	b.must(err)
	b.serve(socket, func() {
		in, out := make([]byte, datagram), make([]byte, datagram)
		for n, client, err := socket.ReadFrom(in); err == nil; n, client, err = socket.ReadFrom(in) {
			m := message.Message{Options: make(message.Options, 0, 8)}
			if _, err := coder.DefaultCoder.Decode(in[:n], &m); err != nil || m.Code != method {
				continue
			}
			answer(&m)
			m.Type = message.Acknowledgement
			if n, err := coder.DefaultCoder.Encode(m, out); err == nil {
				_, _ = socket.WriteTo(out[:n], client) // The caller then fails.
			}
		}
	})
	return socket.LocalAddr().String()
}

// serve runs loop until the row ends, which closes socket.
func (b *bench) serve(socket io.Closer, loop func()) {
	ended, end := context.WithCancel(context.Background())
	go func() {
		defer end()
		loop()
	}()
	b.Cleanup(func() {
		_ = socket.Close()
		<-ended.Done()
	})
}

func dialCoAP(address string) (exchange, error) {
	conn, err := net.Dial("udp", address)
	buffer := make([]byte, datagram)
	request := message.Message{Type: message.Confirmable, Code: codes.POST,
		Options: message.Options{{ID: message.URIPath, Value: []byte("move_to")}, coapJSON}}
	return func(payload []byte) ([]byte, error) {
		request.MessageID, request.Payload = (request.MessageID+1)&0xffff, payload
		n, err := coder.DefaultCoder.Encode(request, buffer)
		if err == nil {
			_, err = conn.Write(buffer[:n])
		}
		if err == nil {
			_ = conn.SetReadDeadline(time.Now().Add(rig.Patience))
			n, err = conn.Read(buffer)
		}
		if err != nil {
			return nil, err
		}
		answer := message.Message{Options: make(message.Options, 0, 8)}
		_, err = coder.DefaultCoder.Decode(buffer[:n], &answer)
		return append(payload[:0], answer.Payload...), err
	}, err
}

const moveTopic = "arm/move_to"

// A brokerLink speaks MQTT 5, one packet at a time.
type brokerLink struct {
	net.Conn
	in  *bufio.Reader
	out *bufio.Writer
}

func connectToBroker(address string) (*brokerLink, error) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	link := &brokerLink{conn, bufio.NewReader(conn), bufio.NewWriter(conn)}
	return link, link.ask(&packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, CleanStart: true, Properties: &packets.Properties{}})
}

// ask sends a packet, and waits for its acknowledgement.
func (l *brokerLink) ask(packet io.WriterTo) error {
	_, err := packet.WriteTo(l.out)
	if err = errors.Join(err, l.out.Flush()); err == nil {
		_, err = packets.ReadPacket(l.in)
	}
	return err
}

func dialMQTT(address string) (exchange, error) {
	link, err := connectToBroker(address)
	return func(payload []byte) ([]byte, error) {
		return nil, link.ask(&packets.Publish{Topic: moveTopic, QoS: 1, PacketID: 1, Payload: payload, Properties: &packets.Properties{}})
	}, err
}

func addressOf(broker *rig.Mosquitto) string { return strings.TrimPrefix(broker.URL, "mqtt://") }

func subscribe(broker, topic string) (*brokerLink, error) {
	link, err := connectToBroker(broker)
	if err != nil {
		return nil, err
	}
	return link, link.ask(&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: topic}}, Properties: &packets.Properties{}})
}

// hear passes on messages until the connection ends.
func (l *brokerLink) hear(receive func(payload []byte)) error {
	for {
		packet, err := packets.ReadPacket(l.in)
		if err != nil {
			return err
		}
		if publish, ok := packet.Content.(*packets.Publish); ok {
			receive(publish.Payload)
		}
	}
}

// hear is a device that listens on a topic until the row ends.
func (b *bench) hear(broker, topic string, receive func(payload []byte)) {
	link, err := subscribe(broker, topic)
	b.must(err)
	b.serve(link, func() { _ = link.hear(receive) })
}
