package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"thingward/daemon"
	"thingward/daemon/config"
)

func (a *app) checkCommand() *cobra.Command {
	var gateways []string
	command := a.command("check", "List every problem in the configuration", func(ctx context.Context, _ []string) error {
		if a.config == "" {
			return errNoConfig
		}
		options := a.options()
		var err error
		if options.BusTDs, err = daemon.DescribeGateways(ctx, gateways, nil); err != nil {
			return err
		}
		loaded, problems := daemon.Check(ctx, options)
		var advice config.Problems
		if loaded != nil {
			advice = loaded.Advice()
		}
		return a.showProblems(problems, advice)
	})
	gatewayFlag(command, &gateways)
	return command
}

func (a *app) showProblems(problems, advice config.Problems) error {
	report := struct {
		Problems config.Problems `json:"problems"`
		Advice   config.Problems `json:"advice"`
	}{append(config.Problems{}, problems...), append(config.Problems{}, advice...)}
	err := a.show(report, func(t *table) {
		for _, problem := range problems {
			t.row(problem)
		}
		for _, advice := range advice {
			advice.Message = "advice: " + advice.Message
			a.note("%v", advice)
		}
	})
	return failIf(problems != nil, exitError, err)
}

// failIf gives code if failed, and otherwise the error of printing the result.
func failIf(failed bool, code exit, err error) error {
	if failed {
		return code
	}
	return err
}

func (a *app) explainCommand() *cobra.Command {
	var tr trial
	command := a.command("explain [SUBJECT] [SAMPLE]", "Show who may do what, with every guard", func(ctx context.Context, args []string) error {
		if a.config == "" {
			return errNoConfig
		}
		loaded, problems := daemon.Check(ctx, a.options())
		if problems != nil {
			return problems
		}
		explanations, err := daemon.Explain(loaded, args[0])
		if err != nil {
			return err
		}
		if rule, err := a.tryRule(ctx, loaded, args[0], args[1], tr); err != nil {
			return err
		} else if rule != nil {
			explanations[0].Rule = rule
		}
		return a.show(explanations, func(t *table) {
			if len(explanations) == 0 {
				t.row("Nobody is granted " + args[0] + ".")
			}
			for i, e := range explanations {
				if i > 0 {
					t.row()
				}
				describeGrants(t, e)
				describeRule(t, e.Rule)
			}
		})
	})
	command.Long = `Show who may do what, with every guard, from the files on disk. SUBJECT narrows
this to a caller, a Thing, or one action, property or event.

For a rule it also lists the tests, and makes each on SAMPLE, the event's data as
JSON. Nothing is called.`
	tr.addFlags(command)
	return command
}

func describeGrants(t *table, e daemon.Explanation) {
	t.row(e.Caller + " (" + string(e.Role) + ")")
	for _, name := range e.Reads {
		t.row("  reads  " + name)
	}
	for _, grant := range e.May {
		t.row("  may    " + grant.Target)
		for _, guard := range grant.Guards {
			origin := words(", ", when(guard.Shared, "for everyone"), guard.Place)
			t.row("           "+guard.Kind, guard.Text+when(origin != "", "  ("+origin+")"))
		}
	}
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema [" + strings.Join(config.Kinds(), "|") + "]", Short: "Print the JSON Schema of a kind of file, for editors",
		ValidArgs: config.Kinds(), Args: cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		RunE: func(_ *cobra.Command, args []string) error {
			a.running = true
			schema, err := config.Schema(append(args, "config")[0])
			if err == nil {
				_, err = a.out.Write(schema)
			}
			return err
		},
	}
}
