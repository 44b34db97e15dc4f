// Package nodeprinters lays out the progress and the results of the commands on nodes.
package nodeprinters

import (
	"al.essio.dev/pkg/shellescape"

	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func countOf(count int, noun string) string { return report.CountOf(count, noun) }

func textIf(condition bool, text string) string { return report.TextIf(condition, text) }

// shellWords joins arguments so that a shell gives them back unchanged.
func shellWords(arguments []string) string { return shellescape.QuoteCommand(arguments) }
