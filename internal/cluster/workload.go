package cluster

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// defaultProgressDeadline is the API server's default for a Deployment.
const defaultProgressDeadline = 10 * time.Minute

// Workload is what keeps a pod running: the Deployment across all of its ReplicaSets, otherwise
// the pod's controller, otherwise the pod itself. It answers from the snapshot that it came from.
type Workload struct {
	Ref
	snapshot *Snapshot
}

// Workload looks up a workload, which need not have been read.
func (s *Snapshot) Workload(ref Ref) Workload { return Workload{ref, s} }

// WorkloadOf names the pod's workload.
func (s *Snapshot) WorkloadOf(pod *Pod) Ref {
	switch {
	case pod.surgeOwner != nil:
		return pod.surgeOwner.Ref
	case pod.Owner == nil || pod.Mirror:
		return pod.Ref()
	case pod.Owner.Is(KindPod):
		// The pods that a pod controls are no replicas of it, so the group tells the two workloads apart.
		return Ref{Group: "controller", Kind: KindPod, Namespace: pod.Namespace, Name: pod.Owner.Name}
	case !pod.Owner.Is(KindReplicaSet):
		return pod.Owner.Ref
	}
	reading := s.Controllers[pod.Owner.Ref]
	if set := reading.Object; set != nil && set.Owner != nil && set.Owner.Is(KindDeployment) {
		return set.Owner.Ref
	} else if set != nil || reading.Absent {
		return pod.Owner.Ref
	}
	// The name of a Deployment's ReplicaSet is the Deployment's name and the template's hash.
	if name, ok := strings.CutSuffix(pod.Owner.Name, "-"+pod.Labels[TemplateHashLabel]); ok {
		return KindDeployment.Named(pod.Namespace, name)
	}
	return pod.Owner.Ref
}

// Controller is nil for a bare pod, and for a workload that is gone or was not read.
func (w Workload) Controller() *Controller { return w.snapshot.Controllers[w.Ref].Object }

// Spec is what is known of the workload's controller: nothing, where Controller is nil.
func (w Workload) Spec() *Controller { return cmp.Or(w.Controller(), &Controller{}) }

// PerNode reports whether the workload's pods belong to their nodes, as a DaemonSet's do.
func (r Ref) PerNode() bool { return r.Kind == KindDaemonSet || r.operator().PerNode }

// Migrates reports whether the workload is a machine that an eviction does not stop, but asks to leave its node.
func (w Workload) Migrates() bool {
	return slices.Contains([]Migration{MigratesLive, CannotMigrate, LeavesExternally}, w.Spec().Migration)
}

// LeftToOperator reports whether the workload's operator keeps its service up when a pod leaves,
// so that a drain has no replacement to start or to wait for.
func (w Workload) LeftToOperator() bool { return w.Migrates() || w.operator().PerNode }

// RunsToCompletion reports whether the workload's pods do work and serve nobody, as a Job's do.
func (r Ref) RunsToCompletion() bool { return r.Is(KindJob) }

// Replicated reports whether the workload may keep pods ready on other nodes in place of this one's.
func (r Ref) Replicated() bool { return !r.Is(KindPod) && !r.PerNode() && !r.RunsToCompletion() }

// Replicas is how many pods the workload wants, if it has a scale that was read.
func (w Workload) Replicas() (replicas int, known bool) {
	if controller := w.Controller(); controller != nil && (w.Scalable() || controller.ScaleRead) {
		return controller.Replicas, true
	}
	return 0, false
}

// Wanted caps a count of pods at what the workload now asks for, where that is known.
func (w Workload) Wanted(pods int) int {
	if replicas, known := w.Replicas(); known || w.snapshot.Controllers[w.Ref].Absent {
		return min(pods, replicas)
	}
	return pods
}

// ProgressDeadline is how long a new pod of the workload gets to be ready.
func (w Workload) ProgressDeadline() time.Duration {
	return cmp.Or(w.Spec().ProgressDeadline, defaultProgressDeadline)
}

// Replacement says whether another pod is started when one is removed.
type Replacement int

const (
	// NotReplaced is a pod that has ended, or whose controller is missing or cannot create another.
	NotReplaced Replacement = iota
	// MaybeReplaced is a pod of a custom controller with no /scale, which may or may not start another.
	MaybeReplaced
	// Replaced is a pod of a controller that is known to start another.
	Replaced
)

// Replaces says whether the workload starts another pod in place of this one.
func (w Workload) Replaces(pod *Pod) Replacement {
	switch s := w.snapshot; {
	case !pod.Live(), pod.Owner == nil, s.Orphaned(pod), w.LeftToOperator(),
		w.Custom() && s.Controllers[w.Ref].Absent,
		s.RefusedTemplates[pod.Owner.Ref] != "":
		return NotReplaced
	case w.Readable() || w.Spec().HasScale && !w.operator().runsOnce:
		return Replaced
	default:
		return MaybeReplaced
	}
}

// RunsOnce reports whether the pod does a custom resource's work, which may never be started again.
func (w Workload) RunsOnce(pod *Pod) bool {
	operator := w.operator()
	return (pod.Finishes && !operator.restarts || operator.runsOnce) && w.Custom() && w.Replaces(pod) == MaybeReplaced
}

// Orphaned reports whether the controller that a pod names no longer counts it.
func (s *Snapshot) Orphaned(pod *Pod) bool {
	// A rollout may have deleted the ReplicaSet of a surged pod, whose Deployment owns it now.
	// A custom owner is taken on trust, as kubectl does.
	if pod.Surge != nil || pod.Owner == nil || !pod.Owner.Readable() {
		return false
	}
	reading := s.Controllers[pod.Owner.Ref]
	recreated := reading.Object != nil && reading.Object.UID != pod.Owner.UID
	return pod.MarkErr != nil || reading.Absent || recreated && pod.Owner.Kind != KindDaemonSet
}
