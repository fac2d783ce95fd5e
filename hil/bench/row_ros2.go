package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"thingward/hil/rig"
)

// These measure our ROS 2 node as a library, since its peers are libraries too. Each
// round starts each client afresh.
func init() {
	floors["ros2-call"], floors["ros2-follow"] = callService, followStreams
	rows["ros2-call"] = func(b *bench) {
		count := fmt.Sprint(2 * b.paced.Milliseconds())
		ours := func() *exec.Cmd { return b.floorCommand("ros2-call", count) }
		all := b.timeService("cyclone.c", "C on Cyclone", ours, func() *exec.Cmd { return b.nativePeer("cyclone.c", "call", count) })
		b.section("ROS 2 service call, Cyclone server")
		b.line(all[0])
		b.line(all[1], ratio(median, all[0], all[1]).atMost(1.5))
		all = b.timeService("fastdds.cpp", "rclpy", ours, func() *exec.Cmd { return b.rclpy("call", count) })
		b.section("ROS 2 service call, Fast DDS server")
		b.line(all[0])
		b.line(all[1], ratio(median, all[0], all[1]).atMost(0.5))
	}
	rows["ros2-follow"] = func(b *bench) {
		b.startROS(b.rclpy("source")).Await(b, ready)
		ours, decoding, peer := &series{name: "Thingward, decoding on demand"}, &series{name: "Thingward, decoding all"}, &series{name: "rclpy"}
		var ourLoss, peerLoss int64
		for range b.rounds {
			ourLoss += b.follow(ours, b.floorCommand("ros2-follow", onDemand))
			ourLoss += b.follow(decoding, b.floorCommand("ros2-follow", "always"))
			peerLoss += b.follow(peer, b.rclpy("follow", fmt.Sprint(followSeconds)))
		}
		if ourLoss > 0 {
			b.Fatalf("our node lost %d messages", ourLoss)
		}
		peer.name += fmt.Sprintf(", which lost %d", peerLoss)
		b.section("ROS 2 streams, 1 kHz joints and 30 Hz 1 MB images (a call is a millisecond)")
		b.line(ours)
		b.line(peer, ratio(cpu, ours, peer).atMost(1.0/3), ratio(memory, ours, peer).atMost(0.5))
		b.line(decoding, ratio(measure{"against rclpy, CPU", cpu.of}, decoding, peer))
	}
}

var (
	ready    = regexp.MustCompile(`(?m)^ready`)
	timed    = regexp.MustCompile(`(?m)^times (.*)\n`)
	followed = regexp.MustCompile(`(?m)^cpu (\d+) lost (\S+)\n`)
)

func (b *bench) nativePeer(source string, args ...string) *exec.Cmd {
	return exec.Command(rig.DDSPeer(b, filepath.Join(rig.Root(), "hil", "ros2", "peers", source)), args...)
}

func (b *bench) rclpy(args ...string) *exec.Cmd {
	python := rig.Need(b, rig.Cache("rclpy-jazzy", "bin", "python"), "rclpy")
	return exec.Command(python, append([]string{filepath.Join(rig.Root(), "hil", "bench", "peers", "ros2_node.py")}, args...)...)
}

// startROS gives a node none of the user's ROS settings. All use UDP, since shared
// memory would reach beyond the namespace.
func (b *bench) startROS(command *exec.Cmd) *rig.Process {
	command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "FASTDDS_BUILTIN_TRANSPORTS=UDPv4",
		"ROS_LOG_DIR=" + b.TempDir(), "PYTHONPYCACHEPREFIX=" + rig.Cache("ros2-peers", "pycache"),
	}
	return rig.Start(b, command)
}

func (b *bench) timeService(source, peer string, clients ...func() *exec.Cmd) []*series {
	server := b.startROS(b.nativePeer(source, "serve"))
	defer server.Stop(syscall.SIGKILL)
	server.Await(b, ready)
	all := []*series{{name: "Thingward"}, {name: peer}}
	for range b.rounds {
		for i, s := range all {
			var r round
			client := b.startROS(clients[i]())
			b.finish(client)
			for field := range strings.FieldsSeq(client.Await(b, timed)[1]) {
				r.times = append(r.times, time.Duration(b.integer(field)))
			}
			s.rounds = append(s.rounds, r)
		}
	}
	return all
}

func (b *bench) follow(s *series, command *exec.Cmd) (lost int64) {
	in, err := command.StdinPipe()
	b.must(err)
	follower := b.startROS(command)
	said := follower.Await(b, followed)
	s.rounds = append(s.rounds, round{cpu: time.Duration(b.integer(said[1])) / (1000 * followSeconds), memory: follower.Memory(b, "VmHWM")})
	b.must(in.Close())
	b.finish(follower)
	return b.integer(said[2])
}

func (b *bench) integer(text string) int64 {
	number, err := strconv.ParseInt(text, 10, 64)
	b.must(err)
	return number
}
