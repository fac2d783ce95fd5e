package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"thingward/safety"
	"thingward/safety/tools"
	"thingward/safety/tools/rawjson"
	"thingward/wot"
)

// call is the request as the kernel takes it.
func (r *request) call(target string, args []byte) safety.Call {
	if rawjson.Absent(args) {
		args = nil
	}
	call := safety.Call{Caller: r.caller.name, Session: r.connection, Via: via, Target: target, Args: args}
	if note := r.server.TraceNote; note != nil {
		inMeta, _ := rawjson.Unquote(r.traceparent) // One that is not valid is ignored.
		call.Note = cmp.Or(note(inMeta), note(r.traceHeader))
	}
	return call
}

// refuse has the kernel record a tool call that cannot be put to it.
func (r *request) refuse(code safety.Code, detail string) safety.Result {
	return r.server.kernel.Refuse(r.call(r.name, r.arguments), code, detail)
}

func (r *request) callTool() ([]byte, *rpcError) {
	if r.name == "" {
		return nil, errorf(codeInvalidParams, "params needs the name of a tool")
	}
	if r.halts() { // Every caller has these, and repeating one does no harm.
		return callResult(nil, r.server.kernel.Call(r.ctx, r.call(r.name, r.arguments))), nil
	}
	t := r.server.catalogOf(r.caller).tools[r.name]
	switch {
	case t == nil:
		// Not Call: the kernel might grant this identity what a model must not have.
		return callResult(nil, r.refuse(safety.CodeGrant, fmt.Sprintf("%.100q is not one of your tools; list them again", r.name))), nil
	case t.Verb == tools.Get:
		reading, fault := r.server.kernel.Read(r.ctx, r.call(t.Target(), r.arguments))
		if fault != nil {
			return callResult(nil, fault.Result()), nil
		}
		var images tools.Gallery
		return toolResult(tools.DescribeReading(t.Affordance, reading, &images), images, false), nil
	case t.Verb == tools.Status || t.Verb == tools.Cancel:
		return r.followTask(t), nil
	}
	return r.invokeOnce(t), nil
}

func (r *request) invoke(t *tools.Tool) safety.Result {
	call := r.call(t.Call, nil)
	var err error
	if call.Args, call.Hold, err = t.Unpack(r.arguments); err == nil {
		call.Correlation, err = r.correlationID()
	}
	if err != nil {
		return r.server.kernel.Refuse(r.call(t.Call, r.arguments), safety.CodeInput, err.Error())
	}
	if r.progressToken != nil {
		doing := "Waiting for the device."
		if call.Hold > 0 {
			doing = fmt.Sprintf("Holding for %v, then stopping.", call.Hold)
		}
		p := r.reportProgress(doing)
		defer p.stop()
		call.Waiting = func(q safety.Question) {
			// The kernel does not say when the answer comes, so this must stay true after it.
			p.say(tools.Sentences("A person must say yes first, and was asked: " + q.Text))
		}
	}
	return r.callAsking(call)
}

func (r *request) correlationID() (string, error) {
	if rawjson.Absent(r.correlation) {
		return r.idempotencyKey, nil
	}
	id, ok := rawjson.Unquote(r.correlation)
	if !ok {
		return "", fmt.Errorf("%s in _meta must be a string", metaCorrelation)
	}
	if r.idempotencyKey != "" && r.idempotencyKey != id {
		return "", errors.New(metaCorrelation + " in _meta differs from the Idempotency-Key header")
	}
	return id, nil
}

// followTask serves the status and cancel tools of a long action.
func (r *request) followTask(t *tools.Tool) []byte {
	var id string
	var rawWait []byte
	var wait time.Duration
	fields := []rawjson.Field{{Name: "id", Into: &id}}
	if t.Verb == tools.Status {
		fields = append(fields, rawjson.Field{Name: waitArgument, Into: &rawWait})
	}
	_, err := rawjson.TakeOut(r.arguments, false, fields...)
	if err == nil && rawWait != nil {
		wait, err = tools.Duration(waitArgument, rawWait)
	}
	if err != nil {
		return callResult(nil, r.refuse(safety.CodeInput, err.Error()))
	}
	var task safety.Task
	var fault *safety.Fault
	if t.Verb == tools.Cancel {
		task, fault = r.server.kernel.CancelTask(r.ctx, r.caller.name, t.Call, id)
	} else {
		task, fault = r.awaitTask(t.Call, id, wait)
	}
	if fault != nil {
		return callResult(nil, fault.Result())
	}
	return taskResult(task)
}

func (r *request) awaitTask(target, id string, wait time.Duration) (safety.Task, *safety.Fault) {
	kernel := r.server.kernel
	task, fault := kernel.Task(r.caller.name, target, id)
	if fault != nil || wait == 0 || task.State != wot.ActionRunning {
		return task, fault
	}
	ctx, cancel := context.WithTimeout(r.ctx, wait)
	defer cancel()
	progressed := func(safety.Task) {}
	if r.progressToken != nil {
		p := r.reportProgress("Running.")
		defer p.stop()
		progressed = func(task safety.Task) {
			if task.Progress != nil {
				p.say(fmt.Sprintf("Running: %.500s", encode(task.Progress)))
			}
		}
	}
	return kernel.AwaitTask(ctx, r.caller.name, target, task.ID, progressed)
}
