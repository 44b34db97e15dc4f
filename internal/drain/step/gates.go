package step

import (
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// slowStop is how long a pod may take to stop before that is worth a line.
	slowStop = 10 * time.Second
	// overlapAttempts is how often a pod that has more than one budget is tried.
	overlapAttempts = 3
)

// candidate is a pod that is being considered for eviction. The gates fill in its action.
type candidate struct {
	node       *nodeState
	pod        *podState
	action     Action
	protection plan.Protection
	// budgetClosed is set if the pod's budget is watched, and is expected to refuse.
	budgetClosed bool
}

// A gate says what a pod must wait for, or returns nil to let it through.
type gate func(*reconciler, *candidate) *report.Wait

func gates() []gate {
	return []gate{
		notFailed,
		notLeftToFinish,
		notAlreadyLeaving,
		retryDue,
		inEvictionOrder,
		workloadWatched,
		afterWorkloadsThatMove,
		protected,
		withinBudget,
		retryInTurn,
		proxiesFollowed,
	}
}

// tryRemove removes the pod if every gate lets it through, and returns what it then waits for.
func (r *reconciler) tryRemove(node *nodeState, pod *podState) *report.Wait {
	verdict := &pod.verdict
	c := &candidate{node: node, pod: pod, action: Action{Verb: Evict, Node: node.task.Node, Pod: verdict.Pod}}
	c.protection = node.task.Protections.Of(*verdict, r.options)
	pod.awaitsTurn = false
	for _, check := range gates() {
		if wait := check(r, c); wait != nil && wait.Reason == report.WaitBudget {
			return r.withScaleUp(wait, verdict.Workload)
		} else if wait != nil {
			return wait
		}
	}
	c.action.GracePeriod = r.gracePeriod(node, verdict.Pod)
	if grace := r.options.GracePeriod; grace != nil && *grace == 0 && !verdict.Pod.Finished() {
		r.skipWait("", report.NewWait(report.SkippedTermination))
	}
	if verdict.Action == report.ActionDelete {
		c.action.Verb = Delete
	} else if pod.attempts == 0 {
		r.emit(report.PodEvent(report.PodEvicting, verdict.Pod))
	}
	if verdict.Action == report.ActionSurge && pod.surge.stage != surged {
		why := report.ActionReason("needed no surge after all")
		if !pod.surge.obstacle.None() {
			why = report.ActionReason(pod.surge.obstacle.String())
		}
		*verdict = verdict.With(report.ActionEvict, why)
	}
	pod.attempts++
	if count := node.returns[verdict.Workload]; count != nil {
		count.evicted, count.mayReturn = true, count.mayReturn || r.index.MayReturn(verdict.Pod)
	}
	pod.awaitsTurn = false
	pod.uncounted = pod.uncounted || r.options.Wait.Ready && r.awaitsReplacement(pod)
	r.state.disruptions.recordRequest(&c.action, verdict.Workload, r.now)
	return r.send(pod, c.action)
}

func (r *reconciler) send(pod *podState, action Action) *report.Wait {
	pod.inFlight = true
	r.decision.Actions = append(r.decision.Actions, action)
	return pod.responseWait()
}

func notFailed(r *reconciler, c *candidate) *report.Wait {
	// An operator that swaps one budget for another makes them overlap for a moment only.
	if pod := c.pod; pod.overlaps >= overlapAttempts && r.options.DeleteAfter == 0 && !pod.inFlight {
		pod.failure = report.NewWait(report.WaitCannotRemove).WithDetails(pod.last.Message)
	}
	return c.pod.failure
}

func notLeftToFinish(_ *reconciler, c *candidate) *report.Wait {
	if c.pod.verdict.Action != report.ActionWait {
		return nil
	}
	return &report.Wait{Reason: report.WaitCompletion, ActionReason: c.pod.verdict.ActionReason}
}

func notAlreadyLeaving(r *reconciler, c *candidate) *report.Wait {
	pod, node := c.pod.verdict.Pod, r.index.Nodes[c.node.task.Node]
	// A pod that someone else deleted still gets one request, which carries --grace-period.
	leaving := c.pod.removalAccepted() || pod.Terminating() && !c.pod.answered.IsZero()
	switch {
	case c.pod.inFlight:
		return c.pod.responseWait()
	case !leaving:
		return nil
	case !pod.Terminating() && c.pod.last.Answer == NamespaceTerminating:
		return report.NewWait(report.WaitNamespaceDeletion, cluster.KindNamespace.Named("", pod.Namespace))
	case len(pod.HeldBy()) > 0:
		return report.NewWait(report.WaitFinalizer).WithDetails(pod.HeldBy()...)
	case !node.Ready():
		return report.NewWait(report.WaitNodeNotReady, node.Ref()).WithDetails(node.Trouble)
	default:
		inTime := r.before(c.pod.answered.Add(slowStop))
		return report.NewWait(report.WaitTermination).WithDetails(pod.Finalizers...).RoutineIf(inTime)
	}
}

// stopMargin is left between the end of a grace period and the deadline, for the kubelet to kill
// the containers and report that.
const stopMargin = 5 * time.Second

// overdue reports whether --delete-after has passed since the moment.
func (r *reconciler) overdue(since time.Time) bool {
	return r.options.DeleteAfter > 0 && !r.before(since.Add(r.options.DeleteAfter))
}

// deleteIfOverdue turns the eviction of a pod that is still held, or the wait for it, into a delete.
func (r *reconciler) deleteIfOverdue(pod *podState) {
	current := pod.verdict.Pod
	going := pod.verdict.Action == report.ActionDelete || current.Terminating() || pod.removalAccepted()
	if going || pod.failure != nil || !r.overdue(pod.started) {
		return
	}
	options := *r.options
	options.DisableEviction, options.Wait = true, plan.Waits{}
	// A pod that was only to be waited for may need --force or --delete-emptydir-data.
	verdict := plan.Classify(r.index.Snapshot, current, options, r.index.Taken)
	if verdict.Action != report.ActionDelete {
		return
	}
	const why = "still held after --delete-after, so deleted past budgets and webhooks"
	pod.verdict, pod.overdue = verdict.With(report.ActionDelete, why), true
	// An eviction in flight may hang in a webhook, so its answer is not awaited.
	pod.inFlight, pod.last, pod.answered, pod.retryAt = false, Result{}, time.Time{}, time.Time{}
	r.emitVerdict(report.PodOverdue, pod.verdict)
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
