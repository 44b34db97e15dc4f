package step

import (
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// replacementTimeout is how long a workload's last pod waits for the replacements of those
// that we evicted, before it is surged instead.
const replacementTimeout = time.Minute

// surgeReplaced is the gate that keeps a surged pod until its replacement is available.
func surgeReplaced(r *reconciler, c *candidate) *report.Wait {
	pod, workload := c.pod.verdict.Pod, c.pod.verdict.Workload
	if c.pod.surge != surged || c.pod.verdict.Action == report.ActionDelete || !pod.Live() {
		return nil
	}
	if wait := r.watchAvailability(c.node, workload); wait != nil {
		return wait
	}
	needed, others := r.wanted(pod, workload, c.pod.surgeReady), r.otherPods(c.node.task, pod, workload)
	lacksRoom := r.lacksRoom(c.node, workload)
	switch {
	case needed == 0:
		// Its ReplicaSet then deletes it, where a budget might never let us evict it.
		return r.restore(c, cluster.SurgeObstacle{})
	case !pod.Ready():
		c.action.WhileUnready = true
		return nil
	case others.available() >= needed && len(others.staying) > 0:
		r.requireReplacement(c, others.staying[0])
		return nil
	case others.notYetAvailable > 0:
		return report.NewWait(report.WaitMinReadySeconds, workload)
	case others.available() >= needed && (lacksRoom || r.wanted(pod, workload, others.available()+1) <= others.available()):
		// No pod on an open node is to come.
		return r.evictInTimeSlot(c, others.cordoned)
	case !r.replicaSetRetired(pod) && r.index.OwnerOf(pod).Failure != "":
		return r.restore(c, cluster.SurgeObstacle{Kind: cluster.ReplacementNotCreated, Detail: r.index.OwnerOf(pod).Failure})
	case lacksRoom && r.options.Accept.Cover(report.Downtime, workload):
		// The pod itself may be what keeps its replacement out.
		return nil
	case others.underMaintenance.Name != "":
		return report.NewWait(report.WaitMaintenance, workload, others.underMaintenance)
	default:
		return r.replacementWait(report.WaitSurgeReplacement, workload)
	}
}

// restore undoes the surge, because of an obstacle or because no replacement is wanted.
func (r *reconciler) restore(c *candidate, obstacle cluster.SurgeObstacle) *report.Wait {
	c.pod.surgeObstacle = obstacle
	return r.send(c.pod, Action{Verb: Restore, Node: c.node.task.Node, Pod: c.pod.verdict.Pod})
}

// notLastReadyPod is the gate of --zero-downtime. It also starts the surges.
func notLastReadyPod(r *reconciler, c *candidate) *report.Wait {
	verdict := c.pod.verdict
	pod, workload := verdict.Pod, verdict.Workload
	exempt := r.index.Workload(workload).RunsToCompletion() || r.index.Workload(workload).LeftToOperator() || c.node.task.Unprotected.Has(workload)
	if !r.options.ZeroDowntime || c.pod.surge == surged || !pod.Live() || exempt {
		return nil
	}
	accepted := r.options.Accept.Cover(report.Downtime, workload)
	if !verdict.Replaced() && (accepted || !pod.Ready()) {
		return nil
	}
	if wait := r.watchAvailability(c.node, workload); wait != nil {
		return wait
	}
	if !pod.Ready() {
		c.action.WhileUnready = true
		return nil
	}
	// A workload that wants no pods deletes this one itself. If it is being deleted with
	// --cascade=orphan, it lets go of the pod instead, which is then judged anew.
	if unwanted := r.wanted(pod, workload, 1) == 0; r.heldForOwnerTimeout(&c.pod.unwantedSince, unwanted) {
		return nil
	} else if unwanted {
		return report.NewWait(report.WaitOwnerDeletion, workload).RoutineIf(true)
	}
	if other := r.otherSurge(c.pod); other != nil {
		return report.NewWait(report.WaitOtherSurge, other.verdict.Pod.Ref()).RoutineIf(true)
	}
	switch others := r.otherPods(c.node.task, pod, workload); {
	case len(others.staying) > 0:
		r.requireReplacement(c, others.staying[0])
		return r.surgeForBudget(c, others.available()+others.notYetAvailable, accepted)
	case others.notYetAvailable > 0:
		return report.NewWait(report.WaitMinReadySeconds, workload)
	case r.expectsReplacement(c.pod):
		return r.replacementWait(report.WaitAnotherReadyPod, workload)
	default:
		return r.removeLastPod(c, others, accepted)
	}
}

// heldForOwnerTimeout reports whether a condition has held for the time that an owner gets to change it.
func (r *reconciler) heldForOwnerTimeout(since *time.Time, holds bool) bool {
	if !holds {
		*since = time.Time{}
	} else if since.IsZero() {
		*since = r.now
	}
	return holds && !r.before(since.Add(ownerTimeout))
}

// removeLastPod decides about a ready pod whose workload has no other on a node that stays.
func (r *reconciler) removeLastPod(c *candidate, others otherPods, accepted bool) *report.Wait {
	pod, workload := c.pod, c.pod.verdict.Workload
	surge, single := r.decideSurge(pod, 0), r.wanted(pod.verdict.Pod, workload, 2) < 2
	if _, scaled := r.index.Workload(workload).Replicas(); !scaled && !workload.Scalable() {
		alone := cluster.Count(r.index.PodsOf(workload), func(other *cluster.Pod) bool { return !other.Finished() }) < 2
		single = r.heldForOwnerTimeout(&pod.aloneSince, alone) || workload.Is(cluster.KindPod)
	}
	switch {
	case surge.Surges():
		return r.beginSurge(c, 1)
	case accepted:
		return nil
	case len(others.cordoned) > 0:
		return r.evictInTimeSlot(c, others.cordoned)
	case others.underMaintenance.Name != "":
		return report.NewWait(report.WaitMaintenance, workload, others.underMaintenance)
	case pod.surge == surgeFailed:
		if wait := r.afterFailedSurge(c, single); wait != nil {
			return wait
		}
	case single && surge.Obstacle.Kind != cluster.RolloutUnderWay && surge.Obstacle.Kind != cluster.ReplicaFailure:
		// The plan did not foresee this, and no other pod will ever come.
		pod.failure = report.NewWait(report.WaitSurgeFailed, workload).WithObstacle(surge.Obstacle)
		return pod.failure
	}
	return report.NewWait(report.WaitLastReadyPod, workload).WithObstacle(surge.Obstacle)
}

// decideSurge adds to the planner's decision what an earlier attempt has shown.
func (r *reconciler) decideSurge(pod *podState, othersReady int) cluster.SurgeDecision {
	decision := r.index.DecideSurge(pod.verdict.Pod, othersReady)
	if pod.surge == surgeFailed {
		decision.Obstacle = pod.surgeObstacle
	} else if pod.plannedSurge {
		decision.Obstacle = r.index.SurgeObstacle(pod.verdict.Pod)
	}
	return decision
}

// surgeForBudget surges a pod that is not the last, if only an extra pod can open its budget.
func (r *reconciler) surgeForBudget(c *candidate, othersReady int, accepted bool) *report.Wait {
	budgets := r.index.BudgetsOf(c.pod.verdict.Pod)
	if len(budgets) != 1 || budgets[0].Allows(1) || budgets[0].Status.Healthy < budgets[0].Status.Desired {
		return nil
	}
	surge := r.decideSurge(c.pod, othersReady)
	needed := surge.Need == cluster.SurgeForBudget
	switch {
	// The plan has seen all of the budget's pods, where we may see only this workload's.
	case !needed && !c.pod.plannedSurge:
		return nil
	case surge.Obstacle.None():
		return r.beginSurge(c, othersReady+1)
	case c.pod.surge == surgeFailed && !accepted:
		return r.afterFailedSurge(c, needed && c.pod.plannedSurge)
	default:
		return nil
	}
}

// otherSurge finds a surge in progress in the pod's workload. One at a time keeps the cost at one
// extra pod, and keeps a sibling from using the disruption that the extra pod allows.
func (r *reconciler) otherSurge(pod *podState) *podState {
	return r.otherPendingPod(pod, func(other *podState) bool { return other.verdict.Workload == pod.verdict.Workload && other.surging() })
}

// otherPendingPod looks on all nodes for another pod that is still to leave.
func (r *reconciler) otherPendingPod(pod *podState, test func(*podState) bool) *podState {
	for _, node := range r.state.nodes {
		for _, other := range node.pods {
			if other != pod && other.pending() && other.failure == nil && test(other) {
				return other
			}
		}
	}
	return nil
}

// expectsReplacement reports whether we have lately evicted a sibling of the pod.
func (r *reconciler) expectsReplacement(pod *podState) bool {
	workload := pod.verdict.Workload
	disrupted := r.state.disruptions.lastDisrupted[workload]
	ownAttempt := pod.marked || disrupted.Equal(pod.last.Action.disruption.at)
	return !ownAttempt && r.wanted(pod.verdict.Pod, workload, 2) > 1 && r.before(disrupted.Add(replacementTimeout))
}

func (r *reconciler) beginSurge(c *candidate, ready int) *report.Wait {
	pod, verdict := c.pod, &c.pod.verdict
	if !pod.plannedSurge {
		*verdict = verdict.With(report.ActionSurge, report.ActionReason{Code: report.BecameLastPod})
	}
	verdict.Action, pod.marked, pod.surgeBegan = report.ActionSurge, true, r.now
	r.state.disruptions.recordDisruption(verdict.Workload, r.now)
	return r.send(pod, Action{Verb: Surge, Node: c.node.task.Node, Pod: verdict.Pod, Workload: r.index.Workload(verdict.Workload).Controller(), Ready: ready})
}
