package agents

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"thingward/agents/model"
	"thingward/agents/script"
	"thingward/safety/tools"
	"thingward/wot"
)

const (
	// attemptFunction calls a tool by its name, and returns the outcome whatever it is.
	attemptFunction = "attempt"
	// maxScriptValue bounds what one call gives a script.
	maxScriptValue = 128 << 10
)

// A block with no language is no script: a final answer may quote its calls in one.
var (
	scriptStart = pattern("(?m)^[ \t]*```[ \t]*(?i:starlark|python|py)[ \t]*\r?\n|<agent:python_code>")
	scriptEnd   = pattern("(?m)^[ \t]*```|</agent:python_code>")
)

// pattern compiles at first use, so that a daemon with no agents does not.
func pattern(source string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(source) })
}

// identifier gives a tool's name as a script spells it.
func identifier(name string) string {
	if name = strings.ReplaceAll(name, "-", "_"); name != "" && name[0] >= '0' && name[0] <= '9' {
		return "_" + name
	}
	return name
}

func offerScript(box *toolbox) string {
	return "To use tools, reply with one script in a ```starlark block, and wait for what it prints. " +
		"Starlark is Python without import, class, try or f-strings; the module math is there. " +
		"Each tool is a function with named arguments, and returns the value or the output. A call that does not succeed ends the script. " +
		"A reply with no script is your final answer. Your tools:\n" + box.catalogue(identifier)
}

func readScript(a *actor, reply model.Reply) (model.Message, func(context.Context) error) {
	kept := model.Message{Text: reply.Message.Text}
	start := scriptStart().FindStringIndex(kept.Text)
	if start == nil {
		return kept, nil
	}
	end := scriptEnd().FindStringIndex(kept.Text[start[1]:])
	if end == nil || reply.Finish == model.Truncated {
		return kept, func(context.Context) error {
			return a.tellText("The script was not run: it is cut short, or its block is not closed.", nil)
		}
	}
	source := kept.Text[start[1] : start[1]+end[0]]
	kept.Text = kept.Text[:start[1]+end[1]] // What follows is the model's guess at the results.
	return kept, func(ctx context.Context) error { return a.runScript(ctx, source) }
}

// runScript runs a model's script, and tells the model what came of it.
func (a *actor) runScript(ctx context.Context, source string) error {
	host, before := a.newHost(), a.run.snapshot().Acts
	var fatal error
	printed, err := script.Run(ctx, script.Program{Name: "script", Source: source, Functions: host.functions()}, func(call script.Call) (json.RawMessage, error) {
		use, err := host.resolve(call)
		if err != nil {
			return nil, err
		}
		var e effect
		if e, fatal = a.use(ctx, use.tool, use.arguments); fatal != nil {
			return nil, fatal
		}
		return host.result(use, e)
	})
	if fatal = errors.Join(fatal, context.Cause(ctx)); fatal != nil {
		return fatal
	}
	ending := "The script ended."
	if err != nil {
		ending = "The script failed: " + clip(err.Error(), maxResult)
	}
	if printed != "" {
		printed = "It printed:\n" + clip(printed, maxResult)
	}
	return a.tellText(paragraphs(ending, printed, a.run.recount(before)), host.images)
}

// A host gives a script the actor's tools as functions.
type host struct {
	box *toolbox
	// tools holds the tools' names by function.
	tools  map[string]string
	images tools.Gallery
}

// A toolUse is a script's call, as the tool takes it.
type toolUse struct {
	tool      string
	arguments []byte
	attempt   bool
}

func (a *actor) newHost() *host {
	h, spellings := &host{box: a.toolbox(), tools: map[string]string{}}, map[string]int{}
	for _, t := range h.box.list {
		spellings[identifier(t.name)]++
	}
	for _, t := range h.box.list {
		// A name that two tools would share belongs to neither, unless it is one's own.
		if function := identifier(t.name); spellings[function] == 1 || function == t.name {
			h.tools[function] = t.name
		}
	}
	return h
}

func (h *host) functions() []string {
	functions := []string{attemptFunction}
	for function := range h.tools {
		functions = append(functions, function)
	}
	return functions
}

func (h *host) resolve(call script.Call) (toolUse, error) {
	use, rest := toolUse{tool: h.tools[call.Function], arguments: call.Named, attempt: call.Function == attemptFunction}, call.Positional
	if use.attempt {
		if len(rest) == 0 || json.Unmarshal(rest[0], &use.tool) != nil {
			return use, errors.New("attempt takes the name of a tool first")
		}
		rest = rest[1:]
	}
	var needed []any
	if t := h.box.byName[use.tool]; t != nil {
		needed, _ = t.parameters["required"].([]any)
	}
	switch alone := len(rest) == 1 && string(call.Named) == "{}"; {
	case len(rest) == 0:
	case alone && rest[0][0] == '{':
		use.arguments = rest[0]
	case alone && len(needed) == 1:
		use.arguments = fmt.Appendf(nil, "{%s:%s}", wot.AppendJSON(nil, needed[0]), rest[0])
	default:
		return use, fmt.Errorf("%s takes named arguments, or one dict of them", use.tool)
	}
	return use, nil
}

// result gives a script what came of a call, or the error that ends it. A script
// cannot weigh a doubtful reading as a model can, so that ends it too.
func (h *host) result(use toolUse, e effect) (json.RawMessage, error) {
	const keptImages = 4
	told := e.describe(&h.images)
	h.images = h.images[max(0, len(h.images)-keptImages):]
	var value any
	switch {
	case use.attempt:
		if told["outcome"], value = string(e.Outcome), told; e.CutShort {
			told["cut_short"] = true
		}
	case !e.succeeded():
		return nil, fmt.Errorf("%s: %s: %s", use.tool, cmp.Or(when(e.CutShort, "cut short"), string(e.Outcome)), clip(e.Detail, maxDetail))
	case e.property == nil:
		value = told["output"]
	case !e.reading.Live || !e.reading.Valid:
		return nil, fmt.Errorf("%s: the reading cannot be trusted: %s", use.tool, e.reading.Problem)
	default:
		value = told["value"]
	}
	encoded := wot.AppendJSON(nil, value)
	if len(encoded) > maxScriptValue {
		return nil, fmt.Errorf("%s: it succeeded, but its result is larger than the %d bytes that a script is given", use.tool, maxScriptValue)
	}
	return encoded, nil
}
