package scheduling_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan/scheduling"
	mt "github.com/kubectl-ops/kubectl-ops/test/clustertest"
)

func cpu(quantity string) corev1.ResourceList {
	return corev1.ResourceList{"cpu": resource.MustParse(quantity)}
}

func initContainer(quantity string, policy *corev1.ContainerRestartPolicy) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.InitContainers = []corev1.Container{{RestartPolicy: policy, Resources: corev1.ResourceRequirements{Requests: cpu(quantity)}}}
	}
}

func TestRequests(t *testing.T) {
	lacksFive := placed(noRoom(1, "1 lacks cpu (needs 5, at most 4 free)"))
	check(t, []scenario{
		{"an exact fit", func(c *mt.Cluster) { c.Deployment("web", "a").Requests("cpu", "4") }, placed(fits())},
		{"pods that stay hold their room", func(c *mt.Cluster) {
			c.Node("c")
			c.Node("d", mt.Taint("gpu", corev1.TaintEffectNoSchedule))
			c.Deployment("db", "b", "c").Requests("cpu", "3500m")
			c.Deployment("web", "a").Requests("cpu", "2")
		}, placed(noRoom(3, "2 lack cpu (needs 2, at most 500m free), 1 has an untolerated taint"))},
		{"replacements compete", func(c *mt.Cluster) { c.Deployment("web", "a", "a").Requests("memory", "5Gi") },
			placed(fits(), noRoom(1, "1 lacks memory (needs 5Gi, at most 3Gi free)"))},
		{"each node lacks another resource", func(c *mt.Cluster) {
			c.Node("b", mt.Has("cpu", "1"))
			c.Node("c", mt.Has("memory", "1Gi"))
			c.Deployment("web", "a").Requests("cpu", "2").Requests("memory", "2Gi")
		}, placed(noRoom(2, "1 lacks cpu (needs 2, at most 1 free), 1 lacks memory (needs 2Gi, at most 1Gi free)"))},
		{"large pods go first", func(c *mt.Cluster) {
			c.Node("c", mt.Has("cpu", "3"))
			c.Deployment("small", "a", "a").Requests("cpu", "1")
			c.Deployment("wide", "a").Requests("cpu", "4")
		}, placed(fits(), fits(), fits())},
		{"an init container counts alone", func(c *mt.Cluster) { c.Deployment("web", "a").Requests("cpu", "3").Edit(initContainer("5", nil)) }, lacksFive},
		{"a sidecar adds", func(c *mt.Cluster) {
			c.Deployment("web", "a").Requests("cpu", "3").Edit(initContainer("2", new(corev1.ContainerRestartPolicyAlways)))
		}, lacksFive},
		{"overhead adds", func(c *mt.Cluster) {
			c.Deployment("web", "a").Requests("cpu", "4").Edit(func(pod *corev1.Pod) { pod.Spec.Overhead = cpu("1") })
		}, lacksFive},
		{"an extended resource", func(c *mt.Cluster) {
			c.Node("b", mt.Has("example.com/gpu", "1"))
			c.Deployment("web", "a", "a").Requests("example.com/gpu", "1")
		}, placed(fits(), noRoom(1, "1 lacks example.com/gpu (needs 1, at most 0 free)"))},
		{"a resource that no node has", func(c *mt.Cluster) { c.Deployment("web", "a").Requests("example.com/gpu", "1") },
			placed(placement{Outcome: scheduling.Unpredictable, Why: "it uses resource claims (dynamic resource allocation), which the estimate does not model"})},
		{"a request of zero fits an overcommitted node", func(c *mt.Cluster) {
			c.Deployment("db", "b").Requests("cpu", "9")
			c.Deployment("web", "a").Requests("cpu", "0")
		}, placed(fits())},
		{"pod count", func(c *mt.Cluster) {
			c.Node("b", mt.Has("pods", "2"))
			c.Deployment("web", "a", "a", "b")
		}, placed(fits(), noRoom(1, "1 has no pod slot free"))},
		{"finished and terminating pods hold nothing", func(c *mt.Cluster) {
			old := c.Deployment("old", "b", "b").Requests("cpu", "2")
			old.Pods[0].Status.Phase, old.Pods[1].DeletionTimestamp = corev1.PodSucceeded, new(metav1.Now())
			c.Deployment("web", "a").Requests("cpu", "4")
		}, placed(fits())},
		{"a pod that nothing replaces needs no room", func(c *mt.Cluster) { c.Workload(cluster.KindPod, "bare", "a").Requests("cpu", "9") }, placed(fits())},
	})
}

func TestPendingPods(t *testing.T) {
	behind := func(edit func(*corev1.Pod)) func(*mt.Cluster) {
		return func(c *mt.Cluster) {
			c.Deployment("early", "").Requests("cpu", "3").Edit(edit)
			c.Deployment("web", "a").Requests("cpu", "2")
		}
	}
	check(t, []scenario{
		{"go first", behind(func(*corev1.Pod) {}), placed(noRoom(1, "1 lacks cpu (needs 2, at most 1 free)"))},
		{"unless they fit nowhere", behind(initContainer("9", nil)), placed(fits())},
		{"or are gated", behind(func(pod *corev1.Pod) { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}} }), placed(fits())},
	})
}

func TestPreemption(t *testing.T) {
	over := func(priority int32, edit func(*corev1.Pod)) func(*mt.Cluster) {
		return func(c *mt.Cluster) {
			c.Deployment("batch", "b").Requests("cpu", "3").Priority(priority)
			c.Deployment("web", "a").Requests("cpu", "2").Priority(10).Edit(edit)
		}
	}
	unchanged := func(*corev1.Pod) {}
	full := placed(noRoom(1, "1 lacks cpu (needs 2, at most 1 free)"))
	check(t, []scenario{
		{"of a lower priority", over(0, unchanged), placed(placement{Outcome: scheduling.Preempts, Why: "Deployment shop/batch on node b"})},
		{"of a placeholder costs nothing", over(-1, unchanged), placed(fits())},
		{"not of an equal", over(10, unchanged), full},
		{"not by a pod that never preempts", over(0, func(pod *corev1.Pod) { pod.Spec.PreemptionPolicy = new(corev1.PreemptNever) }), full},
		{"not on the only node with the pods that it must be near", func(c *mt.Cluster) {
			c.Deployment("batch", "b", "b").Requests("cpu", "1500m")
			c.Deployment("web", "a").Requests("cpu", "2").Priority(10).Near(mt.Term("batch", host))
		}, full},
		{"leaves the rest of the victim's room to others", func(c *mt.Cluster) {
			c.Deployment("placeholder", "b").Requests("cpu", "4").Priority(-2)
			c.Deployment("web", "a").Requests("cpu", "2")
			c.Deployment("worker", "a").Requests("cpu", "2").Edit(func(pod *corev1.Pod) { pod.Spec.PreemptionPolicy = new(corev1.PreemptNever) })
		}, placed(fits(), fits())},
	})
}

func TestBudgetsPaceTheMoves(t *testing.T) {
	short := noRoom(1, "1 lacks cpu (needs 3, at most 1 free)")
	stuck := func(then placement, awaited placement) placement {
		then.Stuck, then.Awaited = true, awaited.Why
		return then
	}
	check(t, []scenario{
		{"the last pod needs no replacement", func(c *mt.Cluster) { c.Deployment("web", "a", "a").Requests("cpu", "3").MaxUnavailable("1") }, placed(fits(), short)},
		{"the others do", func(c *mt.Cluster) { c.Deployment("web", "a", "a", "a").Requests("cpu", "3").MaxUnavailable("1") },
			placed(fits(), short, stuck(short, short))},
		{"a pod that awaits its turn holds its siblings to the node", func(c *mt.Cluster) {
			c.Deployment("web", "a", "a").Near(mt.Term("web", host)).MaxUnavailable("1")
		}, placed(fits(), stuck(fits(), noRoom(1, "1 does not satisfy its pod affinity")))},
		{"and keeps the skew down", func(c *mt.Cluster) {
			c.Node("c")
			c.Deployment("web", "a", "a", "b", "c").Spread(host).MaxUnavailable("1")
		}, placed(fits(), noRoom(2, "2 would break its topology spread"))},
		{"nothing replaces a bare pod", func(c *mt.Cluster) { c.Workload(cluster.KindPod, "bare", "a", "a").MinAvailable("1") }, placed(fits(), stuck(fits(), fits()))},
	})
}
