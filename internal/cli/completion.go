package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// CompletionTimeout is as long as anyone would wait on the Tab key.
const CompletionTimeout = 10 * time.Second

// completeFlags completes the connection flags, which kubectl does only for its own commands.
func (f *Factory) completeFlags(root *cobra.Command) {
	for name, complete := range map[string]cobra.CompletionFunc{
		"namespace": f.completeNamespaces,
		"context": completeEntries(f, func(config clientcmdapi.Config) map[string]*clientcmdapi.Context {
			return config.Contexts
		}),
		"cluster": completeEntries(f, func(config clientcmdapi.Config) map[string]*clientcmdapi.Cluster {
			return config.Clusters
		}),
		"user": completeEntries(f, func(config clientcmdapi.Config) map[string]*clientcmdapi.AuthInfo {
			return config.AuthInfos
		}),
	} {
		cobra.CheckErr(root.RegisterFlagCompletionFunc(name, complete))
	}
}

func completeEntries[Entry any](f *Factory, section func(clientcmdapi.Config) map[string]Entry) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		config, _ := f.flags.ToRawKubeConfigLoader().RawConfig()
		return CompleteFrom(slices.Collect(maps.Keys(section(config))), typed)
	}
}

func (f *Factory) completeNamespaces(
	command *cobra.Command, _ []string, typed string,
) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), CompletionTimeout)
	defer cancel()
	var names []string
	if client, err := f.Connect(); err == nil {
		if list, err := client.Core.Namespaces().List(ctx, metav1.ListOptions{}); err == nil {
			for _, namespace := range list.Items {
				names = append(names, namespace.Name)
			}
		}
	}
	return CompleteFrom(names, typed)
}

// CompleteFrom completes what was typed with those of the names that fit.
func CompleteFrom(names []string, typed string) ([]string, cobra.ShellCompDirective) {
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) })
	slices.Sort(names)
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}
