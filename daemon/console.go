package daemon

import (
	"thingward/daemon/console"
	"thingward/safety"
	"thingward/wot"
)

// Console returns the web console.
func (d *Daemon) Console() *console.Console { return d.console }

func (d *Daemon) mountConsole() {
	d.console = console.New(d.api, console.Options{
		Kernel: d.kernel, Identities: d.identities, Agents: d.drivers.agents, Desk: d.desk,
		State: d.home.Folder(), Simulated: d.options.Simulate, URL: d.URL,
		Status: func() (safety.Status, []wot.Link, map[string]any) {
			s := d.Status()
			return s.Status, s.Links, map[string]any{
				"open": s.Open, "tasks": s.Tasks, "budgets": s.Budgets, "links": s.Links,
				"rules": s.Rules, "approvals": s.Approvals, "config": s.Config, "fault": s.Record.Fault,
			}
		},
	})
}
