package step

import (
	"maps"
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Once a workload awaits the uncordon, anything else may depend on it: it may be a webhook that
// admits pods, a database, or a storage driver. These say how long the rest gets to show otherwise.
const (
	dependentPodTimeout    = 10 * time.Second
	dependentVolumeTimeout = 30 * time.Second
)

func sortedRefs[T any](items map[cluster.Ref]T) []cluster.Ref {
	return slices.SortedFunc(maps.Keys(items), cluster.Ref.Compare)
}

// postDrainWaits returns what the node waits for once it is empty.
func (r *reconciler) postDrainWaits(node *nodeState, empty bool) []*report.Wait {
	if !empty {
		node.emptied = time.Time{}
		return nil
	}
	if node.emptied.IsZero() {
		node.emptied = r.now
	}
	waits := r.unscheduledReplacements(node)
	if r.options.Wait.Ready {
		waits = append(waits, r.unreadyWorkloads(node)...)
	}
	if r.options.Wait.Volumes {
		waits = append(waits, r.attachedVolumes(node)...)
	}
	if node.task.NodeReturns && len(node.deferred) > 0 {
		waits = slices.DeleteFunc(waits, func(wait *report.Wait) bool { return r.deferDependent(node, wait) })
	}
	return waits
}

func (r *reconciler) unreadyWorkloads(node *nodeState) []*report.Wait {
	var waits []*report.Wait
	node.deferred = nil
	for _, workload := range sortedRefs(node.task.PostDrainWaits.Ready) {
		target := r.index.Workload(workload).Wanted(node.task.PostDrainWaits.Ready[workload])
		if target == 0 {
			continue
		}
		if wait := r.watchPods(node, workload); wait != nil {
			waits = append(waits, wait)
			continue
		}
		switch ready := r.readyPods(workload); {
		case ready >= target || r.disruptedSinceRecovery(node, workload):
		case r.mayStayPending(node.task, workload) && r.lacksRoom(node, workload):
			node.deferred = append(node.deferred, workload)
		case r.startsNoReplacement(node, workload):
			r.skipWait(node.task.Node, &report.Wait{Reason: report.SkippedReplacement, Objects: []cluster.Ref{workload}, Duration: ownerTimeout})
		default:
			waits = append(waits, r.replacementWait(report.WaitWorkloadReady, workload).WithCounts(ready, target))
		}
	}
	return waits
}

// mayStayPending reports whether a workload's lack of room was accepted, or ends with the cordon.
func (r *reconciler) mayStayPending(task Task, workload cluster.Ref) bool {
	accepted := r.options.Accept.Cover(report.NoRoom, workload) || r.options.Accept.Cover(report.PinnedToNode, workload)
	protection, lowered := task.Protections[workload]
	downAnyway := r.options.ZeroDowntime && lowered && protection.Method == plan.None && task.NoRoom.Has(workload)
	return task.NodeReturns || !task.OnlyWait && (accepted || downAnyway)
}

// deferDependent reports whether a wait is put off, since it may depend on a workload that awaits
// the uncordon. A workload is then awaited after the uncordon too.
func (r *reconciler) deferDependent(node *nodeState, wait *report.Wait) bool {
	switch {
	case wait.Reason == report.WaitWorkloadReady:
		controller := r.index.Workload(wait.Object()).Controller()
		if (controller == nil || controller.Failure == "") && r.before(node.emptied.Add(dependentPodTimeout)) {
			return false
		}
		node.deferred = append(node.deferred, wait.Object())
		return true
	// An attacher that reports an error is running.
	case wait.Reason == report.WaitVolumeDetach && len(wait.Details) == 0 && !r.before(node.emptied.Add(dependentVolumeTimeout)):
		r.skipWait(node.task.Node, report.NewWait(report.SkippedDetachWithoutDriver, node.deferred[0]))
		return true
	default:
		return false
	}
}
