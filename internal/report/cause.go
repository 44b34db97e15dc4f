package report

import (
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// Cause is what a finding has found, with its objects and numbers. Package printers words it.
type Cause interface{ Reason() Reason }

// Pods that a drain refuses.
type (
	// DaemonSetPod would be restarted on the node at once.
	DaemonSetPod struct{ Workload cluster.Ref }
	// EmptyDirData would be lost.
	EmptyDirData struct{ Workload cluster.Ref }
	// NoController is a pod that nothing would replace.
	NoController struct{ Pod cluster.Ref }
	// ControllerGone is an owner that was deleted, or created again with another UID.
	ControllerGone struct{ Owner cluster.Ref }
	// InvalidSurgeMark is on a pod that can therefore not be given back to its ReplicaSet.
	InvalidSurgeMark struct {
		Pod cluster.Ref
		Err error
	}
	// OwnPod runs this command. With ByReboot, the drain would leave it but a reboot would not.
	OwnPod struct {
		Pod      cluster.Ref
		ByReboot bool
	}
)

// Missing rights, and what could not be checked.
type (
	// MissingRight is a write that the user may not make: on nodes, or on the pods of Namespace.
	MissingRight struct {
		Right     Right
		Namespace string
	}
	// CordonForbidden is the server's refusal of a real cordon.
	CordonForbidden struct{ Err error }
	// ClaimsUnreadable leaves --wait-for-volumes nothing to go by.
	ClaimsUnreadable struct{}
	// ReadFailed is a gap in the snapshot. Err is nil if the read was forbidden: the server's
	// text names each object, which would keep like findings from merging.
	ReadFailed cluster.Gap
	// RoomNotChecked is a workload whose replacements the estimate cannot place.
	RoomNotChecked struct {
		Workload   cluster.Ref
		Scheduling Scheduling
	}
)

// Right is a verb on a resource, as RBAC spells it.
type Right struct{ Verb, Resource, Subresource string }

// Budgets.
type (
	// BudgetsOverlap in a pod, which the server then refuses to evict.
	BudgetsOverlap struct{ Budgets []cluster.Ref }
	// InvalidBudgetSelector makes evictions ignore the budget.
	InvalidBudgetSelector struct{ Budget *cluster.Budget }
	// BudgetNotComputable is a budget whose expected number of pods is unknown or zero.
	BudgetNotComputable struct{ BudgetState }
	// BudgetNeedsAllPods allows nothing even when all of its Pods are ready.
	BudgetNeedsAllPods struct {
		BudgetState
		Pods    int
		NoSurge NoSurge
	}
	// BudgetHasUnreadyPods allows nothing until more of its Pods are ready.
	BudgetHasUnreadyPods struct {
		BudgetState
		Pods int
		// HoldsUnready is set if it holds back a pod that is not ready itself.
		HoldsUnready bool
	}
	// BudgetNeverRecovers runs out on pods that nothing replaces.
	BudgetNeverRecovers struct {
		BudgetState
		Evictions int
	}
	// BudgetAwaitsOrderedPod runs out while a StatefulSet waits for a pod of a lower ordinal.
	BudgetAwaitsOrderedPod struct {
		BudgetState
		Evictions     int
		Workload, Pod cluster.Ref
	}
	// BudgetAwaitsRoom runs out while the replacements cannot be scheduled.
	BudgetAwaitsRoom struct {
		BudgetState
		Evictions  int
		Scheduling Scheduling
	}
)

// BudgetState is a budget with the status that it was judged by.
type BudgetState struct {
	Budget *cluster.Budget
	Status cluster.BudgetStatus
}

// Pods that do not leave, or should not.
type (
	// KubeletUnreachable cannot confirm that the node's pods have stopped.
	KubeletUnreachable struct{ Node, Trouble string }
	// StatefulPodsStay terminating on such a node, and keep their names from their replacements.
	StatefulPodsStay struct {
		Workload cluster.Ref
		Node     string
	}
	// PodsNeverFinish, and yet --wait-for-pods selects them.
	PodsNeverFinish struct{ Workload cluster.Ref }
	// JobFails for good when its pods are removed.
	JobFails struct {
		Workload     cluster.Ref
		By           cluster.JobFailure
		LeftToFinish bool
	}
	// RunsOnlyOnce is a custom resource that is not known to start its pod again.
	RunsOnlyOnce struct{ Workload cluster.Ref }
	// PodFinalizers keep a workload's pods after they have stopped.
	PodFinalizers struct {
		Workload   cluster.Ref
		Finalizers []string
	}
	// DisruptionAnnotation asks that a workload's pods be left alone.
	DisruptionAnnotation struct {
		Workload   cluster.Ref
		Annotation string
		// Until is zero if the request has no end.
		Until time.Time
	}
	// DryRunEvictionDenied is the server's answer to a trial eviction.
	DryRunEvictionDenied struct {
		Workload cluster.Ref
		Message  string
	}
	// DryRunSurgeDenied is the server's answer to a trial of the patch that starts a surge.
	DryRunSurgeDenied struct {
		Workload cluster.Ref
		Message  string
	}
	// LeftoverSurgedPod is a pod that an earlier drain took from its ReplicaSet.
	LeftoverSurgedPod struct {
		Pod        cluster.Ref
		ReplicaSet string
	}
	// SurgeNotUndone is a pod that this command could not give back to its ReplicaSet.
	SurgeNotUndone struct {
		Pod cluster.Ref
		Err error
	}
)

// Workloads and their replacements.
type (
	// LastReadyPods are all leaving. The other fields say why neither a wait nor a surge can help.
	LastReadyPods struct {
		Workload cluster.Ref
		// Unreliable counts the other ready pods, none of which covers.
		Pods, Unreliable int
		NotReplaced      bool
		NoSurge          NoSurge
		NoRoom           Scheduling
	}
	// LastBackends of a fail-closed webhook's Service are all leaving.
	LastBackends struct {
		Webhook string
		Service cluster.Ref
		Pods    int
		// AdmitsOwn says whether their replacements must get past the webhook.
		AdmitsOwn cluster.Match
	}
	// TemplateRefused is the server's answer to a trial of a workload's next pod.
	TemplateRefused struct {
		Workload cluster.Ref
		Message  string
	}
	// AwaitsOrderedPod is a StatefulSet that replaces no pod while one of a lower ordinal is unready.
	AwaitsOrderedPod struct{ Workload, Pod cluster.Ref }
	// ReplacementsUnschedulable would stay Pending, or run only by preempting other pods.
	ReplacementsUnschedulable struct {
		Workload   cluster.Ref
		Pods       int
		Scheduling Scheduling
	}
	// ReplacementsPinned can run only on the nodes that leave.
	ReplacementsPinned struct {
		LosesData  bool
		Workload   cluster.Ref
		Scheduling Scheduling
	}
	// ReplacementsReturn to the node despite its cordon.
	ReplacementsReturn struct {
		Workload cluster.Ref
		How      Return
		// Evictions is set for ReturnedRepeatedly.
		Evictions int
	}
)

// NoSurge says why a pod that needs a surge cannot have one, and is zero otherwise.
type NoSurge struct {
	Obstacle cluster.SurgeObstacle
	// NoRoom is set, in place of an Obstacle, if a second copy could not be scheduled.
	NoRoom Scheduling
}

// Return is how a replacement gets onto a cordoned node.
type Return int

// The ways of returning. The last two are seen during a drain, and the others foreseen.
const (
	ToleratesCordon Return = iota
	ToleratesDrainingTaint
	FitsOnlyCordonedNode
	TemplateNamesNode
	JobTemplateNamesNode
	ReturnedRepeatedly
)

// Each cause has one reason.

func (DaemonSetPod) Reason() Reason              { return DaemonSet }
func (EmptyDirData) Reason() Reason              { return LocalStorage }
func (NoController) Reason() Reason              { return Unmanaged }
func (ControllerGone) Reason() Reason            { return Orphaned }
func (InvalidSurgeMark) Reason() Reason          { return Orphaned }
func (OwnPod) Reason() Reason                    { return SelfEviction }
func (MissingRight) Reason() Reason              { return Forbidden }
func (CordonForbidden) Reason() Reason           { return Forbidden }
func (ClaimsUnreadable) Reason() Reason          { return Forbidden }
func (ReadFailed) Reason() Reason                { return NotChecked }
func (RoomNotChecked) Reason() Reason            { return NotChecked }
func (BudgetsOverlap) Reason() Reason            { return OverlappingBudgets }
func (InvalidBudgetSelector) Reason() Reason     { return NotChecked }
func (BudgetNotComputable) Reason() Reason       { return BudgetBroken }
func (BudgetNeedsAllPods) Reason() Reason        { return BudgetNeverAllows }
func (BudgetHasUnreadyPods) Reason() Reason      { return BudgetUnhealthy }
func (BudgetNeverRecovers) Reason() Reason       { return BudgetNeverAllows }
func (BudgetAwaitsOrderedPod) Reason() Reason    { return BudgetUnhealthy }
func (BudgetAwaitsRoom) Reason() Reason          { return BudgetNeedsRoom }
func (KubeletUnreachable) Reason() Reason        { return NodeNotReady }
func (PodFinalizers) Reason() Reason             { return Finalizer }
func (DisruptionAnnotation) Reason() Reason      { return DoNotDisrupt }
func (DryRunEvictionDenied) Reason() Reason      { return EvictionDenied }
func (DryRunSurgeDenied) Reason() Reason         { return Downtime }
func (LeftoverSurgedPod) Reason() Reason         { return LeftoverSurge }
func (SurgeNotUndone) Reason() Reason            { return LeftoverSurge }
func (LastReadyPods) Reason() Reason             { return Downtime }
func (ReplacementsUnschedulable) Reason() Reason { return NoRoom }
func (ReplacementsPinned) Reason() Reason        { return PinnedToNode }
func (ReplacementsReturn) Reason() Reason        { return ReturnsToNode }
func (StatefulPodsStay) Reason() Reason          { return NodeNotReady }
func (PodsNeverFinish) Reason() Reason           { return EndlessWait }
func (AwaitsOrderedPod) Reason() Reason          { return EndlessWait }
func (TemplateRefused) Reason() Reason           { return ReplacementRefused }
func (JobFails) Reason() Reason                  { return WorkLost }
func (RunsOnlyOnce) Reason() Reason              { return WorkLost }
func (LastBackends) Reason() Reason              { return LastWebhookBackend }
