package plan

import (
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// Rank puts a node's ordinary pods first, then each step of --evict-last, and then the critical pods.
// That keeps DNS, storage drivers and the like up for the pods that are still stopping.
func (o Options) Rank(index *cluster.Index, pod *cluster.Pod) int {
	switch steps := len(o.EvictLast); {
	case index.Workload(index.WorkloadOf(pod)).PerNode():
		// Its operator holds it until the last pod with a volume has left.
		return steps + 2
	case pod.HotplugsDisk():
		return steps + 1
	case !pod.Critical():
		return o.EvictLastStep(pod) + 1
	case o.Wait.Volumes && len(pod.Claims) > 0:
		// The driver that must detach its volume may be among the other critical pods.
		return steps + 1
	default:
		return steps + 2
	}
}

// EvictLastStep returns the last selector of --evict-last that matches the pod, or -1.
func (o Options) EvictLastStep(pod *cluster.Pod) int {
	for i, selector := range slices.Backward(o.EvictLast) {
		if selector.Matches(pod.Labels) {
			return i
		}
	}
	return -1
}
