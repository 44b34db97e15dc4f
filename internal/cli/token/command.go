package token

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// common is what every token command has: the flags that they share, and the cluster.
type common struct {
	*cli.Factory
	// Cluster can make requests once connect has succeeded.
	tokens.Cluster
	command *cobra.Command

	timeout       time.Duration
	allNamespaces bool
	// account is --service-account. It is checked after parsing, as pflag quotes what it rejects.
	account string
	output  cli.OutputFlags
	format  printers.Format

	reporter tokenprinters.Reporter
}

// bind has the command call run, and gives it --timeout and, for these styles, -o.
func (c *common) bind(command *cobra.Command, run func(args []string) error, styles ...printers.Style) {
	c.command, c.Observer = command, &c.reporter
	cli.AddTimeoutFlag(command, &c.timeout)
	if len(styles) > 0 {
		c.output.AddTo(command, styles...)
	}
	command.RunE = func(_ *cobra.Command, args []string) (err error) {
		c.reporter.Results, c.reporter.Messages, c.reporter.DryRun = c.Console.Results(), c.ErrOut, c.DryRun
		// By Changed, so that an unset variable is an error and not the same as no flag.
		if command.Flags().Changed("service-account") {
			c.account, err = token.ParseAccountName(c.account)
			if err != nil {
				return cli.UsageErrorf("invalid --service-account: %w", err)
			}
		}
		c.format, err = c.output.Format()
		if err == nil {
			err = run(args)
		}
		switch {
		case tokens.IsRefusal(err):
			return cli.WithExitCode(cli.ExitRefused, err)
		case errors.As(err, new(token.InputError)):
			return cli.WithExitCode(cli.ExitUsage, err)
		}
		return err
	}
}

func (c *common) connect() (err error) {
	c.Client, err = c.Connect()
	if err != nil {
		return err
	}
	namespace, explicit, err := c.Namespace()
	if !c.allNamespaces {
		c.Scope = tokens.Scope{Namespace: namespace, WithBootstrap: !explicit}
	}
	return err
}

// onCluster connects, and runs under the deadline.
func (c *common) onCluster(run func(context.Context) error) error {
	if err := c.connect(); err != nil {
		return err
	}
	return cli.WithDeadline(c.command.Context(), c.timeout, run)
}

// splitProgram separates a command's own arguments from the COMMAND after "--", and checks that this can be run.
func (c *common) splitProgram(args []string) (own, program []string, err error) {
	dash := c.command.ArgsLenAtDash()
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
		if len(args) > 0 {
			return cli.UsageErrorf("this command takes no arguments; %s", hint)
		}
		return nil
	}
}

func parseOneName(args []string) (token.Name, error) {
	if len(args) != 1 {
		return token.Name{},
			cli.UsageErrorf("give one NAME: a Secret's name, secret/NAME, a bootstrap token's ID or a series")
	}
	return token.ParseName(args[0])
}

// completion offers the names that read returns, except those that are on the command line already.
func (c *common) completion(read func(ctx context.Context, typed string) []string) cobra.CompletionFunc {
	return c.CompleteFromServer(func(ctx context.Context, _ *kube.Client, args []string, typed string) []string {
		c.allNamespaces = false
		if c.connect() != nil {
			return nil
		}
		useless := func(name string) bool { return name == "" || slices.Contains(args, name) }
		return slices.DeleteFunc(read(ctx, typed), useless)
	})
}

// completeFirst is completion for a command that takes one argument.
func (c *common) completeFirst(read func(ctx context.Context, typed string) []string) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return c.completion(read)(command, args, typed)
	}
}

func (c *common) accountNames(ctx context.Context, _ string) []string {
	accounts, _ := c.ServiceAccounts(ctx, c.Scope.Namespace)
	return token.Map(accounts, (*corev1.ServiceAccount).GetName)
}

// tokenNames returns every form of NAME.
func (c *common) tokenNames(ctx context.Context, typed string) (names []string) {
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
