package scheduling

import (
	"cmp"
	"slices"
)

// preempt frees resources for the pod. As the scheduler does, it takes the node whose most important
// victim has the lowest priority, and then the one with the fewest victims.
func (c *clusterState) preempt(p *pendingPod) (target *node, victims []*podInfo) {
	if p.Requirements.NeverPreempts || p.Priority <= c.lowestPriority {
		return nil, nil
	}
	for _, n := range c.feasibleNodes(p, p.Priority) {
		here := c.victimsOn(n, p)
		order := cmp.Or(cmp.Compare(highestPriority(here), highestPriority(victims)), len(here)-len(victims))
		if target == nil || order < 0 {
			target, victims = n, here
		}
	}
	for _, victim := range victims {
		c.move(victim, nil)
	}
	if target != nil && !slices.Contains(c.preempted, target) {
		c.preempted = append(c.preempted, target)
	}
	return target, victims
}

// victimsOn takes every pod of lower priority off the node, and then gives back as many as still
// fit, the most important first.
func (c *clusterState) victimsOn(n *node, p *pendingPod) []*podInfo {
	lower := slices.DeleteFunc(slices.Clone(n.current.pods), func(r *podInfo) bool { return r.Priority >= p.Priority })
	slices.SortFunc(lower, func(a, b *podInfo) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.startOrder()-b.startOrder(), a.Compare(b.Pod))
	})
	trial := usage{free: slices.Clone(n.current.free)}
	for _, r := range lower {
		trial.adjustFree(r, c.resourceColumns, +1)
	}
	var victims []*podInfo
	for _, r := range lower {
		trial.adjustFree(r, c.resourceColumns, -1)
		if !trial.fits(p.requests, noPreemption) {
			trial.adjustFree(r, c.resourceColumns, +1)
			victims = append(victims, r)
		}
	}
	return victims
}

// startOrder puts replacements after the pods that were there, since the scheduler spares older pods first.
func (r *podInfo) startOrder() int {
	if r.node.Name == r.Node {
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
