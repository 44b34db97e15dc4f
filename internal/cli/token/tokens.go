// Package token holds the commands on tokens.
package token

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/kubectl-ops/kubectl-ops/internal/cli"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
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
		Long: `
			List, create, rotate and revoke three types of token:

			* bound: for a service account. It expires, and is stored nowhere. Choose this if you can.
			* legacy: for a service account. It never expires, and is stored in a Secret.
			* bootstrap: for joining a node with kubeadm.

			A NAME is a Secret's name, secret/NAME, a bootstrap token's ID, or a series given to create with --name.`,
		Example: `
			# Run one command with the right to edit one namespace
			kubectl ops tokens exec -n shop --clusterrole edit -- helm upgrade shop ./chart

			# List every token, with how much it may do
			kubectl ops tokens list -A --access

			# Revoke every token that a log gives away
			kubectl ops tokens revoke -f build.log`,
	})
	group.AddCommand(
		newListCommand(factory, "list"), newDescribeCommand(factory), newInspectCommand(factory),
		newCreateCommand(factory), newExecCommand(factory), newGenerateCommand(factory),
		newWaitCommand(factory, "wait"), newRotateCommand(factory), newRevokeCommand(factory), newPruneCommand(factory),
	)
	commands := []*cobra.Command{
		group, newListCommand(factory, "list-tokens"), newWaitCommand(factory, "wait-for-token"),
	}
	for _, command := range commands {
		command.SetFlagErrorFunc(explainFlagError)
	}
	return commands
}

// explainFlagError names our flag where the user typed one of `kubeadm token` or `kubectl create token`.
func explainFlagError(_ *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		err = fmt.Errorf("%w%s", err, report.Optional("; %s", ourSpelling(unknown.GetSpecifiedName())))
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

func optionalDuration(target **time.Duration) pflag.Value {
	return cli.FlagValue("duration", "", func(text string) error {
		*target = new(time.Duration)
		return cli.DurationValue(*target).Set(text)
	})
}

func addLifetimeFlags(flags *pflag.FlagSet, ttl, minTTL *time.Duration, defaults string) {
	flags.Var(cli.FlagValue("duration|never", "", func(text string) (err error) {
		if strings.EqualFold(text, "never") {
			*ttl = tokens.Never
			return nil
		}
		*ttl, err = cli.ParseDuration(text)
		// kubeadm reads 0 as never, and kubectl as its default.
		return cmp.Or(err, cli.UsageErrorIf(*ttl == 0, `write "never" for a token that does not expire`))
	}), "ttl", "How long the token lives, such as 90m or 30d (default "+defaults+")")
	flags.Var(cli.DurationValue(minTTL), "min-ttl", "Accept a bound token that the server shortens, down to this")
}

// addChoicesFlag adds a flag that takes several of a few words.
func addChoicesFlag[T ~string](to *cli.Base, target *[]T, name, usage string, choices ...T) {
	words := lists.Strings(choices)
	to.Flags().Var(cli.ListValue("strings", target, cli.Choice(choices)), name, usage+": "+strings.Join(words, ", "))
	to.CompleteFlag(name, words)
}

// addSelectorFlags adds -A and -l.
func (c *common) addSelectorFlags(selector *labels.Selector, usage string) {
	c.Flags().BoolVarP(&c.allNamespaces, "all-namespaces", "A", false, "Look in every namespace")
	cli.OneValueOnly(c.Flags().VarPF(cli.SelectorValue(selector), "selector", "l", usage))
}

func (c *common) addAccountFlag(usage string) {
	c.Flags().StringVar(&c.account, "service-account", "", usage)
	cli.OneValueOnly(c.Flag("service-account"))
	c.CompleteFlagWith("service-account", c.CompleteFromServer(c.accountNames))
}

// addFilterFlags adds the flags that list and prune share.
func (c *common) addFilterFlags(filter *tokens.Filter) {
	c.addSelectorFlags(&filter.Selector, "Only tokens whose Secrets have these labels")
	addChoicesFlag(&c.Base, &filter.Types, "type", "Only tokens of these types", token.Types()...)
}

// roleValue is --role or --clusterrole, which add to one list.
func roleValue(kind token.ObjectKind, roles *[]tokens.Role) pflag.Value {
	return cli.ListValue("[namespace/]name", roles, func(word string) (tokens.Role, error) {
		namespace, name, elsewhere := strings.Cut(word, "/")
		if !elsewhere {
			namespace, name = "", word
		}
		invalid := name == "" || len(rest.IsValidPathSegmentName(name)) > 0 || elsewhere && !token.ValidNames(namespace)
		return tokens.Role{ObjectRef: kind.Named(name), Namespace: namespace},
			cli.UsageErrorIf(invalid, "give a role as NAME, or as NAMESPACE/NAME to bind it in another namespace")
	})
}

// addSpecFlags adds the flags that create and exec share.
func addSpecFlags(flags *pflag.FlagSet, spec *tokens.Spec, defaultTTL string) {
	addLifetimeFlags(flags, &spec.TTL, &spec.MinTTL, defaultTTL)
	flags.Var(roleValue(token.RoleKind, &spec.Roles), "role",
		"Give the token a temporary service account with this Role (repeatable)")
	flags.Var(roleValue(token.ClusterRoleKind, &spec.Roles), "clusterrole",
		"The same with a ClusterRole, which is bound in one namespace only (repeatable)")
	flags.StringArrayVar(&spec.Audiences, "audience", nil,
		"Who is to accept a bound token (repeatable; default the API server)")
	flags.StringVar(&spec.Description, "description", "", "What the token is for")
	flags.StringToStringVar(&spec.Labels, "labels", nil, "Labels for the token's Secret, as KEY=VALUE,...")
}

// addRevocationFlags adds the flags that revoke and rotate share.
func addRevocationFlags(flags *pflag.FlagSet, options *tokens.RevokeOptions) {
	flags.BoolVar(&options.Force, "force", false, "Revoke a token even if pods or pod templates use its Secret")
	flags.BoolVar(&options.Wait, "wait", true,
		"Return only once every API server rejects what was revoked, which takes 11s")
}
