package harness

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// Pods is a list of pods, sorted by name.
type Pods []corev1.Pod

// Where returns the pods that pass the test.
func (p Pods) Where(test func(*corev1.Pod) bool) Pods {
	return slices.DeleteFunc(slices.Clone(p), func(pod corev1.Pod) bool { return !test(&pod) })
}

// On returns the pods on a node; with "", those not yet scheduled.
func (p Pods) On(node string) Pods {
	return p.Where(func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
}

// Ready returns the pods that are ready and not terminating.
func (p Pods) Ready() Pods { return p.Where(IsReady) }

// Live returns the pods that are not terminating.
func (p Pods) Live() Pods {
	return p.Where(func(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil })
}

// Names returns the pods' names.
func (p Pods) Names() []string {
	names := make([]string, len(p))
	for i := range p {
		names[i] = p[i].Name
	}
	return names
}

// IsReady reports whether a pod is ready and not terminating.
func IsReady(pod *corev1.Pod) bool { return sandbox.IsReady(pod) }

// Pods lists the pods in the test's namespace.
func (e *Env) Pods() Pods {
	e.T.Helper()
	return e.listPods("")
}

func (e *Env) listPods(selector string) Pods {
	e.T.Helper()
	list, err := e.Client.CoreV1().Pods(e.Namespace).List(e.T.Context(), metav1.ListOptions{LabelSelector: selector})
	e.Check(err)
	return list.Items
}

// GetPod reads a pod, and returns nil if there is none.
func (e *Env) GetPod(name string) *corev1.Pod {
	e.T.Helper()
	pod, err := e.Client.CoreV1().Pods(e.Namespace).Get(e.T.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	e.Check(err)
	return pod
}

// PatchPod applies a strategic merge patch to a pod, or to its "status".
func (e *Env) PatchPod(name, patch string, subresource ...string) {
	e.T.Helper()
	e.Check(e.TryPatchPod(e.T.Context(), name, patch, subresource...))
}

// TryPatchPod is PatchPod for any goroutine.
func (e *Env) TryPatchPod(ctx context.Context, name, patch string, subresource ...string) error {
	_, err := e.Client.CoreV1().Pods(e.Namespace).
		Patch(ctx, name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	return err
}

// TryEvict asks once for an eviction, where client-go would repeat it. The options may be nil.
func (e *Env) TryEvict(ctx context.Context, name string, options *metav1.DeleteOptions) error {
	return e.Client.CoreV1().RESTClient().Post().Namespace(e.Namespace).Resource("pods").Name(name).
		SubResource("eviction").Body(&policyv1.Eviction{ObjectMeta: named(name), DeleteOptions: options}).
		MaxRetries(0).Do(ctx).Error()
}

// probePod names the pod with which a test finds out what admission does by now.
const probePod = "admission-probe"

// TryPod returns what the server says to a dry run of a pod with this spec, to which it adds a container.
func (e *Env) TryPod(spec corev1.PodSpec) error {
	spec.Containers = []corev1.Container{{Name: "main", Image: "example.invalid/probe"}}
	pod, dryRun := &corev1.Pod{ObjectMeta: named(probePod), Spec: spec}, []string{metav1.DryRunAll}
	_, err := e.Client.CoreV1().Pods(e.Namespace).Create(e.T.Context(), pod, metav1.CreateOptions{DryRun: dryRun})
	return err
}

// LimitPods puts the quota "tight" on the namespace's pods, and returns once the server enforces it.
func (e *Env) LimitPods(limit int) {
	e.T.Helper()
	hard := corev1.ResourceList{corev1.ResourcePods: resource.MustParse(strconv.Itoa(limit))}
	e.Add(&corev1.ResourceQuota{ObjectMeta: named("tight"), Spec: corev1.ResourceQuotaSpec{Hard: hard}})
	e.Eventually("the quota to be counted", func() bool {
		quota, err := e.Client.CoreV1().ResourceQuotas(e.Namespace).Get(e.T.Context(), "tight", metav1.GetOptions{})
		e.Check(err)
		return len(quota.Status.Used) > 0
	})
	full := len(e.Pods()) >= limit
	e.Eventually("the quota to be enforced", func() bool {
		err := e.TryPod(corev1.PodSpec{})
		return !full && err == nil || full && err != nil && strings.Contains(err.Error(), "exceeded quota")
	})
}

// DeletePod removes a pod at once, without a grace period.
func (e *Env) DeletePod(name string) {
	e.T.Helper()
	if err := e.Client.CoreV1().Pods(e.Namespace).Delete(e.T.Context(), name, *metav1.NewDeleteOptions(0)); !apierrors.IsNotFound(err) {
		e.Check(err)
	}
}

// SetReady makes a pod's readiness probe pass or fail; its status follows a moment later.
func (e *Env) SetReady(name string, ready bool) {
	e.T.Helper()
	e.PatchPod(name, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, sandbox.ReadyAnnotation, strconv.FormatBool(ready)))
}

// Hurry ends a pod's start and stop delays.
func (e *Env) Hurry(name string) {
	e.T.Helper()
	e.PatchPod(name, fmt.Sprintf(`{"metadata":{"annotations":{%q:"0s",%q:"0s"}}}`, sandbox.StartAnnotation, sandbox.StopAnnotation))
}

// Succeeded is the patch of a pod's status that Finish applies.
const Succeeded = `{"status":{"phase":"Succeeded",
	"conditions":[{"type":"Ready","status":"False","reason":"PodCompleted"}]}}`

// Finish makes a running pod succeed, as a Job's does.
func (e *Env) Finish(name string) {
	e.T.Helper()
	e.PatchPod(name, Succeeded, "status")
}
