package rig

import (
	"fmt"
	"os"
	"strings"
)

// Memory reads a size, such as VmRSS, from the process's status in /proc. It is in MiB.
func (p *Process) Memory(t T, field string) (size float64) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	Must(t, err)
	_, rest, _ := strings.Cut(string(status), field+":")
	_, err = fmt.Sscan(rest, &size)
	Must(t, err)
	return size / 1024
}
