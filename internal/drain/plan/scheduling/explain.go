package scheduling

import (
	"maps"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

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
	result := report.Scheduling{Outcome: report.Pinned, Nodes: len(c.nodes) - len(c.leaving), Selectors: p.candidates.selectors}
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
				Filter: report.InsufficientResource, Nodes: nodes, Request: want.Amount, MostFree: cluster.Amount{Name: want.Name, Value: mostFree},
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
