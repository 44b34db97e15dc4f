package roll

import (
	"cmp"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// waitsOnLease keeps the Lease small under a large --max-unavailable.
const waitsOnLease = 10

// progressMark is what the roll's events say of its progress. Each renewal puts that on the Lease, where
// status reads it.
func progressMark(tracker *report.Tracker) marks.RunProgress {
	tracker.Lock()
	defer tracker.Unlock()
	counts := tracker.Counts
	progress := marks.RunProgress{Done: counts.Done, Left: counts.Left + len(counts.InProgress) + counts.Failed}
	// The wait of the whole roll is that of a node without a name.
	nodes := append([]*report.NodeProgress{{Wait: tracker.Wait}}, tracker.InProgress...)
	slices.SortFunc(nodes, func(a, b *report.NodeProgress) int { return cmp.Compare(a.Name, b.Name) })
	for _, node := range nodes {
		if node.Wait != nil && len(progress.Waits) < waitsOnLease {
			wait := marks.RunWait{Node: node.Name, WaitingFor: marks.Truncate(node.Wait.String())}
			progress.Waits = append(progress.Waits, wait)
		}
	}
	return progress
}
