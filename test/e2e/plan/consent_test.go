package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

func roll(e *harness.Env, node string, flags ...string) *harness.Result {
	e.T.Helper()
	return e.Ops(slices.Concat(e.RollArgs(node), flags, []string{"--", "true"})...)
}

// One retry is enough for either pod, but not for both.
func TestAJobThatWouldFailIsLeftToFinish(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.Node("b")
	e.Node("c")
	job := e.Job("export", 2).On(a, b).Retries(1).Create()
	pods := job.Pods().Names()

	harness.Equal(t, "one node alone loses work", planned(e.Shell, 0, a).Has("WorkLost"), false)
	report := planned(e.Shell, 0, a, b)
	wantFinding(t, report, "Risk", "WorkLost", "backoffLimit", "waits for it")
	harness.Equal(t, "action", report.Pod(pods[0]).Action, "Wait")

	drain := e.Start("drain", a, b).WaitFor("waiting for its work to finish")
	for _, pod := range pods {
		e.Finish(pod)
	}
	drain.Wait().WantExit(0)
	harness.Equal(t, "phase", e.GetPod(job.Pods().On(a)[0].Name).Status.Phase, corev1.PodSucceeded)
}

func TestConsentEvictsAJobThatWillFail(t *testing.T) {
	t.Parallel()
	for _, consent := range []string{"--force", "--accept=WorkLost", "--delete-after=1h"} {
		t.Run(consent, func(t *testing.T) {
			e := harness.New(t)
			a := e.OldNode("a")
			pod := e.Job("export", 1).On(a).Retries(0).Create().PodName()
			e.Ops("drain", a, consent).WantExit(0).WantStdout("pod/" + pod + " evicted")
		})
	}
}

func TestOtherWorkThatRunsOnceNeedsConsent(t *testing.T) {
	e := harness.New(t)
	a, _ := e.OldNode("a"), e.Node("b")
	task := standin.Task{Name: "build", Node: a}.Start(e)

	wantFinding(t, roll(e, a, "-o", "json").WantExit(3).Report(), "Blocker", "WorkLost", "Task")
	harness.Equal(t, "cordoned", e.Cordoned(a), false)
	roll(e, a, "--accept", "WorkLost="+e.Namespace+"/build").WantExit(0)
	harness.Equal(t, "pods", len(task.Pods()), 0)
}

func TestSafeToEvictOnCompletion(t *testing.T) {
	e := harness.New(t)
	a, _ := e.OldNode("a"), e.Node("b")
	pod := e.Job("export", 1).On(a).Annotate("cluster-autoscaler.kubernetes.io/safe-to-evict", "on-completion").Create().PodName()

	wantFinding(t, planned(e.Shell, 0, a), "Risk", "DoNotDisrupt", "on-completion")
	drain := e.Start("drain", a, "--wait-for-do-not-disrupt").WaitFor("waiting for its work to finish")
	e.Finish(pod)
	drain.Wait().WantExit(0).WantNo("evicting")
}

func TestAReplacementThatAdmissionRefuses(t *testing.T) {
	e := harness.New(t)
	a, _ := e.OldNode("a"), e.Node("b")
	web := e.Deployment("web", 1).On(a).Create()
	e.Kubectl("label", "namespace", e.Namespace, "pod-security.kubernetes.io/enforce=restricted").WantExit(0)
	e.Eventually("the policy to apply", func() bool { return e.Ops("plan", a).Code == 3 })

	finding := wantFinding(t, planned(e.Shell, 3, a), "Blocker", "ReplacementRefused", "Deployment", "PodSecurity")
	e.Ops("drain", a).WantExit(3).WantNo("Warning")
	harness.Equal(t, "cordoned", e.Cordoned(a), false)

	reader := e.WithRights(harness.Rule("get,list", "nodes"), harness.Rule("list", "pods"))
	reader.Ops("plan", a, "--accept", "NotChecked").WantExit(0).WantNo("ReplacementRefused")
	harness.Equal(t, "trials without the right", len(reader.Requests().To("create", "pods")), 0)
	reader.Grant(e.Namespace, harness.Rule("create", "pods"), harness.Rule("get,list", "replicasets.apps"))
	reader.Ops("plan", a, "--accept", "NotChecked").WantExit(3).WantStdout("ReplacementRefused")

	roll(e, a, finding.Fixes[1].Flags...).WantExit(0)
	harness.Equal(t, "pods", len(web.Pods()), 0)
}

func TestAFullQuotaANameInUseAndAClaimTemplateAreNoRefusal(t *testing.T) {
	e := harness.New(t)
	a, _ := e.OldNode("a"), e.Node("b")
	e.CSIClaim("data-db-0", standin.Driver, corev1.ReadWriteMany)
	db := e.StatefulSet("db", 1).On(a).Template(func(template *corev1.PodTemplateSpec) {
		template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	})
	db.Object.(*appsv1.StatefulSet).Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{
		ObjectMeta: metav1.ObjectMeta{Name: "data"},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Gi")}},
		},
	}}
	e.Create(db, e.Deployment("web", 1).On(a))
	e.Ops("plan", a).WantExit(0)
	harness.Equal(t, "trials", len(e.Requests().To("create", "pods")), 2)

	e.Kubectl("create", "quota", "full", "--hard=pods=2").WantExit(0)
	e.Eventually("the quota to be full", func() bool {
		return strings.Contains(e.Kubectl("run", "probe", "--image=probe", "--dry-run=server").Stderr, "exceeded quota")
	})
	e.Ops("plan", a).WantExit(0)
}

func TestALocalVolumeBlocksTheReplacementOfItsNode(t *testing.T) {
	e := harness.New(t)
	a, _ := e.Node("a"), e.Node("b")
	e.ClaimTiedTo("data", host, a)
	e.StatefulSet("db", 1).On(a).Claim("data").Create()

	refused := roll(e, a, "--expect-replacement", "--fail-on=blocker", "-o", "json").WantExit(3).Report()
	wantFinding(t, refused, "Blocker", "PinnedToNode", "data may go with the machine")
	roll(e, a, "--expect-replacement", "--accept=PinnedToNode", "--dry-run").WantExit(0)
}

func TestAPlainDrainSaysWhenPodsHaveNowhereToGo(t *testing.T) {
	e := harness.New(t)
	a, _ := e.Node("a"), e.Node("control-plane", harness.Taint("node-role.kubernetes.io/control-plane"))
	e.Deployment("web", 2).On(a, a).Create()

	wantFinding(t, e.Ops("drain", a, "-o", "json").WantExit(0).Report(), "Risk", "NoRoom", "untolerated taint")
}

func TestKarpenterShowsItselfOnItsNodes(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a", harness.Label("karpenter.sh/nodepool", "default"))
	e.Deployment("web", 1).On(a).Create()

	harness.Equal(t, "findings", len(planned(e.Shell, 0, a, "--zero-downtime").Findings), 0)
	wantFinding(t, planned(e.Shell, 3, a, "--zero-downtime", "--expect-scale-up=false"), "Blocker", "Downtime")
}

// The ConfigMap is the whole cluster's, so the test has one of its own.
func TestTheClusterAutoscalerShowsItselfByAFreshStatus(t *testing.T) {
	t.Parallel()
	e := harness.Private(t, sandbox.Options{})
	a := e.Node("a")
	e.Deployment("web", 1).On(a).Create()
	e.Kubectl("create", "configmap", "-n", "kube-system", "cluster-autoscaler-status").WantExit(0)

	for age, exit := range map[time.Duration]int{time.Minute: 0, time.Hour: 3} {
		written := time.Now().Add(-age).Format("2006-01-02 15:04:05.999999999 -0700 MST")
		e.Kubectl("annotate", "configmap", "-n", "kube-system", "cluster-autoscaler-status", "--overwrite",
			"cluster-autoscaler.kubernetes.io/last-updated="+written).WantExit(0)
		planned(e.Shell, exit, a, "--zero-downtime")
	}

	e.DaemonSet("agent").Create()
	for _, args := range [][]string{{}, {"--all"}, {a, "--each"}} {
		harness.Equal(t, "nodes", len(planned(e.Shell, 0, args...).Nodes), 1)
	}
	planned(e.Shell, 3, a)
	planned(e.Shell, 3, "--all", "--ignore-daemonsets=false")
	e.Ops("plan", "--all", a).WantExit(2)
}

func TestAProfileOfTheDefaultSchedulerIsJudged(t *testing.T) {
	e := harness.New(t)
	a, _ := e.OldNode("a"), e.Node("b", harness.Capacity("cpu", "1"))
	e.Deployment("web", 1).On(a).Requests("cpu", "2").Template(func(template *corev1.PodTemplateSpec) {
		template.Spec.SchedulerName = "gke.io/optimize-utilization-scheduler"
	}).Create()

	wantFinding(t, planned(e.Shell, 0, a), "Risk", "NoRoom", "cpu")
}
