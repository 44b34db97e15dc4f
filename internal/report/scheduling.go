package report

import (
	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// SchedulingOutcome is what the estimate expects of a replacement.
type SchedulingOutcome int

const (
	// Fits means that a node that stays can take it.
	Fits SchedulingOutcome = iota
	// Preempts means that a node that stays can take it, at the cost of pods of lower priority.
	Preempts
	// Unschedulable means that other nodes could run it, but none can now.
	Unschedulable
	// Pinned means that its selector, affinity or volumes match only the nodes that leave.
	Pinned
	// Returns means that it ignores the cordon and fits only on a node that leaves.
	Returns
	// Unpredictable means that it depends on something that is not modelled or was not read.
	Unpredictable
)

// Scheduling is the estimate for one replacement, with its explanation.
type Scheduling struct {
	Outcome SchedulingOutcome
	// Nodes counts the nodes that stay, and Rejections says why they do not take the pod.
	// Rejections is empty if its Selectors match none of them.
	Nodes      int
	Rejections []Rejection
	Selectors  []NodeSelector
	// TemplateNode is set if the pod bypasses the scheduler.
	TemplateNode string
	// Victim is a workload that loses a pod on VictimNode to preemption.
	Victim     cluster.Ref
	VictimNode string
	// Unknown explains Unpredictable.
	Unknown Unknown
}

// Rejection counts the nodes that fail one of the scheduler's filters.
type Rejection struct {
	Filter Filter
	Nodes  int
	// Request and MostFree are set for InsufficientResource.
	Request, MostFree cluster.Amount
}

// Filter is a reason for which the scheduler rejects a node.
type Filter int

// The filters. The zero value is a node that passes.
const (
	SelectorMismatch Filter = iota + 1
	NotReady
	MarkedUnschedulable
	UntoleratedTaint
	InsufficientResource
	HostPortInUse
	TopologySpread
	PodAffinity
	PodAntiAffinity
	ExistingAntiAffinity
)

// NodeSelector is something that limits a pod to nodes with certain labels or names.
type NodeSelector int

// The sources of such limits.
const (
	PodNodeSelector NodeSelector = iota
	PodNodeAffinity
	VolumeNodeAffinity
	VolumeZone
)

// Unknown is what the estimate lacks for a pod, and is zero if it lacks nothing.
type Unknown struct {
	Unmodelled cluster.Unmodelled
	// Namespaces is set if its affinity selects namespaces, and they could not be read.
	Namespaces bool
	// Claim, or with Volume set that claim's volume, is in this State.
	Claim  cluster.Ref
	Volume string
	State  StorageState
}

// StorageState says why a claim or a volume tells nothing of where its pod can run.
type StorageState int

// The states of such a claim or volume.
const (
	StorageMissing StorageState = iota
	StorageUnreadable
	StorageUnbound
)
