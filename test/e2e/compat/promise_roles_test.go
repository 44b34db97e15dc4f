package compat_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

const releasedRoles = "testdata/released/rbac"

// busyNode gives the node NS-a something for each kind of object that a drain may read.
func busyNode(e *harness.Env) {
	e.T.Helper()
	a, b := twoNodes(e)
	e.CSIClaim("data", csiDriver, corev1.ReadWriteMany)
	custom := e.Pod("custom").On(a).NeverReady().Template(func(template *corev1.PodTemplateSpec) {
		template.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Keeper", Name: "keeper", UID: "keeper", Controller: new(true)}}
	})
	e.Create(
		e.DaemonSet("agent"), e.Job("report", 1).On(a), e.Deployment("web", 2).On(a, b).MaxUnavailable("1").Service(),
		e.Deployment("single", 1).On(a), e.StatefulSet("db", 2).On(a, b).Claim("data"), e.ReplicationController("old", 2).On(a, b), custom,
	)
}

func TestPromiseNodeRoles(t *testing.T) {
	t.Parallel()
	const node = " NS-a --ignore-daemonsets "
	for roles, jobs := range map[string][]string{
		"plan": {"plan" + node, "plan NS-a --required", "plan" + node + "--zero-downtime --wait-for-volumes"},
		"drain": {
			"drain" + node + "--reason kernel --fail-on stall --dry-run=server",
			"drain" + node + "--reason kernel --fail-on stall", "uncordon -l sandbox/pool=NS",
		},
		"drain-zero-downtime": {"drain" + node + "--reason kernel --zero-downtime --wait-for-volumes", "uncordon NS-a"},
		"drain-zero-downtime roll": {
			"roll" + node + "--dry-run=server -- true",
			"roll" + node + "--expect-reboot=false --zero-downtime --run-id first --verify true -- true",
		},
	} {
		t.Run(roles, func(t *testing.T) {
			e := harness.New(t)
			busyNode(e)
			shell := e.WithRoles(metav1.NamespaceAll, releasedRoles, strings.Fields(roles)...)
			for _, job := range jobs {
				shell.Ops(words(e, job)...).WantExit(0).WantNo("NotChecked")
			}
		})
	}
}

func TestPromiseRightsOfKubectlDrain(t *testing.T) {
	e := harness.New(t)
	busyNode(e)
	shell := e.WithRights(harness.KubectlDrainRights()...)
	shell.Ops(words(e, "drain NS-a --ignore-daemonsets --reason kernel")...).WantExit(0)
	harness.Equal(t, "pods left", len(e.Pods().On(e.Namespace+"-a")), 1)
	shell.Ops(words(e, "uncordon NS-a")...).WantExit(0)
}

func TestPromiseTokenRoles(t *testing.T) {
	t.Parallel()
	for role, jobs := range map[string][]string{
		"tokens-list":      {"list -n NS", "list -n NS --exit-code --status Expired", "describe -n NS ci-token", "inspect"},
		"tokens-wait":      {"wait -n NS deployer-token -o kubeconfig"},
		"tokens-create":    {"create ci", "create ci -o kubeconfig"},
		"tokens-revoke":    {"revoke --stdin --wait=false", "revoke -n NS deployer-token --wait=false", "prune -n NS"},
		"tokens-bootstrap": {"create --type bootstrap -o join-command"},
		"tokens-rotate": {
			"create -n NS ci --name deploy", "create -n NS ci --type legacy", "rotate -n NS deploy --keep-previous", "rotate -n NS deploy --wait=false",
			"rotate -n NS ci-token --wait=false", "revoke -n NS deploy --wait=false", "prune -n NS",
		},
	} {
		t.Run(role, func(t *testing.T) {
			e := harness.New(t)
			addAccount(e)
			// The role for wait names this Secret.
			e.Add(harness.LegacySecret("deployer-token", "ci"))
			shell := e.WithRoles(e.Namespace, releasedRoles, role).WithStdin(addLegacyToken(e))
			for _, job := range jobs {
				shell.Ops(words(e, "tokens "+job)...).WantExit(0)
			}
		})
	}
}
