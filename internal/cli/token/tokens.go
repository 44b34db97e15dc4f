// Package token holds the commands on tokens.
package token

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/util/templates"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// Section holds the commands on tokens.
func Section() cli.Section { return cli.Section{Title: "Tokens", Commands: tokenCommands} }

// tokenCommands returns the tokens group and its two shortcuts.
func tokenCommands(factory *cli.Factory) []*cobra.Command {
	group := cli.AsGroup(&cobra.Command{
		Use:     "tokens",
		Aliases: []string{"token"},
		Short:   "List, create, rotate and revoke tokens",
		Long: templates.LongDesc(`
			List, create, rotate and revoke three types of token:

			* bound: for a service account. It expires, and is stored nowhere. Choose this if you can.
			* legacy: for a service account. It never expires, and is stored in a Secret.
			* bootstrap: for joining a node with kubeadm.

			A NAME is a Secret's name, secret/NAME, a bootstrap token's ID, or a series given to create with --name.`),
		Example: templates.Examples(`
			# Run one command with the right to edit one namespace
			kubectl ops tokens exec -n shop --clusterrole edit -- helm upgrade shop ./chart

			# List every token, with how much it may do
			kubectl ops tokens list -A --access

			# Revoke every token that a log gives away
			kubectl ops tokens revoke -f build.log`),
	})
	group.AddCommand(
		newListCommand(factory, "list"), newDescribeCommand(factory), newInspectCommand(factory),
		newCreateCommand(factory), newExecCommand(factory), newGenerateCommand(factory), newWaitCommand(factory,
			"wait"),
		newRotateCommand(factory), newRevokeCommand(factory), newPruneCommand(factory),
	)
	commands := []*cobra.Command{group, newListCommand(factory, "list-tokens"),
		newWaitCommand(factory, "wait-for-token")}
	for _, command := range commands {
		command.SetFlagErrorFunc(explainFlagError)
	}
	return commands
}

// session is what every token command works with.
type session struct {
	client *tokens.Client
	scope  tokens.Scope
}

// withSession connects, runs under the deadline, and gives the errors of package tokens their exit codes.
func withSession(
	ctx context.Context, factory *cli.Factory, timeout time.Duration, observer tokens.Observer,
	run func(context.Context, session) error,
) error {
	client, err := factory.Connect()
	if err != nil {
		return err
	}
	namespace, explicit, err := factory.Namespace()
	if err != nil {
		return err
	}
	err = cli.WithDeadline(ctx, timeout, func(ctx context.Context) error {
		return run(ctx, session{
			tokens.NewClient(client, observer), tokens.Scope{Namespace: namespace, WithBootstrap: !explicit},
		})
	})
	if _, refused := errors.AsType[*tokens.RefusedError](err); refused {
		return cli.WithExitCode(cli.ExitRefused, err)
	}
	if _, invalid := errors.AsType[*tokens.SpecError](err); invalid {
		return cli.WithExitCode(cli.ExitUsage, err)
	}
	return err
}

func tokenProgress(factory *cli.Factory) *tokenprinters.Reporter {
	return &tokenprinters.Reporter{Results: factory.Console.Results(), Messages: factory.ErrOut}
}

// scopeFor applies -A.
func (s session) scopeFor(allNamespaces bool) tokens.Scope {
	if allNamespaces {
		return tokens.Scope{Namespace: metav1.NamespaceAll}
	}
	return s.scope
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

func parseTokenNames(args []string) ([]token.Name, error) {
	names := make([]token.Name, len(args))
	for i, arg := range args {
		var err error
		names[i], err = token.ParseName(arg)
		if err != nil {
			return nil, cli.WithExitCode(cli.ExitUsage, err)
		}
	}
	return names, nil
}

func parseTokenName(args []string) (token.Name, error) {
	if len(args) != 1 {
		return token.Name{},
			cli.UsageErrorf("give one NAME: a Secret's name, secret/NAME, a bootstrap token's ID or a series")
	}
	names, err := parseTokenNames(args)
	if err != nil {
		return token.Name{}, err
	}
	return names[0], nil
}

// accountFlag is --service-account. It is checked after parsing, as pflag quotes what it rejects.
type accountFlag struct {
	command *cobra.Command
	text    string
}

func addAccountFlag(factory *cli.Factory, command *cobra.Command, flag *accountFlag, usage string) {
	flag.command = command
	command.Flags().StringVar(&flag.text, "service-account", "", usage)
	cli.OneValueOnly(command.Flag("service-account"))
	cobra.CheckErr(command.RegisterFlagCompletionFunc("service-account", completeAccounts(factory)))
}

// name returns "" if the flag was not given. Given empty, as by an unset variable, it is an error.
func (f *accountFlag) name() (string, error) {
	if !f.command.Flags().Changed("service-account") {
		return "", nil
	}
	name, err := token.ParseAccountName(f.text)
	if err != nil {
		return "", cli.UsageErrorf("invalid --service-account: %w", err)
	}
	return name, nil
}

// runFunc is a command's RunE.
type runFunc = func(*cobra.Command, []string) error

func bind(factory *cli.Factory, run func(context.Context, *cli.Factory, []string) error) runFunc {
	return func(command *cobra.Command, args []string) error { return run(command.Context(), factory, args) }
}

// bindWithProgram separates a command's own arguments from the COMMAND after "--", and checks that this can be run.
func bindWithProgram(factory *cli.Factory, run func(context.Context, *cli.Factory, []string, []string) error) runFunc {
	return func(command *cobra.Command, args []string) error {
		dash := command.ArgsLenAtDash()
		if dash < 0 {
			dash = len(args)
		} else if dash == len(args) {
			return cli.UsageErrorf("-- must be followed by a COMMAND")
		} else if err := cli.CheckProgram("COMMAND", args[dash]); err != nil {
			return err
		}
		return run(command.Context(), factory, args[:dash], args[dash:])
	}
}

// explainFlagError names our flag where the user typed one of `kubeadm token` or `kubectl create token`.
func explainFlagError(_ *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if ours := ourSpelling(unknown.GetSpecifiedName()); ours != "" {
			return cli.UsageErrorf("%w; %s", err, ours)
		}
	}
	return cli.WithExitCode(cli.ExitUsage, err)
}

func ourSpelling(theirs string) string {
	switch theirs {
	case "duration":
		return "use --ttl"
	case "print-join-command":
		return "use `create --type bootstrap -o join-command`"
	case "certificate-key":
		return "use --certificate-key-file, which keeps the key out of the shell's history"
	case "config":
		return "give the settings as flags: --type bootstrap, --ttl, --usages, --groups, " +
			"--description and --token-stdin"
	case "bound-object-kind", "bound-object-name", "bound-object-uid":
		return "--type bound, the default, binds the token to a Secret that is made for it"
	case "template":
		return "use -o go-template=TEMPLATE or -o jsonpath=TEMPLATE"
	case "experimental-output":
		return "use -o"
	case "allow-missing-template-keys", "show-managed-fields":
		return "leave it out: -o allows missing keys, and prints no managed fields"
	default:
		return ""
	}
}

func completeAccounts(factory *cli.Factory) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return completeFromTokens(factory, command, typed, func(ctx context.Context, s session) ([]string, error) {
			return s.client.ServiceAccounts(ctx, s.scope.Namespace)
		})
	}
}

// completeTokens offers every form of NAME that is not on the command line yet.
func completeTokens(factory *cli.Factory) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		return completeFromTokens(factory, command, typed, func(ctx context.Context, s session) ([]string, error) {
			listing, err := s.client.List(ctx, s.scope, tokens.ListOptions{})
			if err != nil {
				return nil, err
			}
			var names []string
			for _, tok := range listing.Tokens {
				if strings.Contains(typed, "/") {
					names = append(names, token.SecretKind.Ref(tok.Name))
				} else {
					names = append(names, tok.Name, tok.ID, tok.Series)
				}
			}
			return slices.DeleteFunc(names, func(name string) bool {
				return name == "" || slices.Contains(args, name)
			}), nil
		})
	}
}

// completeFromTokens offers nothing if the cluster fails: a shell has nowhere to show why.
func completeFromTokens(
	factory *cli.Factory, command *cobra.Command, typed string, read func(context.Context, session) ([]string, error),
) ([]string, cobra.ShellCompDirective) {
	var names []string
	silent := &tokenprinters.Reporter{Results: io.Discard, Messages: io.Discard}
	_ = withSession(command.Context(), factory, cli.CompletionTimeout, silent,
		func(ctx context.Context, s session) (err error) {
			names, err = read(ctx, s)
			return err
		})
	return cli.CompleteFrom(names, typed)
}

func firstArgOnly(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(command, args, typed)
	}
}
