package printers

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// findingsPerReason keeps a plan of a hundred nodes readable; -o wide and JSON have them all.
	findingsPerReason = 5
	namesPerLine      = 3
)

// findingDocument is a finding in words, as text and JSON both show it.
type findingDocument struct {
	Severity report.Severity `json:"severity"`
	Reason   report.Reason   `json:"reason"`
	Nodes    []string        `json:"nodes"`
	Pods     []string        `json:"pods"`
	Objects  []cluster.Ref   `json:"objects"`
	Message  string          `json:"message"`
	Fix      string          `json:"fix"`
	Fixes    []fixDocument   `json:"fixes"`
	Accepted bool            `json:"accepted"`
}

// wordFindings words the findings, and sorts those of one severity and reason by their text.
func wordFindings(findings report.Findings) []findingDocument {
	worded := make([]findingDocument, len(findings))
	for i, f := range findings {
		message, fix := FindingText(f)
		worded[i] = findingDocument{f.Severity, f.Reason, f.Nodes, f.Pods, f.Objects, message, fix, wordFixes(f.Fixes), f.Accepted}
	}
	slices.SortStableFunc(worded, func(a, b findingDocument) int {
		return cmp.Or(a.Severity.Compare(b.Severity), cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Message, b.Message), cmp.Compare(a.Fix, b.Fix))
	})
	return worded
}

// FindingText gives a finding's message, and its fixes as one sentence.
func FindingText(finding report.Finding) (message, fix string) {
	deletion := textIf(finding.DeleteAfter > 0, "; if its pods are still held, --delete-after deletes them after "+finding.DeleteAfter.String())
	return describeCause(finding.Cause) + deletion, describeFixes(finding.Fixes)
}

// printFindings writes findings in groups, one for each reason. Blockers are never cut
// short, since each must be dealt with before the next run.
func printFindings(w io.Writer, found report.Findings, complete bool) {
	findings := wordFindings(found)
	for start := 0; start < len(findings); {
		end := start + 1
		for end < len(findings) && findings[end].Reason == findings[start].Reason && findings[end].Severity == findings[start].Severity {
			end++
		}
		printFindingGroup(w, findings[start:end], complete || findings[start].Severity == report.Blocker)
		start = end
	}
}

func printFindingGroup(w io.Writer, group []findingDocument, complete bool) {
	Line(w, "%s: %s", group[0].Severity, group[0].Reason)
	shown := group
	if !complete {
		shown = group[:min(len(group), findingsPerReason)]
	}
	for i, finding := range shown {
		if finding.Accepted {
			Line(w, "  %s (accepted)", finding.Message)
			continue
		}
		Line(w, "  %s", finding.Message)
		if len(finding.Pods) > 0 {
			Line(w, "    %s on %s", listOf(finding.Pods, complete), listOf(finding.Nodes, false))
		}
		if next := i + 1; next == len(shown) || shown[next].Fix != finding.Fix || shown[next].Accepted {
			Line(w, "    fix: %s", finding.Fix)
		}
	}
	if hidden := len(group) - len(shown); hidden > 0 {
		Line(w, "  ... and %d more; -o wide or -o json lists them all", hidden)
	}
}

// listOf names the first few, unless the list is to be complete.
func listOf(names []string, complete bool) string {
	if complete || len(names) <= namesPerLine {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:namesPerLine], ", "), len(names)-namesPerLine)
}
