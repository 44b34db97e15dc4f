package marks

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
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
