package plan

import (
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func TestAJobThatWillRunAgainLosesNoWork(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.Node("b")
	jobs := []*harness.Workload{e.Job("retries", 1).On(a)}
	if e.AtLeast(26) {
		jobs = append(jobs, e.Job("tolerant", 1).On(a).Retries(0).IgnoreDisruptions())
	}
	e.Create(jobs...)

	e.Ops("drain", a, "--fail-on=risk").WantExit(0)
	for _, job := range jobs {
		job.WaitReadyOn(b, 1)
	}
}

func TestARollAwaitsAPodWithNoRoomAfterTheUncordon(t *testing.T) {
	e := harness.New(t)
	nodes := e.Nodes("n", 3)
	web := e.Deployment("web", 3).On(nodes...).AwayFrom("web", host).Create()

	wantFinding(t, planned(e.Shell, 3, nodes[0], "--zero-downtime"), "Stall", "NoRoom", "anti-affinity")
	e.Ops(e.RollArgs(nodes[0], "--zero-downtime", "--fail-on=stall", "--", "true")...).WantExit(0)
	harness.Equal(t, "ready pods", len(web.Pods().Ready()), 3)
}

// A surge takes the hash label from its pod, which the spread then no longer counts.
func TestPlanAndDrainAgreeOnSpreadByTemplateHash(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.Node("b")
	web := e.Deployment("web", 2).On(a, b).SpreadOver(host).MaxUnavailable("0").Template(func(template *corev1.PodTemplateSpec) {
		template.Spec.TopologySpreadConstraints[0].MatchLabelKeys = []string{appsv1.DefaultDeploymentUniqueLabelKey}
	}).Create()
	if !e.AtLeast(27) {
		// Older servers drop matchLabelKeys.
		e.Ops("drain", a, "--zero-downtime", "--fail-on=risk").WantExit(0)
		return
	}

	wantFinding(t, planned(e.Shell, 3, a, "--zero-downtime"), "Stall", "BudgetNeverAllows", "topology spread")
	drain := e.Start("drain", a, "--zero-downtime").WaitFor("topology spread constraints")
	e.Node("c")
	drain.Wait().WantExit(0)
	harness.Equal(t, "ready pods", len(web.Pods().Ready()), 2)
}

func TestAReplacementIsMadeFromTheTemplate(t *testing.T) {
	e := harness.New(t)
	a, _ := e.OldNode("a"), e.Node("b", harness.Capacity("cpu", "1"))
	web := e.Deployment("web", 1).On(a).Requests("cpu", "2").Create()
	// Older servers cannot resize a pod.
	if e.AtLeast(33) {
		e.PatchPod(web.PodName(), `{"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":"100m"},"limits":{"cpu":"100m"}}}]}}`, "resize")
	}

	wantFinding(t, planned(e.Shell, 0, a), "Risk", "NoRoom", "needs 2, at most 1 free")
	e.Ops("drain", a).WantExit(0)
	e.Eventually("the scheduler to agree", func() bool { return len(web.Pods().Where(harness.IsUnschedulable)) == 1 })
}

func TestAPodThatToleratesEveryTaintMayFailTheDrain(t *testing.T) {
	e := harness.New(t)
	a, b := e.Node("a"), e.Node("b")
	e.Create(e.Deployment("any", 2).On(a, b).Tolerate(""), e.Deployment("typha", 2).On(b).Template(func(template *corev1.PodTemplateSpec) {
		template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
	}))

	wantFinding(t, planned(e.Shell, 0, a), "Risk", "ReturnsToNode", "/any", "the drain may fail")
	e.Ops("plan", b).WantExit(0).WantStdout("/typha tolerates the cordon, so its pods may come back; the drain steers them away")
}

func TestProtectionForADurationRunsOut(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.Node("b")
	web := e.Deployment("web", 2).On(a, b).Annotate("karpenter.sh/do-not-disrupt", "30m").Create()
	pod := web.Pods().On(a)[0]
	until := pod.Status.StartTime.Add(30 * time.Minute).UTC().Format(time.RFC3339)
	finding := wantFinding(t, planned(e.Shell, 0, a), "Risk", "DoNotDisrupt", "until "+until)

	drain := e.Start(append([]string{"drain", a}, finding.Fixes[0].Flags...)...).WaitFor("waiting for its work to finish", "30m")
	soon := (time.Since(pod.Status.StartTime.Time) + 2*time.Second).Round(time.Second)
	e.Kubectl("annotate", "pod", pod.Name, "--overwrite", "karpenter.sh/do-not-disrupt="+soon.String()).WantExit(0)
	drain.Wait().WantExit(0)
	if evicted := e.Requests().To("create", "pods/eviction")[0].Received; evicted.Before(pod.Status.StartTime.Add(soon)) {
		t.Errorf("evicted at %s, within %s of its start at %s", evicted, soon, pod.Status.StartTime)
	}
}

func TestAnEvictionWebhookIsNamedBesideThePod(t *testing.T) {
	e := harness.New(t)
	a, b := e.Node("a"), e.Node("b")
	web := e.Deployment("web", 2).On(a, b).Create()
	e.EvictionWebhook(func(*admissionv1.AdmissionRequest) *metav1.Status { return nil })

	result := e.Ops("plan", a).WantExit(0)
	harness.Equal(t, "rows that name it", len(result.Lines(web.Pods().On(a)[0].Name, harness.WebhookName)), 1)
}

func TestAGracePeriodPastTheDeadlineGetsAWarning(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.Node("b")
	e.Deployment("web", 2).On(a, b).Template(func(template *corev1.PodTemplateSpec) { template.Spec.TerminationGracePeriodSeconds = new(int64(3600)) }).Create()

	e.Ops("plan", a).WantExit(0).WantNo("grace period")
	e.Ops("plan", a, "--node-timeout=10m").WantExit(0).WantStderr("Warning: the grace period", "longer than the deadline (10m0s)")
	harness.Equal(t, "warnings", len(e.Ops("drain", a, "--timeout=10m").WantExit(0).Lines("grace period")), 1)
}

func TestNewReadsAreOptional(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.Node("b")
	standin.WorkerSet{Name: "workers", Nodes: []string{a, b}}.Start(e)
	reader := e.WithRights(harness.Rule("get,list", "nodes"), harness.Rule("list", "pods"), harness.Rule("list", "namespaces"), harness.Rule("list", "poddisruptionbudgets.policy"))

	warnings := reader.Ops("plan", a, "--fail-on=risk").WantExit(0).Lines("Warning")
	if len(warnings) != 1 || !strings.Contains(warnings[0], "validatingwebhookconfigurations") || !strings.Contains(warnings[0], "workersets.standin.example.com/scale") {
		t.Errorf("got the warnings %q, want one that names the webhooks and the scale", warnings)
	}
}
