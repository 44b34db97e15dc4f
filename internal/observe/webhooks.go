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

// webhooks lists the admission webhooks. They stay nil if no validating one could be read.
func (r *collector) webhooks(ctx context.Context) error {
	if known := r.memory.freshWebhooks(); known != nil {
		r.Webhooks = known
		return nil
	}
	const validating, mutating = "validatingwebhookconfigurations", "mutatingwebhookconfigurations"
	queries := map[string]kube.Query[[]*cluster.Webhook]{
		validating: queryOf(r.Reader, "", kube.Selection{}, cluster.FromValidatingWebhooks),
		mutating:   queryOf(r.Reader, "", kube.Selection{}, cluster.FromMutatingWebhooks),
	}
	found := map[string][]*cluster.Webhook{}
	err := each(ctx, []string{validating, mutating}, func(ctx context.Context, resource string) error {
		listing, err := queries[resource].List(ctx)
		if err == nil {
			r.update(func() { found[resource] = slices.Concat(listing.Items...) })
		}
		return r.doWithout(ctx, err, resource)
	})
	if _, read := found[validating]; read {
		r.Webhooks = append([]*cluster.Webhook{}, slices.Concat(found[validating], found[mutating])...)
		r.memory.setWebhooks(r.Webhooks)
	}
	return err
}

// webhookBackends reads the Services of the fail-closed webhooks that could have a backend among
// these pods, and all backends of those that do.
func (r *collector) webhookBackends(ctx context.Context, pods []*cluster.Pod) error {
	namespaces, wanted := namespacesOf(pods), sets.New[cluster.Ref]()
	for _, webhook := range r.Webhooks {
		_, read := r.Services[webhook.Service]
		if webhook.FailsClosed && namespaces.Has(webhook.Service.Namespace) && !read {
			wanted.Insert(webhook.Service)
		}
	}
	err := each(ctx, wanted.UnsortedList(), func(ctx context.Context, ref cluster.Ref) error {
		listing, err := queryOf(r.Reader, ref.Namespace, onlyNamed(ref.Name), cluster.NewService).List(ctx)
		r.update(func() {
			r.Services[ref] = nil
			for _, service := range listing.Items {
				r.Services[service.Ref] = service
			}
		})
		return r.doWithout(ctx, err, "services")
	})
	if err != nil {
		return err
	}
	selectors := map[cluster.Ref]labels.Selector{}
	for service := range maps.Values(r.Services) {
		if service != nil && !r.HasPodsOf(service.Ref) && slices.ContainsFunc(pods, service.Selects) {
			selectors[service.Ref] = service.Selector
		}
	}
	return r.podsInScopes(ctx, scopesFor(selectors))
}

// onlyNamed reads one object by a list, since the roles in deploy/rbac have no get for its kind.
func onlyNamed(name string) kube.Selection { return withField("metadata.name", name) }

func namespacesOf(pods []*cluster.Pod) sets.Set[string] {
	namespaces := sets.New[string]()
	for _, pod := range pods {
		namespaces.Insert(pod.Namespace)
	}
	return namespaces
}

// namespacesForWebhooks lists the namespaces whose labels decide whether a webhook is called for
// the eviction of one of these pods, or for the replacement of its own backend.
func (r *collector) namespacesForWebhooks(pods []*cluster.Pod) sets.Set[string] {
	wanted := sets.New[string]()
	for _, webhook := range r.Webhooks {
		switch service := r.Services[webhook.Service]; {
		case !webhook.NeedsNamespaceLabels():
		case webhook.OnEvictions:
			return namespacesOf(pods)
		case webhook.OnPods && service != nil && slices.ContainsFunc(pods, service.Selects):
			wanted.Insert(service.Namespace)
		}
	}
	return wanted
}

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

func (r *collector) listNamespaces(
	ctx context.Context, list func(context.Context) (kube.Listing[named[labels.Set]], error),
) error {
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
