package fleet

import (
	"slices"
	"strings"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/fleetbus"
	"thingward/wot/jsonc"
)

// Bind completes the plan with the compiled policy: who speaks for whom at other gateways.
func (p *Plan) Bind(policy *safety.Policy, deriving bool) (problems jsonc.Problems) {
	p.policy, p.needs, p.Senders, p.Readers = policy, map[string][]Grant{}, map[string]string{}, map[string]string{}
	if p.Broker != "" && !deriving {
		p.checkSecrets()
	}
	identities := p.Identities()
	for name := range identities {
		if _, known := policy.Role(name); !known && name != p.Login.User && !slices.ContainsFunc(p.spec.Callers, func(c safety.Caller) bool { return p.identityOf(c) == name }) {
			p.Advice.Add(p.Place.At("logins", name), "there is no agent, rule, client, person or station %q to use this login or token", name)
		}
	}
	if len(p.remote) == 0 {
		return nil
	}
	var borrowers []safety.Caller
	for _, caller := range p.spec.Callers {
		name := p.identityOf(caller)
		identity, own := identities[name]
		if caller.Role == safety.Station {
			if p.Stations = append(p.Stations, caller.Name); !own {
				borrowers = append(borrowers, caller)
				continue
			}
		}
		needs := p.derive(caller)
		if p.note(name, needs, own); !deriving && !canProve(identity) {
			problems = append(problems, p.checkTokenless(caller, needs, func(n need) bool { return caller.Role == safety.Person && !n.sends() })...)
		}
	}
	for _, station := range borrowers {
		if !deriving && !canProve(p.Host()) && len(station.Reads) > 0 { // A question's own lamp is lit in its caller's name.
			problems = append(problems, p.checkTokenless(station, p.granted(station), p.hasStandIn)...)
		}
	}
	return problems
}

// identityOf returns a caller's key in "logins". That of a station or a stop button is its
// name as the user wrote it, such as that of thingagent's rule, unless a caller has that name.
func (p *Plan) identityOf(caller safety.Caller) string {
	if _, name, _ := strings.Cut(caller.Name, ":"); caller.Role == safety.Station {
		if _, taken := p.policy.Role(name); !taken {
			return name
		}
	}
	return caller.Name
}

func canProve(identity fleetbus.Identity) bool {
	return identity.Token != "" && identity.Login.User != ""
}

func (p *Plan) note(identity string, needs []need, own bool) {
	if _, listed := p.needs[identity]; own && !listed {
		p.needs[identity] = nil
	}
	for _, n := range needs {
		p.needs[identity] = append(p.needs[identity], Grant{Thing: busID(n.Thing), Key: n.Key, Op: n.op, Limit: n.limit})
		if own {
			p.nominate(identity, n)
		}
	}
}

// checkTokenless names a need that its gateway would refuse to a caller with no token.
func (p *Plan) checkTokenless(caller safety.Caller, needs []need, excused func(need) bool) (problems jsonc.Problems) {
	for _, n := range slices.Backward(needs) {
		if n.Forms[0].Terms[fleetbus.TermGuarded] == true && !excused(n) {
			problems.Add(caller.Place.At("name"), `%s uses %s, whose gateway wants a token: give it an entry in "logins" and in "token_env"`, p.identityOf(caller), n.Target())
			break
		}
	}
	return problems
}

func (p *Plan) hasStandIn(n need) bool {
	if n.sends() {
		return p.Senders[n.Target()] != ""
	}
	return p.Readers[n.Target()] != ""
}

// nominate makes a caller the stand-in for what it is granted. One who can subscribe
// is a better reader than one who can only ask.
func (p *Plan) nominate(caller string, n need) {
	switch name := n.Target(); {
	case n.sends() && (p.Senders[name] == "" || n.stop):
		p.Senders[name] = caller
	case !n.sends() && (p.Readers[name] == "" || n.op == wot.OpObserve):
		p.Readers[name] = caller
	}
}
