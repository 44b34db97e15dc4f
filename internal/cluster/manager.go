package cluster

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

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
