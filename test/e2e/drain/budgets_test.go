package drain_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestPodsLeaveAsTheirBudgetAllows(t *testing.T) {
	e, a, b := twoNodes(t)
	web := e.Deployment("web", 3).On(a).MaxUnavailable("1").ReplacementsUnready().Create()

	drain := e.Start("drain", a).WaitFor("waiting for", "budget "+e.Namespace+"/web")
	for left := 2; left > 0; left-- {
		var unready harness.Pods
		e.Eventually("a replacement", func() bool {
			unready = web.Pods().On(b).Where(func(pod *corev1.Pod) bool { return pod.Annotations["sandbox/ready"] == "false" })
			return len(unready) > 0
		})
		harness.Equal(t, "pods still serving", len(web.Pods().On(a).Ready()), left)
		e.SetReady(unready[0].Name, true)
	}

	drain.Wait().WantExit(0)
	wantDrained(e, a)
}

func TestBlockedPodRecreatedElsewhereIsLeftAlone(t *testing.T) {
	e, a, b := twoNodes(t)
	db := e.StatefulSet("db", 1).On(a).MinAvailable("1").Create()

	drain := e.Start("drain", a).WaitFor("waiting for", "budget")
	e.DeletePod("db-0")

	drain.Wait().WantExit(0)
	db.WaitReadyOn(b, 1)
	for _, eviction := range evictionsOf(e.Shell, "db-0") {
		if eviction.Code == http.StatusCreated {
			t.Error("an eviction of db-0 succeeded")
		}
	}
}

func TestEvictionWithAStaleUIDSparesTheSuccessor(t *testing.T) {
	t.Parallel()
	for name, code := range map[string]int{"no budget": http.StatusConflict, "empty budget": http.StatusTooManyRequests} {
		t.Run(name, func(t *testing.T) {
			e, a, b := twoNodes(t)
			db := e.StatefulSet("db", 1).On(a)
			if code == http.StatusTooManyRequests {
				db.MinAvailable("1")
			}
			e.Create(db, e.Pod("slow").StopsIn(never).On(a))
			held := e.HoldBack(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/db-0/eviction") })

			drain := held.Start("drain", a, "--force")
			held.Await()
			e.DeletePod("db-0")
			db.WaitReadyOn(b, 1)
			successor := e.GetPod("db-0").UID
			held.Open()
			awaitEviction(e, "db-0", code)
			e.Hurry("slow")

			drain.Wait().WantExit(0)
			harness.Equal(t, "db-0", e.GetPod("db-0").UID, successor)
			harness.Equal(t, "db-0 ready", harness.IsReady(e.GetPod("db-0")), true)
		})
	}
}

func TestBrokenBudgetIsExplained(t *testing.T) {
	t.Parallel()
	for name, describe := range map[string]func(*harness.Env) *harness.Workload{
		"Job":      func(e *harness.Env) *harness.Workload { return e.Job("work", 1) },
		"bare pod": func(e *harness.Env) *harness.Workload { return e.Pod("work") },
	} {
		t.Run(name, func(t *testing.T) {
			e, a, _ := twoNodes(t)
			pod := describe(e).On(a).MaxUnavailable("1").Create().PodName()

			// The Job's 429 carries Retry-After, on which client-go would try ten more times.
			e.Ops("drain", a, "--force", "--dry-run=server").WantExit(0)
			harness.Equal(t, "attempts", len(evictionsOf(e.Shell, pod)), 1)

			report := e.Start("drain", a, "--force", "-o", "json").WaitFor("waiting for", "budget").Interrupt().WantExit(130).Report()
			harness.Contains(t, "the fix", report.Finding("BudgetBroken").Fix, "minAvailable")
			harness.Contains(t, "waitingFor", report.Pod(pod).WaitingFor, e.Namespace+"/work")
		})
	}
}

func TestEvictionThatWasCutShortIsExplained(t *testing.T) {
	e, a, b := twoNodes(t)
	pod := e.Deployment("web", 2).On(a, b).MaxUnavailable("1").Create().Pods().On(a)[0].Name
	setStatus := func(status string) {
		_, err := e.Client.PolicyV1().PodDisruptionBudgets(e.Namespace).
			Patch(t.Context(), "web", types.MergePatchType, []byte(`{"status":`+status+`}`), metav1.PatchOptions{}, "status")
		e.Check(err)
	}
	// The first of an eviction's two writes.
	setStatus(fmt.Sprintf(`{"disruptionsAllowed":0,"disruptedPods":{%q:%q}}`, pod, time.Now().UTC().Format(time.RFC3339)))

	drain := e.Start("drain", a).WaitFor(pod, "an eviction that was cut short")
	setStatus(`{"disruptedPods":null}`)

	drain.Wait().WantExit(0)
	wantDrained(e, a)
}

func TestOverlappingBudgetsAreBothNamed(t *testing.T) {
	e, a, _ := twoNodes(t)
	web := e.Deployment("web", 2).On(a).Create()
	for _, name := range []string{"first", "second"} {
		e.AddBudget(name, policyv1.PodDisruptionBudgetSpec{Selector: web.Selector(), MaxUnavailable: harness.Amount("1")})
	}

	report := e.Ops("drain", a, "-o", "json").WantExit(3).Report()
	harness.Contains(t, "the message", report.Finding("OverlappingBudgets").Message, "first", "second")
	wantUnchanged(e.Shell)
}

func TestBudgetThatNeverAllowsIsNamedOnceAndStillTried(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]func(*harness.Workload) *harness.Workload{
		"maxUnavailable 0": func(w *harness.Workload) *harness.Workload { return w.MaxUnavailable("0") },
		"minAvailable all": func(w *harness.Workload) *harness.Workload { return w.MinAvailable("2") },
	} {
		t.Run(name, func(t *testing.T) {
			e, a, b := twoNodes(t)
			pod := limit(e.Deployment("web", 2).On(a, b)).Create().Pods().On(a)[0].Name

			drain := e.Start("drain", a).WaitFor("BudgetNeverAllows").WaitFor("waiting for", "budget")
			e.Eventually("a repeated eviction", func() bool { return len(evictionsOf(e.Shell, pod)) >= 2 })
			harness.Equal(t, "lines about the wait", len(drain.Output().Lines("waiting for")), 1)
			// Some operators release their pod like this once they see an eviction.
			e.DeleteBudget("web")

			drain.Wait().WantExit(0)
			wantDrained(e, a)
		})
	}
}

func TestUnreadyPodsUnderABudget(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Deployment("web", 2).On(a).NeverReady().MinAvailable("1").Create()

	drain := e.Start("drain", a, "-o", "json").WaitFor("waiting for", "budget")
	if e.AtLeast(27) {
		e.Kubectl("patch", "pdb", "web", "--type=merge", "-p", `{"spec":{"unhealthyPodEvictionPolicy":"AlwaysAllow"}}`).WantExit(0)
	} else {
		e.DeleteBudget("web")
	}

	finding := drain.Wait().WantExit(0).Report().Finding("BudgetUnhealthy")
	harness.Contains(t, "the finding", finding.Message+finding.Fix, "unhealthyPodEvictionPolicy")
	wantDrained(e, a)
}

func TestBudgetsHoldNoPendingFinishedOrTerminatingPod(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Create(e.Pod("pending").StartsIn(never).NoWait().On(a), e.Pod("finished").On(a), e.Pod("leaving").StopsIn(never).On(a))
	e.Finish("finished")
	e.Check(e.Client.CoreV1().Pods(e.Namespace).Delete(t.Context(), "leaving", metav1.DeleteOptions{}))
	for _, name := range []string{"first", "second"} {
		e.AddBudget(name, policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}, MinAvailable: harness.Amount("3")})
	}

	drain := e.Start("drain", a, "--force").WaitFor("pod/pending evicted").WaitFor("pod/finished evicted")
	e.Hurry("leaving")

	drain.Wait().WantExit(0).WantNo("Budget", "budget")
	wantDrained(e, a)
}
