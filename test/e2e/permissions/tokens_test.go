package permissions_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// secondOpinion is tried whenever a token gets a 401, as even a new one may at first.
const secondOpinion = "create tokenreviews"

// signingKeys is a URL with no resource, which a RoleBinding cannot grant.
const signingKeys = "get "

// clusterInfo is the first place in which the cluster's CA is looked for.
const clusterInfo = "list configmaps"

// otherAddress is --kubeconfig-server with another name for the same server.
func otherAddress(e *harness.Env) string {
	return "--kubeconfig-server=" + strings.Replace(e.Cluster.Server, "127.0.0.1", "localhost", 1)
}

// addAccount adds an account as clusters before 1.24 made them, with references to its tokens.
func addAccount(e *harness.Env) {
	e.Add(&corev1.ServiceAccount{
		ObjectMeta: metav1.ObjectMeta{Name: "deployer"},
		Secrets:    []corev1.ObjectReference{{Name: "deployer-token"}, {Name: "deployer-token-x7k2p"}},
	})
}

func addLegacyToken(e *harness.Env) { e.Add(harness.LegacySecret("deployer-token", "deployer")) }

// tokenRole returns a role in the test's namespace, which has a legacy token, and that token.
func tokenRole(t *testing.T, manifest string) (role, string) {
	e := harness.New(t)
	addAccount(e)
	addLegacyToken(e)
	return newRole(e, e.Namespace, manifest), e.AwaitToken("deployer-token")
}

// inNamespace runs a token command with -n, which keeps it from looking in kube-system too.
func (r role) inNamespace(args ...string) *harness.Result {
	r.T.Helper()
	return r.succeeds(append([]string{"tokens", "-n", r.e.Namespace}, args...)...)
}

// failsToDeliver makes a create find its Secret after a lost reply, and then take it back
// for want of a place to print the token.
func (r role) failsToDeliver(arguments string) {
	r.T.Helper()
	shell, _ := r.WithFaults(faultproxy.FirstTry(faultproxy.LoseReply))
	shell.Run("sh", "-c", "kubectl ops tokens create "+arguments+" 1</dev/null").WantExit(1).WantStderr("cannot print the token").WantNo("orbidden")
}

func TestTokensList(t *testing.T) {
	r, token := tokenRole(t, "tokens-list")
	r.inNamespace("list").WantStdout("deployer-token", "Valid")
	r.inNamespace("describe", "deployer-token")
	wantComplete(r.WithStdin(token).Ops("tokens", "inspect")).WantStdout("deployer-token")
	// A RoleBinding cannot grant these.
	r.wantExactly("tokens-list", "list roles", "list rolebindings", "list clusterroles", "list clusterrolebindings", "get configmaps", signingKeys)

	everywhere := newRole(r.e, "", "tokens-list")
	everywhere.succeeds("tokens", "list", "-A").WantStdout("deployer-token")
	everywhere.inNamespace("describe", "deployer-token").WantNo("<unknown>")
	wantComplete(everywhere.WithStdin(r.e.Ops("tokens", "create", "deployer").WantExit(0).Stdout).Ops("tokens", "inspect"))
	everywhere.wantExactly("tokens-list")
}

func TestTokensAudit(t *testing.T) {
	r, _ := tokenRole(t, "tokens-list")
	r = newRole(r.e, "", "tokens-audit")
	r.succeeds("tokens", "list", "-A", "--access", "--lives-beyond", "90d").WantStdout("deployer-token")
	r.wantExactly("tokens-audit")
}

func TestTokensExec(t *testing.T) {
	e := harness.New(t)
	r := newRole(e, e.Namespace, "tokens-exec", "tokens-grant")
	r.inNamespace("exec", "--clusterrole", "view", otherAddress(e), "--", "kubectl", "get", "pods")
	r.failsToDeliver("--clusterrole view")
	// It looks whether the role exists.
	r.wantExactly("tokens-exec", secondOpinion, clusterInfo, "get clusterroles")
	r.Ops("tokens", "exec", "--clusterrole", "admin", "--", "true").WantExit(3).WantStderr("may not grant clusterrole/admin")
}

// The manifest says that resourceNames cannot confine it to one account.
func TestTokensCreateReachesEveryAccountOfTheNamespace(t *testing.T) {
	e := harness.New(t)
	addAccount(e)
	rules := harness.ReadRoles(t, roles, "tokens-create")[0].Rules
	rules[slices.IndexFunc(rules, func(rule rbacv1.PolicyRule) bool { return rule.Resources[0] == "serviceaccounts/token" })].ResourceNames = []string{"another"}
	limited := e.WithRights().Grant(e.Namespace, rules...)
	limited.Ops("tokens", "create", "deployer").WantExit(1).WantStderr("forbidden")
	limited.Ops("tokens", "create", "deployer", "--type", "legacy").WantExit(0)
}

func TestTokensWait(t *testing.T) {
	e := harness.New(t)
	addAccount(e)
	r := newRole(e, e.Namespace, "tokens-wait")
	wait := r.Start("tokens", "wait", "deployer-token", "-n", e.Namespace, "-o", "kubeconfig", otherAddress(e), "--timeout", "0")
	e.Eventually("the watch", func() bool { return len(r.Requests().To("watch", "secrets")) > 0 })
	addLegacyToken(e)
	wantComplete(wait.Wait()).WantStdout("token: ey")
	// It also looks for a series of that name, and for why there is no Secret.
	r.wantExactly("tokens-wait", clusterInfo, "list secrets", "get namespaces", signingKeys)
}

func TestTokensCreate(t *testing.T) {
	r, _ := tokenRole(t, "tokens-create")
	r.succeeds("tokens", "create", "deployer", "-o", "kubeconfig", otherAddress(r.e)).WantStdout("token: ey")
	r.failsToDeliver("deployer")
	r.wantExactly("tokens-create", secondOpinion, clusterInfo)
}

func TestTokensRotate(t *testing.T) {
	r, _ := tokenRole(t, "tokens-rotate")
	r.inNamespace("create", "deployer", "--name", "ci")
	r.inNamespace("rotate", "ci", "--keep-previous", "-o", "kubeconfig", otherAddress(r.e))
	r.inNamespace("rotate", "ci", "--wait=false")
	r.inNamespace("rotate", "deployer-token")
	r.inNamespace("prune")
	r.wantExactly("tokens-rotate", secondOpinion, clusterInfo, signingKeys)
}

func TestTokensRevoke(t *testing.T) {
	r, token := tokenRole(t, "tokens-revoke")
	r.e.Ops("tokens", "create", "deployer", "--name", "ci").WantExit(0)
	r.inNamespace("revoke", "ci", "--wait=false").WantStdout("secret/ci-")
	wantComplete(r.WithStdin(token).Ops("tokens", "revoke", "--stdin")).WantStdout("secret/deployer-token")
	r.inNamespace("prune")
	r.wantExactly("tokens-revoke", secondOpinion, signingKeys)
}

func TestTokensBootstrap(t *testing.T) {
	r := newRole(harness.New(t), "", "tokens-bootstrap")
	r.succeeds("tokens", "create", "--type", "bootstrap", "-o", "join-command").WantStdout("kubeadm join")
	r.failsToDeliver("--type bootstrap")
	r.wantExactly("tokens-bootstrap", secondOpinion)
}
