package approvals

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/chans"
)

// lampPatience is how long a step has to reach its lamp. A slower one is of no use to anyone waiting.
const lampPatience = 5 * time.Second

// A lamp is whatever shows that a question is open.
type lamp struct {
	id, caller    string
	signal, clear []safety.Step
	// addresses has one for each step.
	addresses []string
}

// The texts in a step's arguments that stand for the question.
const (
	questionText = "$question"
	callText     = "$call"
)

func isDisplay(step safety.Step) (found bool) {
	mapTexts(step.Args, func(text string) string {
		found = found || text == questionText || text == callText
		return text
	})
	return found
}

func arguments(step safety.Step, q safety.Question) []byte {
	if step.Args == nil {
		return nil
	}
	return wot.AppendJSON(nil, mapTexts(step.Args, func(text string) string {
		switch text {
		case questionText:
			return q.Text
		case callText:
			return Describe(q)
		}
		return text
	}))
}

func mapTexts(value any, change func(string) string) any {
	switch value := value.(type) {
	case string:
		return change(value)
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = mapTexts(item, change)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(value))
		for key, member := range value {
			object[key] = mapTexts(member, change)
		}
		return object
	}
	return value
}

// Describe gives the call that a question is about, on one line. A model may have
// written the arguments, so they are whole, quoted, and free of anything invisible.
func Describe(q safety.Question) string {
	var line strings.Builder
	line.WriteString(q.Caller + " calls " + q.Target)
	if q.Hold > 0 {
		fmt.Fprintf(&line, " for %v s", q.Hold)
	}
	line.WriteString(" with ")
	for _, r := range string(wot.AppendJSON(nil, q.Args)) {
		if unicode.IsPrint(r) {
			line.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&line, `\u%04x`, unit)
		}
	}
	return line.String()
}

// A stepError is a step that did not get through.
type stepError struct {
	target string
	result safety.Result
}

func (e stepError) Error() string {
	return fmt.Sprintf("%s: %s: %s", e.target, e.result.Outcome, e.result.Detail)
}

func (d *Desk) send(ctx context.Context, l *lamp, step safety.Step, q safety.Question) error {
	result := d.kernel.Call(ctx, safety.Call{
		Caller: l.caller, Via: "approvals", Target: step.Invoke, Args: arguments(step, q), NotAfter: time.Now().Add(lampPatience),
	})
	if !result.Outcome.Done() {
		return stepError{step.Invoke, result}
	}
	return nil
}

// display runs steps for a question, as far as the first that fails.
func (d *Desk) display(q *question, l *lamp, steps []safety.Step) error {
	for _, step := range steps {
		if err := q.ctx.Err(); err != nil {
			return err
		}
		if err := d.send(q.ctx, l, step, q.Question); err != nil {
			return err
		}
	}
	return nil
}

// darken runs all of a lamp's clear steps. If one fails, the lamp may still be lit, and
// is tried again until it is dark. The caller has its turn on the lamp.
func (d *Desk) darken(l *lamp) (err error) {
	for _, step := range l.clear {
		err = cmp.Or(err, d.send(d.life, l, step, safety.Question{}))
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil {
		delete(d.unclear, l.id)
		return nil
	}
	if !errors.As(d.unclear[l.id], new(stepError)) {
		// Drivers take this lock to deliver, so a log that blocks must not hold it.
		d.goLocked(func() { d.log.Error("a lamp may still be lit", "of", l.caller, "error", err) })
	}
	d.suspectLocked(l, err)
	return err
}

var errUnknownLamp = errors.New("it may have been left lit")

// suspectLocked has a lamp put out in the background.
func (d *Desk) suspectLocked(l *lamp, why error) {
	if d.plan.lamps[l.id] == nil { // We no longer have the grant.
		return
	}
	if d.unclear[l.id] = why; !d.darkening[l.id] {
		d.darkening[l.id] = true
		d.goLocked(func() { d.keepDarkening(l) })
	}
}

// keepDarkening tries less often as an outage lasts, since each try is in the record. A
// question does not wait for the next one, but tries for itself.
func (d *Desk) keepDarkening(l *lamp) {
	const shortestPause, longestPause = 200 * time.Millisecond, 10 * time.Minute
	for began := time.Now(); ; {
		d.mu.Lock()
		t := d.turns.join(l.addresses)
		d.mu.Unlock()
		if chans.Await(d.life, t.come) && d.isUnclear(l) {
			_ = d.darken(l) // It notes its failure.
		}
		d.mu.Lock()
		d.turns.leave(t)
		done := d.unclear[l.id] == nil
		if done {
			delete(d.darkening, l.id)
		}
		d.mu.Unlock()
		if done || !chans.Sleep(d.life, min(shortestPause+time.Since(began)/4, longestPause)) {
			return
		}
	}
}

func (d *Desk) isUnclear(l *lamp) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.unclear[l.id] != nil
}
