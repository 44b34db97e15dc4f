package nodeprinters

import (
	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// reportDocument is a report as JSON: its typed values, with their wording beside them.
type reportDocument struct {
	printers.Header
	report.Report
	Findings report.Findings `json:"findings"`
}

func newReportDocument(result report.Report) reportDocument {
	return reportDocument{printers.NewHeader("DrainReport"), result, wordFindings(result.Findings)}
}
