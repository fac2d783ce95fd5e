package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"thingward/wot/jsonc"
)

// Inputs are the files and folders that one load read, or tried to.
type Inputs struct {
	folder string
	// stamps holds, by path, how each looked just before it was read.
	stamps  map[string]stamp
	content hash.Hash
	// kept holds the files that a later load need not read again while their stamps
	// stay the same, and earlier those of the load before.
	kept, earlier map[string]keptFile
}

type keptFile struct {
	stamp stamp
	data  []byte
}

// coarsestClock is FAT's. A file changed more recently could change again and keep its stamp.
const coarsestClock = 2 * time.Second

// A stamp changes whenever a file, or the list of a folder's files, does.
type stamp struct {
	device, inode     uint64
	size              int64
	modified, changed syscall.Timespec
	folder, link      bool
	listing           string
}

func newInputs(folder string) *Inputs {
	return &Inputs{folder: folder, stamps: map[string]stamp{}, content: sha256.New(), kept: map[string]keptFile{}}
}

func stampOf(path string) stamp {
	info, err := os.Lstat(path)
	link := err == nil && info.Mode()&fs.ModeSymlink != 0
	if link {
		info, err = os.Stat(path)
	}
	if err != nil {
		return stamp{}
	}
	if info.IsDir() {
		entries, err := listFolder(path)
		return folderStamp(entries, err)
	}
	s := info.Sys().(*syscall.Stat_t)
	return stamp{device: s.Dev, inode: s.Ino, size: s.Size, modified: s.Mtim, changed: s.Ctim, link: link}
}

func folderStamp(entries []fs.DirEntry, err error) stamp {
	var listing strings.Builder
	for _, entry := range entries {
		listing.WriteString(entry.Name() + "/")
	}
	return stamp{folder: true, listing: fmt.Sprint(listing.String(), err)}
}

func listFolder(path string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(path)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.IsDir() || !matters(e.Name()) }), err
}

func (in *Inputs) readDir(path string) ([]fs.DirEntry, error) {
	entries, err := listFolder(path)
	in.stamps[path] = folderStamp(entries, err)
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return isMisnamed(e.Name()) }), err
}

func (in *Inputs) readFile(path string) ([]byte, error) {
	data, err := in.readOrReuse(path)
	name, relErr := filepath.Rel(in.folder, path)
	if relErr != nil {
		name = path
	}
	in.sum(name, data)
	return data, err
}

func (in *Inputs) readOrReuse(path string) (data []byte, err error) {
	settled, now := time.Now().Add(-coarsestClock), stampOf(path)
	in.stamps[path] = now
	if file, ok := in.earlier[path]; ok && file.stamp == now {
		data = file.data
	} else if data, err = ReadFile(path); err != nil {
		return nil, err
	}
	if now.inode != 0 && time.Unix(now.changed.Unix()).Before(settled) {
		in.kept[path] = keptFile{now, data}
	}
	return data, nil
}

// readSecret reads a file that is watched but stays out of the digest.
func (in *Inputs) readSecret(path string) ([]byte, error) {
	in.stamps[path] = stampOf(path)
	return ReadFile(path)
}

// ListFiles returns a file's own path, or those of the files that count in a folder.
// One there that is probably meant to count, and does not, also gives an error.
func ListFiles(path string) (files []string, err error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := listFolder(path)
	for _, entry := range entries {
		if isConfigFile(entry.Name()) {
			files = append(files, filepath.Join(path, entry.Name()))
		} else {
			err = fmt.Errorf("%s would not be read: make it JSON with a name that ends in .json, or move it away", filepath.Join(path, entry.Name()))
		}
	}
	return files, err
}

// ReadFile reads a regular file, as far as the parser will take it.
func ReadFile(path string) ([]byte, error) {
	// Without O_NONBLOCK, opening a pipe would wait for a writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	// One byte more lets the parser see that the file is too large.
	return io.ReadAll(io.LimitReader(file, jsonc.MaxSize+1))
}

func (in *Inputs) sum(name string, data []byte) {
	fmt.Fprintf(in.content, "%q %d\n", name, len(data))
	in.content.Write(data)
}

// Paths lists the files and folders, in order.
func (in *Inputs) Paths() []string { return slices.Sorted(maps.Keys(in.stamps)) }

func (in *Inputs) digest() string { return hex.EncodeToString(in.content.Sum(nil)[:8]) }

func (in *Inputs) scan() map[string]stamp {
	now := make(map[string]stamp, len(in.stamps))
	for path := range in.stamps {
		now[path] = stampOf(path)
	}
	return now
}

// Changed reports whether anything differs from what was read. Straight after a
// load, it means that the files may have been read halfway through an edit.
func (in *Inputs) Changed() bool { return !maps.Equal(in.stamps, in.scan()) }
