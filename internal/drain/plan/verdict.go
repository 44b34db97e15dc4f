package plan

import (
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Verdict is what a drain does about one pod, and why.
type Verdict struct {
	Pod         *cluster.Pod
	Workload    cluster.Ref
	Class       report.Class
	Replacement cluster.Replacement
	// RunsOnce is set for a custom resource's work that may never be started again.
	RunsOnce bool
	// JobFailure is set if its Job would give up on its work.
	JobFailure cluster.JobFailure
	// LeftToOperator is set if the workload's operator keeps its service up without this pod.
	LeftToOperator bool
	Action         report.Action
	ActionReason   report.ActionReason
	// Refusals are the reasons for ActionRefuse.
	Refusals []report.Reason
	// Webhooks names those that are called for its eviction.
	Webhooks []string
	// removal is the reason for a plain eviction or deletion.
	removal report.ActionReason
}

// removedBy returns the verdict with a plain eviction or deletion as its action.
func (v Verdict) removedBy(action report.Action) Verdict {
	return v.With(action, v.removal)
}

// With returns the verdict with another action.
func (v Verdict) With(action report.Action, reason report.ActionReason) Verdict {
	v.Action, v.ActionReason = action, reason
	return v
}

// Replaced reports whether a controller will, or may, start another pod once this one is removed.
func (v Verdict) Replaced() bool { return v.Replacement != cluster.NotReplaced && v.Pod.Live() }

// Serves reports whether a workload depends on the pod to stay up. A Job's pod does work, but
// serves nobody.
func (v Verdict) Serves() bool {
	return v.Pod.Serving() && v.Class != report.ClassJob && !v.LeftToOperator
}

// Report describes a pod to which nothing has been done yet.
func (v Verdict) Report() report.PodReport {
	result := report.PodReport{
		Namespace:    v.Pod.Namespace,
		Name:         v.Pod.Name,
		UID:          v.Pod.UID,
		Class:        v.Class,
		LocalStorage: v.Pod.LocalStorage,
		Critical:     v.Pod.Critical(),
		Action:       v.Action,
		Reason:       string(v.ActionReason),
		Webhooks:     v.Webhooks,
		Outcome:      report.PodUntouched,
	}
	if len(v.Webhooks) > 0 {
		result.Reason += "; its eviction is put to the webhook " + strings.Join(v.Webhooks, ", ")
	}
	if owner := v.Pod.Owner; owner != nil {
		result.Owner = &report.OwnerName{Kind: owner.Kind, Name: owner.Name}
	}
	return result
}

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
