package main

import (
	"context"
	"runtime"

	"github.com/spf13/cobra"

	"thingward/daemon/client"
)

func (a *app) mcpCommand() *cobra.Command {
	command := a.clientCommand("mcp CLIENT", "Serve MCP on standard input and output, as one client", func(ctx context.Context, c *client.Client, args []string) error {
		if c.As != "" || args[0] == "" {
			return usageError("name the client as the argument, without --as")
		}
		c.As = args[0]
		// Each direction waits in a system call, and keeps a processor of Go's meanwhile. With
		// none to spare, the scheduler would wake threads to take them back for every message.
		runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 2)
		return c.MCP(ctx, a.in, a.out)
	})
	command.Long = `Serve MCP on standard input and output, as one client. The daemon's owner may name
any client. Anyone else must be that client's "user", or have its token in
` + tokenVariable + `, and needs no access to the configuration or the state.`
	_ = command.Flags().MarkHidden("as")
	return command
}
