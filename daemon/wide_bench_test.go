package daemon_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"thingward/daemon"
	"thingward/daemon/daemontest"
	"thingward/hil/rig"
	"thingward/wot"
)

// BenchmarkLargestFleet is for profiling what hil/bench times from outside. Each Thing has
// a limit, and alice may use them all.
func BenchmarkLargestFleet(b *testing.B) {
	site := daemontest.NewSite(b)
	var limits []string
	for i := range wot.MaxThings - 1 {
		name := fmt.Sprint("lamp", i)
		site.Write("things/"+name+".json", rig.TD(name, site.Device+"/"+name+"/", `
			"properties": {"level": {"type": "integer", "readOnly": true, "forms": [{"href": "level"}]}},
			"actions": {"blink": {"input": {"type": "object", "properties": {"times": {"type": "integer"}, "pause": {"type": "number"}}}, "forms": [{"href": "blink"}]}}`))
		limits = append(limits, fmt.Sprintf(`"%s__blink": {"properties": {"times": {"minimum": 0, "maximum": %d}}}`, name, i))
	}
	site.Write("safety/lamps.json", `{"limits": {`+strings.Join(limits, ",\n")+"}}")
	site.Edit("thingward.json", `"may": ["thingward__resume"]`, `"may": ["*"]`)
	time.Sleep(3 * time.Second) // Files that are still fresh are read at every reload.
	r, volume := start(b, site, daemon.Options{}), 10
	b.Run("reload", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			time.Sleep(time.Second) // The reload before has work left after it is in force.
			b.StartTimer()
			volume++
			r.Write("safety/limits.json", limitOf(volume))
			r.awaitLimit(volume)
		}
	})
	for _, path := range []string{"/console/index", "/things"} {
		b.Run(path[1:], func(b *testing.B) {
			for b.Loop() {
				r.do(alice, "GET "+path, "").is(b, 200, "lamp9998")
			}
		})
	}
}

func BenchmarkLargestArgument(b *testing.B) {
	const point = `{"x":0.4,"y":-0.125}`
	site := daemontest.NewSite(b)
	site.Edit("things/rover.json", `"explode": {`, `"explode": {"input": {"type": "array", "items": {"type": "object",
		"properties": {"x": {"type": "number", "maximum": 1}, "y": {"type": "number", "maximum": 1}}}},`)
	site.Edit("thingward.json", `"rover__beep"`, `"rover__explode"`)
	r, path := start(b, site, daemon.Options{}), "["+strings.Repeat(point+",", wot.MaxArguments/len(point+",")-1)+point+"]"
	for b.Loop() {
		r.do(agent, "POST /things/rover/actions/explode", path).is(b, 204)
	}
}
