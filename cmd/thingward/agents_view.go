package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"thingward/daemon/client"
)

// A runView shows a run: its progress on standard error, and at its end the answer
// and the calls on standard output.
type runView struct {
	app *app
	// count is how many entries have come, and the first seen of them are no news.
	count, seen int
	acts        []*client.Act
	// streams is set if replies are shown as they arrive, and streamed is the latest so far.
	streams             bool
	streamed, lastReply string
	inLine              bool
	// latest leaves out what a team did before it was resumed.
	latest bool
	// showTurn is given each turn of a team that has not been streamed.
	showTurn func(client.RunEntry)
}

func (a *app) newRunView(seen int) *runView {
	return &runView{app: a, seen: seen, streams: a.onTerminal && !a.json, showTurn: func(e client.RunEntry) {
		for _, text := range turnLines(e) {
			if !a.json {
				a.note("%s", text)
			}
		}
	}}
}

// again returns what takes the entries when they are read from the first once more.
func (v *runView) again() func(client.RunEntry) error {
	v.count, v.seen, v.acts = 0, max(v.seen, v.count), nil
	return func(e client.RunEntry) error { v.add(e); return nil }
}

// add shows an entry, and reports whether it is news.
func (v *runView) add(e client.RunEntry) bool {
	if e.Kind == client.RunDelta {
		v.stream(e.Agent, e.Text)
		return true
	}
	if e.Kind == client.RunActed {
		v.acts = append(v.acts, e.Act)
	}
	if v.count++; v.count <= v.seen {
		return false
	}
	if e.Kind == client.RunSaid && e.Message.Role == "assistant" {
		v.lastReply = e.Message.Text
		if rest, continues := strings.CutPrefix(e.Message.Text, v.streamed); continues {
			v.stream(e.Agent, rest)
		}
	}
	if v.inLine {
		v.app.note("")
	}
	if e.Kind == client.RunSpoke && (v.streamed == "" || strings.TrimSpace(v.streamed) != describeTurn(e)) {
		v.showTurn(e)
	}
	v.streamed, v.inLine = "", false
	if (e.Kind == client.RunActed || e.Kind == client.RunObserved) && !v.app.json {
		v.app.note("* %s", describeAct(e.Act))
	}
	return true
}

// stream begins each line with the agent's name, so that its words pose as nothing else.
func (v *runView) stream(agent, text string) {
	if !v.streams {
		return
	}
	v.streamed += text
	for part := range strings.Lines(text) {
		words, ended := strings.CutSuffix(part, "\n")
		_, _ = io.WriteString(v.app.err, when(!v.inLine, agent+": ")+plain(words)+when(ended, "\n"))
		v.inLine = !ended
	}
}

func describeAct(act *client.Act) string {
	call := words(" ", act.Target, when(string(act.Args) != "{}", brief(string(act.Args))))
	return words(": ", call, string(act.Outcome)+when(act.Code != "", " ("+string(act.Code)+")"), act.Detail, brief(string(act.Output)))
}

// finish prints the answer, and then thingagent's line for each call.
func (v *runView) finish(run client.Run) (err error) {
	a := v.app
	if !v.streams || !isTerminal(a.out) || strings.TrimSpace(v.lastReply) != run.Answer { // Or it is on the screen already.
		for answer := range strings.Lines(run.Answer) {
			if bare := strings.TrimSpace(answer); strings.HasPrefix(bare, "Act") {
				answer = bare // Only the kernel's lines look like the kernel's.
			}
			err = errors.Join(err, a.say("%s", strings.TrimRight(answer, "\r\n")))
		}
	}
	for _, act := range v.acts {
		kind, name := client.SOSAKind(act.Outcome), act.Target
		if _, affordance, named := strings.Cut(name, "__"); named {
			name = affordance
		}
		status := cmp.Or(client.SOSAStatus(act.Outcome), "UnknownActionStatus")
		err = errors.Join(err, a.say("  %s %s %s %s", term(kind[0]), term(kind[1]), name, term(status)))
	}
	if run.Mode == client.Do && len(v.acts) == 0 {
		a.note("No action was called.")
	}
	a.noteState(run)
	return err
}

// term drops a prefix such as sosa:.
func term(name any) string {
	text := fmt.Sprint(name)
	return text[strings.Index(text, ":")+1:]
}

func (a *app) noteState(run client.Run) {
	switch run.State {
	case client.RunCompleted:
	case client.RunPaused:
		a.note("Run %s is paused: %s. To go on: thingward runs resume %s%s", run.ID, words(": ", run.Detail, run.Question), run.ID, when(run.Question != "", " ANSWER"))
	default:
		a.note("Run %s %s", run.ID, words(": ", string(run.State), run.Detail))
	}
}
