package main

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
)

type tokensRevokeFlags struct {
	options tokens.RevokeOptions
	account accountFlag
	stdin   bool
	output  outputFlags
	timeout time.Duration
}

func (a *app) tokensRevoke() *cobra.Command {
	f := tokensRevokeFlags{timeout: 2 * time.Minute}
	command := &cobra.Command{
		Use:     "revoke (NAME... | --service-account SA | --stdin)",
		Aliases: []string{"delete"},
		Short:   "Revoke tokens, and wait until the server rejects them",
		Long: templates.LongDesc(`
			Delete a token's Secret, its linked pull Secrets and its service account's references to them, then wait until the server rejects the token. Naming a series revokes all of it.

			A Secret that is no token, or that pods use, is refused before anything changes. If a revoke is cut short, running it again finishes it.`),
		Example: templates.Examples(`
			# Revoke a series and a bootstrap token
			kubectl ops tokens revoke ci abcdef

			# Revoke a token that has leaked, whichever it is
			kubectl ops tokens revoke --stdin < leaked.txt`),
		ValidArgsFunction: a.completeTokens,
		RunE:              func(command *cobra.Command, args []string) error { return f.run(command.Context(), a, args) },
	}
	a.addAccountFlag(command, &f.account, "Revoke every token of this service account")
	command.Flags().BoolVar(&f.stdin, "stdin", false, "Revoke the token that is read from standard input")
	command.Flags().BoolVar(&f.options.IgnoreNotFound, "ignore-not-found", false, "Exit 0 if a token does not exist")
	addRevocationFlags(command, &f.options.Force, &f.options.Wait)
	f.output.addTo(command, printers.ChangeStyles()...)
	addDryRunFlag(command, &f.options.DryRun)
	addTimeoutFlag(command, &f.timeout)
	return command
}

func (f *tokensRevokeFlags) run(ctx context.Context, a *app, args []string) error {
	names, err := parseTokenNames(args)
	if err != nil {
		return err
	}
	account, err := f.account.name()
	if err != nil {
		return err
	}
	if byName, byAccount := len(names) > 0, account != ""; byName && byAccount || f.stdin == (byName || byAccount) {
		return usageErrorf("give exactly one of NAME..., --service-account and --stdin")
	}
	progress := a.tokenProgress()
	progress.DryRun = f.options.DryRun
	if progress.Format, err = f.output.format(); err != nil {
		return err
	}
	return a.withTokens(ctx, f.timeout, progress, func(ctx context.Context, run tokenRun) (err error) {
		defer func() { err = cmp.Or(err, unlessReaderLeft(progress.Finish())) }()
		switch {
		case account != "":
			return run.RevokeAccount(ctx, run.scope.Namespace, account, f.options)
		case f.stdin:
			claims, err := a.readToken(ctx)
			if err != nil {
				return err
			}
			return run.RevokePasted(ctx, claims, f.options)
		default:
			return run.Revoke(ctx, run.scope, names, f.options)
		}
	})
}
