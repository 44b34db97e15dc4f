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

type surgeStage int

const (
	notSurged surgeStage = iota
	surged
	// surgeFailed follows a surge that was refused, or undone because of an obstacle.
	surgeFailed
)

// surge is the progress of one pod's surge.
type surge struct {
	stage   surgeStage
	planned bool
	// began is zero for another command's surge, until this one first waits for it.
	began time.Time
	// ready is how many other pods must be available before the pod goes.
	ready int
	// obstacle says why the surge is being, or was, given up.
	obstacle cluster.SurgeObstacle
	// marked is set once the pod may carry a surge mark, and markSeen while the snapshot shows it.
	marked, markSeen bool
}

// observe takes in the surges and restores that no answer told us of: those of another command,
// and those of ours whose reply was lost.
func (s *surge) observe(mark *marks.Surge) {
	if mark != nil && !s.markSeen {
		s.stage, s.ready, s.marked = surged, mark.Ready, true
	} else if mark == nil && s.markSeen && s.stage == surged {
		s.restored()
	}
	s.markSeen = mark != nil
}

func (s *surge) restored() {
	s.stage = surgeFailed
	if s.obstacle.None() {
		s.stage = notSurged
	}
}

func (s *podState) recordSurge(result Result, now time.Time) {
	switch verb := result.Action.Verb; {
	case result.Answer == Accepted && verb == Surge:
		s.surge.stage, s.surge.ready = surged, result.Action.Ready
		s.events = append(s.events, report.PodSurging)
	case result.Answer == Accepted:
		s.surge.restored()
		s.events = append(s.events, report.PodRestored)
	case result.Answer == Outdated || result.Answer == Unanswered:
		s.retryAt = now.Add(firstRetry)
	case verb == Surge:
		s.surge.stage = surgeFailed
		s.surge.obstacle = cluster.SurgeObstacle{Kind: cluster.SurgePatchRefused, Detail: result.Message}
	default:
		s.failure = report.NewWait(report.WaitCannotRestore).WithDetails(result.Message)
	}
}

// decideSurge adds to the planner's decision what an earlier attempt has shown.
func (r *reconciler) decideSurge(c *candidate, covering int) cluster.SurgeDecision {
	decision := c.protection.Method.DecideSurge(r.index, c.pod.verdict.Pod, covering)
	if c.pod.surge.stage == surgeFailed {
		decision.Obstacle = c.pod.surge.obstacle
	} else if c.pod.surge.planned {
		decision.Obstacle = r.index.SurgeObstacle(c.pod.verdict.Pod)
	}
	return decision
}

// surgeForBudget surges a pod that is not the last, if only an extra pod can open its budget.
func (r *reconciler) surgeForBudget(c *candidate, othersReady int) *report.Wait {
	budgets := r.index.BudgetsOf(c.pod.verdict.Pod)
	if len(budgets) != 1 || budgets[0].Allows(1) || budgets[0].Status.Healthy < budgets[0].Status.Desired {
		return nil
	}
	decision, surge := r.decideSurge(c, othersReady), c.pod.surge
	needed := decision.Need == cluster.SurgeForBudget
	// The plan has seen all of the budget's pods, where we may see only this workload's.
	if !needed && !surge.planned {
		return nil
	}
	if decision.Obstacle.None() {
		return r.beginSurge(c, othersReady+1)
	}
	wait := r.awaitQuota(c)
	if wait == nil && surge.stage == surgeFailed && needed && surge.planned && c.protection.Patience == 0 {
		return fail(c, surge.obstacle)
	}
	return wait
}

// otherSurge finds a surge in progress in the pod's workload. One at a time keeps the cost at one
// extra pod, and keeps a sibling from using the disruption that the extra pod allows.
func (r *reconciler) otherSurge(pod *podState) *podState {
	return r.otherPendingPod(pod, func(other *podState) bool {
		return other.verdict.Workload == pod.verdict.Workload && other.surging()
	})
}

func (r *reconciler) beginSurge(c *candidate, ready int) *report.Wait {
	pod, verdict := c.pod, &c.pod.verdict
	if !pod.surge.planned {
		verdict.ActionReason = "became the last pod that could go"
	}
	verdict.Action, pod.surge.marked, pod.surge.began = report.ActionSurge, true, r.now
	r.state.disruptions.recordDisruption(verdict.Workload, r.now)
	deployment := r.index.Workload(verdict.Workload).Controller()
	action := Action{Verb: Surge, Node: c.node.task.Node, Pod: verdict.Pod, Workload: deployment, Ready: ready}
	return r.send(pod, action)
}

// awaitSurge keeps a surged pod, ready or not, until its replacement is available.
func (r *reconciler) awaitSurge(c *candidate, others otherPods) *report.Wait {
	pod, workload, surge := c.pod.verdict.Pod, c.pod.verdict.Workload, &c.pod.surge
	surge.began = cmp.Or(surge.began, r.now)
	needed := r.wanted(pod, workload, surge.ready)
	noneToCome := r.lacksRoom(c.node, workload) || r.wanted(pod, workload, others.available+1) <= others.available
	switch {
	case needed == 0:
		// Its ReplicaSet then deletes it, where a budget might never let us evict it.
		return r.restore(c, cluster.SurgeObstacle{})
	case others.available >= needed && len(others.covering) > 0:
		r.relyOn(c, others.covering)
		return nil
	case others.notYetAvailable > 0:
		return report.NewWait(report.WaitMinReadySeconds, workload)
	case others.available >= needed && len(others.inTurn) > 0 && noneToCome:
		return r.evictInTurn(c, others.inTurn)
	case r.refusesReplacement(pod):
		failure := r.index.OwnerOf(pod).Failure
		return r.restore(c, cluster.SurgeObstacle{Kind: cluster.ReplacementNotCreated, Detail: failure})
	}
	wait := r.keep(c, others, r.replacementWait(report.WaitSurgeReplacement, workload))
	deadline := r.index.Workload(workload).ProgressDeadline()
	// A pod that may go without its replacement does so, unless its budget needs that replacement too.
	mayGo := (wait == nil || c.protection.Patience > 0) && c.pod.last.Answer != OverBudget
	if mayGo || c.pod.failure != nil || r.before(surge.began.Add(deadline)) {
		return wait
	}
	late := cluster.SurgeObstacle{Kind: cluster.ReplacementNotReady, Detail: deadline.String()}
	if r.replicaSetRetired(pod) {
		return fail(c, late)
	}
	return r.restore(c, late)
}

// refusesReplacement reports whether admission has turned the replacement down. A webhook that
// cannot be called has said nothing yet: its own pods may be on the move.
func (r *reconciler) refusesReplacement(pod *cluster.Pod) bool {
	if r.replicaSetRetired(pod) {
		return false
	}
	failure := r.index.OwnerOf(pod).Failure
	return failure != "" && !strings.Contains(failure, "failed calling webhook")
}

// restore undoes the surge, because of an obstacle or because no replacement is wanted.
func (r *reconciler) restore(c *candidate, obstacle cluster.SurgeObstacle) *report.Wait {
	c.pod.surge.obstacle = obstacle
	return r.send(c.pod, Action{Verb: Restore, Node: c.node.task.Node, Pod: c.pod.verdict.Pod})
}

// awaitQuota tries a surge again whose replacement could not be created, as long as our other
// surges and evictions may be what fills the quota. Each that ends frees its share.
func (r *reconciler) awaitQuota(c *candidate) *report.Wait {
	surge, namespace := &c.pod.surge, c.pod.verdict.Pod.Namespace
	if surge.stage != surgeFailed || surge.obstacle.Kind != cluster.ReplacementNotCreated || c.protection.Patience > 0 {
		return nil
	}
	departure := r.state.disruptions.lastDeparture[namespace]
	stale := surge.began.Before(departure.Add(quotaLag))
	pause := max(quotaRecheck, surge.began.Sub(departure))
	if surge.began.Before(departure) || stale && !r.before(surge.began.Add(pause)) {
		surge.stage, surge.obstacle = notSurged, cluster.SurgeObstacle{}
		return protected(r, c)
	}
	leaving := r.otherPendingPod(c.pod, func(other *podState) bool {
		return other.verdict.Pod.Namespace == namespace && (other.surging() || r.evicted(other.verdict.Pod))
	})
	if !stale && leaving == nil {
		return nil
	}
	return report.NewWait(report.WaitQuota).WithObstacle(surge.obstacle)
}

// SurgeStatus says how a surge can be ended when there is no time to wait for it.
type SurgeStatus struct {
	// Cover is set if a replacement is available, so that the pod can be evicted.
	Cover *cluster.Pod
	// RestoreErr says why the pod cannot be given back to its ReplicaSet, and is nil if it can.
	RestoreErr error
}

// SurgeStatusOf judges a surged pod in a snapshot that holds its workload's pods. The time is the server's.
func SurgeStatusOf(snapshot *cluster.Snapshot, pod *cluster.Pod, now time.Time) SurgeStatus {
	current := *snapshot
	current.Taken = now
	r := New(plan.Options{}).newReconciler(&current, now)
	workload := snapshot.WorkloadOf(pod)
	needed := r.wanted(pod, workload, pod.Surge.Ready)
	var status SurgeStatus
	if covering := r.otherPods(Task{}, pod, workload).covering; needed > 0 && len(covering) >= needed {
		// No cordons are known here. The newest pod is the least likely to be on a cordoned node.
		status.Cover = slices.MaxFunc(covering, func(a, b *cluster.Pod) int {
			return a.ReadySince.Compare(b.ReadySince)
		})
	}
	if err := snapshot.Controllers[pod.Owner.Ref].Err; err != nil {
		status.RestoreErr = fmt.Errorf("%s cannot be read: %w", pod.Owner.Ref, err)
	} else if needed > 0 && pod.Ready() && r.replicaSetRetired(pod) {
		status.RestoreErr = fmt.Errorf("a rollout has retired %s, which would delete it before %s has a ready replacement",
			pod.Owner.Ref, workload)
	}
	return status
}

// replicaSetRetired reports whether a surged pod would be deleted once it is given back: by a
// ReplicaSet that wants no pods, or by the garbage collector if that ReplicaSet is gone.
func (r *reconciler) replicaSetRetired(pod *cluster.Pod) bool {
	set := r.index.OwnerOf(pod)
	return set == nil || set.UID != pod.Owner.UID || set.Replicas == 0
}
