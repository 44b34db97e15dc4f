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

	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// CompletionTimeout is as long as anyone would wait on the Tab key.
const CompletionTimeout = 10 * time.Second

// completeFlags completes the connection flags, which kubectl does only for its own commands.
func (f *Factory) completeFlags(root *cobra.Command) {
	CompleteFlagWith(root, "namespace", f.CompleteFromServer(namespaceNames))
	for _, name := range []string{"context", "cluster", "user"} {
		complete := func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
			config := f.kubeconfig()
			entries := map[string]iter.Seq[string]{
				"context": maps.Keys(config.Contexts),
				"cluster": maps.Keys(config.Clusters),
				"user":    maps.Keys(config.AuthInfos),
			}
			return CompleteFrom(slices.Collect(entries[name]), typed)
		}
		CompleteFlagWith(root, name, complete)
	}
}

func namespaceNames(ctx context.Context, client *kube.Client, _ []string, _ string) []string {
	list, err := client.Core.Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	return report.Each(list.Items, func(namespace corev1.Namespace) string { return namespace.Name })
}

// CompleteFromServer completes with the names that list returns. A shell has nowhere to show an error, so a
// failure offers nothing.
func (f *Factory) CompleteFromServer(
	list func(ctx context.Context, client *kube.Client, args []string, typed string) []string,
) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), CompletionTimeout)
		defer cancel()
		var names []string
		if client, err := f.Connect(); err == nil {
			names = list(ctx, client, args, typed)
		}
		return CompleteFrom(names, typed)
	}
}

// CompleteFlag completes a flag with fixed words.
func CompleteFlag(command *cobra.Command, name string, words []string) {
	CompleteFlagWith(command, name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// CompleteFlagWith completes a flag with what a function returns.
func CompleteFlagWith(command *cobra.Command, name string, complete cobra.CompletionFunc) {
	// This fails only for a flag that does not exist or has a completion already.
	cobra.CheckErr(command.RegisterFlagCompletionFunc(name, complete))
}

// CompleteFrom completes what was typed with those of the names that fit.
func CompleteFrom(names []string, typed string) ([]string, cobra.ShellCompDirective) {
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) })
	slices.Sort(names)
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}
