package agents

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"thingward/agents/journal"
	"thingward/agents/model"
	"thingward/safety"
	"thingward/safety/tools"
	"thingward/wot"
)

const (
	maxCallsInReply = 32
	cutShort        = "your reply was cut short at its limit of tokens, so none of its calls was made; write less"
	onlyQuoted      = "your reply quotes a call that has been made, so none was made; end the reply with a call to make it again, or answer without it"
)

// wellFormed matches the names and ids that every provider takes back.
var wellFormed = pattern(`^[A-Za-z0-9_-]{1,64}$`)

func offerNative(box *toolbox) string {
	for _, t := range box.list {
		box.native = append(box.native, model.Tool{Name: t.name, Description: t.description, Parameters: wot.AppendJSON(nil, t.parameters)})
	}
	return ""
}

// readNative mends what would make a server reject every later request. The calls
// themselves are judged as they were written.
func readNative(a *actor, reply model.Reply) (model.Message, func(context.Context) error) {
	kept, calls := reply.Message, reply.Message.Calls
	if len(calls) == 0 {
		return kept, nil
	}
	flaw := flawOf(reply, len(calls))
	calls = calls[:min(len(calls), maxCallsInReply)]
	kept.Calls = slices.Clone(calls)
	for i := range kept.Calls {
		call := &kept.Calls[i]
		if !wellFormed().MatchString(call.ID) || slices.ContainsFunc(kept.Calls[:i], func(other model.Call) bool { return other.ID == call.ID }) {
			call.ID = rand.Text()[:9] // Some servers take only nine letters and digits.
		}
		if !wellFormed().MatchString(call.Name) {
			call.Name = "invalid_name"
		}
		args, _ := wot.ParseJSON([]byte(call.Arguments))
		if _, isObject := args.(object); !isObject || len(call.Arguments) > journal.MaxText {
			call.Arguments = "{}"
		}
	}
	return kept, func(ctx context.Context) error {
		images, err := a.serveCalls(ctx, calls, flaw, func(i int, result string, done bool) error {
			return a.tell(model.Message{Role: model.ToolResult, CallID: kept.Calls[i].ID, Tool: kept.Calls[i].Name, Text: result, Failed: !done})
		})
		if err != nil || len(images) == 0 {
			return err
		}
		return a.tellText("The pictures from those results:", images)
	}
}

// flawOf says why none of a reply's calls may be made, if that is so.
func flawOf(reply model.Reply, calls int) string {
	switch {
	case reply.Finish == model.Truncated:
		return cutShort
	case calls > maxCallsInReply:
		return fmt.Sprintf("a reply may have at most %d calls, so none was made", maxCallsInReply)
	}
	return ""
}

// flawInText is flawOf for calls that stand in a reply's text, with after following
// them. An answer that tells of calls already made must not make them again.
func (a *actor) flawInText(ctx context.Context, reply model.Reply, calls []model.Call, after string) string {
	if flaw := flawOf(reply, len(calls)); flaw != "" || strings.TrimSpace(after) == "" {
		return flaw
	}
	return when(slices.ContainsFunc(calls, func(call model.Call) bool { return a.repeats(ctx, call) }), onlyQuoted)
}

// repeats reports whether the run has made this call already, unless it is harmless.
func (a *actor) repeats(ctx context.Context, written model.Call) bool {
	t, arguments := a.toolbox().byName[written.Name], argumentsOf(written)
	if a.isHarmless(ctx, written.Name, arguments) || t == nil || t.Tool == nil {
		return false
	}
	call, _ := a.callOf(t, arguments) // What is malformed is refused anyway.
	digest := a.digest(call)
	a.run.mu.Lock()
	defer a.run.mu.Unlock()
	return slices.ContainsFunc(a.run.acts, func(e *journal.Entry) bool { return e.Act.Digest == digest && e.Act.Outcome != safety.Refused })
}

func argumentsOf(call model.Call) []byte {
	if text := strings.TrimSpace(call.Arguments); text != "" {
		return []byte(text)
	}
	return nil
}

// serveCalls makes a reply's calls in order. The model chose each without seeing the
// results before it, so once one does not succeed only reads and stops follow.
func (a *actor) serveCalls(ctx context.Context, calls []model.Call, flaw string, report func(i int, result string, done bool) error) (images tools.Gallery, err error) {
	halted := false
	for i, call := range calls {
		arguments := argumentsOf(call)
		var e effect
		switch {
		case flaw != "":
			e, err = a.refuse(ctx, a.call(call.Name, arguments), safety.CodeInput, flaw)
		case halted && !a.isHarmless(ctx, call.Name, arguments):
			e, err = a.refuse(ctx, a.call(call.Name, arguments), safety.CodeInput, "it was not made, because an earlier call in the same reply did not succeed")
		default:
			e, err = a.use(ctx, call.Name, arguments)
		}
		if err == nil {
			err = report(i, shortJSON(e.describe(&images)), e.Outcome.Done())
		}
		if err != nil {
			return nil, err
		}
		halted = halted || !e.succeeded()
	}
	return images, nil
}

func (a *actor) isHarmless(ctx context.Context, name string, arguments []byte) bool {
	t := a.toolbox().byName[name]
	if t == nil || t.builtIn != nil || t.reads() {
		return true // The first is refused anyway.
	}
	call, err := a.callOf(t, arguments)
	return err == nil && a.isStop(ctx, call)
}
