package step

import (
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// stopMargin is left between the end of a grace period and the deadline, for the kubelet to kill
// the containers and report that.
const stopMargin = 5 * time.Second

// overdue reports whether --delete-after has passed since the moment.
func (r *reconciler) overdue(since time.Time) bool {
	return r.options.DeleteAfter > 0 && !r.before(since.Add(r.options.DeleteAfter))
}

// deleteIfOverdue turns the eviction of a pod that is still held, or the wait for it, into a delete.
func (r *reconciler) deleteIfOverdue(node *nodeState, pod *podState) {
	current := pod.verdict.Pod
	if pod.verdict.Action == report.ActionDelete || pod.failure != nil || current.Terminating() || pod.removalAccepted() || !r.overdue(pod.started) {
		return
	}
	options := *r.options
	options.DisableEviction, options.Wait = true, plan.Waits{}
	// A pod that was only to be waited for may need --force or --delete-emptydir-data.
	verdict := plan.Classify(r.index.Snapshot, current, options, r.index.Taken)
	if verdict.Action != report.ActionDelete {
		return
	}
	pod.verdict, pod.overdue = verdict.With(report.ActionDelete, "still held after --delete-after, so deleted past budgets and webhooks"), true
	// An eviction in flight may hang in a webhook, so its answer is not awaited.
	pod.inFlight, pod.last, pod.answered, pod.retryAt = false, Result{}, time.Time{}, time.Time{}
	r.emit(report.Event{Kind: report.PodOverdue, Node: node.task.Node, Pods: []cluster.Ref{current.Ref()}, ActionReason: pod.verdict.ActionReason})
}

// gracePeriod is nil unless --delete-after cuts the pod's grace period to fit the deadline. It is
// never 0, which would remove the pod without waiting for its kubelet.
func (r *reconciler) gracePeriod(node *nodeState, pod *cluster.Pod) *int64 {
	if r.options.DeleteAfter == 0 || node.task.Deadline.IsZero() {
		return nil
	}
	wanted := int64(pod.GracePeriod.Seconds())
	if r.options.GracePeriod != nil {
		wanted = *r.options.GracePeriod
	}
	if left := max(1, int64((node.task.Deadline.Sub(r.now) - stopMargin).Seconds())); left < wanted {
		return &left
	}
	return nil
}
