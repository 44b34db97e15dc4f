package scheduling

import (
	"iter"
	"maps"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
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
		if p.candidates.matches[n].nodeGroup != nil && n.current.fits(p.requests, noPreemption) &&
			perGroup.firstFailed(n) == "" && perNode.firstFailed(n) == "" {
			return n
		}
	}
	return nil
}

// explain says why no node takes the pod. As in the scheduler's message, a node that lacks two
// resources is counted under both.
func (c *clusterState) explain(p *pendingPod) report.Scheduling {
	rejected := maps.Clone(p.candidates.excluded)
	leavingIn := map[*nodeGroup]int{}
	matching := len(p.candidates.matches)
	for _, n := range c.leaving {
		if found, matches := p.candidates.matches[n]; matches {
			matching--
			leavingIn[found.nodeGroup]++
			rejected[found.excluded]--
		}
	}
	result := report.Scheduling{
		Outcome: report.Pinned, Nodes: len(c.nodes) - len(c.leaving), Selectors: p.candidates.selectors,
	}
	if result.Nodes == 0 || matching == 0 && len(p.candidates.matches) > 0 {
		return result
	}
	result.Outcome, rejected[report.SelectorMismatch] = report.Unschedulable, result.Nodes-matching

	perGroup, perNode := c.filtersFor(p)
	var open []*nodeGroup
	for _, group := range p.candidates.groups {
		if failed := perGroup.firstFailed(group.nodes[0]); failed != "" {
			rejected[failed] += len(group.nodes) - leavingIn[group]
			continue
		}
		open = append(open, group)
		search := group.searchFor(p, noPreemption, perNode)
		for n := range c.nodesWithRoom(search, p) {
			rejected[perNode.firstFailed(n)]++
		}
		for failed, nodes := range search.failures {
			rejected[failed] += nodes
		}
		for _, n := range c.changed {
			rejected[search.failed[n]]--
		}
	}
	for _, failed := range slices.Sorted(maps.Keys(rejected)) {
		if failed != "" && rejected[failed] > 0 {
			result.Rejections = append(result.Rejections, report.Rejection{Filter: failed, Nodes: rejected[failed]})
		}
	}
	for _, want := range p.requests {
		if nodes, mostFree := c.countInsufficient(p.candidates, open, want); nodes > 0 {
			result.Rejections = append(result.Rejections, report.Rejection{
				Filter: report.InsufficientResource, Nodes: nodes, Request: want.Amount, MostFree: cluster.Amount{
					Name: want.Name, Value: mostFree,
				},
			})
		}
	}
	return result
}

// countInsufficient counts the staying nodes of some groups that are short of a resource. It reads that
// off their rankings, and corrects it for the nodes that this estimate has changed.
func (c *clusterState) countInsufficient(p *candidates, groups []*nodeGroup, want request) (nodes int, mostFree int64) {
	for _, s := range groups {
		_, short := s.split(want, noPreemption)
		nodes += len(short)
		if i := slices.IndexFunc(short, func(ranked rank) bool { return !ranked.node.changed }); i >= 0 {
			mostFree = max(mostFree, short[i].available)
		}
	}
	for _, n := range c.changed {
		if !slices.Contains(groups, p.matches[n].nodeGroup) {
			continue
		}
		if n.baseline.free[want.column] < want.Value {
			nodes--
		}
		if free := n.current.free[want.column]; free < want.Value && !n.leaving {
			nodes++
			mostFree = max(mostFree, free)
		}
	}
	return nodes, mostFree
}
