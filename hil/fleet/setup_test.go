//go:build hil

package fleet

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"thingward/daemon"
	"thingward/drivers/mqtt"
	"thingward/hil/rig"
	"thingward/safety"
	"thingward/wot"
	"thingward/wot/fleetbus"
)

func TestMain(m *testing.M) {
	if _, err := rig.Binary(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	rig.Isolate()
	_ = flag.Set("test.parallel", "12") // These tests mostly wait. The command line overrides it.
	os.Exit(m.Run())
}

var (
	users = []string{"fleet_gw", "agents_gw", "pilot", "visitor", "picker", "keeper", "alice", "bumped"}
	onBus = regexp.MustCompile(`on the bus`)
)

const (
	guard = `"guard": {"issuers": ["https://issuer.test"], "audience": "fleet", "jwks": "keys/jwks.json"}`
	// subnets is how many the hosts in other network namespaces use between them.
	subnets = 6
	// firstPort is below those that the system hands out, since a broker starts long after
	// its port is chosen. The tests have a network to themselves.
	firstPort = 20000
	// largestPacket is what the broker takes.
	largestPacket = 100_000
)

var ports atomic.Int32

func ourEnd(subnet int) string { return fmt.Sprintf("10.9.%d.1", subnet) }

// A fleet is a gateway and an agent host, in one folder, with their broker and device.
type fleet struct {
	*rig.Site
	t       *testing.T
	broker  *rig.Mosquitto
	port    int
	device  *device
	gateway *rig.Process
}

func login(user string) string {
	return fmt.Sprintf(`{"user": %q, "password_env": "%s_PASSWORD"}`, user, strings.ToUpper(user))
}

func passwords() (env, logins []string) {
	for _, user := range users {
		env, logins = append(env, strings.ToUpper(user)+"_PASSWORD=secret-"+user), append(logins, user+":secret-"+user)
	}
	return env, logins
}

// newFleet writes the files of a fleet in which the client pilot works the rover, and
// the client visitor only reads. Nothing runs yet.
func newFleet(t *testing.T) *fleet { return newFleetAt(t, "127.0.0.1") }

func newFleetAt(t *testing.T, deviceHost string) *fleet {
	env, _ := passwords()
	f := &fleet{t: t, port: firstPort + int(ports.Add(1)), device: startDevice(t, deviceHost+":0")}
	bus := fmt.Sprintf(`"broker": "mqtts://127.0.0.1:%d", "tls": {"ca": "ca.pem"}, %s`, f.port, guard)
	f.Site = rig.NewSite(t, map[string]string{
		"rover.json": f.device.td(),
		"gateway.json": `{` + bus + `, "things": ["rover.json"], "login": ` + login("fleet_gw") + `, "grants": "policy/grants.json",
			"safety": ["guards.json"], "trace": "trace.jsonl"}`,
		"guards.json": `{"stop": {"rover__drive": [{"invoke": "rover__drive", "args": {"speed": 0}}]}, "lease": {"rover__drive": {"for": 600}}}`,
		"thingward.json": `{` + bus + `, "fleet": "bus", "listen": "127.0.0.1:0", "timeout": 30, "login": ` + login("agents_gw") + `,
			"logins": {"pilot": ` + login("pilot") + `, "visitor": ` + login("visitor") + `, "alice": ` + login("alice") + `},
			"token_env": {"pilot": "PILOT_TOKEN", "visitor": "VISITOR_TOKEN", "alice": "ALICE_TOKEN"},
			"people": [{"name": "alice"}],
			"clients": [{"name": "visitor", "reads": ["rover__mode"]},
				{"name": "pilot", "reads": ["rover__*"], "may": ["rover__dose", "rover__drive", "rover__sweep", "rover__mode"],
				 "limits": {"rover__dose": {"properties": {"ml": {"type": "number", "maximum": 50}}}}}]}`,
	}, env...)
	f.certify()
	return f
}

// certify writes a certificate that is its own authority.
func (f *fleet) certify() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Must(f.t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	for subnet := range subnets {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(ourEnd(subnet)))
	}
	template.Subject.CommonName = "broker"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	rig.Must(f.t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	rig.Must(f.t, err)
	f.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))
	f.Write("broker.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})))
}

func (f *fleet) issue(config string, names ...string) {
	for _, name := range names {
		f.Env = append(f.Env, strings.ToUpper(name)+"_TOKEN="+strings.TrimSpace(f.Expect(0, "token", config, "--bus", name)))
	}
}

// identify gives one of the host's callers a user's login and token.
func (f *fleet) identify(caller, user string) {
	f.Edit("thingward.json", `"logins": {`, fmt.Sprintf(`"logins": {%q: %s,`, caller, login(user)))
	f.Edit("thingward.json", `"token_env": {`, fmt.Sprintf(`"token_env": {%q: "%s_TOKEN",`, caller, strings.ToUpper(user)))
}

func (f *fleet) token(user string) string {
	i := slices.IndexFunc(f.Env, func(entry string) bool { return strings.HasPrefix(entry, strings.ToUpper(user)+"_TOKEN=") })
	_, token, _ := strings.Cut(f.Env[i], "=")
	return token
}

// startBroker issues the tokens, generates the policy, and starts a broker under it.
func (f *fleet) startBroker(others ...string) {
	f.issue("thingward.json", append(others, "pilot", "visitor", "alice")...)
	f.Expect(0, "generate", "--gateway", "gateway.json", "--out", "policy")
	_, logins := passwords()
	f.broker = rig.StartMosquitto(f.t, rig.MosquittoLogins(f.t, logins...), "acl_file "+f.Path("policy/acl"),
		fmt.Sprint("listener ", f.port, " 0.0.0.0"), "certfile "+f.Path("ca.pem"), "keyfile "+f.Path("broker.key"), fmt.Sprint("max_packet_size ", largestPacket))
	f.broker.Await(f.t, regexp.MustCompile("running")) // It has read the certificate.
}

func (f *fleet) startGateway() {
	f.gateway = rig.Start(f.t, f.Command("gateway", "gateway.json"))
	f.gateway.Await(f.t, onBus)
}

func (f *fleet) start() *fleet {
	f.startBroker()
	f.startGateway()
	f.Serve()
	return f
}

func (f *fleet) read(name string) string {
	data, err := os.ReadFile(f.Path(name))
	rig.Must(f.t, err)
	return string(data)
}

// call calls through the agent host, as pilot.
func (f *fleet) call(target, args string) safety.Result {
	f.t.Helper()
	stdout, stderr, _ := f.Run("call", "--json", "--as", "pilot", target, args)
	if stdout == "" {
		f.t.Fatal(stderr)
	}
	return rig.Decode[safety.Result](f.t, stdout)
}

func (f *fleet) expect(want, target, args string) safety.Result {
	f.t.Helper()
	result := f.call(target, args)
	if rig.Verdict(result) != want {
		f.t.Fatalf("%s %s gave %+v, want %s", target, args, result, want)
	}
	return result
}

// callByMCP has a call of pilot's confirmed, and leaves its server connected.
func (f *fleet) callByMCP(tool, args string) *rig.Process {
	f.t.Helper()
	mcp := f.Command("mcp", "pilot")
	in, err := mcp.StdinPipe()
	rig.Must(f.t, err)
	server := rig.Start(f.t, mcp)
	fmt.Fprintln(in, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`)
	fmt.Fprintf(in, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":%s}}`+"\n", tool, args)
	server.Await(f.t, regexp.MustCompile(`"outcome":"confirmed"`))
	return server
}

// doseOnceBack repeats a dose for as long as it certainly fails.
func (f *fleet) doseOnceBack(ml int) {
	f.t.Helper()
	rig.Eventually(f.t, "the fleet to be back", func() bool { return f.call("rover__dose", dose(ml)).Outcome != safety.Failed })
}

func (f *fleet) status(config string) (status daemon.Status) {
	stdout, _, _ := f.Run("status", config, "--json")
	return rig.Decode[daemon.Status](f.t, stdout)
}

func (f *fleet) awaitGateway(up bool) {
	f.t.Helper()
	rig.Eventually(f.t, fmt.Sprint("the gateway's being up to be ", up), func() bool {
		return slices.ContainsFunc(f.status("thingward.json").Links, func(l wot.Link) bool { return l.Address == "the gateway of rover" && l.Up == up })
	})
}

// A caller is on the bus with no daemon of its own, so only the gateway guards it.
type caller struct {
	*fleetbus.Exchanges
	t           *testing.T
	user, token string
}

func (f *fleet) dial(user string) *caller {
	broker := fleetbus.Broker{Address: fmt.Sprint("127.0.0.1:", f.broker.Port)}
	secret := "TEST_PASSWORD_" + user
	rig.Must(f.t, os.Setenv(secret, "secret-"+user))
	conn, err := mqtt.DialBus(f.t.Context(), broker, fleetbus.Login{User: user, Password: wot.Secret(secret)}, nil)
	rig.Must(f.t, err)
	f.t.Cleanup(conn.Close)
	return &caller{fleetbus.NewExchanges(conn), f.t, user, f.token(user)}
}

// request is as thingagent makes it. The topic lacks the prefix and the user.
func (c *caller) request(topic, payload string) *fleetbus.Message {
	topic = "tc/" + topic + "/" + c.user
	m := &fleetbus.Message{Topic: topic, ResponseTopic: topic + "/reply", Payload: []byte(payload), Correlation: []byte(rand.Text()[:16]), Expiry: 60}
	m.Set("authorization", "Bearer "+c.token)
	return m
}

func (c *caller) send(m *fleetbus.Message) *fleetbus.Message {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), rig.Patience)
	defer cancel()
	reply, err := c.Ask(ctx, m, nil)
	rig.Must(c.t, err)
	return reply
}

func (c *caller) ask(topic, payload string) string {
	c.t.Helper()
	return string(c.send(c.request(topic, payload)).Payload)
}

// listen returns a function that waits for the next payload on a topic.
func (c *caller) listen(topic string) func() string {
	heard := make(chan string, 64)
	_, err := c.Subscribe(c.t.Context(), topic, 1, func(m *fleetbus.Message) { heard <- string(m.Payload) })
	rig.Must(c.t, err)
	return func() string {
		c.t.Helper()
		select {
		case payload := <-heard:
			return payload
		case <-time.After(rig.Patience):
			c.t.Fatal("nothing came on ", topic)
			return ""
		}
	}
}

func peer(name string) string { return filepath.Join(rig.Root(), "hil", "fleet", "peers", name) }
