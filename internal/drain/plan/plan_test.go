package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	mt "github.com/kubectl-ops/kubectl-ops/test/clustertest"
)

// scenario starts with the nodes a and b, and then a is judged.
type scenario struct {
	name    string
	options plan.Options
	build   func(*mt.Cluster)
	// want lists all findings, as in "Stall Finalizer, Risk Downtime".
	want string
	// says is somewhere in the first finding's message and fix.
	says string
	// never is not.
	never string
}

func summarize(findings report.Findings) string {
	var parts []string
	for _, finding := range findings {
		parts = append(parts, fmt.Sprintf("%s %s%s", finding.Severity, finding.Reason, map[bool]string{true: " accepted"}[finding.Accepted]))
	}
	return strings.Join(parts, ", ")
}

func check(t *testing.T, scenarios []scenario) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			c := mt.NewCluster("a", "b")
			s.build(c)
			findings := plan.Together(c.Index().Snapshot, []string{"a"}, s.options).Findings
			if got := summarize(findings); got != s.want {
				t.Fatalf("got %q, want %q\n%+v", got, s.want, findings)
			}
			if len(findings) == 0 {
				return
			}
			if message, fix := findings[0].Message, report.Sentence(findings[0].Fixes); !strings.Contains(message+"; "+fix, s.says) || s.never != "" && strings.Contains(fix, s.never) {
				t.Errorf("want %q and no %q in %s; %s", s.says, s.never, message, fix)
			}
		})
	}
}

func TestTogetherAndEachAlone(t *testing.T) {
	c := mt.NewCluster("a", "b", "c")
	c.Deployment("web", "a", "b")
	c.Workload(cluster.KindStatefulSet, "db", "a", "b").MaxUnavailable("0")
	snapshot, nodes := c.Index().Snapshot, []string{"a", "b", "c"}

	if got, want := summarize(plan.Together(snapshot, nodes[:2], plan.Options{}).Findings), "Stall BudgetNeverAllows, Risk Downtime"; got != want {
		t.Errorf("together: got %q, want %q", got, want)
	}
	result := plan.EachAlone(snapshot, nodes, plan.Options{}).Report(report.Stall)
	if len(result.Findings) != 1 || !slices.Equal(result.Findings[0].Nodes, nodes[:2]) {
		t.Errorf("each alone: want one finding for both nodes, got %+v", result.Findings)
	}
	for i, want := range []report.Outcome{report.Refused, report.Refused, report.Planned} {
		if got := result.Nodes[i].Outcome; got != want {
			t.Errorf("node %s: got %s, want %s", nodes[i], got, want)
		}
	}
}

func TestRequired(t *testing.T) {
	c := mt.NewCluster("a")
	c.Workload(cluster.KindDaemonSet, "agent", "a").Requests("cpu", "100m").Requests("memory", "64Mi")
	c.Deployment("dns", "a").Requests("cpu", "1").Priority(2_000_000_000)
	c.Deployment("web", "a").Requests("cpu", "2")
	node := plan.EachAlone(c.Index().Snapshot, []string{"a"}, plan.Options{}).Required().Nodes[0]
	if got, want := fmt.Sprint(len(node.Pods), node.Requests.Cpu(), node.Requests.Memory()), "2 1100m 64Mi"; got != want {
		t.Errorf("pods, CPU and memory: got %s, want %s", got, want)
	}
}
