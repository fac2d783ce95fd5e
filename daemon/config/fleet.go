package config

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"thingward/wot"
)

// startPatience is how long a start waits for a remote TD of which it has a copy.
// It is short because what a crash left moving is stopped only afterwards.
const startPatience = time.Second

// Fetch gets a remote source of TDs.
type Fetch func(context.Context, wot.Source) (wot.Document, error)

func (l *loader) readFleet() {
	var mu sync.Mutex
	l.fetched = map[string]wot.Document{}
	options := wot.FleetOptions{
		Folder: l.folder, ReadFile: l.inputs.readFile, ReadDir: l.inputs.readDir,
		Fetch: func(ctx context.Context, source wot.Source) (wot.Document, error) {
			document, failure, err := l.fetchWith(ctx, source, l.Fetch)
			if err != nil {
				return document, err
			}
			mu.Lock()
			defer mu.Unlock()
			l.fetched[source.Source] = document
			if failure != nil {
				l.advice.Add(source.Place, "this source cannot be fetched (%v), so its last copy is used", failure)
			}
			return document, nil
		},
	}
	if l.Previous != nil {
		options.Previous = l.Previous.fleet
	}
	fleet, problems := wot.LoadFleet(l.ctx, l.main.Fleet.Items, options)
	l.fleet, l.Things, l.spec.Things = fleet, fleet.Things, fleet.Things
	l.problems = append(l.problems, problems...)
	if l.CheckFleet != nil {
		l.problems = append(l.problems, l.CheckFleet(fleet.Things)...)
	}
	for _, source := range l.main.Fleet.Items {
		l.inputs.sum("", l.fetched[source.Source].Data)
	}
}

// fetchWith keeps a host that is down from holding up a start or an edit elsewhere.
// If it falls back on a copy, failure says why.
func (l *loader) fetchWith(ctx context.Context, source wot.Source, fetch Fetch) (document wot.Document, failure, err error) {
	var last wot.Document
	if l.Previous == nil {
		stored, _ := os.ReadFile(copyPath(l.Folder, source.Source)) // Missing is as good as damaged.
		if json.Unmarshal(stored, &last) != nil {
			last.Data = nil
		}
	} else if last = l.Previous.fetched[source.Source]; last.Data != nil && !l.Deliberate {
		return last, nil, nil
	}
	if l.Previous == nil && last.Data != nil {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, startPatience)
		defer cancel()
	}
	if document, failure = fetch(ctx, source); failure == nil || last.Data == nil {
		return document, nil, failure
	}
	return last, failure, nil
}

func copyPath(state, source string) string {
	return filepath.Join(state, "fetched", fmt.Sprintf("%x.json", sha256.Sum256([]byte(source))))
}

// KeepFetched stores the remote TDs in the state folder, for a later start at
// which their host is down.
func (c *Loaded) KeepFetched() error {
	var failures error
	for source, document := range c.fetched {
		path := copyPath(c.Folder, source)
		data, _ := json.Marshal(document) // A string and bytes cannot fail.
		if stored, _ := os.ReadFile(path); bytes.Equal(stored, data) {
			continue
		}
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path+".new", data, 0o600))
		if err == nil {
			err = os.Rename(path+".new", path)
		}
		failures = errors.Join(failures, err)
	}
	return failures
}
