package fleet

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"thingward/safety"
	"thingward/wot"
	"thingward/wot/fleetbus"
)

// grantsByUser returns the derived grants, and the users in the configuration's order.
func (p *Plan) grantsByUser() (users []string, grants map[string][]Grant) {
	grants = map[string][]Grant{}
	for _, role := range []safety.Role{safety.Agent, safety.Client, safety.Rule, safety.Station, safety.Person} {
		for _, caller := range p.spec.Callers {
			rows, listed := p.needs[p.identityOf(caller)]
			if user := p.User(p.identityOf(caller)); listed && caller.Role == role {
				if _, seen := grants[user]; !seen {
					users = append(users, user)
				}
				grants[user] = sortGrants(append(grants[user], rows...))
			}
		}
	}
	return users, grants
}

// GrantsFile returns grants.json: what this host's callers need from the gateways.
func (p *Plan) GrantsFile() []byte {
	_, grants := p.grantsByUser()
	file := map[string]any{}
	for user, rows := range grants {
		list := []any{}
		for _, g := range rows {
			row := []any{g.Thing, g.Key, string(g.Op)}
			if g.Limit != nil {
				row = append(row, g.Limit)
			}
			list = append(list, row)
		}
		file[user] = list
	}
	var out bytes.Buffer
	_ = json.Indent(&out, wot.AppendJSON(nil, file), "", " ") // The JSON is our own.
	return append(out.Bytes(), '\n')
}

// An acl is a Mosquitto acl_file being written.
type acl struct {
	strings.Builder
	prefix string
	// written holds the rules of the current user.
	written map[string]bool
}

func (a *acl) user(name string) {
	a.written = map[string]bool{}
	a.WriteString("\nuser " + name + "\n")
}

func (a *acl) allow(access, topic string) {
	if line := "topic " + access + " " + topic + "\n"; !a.written[line] {
		a.written[line] = true
		a.WriteString(line)
	}
}

// allowEach covers every request about a Thing from a user, or else its replies or streams.
func (a *acl) allowEach(access, thing, user, suffix string) {
	for _, op := range fleetbus.Ops() {
		if suffix != fleetbus.StreamSuffix || fleetbus.Streams(op) {
			a.allow(access, fleetbus.Route{Thing: thing, Key: "+", Op: op, User: user}.Topic(a.prefix)+suffix)
		}
	}
}

func (a *acl) allowPublic(access, thing string) {
	a.allow(access, fleetbus.Route{Thing: thing, Key: "+", Op: wot.OpSubscribe}.Topic(a.prefix))
	a.allow(access, fleetbus.TDTopic(a.prefix, thing))
}

func (a *acl) allowRequest(route fleetbus.Route) {
	topic := route.Topic(a.prefix)
	a.allow("write", topic)
	if a.allow("read", topic+fleetbus.ReplySuffix); fleetbus.Streams(route.Op) {
		a.allow("read", topic+fleetbus.StreamSuffix)
	}
}

// serving returns the gateways' users, and the slugs that each serves.
func (p *Plan) serving(others []*Plan) (users []string, slugs map[string][]string) {
	slugs = map[string][]string{}
	add := func(user string, names ...string) {
		if slugs[user] == nil {
			users = append(users, user)
		}
		slugs[user] = append(slugs[user], names...)
	}
	for _, user := range p.Gateways.users {
		ids, listed := p.Gateways.serves[user]
		if !listed {
			ids = slices.Collect(maps.Keys(byID(slices.Collect(maps.Values(p.remote)))))
		}
		for _, id := range ids {
			add(user, wot.Slug(id))
		}
	}
	for _, plan := range append(slices.Clip(others), p) {
		for _, thing := range plan.served() {
			add(plan.Login.User, thing.Name)
		}
		if len(plan.Agents) > 0 {
			add(plan.Login.User, plan.chatName())
		}
	}
	return users, slugs
}

// rulesTasks lists, by user, the rules' calls of this host's agents. thingagent makes
// these over the bus.
func (p *Plan) rulesTasks() map[string][]Grant {
	tasks := map[string][]Grant{}
	for _, caller := range p.spec.Callers {
		if user := p.User(caller.Name); caller.Role == safety.Rule {
			for _, view := range p.policy.View(caller.Name) {
				for _, action := range view.Actions {
					if p.servesAgent(view.Thing.Name) {
						tasks[user] = append(tasks[user], Grant{Thing: view.Thing.ID, Key: action.Key, Op: wot.OpInvoke})
					}
				}
			}
		}
	}
	return tasks
}

// ACLFile returns the Mosquitto ACL for this host and these gateways: thingagent's
// rules, and then those for the requests that only Thingward has.
func (p *Plan) ACLFile(others []*Plan) ([]byte, error) {
	gateways, slugs := p.serving(others)
	if slices.Contains(gateways, "") {
		return nil, errors.New(`a host that serves Things or agents needs a "login" to be named in the ACL`)
	}
	if p.fromBus && len(others)+len(p.Gateways.users) == 0 {
		return nil, errors.New(`the ACL would let nobody serve the fleet: name the gateways' users under "gateways", or add --gateway FILE`)
	}
	a := &acl{prefix: p.At.Prefix}
	fmt.Fprintf(a, "# thingctx MQTT gateway bus under %s/\n", a.prefix)
	for _, user := range gateways {
		a.user(user)
		for _, slug := range slices.Sorted(slices.Values(slugs[user])) {
			a.allowEach("read", slug, "+", "")
			a.allowEach("write", slug, "+", fleetbus.ReplySuffix)
			a.allowEach("write", slug, "+", fleetbus.StreamSuffix)
			a.allowPublic("write", slug)
		}
	}
	users, grants := p.grantsByUser()
	callers, tasks := slices.Clone(users), p.rulesTasks()
	for _, user := range append(slices.Clip(p.Callers), p.Login.User) {
		if user != "" && !slices.Contains(callers, user) {
			callers = append(callers, user)
		}
	}
	for _, user := range callers {
		if a.user(user); slices.Contains(p.Callers, user) {
			a.allowEach("write", "+", user, "")
			a.allowEach("read", "+", user, fleetbus.ReplySuffix)
			a.allowEach("read", "+", user, fleetbus.StreamSuffix)
		}
		for _, g := range sortGrants(slices.Concat(grants[user], tasks[user])) {
			a.allowRequest(fleetbus.Route{Thing: wot.Slug(g.Thing), Key: g.Key, Op: g.Op, User: user})
		}
		a.allowPublic("read", "+")
	}
	a.WriteString("\n" + OwnRules + "\n")
	for _, user := range users {
		a.user(user)
		for _, action := range []string{fleetbus.Stop, fleetbus.Resume, fleetbus.Release, fleetbus.Keepalive, fleetbus.Follow, fleetbus.Cancel} {
			a.allowRequest(fleetbus.Route{Thing: "+", Key: action, Op: wot.OpInvoke, User: user})
		}
	}
	return []byte(a.String()), nil
}

// OwnRules heads the part of an ACL that thingagent does not write.
const OwnRules = "# Thingward: stops, leases and long actions"

func (p *Plan) chatName() string {
	if name := cmp.Or(p.Name, p.Login.User); name != "" {
		return wot.Slug("chat_" + strings.ReplaceAll(name, ":", "-"))
	}
	return "chat"
}
