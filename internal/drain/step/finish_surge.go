package step

import (
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
)

// SurgeStatus says how a surge can be ended when there is no time to wait for it.
type SurgeStatus struct {
	// Replacement is set if a replacement is available, so that the pod can be evicted.
	Replacement *cluster.Pod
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
	if staying := r.otherPods(Task{}, pod, workload).staying; needed > 0 && len(staying) >= needed {
		// No cordons are known here. The newest pod is the least likely to be on a cordoned node.
		status.Replacement = slices.MaxFunc(staying, func(a, b *cluster.Pod) int { return a.ReadySince.Compare(b.ReadySince) })
	}
	if err := snapshot.Controllers[pod.Owner.Ref].Err; err != nil {
		status.RestoreErr = fmt.Errorf("%s cannot be read: %w", pod.Owner.Ref, err)
	} else if needed > 0 && pod.Ready() && r.replicaSetRetired(pod) {
		status.RestoreErr = fmt.Errorf("a rollout has retired %s, which would delete it before %s has a ready replacement", pod.Owner.Ref, workload)
	}
	return status
}

// replicaSetRetired reports whether a surged pod would be deleted once it is given back: by a
// ReplicaSet that wants no pods, or by the garbage collector if that ReplicaSet is gone.
func (r *reconciler) replicaSetRetired(pod *cluster.Pod) bool {
	set := r.index.OwnerOf(pod)
	return set == nil || set.UID != pod.Owner.UID || set.Replicas == 0
}
