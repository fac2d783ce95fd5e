package rig

import (
	"fmt"
	"os"
	"strings"
)

// Memory reads a size, such as VmRSS, from the process's status in /proc. It is in MiB.
func (p *Process) Memory(t T, field string) float64 {
	t.Helper()
	return p.size(t, "status", field)
}

// ForgetUse starts the count of [Process.MemoryUsed] afresh.
func (p *Process) ForgetUse(t T) {
	t.Helper()
	const mappedFiles = "3" // as in proc_pid_clear_refs(5)
	Must(t, os.WriteFile(p.procFile("clear_refs"), []byte(mappedFiles), 0))
}

// MemoryUsed gives, in MiB, all the process's own pages, and those of its files that it
// has touched since [Process.ForgetUse]. Resident memory also counts the pages that only
// its start needed, and those that the system mapped beside them.
func (p *Process) MemoryUsed(t T) float64 {
	t.Helper()
	return p.size(t, "smaps_rollup", "Referenced")
}

func (p *Process) procFile(name string) string {
	return fmt.Sprintf("/proc/%d/%s", p.Process.Pid, name)
}

func (p *Process) size(t T, file, field string) (size float64) {
	t.Helper()
	text, err := os.ReadFile(p.procFile(file))
	Must(t, err)
	_, rest, _ := strings.Cut(string(text), field+":")
	_, err = fmt.Sscan(rest, &size)
	Must(t, err)
	return size / 1024
}
