package node

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/nodeprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/roll"
)

func rollStopCommand(factory *cli.Factory) *cobra.Command {
	lease := defaultLease()
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "stop",
		Short: "Ask the running roll to finish its nodes in progress, and start no more",
		Long: templates.LongDesc(`
			Ask the roll that is running, on whatever machine, to finish the nodes in progress and
			start no more. If nodes are left, that roll exits 5, and the same command
			goes on from there.

			This returns once the roll has seen the request. It exits 1 if no roll is running.`),
		Example: templates.Examples(`
			# Stop the roll, and watch it finish its nodes
			kubectl ops roll stop
			kubectl ops status -w

			# Stop a roll that was started with a --lease
			kubectl ops roll stop --lease ops/gpu-pool`),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				return cli.UsageErrorf("roll stop takes no arguments; to roll a node that is named stop, write node/stop")
			}
			return cli.WithDeadline(command.Context(), timeout, func(ctx context.Context) error {
				client, err := factory.Connect()
				if err != nil {
					return err
				}
				holder, err := roll.Stop(ctx, &drain.Drainer{Client: client}, lease)
				if err == nil {
					nodeprinters.PrintStopRequested(factory.Out, holder)
				}
				return err
			})
		},
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.Flags().Var(leaseValue{&lease}, "lease", "The Lease that the roll holds")
	cli.AddTimeoutFlag(command, &timeout)
	return command
}
