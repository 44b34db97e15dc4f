package step

import (
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	firstRetry = 100 * time.Millisecond
	// slowRetry is the least pause between evictions of one pod that we expect to be refused. They are still made,
	// because some operators release a pod only when they see one.
	slowRetry = 5 * time.Second
)

// podState is the progress of one pod's removal.
type podState struct {
	// verdict holds the latest copy of the pod that was seen.
	verdict plan.Verdict
	started time.Time
	// outcome is empty while the node waits for the pod.
	outcome report.PodOutcome
	ended   time.Time
	wait    *report.Wait

	inFlight bool
	attempts int
	// last is the answer to the latest attempt at removal.
	last     Result
	answered time.Time
	retryAt  time.Time
	// awaitsTurn is set if only the retries of other pods hold this one back.
	awaitsTurn bool
	// overlaps counts the answers in a row that found more than one budget.
	overlaps int
	// overdue is set once --delete-after has turned its eviction into a delete.
	overdue bool
	// uncounted is set from the first attempt until the pod is counted among its workload's evictions.
	uncounted bool
	movedTo   string
	// served is set once the pod has been seen ready. A probe that fails after that may pass again.
	served bool
	// keptSince is zero unless the pod lacks another that covers for it.
	keptSince time.Time
	// conceded is set once a finding has told that it goes without one.
	conceded bool
	// These say since when its workload has wanted no pods, and since when it has had no other.
	unwantedSince, aloneSince time.Time

	surge surge
	// events are emitted in the next step.
	events []report.EventKind

	// failure says why the pod will not leave. fatal is set if no other pod will either.
	failure *report.Wait
	fatal   bool
}

func (s *podState) pending() bool { return s.outcome == "" }

func (s *podState) surging() bool { return s.surge.stage == surged || s.surge.marked && s.inFlight }

func (s *podState) removalAccepted() bool {
	return !s.answered.IsZero() && s.last.Answer.Removes()
}

// responseWait keeps the last refusal during a retry, so that it is announced only once.
func (s *podState) responseWait() *report.Wait {
	if s.wait != nil && !s.wait.Routine {
		return s.wait
	}
	return report.NewWait(report.WaitResponse).RoutineIf(true)
}

func (s *podState) record(result Result, now time.Time) {
	if s.overdue && result.Action.Verb == Evict {
		return
	}
	s.inFlight = false
	if verb := result.Action.Verb; verb == Surge || verb == Restore {
		s.recordSurge(result, now)
		return
	}
	s.last, s.answered = result, now
	backoff := firstRetry << min(s.attempts-1, 10)
	s.overlaps++
	if result.Answer != BudgetsOverlap {
		s.overlaps = 0
	}
	switch result.Answer {
	// The gates pace the attempts under a budget.
	case Accepted, NamespaceTerminating, OverBudget:
	case Fatal:
		s.failure, s.fatal = report.NewWait(report.WaitCannotRemove).WithDetails(result.Message), true
	case Denied, BudgetsOverlap:
		s.retryAt = now.Add(max(min(10*backoff, slowRetry), result.RetryAfter))
	case Outdated, Unanswered:
		s.retryAt = now.Add(max(min(backoff, slowRetry), result.RetryAfter))
	}
}

func (s *podState) report() report.PodReport {
	result := s.verdict.Report()
	result.MovedTo = s.movedTo
	switch {
	case s.outcome == report.PodUntouched:
	case !s.pending():
		result.Outcome, result.Seconds = s.outcome, report.SecondsOf(s.ended.Sub(s.started))
	case s.verdict.Action == report.ActionRefuse:
		result.Wait = s.wait
	case !s.verdict.Pod.Terminating() && (s.inFlight || s.removalAccepted() || s.last.Answer == Unanswered):
		result.Outcome, result.Wait = report.PodUnconfirmed, s.wait
	default:
		result.Outcome, result.Wait = report.PodRemaining, s.wait
	}
	return result
}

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
	return selector != nil && !known.pending() &&
		!selector.Matches(known.verdict.Pod.Labels) && selector.Matches(current.Labels)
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
	stuck := current.Terminating() && r.options.SkipWaitForDelete > 0 &&
		!r.beforeOnServer(plan.SkipTime(current, *r.options))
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
		r.emitVerdict(report.PodLeft, *verdict)
	case verdict.Action == report.ActionWait && current.Finished():
		pod.outcome, pod.ended = report.PodFinished, r.now
	default:
		r.deleteIfOverdue(pod)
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
