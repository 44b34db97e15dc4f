package scheduling

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// A scorePlugin rates each of the nodes that fit from 0 to 1.
type scorePlugin struct {
	weight float64
	score  func(*pendingPod, []*node) []float64
}

// highestScore chooses by those of the scheduler's preferences that apply to a pod which states none,
// with their default weights. Where one replacement lands decides what is left for the next.
func highestScore(p *pendingPod, feasible []*node) *node {
	if len(feasible) == 0 {
		return nil
	}
	totals := make([]float64, len(feasible))
	for _, plugin := range [...]scorePlugin{
		{3, taintToleration}, {2, defaultSpread}, {2, existingPodsAffinity},
		{1, leastAllocated}, {1, balancedAllocation},
	} {
		for i, score := range plugin.score(p, feasible) {
			totals[i] += plugin.weight * score
		}
	}
	return feasible[slices.Index(totals, slices.Max(totals))]
}

func scoreEach(nodes []*node, score func(*node) float64) []float64 {
	scores := make([]float64, len(nodes))
	for i, n := range nodes {
		scores[i] = score(n)
	}
	return scores
}

// taintToleration prefers the nodes with the fewest PreferNoSchedule taints that the pod does not tolerate.
func taintToleration(p *pendingPod, nodes []*node) []float64 {
	scores := scoreEach(nodes, func(n *node) float64 {
		return float64(cluster.Count(n.Taints, func(taint corev1.Taint) bool {
			return taint.Effect == corev1.TaintEffectPreferNoSchedule && !p.Requirements.Tolerates(&taint)
		}))
	})
	most := max(1, slices.Max(scores))
	for i, score := range scores {
		scores[i] = 1 - score/most
	}
	return scores
}

// freeAfter is the share of the node's CPU and of its memory that the pod would leave free.
func (n *node) freeAfter(p *pendingPod) (cpu, memory float64) {
	share := func(column int, name corev1.ResourceName) float64 {
		return float64(n.current.free[column]-p.uses(name)) / float64(max(1, n.allocatable[column]))
	}
	return share(cpuColumn, corev1.ResourceCPU), share(memoryColumn, corev1.ResourceMemory)
}

func leastAllocated(p *pendingPod, nodes []*node) []float64 {
	return scoreEach(nodes, func(n *node) float64 {
		cpu, memory := n.freeAfter(p)
		return (cpu + memory) / 2
	})
}

func balancedAllocation(p *pendingPod, nodes []*node) []float64 {
	return scoreEach(nodes, func(n *node) float64 {
		cpu, memory := n.freeAfter(p)
		return 1 - math.Abs(cpu-memory)/2
	})
}

// defaultSpread prefers the nodes and zones with the fewest pods of the same controller, as the
// scheduler's built-in topology spread constraints do.
func defaultSpread(p *pendingPod, nodes []*node) []float64 {
	// The constraints have a maxSkew of 3 and 5, and each adds one less than that.
	const skews = 2 + 4
	if p.siblingsByZone == nil {
		return nil
	}
	var zones []string
	for _, n := range nodes {
		if !slices.Contains(zones, n.zone) {
			zones = append(zones, n.zone)
		}
	}
	nodeWeight, zoneWeight := math.Log(float64(len(nodes)+2)), math.Log(float64(len(zones)+2))
	scores := scoreEach(nodes, func(n *node) float64 {
		onNode := cluster.Count(n.current.pods, func(r *podInfo) bool {
			return slices.Contains(r.counts, p.siblingsByZone)
		})
		return float64(onNode)*nodeWeight + float64(p.siblingsByZone.byDomain[n.zone])*zoneWeight + skews
	})
	least, most := slices.Min(scores), slices.Max(scores)
	for i, score := range scores {
		scores[i] = (most + least - score) / most
	}
	return scores
}

// existingPodsAffinity prefers the domains with the most pods that require this one beside them.
func existingPodsAffinity(p *pendingPod, nodes []*node) []float64 {
	if len(p.existingAffinity) == 0 {
		return nil
	}
	scores := scoreEach(nodes, func(n *node) float64 {
		holders := 0
		for _, counts := range p.existingAffinity {
			count, _ := counts.inDomainOf(n)
			holders += count
		}
		return float64(holders)
	})
	least, most := slices.Min(scores), slices.Max(scores)
	for i, score := range scores {
		scores[i] = (score - least) / max(1, most-least)
	}
	return scores
}
