package plan

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

func TestPodTable(t *testing.T) {
	e := harness.New(t)
	a, b := e.Node("a"), e.Node("b")
	web, db, job := e.Deployment("web", 2).On(a, b), e.StatefulSet("db", 2).On(a, b), e.Job("job", 1).On(a)
	e.Create(web, db, job)
	agent := e.DaemonSet("agent").Create()
	onA := func(w *harness.Workload) string { return w.Pods().On(a)[0].Name }

	result := e.Ops("plan", a, "--ignore-daemonsets", "--wait-for-jobs").WantExit(0).WantStderr("No findings.")
	wantRow(t, result, "NODE NAMESPACE POD CLASS ACTION REASON")
	wantRow(t, result, a, e.Namespace, onA(web), "ReplicaSet Evict its Deployment replaces it")
	wantRow(t, result, a, e.Namespace, onA(db), "StatefulSet Evict its StatefulSet replaces it")
	wantRow(t, result, a, e.Namespace, onA(job), "Job Wait --wait-for-jobs")
	wantRow(t, result, a, e.Namespace, onA(agent), "DaemonSet Skip belongs on every node")

	report := planned(e.Shell, 0, "node/"+a, "--ignore-daemonsets", "--disable-eviction", "--pod-selector=app!=db")
	harness.Equal(t, "document", report.APIVersion+" "+report.Kind+" "+report.Outcome, "kubectl-ops/v1 DrainReport Planned")
	harness.Equal(t, "web", report.Pod(onA(web)).Action+" "+report.Pod(onA(web)).Outcome, "Delete Untouched")
	harness.Equal(t, "db", report.Pod(onA(db)).Action, "Skip")
	harness.Equal(t, "writes", len(e.Requests().Changes()), 0)
}

func TestNamedNodesLeaveTogether(t *testing.T) {
	e := harness.New(t)
	a, b := e.Node("a", harness.Zone("old")), e.Node("b", harness.Zone("old"))
	e.Node("c")
	e.Deployment("web", 2).On(a, b).Create()
	old := e.Pool + "," + corev1.LabelTopologyZone + "=old"

	finding := wantFinding(t, planned(e.Shell, 0, "-l", old), "Risk", "Downtime", "all 2 of its ready pods")
	harness.SameItems(t, "nodes", finding.Nodes, []string{a, b})
	harness.Equal(t, "findings without b", len(planned(e.Shell, 0, "-l", old, "--exclude", b).Findings), 0)
}

// This needs a cluster of its own, since it judges every node.
func TestGateOverAllNodes(t *testing.T) {
	t.Parallel()
	e := harness.Private(t, sandbox.Options{})
	a, b, c := e.Node("a"), e.Node("b"), e.Node("c")
	e.Create(e.Deployment("web", 2).On(a, b), e.Deployment("frozen", 1).On(c).MinAvailable("1"))

	result := e.Ops("plan").WantExit(3).WantStdout("Stall: BudgetNeverAllows", "fix: ").WantNo("Downtime")
	wantRow(t, result, "NODE OUTCOME PODS LEAVING WORST FINDINGS")
	wantRow(t, result, a, "Planned 1 1 - -")
	wantRow(t, result, b, "Planned 1 1 - -")
	wantRow(t, result, c, "Refused 1 1 Stall 1 BudgetNeverAllows")
	harness.Equal(t, "nodes that pass", e.Ops("plan", "-o", "name").WantExit(3).Stdout, fmt.Sprintf("node/%s\nnode/%s\n", a, b))
	e.Ops("plan", "--exclude", c).WantExit(0)
	e.Ops("plan", "--zero-downtime").WantExit(0)
}

func TestManyFindingsStayReadable(t *testing.T) {
	const workloads = 8
	e := harness.New(t)
	a := e.Node("a")
	e.Node("b")
	var singles []*harness.Workload
	for i := range workloads {
		singles = append(singles, e.ReplicaSet(fmt.Sprintf("single-%d", i), 1).On(a))
	}
	e.Create(singles...)

	short := e.Ops("plan", a).WantExit(0).WantStdout("... and 3 more")
	harness.Equal(t, "headings", strings.Count(short.Stdout, "Risk: Downtime"), 1)
	harness.Equal(t, "findings under -o wide", len(e.Ops("plan", a, "-o", "wide").Lines("would lose")), workloads)
	harness.Equal(t, "findings in JSON", len(planned(e.Shell, 0, a).Findings), workloads)
}

func TestRequired(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a")
	dns := e.Deployment("dns", 1).On(a).Critical().Requests("cpu", "1")
	mirror := e.Pod("static").On(a).Annotate(corev1.MirrorPodAnnotationKey, "hash").Requests("cpu", "250m").Requests("memory", "1Gi")
	e.Create(dns, mirror, e.Pod("bare").On(a).Requests("cpu", "8"))
	agent := e.DaemonSet("agent").Requests("cpu", "100m").Requests("memory", "512Mi").Create()

	result := e.Ops("plan", a, "--required").WantExit(0).WantNo("bare")
	wantRow(t, result, a, e.Namespace, agent.PodName(), "DaemonSet false 100m 512Mi")
	wantRow(t, result, a, e.Namespace, dns.PodName(), "ReplicaSet true 1 0")
	wantRow(t, result, a, e.Namespace, "static Mirror false 250m 1Gi")
	wantRow(t, result, a, "- (total) - - 1350m 1536Mi")
	harness.Equal(t, "total in JSON", e.Ops("plan", a, "--required", "-o", "jsonpath={.nodes[0].requests.cpu}").WantExit(0).Stdout, "1350m")
}

func TestBadArguments(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a")
	e.Ops("plan", a, "--fail-on=warning").WantExit(2).WantStderr("Blocker, Stall, Risk")
	e.Ops("plan", a, "--accept=Typo").WantExit(2).WantStderr("unknown reason", "Downtime")
	e.Ops("plan", a, "--accept=LocalStorage").WantExit(2).WantStderr("cannot be accepted")
	e.Ops("plan", a, "--accept=Downtime=shop/").WantExit(2).WantStderr("REASON=NAMESPACE/NAME")
	e.Ops("plan", a+"-typo").WantExit(1).WantStderr(a+"-typo", "not found")
	harness.Equal(t, "nodes", len(planned(e.Shell, 0, a+"-typo", "--ignore-not-found").Nodes), 0)
}
