package step

import (
	"math"

	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// evictionTier says which of a node's pods may go now.
type evictionTier struct {
	// rank is the lowest among the pods that are still to go.
	rank int
	// detach is set while a volume of the pods before them is attached.
	detach *report.Wait
}

func (r *reconciler) currentTier(node *nodeState, pending []*podState) evictionTier {
	if node.unclassified > 0 {
		return evictionTier{}
	}
	order, overdue := evictionTier{rank: math.MaxInt}, r.overdue(node.started)
	for _, pod := range pending {
		// Once --delete-after has passed, there is no time to wait for a pod to stop.
		if !overdue || !pod.removalAccepted() && pod.verdict.Action.Removes() {
			order.rank = min(order.rank, r.options.Rank(r.index, pod.verdict.Pod))
		}
	}
	if order.rank > 0 && len(pending) > 0 && r.options.Wait.Volumes && !overdue {
		if waits := r.attachedVolumes(node); len(waits) > 0 {
			order.detach = waits[0]
		}
	}
	return order
}

func inEvictionOrder(r *reconciler, c *candidate) *report.Wait { return r.orderWait(c.node, c.pod) }

func (r *reconciler) orderWait(node *nodeState, state *podState) *report.Wait {
	pod := state.verdict.Pod
	switch {
	case !pod.Live() || state.attempts > 0:
		return nil
	case r.options.Rank(r.index, pod) <= node.order.rank:
		return node.order.detach
	case r.index.Workload(state.verdict.Workload).PerNode():
		return report.NewWait(report.WaitEvictionOrder, state.verdict.Workload).RoutineIf(true)
	case pod.Critical():
		return report.NewWait(report.WaitEvictionOrder).RoutineIf(true)
	default:
		return report.NewWait(report.WaitEvictionOrder).WithDetails(r.options.EvictLast[r.options.EvictLastStep(pod)].String()).RoutineIf(true)
	}
}
