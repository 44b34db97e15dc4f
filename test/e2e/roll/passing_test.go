package roll_test

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func TestRefusedNodeGoesToTheBackOfTheQueue(t *testing.T) {
	p := newPool(t)
	a, b, c := p.Node("a"), p.Node("b"), p.Node("c")
	spare := p.Node("spare")
	web := p.Deployment("web", 2).On(b, spare).MaxUnavailable("1")
	// This puts c after b.
	p.Create(web, p.Deployment("other", 4).On(c, spare))

	roll := p.Start(p.shortest(noting(held), noReboot, "--exclude", spare)...).WaitFor("held")
	p.AddBudget("renamed", policyv1.PodDisruptionBudgetSpec{Selector: web.Selector(), MaxUnavailable: harness.Amount("1")})
	p.release()
	roll.WaitFor("node/" + c + " rolled")
	p.wantCordoned()
	p.DeleteBudget("web")
	roll.Wait().WantExit(0)
	p.wantCommands(a, c, b)
}

func TestBudgetThatAnotherDrainOfTheRollHasSpentRefusesNoNode(t *testing.T) {
	p := newPool(t)
	a, b, c, spare := p.Node("a"), p.Node("b"), p.Node("c"), p.Node("spare")
	web := p.Deployment("web", 3).On(b, c, spare).MaxUnavailable("1").ReplacementsUnready()
	// This puts c after b.
	p.Create(web, p.Deployment("other", 4).On(c, spare))

	roll := p.Start(p.shortest(noting(held), noReboot, "--exclude", spare, "--max-unavailable=2")...).
		WaitFor("held").WaitFor("with 2 of 3 pods ready")
	p.release()
	roll.WaitFor("node/" + c + " cordoned")
	harness.Equal(t, "pods that the budget keeps on c", len(web.Pods().On(c).Ready()), 1)
	for range 2 {
		var unready harness.Pods
		p.Eventually("a replacement", func() bool {
			unready = web.Pods().Live().Where(func(pod *corev1.Pod) bool {
				return pod.Annotations[sandbox.ReadyAnnotation] == "false" && !harness.IsReady(pod)
			})
			return len(unready) > 0
		})
		p.SetReady(unready.Names()[0], true)
	}
	roll.Wait().WantExit(0).WantNo("BudgetUnhealthy").WantStdout("node/"+a+" rolled", "node/"+c+" rolled")
}

func TestBudgetThatIsSpentAfterTheOtherDrainsRefusesTheNode(t *testing.T) {
	p := newPool(t)
	a, b, c, spare := p.Node("a"), p.Node("b"), p.Node("c"), p.Node("spare")
	web := p.Deployment("web", 3).On(b, c, spare).MaxUnavailable("1")
	p.Create(web, p.Deployment("other", 4).On(c, spare))

	// COMMAND is held on a until the release, and on b until the second.
	script := fmt.Sprintf(`echo "held $NODE_NAME"; until [ -e released ] && [ $NODE_NAME != %s -o -e second ]; do sleep 0.05; done`, b)
	roll := p.Start(p.shortest(noting(script), noReboot, "--exclude", spare, "--max-unavailable=2")...).WaitFor("held " + b)
	crashed := web.Pods().Where(func(pod *corev1.Pod) bool { return pod.Spec.NodeName != c }).Live().Names()[0]
	p.SetReady(crashed, false)
	p.Eventually("the budget to see it", func() bool {
		return len(web.Pods().Ready()) == 2 && p.GetBudget("web").Status.CurrentHealthy == 2
	})
	p.release()
	roll.WaitFor("node/" + a + " rolled")
	p.WriteFile("second", "")
	roll.WaitFor("node " + c + " is refused for now")
	p.wantCordoned()
	p.SetReady(crashed, true)
	roll.Wait().WantExit(0)
}

func TestSlowRolloutCostsOnlyTime(t *testing.T) {
	p := pool{harness.Shared(t)}
	a, b, _ := p.Node("a"), p.Node("b"), p.Node("spare")
	web := p.Deployment("web", 1).On(b).Create()
	availability := p.WatchAvailability()

	roll := p.Start(p.naming([]string{a, b}, noting(held), noReboot, "--zero-downtime")...).WaitFor("held")
	p.Kubectl("patch", "deployment/web", "-p",
		fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{%q:"75s"}}}}}`, sandbox.StartAnnotation)).WantExit(0)
	p.Eventually("the rollout to begin", func() bool { return len(web.Pods()) == 2 })
	p.release()
	t.Parallel()
	roll.Wait().WantExit(0)
	p.wantCommands(a, b)
	availability.WantAtLeast(1, web)
}

func TestDaemonSetThatIsDeletedDuringTheSoak(t *testing.T) {
	p := newPool(t)
	p.Node("a")
	p.DaemonSet("agent").Create()
	roll := p.Start(p.shortest(noting(""), noReboot, "--soak=10s")...).WaitFor("the end of --soak")
	p.Check(p.Client.AppsV1().DaemonSets(p.Namespace).Delete(t.Context(), "agent", metav1.DeleteOptions{}))
	roll.Wait().WantExit(0)
	p.wantCordoned()
}

func TestAnswerOfAProxyIsAnOutage(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		code        int
		cutsWatches bool
	}{
		"404":                {http.StatusNotFound, false},
		"404 and no watches": {http.StatusNotFound, true},
		"403 and no watches": {http.StatusForbidden, true},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPool(t)
			a := p.Node("a")
			before, begin := context.WithCancel(t.Context())
			defer begin()
			var over atomic.Bool
			shell, proxy := p.WithInterceptor(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if before.Err() != nil && !over.Load() {
					http.Error(w, fmt.Sprint(c.code, " page not found"), c.code)
					return
				}
				ctx, cut := context.WithCancel(r.Context())
				defer cut()
				if c.cutsWatches && before.Err() == nil {
					defer context.AfterFunc(before, cut)()
				}
				server.ServeHTTP(w, r.WithContext(ctx))
			})
			proxy.UseHTTP2()
			reboot := p.then(func(ctx context.Context, e *harness.Env, node string) error {
				begin()
				defer over.Store(true)
				return standin.Reboot{QuietFor: time.Second, StaleFor: 4 * time.Second}.Do(ctx, e, node)
			})

			result := shell.Ops(p.shortest(reboot.Args(), "--expect-reboot", "-o", "json")...).WantExit(0)
			harness.Equal(t, "the outcome", result.Report().Node(a).Outcome, "Rolled")
			p.wantCordoned()
		})
	}
}
