package history

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

const (
	markKey  = "kubectl-ops/drain"
	surgeKey = "kubectl-ops/surge"
)

// isExtra reports whether the plugin may put this key on a node, besides its mark.
func isExtra(key string) bool {
	return key != markKey && strings.HasPrefix(key, "kubectl-ops/") || slices.Contains([]string{
		corev1.LabelNodeExcludeBalancers, "cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt",
	}, key)
}

func newNode(node *corev1.Node) Object {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(node.Labels)), maps.Keys(node.Annotations))
	for _, taint := range node.Spec.Taints {
		keys = append(keys, taint.Key)
	}
	slices.Sort(keys)
	has := func(kind corev1.NodeConditionType) bool {
		return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
			return condition.Type == kind && condition.Status == corev1.ConditionTrue
		})
	}
	closed := []string{when(has(corev1.NodeNetworkUnavailable), string(corev1.NodeNetworkUnavailable))}
	for _, taint := range node.Spec.Taints {
		// The node controller's taints follow the cordon and the conditions, but late.
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/") {
			closed = append(closed, taint.Key)
		}
	}
	off := slices.Contains(keys, sandbox.DeadKubeletLabel)
	return Node{
		Name: node.Name, BootID: node.Status.NodeInfo.BootID, Cordoned: node.Spec.Unschedulable, Closed: words(closed...),
		Ready: has(corev1.NodeReady) && !off, Quiet: has(corev1.NodeReady) && off,
		Karpenter: slices.Contains(keys, standin.NodePoolLabel), Patched: slices.Contains(keys, standin.PatchedAnnotation),
		ControlPlane: slices.Contains(keys, "node-role.kubernetes.io/control-plane"),
		Mark:         node.Annotations[markKey],
		Extras:       strings.Join(slices.DeleteFunc(keys, func(key string) bool { return !isExtra(key) }), ","),
	}
}

func newPod(pod *corev1.Pod) Object {
	owner := ptr.Deref(metav1.GetControllerOf(pod), metav1.OwnerReference{}).Kind
	return Pod{
		Name: pod.Name, UID: string(pod.UID), Node: pod.Spec.NodeName, App: pod.Labels["app"], Owner: owner,
		Group: pod.Labels[standin.GroupLabel], Flaps: pod.Annotations[standin.FlapsAnnotation] != "",
		Ready: harness.IsReady(pod), Terminating: pod.DeletionTimestamp != nil,
		Finished: pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed,
		Surged:   pod.Annotations[surgeKey] != "" || owner == "Deployment",
	}
}

func newEndpointSlice(slice *discoveryv1.EndpointSlice) Object {
	reduced := EndpointSlice{Name: slice.Name, App: slice.Labels[discoveryv1.LabelServiceName]}
	for _, endpoint := range slice.Endpoints {
		if ptr.Deref(endpoint.Conditions.Ready, true) {
			reduced.Ready++
		}
	}
	return reduced
}

func newBudget(budget *policyv1.PodDisruptionBudget) Object {
	selects := budget.Spec.Selector.MatchLabels
	return Budget{
		Name: budget.Name, App: cmp.Or(selects["app"], selects[standin.GroupLabel]),
		DesiredHealthy: int(budget.Status.DesiredHealthy), Disrupted: len(budget.Status.DisruptedPods),
	}
}

func newJob(job *batchv1.Job) Object {
	return Job{Name: job.Name, Failed: slices.ContainsFunc(job.Status.Conditions, func(condition batchv1.JobCondition) bool {
		return (condition.Type == batchv1.JobFailed || condition.Type == batchv1.JobFailureTarget) && condition.Status == corev1.ConditionTrue
	})}
}

func newLease(lease *coordinationv1.Lease) Object {
	return Lease{Name: lease.Name, Holder: ptr.Deref(lease.Spec.HolderIdentity, "")}
}
