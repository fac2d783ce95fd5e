package main

import (
	"context"
	"slices"
	"strings"

	"thingward/daemon"
	"thingward/daemon/api"
	"thingward/daemon/client"
)

// hintAtTarget follows a refusal for want of a grant with a name that the caller may have
// meant. The daemon does not say whether a name exists, so this goes by what the caller can see.
func (a *app) hintAtTarget(ctx context.Context, c *client.Client, typed string) {
	var things []description
	if tds, err := c.Things(ctx); err != nil || client.Convert(tds, &things) != nil {
		return
	}
	var known []string
	for _, thing := range things {
		for _, members := range []map[string]affordance{thing.Actions, thing.Properties, thing.Events} {
			for name := range members {
				known = append(known, strings.TrimPrefix(thing.ID, api.IDPrefix)+"__"+name)
			}
		}
	}
	slices.Sort(known)
	if i := slices.IndexFunc(known, func(name string) bool { return strings.HasSuffix(name, "__"+typed) }); i >= 0 {
		a.note("A name begins with its Thing's; did you mean %q?", known[i])
	} else if hint := daemon.Suggest(typed, slices.Values(known)); hint != "" && !slices.Contains(known, typed) {
		a.note("This caller has nothing of that name%s", hint)
	}
}
