package report

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// PodReport is one pod's part of a Report.
type PodReport struct {
	Namespace    string     `json:"namespace"`
	Name         string     `json:"name"`
	UID          types.UID  `json:"uid"`
	Class        Class      `json:"class"`
	Owner        *OwnerName `json:"owner,omitempty"`
	LocalStorage bool       `json:"localStorage"`
	Critical     bool       `json:"critical"`
	Action       Action     `json:"action"`
	Reason       string     `json:"reason,omitempty"`
	// Webhooks names those that are called for the pod's eviction.
	Webhooks []string   `json:"webhooks,omitempty"`
	Outcome  PodOutcome `json:"outcome"`
	Seconds  Seconds    `json:"seconds,omitempty"`
	// MovedTo is the node of the pod's replacement, where that is known.
	MovedTo string `json:"movedTo,omitempty"`
	Wait    *Wait  `json:"wait,omitempty"`
	// WaitingFor is the text of the Wait, which the printers fill in.
	WaitingFor string `json:"waitingFor,omitempty"`
	// Requests is set under --required.
	Requests corev1.ResourceList `json:"requests,omitempty"`
}

// OwnerName names a pod's controller.
type OwnerName struct {
	Kind cluster.Kind `json:"kind"`
	Name string       `json:"name"`
}

// Class is the kind of thing that owns a pod.
type Class string

// The classes of pods.
const (
	ClassMirror                Class = "Mirror"
	ClassDaemonSet             Class = "DaemonSet"
	ClassReplicationController Class = "ReplicationController"
	ClassReplicaSet            Class = "ReplicaSet"
	ClassStatefulSet           Class = "StatefulSet"
	ClassJob                   Class = "Job"
	ClassCustom                Class = "Custom"
	ClassUnmanaged             Class = "Unmanaged"
	ClassOrphaned              Class = "Orphaned"
)

// Action is what a drain does about a pod.
type Action string

// The actions on pods.
const (
	ActionEvict  Action = "Evict"
	ActionDelete Action = "Delete"
	ActionSurge  Action = "Surge"
	ActionWait   Action = "Wait"
	ActionSkip   Action = "Skip"
	ActionRefuse Action = "Refuse"
)

// Removes reports whether we take the pod off its node.
func (a Action) Removes() bool { return a == ActionEvict || a == ActionDelete || a == ActionSurge }

// ActionReason says in a few words why a pod has its Action.
type ActionReason string

// PodOutcome is what became of a pod.
type PodOutcome string

// The outcomes of pods.
const (
	// PodUntouched is a pod that was to stay, or whose turn never came.
	PodUntouched PodOutcome = "Untouched"
	PodGone      PodOutcome = "Gone"
	// PodFinished is a pod that was waited for, and ended by itself.
	PodFinished  PodOutcome = "Finished"
	PodRemaining PodOutcome = "Remaining"
	// PodUnconfirmed is a pod that may be going, or gone, but was not seen to.
	PodUnconfirmed PodOutcome = "Unconfirmed"
)
