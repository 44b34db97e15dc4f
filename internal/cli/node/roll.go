package node

import (
	"cmp"
	"context"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/onnode"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/nodeprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/internal/roll"
)

const longestRunID = 253

type rollCommand struct {
	drainCommand
	request roll.Request
	all     bool
	onNode  bool
	local   localRunner
	pods    onnode.Runner
}

func newRoll(factory *cli.Factory) *cobra.Command {
	var c rollCommand
	c.define(factory, c.roll, &cobra.Command{
		Use:   "roll (NODE... | -l SELECTOR | --all) -- COMMAND [ARG...]",
		Short: "Drain, maintain and uncordon nodes, a few at a time",
		Long: `
			Drain each node, run COMMAND with NODE_NAME set and no shell, and wait until the node or its successor
			is in service. COMMAND may reboot the machine, replace it or do neither, and must be safe
			to repeat. Workloads are kept up where they can be. After a failure or a stop, the same
			command goes on from there.`,
		Example: `
			# Patch a pool; put --dry-run before the -- to see the plan first
			kubectl ops roll -l pool=workers -- ./patch.sh

			# Reboot the nodes that need it, with no ssh, until five in the morning
			kubectl ops roll --all --on-node --if 'test -e /run/reboot-required' --stop-after 05:00 -- reboot`,
	})
	c.options = plan.Options{IgnoreDaemonSets: true, Wait: plan.Waits{Ready: true, Volumes: true}, Uncordons: true}
	c.addDrainFlags(report.Stall)
	flags, r := c.Flags(), &c.request
	flags.BoolVar(&c.all, "all", false, "Select every node")
	flags.String("if", "", "Roll a node if this `program` exits 0, and skip it on exit 1")
	flags.BoolVar(&c.onNode, "on-node", false, "Run COMMAND, --if and --verify as root on the node")
	flags.StringVar(&c.pods.Image, "on-node-image", onnode.DefaultImage, "The pod's `image`")
	flags.Var(cli.ParsedValue("N|N%", &r.MaxUnavailable, roll.ParseLimit), "max-unavailable",
		"How many nodes may be out of service at once")
	flags.StringVar(&r.RunID, "run-id", "", "Name the run, so that its nodes stay finished for good")
	addChoiceFlag(flags, &r.ExpectReboot, "expect-reboot", "Insist on a reboot; =false skips the 90s wait for one")
	addChoiceFlag(flags, &r.ExpectReplacement, "expect-replacement",
		"Insist on a new node; =false lets the pool shrink")
	flags.BoolVar(&r.WaitForDaemons, "wait-for-daemons", true, "Wait for DaemonSet and mirror pods")
	addChoiceFlag(flags, &r.AvoidWaitingNodes, "avoid-waiting-nodes",
		"Steer pods to finished nodes; on if there is one zone")
	flags.String("gate", "", "Before each cordon, run this `program` until it exits 0")
	flags.String("verify", "", "After each uncordon, run this `program` until it exits 0")
	flags.Var(cli.DurationValue(&r.Soak), "soak", "Fail a node that goes unready this soon after it is back")
	flags.IntVar(&r.MaxFailures, "max-failures", 0, "Go on past this many failed nodes")
	flags.Var(cli.FlagValue("duration|HH:MM", "", c.setStopAfter), "stop-after",
		"Start no node after this long, or this local time")
	flags.Var(leaseValue(&r.Lease), "lease", "Keeps other rolls out")
	flags.Lookup("parallel").Hidden = true

	completeNodes := c.ValidArgsFunction
	c.ValidArgsFunction = func(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		// Cobra appends a dash of its own when it completes, so one at the very end proves nothing.
		if dash := c.ArgsLenAtDash(); dash >= 0 && dash < len(args) || strings.HasPrefix(typed, ".") {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return completeNodes(c.Command, args, typed)
	}
	c.AddCommand(newRollStop(factory))
	return c.Command
}

func (c *rollCommand) roll(args []string) error {
	dash := c.ArgsLenAtDash()
	if dash < 0 || dash == len(args) {
		return cli.UsageErrorf("no COMMAND; put it last, after --")
	}
	err := cmp.Or(c.parse(args[:dash]), c.parseRollFlags(args[dash:]), c.parseDrainFlags(), c.findPrograms())
	if err != nil {
		return err
	}
	if err := c.monitor(); err != nil {
		return err
	}
	now := func() time.Time { return time.Now().Truncate(time.Millisecond).UTC() }
	started := now()
	result, err := c.execute(c.rollNodes)
	result.Started, result.Finished = started, now()
	return c.endChange(result, nodeprinters.PhaseRows, err)
}

// parseRollFlags completes the request, and checks the flags that only a roll has.
func (c *rollCommand) parseRollFlags(command []string) error {
	r := &c.request
	r.Nodes, r.Settings = c.selection, c.settings
	r.Command = roll.Program{Args: command, Runner: &c.local}
	if c.onNode {
		c.pods.Namespace = r.Lease.Namespace
		r.OnNode, r.Command.Runner = &c.pods, &c.pods
	}
	r.Output = func(node string, retried bool) io.WriteCloser {
		return printers.LabelLines(c.Console.ProgramOutput(), node, retried)
	}
	c.options.ReplacesNodes = r.ExpectReplacement == roll.Yes

	id := r.RunID
	last, _, _ := strings.Cut(command[len(command)-1], "=")
	return cmp.Or(
		cli.UsageErrorIf(c.all && !c.selection.All(), "--all cannot be combined with named nodes or -l"),
		cli.UsageErrorIf(!c.all && c.selection.All(), "name the nodes, or select them with -l or --all"),
		cli.UsageErrorIf(last == "--dry-run", "--dry-run would go to COMMAND, and the roll would be a real one; "+
			"write kubectl ops roll ... --dry-run -- COMMAND, or wrap COMMAND in sh -c if it is meant for that"),
		cli.UsageErrorIf(c.Given("on-node-image") && (!c.onNode || c.pods.Image == ""),
			"--on-node-image needs --on-node, and the name of an image"),
		cli.UsageErrorIf(c.Given("parallel"), "roll takes --max-unavailable in place of --parallel"),
		// An empty value is most likely an unset variable in a script.
		cli.UsageErrorIf(c.Given("run-id") && (id == "" || len(id) > longestRunID || printers.Clean(id) != id),
			"--run-id must have from 1 to %d printable characters", longestRunID),
		cli.UsageErrorIf(r.ExpectReboot == roll.Yes && r.ExpectReplacement == roll.Yes,
			"--expect-reboot cannot be combined with --expect-replacement: a node either comes back or goes"),
		cli.UsageErrorIf(r.MaxFailures < 0, "--max-failures cannot be negative"),
		cli.UsageErrorIf(c.settings.NodeTimeout > 0 && r.Soak >= c.settings.NodeTimeout,
			"--node-timeout includes --soak, so it must be longer than %s", r.Soak))
}

func (c *rollCommand) rollNodes(ctx context.Context, drainer *drain.Drainer) report.Report {
	pinned, err := c.PinContext(drainer.Client)
	if err != nil {
		return drain.FailureReport(ctx, err)
	}
	defer pinned.Close()
	c.local.pinned, c.pods.Client = pinned, drainer.Client
	printers.Line(c.ErrOut, "cluster: %s%s", pinned.Cluster.Server,
		report.Optional(" (context %s)", pinned.Cluster.Context))
	result := roll.Run(ctx, drainer, c.request)
	result.Cluster = pinned.Cluster
	return result
}

type rollStopCommand struct {
	cli.Base
	lease types.NamespacedName
}

func newRollStop(factory *cli.Factory) *cobra.Command {
	var c rollStopCommand
	c.Define(factory, c.stop, &cobra.Command{
		Use:   "stop",
		Short: "Ask the running roll to finish its nodes in progress, and start no more",
		Long: `
			Ask the roll that is running, on whatever machine, to finish the nodes in progress and
			start no more. If nodes are left, that roll exits 5, and the same command
			goes on from there.

			This returns once the roll has seen the request. It exits 1 if no roll is running.`,
		Example: `
			# Stop the roll, and watch it finish its nodes
			kubectl ops roll stop
			kubectl ops status -w

			# Stop a roll that was started with a --lease
			kubectl ops roll stop --lease ops/gpu-pool`,
		ValidArgsFunction: cobra.NoFileCompletions,
	})
	c.Flags().Var(leaseValue(&c.lease), "lease", "The Lease that the roll holds")
	c.AddTimeoutFlag()
	return c.Command
}

func (c *rollStopCommand) stop(args []string) error {
	if len(args) > 0 {
		return cli.UsageErrorf("roll stop takes no arguments; to roll a node that is named stop, write node/stop")
	}
	return c.WithDeadline(func(ctx context.Context) error {
		client, err := c.Connect()
		if err != nil {
			return err
		}
		holder, err := roll.Stop(ctx, &drain.Drainer{Client: client}, c.lease)
		if err == nil {
			printers.Line(c.Out, "the roll of %s will finish its nodes in progress, and start no more", holder)
		}
		return err
	})
}
