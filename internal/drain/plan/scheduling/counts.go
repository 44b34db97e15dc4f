package scheduling

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// domainCounts counts some pods in each domain of a topology key, and stays current as they move.
type domainCounts struct {
	// id stands for the counts in the key of a filter.
	id  int
	key string
	// needsHash is set if the pods are selected by their pod-template-hash label.
	needsHash bool
	// byDomain has no entry for a domain with none of the pods.
	byDomain map[string]int
	// eligible and domainsByCount are set for a topology spread constraint.
	eligible       *spreadDomains
	domainsByCount map[int]int
}

// countsKey tells the counts of a namespace's pods apart.
type countsKey struct {
	role, topologyKey, namespace, terms string
	eligible                            *spreadDomains
}

func (e *Estimator) newDomainCounts(key string) *domainCounts {
	return &domainCounts{id: len(e.counts), key: key, byDomain: map[string]int{}}
}

func (c *domainCounts) track(pod *podInfo) {
	pod.counts = append(pod.counts, c)
	if pod.node != nil {
		c.add(pod, +1)
	}
}

func (c *domainCounts) tracks(pod *podInfo) bool { return slices.Contains(pod.counts, c) }

func (c *domainCounts) add(pod *podInfo, delta int) {
	domain, has := pod.node.Labels[c.key]
	if !has || c.eligible != nil && !c.eligible.includes(pod.node) || c.needsHash && pod.surged && pod.node.leaving {
		return
	}
	count := adjust(c.byDomain, domain, delta)
	if c.eligible != nil {
		adjust(c.domainsByCount, count-delta, -1)
		adjust(c.domainsByCount, count, +1)
		delete(c.domainsByCount, 0)
	}
}

func adjust[Key comparable](counts map[Key]int, key Key, delta int) int {
	counts[key] += delta
	if counts[key] == 0 {
		delete(counts, key)
	}
	return counts[key]
}

func (p *podInfo) count(delta int) {
	for _, counts := range p.counts {
		counts.add(p, delta)
	}
}

func (n *node) count(delta int) {
	for _, pod := range n.current.pods {
		pod.count(delta)
	}
	for _, domains := range n.spreadDomains {
		domains.add(n, delta)
	}
}

// noDomain is the count for a node that lacks the topology key.
const noDomain = -1

// inDomainOf counts the pods in the node's domain, or returns noDomain if the node lacks the topology key.
func (c *domainCounts) inDomainOf(n *node) int {
	if domain, has := n.Labels[c.key]; has {
		return c.byDomain[domain]
	}
	return noDomain
}

// countMatches counts, on the eligible nodes or else on all, the pods that match every one of a pod's terms.
func (e *Estimator) countMatches(
	owner *podInfo, key string, eligible *spreadDomains, terms ...corev1.PodAffinityTerm,
) *domainCounts {
	return e.counts.Get(countsKey{"matches", key, owner.Namespace, encode(terms), eligible}, func() *domainCounts {
		counts, matched := e.newDomainCounts(key), map[*podInfo]int{}
		counts.eligible, counts.domainsByCount = eligible, map[int]int{}
		counts.needsHash = slices.ContainsFunc(terms, requiresHash)
		for _, term := range terms {
			for _, pod := range e.selected(owner, term) {
				matched[pod]++
				if matched[pod] == len(terms) {
					counts.track(pod)
				}
			}
		}
		return counts
	})
}

func requiresHash(term corev1.PodAffinityTerm) bool {
	selector, _ := cluster.ParseSelector(term.LabelSelector)
	requirements, _ := selector.Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return r.Key() == cluster.TemplateHashLabel && !r.Matches(labels.Set{})
	})
}

// countExistingTerms counts the pods that have each term, and gives that count to the pods it selects.
func (e *Estimator) countExistingTerms() {
	const attracts, repels = "attracts", "repels"
	count := func(role string, holder *podInfo, terms []corev1.PodAffinityTerm) {
		for i, term := range terms {
			key := countsKey{role: role, namespace: holder.Namespace, terms: encode(terms[i : i+1])}
			e.counts.Get(key, func() *domainCounts {
				holders := e.newDomainCounts(term.TopologyKey)
				for _, pod := range e.selected(holder, term) {
					if role == attracts {
						pod.existingAffinity = append(pod.existingAffinity, holders)
					} else {
						pod.existingAntiAffinity = append(pod.existingAntiAffinity, holders)
					}
				}
				return holders
			}).track(holder)
		}
	}
	for _, holder := range e.podsIn[metav1.NamespaceAll] {
		count(attracts, holder, holder.Affinity)
		count(repels, holder, holder.AntiAffinity)
	}
}

// selected lists the pods that a pod's term selects. It needs no matchLabelKeys: the API server
// has merged them into the term's selector.
func (e *Estimator) selected(owner *podInfo, term corev1.PodAffinityTerm) []*podInfo {
	selector, _ := cluster.ParseSelector(term.LabelSelector)
	namespaceSelector, _ := cluster.ParseSelector(term.NamespaceSelector)
	requirements, selectable := selector.Requirements()
	if !selectable {
		return nil
	}
	scope := metav1.NamespaceAll
	if term.NamespaceSelector == nil && len(term.Namespaces) < 2 {
		scope = cmp.Or(cmp.Or(term.Namespaces...), owner.Namespace)
	}
	pods := e.podsIn[scope]
	for _, r := range requirements {
		if r.Operator() == selection.Equals || r.Operator() == selection.In {
			index := e.podsByLabel.Get([2]string{scope, r.Key()}, func() map[string][]*podInfo {
				return byValue(e.podsIn[scope], func(pod *podInfo) (string, bool) { return pod.Labels.Lookup(r.Key()) })
			})
			pods = narrow(pods, index, r.Values().List())
		}
	}
	inScope := func(namespace string) bool {
		known, _ := e.index.NamespaceLabels(namespace)
		return slices.Contains(term.Namespaces, namespace) || namespaceSelector.Matches(known)
	}
	return lists.Filter(pods, func(pod *podInfo) bool {
		return selector.Matches(pod.Labels) && (pod.Namespace == scope || inScope(pod.Namespace))
	})
}

// siblingsByZone counts the pods of a pod's controller. It is nil unless the built-in spread constraints
// apply, which are for the pods of these controllers that have none of their own.
func (e *Estimator) siblingsByZone(p *podInfo) *domainCounts {
	if p.Owner == nil || len(p.Spread) > 0 ||
		!p.Owner.Is(cluster.KindReplicaSet, cluster.KindStatefulSet, cluster.KindReplicationController) {
		return nil
	}
	return e.counts.Get(countsKey{role: "siblings of " + string(p.Owner.UID)}, func() *domainCounts {
		siblings := e.newDomainCounts(corev1.LabelTopologyZone)
		for _, pod := range e.index.PodsOf(e.index.WorkloadOf(p.Pod)) {
			if sibling := e.byPod[pod]; sibling != nil && pod.Owner != nil && pod.Owner.UID == p.Owner.UID {
				siblings.track(sibling)
			}
		}
		return siblings
	})
}
