package marks

import (
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Phase is one stretch of a node's way through a roll.
type Phase string

// The phases, in order. A node's mark stores only Drain, Command, Ready, Verify and Done, each of which
// lasts there until the next. A roll starts over on a node whose phase it does not know.
const (
	PhaseGate  Phase = "Gate"
	PhasePlan  Phase = "Plan"
	PhaseDrain Phase = "Drain"
	// PhaseCommand is stored before COMMAND starts, and PhaseReady once it has succeeded.
	PhaseCommand Phase = "Command"
	// PhaseReplace awaits the node's deletion, and its successor. The later phases are the successor's.
	PhaseReplace  Phase = "Replace"
	PhaseReady    Phase = "Ready"
	PhaseUncordon Phase = "Uncordon"
	// PhaseWorkloads awaits the pods that could not be scheduled without the node.
	PhaseWorkloads Phase = "Workloads"
	// PhaseVerify is stored with the uncordon.
	PhaseVerify Phase = "Verify"
	PhaseSoak   Phase = "Soak"
	PhaseDone   Phase = "Done"
)

// Phases lists the phases that take time, in order.
func Phases() []Phase {
	return []Phase{
		PhaseGate, PhasePlan, PhaseDrain, PhaseCommand, PhaseReplace,
		PhaseReady, PhaseUncordon, PhaseWorkloads, PhaseVerify, PhaseSoak,
	}
}

// Roll is a node's progress through a roll. It outlives the cordon, so that a repeated run
// can skip the node.
type Roll struct {
	RunID string `json:"runID,omitempty"`
	Phase Phase  `json:"phase"`
	Baseline
	// CommandFailed is set if COMMAND is known to have failed, so that a new boot ID proves nothing.
	CommandFailed bool `json:"commandFailed,omitempty"`
	// ConnectionLost is set if COMMAND exited 255, which is a success only if the node reboots.
	ConnectionLost bool `json:"connectionLost,omitempty"`
	// Message says why the node stopped in this phase.
	Message string `json:"message,omitempty"`
	// Replaces names the node whose place this one has taken.
	Replaces string `json:"replaces,omitempty"`
	// Updated is when the node's last turn began. Only a run without a --run-id has it, and expires.
	Updated time.Time `json:"updated,omitzero"`
}

// IsDone reports whether a roll has finished the node. The receiver may be nil.
func (r *Roll) IsDone() bool { return r != nil && r.Phase == PhaseDone }

// Baseline is a node as it was before COMMAND.
type Baseline struct {
	NodeInfo
	MachineID string `json:"machineID,omitempty"`
	// Daemons are those that were ready.
	Daemons []Daemon `json:"daemons,omitempty"`
	// Taints are KEY:EFFECT. Nil, as opposed to empty, means that they were not recorded.
	Taints []string `json:"taints,omitzero"`
}

// NodeInfo is the part of a node's status that maintenance changes.
type NodeInfo struct {
	KubeletVersion string `json:"kubeletVersion,omitempty"`
	KernelVersion  string `json:"kernelVersion,omitempty"`
	OSImage        string `json:"osImage,omitempty"`
	BootID         string `json:"bootID,omitempty"`
}

// Daemon is a DaemonSet's pod or a mirror pod, under a name that is the same on every node.
type Daemon struct {
	Namespace string `json:"namespace"`
	// Name is the DaemonSet's, or the mirror pod's without the node's.
	Name   string `json:"name"`
	Mirror bool   `json:"mirror,omitempty"`
	// ReadySince is when the pod last became ready or started a container.
	ReadySince time.Time `json:"readySince,omitzero"`
}

// Is reports whether the two name the same daemon.
func (d Daemon) Is(other Daemon) bool {
	return d.Namespace == other.Namespace && d.Name == other.Name && d.Mirror == other.Mirror
}

// Equal reports whether the two are the same daemon, and ready since the same time.
func (d Daemon) Equal(other Daemon) bool { return d.Is(other) && d.ReadySince.Equal(other.ReadySince) }

// IsEtcd reports whether the daemon is a member of etcd, as kubeadm, kops and RKE2 name one.
func (d Daemon) IsEtcd() bool { return d.Mirror && strings.HasPrefix(d.Name, "etcd") }

func (d Daemon) invalid() bool { return !isObjectName(d.Namespace, d.Name) }

// Holder is the roll that may write to a node. It goes when that roll is done with the node.
type Holder struct {
	// Lease is NAMESPACE/NAME.
	Lease string `json:"lease"`
	// AcquireTime is the Lease's, and tells the rolls that have held it apart.
	AcquireTime time.Time `json:"acquireTime"`
	// Waiting is set until the node's turn comes.
	Waiting bool `json:"waiting,omitempty"`
}

// LeaseName names the holder's Lease.
func (h *Holder) LeaseName() types.NamespacedName {
	namespace, name, _ := strings.Cut(h.Lease, "/")
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// Is reports whether the two are the same roll. The receiver may be nil.
func (h *Holder) Is(other Holder) bool {
	return h != nil && h.Lease == other.Lease && h.AcquireTime.Equal(other.AcquireTime)
}

// What a roll puts on its Lease.
const (
	// LeaseLabel has the value "true", and lets the Leases of all rolls be listed.
	LeaseLabel = "kubectl-ops/roll"
	// RunKey is the annotation that holds a Run mark.
	RunKey = "kubectl-ops/run"
	// StopKey is the annotation that asks the roll to stop. Its value says who asks.
	StopKey = "kubectl-ops/stop"
)

// HolderOf names whoever holds a roll's Lease, and is empty if nobody does.
func HolderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

// ExpiryOf is when a roll's Lease ceases to keep others out, and zero if nobody holds it.
func ExpiryOf(lease *coordinationv1.Lease) time.Time {
	if HolderOf(lease) == "" || lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	return lease.Spec.RenewTime.Add(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second)
}

// Run is our mark on a Lease. It holds what cannot be kept on nodes, since COMMAND deletes them.
type Run struct {
	header
	RunID string `json:"runID,omitempty"`
	// AcquireTime is the Lease's, unless a release that knows no Run has taken it since.
	AcquireTime time.Time `json:"acquireTime"`
	// NewestNode is when the newest node was created, at the start of the run. Any later one is new.
	NewestNode time.Time `json:"newestNode,omitzero"`
	// Replacement is read as ReplacementExpected if only NewestNode is stored.
	Replacement Replacement `json:"replacement,omitempty"`
	// Replacing lists the nodes for which COMMAND may have run, and that are not back in any form.
	Replacing []ReplacedNode `json:"replacing,omitempty"`
	// Gone lists the nodes that were named on the command line, and that the run has seen go.
	Gone []string `json:"gone,omitempty"`
	// Finished is set while a run without a --run-id takes its marks off the nodes.
	Finished bool `json:"finished,omitempty"`
	// Progress is for status only. No roll reads it.
	Progress RunProgress `json:"progress,omitzero"`
}

// Replacement says whether a run's COMMAND replaces nodes.
type Replacement string

// What a run can know of that.
const (
	ReplacementNotSeen  Replacement = "NotSeen"
	ReplacementSeen     Replacement = "Seen"
	ReplacementExpected Replacement = "Expected"
)

// RunProgress is how far a roll had come when it last wrote its Lease.
type RunProgress struct {
	Done int `json:"done"`
	// Left counts the nodes that are in progress, have failed, or await their turn.
	Left  int       `json:"left"`
	Waits []RunWait `json:"waits,omitempty"`
}

// RunWait says what a node waits for or, without a Node, what holds up the next one.
type RunWait struct {
	Node       string `json:"node,omitempty"`
	WaitingFor string `json:"waitingFor"`
}

// ReplacedNode is what a roll must remember of a node that may be gone.
type ReplacedNode struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid,omitempty"`
	Zone string    `json:"zone,omitempty"`
	// ControlPlane and Karpenter are as the node's labels say.
	ControlPlane bool `json:"controlPlane,omitempty"`
	Karpenter    bool `json:"karpenter,omitempty"`
	Baseline
}

// ReadRun returns the mark among a Lease's annotations, or nil if there is none.
func ReadRun(annotations map[string]string) (*Run, error) {
	mark, err := decode[Run](annotations, RunKey)
	if mark != nil && mark.Replacement == "" && !mark.NewestNode.IsZero() {
		mark.Replacement = ReplacementExpected
	}
	return mark, err
}

func (r Run) problem() string {
	for _, node := range r.Replacing {
		if node.Name == "" || slices.ContainsFunc(node.Daemons, Daemon.invalid) {
			return "it has an invalid name for a node or a daemon"
		}
	}
	return ""
}

// Annotation is the mark's value. The daemons are left out if there is no room for them.
func (r Run) Annotation() string {
	r.Version = version
	if text := encode(r); len(text) <= maxMarkSize {
		return text
	}
	r.Replacing = slices.Clone(r.Replacing)
	for i := range r.Replacing {
		r.Replacing[i].Daemons = nil
	}
	return encode(r)
}
