package node

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/internal/roll"
)

const longestRunID = 253

type rollFlags struct {
	nodes        nodeFlags
	drain        drainFlags
	request      roll.Request
	gate, verify string
}

func rollCommand(factory *cli.Factory) *cobra.Command {
	var flags rollFlags
	command := &cobra.Command{
		Use:   "roll (NODE... | -l SELECTOR) -- COMMAND [ARG...]",
		Short: "Drain, maintain and uncordon nodes, a few at a time",
		Long: templates.LongDesc(`
			For each node: plan again, drain it, run COMMAND, wait until the node and its daemons are
			ready, uncordon it, and verify it. Every node is judged before the first is touched.
			Control-plane nodes go first, one at a time.

			COMMAND runs on this machine, without a shell, with the node's name in the environment
			variable NODE_NAME. It may reboot, replace or delete the node. It must be safe to repeat.

			After a failure no new node starts, and the failed one stays cordoned. With --run-id,
			the same command then goes on from where it stopped.`),
		Example: templates.Examples(`
			# See the order and the findings
			kubectl ops roll -l pool=workers --ignore-daemonsets --dry-run -- ./patch.sh

			# Patch and reboot a pool overnight, a tenth at a time, and keep every workload up
			kubectl ops roll -l pool=workers --max-unavailable 10% --ignore-daemonsets --zero-downtime --run-id kernel-6.12 --expect-reboot --gate ./no-alerts.sh --node-timeout 30m --stop-after 6h -- ./patch-and-reboot.sh

			# Have a cloud replace each machine, and wait for the new node
			kubectl ops roll -l pool=workers --ignore-daemonsets --run-id image-42 --expect-replacement -- ./terminate.sh

			# Ask for a shell where the command line needs NODE_NAME
			kubectl ops roll worker-1 worker-2 --ignore-daemonsets --expect-reboot -- sh -c 'ssh "$NODE_NAME" sudo reboot'`),
		RunE: func(command *cobra.Command, args []string) error { return flags.run(factory, command, args) },
	}
	flags.addTo(factory, command)
	command.AddCommand(rollStopCommand(factory))
	return command
}

func (f *rollFlags) addTo(factory *cli.Factory, command *cobra.Command) {
	f.drain.options = plan.Options{FailOn: report.Blocker, Wait: plan.Waits{Ready: true, Volumes: true}, Uncordons: true}
	f.request.Lease = defaultLease()
	f.nodes.addTo(factory, command)
	f.drain.addTo(command)
	cli.AddDryRunFlag(command, &f.drain.settings.DryRun)

	flags, r := command.Flags(), &f.request
	flags.Var(limitValue{&r.MaxUnavailable}, "max-unavailable", "How many of the nodes may be out at once, those that are cordoned or not Ready included; a percentage rounds down, to at least 1")
	flags.StringVar(&r.RunID, "run-id", "", "Name this run, so that repeating it skips the nodes that it has finished")
	flags.BoolVar(&r.ExpectReboot, "expect-reboot", false, "After COMMAND, wait for a new boot ID, and take exit 255 for a connection that the reboot dropped")
	flags.BoolVar(&r.ExpectReplacement, "expect-replacement", false, "COMMAND makes the node go: never uncordon it, and wait until it is gone and a new node that matches -l is ready")
	flags.BoolVar(&r.WaitForDaemons, "wait-for-daemons", true, "After COMMAND, wait for the node's DaemonSet and mirror pods that were ready before")
	flags.BoolVar(&r.AvoidWaitingNodes, "avoid-waiting-nodes", true, "Taint the nodes that await their turn with PreferNoSchedule, so that pods move once")
	flags.StringVar(&f.gate, "gate", "", "A `program`, with any arguments, to run before each cordon, with NODE_NAME set, until it exits 0")
	flags.StringVar(&f.verify, "verify", "", "A `program`, with any arguments, to run after each uncordon, with NODE_NAME set, until it exits 0")
	flags.Var(cli.DurationValue(&r.Soak), "soak", "Keep a node in progress for this long after it is back, and fail it if it or its daemons go unready")
	flags.IntVar(&r.MaxFailures, "max-failures", 0, "Go on past this many failed nodes; they count as unavailable, and the exit code is still 1")
	flags.Var(cli.DurationValue(&r.StopAfter), "stop-after", "Start no node after this long, finish those in progress, and exit 5 if any are left; 0 never stops")
	flags.Var(leaseValue{&r.Lease}, "lease", "The Lease that keeps a second roll out; rolls with different ones can run side by side")
	flags.Lookup("node-timeout").Usage = "A deadline for each node, from its --gate to the end of its --soak; 0 means none"
	flags.Lookup("uncordon-on-failure").Usage = "Lift the cordon from a node that fails in any phase, unless it was there before"
	flags.Int("parallel", 0, "")
	flags.Lookup("parallel").Hidden = true

	command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		// Cobra appends a dash of its own when it completes, so one at the very end proves nothing.
		if dash := command.ArgsLenAtDash(); dash >= 0 && dash < len(args) || strings.HasPrefix(typed, ".") {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return completeNodes(factory)(command, args, typed)
	}
}

func (f *rollFlags) run(factory *cli.Factory, command *cobra.Command, args []string) error {
	dash := command.ArgsLenAtDash()
	if dash < 0 || dash == len(args) {
		return cli.UsageErrorf("no COMMAND; put it last, after --")
	}
	run, err := f.nodes.toRunOnSome(factory, args[:dash])
	if err != nil {
		return err
	}
	options, err := f.drain.toOptions(command)
	if err != nil {
		return err
	}
	request := f.request
	options.ReplacesNodes = request.ExpectReplacement
	request.Nodes, request.Command = run.selection, args[dash:]
	request.Settings = f.drain.settings
	if err := checkRoll(command, request); err != nil {
		return err
	}
	if command.Flags().Changed("gate") {
		if request.Gate, err = splitProgram("--gate", f.gate); err != nil {
			return err
		}
	}
	if command.Flags().Changed("verify") {
		if request.Verify, err = splitProgram("--verify", f.verify); err != nil {
			return err
		}
	}
	if run, err = run.monitored(f.drain.events, request.Settings.DryRun); err != nil {
		return err
	}
	progress := printers.RollProgress{DrainProgress: run.progress(request.Settings.DryRun)}
	request.Output = progress.Output
	result, err := run.execute(command.Context(), options, progress.Listen,
		func(ctx context.Context, drainer *drain.Drainer) report.Report {
			return roll.Run(ctx, drainer, request)
		})
	return run.finishChange(result, printers.PhaseRows, err)
}

func checkRoll(command *cobra.Command, request roll.Request) error {
	given := command.Flags().Changed
	switch {
	case given("parallel"):
		return cli.UsageErrorf("roll takes --max-unavailable in place of --parallel")
	// An empty value is most likely an unset variable in a script.
	case given("run-id") && (request.RunID == "" || len(request.RunID) > longestRunID || printers.Clean(request.RunID) != request.RunID):
		return cli.UsageErrorf("--run-id must have from 1 to %d printable characters", longestRunID)
	case request.ExpectReboot && request.ExpectReplacement:
		return cli.UsageErrorf("--expect-reboot cannot be combined with --expect-replacement: a node either comes back or goes")
	case request.MaxFailures < 0:
		return cli.UsageErrorf("--max-failures cannot be negative")
	case request.Settings.NodeTimeout > 0 && request.Soak >= request.Settings.NodeTimeout:
		return cli.UsageErrorf("--node-timeout includes --soak, so it must be longer than %s", request.Soak)
	}
	return cli.CheckProgram("COMMAND", request.Command[0])
}
