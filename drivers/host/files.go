package host

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"thingward/wot"
)

// Stated limits.
const (
	MaxFile    = 1 << 20 // bytes in a file that is read
	MaxEntries = 10_000  // in a folder that is listed
)

// files is one verb on one folder.
type files struct {
	address
	Folder string `json:"folder"`
	Verb   string `json:"verb"`
}

func (f *files) Prepare(args any) (wot.Command, error) {
	members, _ := args.(object)
	path, _ := members["path"].(string)
	text, _ := members["text"].(string)
	// With one spelling for each file, a limit on the path means what it says.
	if !fs.ValidPath(path) || strings.ContainsRune(path, 0) {
		return nil, fmt.Errorf("path: %.100q must be like a/b.txt, with no .. and no / at either end", path)
	}
	return func(ctx context.Context, _ wot.Order) (wot.Reply, error) {
		output, err := f.do(ctx, path, text)
		if err == nil {
			return wot.Reply{Answered: true, Output: output}, nil
		}
		// Where the folder is on this machine is not the caller's business.
		for cause := err; cause != nil; cause = errors.Unwrap(cause) {
			err = cause
		}
		return wot.Reply{}, fmt.Errorf("%w: %s: %w", wot.ErrRejected, path, err)
	}, nil
}

func (f *files) do(ctx context.Context, path, text string) (any, error) {
	root, err := openFolder(f.Folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if err := wot.Expired(ctx); err != nil {
		return nil, err
	}
	switch f.Verb {
	case "list":
		return list(root, path)
	case "read":
		return read(root, path)
	case "write":
		return nil, write(ctx, root, path, text)
	case "delete":
		return nil, root.Remove(path)
	}
	return nil, errors.ErrUnsupported
}

func openFolder(path string) (*os.Root, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	top, err := root.Open(".")
	if err == nil {
		defer top.Close()
		err = checkUnmoved(top, path)
	}
	if err != nil {
		_ = root.Close()
		return nil, err
	}
	return root, nil
}

func list(root *os.Root, path string) (any, error) {
	folder, err := root.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	entries, err := folder.Readdir(MaxEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(entries) > MaxEntries {
		return nil, fmt.Errorf("it has more than %d entries", MaxEntries)
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	listed := make([]any, len(entries))
	for i, info := range entries {
		entry := object{"name": strings.ToValidUTF8(info.Name(), "\ufffd"), "kind": "other", "modified": info.ModTime().UTC().Format(time.RFC3339)}
		if listed[i] = entry; info.IsDir() {
			entry["kind"] = "folder"
		} else if info.Mode().IsRegular() {
			entry["kind"], entry["size"] = "file", float64(info.Size())
		}
	}
	return listed, nil
}

var errNotRegular = errors.New("it is not a regular file")

func read(root *os.Root, path string) (any, error) {
	// Opening a device can set it going, and opening a pipe would wait.
	if info, err := root.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errNotRegular
	}
	file, err := root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := checkPlain(file); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, MaxFile+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > MaxFile:
		return nil, fmt.Errorf("it is larger than the limit of %d bytes", MaxFile)
	case !utf8.Valid(data):
		return nil, errors.New("it is not UTF-8 text")
	}
	return string(data), nil
}

// checkPlain closes the ways out of a folder that os.Root leaves open.
func checkPlain(file *os.File) error {
	var stat unix.Stat_t
	var system unix.Statfs_t
	switch err := errors.Join(unix.Fstat(int(file.Fd()), &stat), unix.Fstatfs(int(file.Fd()), &system)); {
	case err != nil:
		return err
	case stat.Mode&unix.S_IFMT != unix.S_IFREG, system.Type == unix.PROC_SUPER_MAGIC:
		return errNotRegular
	case stat.Nlink > 1:
		return errors.New("it has another name, a hard link, which may be outside the folder")
	}
	return nil
}

// write replaces the name in one step, so a failure loses nothing, and what a hard
// link shares with the old file stays as it was.
func write(ctx context.Context, root *os.Root, path, text string) error {
	old, err := root.Lstat(path)
	if err == nil && !old.Mode().IsRegular() {
		return errNotRegular
	}
	if err := root.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	draft := filepath.Join(filepath.Dir(path), ".thingward-"+rand.Text())
	file, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	if old != nil {
		err = file.Chmod(old.Mode().Perm())
	}
	if err == nil {
		_, err = file.WriteString(text)
	}
	if err = cmp.Or(err, file.Sync(), file.Close(), wot.Expired(ctx)); err == nil {
		err = root.Rename(draft, path)
	}
	if err != nil {
		_ = root.Remove(draft) // The first failure is the one to tell.
	}
	return err
}
