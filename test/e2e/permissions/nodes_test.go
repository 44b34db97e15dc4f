package permissions_test

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

// busyNode returns a node with something on it for each thing that a drain may read.
func busyNode(e *harness.Env) string {
	a, b := e.OldNode("a"), e.Node("b")
	e.CSIClaim("data", "example.invalid", corev1.ReadWriteMany)
	workloads := []*harness.Workload{
		e.DaemonSet("agent"),
		e.Job("report", 1).On(a),
		e.Deployment("web", 2).On(a).MaxUnavailable("1").Service(),
		e.StatefulSet("db", 2).On(a, b).Claim("data"),
		e.ReplicationController("old", 2).On(a, b).Template(avoidOtherTeams),
	}
	// More than a few owners are listed, where a few are read one by one.
	for i := range 4 {
		workloads = append(workloads, e.Deployment(fmt.Sprint("single-", i), 1).On(a))
	}
	e.Create(workloads...)
	standin.WorkerSet{Name: "workers", Nodes: []string{a, b}}.Start(e)
	standin.KubeVirt{Name: "vm", Node: a}.Start(e)
	standin.PodWebhook{Backend: e.Deployment("policy", 1).On(b).Service().Create(), Namespaces: []string{e.Beside().Namespace}}.Start(e)
	return a
}

func avoidOtherTeams(template *corev1.PodTemplateSpec) {
	other := &metav1.LabelSelector{MatchLabels: map[string]string{"team": "other"}}
	template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{LabelSelector: other, NamespaceSelector: other, TopologyKey: corev1.LabelHostname},
		},
	}}
}

// awaitScaleUp has a drain read an autoscaler's Events.
func awaitScaleUp(r role, node string) {
	r.e.Deployment("large", 2).On(node).MaxUnavailable("1").OnlyOn("size", "large").Create()
	standin.Autoscaler{}.Start(r.e)
	r.Start("drain", node, "--pod-selector", "app=large", "--expect-scale-up").WaitFor("NotTriggerScaleUp").Interrupt()
}

func TestPlan(t *testing.T) {
	e := harness.New(t)
	node, r := busyNode(e), newRole(e, "", "plan")
	r.succeeds("plan", node, "--ignore-daemonsets")
	r.succeeds("plan", node, "--required")
	r.succeeds("plan", "-l", e.Pool, "--ignore-daemonsets", "--fail-on", "blocker")
	r.succeeds("plan", node, "--ignore-daemonsets", "--zero-downtime", "--wait-for-volumes").WantStdout("Surge")
	r.wantExactly("plan")
	r.Ops("drain", node, "--ignore-daemonsets").WantExit(3).WantStderr("Forbidden")
}

func TestDrain(t *testing.T) {
	e := harness.New(t)
	node, r := busyNode(e), newRole(e, "", "drain")
	drain := []string{"drain", node, "--ignore-daemonsets", "--reason", "new kernel", "--fail-on", "stall"}
	r.succeeds(slices.Concat(drain, []string{"--dry-run=server"})...)
	r.succeeds(drain...)
	harness.Equal(t, "pods left", len(e.Pods().On(node)), 1)
	r.succeeds("uncordon", "-l", e.Pool)
	awaitScaleUp(r, node)
	r.wantExactly("drain")
}

func TestDrainWithoutDowntime(t *testing.T) {
	e := harness.New(t)
	node, r := busyNode(e), newRole(e, "", "drain-zero-downtime")
	drain := r.Start("drain", node, "--ignore-daemonsets", "--reason", "new kernel", "--zero-downtime",
		"--wait-for-volumes", "--wait-for-jobs", "--wait-for-do-not-disrupt").WaitFor("report-", "waiting for")
	e.Finish(e.Job("report", 1).PodName())
	wantComplete(drain.Wait()).WantStderr("surging pod")
	r.succeeds("uncordon", node)
	awaitScaleUp(r, node)
	r.wantExactly("drain-zero-downtime")
}

func TestRoll(t *testing.T) {
	e := harness.New(t)
	node, r := busyNode(e), newRole(e, "", "drain-zero-downtime", "roll")
	r.succeeds("roll", node, "--expect-reboot=false", "--verify", "true", "--", "true")
	harness.Equal(t, "cordoned", e.Cordoned(node), false)
	r.wantExactly("roll")
}

func TestStatus(t *testing.T) {
	e := harness.New(t)
	node, r := e.Node("a"), newRole(e, "", "status")
	e.Cordon(node)
	r.succeeds("status", node).WantStdout(node)
	var watch *harness.Result
	e.DoubleDeadline("during the watch", func(deadline string) bool {
		watch = r.Ops("status", "-l", e.Pool, "-w", "--timeout", deadline)
		return watch.Stdout != ""
	})
	wantComplete(watch).WantStdout(node)
	r.wantExactly("status")
}

func TestCordon(t *testing.T) {
	e := harness.New(t)
	node, r := e.Node("a"), newRole(e, "", "cordon")
	r.succeeds("cordon", "-l", e.Pool, "--reason", "bad disk")
	harness.Equal(t, "cordoned", e.Cordoned(node), true)
	r.succeeds("uncordon", node)
	r.wantExactly("cordon")
}
