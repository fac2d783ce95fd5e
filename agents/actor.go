package agents

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"thingward/agents/journal"
	"thingward/agents/sosa"
	"thingward/safety"
	"thingward/safety/tools"
	"thingward/wot"
	"thingward/wot/chans"
	"thingward/wot/jsonc"
)

const (
	// maxJournalled bounds arguments, an output or a reading in the journal.
	maxJournalled = 4096
	// cancelPatience is how long a run that is ending waits to learn how a long action did.
	cancelPatience = wot.Settle
)

// An actor is one agent's part in a run. Its methods return an error only if the run
// cannot go on: a refusal is a result.
type actor struct {
	*agent
	run  *run
	mode string
	// within lists the agents above it, outermost first.
	within []string
	// note is what the model said beside its latest calls.
	note string
}

// An effect is what came of using a tool.
type effect struct {
	safety.Result
	// property and reading are set after a read that succeeded.
	property *wot.Affordance
	reading  safety.Reading
}

// succeeded is false for a hold that was cut short too: what follows may count on all of it.
func (e effect) succeeded() bool { return e.Outcome.Done() && !e.CutShort }

// describe tells a model, in as few members as are true.
func (e effect) describe(images *tools.Gallery) object {
	if e.property == nil {
		return tools.DescribeResult(e.Result, images)
	}
	told := tools.DescribeReading(e.property, e.reading, images)
	if e.reading.Live && e.reading.Valid {
		delete(told, "live")
		delete(told, "valid")
		if e.reading.Age < 1 {
			delete(told, "age")
		}
	}
	return told
}

func (a *actor) call(target string, args []byte) safety.Call {
	return safety.Call{Caller: a.Name, Within: a.within, Session: a.run.id, Via: sosa.Via, Note: a.note, Target: target, Args: args}
}

// leave stops whatever the actor has started.
func (a *actor) leave() { a.run.service.kernel.Leave(a.Name, a.run.id) }

// standStill leaves, and waits for the stops. If one does not get through, this run
// and those above it can go no further.
func (a *actor) standStill() {
	a.leave()
	kernel := a.run.service.kernel
	open := kernel.AwaitStops(a.run.ctx, a.Name, a.run.id)
	if open != nil && a.run.ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.Background(), cancelPatience)
		defer cancel()
		open = kernel.AwaitStops(ctx, a.Name, a.run.id)
	}
	for r := a.run; r != nil && open != nil; r = r.parent {
		r.unstopped.Store(new(fmt.Errorf("the stop of %s has not got through, so it may still be moving; it is being retried", strings.Join(open, ", "))))
	}
}

// use serves a tool call, whose name and arguments are as a model or a script wrote them.
func (a *actor) use(ctx context.Context, name string, arguments []byte) (effect, error) {
	box := a.toolbox()
	t := box.byName[name]
	switch {
	case t == nil:
		// Not Call: the kernel might grant the agent what this mode must not have.
		detail := fmt.Sprintf("%.100q is not one of your tools%s", name, jsonc.Suggest(name, maps.Keys(box.byName)))
		return a.refuse(ctx, a.call(name, arguments), safety.CodeGrant, detail)
	case t.builtIn != nil:
		return a.useBuiltIn(t, arguments)
	case t.reads():
		return a.read(ctx, t.Affordance, arguments)
	}
	call, err := a.callOf(t, arguments)
	if err != nil {
		return a.refuse(ctx, a.call(t.Call, arguments), safety.CodeInput, err.Error())
	}
	return a.act(ctx, call)
}

func (a *actor) callOf(t *tool, arguments []byte) (call safety.Call, err error) {
	call = a.call(t.Call, nil)
	call.Args, call.Hold, err = t.Unpack(arguments)
	return call, err
}

// isStop reports whether a call only makes things safer, so that nothing of ours
// may hold it back.
func (a *actor) isStop(ctx context.Context, call safety.Call) bool {
	return slices.ContainsFunc(a.run.service.kernel.DryRun(ctx, call).Checks, func(c safety.Check) bool { return c.Name == "stop" })
}

func (a *actor) spendCall(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return a.run.spendCall()
}

func (a *actor) read(ctx context.Context, property *wot.Affordance, variables []byte) (effect, error) {
	if err := a.spendCall(ctx); err != nil {
		return effect{}, err
	}
	call := a.call(property.Target(), variables)
	act := newAct(call)
	e := effect{Outcome: safety.Confirmed}
	if reading, fault := a.run.service.kernel.Read(ctx, call); fault != nil {
		e.Result = fault.Result()
	} else {
		e.property, e.reading, e.Output, e.Detail = property, reading, reading.Value, reading.Problem
	}
	return e, a.journal(journal.Observed, act.with(e.Result))
}

// refuse has the kernel record a call that cannot be put to it.
func (a *actor) refuse(ctx context.Context, call safety.Call, code safety.Code, detail string) (effect, error) {
	if err := a.spendCall(ctx); err != nil {
		return effect{}, err
	}
	return a.turnDown(call, code, detail)
}

// turnDown refuses a call that has been paid for.
func (a *actor) turnDown(call safety.Call, code safety.Code, detail string) (effect, error) {
	result := a.run.service.kernel.Refuse(call, code, detail)
	return effect{Result: result}, a.journal(journal.Acted, newAct(call).with(result))
}

// act puts a call to the kernel, and waits for the end of a long one.
func (a *actor) act(ctx context.Context, call safety.Call) (effect, error) {
	act := newAct(call)
	act.Digest, act.Within = a.digest(call), a.within
	overdrawn := a.spendCall(ctx) // A stop still goes out, and then the run pauses.
	if overdrawn != nil && (ctx.Err() != nil || !a.isStop(ctx, call)) {
		return effect{}, overdrawn
	}
	if a.run.doubts(act.Digest) && !a.isStop(ctx, call) {
		return a.turnDown(call, safety.CodeStale, "the same call may have run already, so this run will not send it again; read the device's state")
	}
	if refusal, err := a.intend(ctx, call, act.Act); err != nil {
		return effect{}, err
	} else if refusal != "" {
		return a.turnDown(call, safety.CodeRate, refusal)
	}
	call.Waiting = func(q safety.Question) {
		_ = a.run.writeUp(&journal.Entry{Kind: journal.Waiting, Agent: a.Name, Question: &q}) // The act's entry fails too.
	}
	latching := a.run.service.kernel.NextLatching()
	result := a.run.service.kernel.Call(ctx, call)
	if result.CutShort && chans.Closed(latching) { // That stop cancels the run too, but may not have reached it yet.
		a.run.cancel(errCancelled)
	}
	begun, long := result.Outcome.Done(), result.Running
	if begun && (long || call.Hold > 0) {
		result = a.await(ctx, call, result)
	}
	ended := act.with(result)
	ended.Long = long
	ended.Partial = begun && (!result.Outcome.Done() || result.CutShort || call.Hold > 0 && ctx.Err() != nil)
	return effect{Result: result}, cmp.Or(a.journal(journal.Acted, ended), overdrawn)
}

// await judges a long action by how it ends, not by the device's accepting it.
func (a *actor) await(ctx context.Context, call safety.Call, result safety.Result) safety.Result {
	s := a.run.service
	child := s.adopt(result.ID, a)
	task, fault := s.kernel.AwaitTask(ctx, a.Name, call.Target, result.ID, nil)
	if fault == nil && task.State == wot.ActionRunning {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelPatience)
		defer cancel()
		task, _ = s.kernel.CancelTask(ctx, a.Name, call.Target, result.ID) // Its state says enough.
	}
	if !result.Running && (fault != nil || task.State == wot.ActionCancelled) { // It was held, and ended as holds do.
		return result
	}
	result.Running, result.Open = false, false
	result.Outcome, result.Output, result.Detail = sosa.OutcomeOf(task.State), task.Output, task.Detail
	if !result.Outcome.Done() {
		result.Detail = fmt.Sprintf("it began, and its state is now %s: %s", cmp.Or(task.State, wot.ActionUnknown), task.Detail)
	}
	if child != nil {
		child.cancel(errCancelled)
		<-child.done // It writes to our journal until then.
		result.Output = child.reportToParent()
	}
	return result
}

func (a *actor) journal(kind journal.Kind, act *journal.Act) error {
	return a.run.writeUp(&journal.Entry{Kind: kind, Agent: a.Name, Act: act})
}

// A begunAct is an act that has no result yet.
type begunAct struct{ *journal.Act }

// newAct spells equal arguments alike, and keeps the start of malformed or large ones
// as text. The record has the whole of those that are sent.
func newAct(call safety.Call) begunAct {
	const longestName = 200
	act := &journal.Act{Target: clip(call.Target, longestName), Args: json.RawMessage("{}"), Started: time.Now()}
	args, err := wot.ParseJSON(call.Args)
	if err == nil && args != nil {
		act.Args = wot.AppendJSON(nil, args)
	}
	if err != nil && len(call.Args) > 0 || len(act.Args) > maxJournalled {
		act.Args = wot.AppendJSON(nil, object{"$text": clip(string(call.Args), longestName)})
	}
	return begunAct{act}
}

func (b begunAct) with(result safety.Result) *journal.Act {
	act := *b.Act
	act.Call, act.Outcome, act.Code, act.Detail = result.ID, result.Outcome, result.Code, clip(result.Detail, maxDetail)
	if _, isBlob := result.Output.(wot.Blob); isBlob {
		result.Output = shorten(result.Output)
	}
	if result.Output != nil {
		if act.Output = wot.AppendJSON(nil, result.Output); len(act.Output) > maxJournalled {
			act.Output = wot.AppendJSON(nil, shortJSON(result.Output))
		}
	}
	return &act
}
