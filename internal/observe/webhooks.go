package observe

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// webhookList is one list of the webhooks, which the nodes of a roll share while it is recent.
type webhookList struct {
	items []*cluster.Webhook
	read  time.Time
}

// webhooks lists the admission webhooks. They stay nil if the validating ones could not be read.
func (c *collector) webhooks() {
	if last := c.lastWebhooks.Load(); last != nil && time.Since(last.read) <= recentFor {
		c.Webhooks = last.items
		return
	}
	var mutating []*cluster.Webhook
	var listing sync.WaitGroup
	listing.Go(func() { mutating = listWebhooks(c, cluster.KindMutatingWebhooks, cluster.FromMutatingWebhooks) })
	c.Webhooks = listWebhooks(c, cluster.KindValidatingWebhooks, cluster.FromValidatingWebhooks)
	listing.Wait()
	if c.Webhooks != nil {
		c.Webhooks = append(c.Webhooks, mutating...)
		c.lastWebhooks.Store(&webhookList{c.Webhooks, time.Now()})
	}
}

// listWebhooks returns nil only after a failure.
func listWebhooks[Object runtime.Object](
	c *collector, kind cluster.Kind, reduce func(Object) []*cluster.Webhook,
) []*cluster.Webhook {
	listing, err := newQuery(c.Reader, kind.All(), reduce).List(c.ctx)
	if err != nil {
		c.tolerate(err, kind.Resource(), noCheck)
		return nil
	}
	return append([]*cluster.Webhook{}, slices.Concat(listing.Items...)...)
}

// webhookBackends reads the Services of the fail-closed webhooks that could have a backend among
// these pods, and all backends of those that do.
func (c *collector) webhookBackends(pods []*cluster.Pod) {
	namespaces, wanted := namespacesOf(pods), sets.New[cluster.Ref]()
	for _, webhook := range c.Webhooks {
		_, read := c.Services[webhook.Service]
		if webhook.FailsClosed && namespaces.Has(webhook.Service.Namespace) && !read {
			wanted.Insert(webhook.Service)
		}
	}
	each(maps.Keys(wanted), func(ref cluster.Ref) {
		// The roles in deploy/rbac may list Services and namespaces, but not get them.
		listing, err := newQuery(c.Reader, ref, cluster.NewService).List(c.ctx)
		c.tolerate(err, "services", noCheck)
		c.update(func() { c.Services[ref] = cmp.Or(listing.Items...) })
	})
	selectors := map[cluster.Ref]labels.Selector{}
	for ref, service := range c.Services {
		if service != nil && !c.HasPodsOf(ref) && slices.ContainsFunc(pods, service.Selects) {
			selectors[ref] = service.Selector
		}
	}
	c.podsIn(scopesFor(selectors)...)
}

func namespacesOf(pods []*cluster.Pod) sets.Set[string] {
	return lists.Set(pods, func(pod *cluster.Pod) string { return pod.Namespace })
}

// namespacesForWebhooks lists the namespaces whose labels decide whether a webhook is called for
// the eviction of one of these pods, or for the replacement of its own backend.
func (c *collector) namespacesForWebhooks(pods []*cluster.Pod) sets.Set[string] {
	wanted := sets.New[string]()
	for _, webhook := range c.Webhooks {
		switch service := c.Services[webhook.Service]; {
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
func (c *collector) namespaces(pods []*cluster.Pod) {
	wanted := c.namespacesForWebhooks(pods).Difference(sets.KeySet(c.Namespaces))
	switch {
	case !c.Whole:
		each(maps.Keys(wanted), func(name string) { c.listNamespaces(name, noCheck) })
	case c.Namespaces == nil &&
		slices.ContainsFunc(slices.Collect(maps.Values(c.Pods)), (*cluster.Pod).SelectsNamespaces):
		c.listNamespaces("", cluster.CheckNamespaceAffinity)
	case len(wanted) > 0:
		c.listNamespaces("", noCheck)
	}
}

// listNamespaces reads the one that is named, or all.
func (c *collector) listNamespaces(name string, check cluster.Check) {
	listing, err := newCachedQuery(c.Reader, cluster.KindNamespace.Named("", name), newNamespace).List(c.ctx)
	if err != nil {
		c.tolerate(err, "namespaces", check)
		return
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.Namespaces == nil {
		c.Namespaces = map[string]labels.Set{}
	}
	for _, namespace := range listing.Items {
		c.Namespaces[namespace.Name] = namespace.labels
	}
}

type namespace struct {
	cluster.Ref
	labels labels.Set
}

func newNamespace(object *corev1.Namespace) namespace {
	return namespace{cluster.Ref{Name: object.Name}, object.Labels}
}
