package plan

import (
	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// PostDrainWaits adds what removing these pods will owe to what the node owes already.
func PostDrainWaits(
	index *cluster.Index, node *cluster.Node, verdicts []Verdict, waitFor Waits,
) cluster.PostDrainWaits {
	waits := node.PostDrainWaits()
	for _, verdict := range verdicts {
		if !verdict.Action.Removes() && verdict.Action != report.ActionWait {
			continue
		}
		if waitFor.Volumes {
			waits.Claims.Insert(verdict.Pod.ClaimRefs()...)
		}
		if waitFor.Ready && verdict.Action.Removes() && verdict.Replaced() && verdict.Class != report.ClassJob {
			waits.Ready[verdict.Workload] = max(readyBefore(index, verdict), waits.Ready[verdict.Workload])
		}
	}
	return waits
}

// readyBefore counts a workload's ready pods without the extra one of a surge under way.
func readyBefore(index *cluster.Index, verdict Verdict) int {
	ready, _ := index.ReadyPods(verdict.Workload)
	ready -= cluster.Count(index.PodsOf(verdict.Workload), func(pod *cluster.Pod) bool {
		return pod.Surge != nil && pod.Serving()
	})
	if mark := verdict.Pod.Surge; mark != nil {
		return max(ready, mark.Ready)
	}
	return ready
}
