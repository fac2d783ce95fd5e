//go:build hil

package appliance_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"thingward/hil/rig"
	"thingward/safety/record"
)

const driveAction = `"actions": {"drive": {
	"input": {"type": "object", "properties": {"data": {"type": "number"}}, "required": ["data"]}, "forms": [{"href": %q}]}}`

func number(b *testing.B, text string) float64 {
	value, err := strconv.ParseFloat(strings.Fields(text)[0], 64)
	rig.Must(b, err)
	return value
}

// A service is a site of 100 guarded Things, with a stand-in for systemd's socket.
type service struct {
	*rig.Site
	notices net.Conn
}

func newService(b *testing.B) service {
	device := httptest.NewServer(http.NotFoundHandler())
	b.Cleanup(device.Close)
	files := map[string]string{}
	var grants, limits []string
	for i := range 100 {
		name := fmt.Sprint("rover", i)
		files["things/"+name+".json"] = rig.TD(name, device.URL+"/"+name+"/", fmt.Sprintf(driveAction, "drive")+
			`, "properties": {"battery": {"type": "number", "readOnly": true, "forms": [{"href": "battery"}]}}`)
		grants = append(grants, `"`+name+`__drive"`)
		limits = append(limits, `"`+name+`__drive": {"properties": {"data": {"type": "number", "minimum": -1, "maximum": 1}}}`)
	}
	files["thingward.json"] = fmt.Sprintf(`{"fleet": "things", "listen": "127.0.0.1:0",
		"clients": [{"name": "agent", "reads": ["rover*"], "may": [%s], "limits": {%s}}]}`, strings.Join(grants, ","), strings.Join(limits, ","))
	site := packagedSite(b, files)
	notices, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: site.Path("notify")})
	rig.Must(b, err)
	b.Cleanup(func() { _ = notices.Close() })
	site.Env = append(site.Env, "NOTIFY_SOCKET="+site.Path("notify"), "WATCHDOG_USEC=3000000")
	return service{site, notices}
}

func (s service) await(b *testing.B, notice string) {
	rig.Must(b, s.notices.SetDeadline(time.Now().Add(rig.Patience)))
	for got := ""; !strings.Contains(got, notice); {
		if got = answerOn(s.notices); got == "" {
			b.Fatal("no ", notice)
		}
	}
}

// refuse appends entries to the record. A segmentSize of 0 is the daemon's.
func (s service) refuse(b *testing.B, count int, segmentSize int64) {
	log, _, err := record.Open(record.Options{Dir: s.Path("state"), SegmentSize: segmentSize})
	rig.Must(b, err)
	entry := record.Entry{Kind: record.Refusal, Caller: "agent", Target: "rover1__drive", Detail: strings.Repeat("x", 100)}
	for range count {
		fresh := entry
		for log.Append(&fresh) != nil { // The disk is behind.
			rig.Must(b, log.Synced(log.Last()))
		}
	}
	rig.Must(b, log.Close())
}

// fill writes a record of the default size, checkpointed as a daemon would leave it.
func (s service) fill(b *testing.B) {
	s.refuse(b, 1_000_000, 0)
	// A checkpoint follows each new segment, so leave the last one overfull.
	s.refuse(b, 10_000, 8<<20)
	s.Serve() // It reads all of that once, and writes the checkpoint.
	rig.Eventually(b, "a checkpoint", func() bool {
		return read(s.Path("state/record/checkpoint.0"))+read(s.Path("state/record/checkpoint.1")) != ""
	})
	s.Daemon.Stop(syscall.SIGTERM)
	s.await(b, "STOPPING=1")
}

func BenchmarkExecToReady(b *testing.B) {
	s := newService(b)
	s.fill(b)
	for b.Loop() {
		daemon := rig.Start(b, s.Command("serve"))
		s.await(b, "READY=1")
		b.StopTimer()
		daemon.Stop(syscall.SIGTERM)
		b.StartTimer()
	}
	b.ReportMetric(number(b, sh(b, 0, "du -sm "+s.Path("state"))), "MiB-record")
}

// BenchmarkIdle takes a second for each iteration, so give it -benchtime 60x.
func BenchmarkIdle(b *testing.B) {
	s := newService(b)
	s.Serve()
	process := fmt.Sprint("/proc/", s.Daemon.Process.Pid)
	running := func() float64 {
		return number(b, sh(b, 0, "cat "+process+`/task/*/schedstat | awk '{ns += $1} END {printf "%.0f", ns}'`))
	}
	s.await(b, "WATCHDOG=1")
	before := running()
	for b.Loop() {
		s.await(b, "WATCHDOG=1")
	}
	b.ReportMetric(100*(running()-before)/float64(b.Elapsed()), "%-of-a-core")
	for field, unit := range map[string]string{"VmRSS": "MiB-resident", "RssAnon": "MiB-anonymous"} {
		b.ReportMetric(s.Daemon.Memory(b, field), unit)
	}
}

// BenchmarkStopAfterKill times ExecStopPost's command from its start to the stop's arrival.
func BenchmarkStopAfterKill(b *testing.B) {
	b.Run("http", func(b *testing.B) {
		commands := make(chan string, 16)
		device := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body := make([]byte, 64)
			n, _ := r.Body.Read(body) // The end of the body comes as an error.
			commands <- string(body[:n])
		}))
		defer device.Close()
		stopAfterKill(b, device.URL, func() string { return <-commands })
	})
	b.Run("ros2", func(b *testing.B) {
		const domain = 87
		node, speed := localNode(b, domain)
		subscription, err := node.Subscribe("/speed", speed)
		rig.Must(b, err)
		stopAfterKill(b, fmt.Sprintf("ros2://%d/speed?type=std_msgs/msg/Float64", domain), func() string {
			value, err := (<-subscription.Messages()).Decode()
			rig.Must(b, err)
			return fmt.Sprint(value)
		})
	})
}

func stopAfterKill(b *testing.B, href string, nextCommand func() string) {
	site := packagedSite(b, map[string]string{
		"rover.json":     rig.TD("rover", "http://127.0.0.1/", fmt.Sprintf(driveAction, href)),
		"safety.json":    `{"stop": {"rover__drive": [{"invoke": "rover__drive", "args": {"data": 0}}]}}`,
		"thingward.json": `{"fleet": "rover.json", "safety": "safety.json", "listen": "off", "clients": [{"name": "agent", "may": ["rover__drive"]}]}`,
	})
	await := func(speed string) {
		for got := ""; !strings.Contains(got, ":"+speed); {
			got = nextCommand()
		}
	}
	for b.Loop() {
		b.StopTimer()
		site.Serve()
		site.Expect(0, "call", "--as", "agent", "rover__drive", `{"data": 1}`)
		await("1")
		site.Daemon.Stop(syscall.SIGKILL)
		b.StartTimer()
		recovery := rig.Start(b, site.Command("recover", "--state", "state"))
		await("0")
		b.StopTimer()
		<-recovery.Exited()
		b.StartTimer()
	}
}
