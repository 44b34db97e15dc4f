package step

import (
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// scaleUpReaction is how long an autoscaler gets to write an Event on a Pending pod. The cluster
	// autoscaler looks every ten seconds.
	scaleUpReaction = 30 * time.Second
	// scaleUpTimeout is how long a node may then take to join: its --max-node-provision-time.
	scaleUpTimeout = 15 * time.Minute
)

// unschedulablePod returns a pod of the workload that the scheduler has turned down, or nil.
func (r *reconciler) unschedulablePod(workload cluster.Ref) *cluster.Pod {
	pods := r.index.PodsOf(workload)
	if i := slices.IndexFunc(pods, func(pod *cluster.Pod) bool { return pod.Live() && pod.Unschedulable }); i >= 0 {
		return pods[i]
	}
	return nil
}

// watchScaleUps follows the Events on one Pending pod of each of the node's workloads.
func (r *reconciler) watchScaleUps(node *nodeState) {
	if !node.task.ScalesUp {
		return
	}
	for _, pod := range node.pods {
		if pod.pending() && pod.verdict.Replaced() {
			node.watches.workloads.Insert(pod.verdict.Workload)
		}
	}
	for workload := range node.watches.workloads {
		pending := r.unschedulablePod(workload)
		if pending == nil {
			continue
		}
		r.decision.WatchRequests.EventsOf = append(r.decision.WatchRequests.EventsOf, pending)
		if err := r.index.ScaleUps[pending.UID].Err; err != nil {
			r.skipWait("", report.NewWait(report.SkippedEvents).WithDetails(err.Error()))
		}
	}
}

// withScaleUp adds to a new wait what an autoscaler has said of the workload's Pending pod.
func (r *reconciler) withScaleUp(wait *report.Wait, workload cluster.Ref) *report.Wait {
	if !wait.Since.IsZero() {
		return wait
	}
	if pending := r.unschedulablePod(workload); pending != nil && r.index.ScaleUps[pending.UID].Object != nil {
		event := r.index.ScaleUps[pending.UID].Object
		wait.ScaleUp = report.ScaleUp{Pod: pending.Ref(), Reason: event.Reason, Message: event.Message}
	}
	return wait
}

// lacksRoom reports whether the workload has a pod that no node takes, and no new node is expected for it.
func (r *reconciler) lacksRoom(node *nodeState, workload cluster.Ref) bool {
	pending := r.unschedulablePod(workload)
	if pending == nil || !node.task.ScalesUp || node.task.NoRoom.Has(workload) {
		return pending != nil
	}
	since := node.started
	if disrupted := r.state.disruptions.lastDisrupted[workload]; disrupted.After(since) {
		since = disrupted
	}
	if event := r.index.ScaleUps[pending.UID].Object; event != nil {
		return event.Declined() || !r.before(since.Add(scaleUpTimeout))
	}
	return !r.before(since.Add(scaleUpReaction))
}
