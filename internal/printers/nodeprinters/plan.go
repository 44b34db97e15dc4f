package nodeprinters

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// findingsPerReason is how many Stalls or Risks of one reason are shown; -o wide and JSON have them all.
const findingsPerReason = 5

// printPlanNotes writes what follows a plan's table.
func printPlanNotes(w io.Writer, result report.Report, layout Layout, wide bool) {
	text := &bytes.Buffer{}
	for _, node := range result.Nodes {
		if len(node.Holds) > 0 && layout != NodeRows {
			printers.Line(text, "Node %s is cordoned by %s", node.Name, describeHolders(node.Holds))
		}
	}
	findings, folded := foldDaemonSets(result.Findings, layout == NodeRows && !wide)
	if folded != "" {
		printers.Line(text, "%s: %s", report.Blocker, folded)
	}
	printFindings(text, findings, wide)
	if text.Len() > 0 && len(result.Nodes) > 0 {
		printers.Line(w, "")
	}
	_, _ = text.WriteTo(w)
}

// foldDaemonSets replaces the findings that nearly every node has, and one flag lifts, by a sentence.
func foldDaemonSets(findings report.Findings, wanted bool) (others report.Findings, sentence string) {
	daemonSets := findings.Unaccepted(report.DaemonSet)
	if !wanted || len(daemonSets) == 0 {
		return findings, ""
	}
	others = lists.Reject(findings, func(finding report.Finding) bool {
		return finding.Reason == report.DaemonSet
	})
	return others, fmt.Sprintf("a drain refuses the pods of %s, on %s; pass --ignore-daemonsets to leave them running",
		report.CountOf(len(daemonSets), "DaemonSet"), report.CountOf(len(daemonSets.Nodes()), "node"))
}

// wordFindings fills in each finding's Fix, and sorts those of one severity and reason by their text.
func wordFindings(findings report.Findings) report.Findings {
	worded := append(report.Findings{}, findings...)
	for i := range worded {
		worded[i].Fix = report.Sentence(worded[i].Fixes)
	}
	slices.SortStableFunc(worded, func(a, b report.Finding) int {
		return cmp.Or(a.Compare(b), cmp.Compare(a.Message, b.Message), cmp.Compare(a.Fix, b.Fix))
	})
	return worded
}

// groupFindings words the findings, and puts together those of one severity that have the same key.
func groupFindings(findings report.Findings, key func(report.Finding) string) iter.Seq2[string, report.Findings] {
	return lists.GroupBy(wordFindings(findings), func(f report.Finding) string {
		return string(f.Severity) + ": " + key(f)
	})
}

// printFindings writes findings in groups, one for each reason. Blockers are never cut
// short, since each must be dealt with before the next run.
func printFindings(w io.Writer, findings report.Findings, complete bool) {
	for heading, group := range groupFindings(findings, func(f report.Finding) string { return string(f.Reason) }) {
		printers.Line(w, "%s", heading)
		whole, shown := complete || group[0].Severity == report.Blocker, group
		if !whole {
			shown = group[:min(len(group), findingsPerReason)]
		}
		for i, finding := range shown {
			printers.Line(w, "  %s%s", finding.Message, report.TextIf(finding.Accepted, " (accepted)"))
			if finding.Accepted {
				continue
			}
			if len(finding.Pods) > 0 {
				pods := cmp.Or(report.TextIf(whole, strings.Join(finding.Pods, ", ")), report.FirstFew(finding.Pods))
				printers.Line(w, "    %s on %s", pods, report.FirstFew(finding.Nodes))
			}
			if next := i + 1; next == len(shown) || shown[next].Fix != finding.Fix || shown[next].Accepted {
				printers.Line(w, "    fix: %s", finding.Fix)
			}
		}
		if hidden := len(group) - len(shown); hidden > 0 {
			printers.Line(w, "  ... and %d more; -o wide or -o json lists them all", hidden)
		}
	}
}

// PrintPlanRemarks writes what follows a plan, on stderr. The namespaces are those of --only-namespace.
func PrintPlanRemarks(w io.Writer, style printers.Style, result report.Report, layout Layout, namespaces []string) {
	if style != printers.Markdown {
		printers.Lines(w, inputNotes(result.Input))
	}
	// A mistyped namespace must not pass in silence.
	empty := sets.New(namespaces...)
	for _, node := range result.Nodes {
		for _, pod := range node.Pods {
			empty.Delete(pod.Namespace)
		}
	}
	hasWorkloads := result.Input != nil && result.Input.Workloads > 0
	if hasWorkloads {
		empty.Delete(result.Input.Namespaces...)
	}
	for _, namespace := range sets.List(empty) {
		printers.Line(w, "Warning: namespace %s has no pods among those judged", namespace)
	}
	anything := hasWorkloads || len(result.Nodes) > 0
	if anything && len(result.Findings) == 0 && layout != RequiredRows && style == printers.Default {
		printers.Line(w, "No findings.")
	}
}

// inputNotes say what a plan from files had to go by. The input is nil for any other.
func inputNotes(input *report.Input) notes {
	if input == nil {
		return nil
	}
	var parts []string
	if input.Nodes > 0 || input.Workloads == 0 {
		parts = append(parts, report.CountOf(input.Nodes, "node")+" and "+report.CountOf(input.Pods, "pod"))
	}
	if input.Workloads > 0 {
		parts = append(parts, report.CountOf(input.Workloads, "workload")+
			" judged at full strength and without nodes, so room and placement are not checked")
	}
	var list notes
	list.add("Input: %s%s", strings.Join(parts, "; "),
		report.Optional(" (namespaces: %s)", report.FirstFew(input.Namespaces)))
	warnOfAny := func(format, names string) {
		if names != "" {
			list.add("Warning: "+format, names)
		}
	}
	warnOfAny("the input has no %s; if the cluster has some, they were not checked", strings.Join(input.Missing, ", "))
	warnOfAny("skipped, for holding no Kubernetes objects: %s; render a chart or a kustomization first",
		report.FirstFew(input.Skipped))
	for _, name := range slices.Sorted(maps.Keys(input.Webhooks)) {
		list.add("Warning: webhook %s is called for the evictions of %s, and may deny them",
			name, firstFewRefs(input.Webhooks[name]))
	}
	warnOfAny("not checked, for selecting no pod in the input: %s", firstFewRefs(input.UnusedBudgets))
	warnOfAny("in the input more than once, so that only the last counts: %s", firstFewRefs(input.Replaced))
	if input.WithoutNamespace > 0 {
		list.add(`Warning: took %s without a namespace to be in "default"; a budget covers only its own namespace, `+
			"so give each object the one that it is applied to", report.CountOf(input.WithoutNamespace, "object"))
	}
	return list
}

func firstFewRefs(refs []cluster.Ref) string {
	return report.FirstFew(lists.Map(refs, cluster.Ref.String))
}

// notes are what does not fit a table. Each is a label of ours, a colon, and text that may be the cluster's.
type notes []string

func (n *notes) add(format string, args ...any) { *n = append(*n, fmt.Sprintf(format, args...)) }

func (n notes) addTo(document *printers.MarkdownDocument) {
	for _, note := range n {
		label, text, _ := strings.Cut(note, ": ")
		document.Paragraph(label, text)
	}
}
