//go:build hil

package e2e

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"thingward/drivers/mqtt"
	"thingward/hil/rig"
	"thingward/safety"
	"thingward/wot"
	"thingward/wot/fleetbus"
)

const busGuard = `"guard": {"issuers": ["test"], "audience": "fleet", "jwks": "jwks.json"}`

var onBus = regexp.MustCompile("on the bus")

func busToken(s *rig.Site) string { return strings.TrimSpace(s.Expect(0, "token", "--bus", "agent")) }

// startBusMachine puts a gateway with no guards of its own before an HTTP machine. The
// cable lies between the daemon and the broker.
func startBusMachine(t *testing.T) *machine {
	device, broker := startHTTPMachine(t), rig.StartMosquitto(t)
	cable := newCable(t, "tcp", strings.TrimPrefix(broker.URL, "mqtt://"))
	m := &machine{link: cable, onBus: true, done: "confirmed", received: device.received, report: device.report}
	var token string
	m.announce = func(name string) string {
		gateway := newSite(t, []string{name + "__drive", name + "__dose"}, "{}", device.td(name))
		gateway.Edit("thingward.json", "{", `{"broker": "`+broker.URL+`", "gateway": {}, `+busGuard+`,`)
		token = busToken(gateway.Site)
		gateway.Serve()
		gateway.Daemon.Await(t, onBus)
		return wot.BusSource
	}
	m.join = func(s *site) {
		s.Env = append(s.Env, "BUS_TOKEN="+token)
		s.Edit("thingward.json", "{", `{"broker": "`+cable.near+`", "logins": {"agent": {"user": "agent"}}, "token_env": {"agent": "BUS_TOKEN"},`)
	}
	return m
}

// openBus makes a gateway of the running daemon.
func openBus(s *site) frontEnd {
	broker := rig.StartMosquitto(s.t)
	s.Edit("thingward.json", "{", `{"broker": "`+broker.URL+`", "gateway": {}, `+busGuard+`,`)
	token := busToken(s.Site)
	s.Daemon.Await(s.t, onBus)
	conn, err := mqtt.DialBus(s.t.Context(), fleetbus.Broker{Address: strings.TrimPrefix(broker.URL, "mqtt://")}, fleetbus.Login{}, nil)
	rig.Must(s.t, err)
	s.t.Cleanup(conn.Close)
	exchanges := fleetbus.NewExchanges(conn)
	ask := func(topic, args, correlation string) *fleetbus.Message {
		ctx, cancel := context.WithTimeout(s.t.Context(), rig.Patience)
		defer cancel()
		request := &fleetbus.Message{Topic: topic, ResponseTopic: topic + "/reply", Payload: []byte(args), Correlation: []byte(correlation)}
		request.Set("authorization", "Bearer "+token)
		reply, err := exchanges.Ask(ctx, request, nil)
		rig.Must(s.t, err)
		return reply
	}
	rig.Eventually(s.t, "the new key", func() bool {
		return ask("tc/rover/props/none/read/agent", "", "").Get(fleetbus.Detail) != "authentication required"
	})
	return func(target, args, correlation string) safety.Result {
		reply := ask("tc/rover/actions/"+strings.TrimPrefix(target, "rover__")+"/agent", args, correlation)
		return safety.Result{
			ID: reply.Get(fleetbus.CallID), Outcome: safety.Outcome(reply.Get(fleetbus.Outcome)),
			Code: safety.Code(reply.Get(fleetbus.Code)), Detail: reply.Get(fleetbus.Detail),
		}
	}
}
