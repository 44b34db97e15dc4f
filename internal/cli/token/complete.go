package token

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/printers/tokenprinters"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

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
			return slices.DeleteFunc(names, func(name string) bool { return name == "" || slices.Contains(args, name) }), nil
		})
	}
}

// completeFromTokens offers nothing if the cluster fails: a shell has nowhere to show why.
func completeFromTokens(factory *cli.Factory, command *cobra.Command, typed string, read func(context.Context, session) ([]string, error)) ([]string, cobra.ShellCompDirective) {
	var names []string
	silent := &tokenprinters.Reporter{Results: io.Discard, Messages: io.Discard}
	_ = withSession(command.Context(), factory, cli.CompletionTimeout, silent, func(ctx context.Context, s session) (err error) {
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
