package plan

import (
	"fmt"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// budgetKeepsOne reports whether the server itself will refuse to take the last of these pods.
func (s *simulation) budgetKeepsOne(leaving pods) bool {
	if len(leaving) == 0 || s.restartedByOperator(leaving[0]) {
		return false
	}
	first, operator := leaving[0], cluster.OperatorOf(leaving[0].Pod)
	switch {
	case first.Action == report.ActionSurge:
		return true
	case s.options.DisableEviction || s.options.DeleteAfter > 0:
		return false
	case operator.Release == cluster.ByRestart && s.intercepts(operator, first):
		// An operator that restarts its pods goes past their budget, but takes them one at a time.
		return len(leaving) > 1
	case len(first.budgets) == 0:
		return false
	case len(leaving) == 1 && first.budgets[0].Operator().Known() && s.options.Method() != None:
		// An operator opens its own budget for a workload's only pod, as Rook does for each disk.
		return false
	}
	budget := first.budgets[0]
	status := s.StatusOf(budget)
	// A shared budget may open because another workload recovers.
	ofAnother := func(pod *cluster.Pod) bool { return s.WorkloadOf(pod) != first.Workload && !pod.Serving() }
	if status.Computable() && slices.ContainsFunc(s.MembersOf(budget), ofAnother) {
		status.Allowed = s.MostHealthy(budget) - status.Desired
	}
	return status.Allowed < len(leaving)
}

func missingRoom(s *simulation) {
	type key struct {
		workload cluster.Ref
		outcome  report.SchedulingOutcome
	}
	replaced := s.pods.where(func(pod *simulatedPod) bool { return !pod.LeftToOperator })
	for key, group := range groupBy(replaced,
		func(pod *simulatedPod) key { return key{pod.Workload, pod.placement.Outcome} }) {
		workload, estimate := key.workload, group[0].placement.Scheduling
		var finding *report.Finding
		switch key.outcome {
		case report.Unschedulable, report.Preempts:
			format := "%s would find no room for %s, by an estimate over the existing nodes: %s"
			if key.outcome == report.Preempts {
				format = "%s would find room for %s only by preempting pods of lower priority, such as those of %s"
			}
			message := fmt.Sprintf(format, workload, report.CountOf(len(group), "replacement"), estimate)
			finding = s.find(group, report.NoRoom, message, report.Do(addNode), report.Accept(report.NoRoom, workload))
		case report.Pinned:
			finding = s.findPinned(group)
		case report.Unpredictable:
			message := fmt.Sprintf("Did not check room for %s: %s", workload, estimate)
			s.find(group, report.NotChecked, message, report.Accept(report.NotChecked, workload))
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
	workload, estimate := group[0].Workload, group[0].placement.Scheduling
	format, severity := "%s can run nowhere else, and stays Pending until the uncordon: %s", report.Risk
	fixes := []report.Fix{report.Accept(report.PinnedToNode, workload)}
	ofVolume := func(by report.NodeSelector) bool { return by == report.VolumeNodeAffinity || by == report.VolumeZone }
	if s.options.ReplacesNodes && slices.ContainsFunc(estimate.Selectors, ofVolume) {
		format = "%s has a volume that no other node can use, so its data may go with the machine: %s"
		severity, fixes = report.Blocker, slices.Insert(fixes, 0, report.Do("move its data off the node"))
	} else if s.options.ReplacesNodes {
		severity = report.Stall
	}
	finding := s.find(group, report.PinnedToNode, fmt.Sprintf(format, workload, estimate), fixes...)
	finding.Severity = severity
	return finding
}

// refusedReplacements finds the pods that could never be created again.
func refusedReplacements(s *simulation) {
	for _, pod := range s.pods.leaving() {
		if owner := pod.Pod.Owner; owner != nil && pod.Pod.Live() && s.RefusedTemplates[owner.Ref] != "" {
			message := fmt.Sprintf("%s could not create another pod, by a dry run as you: %s",
				pod.Workload, s.RefusedTemplates[owner.Ref])
			s.find(pods{pod}, report.ReplacementRefused, message,
				report.Do("change its pod template, or the policy that refuses it"),
				report.Accept(report.ReplacementRefused, pod.Workload)).Severity = report.Blocker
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
	for _, pod := range s.pods.leaving() {
		if !pod.Replaced() || pod.RunsOnce || !s.MayReturn(pod.Pod) {
			continue
		}
		how := "tolerates the cordon, so its pods may come back; the drain steers them away with a PreferNoSchedule taint"
		switch owner := s.OwnerOf(pod.Pod); {
		case owner != nil && owner.TemplateNode != "":
			how = "names the node in its template, so its pods will come back"
		case pod.placement.Outcome == report.Returns:
			how = "tolerates the cordon and fits nowhere else, so its pods will come back"
		case pod.Pod.Requirements.ToleratesDrainingTaint():
			how = "tolerates the cordon and the drain's PreferNoSchedule taint, " +
				"so its pods may come back, and the drain may fail"
		}
		s.findings = append(s.findings, Returns(s.Snapshot, pod.Verdict, how))
	}
}

// Returns is the finding for a workload whose pods come back to a cordoned node.
func Returns(snapshot *cluster.Snapshot, verdict Verdict, how string) report.Finding {
	var manager cluster.Manager
	workload := verdict.Workload
	if controller := snapshot.Workload(workload).Controller(); controller != nil {
		manager = controller.Manager
	}
	return report.NewFinding(report.ReturnsToNode, workload.String()+" "+how,
		report.Do("change its pod template").Edit(workload, manager),
		report.Accept(report.ReturnsToNode, workload)).OnPod(verdict.Pod, workload)
}
