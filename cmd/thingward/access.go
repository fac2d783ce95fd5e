package main

import (
	"context"

	"github.com/spf13/cobra"

	"thingward/daemon/auth"
	"thingward/daemon/client"
)

func (a *app) tokenCommand() *cobra.Command {
	var list, revoke bool
	command := a.clientCommand("token [NAME]", "Issue, list or revoke tokens", func(ctx context.Context, c *client.Client, args []string) (err error) {
		var tokens []auth.Token
		switch name := args[0]; {
		case list != (name == ""):
			return usageError("give a client's or a person's name, or --list alone")
		case list:
			tokens, err = c.Tokens(ctx)
		case revoke:
			tokens, err = c.RevokeTokens(ctx, name)
		default:
			return a.issueToken(ctx, c, name)
		}
		if err != nil {
			return err
		}
		return a.show(tokens, func(t *table) {
			t.row(when(revoke, "REVOKED")+when(list, "ID"), "CALLER", "ROLE", "ISSUED")
			for _, token := range tokens {
				t.row(token.ID, token.Caller, token.Role, clock(token.Created))
			}
		})
	})
	command.Long = `Issue a token for a client or a person. It works at once, and is shown only this
once: the daemon keeps its hash.`
	command.Flags().BoolVar(&list, "list", false, "list the issued tokens")
	command.Flags().BoolVar(&revoke, "revoke", false, "revoke all of NAME's issued tokens, or the one whose id is NAME")
	command.MarkFlagsMutuallyExclusive("list", "revoke")
	return command
}

func (a *app) issueToken(ctx context.Context, c *client.Client, name string) error {
	token, err := c.IssueToken(ctx, name)
	if err != nil {
		return err
	}
	return a.show(token, func(t *table) {
		a.note("This token of %s is not shown again. `thingward token --revoke %s` ends it.", token.Caller, token.ID)
		t.row(token.Secret)
	})
}
