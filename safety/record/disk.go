package record

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// A Disk is the part of a file system that the record needs.
type Disk interface {
	// MakeDir durably creates a folder and its parents, where they are missing.
	MakeDir(dir string) error
	// List returns the names in a folder, sorted.
	List(dir string) ([]string, error)
	Size(name string) (int64, error)
	// Open opens a file for reading or, creating it if need be, for writing.
	Open(name string, write bool) (File, error)
	Rename(from, to string) error
	Remove(name string) error
	SyncDir(dir string) error
}

// A File is an open file on a Disk.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Truncate(size int64) error
	Sync() error
}

type realDisk struct{}

func (d realDisk) MakeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := d.MakeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return d.SyncDir(parent)
}

func (realDisk) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func (realDisk) Size(name string) (int64, error) {
	info, err := os.Stat(name)
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (realDisk) Open(name string, write bool) (File, error) {
	if write {
		return openReal(name, os.O_WRONLY|os.O_CREATE)
	}
	return openReal(name, os.O_RDONLY)
}

func (realDisk) Rename(from, to string) error { return os.Rename(from, to) }
func (realDisk) Remove(name string) error     { return os.Remove(name) }

func (realDisk) SyncDir(dir string) error {
	f, err := openReal(dir, os.O_RDONLY)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// A Folder is a state folder on a Disk. It can be read beside a running daemon.
type Folder struct {
	Dir  string
	Disk Disk
}

const (
	recordDir   = "record"
	largestFile = 256 << 20
)

// path names a file in the record's own folder.
func (f Folder) path(names ...string) string {
	return filepath.Join(f.Dir, recordDir, filepath.Join(names...))
}

// read returns a file's content, in buf if that has room.
func (f Folder) read(name string, buf []byte) ([]byte, error) {
	size, err := f.Disk.Size(name)
	if err != nil {
		return nil, err
	}
	if size > largestFile {
		return nil, fmt.Errorf("%s is larger than any file that the record writes", name)
	}
	file, err := f.Disk.Open(name, false)
	if err != nil {
		return nil, err
	}
	buf = slices.Grow(buf[:0], int(size))[:size]
	n, err := file.ReadAt(buf, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buf[:n], errors.Join(err, file.Close())
}

// A content writes itself, so that a large one need not be in memory.
type content = func(io.Writer) error

func contentOf(data []byte) content {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

// writeTail durably makes some content the end of a file, from offset on.
func (f Folder) writeTail(name string, offset int64, write content) error {
	file, err := f.Disk.Open(name, true)
	if err != nil {
		return err
	}
	tail := io.NewOffsetWriter(file, offset)
	if err = write(tail); err == nil {
		written, _ := tail.Seek(0, io.SeekCurrent) // It cannot fail.
		err = file.Truncate(offset + written)
	}
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// replace durably sets a file's content, all or nothing.
func (f Folder) replace(name string, write content) error {
	draft := name + ".tmp"
	if err := f.writeTail(draft, 0, write); err != nil {
		_ = f.Disk.Remove(draft) // Only to free space: the next attempt overwrites it.
		return err
	}
	return f.move(draft, name)
}

// move durably renames a file. It can be repeated after a failure.
func (f Folder) move(from, to string) error {
	if err := f.Disk.Rename(from, to); err != nil {
		if _, missing := f.Disk.Size(to); missing != nil || !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return f.Disk.SyncDir(filepath.Dir(to))
}

// A gate is a mutex for holding across disk operations. A goroutine that waits
// at one lets time pass under testing/synctest, which a sync.Mutex does not.
type gate chan struct{}

func newGate() gate   { return make(gate, 1) }
func (g gate) enter() { g <- struct{}{} }
func (g gate) leave() { <-g }
