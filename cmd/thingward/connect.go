package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"thingward/daemon"
	"thingward/daemon/client"
	"thingward/daemon/socket"
)

const (
	// tokenVariable holds a token to use in place of the Unix user.
	tokenVariable = "THINGWARD_TOKEN"
	// lockPatience outlasts another daemon's start or shutdown.
	lockPatience = daemon.StopPatience + 5*time.Second
)

// clientCommand makes a command that talks to the daemon, and runs one for as
// long as it lasts if there is none.
func (a *app) clientCommand(usage, summary string, action func(context.Context, *client.Client, []string) error) *cobra.Command {
	command := a.command(usage, summary, func(ctx context.Context, args []string) error {
		var v visit
		defer v.leave()
		path, own, err := a.connect(ctx, &v)
		if err != nil {
			return err
		}
		if err = action(ctx, a.client(path), args); own == nil {
			return err
		}
		if len(own.Kernel().Status().Open) == 0 { // A stop waits for nobody.
			v.awaitGuests(ctx)
		}
		for _, open := range own.Kernel().Status().Open {
			a.note("No daemon is serving, so %s is stopped as this command ends.", open.Target)
		}
		defer a.progress.during("Ending the daemon")()
		if failure := own.Close(); failure != nil {
			a.complain(failure)
			if err == nil {
				err = exitError
			}
		}
		return err
	})
	a.addClientFlags(command)
	return command
}

func (a *app) addClientFlags(command *cobra.Command) {
	command.Flags().StringVar(&a.as, "as", "", "act as this `caller` (for the daemon's owner and root)")
	command.Flags().StringVar(&a.socket, "socket", "", "use the daemon at this `path`")
	_ = command.RegisterFlagCompletionFunc("as", func(c *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		a.takeConfig(args)
		return a.names(c.Context(), "CLIENT"), cobra.ShellCompDirectiveNoFileComp
	})
}

func (a *app) client(path string) *client.Client {
	return &client.Client{Socket: path, As: a.as, Token: os.Getenv(tokenVariable)}
}

// connect returns the daemon's socket, and the daemon if it had to be started.
func (a *app) connect(ctx context.Context, v *visit) (path string, own *daemon.Daemon, err error) {
	defer a.progress.during("Finding or starting the daemon")()
	for start := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		if a.config != "" {
			v.enter(ctx, a.stateFolder())
		}
		if path, err = a.locate(ctx); path != "" || err != nil {
			return path, nil, err
		}
		if a.config == "" {
			return "", nil, fmt.Errorf("no daemon is running, and %w", errNoConfig)
		}
		options := a.options()
		options.Socket, options.Watch, options.Transient, options.Logger = true, true, !a.resident, a.logger(slog.LevelError)
		ignoreSuspend()
		if own, err = daemon.Start(ctx, options); err == nil {
			v.enter(ctx, a.stateFolder()) // The folder may be new.
			if a.simulate {
				a.note("This is a simulation.")
			}
			return own.Socket(), own, nil
		}
		if !errors.Is(err, daemon.ErrLocked) || time.Since(start) > lockPatience || ctx.Err() != nil {
			return "", nil, err
		}
	}
}

// ignoreSuspend keeps Ctrl-Z from freezing the leases while the machine moves on.
func ignoreSuspend() { signal.Ignore(syscall.SIGTSTP) }

func (a *app) logger(level slog.Level) *slog.Logger {
	return daemon.NewLogger(a.err, level)
}

// daemons lists the running daemons, less those that --simulate rules out.
func (a *app) daemons(ctx context.Context) []socket.Found {
	state := a.state
	if a.config != "" {
		state = a.stateFolder()
	}
	return slices.DeleteFunc(socket.Find(ctx, a.config, state), func(found socket.Found) bool {
		return a.simulateGiven && found.Simulated != a.simulate
	})
}

// locate returns the socket of the one daemon that is meant, or "" if none runs.
// It never guesses between two, since the wrong one moves other machines.
func (a *app) locate(ctx context.Context) (string, error) {
	if a.socket != "" {
		return a.socket, nil
	}
	running := a.daemons(ctx)
	meant := slices.DeleteFunc(slices.Clone(running), func(found socket.Found) bool { return !found.Ours })
	byConfig := len(meant) > 0 && a.config != ""
	if len(meant) == 0 && !a.named && a.state == "" && !readable(a.config) {
		meant = running
	}
	trusted := slices.DeleteFunc(slices.Clone(meant), func(found socket.Found) bool { return !found.Trusted })
	switch {
	case len(meant) == 0:
		return "", nil
	case len(trusted) == 0:
		return "", fmt.Errorf("only a daemon of Unix user %d is running; if you trust it, add --socket %s", meant[0].UID, meant[0].Path)
	case len(trusted) == 2 && trusted[0].Simulated != trusted[1].Simulated:
		return "", errors.New("a real daemon and a simulation are both running: add --simulate or --simulate=false")
	case len(trusted) > 1:
		return "", fmt.Errorf("%d daemons are running: name the configuration, or add --socket, such as --socket %s", len(trusted), trusted[0].Path)
	}
	if trusted[0].Simulated {
		a.note("This is a simulation.")
	}
	if byConfig {
		return trusted[0].Path, a.checkConfigOf(ctx, trusted[0].Path)
	}
	return trusted[0].Path, nil
}

// checkConfigOf tells apart two configurations that share a state folder.
func (a *app) checkConfigOf(ctx context.Context, path string) error {
	theirs, err := a.client(path).Config(ctx)
	if err != nil {
		return err
	}
	ours, _ := filepath.Abs(a.config) // If that fails, the files are still compared.
	theirFile, _ := os.Stat(theirs)
	ourFile, _ := os.Stat(a.config)
	if ours == theirs || os.SameFile(ourFile, theirFile) {
		return nil
	}
	return fmt.Errorf(`the daemon on this state folder runs %s, not %s; give each configuration its own "state"`, theirs, a.config)
}

func readable(path string) bool {
	const mayRead = 4
	return syscall.Access(path, mayRead) == nil
}
