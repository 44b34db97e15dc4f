package token

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
)

type revokeFlags struct {
	options       tokens.RevokeOptions
	account       accountFlag
	stdin         bool
	paths         []string
	selector      labels.Selector
	allNamespaces bool
	output        cli.OutputFlags
	timeout       time.Duration
}

func newRevokeCommand(factory *cli.Factory) *cobra.Command {
	f := revokeFlags{timeout: 2 * time.Minute}
	command := &cobra.Command{
		Use:     "revoke (NAME... | --service-account SA | -l SELECTOR | -f FILE|DIR | --stdin)",
		Aliases: []string{"delete"},
		Short:   "Revoke tokens, and wait until the server rejects them",
		Long: templates.LongDesc(`
			Delete a token's Secret, its linked pull Secrets and its service account's references to them, then wait
			until the server rejects the token. Naming a series revokes all of it.

			Exit 0 means that each token is rejected, and that no sync of Helm, Argo CD or Flux will bring it back. A
			Secret that pods or pod templates use is left, and spares no other token. If a revoke is cut short, running
			it again finishes it.

			-f and --stdin find tokens as inspect does. A token is never sent to a cluster that did not issue it.`),
		Example: templates.Examples(`
			# Revoke a series and a bootstrap token
			kubectl ops tokens revoke ci abcdef

			# Revoke every token that the logs of a CI run give away
			kubectl ops tokens revoke -f logs.zip

			# Revoke one team's tokens in all namespaces
			kubectl ops tokens revoke -l team=payments -A`),
		ValidArgsFunction: completeTokens(factory),
		RunE:              bind(factory, f.run),
	}
	addAccountFlag(factory, command, &f.account, "Revoke every token of this service account")
	addSelectorFlags(command, &f.allNamespaces, &f.selector, "Revoke the tokens whose Secrets have these labels")
	command.Flags().StringArrayVarP(&f.paths, "filename", "f", nil,
		"Revoke every token that is found in this file, archive or folder (repeatable)")
	command.Flags().BoolVar(&f.stdin, "stdin", false, "Revoke every token that is found on standard input")
	command.Flags().BoolVar(&f.options.IgnoreNotFound, "ignore-not-found", false, "Exit 0 if a token does not exist")
	addRevocationFlags(command, &f.options.Force, &f.options.Wait)
	f.output.AddTo(command, tokenprinters.ChangeStyles()...)
	cli.AddDryRunFlag(command, &f.options.DryRun)
	cli.AddTimeoutFlag(command, &f.timeout)
	cli.GroupFlags(command, "Selection", "service-account", "selector",
		"all-namespaces", "filename", "stdin", "ignore-not-found")
	cli.GroupFlags(command, "Revocation", "force", "wait", "dry-run")
	return command
}

func (f *revokeFlags) run(ctx context.Context, factory *cli.Factory, args []string) error {
	names, err := parseTokenNames(args)
	if err != nil {
		return err
	}
	account, err := f.account.name()
	if err != nil {
		return err
	}
	if f.stdin {
		f.paths = append(f.paths, "-")
	}
	given := slices.DeleteFunc([]bool{len(names) > 0, account != "", f.selector != nil, len(f.paths) > 0},
		func(given bool) bool { return !given })
	switch {
	case len(given) != 1:
		return cli.UsageErrorf("give exactly one of NAME..., --service-account, -l, and -f or --stdin; " +
			"each file takes its own -f")
	case f.selector != nil && f.selector.Empty():
		// As from an unset variable.
		return cli.UsageErrorf("an empty -l would revoke every token; give a label")
	case f.allNamespaces && f.selector == nil:
		return cli.UsageErrorf("-A needs -l; for a NAME or a service account, give its namespace with -n")
	}
	progress := tokenProgress(factory)
	progress.DryRun, progress.Located = f.options.DryRun, f.allNamespaces
	progress.Format, err = f.output.Format()
	if err != nil {
		return err
	}
	return withSession(ctx, factory, f.timeout, progress, func(ctx context.Context, s session) (err error) {
		defer func() { err = cmp.Or(err, cli.IgnoreClosedPipe(progress.Finish())) }()
		switch {
		case account != "":
			return s.client.RevokeAccount(ctx, s.scope.Namespace, account, f.options)
		case len(f.paths) > 0:
			found, err := search(ctx, factory, f.paths...)
			if err != nil {
				return err
			}
			unread := checkRead(found, !f.options.IgnoreNotFound, progress)
			return cmp.Or(s.client.RevokeFound(ctx, found.Matches, f.options), unread)
		case f.selector != nil:
			return s.client.RevokeSelected(ctx, s.scopeFor(f.allNamespaces), f.selector, f.options)
		default:
			return s.client.Revoke(ctx, s.scope, names, f.options)
		}
	})
}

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
			Remove the Expired and Orphaned tokens that list shows, bound tokens whose Secret was restored from a
			backup, pull Secrets whose token is gone, and service accounts' references to Secrets that are gone.

			Malformed tokens stay, for someone to look at, and so do Secrets that pods or pod templates use.`),
		Example: templates.Examples(`
			# See what would go, in the whole cluster
			kubectl ops tokens prune -A --dry-run

			# Clear what killed jobs have left in one namespace
			kubectl ops tokens prune -n shop`),
		Args:              noTokenArgs("use `tokens revoke NAME` to remove a token by name"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              bind(factory, f.run),
	}
	addTokenScopeFlags(command, &f.allNamespaces, &f.filter)
	f.output.AddTo(command, tokenprinters.ChangeStyles()...)
	cli.AddDryRunFlag(command, &f.dryRun)
	cli.AddTimeoutFlag(command, &f.timeout)
	cli.GroupFlags(command, "Selection", "all-namespaces", "selector", "type")
	return command
}

func (f *pruneFlags) run(ctx context.Context, factory *cli.Factory, _ []string) (err error) {
	progress := tokenProgress(factory)
	progress.DryRun, progress.Located = f.dryRun, true
	progress.Format, err = f.output.Format()
	if err != nil {
		return err
	}
	return withSession(ctx, factory, f.timeout, progress, func(ctx context.Context, s session) error {
		err := s.client.Prune(ctx, tokens.PruneOptions{
			Scope: s.scopeFor(f.allNamespaces), Filter: f.filter, DryRun: f.dryRun,
		})
		if err == nil && progress.Idle() {
			progress.Progress("Nothing to prune.")
		}
		return cmp.Or(err, cli.IgnoreClosedPipe(progress.Finish()))
	})
}
