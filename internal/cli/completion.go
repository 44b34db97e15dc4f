package cli

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// completionTimeout is as long as anyone would wait on the Tab key.
const completionTimeout = 10 * time.Second

// completeConnectionFlags completes -n, --context and the like, which kubectl does only for its own commands.
func (b *Base) completeConnectionFlags() {
	// The arguments are left out, since an account often has the name of its namespace.
	b.CompleteFlagWith("namespace",
		func(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			return b.CompleteFromServer(namespaceNames)(command, nil, typed)
		})
	for _, name := range []string{"context", "cluster", "user"} {
		b.CompleteFlagWith(name, func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			config := b.kubeconfig()
			entries := map[string]iter.Seq[string]{
				"context": maps.Keys(config.Contexts),
				"cluster": maps.Keys(config.Clusters),
				"user":    maps.Keys(config.AuthInfos),
			}
			return completeFrom(slices.Collect(entries[name]), typed)
		})
	}
}

func namespaceNames(ctx context.Context, client *kube.Client, _ string) []string {
	list, err := client.Core.Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	return lists.Map(list.Items, func(namespace corev1.Namespace) string { return namespace.Name })
}

// Lister returns the names that could complete what was typed.
type Lister func(ctx context.Context, client *kube.Client, typed string) []string

// CompleteFromServer completes with the names that list returns, but for those that are arguments already. A shell
// has nowhere to show an error, so a failure offers nothing.
func (b *Base) CompleteFromServer(list Lister) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		var names []string
		if client, err := b.Connect(); err == nil {
			names = lists.Reject(list(ctx, client, typed), sets.New(args...).Insert("").Has)
		}
		return completeFrom(names, typed)
	}
}

// CompleteFlag completes a flag with fixed words.
func (b *Base) CompleteFlag(name string, words []string) {
	b.CompleteFlagWith(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// CompleteFlagWith completes a flag with what a function returns.
func (b *Base) CompleteFlagWith(name string, complete cobra.CompletionFunc) {
	// This fails only for a flag that does not exist or has a completion already.
	cobra.CheckErr(b.RegisterFlagCompletionFunc(name, complete))
}

// completeFrom completes what was typed with those of the names that fit.
func completeFrom(names []string, typed string) ([]string, cobra.ShellCompDirective) {
	names = lists.Filter(names, func(name string) bool { return strings.HasPrefix(name, typed) })
	return sets.List(sets.New(names...)), cobra.ShellCompDirectiveNoFileComp
}
