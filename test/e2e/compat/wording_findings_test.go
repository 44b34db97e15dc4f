package compat_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// alone returns a transcript in a cluster with no other node, for output that counts or lists all
// nodes. The test must not be parallel.
func alone(t *testing.T) *transcript {
	t.Helper()
	e := harness.Shared(t)
	e.Check(e.Client.CoreV1().Nodes().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	return &transcript{Env: e}
}

func TestWordingOfRoomAndTables(t *testing.T) {
	s := alone(t)
	a := s.Node("a", harness.Label("disk", "ssd"), harness.Zone("one"))
	b := s.Node("b", harness.Capacity("cpu", "4"), harness.Zone("two"))
	s.Node("c", harness.Taint("reserved"), harness.Zone("two"))
	s.ClaimTiedTo("local", corev1.LabelHostname, a)
	s.Create(
		s.StatefulSet("big", 2).On(a).Requests("cpu", "8").MaxUnavailable("1"),
		s.StatefulSet("fast", 1).On(a).OnlyOn("disk", "ssd"),
		s.StatefulSet("local", 1).On(a).Claim("local"),
		s.StatefulSet("apart", 2).On(a, b).AwayFrom("apart", corev1.LabelHostname),
		s.Deployment("port", 1).On(a).HostPort(8080), s.StatefulSet("squatter", 1).On(b).HostPort(8080).Requests("cpu", "3"),
		s.StatefulSet("urgent", 1).On(a).Critical().Requests("cpu", "2"),
		s.DaemonSet("agent").Requests("memory", "64Mi"),
	)
	s.findings(s.Shell, "plan NS-a --ignore-daemonsets")
	s.findings(s.Shell, "plan NS-a --ignore-daemonsets --zero-downtime --pod-selector app=port")
	s.findings(s.Shell, "plan NS-a --ignore-daemonsets --zero-downtime --pod-selector app=big")
	s.findings(s.Shell, "plan -l sandbox/pool=NS --ignore-daemonsets --pod-selector app=apart")
	s.wantGolden("findings-room")

	s = &transcript{Env: s.Env}
	const few = " --ignore-daemonsets --pod-selector app=squatter"
	s.run("plan --ignore-daemonsets=false --pod-selector app=agent")
	s.run("plan" + few)
	s.run("plan -o wide" + few)
	s.run("plan -o name" + few)
	s.run("plan NS-b -o wide" + few)
	s.run("plan NS-b --no-headers --accept Downtime,NoRoom" + few)
	s.run("plan NS-a --required")
	s.run("roll -l sandbox/pool=NS --lease NS/roll --dry-run" + few + " -- true")
	s.wantGolden("tables")
}

func TestWordingOfFindingsOnPods(t *testing.T) {
	s := &transcript{Env: harness.New(t)}
	a, b := s.Node("a"), s.Node("b")
	orphan := s.Pod("orphan").On(a).OwnedBy("apps/v1", "ReplicaSet", "lost")
	s.Create(
		s.DaemonSet("agent"), s.Deployment("cache", 2).On(a, b).EmptyDir(), s.Pod("bare").On(a), s.Pod("runner").On(a), orphan,
		s.Deployment("single", 1).On(a), s.StatefulSet("db", 1).On(a), s.StatefulSet("pair", 2).On(a),
		s.Deployment("training", 2).On(a, b).Annotate("karpenter.sh/do-not-disrupt", "true"),
		s.Deployment("stubborn", 2).On(a, b).Tolerate(corev1.TaintNodeUnschedulable),
		s.Deployment("named", 1).NamesNode(a),
		s.Deployment("held", 2).On(a, b).Finalizer("example.com/backup"),
		s.Deployment("foreign", 2).On(a, b).Template(func(template *corev1.PodTemplateSpec) { template.Spec.SchedulerName = "other" }),
	)
	s.findings(s.WithEnv("POD_NAME=runner", "POD_NAMESPACE="+s.Namespace), "plan NS-a")
	s.run("drain NS-a --pod-selector app=cache")
	s.wantGolden("findings-pods")
}

func TestWordingOfFindingsOnBudgets(t *testing.T) {
	s := &transcript{Env: harness.New(t)}
	a, b := s.Node("a"), s.Node("b")
	twice, sick := s.Deployment("twice", 2).On(a, b).MaxUnavailable("1"), s.StatefulSet("sick", 2).On(a, b).MinAvailable("1")
	s.Create(
		s.Deployment("frozen", 2).On(a, b).MinAvailable("100%"), s.StatefulSet("db", 2).On(a, b).MaxUnavailable("0"),
		s.Job("job", 1).On(a).MaxUnavailable("1"), s.Job("needed", 1).On(a).MinAvailable("1"), s.Pod("bare").On(a).MaxUnavailable("1"),
		s.Deployment("crashing", 2).On(a, b).NeverReady().MinAvailable("1"), twice, sick,
	)
	s.AddBudget("twice-too", policyv1.PodDisruptionBudgetSpec{Selector: twice.Selector(), MinAvailable: harness.Amount("1")})
	s.SetReady(sick.Pods().On(b)[0].Name, false)
	s.Eventually("the budget to count one pod", func() bool { return s.GetBudget("sick").Status.CurrentHealthy == 1 })
	s.findings(s.Shell, "plan NS-a --force")
	s.wantGolden("findings-budgets")
}

func TestWordingOfFindingsUnderZeroDowntime(t *testing.T) {
	s := &transcript{Env: harness.New(t)}
	a, _ := twoNodes(s.Env)
	s.CSIClaim("data", csiDriver, corev1.ReadWriteOnce)
	canary := s.Deployment("canary", 1).On(a)
	s.Create(
		s.Deployment("fine", 1).On(a).MinAvailable("1"), s.StatefulSet("db", 1).On(a).MinAvailable("1"), s.Pod("bare").On(a), canary,
		s.Deployment("disk", 1).On(a).Claim("data"),
		s.Deployment("recreate", 1).On(a).Recreate(),
		s.Deployment("no-surge", 1).On(a).Strategy(func(spec *appsv1.DeploymentSpec) {
			spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt(0)), MaxUnavailable: new(intstr.FromInt(1))}
		}),
	)
	s.Add(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "canary"}, Spec: corev1.ServiceSpec{
		Selector: canary.Pods()[0].Labels, Ports: []corev1.ServicePort{{Port: 80}},
	}})
	s.findings(s.Shell, "plan NS-a --force --zero-downtime")
	s.wantGolden("findings-zero-downtime")
}

func TestWordingOfFindingsOnRightsAndNodes(t *testing.T) {
	s := &transcript{Env: harness.New(t)}
	a, b := twoNodes(s.Env)
	s.CSIClaim("data", csiDriver, corev1.ReadWriteMany)
	s.StatefulSet("db", 2).On(a, b).Claim("data").Create()
	// The right to read namespaces is for the pods of other tests, which may select them by label.
	reader := s.WithRights(harness.Rule("get,list", "nodes"), harness.Rule("get,list", "pods"), harness.Rule("get,list", "namespaces"))
	s.findings(reader, "plan NS-a --wait-for-volumes")
	s.findings(reader, "drain NS-a --dry-run=server")
	s.runAs(s.WithRights(harness.Rule("get,list", "nodes")), "plan NS-a")
	s.KillKubelet(a)
	s.findings(s.Shell, "plan NS-a")
	s.wantGolden("findings-rights-and-nodes")
}

func TestWordingOfALeftoverSurge(t *testing.T) {
	s := &transcript{Env: harness.New(t)}
	_, old, _ := surgedPod(s.Env)
	s.findings(s.Shell, "plan NS-a")
	s.run("uncordon NS-a --dry-run")
	s.PatchPod(old, `{"metadata":{"annotations":{"`+surgeMark+`":"{\"version\":2}"}}}`)
	s.findings(s.Shell, "plan NS-a")
	s.run("uncordon NS-a")
	s.wantGolden("findings-leftover-surge")
}
