package node

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/nodeprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/internal/status"
)

type statusFlags struct {
	nodes     nodeFlags
	watch     bool
	olderThan time.Duration
	exitCode  bool
}

func statusCommand(factory *cli.Factory) *cobra.Command {
	var flags statusFlags
	command := &cobra.Command{
		Use:   "status [NODE... | -l SELECTOR]",
		Short: "Show cordons, rolls and what was left behind",
		Long: templates.LongDesc(`
			List the nodes that are cordoned, with who holds each and why; those in an unfinished
			roll, with the cause if they failed; and those with a taint, label, annotation or surged
			pod that a command left behind. Any roll that is running is shown too.

			This only reads, and works from any machine.`),
		Example: templates.Examples(`
			# What is going on?
			kubectl ops status

			# Follow a roll that runs elsewhere
			kubectl ops status -w

			# In a nightly job: fail if a node has been out for more than a day
			kubectl ops status --older-than 1d --exit-code -o markdown`),
		RunE: func(command *cobra.Command, args []string) error {
			run, err := flags.nodes.toRun(factory, args)
			if err != nil {
				return err
			}
			return cli.WithDeadline(command.Context(), run.timeout, func(ctx context.Context) error {
				return flags.run(ctx, run)
			})
		},
	}
	flags.nodes.addTo(factory, command)
	command.Flags().BoolVarP(&flags.watch, "watch", "w", false,
		"Go on to print each change, until interrupted or until --timeout")
	command.Flags().Var(cli.DurationValue(&flags.olderThan), "older-than",
		"List only the nodes that have been cordoned, or marked, for this long")
	command.Flags().BoolVar(&flags.exitCode, "exit-code", false, "Exit 3 if any node is listed")
	return command
}

func (f *statusFlags) run(ctx context.Context, run nodeRun) error {
	client, err := run.Connect()
	if err != nil {
		return err
	}
	reader := &status.Reader{
		Client: client, PageSize: run.chunkSize, Nodes: run.selection, OlderThan: f.olderThan, Lease: defaultLease(),
		OnForbidden: func(resource string) { nodeprinters.WarnStatusLacks(run.ErrOut, resource) },
	}
	printer := &nodeprinters.StatusPrinter{Out: run.Out, ErrOut: run.ErrOut, Format: run.format}
	var last report.MaintenanceStatus
	if f.watch {
		err = reader.Watch(ctx, func(current report.MaintenanceStatus) error {
			last = current
			return printer.Print(current)
		})
		// A deadline is how a watch is meant to end, once it has shown something.
		if last.Nodes != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = nil
		}
	} else if last, err = reader.Read(ctx); err == nil {
		err = printer.Print(last)
	}
	if err = cli.IgnoreClosedPipe(err); err == nil && f.exitCode && len(last.Nodes) > 0 {
		return cli.WithExitCode(cli.ExitRefused, errors.New("nodes are listed, and --exit-code is set"))
	}
	return err
}
