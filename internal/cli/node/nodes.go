package node

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/nodeprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// defaultChunkSize is kubectl's.
const defaultChunkSize = 500

// nodeFlags are the flags of every command that works on NODES.
type nodeFlags struct {
	selection observe.Selection
	timeout   time.Duration
	chunkSize int64
	output    cli.OutputFlags
}

func (f *nodeFlags) addTo(factory *cli.Factory, command *cobra.Command) {
	flags := command.Flags()
	flags.VarP(cli.SelectorValue(&f.selection.Selector), "selector", "l",
		"Select nodes by label, in place of naming them")
	flags.StringSliceVar(&f.selection.Exclude, "exclude", nil, "Leave out this node; can be repeated")
	flags.BoolVar(&f.selection.IgnoreNotFound, "ignore-not-found", false,
		"Succeed if a named node does not exist, or if none matches")
	flags.Int64Var(&f.chunkSize, "chunk-size", defaultChunkSize,
		"Read lists in pages of this size; 0 reads them at once")
	cli.AddTimeoutFlag(command, &f.timeout)
	f.output.AddTo(command, append(printers.ReportStyles(), printers.Markdown)...)
	groupFlags(command)
	command.ValidArgsFunction = completeNodes(factory)
	cobra.CheckErr(command.RegisterFlagCompletionFunc("exclude", completeNodes(factory)))
}

// nodeRun is a command on nodes whose flags have been checked.
type nodeRun struct {
	*cli.Factory
	selection observe.Selection
	timeout   time.Duration
	chunkSize int64
	format    printers.Format
	observers []observer
	// failOn is set for a command that findings can refuse.
	failOn report.Severity
}

func (f *nodeFlags) toRun(factory *cli.Factory, args []string) (nodeRun, error) {
	format, err := f.output.Format()
	if err != nil {
		return nodeRun{}, err
	}
	selection := f.selection
	if len(args) > 0 && isNodeType(args[0]) && (len(args) > 1 || selection.Selector != nil) {
		args = args[1:]
	}
	if selection.Names, err = nodeNames(args); err != nil {
		return nodeRun{}, err
	}
	if selection.Exclude, err = nodeNames(selection.Exclude); err != nil {
		return nodeRun{}, err
	}
	switch {
	case selection.Selector != nil && len(selection.Names) > 0:
		return nodeRun{}, cli.UsageErrorf("name nodes or pass -l, not both")
	case selection.Selector != nil && selection.Selector.Empty():
		// Most likely an unset variable in a script.
		return nodeRun{}, cli.UsageErrorf("-l is empty, which would select every node")
	case f.chunkSize < 0:
		return nodeRun{}, cli.UsageErrorf("--chunk-size cannot be negative")
	}
	return nodeRun{Factory: factory, selection: selection, timeout: f.timeout, chunkSize: f.chunkSize, format: format}, nil
}

// toRunOnSome is toRun for a command that must not default to all nodes.
func (f *nodeFlags) toRunOnSome(factory *cli.Factory, args []string) (nodeRun, error) {
	run, err := f.toRun(factory, args)
	if err == nil && run.selection.All() {
		return nodeRun{}, cli.UsageErrorf("name the nodes, or select them with -l")
	}
	return run, err
}

func isNodeType(word string) bool {
	resource, version, _ := strings.Cut(strings.ToLower(word), ".")
	return slices.Contains([]string{"no", "node", "nodes"}, resource) &&
		slices.Contains([]string{"", "v1", "v1."}, version)
}

func nodeNames(args []string) ([]string, error) {
	names := make([]string, len(args))
	for i, arg := range args {
		names[i] = arg
		if kind, name, typed := strings.Cut(arg, "/"); typed && isNodeType(kind) {
			names[i] = name
		}
		if names[i] == "" || len(content.IsPathSegmentName(names[i])) > 0 {
			return nil, cli.UsageErrorf("%q does not name a node; use NAME or node/NAME", arg)
		}
	}
	return names, nil
}

// progress prints events. With -o, stdout belongs to the report, so all of them go to stderr.
func (r nodeRun) progress(dryRun kube.DryRun) *nodeprinters.DrainProgress {
	progress := &nodeprinters.DrainProgress{
		Results:     r.Console.Results(),
		Messages:    r.ErrOut,
		DryRun:      dryRun,
		AllFindings: r.format.Style == printers.Wide,
		FailOn:      r.failOn,
	}
	if r.format.Style != printers.Default {
		progress.Results = progress.Messages
	}
	return progress
}

// execute connects, and does the work under --timeout. There is a report however that ends.
func (r nodeRun) execute(
	ctx context.Context, options plan.Options, listen report.Listener,
	work func(context.Context, *drain.Drainer) report.Report,
) (report.Report, error) {
	var result report.Report
	err := cli.WithDeadline(ctx, r.timeout, func(ctx context.Context) error {
		client, err := r.Connect()
		if err != nil {
			result = drain.FailureReport(ctx, err)
			return err
		}
		events := report.NewQueue(r.withObservers(listen).WithoutRepeatedWarnings())
		defer events.Flush()
		if r.timeout > 0 {
			options.Timeout = min(r.timeout, cmp.Or(options.Timeout, r.timeout))
		}
		reader := &observe.Reader{Client: client, Options: options, PageSize: r.chunkSize}
		if unknown := reader.UnknownExcluded(ctx, r.selection); len(unknown) > 0 {
			err := cli.UsageErrorf("--exclude %s names no node; see kubectl get nodes, or pass --ignore-not-found",
				unknown[0])
			result = drain.FailureReport(ctx, err)
			return err
		}
		result = work(ctx, drain.New(reader, events.Send, nodeprinters.DescribeWait))
		return nil
	})
	r.finishObservers(result)
	if err != nil {
		return result, err
	}
	if len(result.Nodes) == 0 && !result.Outcome.Unsuccessful() {
		printers.Line(r.ErrOut, "No nodes found.")
	}
	if failing := result.Findings.Failing(r.failOn); result.Outcome == report.Refused && len(failing) > 0 {
		return result, cli.WithLines(outcomeError(result),
			nodeprinters.RefusalEnding(result.Message, failing, cli.TypedCommand()))
	}
	return result, outcomeError(result)
}

func outcomeError(result report.Report) error {
	if !result.Outcome.Unsuccessful() {
		return nil
	}
	code := cli.ExitFailed
	switch result.Outcome {
	case report.Refused:
		code = cli.ExitRefused
	case report.TimedOut:
		code = cli.ExitDeadline
	case report.Stopped:
		code = cli.ExitStopped
	default:
	}
	return cli.WithExitCode(code, errors.New(result.Message))
}

// finish prints the report, and returns the command's own error ahead of one in printing.
func (r nodeRun) finish(result report.Report, layout nodeprinters.Layout, err error) error {
	if cli.IsUsageError(err) {
		return err
	}
	return cmp.Or(err, cli.IgnoreClosedPipe(nodeprinters.PrintReport(r.Out, r.format, result, layout)))
}

// finishChange is finish for a command whose default output is the lines that it has printed.
func (r nodeRun) finishChange(result report.Report, layout nodeprinters.Layout, err error) error {
	if r.format.Style == printers.Default {
		return err
	}
	return r.finish(result, layout, err)
}

func completeNodes(factory *cli.Factory) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), cli.CompletionTimeout)
		defer cancel()
		var names []string
		// A shell has nowhere to show an error, so a failure offers nothing.
		if client, err := factory.Connect(); err == nil {
			nodes, _ := (&observe.Reader{Client: client, PageSize: defaultChunkSize}).Select(ctx, observe.Selection{})
			kind := typed[:strings.Index(typed, "/")+1]
			for _, node := range nodes {
				if name := kind + node.Name; strings.HasPrefix(name, typed) && !slices.Contains(args, name) {
					names = append(names, name)
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
