package step

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// reactionTime is how long a controller gets to create a pod before its silence is worth a line.
	reactionTime = 2 * time.Second
	// ownerTimeout is how long an owner that may never start a replacement gets to create one.
	ownerTimeout = 10 * time.Second
)

// replacements follows how one workload makes up for the pods that it loses on one node.
type replacements struct {
	// earlier holds the pods that it had before the first of them was evicted.
	earlier sets.Set[types.UID]
	// active is set while a pod is leaving or a new one is starting. idleSince is when it last was.
	active    bool
	idleSince time.Time
	// recovered is when it last had all of its ready pods, without this node's.
	recovered time.Time
}

func (r *reconciler) awaitsReplacement(pod *podState) bool {
	return pod.verdict.Replaced() && !r.index.Workload(pod.verdict.Workload).RunsToCompletion()
}

// observeReplacements runs ahead of all evictions of a step, since under a budget the next one
// follows a recovery in the same instant.
func (r *reconciler) observeReplacements(node *nodeState) {
	if !r.options.Wait.Ready {
		return
	}
	// The watches start with the drain, so that its end costs no round trip.
	node.watches.workloads.Insert(sortedRefs(node.task.PostDrainWaits.Ready)...)
	byWorkload := map[cluster.Ref][]*podState{}
	for _, pod := range node.podsWhere(func(pod *podState) bool { return pod.outcome != report.PodUntouched }) {
		byWorkload[pod.verdict.Workload] = append(byWorkload[pod.verdict.Workload], pod)
	}
	for workload := range node.watches.workloads {
		if !r.index.HasPodsOf(workload) {
			continue
		}
		r.noteReady(workload, r.readyPods(workload))
		state, pods := r.replacementsOf(node, workload), byWorkload[workload]
		added := slices.DeleteFunc(slices.Clone(r.index.PodsOf(workload)), func(pod *cluster.Pod) bool {
			return !pod.Live() || state.earlier.Has(pod.UID)
		})
		leaving := func(pod *podState) bool { return pod.pending() && r.index.Pods[pod.verdict.Pod.UID] != nil }
		active := slices.ContainsFunc(pods, leaving) || cluster.Count(added, (*cluster.Pod).Ready) < len(added)
		if active || state.active {
			state.idleSince = r.now
		}
		state.active = active
		if slices.ContainsFunc(pods, func(pod *podState) bool { return pod.pending() && !pod.removalAccepted() }) {
			state.recovered = time.Time{}
		} else if r.readyPods(workload) >= r.index.Workload(workload).Wanted(node.task.PostDrainWaits.Ready[workload]) {
			state.recovered = r.now
		}
		r.matchReplacements(pods, added)
	}
}

func (r *reconciler) replacementsOf(node *nodeState, workload cluster.Ref) *replacements {
	state := node.replacements[workload]
	if state == nil {
		state = &replacements{earlier: sets.New[types.UID](), idleSince: r.now}
		node.replacements[workload] = state
		if !node.task.OnlyWait {
			for _, pod := range r.index.PodsOf(workload) {
				state.earlier.Insert(pod.UID)
			}
		}
	}
	return state
}

// matchReplacements pairs each pod that has gone with a new one that is ready: its namesake in a
// StatefulSet, and otherwise any that is not taken.
func (r *reconciler) matchReplacements(pods []*podState, added []*cluster.Pod) {
	for _, pod := range pods {
		if pod.movedTo != "" || pod.pending() && !pod.removalAccepted() {
			continue
		}
		free := func(other *cluster.Pod) bool {
			return !r.state.matched.Has(other.UID) && other.Node != pod.verdict.Pod.Node
		}
		i := slices.IndexFunc(added, func(other *cluster.Pod) bool { return other.Name == pod.verdict.Pod.Name })
		if i < 0 && !pod.verdict.Workload.Is(cluster.KindStatefulSet) {
			i = slices.IndexFunc(added, func(other *cluster.Pod) bool { return other.Ready() && free(other) })
		}
		if i >= 0 && added[i].Ready() && free(added[i]) {
			pod.movedTo = added[i].Node
			r.state.matched.Insert(added[i].UID)
		}
	}
}

func (r *reconciler) readyPods(workload cluster.Ref) int {
	return cluster.Count(r.index.PodsOf(workload), func(pod *cluster.Pod) bool {
		return pod.Serving() && !r.evicted(pod)
	})
}

// disruptedSinceRecovery reports whether a workload lacks pods only because of what we have done
// on another node since it recovered. That node then waits for it.
func (r *reconciler) disruptedSinceRecovery(node *nodeState, workload cluster.Ref) bool {
	recovered := r.replacementsOf(node, workload).recovered
	return !recovered.IsZero() && !r.state.disruptions.lastDisrupted[workload].Before(recovered)
}

// startsNoReplacement reports whether a workload has let ownerTimeout pass without a new pod, and
// cannot be relied on for one. Only an owner with a scale is known to replace its pods, and even a
// StatefulSet does not while the old pod is stuck terminating.
func (r *reconciler) startsNoReplacement(node *nodeState, workload cluster.Ref) bool {
	_, scaled := r.index.Workload(workload).Replicas()
	stuck := slices.ContainsFunc(r.index.PodsOf(workload), func(pod *cluster.Pod) bool {
		return pod.Node == node.task.Node && pod.Terminating()
	})
	interchangeable := workload.Scalable() && !workload.Is(cluster.KindStatefulSet)
	if interchangeable || (scaled || workload.Scalable()) && !stuck {
		return false
	}
	return !r.before(r.replacementsOf(node, workload).idleSince.Add(ownerTimeout))
}

// replacementWait is a wait for a workload's new pods, with the reason that they are not ready.
func (r *reconciler) replacementWait(reason report.WaitReason, workload cluster.Ref) *report.Wait {
	if controller := r.index.Workload(workload).Controller(); controller != nil && controller.Failure != "" {
		return report.NewWait(reason, workload).WithDetails(controller.Failure)
	}
	starting := r.startingPod(workload)
	if starting == nil {
		// The owner may have been deleted or scaled down.
		r.decision.WatchRequests.Owners = append(r.decision.WatchRequests.Owners, workload)
		inTime := r.before(r.state.disruptions.lastDisrupted[workload].Add(reactionTime))
		return report.NewWait(reason, workload).RoutineIf(inTime)
	}
	return r.withScaleUp(report.NewWait(reason, workload, starting.Ref()).WithDetails(starting.Trouble), workload)
}

// startingPod returns a pod of the workload that is not ready, if possible one that says why.
func (r *reconciler) startingPod(workload cluster.Ref) *cluster.Pod {
	var starting *cluster.Pod
	for _, pod := range r.index.PodsOf(workload) {
		if pod.Live() && !pod.Ready() && (starting == nil || starting.Trouble == "" && pod.Trouble != "") {
			starting = pod
		}
	}
	return starting
}

const (
	// scaleUpReaction is how long an autoscaler gets to write an Event on a Pending pod. The cluster
	// autoscaler looks every ten seconds.
	scaleUpReaction = 30 * time.Second
	// scaleUpTimeout is how long a node may then take to join: its --max-node-provision-time.
	scaleUpTimeout = 15 * time.Minute
)

// unschedulablePod returns a pod of the workload that the scheduler has turned down, or nil.
func (r *reconciler) unschedulablePod(workload cluster.Ref) *cluster.Pod {
	pods := r.index.PodsOf(workload)
	if i := slices.IndexFunc(pods, func(pod *cluster.Pod) bool { return pod.Live() && pod.Unschedulable }); i >= 0 {
		return pods[i]
	}
	return nil
}

// watchScaleUps follows the Events on one Pending pod of each of the node's workloads.
func (r *reconciler) watchScaleUps(node *nodeState) {
	if !node.task.ScalesUp {
		return
	}
	for _, pod := range node.pods {
		if pod.pending() && pod.verdict.Replaced() {
			node.watches.workloads.Insert(pod.verdict.Workload)
		}
	}
	for workload := range node.watches.workloads {
		pending := r.unschedulablePod(workload)
		if pending == nil {
			continue
		}
		r.decision.WatchRequests.EventsOf = append(r.decision.WatchRequests.EventsOf, pending)
		if err := r.index.ScaleUps[pending.UID].Err; err != nil {
			r.skipWait("", report.NewWait(report.SkippedEvents).WithDetails(err.Error()))
		}
	}
}

// withScaleUp adds to a new wait what an autoscaler has said of the workload's Pending pod.
func (r *reconciler) withScaleUp(wait *report.Wait, workload cluster.Ref) *report.Wait {
	if !wait.Since.IsZero() {
		return wait
	}
	if pending := r.unschedulablePod(workload); pending != nil && r.index.ScaleUps[pending.UID].Object != nil {
		event := r.index.ScaleUps[pending.UID].Object
		wait.ScaleUp = report.ScaleUp{Pod: pending.Ref(), Reason: event.Reason, Message: event.Message}
	}
	return wait
}

// lacksRoom reports whether the workload has a pod that no node takes, and no new node is expected for it.
func (r *reconciler) lacksRoom(node *nodeState, workload cluster.Ref) bool {
	pending := r.unschedulablePod(workload)
	if pending == nil || !node.task.ScalesUp || node.task.NoRoom.Has(workload) {
		return pending != nil
	}
	since := node.started
	if disrupted := r.state.disruptions.lastDisrupted[workload]; disrupted.After(since) {
		since = disrupted
	}
	if event := r.index.ScaleUps[pending.UID].Object; event != nil {
		return event.Declined() || !r.before(since.Add(scaleUpTimeout))
	}
	return !r.before(since.Add(scaleUpReaction))
}
