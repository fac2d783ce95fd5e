package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"thingward/daemon"
	"thingward/daemon/client"
)

// A moment is a flag that takes a time, or how long ago.
type moment struct{ at *time.Time }

func (moment) String() string { return "" }

func (moment) Type() string { return "time" }

func (m moment) Set(text string) (err error) {
	if ago, err := time.ParseDuration(text); err == nil {
		*m.at = time.Now().Add(-ago.Abs())
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if *m.at, err = time.ParseInLocation(layout, text, time.Local); err == nil {
			return nil
		}
	}
	return errors.New("give how long ago, such as 90m or 168h, or a time, such as 2027-01-31 or 2027-01-31T08:00:00Z")
}

func addTimeFlags(command *cobra.Command, filter *daemon.Filter) {
	command.Flags().Var(moment{&filter.Since}, "since", "only from this time, or this long ago")
	command.Flags().Var(moment{&filter.Until}, "until", "only before this time, or this long ago")
}

// recordOptions says whose record is meant: a simulation's, if only that runs.
func (a *app) recordOptions(ctx context.Context) (daemon.Options, error) {
	options := a.options()
	if a.config == "" && a.state == "" {
		return options, errNoConfig
	}
	if _, err := os.Lstat(a.config); a.named && a.state == "" && err != nil {
		return options, err
	}
	options.State = a.stateFolder()
	var earnest, simulated bool
	for _, found := range a.daemons(ctx) {
		earnest, simulated = earnest || found.Ours && !found.Simulated, simulated || found.Ours && found.Simulated
	}
	if simulated && !earnest {
		options.Simulate = true
		a.note("This is a simulation.")
	}
	if _, err := os.Stat(options.Home().Folder()); err != nil {
		return options, fmt.Errorf("there is no record to read: %w", err)
	}
	return options, nil
}

// readRecord runs a query that shows its progress, and that Ctrl-C ends.
func (a *app) readRecord(ctx context.Context, query func(daemon.Options) error) error {
	options, err := a.recordOptions(ctx)
	if err != nil {
		return err
	}
	// A write for each line would take longer than finding it.
	direct, buffered := a.out, bufio.NewWriterSize(a.out, 64<<10)
	a.out = buffered
	defer func() { a.out = direct }()
	tell := a.progress.watchReading(ctx)
	options.Progress = func(share float64) error {
		_ = buffered.Flush() // The next write, or the last flush, reports it.
		return tell(share)
	}
	err = query(options)
	return cmp.Or(err, buffered.Flush())
}

func (a *app) logCommand() *cobra.Command {
	var filter daemon.Filter
	var last uint16
	var follow, sosa bool
	command := a.command("log", "Print the record", func(ctx context.Context, _ []string) error {
		if follow {
			return a.followLog(ctx, filter)
		}
		return a.readRecord(ctx, func(options daemon.Options) error {
			if sosa {
				return a.printSOSA(ctx, options, filter)
			}
			return a.printLog(ctx, options, filter, int(last))
		})
	})
	flags := command.Flags()
	flags.Uint16VarP(&last, "last", "n", 50, "only the last `number` of entries; 0 for all")
	flags.BoolVarP(&follow, "follow", "f", false, "print new entries as the running daemon makes them")
	flags.StringVar(&filter.Caller, "caller", "", "only this caller's, by `name`")
	flags.StringVar(&filter.Target, "target", "", "only on this `target`; * stands for any text")
	flags.StringVar(&filter.Outcome, "outcome", "", "only with this `outcome`, such as refused")
	flags.StringVar((*string)(&filter.Kind), "kind", "", "only of this `kind`, such as intent")
	flags.StringVar(&filter.Call, "call", "", "only of the call with this `id`")
	flags.BoolVar(&sosa, "sosa", false, "print all that matches as the SOSA lines of a trace")
	for _, other := range []string{"follow", "last", "kind", "outcome"} { // A line is made of several entries.
		command.MarkFlagsMutuallyExclusive("sosa", other)
	}
	addTimeFlags(command, &filter)
	a.addClientFlags(command)
	// A time range that was silently cut to its last entries would mislead.
	command.PreRun = func(*cobra.Command, []string) {
		if flags.Changed("since") && !flags.Changed("last") {
			last = 0
		}
	}
	return command
}

func (a *app) printLog(ctx context.Context, options daemon.Options, filter daemon.Filter, last int) error {
	if last > 0 {
		entries, damage := options.Record().Tail(filter, last)
		for _, entry := range entries {
			if err := a.showEntry(entry); err != nil {
				return err
			}
		}
		return damage
	}
	damaged := false
	for entry, err := range options.Record().Entries(filter) {
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			damaged = true
			a.complain(err)
		} else if err := a.showEntry(entry); err != nil {
			return err
		}
	}
	return failIf(damaged, exitError, nil)
}

func (a *app) followLog(ctx context.Context, filter daemon.Filter) error {
	path, err := a.locate(ctx)
	if err != nil {
		return err
	} else if path == "" {
		return errors.New("no daemon is running, so there is nothing to follow")
	}
	matches := filter.Matcher()
	return a.watch(ctx, a.client(path), "thingward__record", func(reading client.Reading) error {
		var entry daemon.Entry
		if err := client.Convert(reading.Value, &entry); err != nil || !matches(&entry) {
			return err
		}
		return a.showEntry(entry)
	})
}

// showEntry has columns of fixed width, since entries are printed as they come.
func (a *app) showEntry(e daemon.Entry) error {
	if a.json {
		return a.say("%s", compact(e))
	}
	outcome := e.Outcome + when(e.Code != "", " ("+e.Code+")")
	what := words(" ", e.Target, brief(string(e.Args)))
	head := fmt.Sprintf("%6d  %s  %-8s  %-12s", e.Seq, e.At.Local().Format("2006-01-02 15:04:05.000"), e.Kind, e.Caller)
	return a.say("%s", strings.TrimRight(words("  ", head, what, words(": ", outcome, e.Detail), brief(string(e.Output))), " "))
}

func (a *app) verifyCommand() *cobra.Command {
	return a.command("verify", "Check the record's hash chain", func(ctx context.Context, _ []string) error {
		return a.readRecord(ctx, a.verify)
	})
}

func (a *app) verify(options daemon.Options) error {
	report, err := options.Record().Verify()
	if err != nil {
		return err
	}
	err = a.show(report, func(t *table) {
		for _, problem := range report.Problems {
			t.row(problem)
		}
		if report.Omitted > 0 {
			t.row(fmt.Sprintf("and %d more problems", report.Omitted))
		}
		if len(report.Problems) == 0 {
			t.row(fmt.Sprintf("sound: %d entries, %d to %d, ending in %s", report.Entries, report.First, report.Last, report.Head))
		}
	})
	return failIf(len(report.Problems) > 0, exitError, err)
}

func (a *app) replay(ctx context.Context, options daemon.Options, filter daemon.Filter) error {
	report, err := daemon.Replay(ctx, options, filter)
	if err != nil {
		return err
	}
	err = a.show(report, func(t *table) {
		if len(report.Differences) > 0 {
			t.row("ENTRY", "AT", "CALLER", "CALL", "WAS", "NOW")
		}
		for _, d := range report.Differences {
			t.row(d.Seq, clock(d.At), d.Caller, words(" ", d.Target, brief(string(d.Args))), d.Was, words(": ", d.Now, d.Detail))
		}
		t.row(fmt.Sprintf("%d of %d calls would be decided differently", len(report.Differences), report.Calls) +
			when(report.Undecided > 0, fmt.Sprintf(", and the record lacks what %d would need", report.Undecided)))
	})
	return failIf(len(report.Differences) > 0, exitError, err)
}

func (a *app) replayCommand() *cobra.Command {
	var filter daemon.Filter
	command := a.command("replay", "List the recorded calls that this configuration would decide differently", func(ctx context.Context, _ []string) error {
		if a.config == "" {
			return errNoConfig
		}
		return a.readRecord(ctx, func(options daemon.Options) error { return a.replay(ctx, options, filter) })
	})
	command.Long = `List the recorded calls that this configuration would decide differently, and exit
1 if there are any. Nothing is sent. To try a copy of the configuration that lives
elsewhere, name the real record with --state.`
	addTimeFlags(command, &filter)
	return command
}
