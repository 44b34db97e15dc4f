package plan

import (
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func unreadableMarks(s *simulation) {
	for _, name := range s.nodes {
		if node := s.Nodes[name]; node != nil && node.MarkErr != nil {
			finding := report.UnreadableMarkOn(node)
			// A roll cannot do without its record.
			if marks.IsLaterVersion(node.MarkErr) && (s.options.Uncordons || s.options.ReplacesNodes) {
				finding.Severity = report.Blocker
			}
			s.findings = append(s.findings, finding)
		}
	}
}
