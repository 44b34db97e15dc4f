package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// lostWork finds the pods whose work nothing would start again.
func lostWork(s *simulation) {
	removed := s.pods.where(func(pod *simulatedPod) bool {
		return pod.Pod.Live() && (pod.leaves() || pod.Action == report.ActionWait && s.options.DeleteAfter > 0)
	})
	for workload, group := range removed.byWorkload() {
		var cause report.Cause
		var fix report.Fix
		if failure := s.jobFailure(group); failure != 0 {
			cause, fix = report.JobFails{Workload: workload, By: failure}, report.WaitForJobs.Pass("--wait-for-jobs")
		} else if group = group.where(func(pod *simulatedPod) bool { return pod.RunsOnce }); len(group) > 0 {
			cause, fix = report.RunsOnlyOnce{Workload: workload}, s.waitFix(group)
		} else {
			continue
		}
		if s.options.DeleteAfter > 0 {
			fix = report.LetPodsFinish.Do()
		}
		s.find(group, cause, fix, report.Accept(report.WorkLost, workload))
	}
}

// jobFailure says whether the pods' Job gives up when they all go.
func (s *simulation) jobFailure(group pods) cluster.JobFailure {
	for _, pod := range group {
		evicted := !s.options.DisableEviction && pod.Action != report.ActionWait
		if failure := jobFailure(s.Snapshot, pod.Pod, len(group)-1, evicted); failure != 0 {
			return failure
		}
	}
	return 0
}

// waitFix is a --wait-for-pods for these pods. Its selector takes in no pod that never finishes,
// and as many other pods that run once as it can, since the flag can be given only once.
func (s *simulation) waitFix(group pods) report.Fix {
	own := group[0].Pod.Labels
	var candidates []labels.Set
	for _, key := range slices.Sorted(maps.Keys(own)) {
		candidates = append(candidates, labels.Set{key: own[key]})
	}
	fix, most := report.LetPodsFinish.Do(), 0
	for _, candidate := range append(candidates, own) {
		selector := labels.SelectorFromValidatedSet(candidate)
		selects := func(pod *simulatedPod) bool { return selector.Matches(pod.Pod.Labels) }
		selected := s.pods.where(func(pod *simulatedPod) bool { return pod.Pod.Live() && pod.Action != report.ActionSkip && selects(pod) })
		exact := len(group.where(selects)) == len(group) && !slices.ContainsFunc(selected, func(pod *simulatedPod) bool { return !pod.Pod.RunsOnce })
		if exact && len(candidate) > 0 && len(selected) > most && s.options.Wait.Pods == nil {
			fix, most = report.WaitForPods.Pass("--wait-for-pods", selector.String()), len(selected)
		}
	}
	return fix
}

// endlessWaits finds the waits that were asked for, and that nothing in the cluster would end.
func endlessWaits(s *simulation) {
	for _, pod := range s.pods {
		switch {
		case pod.ActionReason.Code == report.WaitsForSelector && pod.Pod.Live() && pod.Workload.Scalable() && s.options.DeleteAfter == 0:
			s.find(pods{pod}, report.PodsNeverFinish{Workload: pod.Workload}, report.NarrowWait.Do(), report.Accept(report.EndlessWait, pod.Workload))
		case s.awaitsReplacement(pod) && s.unreadyPredecessor(pod.Pod) != nil:
			first := s.unreadyPredecessor(pod.Pod).Ref()
			s.find(pods{pod}, report.AwaitsOrderedPod{Workload: pod.Workload, Pod: first}, report.RepairPod.KubectlOn("describe", first))
		}
	}
}

// awaitsReplacement reports whether --wait-for-ready waits for another pod in place of this one.
func (s *simulation) awaitsReplacement(pod *simulatedPod) bool {
	return s.options.Wait.Ready && pod.leaves() && pod.Serves() && pod.Replaced()
}
