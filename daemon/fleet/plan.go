package fleet

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"thingward/agents/sosa"
	"thingward/safety"
	"thingward/wot"
	"thingward/wot/fleetbus"
	"thingward/wot/jsonc"
)

// A Plan is what one configuration does on the bus.
type Plan struct {
	*Bus
	// Devices and Agents are the Things that it serves.
	Devices, Agents []*wot.Thing
	// needs holds, by identity, what that has to be granted by other gateways.
	needs map[string][]Grant
	// Senders, Readers and Stations say whose identity the kernel's own work takes.
	Senders, Readers map[string]string
	Stations         []string
	// Speakers holds each caller's own identity.
	Speakers map[string]fleetbus.Identity
	// Advice is what the owner should know, though it stops nothing.
	Advice jsonc.Problems
	// Unset names the missing secrets. A single command may need only some, but a daemon needs all.
	Unset jsonc.Problems

	spec   *safety.Spec
	policy *safety.Policy
	// remote holds the Things that other gateways serve, or may serve if fromBus is not set.
	remote  map[string]*wot.Thing
	fromBus bool
	jwks    []byte
	// notifiers holds the users and roles that may send in the chat.
	notifiers map[string]bool
	// visitors holds the callers that only "grants" or "policy" declares.
	visitors map[string]bool
	problems jsonc.Problems
}

// Inputs is what a [Plan] is made from, beside its keys.
type Inputs struct {
	// Spec has every Thing and caller. The callers from the bus are added to it.
	Spec            *safety.Spec
	Devices, Agents []*wot.Thing
	// Remote lists the Things that other gateways serve.
	Remote   []*wot.Thing
	ReadFile func(path string) ([]byte, error)
	// Deriving marks a load for generate, when grants and keys may not exist yet.
	Deriving bool
	// Reloading marks a load whose problems would keep the earlier grants in force.
	Reloading bool
}

// NewPlan adds the bus's callers to a policy that is yet to be compiled.
func NewPlan(bus *Bus, in Inputs) (*Plan, jsonc.Problems) {
	p := &Plan{Bus: bus, spec: in.Spec, remote: map[string]*wot.Thing{}, notifiers: map[string]bool{}, visitors: map[string]bool{}}
	if p.fromBus = len(in.Remote) > 0; in.Deriving && !p.fromBus && bus.Gateway == nil {
		in.Remote = in.Devices // thingagent derives its grants from the TDs' files too.
	}
	for _, thing := range in.Remote {
		p.remote[thing.Name] = thing
	}
	if bus.Broker != "" {
		p.Agents = slices.DeleteFunc(slices.Clone(in.Agents), func(t *wot.Thing) bool { return !strings.HasPrefix(t.ID, sosa.AgentID) })
		p.choose(in.Devices)
	}
	if !in.Deriving {
		p.readKeys(in)
		p.addCallers(in)
		p.checkProtection()
		if _, err := p.At.TLS.Config(); err != nil {
			p.Advice.Add(p.Place.At("tls"), "%v, so the broker cannot be reached", err)
		}
	}
	return p, p.problems
}

func (p *Plan) choose(devices []*wot.Thing) {
	if p.Gateway == nil {
		return
	}
	for _, thing := range devices {
		if p.remote[thing.Name] == nil && (p.Gateway.Serves == nil || slices.Contains(p.Gateway.Serves, thing.Name)) {
			p.Devices = append(p.Devices, thing)
		}
		if thing.Name == "_instances" {
			p.problems.Add(thing.Place, "the name _instances is reserved on the bus")
		}
	}
	for i, name := range p.Gateway.Serves {
		if !slices.ContainsFunc(p.Devices, func(t *wot.Thing) bool { return t.Name == name }) {
			p.problems.Add(p.Place.At("gateway", "serves", i), "this daemon has no Thing %q of its own", name)
		}
	}
	if len(p.Devices) == 0 {
		p.problems.Add(p.Place, "this gateway has no Thing to serve")
	}
}

func (p *Plan) served() []*wot.Thing { return slices.Concat(p.Devices, p.Agents) }

func (p *Plan) readKeys(in Inputs) {
	if p.Guard == nil || p.Guard.JWKS == "" || len(p.served()) == 0 {
		return
	}
	at := p.Place.At("guard", "jwks")
	data, err := in.ReadFile(p.Guard.JWKS)
	if errors.Is(err, fs.ErrNotExist) {
		p.Advice.Add(at, "%s does not exist, so no token is accepted; `thingward token --bus NAME` makes it", p.Guard.JWKS)
		return
	}
	var set *keySet
	if err == nil {
		set, err = parseJWKS(p.Guard.JWKS, data)
	}
	if p.jwks = data; err != nil {
		p.problems.Add(at, "cannot use the keys: %v", err)
	} else if len(set.keys) == 0 {
		p.Advice.Add(at, "%s lists no key, so no token is accepted", p.Guard.JWKS)
	}
}

func (p *Plan) readGrants(in Inputs) (grants map[string][]Grant, root jsonc.Place) {
	if p.Grants == "" {
		return nil, root
	}
	data, err := in.ReadFile(p.Grants)
	if in.Reloading && errors.Is(err, fs.ErrNotExist) {
		p.Advice.Add(p.Place.At("grants"), "%s has gone, so it grants nothing, and no daemon starts without it", p.Grants)
		return nil, root
	} else if err != nil {
		if cause, ok := errors.AsType[*os.PathError](err); ok {
			err = cause.Err
		}
		p.problems.Add(p.Place.At("grants"), "cannot read %s: %v; `thingward generate` writes it", p.Grants, err)
		return nil, root
	}
	root, problems := jsonc.Decode(p.Grants, data, &grants)
	if p.problems = append(p.problems, problems...); problems != nil {
		return nil, root
	}
	return grants, root
}

func (p *Plan) addCallers(in Inputs) {
	grants, root := p.readGrants(in)
	if p.Broker == "" {
		p.replaceGrants(grants)
		return
	}
	things := byID(p.served())
	add := func(name string, rows []Grant, at jsonc.Place) {
		caller := safety.Caller{Name: name, Role: safety.Client, Place: at}
		p.problems = append(p.problems, grant(&caller, p.takeChatRows(name, rows), things)...)
		if p.visitors[name] = !p.declares(name); len(caller.Reads)+len(caller.May) > 0 || p.visitors[name] {
			p.spec.Callers = append(p.spec.Callers, caller)
		}
	}
	for _, user := range slices.Sorted(maps.Keys(grants)) {
		add(user, grants[user], root.At(user))
	}
	for _, role := range slices.Sorted(maps.Keys(p.Policy)) {
		add(rolePrefix+role, p.Policy[role], p.Place.At("policy", role))
		for _, row := range p.Policy[role] {
			if things[row.Thing] == nil && row.Thing != p.chatID() {
				p.Advice.Add(row.at, "this host serves nothing with the id %q, so the row grants nothing", row.Thing)
			}
		}
	}
	if p.OpenBus && p.Guard == nil && !p.declares(Anonymous) {
		var rows []Grant
		for _, agent := range p.Agents {
			rows = append(rows, Grant{Thing: agent.ID, Key: anyName, Op: anyName})
		}
		add(Anonymous, rows, p.Place.At("open_bus"))
	}
}

func (p *Plan) declares(name string) bool {
	return slices.ContainsFunc(p.spec.Callers, func(c safety.Caller) bool { return c.Name == name || c.Person == name }) ||
		slices.ContainsFunc(p.spec.Files, func(f safety.File) bool { return f.Person == name })
}

// replaceGrants serves "grants" where there is no broker.
func (p *Plan) replaceGrants(grants map[string][]Grant) {
	if p.Grants == "" {
		return
	}
	things := byID(p.spec.Things)
	for i := range p.spec.Callers {
		if caller := &p.spec.Callers[i]; caller.Role == safety.Agent || caller.Role == safety.Client {
			caller.Reads, caller.Steps = nil, nil
			p.problems = append(p.problems, grant(caller, grants[p.User(caller.Name)], things)...)
		}
	}
}

func (p *Plan) checkProtection() {
	acts := func(c safety.Caller) bool { return c.Role == safety.Agent && len(c.May)+len(c.Steps) > 0 }
	i := slices.IndexFunc(p.spec.Callers, acts)
	switch {
	case p.Broker == "":
		return
	case len(p.Devices) > 0 && p.Guard == nil && !p.declares(Anonymous):
		p.Advice.Add(p.Place, `with no "guard", every caller on the bus is %q, who is granted nothing`, Anonymous)
	case len(p.Devices) > 0 && p.Guard == nil:
		p.Advice.Add(p.Place, `with no "guard", anyone who reaches the broker can do what %q may`, Anonymous)
	}
	if i >= 0 && !p.OpenBus {
		const waiver = `%s can act and is served on the bus, so this needs %s ("open_bus" waives that)`
		if !p.BindsIdentity {
			p.problems.Add(p.Place.At("broker"), waiver, p.spec.Callers[i].Name, `"broker_binds_identity"`)
		}
		if p.Guard == nil || p.Policy == nil || p.Login.User == "" {
			p.problems.Add(p.Place.At("broker"), waiver, p.spec.Callers[i].Name, `a "login", a "guard" and a "policy"`)
		}
	} else if p.Guard != nil && len(p.Agents) > 0 && !p.BindsIdentity {
		p.problems.Add(p.Place.At("guard"), `a guard on agents needs "broker_binds_identity", or a token could be used from another's login`)
	}
}

// checkSecrets lets a person keep theirs to themselves, for a fleet's resume.
func (p *Plan) checkSecrets() {
	p.secrets(func(owner, key string, secret wot.Secret, at jsonc.Place) {
		_, err := secret.Reveal()
		switch role, _ := p.policy.Role(owner); {
		case err == nil:
		case role == safety.Person:
			p.Advice.Add(at, "%s %v, so this person cannot use the bus through this process", key, err)
		default:
			p.Advice.Add(at, "%s %v, and no daemon starts without it", key, err)
			p.Unset.Add(at, "%s %v", key, err)
		}
	})
	p.Unset.Sort()
}

// MayCall reports whether a caller is granted an action, or the write of a property.
func (p *Plan) MayCall(caller, target string) bool {
	thing, _, _ := strings.Cut(target, wot.Separator)
	view, _ := p.policy.ViewOf(caller, thing)
	return slices.ContainsFunc(slices.Concat(view.Actions, view.Properties), func(a safety.Access) bool { return a.Call != "" && a.Target() == target })
}
