package roll

import (
	"maps"
	"slices"
	"sync"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// waitsOnLease keeps the Lease small under a large --max-unavailable.
const waitsOnLease = 10

// progressRecorder keeps what the roll's events say of its progress. Each renewal puts that on the
// Lease, where status reads it.
type progressRecorder struct {
	lock       sync.Mutex
	done, left int
	// waits are filed under the node, and that of the whole roll under "".
	waits map[string]*report.Wait
}

func (p *progressRecorder) listen(event report.Event) {
	p.lock.Lock()
	defer p.lock.Unlock()
	switch counts := event.Counts; event.Kind {
	case report.RollProgressed:
		p.done, p.left = counts.Done, counts.Left+len(counts.InProgress)+counts.Failed
	case report.PhaseStarted, report.NodeFinished:
		delete(p.waits, event.Node)
		delete(p.waits, "")
	case report.Waiting, report.Progressed:
		if p.waits[event.Node] = event.Wait; event.Wait == nil {
			delete(p.waits, event.Node)
		}
	default:
	}
}

func (p *progressRecorder) mark() marks.RunProgress {
	p.lock.Lock()
	defer p.lock.Unlock()
	progress := marks.RunProgress{Done: p.done, Left: p.left}
	for _, node := range slices.Sorted(maps.Keys(p.waits))[:min(len(p.waits), waitsOnLease)] {
		progress.Waits = append(progress.Waits,
			marks.RunWait{Node: node, WaitingFor: marks.Truncate(p.waits[node].String())})
	}
	return progress
}
