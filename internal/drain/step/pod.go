package step

import (
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	firstRetry = 100 * time.Millisecond
	// slowRetry is the least pause between evictions of one pod that we expect to be refused. They are still made,
	// because some operators let a pod go only when they see one.
	slowRetry = 5 * time.Second
)

// podState is the progress of one pod's removal.
type podState struct {
	// The Verdict holds the latest copy of the pod that was seen.
	plan.Verdict
	node           *nodeState
	started, ended time.Time
	// outcome is empty while the node waits for the pod.
	outcome report.PodOutcome
	wait    *report.Wait
	// failure says why the pod will not leave.
	failure *report.Wait

	// request is the removal that the gates are considering, and that they fill in.
	request  Action
	inFlight bool
	attempts int
	// last is the answer to the latest attempt at removal.
	last    Result
	retryAt time.Time
	// awaitsTurn is set if only the retries of other pods keep this one back.
	awaitsTurn bool
	// overlaps counts the answers in a row that found more than one budget.
	overlaps int
	// overdue is set once --delete-after has turned its eviction into a delete.
	overdue bool
	// counts is set once we have tried to remove a pod that counts among the evictions of its workload.
	counts  bool
	movedTo string

	protection plan.Protection
	// served is set once the pod has been seen ready. A probe that fails after that may pass again.
	served bool
	// conceded is set once a finding has told that it goes without another pod that covers for it.
	conceded bool
	// These say since when it has lacked such a pod, its workload has wanted no pods, and has had no other.
	keptSince, unwantedSince, aloneSince time.Time
	surge                                surge
}

func (p *podState) pending() bool { return p.outcome == "" }

func (p *podState) toGo() bool { return p.outcome != report.PodUntouched }

func (p *podState) removalAccepted() bool { return !p.last.at.IsZero() && p.last.Answer.Removes() }

// stays reports whether the pod is still to go, and the server has yet to agree.
func (p *podState) stays() bool { return p.pending() && !p.removalAccepted() }

// budgetRank uses a budget first for the pods whose replacements will open it again.
func (p *podState) budgetRank() int {
	switch {
	case !p.Serving():
		return 0
	case p.surge.active:
		return 1
	case p.Replaced():
		return 2
	default:
		return 3
	}
}

// responseWait keeps the last refusal during a retry, so that it is announced only once.
func (p *podState) responseWait() *report.Wait {
	if p.wait != nil && !p.wait.Routine {
		return p.wait
	}
	return report.WaitResponse.Routine()
}

// answerWait is a wait that quotes the server's last answer.
func (p *podState) answerWait(reason report.WaitReason) *report.Wait {
	return reason.For().WithDetails(p.last.Message)
}

func (p *podState) record(a Result) {
	verb := a.Action.Verb
	if p.overdue && verb == Evict {
		return
	}
	p.inFlight = false
	if verb == Surge || verb == Restore {
		p.recordSurge(a)
		return
	}
	p.last = a
	p.overlaps++
	if a.Answer != BudgetsOverlap {
		p.overlaps = 0
	}
	backoff := firstRetry << min(p.attempts-1, 10)
	switch a.Answer {
	// The gates pace the attempts under a budget.
	case Accepted, NamespaceTerminating, OverBudget:
	case Fatal:
		p.failure = p.answerWait(report.WaitCannotRemove)
	case Denied, BudgetsOverlap:
		backoff *= 10
		fallthrough
	case Outdated, Unanswered:
		p.retryAt = a.at.Add(max(min(backoff, slowRetry), a.RetryAfter))
	}
}

// report describes the pod once its node has ended with this outcome.
func (p *podState) report(nodeOutcome report.Outcome) report.PodReport {
	result := p.Report()
	result.MovedTo = p.movedTo
	switch {
	case !p.toGo():
	case !p.pending():
		result.Outcome, result.Seconds = p.outcome, report.SecondsOf(p.ended.Sub(p.started))
	case nodeOutcome == report.Gone:
		result.Outcome = report.PodUnconfirmed
	case p.Action == report.ActionRefuse:
		result.Wait = p.wait
	case !p.Terminating() && (p.inFlight || p.removalAccepted() || p.last.Answer == Unanswered):
		result.Outcome, result.Wait = report.PodUnconfirmed, p.wait
	default:
		result.Outcome, result.Wait = report.PodRemaining, p.wait
	}
	return result
}

func (n *nodeState) addPod(verdict plan.Verdict, now time.Time) *podState {
	p := &podState{Verdict: verdict, node: n, started: now, served: verdict.Ready()}
	n.pods[p.UID] = p
	p.surge.planned = p.Action == report.ActionSurge
	p.surge.observe(nil, p.Surge)
	if p.Action == report.ActionSkip {
		p.outcome = report.PodUntouched
	} else {
		n.countPod(p.Workload)
	}
	return p
}

// observePods follows pods by UID, so that a successor of the same name is another pod.
func (r *reconciler) observePods(node *nodeState) {
	for _, p := range lists.Filter(node.sortedPods(), (*podState).pending) {
		if current := r.Pods[p.UID]; current != nil {
			r.observePod(p, current)
		} else {
			r.recordDeparture(p)
		}
	}
	node.unclassified = false
	for _, pod := range r.PodsOn(node.Node) {
		switch known := node.pods[pod.UID]; {
		case known != nil && !r.newlySelected(known, pod):
		case pod.Owner != nil && pod.Owner.Readable() && !r.Controllers[pod.Owner.Ref].Tried():
			node.unclassified = true
			r.WatchRequests.OwnersOf = append(r.WatchRequests.OwnersOf, pod)
		default:
			r.limitReturns(node.addPod(plan.Classify(r.Snapshot, pod, r.options, r.Taken), r.now))
		}
	}
}

// newlySelected reports whether a pod that --pod-selector left out has come to match it.
func (r *reconciler) newlySelected(known *podState, current *cluster.Pod) bool {
	selector := r.options.PodSelector
	return selector != nil && !known.pending() &&
		!selector.Matches(known.Labels) && selector.Matches(current.Labels)
}

func (r *reconciler) observePod(p *podState, current *cluster.Pod) {
	earlier := p.Pod
	// Deleting an owner with --cascade=orphan moves its pods to another workload.
	p.Pod, p.Workload = current, r.WorkloadOf(current)
	p.served = p.served || current.Ready()
	p.surge.observe(earlier.Surge, current.Surge)
	if current.Finished() && !earlier.Finished() && !p.removalAccepted() {
		// Whatever refused its eviction, such as a live migration, is over.
		p.last, p.retryAt = Result{}, time.Time{}
	}
	// The verdict depends on labels, annotations and owners, and on how long the pod has been terminating.
	stuck := current.Terminating() && r.options.SkipWaitForDelete > 0 &&
		!r.beforeOnServer(plan.SkipTime(current, r.options))
	untouched := current.Live() && !p.surge.marked && !p.inFlight && !p.removalAccepted() && !p.overdue
	if p.Action == report.ActionWait || stuck || current != earlier && untouched {
		latest := plan.Classify(r.Snapshot, current, r.options, r.Taken)
		// The plan may have left it to finish because of its Job's other pods, which Classify does not see.
		settled := p.ActionReason == plan.LeftToFinish && latest.Action != report.ActionSkip
		if !settled && (!latest.Action.Removes() || !p.Action.Removes()) {
			p.Verdict = latest
		}
	}
	switch {
	case p.Action == report.ActionSkip:
		p.outcome = report.PodUntouched
		r.warnOfPod(report.PodLeft, p, "leaving")
	case p.Action == report.ActionWait && current.Finished():
		p.outcome, p.ended = report.PodFinished, r.now
	default:
		r.deleteIfOverdue(p)
	}
	if p.Action == report.ActionWait && !current.ProtectedUntil.IsZero() {
		// The pod is judged again when its annotation runs out.
		r.beforeOnServer(current.ProtectedUntil)
	}
}

func (r *reconciler) recordDeparture(p *podState) {
	p.outcome, p.ended = report.PodGone, r.now
	r.lastDeparture[p.Namespace] = r.now
	switch {
	case p.Action == report.ActionWait:
		p.outcome = report.PodFinished
	case p.attempts == 0:
	case p.Action == report.ActionDelete:
		r.emitPod(report.PodDeleted, p)
	default:
		r.emitPod(report.PodEvicted, p)
	}
	if count := p.node.returns[p.Workload]; count != nil && count.mayReturn {
		count.lastGone = p
	}
}
