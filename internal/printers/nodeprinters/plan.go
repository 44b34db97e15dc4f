package nodeprinters

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// printPlanNotes writes what follows a plan's table.
func printPlanNotes(w io.Writer, result report.Report, layout Layout, wide bool) {
	var notes bytes.Buffer
	for _, node := range result.Nodes {
		if len(node.Holds) > 0 && layout != NodeRows {
			printers.Line(&notes, "Node %s is cordoned by %s", node.Name, describeHolders(node.Holds))
		}
	}
	findings, folded := result.Findings, ""
	if layout == NodeRows && !wide {
		findings, folded = foldDaemonSets(findings)
	}
	if folded != "" {
		printers.Line(&notes, "%s: %s", report.Blocker, folded)
	}
	printFindings(&notes, findings, wide)
	if notes.Len() > 0 && len(result.Nodes) > 0 {
		printers.Line(w, "")
	}
	_, _ = notes.WriteTo(w)
}

// foldDaemonSets replaces the findings that nearly every node has, and one flag lifts, by a sentence.
func foldDaemonSets(findings report.Findings) (others report.Findings, sentence string) {
	daemonSets := findings.Unaccepted(report.DaemonSet)
	if len(daemonSets) == 0 {
		return findings, ""
	}
	others = slices.DeleteFunc(slices.Clone(findings), func(finding report.Finding) bool {
		return finding.Reason == report.DaemonSet
	})
	return others, fmt.Sprintf("a drain refuses the pods of %s, on %s; pass --ignore-daemonsets to leave them running",
		countOf(len(daemonSets), "DaemonSet"), countOf(len(daemonSets.Nodes()), "node"))
}

// PrintInput says what a plan from files had to go by.
func PrintInput(w io.Writer, input *report.Input) {
	printers.Line(w, "Input: %s", describeInput(input))
	for _, warning := range inputWarnings(input) {
		printers.Line(w, "Warning: %s", warning)
	}
}

func describeInput(input *report.Input) string {
	var parts []string
	if input.Nodes > 0 || input.Workloads == 0 {
		parts = append(parts, countOf(input.Nodes, "node")+" and "+countOf(input.Pods, "pod"))
	}
	if input.Workloads > 0 {
		parts = append(parts, countOf(input.Workloads, "workload")+" judged at full strength and without nodes, so room and placement are not checked")
	}
	return strings.Join(parts, "; ") + textIf(len(input.Namespaces) > 0,
		" (namespaces: "+listOf(input.Namespaces, false)+")")
}

func inputWarnings(input *report.Input) []string {
	var warnings []string
	if len(input.Missing) > 0 {
		warnings = append(warnings, fmt.Sprintf("the input has no %s; if the cluster has some, they were not checked", strings.Join(input.Missing, ", ")))
	}
	if len(input.Skipped) > 0 {
		warnings = append(warnings, "skipped, for holding no Kubernetes objects: "+listOf(input.Skipped, false)+
			"; render a chart or a kustomization first")
	}
	for _, name := range slices.Sorted(maps.Keys(input.Webhooks)) {
		warnings = append(warnings, fmt.Sprintf("webhook %s is called for the evictions of %s, and may deny them",
			name, listOfRefs(input.Webhooks[name])))
	}
	if len(input.UnusedBudgets) > 0 {
		warnings = append(warnings, "not checked, for selecting no pod in the input: "+listOfRefs(input.UnusedBudgets))
	}
	if len(input.Replaced) > 0 {
		warnings = append(warnings,
			"in the input more than once, so that only the last counts: "+listOfRefs(input.Replaced))
	}
	if input.WithoutNamespace > 0 {
		warnings = append(warnings, fmt.Sprintf(`took %s without a namespace to be in "default"; a budget covers only its own namespace, so give each object the one that it is applied to`, countOf(input.WithoutNamespace, "object")))
	}
	return warnings
}

func listOfRefs(refs []cluster.Ref) string {
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = ref.String()
	}
	return listOf(names, false)
}

// withCordons adds a last column to a table with a row for each node, if any node has a hold.
func withCordons(table printers.Table, nodes []report.NodeReport) printers.Table {
	if !slices.ContainsFunc(nodes, func(node report.NodeReport) bool { return len(node.Holds) > 0 }) {
		return table
	}
	table.Headers = append(table.Headers, "CORDONED")
	for i, node := range nodes {
		cell := "-"
		if len(node.Holds) > 0 {
			cell = "cordoned by " + describeHolders(node.Holds)
		}
		table.Rows[i] = append(table.Rows[i], cell)
	}
	return table
}

// WarnNamespaceIgnored answers a plan's -n.
func WarnNamespaceIgnored(w io.Writer) {
	printers.Line(w, "Warning: -n has no effect on plan; to see the findings of one namespace, pass --only-namespace")
}

// WarnEmptyNamespaces keeps a mistyped --only-namespace from passing in silence.
func WarnEmptyNamespaces(w io.Writer, result report.Report, namespaces []string) {
	empty := sets.New(namespaces...)
	for _, node := range result.Nodes {
		for _, pod := range node.Pods {
			empty.Delete(pod.Namespace)
		}
	}
	if result.Input != nil && result.Input.Workloads > 0 {
		empty.Delete(result.Input.Namespaces...)
	}
	for _, namespace := range sets.List(empty) {
		printers.Line(w, "Warning: namespace %s has no pods among those judged", namespace)
	}
}
