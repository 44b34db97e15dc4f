package token

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

type revokeFlags struct {
	common
	options  tokens.RevokeOptions
	stdin    bool
	paths    []string
	selector labels.Selector
}

func newRevokeCommand(factory *cli.Factory) *cobra.Command {
	var f revokeFlags
	f.Timeout = 2 * time.Minute
	f.define(factory, f.run, &cobra.Command{
		Use:     "revoke (NAME... | --service-account SA | -l SELECTOR | -f FILE|DIR | --stdin)",
		Aliases: []string{"delete"},
		Short:   "Revoke tokens, and wait until the server rejects them",
		Long: `
			Delete a token's Secret, its linked pull Secrets and its service account's references to them, then wait
			until the server rejects the token. Naming a series revokes all of it.

			Exit 0 means that each token is rejected, and that no sync of Helm, Argo CD or Flux will bring it back. A
			Secret that pods or pod templates use is left, and spares no other token. If a revoke is cut short, running
			it again finishes it.

			-f and --stdin find tokens as inspect does. A token is never sent to a cluster that did not issue it.`,
		Example: `
			# Revoke a series and a bootstrap token
			kubectl ops tokens revoke ci abcdef

			# Revoke every token that the logs of a CI run give away
			kubectl ops tokens revoke -f logs.zip

			# Revoke one team's tokens in all namespaces
			kubectl ops tokens revoke -l team=payments -A`,
		ValidArgsFunction: f.CompleteFromServer(f.tokenNames),
	})
	f.addAccountFlag("Revoke every token of this service account")
	f.addSelectorFlags(&f.selector, "Revoke the tokens whose Secrets have these labels")
	flags := f.Flags()
	flags.StringArrayVarP(&f.paths, "filename", "f", nil,
		"Revoke every token that is found in this file, archive or folder (repeatable)")
	flags.BoolVar(&f.stdin, "stdin", false, "Revoke every token that is found on standard input")
	flags.BoolVar(&f.options.IgnoreNotFound, "ignore-not-found", false, "Exit 0 if a token does not exist")
	addRevocationFlags(flags, &f.options)
	f.AddOutputFlags(printers.TableStyles()...)
	f.AddDryRunFlag(&f.DryRun)
	f.GroupFlags("Selection", "service-account", "selector",
		"all-namespaces", "filename", "stdin", "ignore-not-found")
	f.GroupFlags("Revocation", "force", "wait", "dry-run")
	return f.Command
}

func (f *revokeFlags) run(args []string) error {
	var names []token.Name
	for _, arg := range args {
		name, err := token.ParseName(arg)
		if err != nil {
			return err
		}
		names = append(names, name)
	}
	if f.stdin {
		f.paths = append(f.paths, "-")
	}
	given := slices.DeleteFunc([]bool{len(names) > 0, f.account != "", f.selector != nil, len(f.paths) > 0},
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
	f.reporter.Format, f.reporter.Located = f.Format, f.allNamespaces
	return f.onCluster(func(ctx context.Context) error {
		return cmp.Or(f.revoke(ctx, names), cli.IgnoreClosedPipe(f.reporter.Finish()))
	})
}

func (f *revokeFlags) revoke(ctx context.Context, names []token.Name) error {
	switch {
	case len(names) > 0:
		return f.Revoke(ctx, names, f.options)
	case f.account != "":
		return f.RevokeAccount(ctx, f.account, f.options)
	case f.selector != nil:
		return f.RevokeSelected(ctx, f.selector, f.options)
	}
	found, err := f.search(ctx, f.paths...)
	if err != nil {
		return err
	}
	unread := f.checkRead(found, !f.options.IgnoreNotFound)
	return cmp.Or(f.RevokeFound(ctx, found.Matches, f.options), unread)
}

type pruneFlags struct {
	common
	filter tokens.Filter
}

func newPruneCommand(factory *cli.Factory) *cobra.Command {
	var f pruneFlags
	f.define(factory, f.run, &cobra.Command{
		Use:   "prune",
		Short: "Remove expired and orphaned tokens, and what they left behind",
		Long: `
			Remove the Expired and Orphaned tokens that list shows, bound tokens whose Secret was restored from a
			backup, pull Secrets whose token is gone, and service accounts' references to Secrets that are gone.

			Malformed tokens stay, for someone to look at, and so do Secrets that pods or pod templates use.`,
		Example: `
			# See what would go, in the whole cluster
			kubectl ops tokens prune -A --dry-run

			# Clear what killed jobs have left in one namespace
			kubectl ops tokens prune -n shop`,
		Args:              noTokenArgs("use `tokens revoke NAME` to remove a token by name"),
		ValidArgsFunction: cobra.NoFileCompletions,
	})
	f.addFilterFlags(&f.filter)
	f.AddOutputFlags(printers.TableStyles()...)
	f.AddDryRunFlag(&f.DryRun)
	f.GroupFlags("Selection", "all-namespaces", "selector", "type")
	return f.Command
}

func (f *pruneFlags) run([]string) error {
	f.reporter.Format, f.reporter.Located = f.Format, true
	return f.onCluster(func(ctx context.Context) error {
		err := f.Prune(ctx, f.filter)
		if err == nil && f.reporter.Idle() {
			f.Progressf("Nothing to prune.")
		}
		return cmp.Or(err, cli.IgnoreClosedPipe(f.reporter.Finish()))
	})
}
