package scheduling

import (
	"cmp"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// filter is a check of a node that depends on where other pods are now. Equal filters give
// the same answer for a node that no estimate has changed.
type filter struct {
	kind FilterKind
	// counts must be from least to most in the node's domain. If it is nil, the port must be free.
	counts      *domainCounts
	least, most int
	port        *corev1.ContainerPort
	// self is set if the counts include the pod that is being placed.
	self bool
	// minDomains is a topology spread constraint's.
	minDomains int
}

// addFilters gives the pod its filters, in the scheduler's order.
func (e *Estimator) addFilters(p *pendingPod) {
	add := func(f filter) {
		f.self = f.counts.tracks(p.podInfo)
		p.filters = append(p.filters, f)
		p.topologyKeys = append(p.topologyKeys, f.counts.key)
	}
	for _, port := range p.HostPorts {
		p.filters = append(p.filters, filter{kind: HostPortInUse, port: &port})
	}
	for _, rule := range p.Spread {
		add(filter{
			kind: TopologySpread, counts: e.countSpread(p, rule),
			most: int(rule.MaxSkew), minDomains: int(ptr.Deref(rule.MinDomains, 1)),
		})
	}
	for _, term := range p.Affinity {
		// To the scheduler, a pod satisfies a term only if it matches them all.
		counts := e.countMatches(p.podInfo, term.TopologyKey, nil, p.Affinity...)
		add(filter{kind: PodAffinity, counts: counts, least: 1, most: math.MaxInt})
	}
	for _, term := range p.AntiAffinity {
		counts := e.countMatches(p.podInfo, term.TopologyKey, nil, term)
		add(filter{kind: PodAntiAffinity, counts: counts, least: noDomain})
	}
	for _, counts := range p.existingAntiAffinity {
		add(filter{kind: ExistingAntiAffinity, counts: counts, least: noDomain})
	}
}

type filters []filter

// presentFilters sets the bounds that depend on the whole cluster. It returns first the filters
// that hold for a whole node group, then those for each node.
func (e *Estimator) presentFilters(p *pendingPod) (perGroup, perNode filters) {
	// The first of a group of pods that want to be together may go anywhere.
	first := !slices.ContainsFunc(p.filters, func(f filter) bool {
		return f.kind == PodAffinity && (len(f.counts.byDomain) > 0 || !f.self)
	})
	for _, f := range p.filters {
		if f.kind == TopologySpread {
			f.most = f.spreadLimit()
		} else if f.kind == PodAffinity && first {
			f.least = 0
		}
		if f.counts != nil && e.spansNodes(f.counts.key) {
			perGroup = append(perGroup, f)
		} else {
			perNode = append(perNode, f)
		}
	}
	return perGroup, perNode
}

func (list filters) key() string {
	key := make([]byte, 0, 64)
	for _, f := range list {
		if f.counts == nil {
			key = append(key, f.port.String()...)
			continue
		}
		for _, number := range []int{f.counts.id, f.least, f.most} {
			key = binary.AppendVarint(key, int64(number))
		}
		key = strconv.AppendBool(key, f.self)
	}
	return string(key)
}

// firstFailed gives the first filter that the node fails, or zero.
func (list filters) firstFailed(n *node) FilterKind {
	for i := range list {
		if !list[i].passes(n) {
			return list[i].kind
		}
	}
	return ""
}

func (f *filter) passes(n *node) bool {
	if f.counts == nil {
		return !slices.ContainsFunc(n.current.pods, func(pod *podInfo) bool {
			return slices.ContainsFunc(pod.HostPorts, f.conflictsWith)
		})
	}
	count := f.counts.inDomainOf(n)
	return f.least <= count && count <= f.most
}

func (f *filter) conflictsWith(used corev1.ContainerPort) bool {
	const everyAddress = "0.0.0.0"
	first, second := cmp.Or(f.port.HostIP, everyAddress), cmp.Or(used.HostIP, everyAddress)
	return f.port.HostPort == used.HostPort &&
		cmp.Or(f.port.Protocol, corev1.ProtocolTCP) == cmp.Or(used.Protocol, corev1.ProtocolTCP) &&
		(first == second || first == everyAddress || second == everyAddress)
}

// needsPodsBelow reports whether only pods of the node that are below the priority satisfy the pod's
// affinity. The scheduler preempts on a node only if the pod would fit with all of those gone.
func (p *pendingPod) needsPodsBelow(priority int32, n *node) bool {
	return priority != noPreemption && slices.ContainsFunc(p.filters, func(f filter) bool {
		// With none of its kind left anywhere, it would be the first of its group.
		if f.kind != PodAffinity || len(f.counts.byDomain) == 1 && f.self {
			return false
		}
		below := lists.Count(n.current.pods, func(pod *podInfo) bool {
			return pod.Priority < priority && f.counts.tracks(pod)
		})
		return below > 0 && below == f.counts.inDomainOf(n)
	})
}

// spreadLimit is how many pods a domain may have before it gets this one: skew is measured from the emptiest.
func (f *filter) spreadLimit() int {
	limit, counts := f.most, f.counts
	if f.self {
		limit--
	}
	if domains := len(counts.eligible.sizes); domains < max(1, f.minDomains) || len(counts.byDomain) < domains {
		return limit
	}
	return limit + slices.Min(slices.Collect(maps.Keys(counts.domainsByCount)))
}

// countSpread counts the pods that a topology spread constraint spreads.
func (e *Estimator) countSpread(p *pendingPod, rule corev1.TopologySpreadConstraint) *domainCounts {
	selector := rule.LabelSelector.DeepCopy()
	for _, key := range rule.MatchLabelKeys {
		if value, has := p.Labels[key]; has && selector != nil {
			metav1.AddLabelToSelector(selector, key, value)
		}
	}
	if selector.Size() == 0 {
		// To the scheduler, an empty selector here counts no pod.
		selector = nil
	}
	term := corev1.PodAffinityTerm{LabelSelector: selector}
	return e.countMatches(p.podInfo, rule.TopologyKey, e.spreadDomainsOf(p, rule), term)
}

// spreadDomains stands for the nodes over which a constraint measures its skew. By default that includes
// cordoned ones, so a drained node is an empty domain that limits every other to maxSkew pods.
type spreadDomains struct {
	key          string
	honorsCordon bool
	// sizes counts the nodes in each domain.
	sizes map[string]int
}

func (d *spreadDomains) includes(n *node) bool {
	return slices.Contains(n.spreadDomains, d) && (!d.honorsCordon || !n.leaving)
}

func (d *spreadDomains) add(n *node, delta int) {
	if d.includes(n) {
		adjust(d.sizes, n.Labels[d.key], delta)
	}
}

func (e *Estimator) spreadDomainsOf(p *pendingPod, rule corev1.TopologySpreadConstraint) *spreadDomains {
	keys, selectors := []string{rule.TopologyKey}, p.selectors
	for _, other := range p.Spread {
		keys = append(keys, other.TopologyKey)
	}
	if ptr.Deref(rule.NodeAffinityPolicy, "") == corev1.NodeInclusionPolicyIgnore {
		selectors = nil
	}
	id := nodesKey{topologyKeys: strings.Join(keys, " "), selectors: encode(selectors)}
	if ptr.Deref(rule.NodeTaintsPolicy, "") == corev1.NodeInclusionPolicyHonor {
		id.honorsTaints, id.tolerations = true, encode(p.Tolerations)
	}
	return e.spreadDomains.Get(id, func() *spreadDomains {
		d := &spreadDomains{rule.TopologyKey, id.honorsTaints && !p.ToleratesCordon(), map[string]int{}}
		for _, n := range e.matching(selectors) {
			unlabelled := slices.ContainsFunc(keys, func(key string) bool { return !n.Labels.Has(key) })
			closed := id.honorsTaints && !p.ToleratesAll(n.Taints) || d.honorsCordon && n.Cordoned
			if !unlabelled && !closed {
				n.spreadDomains = append(n.spreadDomains, d)
				d.add(n, +1)
			}
		}
		return d
	})
}
