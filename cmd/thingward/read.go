package main

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"thingward/daemon/api"
	"thingward/daemon/client"
)

// quality says what is wrong with a reading, or "".
func quality(reading client.Reading) string {
	return words(": ", words(", ", when(!reading.Live, "not live"), when(!reading.Valid, "not valid")), reading.Problem)
}

// An excerpt is where a value lies in its document, so that a camera frame is not copied.
type excerpt struct{ start, end int64 }

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (e *excerpt) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	value, err := decoder.ReadValue()
	e.start, e.end = decoder.InputOffset()-int64(len(value)), decoder.InputOffset()
	return err
}

func (a *app) readCommand() *cobra.Command {
	command := a.clientCommand("read PROPERTY [JSON]", "Read a property", func(ctx context.Context, c *client.Client, args []string) error {
		done := a.progress.during("Waiting for the device to report")
		document, err := c.ReadDocument(ctx, args[0], []byte(args[1]))
		if done(); err != nil {
			if problem, ok := errors.AsType[*client.Problem](err); ok && problem.Code == "grant" {
				a.hintAtTarget(ctx, c, args[0])
			}
			return err
		}
		var reading struct {
			client.Reading
			Value excerpt `json:"value"`
		}
		if err := json.Unmarshal(document, &reading); err != nil {
			return err
		}
		if a.json {
			err = a.sayJSON(document)
		} else {
			err = a.sayJSON(document[reading.Value.start:reading.Value.end])
			a.note("%s", words(", ", seconds(reading.Age)+" old", quality(reading.Reading)))
		}
		return failIf(!reading.Valid, exitError, err)
	})
	command.Long = `Read a property. The value goes to standard output, and its age and validity to
standard error. JSON is an object of URI variables.`
	return command
}

func (a *app) watchCommand() *cobra.Command {
	var count uint
	command := a.clientCommand("watch SOURCE", "Follow an event or a property", func(ctx context.Context, c *client.Client, args []string) error {
		seen := uint(0)
		return a.watch(ctx, c, args[0], func(reading client.Reading) error {
			err := a.show(reading, func(t *table) {
				t.row(time.Now().Format("15:04:05.000"), compact(reading.Value), quality(reading))
			})
			if seen++; err == nil && seen == count {
				return errEnough
			}
			return err
		})
	})
	command.Flags().UintVarP(&count, "count", "n", 0, "end after this `number` of readings")
	return command
}

var errEnough = errors.New("enough readings")

// watch follows a source until it is interrupted or deliver returns errEnough.
func (a *app) watch(ctx context.Context, c *client.Client, source string, deliver func(client.Reading) error) error {
	defer a.progress.during("")()
	err := c.Watch(ctx, source, func(reading client.Reading, dropped int) error {
		if dropped > 0 {
			a.note("%d readings came too fast, and were dropped.", dropped)
		}
		return deliver(reading)
	})
	if errors.Is(err, context.Canceled) || errors.Is(err, errEnough) {
		return nil
	}
	return err
}

type affordance struct {
	Title       string `json:"title"`
	Description string `json:"description"`
	ReadOnly    bool   `json:"readOnly"`
	WriteOnly   bool   `json:"writeOnly"`
	Observable  bool   `json:"observable"`
}

type description struct {
	ID         string                `json:"id"`
	Properties map[string]affordance `json:"properties"`
	Actions    map[string]affordance `json:"actions"`
	Events     map[string]affordance `json:"events"`
}

func (a *app) thingsCommand() *cobra.Command {
	command := a.clientCommand("things", "List what a caller may use", func(ctx context.Context, c *client.Client, _ []string) error {
		tds, err := c.Things(ctx)
		if err != nil {
			return err
		}
		things := make([]description, len(tds))
		for i := 0; i < len(tds) && !a.json; i++ {
			if err := json.Unmarshal(tds[i], &things[i]); err != nil {
				return err
			}
		}
		return a.show(tds, func(t *table) {
			t.row("NAME", "USE", "ABOUT")
			for _, thing := range things {
				describeThing(t, thing)
			}
		})
	})
	command.Long = "List what a caller may use. With --json it prints the Thing Descriptions."
	return command
}

func describeThing(t *table, thing description) {
	list := func(members map[string]affordance, use func(affordance) string) {
		for _, name := range slices.Sorted(maps.Keys(members)) {
			m := members[name]
			t.row(strings.TrimPrefix(thing.ID, api.IDPrefix)+"__"+name, use(m), brief(words(": ", m.Title, m.Description)))
		}
	}
	list(thing.Properties, func(m affordance) string {
		return words(", ", when(!m.WriteOnly, "read"), when(m.Observable, "watch"), when(!m.ReadOnly, "call"))
	})
	list(thing.Actions, func(affordance) string { return "call" })
	list(thing.Events, func(affordance) string { return "watch" })
}
