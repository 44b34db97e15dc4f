package compat_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestPromiseScriptPlan(t *testing.T) {
	s := &script{Env: harness.New(t)}
	a, b := twoNodes(s.Env)
	s.Create(
		s.Deployment("web", 1).On(a).MinAvailable("1"), s.StatefulSet("db", 2).On(a, b).EmptyDir(), s.Job("job", 1).On(a),
		s.ReplicationController("old", 2).On(a, b).Critical(), s.Pod("bare").On(a), s.DaemonSet("agent").Requests("cpu", "1"),
	)
	const allowed = " --ignore-daemonsets --delete-emptydir-data --force"
	s.document("plan NS-a -o json")
	s.document("plan NS-a -o yaml --accept BudgetNeverAllows=NS/web --wait-for-jobs" + allowed)
	s.document("plan NS-a -o json --zero-downtime --accept Downtime=NS/bare" + allowed)
	s.document("plan NS-a -o json --disable-eviction" + allowed)
	s.document("plan NS-a -o json --required")
	s.exit("plan NS-a" + allowed)
	s.exit("plan NS-a --fail-on blocker --parallel 2 --node-timeout 1m --reason why --uncordon-on-failure --cache-dir cache" + allowed)
	s.lines("plan node/NS-a -o name --fail-on blocker" + allowed)
	s.lines("plan NS-a -o jsonpath={.outcome}")
	s.lines("plan NS-a -o go-template={{.kind}}")
	s.lines("plan NS-a -o custom-columns=NAME:.name --no-headers")
	s.document("plan NS-missing -o json")
	s.lines("drain NS-a")
	s.document("drain NS-a -o json")
	s.wantAsReleased("plan")
}

func TestPromiseScriptDrain(t *testing.T) {
	s := &script{Env: harness.New(t)}
	a, _ := twoNodes(s.Env)
	s.Create(s.Deployment("web", 1).On(a), s.Pod("one").On(a).Label("go", "one"), s.Pod("two").On(a).Label("go", "two"), s.Pod("three").On(a).Label("go", "three"))
	s.lines("drain NS-a --force --dry-run")
	s.lines("drain NS-a --force --dry-run=server")
	s.document("drain NS-a --force --dry-run -o json")
	s.lines("drain NS-a --force --pod-selector go=one")
	s.lines("drain node NS-a --force --pod-selector go=two --disable-eviction")
	s.document("drain NS-a --force --pod-selector go=three -o json")
	s.lines("uncordon NS-a --dry-run")
	s.lines("uncordon NS-a")
	s.lines("uncordon NS-a")
	s.lines("drain NS-a --zero-downtime --reason kernel")
	s.lines("drain NS-a -o name")
	s.document("uncordon -l sandbox/pool=NS -o json")
	s.lines("drain NS-missing")
	s.lines("drain NS-missing --ignore-not-found")
	s.lines("drain")
	s.lines("drian NS-a")
	s.document("version -o json")
	s.wantAsReleased("drain")
}

func TestPromiseScriptUnfinishedDrain(t *testing.T) {
	s := &script{Env: harness.New(t)}
	a, _ := twoNodes(s.Env)
	s.StatefulSet("db", 1).On(a).MinAvailable("1").ReplacementsUnready().Create()
	for _, signal := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		const line = "drain NS-a --uncordon-on-failure -o json"
		s.keepDocument(line+", then "+signal.String(), s.Start(words(s.Env, line)...).WaitFor("db-0", "waiting").Signal(signal).Wait())
	}
	s.exit("drain NS-a --timeout 1s")
	s.DeleteBudget("db")
	const line = "drain NS-a --wait-for-ready -o json"
	s.keepDocument(line+", then interrupt", s.Start(words(s.Env, line)...).WaitFor("0 of 1").Interrupt())

	b := s.Node("c")
	s.Pod("slow").On(b).Finalizer("example.com/hold").Create()
	drain := s.Start("drain", b, "--force").WaitFor("waiting", "example.com/hold")
	s.DeleteNode(b)
	s.keepLines("drain NS-c --force, whose node is deleted", drain.Wait())
	s.wantAsReleased("unfinished-drain")
}

func TestPromiseScriptRoll(t *testing.T) {
	s := &script{Env: harness.New(t)}
	a := s.Node("a", harness.Zone("one"), harness.Taint("old"))
	s.Node("b", harness.Zone("two"))
	s.StatefulSet("db", 1).On(a).Create()
	s.upgrade = []string{"--expect-reboot=false", "--expect-replacement=false"}
	const roll = "roll --lease NS/roll "
	s.document(roll + "NS-a --dry-run -o json -- true")
	s.lines(roll + "NS-a --run-id first -- true")
	s.lines(roll + "NS-a --run-id first -- true")
	s.document(roll + "NS-a --run-id first -o json -- true")
	s.document(roll + "NS-a --verify true -o json -- true")
	s.document(roll + "NS-a -o json -- false")
	s.lines(roll + "NS-a --uncordon-on-failure -- false")
	s.lines(roll + "NS-a -- kubectl delete node NS-a")
	s.lines(roll + "NS-a")
	s.wantAsReleased("roll")
}

func TestPromiseScriptServiceAccountTokens(t *testing.T) {
	s := &script{Env: harness.New(t)}
	addAccount(s.Env)
	legacy := addLegacyToken(s.Env)
	const mine = " -n NS -l test=NS"
	s.lines("tokens wait ci-token")
	s.lines("wait-for-token ci-token -o token")
	s.document("tokens wait ci-token -o json")
	s.lines("tokens create ci --dry-run")
	bound := s.lines("tokens create ci --name deploy --labels test=NS --description deploys").Stdout
	s.document("tokens create ci --name vault --audience vault -o json")
	s.document("tokens create ci -o kubeconfig")
	s.lines("tokens create ci --name file --output-file token")
	s.document("tokens list -o json" + mine)
	s.lines("list-tokens -o name" + mine)
	s.exit("tokens list --exit-code" + mine)
	s.exit("tokens list --exit-code --status Expired" + mine)
	s.document("tokens describe deploy -o json")
	s.keepDocument("tokens inspect -o json < bound", s.WithStdin(bound).Ops("tokens", "inspect", "-o", "json"))
	s.keepDocument("tokens inspect --offline -o json < legacy", s.WithStdin(legacy).Ops("tokens", "inspect", "--offline", "-o", "json"))
	s.lines("tokens rotate deploy --keep-previous")
	s.lines("tokens rotate file --output-file token --wait=false")
	s.lines("tokens rotate file --wait=false -- cp /dev/stdin token")
	s.document("tokens rotate vault --wait=false -o json")
	s.lines("tokens revoke deploy --dry-run")
	s.document("tokens revoke deploy --wait=false -o json")
	s.lines("tokens delete file --wait=false")
	s.keepLines("tokens revoke --stdin < legacy", s.WithStdin(legacy).Ops("tokens", "revoke", "--stdin", "--wait=false"))
	s.lines("tokens revoke missing")
	s.lines("tokens revoke missing --ignore-not-found")
	s.lines("tokens wait missing --timeout 1s")
	s.wantAsReleased("service-account-tokens")
}

func TestPromiseScriptPrune(t *testing.T) {
	s := &script{Env: harness.New(t)}
	addAccount(s.Env)
	s.lines("tokens create ci --labels test=NS")
	s.Kubectl("delete", "serviceaccount", "ci").WantExit(0)
	s.document("tokens list -n NS -l test=NS -o json")
	s.document("tokens prune -n NS -l test=NS --dry-run -o json")
	s.lines("tokens prune -n NS -l test=NS")
	s.document("tokens list -n NS -l test=NS -o json")
	s.wantAsReleased("prune")
}

func TestPromiseScriptBootstrapTokens(t *testing.T) {
	s := &script{Env: harness.New(t)}
	const create = "tokens create --type bootstrap --labels test=NS"
	s.lines(create + " -o join-command")
	s.document(create + " --name join-NS --description joins -o json")
	s.document("tokens list -l test=NS --show-secrets -o json")
	s.lines("tokens rotate join-NS --wait=false")
	s.lines("tokens revoke join-NS --wait=false")
	s.wantAsReleased("bootstrap-tokens")
}
