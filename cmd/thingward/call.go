package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"thingward/daemon/api"
	"thingward/daemon/client"
)

// cancelPatience is how long an interrupted command waits for its cancellation.
const cancelPatience = 10 * time.Second

func (a *app) callCommand() *cobra.Command {
	var call client.Call
	var dryRun, noWait bool
	command := a.clientCommand("call TARGET [JSON]", "Invoke an action or write a property", func(ctx context.Context, c *client.Client, args []string) (err error) {
		call.Target, call.Args = args[0], []byte(args[1])
		if args[1] == "-" {
			if call.Args, err = a.readArguments(ctx); err != nil {
				return err
			}
		}
		if dryRun {
			return a.dryRun(ctx, c, call)
		}
		result := c.Call(ctx, call)
		if result.Running && !noWait {
			a.note("%s is running as %s; Ctrl-C cancels it.", call.Target, result.ID)
			return a.seeThrough(ctx, c, call.Target, result)
		}
		if result.Code == "grant" {
			defer a.hintAtTarget(ctx, c, call.Target)
		}
		return a.showResult(result, nil)
	})
	command.Long = `Invoke an action or write a property. TARGET is thing__name. JSON is the input;
- reads it from standard input, and -- goes before a negative number.

Exit codes: 0 confirmed or sent, 3 refused, 4 failed, 5 unknown (it may have run).`
	command.Example = `  thingward call --as assistant fan__run '{"speed": 40}' --hold 3`
	flags := command.Flags()
	flags.BoolVar(&dryRun, "dry-run", false, "show each check's result, and send nothing")
	flags.Float64Var(&call.Hold, "hold", 0, "keep the call open for this many `seconds`, then stop it")
	flags.StringVar(&call.Correlation, "id", "", "a correlation `id`: a repeat gets the first outcome and sends nothing")
	flags.BoolVar(&noWait, "no-wait", false, "return once a long action has begun")
	// A hold of 0 would be no hold, and so leave open what was meant to be brief.
	command.PreRunE = func(*cobra.Command, []string) error {
		if positive := call.Hold > 0; flags.Changed("hold") && !positive {
			return usageError("--hold must be a positive number of seconds")
		}
		if flags.Changed("id") && call.Correlation == "" { // as from a variable that is not set
			return usageError("--id is empty, so a repeat would be sent again")
		}
		return nil
	}
	return command
}

// readArguments reads standard input, and gives up if ctx ends.
func (a *app) readArguments(ctx context.Context) ([]byte, error) {
	defer a.progress.during("")()
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		// One byte more lets the daemon see that there is too much.
		data, err = io.ReadAll(io.LimitReader(a.in, client.MaxArguments+1))
		done <- err
	}()
	select {
	case err := <-done:
		return bytes.TrimPrefix(data, []byte("\ufeff")), err // Editors on Windows add one.
	case <-ctx.Done():
		return nil, errors.New("interrupted, and nothing was sent")
	}
}

// showResult prints a call's outcome, and how its long action ended if it has.
func (a *app) showResult(result client.Result, task *client.Task) error {
	err := a.show(struct {
		client.Result
		Task *client.Task `json:"task,omitempty"`
	}{result, task}, func(t *table) {
		if task != nil {
			describeTask(t, *task)
			return
		}
		remarks := words(", ", string(result.Code), when(result.Repeated, "repeated"), when(result.Running, "running as "+result.ID), when(result.Open, "open"))
		t.row(string(result.Outcome) + when(remarks != "", " ("+remarks+")") + when(result.Detail != "", ": "+result.Detail))
		if result.Output != nil {
			t.row(compact(result.Output))
		}
		if result.Code == "grant" && a.as == "" {
			a.note("To act as a client or a person, add --as NAME. `thingward explain` shows who may do what.")
		}
	})
	switch {
	case result.Outcome == client.Refused:
		return exitRefused
	case result.Outcome == client.Failed:
		return exitFailed
	case result.Outcome == client.Unknown:
		return exitUnknown
	case task != nil:
		return taskExit(*task, err)
	}
	return nil // The call ran, so failing to print must not read as failing to run.
}

func (a *app) dryRun(ctx context.Context, c *client.Client, call client.Call) error {
	decision, err := c.DryRun(ctx, call)
	if problem, ok := errors.AsType[*client.Problem](err); ok {
		return a.showResult(problem.Result, nil)
	} else if err != nil {
		return err
	}
	err = a.show(decision, func(t *table) {
		for _, check := range decision.Checks {
			t.row(map[bool]string{true: "pass", false: "FAIL"}[check.Passed], check.Name, check.Detail)
		}
		if decision.Allowed {
			t.row("would be allowed" + when(decision.Args != nil, ", sending "+compact(decision.Args)))
		} else {
			t.row(fmt.Sprintf("would be refused (%s): %s", decision.Code, decision.Detail))
		}
	})
	return failIf(!decision.Allowed, exitRefused, err)
}

// seeThrough waits for a long action to end, and cancels it if interrupted.
func (a *app) seeThrough(ctx context.Context, c *client.Client, target string, result client.Result) error {
	task, err := c.AwaitTask(ctx, target, result.ID, a.noteProgress())
	if err != nil && ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelPatience)
		defer cancel()
		if task, err = c.CancelTask(ctx, target, result.ID); err == nil && task.State == client.Running {
			task, err = c.AwaitTask(ctx, target, result.ID, func(client.Task) {})
		}
	}
	if err != nil {
		task = client.Task{ID: result.ID, Target: target, State: client.Lost, Detail: err.Error()}
	}
	result.Running, result.Open = false, false
	return a.showResult(result, &task)
}

func (a *app) noteProgress() func(client.Task) {
	last := compact(nil)
	return func(task client.Task) {
		if progress := compact(task.Progress); progress != last {
			last = progress
			a.note("progress: %s", progress)
		}
	}
}

func describeTask(t *table, task client.Task) {
	t.row(string(task.State) + when(task.Detail != "", ": "+task.Detail))
	if task.Output != nil {
		t.row(compact(task.Output))
	} else if task.State == client.Running && task.Progress != nil {
		t.row(compact(task.Progress))
	}
}

func taskExit(task client.Task, err error) error {
	switch task.State {
	case client.Completed:
		return err
	case client.Lost, client.Running:
		return exitUnknown
	}
	return exitFailed
}

func (a *app) taskCommand() *cobra.Command {
	var cancel, wait bool
	command := a.clientCommand("task TARGET [ID]", "Show, await or cancel a long action", func(ctx context.Context, c *client.Client, args []string) error {
		query, id := c.Task, strings.TrimSpace(args[1])
		if id == "" {
			id = api.Latest
		}
		if cancel {
			query = c.CancelTask
		}
		task, err := query(ctx, args[0], id)
		if err == nil && wait && task.State == client.Running {
			task, err = c.AwaitTask(ctx, args[0], task.ID, a.noteProgress())
		}
		if err != nil {
			return err
		}
		err = a.show(task, func(t *table) { describeTask(t, task) })
		if cancel {
			return failIf(task.State == client.Running || task.State == client.Lost, exitUnknown, err)
		} else if wait {
			return taskExit(task, err)
		}
		return err
	})
	command.Long = "Show, await or cancel a long action. With no ID it is the caller's latest on TARGET."
	command.Flags().BoolVar(&cancel, "cancel", false, "cancel it")
	command.Flags().BoolVar(&wait, "wait", false, "wait until it ends, and exit as call does")
	return command
}
