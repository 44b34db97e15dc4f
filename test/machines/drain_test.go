//go:build machines

package machines

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// drain starts to drain the first machine.
func (r rig) drain(flags ...string) *harness.Process {
	return r.start(append([]string{"drain", r.a.name, "--ignore-daemonsets"}, flags...)...)
}

// script makes an app run these commands, which find their node's name in NODE.
func script(commands string) func(*corev1.PodTemplateSpec) {
	return func(pod *corev1.PodTemplateSpec) {
		node := &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}
		pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "NODE", ValueFrom: node}}
		pod.Spec.Containers[0].Command = []string{"sh", "-c", commands}
	}
}

// setProbe makes a pod's readiness probe pass or fail, and waits until the kubelet has said so.
func (r rig) setProbe(pod string, ready bool) {
	command := map[bool]string{true: "touch", false: "rm"}[ready]
	r.Kubectl("exec", pod, "--", command, "/tmp/ready").WantExit(0)
	r.await("the probe", func() bool { return slices.Contains(r.Pods().Ready().Names(), pod) == ready })
}

// A replacement that is ready for less than minReadySeconds does not release the old pod.
func probeThatFlapsInMidSurge(t *testing.T, r rig) {
	web := r.place(r.app("web", 1).Strategy(func(spec *appsv1.DeploymentSpec) { spec.MinReadySeconds = 30 }))
	r.Kubectl("wait", "deployment/web", "--for=condition=Available", "--timeout=2m").WantExit(0)
	old := web.PodName()
	availability := r.WatchAvailability()

	drain := r.drain("--zero-downtime")
	web.WaitReadyOn(r.b.name, 1)
	replacement := web.Pods().On(r.b.name)[0].Name
	for range 2 {
		r.setProbe(replacement, false)
		harness.SameItems(t, "ready pods", web.Pods().Ready().Names(), []string{old})
		r.setProbe(replacement, true)
	}
	drain.Wait().WantExit(0)

	harness.SameItems(t, "pods", web.Pods().Names(), []string{replacement})
	availability.WantAtLeast(1, web)
}

// The tests below follow docs/stuck.md.

func replacementThatCrashes(t *testing.T, r rig) {
	web := r.place(r.app("web", 1).Template(script(
		`test "$NODE" = node-1 || { echo out of luck; exit 1; }; trap 'exit 0' TERM; touch /tmp/ready; /server & wait`,
	)))
	old := web.PodName()

	drain := r.drain("--zero-downtime").WaitFor("a ready replacement", "restarted after exit code 1")
	r.Kubectl("logs", web.Pods().On(r.b.name)[0].Name).WantStdout("out of luck")
	drain.Interrupt().WantExit(130)

	r.await("the surge to be undone", func() bool { return len(web.Pods()) == 1 })
	harness.SameItems(t, "ready pods", web.Pods().Ready().Names(), []string{old})
}

func containersThatDoNotStop(t *testing.T, r rig) {
	stubborn := func(name string) *harness.Workload {
		return r.app(name, 1).Template(script("touch /tmp/ready; /server & wait; : " + name)).
			Template(func(pod *corev1.PodTemplateSpec) { pod.Spec.TerminationGracePeriodSeconds = new(int64(3600)) })
	}
	// With the other node closed, no copy starts that would take an hour to stop.
	r.Cordon(r.b.name)
	r.Create(stubborn("early"), stubborn("late"))
	const running = "grep -ls ': lat[e]' /proc/[0-9]*/cmdline | cut -d/ -f3"
	defer r.a.shell("kill -9 $(" + running + ")")

	// A grace period that comes with the first eviction is kept.
	r.drain("--pod-selector=app=early", "--grace-period=1").Wait().WantExit(0)

	// The kubelet ignores a shorter one that comes later.
	r.drain().WaitFor("waiting for its containers to stop").Interrupt()
	r.await("the kubelet to stop the container", func() bool {
		return strings.Contains(r.a.shell("journalctl -u containerd --no-pager | grep StopContainer"), "timeout 3600")
	})
	r.drain("--grace-period=1", "--timeout=30s").Wait().WantExit(4)

	r.drain("--grace-period=1", "--skip-wait-for-delete-timeout=1").Wait().WantExit(0)
	harness.Equal(t, "containers that still run", r.a.shell(running+" | wc -l"), "1")
}

func kubeletThatIsDead(t *testing.T, r rig) {
	web := r.place(r.app("web", 1))
	r.a.shell("poweroff")
	r.await("the node to be seen as down", func() bool { return !r.isReady(r.a) })

	r.drain().WaitFor("the kubelet of node " + r.a.name + ", which is not Ready").Interrupt()
	r.drain("--skip-wait-for-delete-timeout=1", "--grace-period=1").Wait().WantExit(0)
	web.WaitReadyOn(r.b.name, 1)
	harness.Equal(t, "pods that are still terminating", len(web.Pods().On(r.a.name)), 1)

	r.Kubectl("taint", "node", r.a.name, corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute").WantExit(0)
	defer r.Kubectl("taint", "node", r.a.name, corev1.TaintNodeOutOfService+"-")
	r.await("the pod's deletion", func() bool { return len(web.Pods().On(r.a.name)) == 0 })
}
