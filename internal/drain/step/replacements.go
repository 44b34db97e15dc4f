package step

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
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
	earlier map[types.UID]bool
	// active is set while a pod is leaving or a new one is starting. idleSince is when it last was.
	active    bool
	idleSince time.Time
	// recovered is when it last had all of its ready pods, without this node's.
	recovered time.Time
}

// awaitsReplacement reports whether the node waits for another pod to be ready in this one's place.
func (r *reconciler) awaitsReplacement(p *podState) bool {
	return r.options.Wait.Ready && p.Replaced() && !p.Workload.RunsToCompletion()
}

// observeReplacements runs ahead of all evictions of a step, since under a budget the next one
// follows a recovery in the same instant.
func (r *reconciler) observeReplacements(node *nodeState) {
	if !r.options.Wait.Ready {
		return
	}
	// The watches start with the drain, so that its end costs no round trip.
	node.watched.Insert(cluster.SortedRefs(node.Ready)...)
	toGo := lists.Filter(node.sortedPods(), (*podState).toGo)
	byWorkload := maps.Collect(lists.GroupBy(toGo, func(p *podState) cluster.Ref { return p.Workload }))
	for workload := range node.watched {
		if !r.HasPodsOf(workload) {
			continue
		}
		state := r.replacementsOf(node, workload)
		pods := byWorkload[workload]
		ready := r.readyPods(workload)
		r.noteReady(workload, ready)
		added := lists.Filter(r.PodsOf(workload), func(pod *cluster.Pod) bool {
			return pod.Live() && !state.earlier[pod.UID]
		})
		leaving := func(p *podState) bool { return p.pending() && r.Pods[p.UID] != nil }
		active := slices.ContainsFunc(pods, leaving) || lists.Count(added, (*cluster.Pod).Ready) < len(added)
		if active || state.active {
			state.idleSince = r.now
		}
		state.active = active
		if slices.ContainsFunc(pods, (*podState).stays) {
			state.recovered = time.Time{}
		} else if ready >= r.Workload(workload).Wanted(node.Ready[workload]) {
			state.recovered = r.now
		}
		for _, p := range pods {
			r.matchReplacement(p, added)
		}
	}
}

func (r *reconciler) replacementsOf(node *nodeState, workload cluster.Ref) *replacements {
	state := node.replacements[workload]
	if state == nil {
		state = &replacements{earlier: map[types.UID]bool{}, idleSince: r.now}
		node.replacements[workload] = state
		for _, pod := range r.PodsOf(workload) {
			state.earlier[pod.UID] = !node.OnlyWait
		}
	}
	return state
}

// matchReplacement pairs a pod that has gone with a new one that is ready: its namesake in a
// StatefulSet, and otherwise any that is not taken.
func (r *reconciler) matchReplacement(p *podState, added []*cluster.Pod) {
	if p.movedTo != "" || p.stays() {
		return
	}
	fits := func(other *cluster.Pod) bool {
		return other.Ready() && !r.matched[other.UID] && other.Node != p.Node
	}
	match := lists.Find(added, func(other *cluster.Pod) bool { return other.Name == p.Name })
	if match == nil && !p.Workload.Is(cluster.KindStatefulSet) {
		match = lists.Find(added, fits)
	}
	if match != nil && fits(match) {
		p.movedTo, r.matched[match.UID] = match.Node, true
	}
}

func (r *reconciler) readyPods(workload cluster.Ref) int {
	return lists.Count(r.PodsOf(workload), func(pod *cluster.Pod) bool { return pod.Serving() && !r.evicted(pod) })
}

// disruptedSinceRecovery reports whether a workload lacks pods only because of what we have done
// on another node since it recovered. That node then waits for it.
func (r *reconciler) disruptedSinceRecovery(node *nodeState, workload cluster.Ref) bool {
	recovered := r.replacementsOf(node, workload).recovered
	return !recovered.IsZero() && !r.lastDisrupted[workload].Before(recovered)
}

// startsNoReplacement reports whether a workload has let ownerTimeout pass without a new pod, and
// cannot be relied on for one. Only an owner with a scale is known to replace its pods, and even a
// StatefulSet does not while the old pod is stuck terminating.
func (r *reconciler) startsNoReplacement(node *nodeState, workload cluster.Ref) bool {
	_, scaled := r.Workload(workload).Replicas()
	stuck := slices.ContainsFunc(r.PodsOf(workload), func(pod *cluster.Pod) bool {
		return pod.Node == node.Node && pod.Terminating()
	})
	interchangeable := workload.Scalable() && !workload.Is(cluster.KindStatefulSet)
	if interchangeable || (scaled || workload.Scalable()) && !stuck {
		return false
	}
	return r.passed(r.replacementsOf(node, workload).idleSince, ownerTimeout)
}

// replacementWait is a wait for a workload's new pods, with the reason that they are not ready.
func (r *reconciler) replacementWait(reason report.WaitReason, workload cluster.Ref) *report.Wait {
	if failure := r.Workload(workload).Spec().Failure; failure != "" {
		return reason.For(workload).WithDetails(failure)
	}
	starting := r.startingPod(workload)
	if starting == nil {
		// The owner may have been deleted or scaled down.
		r.WatchRequests.Owners = append(r.WatchRequests.Owners, workload)
		inTime := !r.passed(r.lastDisrupted[workload], reactionTime)
		return reason.For(workload).RoutineIf(inTime)
	}
	return r.withScaleUp(reason.For(workload, starting.Ref()).WithDetails(starting.Trouble), workload)
}

// startingPod returns a pod of the workload that is not ready, if possible one that says why.
func (r *reconciler) startingPod(workload cluster.Ref) *cluster.Pod {
	var starting *cluster.Pod
	for _, pod := range r.PodsOf(workload) {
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
	return lists.Find(r.PodsOf(workload), func(pod *cluster.Pod) bool { return pod.Live() && pod.Unschedulable })
}

// watchScaleUps follows the Events on one Pending pod of each of the node's workloads.
func (r *reconciler) watchScaleUps(node *nodeState) {
	if !node.ExpectsScaleUp {
		return
	}
	for _, p := range node.pods {
		if p.pending() && p.Replaced() {
			node.watched.Insert(p.Workload)
		}
	}
	for workload := range node.watched {
		pending := r.unschedulablePod(workload)
		if pending == nil {
			continue
		}
		r.WatchRequests.EventsOf = append(r.WatchRequests.EventsOf, pending)
		if err := r.ScaleUps[pending.UID].Err; err != nil {
			r.skipWait("", report.SkippedEvents.For().WithDetails(err.Error()))
		}
	}
}

// withScaleUp adds to a new wait what an autoscaler has said of the workload's Pending pod.
func (r *reconciler) withScaleUp(wait *report.Wait, workload cluster.Ref) *report.Wait {
	if pending := r.unschedulablePod(workload); pending != nil && wait.Since.IsZero() {
		if event := r.ScaleUps[pending.UID].Object; event != nil {
			wait.ScaleUp = report.ScaleUp{Pod: pending.Ref(), Reason: event.Reason, Message: event.Message}
		}
	}
	return wait
}

// lacksRoom reports whether the workload has a pod that no node takes, and no new node is expected for it.
func (r *reconciler) lacksRoom(node *nodeState, workload cluster.Ref) bool {
	pending := r.unschedulablePod(workload)
	if pending == nil || !node.ExpectsScaleUp || node.NoRoom.Has(workload) {
		return pending != nil
	}
	timeout := scaleUpReaction
	if event := r.ScaleUps[pending.UID].Object; event != nil && event.Declined() {
		return true
	} else if event != nil {
		timeout = scaleUpTimeout
	}
	return r.passed(node.started, timeout) && r.passed(r.lastDisrupted[workload], timeout)
}
