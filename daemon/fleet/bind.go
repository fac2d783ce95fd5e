package fleet

import (
	"maps"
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
	if p.Speakers = maps.Clone(identities); len(p.remote) == 0 {
		return nil
	}
	var borrowers []safety.Caller
	ranks := map[standing]int{}
	for _, caller := range p.spec.Callers {
		name, station := p.identityOf(caller), caller.Role == safety.Station
		identity, own := identities[name]
		needs := p.derive(caller)
		if own || !station {
			p.note(name, needs, own)
		}
		if own {
			p.nominate(name, caller.Role, needs, ranks)
		}
		if station {
			p.Stations = append(p.Stations, caller.Name)
		}
		switch {
		case station && canProve(identity):
			p.Speakers[caller.Name] = identity
		case station:
			borrowers = append(borrowers, caller)
		case !deriving && !canProve(identity):
			problems = append(problems, p.checkTokenless(caller, needs, func(n need) bool { return caller.Role == safety.Person && !n.sends() })...)
		}
	}
	for _, station := range borrowers {
		if !deriving && !canProve(p.Host()) && len(station.Reads) > 0 { // A question's own lamp is lit in its caller's name.
			problems = append(problems, p.checkTokenless(station, p.derive(station), p.hasStandIn)...)
		}
	}
	return problems
}

// identityOf returns a caller's key in "logins". That of a station or a stop button is its
// name as the user wrote it, such as that of thingagent's rule, unless a caller has that name.
func (p *Plan) identityOf(caller safety.Caller) string {
	if _, name, _ := strings.Cut(caller.Name, ":"); caller.Role == safety.Station {
		if _, taken := p.policy.Role(name); !taken || p.visitors[name] {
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

func (p *Plan) standIns(n need) map[string]string {
	if n.sends() {
		return p.Senders
	}
	return p.Readers
}

func (p *Plan) hasStandIn(n need) bool { return canProve(p.Speakers[p.standIns(n)[n.Target()]]) }

// A standing is the part of stand-in for the commands to one affordance, or for its readings.
type standing struct {
	target string
	sends  bool
}

// nominate makes an identity the stand-in for what it is granted, unless an earlier one
// is as good.
func (p *Plan) nominate(name string, role safety.Role, needs []need, ranks map[standing]int) {
	identity := p.Speakers[name]
	hasSecrets := isSet(identity.Token) && isSet(identity.Login.Password) // A person may keep theirs to themselves.
	for _, n := range needs {
		rank := 1
		for _, merit := range []bool{ // The weightiest comes first.
			canProve(identity),
			hasSecrets,
			n.stop || n.op == wot.OpObserve,
			role != safety.Person,
		} {
			if rank *= 2; merit {
				rank++
			}
		}
		if part := (standing{n.Target(), n.sends()}); rank > ranks[part] {
			ranks[part], p.standIns(n)[part.target] = rank, name
		}
	}
}
