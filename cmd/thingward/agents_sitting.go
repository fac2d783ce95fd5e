package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"thingward/daemon/client"
)

// A sitting is a person at the terminal while agents work.
type sitting struct {
	app    *app
	client *client.Client
	lines  func() <-chan typedLine
	// everyQuestion has it put all of the person's questions, not only the run's.
	everyQuestion bool
	// expected is the question that the run waits on, and shown the one on the screen.
	expected, shown *client.Question
	shownAt         time.Time
	// unhush ends the pause in the progress, which would erase an answer as it is typed.
	unhush func()
	// silent is set once the input has ended.
	silent bool
}

var affirmatives = []string{"yes", "y", "ok", "approve", "approved"}

func (a *app) newSitting(ctx context.Context, c *client.Client) *sitting {
	return &sitting{app: a, client: c, lines: sync.OnceValue(func() <-chan typedLine { return a.typedLines(ctx) })}
}

func (s *sitting) prompt() {
	if s.shown == nil && isTerminal(s.app.in) {
		_, _ = io.WriteString(s.app.err, plain(s.client.As)+"> ")
	}
}

// approver is who answers a question from here. The daemon's owner, who could act
// as anyone, stands in for the person that it is for.
func (s *sitting) approver(q *client.Question) *client.Client {
	if q != nil && s.client.As == client.Terminal {
		return as(s.client, q.Person)
	}
	return s.client
}

// expect notes which question the run waits on, if any.
func (s *sitting) expect(ctx context.Context, q *client.Question) {
	if s.expected = q; q != nil && (q.At != "" || s.approver(q).As != q.Person) {
		s.app.note("%s waits for a yes %s.", q.Target, when(q.At == "", "from "+q.Person)+when(q.At != "", "at the station "+q.At))
	}
	s.lookForQuestion(ctx)
}

// lookForQuestion puts a question once the daemon lists it as the person's, and takes
// it back once it is not.
func (s *sitting) lookForQuestion(ctx context.Context) {
	var open []client.Question
	if s.everyQuestion || s.expected != nil && s.expected.At == "" {
		open, _ = s.approver(s.expected).Questions(ctx) // One who is no person has none.
	}
	open = slices.DeleteFunc(open, func(q client.Question) bool { return q.At != "" || !s.everyQuestion && q.ID != s.expected.ID })
	if s.shown != nil {
		if slices.ContainsFunc(open, func(q client.Question) bool { return q.ID == s.shown.ID }) {
			return
		}
		s.app.note("That question is closed.")
		s.takeBack()
	}
	if len(open) == 0 {
		return
	}
	q, out := open[0], s.app.out
	if s.app.json {
		out = s.app.err
	}
	if isTerminal(s.app.in) {
		// What was typed before must be read before, to be told from an answer.
		s.lines()
		time.Sleep(typeAheadGrace)
	}
	if s.client.As == client.Terminal {
		s.app.note("This is a question for %s. The record will show that the daemon's owner answered in that name.", q.Person)
	}
	hold := when(q.Hold > 0, fmt.Sprintf(" for %v s", q.Hold))
	if line(out, "%s (%s %s%s) yes or no?", q.Text, q.Target, compact(q.Args), hold) == nil {
		s.shown, s.shownAt, s.unhush = &q, time.Now(), s.app.progress.during("")
	}
}

func (s *sitting) takeBack() {
	s.shown = nil
	s.unhush()
}

const typeAheadGrace = 50 * time.Millisecond

// answers is the input while a question is on the screen, and else never ready.
func (s *sitting) answers() <-chan typedLine {
	if s.shown == nil || s.silent {
		return nil
	}
	return s.lines()
}

// answer gives a line as the answer to the question on the screen. Nobody reads a
// question and answers it within a moment, so such a line was meant for something else.
func (s *sitting) answer(ctx context.Context, line typedLine, more bool) {
	const readingTime = 300 * time.Millisecond
	switch {
	case !more:
		s.silent = true
		s.app.note("The input has ended. Unless %s answers elsewhere, the answer is no.", s.shown.Person)
		return
	case isTerminal(s.app.in) && line.at.Before(s.shownAt.Add(readingTime)):
		s.app.note("%q was typed before the question, so it is no answer.", brief(line.text))
		return
	}
	yes := slices.Contains(affirmatives, strings.ToLower(strings.TrimSpace(line.text)))
	result := s.approver(s.shown).Call(ctx, answerCall(s.shown.ID, yes))
	if s.takeBack(); !result.Outcome.Done() {
		s.app.complain(&client.Problem{Result: result})
	}
}
