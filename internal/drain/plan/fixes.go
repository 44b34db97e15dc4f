package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// acceptsByName is how many workloads a fix names, before it accepts their reason for all.
const acceptsByName = 3

// stayUpFixes are the ways of keeping a workload up whose ready pods are all leaving.
func (s *simulation) stayUpFixes(leaving pods) []report.Fix {
	fixes := s.zeroDowntimeFix(leaving)
	if s.canAddReplica(leaving[0]) {
		fixes = append(fixes, report.Do(addReplica))
	}
	if deployment := s.Workload(leaving[0].Workload).Controller(); deployment != nil &&
		deployment.NoOverlap != cluster.NoObstacle && s.canAddReplica(leaving[0]) && s.mayUseZeroDowntime() {
		fixes = append(fixes, report.Do(
			"let a second copy start first (strategy RollingUpdate, with a maxSurge of 1) and drain with --zero-downtime"))
	}
	return fixes
}

func (s *simulation) mayUseZeroDowntime() bool {
	return !s.options.DisableEviction && s.options.DeleteAfter == 0
}

// canAddReplica is false where a second pod could not run on another node.
func (s *simulation) canAddReplica(pod *simulatedPod) bool {
	shared := pod.Workload.Is(cluster.KindStatefulSet) ||
		!slices.ContainsFunc(pod.Pod.Claims, func(use cluster.PodClaim) bool {
			claim := s.Claims[cluster.KindClaim.Named(pod.Pod.Namespace, use.Name)].Object
			return !use.Ephemeral && claim != nil && claim.Exclusive != ""
		})
	return pod.Replaced() && !pod.RunsOnce && shared && !pod.unschedulable() &&
		pod.placement.BeforeLast.Outcome == report.Fits
}

// zeroDowntimeFix offers --zero-downtime if a drain with it would move these pods. Where that
// drain would stop at other workloads, the fix accepts their findings too.
func (s *simulation) zeroDowntimeFix(about pods) []report.Fix {
	if s.options.Method() == Surge || !s.mayUseZeroDowntime() || !about[0].Replaced() {
		return nil
	}
	others := map[report.Reason][]cluster.Ref{}
	for _, finding := range s.stopsUnderZeroDowntime() {
		if slices.Contains(finding.Objects, about[0].Workload) {
			return nil
		}
		if slices.Contains([]report.Reason{report.Downtime, report.NoRoom, report.PinnedToNode}, finding.Reason) {
			others[finding.Reason] = append(others[finding.Reason], finding.Objects[0])
		}
	}
	fix := report.Do("start a replacement before the last ready pod goes, and let any workload that is accepted here go down").
		Pass("--zero-downtime")
	for _, reason := range sets.List(sets.KeySet(others)) {
		workloads := others[reason]
		if len(workloads) > acceptsByName {
			workloads = []cluster.Ref{{}}
		}
		for _, workload := range workloads {
			fix.Flags = append(fix.Flags, report.Accept(reason, workload).Flags...)
		}
	}
	return []report.Fix{fix}
}

// stopsUnderZeroDowntime lists the findings on workloads that would refuse or stall the same drain
// with --zero-downtime.
func (s *simulation) stopsUnderZeroDowntime() report.Findings {
	if s.zeroDowntime == nil {
		p := *s.planner
		p.options.ZeroDowntime, p.options.Wait.Ready = true, true
		s.zeroDowntime = p.simulate(s.nodes)
		s.zeroDowntime.apply(stallingBudgets, downtime, missingRoom, endlessWaits)
	}
	return s.zeroDowntime.findings.Failing(report.Stall)
}
