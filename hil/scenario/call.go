package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/chans"
)

// realPause is how long a call on the wall clock must last to count as waiting.
const realPause = 200 * time.Millisecond

// A pendingCall waits for a person, or is being held.
type pendingCall struct {
	to     *wot.Affordance
	result safety.Result
	// ended is when, and is set before over is closed.
	ended time.Time
	over  chan struct{}
}

func (p *pendingCall) isOver() bool { return chans.Closed(p.over) }

func (s *Step) expected() string {
	if s.Code != "" {
		return string(safety.Refused)
	}
	return cmp.Or(s.Expect, done)
}

func describe(outcome, code, detail string) string {
	if code != "" {
		outcome += " (" + code + ")"
	}
	if detail != "" {
		outcome += ": " + detail
	}
	return outcome
}

func describeResult(result safety.Result) string {
	return describe(string(result.Outcome), string(result.Code), result.Detail)
}

// judge compares a result with what the step expects.
func (s *Step) judge(result safety.Result) error {
	want := s.expected()
	fits := want == string(result.Outcome) || want == done && result.Outcome.Done()
	if fits && (s.Code == "" || s.Code == string(result.Code)) && strings.Contains(result.Detail, s.Saying) {
		return nil
	}
	if want = describe(want, s.Code, ""); s.Saying != "" {
		want += fmt.Sprintf(" saying %q", s.Saying)
	}
	return fmt.Errorf("expected %s, but it was %s", want, describeResult(result))
}

func callAs(caller, target string, args any) safety.Call {
	call := safety.Call{Caller: caller, Session: via, Via: via, Target: target}
	if args != nil {
		call.Args = wot.AppendJSON(nil, args)
	}
	return call
}

func (r *run) send(kernel *safety.Kernel, call safety.Call) safety.Result {
	result := kernel.Call(r.ctx, call)
	r.story.add(lazily(func() string { return "    " + call.Target + " is " + describeResult(result) }))
	return result
}

func (r *run) call(s *Step) error {
	call := callAs(s.As, s.Call, s.Args)
	call.Hold, call.Correlation = s.Hold.Duration(), s.ID
	call.Waiting = func(question safety.Question) { r.story.say("    a person is asked: " + question.Text) }
	kernel := r.kernel()
	if s.Expect != waiting {
		return s.judge(r.send(kernel, call))
	}
	p := &pendingCall{to: s.subject, over: make(chan struct{})}
	r.pending = append(r.pending, p)
	r.calls.Go(func() {
		defer close(p.over)
		p.result = r.send(kernel, call)
		p.ended = time.Now()
	})
	if r.settle(); !r.virtual() {
		_ = r.sleep(realPause) // The step fails if the run has ended.
	}
	if p.isOver() {
		return s.judge(p.result)
	}
	return nil
}

func (r *run) await(s *Step) error {
	i := slices.IndexFunc(r.pending, func(p *pendingCall) bool { return p.to == s.subject })
	if i < 0 {
		return errors.New("no such call is left waiting")
	}
	p := r.pending[i]
	r.pending = slices.Delete(r.pending, i, i+1)
	deadline := r.deadline(s)
	if !r.until(deadline, p.over, p.isOver) {
		return fmt.Errorf("the call still waits after %s", seconds(s.within()))
	}
	if s.has("within") && p.ended.After(deadline) {
		return fmt.Errorf("the call ended only after %s", seconds(p.ended.Sub(r.caused)))
	}
	return s.judge(p.result)
}

func (r *run) answer(s *Step) error {
	own := safety.OwnThing + wot.Separator
	questions, fault := r.kernel().Read(r.ctx, callAs(s.As, own+"questions", nil))
	if fault != nil {
		return s.judge(fault.Result())
	}
	id, asked := wot.Lookup(questions.Value, "0.id")
	if !asked {
		return s.judge(safety.Result{Outcome: safety.Refused, Code: safety.CodeGrant, Detail: "no question waits for " + s.As})
	}
	return s.judge(r.send(r.kernel(), callAs(s.As, own+"answer", map[string]any{"id": id, "yes": s.Answer})))
}

func (r *run) leave(s *Step) error {
	r.kernel().Leave(s.Leave, via)
	return nil
}

func (r *run) read(s *Step) (err error) {
	r.poll(s, func() bool {
		reading, fault := r.kernel().Read(r.ctx, callAs(cmp.Or(s.As, safety.Owner), s.Read, nil))
		if fault != nil {
			err = s.judge(fault.Result())
		} else if err = s.judge(safety.Result{Outcome: safety.Confirmed}); err == nil && s.has("is") && !holds(reading.Value, s.Is) {
			err = fmt.Errorf("expected %s, but it is %s", show(s.Is), show(reading.Value))
		}
		return err == nil
	})
	return err
}

func (r *run) ended(s *Step) error {
	ctx, cancel := context.WithDeadline(r.ctx, r.deadline(s))
	defer cancel()
	_, _ = r.kernel().AwaitTask(ctx, s.As, s.Ended, "", func(safety.Task) {}) // Task says the same.
	r.settle()
	task, fault := r.kernel().Task(s.As, s.Ended, "")
	switch want := cmp.Or(s.State, string(wot.ActionCompleted)); {
	case fault != nil:
		return fault
	case want != string(task.State):
		return fmt.Errorf("expected %s, but it is %s", want, describe(string(task.State), "", task.Detail))
	case s.has("within") && task.Ended.After(r.deadline(s)):
		return fmt.Errorf("it ended only after %s", seconds(task.Ended.Sub(r.caused)))
	}
	return nil
}

func (r *run) latched(s *Step) error {
	if r.poll(s, func() bool { return r.kernel().Status().Latch.Set == s.Latched }) {
		return nil
	}
	if latch := r.kernel().Status().Latch; latch.Set {
		return fmt.Errorf("the emergency stop is set, by %s", describe(latch.By, "", latch.Reason))
	}
	return errors.New("the emergency stop is not set")
}
