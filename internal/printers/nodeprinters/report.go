package nodeprinters

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Layout is the table that a report is shown as.
type Layout int

const (
	// PodRows has a row for each pod.
	PodRows Layout = iota
	// NodeRows has a row for each node.
	NodeRows
	// RequiredRows has a row for each pod, with its requests, and a total for each node.
	RequiredRows
	// OutcomeRows has a row for each pod, with what became of it.
	OutcomeRows
	// PhaseRows has a row for each node of a roll, with the time that each phase took.
	PhaseRows
)

// PrintReport writes the result of plan, drain, uncordon or roll.
func PrintReport(w io.Writer, format printers.Format, result report.Report, layout Layout) error {
	result.Nodes = slices.Clone(result.Nodes)
	for i, node := range result.Nodes {
		result.Nodes[i] = withWaitText(node)
	}
	if format.Structured() {
		return printers.PrintDocument(w, format, newReportDocument(result), "nodes")
	}
	if format.Style == printers.Markdown {
		return printMarkdownReport(w, result, layout)
	}
	var text bytes.Buffer
	if format.Style == printers.Name {
		printNames(&text, result, layout)
	} else if err := printTables(&text, format, result, layout); err != nil {
		return err
	}
	_, err := text.WriteTo(w)
	return err
}

// printNames lists the nodes that passed, so that a plan can feed a drain; under --required, the pods.
func printNames(w io.Writer, result report.Report, layout Layout) {
	for _, node := range result.Nodes {
		if layout == RequiredRows {
			for _, pod := range node.Pods {
				printers.Line(w, "pod/%s", pod.Name)
			}
		} else if !node.Outcome.Unsuccessful() && node.Outcome != report.Skipped {
			printers.Line(w, "node/%s", node.Name)
		}
	}
}

func printTables(w io.Writer, format printers.Format, result report.Report, layout Layout) error {
	table := podTable(result, layout, format.Style == printers.Wide)
	if layout == NodeRows {
		table = nodeTable(result)
	}
	if layout == PhaseRows {
		table = phaseTable(result)
	}
	if len(table.Rows) > 0 {
		if err := table.Print(w, format.NoHeaders); err != nil {
			return err
		}
	}
	// Without headers the output is for a script, which wants rows only. A drain has shown
	// its findings already.
	if !format.NoHeaders && layout != OutcomeRows && layout != PhaseRows {
		printPlanNotes(w, result, layout, format.Style == printers.Wide)
	}
	return nil
}

func podTable(result report.Report, layout Layout, wide bool) printers.Table {
	type column struct {
		header string
		cell   func(report.PodReport) string
	}
	columns := []column{
		{"NAMESPACE", func(p report.PodReport) string { return p.Namespace }},
		{"POD", func(p report.PodReport) string { return p.Name }},
		{"CLASS", func(p report.PodReport) string { return string(p.Class) }},
	}
	if wide {
		columns = append(columns, column{"OWNER", ownerOf},
			column{"LOCAL-STORAGE", func(p report.PodReport) string { return strconv.FormatBool(p.LocalStorage) }})
	}
	if wide || layout == RequiredRows {
		columns = append(columns,
			column{"CRITICAL", func(p report.PodReport) string { return strconv.FormatBool(p.Critical) }})
	}
	action := column{"ACTION", func(p report.PodReport) string { return string(p.Action) }}
	switch layout {
	case RequiredRows:
		columns = append(columns, column{"CPU", func(p report.PodReport) string { return p.Requests.Cpu().String() }},
			column{"MEMORY", func(p report.PodReport) string { return p.Requests.Memory().String() }})
	case OutcomeRows:
		columns = append(columns, action, column{"OUTCOME", func(p report.PodReport) string { return string(p.Outcome) }},
			column{"WAITING-FOR", func(p report.PodReport) string { return cmp.Or(p.WaitingFor, "-") }})
	default:
		columns = append(columns, action, column{"REASON", func(p report.PodReport) string { return p.Reason }})
	}

	table := printers.Table{Headers: []string{"NODE"}}
	for _, c := range columns {
		table.Headers = append(table.Headers, c.header)
	}
	for _, node := range result.Nodes {
		for _, pod := range node.Pods {
			row := []string{node.Name}
			for _, c := range columns {
				row = append(row, c.cell(pod))
			}
			table.Rows = append(table.Rows, row)
		}
		if layout == RequiredRows {
			table.Rows = append(table.Rows, totalRow(node.Name, node.Requests, len(table.Headers)))
		}
	}
	return table
}

func ownerOf(pod report.PodReport) string {
	if pod.Owner == nil {
		return "-"
	}
	return fmt.Sprintf("%s/%s", pod.Owner.Kind, pod.Owner.Name)
}

func totalRow(node string, requests corev1.ResourceList, width int) []string {
	row := []string{node, "-", "(total)"}
	for len(row) < width-2 {
		row = append(row, "-")
	}
	return append(row, requests.Cpu().String(), requests.Memory().String())
}

func nodeTable(result report.Report) printers.Table {
	findings := map[string]report.Findings{}
	for _, finding := range result.Findings {
		for _, node := range finding.Nodes {
			if !finding.Accepted {
				findings[node] = append(findings[node], finding)
			}
		}
	}
	table := printers.Table{Headers: []string{"NODE", "OUTCOME", "PODS", "LEAVING", "WORST", "FINDINGS"}}
	for _, node := range result.Nodes {
		leaving := 0
		for _, pod := range node.Pods {
			if pod.Action.Removes() {
				leaving++
			}
		}
		worst, summary := "-", "-"
		if found := findings[node.Name]; len(found) > 0 {
			worst, summary = string(found[0].Severity), found.Summary()
		}
		table.Rows = append(table.Rows, []string{node.Name, string(node.Outcome), strconv.Itoa(len(node.Pods)), strconv.Itoa(leaving), worst, summary})
	}
	return withCordons(table, result.Nodes)
}
