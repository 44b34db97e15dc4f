package trial

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// Nothing shows that an operator will never act. So a drain has stalled once the cluster has stood
// still for longer than the drain's own timers run.
const (
	// renewAfter is when pending pods are made anew, since the scheduler may have judged them before the last change.
	renewAfter = 3 * time.Second
	stallAfter = 15 * time.Second
	// longStallAfter is for a stall that nobody expects, and for a workload's last pod, which is surged after a minute.
	longStallAfter = 75 * time.Second
)

// drains runs the drain, and reports whether it succeeds.
func (c *cluster) drains(stallExpected bool) (bool, *harness.Result) {
	drain := c.Start(slices.Concat([]string{"drain", "--parallel=2"}, c.flags, c.leaving)...)
	drain.WaitFor("cordoned")
	c.finishJobs()
	var state string
	var since time.Time
	var renewed bool
	c.Eventually("the drain to end or stall", func() bool {
		pods := c.Pods()
		if current := placement(pods); current != state || inTransition(pods) {
			state, since, renewed = current, time.Now(), false
		}
		if !renewed && time.Since(since) > renewAfter {
			c.renew(pods.Where(harness.IsUnschedulable))
			renewed = true
		}
		limit := stallAfter
		if !stallExpected || strings.Contains(drain.Output().Stderr, "waiting for another ready pod") {
			limit = longStallAfter
		}
		return !drain.Running() || time.Since(since) > limit
	})
	result := drain.Kill()
	return result.Code == 0, result
}

// inTransition reports whether a kubelet has yet to act on a pod.
func inTransition(pods harness.Pods) bool {
	return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		return pod.Spec.NodeName != "" && (pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodPending)
	})
}

// placement describes the pods that have a node.
func placement(pods harness.Pods) string {
	var text strings.Builder
	for _, pod := range pods.Where(func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }) {
		fmt.Fprintln(&text, pod.UID, pod.ResourceVersion)
	}
	return text.String()
}

// renew leaves alone a pod that has been scheduled since it was read.
func (c *cluster) renew(pending harness.Pods) {
	for _, pod := range pending {
		unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &pod.ResourceVersion}}
		// A Job would count the pod as failed.
		if metav1.GetControllerOf(&pod).Kind == "Job" {
			continue
		}
		if err := c.Client.CoreV1().Pods(c.Namespace).Delete(c.T.Context(), pod.Name, unchanged); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			c.Check(err)
		}
	}
}

// awaitRest returns once the controllers and the scheduler have had their say on the generated workloads.
func (c *cluster) awaitRest() {
	c.Eventually("the cluster to come to rest", func() bool {
		budgets, err := c.Client.PolicyV1().PodDisruptionBudgets(c.Namespace).List(c.T.Context(), metav1.ListOptions{})
		c.Check(err)
		all := c.Pods()
		return !slices.ContainsFunc(c.workloads, func(w *workload) bool {
			pods := all.Where(func(pod *corev1.Pod) bool { return pod.Labels["app"] == w.Name })
			settled := pods.Live().Where(func(pod *corev1.Pod) bool {
				return pod.Status.Phase == corev1.PodRunning || harness.IsUnschedulable(pod)
			})
			return len(pods) != len(w.homes) || len(settled) != len(w.homes) || slices.ContainsFunc(budgets.Items, func(budget policyv1.PodDisruptionBudget) bool {
				return budget.Name == w.Name && (int(budget.Status.CurrentHealthy) != len(pods.Ready()) || len(budget.Status.DisruptedPods) > 0)
			})
		})
	})
}

// evictOneByOne offers each pod of the generated workloads once, in a random order, which decides the scheduler's.
func (c *cluster) evictOneByOne(random *rand.Rand) {
	var pods []string
	for _, node := range c.leaving {
		c.Cordon(node)
		for _, w := range c.workloads {
			pods = append(pods, w.Pods().On(node).Names()...)
		}
	}
	for _, i := range random.Perm(len(pods)) {
		c.awaitRest()
		err := c.TryEvict(c.T.Context(), pods[i], nil)
		if !apierrors.IsTooManyRequests(err) && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			c.Check(err)
		}
	}
}
