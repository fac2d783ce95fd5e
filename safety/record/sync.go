package record

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	_ "unsafe" // for go:linkname
)

// A realFile is an [os.File] whose Sync lets other goroutines have the processor.
//
// Go leaves a goroutine its processor during a system call until the runtime notices,
// which in a busy program takes up to 20 ms. On two cores, a sync of the entries and one
// of the latch would then hold up everything, the stop included, for as long as an SD
// card takes.
type realFile struct{ *os.File }

func openReal(name string, flag int) (File, error) {
	file, err := os.OpenFile(name, flag, 0o600)
	if err != nil {
		return nil, err
	}
	return realFile{file}, nil
}

func (f realFile) Sync() error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	errno := syscall.EINTR
	err = raw.Control(func(fd uintptr) {
		for errors.Is(errno, syscall.EINTR) {
			errno = syncAside(fd)
		}
	})
	if err == nil && errno != 0 {
		err = &fs.PathError{Op: "sync", Path: f.Name(), Err: errno}
	}
	return err
}

// syncAside is what [syscall.Syscall] does, but that it gives up its processor first.
// Like that function, it must not grow the stack in between.
//
//go:nosplit
//go:norace
func syncAside(fd uintptr) syscall.Errno {
	entersyscallblock()
	_, _, errno := syscall.RawSyscall(syscall.SYS_FSYNC, fd, 0, 0)
	exitsyscall()
	return errno
}

// The runtime keeps these two open to other packages: see go.dev/issue/67401.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()
