package token

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
)

type pruneFlags struct {
	allNamespaces bool
	filter        tokens.Filter
	output        cli.OutputFlags
	dryRun        kube.DryRun
	timeout       time.Duration
}

func newPruneCommand(factory *cli.Factory) *cobra.Command {
	var f pruneFlags
	command := &cobra.Command{
		Use:   "prune",
		Short: "Remove expired and orphaned tokens, and what they left behind",
		Long: templates.LongDesc(`
			Remove the Expired and Orphaned tokens that list shows, bound tokens whose Secret was restored from a backup, pull Secrets whose token is gone, and service accounts' references to Secrets that are gone.

			Malformed tokens stay, for someone to look at, and so do Secrets that pods or pod templates use.`),
		Example: templates.Examples(`
			# See what would go, in the whole cluster
			kubectl ops tokens prune -A --dry-run

			# Clear what killed jobs have left in one namespace
			kubectl ops tokens prune -n shop`),
		Args:              noTokenArgs("use `tokens revoke NAME` to remove a token by name"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(command *cobra.Command, _ []string) error { return f.run(command.Context(), factory) },
	}
	addTokenScopeFlags(command, &f.allNamespaces, &f.filter)
	f.output.AddTo(command, tokenprinters.ChangeStyles()...)
	cli.AddDryRunFlag(command, &f.dryRun)
	cli.AddTimeoutFlag(command, &f.timeout)
	cli.GroupFlags(command, "Selection", "all-namespaces", "selector", "type")
	return command
}

func (f *pruneFlags) run(ctx context.Context, factory *cli.Factory) (err error) {
	progress := tokenProgress(factory)
	progress.DryRun, progress.Located = f.dryRun, true
	if progress.Format, err = f.output.Format(); err != nil {
		return err
	}
	return withSession(ctx, factory, f.timeout, progress, func(ctx context.Context, s session) error {
		err := s.client.Prune(ctx, tokens.PruneOptions{Scope: s.scopeFor(f.allNamespaces), Filter: f.filter, DryRun: f.dryRun})
		if err == nil && progress.Idle() {
			progress.Progress("Nothing to prune.")
		}
		return cmp.Or(err, cli.IgnoreClosedPipe(progress.Finish()))
	})
}
