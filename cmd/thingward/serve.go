package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"thingward/daemon"
	"thingward/daemon/config"
)

func (a *app) serveCommand() *cobra.Command {
	var listen, operators string
	var verbose bool
	command := a.command("serve", "Run the daemon until SIGINT or SIGTERM", func(ctx context.Context, _ []string) error {
		options := a.options()
		options.Operators = operators
		options.Listen, options.HTTP, options.Socket, options.Watch = listen, true, true, true
		if options.Logger = a.logger(slog.LevelInfo); verbose {
			options.Logger = a.logger(slog.LevelDebug)
		}
		return a.serve(ctx, options, daemonGarbage)
	})
	command.Flags().StringVar(&listen, "listen", "", "serve HTTP at this `address`, not the configuration's")
	command.Flags().StringVar(&operators, "operators", "", "let this Unix `group` read everything, stop and resume")
	command.Flags().BoolVarP(&verbose, "verbose", "v", false, "log more")
	return command
}

func (a *app) serve(ctx context.Context, options daemon.Options, garbage uint64) error {
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	defer signal.Stop(hangup)
	var d *daemon.Daemon
	err := errNoConfig
	if options.Config != "" {
		ignoreSuspend()
		d, err = daemon.StartService(ctx, options)
	}
	if _, broken := errors.AsType[config.Problems](err); broken || errors.Is(err, errNoConfig) {
		// Whatever a crash left moving must not wait for the file to be mended.
		a.complain(err)
		if err := a.stopWhatIsOpen(); err != nil && !errors.Is(err, daemon.ErrNoState) && !errors.Is(err, daemon.ErrLocked) {
			return err
		}
		return exitError
	}
	if err != nil {
		return err
	}
	options.Logger.Info("serving", "url", d.URL(), "socket", d.Socket(), "simulated", options.Simulate, "version", daemon.Version())
	// Reloads run apart, so that one that waits for a remote TD delays no shutdown.
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-hangup:
				_ = d.Reload() // The log and the status tell of a rejection.
			case <-ctx.Done():
			}
		}
	})
	background.Go(func() { paceCollector(ctx, garbage) })
	served := a.progress.during("")
	<-ctx.Done()
	served()
	options.Logger.Info("shutting down")
	return d.Close()
}

func (a *app) recoverCommand() *cobra.Command {
	command := a.command("recover", "Stop what a daemon that died left open", func(context.Context, []string) error {
		err := a.stopWhatIsOpen()
		if errors.Is(err, daemon.ErrLocked) {
			a.note("A daemon is running, and it stops what is open itself.")
			return nil
		}
		return err
	})
	command.Long = `Stop what a daemon that died left open, and exit. This is for systemd's
ExecStopPost. The record says how to stop each call, so the configuration may be
broken or gone: it serves only to find the state folder, as --state does.`
	return command
}

func (a *app) stopWhatIsOpen() error {
	options := a.options()
	options.Logger = a.logger(slog.LevelError)
	stops, err := daemon.Recover(options)
	for _, stop := range stops {
		_ = a.showEntry(stop) // The stops matter more than their report.
	}
	return err
}
