package token

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/access"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

type listFlags struct {
	common
	options     tokens.ListOptions
	showSecrets bool
}

func newListCommand(factory *cli.Factory, name string) *cobra.Command {
	var f listFlags
	f.define(factory, f.run, &cobra.Command{
		Use:   name,
		Short: "List tokens, the broken ones with the reason",
		Long: `
			List the bootstrap tokens and the tokens of the current namespace. -n looks in that namespace alone, and -A
			in all.

			A status is worked out from the objects that a token depends on; no token is tried. Tokens that have no
			Secret, such as those of pods and of "kubectl create token", cannot be listed.`,
		Example: `
			# List every token in the cluster
			kubectl ops tokens list -A

			# Fail a pipeline if a token with an administrator's rights lives for more than 90 days
			kubectl ops tokens list -A --min-access Admin --lives-beyond 90d --exit-code

			# Fail a pipeline if a working token expires within a week
			kubectl ops tokens list --status Valid --expires-within 1w --exit-code`,
		Args:              noTokenArgs("narrow the list with --service-account or -l, or use `tokens describe NAME`"),
		ValidArgsFunction: cobra.NoFileCompletions,
	})
	f.addFilterFlags(&f.options.Filter)
	f.addAccountFlag("Only tokens of this service account")
	addChoicesFlag(&f.Base, &f.options.Statuses, "status",
		"Only tokens with one of these statuses", token.Statuses()...)
	flags := f.Flags()
	flags.Var(optionalDuration(&f.options.ExpiresWithin), "expires-within",
		"Only tokens that expire within this time, or have expired")
	flags.Var(optionalDuration(&f.options.UnusedFor), "unused-for",
		"Only legacy tokens that have not been used for this long")
	flags.Var(optionalDuration(&f.options.LivesBeyond), "lives-beyond",
		"Only tokens that expire later than this, or never")
	flags.BoolVar(&f.options.Access, "access", false,
		"Show how much RBAC lets each token do: Admin, Write, Read or None")
	cli.AddChoiceFlag(&f.Base, &f.options.MinAccess, "min-access",
		"Only tokens with at least this access; implies --access", access.Levels()...)
	flags.BoolVar(&f.showSecrets, "show-secrets", false, "Also print the values of bootstrap and legacy tokens")
	flags.BoolVar(&f.options.Strict, "exit-code", false,
		"Exit 3 if any token is listed, and 1 if part of the scope could not be checked")
	f.AddOutputFlags(printers.TableStyles(printers.Wide, printers.Markdown, tokenprinters.CSV)...)
	f.GroupFlags("Selection", "all-namespaces", "selector", "type", "service-account", "status")
	f.GroupFlags("Audit", "access", "min-access",
		"lives-beyond", "expires-within", "unused-for", "exit-code")
	f.GroupFlags("Output", "output", "no-headers", "show-secrets")
	return f.Command
}

func (f *listFlags) run([]string) error {
	o := f.options
	o.ServiceAccount = f.account
	switch {
	case o.UnusedFor != nil && slices.ContainsFunc(o.Types, func(t token.Type) bool { return t != token.Legacy }):
		return cli.UsageErrorf("--unused-for needs --type legacy, the only type whose use the server records; " +
			"for others use --expires-within")
	case o.UnusedFor != nil && o.ExpiresWithin != nil:
		return cli.UsageErrorf("--unused-for is for legacy tokens, which never expire; give it or --expires-within, " +
			"not both")
	case o.ExpiresWithin != nil && o.LivesBeyond != nil && *o.LivesBeyond >= *o.ExpiresWithin:
		return cli.UsageErrorf("no token can match both --expires-within and --lives-beyond; " +
			"list each in a command of its own")
	case f.account != "" && slices.Contains(o.Types, token.Bootstrap):
		return cli.UsageErrorf("bootstrap tokens have no service account; drop --service-account or --type")
	}

	return f.onCluster(func(ctx context.Context) error {
		listing, err := f.List(ctx, o)
		if err == nil {
			err = cli.IgnoreClosedPipe(tokenprinters.PrintList(f.Out, f.Format, listing, f.showSecrets))
		}
		if err != nil {
			return err
		}
		if listing.Access != nil {
			f.Progressf("Access is worked out from RBAC; other authorizers are not seen.")
		}
		for _, message := range listing.Unchecked {
			f.Warnf("%s", message)
		}
		switch listed := len(listing.Tokens); {
		case o.Strict && len(listing.Unchecked) > 0:
			return errors.New("part of the scope could not be checked")
		case o.Strict && listed > 0:
			return cli.WithExitCode(cli.ExitRefused, fmt.Errorf("tokens listed: %d", listed))
		case listed > 0 || f.Format.Structured():
		case f.allNamespaces:
			f.Progressf("No tokens found.")
		default:
			f.Progressf("No tokens found in namespace %s; -A looks in all.", f.Scope.Namespace)
		}
		return nil
	})
}

func newDescribeCommand(factory *cli.Factory) *cobra.Command {
	var f common
	f.define(factory, f.describe, &cobra.Command{
		Use:   "describe NAME",
		Short: "Show a token's subject, access, lifetime, last use and users",
		Long: `
			Show a token's subject, lifetime and last use, what RBAC lets it do, the pods and workloads that use its
			Secret, and its linked pull Secrets. For a series, show its current token. The token is neither tried nor
			printed.`,
		Example: `
			# See what depends on a token before revoking it
			kubectl ops tokens describe ci-token -n shop`,
		ValidArgsFunction: f.completeFirst(f.tokenNames),
	})
	f.AddOutputFlags(printers.DetailStyles()...)
	return f.Command
}

func (c *common) describe(args []string) error {
	name, err := parseOneName(args)
	if err != nil {
		return err
	}
	return c.onCluster(func(ctx context.Context) error {
		description, err := c.Describe(ctx, name)
		if err != nil {
			return err
		}
		return cli.IgnoreClosedPipe(tokenprinters.PrintDescription(c.Out, c.Format, description))
	})
}

type waitFlags struct {
	credentialOutput
	keys []string
}

func newWaitCommand(factory *cli.Factory, name string) *cobra.Command {
	var f waitFlags
	f.Timeout = 30 * time.Second
	f.define(factory, f.run, &cobra.Command{
		Use:   name + " (NAME | --service-account SA)",
		Short: "Wait until a token's Secret is ready",
		Long: `
			Wait until a token's Secret exists and is ready, then print "secret/NAME ready", or with -o the token
			itself.

			A missing Secret or namespace is waited for. A Secret that is deleted, or can never be ready, fails at
			once.`,
		Example: `
			# Wait for the token controller to fill a Secret, and read the token
			TOKEN=$(kubectl ops tokens wait ci-token -o token)

			# Wait for keys in a Secret of any type
			kubectl ops tokens wait web-tls --key tls.crt --key tls.key --timeout 5m`,
		ValidArgsFunction: f.completeFirst(f.tokenNames),
	})
	f.addAccountFlag("Wait for any legacy token of this service account")
	f.Flags().StringSliceVar(&f.keys, "key", nil,
		"Wait for this key to be non-empty, in a Secret of any type (repeatable)")
	f.GroupFlags("Selection", "service-account", "key")
	f.addOutputFlags()
	return f.Command
}

func (f *waitFlags) run(args []string) (err error) {
	for _, key := range f.keys {
		if len(validation.IsConfigMapKey(key)) > 0 {
			return cli.UsageErrorf("invalid --key %q: a key has only letters, digits, '-', '_' and '.'", key)
		}
	}
	options := tokens.WaitOptions{ServiceAccount: f.account, Keys: f.keys}
	switch {
	case f.account == "":
		options.Name, err = parseOneName(args)
	case len(args) > 0:
		return cli.UsageErrorf("give a NAME or --service-account, not both")
	case len(f.keys) > 0:
		return cli.UsageErrorf("--key needs a Secret's NAME, not --service-account")
	}
	if err := cmp.Or(err, f.open()); err != nil {
		return err
	}
	wantsValue := f.Format.Given() || f.file != nil
	if wantsValue {
		options.Output = f.wanted
	}
	return f.onCluster(func(ctx context.Context) error {
		credential, err := f.Wait(ctx, options)
		if err == nil && wantsValue {
			err = f.checkDestination(credential.Subject, nil)
		}
		if err == nil && wantsValue {
			err = f.write(credential)
		}
		if err != nil || wantsValue && f.usesStdout() {
			return err
		}
		_, err = fmt.Fprintf(f.Out, "secret/%s ready\n", printers.Clean(credential.Name))
		return cli.IgnoreClosedPipe(err)
	})
}
