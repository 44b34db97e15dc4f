package files

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
	"github.com/kubectl-ops/kubectl-ops/test/standin"
)

// dumpKinds is what docs/plan-from-files.md says to dump.
const dumpKinds = "nodes,namespaces,pods,deploy,rs,sts,ds,rc,jobs,pdb,pvc,pv,svc,netpol,crd,validatingwebhookconfigurations,mutatingwebhookconfigurations"

const password = "hunter2"

// troubledNode returns a node with a finding from each kind that a plan reads.
func troubledNode(e *harness.Env) (node string, reasons []string) {
	a, b := e.Node("a", harness.Zone("old")), e.Node("b")
	e.ClaimTiedTo("data", corev1.LabelTopologyZone, "old")
	e.Create(
		e.DaemonSet("agent"),
		e.Deployment("frozen", 2).On(a, b).MinAvailable("2"),
		e.Deployment("single", 1).On(a).EmptyDir().Service().Annotate("karpenter.sh/do-not-disrupt", "true").Annotate("note", password),
		e.StatefulSet("db", 1).On(a).Claim("data"),
		e.ReplicationController("old", 2).On(a, b),
		e.Job("report", 1).On(a),
		e.Pod("debug").On(a).Template(func(template *corev1.PodTemplateSpec) {
			container := &template.Spec.Containers[0]
			container.Args, container.Env = []string{password}, []corev1.EnvVar{{Name: "PASSWORD", Value: password}}
		}),
	)
	return a, []string{"DaemonSet", "LocalStorage", "Unmanaged", "BudgetNeverAllows", "DoNotDisrupt", "Downtime", "PinnedToNode"}
}

// wantSamePlan compares all but the description of the input.
func wantSamePlan(t *testing.T, what string, got, want *harness.Result) {
	t.Helper()
	type plan struct{ Outcome, Message, Nodes, Findings json.RawMessage }
	encode := func(result *harness.Result) string {
		text, err := json.MarshalIndent(harness.Decode[plan](result), "", " ")
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	if encode(got.WantExit(want.Code)) != encode(want) {
		t.Errorf("the plan from %s differs from the live one", what)
	}
}

// This runs alone, since the findings about room count the nodes of the whole cluster.
func TestADumpAndASavedPlanGiveTheLiveFindings(t *testing.T) {
	e := harness.Shared(t)
	node, reasons := troubledNode(e)
	for _, format := range []string{"json", "yaml"} {
		e.WriteFile("dump."+format, e.Kubectl("get", dumpKinds, "-A", "-o", format).WantExit(0).Stdout)
	}
	offline := e.WithEnv("KUBECONFIG=/nonexistent")
	for _, flag := range []string{"--force=false", "--zero-downtime"} {
		live := e.Ops("plan", node, "-o", "json", flag, "--save", "saved.json").WantExit(3)
		for _, file := range []string{"dump.json", "dump.yaml", "saved.json"} {
			wantSamePlan(t, file, offline.Ops("plan", node, "-o", "json", flag, "-f", file), live)
		}
	}
	requests := len(e.Requests())
	report := e.WithStdin(e.ReadFile("dump.json")).Ops("plan", node, "-o", "json", "-f", "-").WantExit(3).Report()
	for _, reason := range reasons {
		report.Finding(reason)
	}
	harness.Equal(t, "requests", len(e.Requests()), requests)
	harness.Equal(t, "the password is in the dump", strings.Contains(e.ReadFile("dump.json"), password), true)
	harness.Equal(t, "the password is saved", strings.Contains(e.ReadFile("saved.json"), password), false)
	e.Kubectl("get", "-f", "saved.json", "-o", "name", "--ignore-not-found").WantExit(0).WantStdout("deployment.apps/frozen")
}

func TestADumpGivesTheLiveFindingsOnJobsWebhooksAndCustomOwners(t *testing.T) {
	t.Parallel()
	e := harness.Private(t, sandbox.Options{})
	a, b := e.Node("a"), e.Node("b")
	standin.Task{Name: "step", Node: a}.Start(e)
	standin.WorkerSet{Name: "workers", Nodes: []string{a, b}}.Start(e)
	e.AddBudget("workers", policyv1.PodDisruptionBudgetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "workers"}}, MinAvailable: harness.Amount("100%"),
	})
	standin.CloudNativePG{Name: "db", Nodes: []string{a, b}}.Start(e)
	standin.KubeVirt{Name: "vm", Node: a}.Start(e)
	e.Create(e.Job("report", 1).On(a), e.Deployment("policy", 1).On(a).Service())
	e.Kubectl("patch", "job", "report", "-p", `{"spec":{"backoffLimit":0}}`).WantExit(0)
	e.PodWebhook("policy.example.test", "policy", e.Namespace)

	customKinds := strings.ReplaceAll(e.Kubectl("get", "crd", "-o", "jsonpath={.items[*].metadata.name}").WantExit(0).Stdout, " ", ",")
	dump := func(kinds string) {
		e.WriteFile("dump.json", e.Kubectl("get", kinds, "-A", "-o", "json").WantExit(0).Stdout)
	}
	dump(dumpKinds + "," + customKinds)
	for _, flags := range [][]string{{a}, {a, "--zero-downtime"}, {"--each"}} {
		plan := append([]string{"plan", "-o", "json"}, flags...)
		live := e.Ops(append(plan, "--save", "saved.json")...).WantExit(3)
		for _, file := range []string{"dump.json", "saved.json"} {
			wantSamePlan(t, file, e.Ops(append(plan, "-f", file)...), live)
		}
	}
	e.Ops("plan", a, "-f", "dump.json").WantExit(3).WantNo("the input has no w", "the input has no c").
		WantStdout("LastWebhookBackend", "OperatorManaged", "BudgetNeverAllows", "WorkLost", "Job "+e.Namespace+"/report", "Task "+e.Namespace+"/step")

	dump(dumpKinds)
	e.Ops("plan", a, "-f", "dump.json").WantStderr("the input has no ", "virtualmachineinstances.kubevirt.io", "workersets.")
	dump(strings.Replace(dumpKinds, "crd,", "", 1))
	e.Ops("plan", a, "-f", "dump.json").WantStderr("the input has no customresourcedefinitions")
}

func TestClusterInfoDump(t *testing.T) {
	e := harness.New(t)
	a, b := e.Node("a"), e.Node("b")
	e.Create(e.Deployment("single", 1).On(a), e.StatefulSet("db", 2).On(a, b))
	dump := []string{"cluster-info", "dump", "--namespaces", e.Namespace}
	e.Kubectl(append(dump, "--output-directory", "dump")...).WantExit(0)
	e.WriteFile("json.txt", e.Kubectl(dump...).WantExit(0).WantStdout("==== START logs").Stdout)
	e.WriteFile("yaml.txt", e.Kubectl(append(dump, "-o", "yaml")...).WantExit(0).Stdout)

	for _, path := range []string{"dump", "json.txt", "yaml.txt"} {
		e.Ops("plan", a, "-f", path).WantExit(1).WantNo("Orphaned").WantStderr("the input has no ", "poddisruptionbudgets").
			WantStdout("Deployment "+e.Namespace+"/single would lose its only ready pod", "Could not read statefulsets (not in the input)", "add them to the input")
	}
	e.WriteFile("more.yaml", e.Kubectl("get", "statefulsets", "-o", "yaml").WantExit(0).Stdout)
	e.Ops("plan", a, "-f", "dump", "-f", "more.yaml").WantExit(0)
}

func TestAFailedPlanLeavesTheSavedFileAlone(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a")
	e.WriteFile("saved.json", "earlier")
	e.Ops("plan", a+"-typo", "--save", "saved.json").WantExit(1)
	harness.Equal(t, "the file", e.ReadFile("saved.json"), "earlier")
	e.Ops("plan", a, "--save", "missing/saved.json").WantExit(1).WantStderr("cannot write missing/saved.json")
}
