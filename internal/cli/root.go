// Package cli holds what all commands share: the root, the connection, signals and exit codes.
package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Section is a group of commands that the help lists under one title.
type Section struct {
	Title    string
	Commands func(*Factory) []*cobra.Command
}

// Run executes the process's command line. An empty version stands for the one that the Go tool recorded.
func Run(version string, sections ...Section) ExitCode {
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	if info, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(version, info.Main.Version)
	}
	root := NewRootCommand(streams, version, sections...)
	return root.execute(cancelOnSignal(root.Console.Abort), relayStderr(root.Console.ProgramOutput()))
}

func (b *Base) execute(ctx context.Context, flushRelay func()) ExitCode {
	defer context.AfterFunc(ctx, func() { b.Console.StopWaiting(context.Cause(ctx)) })()
	command, err := b.ExecuteContextC(ctx)
	flushRelay()
	if err == nil {
		err = b.Console.Flush()
	}
	code := reportExit(ctx, b.ErrOut, command, err)
	_ = b.Console.Flush() // the command's own error says more
	return code
}

// NewRootCommand returns "kubectl ops" with all of its subcommands, on these streams.
func NewRootCommand(streams genericiooptions.IOStreams, version string, sections ...Section) *Base {
	root := AsGroup(&cobra.Command{
		Use:   "kubectl-ops",
		Short: "Drain nodes and manage tokens",
		Long: `
			Drain nodes and manage tokens, by hand or from a pipeline.

			Exit codes: 0 done, 1 failed, 2 wrong usage, 3 refused with nothing changed,
			4 deadline passed, 5 roll stopped with nodes left, 130 or 143 interrupted.`,
		Example: `
			# See what a drain would do, then do it
			kubectl ops plan worker-1 --ignore-daemonsets
			kubectl ops drain worker-1 --ignore-daemonsets

			# List every token in the cluster
			kubectl ops tokens list -A`,
		Version:       version,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl ops"},
		SilenceErrors: true,
		SilenceUsage:  true,
	})
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return WithExitCode(ExitUsage, err) })
	root.SetVersionTemplate("kubectl ops {{.Version}}\n")
	root.Flags().Bool("version", false, "Print the plugin's version")
	root.CompletionOptions.DisableDefaultCmd = true

	factory := newFactory(root.PersistentFlags(), streams)
	addVerbosityFlag(root.PersistentFlags())
	other := Section{"Other", func(*Factory) []*cobra.Command {
		return []*cobra.Command{optionsCommand(), versionCommand(factory, version)}
	}}
	for _, section := range append(sections, other) {
		root.AddGroup(&cobra.Group{ID: section.Title, Title: section.Title})
		for _, command := range section.Commands(factory) {
			command.GroupID = section.Title
			root.AddCommand(command)
		}
	}
	root.SetHelpFunc(printHelp)
	rejectUnknownTopics(root)
	base := &Base{Command: root, Factory: factory}
	base.completeConnectionFlags()
	return base
}

type versionDocument struct {
	printers.Header
	Version   string `json:"version"`
	GoVersion string `json:"goVersion"`
	Platform  string `json:"platform"`
}

func versionCommand(factory *Factory, version string) *cobra.Command {
	var b Base
	show := func([]string) error {
		if b.Format.Structured() {
			return printers.PrintDocument(b.Out, b.Format, versionDocument{
				printers.NewHeader("Version"), version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH,
			}, "")
		}
		_, err := fmt.Fprintln(b.Out, "kubectl ops", version)
		return err
	}
	b.Define(factory, show, &cobra.Command{
		Use:               "version",
		Short:             "Print the plugin's version",
		Long:              "Print the plugin's version. This needs no cluster.",
		Args:              UsageArgs(cobra.NoArgs),
		ValidArgsFunction: cobra.NoFileCompletions,
	})
	b.AddOutputFlags(printers.DetailStyles()...)
	return b.Command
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
	similar := strings.Join(group.SuggestionsFor(typed), " or ")
	return UsageErrorf("unknown command %q%s", typed, report.Optional("; did you mean %s?", similar))
}

// UsageArgs makes a failed check of the arguments a usage error.
func UsageArgs(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		return WithExitCode(ExitUsage, check(command, args))
	}
}
