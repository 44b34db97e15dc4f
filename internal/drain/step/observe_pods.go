package step

import (
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func (n *nodeState) addPod(verdict plan.Verdict, now time.Time) *podState {
	pod := &podState{verdict: verdict, started: now, served: verdict.Pod.Ready()}
	pod.surge.planned = verdict.Action == report.ActionSurge
	n.pods[verdict.Pod.UID] = pod
	pod.surge.observe(verdict.Pod.Surge)
	if verdict.Action == report.ActionSkip {
		pod.outcome = report.PodUntouched
	} else {
		n.countPod(verdict.Workload)
	}
	return pod
}

// observePods follows pods by UID, so that a successor of the same name is another pod.
func (r *reconciler) observePods(node *nodeState) {
	for _, pod := range node.podsWhere((*podState).pending) {
		r.observePod(node, pod)
	}
	node.unclassified = 0
	for _, pod := range r.index.PodsOn(node.task.Node) {
		switch {
		case node.pods[pod.UID] != nil && !r.newlySelected(node.pods[pod.UID], pod):
		case pod.Owner != nil && pod.Owner.Readable() && !r.index.Controllers[pod.Owner.Ref].Tried():
			node.unclassified++
			r.decision.WatchRequests.OwnersOf = append(r.decision.WatchRequests.OwnersOf, pod)
		default:
			r.limitReturns(node, node.addPod(r.classify(pod), r.now))
		}
	}
}

func (r *reconciler) classify(pod *cluster.Pod) plan.Verdict {
	return plan.Classify(r.index.Snapshot, pod, *r.options, r.index.Taken)
}

// newlySelected reports whether a pod that --pod-selector left out has come to match it.
func (r *reconciler) newlySelected(known *podState, current *cluster.Pod) bool {
	selector := r.options.PodSelector
	return selector != nil && !known.pending() && !selector.Matches(known.verdict.Pod.Labels) && selector.Matches(current.Labels)
}

func (r *reconciler) observePod(node *nodeState, pod *podState) {
	verdict := &pod.verdict
	for _, kind := range pod.events {
		r.emit(report.PodEvent(kind, verdict.Pod))
	}
	pod.events = nil

	current := r.index.Pods[verdict.Pod.UID]
	if current == nil {
		r.recordDeparture(node, pod)
		return
	}
	changed := current != verdict.Pod
	if current.Finished() && !verdict.Pod.Finished() && !pod.removalAccepted() {
		// Whatever refused its eviction, such as a live migration, is over.
		pod.last, pod.answered, pod.retryAt = Result{}, time.Time{}, time.Time{}
	}
	// Deleting an owner with --cascade=orphan moves its pods to another workload.
	verdict.Pod, verdict.Workload = current, r.index.WorkloadOf(current)
	pod.served = pod.served || current.Ready()
	pod.surge.observe(current.Surge)
	// The verdict depends on labels, annotations and owners, and on how long the pod has been terminating.
	stuck := current.Terminating() && r.options.SkipWaitForDelete > 0 && !r.beforeOnServer(plan.SkipTime(current, *r.options))
	untouched := current.Live() && !pod.surge.marked && !pod.inFlight && !pod.removalAccepted() && !pod.overdue
	if verdict.Action == report.ActionWait || stuck || changed && untouched {
		latest := r.classify(current)
		// The plan may have left it to finish because of its Job's other pods, which Classify does not see.
		settled := verdict.ActionReason == plan.LeftToFinish && latest.Action != report.ActionSkip
		if !settled && (!latest.Action.Removes() || !verdict.Action.Removes()) {
			*verdict = latest
		}
	}
	switch {
	case verdict.Action == report.ActionSkip:
		pod.outcome = report.PodUntouched
		r.emit(report.Event{Kind: report.PodLeft, Node: node.task.Node, Pods: []cluster.Ref{current.Ref()}, ActionReason: verdict.ActionReason})
	case verdict.Action == report.ActionWait && current.Finished():
		pod.outcome, pod.ended = report.PodFinished, r.now
	default:
		r.deleteIfOverdue(node, pod)
	}
	if verdict.Action == report.ActionWait && !current.ProtectedUntil.IsZero() {
		// The pod is judged again when its annotation runs out.
		r.beforeOnServer(current.ProtectedUntil)
	}
}

func (r *reconciler) recordDeparture(node *nodeState, pod *podState) {
	verdict := pod.verdict
	pod.outcome, pod.ended = report.PodGone, r.now
	r.state.disruptions.countEviction(pod)
	r.state.disruptions.lastDeparture[verdict.Pod.Namespace] = r.now
	switch {
	case verdict.Action == report.ActionWait:
		pod.outcome = report.PodFinished
	case pod.attempts > 0 && verdict.Action == report.ActionDelete:
		r.emit(report.PodEvent(report.PodDeleted, verdict.Pod))
	case pod.attempts > 0:
		r.emit(report.PodEvent(report.PodEvicted, verdict.Pod))
	}
	if count := node.returns[verdict.Workload]; count != nil && count.mayReturn {
		count.lastGone = pod
	}
}
