package nodeprinters

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

const (
	// findingsPerReason keeps a plan of a hundred nodes readable; -o wide and JSON have them all.
	findingsPerReason = 5
	namesPerLine      = 3
)

// wordFindings fills in each finding's Fix, and sorts those of one severity and reason by their text.
func wordFindings(findings report.Findings) report.Findings {
	worded := append(report.Findings{}, findings...)
	for i := range worded {
		worded[i].Fix = report.Sentence(worded[i].Fixes)
	}
	slices.SortStableFunc(worded, func(a, b report.Finding) int {
		return cmp.Or(a.Severity.Compare(b.Severity), cmp.Compare(a.Reason, b.Reason),
			cmp.Compare(a.Message, b.Message), cmp.Compare(a.Fix, b.Fix))
	})
	return worded
}

// printFindings writes findings in groups, one for each reason. Blockers are never cut
// short, since each must be dealt with before the next run.
func printFindings(w io.Writer, found report.Findings, complete bool) {
	findings := wordFindings(found)
	for start := 0; start < len(findings); {
		end := start + 1
		for end < len(findings) && findings[end].Reason == findings[start].Reason &&
			findings[end].Severity == findings[start].Severity {
			end++
		}
		printFindingGroup(w, findings[start:end], complete || findings[start].Severity == report.Blocker)
		start = end
	}
}

func printFindingGroup(w io.Writer, group report.Findings, complete bool) {
	printers.Line(w, "%s: %s", group[0].Severity, group[0].Reason)
	shown := group
	if !complete {
		shown = group[:min(len(group), findingsPerReason)]
	}
	for i, finding := range shown {
		if finding.Accepted {
			printers.Line(w, "  %s (accepted)", finding.Message)
			continue
		}
		printers.Line(w, "  %s", finding.Message)
		if len(finding.Pods) > 0 {
			printers.Line(w, "    %s on %s", listOf(finding.Pods, complete), listOf(finding.Nodes, false))
		}
		if next := i + 1; next == len(shown) || shown[next].Fix != finding.Fix || shown[next].Accepted {
			printers.Line(w, "    fix: %s", finding.Fix)
		}
	}
	if hidden := len(group) - len(shown); hidden > 0 {
		printers.Line(w, "  ... and %d more; -o wide or -o json lists them all", hidden)
	}
}

// listOf names the first few, unless the list is to be complete.
func listOf(names []string, complete bool) string {
	if complete || len(names) <= namesPerLine {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:namesPerLine], ", "), len(names)-namesPerLine)
}
