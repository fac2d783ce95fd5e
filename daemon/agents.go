package daemon

import (
	"thingward/agents"
	"thingward/daemon/config"
	"thingward/wot"
)

// Agents returns the service that runs the agents.
func (d *Daemon) Agents() *agents.Service { return d.drivers.agents }

// program finds the client that thinks for an agent, if it has joined.
func (d *drivers) program(client string) agents.Program {
	if seat := d.spaces.SeatOf(client); seat != nil {
		return seat
	}
	return nil
}

// understudy serves agents in a rehearsal: twins stand in for all that would reach
// beyond the daemon.
type understudy struct {
	*agents.Service
	twins wot.Binding
}

func (u understudy) Bind(form *wot.Form, op wot.Op) (wot.Endpoint, error) {
	if form.Subprotocol == agents.SelfContained {
		return u.Service.Bind(form, op)
	}
	return u.twins.Bind(form, op)
}

// applyAgents puts a configuration's agents and its trace file in force.
func (d *Daemon) applyAgents(loaded *config.Loaded) {
	if d.drivers.agents.Apply(loaded.Agents); !d.options.Rehearsal {
		d.applyTrace(loaded)
	}
}
