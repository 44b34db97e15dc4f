package standin

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// PodOption edits each pod of a stand-in before it is created.
type PodOption = func(*corev1.Pod)

// newPod returns a pod that the scheduler may put anywhere in the pool.
func newPod(e *harness.Env, app string, owner *unstructured.Unstructured, labels map[string]string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: app + "-", Labels: map[string]string{"app": app}, Annotations: map[string]string{}, OwnerReferences: controlledBy(owner),
		},
		Spec: corev1.PodSpec{NodeSelector: e.NodeSelector(), Containers: []corev1.Container{{Name: "main", Image: "example.invalid/" + app}}},
	}
	maps.Copy(pod.Labels, labels)
	return pod
}

func createPod(ctx context.Context, e *harness.Env, pod *corev1.Pod, option PodOption) error {
	if pod.Name != "" {
		pod.GenerateName = ""
	}
	if option != nil {
		option(pod)
	}
	_, err := e.Client.CoreV1().Pods(e.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	return err
}

// createOn creates a stand-in's first pods, one on each node.
func createOn(e *harness.Env, nodes []string, option PodOption, describe func(i int) *corev1.Pod) {
	e.T.Helper()
	for i, node := range nodes {
		pod := describe(i)
		pod.Spec.NodeName = node
		e.Check(createPod(e.T.Context(), e, pod, option))
	}
}

func patchPod(ctx context.Context, e *harness.Env, name, patch string, subresource ...string) error {
	return ignoreNotFound(e.TryPatchPod(ctx, name, patch, subresource...))
}

func deletePod(ctx context.Context, e *harness.Env, pod *corev1.Pod) error {
	options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	return ignoreNotFound(e.Client.CoreV1().Pods(e.Namespace).Delete(ctx, pod.Name, options))
}

func isFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func isUnfinished(pod *corev1.Pod) bool { return !isFinished(pod) }

// applyBudget creates a budget, or puts its rule back if someone has changed it.
func applyBudget(ctx context.Context, e *harness.Env, meta metav1.ObjectMeta, selector map[string]string, minAvailable int) error {
	budgets := e.Client.PolicyV1().PodDisruptionBudgets(e.Namespace)
	want := intstr.FromInt(minAvailable)
	budget, err := budgets.Get(ctx, meta.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		spec := policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: selector}, MinAvailable: &want}
		_, err = budgets.Create(ctx, &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: spec}, metav1.CreateOptions{})
	case err == nil && (budget.Spec.MinAvailable == nil || *budget.Spec.MinAvailable != want):
		patch := fmt.Appendf(nil, `{"spec":{"maxUnavailable":null,"minAvailable":%d}}`, minAvailable)
		_, err = budgets.Patch(ctx, meta.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}

func deleteBudget(ctx context.Context, e *harness.Env, name string) error {
	return ignoreNotFound(e.Client.PolicyV1().PodDisruptionBudgets(e.Namespace).Delete(ctx, name, metav1.DeleteOptions{}))
}

func awaitBudget(e *harness.Env, name string, healthy int) {
	e.T.Helper()
	e.Eventually("budget "+name+" to count its pods", func() bool {
		budget, err := e.Client.PolicyV1().PodDisruptionBudgets(e.Namespace).Get(e.T.Context(), name, metav1.GetOptions{})
		return err == nil && budget.Status.ObservedGeneration > 0 && int(budget.Status.CurrentHealthy) == healthy
	})
}

// awaitPods waits for a stand-in's pods to be ready, and returns the harness's handle on them.
func awaitPods(e *harness.Env, app string, ready int) *harness.Workload {
	e.T.Helper()
	workload := e.Pod(app)
	workload.WaitReady(ready)
	return workload
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
