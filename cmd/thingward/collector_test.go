package main

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"testing"

	"thingward/hil/rig"
)

func TestTheCollectorKeepsPaceWithTheHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	var pacing sync.WaitGroup
	defer pacing.Wait()
	ctx, end := context.WithCancel(t.Context())
	defer end()
	pacing.Go(func() { paceCollector(ctx, daemonGarbage) })
	await := func(what string, suits func(percent uint64) bool) {
		rig.Eventually(t, what, func() bool {
			runtime.GC()
			sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			metrics.Read(sample)
			return suits(sample[0].Value.Uint64())
		})
	}
	large := make([]byte, 64<<20)
	await("a large heap's pace", func(percent uint64) bool { return percent <= leastPercent*11/10 })
	runtime.KeepAlive(large)
	if small := percentFor(daemonGarbage, 1<<20); small != mostPercent {
		t.Errorf("a small heap may grow by %d%%", small)
	}
}
