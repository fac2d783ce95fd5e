package safety

import "thingward/wot"

// mint gives the call its id, which only one that is recorded needs.
func (c *call) mint() *call {
	c.id = newID()
	c.name = c.id.String()
	return c
}

func newCall(request Call) *call {
	c := &call{Call: request}
	var err error
	switch {
	case len(c.Args) > wot.MaxArguments:
		c.malformed = refuse(CodeInput, "the arguments are larger than the limit of %d bytes", wot.MaxArguments)
	case len(c.Args) > 0:
		if c.given, err = wot.ParseJSON(c.Args); err != nil {
			c.malformed = refuse(CodeInput, "the arguments: %v", err)
		}
	}
	return c
}

func (c *call) checkGrant(policy *Policy) *Fault {
	if c.malformed != nil {
		return c.malformed
	}
	if c.grant = policy.grant(c.Caller, c.Target, c.Within...); c.grant != nil {
		return nil
	}
	if policy.grant(c.Caller, c.Target) != nil {
		return refuse(CodeGrant, "%s is not granted to all that %s works for", c.Target, c.Caller)
	}
	if c.Caller == Owner {
		return refuse(CodeGrant, "the owner is granted no device; call %s as a client or a person that is", clip(c.Target, maxName))
	}
	return refuse(CodeGrant, "%s is not granted to %s", clip(c.Target, maxName), c.Caller)
}

// checkArguments fills the arguments, and holds them to the TD, the limits and the
// wire. From here on nothing looks at what the caller gave.
func (c *call) checkArguments() *Fault {
	g := c.grant
	var err error
	if c.args, err = g.fill(c.given, len(c.Args) > 0); err != nil {
		return refuse(CodeInput, "%v", err)
	}
	if !g.permits(c.args) {
		return refuse(CodeLimit, "%s is granted only with the arguments %s", g.name, wot.AppendJSON(nil, g.only))
	}
	if fault := g.checkLimits(c.args); fault != nil {
		return fault
	}
	if c.Hold < 0 || c.Hold > 0 && !g.holdable() {
		return refuse(CodeInput, "%s cannot be held: that takes a positive time, and an action with a stop", g.name)
	}
	if g.port != nil {
		if c.command, err = g.port.prepare(c.args); err != nil {
			return refuse(CodeInput, "%v", err)
		}
	}
	return nil
}

// encodeArguments gives the checked arguments the form in which they are recorded.
func (c *call) encodeArguments() {
	c.encoded = wot.AppendJSON(make([]byte, 0, len(c.Args)+16), c.args)
}

func (g *grant) checkLimits(args any) *Fault {
	for _, l := range g.limits {
		if err := l.schema.CheckLimit(args); err != nil {
			return refuse(CodeLimit, "%v", err)
		}
	}
	return nil
}

// CheckArguments says why a caller's call with these arguments could never pass.
func (p *Policy) CheckArguments(caller, target string, args []byte) *Fault {
	c := newCall(Call{Caller: caller, Target: target, Args: args})
	if fault := c.checkGrant(p); fault != nil {
		return fault
	}
	return c.checkArguments()
}
