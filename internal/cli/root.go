// Package cli holds what all commands share: the root, the connection, signals and exit codes.
package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
)

// Section is a group of commands that the help lists under one title.
type Section struct {
	Title    string
	Commands func(*Factory) []*cobra.Command
}

// Run executes the process's command line. An empty version stands for the one that the Go tool recorded.
func Run(version string, sections ...Section) ExitCode {
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	console := newConsole(streams)
	return executeRoot(cancelOnSignal(console.Abort), newRootCommand(streams, console, version, sections), console,
		relayStderr(console.Stderr()))
}

func executeRoot(ctx context.Context, root *cobra.Command, console *printers.Console, flushRelay func()) ExitCode {
	defer context.AfterFunc(ctx, func() { console.StopWaiting(context.Cause(ctx)) })()
	root.PersistentPreRun = func(command *cobra.Command, _ []string) { stopWaitingAtDeadline(command, console) }
	command, err := root.ExecuteContextC(ctx)
	flushRelay()
	if err == nil {
		err = console.Flush()
	}
	code := reportExit(ctx, console.Stderr(), command, err)
	_ = console.Flush() // the command's own error says more
	return code
}

// NewRootCommand returns "kubectl ops" with all of its subcommands, for reading their help.
func NewRootCommand(streams genericiooptions.IOStreams, version string, sections ...Section) *cobra.Command {
	return newRootCommand(streams, newConsole(streams), version, sections)
}

func newRootCommand(
	streams genericiooptions.IOStreams, console *printers.Console, version string, sections []Section,
) *cobra.Command {
	root := AsGroup(&cobra.Command{
		Use:   "kubectl-ops",
		Short: "Drain nodes and manage tokens",
		Long: templates.LongDesc(`
			Drain nodes and manage tokens, by hand or from a pipeline.

			Exit codes: 0 done, 1 failed, 2 wrong usage, 3 refused with nothing changed,
			4 deadline passed, 5 roll stopped with nodes left, 130 or 143 interrupted.`),
		Example: templates.Examples(`
			# See what a drain would do, then do it
			kubectl ops plan worker-1 --ignore-daemonsets
			kubectl ops drain worker-1 --ignore-daemonsets

			# List every token in the cluster
			kubectl ops tokens list -A`),
		Version:       versionOrBuildInfo(version),
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl ops"},
		SilenceErrors: true,
		SilenceUsage:  true,
	})
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return exitError{ExitUsage, err} })
	root.SetVersionTemplate("kubectl ops {{.Version}}\n")
	root.Flags().Bool("version", false, "Print the plugin's version")
	root.CompletionOptions.DisableDefaultCmd = true

	factory := newFactory(root.PersistentFlags(), streams, console)
	addVerbosityFlag(root.PersistentFlags())
	factory.completeFlags(root)
	for _, section := range sections {
		addSection(root, section.Title, section.Commands(factory)...)
	}
	addSection(root, "Other", optionsCommand(), versionCommand(factory, root.Version))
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

// AsGroup makes a command that only holds others. Left to cobra, a mistyped subcommand
// would print help and exit 0.
func AsGroup(command *cobra.Command) *cobra.Command {
	command.SuggestionsMinimumDistance = 2
	command.Args, command.ValidArgsFunction = cobra.ArbitraryArgs, cobra.NoFileCompletions
	// The flags belong to the subcommand that was meant; the typo is the error to report.
	command.FParseErrWhitelist.UnknownFlags = true
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			command.SetOut(command.ErrOrStderr())
			_ = command.Help()
			return UsageErrorf("a command is required")
		}
		return unknownCommand(command, args[0])
	}
	return command
}

func unknownCommand(group *cobra.Command, typed string) error {
	if similar := group.SuggestionsFor(typed); len(similar) > 0 {
		return UsageErrorf("unknown command %q; did you mean %s?", typed, strings.Join(similar, " or "))
	}
	return UsageErrorf("unknown command %q", typed)
}

// UsageArgs makes a failed check of the arguments a usage error.
func UsageArgs(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if err := check(command, args); err != nil {
			return exitError{ExitUsage, err}
		}
		return nil
	}
}
