package manual_test

import (
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// restoreNodes builds the cluster that the examples speak of, or puts it back. The workers
// drain cleanly; old-1 stalls, and old-2 is refused.
func restoreNodes(e *harness.Env) {
	e.T.Helper()
	shop := e.In("shop")
	nodes := []struct{ name, pool, zone string }{
		{"worker-1", "workers", "a"}, {"worker-2", "workers", "b"}, {"worker-3", "workers", "c"},
		{"old-1", "old", "a"}, {"old-2", "old", "a"},
	}
	for _, node := range nodes {
		if _, err := e.Client.CoreV1().Nodes().Get(e.T.Context(), node.name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			shop.Node(node.name, harness.Label("pool", node.pool), harness.Zone(node.zone), func(n *corev1.Node) { n.Name = node.name })
		}
		e.PatchNode(node.name, `{"metadata":{"annotations":null},"spec":{"unschedulable":null}}`)
	}
	shop.Restore(
		shop.Deployment("web", 3).On("worker-1", "worker-2", "worker-3").MaxUnavailable("1"),
		shop.Deployment("api", 1).On("worker-1"),
		shop.Deployment("checkout", 1).On("old-1").MinAvailable("1"),
		shop.Deployment("cache", 2).On("old-2").EmptyDir(),
		shop.StatefulSet("db", 1).On("old-2"),
	)
	e.Eventually("the pods to be at rest", func() bool {
		moving := slices.ContainsFunc(shop.Pods(), func(pod corev1.Pod) bool { return !harness.IsReady(&pod) })
		return !moving && len(e.In(metav1.NamespaceSystem).Pods().Ready()) == len(nodes)
	})
}

func restoreTokens(e *harness.Env) {
	e.T.Helper()
	for _, namespace := range []string{"ci", "shop", metav1.NamespaceDefault, metav1.NamespaceSystem} {
		e.Check(e.Client.CoreV1().Secrets(namespace).DeleteCollection(e.T.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	apply(e, "testdata/tokens.yaml")
	e.Ops("tokens", "wait", "deployer-token", "-n", "ci", "--timeout", "0").WantExit(0)
}

func apply(e *harness.Env, path string) {
	e.T.Helper()
	manifest, err := os.ReadFile(path)
	e.Check(err)
	e.Apply(string(manifest))
}
