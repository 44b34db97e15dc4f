package report

import "slices"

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
	// WaitCompletion is a pod that is left to finish. Details: why.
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
	// WaitReturnsToNode names a workload whose pods keep coming back. Details: the fixes.
	WaitReturnsToNode WaitReason = "ReturnsToNode"
	// WaitJobReturnsToNode names a Job whose template names the node. Details: the fixes.
	WaitJobReturnsToNode WaitReason = "JobReturnsToNode"
)

// CannotEnd reports whether the wait is one of these. Its text is then a sentence, and cannot follow
// "waiting for". The wait may be nil.
func (w *Wait) CannotEnd() bool {
	return w != nil && slices.Contains([]WaitReason{
		WaitCannotRemove, WaitCannotRestore, WaitSurgeFailed, WaitReturnsToNode, WaitJobReturnsToNode,
	}, w.Reason)
}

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

// What a node of a roll can wait for, besides its drain.
const (
	// WaitGate and WaitVerify are those programs. Details: the last failure.
	WaitGate   WaitReason = "Gate"
	WaitVerify WaitReason = "Verify"
	// WaitIf is the first round of --if, and WaitOnNode the trial of --on-node.
	WaitIf     WaitReason = "If"
	WaitOnNode WaitReason = "OnNode"
	// WaitLoadBalancers names a node that load balancers get the Duration to drop.
	WaitLoadBalancers WaitReason = "LoadBalancers"
	// WaitCommand is COMMAND.
	WaitCommand WaitReason = "Command"
	// WaitReboot names a node whose boot ID has not changed. Details: its condition, if not Ready.
	WaitReboot WaitReason = "Reboot"
	// WaitPossibleReboot names a node to which nothing has happened, and that must stay in service for Duration.
	WaitPossibleReboot WaitReason = "PossibleReboot"
	// WaitNetwork names a node with the condition NetworkUnavailable.
	WaitNetwork WaitReason = "Network"
	// WaitNodeLease names a node whose kubelet has not been seen to renew its Lease.
	WaitNodeLease WaitReason = "NodeLease"
	// WaitKubelet names a node that is not Ready after COMMAND. Details: its condition.
	WaitKubelet WaitReason = "Kubelet"
	// WaitDaemon names a DaemonSet or mirror pod that is not ready. Details: why.
	WaitDaemon WaitReason = "Daemon"
	// WaitDaemonRestart names such a pod, whose ready condition is from before the reboot.
	WaitDaemonRestart WaitReason = "DaemonRestart"
	// WaitDaemonPod names a DaemonSet that has no pod on the node, or a mirror pod that is missing.
	WaitDaemonPod WaitReason = "DaemonPod"
	// WaitNodeDeletion names a node that COMMAND is to have replaced.
	WaitNodeDeletion WaitReason = "NodeDeletion"
	// WaitNewNode is a successor that has not joined. It names the other nodes that were lost, and that
	// each need one too. Details: the selector that it must match.
	WaitNewNode WaitReason = "NewNode"
	// WaitNewNodeReady names one that has. Details: its condition.
	WaitNewNodeReady WaitReason = "NewNodeReady"
	// WaitTaint names a node with a taint that it lacked before COMMAND. Details: its key.
	WaitTaint WaitReason = "Taint"
	// WaitSoak names a node that must stay healthy for the Duration.
	WaitSoak WaitReason = "Soak"
)

// What can keep a roll from starting its next node.
const (
	// WaitMaxUnavailable names the nodes that use up the limit, which is Want. Details: why each does.
	WaitMaxUnavailable WaitReason = "MaxUnavailable"
	// WaitControlPlane names the control-plane nodes that are down. Details: why each is.
	WaitControlPlane WaitReason = "ControlPlane"
	// WaitOtherRoll names a node that a roll under another Lease has in progress, and that Lease.
	// Details: its holder.
	WaitOtherRoll WaitReason = "OtherRoll"
	// WaitFindings names the nodes that were refused in their turn, and have Duration to pass. Details: why.
	WaitFindings WaitReason = "Findings"
	// WaitLease names a Lease that expires after Duration. Details: its holder.
	WaitLease WaitReason = "Lease"
)
