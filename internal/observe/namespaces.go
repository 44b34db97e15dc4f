package observe

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// namespaces reads their labels, if some pod's affinity or a webhook selects on them.
func (r *collector) namespaces(ctx context.Context, pods []*cluster.Pod) error {
	wanted := r.namespacesForWebhooks(pods).Difference(sets.KeySet(r.Namespaces))
	namespaces := getterOf(r.Reader, labelsOf)
	all := namespaces.in("").List
	switch {
	case !r.Whole:
		return each(ctx, wanted.UnsortedList(), func(ctx context.Context, name string) error {
			return r.doWithout(ctx, r.listNamespaces(ctx, namespaces.query("", onlyNamed(name)).List), "namespaces")
		})
	case r.Namespaces == nil && slices.ContainsFunc(slices.Collect(maps.Values(r.Pods)), selectsNamespaces):
		return r.tolerate(ctx, r.listNamespaces(ctx, all), "namespaces", cluster.CheckNamespaceAffinity)
	case len(wanted) > 0:
		return r.doWithout(ctx, r.listNamespaces(ctx, all), "namespaces")
	default:
		return nil
	}
}

func labelsOf(namespace *corev1.Namespace) *labels.Set { return new(labels.Set(namespace.Labels)) }

func (r *collector) listNamespaces(ctx context.Context, list func(context.Context) (kube.Listing[named[labels.Set]], error)) error {
	listing, err := list(ctx)
	if err != nil {
		return err
	}
	r.update(func() {
		if r.Namespaces == nil {
			r.Namespaces = map[string]labels.Set{}
		}
		for _, namespace := range listing.Items {
			r.Namespaces[namespace.Name] = *namespace.object
		}
	})
	return nil
}

func selectsNamespaces(pod *cluster.Pod) bool { return pod.Requirements.SelectsNamespaces() }
