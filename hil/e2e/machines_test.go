//go:build hil

package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"thingward/hil/rig"
	"thingward/wot"
)

// A need is what a test asks of a machine that not every kind can give.
type need int

const (
	crashing  need = iota // outlast a daemon that is killed
	muting                // take a command and lose its answer
	reporting             // have properties and events
	retaining             // tell a new subscriber of its last event
	varying               // report any value, of the wrong type too
	resending             // take the repeats of a lease
)

type driver struct {
	start func(*testing.T) *machine
	// lacks says why a need cannot be met. The tests that have it are skipped with those words.
	lacks map[need]string
}

// drivers lists what the conformance suite runs on.
var drivers = map[string]driver{
	"http": {start: startHTTPMachine},
	"coap": {start: startCoAPMachine},
	"mqtt": {start: startMQTTMachine},
	"bus":  {start: startBusMachine},

	"ros2 topics":        {start: func(t *testing.T) *machine { return startROSMachine(t, "msg", "sent") }},
	"ros2 services":      {start: func(t *testing.T) *machine { return startROSMachine(t, "srv", "confirmed") }},
	"rosbridge topics":   {start: func(t *testing.T) *machine { return startBridgedMachine(t, "msg", "sent") }},
	"rosbridge services": {start: func(t *testing.T) *machine { return startBridgedMachine(t, "srv", "confirmed") }},

	"gpio": {startGPIOMachine, map[need]string{
		crashing: "the virtual chip is in the daemon's process; hil/appliance kills one that holds a real kernel's line",
		muting:   "a line is set by one system call, which has no answer to lose",
		varying:  "a line has only two levels",
	}},
	"host": {startHostMachine, map[need]string{
		muting:    "a command is confirmed by its own start, which has no answer to lose",
		reporting: "the host has only actions",
		resending: "a command is a long action, which the kernel does not repeat",
	}},
	"sim": {startTwinMachine, map[need]string{
		crashing:  "a twin is in the daemon's process, and ends with it",
		retaining: "a twin keeps no event: it replays one only when told to",
	}},
}

// unmet gives the reason why one of the needs cannot be met, or "".
func (d driver) unmet(needs ...need) (reason string) {
	for _, need := range needs {
		reason = cmp.Or(reason, d.lacks[need])
	}
	return reason
}

// A machine is a device with the actions drive and dose, the boolean property gate
// and the numeric event bump.
type machine struct {
	link
	// name is its Thing's. The default is rover.
	name string
	// base is the TD's. The others are what each kind of form has after its href.
	base, commandTerms, gateTerms, bumpTerms string
	// hrefs holds those that differ from their affordance's name.
	hrefs map[string]string
	// failsSilently is set where nothing but time shows that the link is cut.
	failsSilently bool
	// announce gives the fleet entry of a machine that has no TD file, and join adds to a
	// site's configuration what that entry needs.
	announce func(name string) string
	join     func(*site)
	onBus    bool
	// binding is set for a machine that is part of its driver. The daemon then runs in the
	// test's own process.
	binding wot.Binding
	// done is the outcome of a call that gets through.
	done string
	// received lists the commands so far, as `dose {"ml":1}`.
	received func() []string
	// report has the device tell of gate or bump. With nobody listening, it keeps
	// the value for whoever comes next.
	report func(name, value string)
}

// A link is how a machine fails.
type link interface {
	// Mute loses the answers, while commands still arrive.
	Mute()
	// Cut makes the machine unreachable.
	Cut()
	Restore()
}

const (
	drove = `drive {"speed":1}`
	stood = `drive {"speed":0}`
	fast  = `{"speed":1}`
)

func ml(amount float64) string    { return fmt.Sprintf(`{"ml":%g}`, amount) }
func dosed(amount float64) string { return "dose " + ml(amount) }

func (m *machine) thing() string { return cmp.Or(m.name, "rover") }
func (m *machine) dose() string  { return m.thing() + "__dose" }
func (m *machine) drive() string { return m.thing() + "__drive" }

func (m *machine) td(name string) string {
	if m.announce != nil {
		return m.announce(name)
	}
	form := func(name, terms string) string {
		return `"forms": [{"href": "` + cmp.Or(m.hrefs[name], name) + `"` + terms + `}]`
	}
	return rig.TD(name, m.base, `
	"properties": {"gate": {"type": "boolean", "readOnly": true, "observable": true, `+form("gate", m.gateTerms)+`}},
	"events": {"bump": {"data": {"type": "number"}, `+form("bump", m.bumpTerms)+`}},
	"actions": {
		"drive": {"input": {"type": "object", "properties": {"speed": {"type": "number"}}, "required": ["speed"]}, `+form("drive", m.commandTerms)+`},
		"dose": {"input": {"type": "object", "properties": {"ml": {"type": "number", "minimum": 0}}, "required": ["ml"]}, `+form("dose", m.commandTerms)+`},
		"purge": {`+form("purge", m.commandTerms)+`}}`)
}

func (m *machine) expect(t *testing.T, want ...string) {
	t.Helper()
	expectReceived(t, m.received, want...)
}

// roverGuards has a lease that outlasts any test.
const roverGuards = `{
	"limits": {"rover__dose": {"properties": {"ml": {"type": "number", "maximum": 50}}}},
	"stop": {"rover__drive": [{"invoke": "rover__drive", "args": {"speed": 0}}]},
	"lease": {"rover__drive": {"for": 600}}}`

// site grants all but purge.
func (m *machine) site(t *testing.T) *site {
	guards := strings.ReplaceAll(roverGuards, "rover", m.thing())
	s := newSite(t, []string{m.drive(), m.dose()}, guards, m.td(m.thing())).joining(m)
	s.binding = m.binding
	return s
}

func (s *site) joining(machines ...*machine) *site {
	for _, m := range machines {
		if m.join != nil {
			m.join(s)
		}
	}
	if slices.ContainsFunc(machines, func(m *machine) bool { return m.onBus }) {
		s.Expect(0, "things") // From here on it has a copy of the TDs, as it would of a file.
	}
	return s
}

func (s *site) addGuard(guard string) { s.Edit("safety.json", "{", "{"+guard+",") }

// matches lists the two groups of each match, joined by a space.
func matches(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, strings.TrimSpace(match[1]+" "+match[2]))
	}
	return found
}

// A logbook is a machine's list of commands.
type logbook struct {
	mu    sync.Mutex
	lines []string
}

func (l *logbook) note(name, args string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, strings.TrimSpace(name+" "+args))
}

func (l *logbook) read() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.lines)
}

// startHTTPMachine reports by long poll. A read of gate is told apart by its query.
func startHTTPMachine(t *testing.T) *machine {
	var mu sync.Mutex
	var commands logbook
	latest, news := map[string]string{}, map[string]chan string{"gate": make(chan string, 64), "bump": make(chan string, 64)}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{name}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		commands.note(r.PathValue("name"), string(body))
		w.WriteHeader(http.StatusNoContent)
	})
	mux.HandleFunc("GET /{name}", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.RawQuery == "now" {
			mu.Lock()
			defer mu.Unlock()
			_, _ = io.WriteString(w, latest[r.PathValue("name")])
			return
		}
		select {
		case value := <-news[r.PathValue("name")]:
			_, _ = io.WriteString(w, value)
		case <-r.Context().Done():
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	cable := newCable(t, "tcp", server.Listener.Addr().String())
	return &machine{
		link: cable, base: "http://" + cable.near + "/", done: "confirmed",
		gateTerms: `, "subprotocol": "longpoll", "op": "observeproperty"}, {"href": "gate?now", "op": "readproperty"`,
		bumpTerms: `, "subprotocol": "longpoll"`,
		received:  commands.read,
		report: func(name, value string) {
			mu.Lock()
			latest[name] = value
			mu.Unlock()
			select {
			case news[name] <- value:
			default: // Nobody has polled for a long time.
			}
		},
	}
}

var coapCommand = regexp.MustCompile(`c:PUT .*Uri-Path:(drive|dose|purge)\b.*\](?: :: '(.*)')?\n`)

// startCoAPMachine is libcoap's server, which logs each datagram that it receives.
func startCoAPMachine(t *testing.T) *machine {
	server := rig.StartCoAP(t)
	cable := newCable(t, "udp", fmt.Sprint("127.0.0.1:", server.Port))
	return &machine{
		link: cable, base: "coap://" + cable.near + "/", done: "confirmed",
		commandTerms: `, "cov:method": "PUT"`, gateTerms: `, "contentType": "text/plain"`, bumpTerms: `, "contentType": "text/plain"`,
		received: func() []string { return matches(coapCommand, server.Output()) },
		report:   func(name, value string) { server.Put("/"+name, value) },
	}
}

var mqttCommand = regexp.MustCompile(`(?m)^rover/(drive|dose|purge) (.*)\n`)

// listenTo starts Mosquitto's own client, and waits until it is subscribed.
func listenTo(t *testing.T, broker *rig.Mosquitto, filter string) *rig.Process {
	broker.Publish("ready", "yes", "-r")
	device := rig.Start(t, broker.Client("mosquitto_sub", "-v", "-t", filter, "-t", "ready"))
	device.Await(t, regexp.MustCompile("ready yes"))
	return device
}

func startMQTTMachine(t *testing.T) *machine {
	broker := rig.StartMosquitto(t)
	device, cable := listenTo(t, broker, "rover/#"), newCable(t, "tcp", fmt.Sprint("127.0.0.1:", broker.Port))
	return &machine{
		link: cable, base: "mqtt://" + cable.near + "/rover/", done: "sent",
		received: func() []string { return matches(mqttCommand, device.Output()) },
		report:   func(name, value string) { broker.Publish("rover/"+name, value, "-r") },
	}
}
