package printers

import (
	"reflect"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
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
	format, err := ParseFormat(output, false, ReportStyles())
	must(t, err)
	var printed strings.Builder
	result := reportSaying(text)
	for _, layout := range []Layout{PodRows, NodeRows, RequiredRows, OutcomeRows} {
		must(t, PrintReport(&printed, format, result, layout))
	}

	progress := DrainProgress{Results: &printed, Messages: &printed}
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
			attacked, calm := printAll(t, output, hostile), printAll(t, output, "calm")
			wantHarmless(t, attacked)
			// YAML folds a long string, within its quotes.
			if got, want := strings.Count(attacked, "\n"), strings.Count(calm, "\n"); got != want && output != "yaml" {
				t.Errorf("%d lines, where harmless text makes %d:\n%s", got, want, attacked)
			}
		})
	}
}

func TestDocumentsKeepTextExactly(t *testing.T) {
	// YAML spells out direction overrides, and keeps all else.
	for style, text := range map[Style]string{JSON: hostile, YAML: strings.NewReplacer("\u202e", "", "\u2066", "").Replace(hostile)} {
		want := map[string]string{"hostile": text, "lines": "a\nkind: Forged\n", "markup": "<a & b>"}
		var printed strings.Builder
		must(t, PrintDocument(&printed, Format{Style: style}, want, ""))
		var got map[string]string
		must(t, yaml.Unmarshal([]byte(printed.String()), &got))
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: read back %q from %s", style, got, printed.String())
		}
	}
}

func TestBadFormats(t *testing.T) {
	for output, want := range map[string]string{
		"xml":                 "use one of json, yaml",
		"token":               "unknown output format",
		"json=x":              "unknown output format",
		"jsonpath":            "needs a template",
		"jsonpath={.a":        "invalid -o jsonpath",
		"go-template={{.a":    "invalid -o go-template",
		"custom-columns=NAME": "invalid -o custom-columns",
	} {
		if _, err := ParseFormat(output, false, ReportStyles()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("-o %s: got %v, want %q", output, err, want)
		}
	}
}

func TestFailedTemplateShowsNoneOfTheDocument(t *testing.T) {
	for _, output := range []string{"jsonpath={.items[9]}", "go-template={{index .items 9}}"} {
		format, err := ParseFormat(output, false, ReportStyles())
		must(t, err)
		var printed strings.Builder
		err = PrintDocument(&printed, format, map[string][]string{"items": {"secret-value"}}, "")
		if err == nil || strings.Contains(err.Error()+printed.String(), "secret-value") {
			t.Errorf("-o %s: printed %q and returned %v", output, printed.String(), err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
