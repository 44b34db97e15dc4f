// Package node holds the commands on nodes.
package node

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/nodeprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Section holds the commands on nodes.
func Section() cli.Section {
	return cli.Section{Title: "Nodes", Commands: func(f *cli.Factory) []*cobra.Command {
		return []*cobra.Command{
			newDrain(f), newPlan(f), newCordon(f), newUncordon(f), newRoll(f), newStatus(f),
		}
	}}
}

// defaultChunkSize is kubectl's.
const defaultChunkSize = 500

// nodeCommand is a command that works on NODES, and what its flags say.
type nodeCommand struct {
	cli.Base
	selection observe.Selection
	chunkSize int64
	options   plan.Options
	settings  drain.Settings

	// failOn and observers are set by monitor.
	failOn    report.Severity
	observers []observer
}

// observer follows a drain or a roll to its end.
type observer interface {
	Listen(report.Event)
	Finish(report.Report)
}

// define adds the flags that all commands on nodes have, and makes the command call run with its arguments.
func (c *nodeCommand) define(factory *cli.Factory, run func(args []string) error, command *cobra.Command) {
	c.Define(factory, run, command)
	flags := c.Flags()
	flags.VarP(cli.SelectorValue(&c.selection.Selector), "selector", "l",
		"Select nodes by label, in place of naming them")
	flags.StringSliceVar(&c.selection.Exclude, "exclude", nil, "Leave out this node; can be repeated")
	flags.BoolVar(&c.selection.IgnoreNotFound, "ignore-not-found", false,
		"Succeed if a named node does not exist, or if none matches")
	flags.Int64Var(&c.chunkSize, "chunk-size", defaultChunkSize,
		"Read lists in pages of this size; 0 reads them at once")
	c.AddTimeoutFlag()
	c.AddOutputFlags(append(printers.TableStyles(printers.Wide), printers.Markdown)...)
	c.groupFlags()
	c.ValidArgsFunction = c.CompleteFromServer(nodesToOffer)
	c.CompleteFlagWith("exclude", c.ValidArgsFunction)
}

// groupFlags arranges the help of a command on nodes. A flag is in the same group in all of them.
func (c *nodeCommand) groupFlags() {
	c.GroupFlags("Node Selection", "selector", "all", "exclude", "if", "ignore-not-found")
	c.GroupFlags("Plan", "each", "only-namespace", "required", "filename", "save")
	c.GroupFlags("Pace", "max-unavailable", "parallel", "max-failures", "stop-after", "avoid-waiting-nodes",
		"run-id", "lease")
	c.GroupFlags("Node Health", "on-node", "on-node-image", "gate", "expect-reboot", "expect-replacement",
		"wait-for-daemons", "verify", "soak")
	c.GroupFlags("Eviction", "ignore-daemonsets", "delete-emptydir-data", "force", "pod-selector",
		"evict-last", "grace-period", "skip-wait-for-delete-timeout", "disable-eviction", "delete-after")
	c.GroupFlags("Availability", "zero-downtime", "wait-for-ready", "wait-for-volumes", "wait-for-jobs",
		"wait-for-pods", "wait-for-do-not-disrupt", "expect-scale-up", "leave-load-balancers")
	c.GroupFlags("Safety", "dry-run", "fail-on", "accept", "timeout", "node-timeout", "uncordon-on-failure")
	c.GroupFlags("Reporting", "reason", "output", "no-headers", "events")
}

func nodesToOffer(ctx context.Context, client *kube.Client, typed string) []string {
	nodes, _ := (&observe.Reader{Client: client, PageSize: defaultChunkSize}).Select(ctx, observe.Selection{})
	kind := typed[:strings.Index(typed, "/")+1]
	return lists.Map(nodes, func(node *cluster.Node) string { return kind + node.Name })
}

// parse completes the selection, and checks the flags of define.
func (c *nodeCommand) parse(args []string) error {
	selector := c.selection.Selector
	if len(args) > 0 && isNodeType(args[0]) && (len(args) > 1 || selector != nil) {
		args = args[1:]
	}
	c.selection.Names = args
	return cmp.Or(trimNodeType(args), trimNodeType(c.selection.Exclude),
		cli.UsageErrorIf(selector != nil && len(args) > 0, "name nodes or pass -l, not both"),
		// Most likely an unset variable in a script.
		cli.UsageErrorIf(selector != nil && selector.Empty(), "-l is empty, which would select every node"),
		cli.UsageErrorIf(c.chunkSize < 0, "--chunk-size cannot be negative"))
}

// parseSome is parse for a command that must not default to all nodes.
func (c *nodeCommand) parseSome(args []string) error {
	err := c.parse(args)
	return cmp.Or(err, cli.UsageErrorIf(c.selection.All(), "name the nodes, or select them with -l"))
}

func isNodeType(word string) bool {
	resource, version, _ := strings.Cut(strings.ToLower(word), ".")
	return slices.Contains([]string{"no", "node", "nodes"}, resource) &&
		slices.Contains([]string{"", "v1", "v1."}, version)
}

// trimNodeType turns each node/NAME into NAME.
func trimNodeType(names []string) error {
	for i, typed := range names {
		if kind, name, found := strings.Cut(typed, "/"); found && isNodeType(kind) {
			names[i] = name
		}
		if names[i] == "" || len(content.IsPathSegmentName(names[i])) > 0 {
			return cli.UsageErrorf("%q does not name a node; use NAME or node/NAME", typed)
		}
	}
	return nil
}

// progress prints events. With -o, stdout belongs to the report, so all of them go to stderr.
func (c *nodeCommand) progress() report.Listener {
	progress := &nodeprinters.Progress{
		Results:     c.Console.Results(),
		Messages:    c.ErrOut,
		DryRun:      c.settings.DryRun,
		AllFindings: c.Format.Style == printers.Wide,
		FailOn:      c.failOn,
	}
	if c.Format.Given() {
		progress.Results = c.ErrOut
	}
	return progress.Listen
}

// work is what a command does once it is connected.
type work func(context.Context, *drain.Drainer) report.Report

// execute connects, and does the work under --timeout. There is a report however that ends.
func (c *nodeCommand) execute(do work) (result report.Report, err error) {
	listeners := []report.Listener{c.progress()}
	for _, observer := range c.observers {
		listeners = append(listeners, observer.Listen)
	}
	err = c.WithDeadline(func(ctx context.Context) error {
		reader, err := c.newReader(ctx)
		if err != nil {
			result = drain.FailureReport(ctx, err)
			return err
		}
		result = do(ctx, drain.New(reader, report.Broadcast(listeners...)))
		return nil
	})
	for _, observer := range c.observers {
		observer.Finish(result)
	}
	if len(result.Nodes) == 0 && !result.Unsuccessful() {
		printers.Line(c.ErrOut, "No nodes found.")
	}
	return result, cmp.Or(err, c.outcomeError(result))
}

func (c *nodeCommand) newReader(ctx context.Context) (*observe.Reader, error) {
	client, err := c.Connect()
	if err != nil {
		return nil, err
	}
	if c.Timeout > 0 {
		c.options.Timeout = min(c.Timeout, cmp.Or(c.options.Timeout, c.Timeout))
	}
	reader := &observe.Reader{Client: client, Options: c.options, PageSize: c.chunkSize}
	if unknown := reader.UnknownExcluded(ctx, c.selection); len(unknown) > 0 {
		return nil, cli.UsageErrorf("--exclude %s names no node; see kubectl get nodes, or pass --ignore-not-found",
			unknown[0])
	}
	return reader, nil
}

func (c *nodeCommand) outcomeError(result report.Report) error {
	if !result.Unsuccessful() {
		return nil
	}
	var lines []string
	if failing := result.Findings.Failing(c.failOn); result.Outcome == report.Refused && len(failing) > 0 {
		lines = nodeprinters.RefusalEnding(result.Message, failing, cli.TypedCommand(), c.settings.DryRun.Active())
	}
	codes := map[report.Outcome]cli.ExitCode{
		report.Refused: cli.ExitRefused, report.TimedOut: cli.ExitDeadline, report.Stopped: cli.ExitStopped,
	}
	return cli.WithExitCode(cmp.Or(codes[result.Outcome], cli.ExitFailed), errors.New(result.Message), lines...)
}

// printReport returns the command's own error ahead of one in printing.
func (c *nodeCommand) printReport(result report.Report, layout nodeprinters.Layout, err error) error {
	if cli.IsUsageError(err) {
		return err
	}
	return cmp.Or(err, cli.IgnoreClosedPipe(nodeprinters.PrintReport(c.Out, c.Format, result, layout)))
}

// change is for a command whose default output is the lines of its progress, and not a report.
func (c *nodeCommand) change(layout nodeprinters.Layout, do work) error {
	result, err := c.execute(do)
	return c.endChange(result, layout, err)
}

func (c *nodeCommand) endChange(result report.Report, layout nodeprinters.Layout, err error) error {
	if c.Format.Given() {
		return c.printReport(result, layout, err)
	}
	return err
}
