package step

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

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

// postDrainWaits returns what the node waits for once it is empty.
func (r *reconciler) postDrainWaits(node *nodeState, empty bool) []*report.Wait {
	if !empty {
		node.emptied = time.Time{}
		return nil
	}
	node.emptied = cmp.Or(node.emptied, r.now)
	waits := r.unscheduledReplacements(node)
	if r.options.Wait.Ready {
		waits = append(waits, r.unreadyWorkloads(node)...)
	}
	if r.options.Wait.Volumes {
		waits = append(waits, r.attachedVolumes(node)...)
	}
	if node.NodeReturns && len(node.deferred) > 0 {
		waits = slices.DeleteFunc(waits, func(wait *report.Wait) bool { return r.deferDependent(node, wait) })
	}
	return waits
}

func (r *reconciler) unreadyWorkloads(node *nodeState) []*report.Wait {
	var waits []*report.Wait
	node.deferred = nil
	for _, workload := range cluster.SortedRefs(node.Ready) {
		target := r.Workload(workload).Wanted(node.Ready[workload])
		if target == 0 {
			continue
		}
		if wait := r.watchPods(node, workload); wait != nil {
			waits = append(waits, wait)
			continue
		}
		switch ready := r.readyPods(workload); {
		case ready >= target || r.disruptedSinceRecovery(node, workload):
		case r.mayStayPending(node, workload) && r.lacksRoom(node, workload):
			node.deferred = append(node.deferred, workload)
		case r.startsNoReplacement(node, workload):
			skipped := report.SkippedReplacement.For(workload)
			skipped.Duration = ownerTimeout
			r.skipWait(node.Node, skipped)
		default:
			waits = append(waits, r.replacementWait(report.WaitWorkloadReady, workload).WithCounts(ready, target))
		}
	}
	return waits
}

// mayStayPending reports whether a workload's lack of room was accepted, or ends with the cordon.
func (r *reconciler) mayStayPending(task *nodeState, workload cluster.Ref) bool {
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
		if r.Workload(wait.Object()).Spec().Failure == "" && !r.passed(node.emptied, dependentPodTimeout) {
			return false
		}
		node.deferred = append(node.deferred, wait.Object())
		return true
	// An attacher that reports an error is running.
	case wait.Reason == report.WaitVolumeDetach && len(wait.Details) == 0 &&
		r.passed(node.emptied, dependentVolumeTimeout):
		r.skipWait(node.Node, report.SkippedDetachWithoutDriver.For(node.deferred[0]))
		return true
	default:
		return false
	}
}

// attachedVolumes waits for the volumes of the node's evicted pods, unless a pod that is still there uses them.
func (r *reconciler) attachedVolumes(node *nodeState) []*report.Wait {
	current := r.Nodes[node.Node]
	mounted := r.mountedVolumes(node.Node)
	attachments := map[string]*cluster.Attachment{}
	for _, attachment := range r.Attachments {
		if attachment.Node == node.Node && !attachment.Failed {
			attachments[r.volumeID(attachment.Volume)] = attachment
		}
	}
	var waits []*report.Wait
	for _, ref := range cluster.SortedRefs(node.Claims) {
		claim := r.Claims[ref].Object
		if claim == nil || claim.Volume == "" || mounted.Has(r.volumeID(claim.Volume)) {
			continue
		}
		node.watchesAttachments = true
		volume := cluster.KindVolume.Named("", claim.Volume)
		id := r.volumeID(claim.Volume)
		// A volume shows in only one of the two places while it is being detached, or if it has no attacher.
		switch wait := report.WaitVolumeDetach.For(volume, claim.Ref); {
		case r.Attachments == nil && r.AttachmentsErr == nil:
			return []*report.Wait{wait.RoutineIf(true)}
		case attachments[id] != nil:
			waits = append(waits, wait.WithDetails(attachments[id].Trouble))
		case slices.Contains(current.Attached, id):
			waits = append(waits, wait)
		case r.Volumes[volume].Err != nil && r.AttachmentsErr != nil && len(current.Attached) > len(mounted):
			waits = append(waits, report.WaitVolumeDetach.For())
		}
	}
	if len(waits) > 0 && current.AwaitsKubelet() && (node.NodeReturns || r.options.SkipWaitForDelete > 0) {
		r.skipWait(current.Name, report.SkippedDetachFromDeadNode.For(current.Ref()))
		return nil
	}
	return slices.CompactFunc(waits, (*report.Wait).Same)
}

// volumeID is the same for PersistentVolumes that name one CSI volume, which is attached only once.
func (r *reconciler) volumeID(name string) string {
	if volume := r.Volumes[cluster.KindVolume.Named("", name)].Object; volume != nil {
		return cmp.Or(volume.AttachedName, name)
	}
	return name
}

// mountedVolumes lists the volumes of the pods on the node. One that is terminating still has them mounted.
func (r *reconciler) mountedVolumes(node string) sets.Set[string] {
	mounted := sets.New[string]()
	for _, pod := range r.PodsOn(node) {
		for _, ref := range pod.ClaimRefs() {
			if claim := r.Claims[ref].Object; claim != nil && claim.Volume != "" && !pod.Finished() {
				mounted.Insert(r.volumeID(claim.Volume))
			}
		}
	}
	return mounted
}
