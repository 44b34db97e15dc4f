package scheduling

import (
	"cmp"
	"slices"
	"sort"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// candidates holds the nodes that a pod could use if they were empty.
type candidates struct {
	// matches has an entry for each node that matches the pod's selectors.
	matches   map[*node]match
	selectors []report.NodeSelector
	excluded  map[report.Filter]int
	groups    []*nodeGroup
}

// match holds either a node's group or why it is in none.
type match struct {
	nodeGroup *nodeGroup
	excluded  report.Filter
}

// nodeGroup holds the candidates that share their zone and other such domains, so that a constraint
// on zones is checked once for all of them.
type nodeGroup struct {
	nodes    []*node
	rankings map[rankedBy]ranking
	searches map[string]*search
}

type rankedBy struct {
	column   int
	priority int32
}

// ranking lists nodes by how much of a resource they have available at the baseline, most first.
type ranking []rank

type rank struct {
	node      *node
	available int64
}

func (c *clusterState) candidatesFor(
	requirements *cluster.Requirements, selectors []nodeSelector, groupKeys []string,
) *candidates {
	id := make(cacheKey, 0, 256)
	id.addSelectors(selectors)
	id.addTolerations(requirements.Tolerations)
	id.addText(groupKeys...)
	return cached(c.candidates, id, func() *candidates {
		p := &candidates{matches: map[*node]match{}, selectors: sourcesOf(selectors), excluded: map[report.Filter]int{}}
		groups := map[string]*nodeGroup{}
		for _, n := range c.matching(selectors) {
			if why := rejectNode(requirements, n); why != "" {
				p.matches[n] = match{excluded: why}
				p.excluded[why]++
				continue
			}
			domains := n.domains(groupKeys)
			if groups[domains] == nil {
				groups[domains] = &nodeGroup{rankings: map[rankedBy]ranking{}, searches: map[string]*search{}}
				p.groups = append(p.groups, groups[domains])
			}
			groups[domains].nodes = append(groups[domains].nodes, n)
			p.matches[n] = match{nodeGroup: groups[domains]}
		}
		return p
	})
}

func sourcesOf(selectors []nodeSelector) []report.NodeSelector {
	var sources []report.NodeSelector
	for _, r := range selectors {
		if !slices.Contains(sources, r.source) {
			sources = append(sources, r.source)
		}
	}
	return sources
}

func (n *node) domains(keys []string) string {
	var id cacheKey
	for _, key := range keys {
		domain, has := n.Labels[key]
		id.addText(strconv.FormatBool(has), domain)
	}
	return string(id)
}

// rejectNode says why the pod cannot use the node, whatever runs on it.
func rejectNode(requirements *cluster.Requirements, n *node) report.Filter {
	switch {
	case !n.Ready():
		return report.NotReady
	case n.Cordoned && !requirements.ToleratesCordon():
		return report.MarkedUnschedulable
	case !toleratesTaints(requirements, n):
		return report.UntoleratedTaint
	default:
		return ""
	}
}

func toleratesTaints(requirements *cluster.Requirements, n *node) bool {
	return !slices.ContainsFunc(n.Taints, func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !requirements.Tolerates(&taint)
	})
}

// split divides the group's nodes by whether they have enough of a resource at the baseline.
func (s *nodeGroup) split(want request, priority int32) (enough, short ranking) {
	by := rankedBy{want.column, priority}
	ranked := s.rankings[by]
	if ranked == nil {
		ranked = make(ranking, len(s.nodes))
		for i, n := range s.nodes {
			ranked[i] = rank{n, n.baseline.available(want, priority)}
		}
		slices.SortFunc(ranked, func(a, b rank) int {
			return cmp.Or(cmp.Compare(b.available, a.available), cmp.Compare(a.node.Name, b.node.Name))
		})
		s.rankings[by] = ranked
	}
	boundary := sort.Search(len(ranked), func(i int) bool { return ranked[i].available < want.Value })
	return ranked[:boundary], ranked[boundary:]
}
