package roll_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func TestWhatARollPutsOnNodes(t *testing.T) {
	p := newPool(t)
	a, b, c := p.Node("a"), p.Node("b"), p.Node("c")
	p.Kubectl("annotate", "node", a, scaleDownDisabled+"=true").WantExit(0)

	roll := p.start(held, "--leave-load-balancers=1ms", "--run-id=r").WaitFor("held")
	harness.Equal(t, "on the node in progress", p.extras(a), scaleDownDisabled+" "+doNotDisrupt+" "+corev1.LabelNodeExcludeBalancers)
	harness.Equal(t, "on the waiting nodes", p.extras(b)+" "+p.extras(c), waitingTaint+" "+waitingTaint)
	p.crash(roll)

	roll = p.start(held, "--run-id=r").WaitFor("held")
	harness.Equal(t, "on the waiting nodes, after a resume", p.extras(b)+" "+p.extras(c), waitingTaint+" "+waitingTaint)
	p.release()
	roll.Wait().WantExit(0)
	harness.Equal(t, "on the node that had an annotation of its own", p.extras(a), scaleDownDisabled)
	p.wantFinished(b, c)
}

func TestInterruptedRollTakesItsTaintsBack(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	p.start(held).WaitFor("held").Interrupt().WantExit(130)
	p.wantCordoned(a)
	p.wantNoExtras(a, b)
}

func TestWaitingNodesCanBeLeftUntainted(t *testing.T) {
	p := newPool(t)
	_, b := p.Node("a"), p.Node("b")
	roll := p.start(held, "--avoid-waiting-nodes=false").WaitFor("held")
	p.wantNoExtras(b)
	p.release()
	roll.Wait().WantExit(0)
}

func TestPodsMoveToFinishedNodes(t *testing.T) {
	p := newPool(t)
	nodes := p.Nodes("n", 4)
	p.Deployment("web", 6).On(nodes[1:]...).Create()
	p.roll("").WantExit(0)
	harness.Equal(t, "evictions", len(p.Requests().To("create", "pods/eviction")), 6)
}

func TestPodsThatTheRollHasGatheredDoNotGoDownTogether(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	policy := p.Deployment("policy", 2).On(a, b).Service().StartsIn(300 * time.Millisecond)
	web := p.Deployment("web", 2).On(a, b).StartsIn(300 * time.Millisecond)
	p.Create(policy, web)
	standin.PodWebhook{Backend: policy}.Start(p.Env)
	availability := p.WatchAvailability()

	// The first node's pods can go only to the second.
	p.roll("").WantExit(0).WantNo("LastWebhookBackend")
	availability.WantAtLeast(1, policy, web)
}

func TestPodsThatAnEarlierRunHasGatheredDoNotGoDownTogether(t *testing.T) {
	p := newPool(t)
	a, b := p.Node("a"), p.Node("b")
	web := p.Deployment("web", 2).On(a, b).StartsIn(300 * time.Millisecond).Create()
	availability := p.WatchAvailability()
	p.roll("exit 1", "--run-id=r").WantExit(1)
	web.WaitReadyOn(b, 2)

	p.roll("", "--run-id=r").WantExit(0)
	availability.WantAtLeast(1, web)
}

func TestWebhookBackendsLeaveInTurn(t *testing.T) {
	p := newPool(t)
	_, b := p.Node("a"), p.Node("b")
	policy := p.Deployment("policy", 2).On(b).Service().StartsIn(300 * time.Millisecond).Create()
	standin.PodWebhook{Backend: policy}.Start(p.Env)
	availability := p.WatchAvailability()

	p.roll("", "--timeout=1m").WantExit(0).WantNo("Downtime")
	availability.WantAtLeast(1, policy)
}

func TestRefusedTaintsAndAnnotationsAreDoneWithout(t *testing.T) {
	p := newPool(t)
	a, b, c := p.Node("a"), p.Node("b"), p.Node("c")
	shell, _ := p.WithInterceptor(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		body := faultproxy.Body(r)
		if r.Method == http.MethodPatch && (strings.Contains(body, "PreferNoSchedule") || strings.Contains(body, doNotDisrupt)) {
			w.Header().Set("Audit-Id", "admission")
			http.Error(w, "denied by policy", http.StatusForbidden)
			return
		}
		server.ServeHTTP(w, r)
	})
	result := shell.Ops(p.line("", "--run-id=r")...).WantExit(0)
	harness.Equal(t, "warnings", strings.Count(result.Stderr, "going on without"), 2)
	p.wantCommands(a, b, c)
	p.wantFinished(a, b, c)
}
