package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"thingward/daemon"
	"thingward/daemon/client"
)

const (
	// followEvery is how often `approve follow` looks for new questions.
	followEvery = 250 * time.Millisecond
	// A question is shown by the start of its id, and no shorter start is taken.
	shortID = 6
)

func (a *app) approveCommand() *cobra.Command {
	command := a.clientCommand("approve [list|follow|yes|no] [ID]", "List and answer the questions that wait for you", func(ctx context.Context, c *client.Client, args []string) error {
		switch verb, id := args[0], args[1]; {
		case (verb == "" || verb == "list") && id == "":
			return a.listQuestions(ctx, c)
		case verb == "follow" && id == "":
			return a.followQuestions(ctx, c)
		case (verb == "yes" || verb == "no") && id != "":
			return a.answer(ctx, c, id, verb == "yes")
		}
		return usageError("say list, follow, yes ID or no ID")
	})
	command.Long = `List and answer the questions that wait for you. An answer names its question by
ID, so that it cannot land on one that you have not seen. follow shows questions as
they come, and takes "yes ID" and "no ID" on standard input.`
	return command
}

// describeQuestion keeps the owner's words and the caller's on separate lines.
func describeQuestion(t *table, q client.Question) {
	t.row(q.ID[:shortID], q.Text+when(q.At != "", " (answer at the station "+q.At+")"))
	t.row("", client.DescribeCall(q))
}

func (a *app) listQuestions(ctx context.Context, c *client.Client) error {
	questions, err := c.Questions(ctx)
	if err != nil {
		return err
	}
	if len(questions) == 0 && !a.json {
		a.note("No question waits for you.%s", othersWaiting(ctx, c))
	}
	return a.show(questions, func(t *table) {
		for _, q := range questions {
			describeQuestion(t, q)
		}
	})
}

// othersWaiting helps the daemon's owner, who has forgotten --as.
func othersWaiting(ctx context.Context, c *client.Client) string {
	if c.As != "" {
		return ""
	}
	status, err := client.ReadAs[daemon.Status](ctx, c, statusTarget)
	if err != nil || len(status.Approvals.Waiting) == 0 {
		return ""
	}
	return " Some wait for " + strings.Join(slices.Sorted(maps.Keys(status.Approvals.Waiting)), " and ") + "; see --as."
}

func answerCall(id string, yes bool) client.Call {
	return client.Call{Target: "thingward__answer", Args: []byte(compact(map[string]any{"id": id, "yes": yes}))}
}

func (a *app) answer(ctx context.Context, c *client.Client, id string, yes bool) error {
	questions, err := c.Questions(ctx)
	if err != nil {
		return err
	}
	questions = slices.DeleteFunc(questions, func(q client.Question) bool { return len(id) < shortID || !strings.HasPrefix(q.ID, id) })
	if len(questions) != 1 {
		return fmt.Errorf("%s of your questions has the id %q; `thingward approve` lists them", when(len(questions) == 0, "none")+when(len(questions) > 1, "more than one"), id)
	}
	q := questions[0]
	result := c.Call(ctx, answerCall(q.ID, yes))
	if !result.Outcome.Done() {
		return &client.Problem{Result: result}
	}
	return a.show(result, func(t *table) { t.row(when(yes, "yes")+when(!yes, "no")+" to", client.DescribeCall(q)) })
}

func (a *app) followQuestions(ctx context.Context, c *client.Client) error {
	defer a.progress.during("")()
	typed := a.typedLines(ctx)
	if !a.json {
		a.note(`Waiting for questions. Type "yes ID" or "no ID".`)
	}
	for shown := map[string]bool{}; ; {
		questions, err := c.Questions(ctx)
		if err == nil {
			shown, err = a.showNews(questions, shown)
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(followEvery):
		case line, more := <-typed:
			if said := strings.Fields(strings.ToLower(line.text)); !more {
				typed = nil
			} else if len(said) != 2 || said[0] != "yes" && said[0] != "no" {
				a.note(`Type "yes ID" or "no ID".`)
			} else if err := a.answer(ctx, c, said[1], said[0] == "yes"); err != nil {
				a.complain(err)
			}
		}
	}
}

// showNews prints the questions that have come and gone, and returns the ids of those
// that are open.
func (a *app) showNews(questions []client.Question, shown map[string]bool) (map[string]bool, error) {
	open := map[string]bool{}
	for _, q := range questions {
		if open[q.ID] = true; !shown[q.ID] {
			if err := a.show(q, func(t *table) { describeQuestion(t, q) }); err != nil {
				return nil, err
			}
		}
	}
	for id := range shown {
		if !open[id] && !a.json {
			a.note("%s is closed.", id[:shortID])
		}
	}
	return open, nil
}

func describeApprovals(t *table, status *daemon.Status) {
	s := status.Approvals
	for _, person := range slices.Sorted(maps.Keys(s.Waiting)) {
		t.row("questions", fmt.Sprintf("%d for %s", s.Waiting[person], person))
	}
	for _, button := range s.StopButtons {
		t.row("stop button", words(": ", button.Name+" is "+button.State, button.Problem))
	}
	for _, station := range s.Stations {
		doing := when(station.Asking == "", " is idle") + when(station.Asking != "", " asks about "+station.Asking)
		t.row("station", words("; ", append([]string{station.Name + doing}, station.Problems...)...))
	}
}
