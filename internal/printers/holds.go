package printers

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// describeCordonHold says who holds a cordon, since when and why.
func describeCordonHold(hold marks.Hold) string {
	return textIf(hold.ForRoll, "a roll of ") + cmp.Or(hold.By, "someone") +
		textIf(!hold.Since.IsZero(), " since "+hold.Since.UTC().Format(time.RFC3339)) +
		textIf(hold.Reason != "", " ("+hold.Reason+")")
}

// printReleases says what an uncordon has taken from other people, or from a roll.
func printReleases(w io.Writer, event report.Event, suffix string) {
	for _, hold := range event.Holds {
		Line(w, "node %s: released the hold of %s%s", event.Node, describeCordonHold(hold), suffix)
	}
	if progress := event.Progress; progress != nil {
		Line(w, "node %s: forgot its progress in %s, which had reached phase %s%s", event.Node,
			cmp.Or(textIf(progress.RunID != "", "run "+progress.RunID), "a roll"), progress.Phase, suffix)
	}
}

func describeUnreadableMark(c report.MarkUnreadable) string {
	outcome := "what it recorded is lost, and the next write replaces it"
	if c.LaterVersion {
		outcome = "it is left as it is, so no hold or progress is recorded on this node"
	}
	return fmt.Sprintf("On node %s, %s; %s", c.Node, c.Problem, outcome)
}
