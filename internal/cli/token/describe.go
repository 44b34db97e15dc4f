package token

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
)

type describeFlags struct {
	output  cli.OutputFlags
	timeout time.Duration
}

func newDescribeCommand(factory *cli.Factory) *cobra.Command {
	var f describeFlags
	command := &cobra.Command{
		Use:   "describe NAME",
		Short: "Show a token's subject, access, lifetime, last use and users",
		Long: templates.LongDesc(`
			Show a token's subject, lifetime and last use, what RBAC lets it do, the pods and workloads that use its Secret, and its linked pull Secrets. For a series, show its current token. The token is neither tried nor printed.`),
		Example: templates.Examples(`
			# See what depends on a token before revoking it
			kubectl ops tokens describe ci-token -n shop`),
		ValidArgsFunction: firstArgOnly(completeTokens(factory)),
		RunE:              func(command *cobra.Command, args []string) error { return f.run(command.Context(), factory, args) },
	}
	f.output.AddTo(command, tokenprinters.DetailStyles()...)
	cli.AddTimeoutFlag(command, &f.timeout)
	return command
}

func (f *describeFlags) run(ctx context.Context, factory *cli.Factory, args []string) error {
	name, err := parseTokenName(args)
	if err != nil {
		return err
	}
	format, err := f.output.Format()
	if err != nil {
		return err
	}
	return withSession(ctx, factory, f.timeout, tokenProgress(factory), func(ctx context.Context, s session) error {
		description, err := s.client.Describe(ctx, s.scope, name)
		if err != nil {
			return err
		}
		return cli.IgnoreClosedPipe(tokenprinters.PrintDescription(factory.Out, format, description))
	})
}
