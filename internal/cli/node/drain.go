package node

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/nodeprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// drainCommand has the flags that drain, plan and roll share.
type drainCommand struct {
	nodeCommand
	gracePeriod     int64
	skipWaitSeconds int32
	parallel        int
	events          string
}

func newDrain(factory *cli.Factory) *cobra.Command {
	var c drainCommand
	c.define(factory, c.drain, &cobra.Command{
		Use:   "drain (NODE... | -l SELECTOR)",
		Short: "Cordon nodes and move their pods off",
		Long: `
			Cordon nodes and evict their pods, with the flags and output of kubectl drain.

			Every node is judged first, and a refusal changes nothing. While a pod is held up, the
			drain says by what. Exit 0 means that a fresh read showed each node cordoned and empty
			of all that should go.`,
		Example: `
			# Drain one node
			kubectl ops drain worker-1 --ignore-daemonsets

			# Drain a pool, three nodes at a time, and keep every workload up
			kubectl ops drain -l pool=old --parallel 3 --ignore-daemonsets --zero-downtime

			# In a pipeline: refuse what would stall, and put things back on a failure
			kubectl ops drain worker-1 --ignore-daemonsets --fail-on stall --timeout 10m --uncordon-on-failure -o json`,
	})
	c.addDrainFlags(report.Blocker)
	return c.Command
}

func (c *drainCommand) drain(args []string) error {
	if err := cmp.Or(c.parseSome(args), c.parseDrainFlags()); err != nil {
		return err
	}
	if err := c.monitor(); err != nil {
		return err
	}
	return c.change(nodeprinters.OutcomeRows, func(ctx context.Context, drainer *drain.Drainer) report.Report {
		return drainer.Drain(ctx, drain.Request{Nodes: c.selection, Parallel: c.parallel, Settings: c.settings})
	})
}

// addDrainFlags takes the defaults that differ between commands from the options.
func (c *drainCommand) addDrainFlags(failOn report.Severity) {
	flags, o := c.Flags(), &c.options
	o.FailOn = failOn
	flags.BoolVar(&o.Force, "force", false, "Also remove pods that nothing would start again")
	flags.BoolVar(&o.IgnoreDaemonSets, "ignore-daemonsets", o.IgnoreDaemonSets, "Leave DaemonSet pods running")
	flags.BoolVar(&o.DeleteEmptyDirData, "delete-emptydir-data", false,
		"Also remove pods whose emptyDir data is then lost")
	flags.BoolVar(&o.DisableEviction, "disable-eviction", false, "Delete pods, which bypasses PodDisruptionBudgets")
	flags.Int64Var(&c.gracePeriod, "grace-period", -1,
		"Seconds for each pod to stop; 0 force-deletes, and -1 is the pod's own")
	flags.Var(cli.FlagValue("selector", "", c.addEvictLast), "evict-last",
		"Evict these pods after the others; can be repeated")
	flags.Var(cli.DurationValue(&o.DeleteAfter), "delete-after", "Delete a pod that is still held after this long")
	flags.Var(cli.SelectorValue(&o.PodSelector), "pod-selector", "Remove only the pods with these labels")
	flags.Int32Var(&c.skipWaitSeconds, "skip-wait-for-delete-timeout", 0,
		"Seconds to wait for a pod past its grace period")

	flags.IntVar(&c.parallel, "parallel", 1, "How many nodes to drain at once; all are cordoned first")
	flags.Var(cli.DurationValue(&c.settings.NodeTimeout), "node-timeout", "A deadline for each node; 0 means none")
	flags.Var(cli.ParsedValue("file", &c.events, parseEventsPath), "events",
		"Append a line of JSON for each thing that happens")
	c.addReasonFlag()
	flags.Var(cli.DurationValue(&c.settings.LeaveLoadBalancers), "leave-load-balancers",
		"Give load balancers this long to drop the node")
	flags.BoolVar(&c.settings.UncordonOnFailure, "uncordon-on-failure", false, "Lift our cordon from a node that fails")
	cli.AddChoiceFlag(&c.Base, &o.FailOn, "fail-on", "Refuse for a finding this severe or worse",
		report.Blocker, report.Stall, report.Risk)
	flags.Var(cli.ListValue("reason", &o.Accept, report.ParseAcceptance), "accept",
		"Let a finding pass: REASON[=NAMESPACE[/NAME]]; can be repeated")
	c.CompleteFlag("accept", report.AcceptableReasons())
	c.AddDryRunFlag(&c.settings.DryRun)

	flags.BoolVar(&o.Wait.Jobs, "wait-for-jobs", false, "Let the pods of Jobs finish")
	flags.Var(cli.SelectorValue(&o.Wait.Pods), "wait-for-pods", "Let the pods with these labels finish")
	flags.BoolVar(&o.Wait.DoNotDisrupt, "wait-for-do-not-disrupt", false,
		"Let pods finish that ask autoscalers not to evict them")
	flags.BoolVar(&o.Wait.Ready, "wait-for-ready", o.Wait.Ready, "Wait for ready replacements")
	flags.BoolVar(&o.Wait.Volumes, "wait-for-volumes", o.Wait.Volumes, "Wait for volumes to detach")
	zeroDowntime := "Keep a workload's last ready pod until another is ready"
	if o.Uncordons {
		zeroDowntime = "Downtime is avoided anyway; also refuse what cannot be. =false never starts a second copy"
	}
	flags.BoolVar(&o.ZeroDowntime, "zero-downtime", false, zeroDowntime)
	flags.BoolVar(&o.ExpectScaleUp, "expect-scale-up", false, "Wait for new nodes; on where an autoscaler shows itself")
}

func (c *drainCommand) addEvictLast(text string) error {
	selector, err := labels.Parse(text)
	c.options.EvictLast = append(c.options.EvictLast, selector)
	return err
}

func parseEventsPath(path string) (string, error) {
	return path, cli.UsageErrorIf(path == "" || path == "-", "name a file; /dev/stdout is one")
}

// parseDrainFlags completes the options, and checks the flags of addDrainFlags.
func (c *drainCommand) parseDrainFlags() error {
	o, s := &c.options, c.settings
	err := cmp.Or(
		cli.UsageErrorIf(c.parallel < 1, "--parallel must be at least 1"),
		cli.UsageErrorIf(o.ZeroDowntime && o.DisableEviction,
			"--zero-downtime cannot be combined with --disable-eviction: it removes pods only by eviction"),
		cli.UsageErrorIf(o.ZeroDowntime && c.Given("wait-for-ready") && !o.Wait.Ready,
			"--zero-downtime cannot be combined with --wait-for-ready=false"),
		cli.UsageErrorIf(o.ZeroDowntime && o.DeleteAfter > 0,
			"--zero-downtime cannot be combined with --delete-after, "+
				"which deletes a pod whether or not it is the last"),
		cli.UsageErrorIf(slices.ContainsFunc(o.EvictLast, labels.Selector.Empty),
			"--evict-last is empty, which would match every pod"),
		cli.UsageErrorIf(s.NodeTimeout > 0 && s.LeaveLoadBalancers >= s.NodeTimeout,
			"--node-timeout includes --leave-load-balancers, so it must be longer than %s", s.LeaveLoadBalancers),
		cli.UsageErrorIf(o.Wait.Pods != nil && o.Wait.Pods.Empty(),
			"--wait-for-pods is empty, which would wait for every pod"))
	o.DetectScaleUp = !c.Given("expect-scale-up")
	o.Wait.Ready = o.Wait.Ready || o.ZeroDowntime
	if o.Uncordons && o.Wait.Ready {
		o.AvoidDowntime = plan.Surge
		if c.Given("zero-downtime") || o.DisableEviction {
			o.AvoidDowntime = plan.Await
		}
	}
	if c.gracePeriod >= 0 {
		o.GracePeriod = &c.gracePeriod
	}
	o.SkipWaitForDelete = time.Duration(max(0, c.skipWaitSeconds)) * time.Second
	o.Self, o.Timeout = findSelf(), s.NodeTimeout
	return err
}

// monitor makes execute explain a refusal, show the progress of the work, and append its events to a file.
func (c *drainCommand) monitor() error {
	c.failOn = c.options.FailOn
	dryRun := c.settings.DryRun.Active()
	if c.events != "" {
		open := sync.OnceValues(func() (*os.File, error) {
			return os.OpenFile(c.events, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
		})
		// Opening a named pipe waits for a reader, so that is left to the first write.
		if info, err := os.Stat(c.events); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
			if _, err := open(); err != nil {
				return cli.UsageErrorf("cannot use --events: %w", err)
			}
		}
		c.observers = append(c.observers, nodeprinters.NewEventLog(c.Console, open, dryRun))
	}
	if !dryRun {
		// It goes first, because the end of the event log may wait for a reader.
		c.observers = append([]observer{nodeprinters.StartMonitor(c.Console)}, c.observers...)
	}
	return nil
}
