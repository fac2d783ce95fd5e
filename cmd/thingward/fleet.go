package main

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"thingward/daemon"
	"thingward/daemon/client"
	"thingward/daemon/config"
	"thingward/daemon/fleet"
)

func (a *app) gatewayCommand() *cobra.Command {
	command := a.command("gateway", "Serve this host's devices on the fleet bus", func(ctx context.Context, _ []string) error {
		options := a.options()
		options.Gateway, options.HTTP, options.Socket, options.Watch, options.Logger = true, true, true, true, a.logger(slog.LevelInfo)
		return a.serve(ctx, options, gatewayGarbage)
	})
	command.Long = `Serve this host's devices on the fleet bus, until SIGINT or SIGTERM. CONFIG is
thingagent's gateway.json, or a configuration with a "gateway" section. It is a
daemon like any other: status, stop, approve and log take the same CONFIG.`
	return command
}

func (a *app) generateCommand() *cobra.Command {
	var out string
	var gateways []string
	command := a.command("generate", "Write the gateways' grants.json and the broker's ACL", func(ctx context.Context, _ []string) error {
		if a.config == "" {
			return errNoConfig
		}
		grants, acl, err := daemon.Generate(ctx, a.options(), gateways)
		if err != nil {
			return err
		}
		written := []string{filepath.Join(out, "grants.json"), filepath.Join(out, "acl")}
		if err := errors.Join(fleet.WriteFile(written[0], grants), fleet.WriteFile(written[1], acl)); err != nil {
			return err
		}
		return a.show(written, func(t *table) {
			for _, path := range written {
				t.row("wrote " + path)
			}
		})
	})
	command.Long = `Write what this host's agents, rules, clients and people need from the fleet:
grants.json for the gateways, and acl for Mosquitto. With --gateway it reads the
gateways' files in place of the bus, and needs no broker, keys or secrets.`
	command.Flags().StringVar(&out, "out", "", "write into this `folder`")
	gatewayFlag(command, &gateways)
	_ = command.MarkFlagRequired("out") // The flag exists.
	return command
}

func gatewayFlag(command *cobra.Command, files *[]string) {
	command.Flags().StringArrayVar(files, "gateway", nil, "read this gateway's `file` in place of the bus; may be repeated")
}

// instead gives a command a switch that replaces what it does.
func (a *app) instead(command *cobra.Command, flag, help, usage string, action func(context.Context, []string) error) *cobra.Command {
	chosen, usual, other := command.Flags().Bool(flag, false, help), command.RunE, a.command(usage, "", action).RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if *chosen {
			return other(command, args)
		}
		return usual(command, args)
	}
	return command
}

// fleetWide adds --fleet to stop or resume.
func (a *app) fleetWide(command *cobra.Command) *cobra.Command {
	resume := command.Name() == "resume"
	return a.instead(command, "fleet", "reach every gateway on the configuration's bus", command.Name(), func(ctx context.Context, _ []string) error {
		reason, _ := command.Flags().GetString("reason") // Both commands have it.
		local := make(chan error, 1)
		go func() {
			var err error
			if daemons := a.daemonsToStop(ctx); !resume && len(daemons) > 0 {
				quiet := *a
				quiet.out = a.err // Standard output has one kind of line.
				err = quiet.stopAll(ctx, daemons, reason)
			}
			local <- err
		}()
		err := a.orderFleet(ctx, resume, reason)
		if failure := <-local; err == nil {
			return failure
		}
		return err
	})
}

func (a *app) orderFleet(ctx context.Context, resume bool, reason string) error {
	if a.config == "" {
		return errNoConfig
	}
	failed := false
	err := daemon.OrderFleet(ctx, a.config, resume, a.as, reasonArgs(reason), func(report fleet.Report) {
		failed = failed || !report.Confirmed || slices.ContainsFunc(report.Stops, func(s client.StopStatus) bool { return !s.Outcome.Done() })
		_ = a.show(report, func(t *table) { // The exit code tells what matters.
			if who := "the gateway of " + report.Gateway; report.Confirmed {
				t.row(words(": ", when(resume, "resumed ")+when(!resume, "stopped ")+who, report.Problem))
			} else {
				t.row("NOT CONFIRMED by " + who + ": " + report.Problem)
			}
			describeStops(t, report.Stops)
		})
	})
	if failed && resume {
		a.note(`A gateway resumes for one of its "people" who may thingward__resume, named by --as; or by "thingward resume" on its own machine.`)
	}
	return failIf(failed && err == nil, exitError, err)
}

// busTokens adds --bus to token.
func (a *app) busTokens(command *cobra.Command) *cobra.Command {
	flags := command.Flags()
	days := flags.Uint16("days", 365, "with --bus, let it last this many `days`")
	key := flags.String("key", "", "with --bus, sign with this `file`, not signing.pem beside the guard's jwks")
	roles := flags.StringArray("role", nil, "with --bus, give it this `role` of \"policy\"; may be repeated")
	return a.instead(command, "bus", "issue a JWT for the fleet bus, making a signing key if there is none", "token NAME", func(_ context.Context, args []string) error {
		if flags.Changed("list") || flags.Changed("revoke") || *days == 0 {
			return usageError("a token for the bus lasts at least a day, and cannot be listed or revoked: take its user out of grants.json")
		}
		if a.config == "" {
			return errNoConfig
		}
		bus, problems := config.ReadBus(a.config)
		if problems != nil {
			return problems
		}
		issued, err := bus.Issue(args[0], *key, *roles, time.Duration(*days)*24*time.Hour)
		if err != nil {
			return err
		}
		for _, path := range issued.Created {
			a.note("wrote %s%s", path, when(path == issued.Key, "; whoever has it can be anyone on the bus, so keep it off the gateways and agent hosts"))
		}
		return a.show(issued, func(t *table) { t.row(issued.Token) })
	})
}
