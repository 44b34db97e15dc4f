package harness

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// In returns an Env for the nodes and workloads of a namespace that exists already, where a
// test needs fixed names. Its commands still run as the test's own do.
func (e *Env) In(namespace string) *Env {
	other := *e
	other.Namespace, other.Pool = namespace, poolLabel+"="+namespace
	return &other
}

// Restore is Create for Deployments and StatefulSets that may exist: it puts back their
// replicas, their pods' places and the namespace's budgets.
func (e *Env) Restore(workloads ...*Workload) {
	e.T.Helper()
	e.Check(e.Client.PolicyV1().PodDisruptionBudgets(e.Namespace).DeleteCollection(e.T.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	e.arrange(workloads, (*Workload).scaleOrAdd)
}

func (w *Workload) scaleOrAdd() {
	w.e.T.Helper()
	resource := "deployments"
	if _, stateful := w.Object.(*appsv1.StatefulSet); stateful {
		resource = "statefulsets"
	}
	_, err := w.e.dynamic.Resource(appsv1.SchemeGroupVersion.WithResource(resource)).Namespace(w.e.Namespace).Patch(
		w.e.T.Context(), w.Name, types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, w.replicas), metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		w.add()
		return
	}
	w.e.Check(err)
}
