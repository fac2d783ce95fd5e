package msg

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
)

// ErrNotFound is wrapped by the error for a type, or a type within it, that has no definition.
var ErrNotFound = errors.New("no definition found")

// maxLearned bounds how many types peers can make a Registry keep.
const maxLearned = 4096

// Registry finds types by name and compiles each once. It is safe for concurrent use.
type Registry struct {
	sources *sources

	mu      sync.Mutex
	catalog *catalog
}

// NewRegistry looks for definitions in folders, then under AMENT_PREFIX_PATH, then under /opt/ros/*,
// then among those given to Learn, and last among the built-in ones, which follow ROS_DISTRO.
// A folder is a package, a folder of packages, or an install prefix. Nothing is read until asked for.
func NewRegistry(folders ...string) *Registry {
	return NewRegistryFor("", folders...)
}

// NewRegistryFor is NewRegistry for a robot of the given release, such as "humble", in place of ROS_DISTRO.
func NewRegistryFor(release string, folders ...string) *Registry {
	s := newSources(cmp.Or(release, os.Getenv("ROS_DISTRO")), folders)
	return &Registry{sources: s, catalog: newCatalog(s, map[string][]field{})}
}

// Message is the type with a name such as "geometry_msgs/msg/Twist" or "geometry_msgs/Twist".
// The parts of services and actions go by their own names, such as "std_srvs/srv/SetBool_Request".
func (r *Registry) Message(name string) (*Type, error) {
	types, err := r.parts(name, "msg", "")
	if err != nil {
		return nil, err
	}
	return types[0], nil
}

// Service is the type with a name such as "std_srvs/srv/SetBool".
func (r *Registry) Service(name string) (*Service, error) {
	types, err := r.parts(name, "srv", "_Request", "_Response")
	if err != nil {
		return nil, err
	}
	return &Service{types[0], types[1]}, nil
}

// Action is the type with a name such as "nav2_msgs/action/NavigateToPose".
func (r *Registry) Action(name string) (*Action, error) {
	types, err := r.parts(name, "action", "_Goal", "_Result", "_Feedback", "_FeedbackMessage",
		"_SendGoal_Request", "_SendGoal_Response", "_GetResult_Request", "_GetResult_Response")
	if err != nil {
		return nil, err
	}
	return &Action{
		Goal: types[0], Result: types[1], Feedback: types[2], FeedbackMessage: types[3],
		SendGoal: &Service{types[4], types[5]}, GetResult: &Service{types[6], types[7]},
	}, nil
}

func (r *Registry) parts(name, category string, suffixes ...string) ([]*Type, error) {
	name, err := fullName(name, category)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	types := make([]*Type, len(suffixes))
	for i, suffix := range suffixes {
		if types[i], err = r.catalog.resolve(name+suffix, nil); err != nil {
			return nil, err
		}
	}
	return types, nil
}

// Learn adds the types in a decoded answer of a node's get_type_description service, or in that
// answer's type_description member. It adds all or none.
//
// A peer cannot change how we speak to the others: a type that contradicts a file or a built-in
// definition is an error, but for the few built-in ones that differ between releases.
// A *Type that was handed out earlier stays as it is, so ask again.
func (r *Registry) Learn(typeDescription any) error {
	described, err := readDescription(typeDescription)
	if err != nil {
		return fmt.Errorf("type description: %w", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	next := newCatalog(r.sources, maps.Clone(r.catalog.learned))
	maps.Copy(next.learned, described)
	if len(next.learned) > maxLearned {
		return fmt.Errorf("type description: peers have already described %d types", maxLearned)
	}
	for _, name := range slices.Sorted(maps.Keys(described)) {
		t, err := next.resolve(name, nil)
		if err != nil {
			return fmt.Errorf("type description: %w", err)
		}
		if !slices.EqualFunc(t.fields, described[name], sameLayout) {
			return fmt.Errorf("the peer's %s differs from the definition that we have", name)
		}
	}
	r.catalog = next
	return nil
}

func sameLayout(a, b field) bool {
	return a.name == b.name && a.kind == b.kind && a.shape == b.shape &&
		a.length == b.length && a.textBound == b.textBound && a.nestedName == b.nestedName
}

// catalog is the compiled types that follow from one set of learned definitions.
type catalog struct {
	sources *sources
	learned map[string][]field
	types   map[string]*Type
}

func newCatalog(s *sources, learned map[string][]field) *catalog {
	return &catalog{sources: s, learned: learned, types: map[string]*Type{}}
}

// resolve compiles a type that is needed by the chain of types in users.
func (c *catalog) resolve(name string, users []string) (*Type, error) {
	if t := c.types[name]; t != nil {
		return t, nil
	}
	if slices.Contains(users, name) {
		return nil, fmt.Errorf("%s contains itself", name)
	}
	if len(users) >= maxDepth {
		return nil, fmt.Errorf("%s is nested more than %d deep", name, maxDepth)
	}
	fields, err := c.definition(name)
	if err != nil {
		return nil, err
	}
	fields = slices.Clone(fields)
	for i := range fields {
		if f := &fields[i]; f.kind == kindNested {
			if f.nested, err = c.resolve(f.nestedName, append(users, name)); err != nil {
				return nil, fmt.Errorf("%s, field %s: %w", name, f.name, err)
			}
		}
	}
	t, err := compile(name, fields)
	if err != nil {
		return nil, err
	}
	t.unsettledWideText = !slices.Contains([]string{"humble", "iron", "jazzy", "kilted"}, c.sources.release) &&
		slices.ContainsFunc(fields, func(f field) bool {
			return f.kind == kindWString || f.nested != nil && f.nested.unsettledWideText
		})
	c.types[name] = t
	return t, nil
}

func (c *catalog) definition(name string) ([]field, error) {
	owner := interfaceOf(name)
	messages, err := c.sources.fromFiles(owner)
	if messages == nil && err == nil {
		messages, err = c.sources.fromBuiltins(owner)
		if fields, ok := c.learned[name]; ok && (messages == nil || variesByRelease(owner)) {
			return fields, nil
		}
	}
	if err != nil {
		return nil, err
	}
	fields, ok := messages[name]
	if !ok {
		fields, ok = c.learned[name] // such as a service's _Event message
	}
	if !ok {
		return nil, fmt.Errorf("%s: %w in the type folders, AMENT_PREFIX_PATH, /opt/ros or the built-in types",
			name, ErrNotFound)
	}
	return fields, nil
}

// interfaceOf is the name of the interface that defines a message: "pkg/srv/Name" for "pkg/srv/Name_Request".
func interfaceOf(name string) string {
	start := strings.LastIndexByte(name, '/') + 1
	if strings.HasSuffix(name[:start], "/msg/") {
		return name
	}
	base, _, _ := strings.Cut(name[start:], "_")
	return name[:start] + base
}
