package printers

import (
	"bytes"
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"pgregory.net/rapid"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func TestTextStaysTextInMarkdown(t *testing.T) {
	pieces := []string{"a", "1", " ", "|", "`", `\`, "*", "_", "~~", "<b>", "<!--", "&amp;", "[x](y)", "![x](y)", "\n", "# ", "- ", "$", ".", ":", "/",
		"https://example.com/a_b", "www.example.com", "@team", "a@example.com", "#12", ":ship:"}
	cell := regexp.MustCompile(`(?s)<td>x(.*)x</td>\n<td>next</td>`)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "text"), "")
		document := NewMarkdown()
		document.Table("Title", Table{Headers: []string{"A", "B"}, Rows: [][]string{{"x" + text + "x", "next"}}})
		var rendered bytes.Buffer
		if err := goldmark.New(goldmark.WithExtensions(extension.GFM)).Convert(document.Bytes(), &rendered); err != nil {
			t.Fatal(err)
		}
		match := cell.FindStringSubmatch(strings.NewReplacer("<code>", "", "</code>", "").Replace(rendered.String()))
		if match == nil || strings.Contains(match[1], "<") || html.UnescapeString(match[1]) != Clean(text) {
			t.Fatalf("%s\nrenders as\n%s", document, &rendered)
		}
	})
}

func TestMarkdownNotifiesNobody(t *testing.T) {
	got := NewMarkdown().escape("ask @team/ops about #12, at system:serviceaccount:ci:deployer in shop/web-1.")
	if want := "ask `@team/ops` about `#12`, at `system:serviceaccount:ci:deployer` in shop/web-1."; got != want {
		t.Errorf("got %s, want %s", got, want)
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
	if err := PrintReport(&out, Format{Style: Markdown}, result, PhaseRows); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"## kubectl ops: Failed", "| last | - | Failed |", "| it broke |", "And 4900 more", "| Deployment shop/web | 2 | 1 | 0 | 4.5s |"} {
		if !strings.Contains(out.String(), want) || out.Len() > 65536 {
			t.Fatalf("no %q, or too long:\n%s", want, &out)
		}
	}
}

func TestMarkdownFitsACommentWhateverTheNames(t *testing.T) {
	for _, length := range []int{60, 253, 100_000} {
		name := strings.Repeat("<", length)
		document := NewMarkdown()
		for range 5 {
			document.Paragraph("Warning", name)
			document.Table("Title", Table{Headers: []string{"A", "B"}, Rows: slices.Repeat([][]string{{name, name}}, 1+20_000/length)})
		}
		if document.Len() > 65536 || !strings.Contains(document.String(), "more, which") {
			t.Errorf("names of %d characters give %d", length, document.Len())
		}
	}
}
