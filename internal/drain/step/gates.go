package step

import (
	"cmp"
	"math"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// slowStop is how long a pod may take to stop before that is worth a line.
	slowStop = 10 * time.Second
	// overlapAttempts is how often a pod that has more than one budget is tried.
	overlapAttempts = 3
	// stopMargin is left between the end of a grace period and the deadline, for the kubelet to kill
	// the containers and report that.
	stopMargin = 5 * time.Second
)

// A gate says what a pod must wait for, or returns nil to let it through.
type gate func(*podState) *report.Wait

func (r *reconciler) gates() []gate {
	return []gate{
		r.notFailed,
		notLeftToFinish,
		r.notAlreadyLeaving,
		r.retryDue,
		r.inEvictionOrder,
		r.workloadWatched,
		r.afterWorkloadsThatMove,
		r.protected,
		r.withinBudget,
		r.waitToRetry,
		r.proxiesFollowed,
	}
}

// tryRemove removes the pod if every gate lets it through, and returns what it then waits for.
func (r *reconciler) tryRemove(p *podState) *report.Wait {
	p.request = Action{disrupts: p.Workload, sent: r.now}
	p.protection, p.awaitsTurn = p.node.Protections.Of(p.Verdict, &r.options), false
	for _, check := range r.gates() {
		if wait := check(p); wait.Is(report.WaitBudget) {
			return r.withScaleUp(wait, p.Workload)
		} else if wait != nil {
			return wait
		}
	}
	p.request.GracePeriod = r.gracePeriod(p)
	if grace := r.options.GracePeriod; grace != nil && *grace == 0 && !p.Finished() {
		r.skipWait("", report.SkippedTermination.For())
	}
	if p.Action == report.ActionDelete {
		p.request.Verb = Delete
	} else if p.attempts == 0 {
		r.emitPod(report.PodEvicting, p)
	}
	if p.Action == report.ActionSurge && !p.surge.active {
		why := cmp.Or(p.surge.obstacle.String(), "needed no surge after all")
		p.Verdict = p.With(report.ActionEvict, report.ActionReason(why))
	}
	p.attempts++
	p.awaitsTurn = false
	p.counts = p.counts || r.awaitsReplacement(p)
	if count := p.node.returns[p.Workload]; count != nil {
		count.evicted, count.mayReturn = true, count.mayReturn || r.MayReturn(p.Pod)
	}
	r.evictedUntil[p.UID], r.lastDisrupted[p.Workload] = time.Time{}, r.now
	if budget := p.request.budget; budget != nil {
		r.usageOf(budget).inFlight = true
	}
	return r.send(p, p.request)
}

func (r *reconciler) send(p *podState, action Action) *report.Wait {
	action.Node, action.Pod, p.inFlight = p.node.Node, p.Pod, true
	r.Actions = append(r.Actions, action)
	return p.responseWait()
}

func (r *reconciler) notFailed(p *podState) *report.Wait {
	// An operator that swaps one budget for another makes them overlap for a moment only.
	if p.overlaps >= overlapAttempts && r.options.DeleteAfter == 0 && !p.inFlight {
		p.failure = p.answerWait(report.WaitCannotRemove)
	}
	return p.failure
}

func notLeftToFinish(p *podState) *report.Wait {
	if p.Action != report.ActionWait {
		return nil
	}
	return report.WaitCompletion.For().WithDetails(string(p.ActionReason))
}

func (r *reconciler) notAlreadyLeaving(p *podState) *report.Wait {
	pod, node := p.Pod, r.Nodes[p.node.Node]
	// A pod that someone else deleted still gets one request, which carries --grace-period.
	leaving := p.removalAccepted() || pod.Terminating() && !p.last.at.IsZero()
	switch {
	case p.inFlight:
		return p.responseWait()
	case !leaving:
		return nil
	case !pod.Terminating() && p.last.Answer == NamespaceTerminating:
		return report.WaitNamespaceDeletion.For(cluster.KindNamespace.Named("", pod.Namespace))
	case len(pod.HeldBy()) > 0:
		return report.WaitFinalizer.For().WithDetails(pod.HeldBy()...)
	case !node.Ready():
		return report.WaitNodeNotReady.For(node.Ref()).WithDetails(node.Trouble)
	default:
		inTime := !r.passed(p.last.at, slowStop)
		return report.WaitTermination.For().WithDetails(pod.Finalizers...).RoutineIf(inTime)
	}
}

// setRank works out which of a node's pods may go now.
func (r *reconciler) setRank(node *nodeState, pending []*podState) {
	node.rank, node.detach = 0, nil
	if node.unclassified || len(pending) == 0 {
		return
	}
	overdue := r.overdue(node.started)
	// No pod stops on a dead node, and once --delete-after has passed there is no time to wait for it.
	awaitsStop := !overdue && r.Nodes[node.Node].Ready()
	node.rank = math.MaxInt
	for _, p := range pending {
		if awaitsStop || p.stays() && p.Action.Removes() {
			node.rank = min(node.rank, r.options.Rank(r.Index, p.Pod))
		}
	}
	if node.rank > 0 && r.options.Wait.Volumes && !overdue {
		node.detach = cmp.Or(r.attachedVolumes(node)...)
	}
}

func (r *reconciler) inEvictionOrder(p *podState) *report.Wait {
	switch pod := p.Pod; {
	case !pod.Live() || p.attempts > 0:
		return nil
	case r.options.Rank(r.Index, pod) <= p.node.rank:
		return p.node.detach
	case p.Workload.PerNode() || pod.HotplugsDisk():
		return report.WaitEvictionOrder.Routine(p.Workload)
	case pod.Critical():
		return report.WaitEvictionOrder.Routine()
	default:
		selector := r.options.EvictLast[r.options.EvictLastStep(pod)]
		return report.WaitEvictionOrder.Routine().WithDetails(selector.String())
	}
}

// afterWorkloadsThatMove keeps a pod whose replacement has no room until the protected workloads
// have moved. It could take the room that the plan gave to them, and they may need it to start.
func (r *reconciler) afterWorkloadsThatMove(p *podState) *report.Wait {
	if !p.node.NoRoom.Has(p.Workload) || !p.Serves() || p.attempts > 0 || p.overdue || r.awaitsMove(p) {
		return nil
	}
	other := r.otherPendingPod(p, func(other *podState) bool {
		return slices.Contains(p.node.Together, other.Node) && r.awaitsMove(other)
	})
	if other == nil {
		return nil
	}
	return report.WaitOtherWorkload.Routine(other.Workload)
}

// awaitsMove reports whether a protected pod's workload is yet to be ready on another node, and can be.
func (r *reconciler) awaitsMove(p *podState) bool {
	protected := p.node.Protections.Of(p.Verdict, &r.options).Method != plan.None
	moved := func(other *cluster.Pod) bool { return other.Serving() && !r.drainsAlone(p.node, other.Node) }
	return protected && p.Serves() && p.Action.Removes() && r.inEvictionOrder(p) == nil &&
		!r.lacksRoom(p.node, p.Workload) && !slices.ContainsFunc(r.PodsOf(p.Workload), moved)
}

// workloadWatched keeps a pod until its workload is watched. Otherwise its replacement could not
// be told from the pods that were there before, and a short outage could go unseen.
func (r *reconciler) workloadWatched(p *podState) *report.Wait {
	if r.awaitsReplacement(p) {
		if wait := r.watchPods(p.node, p.Workload); !p.overdue {
			return wait
		}
	}
	return nil
}

// overdue reports whether --delete-after has passed since the moment.
func (r *reconciler) overdue(since time.Time) bool {
	return r.options.DeleteAfter > 0 && r.passed(since, r.options.DeleteAfter)
}

// deleteIfOverdue turns the eviction of a pod that is still kept back, or the wait for it, into a delete.
func (r *reconciler) deleteIfOverdue(p *podState) {
	going := p.Action == report.ActionDelete || p.Terminating() || p.removalAccepted()
	if going || p.failure != nil || !r.overdue(p.started) {
		return
	}
	options := r.options
	options.DisableEviction, options.Wait = true, plan.Waits{}
	// A pod that was only to be waited for may need --force or --delete-emptydir-data.
	if verdict := plan.Classify(r.Snapshot, p.Pod, options, r.Taken); verdict.Action == report.ActionDelete {
		p.Verdict, p.overdue = verdict, true
		p.ActionReason = "still held after --delete-after, so deleted past budgets and webhooks"
		// An eviction in flight may hang in a webhook, so its answer is not awaited.
		p.inFlight, p.last, p.retryAt = false, Result{}, time.Time{}
		r.warnOfPod(report.PodOverdue, p, "deleting")
	}
}

// gracePeriod is nil unless --delete-after cuts the pod's grace period to fit the deadline. It is
// never 0, which would remove the pod without waiting for its kubelet.
func (r *reconciler) gracePeriod(p *podState) *int64 {
	wanted := ptr.Deref(r.options.GracePeriod, int64(p.GracePeriod.Seconds()))
	left := max(1, int64(p.node.Deadline.Sub(r.now.Add(stopMargin)).Seconds()))
	if r.options.DeleteAfter == 0 || p.node.Deadline.IsZero() || left >= wanted {
		return nil
	}
	return &left
}
