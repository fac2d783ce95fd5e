package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/eclipse/paho.golang/packets"
	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"

	"thingward/hil/rig"
	"thingward/ros2"
	"thingward/ros2/msg"
)

func init() {
	rows["wide-setup"] = func(b *bench) {
		b.atBothSizes("1,000 resources or topics", 1000, (*survey).discover)
		b.atBothSizes("A demo with 5,000 more Things", 5000, (*survey).demo)
	}
	rows["wide-bus"] = func(b *bench) {
		b.atBothSizes("A gateway with 10,000 Things, and 1,000 callers", 10_000, (*survey).bus)
	}
}

func (s *survey) discover(size int) {
	s.site = rig.NewSite(s, nil)
	last := fmt.Sprint("level", size-1)

	var links []string
	broker := rig.StartMosquitto(s)
	sensor, err := connectToBroker(addressOf(broker))
	s.must(err)
	defer sensor.Close()
	for i := range size {
		links = append(links, fmt.Sprintf(`</level%d>;ct=50;obs`, i))
		_, _ = (&packets.Publish{Topic: fmt.Sprint("level", i), Payload: []byte(`{"litres": 7.5}`), Retain: true, Properties: &packets.Properties{}}).WriteTo(sensor.out) // Flush reports it.
	}
	s.must(sensor.out.Flush())
	directory := s.startCoAPDirectory(strings.Join(links, ","))
	s.measure("`discover coap`", func() cost { return s.execute("", "discover coap "+directory, last) })
	s.measure("`discover mqtt --for 0.5`", func() cost { return s.execute("", "discover mqtt --for 0.5 "+broker.URL, last) })

	node, err := ros2.NewNode("/plant")
	s.must(err)
	defer node.Close()
	number, err := msg.NewRegistry().Message("std_msgs/msg/Float64")
	s.must(err)
	for i := range size {
		_, err := node.NewPublisher(fmt.Sprint("/level", i), number, ros2.QoS{})
		s.must(err)
	}
	s.measure("`discover ros2 FOLDER`", func() cost { return s.execute("", fmt.Sprint("discover ros2 robot", s.runs), last) })
}

// startCoAPDirectory answers every GET with the block of links that it asks for.
func (b *bench) startCoAPDirectory(links string) string {
	const block, sizeCode, more = 1024, 6, 8 // RFC 7959, 2.2: these follow the number, in four bits.
	return b.startCoAPServer(codes.GET, func(m *message.Message) {
		asked, _ := m.Options.GetUint32(message.Block2) // With none, it is the first.
		rest, given := links[min(len(links), int(asked>>4)*block):], asked&^0xf|sizeCode
		if len(rest) > block {
			given |= more
		}
		m.Options, _, _ = message.Options{}.SetUint32(make([]byte, 4), message.Block2, given)
		m.Code, m.Payload = codes.Content, []byte(rest[:min(len(rest), block)])
	})
}

// demo times a kept demo folder, to which its user has added Things.
func (s *survey) demo(things int) {
	s.site = rig.NewSite(s, nil)
	serving := regexp.MustCompile(`Serving at`)
	s.launch(serving, "demo", "cell")
	s.stopDaemon()
	for i := range things {
		name := fmt.Sprint("arm", i)
		s.site.Write("cell/things/"+name+".json", armTD(name, "local://"+name+"/", "", true))
	}
	s.keep("`demo`, until it has shown its calls", s.launch(serving, "demo", "cell"))
	rig.Contains(s, s.site.Daemon.Output(), "allowed, and", "refused")
	rig.Contains(s, s.site.Expect(0, "status", "--json", "cell/thingward.json"), fmt.Sprintf(`"things":%d`, things+6))
}

func (s *survey) bus(things int) {
	bus := `"broker": "` + rig.StartMosquitto(s, "max_queued_messages 0").URL + `", ` + fleetGuard
	s.site = rig.NewSite(s, map[string]string{
		"gateway.json": `{` + bus + `, "things": "things", "grants": "policy/grants.json", "login": {"user": "gateway", "password_env": "PASSWORD"}}`,
	}, "PASSWORD=unchecked")
	var targets, callers, logins []string
	for i := range things {
		name := fmt.Sprint("arm", i)
		s.site.Write("things/"+name+".json", armTD(name, "local://"+name+"/", "", true))
		if targets = append(targets, `"`+name+`__move_to"`); i%10 == 9 {
			callers = append(callers, fmt.Sprintf(`{"name": "caller%d", "may": [%s]}`, i/10, strings.Join(targets[i-9:], ",")))
			logins = append(logins, fmt.Sprintf(`"caller%d": {"user": "caller%[1]d"}`, i/10))
		}
	}
	s.site.Write("thingward.json", `{`+bus+`, "fleet": "bus", "logins": {`+strings.Join(logins, ",")+`}, "clients": [`+strings.Join(callers, ",\n")+"]}")
	s.site.Expect(0, "token", "gateway.json", "--bus", "caller0") // The first also makes the key.
	s.command("token gateway.json --bus caller1", "eyJ").prompt = true
	s.command("generate --gateway gateway.json --out policy", "wrote")
	for _, file := range []string{"policy/grants.json", "policy/acl"} {
		written, err := os.ReadFile(s.site.Path(file))
		s.must(err)
		rig.Contains(s, string(written), fmt.Sprint("arm", things-1))
	}
	s.keep("`gateway`, until it is on the bus", s.launch(onBus, "gateway", "gateway.json"))
}
