package token

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// common is what every token command has: the flags that they share, and the cluster.
type common struct {
	cli.Base
	// Cluster can make requests once connect has succeeded.
	tokens.Cluster
	allNamespaces bool
	// account is --service-account. It is checked after parsing, as pflag quotes what it rejects.
	account  string
	reporter tokenprinters.Reporter
}

// define has the command call run, and gives it --timeout.
func (c *common) define(factory *cli.Factory, run func(args []string) error, command *cobra.Command) {
	c.Observer = &c.reporter
	c.Define(factory, func(args []string) (err error) {
		c.reporter.Results, c.reporter.Messages, c.reporter.DryRun = c.Console.Results(), c.ErrOut, c.DryRun
		// By Given, so that an unset variable is an error and not the same as no flag.
		if c.Given("service-account") {
			c.account, err = token.ParseAccountName(c.account)
			if err != nil {
				return cli.UsageErrorf("invalid --service-account: %w", err)
			}
		}
		// A bootstrap token is a valid selector, and would go into a URL, and so into audit logs.
		if c.Given("selector") && token.Parse(c.Flag("selector").Value.String()).Type == token.Bootstrap {
			return cli.UsageErrorf("-l has a token, not a label; pipe it to `kubectl ops tokens revoke --stdin`")
		}
		switch err := run(args); {
		case tokens.IsRefusal(err):
			return cli.WithExitCode(cli.ExitRefused, err)
		case errors.As(err, new(token.InputError)):
			return cli.WithExitCode(cli.ExitUsage, err)
		default:
			return err
		}
	}, command)
	c.AddTimeoutFlag()
}

func (c *common) connect() error {
	client, err := c.Connect()
	if err == nil {
		err = c.useNamespace(client)
	}
	if c.allNamespaces {
		c.Scope = tokens.Scope{}
	}
	return err
}

// useNamespace makes the Cluster that of a client, and of the namespace in effect.
func (c *common) useNamespace(client *kube.Client) error {
	namespace, explicit, err := c.Namespace()
	c.Client, c.Scope = client, tokens.Scope{Namespace: namespace, WithBootstrap: !explicit}
	return err
}

// onCluster connects, and runs under the deadline.
func (c *common) onCluster(run func(context.Context) error) error {
	if err := c.connect(); err != nil {
		return err
	}
	return c.WithDeadline(run)
}

// splitProgram separates a command's own arguments from the COMMAND after "--", and checks that this can be run.
func (c *common) splitProgram(args []string) (own, program []string, err error) {
	dash := c.ArgsLenAtDash()
	switch {
	case dash < 0:
		return args, nil, nil
	case dash == len(args):
		return nil, nil, cli.UsageErrorf("-- must be followed by a COMMAND")
	}
	return args[:dash], args[dash:], cli.CheckProgram("COMMAND", args[dash])
}

// noTokenArgs is cobra.NoArgs without the quotation: the stray argument may be a token.
func noTokenArgs(hint string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		return cli.UsageErrorIf(len(args) > 0, "this command takes no arguments; %s", hint)
	}
}

func parseOneName(args []string) (token.Name, error) {
	if len(args) != 1 {
		return token.Name{},
			cli.UsageErrorf("give one NAME: a Secret's name, secret/NAME, a bootstrap token's ID or a series")
	}
	return token.ParseName(args[0])
}

// completeFirst completes the argument of a command that takes one.
func (c *common) completeFirst(list cli.Lister) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return c.CompleteFromServer(list)(command, args, typed)
	}
}

func (c *common) accountNames(ctx context.Context, client *kube.Client, _ string) []string {
	_ = c.useNamespace(client) // the same kubeconfig has given the client
	accounts, _ := c.ServiceAccounts(ctx, c.Scope.Namespace)
	return lists.Map(accounts, (*corev1.ServiceAccount).GetName)
}

// tokenNames returns every form of NAME.
func (c *common) tokenNames(ctx context.Context, client *kube.Client, typed string) (names []string) {
	_ = c.useNamespace(client)
	listing, err := c.List(ctx, tokens.ListOptions{})
	if err != nil {
		return nil
	}
	for _, tok := range listing.Tokens {
		if strings.Contains(typed, "/") {
			names = append(names, "secret/"+tok.Name)
		} else {
			names = append(names, tok.Name, tok.ID, tok.Series)
		}
	}
	return names
}
