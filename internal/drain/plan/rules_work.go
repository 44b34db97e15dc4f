package plan

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func workRules() []rule { return []rule{lostWork, endlessWaits} }

// lostWork finds the pods whose work nothing would start again.
func lostWork(s *simulation) {
	atStake := s.pods.where(func(pod *simulatedPod) bool {
		deleted := pod.Action == report.ActionWait && s.options.DeleteAfter > 0
		return pod.Live() && (pod.leaves() || deleted || pod.ActionReason == LeftToFinish)
	})
	for workload, group := range atStake.byWorkload() {
		if failure := s.jobFailure(group); failure != "" {
			finding := s.find(group, report.WorkLost, "%s would not run its work again: %s", workload, failure)
			switch {
			case s.options.DeleteAfter > 0:
				finding.advise(drainLater)
			case s.options.mayLoseWork(workload):
				finding.advise("let the pods of Jobs finish", "--wait-for-jobs")
			default:
				finding.say("; the drain waits for it to finish").advise("let it finish")
			}
			finding.orAccept()
		} else if once := group.where(func(pod *simulatedPod) bool { return pod.RunsOnce }); len(once) > 0 {
			finding := s.findRunsOnce(once, s.waitFix(once))
			if !s.options.Force && s.options.DeleteAfter == 0 {
				finding.Severity = report.Blocker
			}
		}
	}
}

func (s *simulation) findRunsOnce(group pods, fix report.Fix) draft {
	return s.find(group, report.WorkLost,
		"%s runs its pod once, and is not known to start it again", group[0].Workload).
		fix(fix).orAccept()
}

// jobFailure says whether the pods' Job gives up when they go. A pod that is waited for can only be deleted.
func (s *simulation) jobFailure(group pods) (failure cluster.JobFailure) {
	for _, pod := range group {
		failure = cmp.Or(failure, pod.JobFailure)
		if pod.Action == report.ActionWait {
			failure = cmp.Or(failure, s.JobFailure(pod.Pod, len(group)-1, false))
		}
	}
	return failure
}

// othersOfJob counts the other pods of a pod's Job that this drain, or another, may remove.
func (s *simulation) othersOfJob(pod *cluster.Pod) int {
	if pod.Owner == nil || !pod.Owner.Is(cluster.KindJob) {
		return 0
	}
	return lists.Count(s.PodsOf(pod.Owner.Ref), func(other *cluster.Pod) bool {
		node := s.Nodes[other.Node]
		return other != pod && !other.Finished() && node != nil &&
			(node.Cordoned || s.drains.Has(node.Name))
	})
}

// waitFix is a --wait-for-pods for these pods. Its selector takes in no pod that never finishes,
// and as many other pods that run once as it can, since the flag can be given only once.
func (s *simulation) waitFix(group pods) report.Fix {
	own := group[0].Labels
	fix, most := report.Do(drainLater), 0
	if len(own) == 0 || s.options.Wait.Pods != nil || s.options.DeleteAfter > 0 {
		return fix
	}
	var candidates []labels.Set
	for _, key := range slices.Sorted(maps.Keys(own)) {
		candidates = append(candidates, labels.Set{key: own[key]})
	}
	endless := func(pod *simulatedPod) bool { return !pod.Finishes && !pod.RunsOnce }
	for _, candidate := range append(candidates, own) {
		selector := candidate.AsSelectorPreValidated()
		selects := func(pod *simulatedPod) bool {
			return pod.Live() && pod.Action != report.ActionSkip && selector.Matches(pod.Labels)
		}
		selected := s.pods.where(selects)
		if len(selected) > most && len(group.where(selects)) == len(group) && !slices.ContainsFunc(selected, endless) {
			fix, most = report.Do("let these pods finish").Pass("--wait-for-pods", selector.String()), len(selected)
		}
	}
	return fix
}

// endlessWaits finds the waits that nothing in the cluster would end.
func endlessWaits(s *simulation) {
	for _, pod := range s.pods {
		find := func() draft { return s.find(pods{pod}, report.EndlessWait, "%s ", pod.Workload) }
		switch {
		case pod.ActionReason == waitsForSelector && pod.Live() && pod.Workload.Scalable() &&
			s.options.DeleteAfter == 0:
			find().say("restarts its containers whenever they end, so --wait-for-pods would wait for ever").
				advise("leave these pods out of the selector").orAccept()
		case pod.ActionReason == LeftToFinish && pod.CannotStart():
			find().say("is left to finish, but its pod cannot start: %s", pod.Trouble).
				fix(repairPod(pod.Pod), report.Accept(report.WorkLost, pod.Workload))
		case s.awaitsReplacement(pod):
			if first := s.unreadyPredecessor(pod); first != nil {
				find().say("replaces no pod until its pod %s is ready, so the wait for its replacements would not end",
					first.Name).fix(repairPod(first))
			}
		}
	}
}

// awaitsReplacement reports whether --wait-for-ready waits for another pod in place of this one.
func (s *simulation) awaitsReplacement(pod *simulatedPod) bool {
	return s.options.Wait.Ready && pod.leaves() && pod.Serves() && pod.Replaced()
}
