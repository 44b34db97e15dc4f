package step

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// quotaLag is how long a quota may go on counting a pod that has left.
	quotaLag = 15 * time.Second
	// quotaRecheck is the first pause between two surges in that time. It doubles.
	quotaRecheck = 2 * time.Second
)

// surge is the progress of one pod's surge.
type surge struct {
	planned bool
	// marked is set once the pod may carry a surge mark, and active while it is known to.
	marked, active bool
	// began is zero for another command's surge, until this one first waits for it.
	began time.Time
	// ready is how many other pods must be available before the pod goes.
	ready int
	// obstacle says why the surge was refused, or why it is being or was undone.
	obstacle cluster.SurgeObstacle
}

// observe takes in the surges and restores that no answer told us of: those of another command,
// and those of ours whose reply was lost.
func (s *surge) observe(earlier, current *marks.Surge) {
	if earlier == nil && current != nil {
		s.marked, s.active, s.ready = true, true, current.Ready
	} else if earlier != nil && current == nil {
		s.active = false
	}
}

func (p *podState) surging() bool { return p.surge.active || p.surge.marked && p.inFlight }

func (p *podState) recordSurge(a Result) {
	switch verb := a.Action.Verb; {
	case a.Answer == Accepted:
		p.surge.active, p.surge.ready = verb == Surge, a.Action.Ready
	case a.Answer == Outdated || a.Answer == Unanswered:
		p.retryAt = a.at.Add(firstRetry)
	case verb == Surge:
		p.surge.active = false
		p.surge.obstacle = cluster.SurgeObstacle{Kind: cluster.SurgePatchRefused, Detail: a.Message}
	default:
		p.failure = report.WaitCannotRestore.For().WithDetails(a.Message)
	}
}

// decideSurge adds to the planner's decision what an earlier attempt has shown.
func (r *reconciler) decideSurge(p *podState, covering int) cluster.SurgeDecision {
	decision := p.protection.Method.DecideSurge(r.Index, p.Pod, covering)
	if p.surge.planned {
		decision.Obstacle = r.SurgeObstacle(p.Pod)
	}
	decision.Obstacle = cmp.Or(p.surge.obstacle, decision.Obstacle)
	return decision
}

// surgeForBudget surges a pod that is not the last, if only an extra pod can open its budget.
func (r *reconciler) surgeForBudget(p *podState, othersReady int) *report.Wait {
	if budget := r.budgetOf(p); budget == nil || budget.Allows(1) || budget.Status.Healthy < budget.Status.Desired {
		return nil
	}
	decision := r.decideSurge(p, othersReady)
	surge := p.surge
	needed := decision.Need == cluster.SurgeForBudget
	// The plan has seen all of the budget's pods, where we may see only this workload's.
	if !needed && !surge.planned {
		return nil
	}
	if decision.Obstacle.None() {
		return r.beginSurge(p, othersReady+1)
	}
	wait := r.awaitQuota(p)
	if wait == nil && !surge.obstacle.None() && needed && surge.planned && p.protection.Patience == 0 {
		return p.fail(surge.obstacle)
	}
	return wait
}

func (r *reconciler) beginSurge(p *podState, ready int) *report.Wait {
	if !p.surge.planned {
		p.ActionReason = "became the last pod that could go"
	}
	p.Action, p.surge.marked, p.surge.began = report.ActionSurge, true, r.now
	r.recordDisruption(p.Workload, r.now)
	return r.send(p, Action{Verb: Surge, Workload: r.Workload(p.Workload).Controller(), Ready: ready})
}

// awaitSurge keeps a surged pod, ready or not, until its replacement is available.
func (r *reconciler) awaitSurge(p *podState, others otherPods) *report.Wait {
	p.surge.began = cmp.Or(p.surge.began, r.now)
	needed := r.wanted(p.Pod, p.surge.ready)
	retired := r.deletedIfGivenBack(p.Pod)
	noneToCome := r.lacksRoom(p.node, p.Workload) || r.wanted(p.Pod, others.available+1) <= others.available
	switch set := r.OwnerOf(p.Pod); {
	case needed == 0:
		// Its ReplicaSet then deletes it, where a budget might never let us evict it.
		return r.restore(p, cluster.SurgeObstacle{})
	case others.available >= needed && len(others.covering) > 0:
		r.relyOn(p, others.covering)
		return nil
	case others.notYetAvailable > 0:
		return report.WaitMinReadySeconds.For(p.Workload)
	case others.available >= needed && len(others.inTurn) > 0 && noneToCome:
		return r.evictInTurn(p, others.inTurn)
	// A webhook that cannot be called has not refused the replacement yet: its own pods may be on the move.
	case !retired && set.Failure != "" && !strings.Contains(set.Failure, "failed calling webhook"):
		return r.restore(p, cluster.SurgeObstacle{Kind: cluster.ReplacementNotCreated, Detail: set.Failure})
	}
	wait := r.keep(p, others, r.replacementWait(report.WaitSurgeReplacement, p.Workload))
	deadline := r.Workload(p.Workload).ProgressDeadline()
	// A pod that may go without its replacement does so, unless its budget needs that replacement too.
	mayGo := (wait == nil || p.protection.Patience > 0) && p.last.Answer != OverBudget
	if mayGo || p.failure != nil || !r.passed(p.surge.began, deadline) {
		return wait
	}
	late := cluster.SurgeObstacle{Kind: cluster.ReplacementNotReady, Detail: deadline.String()}
	if retired {
		return p.fail(late)
	}
	return r.restore(p, late)
}

// restore undoes the surge, because of an obstacle or because no replacement is wanted.
func (r *reconciler) restore(p *podState, obstacle cluster.SurgeObstacle) *report.Wait {
	p.surge.obstacle = obstacle
	return r.send(p, Action{Verb: Restore})
}

// awaitQuota tries a surge again whose replacement could not be created, as long as our other
// surges and evictions may be what fills the quota. Each that ends frees its share.
func (r *reconciler) awaitQuota(p *podState) *report.Wait {
	if p.surge.obstacle.Kind != cluster.ReplacementNotCreated || p.protection.Patience > 0 {
		return nil
	}
	began := p.surge.began
	departure := r.lastDeparture[p.Namespace]
	stale := began.Before(departure.Add(quotaLag))
	if began.Before(departure) || stale && r.passed(began, max(quotaRecheck, began.Sub(departure))) {
		p.surge.obstacle = cluster.SurgeObstacle{}
		return r.protected(p)
	}
	leaving := r.otherPendingPod(p, func(other *podState) bool {
		return other.Namespace == p.Namespace && (other.surging() || r.evicted(other.Pod))
	})
	if !stale && leaving == nil {
		return nil
	}
	return report.WaitQuota.For().WithObstacle(p.surge.obstacle)
}

// JudgeSurge says how a surge can be ended when there is no time to wait for it. The snapshot holds the
// workload's pods, and its time is the present. With a cover, which is a replacement that is available,
// the pod can be evicted. The error says why it cannot be given back to its ReplicaSet.
func JudgeSurge(snapshot *cluster.Snapshot, pod *cluster.Pod) (cover *cluster.Pod, restoreErr error) {
	r := reconciler{State: New(plan.Options{}), Index: cluster.NewIndex(snapshot), now: snapshot.Taken}
	needed := r.wanted(pod, pod.Surge.Ready)
	if covering := r.otherPods(&nodeState{}, pod).covering; needed > 0 && len(covering) >= needed {
		// No cordons are known here. The newest pod is the least likely to be on a cordoned node.
		cover = slices.MaxFunc(covering, func(a, b *cluster.Pod) int { return a.ReadySince.Compare(b.ReadySince) })
	}
	if err := r.Controllers[pod.Owner.Ref].Err; err != nil {
		restoreErr = fmt.Errorf("%s cannot be read: %w", pod.Owner.Ref, err)
	} else if needed > 0 && pod.Ready() && r.deletedIfGivenBack(pod) {
		restoreErr = fmt.Errorf("a rollout has retired %s, which would delete it before %s has a ready replacement",
			pod.Owner.Ref, r.WorkloadOf(pod))
	}
	return cover, restoreErr
}

// deletedIfGivenBack reports whether a surged pod would be deleted once it is given back: by a
// ReplicaSet that wants no pods, or by the garbage collector if that ReplicaSet is gone.
func (r *reconciler) deletedIfGivenBack(pod *cluster.Pod) bool {
	set := r.OwnerOf(pod)
	return set == nil || set.UID != pod.Owner.UID || set.Replicas == 0
}
