package scheduling

import (
	"iter"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// nodesToScore is how many fitting nodes of a group are compared. The scheduler, too, scores only
// a sample of a large cluster.
const nodesToScore = 8

// bestNode finds a staying node that fits, or nil.
func (c *clusterState) bestNode(p *pendingPod) *node {
	return highestScore(p, c.feasibleNodes(p, noPreemption))
}

// feasibleNodes finds some staying nodes that fit once their pods below the priority are gone.
func (c *clusterState) feasibleNodes(p *pendingPod, priority int32) []*node {
	perGroup, perNode := c.filtersFor(p)
	var feasible []*node
	for _, s := range p.candidates.groups {
		if perGroup.firstFailed(s.nodes[0]) != "" {
			continue
		}
		fitting := 0
		for n := range c.nodesWithRoom(s.searchFor(p, priority, perNode), p) {
			if perNode.firstFailed(n) != "" || p.needsPodsBelow(priority, n) {
				continue
			}
			feasible = append(feasible, n)
			if fitting++; fitting == nodesToScore {
				break
			}
		}
	}
	return feasible
}

// search is a walk through a group's nodes, which all pods with the same requests and filters share. A node
// that is turned down as it is between estimates is not looked at again, until an estimate changes it.
// So a workload with a pod on every node, and room for no second one, costs one pass in all.
type search struct {
	group    *nodeGroup
	requests []request
	priority int32
	// filters are those of the present pod, and give the same answers as those of the first.
	filters filters

	// unseen is the rest of the ranking of the scarcest resource, so a full cluster costs no more than an empty one.
	unseen ranking
	// open nodes may fit. Those in failed had room but failed a filter, and failures counts them.
	open     []*node
	failed   map[*node]report.Filter
	failures map[report.Filter]int
}

func (g *nodeGroup) searchFor(p *pendingPod, priority int32, perNode filters) *search {
	id := make(cacheKey, 0, 128)
	id.addNumbers(int64(priority), int64(len(p.requests)))
	for _, want := range p.requests {
		id.addNumbers(int64(want.column), want.Value)
	}
	for _, each := range perNode {
		id.addText(each.id)
	}
	s := cached(g.searches, id, func() *search {
		s := &search{group: g, requests: p.requests, priority: priority}
		for i, want := range p.requests {
			if enough, _ := g.split(want, priority); i == 0 || len(enough) < len(s.unseen) {
				s.unseen = enough
			}
		}
		return s
	})
	s.filters = perNode
	return s
}

// advance adds a node to the open ones, and reports whether there was any left.
func (s *search) advance() bool {
	for len(s.unseen) > 0 {
		n := s.unseen[0].node
		s.unseen = s.unseen[1:]
		if !n.baseline.fits(s.requests, s.priority) {
			continue
		}
		failed := s.filters.firstFailed(n)
		if failed == "" || n.changed {
			s.open = append(s.open, n)
			return true
		}
		if s.failed == nil {
			s.failed, s.failures = map[*node]report.Filter{}, map[report.Filter]int{}
		}
		s.failed[n] = failed
		s.failures[failed]++
	}
	return false
}

// nodesWithRoom yields the staying nodes that have the resources, but for those known to fail a filter.
func (c *clusterState) nodesWithRoom(s *search, p *pendingPod) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		hasRoom := func(n *node) bool {
			return !n.leaving && n.current.fits(s.requests, s.priority) && !slices.Contains(c.preempted, n)
		}
		for _, n := range c.preempted {
			if p.candidates.matches[n].nodeGroup == s.group && n.current.fits(s.requests, s.priority) && !yield(n) {
				return
			}
		}
		for _, n := range c.changed {
			if !n.leaving && s.failed[n] != "" && hasRoom(n) && !yield(n) {
				return
			}
		}
		for i := 0; i < len(s.open) || s.advance(); i++ {
			if hasRoom(s.open[i]) && !yield(s.open[i]) {
				return
			}
		}
	}
}

// leavingNodeFor finds a leaving node that would take the pod despite its cordon, or nil.
func (c *clusterState) leavingNodeFor(p *pendingPod) *node {
	if !p.Requirements.ToleratesCordon() {
		return nil
	}
	perGroup, perNode := c.filtersFor(p)
	for _, n := range c.leaving {
		if p.candidates.matches[n].nodeGroup != nil && n.current.fits(p.requests, noPreemption) && perGroup.firstFailed(n) == "" && perNode.firstFailed(n) == "" {
			return n
		}
	}
	return nil
}
