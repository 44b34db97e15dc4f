package scheduling

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// bestNode finds a staying node that fits, or nil. It chooses by those of the scheduler's preferences that
// apply to a pod which states none, with their default weights. Where one replacement lands decides what is
// left for the next.
func (e *Estimator) bestNode(p *pendingPod) *node {
	nodes := e.query(p, noPreemption).feasible
	if len(nodes) == 0 {
		return nil
	}
	taints, _, mostTaints := measure(nodes, p.countSoftTaints)
	siblings, fewestSiblings, mostSiblings := measure(nodes, p.siblingsNear(nodes))
	holders, fewestHolders, mostHolders := measure(nodes, p.holdersNear)
	totals := make([]float64, len(nodes))
	for i, n := range nodes {
		taintToleration := 1 - taints[i]/max(1, mostTaints)
		defaultSpread := (mostSiblings + fewestSiblings - siblings[i]) / max(1, mostSiblings)
		podAffinity := (holders[i] - fewestHolders) / max(1, mostHolders-fewestHolders)
		cpu, memory := p.leavesFree(n, corev1.ResourceCPU), p.leavesFree(n, corev1.ResourceMemory)
		leastAllocated, balancedAllocation := (cpu+memory)/2, 1-math.Abs(cpu-memory)/2
		totals[i] = 3*taintToleration + 2*defaultSpread + 2*podAffinity + leastAllocated + balancedAllocation
	}
	return nodes[slices.Index(totals, slices.Max(totals))]
}

func measure(nodes []*node, of func(*node) float64) (values []float64, least, most float64) {
	values = lists.Map(nodes, of)
	return values, slices.Min(values), slices.Max(values)
}

// countSoftTaints counts the node's PreferNoSchedule taints that the pod does not tolerate.
func (p *pendingPod) countSoftTaints(n *node) float64 {
	return float64(lists.Count(n.Taints, func(taint corev1.Taint) bool {
		return taint.Effect == corev1.TaintEffectPreferNoSchedule && !p.Tolerates(&taint)
	}))
}

// siblingsNear weighs the pods of the same controller on a node and in its zone, as the
// scheduler's built-in topology spread constraints do.
func (p *pendingPod) siblingsNear(nodes []*node) func(*node) float64 {
	// The constraints have a maxSkew of 3 and 5, and each adds one less than that.
	const skews = 2 + 4
	zones := lists.Set(nodes, func(n *node) string { return n.zone })
	nodeWeight, zoneWeight := math.Log(float64(len(nodes)+2)), math.Log(float64(len(zones)+2))
	return func(n *node) float64 {
		if p.siblings == nil {
			return 0
		}
		onNode := lists.Count(n.current.pods, p.siblings.tracks)
		return float64(onNode)*nodeWeight + float64(p.siblings.byDomain[n.zone])*zoneWeight + skews
	}
}

// holdersNear counts the pods in the node's domains that require this one beside them.
func (p *pendingPod) holdersNear(n *node) (holders float64) {
	for _, counts := range p.existingAffinity {
		holders += float64(max(0, counts.inDomainOf(n)))
	}
	return holders
}

// leavesFree is the share of a node's resource that would be free with the pod on it.
func (p *pendingPod) leavesFree(n *node, name corev1.ResourceName) float64 {
	return float64(n.current.free.Of(name)-p.uses(name)) / float64(max(1, n.Allocatable.Of(name)))
}

// findVictims chooses whom to preempt for the pod. As the scheduler does, it takes the node whose most important
// victim has the lowest priority, and then the one with the fewest victims.
func (e *Estimator) findVictims(p *pendingPod) (target *node, victims []*podInfo) {
	if p.NeverPreempts || p.Priority <= e.lowestPriority {
		return nil, nil
	}
	for _, n := range e.query(p, p.Priority).feasible {
		here := p.victimsOn(n)
		order := cmp.Or(cmp.Compare(highestPriority(here), highestPriority(victims)), len(here)-len(victims))
		if target == nil || order < 0 {
			target, victims = n, here
		}
	}
	return target, victims
}

// victimsOn takes every pod of lower priority off the node, and then gives back as many as still
// fit, the most important first.
func (p *pendingPod) victimsOn(n *node) []*podInfo {
	lower := lists.Filter(n.current.pods, func(pod *podInfo) bool { return pod.Priority < p.Priority })
	slices.SortFunc(lower, func(a, b *podInfo) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.startOrder()-b.startOrder(), a.Compare(b.Pod))
	})
	trial := usage{free: slices.Clone(n.current.free)}
	for _, pod := range lower {
		trial.adjustFree(pod, +1)
	}
	var victims []*podInfo
	for _, pod := range lower {
		trial.adjustFree(pod, -1)
		if !trial.fits(p.requests, noPreemption) {
			trial.adjustFree(pod, +1)
			victims = append(victims, pod)
		}
	}
	return victims
}

// startOrder puts replacements after the pods that were there, since the scheduler spares older pods first.
func (p *podInfo) startOrder() int {
	if p.node.Name == p.Node {
		return 0
	}
	return 1
}

func highestPriority(victims []*podInfo) int32 {
	if len(victims) == 0 {
		return noPreemption
	}
	return victims[0].Priority
}
