package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"thingward/daemon/client"
)

// presetTicks is agentrylab's default for --max-iters.
const presetTicks = 8

// A showing says how a team's turns are printed.
type showing struct {
	stream bool
	// last is how many are printed at the end, without stream.
	last uint
}

func (a *app) runCommand() *cobra.Command {
	var thread client.Thread
	var show showing
	var ticks uint
	var resume, noResume, noStream, interactive bool
	var command *cobra.Command
	command = a.clientCommand("run [TEAM]", "Run a team, or an agentrylab preset", func(ctx context.Context, c *client.Client, args []string) error {
		if thread.Team = cmp.Or(args[0], a.team); thread.Team == "" {
			return usageError("name a team, or a preset that ends in .yaml")
		}
		if command.Flags().Changed("max-iters") || a.team != "" || interactive {
			thread.Ticks = new(int(ticks))
		}
		s := a.newSitting(ctx, c)
		s.standIn(ctx, thread.Call())
		if noResume || !resume {
			if err := resetThread(ctx, s.client, thread); err != nil {
				return err
			}
		}
		if show.stream = show.stream && !noStream; interactive {
			return s.converse(ctx, thread, show)
		}
		_, err := s.runThread(ctx, thread, show)
		return err
	})
	command.Long = `Run a team, and print each turn. With --thread-id it goes on from where that thread
stopped. Ctrl-C stops the team and its motion, and the thread can be resumed.

A first argument that ends in .yaml is an agentrylab preset, which needs no other
configuration. Its translation and its threads are kept in ./outputs.`
	flags := command.Flags()
	flags.StringVar(&thread.Name, "thread-id", "", "go on with the thread of this `name`, or begin it")
	flags.UintVar(&ticks, "max-iters", presetTicks, "run this many more `ticks`; without it, a team that is no preset runs to its own end")
	flags.StringVar(&thread.Text, "objective", "", "give a new thread this `task` in place of its objective; it is said to any other")
	flags.BoolVar(&show.stream, "stream", true, "print turns as they end")
	flags.BoolVar(&noStream, "no-stream", false, "print only the last turns, at the end")
	flags.UintVar(&show.last, "show-last", 10, "the `number` of turns that --no-stream prints")
	flags.BoolVar(&resume, "resume", true, "go on with the thread if it has begun")
	flags.BoolVar(&noResume, "no-resume", false, "reset the thread first")
	flags.BoolVar(&interactive, "interactive", false, "read a line to say before each tick")
	for _, usual := range []string{"no-json", "no-interactive"} { // agentrylab can name its defaults.
		flags.Bool(usual, false, "")
		flags.Lookup(usual).Hidden = true
	}
	addSpeakerFlag(command, &thread.Speaker)
	addParamsFlag(command)
	return command
}

func addSpeakerFlag(command *cobra.Command, speaker *string) {
	command.Flags().StringVar(speaker, "user-id", "", "the `name` under which the daemon's owner speaks to a thread")
}

func addParamsFlag(command *cobra.Command) {
	command.Flags().String("params", "", "a preset's user_inputs, as a `JSON` object")
}

func resetThread(ctx context.Context, c *client.Client, thread client.Thread) error {
	runs, err := c.Runs(ctx)
	for _, run := range runs {
		if run.Agent == thread.Team && isThread(run, thread.Name) && err == nil {
			_, err = c.ResetRun(ctx, run.ID)
		}
	}
	return err
}

func isThread(run client.Run, name string) bool {
	return run.Team != nil && !run.Team.Reset && name != "" && run.Team.Thread == name
}

// converse runs one tick for each line that is typed.
func (s *sitting) converse(ctx context.Context, thread client.Thread, show showing) error {
	defer s.app.progress.during("")()
	left := *thread.Ticks
	for thread.Ticks = new(1); left > 0; left-- {
		if thread.Text == "" {
			s.prompt()
			select {
			case <-ctx.Done():
				return nil
			case typed, more := <-s.lines():
				if !more {
					return nil
				}
				said := thread
				if said.Text = typed.text; strings.TrimSpace(said.Text) != "" {
					id, err := s.client.Say(ctx, said)
					if thread.Run = id; err != nil {
						return err
					}
				}
			}
		}
		run, err := s.runThread(ctx, thread, show)
		if thread.Run, thread.Text = run.ID, ""; err != nil || run.Team.Over != "" {
			return err
		}
	}
	return nil
}

// runThread starts or resumes a team's run and sees it through.
func (s *sitting) runThread(ctx context.Context, thread client.Thread, show showing) (client.Run, error) {
	a := s.app
	result := s.client.Call(ctx, thread.Call())
	id := client.RunOf(result)
	if id == "" {
		return client.Run{}, &client.Problem{Result: result}
	}
	var held []client.RunEntry
	var failure error
	view := a.newRunView(0)
	view.latest, view.streams = true, view.streams && show.stream && isTerminal(a.out)
	view.showTurn = func(e client.RunEntry) {
		if show.stream {
			failure = cmp.Or(failure, a.printTurn(e))
		} else if held = append(held, e); uint(len(held)) > show.last {
			held = held[1:]
		}
	}
	run, err := s.follow(ctx, id, view)
	if ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelPatience)
		defer cancel()
		if _, err = s.client.CancelRun(ctx, id); err == nil {
			run, err = s.client.FollowLatest(ctx, id, view.again())
		}
	}
	for _, e := range held {
		failure = cmp.Or(failure, a.printTurn(e))
	}
	if err = cmp.Or(err, failure); err != nil {
		return run, err
	} else if run.Team == nil {
		return run, fmt.Errorf("%s is no team; `thingward runs show` has its run", thread.Team)
	}
	a.noteState(run)
	a.note("%s", describeThread(run))
	return run, failIf(run.State != client.RunCompleted, exitError, nil)
}

func (a *app) printTurn(e client.RunEntry) (err error) {
	if a.json {
		return a.say("%s", compact(e.TranscriptLine()))
	}
	for _, text := range turnLines(e) {
		err = errors.Join(err, a.say("%s", text))
	}
	return err
}

// turnLines indents all but the first, so that a member's words pose as nothing else.
func turnLines(e client.RunEntry) []string {
	text := fmt.Sprintf("[%s] %s: %s", e.Turn.Role, e.Agent, describeTurn(e))
	return strings.Split(strings.NewReplacer("\r\n", "\n    ", "\n", "\n    ").Replace(text), "\n")
}

func describeTurn(e client.RunEntry) string {
	if e.Turn.Error != "" {
		return "failed: " + e.Turn.Error
	}
	return words(" ", e.Turn.Text, when(e.Turn.Next != "", "(next: "+e.Turn.Next+")"))
}

func describeThread(run client.Run) string {
	team := run.Team
	return words(" ", when(team.Thread != "", "thread="+team.Thread), "run="+run.ID, fmt.Sprint("iter=", team.Tick), "state="+string(run.State),
		when(team.Over != "", "over: "+team.Over))
}

// threadVerbs are the verbs of runs that only a team's run has.
var threadVerbs = []string{"status", "extend", "reset", "say", "export"}

// tending holds the flags of those verbs.
type tending struct {
	ticks      uint
	all, erase bool
	speaker    string
}

func teamRuns(ctx context.Context, c *client.Client) ([]client.Run, error) {
	runs, err := c.Runs(ctx)
	return slices.DeleteFunc(runs, func(r client.Run) bool { return r.Team == nil }), err
}

// resetThreads counts a thread's earlier runs as part of its transcript.
func (a *app) resetThreads(ctx context.Context, c *client.Client, id string, tend tending) error {
	if (id != "") == tend.all {
		return usageError("say reset ID, or reset --all")
	}
	runs, err := teamRuns(ctx, c)
	if err != nil {
		return err
	}
	chosen := func(r client.Run) bool { return r.Team.Thread != "" }
	if !tend.all {
		one, err := pickRun(slices.Clone(runs), id)
		if err != nil {
			return err
		}
		chosen = func(r client.Run) bool {
			return r.ID == one.ID || r.Team.Reset && r.Agent == one.Agent && r.Team.Thread == one.Team.Thread && r.Team.Thread != ""
		}
	}
	for _, run := range runs {
		if chosen(run) && !run.Team.Reset && err == nil {
			if run, err = c.ResetRun(ctx, run.ID); err == nil {
				err = a.showThread(run)
			}
		}
		if err == nil && chosen(run) && tend.erase {
			_, err = c.EraseRun(ctx, run.ID)
		}
	}
	return err
}

func (a *app) showThread(run client.Run) error {
	return a.show(run, func(t *table) {
		t.row(describeThread(run))
		listSeats(t, run.Team.Members, "  ")
	})
}

func (a *app) tendThread(ctx context.Context, c *client.Client, verb, id, text string, tend tending) error {
	if (verb == "say") != (text != "") || id == "" && verb != "status" && verb != "export" {
		return usageError("say status [ID], export [ID], extend ID, reset ID or say ID TEXT")
	}
	runs, err := teamRuns(ctx, c)
	if err != nil {
		return err
	}
	thread := client.Thread{Team: a.team, Name: id, Text: text, Speaker: tend.speaker}
	run, err := pickRun(runs, id)
	if err == nil {
		thread.Team, thread.Mode, thread.Name, thread.Run = run.Agent, run.Mode, "", run.ID
	} else if verb != "say" || a.team == "" { // Words may begin a preset's thread.
		return err
	}
	s := a.newSitting(ctx, c)
	switch verb {
	case "say":
		s.standIn(ctx, thread.Call())
		_, err = s.client.Say(ctx, thread)
	case "extend":
		thread.Ticks = new(int(tend.ticks))
		s.standIn(ctx, thread.Call())
		_, err = s.runThread(ctx, thread, showing{stream: true})
	case "export":
		_, err = c.Journal(ctx, run.ID, false, func(e client.RunEntry) error {
			if e.Kind != client.RunSpoke {
				return nil
			}
			return a.say("%s", compact(e.TranscriptLine()))
		})
	default:
		err = a.showThread(run)
	}
	return err
}

func listSeats(t *table, seats []client.Seat, indent string) {
	for _, seat := range seats {
		t.row(indent + seat.Name + " (" + seat.Role + when(seat.Active, ", active") + ")")
		listSeats(t, seat.Members, indent+"  ")
	}
}
