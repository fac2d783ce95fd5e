package main

import (
	"io"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"thingward/hil/rig"
)

const mebibyte = 1 << 20

// cpuTime reads each process's own CPU clock, which counts nanoseconds.
func (b *bench) cpuTime(processes ...*rig.Process) (total time.Duration) {
	const schedulerClock = 2 // as in clock_getcpuclockid(3)
	for _, p := range processes {
		var used unix.Timespec
		b.must(unix.ClockGettime(int32(^p.Process.Pid<<3|schedulerClock), &used))
		total += time.Duration(used.Nano())
	}
	return total
}

// memory adds up resident MiB. A floor's is left out: it is this whole program.
func (b *bench) memory(processes ...*rig.Process) (total float64) {
	for _, p := range processes {
		if !slices.Contains(p.Args, "-floor") {
			total += p.Memory(b, "VmRSS")
		}
	}
	return total
}

func (b *bench) pipes(command *exec.Cmd) (in io.WriteCloser, out io.ReadCloser) {
	in, err := command.StdinPipe()
	b.must(err)
	out, err = command.StdoutPipe()
	b.must(err)
	return in, out
}

// finish waits for a program to succeed, and returns what it printed.
func (b *bench) finish(p *rig.Process) string {
	const patience = 5 * time.Minute // for the largest job on a slow machine
	select {
	case <-p.Exited():
	case <-time.After(patience):
		b.Fatalf("%v never ended", p.Args)
	}
	if !p.ProcessState.Success() {
		b.Fatalf("%v ended with %v", p.Args, p.ProcessState)
	}
	return p.Output()
}
