package step

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// attachedVolumes waits for the volumes of the node's evicted pods, unless a pod that is still there uses them.
func (r *reconciler) attachedVolumes(node *nodeState) []*report.Wait {
	current, held := r.index.Nodes[node.task.Node], r.heldVolumes(node.task.Node)
	var awaited []*cluster.Claim
	for _, ref := range sortedRefs(node.task.PostDrainWaits.Claims) {
		if claim := r.index.Claims[ref].Object; claim != nil && claim.Volume != "" && !held.Has(r.volumeID(claim.Volume)) {
			awaited = append(awaited, claim)
		}
	}
	if len(awaited) == 0 {
		return nil
	}
	node.watches.attachments = true
	attachments := r.attachmentsOn(current.Name)
	var waits []*report.Wait
	for _, claim := range awaited {
		volume, id := cluster.KindVolume.Named("", claim.Volume), r.volumeID(claim.Volume)
		// A volume shows in only one of the two places while it is being detached, or if it has no attacher.
		switch wait := report.NewWait(report.WaitVolumeDetach, volume, claim.Ref); {
		case r.index.Attachments == nil && r.index.AttachmentsErr == nil:
			return []*report.Wait{wait.RoutineIf(true)}
		case attachments[id] != nil:
			waits = append(waits, wait.WithDetails(attachments[id].Trouble))
		case slices.Contains(current.Attached, id):
			waits = append(waits, wait)
		case r.index.Volumes[volume].Err != nil && r.index.AttachmentsErr != nil && len(current.Attached) > len(held):
			waits = append(waits, report.NewWait(report.WaitVolumeDetach))
		}
	}
	if len(waits) > 0 && !canUnmount(current) && (node.task.NodeReturns || r.options.SkipWaitForDelete > 0) {
		r.skipWait(current.Name, report.NewWait(report.SkippedDetachFromDeadNode, current.Ref()))
		return nil
	}
	return slices.CompactFunc(waits, (*report.Wait).Same)
}

// volumeID is the same for PersistentVolumes that name one CSI volume, which is attached only once.
func (r *reconciler) volumeID(name string) string {
	if volume := r.index.Volumes[cluster.KindVolume.Named("", name)].Object; volume != nil {
		return cmp.Or(volume.AttachedName, name)
	}
	return name
}

// heldVolumes lists the volumes of the pods on the node. One that is terminating still has them mounted.
func (r *reconciler) heldVolumes(node string) sets.Set[string] {
	held := sets.New[string]()
	for _, pod := range r.index.PodsOn(node) {
		for _, ref := range pod.ClaimRefs() {
			if claim := r.index.Claims[ref].Object; claim != nil && claim.Volume != "" && !pod.Finished() {
				held.Insert(r.volumeID(claim.Volume))
			}
		}
	}
	return held
}

func (r *reconciler) attachmentsOn(node string) map[string]*cluster.Attachment {
	byVolume := map[string]*cluster.Attachment{}
	for _, attachment := range r.index.Attachments {
		if attachment.Node == node && !attachment.Failed {
			byVolume[r.volumeID(attachment.Volume)] = attachment
		}
	}
	return byVolume
}

// canUnmount reports whether a detach can begin. That takes the kubelet's word that the volume is
// unmounted, or the taint that says that the machine is off.
func canUnmount(node *cluster.Node) bool {
	return node.Ready() || slices.ContainsFunc(node.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService })
}
