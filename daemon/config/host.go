package config

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"thingward/wot"
	"thingward/wot/jsonc"
)

// hostName is the Thing that "host" declares, and the scheme of its forms.
const hostName = "host"

const defaultCommandTime = jsonc.Seconds(30 * time.Second)

type object = map[string]any

// Host declares what callers may be granted on the daemon's own machine.
type Host struct {
	Folders  map[string]HostFolder  `json:"folders,omitempty" doc:"Folders by name. Each gives host__NAME_list and host__NAME_read."`
	Commands map[string]HostCommand `json:"commands,omitempty" doc:"Commands by name. Each gives host__NAME."`
	Shell    *HostSandbox           `json:"shell,omitempty" doc:"Gives host__shell, which runs any script, and always asks."`
	Place    jsonc.Place            `json:"-"`
}

// A HostFolder is a folder with no way out.
type HostFolder struct {
	Path     string `json:"path" required:"true" doc:"Where it is."`
	Writable bool   `json:"writable,omitempty" doc:"Gives host__NAME_write and host__NAME_delete too."`
	Approve  *bool  `json:"approve,omitempty" doc:"false lets writing and deleting go without a person's yes."`
}

// A HostCommand is a program with its arguments.
type HostCommand struct {
	Run         []string       `json:"run" required:"true" doc:"The program's absolute path, and its arguments. {name} stands for one of args."`
	Args        map[string]any `json:"args,omitempty" doc:"The schema of each string, number or boolean that the caller gives."`
	Description string         `json:"description,omitempty" doc:"What it does, for callers."`
	Approve     *bool          `json:"approve,omitempty" doc:"false lets it run without a person's yes. No text of a caller's may then reach it."`
	HostSandbox
}

// A HostSandbox is what a command may use.
type HostSandbox struct {
	Folders []string      `json:"folders,omitempty" doc:"The declared folders that it may use. It starts in the first."`
	Network bool          `json:"network,omitempty" doc:"Lets it use IP, and so reach devices without Thingward."`
	Timeout jsonc.Seconds `json:"timeout,omitempty" doc:"Seconds until it is killed. The default is 30."`
}

// A hostReader turns [Host] into a TD whose forms hold all that the driver needs.
type hostReader struct {
	*loader
	*Host
	// paths holds each folder's, with no link in it.
	paths   map[string]string
	actions object
}

func (l *loader) readHost() {
	l.reserveScheme(hostName)
	if l.main.Host == nil {
		return
	}
	h := &hostReader{loader: l, Host: l.main.Host, paths: map[string]string{}, actions: object{}}
	for name, folder := range h.Folders {
		h.paths[name] = realPath(l.resolve(folder.Path))
	}
	for _, name := range slices.Sorted(maps.Keys(h.Folders)) {
		h.addFolder(name, h.Folders[name], h.Place.At("folders", name))
	}
	if h.Shell != nil {
		h.addCommand("shell", HostCommand{
			Run: []string{"/bin/sh", "-c", "--", "{script}"}, Args: object{"script": object{"type": "string"}},
			Description: "Runs a shell script.", HostSandbox: *h.Shell,
		}, h.Place.At("shell"))
	}
	for _, name := range slices.Sorted(maps.Keys(h.Commands)) {
		command, at := h.Commands[name], h.Place.At("commands", name)
		h.checkScript(command, at.At("run"))
		h.addCommand(name, command, at)
	}
	l.addDeclaredThing(hostName, h.actions, h.Place)
}

// reserveScheme keeps a TD, which anyone may have written, from declaring what only
// the configuration may.
func (l *loader) reserveScheme(scheme string) {
	for _, thing := range l.Things {
		for _, a := range slices.Concat(thing.Actions, thing.Properties, thing.Events) {
			for _, form := range a.Forms {
				if form.Scheme == scheme {
					l.problems.Add(form.Place, "the scheme %s is kept for what thingward.json declares", scheme)
				}
			}
		}
	}
}

// addDeclaredThing adds a Thing that has no file of its own.
func (l *loader) addDeclaredThing(name string, actions object, at jsonc.Place) {
	td := object{
		"@context": "https://www.w3.org/2022/wot/td/v1.1", "id": "urn:thingward:" + name, "title": name, "actions": actions,
		"securityDefinitions": object{"nosec": object{"scheme": "nosec"}}, "security": "nosec",
	}
	thing, problems := wot.ParseThing(at.File(), wot.AppendJSON(nil, td), wot.ThingOptions{Name: name})
	for _, problem := range problems { // Its lines are those of a text that nobody sees.
		l.problems.Add(at, "%s", problem.Message)
	}
	if thing == nil {
		return
	}
	thing.Place = at
	for _, action := range thing.Actions {
		action.Place = at
	}
	l.spec.Things = append(slices.Clip(l.spec.Things), thing)
}

func (h *hostReader) addAction(name string, action, form object, at jsonc.Place) {
	if !wot.ValidName(name) || h.actions[name] != nil {
		h.problems.Add(at, "the action %q needs a name of its own, in ASCII letters, digits, - and single _", name)
		return
	}
	form["href"], action["forms"] = hostName+"://local/"+name, []any{form}
	h.actions[name] = action
}

// inputOf requires each member that has no default.
func inputOf(members object) object {
	input, required := object{"type": "object", "properties": maps.Collect(maps.All(members))}, []any{}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if schema, _ := members[name].(object); schema["default"] == nil {
			required = append(required, name)
		}
	}
	if len(required) > 0 {
		input["required"] = required
	}
	return input
}

func (h *hostReader) addFolder(name string, folder HostFolder, at jsonc.Place) {
	if info, err := os.Stat(h.paths[name]); folder.Path == "" || err == nil && !info.IsDir() {
		h.problems.Add(at.At("path"), "this must be the path of a folder")
	} else if err != nil {
		h.advice.Add(at.At("path"), "%v", err) // A disk may be mounted later.
	}
	h.reaches = append(h.reaches, reach{h.paths[name], folder.Writable, at.At("path")})
	h.checkFixed(h.resolve(folder.Path), name, at.At("path"))
	add := func(verb, description string, changes bool, members object, output string) {
		action := object{
			"description": description + " in the folder " + name + ".", "input": inputOf(members),
			"safe": !changes, "tc:requiresApproval": changes && asks(folder.Approve),
		}
		if output != "" {
			action["output"] = object{"type": output}
		}
		h.addAction(name+"_"+verb, action, object{"host:files": object{"folder": h.paths[name], "verb": verb}}, at)
	}
	path := object{"type": "string", "maxLength": 4096.0, "description": "Such as a/b.txt."}
	add("list", "Lists what is", false, object{"path": object{"type": "string", "maxLength": 4096.0, "default": "."}}, "array")
	add("read", "Reads a text file", false, object{"path": path}, "string")
	if folder.Writable {
		add("write", "Creates or replaces a text file", true, object{"path": path, "text": object{"type": "string"}}, "")
		add("delete", "Deletes a file or an empty folder", true, object{"path": path}, "")
	}
}

func asks(approve *bool) bool { return approve == nil || *approve }

func (h *hostReader) addCommand(name string, command HostCommand, at jsonc.Place) {
	if len(command.Run) == 0 || !filepath.IsAbs(command.Run[0]) || strings.Contains(command.Run[0], "{") {
		h.problems.Add(at.At("run"), "run must begin with a program's absolute path")
		return
	}
	for arg, value := range command.Args {
		switch schema, _ := value.(object); {
		case !slices.Contains([]any{"string", "number", "integer", "boolean"}, schema["type"]):
			h.problems.Add(at.At("args", arg), "this must be a schema whose type is string, number, integer or boolean")
		case !slices.ContainsFunc(command.Run, func(word string) bool { return strings.Contains(word, "{"+arg+"}") }):
			h.problems.Add(at.At("args", arg), "run has no {%s}", arg)
		}
	}
	h.checkFixed(command.Run[0], "", at.At("run"))
	h.checkUnseenText(command, at)
	terms := object{
		"argv": anyList(command.Run), "sandbox": h.sandbox(command, at),
		"timeout": cmp.Or(command.Timeout, defaultCommandTime).Duration().Seconds(),
	}
	h.addAction(name, object{
		"description": command.Description, "synchronous": false, "tc:requiresApproval": asks(command.Approve),
		"input": inputOf(command.Args), "output": object{"type": "object"},
	}, object{"host:command": terms}, at)
}

func (h *hostReader) sandbox(command HostCommand, at jsonc.Place) object {
	dir, read, write := "/", []string{"/dev/zero", "/dev/urandom"}, []string{os.DevNull}
	for _, path := range append(strings.Fields(systemPaths), command.Run[0]) {
		read = append(read, realPath(path))
		h.reaches = append(h.reaches, reach{realPath(path), false, at})
	}
	for i, name := range slices.Backward(command.Folders) {
		folder, declared := h.Folders[name]
		switch dir = h.paths[name]; {
		case !declared:
			h.problems.Add(at.At("folders", i), "there is no folder %q%s", name, jsonc.Suggest(name, maps.Keys(h.Folders)))
		case folder.Writable:
			write = append(write, dir)
		default:
			read = append(read, dir)
		}
	}
	return object{"dir": dir, "read": anyList(read), "write": anyList(write), "network": command.Network}
}

func anyList(texts []string) []any {
	list := make([]any, len(texts))
	for i, text := range texts {
		list[i] = text
	}
	return list
}
