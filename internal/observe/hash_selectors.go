package observe

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
)

// hashSelectors finds the Services and NetworkPolicies that a surge would take a pod out of. A
// full plan reads them also without --zero-downtime, before it advises that flag.
func (r *collector) hashSelectors(ctx context.Context, pods []*cluster.Pod) error {
	hashed := sets.New[cluster.Ref]()
	for _, pod := range pods {
		if pod.Labels.Has(cluster.TemplateHashLabel) &&
			(r.Options.Method() == plan.Surge || r.Whole && r.isOnlyReplica(pod)) {
			hashed.Insert(pod.Ref())
		}
	}
	if len(hashed) == 0 || r.HashSelectors != nil {
		return nil
	}
	r.HashSelectors = []cluster.HashSelector{}
	getters := map[string]getter[[]cluster.HashSelector]{
		"services":        getterOf(r.Reader, serviceSelectors),
		"networkpolicies": getterOf(r.Reader, policySelectors),
	}
	err := each(ctx, slices.Collect(maps.Keys(getters)), func(ctx context.Context, resource string) error {
		listing, err := getters[resource].in(sharedNamespace(hashed)).List(ctx)
		r.update(func() {
			for _, item := range listing.Items {
				r.HashSelectors = append(r.HashSelectors, *item.object...)
			}
		})
		if r.Options.ZeroDowntime {
			return r.tolerate(ctx, err, resource, cluster.CheckHashSelectors)
		}
		return r.doWithout(ctx, err, resource)
	})
	slices.SortStableFunc(r.HashSelectors, func(a, b cluster.HashSelector) int { return a.Compare(b.Ref) })
	return err
}

func (r *collector) isOnlyReplica(pod *cluster.Pod) bool {
	replicas, _ := r.Workload(r.WorkloadOf(pod)).Replicas()
	return replicas == 1
}

func serviceSelectors(service *corev1.Service) *[]cluster.HashSelector {
	return selectingOnHash(cluster.KindService.Named(service.Namespace, service.Name), &metav1.LabelSelector{
		MatchLabels: service.Spec.Selector,
	})
}

func policySelectors(policy *networkingv1.NetworkPolicy) *[]cluster.HashSelector {
	var peers []networkingv1.NetworkPolicyPeer
	for _, rule := range policy.Spec.Ingress {
		peers = append(peers, rule.From...)
	}
	for _, rule := range policy.Spec.Egress {
		peers = append(peers, rule.To...)
	}
	selectors := []*metav1.LabelSelector{&policy.Spec.PodSelector}
	for _, peer := range peers {
		selectors = append(selectors, peer.PodSelector)
	}
	return selectingOnHash(cluster.KindNetworkPolicy.Named(policy.Namespace, policy.Name), selectors...)
}

func selectingOnHash(ref cluster.Ref, selectors ...*metav1.LabelSelector) *[]cluster.HashSelector {
	var found []cluster.HashSelector
	for _, written := range selectors {
		selector, err := metav1.LabelSelectorAsSelector(written)
		if err != nil {
			continue
		}
		requirements, _ := selector.Requirements()
		isOnHash := func(r labels.Requirement) bool { return r.Key() == cluster.TemplateHashLabel }
		if slices.ContainsFunc(requirements, isOnHash) {
			found = append(found, cluster.HashSelector{Ref: ref, Selector: selector})
		}
	}
	return &found
}
