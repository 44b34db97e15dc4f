package drain_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// drainInTurn starts a drain of a and then b, in which a takes until release is called.
func drainInTurn(e *harness.Env, a, b string, flags ...string) (drain *harness.Process, release func()) {
	slow := e.Pod("slow").Label("leave", "yes").On(a).StopsIn(never).Create().PodName()
	drain = e.Start(append([]string{"drain", a, b, "--force"}, flags...)...).WaitFor("waiting for its containers to stop")
	return drain, func() { e.DeletePod(slow) }
}

func TestPodsAreJudgedAsTheyAreAtTheirTurn(t *testing.T) {
	e, a, b := twoNodes(t)
	e.Create(e.Pod("promoted").Label("leave", "yes").On(b), e.Pod("demoted").On(b))
	drain, release := drainInTurn(e, a, b, "--pod-selector=leave=yes")

	e.PatchPod("promoted", `{"metadata":{"labels":{"leave":null}}}`)
	e.PatchPod("demoted", `{"metadata":{"labels":{"leave":"yes"}}}`)
	release()

	drain.Wait().WantExit(0)
	wantDrained(e, b, "promoted")
}

func TestNodeUncordonedBeforeItsTurnKeepsItsPods(t *testing.T) {
	e, a, b := twoNodes(t)
	e.Pod("stays").On(b).Create()
	drain, release := drainInTurn(e, a, b)

	e.Kubectl("uncordon", b).WantExit(0)
	release()

	drain.Wait().WantExit(1).WantStderr("lifted its cordon").WantNo("evicting pod " + e.Namespace + "/stays")
}

func TestJobTiedToTheNodeFailsTheDrain(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Job("batch", 1).NamesNode(a).Create()

	e.Ops("drain", a).WantExit(1).WantStderr("ReturnsToNode").WantNo("node/" + a + " drained")
}

func TestMarkDoesNotOutliveItsCordon(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Ops("drain", a, "--reason=first").WantExit(0)
	e.Kubectl("uncordon", a).WantExit(0)
	e.Kubectl("cordon", a).WantExit(0)

	e.Ops("drain", a, "--reason=second").WantExit(0)

	if mark := e.GetNode(a).Annotations["kubectl-ops/drain"]; !strings.Contains(mark, `"ownCordon":false`) {
		t.Errorf("the mark claims someone else's cordon: %s", mark)
	}
}

func TestServerDryRunFailsWithoutAnAnswer(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Deployment("web", 1).On(a).Create()
	shell, _ := e.WithFaults(func(request *http.Request) faultproxy.Fault {
		if strings.HasSuffix(request.URL.Path, "/eviction") {
			return faultproxy.Unavailable
		}
		return faultproxy.None
	})

	shell.Ops("drain", a, "--dry-run=server").WantExit(1).WantStderr("cannot try pod").WantNo("drained")
}
