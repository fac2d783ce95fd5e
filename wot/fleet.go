package wot

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"thingward/wot/jsonc"
)

const (
	maxTD = 4 << 20 // bytes
	// parallelFetches keeps hosts that are down from adding up their time-outs.
	parallelFetches = 32
)

// FleetOptions says how [LoadFleet] reaches its sources. The zero value reads
// the disk and the network.
type FleetOptions struct {
	// Folder is what relative paths are relative to.
	Folder string
	// ReadFile reads a TD file. It is called for one file at a time.
	ReadFile func(path string) ([]byte, error)
	// ReadDir lists a folder, sorted by name, as [os.ReadDir] does.
	ReadDir func(path string) ([]fs.DirEntry, error)
	// Fetch gets a remote source, as [Fetch] does. Calls run side by side.
	Fetch func(ctx context.Context, source Source) (Document, error)
	// Previous is an earlier result, or nil. A TD whose bytes and fleet entry
	// are unchanged is not parsed again, and gives the same *Thing.
	Previous *Fleet
}

// A Fleet is the Things of one configuration.
type Fleet struct {
	// Things is sorted by Name.
	Things []*Thing
	parsed map[[sha256.Size]byte]*Thing
}

// A pendingTD is a TD on its way from bytes to Thing.
type pendingTD struct {
	file     string
	data     []byte
	options  *sourceOptions
	digest   [sha256.Size]byte
	thing    *Thing
	problems jsonc.Problems
}

// LoadFleet reads every source. The fleet holds the Things that loaded even if
// there are problems, so that the rest of a configuration can be checked.
func LoadFleet(ctx context.Context, sources []Source, options FleetOptions) (*Fleet, jsonc.Problems) {
	if options.ReadFile == nil {
		options.ReadFile = readTDFile
	}
	if options.ReadDir == nil {
		options.ReadDir = os.ReadDir
	}
	if options.Fetch == nil {
		options.Fetch = Fetch
	}
	pending, problems := options.gather(ctx, sources)
	parseAll(pending, options.Previous)

	fleet := &Fleet{parsed: make(map[[sha256.Size]byte]*Thing, len(pending))}
	named := make(map[string]*pendingTD, len(pending))
	for _, td := range pending {
		if problems = append(problems, td.problems...); td.thing == nil {
			continue
		}
		name := td.thing.Name
		if first := named[name]; first != nil {
			problems.Add(td.thing.Place.At("id"), `the name %q is already taken by %s; give one of them a "name" in its fleet entry`, name, first.file)
			continue
		}
		named[name], fleet.parsed[td.digest] = td, td.thing
		fleet.Things = append(fleet.Things, td.thing)
	}
	slices.SortFunc(fleet.Things, func(a, b *Thing) int { return strings.Compare(a.Name, b.Name) })
	problems.Sort()
	return fleet, problems
}

// gather gets the bytes of every TD, in the order of the sources.
func (o FleetOptions) gather(ctx context.Context, sources []Source) (pending []*pendingTD, problems jsonc.Problems) {
	root, err := filepath.Abs(o.Folder)
	if err != nil {
		return nil, jsonc.Problems{{File: o.Folder, Message: err.Error()}}
	}
	found, errs := make([][]*pendingTD, len(sources)), make([]error, len(sources))
	var fetches errgroup.Group
	fetches.SetLimit(parallelFetches)
	for i, source := range sources {
		if wrong := source.check(); len(wrong) > 0 {
			problems = append(problems, wrong...)
		} else if source = source.anchored(root); source.Remote() {
			fetches.Go(func() error {
				found[i], errs[i] = o.fetch(ctx, source)
				return nil
			})
		} else {
			found[i], errs[i] = o.read(source)
		}
	}
	_ = fetches.Wait() // Each source keeps its own error.
	for i, source := range sources {
		switch {
		case errs[i] != nil:
			problems.Add(source.Place, "cannot load %s: %v", source.label(), errs[i])
		case source.Name != "" && len(found[i]) > 1:
			problems.Add(source.Place.At("name"), `"name" needs a source with one Thing, and %s has %d`, source.label(), len(found[i]))
		case len(pending)+len(found[i]) > MaxThings:
			problems.Add(source.Place, "the fleet has more than %d Things", MaxThings)
		default:
			pending = append(pending, found[i]...)
		}
	}
	return pending, problems
}

// sourceOptions are those of every TD from one source.
type sourceOptions struct {
	ThingOptions
	digest [sha256.Size]byte
}

func (s Source) options(location string) *sourceOptions {
	options := ThingOptions{Name: s.Name, Base: s.Base, Location: location, Access: s.Access}
	text, _ := json.Marshal(options) // Strings cannot fail.
	return &sourceOptions{options, sha256.Sum256(text)}
}

func (o *sourceOptions) pending(file string, data []byte) *pendingTD {
	return &pendingTD{file: file, data: data, options: o}
}

func (o FleetOptions) read(source Source) ([]*pendingTD, error) {
	path := source.Source
	if !filepath.IsAbs(path) {
		path = filepath.Join(o.Folder, path)
	}
	files := []string{path}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		entries, err := o.ReadDir(path)
		if err != nil {
			return nil, err
		}
		files = nil
		for _, entry := range entries {
			if !entry.IsDir() && isTDFile(entry.Name()) {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	if len(files) > MaxThings {
		return nil, fmt.Errorf("it has more than %d Things", MaxThings)
	}
	pending, options := make([]*pendingTD, len(files)), source.options("")
	for i, file := range files {
		data, err := o.ReadFile(file)
		if pending[i] = options.pending(file, data); err != nil {
			pending[i].problems.Add(source.Place, "cannot read a TD: %v", err)
		}
	}
	return pending, nil
}

// isTDFile passes over hidden files and editors' backups, such as .#a.json,
// #a.json#, a.json~ and a.json.bak.
func isTDFile(name string) bool {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".json", ".jsonc", ".jsonld":
		return !strings.ContainsAny(name[:1], ".#~")
	}
	return false
}

func readTDFile(path string) ([]byte, error) {
	// Opening a pipe would wait for a writer.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// One byte more lets the parser see that the file is too large.
	return io.ReadAll(io.LimitReader(file, maxTD+1))
}

func (o FleetOptions) fetch(ctx context.Context, source Source) ([]*pendingTD, error) {
	document, err := o.Fetch(ctx, source)
	if err != nil {
		return nil, err
	}
	if !source.listing() {
		return []*pendingTD{source.options(document.URL).pending(source.label(), document.Data)}, nil
	}
	var members []json.RawMessage
	if json.Unmarshal(document.Data, &members) != nil {
		return nil, errors.New("it gave no list of TDs")
	}
	pending, options := make([]*pendingTD, len(members)), source.options("")
	for i, data := range members {
		var head struct{ ID, Title string }
		_ = json.Unmarshal(data, &head) // The parser reports what is wrong.
		// The last part of the label names a TD that has no id. A position in
		// the list would not do: it could pass to another device.
		label := head.ID
		if label == "" {
			label = cleanName(head.Title)
		}
		pending[i] = options.pending(strings.TrimSuffix(source.label(), "/")+"/"+label, data)
	}
	return pending, nil
}

func parseAll(pending []*pendingTD, previous *Fleet) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(pending)) {
		workers.Go(func() {
			var parser Parser
			for i := next.Add(1) - 1; i < int64(len(pending)); i = next.Add(1) - 1 {
				pending[i].parse(&parser, previous)
			}
		})
	}
	workers.Wait()
}

func (td *pendingTD) parse(parser *Parser, previous *Fleet) {
	if len(td.problems) > 0 {
		return
	}
	hash := sha256.New()
	hash.Write(td.options.digest[:])
	hash.Write(strconv.AppendQuote(nil, td.file))
	hash.Write(td.data)
	if hash.Sum(td.digest[:0]); previous != nil {
		td.thing = previous.parsed[td.digest]
	}
	if td.thing == nil {
		td.thing, td.problems = parser.Parse(td.file, td.data, td.options.ThingOptions)
	}
}
