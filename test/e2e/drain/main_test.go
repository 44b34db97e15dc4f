package drain_test

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m, sandbox.Options{})) }

// never is a delay that only Env.Hurry ends.
const never = time.Hour

// twoNodes returns a node to drain and one for its pods to go to.
func twoNodes(t *testing.T) (e *harness.Env, a, b string) {
	t.Helper()
	e = harness.New(t)
	return e, e.OldNode("a"), e.Node("b")
}

// stuck puts a pod on the node whose budget never lets it go, until the test deletes that.
func stuck(e *harness.Env, name, node string) *harness.Workload {
	e.T.Helper()
	return e.Deployment(name, 1).On(node).MinAvailable("1").Create()
}

func wantDrained(e *harness.Env, node string, staying ...string) {
	e.T.Helper()
	harness.Equal(e.T, node+" cordoned", e.Cordoned(node), true)
	harness.SameItems(e.T, "pods on "+node, e.Pods().On(node).Names(), staying)
}

// wantUnchanged checks that the shell's user asked the server to change nothing.
func wantUnchanged(shell harness.Shell) {
	shell.T.Helper()
	for _, write := range shell.Requests().Changes() {
		shell.T.Errorf("unexpected write: %s %s", write.Verb, write.URI)
	}
}

func evictionsOf(shell harness.Shell, pod string) sandbox.Requests {
	shell.T.Helper()
	return shell.Requests().To("create", "pods/eviction").Where(func(r sandbox.Request) bool { return r.Name == pod })
}

// awaitEviction waits until the server has answered an eviction of the pod with the code.
func awaitEviction(e *harness.Env, pod string, code int) {
	e.T.Helper()
	e.Eventually("an eviction answered with "+http.StatusText(code), func() bool {
		return len(evictionsOf(e.Shell, pod).Where(func(r sandbox.Request) bool { return r.Code == code })) > 0
	})
}

func awaitTerminating(e *harness.Env, pod string) {
	e.T.Helper()
	e.Eventually(pod+" to be terminating", func() bool { return e.GetPod(pod).DeletionTimestamp != nil })
}

func isNodeWrite(r *http.Request) bool {
	return faultproxy.IsWrite(r) && strings.HasPrefix(r.URL.Path, "/api/v1/nodes/")
}
