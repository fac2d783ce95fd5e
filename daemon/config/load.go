package config

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"thingward/agents"
	"thingward/approvals"
	"thingward/daemon/auth"
	"thingward/daemon/fleet"
	"thingward/daemon/space"
	"thingward/rules"
	"thingward/safety"
	"thingward/wot"
	"thingward/wot/jsonc"
)

// Problems is everything that is wrong with a configuration.
type Problems = jsonc.Problems

// Options says what to load, and what to carry over.
type Options struct {
	// Path is thingward.json.
	Path string
	// State and Listen, unless empty, replace what the file says.
	State, Listen string
	// Exposed says that other machines can connect, whatever the file says.
	Exposed  bool
	Bindings safety.Bindings
	// CheckFleet, unless nil, finds what the drivers object to across Things.
	CheckFleet func([]*wot.Thing) Problems
	// Fetch, unless nil, replaces [wot.Fetch].
	Fetch      Fetch
	BusOptions BusOptions
	// Previous is the configuration in force, if this is a reload.
	Previous *Loaded
	// Deliberate marks a reload that someone asked for, which fetches remote TDs
	// again and accepts that a safety file has gone.
	Deliberate bool
}

// A Loaded is a configuration that has no problems.
type Loaded struct {
	Policy *safety.Policy
	Plan   *approvals.Plan
	Rules  *rules.Set
	Roster auth.Roster
	Spaces *space.Directory
	// Owners maps a client to the person whose own program it is.
	Owners map[string]string
	Settings
	// Certificate is nil for plain HTTP.
	Certificate *tls.Certificate
	// Digest changes with the content of any file or TD.
	Digest string
	// Advice gives what the owner should know, though it stops nothing. Its first call
	// takes a while for a large fleet.
	Advice func() Problems
	Things []*wot.Thing
	Safety []safety.File
	// AgentThings are not among Things, which are devices.
	Agents      *agents.Set
	AgentThings []*wot.Thing
	// AgentSpec holds the agents' files and the named models.
	AgentSpec agents.Spec
	// Bus is what it does on the fleet bus, if anything.
	Bus *fleet.Plan
	// Trace is the path of the trace file, or empty.
	Trace string

	fleet   *wot.Fleet
	kept    map[string]keptFile
	fetched map[string]wot.Document
	// guarding maps each safety file that was found in a folder to that folder.
	guarding map[string]string
}

type loader struct {
	Options
	*Loaded
	ctx       context.Context
	folder    string
	inputs    *Inputs
	main      Main
	spec      safety.Spec
	approvals approvals.Spec
	reaches   []reach
	problems  Problems
	advice    Problems

	bus        *fleet.Bus
	busIsSound bool
	// busSource is the fleet's entry "bus", and remote what that gave.
	busSource *wot.Source
	remote    []*wot.Thing
	// busNotes say why a Thing may be missing.
	busNotes     Problems
	busUnreached bool
}

// parts turn the keys of [Main] into the policy's Spec and the rest of Loaded.
var parts = []func(*loader){
	(*loader).readBus,
	(*loader).readSettings,
	(*loader).readFleet,
	(*loader).readBusThings,
	(*loader).readSafety,
	(*loader).addMembers,
	(*loader).readAgents,
	(*loader).readRules,
	(*loader).readSpaces,
	(*loader).readHost,
	(*loader).checkUnlisted,
}

// Load reads everything, and opens no device. It returns a configuration or
// every problem, and either way the files whose change could alter that.
func Load(ctx context.Context, options Options) (*Loaded, *Inputs, Problems) {
	l := &loader{Options: options, Loaded: &Loaded{}, ctx: ctx, folder: filepath.Dir(options.Path)}
	// What is loaded points into l, and would keep every configuration before it alive.
	defer func() { l.Previous, l.inputs.earlier = nil, nil }()
	l.inputs = newInputs(l.folder)
	if l.kept = l.inputs.kept; l.Previous != nil && !l.Deliberate {
		l.inputs.earlier = l.Previous.kept
	}
	if l.Fetch == nil {
		l.Fetch = wot.Fetch
	}
	if !l.decode("config", options.Path, jsonc.Place{}, &l.main) {
		return nil, l.inputs, l.problems
	}
	for _, part := range parts {
		part(l)
	}
	l.planBus()
	l.checkReaches()
	l.Digest, l.Safety = l.inputs.digest(), l.spec.Files
	l.spec.Timeout, l.spec.Bindings, l.spec.Digest = l.main.Timeout.Duration(), options.Bindings, l.Digest
	policy, problems := l.compile()
	if len(l.problems)+len(problems) == 0 {
		var advice Problems
		problems, advice = l.Rules.Bind(policy)
		problems = append(problems, l.Bus.Bind(policy, l.BusOptions.Deriving)...)
		l.advice = slices.Concat(l.advice, advice, l.Bus.Advice)
	}
	if len(l.problems)+len(problems) > 0 {
		return nil, l.inputs, l.withBusCauses(causesFirst(l.problems, problems))
	}
	l.Policy, l.Roster.Role = policy, policy.Role
	l.Advice = sync.OnceValue(func() Problems {
		advice := append(policy.Advice(), l.advice...)
		for _, thing := range l.Things {
			advice = append(advice, thing.Advice()...)
		}
		advice.Sort()
		return advice
	})
	return l.Loaded, l.inputs, nil
}

// causesFirst lists what could not be read before what does not compile, which
// often follows from it, and says only one thing about a value that is unreadable.
func causesFirst(read, compiled Problems) Problems {
	read.Sort()
	unreadable := map[jsonc.Problem]bool{}
	for _, p := range read {
		p.Message = ""
		unreadable[p] = true
	}
	// What has no place follows from something that has.
	hasCause := len(read) > 0 || slices.ContainsFunc(compiled, func(p jsonc.Problem) bool { return p.File != "" })
	return append(read, slices.DeleteFunc(compiled, func(p jsonc.Problem) bool {
		p.Message = ""
		return unreadable[p] || p.File == "" && hasCause
	})...)
}

func (l *loader) resolve(path string) string { return resolve(l.folder, path) }

func resolve(folder, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(folder, path)
}

// decode reads one file of a kind, which is named at a place, and reports
// whether there is anything in it to go on with.
func (l *loader) decode(kind, path string, namedAt jsonc.Place, into any) bool {
	data, err := l.inputs.readFile(path)
	if err != nil {
		l.cannotRead(path, namedAt, err)
		return false
	}
	value, root, problems := jsonc.Parse(path, data)
	l.problems = append(l.problems, problems...)
	members, isObject := value.(map[string]any)
	if !isObject && len(problems) > 0 {
		return false
	}
	if kind == "config" {
		l.admitGatewayFile(members, root)
	}
	l.problems = append(l.problems, jsonc.DecodeValue(value, root, into)...)
	return isObject
}

func (l *loader) cannotRead(path string, namedAt jsonc.Place, err error) {
	if wrapper, ok := errors.AsType[*fs.PathError](err); ok {
		err = wrapper.Err
	}
	if namedAt.File() == "" {
		l.problems = append(l.problems, jsonc.Problem{File: path, Message: "cannot read it: " + err.Error()})
	} else {
		l.problems.Add(namedAt, "cannot read %s: %v", path, err)
	}
}

// A listed is a file that a path list leads to.
type listed struct {
	path string
	// folder is empty if the list names the file itself.
	folder string
	at     jsonc.Place
}

// expand returns each file once, in the order of the list and then by name.
func (l *loader) expand(list List[string]) (files []listed) {
	seen := map[string]bool{}
	add := func(file listed) {
		if !seen[file.path] {
			seen[file.path] = true
			files = append(files, file)
		}
	}
	for i, item := range list.Items {
		path, at := l.resolve(item), list.at.At(i)
		if item == "" {
			l.problems.Add(at, "this must be the path of a file or a folder")
			continue
		}
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			add(listed{path: path, at: at})
			continue
		}
		entries, err := l.inputs.readDir(path)
		if err != nil {
			l.cannotRead(path, at, err)
		}
		for _, entry := range entries {
			add(listed{path: filepath.Join(path, entry.Name()), folder: path, at: at})
		}
	}
	return files
}

func (l *loader) readSafety() {
	l.guarding = map[string]string{}
	present := map[string]bool{}
	l.refuseStrays(l.main.Safety)
	for _, file := range l.expand(l.main.Safety) {
		present[file.path] = true
		if file.folder != "" {
			l.guarding[file.path] = file.folder
		}
		var content safetyFile
		if l.decode("safety", file.path, file.at, &content) {
			l.spec.Files = append(l.spec.Files, content.File)
			l.approvals.Files = append(l.approvals.Files, content.Hardware)
		}
	}
	if l.Previous == nil || l.Deliberate {
		return
	}
	// An editor or a deployment may take a file away for a moment, and its
	// guards must not go with it.
	for i, item := range l.main.Safety.Items {
		for path, folder := range l.Previous.guarding {
			if folder == l.resolve(item) && !present[path] {
				l.problems.Add(l.main.Safety.at.At(i), "the safety file %s has gone; put it back, or send SIGHUP to go on without it", path)
			}
		}
	}
}

// isConfigFile passes over hidden files and editors' backups.
func isConfigFile(name string) bool {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".json", ".jsonc", ".jsonld":
		return !strings.ContainsAny(name[:1], ".#~")
	}
	return false
}

// stateFolder returns the state folder of the configuration at path, whose file
// gives written.
func stateFolder(path, written string) string {
	path, _ = filepath.Abs(path) // With no working directory the folder is not found, and that is reported.
	if written == "" && path == SystemPath {
		return systemState
	}
	if written == "" && filepath.Base(path) == "gateway.json" { // thingagent keeps it beside an agent host's file.
		written = "gateway-state"
	}
	return resolve(filepath.Dir(path), cmp.Or(written, "state"))
}
