package step

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// replacementTimeout is how long the replacement of a pod that we evicted is counted on, before
// something else is tried.
const replacementTimeout = time.Minute

// protected is the gate that carries out a workload's Protection. It keeps a pod until another
// covers for it, and starts and ends the surges.
func protected(r *reconciler, c *candidate) *report.Wait {
	pod, workload := c.pod.verdict.Pod, c.pod.verdict.Workload
	isSurged := c.pod.surge.stage == surged && c.pod.verdict.Action != report.ActionDelete
	nothingToAwait := !c.pod.verdict.Replaced() && (c.protection.Patience > 0 || !c.pod.served)
	if !pod.Live() || c.pod.overdue || !isSurged && (c.protection.Method == plan.None || nothingToAwait) {
		return nil
	}
	if wait := r.watchCover(c.node, workload); wait != nil {
		return wait
	}
	others := r.otherPods(c.node.task, pod, workload)
	if isSurged {
		return r.awaitSurge(c, others)
	}
	if !c.pod.served {
		c.action.WhileUnready = true
		return nil
	}
	// A workload that wants no pods deletes this one itself. If it is being deleted with
	// --cascade=orphan, it lets go of the pod instead, which is then judged anew.
	unwanted := r.wanted(pod, workload, 1) == 0
	if r.heldFor(&c.pod.unwantedSince, unwanted, ownerTimeout) {
		return nil
	}
	switch sibling := r.otherSurge(c.pod); {
	case unwanted:
		return report.NewWait(report.WaitOwnerDeletion, workload).RoutineIf(true)
	case sibling != nil:
		return report.NewWait(report.WaitOtherSurge, sibling.verdict.Pod.Ref()).RoutineIf(true)
	case c.pod.surge.obstacle.Kind == cluster.ReplacementNotReady:
		return fail(c, c.pod.surge.obstacle)
	case len(others.covering) > 0:
		r.relyOn(c, others.covering)
		return r.surgeForBudget(c, others.available+others.notYetAvailable)
	case others.notYetAvailable > 0:
		return report.NewWait(report.WaitMinReadySeconds, workload)
	case r.expectsReplacement(c.pod):
		return r.keep(c, others, r.replacementWait(report.WaitAnotherReadyPod, workload))
	default:
		return r.removeLastPod(c, others)
	}
}

// expectsReplacement reports whether we have lately evicted a sibling of the pod.
func (r *reconciler) expectsReplacement(pod *podState) bool {
	workload := pod.verdict.Workload
	disrupted := r.state.disruptions.lastDisrupted[workload]
	ownAttempt := pod.surge.marked || disrupted.Equal(pod.last.Action.disruption.at)
	return !ownAttempt && r.wanted(pod.verdict.Pod, workload, 2) > 1 && r.before(disrupted.Add(replacementTimeout))
}

// removeLastPod decides about a pod for which no other covers, and none is on its way by our doing.
func (r *reconciler) removeLastPod(c *candidate, others otherPods) *report.Wait {
	decision := r.decideSurge(c, 0)
	if decision.Surges() {
		return r.beginSurge(c, 1)
	}
	if len(others.inTurn) > 0 {
		return r.evictInTurn(c, others.inTurn)
	}
	if wait := r.awaitQuota(c); wait != nil {
		return wait
	}
	passes := decision.Obstacle.Kind == cluster.RolloutUnderWay || decision.Obstacle.Kind == cluster.ReplicaFailure
	if r.isOnlyReplica(c.pod) && !passes {
		return r.concede(c, decision.Obstacle)
	}
	wait := report.NewWait(report.WaitLastReadyPod, c.pod.verdict.Workload).WithObstacle(decision.Obstacle)
	return r.keep(c, others, wait)
}

// isOnlyReplica reports whether the pod's workload is never going to have another.
func (r *reconciler) isOnlyReplica(pod *podState) bool {
	workload := pod.verdict.Workload
	if _, scaled := r.index.Workload(workload).Replicas(); scaled || workload.Scalable() {
		return r.wanted(pod.verdict.Pod, workload, 2) < 2
	}
	alone := cluster.Count(r.index.PodsOf(workload), func(other *cluster.Pod) bool { return !other.Finished() }) < 2
	return r.heldFor(&pod.aloneSince, alone, ownerTimeout) || workload.Is(cluster.KindPod)
}

// keep holds a pod that lacks cover, for as long as its protection says.
func (r *reconciler) keep(c *candidate, others otherPods, wait *report.Wait) *report.Wait {
	workload := r.index.Workload(c.pod.verdict.Workload)
	c.pod.keptSince = cmp.Or(c.pod.keptSince, r.now)
	keptFor := func(duration time.Duration) bool { return !r.before(c.pod.keptSince.Add(duration)) }
	starting := slices.ContainsFunc(r.index.PodsOf(workload.Ref), func(other *cluster.Pod) bool {
		return other.UID != c.pod.verdict.Pod.UID && other.Live() && !other.Ready() && other.Node != ""
	})
	lacksRoom := !starting && r.lacksRoom(c.node, workload.Ref)
	// The node waits for the replacements of its own evictions in any case.
	ownDoing := !r.state.disruptions.lastDisrupted[workload.Ref].Before(c.node.started)
	switch deadline := workload.ProgressDeadline(); {
	// The pod itself may be what keeps its replacement out.
	case c.protection.Patience > 0 && (lacksRoom || keptFor(min(c.protection.Patience, deadline))):
		return nil
	case lacksRoom && !c.protection.Required && r.noRoomToCome(c) && keptFor(replacementTimeout):
		trouble := r.unschedulablePod(workload.Ref).Trouble
		return r.concede(c, cluster.SurgeObstacle{Kind: cluster.ReplacementNotScheduled, Detail: trouble})
	case wait.Reason == report.WaitLastReadyPod && !ownDoing && keptFor(deadline) && !r.rollReturnsRoom():
		return r.concede(c, wait.Obstacle)
	case others.closed != nil && r.startingPod(workload.Ref) == nil:
		how := cmp.Or(others.closed.Closed(), "tainted")
		return report.NewWait(report.WaitMaintenance, workload.Ref, others.closed.Ref()).WithDetails(how)
	default:
		return wait
	}
}

// noRoomToCome reports whether it is of no use to wait for room. A surge that the plan promised is
// given up early only on an autoscaler's word.
func (r *reconciler) noRoomToCome(c *candidate) bool {
	event := r.index.ScaleUps[r.unschedulablePod(c.pod.verdict.Workload).UID].Object
	declined := event != nil && event.Declined()
	return (declined || !c.pod.surge.planned && !c.node.task.ScalesUp) && !r.rollReturnsRoom()
}

// concede ends the protection of a workload that turns out to be beyond it: with a Risk, as the plan
// would have, unless it is required or the eviction would do no good.
func (r *reconciler) concede(c *candidate, obstacle cluster.SurgeObstacle) *report.Wait {
	// An eviction frees the pod's share of a quota, but changes no other verdict of admission.
	neverReplaced := obstacle.Kind == cluster.ReplacementNotCreated &&
		!strings.Contains(obstacle.Detail, "exceeded quota")
	heldByBudget := c.pod.surge.planned && r.index.DecideSurge(c.pod.verdict.Pod, 1).Need == cluster.SurgeForBudget
	switch {
	case c.protection.Patience > 0:
	case c.protection.Required || neverReplaced || heldByBudget:
		return fail(c, obstacle)
	case !c.pod.conceded:
		c.pod.conceded = true
		finding := plan.LateDowntime(c.pod.verdict, obstacle)
		c.node.findings = append(c.node.findings, finding)
		r.emit(report.Event{Kind: report.FindingsAdded, Findings: report.Findings{finding}})
	}
	return nil
}

func fail(c *candidate, obstacle cluster.SurgeObstacle) *report.Wait {
	c.pod.failure = report.NewWait(report.WaitSurgeFailed, c.pod.verdict.Workload).WithObstacle(obstacle)
	return c.pod.failure
}
