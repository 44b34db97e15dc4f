package plan

import "github.com/kubectl-ops/kubectl-ops/internal/report"

func unreadableMarks(s *simulation) {
	for _, name := range s.nodes {
		if node := s.Nodes[name]; node != nil && node.MarkErr != nil {
			s.findings = append(s.findings, report.UnreadableMarkOn(node))
		}
	}
}
