package daemon

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"thingward/daemon/socket"
	"thingward/safety/record"
)

// ErrLocked is wrapped by the error for a state folder that is in use.
var ErrLocked = errors.New("another daemon is running")

// Reserve keeps a configuration's daemon from starting until the file is closed, for
// a program that is to command the same devices. It fails if that daemon is running,
// or its emergency stop is set.
func Reserve(options Options) (*os.File, error) {
	home := options.Home()
	lock, err := lockState(home)
	if err != nil {
		return nil, err
	}
	if latch := record.ReadLatch(home.Folder()); latch.Set {
		return nil, errors.Join(fmt.Errorf("the emergency stop is set in %s", home.Folder()), lock.Close())
	}
	return lock, nil
}

// awaitState is lockState, tried again while the folder is in use.
func awaitState(home socket.Home, patience time.Duration) (*os.File, error) {
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if lock, err := lockState(home); !errors.Is(err, ErrLocked) || time.Since(start) >= patience {
			return lock, err
		}
	}
}

// lockState makes the state folder and takes it until the file is closed or the
// process dies.
func lockState(home socket.Home) (*os.File, error) {
	// Files that root left here would keep the service from starting again.
	if info, err := os.Stat(home.State); err == nil {
		if owner := socket.Owner(info); owner != 0 && owner != uint32(os.Geteuid()) {
			return nil, fmt.Errorf("the state folder %s belongs to Unix user %d: start the service, or run this as that user", home.State, owner)
		}
	}
	if err := os.MkdirAll(home.Folder(), 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the state folder: %w", err)
	}
	file, err := os.OpenFile(filepath.Join(home.Folder(), "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot use the state folder: %w", err)
	}
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("%w on %s", ErrLocked, home.Folder())
	}
	return nil, fmt.Errorf("cannot lock %s: %w", home.Folder(), err)
}
