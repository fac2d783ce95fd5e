package agents_test

import (
	"fmt"
	"runtime"
	"testing"

	"thingward/agents/journal"
	"thingward/hil/rig"
)

// BenchmarkTurn gives our cost for a turn with one call, in runs of three lengths.
func BenchmarkTurn(b *testing.B) {
	for _, turns := range []int{10, 100, 10_000} {
		b.Run(fmt.Sprint(turns, " turns"), func(b *testing.B) {
			c := newCell(b, grants+fmt.Sprintf(`, "rounds": %d, "budget": {"calls": 99999}`, turns),
				`{"calls": [{"name": "rig__dose", "arguments": {"ml": 5}}], "repeat": true}`).start()
			for b.Loop() {
				c.do(journal.Paused)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*turns), "µs/turn")
		})
	}
}

// BenchmarkStart starts and closes a daemon that has an agent, one that has none, and
// one that has none but still the journals of many runs, which it must not pay for.
func BenchmarkStart(b *testing.B) {
	for _, row := range []struct {
		name, agents string
		journals     int
	}{{"one agent", `, "agents": "agents"`, 0}, {"no agents", "", 0}, {"no agents and 1000 journals", "", 1000}} {
		b.Run(row.name, func(b *testing.B) {
			c := newCell(b, grants, done)
			c.write("thingward.json", `{"fleet": "things", "safety": "safety.json", "state": "state"`+row.agents+`}`)
			for n := range row.journals {
				c.write(fmt.Sprintf("state/runs/%d.jsonl", n), `{"kind": "state", "run": {"state": "completed"}}`+"\n")
			}
			b.ReportAllocs()
			for b.Loop() {
				c.must(c.start().daemon.Close())
			}
		})
	}
}

// BenchmarkRunsAtOnce gives the memory of 200 runs that each wait for a model over HTTP.
// The server's side of those connections is counted too.
func BenchmarkRunsAtOnce(b *testing.B) {
	const runs = 200
	inUse := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapInuse+stats.StackInuse) / (1 << 20)
	}
	var most float64
	for b.Loop() {
		asked, release := make(chan bool, runs), make(chan bool)
		s := newServer(b, func(int) string { asked <- true; <-release; return `"content": "done"` })
		c := newCell(b, grants+","+s.settings()).start()
		before, ends := inUse(), make([]func() report, runs)
		for i := range ends {
			ends[i] = c.begin("bot__do", task)
		}
		rig.Eventually(b, "every request", func() bool { return len(asked) == runs })
		most = max(most, inUse()-before)
		close(release)
		for _, end := range ends {
			c.ends(journal.Completed, end())
		}
		c.must(c.daemon.Close())
	}
	b.ReportMetric(most, "MiB")
}
