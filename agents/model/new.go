package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

const defaultModel = "openai/gpt-4o-mini"

// provider is a service and the way to speak to it.
type provider struct {
	base string
	// baseVariables are the environment variables by which litellm moves base.
	baseVariables []string
	// keyVariables are tried in order, and only for base's own host.
	keyVariables []string
	// format is nil for decisions, which is no chat.
	format format
}

func providers() map[string]provider {
	local := provider{"http://localhost:11434", []string{"OLLAMA_API_BASE"}, nil, ollama{}}
	return map[string]provider{
		"openai":      {"https://api.openai.com/v1", []string{"OPENAI_BASE_URL", "OPENAI_API_BASE"}, []string{"OPENAI_API_KEY"}, openAI{}},
		"openrouter":  {"https://openrouter.ai/api/v1", []string{"OPENROUTER_API_BASE"}, []string{"OPENROUTER_API_KEY"}, openAI{}},
		"anthropic":   {"https://api.anthropic.com", []string{"ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"}, []string{"ANTHROPIC_API_KEY"}, anthropic{}},
		"gemini":      {"https://generativelanguage.googleapis.com/v1beta", []string{"GEMINI_API_BASE"}, []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"}, gemini{}},
		"decisions":   {"https://openrouter.ai/api/alpha/decisions", nil, []string{"OPENROUTER_API_KEY"}, nil},
		"ollama":      local,
		"ollama_chat": local,
	}
}

// New makes the model that spec names. It opens no connection and reads no
// key: a missing key is an error of Complete. It fails for an unknown provider
// or tier, or a bad option. Only a decisions/ model is a Decider.
func New(spec Spec) (Model, error) {
	name := cmp.Or(spec.Name, os.Getenv("THINGWARD_MODEL"), os.Getenv("THINGCTX_MODEL"), defaultModel)
	options, fallback := spec.Options, spec.Fallback
	var names []string
	var models chain
	for name != "" {
		if slices.Contains(names, name) {
			return nil, fmt.Errorf("the fallbacks go in a circle: %s, %s", strings.Join(names, ", "), name)
		}
		names = append(names, name)
		if entry, ok := spec.Config[name]; ok {
			name, options, fallback = entry.Model, overlay(entry.Options, options), cmp.Or(fallback, entry.Fallback)
		}
		model, err := newOne(name, options, spec)
		if err != nil {
			return nil, fmt.Errorf("model %q: %w", name, err)
		}
		if len(models) > 0 && decides(model) != decides(models[0]) {
			return nil, fmt.Errorf("model %q cannot be the fallback of %q: only one of them is a decisions/ model", name, names[0])
		}
		models = append(models, model)
		name, options, fallback = fallback, nil, ""
	}
	switch {
	case len(models) == 1:
		return models[0], nil
	case decides(models[0]):
		return deciderChain{models}, nil
	}
	return models, nil
}

func decides(model Model) bool {
	_, ok := model.(Decider)
	return ok
}

// overlay lays an agent's options over an entry's. An entry's key is for the
// entry's server, so it stays behind when the agent names a server or a key.
func overlay(entry, own map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, entry)
	if own["api_base"] != nil || own["base_url"] != nil {
		deleteAll(merged, "api_base", "base_url", "api_key", "api_key_env", "allow_http")
	}
	if own["api_key"] != nil || own["api_key_env"] != nil {
		deleteAll(merged, "api_key", "api_key_env")
	}
	maps.Copy(merged, own)
	return merged
}

func deleteAll(from map[string]any, names ...string) {
	for _, name := range names {
		delete(from, name)
	}
}

func newOne(name string, options map[string]any, spec Spec) (Model, error) {
	prefix, id, _ := strings.Cut(name, "/")
	known := providers()
	service, ok := known[prefix]
	switch {
	case name == "easy" || name == "medium" || name == "hard":
		return nil, errors.New(`the configuration's "models" does not say which model that is`)
	case id == "":
		return nil, errors.New(`write provider/model, such as ollama/qwen3, or a name from the configuration's "models"`)
	case prefix == "scripted":
		return newScripted(id, spec.ReadFile)
	case !ok:
		return nil, fmt.Errorf("unknown provider: use %s or scripted, or openai/ with api_base for a compatible server",
			strings.Join(slices.Sorted(maps.Keys(known)), ", "))
	}
	settings, err := newSettings(name, service, options)
	if err != nil {
		return nil, err
	}
	if f, ok := service.format.(anthropic); ok && settings.maxTokens == 0 {
		settings.maxTokens = f.usualMaxTokens(settings.extra)
	}
	server := &server{settings: settings, secret: spec.Secret}
	if service.format == nil {
		return decisions{server}, nil
	}
	return chat{server, service.format}, nil
}

// chain is a model and its fallbacks.
type chain []Model

// try asks each model in turn, until one answers or final says to give up.
func (c chain) try(ctx context.Context, ask func(Model) error, final func() bool) error {
	var failures error
	for _, model := range c {
		err := ask(model)
		switch {
		case err == nil:
			return nil
		case failures == nil:
			failures = err
		default:
			failures = fmt.Errorf("%w; then %w", failures, err)
		}
		if ctx.Err() != nil || final() {
			break
		}
	}
	return failures
}

func (c chain) Complete(ctx context.Context, request *Request) (Reply, error) {
	// Text that has been shown cannot be taken back, so no other may follow it.
	shown := false
	watched := *request
	if request.OnDelta != nil {
		watched.OnDelta = func(text string) {
			shown = true
			request.OnDelta(text)
		}
	}
	var reply Reply
	var usage Usage
	err := c.try(ctx, func(model Model) (err error) {
		reply, err = model.Complete(ctx, &watched)
		usage.Add(reply.Usage)
		return err
	}, func() bool { return shown })
	reply.Usage = usage
	return reply, err
}

// deciderChain is a chain of Deciders.
type deciderChain struct{ chain }

func (c deciderChain) Decide(ctx context.Context, situation Situation, questions []Question) (answers []Answer, usage Usage, err error) {
	err = c.try(ctx, func(model Model) (err error) {
		var used Usage
		answers, used, err = model.(Decider).Decide(ctx, situation, questions)
		usage.Add(used)
		return err
	}, func() bool { return false })
	return answers, usage, err
}
