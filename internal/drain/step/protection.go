package step

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// replacementTimeout is how long the replacement of a pod that we evicted is counted on, before
// something else is tried.
const replacementTimeout = time.Minute

// protected is the gate that carries out a workload's Protection. It keeps a pod until another
// covers for it, and starts and ends the surges.
func (r *reconciler) protected(p *podState) *report.Wait {
	surged := p.surge.active && p.Action != report.ActionDelete
	nothingToAwait := !p.Replaced() && (p.protection.Patience > 0 || !p.served)
	if !p.Live() || p.overdue || !surged && (p.protection.Method == plan.None || nothingToAwait) {
		return nil
	}
	// The nodes decide which pods cover. Their watch lasts as long as the command.
	r.WatchRequests.Nodes = true
	if r.watchPods(p.node, p.Workload) != nil || r.AllNodes == nil {
		return report.WaitPodList.Routine(p.Workload)
	}
	others := r.otherPods(p.node, p.Pod)
	if surged {
		return r.awaitSurge(p, others)
	}
	if !p.served {
		p.request.Recheck = p.Pod
		return nil
	}
	// A workload that wants no pods deletes this one itself. If it is being deleted with
	// --cascade=orphan, it lets go of the pod instead, which is then judged anew.
	unwanted := r.wanted(p.Pod, 1) == 0
	if r.lasted(&p.unwantedSince, unwanted, ownerTimeout) {
		return nil
	}
	// One surge at a time keeps the cost at one extra pod, and keeps a sibling from using the
	// disruption that the extra pod allows.
	sibling := r.otherPendingPod(p, func(other *podState) bool {
		return other.Workload == p.Workload && other.surging()
	})
	switch {
	case unwanted:
		return report.WaitOwnerDeletion.Routine(p.Workload)
	case sibling != nil:
		return report.WaitOtherSurge.Routine(sibling.Ref())
	case p.surge.obstacle.Kind == cluster.ReplacementNotReady:
		return p.fail(p.surge.obstacle)
	case len(others.covering) > 0:
		r.relyOn(p, others.covering)
		return r.surgeForBudget(p, others.available+others.notYetAvailable)
	case others.notYetAvailable > 0:
		return report.WaitMinReadySeconds.For(p.Workload)
	case r.expectsReplacement(p):
		return r.keep(p, others, r.replacementWait(report.WaitAnotherReadyPod, p.Workload))
	default:
		return r.removeLastPod(p, others)
	}
}

// expectsReplacement reports whether we have lately evicted a sibling of the pod.
func (r *reconciler) expectsReplacement(p *podState) bool {
	disrupted := r.lastDisrupted[p.Workload]
	ownAttempt := p.surge.marked || disrupted.Equal(p.last.Action.sent)
	return !ownAttempt && r.wanted(p.Pod, 2) > 1 && !r.passed(disrupted, replacementTimeout)
}

// removeLastPod decides about a pod for which no other covers, and none is on its way by our doing.
func (r *reconciler) removeLastPod(p *podState, others otherPods) *report.Wait {
	decision := r.decideSurge(p, 0)
	if decision.Surges() {
		return r.beginSurge(p, 1)
	}
	if len(others.inTurn) > 0 {
		return r.evictInTurn(p, others.inTurn)
	}
	if wait := r.awaitQuota(p); wait != nil {
		return wait
	}
	passes := decision.Obstacle.Kind == cluster.RolloutUnderWay || decision.Obstacle.Kind == cluster.ReplicaFailure
	if r.isOnlyReplica(p) && !passes {
		return r.concede(p, decision.Obstacle)
	}
	wait := report.WaitLastReadyPod.For(p.Workload).WithObstacle(decision.Obstacle)
	return r.keep(p, others, wait)
}

// isOnlyReplica reports whether the pod's workload is never going to have another.
func (r *reconciler) isOnlyReplica(p *podState) bool {
	if _, scaled := r.Workload(p.Workload).Replicas(); scaled || p.Workload.Scalable() {
		return r.wanted(p.Pod, 2) < 2
	}
	alone := lists.Count(r.PodsOf(p.Workload), func(other *cluster.Pod) bool { return !other.Finished() }) < 2
	return r.lasted(&p.aloneSince, alone, ownerTimeout) || p.Workload.Is(cluster.KindPod)
}

// keep returns the wait of a pod that lacks cover, for as long as its protection says.
func (r *reconciler) keep(p *podState, others otherPods, wait *report.Wait) *report.Wait {
	workload, patience := p.Workload, p.protection.Patience
	p.keptSince = cmp.Or(p.keptSince, r.now)
	starting := slices.ContainsFunc(r.PodsOf(workload), func(other *cluster.Pod) bool {
		return other.UID != p.UID && other.Live() && !other.Ready() && other.Node != ""
	})
	lacksRoom := !starting && r.lacksRoom(p.node, workload)
	// The node waits for the replacements of its own evictions in any case.
	ownDoing := !r.lastDisrupted[workload].Before(p.node.started)
	switch deadline := r.Workload(workload).ProgressDeadline(); {
	// The pod itself may be what keeps its replacement out.
	case patience > 0 && (lacksRoom || r.passed(p.keptSince, min(patience, deadline))):
		return nil
	case lacksRoom && !p.protection.Required && r.noRoomToCome(p) && r.passed(p.keptSince, replacementTimeout):
		trouble := r.unschedulablePod(workload).Trouble
		return r.concede(p, cluster.SurgeObstacle{Kind: cluster.ReplacementNotScheduled, Detail: trouble})
	case wait.Reason == report.WaitLastReadyPod && !ownDoing && r.passed(p.keptSince, deadline) && !r.rollReturnsRoom():
		return r.concede(p, wait.Obstacle)
	case others.closed != nil && r.startingPod(workload) == nil:
		how := cmp.Or(others.closed.Closed(), "tainted")
		return report.WaitMaintenance.For(workload, others.closed.Ref()).WithDetails(how)
	default:
		return wait
	}
}

// noRoomToCome reports whether it is of no use to wait for room. A surge that the plan promised is
// given up early only on an autoscaler's word.
func (r *reconciler) noRoomToCome(p *podState) bool {
	event := r.ScaleUps[r.unschedulablePod(p.Workload).UID].Object
	declined := event != nil && event.Declined()
	return (declined || !p.surge.planned && !p.node.ExpectsScaleUp) && !r.rollReturnsRoom()
}

// concede ends the protection of a workload that turns out to be beyond it: with a Risk, as the plan
// would have, unless it is required or the eviction would do no good.
func (r *reconciler) concede(p *podState, obstacle cluster.SurgeObstacle) *report.Wait {
	// An eviction frees the pod's share of a quota, but changes no other verdict of admission.
	neverReplaced := obstacle.Kind == cluster.ReplacementNotCreated &&
		!strings.Contains(obstacle.Detail, "exceeded quota")
	heldByBudget := p.surge.planned && r.DecideSurge(p.Pod, 1).Need == cluster.SurgeForBudget
	switch {
	case p.protection.Patience > 0:
	case p.protection.Required || neverReplaced || heldByBudget:
		return p.fail(obstacle)
	case !p.conceded:
		p.conceded = true
		finding := plan.LateDowntime(p.Verdict, obstacle)
		p.node.findings = append(p.node.findings, finding)
		r.emit(report.Event{Kind: report.FindingsAdded, Findings: report.Findings{finding}})
	}
	return nil
}

func (p *podState) fail(obstacle cluster.SurgeObstacle) *report.Wait {
	p.failure = report.WaitSurgeFailed.For(p.Workload).WithObstacle(obstacle)
	return p.failure
}
