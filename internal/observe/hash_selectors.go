package observe

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
)

// hashSelectors finds the Services and NetworkPolicies that a surge would take a pod out of. A
// full plan reads them also without --zero-downtime, before it advises that flag.
func (c *collector) hashSelectors(pods []*cluster.Pod) {
	var hashed []cluster.Ref
	for _, pod := range pods {
		if pod.Labels.Has(cluster.TemplateHashLabel) &&
			(c.Options.Method() == plan.Surge || c.Whole && c.isOnlyReplica(pod)) {
			hashed = append(hashed, pod.Ref())
		}
	}
	if len(hashed) == 0 || c.HashSelectors != nil {
		return
	}
	c.HashSelectors = []cluster.PodSelector{}
	check := noCheck
	if c.Options.ZeroDowntime {
		check = cluster.CheckHashSelectors
	}
	each(slices.Values([]cluster.Kind{cluster.KindService, cluster.KindNetworkPolicy}), func(kind cluster.Kind) {
		listing, err := newCachedQuery(c.Reader, kind.Named(sharedNamespace(hashed), ""), newHashUser).List(c.ctx)
		c.tolerate(err, kind.Resource(), check)
		for _, user := range listing.Items {
			c.update(func() { c.HashSelectors = append(c.HashSelectors, user.selectors...) })
		}
	})
	slices.SortStableFunc(c.HashSelectors, func(a, b cluster.PodSelector) int { return a.Compare(b.Ref) })
}

func (c *collector) isOnlyReplica(pod *cluster.Pod) bool {
	replicas, _ := c.Workload(c.WorkloadOf(pod)).Replicas()
	return replicas == 1
}

// hashUser is a Service or a NetworkPolicy, with those of its selectors that name the hash.
type hashUser struct {
	cluster.Ref
	selectors []cluster.PodSelector
}

func newHashUser(object runtime.Object) (user hashUser) {
	switch object := object.(type) {
	case *corev1.Service:
		user.Ref = cluster.KindService.Named(object.Namespace, object.Name)
		user.add(&metav1.LabelSelector{MatchLabels: object.Spec.Selector})
	case *networkingv1.NetworkPolicy:
		user.Ref = cluster.KindNetworkPolicy.Named(object.Namespace, object.Name)
		user.add(&object.Spec.PodSelector)
		for _, rule := range object.Spec.Ingress {
			for _, peer := range rule.From {
				user.add(peer.PodSelector)
			}
		}
		for _, rule := range object.Spec.Egress {
			for _, peer := range rule.To {
				user.add(peer.PodSelector)
			}
		}
	}
	return user
}

func (u *hashUser) add(written *metav1.LabelSelector) {
	selector, _ := cluster.ParseSelector(written)
	requirements, _ := selector.Requirements()
	isOnHash := func(r labels.Requirement) bool { return r.Key() == cluster.TemplateHashLabel }
	if slices.ContainsFunc(requirements, isOnHash) {
		u.selectors = append(u.selectors, cluster.PodSelector{Ref: u.Ref, Selector: selector})
	}
}
