package main

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"thingward/hil/rig"
	"thingward/wot"
)

func init() {
	rows["wide-data"] = func(b *bench) {
		const envelope = 1024 // room for what surrounds the data
		b.atBothSizes("An argument of 1 MiB", wot.MaxArguments-envelope, (*survey).largeArgument)
		b.atBothSizes("An image of 16 MiB", wot.MaxPayload-envelope, (*survey).largeImage)
		b.atBothSizes("500 streams", 500, (*survey).manyStreams)
		b.atBothSizes("1,000 runs", 1000, (*survey).manyRuns)
	}
}

// serveThing serves a Thing called "thing", on which the picker has these grants. So
// has the client "other", whose token is the picker's with an x before it.
func (s *survey) serveThing(base, affordances, grants string) {
	s.site = rig.NewSite(s, map[string]string{
		"thing.json": rig.TD("thing", base, affordances),
		"thingward.json": `{"fleet": "thing.json", "listen": "127.0.0.1:0",
			"clients": [{"name": "picker", "token_env": "PICKER_TOKEN", ` + grants + `}, {"name": "other", "token_env": "OTHER_TOKEN", ` + grants + `}]}`,
	}, "PICKER_TOKEN="+token, "OTHER_TOKEN=x"+token)
	s.site.Serve()
}

func (s *survey) callTool(tool, args, want string) {
	c := s.mcpSession(s.site.URL + "/mcp")()
	s.request("MCP `"+tool+"`", func() {
		request := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, s.calls.Add(1), tool, args)
		s.must(checkToolResult(s.expect(c, request, want)))
	})
}

func (s *survey) largeArgument(size int) {
	const point = `{"x":0.4,"y":-0.125}`
	var arrived atomic.Int64
	s.serveThing(s.startHTTPDevice(func([]byte) { arrived.Add(1) }), `"actions": {"follow": {"forms": [{"href": "follow"}], "input": {"type": "object", "properties": {
		"path": {"type": "array", "items": {"type": "object", "properties": {"x": {"type": "number", "maximum": 1}, "y": {"type": "number", "maximum": 1}}}}}}}}`, `"may": ["thing__follow"]`)
	args := `{"path":[` + strings.Repeat(point+",", size/len(point+",")-1) + point + "]}"
	s.commandOn(args, "call --as picker thing__follow -", "confirmed")
	c := s.connect(s.site.URL + "/things/thing/actions/follow")
	s.request("POST `/things/thing/actions/follow`", func() { s.mustPost(c, args) })
	s.callTool("thing__follow", args, "confirmed")
	if arrived.Load() != s.runs {
		s.Fatalf("%d of %d calls arrived", arrived.Load(), s.runs)
	}
}

func (s *survey) largeImage(size int) {
	image := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(image) // It never fails.
	copy(image, "\xff\xd8\xff\xe0")
	camera := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "image/jpeg")
		w.Header().Set("Content-Length", fmt.Sprint(size))
		_, _ = w.Write(image)
	}))
	defer camera.Close()
	s.serveThing(camera.URL, `"properties": {"frame": {"readOnly": true, "forms": [{"href": "/frame", "contentType": "image/jpeg"}]}}`, `"reads": ["thing__frame"]`)
	const inBase64 = "/9j/4"
	s.command("read --json thing__frame", inBase64)
	s.get("/things/thing/properties/frame", string(image[size-16:]))
	s.callTool("thing__frame__get", "{}", inBase64)
}

// manyStreams times events from a broker until every SSE client has them all.
func (s *survey) manyStreams(streams int) {
	const bursts, events = 10, 50
	broker := rig.StartMosquitto(s)
	broker.Publish("ticks", "0", "-r")
	s.serveThing(broker.URL+"/", `"events": {"tick": {"data": {"type": "number"}, "forms": [{"href": "ticks"}]}}`, `"reads": ["thing__tick"]`)
	var clients []*bufio.Scanner
	for i := range streams {
		c := s.getter("/things/thing/events/tick")
		defer c.Close()
		c.head += "Accept: text/event-stream\r\n"
		if i%2 == 1 { // One caller may not have them all.
			c.head = strings.Replace(c.head, token, "x"+token, 1)
		}
		s.must(c.send(nil))
		response, err := http.ReadResponse(c.reader, nil) //nolint:bodyclose // The connection is closed.
		if s.must(err); response.StatusCode != http.StatusOK {
			s.Fatalf("stream %d: %s", i+1, response.Status)
		}
		clients = append(clients, bufio.NewScanner(response.Body))
	}
	sensor, err := connectToBroker(addressOf(broker))
	s.must(err)
	defer sensor.Close()
	time.Sleep(time.Second) // for the daemon to subscribe
	burst := func() {
		for i := range events {
			sensor.queue("ticks", fmt.Append(nil, i+1))
		}
		s.must(sensor.out.Flush())
		var listening sync.WaitGroup
		for _, lines := range clients {
			listening.Go(func() {
				for next := int64(1); next <= events; {
					if !lines.Scan() {
						s.Fatalf("a stream ended before event %d: %v", next, lines.Err())
					}
					if number := numberAfter("data: ", lines.Bytes()); number == next {
						next++
					} else if number != 0 || bytes.Contains(lines.Bytes(), []byte("dropped")) {
						s.Fatalf("a stream got %q, not event %d", lines.Text(), next)
					}
				}
			})
		}
		s.wait(&listening)
	}
	s.request(fmt.Sprintf("%d bursts of %d events to each, by SSE", bursts, events), func() {
		for range bursts {
			burst()
		}
	})
}

func (s *survey) manyRuns(runs int) {
	s.site = s.newSite(armTD("arm", "local://arm/", "", true))
	s.site.Write("script.json", `[{"calls": [{"name": "arm__move_to", "arguments": `+string(appendMove(nil, 1))+`}]}, {"text": "Moved."}]`)
	s.site.Write("agents/bot.json", `{"name": "bot", "model": "scripted/script.json", "may": ["arm__move_to"]}`)
	s.site.Edit("thingward.json", `"clients"`, `"agents": "agents", "clients"`)
	grant(s.site, "bot__do")
	s.site.Serve()
	do := s.connect(s.site.URL + "/things/bot/actions/do")
	latest := s.getter("/things/bot/actions/do/latest")
	for range runs {
		s.mustPost(do, `{"task":"move"}`)
		for over := after(rig.Patience); bytes.Contains(s.expect(latest, nil, "status"), []byte(`"status":"running"`)); pause(time.Millisecond) {
			if over() {
				s.Fatal("a run never ended")
			}
		}
	}
	s.stopDaemon()
	s.start("Start")
	s.command("runs", "completed").prompt = true
	s.command("do --as picker bot move", "Moved.").prompt = true
	s.command("task --as picker bot__do", "Moved.").prompt = true
	s.command("runs show", "Moved.").prompt = true
	s.command("log --sosa", "move_to")
}
