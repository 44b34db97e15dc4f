package drain_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func denyEvictions(e *harness.Env, message string) {
	e.T.Helper()
	e.EvictionWebhook(func(*admissionv1.AdmissionRequest) *metav1.Status { return &metav1.Status{Message: message} })
}

func TestWebhookDenialIsShownOnceAndRetried(t *testing.T) {
	t.Parallel()
	// The server turns a denial without a code into a 400.
	for _, code := range []int32{0, http.StatusForbidden, http.StatusTooManyRequests, http.StatusInternalServerError} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			e, a, _ := twoNodes(t)
			e.Pod("vm").On(a).Create()
			var denials atomic.Int32
			var allowed atomic.Bool
			e.EvictionWebhook(func(*admissionv1.AdmissionRequest) *metav1.Status {
				if allowed.Load() {
					return nil
				}
				denials.Add(1)
				return &metav1.Status{Code: code, Message: "a backup is running"}
			})

			drain := e.Start("drain", a, "--force").WaitFor(harness.WebhookName, "a backup is running")
			shownAfter := denials.Load()
			e.Eventually("another attempt", func() bool { return denials.Load() > shownAfter })
			allowed.Store(true)

			result := drain.Wait().WantExit(0)
			harness.Equal(t, "lines with the denial", len(result.Lines("a backup is running")), 1)
			wantDrained(e, a)
		})
	}
}

func TestWebhookMayMoveThePodItself(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Pod("vm").On(a).Create()
	denyEvictions(e, "migration has begun")

	drain := e.Start("drain", a, "--force").WaitFor("migration has begun")
	e.DeletePod("vm")

	drain.Wait().WantExit(0).WantStdout("node/" + a + " drained")
}

func TestClusterTextCannotForgeALine(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Pod("vm").On(a).Create()
	denyEvictions(e, "busy\x1b[2K\r\nnode/"+a+" drained")

	e.Start("drain", a, "--force").WaitFor("busy").Interrupt().WantExit(130).WantNo("\x1b", "\r", "\nnode/"+a+" drained")
}

func TestServerDryRunTriesEachPodOnce(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Create(e.Deployment("web", 3).On(a).MaxUnavailable("1"), e.Deployment("solo", 1).On(a).MinAvailable("1"))
	pods := e.Pods().Names()
	var seenAsDry atomic.Int32
	e.EvictionWebhook(func(request *admissionv1.AdmissionRequest) *metav1.Status {
		if *request.DryRun {
			seenAsDry.Add(1)
		}
		return nil
	})

	e.Ops("drain", a, "--dry-run=server").WantExit(0).
		WantStdout("node/" + a + " cordoned (server dry run)").WantStderr("BudgetNeverAllows")

	for _, pod := range pods {
		harness.Equal(t, "evictions of "+pod, len(evictionsOf(e.Shell, pod)), 1)
	}
	harness.Equal(t, "dry runs that the webhook saw", int(seenAsDry.Load()), len(pods))
	harness.Equal(t, "disruptions allowed", e.GetBudget("web").Status.DisruptionsAllowed, 1)
	harness.SameItems(t, "ready pods", e.Pods().Ready().Names(), pods)
	harness.Equal(t, "cordoned", e.Cordoned(a), false)
}

func TestServerDryRunReportsADenial(t *testing.T) {
	e, a, _ := twoNodes(t)
	e.Pod("vm").On(a).Create()
	denyEvictions(e, "not today")

	report := e.Ops("drain", a, "--force", "--dry-run=server", "--fail-on=stall", "-o", "json").WantExit(3).Report()
	harness.Contains(t, "the message", report.Finding("EvictionDenied").Message, harness.WebhookName, "not today")
}
