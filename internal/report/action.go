package report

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
