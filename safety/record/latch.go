package record

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
)

// The latch file is one block, overwritten in place, so it needs no free space.
// A torn write fails its hash, which counts as set.
const (
	latchSize   = 4096
	latchBy     = 128 // bytes kept; with every byte escaped, both still fit
	latchReason = 512
)

type storedLatch struct {
	Format int `json:"format"`
	Latch
}

func (f Folder) latchPath() string { return filepath.Join(f.Dir, "latch") }

// ReadLatch returns the emergency stop as stored in the state folder dir. One that
// cannot be read is set, and its Reason says why.
func ReadLatch(dir string) Latch {
	latch, _ := Folder{dir, realDisk{}}.readLatch() // The Reason tells of any error.
	return latch
}

// readLatch returns a usable Latch even beside an error.
func (f Folder) readLatch() (Latch, error) {
	// The latch is durable before the first segment is, so look in the other order.
	names, listErr := f.segments()
	data, err := f.read(f.latchPath(), nil)
	if errors.Is(err, fs.ErrNotExist) && listErr == nil && (len(names) == 0 || names[0].draft) {
		return Latch{}, err
	}
	var stored storedLatch
	if err == nil {
		err = unseal(f.latchPath(), bytes.TrimRight(data, " "), &stored)
	}
	if err != nil {
		return Latch{Set: true, Reason: "the stop latch cannot be read, which counts as stopped: " + err.Error()}, err
	}
	return stored.Latch, nil
}

func encodeLatch(latch Latch) ([]byte, error) {
	latch.By = strings.ToValidUTF8(latch.By[:min(len(latch.By), latchBy)], "")
	latch.Reason = strings.ToValidUTF8(latch.Reason[:min(len(latch.Reason), latchReason)], "")
	latch.At = writableTime(latch.At)
	line, err := sealed(storedLatch{Format, latch})
	return append(line, bytes.Repeat([]byte{' '}, latchSize-len(line))...), err
}

// SetLatch durably stores the emergency stop. After an error the log keeps trying
// to store a stop; a failure to lift one leaves it in force.
func (l *Log) SetLatch(latch Latch) error {
	l.latching.enter()
	defer l.latching.leave()
	if l.isClosed() {
		return ErrClosed
	}
	err := l.storeLatch(latch)
	if err == nil || latch.Set {
		l.latch = latch
	} else {
		_ = l.storeLatch(l.latch) // The system's cache may hold the lifted one. Retried below.
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.latchOwed = err != nil; l.latchOwed {
		l.schedule(retryEvery)
	}
	return err
}

// settleLatch stores the latch if the disk may not have it.
func (l *Log) settleLatch() error {
	l.latching.enter()
	defer l.latching.leave()
	l.mu.Lock()
	owed := l.latchOwed
	l.mu.Unlock()
	if !owed {
		return nil
	}
	err := l.storeLatch(l.latch)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latchOwed = err != nil
	return err
}

func (l *Log) storeLatch(latch Latch) error {
	f := l.folder
	data, err := encodeLatch(latch)
	if err != nil {
		return err
	}
	if err := f.Disk.MakeDir(f.Dir); err != nil {
		return err
	}
	if _, err := f.Disk.Size(f.latchPath()); err != nil && !latch.Set {
		return f.replace(f.latchPath(), contentOf(data)) // A crash during the first start is no stop.
	}
	// Sync the name even if the write fails: an empty file counts as set.
	return errors.Join(f.writeTail(f.latchPath(), 0, contentOf(data)), f.Disk.SyncDir(f.Dir))
}

func (f Folder) syncLatch() error {
	file, err := f.Disk.Open(f.latchPath(), true)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close(), f.Disk.SyncDir(f.Dir))
}
