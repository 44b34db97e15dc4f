package scheduling

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// spread is a topology spread constraint with DoNotSchedule.
type spread struct {
	domainCounts        *domainCounts
	maxSkew, minDomains int
}

// spreadDomains holds the nodes over which a constraint measures its skew. By default that includes
// cordoned ones, so a drained node is an empty domain that limits every other to maxSkew pods.
type spreadDomains struct {
	nodes sets.Set[*node]
	// sizes counts the nodes in each domain.
	sizes        map[string]int
	honorsCordon bool
}

func (t *spreadDomains) includes(n *node) bool {
	return t.nodes.Has(n) && (!t.honorsCordon || !n.leaving)
}

func (c *clusterState) spreadOf(r *podInfo, own []nodeSelector) []spread {
	var spreads []spread
	for i := range r.Requirements.Spread {
		rule := &r.Requirements.Spread[i]
		domains, id := c.spreadDomainsOf(r.Requirements, own, rule)
		inherited := labels.Set{}
		for _, key := range rule.MatchLabelKeys {
			if value, has := r.Labels[key]; has {
				inherited[key] = value
			}
		}
		id.addText("spreads", r.Namespace, inherited.String())
		id.add(rule)
		counted := cached(c.counts, id, func() *domainCounts {
			t := newDomainCounts(rule.TopologyKey)
			t.spreadDomains, t.domainsByCount = domains, map[int]int{}
			requirements, _ := labels.SelectorFromValidatedSet(inherited).Requirements()
			selector := parseSelector(rule.LabelSelector).Add(requirements...)
			t.needsHash = requiresHash(selector)
			if selector.Empty() {
				// To the scheduler, an empty selector here counts no pod.
				return t
			}
			return t.track(c.selected(podQuery{selector: selector, namespaces: []string{r.Namespace}})...)
		})
		spreads = append(spreads, spread{counted, int(rule.MaxSkew), int(ptr.Deref(rule.MinDomains, 1))})
	}
	return spreads
}

// siblingsByZone is nil unless the built-in constraints apply, which are for the pods of these
// controllers that have none of their own.
func (c *clusterState) siblingsByZone(r *podInfo) *domainCounts {
	if r.Owner == nil || len(r.Requirements.Spread) > 0 ||
		!r.Owner.Is(cluster.KindReplicaSet, cluster.KindStatefulSet, cluster.KindReplicationController) {
		return nil
	}
	return cached(c.counts, cacheKey("siblings of "+r.Owner.UID), func() *domainCounts {
		siblings := newDomainCounts(corev1.LabelTopologyZone)
		for _, pod := range c.index.PodsOf(c.index.WorkloadOf(r.Pod)) {
			if sibling := c.byPod[pod]; sibling != nil && pod.Owner != nil && pod.Owner.UID == r.Owner.UID {
				siblings.track(sibling)
			}
		}
		return siblings
	})
}

func (c *clusterState) spreadDomainsOf(
	requirements *cluster.Requirements, own []nodeSelector, rule *corev1.TopologySpreadConstraint,
) (*spreadDomains, cacheKey) {
	if ptr.Deref(rule.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) != corev1.NodeInclusionPolicyHonor {
		own = nil
	}
	honorsTaints := ptr.Deref(rule.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor
	id := make(cacheKey, 0, 256)
	id.addText(rule.TopologyKey, strconv.FormatBool(honorsTaints))
	id.addSelectors(own)
	if honorsTaints {
		id.addTolerations(requirements.Tolerations)
	}
	for _, other := range requirements.Spread {
		id.addText(other.TopologyKey)
	}
	return cached(c.spreadDomains, id, func() *spreadDomains {
		t := &spreadDomains{nodes: sets.New[*node](), sizes: map[string]int{}}
		t.honorsCordon = honorsTaints && !requirements.ToleratesCordon()
		for _, n := range c.matching(own) {
			unlabelled := slices.ContainsFunc(requirements.Spread, func(other corev1.TopologySpreadConstraint) bool {
				return !n.Labels.Has(other.TopologyKey)
			})
			closed := honorsTaints && !toleratesTaints(requirements, n) || t.honorsCordon && n.Cordoned
			if !unlabelled && !closed {
				t.nodes.Insert(n)
				t.sizes[n.Labels[rule.TopologyKey]]++
			}
		}
		return t
	}), id
}

// domains counts those that still have an eligible node once the leaving ones are cordoned.
func (s spread) domains(leaving []*node) int {
	eligible := s.domainCounts.spreadDomains
	domains := len(eligible.sizes)
	if !eligible.honorsCordon {
		return domains
	}
	lost := map[string]int{}
	for _, n := range leaving {
		domain := n.Labels[s.domainCounts.key]
		if eligible.nodes.Has(n) && adjust(lost, domain, +1) == eligible.sizes[domain] {
			domains--
		}
	}
	return domains
}

// globalMinimum is the count in the emptiest domain, from which skew is measured.
func (s spread) globalMinimum(leaving []*node) int {
	if domains := s.domains(leaving); domains < max(1, s.minDomains) || len(s.domainCounts.byDomain) < domains {
		return 0
	}
	return slices.Min(slices.Collect(maps.Keys(s.domainCounts.domainsByCount)))
}

func topologySpread(c *clusterState, p *pendingPod) []filter {
	var filters []filter
	for _, s := range p.spread {
		limit := s.globalMinimum(c.leaving) + s.maxSkew
		if slices.Contains(p.counts, s.domainCounts) {
			limit--
		}
		id := fmt.Sprintf("%p %d", s.domainCounts, limit)
		filters = append(filters, filter{report.TopologySpread, s.domainCounts.key, id, func(n *node) bool {
			count, inDomain := s.domainCounts.inDomainOf(n)
			return inDomain && count <= limit
		}})
	}
	return filters
}
