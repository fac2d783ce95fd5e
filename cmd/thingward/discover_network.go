package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"thingward/daemon"
)

// describeCommand makes a command that prints a starter TD for an address.
func (a *app) describeCommand(name, summary string, describe func(ctx context.Context, address string) ([]byte, error)) *cobra.Command {
	return &cobra.Command{
		Use: name + " ADDRESS", Short: summary,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError("usage: " + command.CommandPath() + " ADDRESS")
			}
			a.running = true
			td, err := describe(command.Context(), args[0])
			if err == nil {
				_, err = a.out.Write(td)
			}
			return err
		},
	}
}

func (a *app) discoverCoAPCommand() *cobra.Command {
	const patience = 10 * time.Second
	command := a.describeCommand("coap", "Describe a CoAP device from its /.well-known/core", func(ctx context.Context, address string) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return daemon.DescribeCoAP(ctx, address)
	})
	command.Long = `Print a starter Thing Description with a read-only property for each resource in a
device's /.well-known/core. ADDRESS is a host, host:port or a coap URL. Nothing else
is read, and nothing is written.`
	command.Example = "  thingward discover coap soil.local > things/soil.td.json"
	return command
}

func (a *app) discoverMQTTCommand() *cobra.Command {
	var access daemon.Access
	var listenFor float64
	command := a.describeCommand("mqtt", "Listen to a broker, and describe the topics heard", func(ctx context.Context, address string) ([]byte, error) {
		const day = 86400
		if !(listenFor > 0 && listenFor <= day) {
			return nil, usageError("--for takes a positive number of seconds, up to a day")
		}
		a.note("Listening for %s. Make the devices report now.", seconds(listenFor))
		return daemon.DescribeMQTT(ctx, address, access, time.Duration(listenFor*float64(time.Second)))
	})
	command.Long = `Listen to a broker, and print a starter Thing Description with a read-only property
and an event for each topic heard. ADDRESS is host[:port] or an mqtt(s) URL, and its
path narrows the topics to those below it. Nothing is published.`
	command.Example = "  thingward discover mqtt broker.local/zigbee2mqtt --for 60 > things/zigbee.td.json"
	flags := command.Flags()
	flags.Float64Var(&listenFor, "for", 10, "listen for this many `seconds`")
	flags.StringVar(&access.Credentials.User, "user", "", "log in with this `name`")
	flags.StringVar((*string)(&access.Credentials.Password), "password-env", "", "take the password from this environment `variable`")
	flags.StringVar(&access.TLS.CA, "ca", "", "trust the authorities in this PEM `file`")
	flags.StringVar(&access.TLS.Cert, "cert", "", "present the certificate in this PEM `file`")
	flags.StringVar(&access.TLS.Key, "key", "", "take the certificate's key from this PEM `file`")
	return command
}
