package nodeprinters

import (
	"cmp"
	"io"

	"github.com/kubectl-ops/kubectl-ops/internal/printers"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// printReleases says what an uncordon has taken from other people, or from a roll.
func printReleases(w io.Writer, event report.Event, suffix string) {
	for _, hold := range event.Holds {
		printers.Line(w, "node %s: released the hold of %s%s", event.Node, hold, suffix)
	}
	if progress := event.Progress; progress != nil {
		printers.Line(w, "node %s: forgot its progress in %s, which had reached phase %s%s", event.Node,
			cmp.Or(textIf(progress.RunID != "", "run "+progress.RunID), "a roll"), progress.Phase, suffix)
	}
}
