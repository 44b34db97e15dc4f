package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// TemplateHashLabel ties a Deployment's pod to one of its ReplicaSets.
const TemplateHashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// criticalPriority is where the system-critical priority classes start.
const criticalPriority = 2_000_000_000

// Pod is what a drain needs to know of a pod. It is never modified once made.
type Pod struct {
	Namespace, Name string
	UID             types.UID
	Node            string
	Labels          labels.Set
	// Owner is the controller; for a surged pod, the ReplicaSet that it was taken from.
	Owner *Owner
	Phase corev1.PodPhase
	// ReadySince is zero unless the pod is ready.
	ReadySince time.Time
	// Deletion is when the pod's grace period ends, and zero unless it is terminating.
	Deletion   time.Time
	Finalizers []string
	Claims     []PodClaim
	// DoNotDisrupt is the annotation, if any, that asks for the pod to be left alone.
	DoNotDisrupt string
	// ProtectedUntil is when that request ends, and zero if it does not.
	ProtectedUntil time.Time
	GracePeriod    time.Duration
	// Trouble says why the pod is not ready, where the cluster gives a reason.
	Trouble string
	Surge   *marks.Surge
	// MarkErr is set if the pod has a surge mark that cannot be read.
	MarkErr error
	// Requirements may be shared with other pods.
	*Requirements
	Priority int32
	Mirror   bool
	// LocalStorage is kubectl's word for an emptyDir volume.
	LocalStorage bool
	// OnNode is set if the pod runs a program of roll --on-node.
	OnNode bool
	// Finishes is set if the pod's containers are not restarted once they have succeeded.
	Finishes      bool
	Unschedulable bool
	// surgeOwner is the Deployment that controls a surged pod.
	surgeOwner *Owner
	// autoscaled is set if the VerticalPodAutoscaler gave the pod its requests, as it will the next.
	autoscaled bool
	// disruptionTarget is set for a pod that is about to be preempted, evicted or shut down.
	disruptionTarget bool
	indexFailures    int32
}

// PodClaim is a pod's use of a PersistentVolumeClaim.
type PodClaim struct {
	Name string
	// Ephemeral claims are deleted with the pod; its replacement gets new ones.
	Ephemeral bool
}

// NewPod keeps no pointer into its argument, so a page of pods can be freed.
func NewPod(pod *corev1.Pod) *Pod {
	grace := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	kept := &Pod{
		Namespace:     pod.Namespace,
		Name:          pod.Name,
		UID:           pod.UID,
		Node:          pod.Spec.NodeName,
		Labels:        pod.Labels,
		Owner:         controllerOf(pod),
		Phase:         pod.Status.Phase,
		Finalizers:    pod.Finalizers,
		GracePeriod:   time.Duration(grace) * time.Second,
		Finishes:      cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways) != corev1.RestartPolicyAlways,
		Requirements:  requirementsOf(pod),
		Priority:      schedulinghelpers.PodPriority(pod),
		Mirror:        metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey),
		OnNode:        pod.Spec.HostPID && pod.Labels[marks.OnNodeLabel] != "",
		autoscaled:    pod.Annotations["vpaUpdates"] != "",
		indexFailures: indexFailuresOf(pod),
		Deletion:      ptr.Deref(pod.DeletionTimestamp, metav1.Time{}).Time,
	}
	kept.readProtection(pod)
	kept.readVolumes(pod)
	kept.readStatus(&pod.Status)
	// A mark on a pod that no Deployment controls was copied there, and means nothing.
	if kept.Owner != nil && kept.Owner.Is(KindDeployment) {
		kept.Surge, kept.MarkErr = marks.ReadSurge(pod.Annotations)
	} else if kept.Owner == nil {
		kept.Surge = marks.ReadOrphanedSurge(pod.Annotations, pod.UID)
	}
	if kept.Surge != nil {
		kept.surgeOwner = kept.Owner
		kept.Owner = &Owner{
			Ref: KindReplicaSet.Named(pod.Namespace, kept.Surge.ReplicaSet), UID: kept.Surge.ReplicaSetUID,
		}
	}
	return kept
}

func (p *Pod) readProtection(pod *corev1.Pod) {
	const karpenter, autoscaler = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"
	switch value := pod.Annotations[karpenter]; {
	case value == "true":
		p.DoNotDisrupt = karpenter + "=true"
	case pod.Annotations[autoscaler] == "false" || pod.Annotations[autoscaler] == "on-completion":
		p.DoNotDisrupt = autoscaler + "=" + pod.Annotations[autoscaler]
	case value != "":
		// Karpenter also takes a duration, which runs from the pod's start.
		if duration, err := time.ParseDuration(value); err == nil && duration > 0 {
			p.DoNotDisrupt = karpenter + "=" + value
			if started := pod.Status.StartTime; started != nil {
				p.ProtectedUntil = started.Add(duration)
			}
		}
	}
}

func (p *Pod) readVolumes(pod *corev1.Pod) {
	for i := range pod.Spec.Volumes {
		switch volume := &pod.Spec.Volumes[i]; {
		case volume.EmptyDir != nil:
			p.LocalStorage = true
		case volume.PersistentVolumeClaim != nil:
			p.Claims = append(p.Claims, PodClaim{Name: volume.PersistentVolumeClaim.ClaimName})
		case volume.Ephemeral != nil:
			p.Claims = append(p.Claims, PodClaim{Name: ephemeral.VolumeClaimName(pod, volume), Ephemeral: true})
		}
	}
}

func (p *Pod) readStatus(status *corev1.PodStatus) {
	for _, condition := range status.Conditions {
		switch {
		case condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue:
			p.ReadySince = cmp.Or(condition.LastTransitionTime.Time, time.Unix(0, 0))
		case condition.Type == corev1.PodReady && p.Trouble == "":
			p.Trouble = condition.Message
		case condition.Type == corev1.DisruptionTarget:
			p.disruptionTarget = condition.Status == corev1.ConditionTrue
		case condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse:
			p.Unschedulable = p.Node == "" && condition.Reason == corev1.PodReasonUnschedulable
			p.Trouble = cmp.Or(condition.Message, condition.Reason)
		}
	}
	if p.Ready() {
		return
	}
	for _, container := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		waiting, last := container.State.Waiting, container.LastTerminationState.Terminated
		switch {
		case waiting != nil && waiting.Message != "":
			p.Trouble = fmt.Sprintf("container %s is in %s: %s", container.Name, waiting.Reason, waiting.Message)
		case waiting != nil && waiting.Reason != "" && waiting.Reason != "PodInitializing":
			p.Trouble = fmt.Sprintf("container %s is in %s", container.Name, waiting.Reason)
		case last != nil && !container.Ready:
			// A crash loop shows as such only between two attempts.
			p.Trouble = fmt.Sprintf("container %s was restarted after exit code %d (%s)",
				container.Name, last.ExitCode, last.Reason)
		default:
			continue
		}
		return
	}
}

// Ref names the pod.
func (p *Pod) Ref() Ref { return KindPod.Named(p.Namespace, p.Name) }

// Path is NAMESPACE/NAME.
func (p *Pod) Path() string { return p.Namespace + "/" + p.Name }

// Compare orders pods by namespace and name.
func (p *Pod) Compare(other *Pod) int {
	return cmp.Or(cmp.Compare(p.Namespace, other.Namespace), cmp.Compare(p.Name, other.Name),
		cmp.Compare(p.UID, other.UID))
}

// ClaimRefs names the pod's PersistentVolumeClaims.
func (p *Pod) ClaimRefs() []Ref {
	return lists.Map(p.Claims, func(claim PodClaim) Ref { return KindClaim.Named(p.Namespace, claim.Name) })
}

// Ready reports the pod's Ready condition.
func (p *Pod) Ready() bool { return !p.ReadySince.IsZero() }

// Terminating reports whether the pod has been deleted and is on its way out.
func (p *Pod) Terminating() bool { return !p.Deletion.IsZero() }

// Finished reports whether the pod has ended for good.
func (p *Pod) Finished() bool { return p.Phase == corev1.PodSucceeded || p.Phase == corev1.PodFailed }

// Live reports whether the pod runs, or will.
func (p *Pod) Live() bool { return !p.Terminating() && !p.Finished() }

// Serving reports whether the pod counts as healthy for its budget and its Services.
func (p *Pod) Serving() bool { return p.Ready() && p.Live() }

// CannotStart reports whether the kubelet has given an error, such as ErrImagePull, for a pod that has never run.
func (p *Pod) CannotStart() bool {
	says := func(word string) bool { return strings.Contains(p.Trouble, word) }
	return p.Phase == corev1.PodPending && slices.ContainsFunc([]string{"Err", "BackOff", "Invalid"}, says)
}

// Budgeted reports whether the eviction API consults budgets for the pod.
func (p *Pod) Budgeted() bool { return p.Live() && p.Phase != corev1.PodPending }

// Protected reports whether an annotation asks, at this time, that the pod be left alone.
func (p *Pod) Protected(now time.Time) bool {
	return p.DoNotDisrupt != "" && (p.ProtectedUntil.IsZero() || now.Before(p.ProtectedUntil))
}

// Critical reports whether the node or the cluster depends on the pod.
func (p *Pod) Critical() bool { return p.Priority >= criticalPriority }

// HotplugsDisk reports whether the pod keeps a disk attached for a KubeVirt machine, whose pod owns it.
func (p *Pod) HotplugsDisk() bool { return p.Labels["kubevirt.io"] == "hotplug-disk" && p.Owner != nil }

// HeldBy lists the finalizers that may keep the pod after it has stopped. Those of the Job
// controller and the garbage collector are left out, since they go by themselves.
func (p *Pod) HeldBy() []string {
	return lists.Filter(p.Finalizers, func(name string) bool {
		return name != "batch.kubernetes.io/job-tracking" && name != "foregroundDeletion" && name != "orphan"
	})
}

// Packer reduces the pods of one large list. Those of one owner mostly have the same labels and
// needs, which are most of a Pod's memory, so it makes them share those.
type Packer map[types.UID]*Pod

// NewPod is the package's NewPod, with that sharing.
func (latest Packer) NewPod(pod *corev1.Pod) *Pod {
	kept := NewPod(pod)
	if kept.Owner == nil {
		return kept
	}
	if sibling := latest[kept.Owner.UID]; sibling != nil {
		if *sibling.Owner == *kept.Owner {
			kept.Owner = sibling.Owner
		}
		if maps.Equal(sibling.Labels, kept.Labels) {
			kept.Labels = sibling.Labels
		}
		if reflect.DeepEqual(sibling.Requirements, kept.Requirements) {
			kept.Requirements = sibling.Requirements
		}
	}
	latest[kept.Owner.UID] = kept
	return kept
}
