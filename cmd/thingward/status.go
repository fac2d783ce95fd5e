package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"thingward/daemon"
	"thingward/daemon/client"
)

const statusTarget = "thingward__status"

func (a *app) statusCommand() *cobra.Command {
	return a.clientCommand("status", "Show the daemon, its configuration, links and open calls", func(ctx context.Context, c *client.Client, _ []string) error {
		if a.json { // A newer daemon's may hold more than our type.
			status, err := client.ReadAs[json.RawMessage](ctx, c, statusTarget)
			if err != nil {
				return err
			}
			return a.sayJSON(status)
		}
		status, err := client.ReadAs[daemon.Status](ctx, c, statusTarget)
		if err != nil {
			return err
		}
		return a.show(status, func(t *table) {
			describeDaemon(t, &status)
			describeApprovals(t, &status)
			describeWork(t, &status)
			describeRules(t, status.Rules)
		})
	})
}

func describeDaemon(t *table, s *daemon.Status) {
	life := fmt.Sprintf("running since %s, pid %d", clock(s.Started), s.PID)
	if s.Transient {
		life = fmt.Sprintf("not serving: one runs for a single command, pid %d", s.PID)
	}
	t.row("daemon", words(", ", life, when(s.Simulated, "SIMULATED"), s.URL, "version "+s.Version))
	if latch := s.Latch; latch.Set {
		t.row("latch", words(": ", "STOPPED"+when(latch.By != "", " by "+latch.By)+when(!latch.At.IsZero(), " at "+clock(latch.At)), latch.Reason))
	} else {
		t.row("latch", "clear")
	}
	t.row("config", fmt.Sprintf("%s, digest %s, in force since %s", s.Config.Path, s.Config.Digest, clock(s.Config.Since)))
	if rejected := s.Config.Rejected; rejected != nil {
		t.row("", "a newer one was REJECTED at "+clock(rejected.At)+":")
		for _, problem := range rejected.Problems {
			t.row("", problem)
		}
	}
	for _, advice := range s.Config.Advice {
		t.row("advice", advice)
	}
	if more := s.Config.MoreAdvice; more > 0 {
		t.row("advice", fmt.Sprintf("and %d more: run thingward check", more))
	}
	t.row("record", fmt.Sprintf("%d entries in %s", s.Record.Entries, s.State))
	if s.Record.Fault != "" {
		t.row("", "UNWRITABLE, so actions are refused: "+s.Record.Fault)
	}
	for _, repair := range s.Record.Repairs {
		t.row("", "repaired at start: "+repair)
	}
	if s.TokenFault != "" {
		t.row("tokens", s.TokenFault)
	}
}

func describeWork(t *table, s *daemon.Status) {
	section := func(rows int, heads ...any) {
		if rows > 0 {
			t.row()
			t.row(heads...)
		}
	}
	section(len(s.Stops), "STOP NOT THROUGH", "OUTCOME", "ATTEMPTS", "WHY")
	for _, stop := range s.Stops {
		t.row(stop.Target, stop.Outcome, stop.Attempts, stop.Detail)
	}
	section(len(s.Open), "OPEN", "CALLER", "SINCE", "STATE")
	for _, open := range s.Open {
		t.row(open.Target, open.Caller, clock(open.Since), words(", ", when(open.Left > 0, seconds(open.Left)+" left"), when(open.Stopping != "", "stopping: "+open.Stopping)))
	}
	section(len(s.Tasks), "RUNNING", "CALLER", "ID", "PROGRESS")
	for _, task := range s.Tasks {
		t.row(task.Target, task.Caller, task.ID, when(task.Progress != nil, brief(compact(task.Progress))))
	}
	section(len(s.Budgets), "BUDGET", "KIND", "FOR", "USED")
	for _, b := range s.Budgets {
		t.row(b.Target, words(" of ", string(b.Kind), b.Of), b.Caller+when(b.Caller == "", "everyone"), fmt.Sprintf("%g of %g in %s", b.Used, b.Max, seconds(b.Per)))
	}
	section(len(s.Readings), "READING", "AGE", "VALUE")
	for _, reading := range s.Readings {
		t.row(reading.Name, seconds(reading.Age), words("  ", brief(compact(reading.Value)), quality(reading.Reading)))
	}
	section(len(s.Links), "LINK", "STATE", "NOTE")
	for _, link := range s.Links {
		t.row(link.Address, when(link.Up, "up")+when(!link.Up, "down"), words(": ", when(!link.Since.IsZero(), "since "+clock(link.Since)), link.Problem))
	}
}
