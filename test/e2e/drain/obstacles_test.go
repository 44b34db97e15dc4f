package drain_test

import (
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestTerminatingNamespaceIsWaitedOut(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Pod("doomed").StopsIn(never).On(a).Create()
	// A few seconds into the namespace's end, its controller deletes the pod, and nothing is left to evict.
	eviction := e.HoldBack(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/eviction") })
	drain := eviction.Start("drain", a, "--force")
	eviction.Await()
	core := e.Client.CoreV1()
	e.Check(core.Namespaces().Delete(t.Context(), e.Namespace, metav1.DeleteOptions{}))
	e.Eventually("the namespace to close", func() bool {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		_, err := core.ConfigMaps(e.Namespace).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	})

	eviction.Open()
	awaitEviction(e, "doomed", http.StatusForbidden)
	e.Hurry("doomed")

	drain.Wait().WantExit(0)
	wantDrained(e, a)
}

func TestPodThatKeepsComingBackFailsTheDrain(t *testing.T) {
	t.Parallel()
	for name, tie := range map[string]func(w *harness.Workload, node string) *harness.Workload{
		"tolerates the cordon": func(w *harness.Workload, _ string) *harness.Workload {
			return w.Tolerate(corev1.TaintNodeUnschedulable)
		},
		"names the node": func(w *harness.Workload, node string) *harness.Workload {
			return w.NamesNode(node)
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			a := e.Node("a")
			// Each pod stays until its successor is on the node, however slow the controllers are.
			sticky := tie(e.Deployment("sticky", 1).StopsIn(never), a).Create()
			drainWhileItReturns := func(flags ...string) *harness.Result {
				drain := e.Start(append([]string{"drain", a, "-o", "json"}, flags...)...)
				e.Eventually("the drain to end", func() bool {
					if pods := sticky.Pods().On(a); len(pods.Live()) > 0 {
						for _, pod := range pods.Where(func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }) {
							e.DeletePod(pod.Name)
						}
					}
					return !drain.Running()
				})
				return drain.Wait()
			}

			result := drainWhileItReturns().WantExit(1).WantStderr("sticky", "ReturnsToNode")
			harness.Equal(t, "outcome", result.Report().Outcome, "Failed")
			if evictions := len(e.Requests().To("create", "pods/eviction")); evictions < 2 || evictions > 10 {
				t.Errorf("%d evictions, want a few", evictions)
			}

			report := drainWhileItReturns("--accept", "ReturnsToNode="+e.Namespace+"/sticky").WantExit(0).Report()
			harness.Equal(t, "accepted", report.Finding("ReturnsToNode").Accepted, true)
		})
	}
}

func TestTolerantPodThatLandsElsewhereIsDone(t *testing.T) {
	e, a, b := twoNodes(t)
	web := e.Deployment("web", 1).Tolerate(corev1.TaintNodeUnschedulable).On(a).Create()

	e.Ops("drain", a).WantExit(0)
	web.WaitReadyOn(b, 1)
	wantDrained(e, a)
}

func TestPodThatLandsAfterTheCordonIsEvictedToo(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Pod("slow").StopsIn(never).On(a).Create()

	drain := e.Start("drain", a, "--force")
	awaitTerminating(e, "slow")
	e.Pod("late").NoWait().On(a).Create()
	e.Hurry("slow")

	drain.Wait().WantExit(0).WantStdout("pod/late evicted")
	wantDrained(e, a)
}

func TestBlockerThatLandsMidwayFailsTheDrain(t *testing.T) {
	e, a, _ := twoNodes(t)
	stuck(e, "web", a)

	drain := e.Start("drain", a).WaitFor("waiting for")
	e.Pod("late").On(a).Create()

	drain.Wait().WantExit(1).WantStderr(e.Namespace + "/late")
	harness.Equal(t, "evictions of the late pod", len(evictionsOf(e.Shell, "late")), 0)
}

func TestBlockerThatLandsBeforeTheCordonChangesNothing(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Deployment("web", 1).On(a).Create()
	held := e.HoldBack(isNodeWrite)

	drain := held.Start("drain", a)
	held.Await()
	e.Pod("late").On(a).Create()
	held.Open()

	drain.Wait().WantExit(3).WantStderr("Unmanaged")
	harness.Equal(t, "cordoned", e.Cordoned(a), false)
	harness.Equal(t, "ready pods", len(e.Pods().On(a).Ready()), 2)
}

func TestRefusalAfterTheCordonKeepsAnEarlierMark(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Ops("drain", a, "--reason=first").WantExit(0)
	earlier := e.GetNode(a).Annotations["kubectl-ops/drain"]
	held := e.HoldBack(isNodeWrite)

	drain := held.Start("drain", a, "--reason=second")
	held.Await()
	e.Pod("late").On(a).Create()
	held.Open()

	drain.Wait().WantExit(3).WantStderr("Unmanaged")
	harness.Equal(t, "cordoned", e.Cordoned(a), true)
	harness.Equal(t, "mark", e.GetNode(a).Annotations["kubectl-ops/drain"], earlier)
}

func TestFinalizerIsNamedAndNeverStripped(t *testing.T) {
	e, a, _ := twoNodes(t)
	const finalizer = "example.com/backup"
	e.Pod("held").Finalizer(finalizer).On(a).Create()

	report := e.Start("drain", a, "--force", "-o", "json").WaitFor("waiting for", finalizer).Interrupt().WantExit(130).Report()
	harness.Contains(t, "waitingFor", report.Pod("held").WaitingFor, finalizer)
	harness.SameItems(t, "finalizers", e.GetPod("held").Finalizers, []string{finalizer})

	drain := e.Start("drain", a, "--force").WaitFor("waiting for", finalizer)
	e.PatchPod("held", `{"metadata":{"finalizers":null}}`)
	drain.Wait().WantExit(0)
	wantDrained(e, a)
}

func TestDeadKubeletIsNamedAndNeverForced(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Pod("stranded").On(a).Create()
	e.KillKubelet(a)

	drain := e.Start("drain", a, "--force", "-o", "json").WaitFor("waiting for", "kubelet", a)
	harness.Equal(t, "grace period", *e.GetPod("stranded").DeletionGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	e.ReviveKubelet(a)

	harness.Equal(t, "severity", drain.Wait().WantExit(0).Report().Finding("NodeNotReady").Severity, "Stall")
	harness.Equal(t, "deletes", len(e.Requests().To("delete", "pods")), 0)
}

func TestNodeDeletedMidwayIsGone(t *testing.T) {
	e, a, _ := twoNodes(t)
	stuck(e, "web", a)

	drain := e.Start("drain", a, "-o", "json").WaitFor("waiting for")
	e.DeleteNode(a)

	harness.Equal(t, "outcome", drain.Wait().WantExit(0).Report().Node(a).Outcome, "Gone")
}

func TestCordonLiftedMidwayIsNoSuccess(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Pod("slow").StopsIn(never).On(a).Create()

	drain := e.Start("drain", a, "--force")
	awaitTerminating(e, "slow")
	e.PatchNode(a, `{"spec":{"unschedulable":null}}`)
	e.Hurry("slow")

	drain.Wait().WantExit(1).WantStderr("cordon")
}
