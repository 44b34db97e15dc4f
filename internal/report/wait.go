package report

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// WaitReason is the kind of a Wait.
type WaitReason string

// What a pod can wait for. Each comment names the Objects, and then the Details.
const (
	// WaitResponse is a request in flight.
	WaitResponse WaitReason = "Response"
	// WaitServer is a request that got no verdict. Details: the error.
	WaitServer WaitReason = "Server"
	// WaitAdmission is a denial by a webhook or a policy. Details: its message.
	WaitAdmission WaitReason = "Admission"
	// WaitCompletion is a pod that is left to finish, for its ActionReason.
	WaitCompletion WaitReason = "Completion"
	// WaitEvictionOrder is a pod that goes after others. It names a storage manager, or has its --evict-last
	// in Details, or else is critical.
	WaitEvictionOrder WaitReason = "EvictionOrder"

	// WaitTermination is a pod whose containers are stopping. Details: its finalizers.
	WaitTermination WaitReason = "Termination"
	// WaitFinalizer is a pod that is kept by finalizers. Details: their names.
	WaitFinalizer WaitReason = "Finalizer"
	// WaitNodeNotReady names a node whose kubelet cannot stop the pod. Details: its condition.
	WaitNodeNotReady WaitReason = "NodeNotReady"
	// WaitNamespaceDeletion names the pod's terminating namespace.
	WaitNamespaceDeletion WaitReason = "NamespaceDeletion"

	// WaitBudget names a budget that allows no disruption. Details: its rule, or, if the budget
	// could not be read, the server's message.
	WaitBudget WaitReason = "Budget"
	// WaitBudgetTurn names a budget whose status has yet to show our last eviction.
	WaitBudgetTurn WaitReason = "BudgetTurn"
	// WaitBudgetBroken names a budget whose status cannot be computed. Details: why.
	WaitBudgetBroken WaitReason = "BudgetBroken"
	// WaitBudgetStale names a budget whose observedGeneration lags.
	WaitBudgetStale WaitReason = "BudgetStale"
	// WaitBudgetDisruptedPod names a budget that has the pod in disruptedPods. Details: its rule.
	WaitBudgetDisruptedPod WaitReason = "BudgetDisruptedPod"

	// WaitOtherSurge names a pod of the same workload that is surged.
	WaitOtherSurge WaitReason = "OtherSurge"
	// WaitQuota is a surge that is tried again when its namespace has room, after the Obstacle.
	WaitQuota WaitReason = "Quota"
	// WaitMinReadySeconds names a workload whose new pod is ready but not yet available.
	WaitMinReadySeconds WaitReason = "MinReadySeconds"
	// WaitLastReadyPod names a workload whose last ready pod has an Obstacle to a surge.
	WaitLastReadyPod WaitReason = "LastReadyPod"
	// WaitOtherDrain names a workload, and the node of its other ready pod, which someone else has cordoned.
	WaitOtherDrain WaitReason = "OtherDrain"
	// WaitMaintenance names a workload, and the node of its other ready pod, which is closed.
	// Details: how.
	WaitMaintenance WaitReason = "Maintenance"
	// WaitOtherWorkload names a workload that must move first, since the pod's own replacement has no room.
	WaitOtherWorkload WaitReason = "OtherWorkload"
	// WaitProxies is the time that proxies get to follow a pod that has just turned ready.
	WaitProxies WaitReason = "Proxies"
	// WaitOwnerDeletion names a workload that wants no pods, and so deletes this one itself.
	WaitOwnerDeletion WaitReason = "OwnerDeletion"
)

// Waits for a workload's new pods. Objects: the workload, and then a pod that is not ready, if
// there is one. Details: why that pod is not ready, or why none can be created.
const (
	// WaitSurgeReplacement is a surged pod's wait for its replacement.
	WaitSurgeReplacement WaitReason = "SurgeReplacement"
	// WaitAnotherReadyPod is the last ready pod's wait for the replacement of an evicted one.
	WaitAnotherReadyPod WaitReason = "AnotherReadyPod"
	// WaitWorkloadReady is a node's wait for as many ready pods as the workload had before.
	WaitWorkloadReady WaitReason = "WorkloadReady"
)

// Waits that cannot end, and so fail the node.
const (
	// WaitCannotRemove is a final refusal by the server. Details: its message.
	WaitCannotRemove WaitReason = "CannotRemove"
	// WaitCannotRestore is a surge that cannot be undone. Details: the server's message.
	WaitCannotRestore WaitReason = "CannotRestore"
	// WaitSurgeFailed names a workload whose pod needs a surge, and met an Obstacle.
	WaitSurgeFailed WaitReason = "SurgeFailed"
	// WaitRefused is a pod that was not in the plan, and is refused for its ActionReason.
	WaitRefused WaitReason = "Refused"
	// WaitReturnsToNode names a workload whose pods keep coming back.
	WaitReturnsToNode WaitReason = "ReturnsToNode"
	// WaitJobReturnsToNode names a Job whose template names the node.
	WaitJobReturnsToNode WaitReason = "JobReturnsToNode"
)

// Waits that are skipped, since they could not end.
const (
	// SkippedReplacement names a workload that has started no pod within Duration.
	SkippedReplacement WaitReason = "Replacement"
	// SkippedDetachFromDeadNode names a node whose kubelet cannot unmount its volumes.
	SkippedDetachFromDeadNode WaitReason = "DetachFromDeadNode"
	// SkippedDetachWithoutDriver names a workload that awaits the uncordon, and may be the storage driver.
	SkippedDetachWithoutDriver WaitReason = "DetachWithoutDriver"
	// SkippedTermination is the kubelet's word that a pod has stopped, under --grace-period=0.
	SkippedTermination WaitReason = "ForcedTermination"
	// SkippedEvents is an autoscaler's Events. Details: why they cannot be read.
	SkippedEvents WaitReason = "AutoscalerEvents"
)

// What else a node can wait for.
const (
	// WaitPodList names a workload whose pods have not been listed yet.
	WaitPodList WaitReason = "PodList"
	// WaitScheduling names a workload whose replacement could be scheduled to the node again.
	WaitScheduling WaitReason = "Scheduling"
	// WaitVolumeDetach names a volume and its claim, or nothing for all of the node's volumes.
	// Details: the attacher's error.
	WaitVolumeDetach WaitReason = "VolumeDetach"
	// WaitVerification is the last read of the node and its pods.
	WaitVerification WaitReason = "Verification"
)

// Wait is what holds up a pod, a node or a roll. Package printers words it.
type Wait struct {
	Reason  WaitReason
	Objects []cluster.Ref
	// Since is when the wait for this reason began.
	Since time.Time
	// Details is text from the cluster, such as a condition's message.
	Details []string
	// Have and Want are counts, such as a budget's healthy and required pods.
	Have, Want int
	// Duration is a length of time that belongs to the reason, such as what is left of a Lease.
	Duration time.Duration
	// Obstacle and ActionReason are set for the reasons that name them.
	Obstacle     cluster.SurgeObstacle
	ActionReason ActionReason
	// ScaleUp is what an autoscaler has said of the pod that would end the wait, if anything.
	ScaleUp ScaleUp
	// Fixes are set for a workload that comes back.
	Fixes []Fix
	// Troubles says, for the reasons that name it, what is wrong with each of the Objects.
	Troubles []NodeTrouble
	// Routine waits are part of any drain, and are reported only if it ends during one.
	Routine bool
}

// ScaleUp is an autoscaler's Event on a Pending pod.
type ScaleUp struct {
	Pod             cluster.Ref
	Reason, Message string
}

// MarshalJSON gives the part of a wait that scripts may rely on. The rest is in its text.
func (w *Wait) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Reason  WaitReason    `json:"reason"`
		Objects []cluster.Ref `json:"objects"`
		Since   time.Time     `json:"since,omitzero"`
	}{w.Reason, append([]cluster.Ref{}, w.Objects...), w.Since.UTC().Truncate(time.Millisecond)})
}

// NewWait returns a wait for these objects.
func NewWait(reason WaitReason, objects ...cluster.Ref) *Wait {
	return &Wait{Reason: reason, Objects: objects}
}

// WithDetails sets the Details. A single empty one counts as none.
func (w *Wait) WithDetails(details ...string) *Wait {
	if len(details) != 1 || details[0] != "" {
		w.Details = details
	}
	return w
}

// WithCounts sets Have and Want.
func (w *Wait) WithCounts(have, want int) *Wait {
	w.Have, w.Want = have, want
	return w
}

// WithObstacle sets the Obstacle.
func (w *Wait) WithObstacle(obstacle cluster.SurgeObstacle) *Wait {
	w.Obstacle = obstacle
	return w
}

// RoutineIf sets Routine.
func (w *Wait) RoutineIf(routine bool) *Wait {
	w.Routine = routine
	return w
}

// Object returns the first of the Objects, or the zero Ref.
func (w *Wait) Object() cluster.Ref {
	if len(w.Objects) == 0 {
		return cluster.Ref{}
	}
	return w.Objects[0]
}

// Same reports whether two waits say the same thing, whenever they began. Either may be nil.
func (w *Wait) Same(other *Wait) bool {
	if w == nil || other == nil {
		return w == other
	}
	return w.Reason == other.Reason && w.Have == other.Have && w.Want == other.Want && w.Duration == other.Duration &&
		w.ScaleUp == other.ScaleUp && w.Obstacle == other.Obstacle &&
		w.ActionReason == other.ActionReason &&
		slices.Equal(w.Objects, other.Objects) && slices.Equal(w.Details, other.Details) &&
		slices.Equal(w.Troubles, other.Troubles)
}
