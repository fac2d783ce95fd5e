package safety

import (
	"cmp"
	"context"
	"time"

	"thingward/safety/record"
	"thingward/wot"
)

// readRefusal begins the refusal of a read, which replay tells from a call's by it.
const readRefusal = "reading "

// grantRead finds what a caller asks to see, if it may and a driver can.
func (p *Policy) grantRead(caller string, within []string, kind wot.Kind, name string) (*readable, *readPorts, *Fault) {
	r := p.readable(kind, name)
	if r == nil || !p.mayRead(caller, within, r) {
		return nil, nil, refuse(CodeGrant, readRefusal+"%s is not granted to %s", clip(name, maxName), caller)
	}
	ports, err := r.bound()
	if err != nil {
		return nil, nil, fail("%s cannot be read: %v", r.name, err)
	}
	return r, ports, nil
}

// Read gives a property's value: from the device now where it can be asked, else its
// last report, or its first if there is none yet. The request's Args are the
// property's URI variables.
func (k *Kernel) Read(ctx context.Context, request Call) (Reading, *Fault) {
	c, policy := k.intake.take(request).mint(), k.Policy()
	defer k.intake.giveBack(c)
	defer k.flush()
	reading, fault := k.read(ctx, c, policy)
	e := c.entry(record.Read)
	e.Args = recorded(c.given)
	switch {
	case fault != nil:
		if fault.Outcome == Refused {
			e.Kind = record.Refusal
		}
		e.Outcome, e.Code, e.Detail = string(fault.Outcome), string(fault.Code), fault.Detail
	case policy.readable(wot.Property, c.Target).affordance.Thing.Name == OwnThing:
		return reading, nil // Watching the daemon would otherwise fill its record.
	default:
		e.Outcome, e.Output, e.Detail = string(Confirmed), recorded(reading.Value), reading.Problem
	}
	k.appendChatter(&e)
	return reading, fault
}

func (k *Kernel) read(ctx context.Context, c *call, policy *Policy) (Reading, *Fault) {
	r, ports, fault := policy.grantRead(c.Caller, c.Within, wot.Property, c.Target)
	if fault = cmp.Or(c.malformed, fault); fault != nil {
		return Reading{}, fault
	}
	variables, fault := checkVariables(r.affordance.Variables, c.given)
	if fault != nil {
		return Reading{}, fault
	}
	ctx, cancel := context.WithTimeout(ctx, policy.timeout)
	defer cancel()
	if ports.ask == nil {
		return k.lastReport(ctx, r)
	}
	answer, err := k.readings.read(withCaller(ctx, c.Call), ports.ask, variables)
	if err != nil {
		return Reading{}, fail("%s could not be read: %v", r.name, err)
	}
	return answer.reading(time.Now()), nil
}

func checkVariables(schema *wot.Schema, given any) (map[string]any, *Fault) {
	if given == nil {
		given = map[string]any{}
	}
	if schema != nil {
		given = schema.Fill(given)
		if err := schema.CheckInput(given); err != nil {
			return nil, refuse(CodeInput, "%v", err)
		}
	}
	variables, isObject := given.(map[string]any)
	if !isObject || schema == nil && len(variables) > 0 {
		return nil, refuse(CodeInput, "this property takes no arguments")
	}
	return variables, nil
}

func (k *Kernel) lastReport(ctx context.Context, r *readable) (Reading, *Fault) {
	s := k.readings.acquire(r)
	defer k.readings.release(s)
	var known knowledge
	reported := func() bool {
		known = s.current(time.Now())
		return !known.Received.IsZero()
	}
	if !reported() && !s.awaitNews(ctx.Done(), time.Now().Add(never), reported) {
		return Reading{}, fail("%s could not be read: %s", r.name, known.Problem)
	}
	return known.Reading, nil
}
