package drain_test

import (
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// untilItGetsThatFar runs a drain that must time out, until its report passes the test.
func untilItGetsThatFar(e *harness.Env, flag string, far func(harness.Report) bool, args ...string) (result *harness.Result) {
	e.T.Helper()
	e.DoubleDeadline("far enough into a drain", func(deadline string) bool {
		result = e.Ops(append([]string{"drain", "-o", "json", flag, deadline}, args...)...).WantExit(4)
		return far(result.Report())
	})
	return result
}

func waitsForBudget(report harness.Report) bool {
	return len(report.Nodes) > 0 && len(report.Nodes[0].Pods) > 0 && report.Nodes[0].Pods[0].Outcome == "Remaining" &&
		strings.HasPrefix(report.Nodes[0].Pods[0].WaitingFor, "budget")
}

func TestTimeoutCoversAllNodesAndExplainsEachPod(t *testing.T) {
	e, a, b := twoNodes(t)
	pod := stuck(e, "web", a).PodName()
	e.Pod("next").On(b).Create()

	result := untilItGetsThatFar(e, "--timeout", waitsForBudget, a, b, "--force")

	report := result.Report()
	harness.Equal(t, "outcomes", [3]string{report.Outcome, report.Node(a).Outcome, report.Node(b).Outcome}, [3]string{"TimedOut", "TimedOut", "TimedOut"})
	harness.Equal(t, "the pod whose turn never came", report.Pod("next").Outcome, "Untouched")
	harness.Equal(t, "explanations", len(result.Lines(pod, "remains", "budget "+e.Namespace+"/web")), 1)
	harness.Equal(t, "cordoned", e.Cordoned(a), true)
}

func TestNodeTimeoutMovesOnToTheNextNode(t *testing.T) {
	e, a, b := twoNodes(t)
	stuck(e, "web", a)
	e.Pod("next").On(b).Create()

	nextDrained := func(report harness.Report) bool { return report.Node(b).Outcome == "Drained" }
	result := untilItGetsThatFar(e, "--node-timeout", nextDrained, a, b, "--force").WantStderr("--node-timeout")

	harness.Equal(t, "outcome", result.Report().Node(a).Outcome, "TimedOut")
	wantDrained(e, b)
}

func TestTimeoutEndsARequestThatHangs(t *testing.T) {
	e, a, _ := twoNodes(t)
	held := e.HoldBack(func(*http.Request) bool { return true })

	held.Ops("drain", a, "--timeout=1s").WantExit(4)
}

func TestSignalEndsWithAnExplanation(t *testing.T) {
	t.Parallel()
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143} {
		t.Run(signal.String(), func(t *testing.T) {
			e, a, _ := twoNodes(t)
			pod := stuck(e, "web", a).PodName()

			result := e.Start("drain", a, "-o", "json").WaitFor("waiting for").Signal(signal).Wait().WantExit(code)

			harness.Equal(t, "outcome", result.Report().Outcome, "Interrupted")
			harness.Equal(t, "explanations", len(result.Lines(pod, "remains", "budget "+e.Namespace+"/web")), 1)
			harness.Equal(t, "cordoned", e.Cordoned(a), true)
		})
	}
}

func TestSignalLeavesAnEvictionTimeToEnd(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Deployment("web", 1).On(a).Create()
	held := e.HoldBack(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/eviction") })
	drain := held.Start("drain", a)
	held.Await()

	signalled := time.Now()
	drain.Interrupt().WantExit(130)

	// Only a lower bound, which a slow machine cannot fail.
	if waited := time.Since(signalled); waited < 500*time.Millisecond {
		t.Errorf("the eviction was cut off after %s", waited)
	}
}

func TestSecondSignalAbandonsTheUndo(t *testing.T) {
	e, a, _ := twoNodes(t)
	stuck(e, "web", a)
	var undoing atomic.Bool
	held := e.HoldBack(func(r *http.Request) bool { return undoing.Load() && isNodeWrite(r) })

	drain := held.Start("drain", a, "--uncordon-on-failure", "-o", "json").WaitFor("waiting for")
	undoing.Store(true)
	drain.Signal(os.Interrupt)
	held.Await()

	harness.Equal(t, "the report of a finished undo", drain.Interrupt().WantExit(130).Stdout, "")
}

func TestSameCommandFinishesAfterAKill(t *testing.T) {
	e, a, _ := twoNodes(t)
	stuck(e, "web", a)
	e.Start("drain", a).WaitFor("waiting for").Kill()
	e.DeleteBudget("web")

	e.Ops("drain", a).WantExit(0).WantStdout("already cordoned")
	wantDrained(e, a)
}
