package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"thingward/agents"
	"thingward/agents/model"
	"thingward/wot"
)

const (
	// modelPatience lets a local server load its model.
	modelPatience = 20 * time.Second
	fewTokens     = 16
)

// checkModels puts one tiny question, with no tools, to each model and each fallback.
// Nothing less shows that the key and the model's name are right.
func checkModels(ctx context.Context, spec agents.Spec) []Finding {
	ctx, cancel := context.WithTimeout(ctx, modelPatience)
	defer cancel()
	var checks []func() []Finding
	users := map[string][]string{}
	add := func(agent, name string, options map[string]any) {
		key := fmt.Sprint(name, options)
		if users[key] = append(users[key], agent); len(users[key]) > 1 {
			return
		}
		checks = append(checks, func() []Finding {
			answerer, err := greet(ctx, model.Spec{Name: name, Options: options, Config: spec.Models})
			who := strings.Join(users[key], ", ")
			switch {
			case errors.Is(err, context.DeadlineExceeded):
				return []Finding{{Warning, "model", fmt.Sprintf("%s: %s gave no answer in %v", who, cmp.Or(name, "the default model"), modelPatience), "if it is still loading, run this again"}}
			case err != nil:
				return []Finding{{Problem, "model", who + ": " + err.Error(), `start its server, or correct "model" and "options"; the service gets a key by LoadCredential`}}
			}
			return []Finding{fine("model", "%s: %s answers", who, answerer)}
		})
	}
	for _, file := range spec.Files {
		if file.Model != "" || file.Workflow == "" && file.Team == nil && file.Program == "" { // A workflow may need none.
			add(file.Name, file.Model, file.Options)
		}
		if file.Fallback != "" {
			add(file.Name, file.Fallback, nil)
		}
	}
	return together(checks...)
}

// greet returns the name of the model that answered.
func greet(ctx context.Context, spec model.Spec) (string, error) {
	spec.Secret = func(name string) (string, error) { return wot.Secret(name).Reveal() }
	// Loading has checked a scripted model's file, whose replies expect their own prompts.
	spec.ReadFile = func(string) ([]byte, error) { return []byte(`[{"text": "ok"}]`), nil }
	asked, err := model.New(spec)
	if err != nil {
		return "", err
	}
	if decider, decides := asked.(model.Decider); decides {
		_, _, err := decider.Decide(ctx, model.Situation{State: json.RawMessage(`{"ok": true}`)}, []model.Question{{Type: model.Predicate, Name: "ok", Instructions: "Is it ok?"}})
		return spec.Name, cmp.Or(ctx.Err(), err)
	}
	reply, err := asked.Complete(ctx, &model.Request{Messages: []model.Message{{Role: model.User, Text: "Say ok."}}, MaxTokens: fewTokens})
	return reply.Model, cmp.Or(ctx.Err(), err)
}
