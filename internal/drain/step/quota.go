package step

import (
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// quotaLag is how long a quota may go on counting a pod that has left.
	quotaLag = 15 * time.Second
	// quotaRecheck is the first pause between two surges in that time. It doubles.
	quotaRecheck = 2 * time.Second
)

// afterFailedSurge decides about a pod whose last surge has failed. The pod fails only if
// surgeRequired, that is if it has no other way to leave.
func (r *reconciler) afterFailedSurge(c *candidate, surgeRequired bool) *report.Wait {
	pod := c.pod
	if pod.surgeObstacle.Kind == cluster.ReplacementNotCreated {
		// Our other surges may be what fills the quota. Each that ends frees its share.
		lastDeparture := r.state.disruptions.lastDeparture[pod.verdict.Pod.Namespace]
		quotaStale := pod.surgeBegan.Before(lastDeparture.Add(quotaLag))
		pause := max(quotaRecheck, pod.surgeBegan.Sub(lastDeparture))
		if pod.surgeBegan.Before(lastDeparture) || quotaStale && !r.before(pod.surgeBegan.Add(pause)) {
			pod.surge, pod.surgeObstacle = notSurged, cluster.SurgeObstacle{}
			return notLastReadyPod(r, c)
		}
		if quotaStale || r.otherPodLeavesNamespace(pod) {
			return report.NewWait(report.WaitQuota).WithObstacle(pod.surgeObstacle)
		}
	}
	if surgeRequired {
		pod.failure = report.NewWait(report.WaitSurgeFailed, pod.verdict.Workload).WithObstacle(pod.surgeObstacle)
	}
	return pod.failure
}

func (r *reconciler) otherPodLeavesNamespace(pod *podState) bool {
	return r.otherPendingPod(pod, func(other *podState) bool {
		return other.verdict.Pod.Namespace == pod.verdict.Pod.Namespace && (other.surging() || r.evicted(other.verdict.Pod))
	}) != nil
}
