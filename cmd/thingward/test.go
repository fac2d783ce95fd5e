package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"thingward/daemon/config"
	"thingward/hil/scenario"
)

func (a *app) testCommand() *cobra.Command {
	var options scenario.Options
	var junit string
	var timeout float64
	command := &cobra.Command{
		Use: "test [CONFIG] [SCENARIO...]", Short: "Run scenarios against the configuration, on simulated twins",
		Long: `Run scenarios against the configuration. Each SCENARIO is a file or a folder; the
default is the folder "scenarios" beside the configuration.

Every Thing is a simulated twin, and time is virtual. No device, network or state
folder is touched without --real or --fetch.`,
		RunE: func(command *cobra.Command, args []string) error {
			if a.config = config.Default(); len(args) > 0 && strings.Contains(args[0], ".json") && scenario.IsConfig(args[0]) {
				args = a.takeConfig(args)
			}
			if sensible := timeout > 0 && timeout < 1e6; !sensible {
				return usageError("--timeout must be a positive number of seconds")
			} else if a.simulate && options.Real {
				return usageError("--real and --simulate contradict each other")
			}
			a.running = true
			options.Config, options.Paths, options.State = a.config, args, a.state
			options.Patience = time.Duration(timeout * float64(time.Second))
			ctx := command.Context()
			if options.Real {
				ignoreSuspend()
				var release func()
				ctx, release = signal.NotifyContext(ctx, syscall.SIGHUP)
				defer release()
			}
			return a.test(ctx, options, junit)
		},
	}
	flags := command.Flags()
	flags.StringVar(&junit, "junit", "", "write JUnit XML to this `file`")
	flags.BoolVar(&options.Real, "real", false, `also run the scenarios that name "real" Things, which then move`)
	gatewayFlag(command, &options.Gateways)
	flags.BoolVar(&options.Fetch, "fetch", false, "fetch the TDs that the fleet names by URL")
	flags.BoolVarP(&options.Timelines, "verbose", "v", false, "print every timeline, not only those of failures")
	flags.Float64Var(&timeout, "timeout", 60, "give up on a scenario on twins after this many real `seconds`")
	return command
}

func (a *app) test(ctx context.Context, options scenario.Options, junit string) error {
	results, err := a.runScenarios(ctx, options)
	if junit != "" {
		reported := results
		if err != nil { // An earlier run's report must not stand for this one.
			reported = append(slices.Clone(results), scenario.Result{Name: "thingward test", File: options.Config, Verdict: scenario.Failed, Reason: err.Error()})
		}
		if failure := os.WriteFile(junit, scenario.JUnit(options.Config, reported), 0o644); failure != nil {
			a.complain(failure)
			err = errors.Join(err, exitError)
		}
	}
	if len(results) == 0 {
		return err
	}
	failed := scenario.Count(results, scenario.Failed)
	shown := a.show(results, func(t *table) {
		t.row(fmt.Sprintf("%d passed, %d failed, %d skipped", scenario.Count(results, scenario.Passed), failed, scenario.Count(results, scenario.Skipped)))
	})
	if err != nil {
		return err
	}
	return failIf(failed > 0, exitError, shown)
}

func (a *app) runScenarios(ctx context.Context, options scenario.Options) (results []scenario.Result, err error) {
	if options.Config == "" {
		return nil, errNoConfig
	}
	suite, err := scenario.Load(ctx, options)
	if err != nil {
		return nil, err
	}
	for result := range suite.Run(ctx) {
		if results = append(results, result); !a.json {
			_ = a.show(nil, func(t *table) { describeScenario(t, result) }) // The summary reports a broken output.
		}
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	} else if scenario.Count(results, scenario.Skipped) == len(results) {
		err = errors.New("every scenario was skipped, so nothing was tested")
	}
	return results, err
}

func describeScenario(t *table, result scenario.Result) {
	label := map[scenario.Verdict]string{scenario.Passed: "ok  ", scenario.Failed: "FAIL", scenario.Skipped: "skip"}[result.Verdict]
	t.row(label + "  " + result.Name + when(result.Covered > 0, " ("+seconds(result.Covered)+" in "+seconds(result.Took)+")"))
	if result.Reason != "" {
		t.row("      " + result.Why())
	}
	for _, line := range result.Timeline {
		t.row("   " + line)
	}
}
