package node

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/nodeprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// drainCommandFlags are drain's flags, all of which plan takes too.
type drainCommandFlags struct {
	nodes    nodeFlags
	drain    drainFlags
	parallel int
}

func (f *drainCommandFlags) addTo(factory *cli.Factory, command *cobra.Command, failOn report.Severity) {
	f.drain.options.FailOn = failOn
	f.nodes.addTo(factory, command)
	f.drain.addTo(command)
	command.Flags().IntVar(&f.parallel, "parallel", 1, "How many nodes to drain at once; all are cordoned first")
	cli.AddDryRunFlag(command, &f.drain.settings.DryRun)
}

func (f *drainCommandFlags) toOptions(command *cobra.Command) (plan.Options, error) {
	if f.parallel < 1 {
		return plan.Options{}, cli.UsageErrorf("--parallel must be at least 1")
	}
	return f.drain.toOptions(command)
}

func drainCommand(factory *cli.Factory) *cobra.Command {
	var flags drainCommandFlags
	command := &cobra.Command{
		Use:   "drain (NODE... | -l SELECTOR)",
		Short: "Cordon nodes and move their pods off",
		Long: templates.LongDesc(`
			Cordon nodes and evict their pods, with the flags and output of kubectl drain.

			Every node is judged first, and a refusal changes nothing. While a pod is held up, the
			drain says by what. Exit 0 means that a fresh read showed each node cordoned and empty
			of all that should go.`),
		Example: templates.Examples(`
			# Drain one node
			kubectl ops drain worker-1 --ignore-daemonsets

			# Drain a pool, three nodes at a time, and keep every workload up
			kubectl ops drain -l pool=old --parallel 3 --ignore-daemonsets --zero-downtime

			# In a pipeline: refuse what would stall, and put things back on a failure
			kubectl ops drain worker-1 --ignore-daemonsets --fail-on stall --timeout 10m --uncordon-on-failure -o json`),
		RunE: func(command *cobra.Command, args []string) error {
			run, err := flags.nodes.toRunOnSome(factory, args)
			if err != nil {
				return err
			}
			options, err := flags.toOptions(command)
			if err != nil {
				return err
			}
			run.failOn = options.FailOn
			request := drain.Request{Nodes: run.selection, Parallel: flags.parallel, Settings: flags.drain.settings}
			if run, err = run.monitored(flags.drain.events, request.Settings.DryRun); err != nil {
				return err
			}
			result, err := run.execute(command.Context(), options, run.progress(request.Settings.DryRun).Listen,
				func(ctx context.Context, drainer *drain.Drainer) report.Report { return drainer.Drain(ctx, request) })
			return run.finishChange(result, nodeprinters.OutcomeRows, err)
		},
	}
	flags.addTo(factory, command, report.Blocker)
	return command
}
