package nodeprinters

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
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

type reportDocument struct {
	printers.Header
	report.Report
	// Findings replaces the Report's, and so comes last.
	Findings report.Findings `json:"findings"`
}

// PrintReport writes the result of plan, drain, uncordon or roll.
func PrintReport(w io.Writer, format printers.Format, result report.Report, layout Layout) error {
	result.Nodes = withWaitText(result.Nodes)
	text := &bytes.Buffer{}
	switch {
	case format.Structured():
		document := reportDocument{printers.NewHeader("DrainReport"), result, wordFindings(result.Findings)}
		return printers.PrintDocument(w, format, document, "nodes")
	case format.Style == printers.Markdown:
		text = &markdownReport(result, layout).Buffer
	case format.Style == printers.Name:
		printNames(text, result, layout)
	default:
		printTable(text, format, result, layout)
	}
	_, err := text.WriteTo(w)
	return err
}

// withWaitText returns a copy of the nodes with their own and their pods' WaitingFor filled in.
func withWaitText(nodes []report.NodeReport) []report.NodeReport {
	nodes = slices.Clone(nodes)
	for i := range nodes {
		node := &nodes[i]
		if len(node.Waits) > 0 {
			node.Wait, node.WaitingFor = node.Waits[0], lists.Map(node.Waits, (*report.Wait).String)
		}
		node.Pods = slices.Clone(node.Pods)
		for j, pod := range node.Pods {
			node.Pods[j].WaitingFor = pod.Wait.String()
		}
	}
	return nodes
}

// printNames lists the nodes that passed, so that a plan can feed a drain; under --required, the pods.
func printNames(w io.Writer, result report.Report, layout Layout) {
	for _, node := range result.Nodes {
		if layout == RequiredRows {
			for _, pod := range node.Pods {
				printers.Line(w, "pod/%s", pod.Name)
			}
		} else if !node.Unsuccessful() && node.Outcome != report.Skipped {
			printers.Line(w, "node/%s", node.Name)
		}
	}
}

func printTable(text *bytes.Buffer, format printers.Format, result report.Report, layout Layout) {
	wide := format.Style == printers.Wide
	var table printers.Table
	switch layout {
	case NodeRows:
		table = nodeTable(result.Nodes, result.Findings)
	case PhaseRows:
		table = phaseTable(inRollOrder(result.Nodes))
	default:
		table = podTable(result.Nodes, layout, wide)
	}
	if len(table.Rows) > 0 {
		_ = table.Print(text, format.NoHeaders) // a buffer takes all
	}
	// Without headers the output is for a script, which wants rows only. A drain has shown
	// its findings already.
	if !format.NoHeaders && layout != OutcomeRows && layout != PhaseRows {
		printPlanNotes(text, result, layout, wide)
	}
}

func podTable(nodes []report.NodeReport, layout Layout, wide bool) printers.Table {
	last := map[Layout]string{RequiredRows: " CPU MEMORY", OutcomeRows: " ACTION OUTCOME WAITING-FOR"}[layout]
	headers := strings.Fields("NODE NAMESPACE POD CLASS" + report.TextIf(wide, " OWNER LOCAL-STORAGE") +
		report.TextIf(wide || layout == RequiredRows, " CRITICAL") + cmp.Or(last, " ACTION REASON"))
	table := printers.NewTable(headers...)
	for _, node := range nodes {
		for _, pod := range node.Pods {
			row := lists.Map(headers, func(header string) string { return podCell(header, node.Name, &pod) })
			table.Rows = append(table.Rows, row)
		}
		if layout == RequiredRows {
			row := slices.Concat([]any{node.Name, "-", "(total)"}, slices.Repeat([]any{"-"}, len(headers)-5))
			table.Add(append(row, node.Requests.Cpu(), node.Requests.Memory())...)
		}
	}
	return table
}

func podCell(header, node string, pod *report.PodReport) string {
	switch header {
	case "NODE":
		return node
	case "NAMESPACE":
		return pod.Namespace
	case "POD":
		return pod.Name
	case "CLASS":
		return string(pod.Class)
	case "OWNER":
		if pod.Owner == nil {
			return "-"
		}
		return string(pod.Owner.Kind) + "/" + pod.Owner.Name
	case "LOCAL-STORAGE":
		return strconv.FormatBool(pod.LocalStorage)
	case "CRITICAL":
		return strconv.FormatBool(pod.Critical)
	case "CPU":
		return pod.Requests.Cpu().String()
	case "MEMORY":
		return pod.Requests.Memory().String()
	case "ACTION":
		return string(pod.Action)
	case "OUTCOME":
		return string(pod.Outcome)
	case "WAITING-FOR":
		return orDash(pod.WaitingFor)
	default:
		return pod.Reason
	}
}

func nodeTable(nodes []report.NodeReport, findings report.Findings) printers.Table {
	onNode := map[string]report.Findings{}
	for _, finding := range findings.Failing(report.Risk) {
		for _, node := range finding.Nodes {
			onNode[node] = append(onNode[node], finding)
		}
	}
	table := printers.NewTable("NODE", "OUTCOME", "PODS", "LEAVING", "WORST", "FINDINGS")
	for _, node := range nodes {
		leaving := lists.Count(node.Pods, func(pod report.PodReport) bool { return pod.Action.Removes() })
		found, worst := onNode[node.Name], "-"
		if len(found) > 0 {
			worst = string(found[0].Severity)
		}
		table.Add(node.Name, node.Outcome, len(node.Pods), leaving, worst, orDash(found.Summary()))
	}
	addColumn(&table, "CORDONED", false, lists.Map(nodes, func(node report.NodeReport) string {
		return report.Optional("cordoned by %s", describeHolders(node.Holds))
	}))
	return table
}

func inRollOrder(nodes []report.NodeReport) []report.NodeReport {
	return lists.SortedBy(nodes, func(node report.NodeReport) int { return node.Order })
}

func phaseTable(nodes []report.NodeReport) printers.Table {
	table := printers.NewTable("ORDER", "NODE", "ZONE", "OUTCOME")
	for _, node := range nodes {
		table.Add(orDash(report.TextIf(node.Order > 0, strconv.Itoa(node.Order))),
			node.Name, orDash(node.Zone), node.Outcome)
	}
	alwaysShown := []marks.Phase{
		marks.PhasePlan, marks.PhaseDrain, marks.PhaseCommand, marks.PhaseReady,
		marks.PhaseUncordon, marks.PhaseWorkloads, marks.PhaseVerify,
	}
	for _, phase := range marks.Phases() {
		times := make([]string, len(nodes))
		for i, node := range nodes {
			for _, entered := range node.Phases {
				if entered.Name == phase {
					times[i] = entered.Seconds.Duration().Round(tenth).String()
				}
			}
		}
		addColumn(&table, strings.ToUpper(string(phase)), slices.Contains(alwaysShown, phase), times)
	}
	return table
}

// addColumn adds a last column, always or else only if one of its cells has text.
func addColumn(table *printers.Table, header string, always bool, cells []string) {
	if always || cmp.Or(cells...) != "" {
		table.Headers = append(table.Headers, header)
		for i, cell := range cells {
			table.Rows[i] = append(table.Rows[i], orDash(cell))
		}
	}
}

func orDash(cell string) string { return cmp.Or(cell, "-") }
