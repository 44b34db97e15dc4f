package main

import (
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
)

// app is what every command gets from the process around it.
type app struct {
	genericiooptions.IOStreams
	*connection
	console *printers.Console
}

func newRootCommand(streams genericiooptions.IOStreams) *cobra.Command {
	root := asGroup(&cobra.Command{
		Use:   "kubectl-ops",
		Short: "Drain nodes and manage tokens",
		Long: templates.LongDesc(`
			Drain nodes and manage tokens, by hand or from a pipeline.

			Exit codes: 0 done, 1 failed, 2 wrong usage, 3 refused with nothing changed,
			4 deadline passed, 130 or 143 interrupted.`),
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl ops"},
		SilenceErrors: true,
		SilenceUsage:  true,
	})
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return exitError{exitUsage, err} })
	root.CompletionOptions.DisableDefaultCmd = true

	console := printers.NewConsole(streams.ErrOut, terminalWidth(streams.ErrOut))
	a := &app{IOStreams: streams, connection: newConnection(root.PersistentFlags(), console.Above(streams.ErrOut)), console: console}
	addVerbosityFlag(root.PersistentFlags())
	root.AddCommand(a.commands()...)
	return root
}

func (a *app) commands() []*cobra.Command {
	return append([]*cobra.Command{a.drainCommand(), a.planCommand(), a.uncordonCommand()}, a.tokenCommands()...)
}

// asGroup makes a command that only holds others. Left to cobra, a mistyped subcommand
// would print help and exit 0.
func asGroup(command *cobra.Command) *cobra.Command {
	command.SuggestionsMinimumDistance = 2
	command.Args = cobra.ArbitraryArgs
	// The flags belong to the subcommand that was meant; the typo is the error to report.
	command.FParseErrWhitelist.UnknownFlags = true
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			command.SetOut(command.ErrOrStderr())
			_ = command.Help()
			return usageErrorf("a command is required")
		}
		if similar := command.SuggestionsFor(args[0]); len(similar) > 0 {
			return usageErrorf("unknown command %q; did you mean %s?", args[0], strings.Join(similar, " or "))
		}
		return usageErrorf("unknown command %q", args[0])
	}
	return command
}

// usageArgs makes a failed check of the arguments a usage error.
func usageArgs(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if err := check(command, args); err != nil {
			return exitError{exitUsage, err}
		}
		return nil
	}
}
