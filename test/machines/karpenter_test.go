//go:build machines

package machines

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

// TestKarpenter runs the real Karpenter over simulated nodes. It is here for the network namespace,
// since Karpenter listens on every interface.
func TestKarpenter(t *testing.T) {
	t.Run("KarpenterAddsANodeForASurge", func(t *testing.T) {
		e := startKarpenter(t)
		web := anywhere(e.Deployment("web", 1)).Create()
		old := web.Pods()[0].Spec.NodeName
		availability := e.WatchAvailability()

		e.Ops("drain", old, "--zero-downtime").WantExit(0)

		harness.Equal(t, "pods on the old node", len(web.Pods().On(old)), 0)
		availability.WantAtLeast(1, web)
	})

	t.Run("KarpenterConsolidatesDuringADrain", func(t *testing.T) {
		e := startKarpenter(t)
		web := anywhere(e.Deployment("web", 1)).StartsIn(time.Minute).Create()
		old := web.Pods()[0].Spec.NodeName
		availability := e.WatchAvailability()

		// Both nodes are nearly empty while the replacement starts, and one would do.
		drain := e.Start("drain", old, "--zero-downtime").WaitFor("surging")
		e.Kubectl("patch", "nodepool", "default", "--type=merge", "-p", `{"spec":{"disruption":{"consolidateAfter":"0s"}}}`).WantExit(0)
		drain.Wait().WantExit(0)

		e.Eventually("Karpenter to remove the drained node", func() bool { return e.Kubectl("get", "node", old).Code != 0 })
		availability.WantAtLeast(1, web)
	})

	t.Run("KarpenterReplacesTheNodesOfARoll", func(t *testing.T) {
		e := startKarpenter(t)
		web := anywhere(e.Deployment("web", 2)).MaxUnavailable("1").Template(func(pod *corev1.PodTemplateSpec) {
			// No two pods share a node.
			pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
		}).Create()
		old := web.Pods()
		availability := e.WatchAvailability()

		e.Ops("roll", "--all", "--", "sh", "-c", `kubectl delete node "$NODE_NAME"`).WantExit(0).WantStderr("2 of 2 nodes")

		for _, pod := range old {
			e.Kubectl("get", "node", pod.Spec.NodeName).WantExit(1)
		}
		harness.Equal(t, "ready pods", len(web.Pods().Ready()), 2)
		availability.WantAtLeast(1, web)
	})
}

func anywhere(app *harness.Workload) *harness.Workload {
	return app.Requests("cpu", "100m").Template(func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeSelector = nil })
}

func startKarpenter(t *testing.T) *harness.Env {
	e := harness.Private(t, sandbox.Options{})
	folder := os.Getenv(karpenterVariable)
	e.Kubectl("create", "-f", filepath.Join(folder, "crds")).WantExit(0)
	e.Kubectl("wait", "crd", "--all", "--for=condition=Established").WantExit(0)
	manifest, err := os.ReadFile("karpenter.yaml")
	e.Check(err)
	e.Apply(string(manifest))
	e.Launch(e.Command(filepath.Join(folder, "bin", "kwok"), "--disable-leader-election"))
	return e
}
