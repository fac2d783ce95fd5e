package config

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"thingward/wot/jsonc"
)

// checkUnseenText keeps a caller from running text that no person has seen.
//
// Nothing shows what a program makes of its input. To python, env, ssh, find and make it
// is code, and a pattern does not help, since one word names a program. So all text of a
// caller's counts as a script, whether it comes as an argument or in a file. Numbers,
// booleans and the strings that the owner has listed are not the caller's text.
func (h *hostReader) checkUnseenText(command HostCommand, at jsonc.Place) {
	unasked := !asks(command.Approve)
	for _, arg := range slices.Sorted(maps.Keys(command.Args)) {
		schema, _ := command.Args[arg].(object)
		if unasked && schema["type"] == "string" && schema["enum"] == nil && schema["const"] == nil {
			h.problems.Add(at.At("args", arg),
				`a program may run any text as code: list the values in an "enum", or remove the command's "approve": false`)
		}
	}
	switch folder := h.unseenFolder(command); {
	case folder == "":
	case unasked:
		h.problems.Add(at.At("approve"), `callers write to the folder %s unasked, and a program may run any file as code: `+
			`remove "approve": false from the folder or from the command`, folder)
	case command.Network: // The yes is for the command's words, and a file could send it to any device.
		h.problems.Add(at.At("network"), `callers write to the folder %s unasked, and a program may run any file as code: `+
			`remove "approve": false from the folder, or "network" from the command`, folder)
	}
}

// unseenFolder names a folder that callers write unasked and the command can read, if there is one.
func (h *hostReader) unseenFolder(command HostCommand) string {
	var readable []string
	for _, path := range strings.Fields(systemPaths) {
		readable = append(readable, realPath(path))
	}
	for _, name := range command.Folders {
		if path, declared := h.paths[name]; declared {
			readable = append(readable, path)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(h.Folders)) {
		written := h.paths[name]
		overlaps := func(path string) bool { return path == written || beneath(path, written) || beneath(written, path) }
		if folder := h.Folders[name]; folder.Writable && !asks(folder.Approve) && slices.ContainsFunc(readable, overlaps) {
			return name
		}
	}
	return ""
}

// checkScript spots the usual ways in which a shell comes to run something other than
// what its question shows.
func (h *hostReader) checkScript(command HostCommand, at jsonc.Place) {
	script, inline := shellScript(command.Run)
	for arg := range command.Args {
		if strings.Contains(script, "{"+arg+"}") {
			h.problems.Add(at, `an argument would be run as a script; pass it after the script, as "$1", or declare "shell"`)
			return
		}
	}
	if folder := "/"; script != "" && !inline {
		if len(command.Folders) > 0 {
			folder = h.paths[command.Folders[0]]
		}
		h.checkFixed(resolve(folder, script), "", at)
	}
}

// shellScript finds what a shell among the words would run: its text, or else its file.
func shellScript(words []string) (script string, inline bool) {
	shell := slices.IndexFunc(words, func(word string) bool {
		return slices.Contains([]string{"sh", "ash", "bash", "dash", "ksh", "zsh"}, filepath.Base(word))
	})
	for i := shell + 1; shell >= 0 && i < len(words); i++ {
		switch word := words[i]; {
		case word == "--rcfile" || word == "--init-file":
			i++
		case strings.HasPrefix(word, "--"):
		case strings.IndexAny(word, "-+") != 0:
			return word, inline
		default:
			inline = inline || strings.Contains(word, "c")
			i += strings.Count(strings.ToLower(word), "o") // Each takes an option's name.
		}
	}
	return "", false
}
