package trial

import (
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// drains runs the drain until it ends or can be shown never to. The scheduler may have judged
// a pending pod before the last change, so those are made anew; if the cluster comes to the
// same rest after that, it is stalled.
func (c *cluster) drains() bool {
	drain := c.Start(append([]string{"drain", "--parallel=2"}, c.leaving...)...)
	var earlier []string
	stalled := false
	c.Eventually("the drain to end or stall", func() bool {
		if !drain.Running() {
			return true
		}
		pods := c.Pods()
		if !c.atRest(pods) || !c.heldBack(pods) {
			return false
		}
		bound := pods.Where(func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }).Names()
		if stalled = slices.Equal(bound, earlier); !stalled {
			earlier = bound
			c.renew(pods.On(""))
		}
		return stalled
	})
	if stalled {
		drain.Kill()
	} else {
		drain.Wait().WantExit(0)
	}
	return !stalled
}

// renew leaves alone a pod that has been scheduled since it was read.
func (c *cluster) renew(pending harness.Pods) {
	for _, pod := range pending {
		unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &pod.ResourceVersion}}
		if err := c.Client.CoreV1().Pods(c.Namespace).Delete(c.T.Context(), pod.Name, unchanged); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			c.Check(err)
		}
	}
}

// atRest reports whether the controllers and the scheduler have had their say on every pod.
func (c *cluster) atRest(pods harness.Pods) bool {
	replicas := 0
	for _, w := range c.workloads {
		replicas += len(w.homes)
	}
	settled := pods.Live().Where(func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodRunning || harness.IsUnschedulable(pod)
	})
	if len(pods) != replicas || len(settled) != replicas {
		return false
	}
	budgets, err := c.Client.PolicyV1().PodDisruptionBudgets(c.Namespace).List(c.T.Context(), metav1.ListOptions{})
	c.Check(err)
	return !slices.ContainsFunc(budgets.Items, func(budget policyv1.PodDisruptionBudget) bool {
		healthy := pods.Ready().Where(func(pod *corev1.Pod) bool { return pod.Labels["app"] == budget.Name })
		return int(budget.Status.CurrentHealthy) != len(healthy) || len(budget.Status.DisruptedPods) > 0
	})
}

func (c *cluster) awaitRest() {
	c.Eventually("the cluster to come to rest", func() bool { return c.atRest(c.Pods()) })
}

func (c *cluster) remaining(pods harness.Pods) harness.Pods {
	return pods.Where(func(pod *corev1.Pod) bool { return slices.Contains(c.leaving, pod.Spec.NodeName) })
}

// heldBack reports whether the server refuses each pod that it is the drain's turn to evict,
// and the pods have stayed as they were meanwhile.
func (c *cluster) heldBack(pods harness.Pods) bool {
	next := c.remaining(pods)
	if len(next) == 0 {
		return false
	}
	for _, pod := range next {
		waitsItsTurn := pod.Spec.PriorityClassName != "" &&
			len(next.On(pod.Spec.NodeName).Where(func(other *corev1.Pod) bool { return other.Spec.PriorityClassName == "" })) > 0
		if !waitsItsTurn && c.evict(pod.Name, metav1.DryRunAll) {
			return false
		}
	}
	return slices.EqualFunc(pods, c.Pods(), func(a, b corev1.Pod) bool { return a.ResourceVersion == b.ResourceVersion })
}

// evict reports false if a budget refuses.
func (c *cluster) evict(pod string, dryRun ...string) bool {
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod}, DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun}}
	err := c.Client.CoreV1().RESTClient().Post().Namespace(c.Namespace).Resource("pods").Name(pod).SubResource("eviction").
		Body(eviction).MaxRetries(0).Do(c.T.Context()).Error()
	if apierrors.IsTooManyRequests(err) {
		return false
	} else if !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		c.Check(err)
	}
	return true
}

// evictOneByOne offers each pod once, in a random order, which decides the scheduler's.
func (c *cluster) evictOneByOne(random *rand.Rand) {
	for _, node := range c.leaving {
		c.Cordon(node)
	}
	pods := c.remaining(c.Pods()).Names()
	for _, i := range random.Perm(len(pods)) {
		c.awaitRest()
		c.evict(pods[i])
	}
}
