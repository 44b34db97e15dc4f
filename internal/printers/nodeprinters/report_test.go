package nodeprinters

import (
	"strings"
	"testing"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
	"github.com/kubectl-ops/kubectl-ops/test/screen"
)

func reportSaying(text string) report.Report {
	pod := report.PodReport{
		Namespace: text, Name: text, Reason: text, WaitingFor: text, Outcome: report.PodRemaining,
		Owner: &report.OwnerName{Kind: cluster.Kind(text), Name: text},
	}
	return report.Report{
		Nodes: []report.NodeReport{{Name: text, Outcome: report.Planned, WaitingFor: []string{text}, Pods: []report.PodReport{pod}}},
		Findings: report.Findings{{
			Severity: report.Blocker, Reason: report.Forbidden,
			Nodes: []string{text}, Pods: []string{text}, Message: text, Fixes: []report.Fix{report.Explain(text).Kubectl(text)},
		}},
	}
}

// printAll shows one text from the cluster in every field of every table and message.
func printAll(t *testing.T, output, text string) string {
	t.Helper()
	var format printers.Format
	must(t, format.Parse(output, printers.TableStyles(printers.Wide)))
	var printed strings.Builder
	result := reportSaying(text)
	for _, layout := range []Layout{PodRows, NodeRows, RequiredRows, OutcomeRows} {
		must(t, PrintReport(&printed, format, result, layout))
	}

	progress := Progress{Results: &printed, Messages: &printed}
	for _, kind := range []report.EventKind{report.FindingsAdded, report.NodeCordoned, report.Waiting, report.Warned, report.NodeStopped} {
		progress.Listen(report.Event{Kind: kind, Node: text, Text: text, Findings: result.Findings, Report: result.Nodes[0]})
	}
	return printed.String()
}

func TestClusterTextForgesNothing(t *testing.T) {
	for _, output := range []string{
		"", "wide", "name", "json", "yaml",
		"jsonpath={..name}", "jsonpath={.nodes}{.items}", "go-template={{.nodes}}{{.items}}", "custom-columns=NAME:.name,PODS:.pods[*].name",
	} {
		t.Run(output, func(t *testing.T) {
			attacked, calm := printAll(t, output, screen.Hostile), printAll(t, output, "calm")
			screen.WantHarmless(t, attacked)
			// YAML folds a long string, within its quotes.
			if got, want := strings.Count(attacked, "\n"), strings.Count(calm, "\n"); got != want && output != "yaml" {
				t.Errorf("%d lines, where harmless text makes %d:\n%s", got, want, attacked)
			}
		})
	}
}

func TestALongMarkdownReportKeepsWhatFailed(t *testing.T) {
	result := report.Report{Outcome: report.Failed, Message: "node last: it broke", Nodes: make([]report.NodeReport, 5000)}
	for i := range result.Nodes {
		result.Nodes[i] = report.NodeReport{Name: "worker", Outcome: report.Rolled}
	}
	result.Nodes[4999] = report.NodeReport{Name: "last", Outcome: report.Failed, Message: "it broke"}
	result.Workloads = []report.WorkloadCost{{Namespace: "shop", Kind: cluster.KindDeployment, Name: "web", Evictions: 2, ReadyBefore: 1, SecondsDown: 4.5}}
	var out strings.Builder
	if err := PrintReport(&out, printers.Format{Style: printers.Markdown}, result, PhaseRows); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"## kubectl ops: Failed", "| last | - | Failed |", "| it broke |", "And 4900 more", "| Deployment shop/web | 2 | 1 | 0 | 4.5s |"} {
		if !strings.Contains(out.String(), want) || out.Len() > 65536 {
			t.Fatalf("no %q, or too long:\n%s", want, &out)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
