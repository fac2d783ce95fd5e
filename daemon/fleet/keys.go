// Package fleet puts a daemon on the fleet bus: it serves Things there as one more
// front end, finds the Things of other gateways, and derives the bus's policy files.
package fleet

import (
	"cmp"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"thingward/wot"
	"thingward/wot/fleetbus"
	"thingward/wot/jsonc"
)

// Keys is the bus's part of the configuration. All but "gateway" are thingagent's.
type Keys struct {
	Broker      string   `json:"broker,omitempty" doc:"The fleet's MQTT 5 broker: host[:1883], mqtt://host or mqtts://host[:8883]."`
	Prefix      string   `json:"prefix,omitempty" doc:"The root of the bus's topics. The default is tc."`
	TLS         *wot.TLS `json:"tls,omitempty" doc:"Turns TLS on for the broker, and names its certificates."`
	InsecureBus bool     `json:"insecure_bus,omitempty" doc:"Allows a broker beyond loopback without TLS."`
	Verify      bool     `json:"verify_broker,omitempty" doc:"Starts only if the broker keeps each login to its own topics."`

	Name   string                    `json:"name,omitempty" doc:"Names this host's chat Thing, chat_NAME. The default is the user of login."`
	Login  fleetbus.Login            `json:"login,omitzero" doc:"This host's own login at the broker."`
	Logins map[string]fleetbus.Login `json:"logins,omitempty" doc:"The login of each agent, rule, client, person or station."`
	Tokens map[string]wot.Secret     `json:"token_env,omitempty" doc:"Names the JWT of each agent, rule, client, person or station."`

	Gateway       *Section           `json:"gateway,omitempty" doc:"Serves this daemon's devices on the bus."`
	Guard         *Guard             `json:"guard,omitempty" doc:"Which tokens prove a caller on the bus."`
	Grants        string             `json:"grants,omitempty" doc:"A grants.json: what each token's subject may do here."`
	Policy        map[string][]Grant `json:"policy,omitempty" doc:"Grants by the roles claim of a token."`
	BindsIdentity bool               `json:"broker_binds_identity,omitempty" doc:"Your word that the broker keeps each login to its own topics."`
	OpenBus       bool               `json:"open_bus,omitempty" doc:"With no guard, lets anyone on the bus set this host's agents to work."`

	Gateways Gateways `json:"gateways,omitzero" doc:"For generate: the gateways' users, as a list or with the ids of their Things."`
	Callers  []string `json:"callers,omitempty" doc:"For generate: users who may send any request in their own name."`
}

// A Section makes a daemon a gateway.
type Section struct {
	Serves []string `json:"serves,omitempty" doc:"The names of the Things to serve. The default is all that are not from the bus."`
}

// A Guard says which tokens are good.
type Guard struct {
	Issuers  []string `json:"issuers" required:"true" doc:"The accepted values of iss."`
	Audience string   `json:"audience" required:"true" doc:"The required value of aud."`
	JWKS     string   `json:"jwks,omitempty" doc:"A file with the issuer's public keys."`
	JWKSURL  string   `json:"jwks_url,omitempty" doc:"Where the issuer publishes them."`
}

// Gateways maps users to the ids of their Things, or to nil for every Thing.
type Gateways struct {
	users  []string
	serves map[string][]string
}

// UnmarshalJSONC accepts a list of users too.
func (g *Gateways) UnmarshalJSONC(value any, at jsonc.Place) jsonc.Problems {
	if _, isList := value.([]any); isList {
		return jsonc.DecodeValue(value, at, &g.users)
	}
	problems := jsonc.DecodeValue(value, at, &g.serves)
	g.users = slices.Sorted(maps.Keys(g.serves))
	return problems
}

// JSONSchema describes both spellings to editors.
func (*Gateways) JSONSchema() map[string]any {
	return map[string]any{"anyOf": []any{jsonc.SchemaOf([]string{}), jsonc.SchemaOf(map[string][]string{})}}
}

// A Bus is checked [Keys], with paths made absolute.
type Bus struct {
	Keys
	At    fleetbus.Broker
	Place jsonc.Place
}

// NewBus checks keys that stand at a place in a file. It reads no other file.
func NewBus(keys Keys, at jsonc.Place, folder string) (bus *Bus, problems jsonc.Problems) {
	folder, _ = filepath.Abs(folder) // If that fails, so does every read.
	anchor := func(path *string) {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(folder, *path)
		}
	}
	bus = &Bus{Keys: keys, Place: at, At: fleetbus.Broker{Prefix: cmp.Or(keys.Prefix, "tc"), Secure: keys.TLS != nil}}
	if keys.TLS != nil {
		if bus.At.TLS = *keys.TLS; (keys.TLS.Cert == "") != (keys.TLS.Key == "") {
			problems.Add(at.At("tls"), `"cert" and "key" go together`)
		}
	}
	for _, path := range []*string{&bus.Grants, &bus.At.TLS.CA, &bus.At.TLS.Cert, &bus.At.TLS.Key} {
		anchor(path)
	}
	if keys.Guard != nil {
		bus.Guard = new(*keys.Guard)
		anchor(&bus.Guard.JWKS)
		bus.Guard.check(at.At("guard"), &problems)
	}
	if keys.Broker != "" {
		bus.locate(&problems)
	} else if keys.Gateway != nil {
		problems.Add(at, `a gateway needs a "broker"`)
	}
	bus.checkLogins(&problems)
	return bus, problems
}

// NewBroker checks the address of a broker that needs no login.
func NewBroker(address string, insecure bool, at jsonc.Place) (fleetbus.Broker, jsonc.Problems) {
	bus, problems := NewBus(Keys{Broker: address, InsecureBus: insecure}, at, "")
	return bus.At, problems
}

func (b *Bus) locate(problems *jsonc.Problems) {
	text, at := b.Broker, b.Place.At("broker")
	if !strings.Contains(text, "://") {
		text = "mqtt://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "mqtt" && u.Scheme != "mqtts" || u.User != nil || len(u.Path) > 1 || u.RawQuery != "" {
		problems.Add(at, `broker must be host[:port], mqtt://host[:port] or mqtts://host[:port]; a login goes under "login"`)
		return
	}
	port := "1883"
	if b.At.Secure = b.At.Secure || u.Scheme == "mqtts"; b.At.Secure {
		port = "8883"
	}
	b.At.Address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	if b.Exposed() {
		problems.Add(at, `a broker beyond loopback needs mqtts:// or "tls", or passwords and tokens would cross the network in the clear; "insecure_bus" accepts that`)
	}
	if strings.HasPrefix(b.At.Prefix, "$") || slices.ContainsFunc(strings.Split(b.At.Prefix, "/"), func(level string) bool { return !fleetbus.ValidLevel(level) }) {
		problems.Add(b.Place.At("prefix"), "prefix must be a plain topic, with no space, wildcard or leading $")
	}
}

// Exposed reports whether secrets would cross the network in the clear, unwanted.
func (b *Bus) Exposed() bool {
	host, _, _ := net.SplitHostPort(b.At.Address) // With no address there is no host.
	return !b.At.Secure && !b.InsecureBus && !loopback(host)
}

func loopback(host string) bool {
	address, _ := netip.ParseAddr(host) // A name gives the zero address.
	return host == "localhost" || address.IsLoopback()
}

func (g *Guard) check(at jsonc.Place, problems *jsonc.Problems) {
	if len(g.Issuers) == 0 || slices.Contains(g.Issuers, "") || g.Audience == "" {
		problems.Add(at, "a guard needs an issuer and an audience")
	}
	if (g.JWKS == "") == (g.JWKSURL == "") {
		problems.Add(at, `a guard takes either "jwks" or "jwks_url"`)
	} else if u, err := url.Parse(g.JWKSURL); g.JWKS == "" && (err != nil || u.Scheme != "https" && (u.Scheme != "http" || !loopback(u.Hostname()))) {
		problems.Add(at.At("jwks_url"), "jwks_url must be an https URL, or anyone on the way could swap the keys")
	}
}

// secrets visits each named secret. The host's own has no owner.
func (b *Bus) secrets(visit func(owner, key string, secret wot.Secret, at jsonc.Place)) {
	if b.Login.Password != "" {
		visit("", "password_env", b.Login.Password, b.Place.At("login", "password_env"))
	}
	for name, login := range b.Logins {
		if login.Password != "" {
			visit(name, "password_env", login.Password, b.Place.At("logins", name, "password_env"))
		}
	}
	for name, token := range b.Tokens {
		visit(name, "token_env", token, b.Place.At("token_env", name))
	}
}

func (b *Bus) checkLogins(problems *jsonc.Problems) {
	user := func(name string, path ...any) {
		if !fleetbus.ValidUser(name) {
			problems.Add(b.Place.At(path...), `a user on the bus has no space or / + # ?, and is not "reply"`)
		}
	}
	if b.Login != (fleetbus.Login{}) {
		user(b.Login.User, "login", "user")
	}
	for name, login := range b.Logins {
		user(login.User, "logins", name, "user")
	}
	for i, name := range b.Callers {
		user(name, "callers", i)
	}
	for _, name := range b.Gateways.users {
		user(name, "gateways")
	}
	b.secrets(func(_, key string, secret wot.Secret, at jsonc.Place) {
		if !secret.Valid() {
			problems.Add(at, "%s must name an environment variable, in letters, digits and _", key)
		}
	})
	if b.Name != "" && !wot.ValidName(b.Name) {
		problems.Add(b.Place.At("name"), "name must be ASCII letters, digits, - and _, with no __")
	}
}

// User returns the name that a caller has on the bus.
func (b *Bus) User(caller string) string { return cmp.Or(b.Logins[caller].User, caller) }

// Host returns the daemon's own identity.
func (b *Bus) Host() fleetbus.Identity {
	return fleetbus.Identity{Login: b.Login, Token: b.Tokens[b.Login.User]}
}

// Identities returns, by caller, those that the configuration gives.
func (b *Bus) Identities() map[string]fleetbus.Identity {
	all := map[string]fleetbus.Identity{}
	for name, token := range b.Tokens {
		all[name] = fleetbus.Identity{Login: b.Login, Token: token}
	}
	for name, login := range b.Logins {
		all[name] = fleetbus.Identity{Login: login, Token: b.Tokens[name]}
	}
	return all
}

// Listener returns a login with which to read what everyone may: the host's own,
// unless this process has the password only of another.
func (b *Bus) Listener() fleetbus.Login {
	if b.Login.User == "" || !isSet(b.Login.Password) {
		for _, name := range slices.Sorted(maps.Keys(b.Logins)) {
			if isSet(b.Logins[name].Password) {
				return b.Logins[name]
			}
		}
	}
	return b.Login
}
