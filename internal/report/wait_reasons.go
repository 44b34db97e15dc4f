package report

import "strings"

// WaitReason is the kind of a Wait: its name, a colon, and a template for its text. The template gets a wording.
type WaitReason string

// String is the name by which scripts know the reason.
func (r WaitReason) String() string {
	name, _, _ := strings.Cut(string(r), ":")
	return name
}

// Parts that several templates have.
const (
	aside  = "{{with .Details}} ({{.}}){{end}}"
	budget = "{{if .Objects}}budget {{.Object.Path}} ({{.Details}}; {{.Have}} healthy, {{.Want}} required)" +
		"{{else}}a budget: {{.Details}}{{end}}"
	newPods = "{{if .Second.Name}}pod {{.Second.Name}} is not ready{{with .Details}}: {{.}}{{else}} yet{{end}}" +
		"{{else if .Details}}it cannot create pods: {{.Details}}{{else}}no replacement has been created yet{{end}}"
)

// What a pod can wait for. Each comment names the Objects, and then the Details.
const (
	// WaitResponse is a request in flight.
	WaitResponse WaitReason = "Response: the server's answer"
	// WaitServer is a request that got no verdict. Details: the error.
	WaitServer WaitReason = "Server: the server: {{.Details}}"
	// WaitAdmission is a denial by a webhook or a policy. Details: its message.
	WaitAdmission WaitReason = "Admission: permission: {{.Details}}"
	// WaitCompletion is a pod that is left to finish. Details: why.
	WaitCompletion WaitReason = "Completion: its work to finish ({{.Details}})"
	// WaitEvictionOrder is a pod that goes after others. It names a storage manager, or has its --evict-last
	// in Details, or else is critical.
	WaitEvictionOrder WaitReason = "EvictionOrder: the other pods to go, since it {{with .Details}}matches " +
		"--evict-last {{.}}{{else with .Objects}}serves their volumes{{else}}is critical{{end}}"

	// WaitTermination is a pod whose containers are stopping. Details: its finalizers.
	WaitTermination WaitReason = "Termination: its containers to stop" +
		"{{with .Details}}, and the removal of finalizer {{.}}{{end}}"
	// WaitFinalizer is a pod that is kept by finalizers. Details: their names.
	WaitFinalizer WaitReason = "Finalizer: the removal of finalizer {{.Details}}"
	// WaitNodeNotReady names a node whose kubelet cannot stop the pod. Details: its condition.
	WaitNodeNotReady WaitReason = "NodeNotReady: the kubelet of node {{.Object.Name}}, " +
		"which is not Ready ({{.Details}})"
	// WaitNamespaceDeletion names the pod's terminating namespace.
	WaitNamespaceDeletion WaitReason = "NamespaceDeletion: the deletion of namespace {{.Object.Name}}, " +
		"which will remove it"

	// WaitBudget names a budget that allows no disruption. Details: its rule, or, if the budget
	// could not be read, the server's message.
	WaitBudget WaitReason = "Budget: " + budget
	// WaitBudgetTurn names a budget whose status has yet to show our last eviction.
	WaitBudgetTurn WaitReason = "BudgetTurn: its turn under budget {{.Object.Path}}"
	// WaitBudgetBroken names a budget whose status cannot be computed. Details: why.
	WaitBudgetBroken WaitReason = "BudgetBroken: budget {{.Object.Path}}, which cannot be computed: {{.Details}}"
	// WaitBudgetStale names a budget whose observedGeneration lags.
	WaitBudgetStale WaitReason = "BudgetStale: the disruption controller to process budget {{.Object.Path}}"
	// WaitBudgetDisruptedPod names a budget that has the pod in disruptedPods. Details: its rule.
	WaitBudgetDisruptedPod WaitReason = "BudgetDisruptedPod: " + budget +
		" to forget an eviction that was cut short, which takes up to two minutes"

	// WaitOtherSurge names a pod of the same workload that is surged.
	WaitOtherSurge WaitReason = "OtherSurge: the move of pod {{.Object.Path}}"
	// WaitQuota is a surge that is tried again when its namespace has room, after the Obstacle.
	WaitQuota WaitReason = "Quota: other pods of its namespace to leave, since {{.Obstacle}}"
	// WaitMinReadySeconds names a workload whose new pod is ready but not yet available.
	WaitMinReadySeconds WaitReason = "MinReadySeconds: " +
		"the replacement to have been ready for the minReadySeconds of {{.Object}}"
	// WaitLastReadyPod names a workload whose last ready pod has an Obstacle to a surge.
	WaitLastReadyPod WaitReason = "LastReadyPod: another ready pod of {{.Object}}; " +
		"it cannot be surged, because {{.Obstacle}}"
	// WaitOtherDrain names a workload, and the node of its other ready pod, which someone else has cordoned.
	WaitOtherDrain WaitReason = "OtherDrain: its turn: the other ready pod of {{.Object}} is on node " +
		"{{.Second.Name}}, which someone else has cordoned and may be draining"
	// WaitMaintenance names a workload, and the node of its other ready pod, which is closed.
	// Details: how.
	WaitMaintenance WaitReason = "Maintenance: another ready pod of {{.Object}}: " +
		"the one on node {{.Second.Name}} does not count while that node is {{.Details}}"
	// WaitOtherWorkload names a workload that must move first, since the pod's own replacement has no room.
	WaitOtherWorkload WaitReason = "OtherWorkload: {{.Object}} to move first, " +
		"since its own replacement will find no room"
	// WaitProxies is the time that proxies get to follow a pod that has just turned ready.
	WaitProxies WaitReason = "Proxies: the proxies to follow a pod that has just turned ready"
	// WaitOwnerDeletion names a workload that wants no pods, and so deletes this one itself.
	WaitOwnerDeletion WaitReason = "OwnerDeletion: {{.Object}}, which wants no pods, to delete it"
)

// Waits for a workload's new pods. Objects: the workload, and then a pod that is not ready, if
// there is one. Details: why that pod is not ready, or why none can be created.
const (
	// WaitSurgeReplacement is a surged pod's wait for its replacement.
	WaitSurgeReplacement WaitReason = "SurgeReplacement: a ready replacement in {{.Object}}: " + newPods
	// WaitAnotherReadyPod is the last ready pod's wait for the replacement of an evicted one.
	WaitAnotherReadyPod WaitReason = "AnotherReadyPod: another ready pod of {{.Object}}: " + newPods
	// WaitWorkloadReady is a node's wait for as many ready pods as the workload had before.
	WaitWorkloadReady WaitReason = "WorkloadReady: {{.Object}}, with {{.Have}} of {{.Want}} pods ready: " + newPods
)

// Waits that cannot end, and so fail the node.
const (
	// WaitCannotRemove is a final refusal by the server. Details: its message.
	WaitCannotRemove WaitReason = "CannotRemove: {{.Details}}"
	// WaitCannotRestore is a surge that cannot be undone. Details: the server's message.
	WaitCannotRestore WaitReason = "CannotRestore: it cannot be given back to its ReplicaSet: {{.Details}}"
	// WaitSurgeFailed names a workload whose pod needs a surge, and met an Obstacle.
	WaitSurgeFailed WaitReason = "SurgeFailed: {{.Obstacle}}; correct that, or {{.Accept}}"
	// WaitReturnsToNode names a workload whose pods keep coming back. Details: the fixes.
	WaitReturnsToNode WaitReason = "ReturnsToNode: it keeps coming back (ReturnsToNode); {{.Details}}"
	// WaitJobReturnsToNode names a Job whose template names the node. Details: the fixes.
	WaitJobReturnsToNode WaitReason = "JobReturnsToNode: {{.Object}} names the node in its template, " +
		"and will come back (ReturnsToNode); {{.Details}}"
)

// Waits that are skipped, since they could not end.
const (
	// SkippedReplacement names a workload that has started no pod within Duration.
	SkippedReplacement WaitReason = "Replacement: {{.Object}}, which has started no replacement within {{.Duration}}"
	// SkippedDetachFromDeadNode names a node whose kubelet cannot unmount its volumes.
	SkippedDetachFromDeadNode WaitReason = "DetachFromDeadNode: the volumes of node {{.Object.Name}} to be detached, " +
		"since its kubelet is not Ready and cannot unmount them"
	// SkippedDetachWithoutDriver names a workload that awaits the uncordon, and may be the storage driver.
	SkippedDetachWithoutDriver WaitReason = "DetachWithoutDriver: the node's volumes to be detached, " +
		"since that may need {{.Object}}, which has no room before the uncordon"
	// SkippedTermination is the kubelet's word that a pod has stopped, under --grace-period=0.
	SkippedTermination WaitReason = "ForcedTermination: containers to stop: " +
		"--grace-period=0 force-deletes pods, which may run on beside their replacements"
	// SkippedEvents is an autoscaler's Events. Details: why they cannot be read.
	SkippedEvents WaitReason = "AutoscalerEvents: the autoscaler's Events, which cannot be read: {{.Details}}"
)

// What else a node can wait for.
const (
	// WaitPodList names a workload whose pods have not been listed yet.
	WaitPodList WaitReason = "PodList: the pods of {{.Object}}"
	// WaitScheduling names a workload whose replacement could be scheduled to the node again.
	WaitScheduling WaitReason = "Scheduling: the replacement of {{.Object}} to land, since it could come back"
	// WaitVolumeDetach names a volume and its claim, or nothing for all of the node's volumes.
	// Details: the attacher's error.
	WaitVolumeDetach WaitReason = "VolumeDetach: {{if .Objects}}volume {{.Object.Name}} of claim {{.Second.Path}} " +
		"to be detached{{with .Details}}: {{.}}{{end}}{{else}}all of the node's volumes to be detached, " +
		"since neither persistentvolumes nor volumeattachments can be read{{end}}"
	// WaitVerification is the last read of the node and its pods.
	WaitVerification WaitReason = "Verification: a fresh read to confirm that it is empty"
)

// What a node of a roll can wait for, besides its drain.
const (
	// WaitGate and WaitVerify are those programs. Details: the last failure.
	WaitGate   WaitReason = "Gate: --gate to succeed" + aside
	WaitVerify WaitReason = "Verify: --verify to succeed" + aside
	// WaitIf is the first round of --if, and WaitOnNode the trial of --on-node.
	WaitIf     WaitReason = "If: --if to answer for each node"
	WaitOnNode WaitReason = "OnNode: a pod on each node to show that --on-node works there"
	// WaitLoadBalancers names a node that load balancers get the Duration to drop.
	WaitLoadBalancers WaitReason = "LoadBalancers: load balancers to drop it (--leave-load-balancers={{.Duration}})"
	// WaitCommand is COMMAND.
	WaitCommand WaitReason = "Command: COMMAND to end"
	// WaitReboot names a node whose boot ID has not changed. Details: its condition, if not Ready.
	WaitReboot WaitReason = "Reboot: a reboot: " +
		"{{with .Details}}it is not Ready ({{.}}){{else}}its boot ID has not changed{{end}}"
	// WaitPossibleReboot names a node to which nothing has happened, and that must stay in service for Duration.
	WaitPossibleReboot WaitReason = "PossibleReboot: a reboot that COMMAND may have scheduled, " +
		"for up to {{.Duration.Seconds}}s (--expect-reboot=false skips this)"
	// WaitNetwork names a node with the condition NetworkUnavailable.
	WaitNetwork WaitReason = "Network: its network: it has the condition NetworkUnavailable"
	// WaitNodeLease names a node whose kubelet has not been seen to renew its Lease.
	WaitNodeLease WaitReason = "NodeLease: its kubelet: it has not renewed its Lease"
	// WaitKubelet names a node that is not Ready after COMMAND. Details: its condition.
	WaitKubelet WaitReason = "Kubelet: its kubelet: it is not Ready" + aside
	// WaitDaemon names a DaemonSet or mirror pod that is not ready. Details: why.
	WaitDaemon WaitReason = "Daemon: its daemons: pod {{.Object.Path}} is not ready" + aside
	// WaitDaemonRestart names such a pod, whose ready condition is from before the reboot.
	WaitDaemonRestart WaitReason = "DaemonRestart: its daemons: " +
		"pod {{.Object.Path}} has not been reported ready since the reboot"
	// WaitDaemonPod names a DaemonSet that has no pod on the node, or a mirror pod that is missing.
	WaitDaemonPod WaitReason = "DaemonPod: its daemons: {{if eq .Object.Kind `DaemonSet`}}" +
		"{{.Object}} has no pod on it{{else}}the mirror pod {{.Object.Path}} is missing{{end}}"
	// WaitNodeDeletion names a node that COMMAND is to have replaced.
	WaitNodeDeletion WaitReason = "NodeDeletion: its deletion, which COMMAND was to bring about"
	// WaitNewNode is a successor that has not joined. It names the other nodes that were lost, and that
	// each need one too. Details: the selector that it must match.
	WaitNewNode WaitReason = "NewNode: a new node{{with .Details}} that matches -l {{.}}{{end}}" +
		"{{with .Names}}, besides one for each other that was lost: {{.}}{{end}}" +
		" (--expect-replacement=false lets the pool shrink)"
	// WaitNewNodeReady names one that has. Details: its condition.
	WaitNewNodeReady WaitReason = "NewNodeReady: the new node {{.Object.Name}}: it is not Ready" + aside
	// WaitTaint names a node with a taint that it lacked before COMMAND. Details: its key.
	WaitTaint WaitReason = "Taint: the removal of taint {{.Details}} from node {{.Object.Name}}"
	// WaitSoak names a node that must stay healthy for the Duration.
	WaitSoak WaitReason = "Soak: the end of --soak={{.Duration}}"
)

// What can keep a roll from starting its next node.
const (
	// WaitMaxUnavailable names the nodes that use up the limit, which is Want. Details: why each does.
	WaitMaxUnavailable WaitReason = "MaxUnavailable: room under --max-unavailable={{.Want}}: {{.Details}}"
	// WaitControlPlane names the control-plane nodes that are down. Details: why each is.
	WaitControlPlane WaitReason = "ControlPlane: the rest of the control plane: {{.Details}}"
	// WaitOtherRoll names a node that a roll under another Lease has in progress, and that Lease.
	// Details: its holder.
	WaitOtherRoll WaitReason = "OtherRoll: another roll to finish node {{.Object.Name}}: " +
		"Lease {{.Second.Path}} is held by {{.Details}}"
	// WaitFindings names the nodes that were refused in their turn, and have Duration to pass. Details: why.
	WaitFindings WaitReason = "Findings: the plan of {{.Names}} to pass, for up to {{.Duration}}" + aside
	// WaitLease names a Lease that expires after Duration. Details: its holder.
	WaitLease WaitReason = "Lease: Lease {{.Object.Path}} to expire in {{.Duration}}, " +
		"since {{.Details}} has stopped renewing it"
)
