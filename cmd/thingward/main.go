// Thingward stands between AI agents and hardware. This command is a thin client
// of the daemon: it parses flags and prints.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"thingward/daemon"
	"thingward/daemon/config"
)

// An exit ends the command with a code. What there was to say has been said.
type exit int

const (
	exitError exit = iota + 1
	exitUsage
	exitRefused
	exitFailed
	exitUnknown
)

func (e exit) Error() string { return fmt.Sprint("exit code ", int(e)) }

// An app is one run of the command.
type app struct {
	in       io.Reader
	out, err io.Writer
	// config is the configuration's path, or empty if there is none.
	config string
	// named is true if config was given, not found.
	named bool
	// foundState is the state folder, once [app.stateFolder] has looked for it.
	foundState string
	// team is the one that a preset was translated into, if one was named.
	team string

	json, simulate    bool
	simulateGiven     bool
	as, state, socket string
	// resident makes a daemon that the command starts run the rules, as serve would.
	resident bool
	// running is false until the command line has been accepted.
	running bool
	// onTerminal says that err is one. Only then is there a progress.
	onTerminal bool
	progress   *progress
}

func main() {
	// Dying of a closed pipe, a lost terminal or a second Ctrl-C would skip the stops.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	release()
	os.Exit(code)
}

func run(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	a := &app{in: in, out: out, err: errOut, onTerminal: isTerminal(errOut)}
	root, endProgress := a.root(), func() {}
	root.SetArgs(args)
	root.PersistentPreRun = func(command *cobra.Command, _ []string) {
		if name := command.Name(); name != "mcp" && name != cobra.ShellCompRequestCmd { // Their output is a program's.
			endProgress = a.showProgress(command.CommandPath())
		}
	}
	command, err := root.ExecuteContextC(ctx)
	endProgress()
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exit](err); ok {
		return int(code)
	}
	if _, ok := errors.AsType[usageError](err); ok || !a.running {
		for line := range strings.Lines("thingward: " + strings.TrimSpace(err.Error())) {
			a.note("%s", strings.TrimSpace(line))
		}
		a.note("See `%s --help`.", command.CommandPath())
		return int(exitUsage)
	}
	if !errors.Is(err, syscall.EPIPE) { // as after `| head`
		a.complain(err)
	}
	return int(exitError)
}

type usageError string

func (e usageError) Error() string { return string(e) }

func (a *app) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use: "thingward", Version: daemon.Version(), SilenceErrors: true, SilenceUsage: true,
		Long: `Thingward stands between AI agents and hardware.

A first argument that ends in .json names the configuration. The default is
./thingward.json, then ` + config.SystemPath + `.`,
	}
	root.AddCommand(&cobra.Command{Use: "version", Hidden: true, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		return a.say("thingward version %s", root.Version)
	}})
	root.SetOut(a.out)
	root.SetErr(a.err)
	flags := root.PersistentFlags()
	flags.BoolVar(&a.json, "json", false, "print JSON")
	flags.StringVar(&a.state, "state", "", "use this state `folder`, not the configuration's")
	flags.BoolVar(&a.simulate, "simulate", false, "use simulated twins and their own state, not real devices")
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Start", []*cobra.Command{a.demoCommand(), a.initCommand(), a.discoverCommand(), a.checkCommand(), a.explainCommand(), a.doctorCommand(), a.schemaCommand(), a.serveCommand()}},
		{"Operate", []*cobra.Command{
			a.statusCommand(), a.consoleCommand(), a.thingsCommand(), a.readCommand(), a.watchCommand(), a.callCommand(), a.taskCommand(),
			a.fleetWide(a.stopCommand()), a.fleetWide(a.resumeCommand()), a.approveCommand(), a.recoverCommand(), a.busTokens(a.tokenCommand()),
		}},
		{"Work with agents", []*cobra.Command{a.mcpCommand(), a.askCommand(), a.doCommand(), a.chatCommand(), a.runCommand(), a.runsCommand()}},
		{"Look back", []*cobra.Command{a.logCommand(), a.verifyCommand(), a.replayCommand()}},
		{"Go further", []*cobra.Command{a.testCommand(), a.generateCommand(), a.gatewayCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	return root
}

// command makes a command that takes the configuration first. usage is its name
// and its other arguments, the optional ones in brackets.
func (a *app) command(usage, summary string, action func(ctx context.Context, args []string) error) *cobra.Command {
	words := strings.Fields(usage)
	most := len(words) - 1
	least := most - strings.Count(usage, "[")
	use := strings.Join(append([]string{words[0], "[CONFIG]"}, words[1:]...), " ")
	return &cobra.Command{
		Use: use, Short: summary, ValidArgsFunction: a.complete(words[1:]),
		RunE: func(command *cobra.Command, args []string) error {
			if err := a.takePreset(command, args); err != nil {
				return err
			}
			if args = a.takeConfig(args); len(args) < least || len(args) > most {
				return usageError("usage: thingward " + use + " (CONFIG ends in .json)")
			}
			a.running, a.simulateGiven = true, command.Flags().Changed("simulate")
			ctx := command.Context()
			if command.Name() != "serve" && command.Name() != "gateway" && !signal.Ignored(syscall.SIGHUP) { // In these, SIGHUP reloads.
				var release func()
				ctx, release = signal.NotifyContext(ctx, syscall.SIGHUP)
				defer release()
			}
			// An argument that was left out is "".
			return action(ctx, append(args, make([]string, most-len(args))...))
		},
	}
}

func (a *app) takeConfig(args []string) (rest []string) {
	if len(args) > 0 && (strings.HasSuffix(args[0], ".json") || strings.HasSuffix(args[0], ".jsonc")) {
		a.config, a.named = args[0], true
		return args[1:]
	}
	a.config = config.Default()
	return args
}

var errNoConfig = errors.New("there is no " + config.LocalPath + " here and no " + config.SystemPath + ": name a configuration, or make one with `thingward init`")

func (a *app) options() daemon.Options {
	return daemon.Options{Config: a.config, State: a.state, Simulate: a.simulate}
}

// stateFolder reads the configuration only once, since a large one is most of a quick command's work.
func (a *app) stateFolder() string {
	if a.foundState == "" {
		a.foundState = a.options().Home().State
	}
	return a.foundState
}
