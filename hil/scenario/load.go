package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"thingward/daemon"
	"thingward/daemon/config"
	"thingward/safety"
	"thingward/wot"
	"thingward/wot/jsonc"
)

// DefaultFolder is where scenarios are looked for, beside the configuration.
const DefaultFolder = "scenarios"

// Options says what to test, and what may be touched.
type Options struct {
	// Config is the path of thingward.json.
	Config string
	// Paths are scenario files, or folders of them. The default is [DefaultFolder].
	Paths []string
	// Gateways are the files of the gateways whose Things "fleet": "bus" is to find.
	Gateways []string
	// Real runs the scenarios that leave Things real, which are otherwise skipped.
	Real bool
	// Fetch allows TDs to be fetched. Their server is often the device itself.
	Fetch bool
	// State, unless empty, replaces the configuration's state folder. Only Real uses it.
	State string
	// Patience bounds a scenario on twins, by the wall clock. The default is a minute.
	Patience time.Duration
	// Timelines has those that pass tell their timeline too.
	Timelines bool
	// T must be set in a Go test, and only there.
	T *testing.T
}

// A Suite is scenarios that have been checked against a configuration.
type Suite struct {
	Scenarios []*Scenario

	options Options
	loaded  *config.Loaded
	things  map[string]*wot.Thing
	// fetched holds each remote TD by its source, so that it is fetched only once.
	fetched sync.Map
	busTDs  map[string][]byte
	// halted is set once a scenario with real Things has failed.
	halted bool
}

// Load reads the configuration and the scenarios, and runs nothing. If any has
// problems, the error is a [config.Problems] of them all.
func Load(ctx context.Context, options Options) (*Suite, error) {
	s := &Suite{options: options, things: map[string]*wot.Thing{}}
	var err error
	if s.busTDs, err = daemon.DescribeGateways(ctx, options.Gateways, s.fetch); err != nil {
		return nil, err
	}
	// A state folder that cannot exist keeps the check from reading the real one.
	loaded, problems := daemon.Check(ctx, daemon.Options{Config: options.Config, State: filepath.Join(os.DevNull, "state"), Fetch: s.fetch, BusTDs: s.busTDs})
	if problems != nil {
		return nil, problems
	}
	s.loaded = loaded
	for _, thing := range slices.Concat(loaded.Things, loaded.AgentThings) {
		s.things[thing.Name] = thing
	}
	own, _ := loaded.Policy.ViewOf(safety.Owner, safety.OwnThing) // Every policy has both.
	s.things[safety.OwnThing] = own.Thing
	files, err := listFiles(options)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		scenario, more := s.read(file)
		s.Scenarios, problems = append(s.Scenarios, scenario), append(problems, more...)
	}
	if problems.Sort(); len(problems) > 0 {
		return nil, problems
	}
	return s, nil
}

func (s *Suite) fetch(ctx context.Context, source wot.Source) (wot.Document, error) {
	if document, known := s.fetched.Load(source.Source); known {
		return document.(wot.Document), nil
	}
	if !s.options.Fetch || s.loaded != nil {
		return wot.Document{}, errors.New("a test touches no network: save this TD to a file, or add --fetch")
	}
	document, err := wot.Fetch(ctx, source)
	if err == nil {
		s.fetched.Store(source.Source, document)
	}
	return document, err
}

func listFiles(options Options) (files []string, err error) {
	paths := options.Paths
	if len(paths) == 0 {
		paths = []string{filepath.Join(filepath.Dir(options.Config), DefaultFolder)}
	}
	for _, path := range paths {
		found, err := config.ListFiles(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("no scenarios: there is no %s; docs/testing.md shows how to write one", path)
		case err != nil:
			return nil, err
		case len(found) == 0:
			return nil, fmt.Errorf("no scenarios: %s holds no .json file", path)
		}
		files = append(files, found...)
	}
	return files, nil
}

// IsConfig tells a configuration from a scenario, since both end in .json.
func IsConfig(path string) bool {
	data, _ := config.ReadFile(path) // Whichever it is taken for, loading it will say so.
	value, _, _ := jsonc.Parse(path, data)
	members, _ := value.(map[string]any)
	if _, hasSteps := members["steps"]; hasSteps {
		return false
	}
	return members["fleet"] != nil || filepath.Base(path) == config.LocalPath || config.Default() == ""
}

func (s *Suite) read(file string) (*Scenario, jsonc.Problems) {
	data, err := config.ReadFile(file)
	if err != nil {
		return nil, jsonc.Problems{{File: file, Message: "cannot read it: " + err.Error()}}
	}
	return s.parse(file, data)
}

func (s *Suite) parse(file string, data []byte) (*Scenario, jsonc.Problems) {
	value, root, problems := jsonc.Parse(file, data)
	if len(problems) > 0 {
		return nil, problems
	}
	scenario := &Scenario{}
	c := &checker{Suite: s, scenario: scenario}
	c.problems = jsonc.DecodeValue(value, root, scenario)
	scenario.Name = cmp.Or(scenario.Name, strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)))
	c.heading()
	if c.steps(scenario.Steps, ""); len(c.problems) == 0 && !c.judges {
		c.problems.Add(root.At("steps"), "this scenario checks nothing: it needs a step such as call, received or nothing")
	}
	return scenario, c.problems
}
