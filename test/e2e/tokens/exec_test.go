package tokens_test

import (
	"bufio"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/faultproxy"
	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

// madeForTokens returns the Secrets, accounts and RoleBindings that the plugin made in the namespace.
func (e *env) madeForTokens() []string {
	e.T.Helper()
	const made = `{{range .items}}{{if .metadata.annotations}}{{if index .metadata.annotations "kubectl-ops/request"}}{{.kind}} {{end}}{{end}}{{end}}`
	return strings.Fields(e.Kubectl("get", "secrets,serviceaccounts,rolebindings", "-o=go-template="+made).WantExit(0).Stdout)
}

// startExec runs a script, which has the path of the credential's folder in $D, until it prints "running".
func (s shell) startExec(script string, args ...string) *harness.Process {
	s.base.T.Helper()
	return s.start("exec", append(args, "--", "sh", "-c", `D=$(dirname "$KUBECONFIG"); echo "$D" >folder; cp "$D/token" first; `+script)...).WaitFor("running")
}

func TestExecGivesACommandItsRolesAndNoMore(t *testing.T) {
	e := newEnv(t)
	e.Add(&rbacv1.Role{ObjectMeta: e.meta("writer"), Rules: []rbacv1.PolicyRule{harness.Rule("create", "configmaps")}})
	result := e.pasting("from stdin\n").startExec(`cat; echo running >&2; kubectl create configmap made && kubectl get pods || exit 99
		kubectl get secrets; kubectl get pods -n default; cat "$KUBECONFIG" >config; ls -ld "$D" "$D"/* | cut -c-10 >modes; exit 42`,
		"--role=writer", "--clusterrole=view").Wait().WantExit(42).WantNo("error: sh", "Warning")

	harness.Equal(t, "stdout", result.Stdout, "from stdin\nconfigmap/made created\n")
	harness.Equal(t, "requests forbidden", len(result.Lines("Forbidden")), 2)
	harness.Equal(t, "modes", e.ReadFile("modes"), "drwx------\n-rw-------\n-rw-------\n")
	harness.Equal(t, "our own credential is passed on", strings.Contains(e.ReadFile("config"), e.User.Token), false)
	e.Run("test", "-e", strings.TrimSpace(e.ReadFile("folder"))).WantExit(1)
	harness.SameItems(t, "left", e.madeForTokens(), nil)
}

func TestExecAsAnExistingAccount(t *testing.T) {
	e := newEnv(t)
	e.tokens("exec", "ci", "--", "kubectl", "get", "pods").WantExit(1).WantStderr("system:serviceaccount:" + e.Namespace + ":ci")
	e.tokens("exec", "ci", "--clusterrole=view", "--", "true").WantExit(2).WantStderr("temporary")
	e.tokens("create", "ci", "--clusterrole=view").WantExit(2)
	e.tokens("exec", "--role=view", "--", "true").WantExit(1).WantStderr("role/view does not exist", "--clusterrole")
	e.Kubectl("get", "serviceaccount/ci").WantExit(0)
	harness.SameItems(t, "left", e.madeForTokens(), nil)
}

func TestExecRefusesARoleThatTheCallerMayNotGrant(t *testing.T) {
	e := newEnv(t)
	caller := shell{e.mayOnSecrets("*").base.Grant(e.Namespace, harness.Rule("*", "rolebindings.rbac.authorization.k8s.io"))}
	caller.tokens("exec", "--clusterrole=edit", "--", "echo", "it ran").WantExit(3).WantStderr("may not grant clusterrole/edit", "nothing was left behind").WantNo("it ran")
	harness.SameItems(t, "left", e.madeForTokens(), nil)
}

func TestExecPassesEverySignalOn(t *testing.T) {
	e := newEnv(t)
	run := e.startExec(`trap 'echo interrupted' INT; trap 'echo hung up' HUP; trap 'exit 7' TERM; echo running; while :; do sleep 0.05; done`, "ci")
	run.Signal(os.Interrupt).WaitFor("interrupted").Signal(syscall.SIGHUP).WaitFor("hung up").Signal(syscall.SIGTERM).Wait().WantExit(7)
	e.startExec("echo running; exec sleep 600", "ci").Signal(syscall.SIGTERM).Wait().WantExit(143)
	e.tokens("exec", "ci", "--timeout=2s", "--", "sleep", "600").WantExit(4)
	harness.SameItems(t, "left", e.madeForTokens(), nil)
}

func TestExecKeepsTheTerminalAndCtrlCArrivesOnce(t *testing.T) {
	e := newEnv(t)
	command := e.Command("kubectl", "ops", "tokens", "exec", "ci", "--", "sh", "-c",
		`trap 'echo interrupted' INT; test -t 0 -a -t 1 -a -t 2 && echo running; until read -r line; do :; done; sleep 0.2; echo "got $line"`)
	terminal, err := pty.Start(command)
	e.Check(err)
	t.Cleanup(func() { _ = command.Process.Kill(); _ = terminal.Close() })
	interrupts, last := 0, ""
	for lines := bufio.NewScanner(terminal); lines.Scan(); {
		switch last = strings.TrimSpace(lines.Text()); {
		case last == "running":
			_, err = terminal.WriteString("\x03")
		case strings.HasSuffix(last, "interrupted"):
			interrupts++
			_, err = terminal.WriteString("typed\n")
		}
		e.Check(err)
	}
	e.Check(command.Wait())
	harness.Equal(t, "what the command saw", fmt.Sprint(interrupts, " ", last), "1 got typed")
}

func TestExecRenewsTheTokenOfACommandThatOutlivesIt(t *testing.T) {
	e := newEnv(t)
	// By the server's clock, half of the token's ten minutes are over at once.
	late := shell{e.WithServerClock(5 * time.Minute)}
	run := late.startExec(`echo running; while cmp -s first "$D/token" || grep -qFf first "$KUBECONFIG"; do sleep 0.1; done
		cp "$D/token" second; kubectl get pods && echo renewed; until test -e stop; do sleep 0.1; done`, "--clusterrole=view", "--labels", e.mine).WaitFor("renewed")
	expiry := func(file string) time.Time {
		return harness.Decode[token](e.pasting(e.ReadFile(file)).tokens("inspect", "-o=json")).Expires
	}
	harness.Equal(t, "the new token lives longer", expiry("second").After(expiry("first")), true)
	harness.Equal(t, "the Secret says so", e.list()[e.stored()[0]].Expires.Before(expiry("second")), false)

	e.tokens("revoke", "-l", e.mine, noWait).WantExit(0)
	run.WaitFor("was revoked while the command was running")
	e.WriteFile("stop", "")
	run.Wait().WantExit(0)
}

func TestKilledExecLeavesWhatPruneClears(t *testing.T) {
	e := newEnv(t)
	run := e.startExec("echo running; exec >&- 2>&-; until test -e stop; do sleep 0.1; done", "--clusterrole=view", "--labels", e.mine)
	run.Kill()
	e.Eventually("the folder with the token to go", func() bool {
		_, err := os.Stat(strings.TrimSpace(e.ReadFile("folder")))
		return os.IsNotExist(err)
	})
	harness.SameItems(t, "left", e.madeForTokens(), []string{"Secret", "ServiceAccount", "RoleBinding"})
	left := e.list()[e.stored()[0]]
	harness.Equal(t, "its lifetime", left.Expires.Sub(left.Created).Round(time.Minute), 10*time.Minute)

	left.Token = e.ReadFile("first")
	e.WriteFile("stop", "")
	e.expire(left)
	e.tokens("prune", "-n", e.Namespace).WantExit(0)
	e.Eventually("the garbage collector", func() bool { return len(e.madeForTokens()) == 0 })
}

func TestExecWithLostRepliesLeavesNothing(t *testing.T) {
	e := newEnv(t)
	lossy, _ := e.WithFaults(faultproxy.FirstTry(faultproxy.LoseReply))
	shell{lossy}.tokens("exec", "--clusterrole=view", "--", "true").WantExit(0)
	harness.SameItems(t, "left", e.madeForTokens(), nil)
}

func TestRolesOfACreatedTokenOutliveRotationButNotRevocation(t *testing.T) {
	e := newEnv(t)
	e.tokens("create", "--clusterrole=view", "--dry-run=server").WantExit(0).WantStdout("serviceaccount/", "rolebinding/", "secret/")
	first := e.create("--clusterrole=view", "--name=viewer")
	second := e.rotate("viewer")
	e.Eventually("the garbage collector to drop the first owner", func() bool {
		owners := e.Kubectl("get", "serviceaccounts,rolebindings", "-o=jsonpath={.items[*].metadata.ownerReferences[*].name}").WantExit(0).Stdout
		return owners == second.Name+" "+second.Name
	})
	harness.Equal(t, "subject", second.Subject, first.Subject)
	e.Kubectl("--token", second.Token, "get", "pods").WantExit(0)
	e.tokens("revoke", "viewer", noWait).WantExit(0)
	e.Eventually("the garbage collector", func() bool { return len(e.madeForTokens()) == 0 })
}

func TestExecPassesOnNoOtherCredential(t *testing.T) {
	e := newEnv(t)
	variables := []string{"KUBE_EDITOR=vi", "DEPLOY_TOKEN=" + e.request("ci", nil)}
	for name := range strings.FieldsSeq(`KUBE_CONFIG_PATH KUBE_CONFIG_PATHS K8S_AUTH_KUBECONFIG KUBE_TOKEN KUBE_PASSWORD
		KUBE_CLIENT_KEY_DATA KUBE_CTX HELM_KUBETOKEN HELM_KUBECONTEXT K8S_AUTH_API_KEY K8S_AUTH_KEY_FILE
		KUBE_CONFIG_DATA TF_VAR_kubeconfig SKAFFOLD_KUBECONFIG`) {
		variables = append(variables, name+"=administrators")
	}
	shell{e.WithEnv(variables...)}.tokens("exec", "ci", "--", "sh", "-c",
		`env; test "$KUBE_CONFIG_PATH $K8S_AUTH_KUBECONFIG" = "$KUBECONFIG $KUBECONFIG"`).
		WantExit(0).WantStdout("KUBE_EDITOR=vi").WantStderr("$DEPLOY_TOKEN").WantNo("administrators", "DEPLOY_TOKEN=")
}

func TestExecForAnotherAudience(t *testing.T) {
	e := newEnv(t)
	e.tokens("exec", "ci", "--audience=vault", "--", "sh", "-c", `cp "$KUBECONFIG" f`).WantExit(0)
	e.tokens("inspect", "f", "-o=jsonpath={.items[*].audiences[*]} {.items[*].status}").WantStdout("vault Revoked")
}

func TestRolesInOtherNamespacesLastAsLongAsTheToken(t *testing.T) {
	e, db := newEnv(t), withAccount(harness.Shared(t))
	db.Add(&rbacv1.Role{ObjectMeta: db.meta("settings"), Rules: []rbacv1.PolicyRule{harness.Rule("list", "configmaps")}})
	roles := []string{"--clusterrole", db.Namespace + "/view", "--role", db.Namespace + "/settings"}
	e.tokens("exec", append(roles, "--", "sh", "-c", "kubectl get pods,configmaps -n "+db.Namespace+" && ! kubectl get pods")...).
		WantExit(0)
	harness.SameItems(t, "left", append(e.madeForTokens(), db.madeForTokens()...), nil)

	e.create(append(roles, "--name=reader")...)
	e.Kubectl("--token", e.rotate("reader").Token, "get", "pods", "-n", db.Namespace).WantExit(0)
	e.tokens("revoke", "reader", noWait).WantExit(0).WantStdout("rolebinding/")
	harness.SameItems(t, "left by revoke", db.madeForTokens(), nil)

	e.expire(e.create(roles...))
	e.tokens("prune", "-n", e.Namespace).WantExit(0)
	harness.SameItems(t, "left by prune", db.madeForTokens(), nil)
}

func TestTemporaryAccountTakesNoOtherTokenWithIt(t *testing.T) {
	e := newEnv(t)
	first := e.create("--clusterrole=view")
	e.tokens("create", first.Name).WantExit(3).WantStderr("is temporary")

	// The last release allowed that second token.
	e.patchAccount(first.Name, `{"metadata":{"annotations":null}}`)
	second := e.create(first.Name, "--ttl=1d")
	e.expire(first)
	e.tokens("prune", "-n", e.Namespace).WantExit(0).WantStderr("left secret/"+first.Name, second.Name)
	harness.Equal(t, "the second token", e.list()[second.Name].Status, "Valid")
}

// The last release bound roles to a named account too.
func TestRolesOfANamedAccountStillPassOnAndEnd(t *testing.T) {
	e := newEnv(t)
	old := e.secret(e.create("ci", "--name=old").Name)
	record := strings.Replace(old.Annotations["kubectl-ops/token"], "{", `{"roleBindings":["old-1"],`, 1)
	e.Kubectl("annotate", "secret", old.Name, "--overwrite", "kubectl-ops/token="+record).WantExit(0)
	binding := &rbacv1.RoleBinding{
		ObjectMeta: e.meta("old-1"), RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: "ci"}},
	}
	binding.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: old.Name, UID: old.UID}}
	e.Add(binding)
	owners := func() string {
		return e.Kubectl("get", "rolebindings", "-o=jsonpath={.items[*].metadata.ownerReferences[*].name}").Stdout
	}
	fresh := e.rotate("old")
	e.Eventually("the successor to own the binding", func() bool { return owners() == fresh.Name })
	e.tokens("revoke", "old", noWait).WantExit(0)
	e.Eventually("the garbage collector", func() bool { return owners() == "" })
}
