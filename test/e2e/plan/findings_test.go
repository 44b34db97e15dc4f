package plan

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/test/harness"
	"github.com/kubectl-ops/kubectl-ops/test/sandbox"
)

func TestBlockersAndTheirFlags(t *testing.T) {
	e := harness.New(t)
	a, b := e.Node("a"), e.Node("b")
	orphan := e.Pod("orphan").On(a).OwnedBy("apps/v1", "ReplicaSet", "lost")
	e.Create(e.Deployment("cache", 2).On(a, b).EmptyDir(), e.Pod("bare").On(a), orphan)
	e.DaemonSet("agent").Create()

	report := planned(e.Shell, 3, a)
	harness.Equal(t, "outcomes", report.Outcome+" "+report.Node(a).Outcome, "Refused Refused")
	flags := flagsOf(
		wantFinding(t, report, "Blocker", "DaemonSet", e.Namespace+"/agent"),
		wantFinding(t, report, "Blocker", "LocalStorage", e.Namespace+"/cache"),
		wantFinding(t, report, "Blocker", "Unmanaged", e.Namespace+"/bare"),
		wantFinding(t, report, "Blocker", "Orphaned", e.Namespace+"/lost"),
	)
	harness.Equal(t, "findings with the flags", len(planned(e.Shell, 0, append(flags, a)...).Findings), 0)
}

func TestFindingsThatCanBeAccepted(t *testing.T) {
	e := harness.New(t)
	a, b := e.Node("a"), e.Node("b")
	e.Create(
		e.Deployment("single", 1).On(a),
		e.Deployment("training", 2).On(a, b).Annotate("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
		e.Deployment("stubborn", 2).On(a, b).Tolerate(corev1.TaintNodeUnschedulable),
		e.Deployment("held", 2).On(a, b).Finalizer("example.com/backup"),
	)

	report := planned(e.Shell, 3, a)
	flags := flagsOf(
		wantFinding(t, report, "Stall", "Finalizer", e.Namespace+"/held", "example.com/backup"),
		wantFinding(t, report, "Risk", "Downtime", e.Namespace+"/single", "only ready pod"),
		wantFinding(t, report, "Risk", "DoNotDisrupt", e.Namespace+"/training", "safe-to-evict=false"),
		wantFinding(t, report, "Risk", "ReturnsToNode", e.Namespace+"/stubborn", "tolerates the cordon"),
	)
	accepted := planned(e.Shell, 0, append(flags, a, "--fail-on=risk")...).Findings
	harness.Equal(t, "findings kept", len(accepted), 4)
	for _, finding := range accepted {
		harness.Equal(t, finding.Reason+" accepted", finding.Accepted, true)
	}
}

func TestNodeWithNoStatus(t *testing.T) {
	e := harness.New(t)
	a := e.Node("a")
	silent := e.Node("silent", harness.Label(sandbox.DeadKubeletLabel, "true"), func(node *corev1.Node) { node.Status = corev1.NodeStatus{} })
	e.Create(e.Deployment("web", 1).On(a), e.Pod("bare").On(silent).NoWait())

	finding := wantFinding(t, planned(e.Shell, 3, silent, "--force"), "Stall", "NodeNotReady", silent)
	planned(e.Shell, 0, append(flagsOf(finding), silent, "--force")...)
	wantFinding(t, planned(e.Shell, 0, a), "Risk", "NoRoom", "1 is not Ready")
}

func TestFailOnAndAccept(t *testing.T) {
	e := harness.New(t)
	a, b := e.OldNode("a"), e.Node("b")
	e.Create(e.Deployment("single", 1).On(a), e.Deployment("frozen", 2).On(a, b).MaxUnavailable("0"))
	stall := "--accept=BudgetNeverAllows"

	planned(e.Shell, 3, a)
	planned(e.Shell, 0, a, "--fail-on=blocker")
	planned(e.Shell, 0, a, stall+"="+e.Namespace)
	planned(e.Shell, 3, a, stall+"=elsewhere", stall+"="+e.Namespace+"/single")
	planned(e.Shell, 3, a, stall, "--fail-on=risk")

	e.Ops("drain", a, "--fail-on=stall").WantExit(3).WantStderr("BudgetNeverAllows", "nothing was changed")
	e.Ops("drain", a, stall, "--fail-on=risk").WantExit(3).WantStderr("1 Downtime")
	harness.Equal(t, "cordoned", e.Cordoned(a), false)

	// By default a drain says the same, and goes ahead.
	drain := e.Start("drain", a).WaitFor("Stall: BudgetNeverAllows").WaitFor("Risk: Downtime").WaitFor("pod/single", "evicted")
	e.DeleteBudget("frozen")
	drain.Wait().WantExit(0)

	report := e.Ops("drain", b, "-o", "json", "--fail-on=risk", "--accept=Downtime", "--accept=NoRoom="+e.Namespace).WantExit(0).Report()
	harness.Equal(t, "outcome", report.Outcome, "Drained")
	harness.Equal(t, "NoRoom accepted", report.Finding("NoRoom").Accepted, true)
}

func TestDryRunHasTheSameFindings(t *testing.T) {
	e := harness.New(t)
	a, b := e.Node("a"), e.Node("b")
	e.Deployment("web", 3).On(a, a, b).Requests("cpu", "20").MaxUnavailable("1").Create()
	// The messages count all nodes, and other tests are adding theirs.
	fixes := func(report harness.Report) (list []string) {
		for _, finding := range report.Findings {
			list = append(list, finding.Reason+": "+finding.Fix)
		}
		return list
	}
	dryRun := e.Ops("drain", a, "--dry-run=client", "-o", "json").WantExit(0).Report()
	wantFinding(t, dryRun, "Stall", "BudgetNeedsRoom")
	harness.SameItems(t, "findings", fixes(dryRun), fixes(planned(e.Shell, 3, a)))
}
