package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// lostWork finds the pods whose work nothing would start again.
func lostWork(s *simulation) {
	atStake := s.pods.where(func(pod *simulatedPod) bool {
		deleted := pod.Action == report.ActionWait && s.options.DeleteAfter > 0
		return pod.Pod.Live() && (pod.leaves() || deleted || pod.ActionReason == LeftToFinish)
	})
	for workload, group := range atStake.byWorkload() {
		var message string
		var fix report.Fix
		severity := report.Risk
		if failure := s.jobFailure(group); failure != "" {
			message = fmt.Sprintf("%s would not run its work again: %s", workload, failure)
			fix = report.Do("let the pods of Jobs finish").Pass("--wait-for-jobs")
			if !s.options.mayLoseWork(workload) {
				message, fix = message+"; the drain waits for it to finish", report.Do("let it finish")
			}
		} else if group = group.where(func(pod *simulatedPod) bool { return pod.RunsOnce }); len(group) > 0 {
			message, fix = runsOnce(workload), s.waitFix(group)
			if !s.options.Force && s.options.DeleteAfter == 0 {
				severity = report.Blocker
			}
		} else {
			continue
		}
		if s.options.DeleteAfter > 0 {
			fix = drainLater()
		}
		s.find(group, report.WorkLost, message, fix, report.Accept(report.WorkLost, workload)).Severity = severity
	}
}

func runsOnce(workload cluster.Ref) string {
	return workload.String() + " runs its pod once, and is not known to start it again"
}

func drainLater() report.Fix { return report.Do("drain once they have finished") }

// jobFailure says whether the pods' Job gives up when they go. A pod that is waited for can only be deleted.
func (s *simulation) jobFailure(group pods) (failure cluster.JobFailure) {
	for _, pod := range group {
		failure = cmp.Or(failure, pod.JobFailure)
		if pod.Action == report.ActionWait {
			failure = cmp.Or(failure, jobFailure(s.Snapshot, pod.Pod, len(group)-1, false))
		}
	}
	return failure
}

// othersOfJob counts the other pods of a pod's Job that this drain, or another, may remove.
func (s *simulation) othersOfJob(pod *cluster.Pod) int {
	if pod.Owner == nil || !pod.Owner.Is(cluster.KindJob) {
		return 0
	}
	return cluster.Count(s.PodsOf(pod.Owner.Ref), func(other *cluster.Pod) bool {
		node := s.Nodes[other.Node]
		return other != pod && !other.Finished() && node != nil &&
			(node.Cordoned || slices.Contains(s.nodes, node.Name))
	})
}

// waitFix is a --wait-for-pods for these pods. Its selector takes in no pod that never finishes,
// and as many other pods that run once as it can, since the flag can be given only once.
func (s *simulation) waitFix(group pods) report.Fix {
	own := group[0].Pod.Labels
	var candidates []labels.Set
	for _, key := range slices.Sorted(maps.Keys(own)) {
		candidates = append(candidates, labels.Set{key: own[key]})
	}
	fix, most := drainLater(), 0
	for _, candidate := range append(candidates, own) {
		selector := labels.SelectorFromValidatedSet(candidate)
		selects := func(pod *simulatedPod) bool { return selector.Matches(pod.Pod.Labels) }
		selected := s.pods.where(func(pod *simulatedPod) bool {
			return pod.Pod.Live() && pod.Action != report.ActionSkip && selects(pod)
		})
		exact := len(group.where(selects)) == len(group) &&
			!slices.ContainsFunc(selected, func(pod *simulatedPod) bool {
				return !pod.Pod.RunsOnce && !pod.RunsOnce
			})
		if exact && len(candidate) > 0 && len(selected) > most && s.options.Wait.Pods == nil {
			fix, most = report.Do("let these pods finish").Pass("--wait-for-pods", selector.String()), len(selected)
		}
	}
	return fix
}

// endlessWaits finds the waits that nothing in the cluster would end.
func endlessWaits(s *simulation) {
	for _, pod := range s.pods {
		switch {
		case pod.ActionReason == waitsForSelector && pod.Pod.Live() && pod.Workload.Scalable() &&
			s.options.DeleteAfter == 0:
			message := fmt.Sprintf("%s restarts its containers whenever they end, so --wait-for-pods would wait for ever", pod.Workload)
			s.find(pods{pod}, report.EndlessWait, message,
				report.Do("leave these pods out of the selector"), report.Accept(report.EndlessWait, pod.Workload))
		case pod.ActionReason == LeftToFinish && pod.Pod.CannotStart():
			message := fmt.Sprintf("%s is left to finish, but its pod cannot start: %s", pod.Workload, pod.Pod.Trouble)
			s.find(pods{pod}, report.EndlessWait, message, repairPod(pod.Pod.Ref()),
				report.Accept(report.WorkLost, pod.Workload))
		case s.awaitsReplacement(pod) && s.unreadyPredecessor(pod.Pod) != nil:
			first := s.unreadyPredecessor(pod.Pod).Ref()
			message := fmt.Sprintf("%s replaces no pod until its pod %s is ready, so the wait for its replacements would not end",
				pod.Workload, first.Name)
			s.find(pods{pod}, report.EndlessWait, message, repairPod(first))
		}
	}
}

// awaitsReplacement reports whether --wait-for-ready waits for another pod in place of this one.
func (s *simulation) awaitsReplacement(pod *simulatedPod) bool {
	return s.options.Wait.Ready && pod.leaves() && pod.Serves() && pod.Replaced()
}
