package step

import (
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// lastReadyPodTimeout is how long a replacement gets to start, if it may need a pod that awaits the uncordon.
const lastReadyPodTimeout = 5 * time.Minute

// notLastReadyPodInRoll keeps a roll from causing downtime that it did not foretell: its own
// evictions may have gathered a workload's pods on the nodes in progress. The last of them then
// waits for a replacement that is on its way, which the node would await afterwards in any case.
func notLastReadyPodInRoll(r *reconciler, c *candidate) *report.Wait {
	task, verdict := c.node.task, c.pod.verdict
	workload := verdict.Workload
	if r.options.ZeroDowntime || task.ReportedDowntime == nil || task.ReportedDowntime.Has(workload) || c.pod.overdue ||
		!verdict.Serves() || !workload.Scalable() || task.PostDrainWaits.Ready[workload] < 2 {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(r.index.PodsOf(workload)), func(other *cluster.Pod) bool {
		return other.UID == verdict.Pod.UID || !other.Live() || r.evicted(other)
	})
	hasNoRoom := func(pod *cluster.Pod) bool { return pod.Unschedulable && !r.options.ExpectScaleUp }
	switch starting := slices.DeleteFunc(slices.Clone(others), hasNoRoom); {
	case slices.ContainsFunc(others, (*cluster.Pod).Ready):
		return nil
	case r.awaitsUncordon(c.node) && !r.before(r.state.disruptions.lastDisrupted[workload].Add(lastReadyPodTimeout)):
		return nil
	case len(starting) > 0 || len(others) == 0 && r.expectsReplacement(c.pod):
		return r.replacementWait(report.WaitAnotherReadyPod, workload)
	default:
		return nil
	}
}

// awaitsUncordon reports whether one of the node's workloads has no room without it.
func (r *reconciler) awaitsUncordon(node *nodeState) bool {
	return node.task.NodeReturns && slices.ContainsFunc(sortedRefs(node.task.PostDrainWaits.Ready), func(workload cluster.Ref) bool {
		return r.lacksRoom(node, workload)
	})
}
