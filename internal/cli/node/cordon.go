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

func cordonCommand(factory *cli.Factory) *cobra.Command {
	var flags nodeFlags
	var settings drain.Settings
	command := &cobra.Command{
		Use:   "cordon (NODE... | -l SELECTOR)",
		Short: "Keep new pods off nodes, and record who and why",
		Long: templates.LongDesc(`
			Cordon nodes, and record your hold on each: who you are, why, and since when. No pod is
			evicted.

			A node can have several holders. A roll releases only its own hold, so a node that you
			hold stays cordoned until someone runs uncordon.`),
		Example: templates.Examples(`
			# Keep a node out of service, even if a roll passes through
			kubectl ops cordon worker-1 --reason "bad disk, ticket 4711"

			# See who holds which node
			kubectl ops status`),
		RunE: func(command *cobra.Command, args []string) error {
			run, err := flags.toRunOnSome(factory, args)
			if err != nil {
				return err
			}
			result, err := run.execute(command.Context(), plan.Options{}, run.progress(settings.DryRun).Listen,
				func(ctx context.Context, drainer *drain.Drainer) report.Report {
					return drainer.Cordon(ctx, run.selection, settings)
				})
			return run.finishChange(result, nodeprinters.NodeRows, err)
		},
	}
	flags.addTo(factory, command)
	addReasonFlag(command, &settings.Reason)
	cli.AddDryRunFlag(command, &settings.DryRun)
	return command
}

func addReasonFlag(command *cobra.Command, target *string) {
	command.Flags().StringVar(target, "reason", "", "Why; kept on the node with who and when, and in an Event")
}
