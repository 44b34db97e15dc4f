package soak

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

// cluster is a Scenario's nodes and workloads.
type cluster struct {
	*harness.Env
	scenario Scenario
	dice     dice
	workers  []string
	// described are the workloads that Env.Create makes, and standIns start after that.
	described []*harness.Workload
	standIns  []func()
	// flags are those that a drain or a roll of this cluster needs.
	flags []string
	// avoidable are the workloads that a roll can always keep up.
	avoidable []string
	command   *standin.Program
	// doomed is the node that COMMAND deletes for good, if any.
	doomed string
}

func build(e *harness.Env, s Scenario) *cluster {
	e.T.Helper()
	c := &cluster{Env: e, scenario: s, dice: newDice(s.Seed, 1)}
	e.T.Cleanup(c.remove)
	for i := range s.ControlPlanes {
		standin.ControlPlane(e, fmt.Sprint("cp", i), c.zone(i))
	}
	for i := range s.Workers {
		c.workers = append(c.workers, e.Node(fmt.Sprint("w", i), c.zone(i), c.nodePool))
	}
	if !s.does(Replace, Register) && c.dice.oneIn(4) {
		// A roll must leave this as it found it, although it adds the same to other nodes.
		e.PatchNode(c.anyWorker(), `{"metadata":{"annotations":{"cluster-autoscaler.kubernetes.io/scale-down-disabled":"true"}}}`)
	}
	c.web()
	for _, workload := range s.Workloads {
		c.describe(workload)
	}
	e.Create(c.described...)
	for _, start := range c.standIns {
		start()
	}
	if s.has(Tightened) {
		standin.Tighten(e)
	}
	if s.DeadNode {
		c.turnOff(c.workers[0])
	}
	e.WaitForEndpoints()
	c.startCommand()
	return c
}

func (c *cluster) zone(i int) harness.NodeOption {
	return harness.Zone(fmt.Sprint("zone-", i%c.scenario.Zones))
}

// nodePool shows the autoscaler to a roll that is not told of it.
func (c *cluster) nodePool(node *corev1.Node) {
	if c.scenario.has(Consolidated) || c.scenario.has(Autoscaled) && c.scenario.Bare {
		node.Labels[standin.NodePoolLabel] = "default"
	}
}

func (c *cluster) anyWorker() string { return pick(c.dice, c.workers...) }

// someWorkers returns n different ones.
func (c *cluster) someWorkers(n int) []string {
	workers := slices.Clone(c.workers)
	c.dice.Shuffle(len(workers), func(i, j int) { workers[i], workers[j] = workers[j], workers[i] })
	return workers[:n]
}

func (c *cluster) turnOff(node string) {
	c.T.Helper()
	standin.DeadNode(c.Env, node)
	c.flags = append(c.flags, "--skip-wait-for-delete-timeout=1")
	c.Eventually("the budgets to miss the pods of "+node, func() bool {
		budgets, err := c.Client.PolicyV1().PodDisruptionBudgets(c.Namespace).List(c.T.Context(), metav1.ListOptions{})
		c.Check(err)
		ready := c.Pods().Ready()
		return !slices.ContainsFunc(budgets.Items, func(budget policyv1.PodDisruptionBudget) bool {
			selector := labels.SelectorFromSet(budget.Spec.Selector.MatchLabels)
			return int(budget.Status.CurrentHealthy) != len(ready.Where(func(pod *corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) }))
		})
	})
}

// remove deletes what would slow down later seeds. Deleting the namespace costs far more.
func (c *cluster) remove() {
	// The test's own context has ended by now.
	ctx, now, all := context.Background(), *metav1.NewDeleteOptions(0), metav1.ListOptions{}
	apps := c.Client.AppsV1()
	now.PropagationPolicy = new(metav1.DeletePropagationBackground)
	webhooks := c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	configurations, err := webhooks.List(ctx, all)
	c.Check(err)
	for _, configuration := range configurations.Items {
		if strings.HasPrefix(configuration.Name, c.Namespace+"-") {
			c.Check(webhooks.Delete(ctx, configuration.Name, now))
		}
	}
	for _, deleteCollection := range []func(context.Context, metav1.DeleteOptions, metav1.ListOptions) error{
		c.Client.PolicyV1().PodDisruptionBudgets(c.Namespace).DeleteCollection, c.Client.BatchV1().Jobs(c.Namespace).DeleteCollection,
		apps.DaemonSets(c.Namespace).DeleteCollection, apps.StatefulSets(c.Namespace).DeleteCollection,
		apps.Deployments(c.Namespace).DeleteCollection, apps.ReplicaSets(c.Namespace).DeleteCollection,
		c.Client.CoreV1().Pods(c.Namespace).DeleteCollection,
	} {
		c.Check(deleteCollection(ctx, now, all))
	}
	c.Check(c.Client.CoreV1().Nodes().DeleteCollection(ctx, now, metav1.ListOptions{LabelSelector: c.Pool}))
}
