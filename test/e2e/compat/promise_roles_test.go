package compat_test

import (
	"cmp"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// withReleasedRoles returns a user with only the rights of these manifests, as they were released.
// A role that names no namespace is bound in scope.
func withReleasedRoles(e *harness.Env, scope string, manifests ...string) harness.Shell {
	e.T.Helper()
	shell := e.WithRights()
	for _, manifest := range manifests {
		for _, role := range releasedRoles(e, manifest) {
			shell.Grant(cmp.Or(role.Namespace, scope), role.Rules...)
		}
	}
	return shell
}

func releasedRoles(e *harness.Env, manifest string) []rbacv1.Role {
	e.T.Helper()
	documents := strings.Split(read(e.T, filepath.Join("testdata", "released", "rbac", manifest+".yaml")), "\n---\n")
	roles := make([]rbacv1.Role, len(documents))
	for i, document := range documents {
		e.Check(yaml.UnmarshalStrict([]byte(document), &roles[i]))
	}
	return roles
}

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
			shell := withReleasedRoles(e, metav1.NamespaceAll, strings.Fields(roles)...)
			for _, job := range jobs {
				shell.Ops(words(e, job)...).WantExit(0).WantNo("NotChecked")
			}
		})
	}
}

func TestPromiseRightsOfKubectlDrain(t *testing.T) {
	e := harness.New(t)
	busyNode(e)
	shell := e.WithRights(
		harness.Rule("get,list,patch", "nodes"), harness.Rule("get,list", "pods"),
		harness.Rule("create", "pods/eviction"), harness.Rule("get", "daemonsets.apps"),
	)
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
			e.Add(&corev1.Secret{Type: corev1.SecretTypeServiceAccountToken, ObjectMeta: metav1.ObjectMeta{
				Name: "deployer-token", Annotations: map[string]string{corev1.ServiceAccountNameKey: "ci"},
			}})
			shell := withReleasedRoles(e, e.Namespace, role).WithStdin(addLegacyToken(e))
			for _, job := range jobs {
				shell.Ops(words(e, "tokens "+job)...).WantExit(0)
			}
		})
	}
}
