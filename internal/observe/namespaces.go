package observe

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// namespaces reads their labels, if some pod's affinity or a webhook selects on them.
func (r *collector) namespaces(ctx context.Context, pods []*cluster.Pod) error {
	wanted := r.namespacesForWebhooks(pods).Difference(sets.KeySet(r.Namespaces))
	all := r.namespaceGetter().in("", r.PageSize)
	switch {
	case !r.Whole:
		return each(ctx, wanted.UnsortedList(), func(ctx context.Context, name string) error {
			one := kube.NewQuery(r.Client, r.Client.Core.Namespaces(), onlyNamed(name), func(namespace *corev1.Namespace) named[labels.Set] {
				return named[labels.Set]{cluster.KindNamespace.Named("", namespace.Name), labelsOf(namespace)}
			})
			return r.doWithout(ctx, r.listNamespaces(ctx, one), "namespaces")
		})
	case r.Namespaces == nil && slices.ContainsFunc(slices.Collect(maps.Values(r.Pods)), selectsNamespaces):
		return r.tolerate(ctx, r.listNamespaces(ctx, all), "namespaces", cluster.CheckNamespaceAffinity)
	case len(wanted) > 0:
		return r.doWithout(ctx, r.listNamespaces(ctx, all), "namespaces")
	default:
		return nil
	}
}

func (r *Reader) namespaceGetter() getter[labels.Set] {
	anywhere := func(string) corev1client.NamespaceInterface { return r.Client.Core.Namespaces() }
	return newGetter(r.Client, cluster.KindNamespace, anywhere, labelsOf).cachedIn(r.caches.namespaces)
}

func labelsOf(namespace *corev1.Namespace) *labels.Set { return new(labels.Set(namespace.Labels)) }

func (r *collector) listNamespaces(ctx context.Context, namespaces query[named[labels.Set]]) error {
	listing, err := namespaces.List(ctx)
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
