package token

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/access"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

type listFlags struct {
	allNamespaces bool
	options       tokens.ListOptions
	account       accountFlag
	showSecrets   bool
	output        cli.OutputFlags
	timeout       time.Duration
}

func newListCommand(factory *cli.Factory, name string) *cobra.Command {
	var f listFlags
	command := &cobra.Command{
		Use:   name,
		Short: "List tokens, the broken ones with the reason",
		Long: templates.LongDesc(`
			List the bootstrap tokens and the tokens of the current namespace. -n looks in that namespace alone, and -A
			in all.

			A status is worked out from the objects that a token depends on; no token is tried. Tokens that have no
			Secret, such as those of pods and of "kubectl create token", cannot be listed.`),
		Example: templates.Examples(`
			# List every token in the cluster
			kubectl ops tokens list -A

			# Fail a pipeline if a token with an administrator's rights lives for more than 90 days
			kubectl ops tokens list -A --min-access Admin --lives-beyond 90d --exit-code

			# Fail a pipeline if a working token expires within a week
			kubectl ops tokens list --status Valid --expires-within 1w --exit-code`),
		Args:              noTokenArgs("narrow the list with --service-account or -l, or use `tokens describe NAME`"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              bind(factory, f.run),
	}
	addTokenScopeFlags(command, &f.allNamespaces, &f.options.Filter)
	addAccountFlag(factory, command, &f.account, "Only tokens of this service account")
	addChoicesFlag(command, &f.options.Filter.Statuses, "status",
		"Only tokens with one of these statuses", token.Statuses()...)
	flags := command.Flags()
	flags.Var(optionalDuration(&f.options.Filter.ExpiresWithin), "expires-within",
		"Only tokens that expire within this time, or have expired")
	flags.Var(optionalDuration(&f.options.UnusedFor), "unused-for",
		"Only legacy tokens that have not been used for this long")
	flags.Var(optionalDuration(&f.options.Filter.LivesBeyond), "lives-beyond",
		"Only tokens that expire later than this, or never")
	flags.BoolVar(&f.options.Access, "access", false,
		"Show how much RBAC lets each token do: Admin, Write, Read or None")
	cli.AddChoiceFlag(command, &f.options.MinAccess, "min-access",
		"Only tokens with at least this access; implies --access", access.Levels()...)
	flags.BoolVar(&f.showSecrets, "show-secrets", false, "Also print the values of bootstrap and legacy tokens")
	flags.BoolVar(&f.options.Strict, "exit-code", false,
		"Exit 3 if any token is listed, and 1 if part of the scope could not be checked")
	f.output.AddTo(command, tokenprinters.ListStyles()...)
	cli.AddTimeoutFlag(command, &f.timeout)
	cli.GroupFlags(command, "Selection", "all-namespaces", "selector", "type", "service-account", "status")
	cli.GroupFlags(command, "Audit", "access", "min-access",
		"lives-beyond", "expires-within", "unused-for", "exit-code")
	cli.GroupFlags(command, "Output", "output", "no-headers", "show-secrets")
	return command
}

func (f *listFlags) run(ctx context.Context, factory *cli.Factory, _ []string) error {
	format, err := f.output.Format()
	if err != nil {
		return err
	}
	f.options.Filter.ServiceAccount, err = f.account.name()
	if err != nil {
		return err
	}
	notLegacy := func(t token.Type) bool { return t != token.Legacy }
	switch filter := f.options.Filter; {
	case f.options.UnusedFor != nil && slices.ContainsFunc(filter.Types, notLegacy):
		return cli.UsageErrorf("--unused-for needs --type legacy, the only type whose use the server records; " +
			"for others use --expires-within")
	case f.options.UnusedFor != nil && filter.ExpiresWithin != nil:
		return cli.UsageErrorf("--unused-for is for legacy tokens, which never expire; give it or --expires-within, " +
			"not both")
	case filter.ExpiresWithin != nil && filter.LivesBeyond != nil && *filter.LivesBeyond >= *filter.ExpiresWithin:
		return cli.UsageErrorf("no token can match both --expires-within and --lives-beyond; " +
			"list each in a command of its own")
	case filter.ServiceAccount != "" && slices.Contains(filter.Types, token.Bootstrap):
		return cli.UsageErrorf("bootstrap tokens have no service account; drop --service-account or --type")
	}

	progress := tokenProgress(factory)
	return withSession(ctx, factory, f.timeout, progress, func(ctx context.Context, s session) error {
		scope := s.scopeFor(f.allNamespaces)
		listing, err := s.client.List(ctx, scope, f.options)
		if err != nil {
			return err
		}
		err = tokenprinters.PrintList(factory.Out, format, listing, f.showSecrets)
		if cli.IgnoreClosedPipe(err) != nil {
			return err
		}
		if listing.Access != nil {
			progress.Progress("Access is worked out from RBAC; other authorizers are not seen.")
		}
		for _, message := range listing.Unchecked {
			progress.Warn(message)
		}
		switch {
		case f.options.Strict && len(listing.Unchecked) > 0:
			return errors.New("part of the scope could not be checked")
		case f.options.Strict && len(listing.Tokens) > 0:
			return cli.WithExitCode(cli.ExitRefused, fmt.Errorf("tokens listed: %d", len(listing.Tokens)))
		case len(listing.Tokens) > 0 || format.Structured():
		case f.allNamespaces:
			progress.Progress("No tokens found.")
		default:
			progress.Progress("No tokens found in namespace " + scope.Namespace + "; -A looks in all.")
		}
		return nil
	})
}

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
			Show a token's subject, lifetime and last use, what RBAC lets it do, the pods and workloads that use its
			Secret, and its linked pull Secrets. For a series, show its current token. The token is neither tried nor
			printed.`),
		Example: templates.Examples(`
			# See what depends on a token before revoking it
			kubectl ops tokens describe ci-token -n shop`),
		ValidArgsFunction: firstArgOnly(completeTokens(factory)),
		RunE:              bind(factory, f.run),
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
