package config

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"

	"thingward/wot/chans"
)

const (
	// quiet is how long the files must be left alone, twice over, before they are
	// read: a save of several files, or in several writes, then applies as one.
	quiet = 40 * time.Millisecond
	// The files are also looked at on a timer, for what inotify cannot see: a
	// network file system, or a swap far up the path.
	patrolWatched   = 10 * time.Second
	patrolUnwatched = 200 * time.Millisecond
	patrolPerFile   = 5 * time.Millisecond
	mostLinks       = 40
)

// A Watcher notices when a configuration's inputs have changed and settled. It
// watches folders, since a watch on a file dies when an editor replaces it.
type Watcher struct {
	// notify is nil where inotify is not to be had.
	notify *fsnotify.Watcher
	poke   chan struct{}
	patrol time.Duration

	mu     sync.Mutex
	inputs *Inputs
	// names are the paths whose events matter, and folders those in which any
	// configuration file's do. Neither goes through a link.
	names, folders map[string]bool
	complete       bool
}

// NewWatcher starts to watch inputs. The caller must call Run.
func NewWatcher(inputs *Inputs) *Watcher {
	w := &Watcher{poke: make(chan struct{}, 1), patrol: patrolWatched}
	w.notify, _ = fsnotify.NewWatcher() // The timer stands in.
	w.Follow(inputs)
	return w
}

// Follow replaces the inputs by those of a later load.
func (w *Watcher) Follow(inputs *Inputs) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inputs, w.names, w.folders = inputs, map[string]bool{}, map[string]bool{}
	watches, resolved := map[string]bool{}, map[string]string{}
	for path, stamp := range inputs.stamps {
		path, _ = filepath.Abs(path) // Failing that, the timer stands in.
		parent := filepath.Dir(path)
		if _, done := resolved[parent]; !done {
			resolved[parent] = w.trace("/", parent, watches)
		}
		if stamp.inode != 0 && !stamp.link { // A plain file, of which there may be thousands.
			w.names[filepath.Join(resolved[parent], filepath.Base(path))], watches[resolved[parent]] = true, true
		} else if end := w.trace(resolved[parent], filepath.Base(path), watches); stamp.folder {
			w.folders[end], watches[end] = true, true
		} else {
			watches[filepath.Dir(end)] = true
		}
	}
	w.complete = w.notify != nil && w.rewatch(watches)
	chans.Signal(w.poke) // Something may have changed before the watches were there.
}

// trace walks path from a folder as the kernel would, and returns where it ends.
// It notes every name on the way, and the folders that hold a link or a gap.
func (w *Watcher) trace(at, path string, watches map[string]bool) string {
	steps := strings.Split(path, "/")
	for links := 0; len(steps) > 0 && links < mostLinks; {
		next := filepath.Join(at, steps[0])
		steps, w.names[next] = steps[1:], true
		target, err := os.Readlink(next)
		if err == nil || os.IsNotExist(err) {
			watches[at] = true
		}
		if err != nil {
			at = next
			continue
		}
		if links++; filepath.IsAbs(target) {
			at = "/"
		}
		steps = append(strings.Split(target, "/"), steps...)
	}
	return at
}

// rewatch reports whether every folder that exists is now watched.
func (w *Watcher) rewatch(wanted map[string]bool) bool {
	for _, folder := range w.notify.WatchList() {
		if !wanted[folder] {
			_ = w.notify.Remove(folder) // It may have gone by itself.
		}
	}
	complete := true
	for folder := range wanted {
		if err := w.notify.Add(folder); err != nil && !os.IsNotExist(err) {
			complete = false
		}
	}
	return complete
}

func (w *Watcher) matters(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	name = filepath.Clean(name)
	return w.names[name] || w.folders[filepath.Dir(name)] && matters(filepath.Base(name))
}

func (w *Watcher) current() (inputs *Inputs, patrol time.Duration, complete bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if patrol = patrolUnwatched; w.complete {
		patrol = w.patrol
	}
	return w.inputs, max(patrol, time.Duration(len(w.inputs.stamps))*patrolPerFile), w.complete
}

// Run calls reload, which must call Follow, after each change, until ctx ends.
func (w *Watcher) Run(ctx context.Context, reload func()) {
	var events <-chan fsnotify.Event
	var failures <-chan error
	if w.notify != nil {
		defer w.notify.Close()
		events, failures = w.notify.Events, w.notify.Errors
	}
	look := time.NewTimer(quiet)
	defer look.Stop()
	// touched stands in for a change that the time stamps are too coarse to show.
	var touched bool
	// After a folder or a link has changed, a save may go on where nothing is watched.
	var astray bool
	var quietSpells int
	var lastSeen map[string]stamp
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-events:
			if !w.matters(event.Name) {
				continue
			}
			info, err := os.Lstat(event.Name)
			astray = astray || err != nil || !info.Mode().IsRegular()
			touched, quietSpells, lastSeen = touched || event.Op != fsnotify.Chmod, 0, nil
		case <-failures: //nolint:errcheck // Whichever it is, events were lost.
			touched, astray, lastSeen = true, true, nil
		case <-w.poke:
		case <-look.C:
			inputs, patrol, complete := w.current()
			var settled bool
			if touched && complete && !astray { // Silence says as much as a look at every file.
				quietSpells++
				settled = quietSpells > 1
			} else if now := inputs.scan(); !touched && maps.Equal(now, inputs.stamps) {
				look.Reset(patrol)
				continue
			} else {
				settled, lastSeen = maps.Equal(now, lastSeen), now
			}
			if settled {
				touched, astray, lastSeen = false, false, nil
				reload()
			}
		}
		look.Reset(quiet)
	}
}
