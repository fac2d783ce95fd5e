package daemon_test

import (
	"testing"

	"thingward/daemon"
	"thingward/daemon/daemontest"
	"thingward/hil/rig"
	"thingward/safety"
)

func TestSimulationRefusesWhatDoesNotFitTheRealWire(t *testing.T) {
	const input = `"input": {"type": "object", "properties": {"data": {"type": "integer"}}}`
	for _, href := range []string{"ros2:///horn?type=std_msgs/msg/UInt8", "rosbridge://127.0.0.1:1/horn?type=std_msgs/msg/UInt8", "gpio://gpiochip0/1"} {
		site := daemontest.NewSite(t)
		site.Write("things/horn.json", rig.TD("horn", "local://horn/", `"actions": {"sound": {`+input+`, "forms": [{"href": "`+href+`"}]}}`))
		site.Edit("thingward.json", `"may": ["thingward__resume"]`, `"may": ["horn__sound"]`)
		d, err := daemon.Start(t.Context(), daemon.Options{Config: site.Path, Simulate: true})
		site.Must(err)
		for args, want := range map[string]string{`{"data": 1}`: "confirmed", `{"data": 256}`: "refused input"} {
			if got := d.Kernel().Call(t.Context(), safety.Call{Caller: "alice", Target: "horn__sound", Args: []byte(args)}); rig.Verdict(got) != want {
				t.Errorf("%s with %s gave %+v, want %s", href, args, got, want)
			}
		}
		site.Must(d.Close())
	}
}
