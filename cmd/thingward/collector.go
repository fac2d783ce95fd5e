package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go lets a heap double between collections. A small site then collects too often, and a
// large one takes twice the memory that it needs.
const (
	// So many bytes of garbage may pile up, within these shares of what is in use. A gateway's
	// calls wait for a broker and a sync, so collecting more often costs them little.
	daemonGarbage, gatewayGarbage = 6 << 20, 1 << 20
	leastPercent, mostPercent     = 35, 200
)

// paceCollector returns the memory that loading left over, and then sets the collector's
// pace after each collection until ctx ends. GOGC overrides it.
func paceCollector(ctx context.Context, garbage uint64) {
	if os.Getenv("GOGC") != "" {
		return
	}
	collected := make(chan struct{}, 1)
	debug.FreeOSMemory()
	for percent := 0; ctx.Err() == nil; {
		// Each change stops the world, so small ones are not made.
		if wanted := percentFor(garbage, bytesInUse()); wanted < percent*9/10 || wanted > percent*11/10 {
			percent = wanted
			debug.SetGCPercent(percent)
		}
		runtime.AddCleanup(new(*int), func(collected chan<- struct{}) { collected <- struct{}{} }, collected)
		select {
		case <-collected:
		case <-ctx.Done():
		}
	}
}

func percentFor(garbage, inUse uint64) int {
	return int(min(max(100*garbage/max(inUse, 1), leastPercent), mostPercent))
}

// bytesInUse adds up what the collector's percentage is of.
func bytesInUse() (total uint64) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/globals:bytes"}}
	metrics.Read(samples)
	for _, sample := range samples {
		total += sample.Value.Uint64()
	}
	return total
}
