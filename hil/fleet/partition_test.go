//go:build hil

package fleet

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"thingward/hil/rig"
	"thingward/safety"
)

func shell(t *testing.T, script string) {
	t.Helper()
	if output, err := exec.Command("sh", "-ec", "PATH=$PATH:/usr/sbin:/sbin; "+script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, output)
	}
}

// A machine is a network namespace. It has a cable to ours for each of its subnets, where
// we are 10.9.SUBNET.1. Our end of that is the link cableSUBNET.
type machine struct {
	t   *testing.T
	pid int
}

func newMachine(t *testing.T, subnets ...int) machine {
	pid := rig.Start(t, exec.Command("unshare", "-n", "sleep", "infinity")).Process.Pid
	rig.Eventually(t, "the namespace", func() bool {
		theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid))
		ours, _ := os.Readlink("/proc/self/ns/net")
		return theirs != ours
	})
	for _, subnet := range subnets {
		shell(t, fmt.Sprintf(`ip link add cable%[1]d type veth peer name cable%[1]d netns %[2]d
			ip address add 10.9.%[1]d.1/24 dev cable%[1]d; ip link set cable%[1]d up
			nsenter -n -t %[2]d sh -ec 'ip address add 10.9.%[1]d.2/24 dev cable%[1]d; ip link set cable%[1]d up; ip link set lo up'`, subnet, pid))
	}
	return machine{t, pid}
}

func (m machine) start(command *exec.Cmd) *rig.Process {
	return startUnder(m.t, command, "nsenter", "-n", "-t", fmt.Sprint(m.pid))
}

// startUnder has a program such as nsenter run a command.
func startUnder(t *testing.T, command *exec.Cmd, wrapper ...string) *rig.Process {
	command.Path, command.Args = rig.Need(t, wrapper[0], "fleet"), append(wrapper, command.Args...)
	return rig.Start(t, command)
}

var serving = regexp.MustCompile("msg=serving")

// startApart gives the gateway and the agent host a network each. The gateway reaches the
// broker by the first subnet and its device by the next, and the host the broker by the third.
func startApart(t *testing.T, first int) *fleet {
	gateway, host := newMachine(t, first, first+1), newMachine(t, first+2)
	f := newFleetAt(t, ourEnd(first+1))
	f.Edit("gateway.json", "127.0.0.1", ourEnd(first))
	f.Edit("thingward.json", "127.0.0.1", ourEnd(first+2))
	f.startBroker()
	f.gateway = gateway.start(f.Command("gateway", "gateway.json"))
	f.gateway.Await(t, onBus)
	f.Daemon = host.start(f.Command("serve"))
	f.Daemon.Await(t, serving)
	f.awaitGateway(true)
	return f
}

func TestGuarantee6PartitionStopsTheMachineAndNothingTurnsUpAfterIt(t *testing.T) {
	t.Parallel()
	for name, side := range map[string]struct{ first, cut int }{"at the gateway": {0, 0}, "at the agent host": {3, 5}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startApart(t, side.first)
			f.expect("confirmed", "rover__dose", dose(0))
			f.expect("confirmed", "rover__drive", fast)

			shell(t, fmt.Sprintf("ip link set cable%d down", side.cut))
			if result := f.call("rover__dose", dose(1)); result.Outcome != safety.Unknown {
				t.Fatalf("a call into the partition gave %+v", result)
			}
			f.device.expect(dosed(0), drove, stood)
			f.expect("failed", "rover__dose", dose(2))

			shell(t, fmt.Sprintf("ip link set cable%d up", side.cut))
			f.doseOnceBack(3)
			f.device.expect(dosed(0), drove, stood, dosed(3))
		})
	}
}
