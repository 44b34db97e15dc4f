package node

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/child"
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

type rollFlags struct {
	nodes   nodeFlags
	drain   drainFlags
	request roll.Request
	all     bool
	onNode  bool
	pods    onnode.Runner
}

func rollCommand(factory *cli.Factory) *cobra.Command {
	var flags rollFlags
	command := &cobra.Command{
		Use:   "roll (NODE... | -l SELECTOR | --all) -- COMMAND [ARG...]",
		Short: "Drain, maintain and uncordon nodes, a few at a time",
		Long: templates.LongDesc(`
			Drain each node, run COMMAND with NODE_NAME set and no shell, and wait until the node or its successor
			is in service. COMMAND may reboot the machine, replace it or do neither, and must be safe
			to repeat. Workloads are kept up where they can be. After a failure or a stop, the same command goes on from there.`),
		Example: templates.Examples(`
			# Patch a pool; put --dry-run before the -- to see the plan first
			kubectl ops roll -l pool=workers -- ./patch.sh

			# Reboot the nodes that need it, with no ssh, until five in the morning
			kubectl ops roll --all --on-node --if 'test -e /run/reboot-required' --stop-after 05:00 -- reboot`),
		RunE: func(command *cobra.Command, args []string) error { return flags.run(factory, command, args) },
	}
	flags.addTo(factory, command)
	command.AddCommand(rollStopCommand(factory))
	return command
}

func (f *rollFlags) addTo(factory *cli.Factory, command *cobra.Command) {
	f.drain.options = plan.Options{FailOn: report.Stall, Wait: plan.Waits{Ready: true, Volumes: true}, Uncordons: true}
	f.request.Lease = defaultLease()
	f.nodes.addTo(factory, command)
	f.drain.addTo(command)
	cli.AddDryRunFlag(command, &f.drain.settings.DryRun)

	flags, r := command.Flags(), &f.request
	f.drain.options.IgnoreDaemonSets, flags.Lookup("ignore-daemonsets").DefValue = true, "true"
	flags.BoolVar(&f.all, "all", false, "Select every node")
	flags.String("if", "", "Roll a node if this `program` exits 0, and skip it on exit 1")
	flags.BoolVar(&f.onNode, "on-node", false, "Run COMMAND, --if and --verify as root on the node")
	flags.StringVar(&f.pods.Image, "on-node-image", onnode.DefaultImage, "The pod's `image`")
	flags.Var(limitValue{&r.MaxUnavailable}, "max-unavailable", "How many nodes may be out of service at once")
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
	flags.Var(stopValue{r}, "stop-after", "Start no node after this long, or this local time")
	flags.Var(leaseValue{&r.Lease}, "lease", "Keeps other rolls out")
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
	run, err := f.nodes.toRun(factory, args[:dash])
	switch {
	case err != nil:
		return err
	case f.all && !run.selection.All():
		return cli.UsageErrorf("--all cannot be combined with named nodes or -l")
	case !f.all && run.selection.All():
		return cli.UsageErrorf("name the nodes, or select them with -l or --all")
	}
	request, runner := f.request, &localRunner{}
	request.Nodes, request.Settings = run.selection, f.drain.settings
	request.Command = roll.Program{Args: args[dash:], Runner: runner}
	if f.onNode {
		f.pods.Namespace = request.Lease.Namespace
		request.OnNode, request.Command.Runner = &f.pods, &f.pods
	}
	options, err := f.drain.toOptions(command)
	if err := cmp.Or(err, checkRoll(command, request), findPrograms(command, &request, runner)); err != nil {
		return err
	}
	run.failOn = options.FailOn
	options.ReplacesNodes = request.ExpectReplacement == roll.Yes
	if run, err = run.monitored(f.drain.events, request.Settings.DryRun); err != nil {
		return err
	}
	progress := nodeprinters.RollProgress{DrainProgress: run.progress(request.Settings.DryRun)}
	request.Output = progress.Output
	started := time.Now()
	// The cluster is named ahead of the first event, so that the roll never waits for a reader of stderr.
	var unnamed atomic.Pointer[report.Cluster]
	nameCluster := func() {
		if cluster := unnamed.Swap(nil); cluster != nil {
			nodeprinters.PrintCluster(factory.ErrOut, *cluster)
		}
	}
	listen := func(event report.Event) {
		nameCluster()
		progress.Listen(event)
	}
	result, err := run.execute(command.Context(), options, listen,
		func(ctx context.Context, drainer *drain.Drainer) report.Report {
			pinned, err := factory.PinContext(drainer.Client.Config)
			if err != nil {
				return drain.FailureReport(ctx, err)
			}
			defer pinned.Close()
			runner.pinned, f.pods.Client = pinned, drainer.Client
			unnamed.Store(&pinned.Cluster)
			result := roll.Run(ctx, drainer, request)
			result.Cluster = pinned.Cluster
			return result
		})
	nameCluster()
	result.Started, result.Finished = started.Truncate(time.Millisecond).UTC(), time.Now().Truncate(time.Millisecond).UTC()
	return run.finishChange(result, nodeprinters.PhaseRows, err)
}

func checkRoll(command *cobra.Command, request roll.Request) error {
	given, args := command.Flags().Changed, request.Command.Args
	last, _, _ := strings.Cut(args[len(args)-1], "=")
	switch id := request.RunID; {
	case last == "--dry-run":
		return cli.UsageErrorf("--dry-run would go to COMMAND, and the roll would be a real one; " +
			"write kubectl ops roll ... --dry-run -- COMMAND, or wrap COMMAND in sh -c if it is meant for that")
	case given("on-node-image") && (request.OnNode == nil || request.OnNode.Image == ""):
		return cli.UsageErrorf("--on-node-image needs --on-node, and the name of an image")
	case given("parallel"):
		return cli.UsageErrorf("roll takes --max-unavailable in place of --parallel")
	// An empty value is most likely an unset variable in a script.
	case given("run-id") && (id == "" || len(id) > longestRunID || printers.Clean(id) != id):
		return cli.UsageErrorf("--run-id must have from 1 to %d printable characters", longestRunID)
	case request.ExpectReboot == roll.Yes && request.ExpectReplacement == roll.Yes:
		return cli.UsageErrorf("--expect-reboot cannot be combined with --expect-replacement: a node either comes back or goes")
	case request.MaxFailures < 0:
		return cli.UsageErrorf("--max-failures cannot be negative")
	case request.Settings.NodeTimeout > 0 && request.Soak >= request.Settings.NodeTimeout:
		return cli.UsageErrorf("--node-timeout includes --soak, so it must be longer than %s", request.Soak)
	}
	return nil
}

// findPrograms reads the flags that name a program, and checks that these and COMMAND can be run.
func findPrograms(command *cobra.Command, request *roll.Request, local *localRunner) error {
	programs := map[string]*roll.Program{"if": &request.If, "gate": &request.Gate, "verify": &request.Verify}
	for _, name := range slices.Sorted(maps.Keys(programs)) {
		flag := command.Flags().Lookup(name)
		if !flag.Changed {
			continue
		}
		args, err := splitProgram("--"+name, flag.Value.String())
		if err != nil {
			return err
		}
		program := roll.Program{Args: args, Runner: request.Command.Runner}
		if name == "gate" {
			program.Runner = local
		}
		if err := checkProgram("--"+name, program); err != nil {
			return err
		}
		*programs[name] = program
	}
	return checkProgram("COMMAND", request.Command)
}

func checkProgram(role string, program roll.Program) error {
	if _, local := program.Runner.(*localRunner); local {
		return cli.CheckProgram(role, program.Args[0])
	}
	if _, err := onnode.ReadScript(program.Args[0]); err != nil {
		return cli.UsageErrorf("cannot run %s: %w", role, err)
	}
	return nil
}

// localRunner runs a roll's programs on this machine.
type localRunner struct{ pinned *cli.PinnedContext }

func (l *localRunner) Run(ctx context.Context, _ string, argv, env []string, output io.Writer) (int, error) {
	kubeconfig, err := l.pinned.Environment()
	if err != nil {
		return 0, err
	}
	err = child.Program{Args: argv, Env: slices.Concat(env, kubeconfig), Output: output, Detached: true}.Run(ctx)
	if code := child.ExitCode(err); code > 0 {
		return code, nil
	}
	return 0, err
}
