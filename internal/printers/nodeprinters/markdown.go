package nodeprinters

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// markdownReport puts what needs attention first, since long tables are cut short. It may change the
// result's nodes.
func markdownReport(result report.Report, layout Layout) *printers.MarkdownDocument {
	document := printers.NewMarkdown()
	document.Heading(2, "kubectl ops: "+string(result.Outcome))
	document.Paragraph("Why", result.Message)
	document.Paragraph("Cluster", strings.TrimSpace(result.Cluster.Context+" "+result.Cluster.Server))
	if result.Unsuccessful() {
		document.Paragraph("Left cordoned", strings.Join(cordonedNodes(result), ", "))
	}
	inputNotes(result.Input).addTo(document)
	findings, folded := foldDaemonSets(result.Findings, layout == NodeRows)
	document.Paragraph(string(report.Blocker), folded)
	if len(result.Findings) == 0 && !result.Unsuccessful() && layout != RequiredRows {
		document.WriteString("No findings.\n\n")
	}
	document.Table("Findings", findingTable(findings))
	document.Table("Changes", changeTable(result))
	document.Table("Workloads", costTable(result.Workloads))
	if layout == RequiredRows {
		document.Table("Required pods", podTable(result.Nodes, layout, false))
		return document
	}
	document.Table("Nodes", markdownNodeTable(result, layout))
	switch layout {
	case PodRows:
		document.Table("Pods", podTable(result.Nodes, layout, false))
	case OutcomeRows, PhaseRows:
		for i, node := range result.Nodes {
			result.Nodes[i].Pods = slices.DeleteFunc(node.Pods, isSettled)
		}
		document.Table("Pods that remain", podTable(result.Nodes, OutcomeRows, false))
	}
	return document
}

func findingTable(findings report.Findings) printers.Table {
	table := printers.NewTable("SEVERITY", "REASON", "FINDING", "NODES", "FIX")
	for _, finding := range wordFindings(findings) {
		if finding.Accepted {
			finding.Severity += " (accepted)"
			finding.Fix = "-"
		}
		nodes := orDash(report.FirstFew(finding.Nodes))
		table.Add(finding.Severity, finding.Reason, finding.Message, nodes, finding.Fix)
	}
	return table
}

// costTable has the workloads that went down first.
func costTable(workloads []report.WorkloadCost) printers.Table {
	table := printers.NewTable("WORKLOAD", "EVICTIONS", "READY-BEFORE", "LOWEST-READY", "DOWN")
	longestFirst := func(cost report.WorkloadCost) report.Seconds { return -cost.SecondsDown }
	for _, cost := range lists.SortedBy(workloads, longestFirst) {
		down := orDash(report.TextIf(cost.SecondsDown > 0, tenths(cost.SecondsDown.Duration()).String())) +
			report.TextIf(cost.StillDown, ", and still down") +
			report.TextIf(cost.Incomplete, " (not watched throughout)")
		table.Add(workloadName(cost), cost.Evictions, cost.ReadyBefore, cost.LowestReady, down)
	}
	return table
}

// markdownNodeTable adds each node's message, and moves the nodes that did not succeed to the top.
func markdownNodeTable(result report.Report, layout Layout) printers.Table {
	ordered, failed := inRollOrder(result.Nodes), report.NodeReport.Unsuccessful
	nodes := append(lists.Filter(ordered, failed), lists.Reject(ordered, failed)...)
	table := nodeTable(nodes, result.Findings)
	if layout == PhaseRows {
		table = phaseTable(nodes)
	}
	addColumn(&table, "MESSAGE", false, lists.Map(nodes, func(node report.NodeReport) string {
		return cmp.Or(node.Message, report.Optional("waiting for %s", strings.Join(node.WaitingFor, "; ")))
	}))
	return table
}
