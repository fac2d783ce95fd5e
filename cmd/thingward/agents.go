package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"thingward/daemon/client"
)

func (a *app) askCommand() *cobra.Command {
	return a.workCommand(client.Ask, "ask AGENT PROMPT", "Ask an agent a question; it can read, and cannot act")
}

func (a *app) doCommand() *cobra.Command {
	command := a.workCommand(client.Do, "do AGENT TASK", "Give an agent a task")
	command.Long = `Give an agent a task. Its answer is printed, and then a line for each call, which
comes from the kernel and not from the model. Questions for you are put here.

The exit code is 0 if the run completed, even if calls were refused, and 1 if not.`
	return command
}

func (a *app) workCommand(mode, usage, summary string) *cobra.Command {
	return a.clientCommand(usage, summary, func(ctx context.Context, c *client.Client, args []string) error {
		_, err := a.newSitting(ctx, c).work(ctx, client.Work(args[0], mode, args[1], ""), 0)
		return err
	})
}

// granted reports whether c's caller may make a call at all.
func granted(ctx context.Context, c *client.Client, call client.Call) bool {
	decision, err := c.DryRun(ctx, call)
	return err == nil && decision.Code != "grant"
}

// standIn has the daemon's owner, who has named nobody, act as one who may make a call.
func (s *sitting) standIn(ctx context.Context, call client.Call) {
	if owner := as(s.client, client.Terminal); s.client.As == "" && !granted(ctx, s.client, call) && granted(ctx, owner, call) {
		s.client = owner
	}
}

// work makes a call to an agent and sees its run through. seen is how many of the
// run's entries are from before.
func (s *sitting) work(ctx context.Context, call client.Call, seen int) (client.Run, error) {
	a := s.app
	s.standIn(ctx, call)
	result := s.client.Call(ctx, call)
	id := client.RunOf(result)
	if id == "" {
		if result.Code == "grant" {
			a.note("Is there such an agent, and does it have that mode? `thingward explain` shows who may use which.")
		}
		return client.Run{}, &client.Problem{Result: result}
	}
	view := a.newRunView(seen)
	run, err := s.follow(ctx, id, view)
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), cancelPatience)
		defer cancel()
		if _, err = s.client.CancelRun(ctx, id); err == nil {
			run, err = s.client.Journal(ctx, id, true, view.again())
		}
	}
	if err != nil {
		return run, err
	}
	task, err := s.client.AwaitTask(ctx, call.Target, result.ID, func(client.Task) {})
	if a.json {
		err = errors.Join(err, a.say("%s", compact(task.Output)))
	} else {
		err = view.finish(run)
	}
	return run, failIf(run.State != client.RunCompleted, exitError, err)
}

func as(c *client.Client, caller string) *client.Client {
	other := *c
	other.As = caller
	return &other
}

// follow shows a run as it goes, and puts the questions that its calls raise.
func (s *sitting) follow(ctx context.Context, id string, view *runView) (run client.Run, err error) {
	defer s.app.progress.during("Run " + id)()
	entries := make(chan client.RunEntry)
	go func() {
		defer close(entries)
		deliver := func(e client.RunEntry) error { entries <- e; return nil }
		if view.latest {
			run, err = s.client.FollowLatest(ctx, id, deliver)
		} else {
			run, err = s.client.Journal(ctx, id, true, deliver)
		}
	}()
	tick := time.NewTicker(followEvery)
	defer tick.Stop()
	for {
		select {
		case e, more := <-entries:
			if !more {
				s.expect(ctx, nil)
				return run, err
			}
			if news := view.add(e); news && e.Kind == client.RunWaiting {
				s.expect(ctx, e.Question)
			} else if news && e.Kind == client.RunActed {
				s.expect(ctx, nil)
			}
		case <-tick.C:
			s.lookForQuestion(ctx)
		case line, more := <-s.answers():
			s.answer(ctx, line, more)
		}
	}
}

func (a *app) chatCommand() *cobra.Command {
	command := a.clientCommand("chat", "Talk to agents, and answer their questions", func(ctx context.Context, c *client.Client, _ []string) error {
		s := a.newSitting(ctx, c)
		s.everyQuestion = true
		return s.chat(ctx)
	})
	command.Long = `Talk to agents as a person. "@keeper lock up" gives keeper a task, or asks it if it
cannot act. After a run pauses, your next line resumes it. Questions for you are put
here, whoever raised them. With no daemon running, the rules run while this does.

"/action to:Id key:value" calls an action yourself, and /help lists those that you may.`
	command.PreRunE = func(*cobra.Command, []string) error {
		if a.resident = true; a.as == "" && a.client("").Token == "" {
			return usageError("say who you are: --as PERSON")
		}
		return nil
	}
	return command
}

func (s *sitting) chat(ctx context.Context) error {
	if _, err := s.client.Questions(ctx); err != nil { // Only a person has them.
		return err
	}
	heard, leave, err := s.join(ctx)
	if err != nil {
		return err
	}
	defer leave()
	defer s.app.progress.during("")()
	tick := time.NewTicker(followEvery)
	defer tick.Stop()
	var paused client.Run
	for s.prompt(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
			s.lookForQuestion(ctx)
		case said := <-heard:
			s.app.note("%s", said)
		case line, more := <-s.lines():
			switch {
			case !more:
				return nil
			case s.shown != nil:
				s.answer(ctx, line, true)
			case strings.HasPrefix(strings.TrimSpace(line.text), "/"):
				s.slash(ctx, strings.TrimSpace(line.text), heard)
			case strings.TrimSpace(line.text) != "":
				paused = s.address(ctx, strings.TrimSpace(line.text), paused)
			}
			s.prompt()
		}
	}
}

// address serves one line of a chat, and returns the run that the next would resume.
func (s *sitting) address(ctx context.Context, text string, paused client.Run) client.Run {
	var run client.Run
	var err error
	agent, task, _ := strings.Cut(text, " ")
	switch agent, named := strings.CutPrefix(agent, "@"); {
	case named && granted(ctx, s.client, client.Work(agent, client.Do, task, "")):
		run, err = s.work(ctx, client.Work(agent, client.Do, task, ""), 0)
	case named:
		run, err = s.work(ctx, client.Work(agent, client.Ask, task, ""), 0)
	case paused.ID != "":
		run, err = s.resume(ctx, paused, text)
	default:
		s.app.note("Begin with the agent's name, as in: @keeper lock the door. /help lists what you may call.")
	}
	if _, told := errors.AsType[exit](err); err != nil && !told {
		s.app.complain(err)
	}
	if run.State != client.RunPaused {
		return client.Run{}
	}
	s.app.note("Your next line resumes it, unless it begins with @ or /.")
	return run
}
