package config

import (
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/jsonc"
)

// unlisted returns the files beside the configuration that are named for one of its keys,
// as safety.json and safety/arm.json are, and that its list does not lead to.
func (l *loader) unlisted(key string) []string {
	files, _ := ListFiles(l.resolve(key)) // Often there is none.
	single, _ := ListFiles(l.resolve(key + ".json"))
	return slices.DeleteFunc(append(files, single...), func(path string) bool {
		_, read := l.inputs.stamps[path]
		return read
	})
}

// checkUnlisted refuses to run a device without a guard that its owner wrote and forgot
// to list. Configurations may share a folder, so only a guard that is missing counts.
func (l *loader) checkUnlisted() {
	inForce := map[guard]bool{}
	for _, file := range l.spec.Files {
		for _, g := range guardsOf(file) {
			inForce[g] = true
		}
	}
	for _, path := range l.unlisted("safety") {
		stamp := stampOf(path)
		data, _ := ReadFile(path) // What cannot be read or decoded guards nothing.
		value, root, _ := jsonc.Parse(path, data)
		var content safetyFile
		_ = jsonc.DecodeValue(value, root, &content)
		guards := guardsOf(content.File)
		if i := slices.IndexFunc(guards, func(g guard) bool { return !inForce[g] && l.isOwnDevice(g.target) }); i >= 0 {
			l.inputs.stamps[path] = stamp
			l.problems.Add(root.At(guards[i].key, guards[i].target), `%s would run without this %q: list this file under "safety" in %s, or move it away`,
				guards[i].target, guards[i].key, filepath.Base(l.Path))
		}
	}
	if files := l.unlisted("rules"); len(files) > 0 && len(l.main.Rules.Items) == 0 {
		l.advice = append(l.advice, jsonc.Problem{File: files[0], Message: `this is not read, since ` + filepath.Base(l.Path) + ` has no "rules"`})
	}
}

// A guard is a key of a safety file, and a target under it.
type guard struct{ key, target string }

func guardsOf(file safety.File) (guards []guard) {
	add := func(key string, targets iter.Seq[string]) {
		for _, target := range slices.Sorted(targets) {
			guards = append(guards, guard{key, target})
		}
	}
	add("stop", maps.Keys(file.Stop))
	add("lease", maps.Keys(file.Lease))
	add("require", maps.Keys(file.Require))
	add("limits", maps.Keys(file.Limits))
	add("approve", maps.Keys(file.Approve))
	add("total", maps.Keys(file.Total))
	add("rate", maps.Keys(file.Rate))
	return guards
}

// isOwnDevice leaves out those on the bus, which their gateway guards.
func (l *loader) isOwnDevice(target string) bool {
	name, _, _ := strings.Cut(target, wot.Separator)
	named := func(thing *wot.Thing) bool { return thing.Name == name }
	return slices.ContainsFunc(l.Things, named) && !slices.ContainsFunc(l.remote, named)
}
