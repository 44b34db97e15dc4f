// Package cluster holds what a drain knows of a cluster: its nodes, pods, workloads, budgets and
// volumes, each reduced to the fields that matter.
package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Kind is an object's kind. Any custom kind may appear beside the constants.
type Kind string

// The built-in kinds that a drain reads or names.
const (
	KindPod                   Kind = "Pod"
	KindNode                  Kind = "Node"
	KindNamespace             Kind = "Namespace"
	KindService               Kind = "Service"
	KindClaim                 Kind = "PersistentVolumeClaim"
	KindVolume                Kind = "PersistentVolume"
	KindReplicationController Kind = "ReplicationController"
	KindReplicaSet            Kind = "ReplicaSet"
	KindDeployment            Kind = "Deployment"
	KindStatefulSet           Kind = "StatefulSet"
	KindDaemonSet             Kind = "DaemonSet"
	KindJob                   Kind = "Job"
	KindBudget                Kind = "PodDisruptionBudget"
	KindNetworkPolicy         Kind = "NetworkPolicy"
	KindCronJob               Kind = "CronJob"
	KindAutoscaler            Kind = "HorizontalPodAutoscaler"
	KindAttachment            Kind = "VolumeAttachment"
	KindEvent                 Kind = "Event"
	KindLease                 Kind = "Lease"
	KindMutatingWebhooks      Kind = "MutatingWebhookConfiguration"
	KindValidatingWebhooks    Kind = "ValidatingWebhookConfiguration"
)

// Ref names an object.
type Ref struct {
	Group     string
	Kind      Kind
	Namespace string
	Name      string
}

// Named refers to an object of this built-in kind.
func (k Kind) Named(namespace, name string) Ref {
	return Ref{Group: k.group(), Kind: k, Namespace: namespace, Name: name}
}

// All refers to every object of this built-in kind.
func (k Kind) All() Ref { return k.Named("", "") }

// GroupVersionKind is how a built-in kind is read. They all have a version v1.
func (k Kind) GroupVersionKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: k.group(), Version: "v1", Kind: string(k)}
}

// Resource is the plural by which the server and RBAC know a built-in kind.
func (k Kind) Resource() string {
	plural, _ := meta.UnsafeGuessKindToResource(k.GroupVersionKind()) // it is right for all of them
	return plural.Resource
}

func (k Kind) group() string {
	switch k {
	case KindReplicaSet, KindDeployment, KindStatefulSet, KindDaemonSet:
		return "apps"
	case KindJob, KindCronJob:
		return "batch"
	case KindBudget:
		return "policy"
	case KindNetworkPolicy:
		return "networking.k8s.io"
	case KindAutoscaler:
		return "autoscaling"
	case KindAttachment:
		return "storage.k8s.io"
	case KindLease:
		return "coordination.k8s.io"
	case KindMutatingWebhooks, KindValidatingWebhooks:
		return "admissionregistration.k8s.io"
	default:
		return ""
	}
}

// Is reports whether the object is of one of the built-in kinds, and not a custom namesake.
func (r Ref) Is(kinds ...Kind) bool {
	return slices.Contains(kinds, r.Kind) && r.Group == r.Kind.group()
}

// Scalable reports whether the object is a built-in controller with a replica count.
func (r Ref) Scalable() bool {
	return r.Is(KindDeployment, KindReplicaSet, KindStatefulSet, KindReplicationController)
}

// Readable reports whether the object is a built-in controller of pods.
func (r Ref) Readable() bool { return r.Scalable() || r.Is(KindDaemonSet, KindJob) }

// Custom reports whether the object is a custom resource, whose API group must have a dot.
func (r Ref) Custom() bool { return strings.Contains(r.Group, ".") && !r.Is(KindNetworkPolicy) }

// Path is NAMESPACE/NAME, or NAME outside namespaces.
func (r Ref) Path() string {
	if r.Namespace == "" {
		return r.Name
	}
	return r.Namespace + "/" + r.Name
}

func (r Ref) String() string { return string(r.Kind) + " " + r.Path() }

// MarshalText spells the object in a report: KIND/NAMESPACE/NAME, or KIND/NAME outside namespaces.
func (r Ref) MarshalText() ([]byte, error) { return []byte(string(r.Kind) + "/" + r.Path()), nil }

// Compare orders by namespace, name and kind.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name),
		cmp.Compare(r.Kind, other.Kind), cmp.Compare(r.Group, other.Group))
}

// SortedRefs lists the keys of a map or a set, in order.
func SortedRefs[T any](items map[Ref]T) []Ref {
	return slices.SortedFunc(maps.Keys(items), Ref.Compare)
}

// Owner is an owner reference.
type Owner struct {
	Ref
	// Version is that of the owner's API group.
	Version string
	UID     types.UID
}

func controllerOf(object metav1.Object) *Owner {
	if reference := metav1.GetControllerOfNoCopy(object); reference != nil {
		return newOwner(object.GetNamespace(), reference)
	}
	return nil
}

func newOwner(namespace string, reference *metav1.OwnerReference) *Owner {
	kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
	return &Owner{Ref{kind.Group, Kind(kind.Kind), namespace, reference.Name}, kind.Version, reference.UID}
}

// Manager is what writes an object, and would undo an edit by hand. It is zero if nothing does.
type Manager struct {
	// Owner is the object's controller, or a custom resource that owns it.
	Owner Ref
	// Tool applies the object from a source of its own, as Helm does. It is empty beside an Owner.
	Tool string
}

// None reports whether the object can be edited in place.
func (m Manager) None() bool { return m == Manager{} }

func managerOf(object metav1.Object) Manager {
	if controller := controllerOf(object); controller != nil {
		return Manager{Owner: controller.Ref}
	}
	for _, reference := range object.GetOwnerReferences() {
		if owner := newOwner(object.GetNamespace(), &reference); owner.Custom() {
			return Manager{Owner: owner.Ref}
		}
	}
	// These two come first, since they also apply Helm's charts.
	switch labels, annotations := object.GetLabels(), object.GetAnnotations(); {
	case annotations["argocd.argoproj.io/tracking-id"] != "" || labels["argocd.argoproj.io/instance"] != "":
		return Manager{Tool: "Argo CD"}
	case labels["kustomize.toolkit.fluxcd.io/name"] != "" || labels["helm.toolkit.fluxcd.io/name"] != "":
		return Manager{Tool: "Flux"}
	case annotations["meta.helm.sh/release-name"] != "":
		return Manager{Tool: "Helm"}
	default:
		return Manager{Tool: labels["app.kubernetes.io/managed-by"]}
	}
}
