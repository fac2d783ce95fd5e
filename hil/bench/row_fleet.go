package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"thingward/daemon"
	"thingward/drivers/mqtt"
	"thingward/hil/rig"
	"thingward/wot/fleetbus"
)

const fleetGuard = `"guard": {"issuers": ["bench"], "audience": "fleet", "jwks": "jwks.json"}`

var onBus = regexp.MustCompile("on the bus")

// Both gateways read the same gateway.json, but for the Thing's name, check a token
// and a limit, and call one HTTP device. Ours also syncs each request's id to its record.
//
// The broker and our client set TCP_NODELAY. thingctx does not, so its reply can wait
// for the broker's delayed ACK of its PUBACK. It is measured both ways.
func init() {
	rows["fleet"] = func(b *bench) {
		broker, device := rig.StartMosquitto(b, "max_queued_messages 0"), &arrivals{}
		base := b.startHTTPDevice(device.receive)
		python := rig.Need(b, rig.Cache("thingctx", "bin", "python"), "fleet")
		thingctx := func(flags ...string) func(*rig.Site) *exec.Cmd {
			return func(s *rig.Site) *exec.Cmd {
				script := filepath.Join(rig.Root(), "hil", "fleet", "peers", "gateway.py")
				command := exec.Command(python, append([]string{"-B", script, s.Path("gateway.json")}, flags...)...)
				command.Env = append(os.Environ(), s.Env...)
				return command
			}
		}
		all := b.compare(
			b.overHTTP("nothing", base, device),
			b.overBus("Thingward", "ours", broker, base, device, func(s *rig.Site) *exec.Cmd { return s.Command("gateway", "gateway.json") }),
			b.overBus("thingctx as it ships (its socket has Nagle on)", "stock", broker, base, device, thingctx()),
			b.overBus("thingctx with TCP_NODELAY set", "tuned", broker, base, device, thingctx("--nodelay")),
		)
		direct, ours := all[0], all[1]
		b.section("Call over the fleet bus to an HTTP device")
		b.line(ours)
		for _, peer := range all[2:] {
			b.line(peer, ratio(rate, ours, peer).atLeast(5), ratio(addedTo(direct), ours, peer).atMost(0.5),
				ratio(memory, ours, peer).atMost(0.5), ratio(used, ours, peer).atMost(0.5))
		}
		b.line(direct)
	}
	rows["fleet-scale"] = (*bench).fleetAtScale
}

func (b *bench) overBus(name, short string, broker *rig.Mosquitto, base string, device *arrivals, start func(*rig.Site) *exec.Cmd) *contender {
	thing := "arm-" + short
	site := rig.NewSite(b, map[string]string{
		"arm.json": armTD(thing, base, "", true),
		"grants.json": `{"picker": [["urn:test:` + thing + `", "move_to", "invokeaction",
			{"properties": {"x": {"type": "number", "minimum": 0.2, "maximum": 0.6}}}]]}`,
		"gateway.json": `{"broker": "` + broker.URL + `", "things": ["arm.json"], "grants": "grants.json", ` + fleetGuard + `,
			"login": {"user": "gateway", "password_env": "PASSWORD"}}`,
	}, "PASSWORD=unchecked")
	bearer := "Bearer " + strings.TrimSpace(site.Expect(0, "token", "gateway.json", "--bus", "picker"))
	gateway := rig.Start(b, start(site))
	gateway.Await(b, onBus)
	conn, err := mqtt.DialBus(context.Background(), fleetbus.Broker{Address: strings.TrimPrefix(broker.URL, "mqtt://")}, fleetbus.Login{}, nil)
	b.must(err)
	b.Cleanup(conn.Close)
	exchanges, topic := fleetbus.NewExchanges(conn), "tc/"+thing+"/actions/move_to/picker"
	call := func(number int64) error {
		ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
		defer cancel()
		reply, err := exchanges.Ask(ctx, &fleetbus.Message{
			Topic: topic, ResponseTopic: topic + fleetbus.ReplySuffix, Payload: appendMove(nil, number), Expiry: 30,
			Correlation: []byte(rand.Text()[:16]), Properties: []fleetbus.Property{{Key: fleetbus.Authorization, Value: bearer}},
		}, nil)
		if err == nil && !strings.Contains(string(reply.Payload), "moved") {
			err = fmt.Errorf("the gateway answered %s", reply.Payload)
		}
		return err
	}
	return &contender{name: name, servers: []*rig.Process{gateway}, device: device, dial: func() caller { return call }}
}

// fleetAtScale runs the gateways in this process, each with its own connection and
// record. They share the machine with the broker and the host, which only adds time.
func (b *bench) fleetAtScale() {
	const gateways, things = 100, 100
	bus := `"broker": "` + rig.StartMosquitto(b, "max_queued_messages 0").URL + `", ` + fleetGuard
	var may []string
	for g := range gateways {
		may = append(may, fmt.Sprintf(`"arm-%d-0__move_to"`, g))
	}
	site := rig.NewSite(b, map[string]string{"thingward.json": `{` + bus + `, "fleet": "bus", "listen": "127.0.0.1:0",
		"logins": {"picker": {"user": "picker"}}, "token_env": {"picker": "PICKER_TOKEN"},
		"clients": [{"name": "picker", "may": [` + strings.Join(may, ",") + `]}]}`})
	site.Env = append(site.Env, "PICKER_TOKEN="+strings.TrimSpace(site.Expect(0, "token", "--bus", "picker")))
	for g := range gateways {
		for t := range things {
			name := fmt.Sprint("arm-", g, "-", t)
			site.Write(fmt.Sprint("things-", g, "/", t, ".json"), armTD(name, "local://"+name+"/", "", true))
		}
		config := fmt.Sprint("gateway-", g, ".json")
		site.Write(config, fmt.Sprintf(`{%s, "things": "things-%d", "state": "state-%[2]d", "clients": [{"name": "picker"}]}`, bus, g))
		d, err := daemon.Start(context.Background(), daemon.Options{Config: site.Path(config)})
		b.must(err)
		b.Cleanup(func() { _ = d.Close() })
	}
	rig.Eventually(b, "every Thing", func() bool {
		loaded, _ := daemon.Check(context.Background(), daemon.Options{Config: site.Path("thingward.json")})
		return loaded != nil && len(loaded.Things) == gateways*things
	})
	ready := b.sample("An agent host's first start", 1, func() time.Duration {
		b.must(os.RemoveAll(site.Path("state")))
		start := time.Now()
		site.Serve()
		defer site.Daemon.Stop(syscall.SIGTERM)
		site.Daemon.Await(b, regexp.MustCompile(fmt.Sprint("things=", gateways*things)))
		return time.Since(start)
	})
	stop := b.sample("thingward stop --fleet, to the last confirmation", 1, func() time.Duration {
		start, command := time.Now(), rig.Start(b, site.Command("stop", "--fleet"))
		defer func() { <-command.Exited() }()
		rig.Eventually(b, "every gateway", func() bool { return strings.Count(command.Output(), "stopped the gateway") == gateways })
		return time.Since(start)
	})
	b.section(fmt.Sprintf("%d gateways with %d Things each", gateways, things))
	b.line(ready, inMicroseconds("slowest", ready.p99()).atMost(5e6))
	b.line(stop, inMicroseconds("slowest", stop.p99()).atMost(1e6))
}
