package node

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/nodeprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func newCordon(factory *cli.Factory) *cobra.Command {
	var c nodeCommand
	c.define(factory, c.cordon, &cobra.Command{
		Use:   "cordon (NODE... | -l SELECTOR)",
		Short: "Keep new pods off nodes, and record who and why",
		Long: `
			Cordon nodes, and record your hold on each: who you are, why, and since when. No pod is
			evicted.

			A node can have several holders. A roll releases only its own hold, so a node that you
			hold stays cordoned until someone runs uncordon.`,
		Example: `
			# Keep a node out of service, even if a roll passes through
			kubectl ops cordon worker-1 --reason "bad disk, ticket 4711"

			# See who holds which node
			kubectl ops status`,
	})
	c.addReasonFlag()
	c.AddDryRunFlag(&c.settings.DryRun)
	return c.Command
}

func (c *nodeCommand) addReasonFlag() {
	c.Flags().StringVar(&c.settings.Reason, "reason", "", "Why; kept on the node with who and when, and in an Event")
}

func (c *nodeCommand) cordon(args []string) error {
	if err := c.parseSome(args); err != nil {
		return err
	}
	return c.change(nodeprinters.NodeRows, func(ctx context.Context, drainer *drain.Drainer) report.Report {
		return drainer.Cordon(ctx, c.selection, c.settings)
	})
}

func newUncordon(factory *cli.Factory) *cobra.Command {
	var c nodeCommand
	c.define(factory, c.uncordon, &cobra.Command{
		Use:   "uncordon (NODE... | -l SELECTOR)",
		Short: "Put nodes back into service",
		Long: `
			Lift the cordon from nodes, whoever holds it, and remove all that cordon, drain and roll
			put on them. Other people's holds, and a roll's progress, are named as they go.

			If a drain with --zero-downtime was killed while it moved a pod, that move is finished
			or undone. Where neither is safe, this says why and exits 1.`,
		Example: `
			# Put one node back
			kubectl ops uncordon worker-1

			# Put a pool back, but for one node
			kubectl ops uncordon -l pool=workers --exclude worker-7`,
	})
	c.AddDryRunFlag(&c.settings.DryRun)
	return c.Command
}

func (c *nodeCommand) uncordon(args []string) error {
	if err := c.parseSome(args); err != nil {
		return err
	}
	return c.change(nodeprinters.NodeRows, func(ctx context.Context, drainer *drain.Drainer) report.Report {
		return drainer.Uncordon(ctx, c.selection, c.settings.DryRun)
	})
}
