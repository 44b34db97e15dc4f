package node

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/nodeprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/internal/status"
)

type statusCommand struct {
	nodeCommand
	watch     bool
	olderThan time.Duration
	exitCode  bool
}

func newStatus(factory *cli.Factory) *cobra.Command {
	var c statusCommand
	c.define(factory, c.status, &cobra.Command{
		Use:   "status [NODE... | -l SELECTOR]",
		Short: "Show cordons, rolls and what was left behind",
		Long: `
			List the nodes that are cordoned, with who holds each and why; those in an unfinished
			roll, with the cause if they failed; and those with a taint, label, annotation or surged
			pod that a command left behind. Any roll that is running is shown too.

			This only reads, and works from any machine.`,
		Example: `
			# What is going on?
			kubectl ops status

			# Follow a roll that runs elsewhere
			kubectl ops status -w

			# In a nightly job: fail if a node has been out for more than a day
			kubectl ops status --older-than 1d --exit-code -o markdown`,
	})
	flags := c.Flags()
	flags.BoolVarP(&c.watch, "watch", "w", false, "Go on to print each change, until interrupted or until --timeout")
	flags.Var(cli.DurationValue(&c.olderThan), "older-than",
		"List only the nodes that have been cordoned, or marked, for this long")
	flags.BoolVar(&c.exitCode, "exit-code", false, "Exit 3 if any node is listed")
	return c.Command
}

func (c *statusCommand) status(args []string) error {
	if err := c.parse(args); err != nil {
		return err
	}
	return c.WithDeadline(c.show)
}

func (c *statusCommand) warnOfForbidden(resource string) {
	lack := map[string]string{"pods": "the pods that are left, or surged pods", "leases": "whether a roll is running"}
	printers.Line(c.ErrOut, "Warning: you may not read %s, so this does not show %s", resource, lack[resource])
}

func (c *statusCommand) show(ctx context.Context) error {
	client, err := c.Connect()
	if err != nil {
		return err
	}
	reader := &status.Reader{
		Client: client, PageSize: c.chunkSize, Nodes: c.selection, OlderThan: c.olderThan, Lease: defaultLease(),
		OnForbidden: c.warnOfForbidden,
	}
	printer := &nodeprinters.StatusPrinter{Out: c.Out, ErrOut: c.ErrOut, Format: c.Format}
	var last report.MaintenanceStatus
	if c.watch {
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
	if err = cli.IgnoreClosedPipe(err); err == nil && c.exitCode && len(last.Nodes) > 0 {
		return cli.WithExitCode(cli.ExitRefused, errors.New("nodes are listed, and --exit-code is set"))
	}
	return err
}
