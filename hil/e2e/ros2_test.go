//go:build hil

package e2e

import (
	"cmp"
	"fmt"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"thingward/hil/rig"
)

// domains gives each robot one of its own.
var domains atomic.Int32

// A robot is peers/rover.c. It fails as a radio link does: in silence.
type robot struct {
	*rig.Process
	tell func(word string, number any)
}

func (r robot) Mute() { r.tell("mute", 1) }

func (r robot) Cut() {
	r.tell("deaf", 1)
	r.Mute()
}

func (r robot) Restore() {
	r.tell("deaf", 0)
	r.tell("mute", 0)
}

// startROSMachine takes commands as messages (msg) or as service calls (srv).
func startROSMachine(t *testing.T, category, done string) *machine {
	domain := fmt.Sprint(domains.Add(1) % 100)
	command := exec.Command(rig.DDSPeer(t, "peers/rover.c"), domain)
	in, err := command.StdinPipe()
	rig.Must(t, err)
	r, told := robot{Process: rig.Start(t, command)}, 0
	r.tell = func(word string, number any) {
		_, err := fmt.Fprintln(in, word, number)
		rig.Must(t, err)
		told++
		rig.Eventually(t, "the robot to obey", func() bool { return strings.Count(r.Output(), "done\n") == told })
	}
	r.Restore()
	return &machine{
		link: r, base: "ros2://" + domain + "/", done: done, failsSilently: true,
		hrefs:     rosHrefs(category),
		gateTerms: `, "tw:path": "data"`, bumpTerms: `, "tw:path": "data"`,
		received: func() []string { return matches(printedCommand, r.Output()) },
		report: func(name, value string) {
			r.tell(name, cmp.Or(map[string]string{"false": "0", "true": "1", "ajar": "2"}[value], value))
		},
	}
}

func rosHrefs(category string) map[string]string {
	return map[string]string{
		"drive": "drive?type=rover/" + category + "/Drive", "dose": "dose?type=rover/" + category + "/Dose", "purge": "purge?type=std_msgs/msg/Empty",
		"gate": "gate?type=std_msgs/msg/Bool", "bump": "bump?type=std_msgs/msg/Float64",
	}
}
