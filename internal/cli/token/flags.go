package token

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens"
	"github.com/kubectl-ops/kubectl-ops/internal/tokens/token"
)

// parsedValue is a flag that a function parses. Its target stays zero until it is given.
type parsedValue struct {
	typeName string
	set      func(text string) error
}

func (p parsedValue) Set(text string) error { return p.set(text) }
func (p parsedValue) String() string        { return "" }
func (p parsedValue) Type() string          { return p.typeName }

// listValue is a flag that takes several words, repeated or with commas.
func listValue(typeName string, add func(word string) error) parsedValue {
	return parsedValue{typeName, func(text string) (err error) {
		for word := range strings.SplitSeq(text, ",") {
			err = cmp.Or(err, add(strings.TrimSpace(word)))
		}
		return err
	}}
}

func optionalDuration(target **time.Duration) parsedValue {
	return parsedValue{"duration", func(text string) error {
		*target = new(time.Duration)
		return cli.DurationValue(*target).Set(text)
	}}
}

func addLifetimeFlags(command *cobra.Command, ttl, minTTL *time.Duration, defaults string) {
	command.Flags().Var(parsedValue{"duration|never", func(text string) (err error) {
		if strings.EqualFold(text, "never") {
			*ttl = tokens.Never
			return nil
		}
		*ttl, err = cli.ParseDuration(text)
		// kubeadm reads 0 as never, and kubectl as its default.
		if err == nil && *ttl == 0 {
			return errors.New(`write "never" for a token that does not expire`)
		}
		return err
	}}, "ttl", "How long the token lives, such as 90m or 30d (default "+defaults+")")
	command.Flags().Var(cli.DurationValue(minTTL), "min-ttl",
		"Accept a bound token that the server shortens, down to this")
}

// addChoicesFlag adds a flag that takes several of a few words.
func addChoicesFlag[T ~string](command *cobra.Command, target *[]T, name, usage string, choices ...T) {
	var words []string
	for _, choice := range choices {
		words = append(words, string(choice))
	}
	command.Flags().Var(listValue("strings", func(word string) error {
		var choice T
		err := cli.ChoiceValue(&choice, words).Set(word)
		*target = append(*target, choice)
		return err
	}), name, usage+": "+strings.Join(words, ", "))
	cli.CompleteFlag(command, name, words)
}

// addSelectorFlags adds -A and -l.
func addSelectorFlags(command *cobra.Command, allNamespaces *bool, selector *labels.Selector, usage string) {
	command.Flags().BoolVarP(allNamespaces, "all-namespaces", "A", false, "Look in every namespace")
	command.Flags().VarP(cli.SelectorValue(selector), "selector", "l", usage)
	cli.OneValueOnly(command.Flag("selector"))
}

// addTokenScopeFlags adds the flags that list and prune share.
func addTokenScopeFlags(command *cobra.Command, allNamespaces *bool, filter *tokens.Filter) {
	addSelectorFlags(command, allNamespaces, &filter.Selector, "Only tokens whose Secrets have these labels")
	addChoicesFlag(command, &filter.Types, "type", "Only tokens of these types", token.Types()...)
}

// roleValue is --role or --clusterrole, which add to one list.
func roleValue(kind token.ObjectKind, roles *[]tokens.Role) parsedValue {
	return listValue("[namespace/]name", func(word string) error {
		namespace, name, elsewhere := strings.Cut(word, "/")
		if !elsewhere {
			namespace, name = "", word
		}
		if name == "" || len(rest.IsValidPathSegmentName(name)) > 0 || elsewhere && !token.ValidNames(namespace) {
			return errors.New("give a role as NAME, or as NAMESPACE/NAME to bind it in another namespace")
		}
		*roles = append(*roles, tokens.Role{ObjectRef: token.ObjectRef{Kind: kind, Name: name}, Namespace: namespace})
		return nil
	})
}

func addRoleFlags(command *cobra.Command, roles *[]tokens.Role) {
	command.Flags().Var(roleValue(token.RoleKind, roles), "role",
		"Give the token a temporary service account with this Role (repeatable)")
	command.Flags().Var(roleValue(token.ClusterRoleKind, roles), "clusterrole",
		"The same with a ClusterRole, which is bound in one namespace only (repeatable)")
}

// addMetadataFlags adds the flags that describe a new token.
func addMetadataFlags(command *cobra.Command, spec *tokens.Spec) {
	command.Flags().StringArrayVar(&spec.Audiences, "audience", nil,
		"Who is to accept a bound token (repeatable; default the API server)")
	command.Flags().StringVar(&spec.Description, "description", "", "What the token is for")
	command.Flags().StringToStringVar(&spec.Labels, "labels", nil, "Labels for the token's Secret, as KEY=VALUE,...")
}

// addRevocationFlags adds the flags that revoke and rotate share.
func addRevocationFlags(command *cobra.Command, force, wait *bool) {
	command.Flags().BoolVar(force, "force", false, "Revoke a token even if pods or pod templates use its Secret")
	command.Flags().BoolVar(wait, "wait", true,
		"Return only once every API server rejects what was revoked, which takes 11s")
}
