package nodeprinters

import (
	"cmp"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// printMarkdownReport puts what needs attention first, since long tables are cut short.
func printMarkdownReport(w io.Writer, result report.Report, layout Layout) error {
	document := printers.NewMarkdown()
	document.Heading(2, "kubectl ops: "+string(result.Outcome))
	if result.Message != "" {
		document.Paragraph("Why", result.Message)
	}
	if result.Cluster.Server != "" {
		document.Paragraph("Cluster", strings.TrimSpace(result.Cluster.Context+" "+result.Cluster.Server))
	}
	if cordoned := cordonedNodes(result); len(cordoned) > 0 && result.Outcome.Unsuccessful() {
		document.Paragraph("Left cordoned", listOf(cordoned, true))
	}
	if result.Input != nil {
		document.Paragraph("Input", describeInput(result.Input))
		for _, warning := range inputWarnings(result.Input) {
			document.Paragraph("Warning", warning)
		}
	}
	findings := result.Findings
	if layout == NodeRows {
		var folded string
		if findings, folded = foldDaemonSets(findings); folded != "" {
			document.Paragraph(string(report.Blocker), folded)
		}
	}
	if len(result.Findings) == 0 && !result.Outcome.Unsuccessful() && layout != RequiredRows {
		document.WriteString("No findings.\n\n")
	}
	document.Table("Findings", findingTable(findings))
	document.Table("Changes", changeTable(result))
	document.Table("Workloads", costTable(result.Workloads))

	if layout == RequiredRows {
		document.Table("Required pods", podTable(result, layout, false))
	} else {
		document.Table("Nodes", markdownNodeTable(result, layout))
	}
	switch layout {
	case PodRows:
		document.Table("Pods", podTable(result, layout, false))
	case OutcomeRows, PhaseRows:
		document.Table("Pods that remain", podTable(remainingPods(result), OutcomeRows, false))
	default:
	}
	_, err := document.WriteTo(w)
	return err
}

func findingTable(findings report.Findings) printers.Table {
	table := printers.Table{Headers: []string{"SEVERITY", "REASON", "FINDING", "NODES", "FIX"}}
	for _, finding := range wordFindings(findings) {
		row := []string{string(finding.Severity), string(finding.Reason), finding.Message, cmp.Or(listOf(finding.Nodes, false), "-"), finding.Fix}
		if finding.Accepted {
			row[0], row[4] = row[0]+" (accepted)", "-"
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}

// costTable has the workloads that went down first.
func costTable(workloads []report.WorkloadCost) printers.Table {
	table := printers.Table{Headers: []string{"WORKLOAD", "EVICTIONS", "READY-BEFORE", "LOWEST-READY", "DOWN"}}
	for _, cost := range slices.SortedStableFunc(slices.Values(workloads),
		func(a, b report.WorkloadCost) int { return cmp.Compare(b.SecondsDown, a.SecondsDown) }) {
		down := "-"
		if cost.SecondsDown > 0 {
			down = downtime(cost).String()
		}
		down += textIf(cost.StillDown, ", and still down") + textIf(cost.Incomplete, " (not watched throughout)")
		table.Rows = append(table.Rows, []string{workloadName(cost),
			strconv.Itoa(cost.Evictions), strconv.Itoa(cost.ReadyBefore), strconv.Itoa(cost.LowestReady), down})
	}
	return table
}

// markdownNodeTable adds each node's message, and moves the nodes that did not succeed to the top.
func markdownNodeTable(result report.Report, layout Layout) printers.Table {
	table := nodeTable(result)
	if layout == PhaseRows {
		table = phaseTable(result)
	}
	name := slices.Index(table.Headers, "NODE")
	messages, failed := map[string]string{}, map[string]int{}
	for _, node := range result.Nodes {
		if node.Message != "" || len(node.WaitingFor) > 0 {
			messages[node.Name] = cmp.Or(node.Message, "waiting for "+strings.Join(node.WaitingFor, "; "))
		}
		if node.Outcome.Unsuccessful() {
			failed[node.Name] = 1
		}
	}
	slices.SortStableFunc(table.Rows, func(a, b []string) int { return failed[b[name]] - failed[a[name]] })
	if len(messages) > 0 {
		table.Headers = append(table.Headers, "MESSAGE")
		for i, row := range table.Rows {
			table.Rows[i] = append(row, cmp.Or(messages[row[name]], "-"))
		}
	}
	return table
}

func remainingPods(result report.Report) report.Report {
	result.Nodes = slices.Clone(result.Nodes)
	for i, node := range result.Nodes {
		result.Nodes[i].Pods = slices.DeleteFunc(slices.Clone(node.Pods), func(pod report.PodReport) bool {
			return pod.Outcome != report.PodRemaining && pod.Outcome != report.PodUnconfirmed
		})
	}
	return result
}
