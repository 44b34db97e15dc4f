package offline

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubectl-ops/kubectl-ops/internal/observe"
)

// The resources that this package refers to by name.
const (
	nodes       = "nodes"
	namespaces  = "namespaces"
	pods        = "pods"
	budgets     = "poddisruptionbudgets"
	replicaSets = "replicasets"
	jobs        = "jobs"
	autoscalers = "horizontalpodautoscalers"
)

// kind is a built-in kind that a plan reads.
type kind struct {
	schema.GroupVersionKind
	resource      string
	clusterScoped bool
	// unreferenced kinds are named by no other object, so nothing shows whether the input lacks
	// some. The plan takes the input as it is, and says so if there are none at all.
	unreferenced bool
}

type trait int

const (
	clusterScoped trait = 1 << iota
	unreferenced
)

type kindList []kind

// kinds lists what is kept of the input. All other kinds are skipped.
func kinds() kindList {
	core, apps, batch := corev1.SchemeGroupVersion, appsv1.SchemeGroupVersion, batchv1.SchemeGroupVersion
	admission := admissionv1.SchemeGroupVersion
	return kindList{
		newKind(core, "Node", clusterScoped|unreferenced),
		newKind(core, "Namespace", clusterScoped),
		newKind(core, "Pod", unreferenced),
		newKind(apps, "Deployment", 0),
		newKind(apps, "ReplicaSet", 0),
		newKind(apps, "StatefulSet", 0),
		newKind(apps, "DaemonSet", 0),
		newKind(core, "ReplicationController", 0),
		newKind(batch, "Job", 0),
		newKind(batch, "CronJob", 0),
		newKind(autoscalingv1.SchemeGroupVersion, "HorizontalPodAutoscaler", 0),
		newKind(policyv1.SchemeGroupVersion, "PodDisruptionBudget", unreferenced),
		newKind(core, "PersistentVolumeClaim", 0),
		newKind(core, "PersistentVolume", clusterScoped),
		newKind(core, "Service", unreferenced),
		newKind(networkingv1.SchemeGroupVersion, "NetworkPolicy", unreferenced),
		newKind(admission, "MutatingWebhookConfiguration", clusterScoped|unreferenced),
		newKind(admission, "ValidatingWebhookConfiguration", clusterScoped|unreferenced),
	}
}

func newKind(version schema.GroupVersion, name string, traits trait) kind {
	all := observe.Collection{GroupVersionKind: version.WithKind(name)}
	return kind{all.GroupVersionKind, all.Resource(), traits&clusterScoped != 0, traits&unreferenced != 0}
}

func (list kindList) find(matches func(kind) bool) (kind, bool) {
	if i := slices.IndexFunc(list, matches); i >= 0 {
		return list[i], true
	}
	return kind{}, false
}

// named also finds a kind that is spelled in another case or put in another built-in group, so
// that it is refused and not skipped. A custom resource's group always has a dot, and none is a budget.
func (list kindList) named(name schema.GroupKind) (kind, bool) {
	return list.find(func(k kind) bool {
		return strings.EqualFold(k.Kind, name.Kind) &&
			(k.Group == name.Group || !strings.Contains(name.Group, ".") || k.resource == budgets)
	})
}

func kindOf(resource string) kind {
	k, _ := kinds().find(func(k kind) bool { return k.resource == resource })
	return k
}

// decodes reports whether an object of this version has the fields that we read in the same
// places. That is so for the replica bounds of every HorizontalPodAutoscaler.
func (k kind) decodes(found schema.GroupVersionKind) bool {
	return found == k.GroupVersionKind || k.resource == autoscalers && found.GroupKind() == k.GroupKind()
}

func (k kind) new() object {
	// Every kind in the list is built in.
	o, _ := scheme.Scheme.New(k.GroupVersionKind)
	return o.(object)
}

func (k kind) addressOf(o object) address { return address{k.resource, o.GetNamespace(), o.GetName()} }
