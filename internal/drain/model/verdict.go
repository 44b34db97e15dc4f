package model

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
	Evict  Action = "Evict"
	Delete Action = "Delete"
	Surge  Action = "Surge"
	Wait   Action = "Wait"
	Skip   Action = "Skip"
	Refuse Action = "Refuse"
)

// Removes reports whether we take the pod off its node.
func (a Action) Removes() bool { return a == Evict || a == Delete || a == Surge }

// Verdict is the judgement of one pod.
type Verdict struct {
	Pod      *Pod
	Workload Ref
	Class    Class
	Action   Action
	// Why gives the reason for the action in a few words.
	Why string
	// Refusals lists every cause if the action is Refuse.
	Refusals []Reason
}

// Replaced reports whether a controller will start another pod once this one is removed.
func (v Verdict) Replaced() bool {
	return v.Pod.Live() && v.Class != ClassUnmanaged && v.Class != ClassOrphaned
}

// Serves reports whether the pod keeps a workload up. A Job's pod does work, but serves nobody.
func (v Verdict) Serves() bool { return v.Pod.Serving() && v.Class != ClassJob }
