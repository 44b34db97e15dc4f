package printers

import "github.com/kubectl-ops/kubectl-ops/internal/report"

// reportDocument is a report as JSON: its typed values, with their wording beside them.
type reportDocument struct {
	Header
	report.Report
	Findings report.Findings `json:"findings"`
}

func newReportDocument(result report.Report) reportDocument {
	return reportDocument{NewHeader("DrainReport"), result, wordFindings(result.Findings)}
}
