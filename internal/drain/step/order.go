package step

import (
	"math"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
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
	// No pod stops on a dead node, and once --delete-after has passed there is no time to wait for it.
	awaitsStop := !overdue && r.index.Nodes[node.task.Node].Ready()
	for _, pod := range pending {
		if awaitsStop || !pod.removalAccepted() && pod.verdict.Action.Removes() {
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
	case r.index.Workload(state.verdict.Workload).PerNode() || pod.HotplugsDisk():
		return report.NewWait(report.WaitEvictionOrder, state.verdict.Workload).RoutineIf(true)
	case pod.Critical():
		return report.NewWait(report.WaitEvictionOrder).RoutineIf(true)
	default:
		selector := r.options.EvictLast[r.options.EvictLastStep(pod)]
		return report.NewWait(report.WaitEvictionOrder).WithDetails(selector.String()).RoutineIf(true)
	}
}

// afterWorkloadsThatMove holds a pod whose replacement has no room until the protected workloads
// have moved. It could take the room that the plan gave to them, and they may need it to start.
func afterWorkloadsThatMove(r *reconciler, c *candidate) *report.Wait {
	task, verdict := c.node.task, c.pod.verdict
	untouched := verdict.Serves() && c.pod.attempts == 0 && !c.pod.overdue
	if !task.NoRoom.Has(verdict.Workload) || !untouched || r.awaitsMove(c.pod) {
		return nil
	}
	other := r.otherPendingPod(c.pod, func(other *podState) bool {
		return slices.Contains(task.Together, other.verdict.Pod.Node) && r.awaitsMove(other)
	})
	if other == nil {
		return nil
	}
	return report.NewWait(report.WaitOtherWorkload, other.verdict.Workload).RoutineIf(true)
}

// awaitsMove reports whether a protected pod's workload is yet to be ready on another node, and can be.
func (r *reconciler) awaitsMove(pod *podState) bool {
	node, verdict := r.state.node(pod.verdict.Pod.Node), pod.verdict
	protected := node.task.Protections.Of(verdict, r.options).Method != plan.None
	if !protected || !verdict.Serves() || !verdict.Action.Removes() || r.orderWait(node, pod) != nil {
		return false
	}
	moved := func(other *cluster.Pod) bool { return other.Serving() && !r.drainsAlone(node.task, other.Node) }
	return !r.lacksRoom(node, verdict.Workload) && !slices.ContainsFunc(r.index.PodsOf(verdict.Workload), moved)
}
