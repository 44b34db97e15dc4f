package files

import (
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
)

func TestEach(t *testing.T) {
	e := harness.New(t)
	a, b := e.Node("a"), e.Node("b")
	e.Node("c")
	e.Deployment("web", 2).On(a, b).Create()
	e.Ops("plan", a, b, "--fail-on", "risk").WantExit(3).WantStdout("Downtime")
	wantRow(t, e.Ops("plan", a, b, "--fail-on", "risk", "--each").WantExit(0), b, "Planned")
}

func TestOnlyNamespace(t *testing.T) {
	e, other := harness.New(t), harness.Shared(t)
	a, b := e.Node("a"), other.Node("b")
	e.Deployment("web", 1).On(a).Create()
	other.Deployment("frozen", 1).On(b).MinAvailable("1").Create()

	e.Ops("plan", a, b, "-n", e.Namespace).WantExit(3).WantStderr("-n has no effect", "--only-namespace")
	e.Ops("plan", a, b, "--only-namespace", e.Namespace).WantExit(0).WantStdout("Downtime").WantNo("frozen", "Warning")
	report := e.Ops("plan", a, b, "--only-namespace", e.Namespace, "--only-namespace", other.Namespace, "-o", "json").WantExit(3).Report()
	harness.Equal(t, "outcomes", report.Node(a).Outcome+" "+report.Node(b).Outcome, "Planned Refused")
	e.Ops("plan", a, b, "--only-namespace", "typo").WantExit(0).WantStderr("namespace typo has no pods")

	blind := e.WithRights(harness.Rule("get,list", "nodes"), harness.Rule("list", "pods"), harness.Rule("get,list", "deployments.apps"), harness.Rule("get,list", "replicasets.apps"))
	blind.Ops("plan", a, "--only-namespace", e.Namespace).WantExit(1).WantStdout("Could not read poddisruptionbudgets")
}

func TestATableOfNodesFoldsDaemonSetsAndShowsCordons(t *testing.T) {
	e := harness.New(t)
	a, b := e.Node("a"), e.Node("b")
	e.Create(e.DaemonSet("logs"), e.DaemonSet("metrics"), e.Deployment("frozen", 1).On(a).MinAvailable("1"))
	e.Ops("drain", b, "--ignore-daemonsets", "--reason", "bad disk").WantExit(0)

	result := e.Ops("plan", "-l", e.Pool, "--each", "--ignore-daemonsets=false").WantExit(3).WantStdout("Stall: BudgetNeverAllows").WantNo("metrics")
	harness.Equal(t, "lines with the flag", len(result.Lines("2 DaemonSets", "--ignore-daemonsets")), 1)
	wantRow(t, result, b, "Refused", "cordoned by ", "bad disk")
	e.Ops("plan", "-l", e.Pool, "--each", "--ignore-daemonsets=false", "-o", "wide").WantExit(3).WantStdout("metrics")
	harness.Equal(t, "findings in JSON", strings.Count(e.Ops("plan", "-l", e.Pool, "--each", "--ignore-daemonsets=false", "-o", "json").Stdout, `"reason": "DaemonSet"`), 2)
	e.Ops("plan", b, "--ignore-daemonsets").WantExit(0).WantStdout("Node "+b+" is cordoned by ", "bad disk")
}

func TestMarkdownIsAllThatStdoutHas(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.OldNode("b")
	e.Node("c")
	e.Create(e.Deployment("web", 1).On(a), e.Deployment("frozen", 1).On(b).MinAvailable("1"))
	markdown := func(exit int, args ...string) *harness.Result {
		result := e.Ops(append([]string{args[0], "-o", "markdown"}, args[1:]...)...).WantExit(exit)
		harness.Equal(t, "the start of stdout", strings.HasPrefix(result.Stdout, "## kubectl ops: "), true)
		return result
	}
	wantRow(t, markdown(3, "plan", b), "| Stall | BudgetNeverAllows |", "frozen")
	wantRow(t, markdown(0, "roll", a, "--expect-reboot=false", "--", "true"), "| 1 | "+a, "Rolled")
	var drain *harness.Result
	e.DoubleDeadline("while the pod is held", func(deadline string) bool {
		drain = markdown(4, "drain", b, "--timeout", deadline, "--reason", "a | b <img>")
		return len(drain.Lines("frozen", "Remaining")) > 0
	})
	wantRow(t, drain, "| "+b, "frozen", "Remaining")
	wantRow(t, markdown(0, "status", b), "| "+b, `a \| b &lt;img&gt;`)
}

func TestAFileInPlaceOfANode(t *testing.T) {
	e := harness.New(t)
	const first, second = "first.yaml", "second.YML"
	e.WriteFile(first, "")
	e.WriteFile(second, "")
	e.Ops("plan", "-f", first, second).WantExit(2).WantStderr(second + " is a file, not a node")
}

func TestAFolderOfManifests(t *testing.T) {
	e := harness.New(t)
	e.WriteFile("version.json", `{"major": "1"}`)
	e.WriteFile("web.yaml", `
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2}}
---
{apiVersion: v1, kind: Pod, metadata: {name: check, annotations: {helm.sh/hook: test}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks: [{name: guard.example.test, rules: [{operations: [CREATE], apiGroups: [""], resources: [pods/eviction]}]}]
`)
	e.Ops("plan", "-f", ".").WantExit(0).WantStderr("skipped", "version.json", "webhook guard.example.test", "Deployment default/web")
	e.Ops("plan", "-f", "web.yaml", "-f", "version.json").WantExit(1).WantStderr("version.json: document 1: it is not a Kubernetes object")
}
