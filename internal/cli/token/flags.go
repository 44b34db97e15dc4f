package token

import (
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

// ttlValue is a duration or "never". It stays zero until it is given.
type ttlValue struct{ target *time.Duration }

func (t ttlValue) Set(text string) (err error) {
	if strings.EqualFold(text, "never") {
		*t.target = tokens.Never
		return nil
	}
	// kubeadm reads 0 as never, and kubectl as its default.
	if *t.target, err = cli.ParseDuration(text); err == nil && *t.target == 0 {
		return errors.New(`write "never" for a token that does not expire`)
	}
	return err
}

func (t ttlValue) String() string { return "" }
func (t ttlValue) Type() string   { return "duration|never" }

func addLifetimeFlags(command *cobra.Command, ttl, minTTL *time.Duration, defaults string) {
	command.Flags().Var(ttlValue{ttl}, "ttl", "How long the token lives, such as 90m or 30d (default "+defaults+")")
	command.Flags().Var(cli.DurationValue(minTTL), "min-ttl", "Accept a bound token that the server shortens, down to this")
}

// optionalDurationValue is a duration flag that is nil until it is given.
type optionalDurationValue struct{ target **time.Duration }

func (o optionalDurationValue) Set(text string) error {
	*o.target = new(time.Duration)
	return cli.DurationValue(*o.target).Set(text)
}

func (o optionalDurationValue) String() string { return "" }
func (o optionalDurationValue) Type() string   { return "duration" }

// choicesValue is a flag that takes several of a few words, repeated or with commas.
type choicesValue[T ~string] struct {
	target  *[]T
	choices []string
}

func addChoicesFlag[T ~string](command *cobra.Command, target *[]T, name, usage string, choices ...T) {
	value := choicesValue[T]{target: target}
	for _, choice := range choices {
		value.choices = append(value.choices, string(choice))
	}
	command.Flags().Var(value, name, usage+": "+strings.Join(value.choices, ", "))
	cli.CompleteFlag(command, name, value.choices)
}

func (c choicesValue[T]) Set(text string) error {
	for word := range strings.SplitSeq(text, ",") {
		var choice T
		if err := cli.ChoiceValue(&choice, c.choices).Set(strings.TrimSpace(word)); err != nil {
			return err
		}
		*c.target = append(*c.target, choice)
	}
	return nil
}

func (c choicesValue[T]) String() string { return "" }
func (c choicesValue[T]) Type() string   { return "strings" }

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
type roleValue struct {
	kind  token.ObjectKind
	roles *[]tokens.Role
}

func (r roleValue) Set(text string) error {
	for name := range strings.SplitSeq(text, ",") {
		namespace, bare, elsewhere := strings.Cut(name, "/")
		if !elsewhere {
			namespace, bare = "", name
		}
		if bare == "" || len(rest.IsValidPathSegmentName(bare)) > 0 || elsewhere && !token.ValidNames(namespace) {
			return errors.New("give a role as NAME, or as NAMESPACE/NAME to bind it in another namespace")
		}
		*r.roles = append(*r.roles, tokens.Role{ObjectRef: token.ObjectRef{Kind: r.kind, Name: bare}, Namespace: namespace})
	}
	return nil
}

func (r roleValue) String() string { return "" }
func (r roleValue) Type() string   { return "[namespace/]name" }

func addRoleFlags(command *cobra.Command, roles *[]tokens.Role) {
	command.Flags().Var(roleValue{token.RoleKind, roles}, "role", "Give the token a temporary service account with this Role (repeatable)")
	command.Flags().Var(roleValue{token.ClusterRoleKind, roles}, "clusterrole", "The same with a ClusterRole, which is bound in one namespace only (repeatable)")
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
	command.Flags().BoolVar(wait, "wait", true, "Return only once every API server rejects what was revoked, which takes 11s")
}
