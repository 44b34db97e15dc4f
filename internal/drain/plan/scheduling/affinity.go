package scheduling

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// queryOf needs no matchLabelKeys: the API server has merged them into the term's selector.
func queryOf(owner *podInfo, term *corev1.PodAffinityTerm) podQuery {
	query := podQuery{selector: parseSelector(term.LabelSelector), namespaces: term.Namespaces}
	if term.NamespaceSelector != nil {
		query.namespaceSelector = parseSelector(term.NamespaceSelector)
	} else if len(term.Namespaces) == 0 {
		query.namespaces = []string{owner.Namespace}
	}
	return query
}

func termsKey(role string, owner *podInfo, terms ...corev1.PodAffinityTerm) cacheKey {
	id := make(cacheKey, 0, 128)
	id.addText(role, owner.Namespace)
	for i := range terms {
		id.add(&terms[i])
	}
	return id
}

// countMatchesPerDomain counts, per domain of the topologyKey, the pods that match every one of the terms.
func (c *clusterState) countMatchesPerDomain(
	pod *podInfo, topologyKey string, terms ...corev1.PodAffinityTerm,
) *domainCounts {
	return cached(c.counts, termsKey("matches by "+topologyKey, pod, terms...), func() *domainCounts {
		pods := c.selected(queryOf(pod, &terms[0]))
		for i := 1; i < len(terms); i++ {
			query := queryOf(pod, &terms[i])
			pods = slices.DeleteFunc(pods, func(r *podInfo) bool { return !c.selects(query, r) })
		}
		counts := newDomainCounts(topologyKey)
		counts.needsHash = slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
			return requiresHash(parseSelector(term.LabelSelector))
		})
		return counts.track(pods...)
	})
}

// affinityOf follows the scheduler, for which a pod satisfies a term only if it matches them all.
func (c *clusterState) affinityOf(r *podInfo) []*domainCounts {
	var counts []*domainCounts
	for _, term := range r.Requirements.Affinity {
		counts = append(counts, c.countMatchesPerDomain(r, term.TopologyKey, r.Requirements.Affinity...))
	}
	return counts
}

func (c *clusterState) antiAffinityOf(r *podInfo) []*domainCounts {
	var counts []*domainCounts
	for _, term := range r.Requirements.AntiAffinity {
		counts = append(counts, c.countMatchesPerDomain(r, term.TopologyKey, term))
	}
	return counts
}

// countExistingTerms counts the pods that have each term, and gives that count to the pods it selects.
func (c *clusterState) countExistingTerms() {
	count := func(role string, holder *podInfo, terms []corev1.PodAffinityTerm, of func(*podInfo) *[]*domainCounts) {
		for _, term := range terms {
			cached(c.counts, termsKey(role, holder, term), func() *domainCounts {
				holders := newDomainCounts(term.TopologyKey)
				for _, r := range c.selected(queryOf(holder, &term)) {
					*of(r) = append(*of(r), holders)
				}
				return holders
			}).track(holder)
		}
	}
	for _, holder := range c.pods {
		count("attracts", holder, holder.Requirements.Affinity, func(r *podInfo) *[]*domainCounts {
			return &r.existingAffinity
		})
		count("repels", holder, holder.Requirements.AntiAffinity, func(r *podInfo) *[]*domainCounts {
			return &r.existingAntiAffinity
		})
	}
}

// needsPodsBelow reports whether only pods of the node that are below the priority satisfy the pod's
// affinity. The scheduler preempts on a node only if the pod would fit with all of those gone.
func (p *pendingPod) needsPodsBelow(priority int32, n *node) bool {
	return priority != noPreemption && slices.ContainsFunc(p.affinity, func(t *domainCounts) bool {
		inDomain, _ := t.inDomainOf(n)
		// With none of its kind left anywhere, it would be the first of its group.
		first := len(t.byDomain) == 1 && slices.Contains(p.counts, t)
		return !first && inDomain > 0 && inDomain == cluster.Count(n.current.pods, func(r *podInfo) bool {
			return r.Priority < priority && slices.Contains(r.counts, t)
		})
	})
}

func podAffinity(_ *clusterState, p *pendingPod) []filter {
	// The first of a group of pods that want to be together may go anywhere.
	first := !slices.ContainsFunc(p.affinity, func(t *domainCounts) bool {
		return len(t.byDomain) > 0 || !slices.Contains(p.counts, t)
	})
	var filters []filter
	for _, t := range p.affinity {
		filters = append(filters, filter{report.PodAffinity, t.key, fmt.Sprintf("%p %t", t, first), func(n *node) bool {
			count, inDomain := t.inDomainOf(n)
			return count > 0 || first && inDomain
		}})
	}
	return filters
}

func podAntiAffinity(_ *clusterState, p *pendingPod) []filter {
	return antiAffinityFilters(report.PodAntiAffinity, p.antiAffinity)
}

func existingPodsAntiAffinity(_ *clusterState, p *pendingPod) []filter {
	return antiAffinityFilters(report.ExistingAntiAffinity, p.existingAntiAffinity)
}

func antiAffinityFilters(kind report.Filter, counts []*domainCounts) []filter {
	var filters []filter
	for _, t := range counts {
		filters = append(filters, filter{kind, t.key, fmt.Sprintf("%p", t), func(n *node) bool {
			count, _ := t.inDomainOf(n)
			return count == 0
		}})
	}
	return filters
}
