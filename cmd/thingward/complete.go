package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"thingward/daemon"
)

// complete offers, for each of a command's arguments, the names that fit it.
func (a *app) complete(arguments []string) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		var names []string
		if given := len(a.takeConfig(args)); given < len(arguments) {
			names = a.names(command.Context(), strings.Trim(arguments[given], "[]"))
		}
		names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) })
		if len(names) == 0 && len(args) == 0 {
			return []string{"json", "jsonc"}, cobra.ShellCompDirectiveFilterFileExt
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// names lists what an argument, named as in the usage line, could be.
func (a *app) names(ctx context.Context, argument string) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, time.Second) // A remote TD must not hang the shell.
	defer cancel()
	loaded, problems := daemon.Check(ctx, a.options())
	if problems != nil {
		return nil
	}
	callers := loaded.Policy.Callers()
	if argument == "CLIENT" || argument == "NAME" || argument == "SUBJECT" {
		names = slices.Clone(callers)
	}
	reads, calls := argument == "PROPERTY" || argument == "SOURCE", argument == "TARGET" || argument == "SUBJECT"
	for i := 0; i < len(callers) && (reads || calls); i++ {
		for _, view := range loaded.Policy.View(callers[i]) {
			for _, access := range slices.Concat(view.Properties, view.Events, view.Actions) {
				if reads && (access.Read || access.Watch) {
					names = append(names, access.Target())
				} else if calls && access.Call != "" {
					names = append(names, access.Call)
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
