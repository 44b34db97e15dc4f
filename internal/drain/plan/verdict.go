package plan

import (
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Verdict is what a drain does about one pod, and why.
type Verdict struct {
	*cluster.Pod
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

// With returns the verdict with another action.
func (v Verdict) With(action report.Action, reason report.ActionReason) Verdict {
	v.Action, v.ActionReason = action, reason
	return v
}

// Replaced reports whether a controller will, or may, start another pod once this one is removed.
func (v Verdict) Replaced() bool { return v.Replacement != cluster.NotReplaced && v.Live() }

// Serves reports whether a workload depends on the pod to stay up. A Job's pod does work, but
// serves nobody.
func (v Verdict) Serves() bool {
	return v.Serving() && v.Class != report.ClassJob && !v.LeftToOperator
}

// Report describes a pod to which nothing has been done yet.
func (v Verdict) Report() report.PodReport {
	result := report.PodReport{
		Namespace:    v.Namespace,
		Name:         v.Name,
		UID:          v.UID,
		Class:        v.Class,
		LocalStorage: v.LocalStorage,
		Critical:     v.Critical(),
		Action:       v.Action,
		Reason:       string(v.ActionReason),
		Webhooks:     v.Webhooks,
		Outcome:      report.PodUntouched,
	}
	if len(v.Webhooks) > 0 {
		result.Reason += "; its eviction is put to the webhook " + strings.Join(v.Webhooks, ", ")
	}
	if v.Owner != nil {
		result.Owner = &report.OwnerName{Kind: v.Owner.Kind, Name: v.Owner.Name}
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
			waits.Claims.Insert(verdict.ClaimRefs()...)
		}
		if waitFor.Ready && verdict.Action.Removes() && verdict.Replaced() && verdict.Class != report.ClassJob {
			// The extra pod of a surge under way does not count.
			ready, _ := index.ReadyPods(verdict.Workload)
			ready -= lists.Count(index.PodsOf(verdict.Workload), func(pod *cluster.Pod) bool {
				return pod.Surge != nil && pod.Serving()
			})
			if verdict.Surge != nil {
				ready = max(ready, verdict.Surge.Ready)
			}
			waits.Ready[verdict.Workload] = max(ready, waits.Ready[verdict.Workload])
		}
	}
	return waits
}
