package plan

import (
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// budgetKeepsOne reports whether the server itself will refuse to take the last of these pods.
func (s *simulation) budgetKeepsOne(leaving pods) bool {
	if len(leaving) == 0 || s.restartedByOperator(leaving[0]) {
		return false
	}
	budgets, overridden := leaving[0].budgets, s.options.DisableEviction || s.options.DeleteAfter > 0
	// An operator that restarts its pods goes past their budget, but takes them one at a time.
	if operator := cluster.OperatorOf(leaving[0].Pod); !overridden && operator.Release == cluster.ByRestart && s.intercepts(operator, leaving[0]) {
		return len(leaving) > 1
	}
	return leaving[0].Action == report.ActionSurge || !overridden && len(budgets) > 0 && s.StatusOf(budgets[0]).Allowed < len(leaving)
}

func missingRoom(s *simulation) {
	type key struct {
		workload cluster.Ref
		outcome  report.SchedulingOutcome
	}
	replaced := s.pods.where(func(pod *simulatedPod) bool { return !pod.LeftToOperator })
	for key, group := range groupBy(replaced, func(pod *simulatedPod) key { return key{pod.Workload, pod.placement.Outcome} }) {
		workload, estimate := key.workload, group[0].placement.Scheduling
		var finding *report.Finding
		switch key.outcome {
		case report.Unschedulable, report.Preempts:
			finding = s.find(group, report.ReplacementsUnschedulable{Workload: workload, Pods: len(group), Scheduling: estimate},
				report.AddNode.Do(), report.Accept(report.NoRoom, workload))
		case report.Pinned:
			finding = s.findPinned(group)
		case report.Unpredictable:
			s.find(group, report.RoomNotChecked{Workload: workload, Scheduling: estimate}, report.Accept(report.NotChecked, workload))
		case report.Fits, report.Returns:
		}
		if finding != nil && finding.Severity == report.Risk && slices.ContainsFunc(group, s.awaitsInVain) {
			finding.Severity = report.Stall
		}
	}
}

// findPinned is worse where the node is replaced: its replacement is awaited in vain, and a volume's
// data goes with the machine.
func (s *simulation) findPinned(group pods) *report.Finding {
	cause := report.ReplacementsPinned{Workload: group[0].Workload, Scheduling: group[0].placement.Scheduling}
	fixes, severity := []report.Fix{report.Accept(report.PinnedToNode, cause.Workload)}, report.Risk
	ofVolume := func(by report.NodeSelector) bool { return by == report.VolumeNodeAffinity || by == report.VolumeZone }
	if s.options.ReplacesNodes {
		severity, cause.LosesData = report.Stall, slices.ContainsFunc(cause.Scheduling.Selectors, ofVolume)
	}
	if cause.LosesData {
		severity, fixes = report.Blocker, append([]report.Fix{report.MoveData.Do()}, fixes...)
	}
	finding := s.find(group, cause, fixes...)
	finding.Severity = severity
	return finding
}

// refusedReplacements finds the pods that could never be created again.
func refusedReplacements(s *simulation) {
	for _, pod := range s.pods.leaving() {
		if owner := pod.Pod.Owner; owner != nil && pod.Pod.Live() && s.RefusedTemplates[owner.Ref] != "" {
			s.find(pods{pod}, report.TemplateRefused{Workload: pod.Workload, Message: s.RefusedTemplates[owner.Ref]},
				report.AdmitReplacement.Do(), report.Accept(report.ReplacementRefused, pod.Workload)).Severity = report.Blocker
		}
	}
}

// awaitsInVain reports whether the drain would wait for a replacement that stays Pending. It does not
// wait for a workload whose downtime must be accepted anyway.
func (s *simulation) awaitsInVain(pod *simulatedPod) bool {
	roomReturns := s.options.ReplacesNodes || s.options.Uncordons && !s.Nodes[pod.Pod.Node].HeldApartFromRolls()
	mustBeAccepted := s.options.ZeroDowntime && s.protectionOf(pod).Method == None
	return pod.unschedulable() && s.awaitsReplacement(pod) && !roomReturns && !mustBeAccepted
}

func returningPods(s *simulation) {
	for _, pod := range s.pods.leaving().where(func(pod *simulatedPod) bool { return pod.Replaced() && !pod.RunsOnce && s.MayReturn(pod.Pod) }) {
		cause := report.ReplacementsReturn{Workload: pod.Workload, How: report.ToleratesCordon}
		switch owner := s.OwnerOf(pod.Pod); {
		case owner != nil && owner.TemplateNode != "":
			cause.How = report.TemplateNamesNode
		case pod.placement.Outcome == report.Returns:
			cause.How = report.FitsOnlyCordonedNode
		case pod.Pod.Requirements.ToleratesDrainingTaint():
			cause.How = report.ToleratesDrainingTaint
		}
		s.find(pods{pod}, cause, report.ReturnFixes(s.Workload(pod.Workload))...)
	}
}
