package plan

import (
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan/scheduling"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func roomRules() []rule { return []rule{refusedReplacements, missingRoom, returningPods} }

func missingRoom(s *simulation) {
	type key struct {
		workload cluster.Ref
		outcome  scheduling.Outcome
	}
	affected := s.leaving.where(func(pod *simulatedPod) bool {
		return !pod.LeftToOperator && pod.placement.Outcome != scheduling.Fits
	})
	for key, group := range lists.GroupBy(affected,
		func(pod *simulatedPod) key { return key{pod.Workload, pod.placement.Outcome} }) {
		workload, estimate := key.workload, group[0].placement.Estimate
		var finding draft
		switch key.outcome {
		case scheduling.Unschedulable, scheduling.Preempts:
			format := "%s would find no room for %s, by an estimate over the existing nodes: %s"
			if key.outcome == scheduling.Preempts {
				format = "%s would find room for %s only by preempting pods of lower priority, such as those of %s"
			}
			replacements := report.CountOf(len(group), "replacement")
			finding = s.find(group, report.NoRoom, format, workload, replacements, estimate).advise(addNode)
		case scheduling.Pinned:
			finding = s.findPinned(group, workload, estimate)
		case scheduling.Unpredictable:
			finding = s.find(group, report.NotChecked, "Did not check room for %s: %s", workload, estimate)
		case scheduling.Fits, scheduling.Returns:
			continue
		}
		finding.orAccept()
		if finding.Severity == report.Risk && slices.ContainsFunc(group, s.awaitsInVain) {
			finding.Severity = report.Stall
		}
	}
}

// findPinned is worse where the node is replaced: its replacement is awaited in vain, and a volume's
// data goes with the machine.
func (s *simulation) findPinned(group pods, workload cluster.Ref, estimate scheduling.Estimate) draft {
	finding := s.find(group, report.PinnedToNode, "%s ", workload)
	ofVolume := func(by scheduling.SelectorSource) bool {
		return by == scheduling.VolumeNodeAffinity || by == scheduling.VolumeZone
	}
	if s.options.ReplacesNodes && slices.ContainsFunc(estimate.Selectors, ofVolume) {
		finding.Severity = report.Blocker
		finding.say("has a volume that no other node can use, so its data may go with the machine: %s", estimate)
		return finding.advise("move its data off the node")
	}
	if s.options.ReplacesNodes {
		finding.Severity = report.Stall
	}
	return finding.say("can run nowhere else, and stays Pending until the uncordon: %s", estimate)
}

// awaitsInVain reports whether the drain would wait for a replacement that stays Pending. It does not
// wait for a workload whose downtime must be accepted anyway.
func (s *simulation) awaitsInVain(pod *simulatedPod) bool {
	roomReturns := s.options.ReplacesNodes || s.options.Uncordons && !s.Nodes[pod.Node].HeldApartFromRolls()
	mustBeAccepted := s.options.ZeroDowntime && s.protectionOf(pod).Method == None
	return pod.stranded() && s.awaitsReplacement(pod) && !roomReturns && !mustBeAccepted
}

// refusedReplacements finds the pods that could never be created again.
func refusedReplacements(s *simulation) {
	for _, pod := range s.leaving {
		if pod.Owner != nil && pod.Live() && s.RefusedTemplates[pod.Owner.Ref] != "" {
			s.find(pods{pod}, report.ReplacementRefused, "%s could not create another pod, by a dry run as you: %s",
				pod.Workload, s.RefusedTemplates[pod.Owner.Ref]).
				advise("change its pod template, or the policy that refuses it").orAccept().Severity = report.Blocker
		}
	}
}

func returningPods(s *simulation) {
	for _, pod := range s.leaving {
		if !pod.restarts() || !s.MayReturn(pod.Pod) {
			continue
		}
		how := "tolerates the cordon, so its pods may come back; " +
			"the drain steers them away with a PreferNoSchedule taint"
		switch {
		case s.TemplateNodeOf(pod.Pod) != "":
			how = "names the node in its template, so its pods will come back"
		case pod.placement.Outcome == scheduling.Returns:
			how = "tolerates the cordon and fits nowhere else, so its pods will come back"
		case pod.ToleratesDrainingTaint():
			how = "tolerates the cordon and the drain's PreferNoSchedule taint, " +
				"so its pods may come back, and the drain may fail"
		}
		s.findings = append(s.findings, Returns(s.Snapshot, pod.Verdict, how))
	}
}

// Returns is the finding for a workload whose pods come back to a cordoned node.
func Returns(snapshot *cluster.Snapshot, verdict Verdict, how string) report.Finding {
	workload := verdict.Workload
	return report.NewFinding(report.ReturnsToNode, workload.String()+" "+how,
		report.Do("change its pod template").Edit(workload, snapshot.Workload(workload).Spec().Manager),
		report.Accept(report.ReturnsToNode, workload)).OnPod(verdict.Pod, workload)
}
