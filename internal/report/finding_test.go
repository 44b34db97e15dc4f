package report_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func downtimeOf(name, node string) report.Finding {
	workload := cluster.KindDeployment.Named("shop", name)
	pod := &cluster.Pod{Namespace: "shop", Name: name + "-" + node, Node: node}
	return report.NewFinding(report.Downtime, name+" goes down", report.Accept(report.Downtime, workload)).OnPod(pod, workload)
}

func TestFindingsMergeByCauseAndSortWorstFirst(t *testing.T) {
	blocker := report.NewFinding(report.Forbidden, "no right").OnNodes("c")
	merged := report.Findings{downtimeOf("web", "b"), downtimeOf("api", "a"), blocker, downtimeOf("web", "a")}.Merged()
	if got, want := merged.Summary(), "1 Forbidden, 2 Downtime"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
	if got, want := fmt.Sprint(merged[1].Nodes, merged[1].Pods, merged[1].Objects), "[a b] [shop/web-a shop/web-b] [Deployment shop/web]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := merged.Beyond(report.Findings{downtimeOf("web", "z")}).Summary(); got != "1 Forbidden, 1 Downtime" {
		t.Errorf("beyond a known cause on another node: got %s", got)
	}
	if failing := merged.Failing(report.Stall); len(failing) != 1 || !failing.Nodes().Has("c") {
		t.Errorf("at Stall: got %+v", failing)
	}
}

func TestAcceptances(t *testing.T) {
	for text, want := range map[string]string{
		"downtime": "true", "Downtime=shop": "true", "Downtime=shop/web": "true",
		"Downtime=shop/api": "false", "Downtime=other/web": "false", "NoRoom": "false", "LastWebhookBackend": "false",
		"Downtime=": "use REASON", "Downtime=a/b/c": "use REASON", "Unmanaged": "cannot be accepted", "Typo": "unknown reason",
	} {
		acceptance, err := report.ParseAcceptance(text)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(report.Acceptances{acceptance}.Apply(downtimeOf("web", "a")).Accepted)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestAnAcceptFixAcceptsItsOwnFinding(t *testing.T) {
	finding := downtimeOf("web", "a")
	acceptance, err := report.ParseAcceptance(finding.Fixes[0].Flags[1])
	if err != nil || (report.Acceptances{acceptance}).Apply(finding).Fails(report.Risk) {
		t.Errorf("%v does not: %v", finding.Fixes[0].Flags, err)
	}
}

func TestEditNamesTheGroupOfACustomKind(t *testing.T) {
	database := cluster.Ref{Group: "example.com", Kind: "Cluster", Namespace: "shop", Name: "db"}
	if got, want := fmt.Sprint(report.Do("edit it").Edit(database, cluster.Manager{}).Command), "[kubectl edit cluster.example.com/db -n shop]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := report.Do("edit it").Edit(database, cluster.Manager{Tool: "Helm"}).Command; got != nil {
		t.Errorf("an object of Helm's is edited by %v", got)
	}
}

func TestACommandEndsAsItsWorstNode(t *testing.T) {
	for want, outcomes := range map[report.Outcome][]report.Outcome{
		report.Drained: {report.Drained, report.Gone}, report.TimedOut: {report.Drained, report.TimedOut},
		report.Failed: {report.TimedOut, report.Refused}, report.Interrupted: {report.Failed, report.Interrupted},
	} {
		var result report.Report
		result.Update(report.NodeReport{Name: "b", Outcome: outcomes[1]})
		result.Update(report.NodeReport{Name: "a", Outcome: outcomes[0]})
		if result.Conclude(report.Drained); result.Outcome != want || fmt.Sprint(report.NamesOf(result.Nodes)) != "[a b]" {
			t.Errorf("%v: got %s for %v, want %s", outcomes, result.Outcome, report.NamesOf(result.Nodes), want)
		}
	}
}
