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
		Example: templates.Examples(`
			# See what a drain would do, then do it
			kubectl ops plan worker-1 --ignore-daemonsets
			kubectl ops drain worker-1 --ignore-daemonsets

			# List every token in the cluster
			kubectl ops tokens list -A`),
		Version:       version(),
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl ops"},
		SilenceErrors: true,
		SilenceUsage:  true,
	})
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return exitError{exitUsage, err} })
	root.SetVersionTemplate("kubectl ops {{.Version}}\n")
	root.Flags().Bool("version", false, "Print the plugin's version")
	root.CompletionOptions.DisableDefaultCmd = true

	console := printers.NewConsole(streams.ErrOut, terminalWidth(streams.ErrOut))
	a := &app{IOStreams: streams, connection: newConnection(root.PersistentFlags(), console.Above(streams.ErrOut)), console: console}
	addVerbosityFlag(root.PersistentFlags())
	a.completeFlags(root)
	addSection(root, "Nodes", a.nodeCommands()...)
	addSection(root, "Tokens", a.tokenCommands()...)
	addSection(root, "Other", optionsCommand(), a.versionCommand())
	root.SetHelpFunc(printHelp)
	rejectUnknownTopics(root)
	return root
}

// addSection adds commands that the help lists under one title.
func addSection(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
	}
	root.AddCommand(commands...)
}

func (a *app) nodeCommands() []*cobra.Command {
	return []*cobra.Command{a.drainCommand(), a.planCommand(), a.uncordonCommand(), a.rollCommand()}
}

// asGroup makes a command that only holds others. Left to cobra, a mistyped subcommand
// would print help and exit 0.
func asGroup(command *cobra.Command) *cobra.Command {
	command.SuggestionsMinimumDistance = 2
	command.Args, command.ValidArgsFunction = cobra.ArbitraryArgs, cobra.NoFileCompletions
	// The flags belong to the subcommand that was meant; the typo is the error to report.
	command.FParseErrWhitelist.UnknownFlags = true
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			command.SetOut(command.ErrOrStderr())
			_ = command.Help()
			return usageErrorf("a command is required")
		}
		return unknownCommand(command, args[0])
	}
	return command
}

func unknownCommand(group *cobra.Command, typed string) error {
	if similar := group.SuggestionsFor(typed); len(similar) > 0 {
		return usageErrorf("unknown command %q; did you mean %s?", typed, strings.Join(similar, " or "))
	}
	return usageErrorf("unknown command %q", typed)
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
