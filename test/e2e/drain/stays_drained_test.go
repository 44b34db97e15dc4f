package drain_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestDrainedNodeIsCheckedAgainAtTheEnd(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T) (*harness.Env, string, *harness.Process) {
		e, a, b := twoNodes(t)
		e.Node("spare")
		e.Pod("slow").On(b).StopsIn(never).Create()
		return e, a, e.Start("drain", a, b, "--force").WaitFor("node/" + a + " drained").WaitFor("evicting pod")
	}
	t.Run("a pod has landed", func(t *testing.T) {
		e, a, drain := start(t)
		e.Pod("late").On(a).Create()
		e.Hurry("slow")
		drain.Wait().WantExit(0).WantStderr("landed on node " + a + " after it was drained")
		harness.Equal(t, "pods on the node", len(e.Pods().On(a)), 0)
	})
	t.Run("it was uncordoned", func(t *testing.T) {
		e, a, drain := start(t)
		e.Kubectl("uncordon", a).WantExit(0)
		e.Hurry("slow")
		drain.Wait().WantExit(1).WantStderr("someone lifted its cordon")
	})
}

func TestPodThatToleratesTheCordonIsSteeredAway(t *testing.T) {
	e, a, b := twoNodes(t)
	typha := e.Deployment("typha", 1).On(a).Template(func(template *corev1.PodTemplateSpec) {
		template.Spec.Tolerations = append(template.Spec.Tolerations, corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
	})
	e.Create(typha, e.Deployment("load", 1).On(b).Requests(corev1.ResourceCPU, "20"))

	e.Ops("drain", a).WantExit(0)
	typha.WaitReadyOn(b, 1)
	harness.Equal(t, "evictions", len(e.Requests().To("create", "pods/eviction")), 1)
	harness.Equal(t, "a taint of ours is left", slices.ContainsFunc(e.GetNode(a).Spec.Taints, func(taint corev1.Taint) bool {
		return strings.HasPrefix(taint.Key, "kubectl-ops/")
	}), false)
}
