package node

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/nodeprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func uncordonCommand(factory *cli.Factory) *cobra.Command {
	var flags nodeFlags
	var dryRun kube.DryRun
	command := &cobra.Command{
		Use:   "uncordon (NODE... | -l SELECTOR)",
		Short: "Put nodes back into service",
		Long: templates.LongDesc(`
			Lift the cordon from nodes, whoever holds it, and remove all that cordon, drain and roll
			put on them. Other people's holds, and a roll's progress, are named as they go.

			If a drain with --zero-downtime was killed while it moved a pod, that move is finished
			or undone. Where neither is safe, this says why and exits 1.`),
		Example: templates.Examples(`
			# Put one node back
			kubectl ops uncordon worker-1

			# Put a pool back, but for one node
			kubectl ops uncordon -l pool=workers --exclude worker-7`),
		RunE: func(command *cobra.Command, args []string) error {
			run, err := flags.toRunOnSome(factory, args)
			if err != nil {
				return err
			}
			result, err := run.execute(command.Context(), plan.Options{}, run.progress(dryRun).Listen,
				func(ctx context.Context, drainer *drain.Drainer) report.Report {
					return drainer.Uncordon(ctx, run.selection, dryRun)
				})
			return run.finishChange(result, nodeprinters.NodeRows, err)
		},
	}
	flags.addTo(factory, command)
	cli.AddDryRunFlag(command, &dryRun)
	return command
}
