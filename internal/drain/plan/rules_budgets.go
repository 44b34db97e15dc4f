package plan

import (
	"cmp"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// budgeted lists the leaving pods for which the eviction API would consult budgets.
func (s *simulation) budgeted() pods {
	return s.pods.leaving().where(func(pod *simulatedPod) bool { return pod.Pod.Budgeted() && !s.options.DisableEviction })
}

func overlappingBudgets(s *simulation) {
	for _, pod := range s.budgeted() {
		if len(pod.budgets) < 2 {
			continue
		}
		refs := make([]cluster.Ref, len(pod.budgets))
		for i, budget := range pod.budgets {
			refs[i] = budget.Ref
		}
		s.heldBy(s.find(pods{pod}, report.BudgetsOverlap{Budgets: refs}, overlapFixes(pod.budgets)...), refs...)
	}
}

// heldBy adds to a finding the budgets that hold its pods. Under --delete-after that ends, at a cost.
func (s *simulation) heldBy(finding *report.Finding, budgets ...cluster.Ref) {
	finding.Objects = append(finding.Objects, budgets...)
	if s.options.DeleteAfter > 0 {
		finding.Severity, finding.DeleteAfter = report.Risk, s.options.DeleteAfter
	}
}

// budgetOver returns the budget that must allow the pod's eviction, if there is exactly one.
func (s *simulation) budgetOver(pod *simulatedPod) *cluster.Budget {
	if !pod.Pod.Budgeted() || s.options.DisableEviction || len(pod.budgets) != 1 {
		return nil
	}
	status := s.StatusOf(pod.budgets[0])
	// A surge adds a healthy pod, which is enough unless the budget is short already.
	surgeHelps := pod.Action == report.ActionSurge && status.Computable() && status.Healthy >= status.Desired
	if surgeHelps || !pod.budgets[0].Charges(pod.Pod, status) {
		return nil
	}
	return pod.budgets[0]
}

// allowance is how many evictions the budget allows, once the unready pods that it lets go are replaced.
func (s *simulation) allowance(budget *cluster.Budget) int {
	status := s.StatusOf(budget)
	if !status.Computable() || status.Expected == 0 || !s.HasPodsOf(budget.Ref) {
		return status.Allowed
	}
	recovering := s.pods.where(func(pod *simulatedPod) bool {
		return !pod.ready() && slices.Equal(pod.budgets, []*cluster.Budget{budget}) && s.budgetOver(pod) == nil && s.recovers(pod)
	})
	return max(0, status.Healthy+len(recovering)-status.Desired)
}

// recovers reports whether an unready pod's replacement is expected to be ready, because other pods
// from its template are. A StatefulSet's pod would bring its trouble along on its volume.
func (s *simulation) recovers(pod *simulatedPod) bool {
	interchangeable := pod.Class == report.ClassReplicaSet || pod.Class == report.ClassReplicationController
	return interchangeable && pod.leaves() && pod.Replaced() && !pod.unschedulable() && slices.ContainsFunc(s.PodsOf(pod.Workload), func(other *cluster.Pod) bool {
		return other.Serving() && other.Owner.UID == pod.Pod.Owner.UID
	})
}

func stallingBudgets(s *simulation) {
	for budget, held := range groupBy(s.pods.leaving(), s.budgetOver) {
		if budget == nil || !s.HasPodsOf(budget.Ref) && !budget.Current {
			continue
		}
		state := report.BudgetState{Budget: budget, Status: s.StatusOf(budget)}
		state.Status.Allowed = s.allowance(budget)
		cause, fixes := s.budgetStall(state, held)
		if cause == nil {
			continue
		}
		for _, pod := range held {
			pod.stalled = true
		}
		if hold, ok := s.operatorHold(budget, held, cause); ok {
			s.heldBy(s.findOperatorHold(hold, held), budget.Ref)
		} else {
			s.heldBy(s.find(held, cause, fixes...), budget.Ref)
		}
	}
}

// budgetStall says why the budget would not let all these pods go, or nil if it would.
func (s *simulation) budgetStall(state report.BudgetState, held pods) (report.Cause, []report.Fix) {
	budget := state.Budget
	switch {
	case len(held) <= state.Status.Allowed:
		return nil, nil
	case !state.Status.Computable():
		return report.BudgetNotComputable{BudgetState: state}, []report.Fix{s.minAvailableFix(report.UseIntegerMinAvailable, state, held)}
	case s.NeverAllows(budget):
		noSurge, _ := held.noSurge()
		return report.BudgetNeedsAllPods{BudgetState: state, Pods: s.MostHealthy(budget), NoSurge: noSurge}, s.neverAllowsFixes(state, held)
	case state.Status.Allowed > 0:
		return s.exhaustedBudget(state, held)
	}
	cause := report.BudgetHasUnreadyPods{BudgetState: state, Pods: s.MostHealthy(budget), HoldsUnready: len(held.where((*simulatedPod).ready)) < len(held)}
	if cause.HoldsUnready {
		return cause, []report.Fix{editBudget(report.AllowUnreadyEvictions, budget, "unhealthyPodEvictionPolicy: AlwaysAllow", `"unhealthyPodEvictionPolicy":"AlwaysAllow"`)}
	}
	return cause, []report.Fix{report.RepairUnreadyPods.Kubectl("get", "pods", "-n", budget.Namespace, "-l", budget.Selector.String())}
}

// exhaustedBudget covers a budget that allows some evictions now, and the rest only as
// replacements become ready.
func (s *simulation) exhaustedBudget(state report.BudgetState, held pods) (report.Cause, []report.Fix) {
	lost := held.where(func(pod *simulatedPod) bool { return !pod.Replaced() || pod.RunsOnce })
	queued := held.where(func(pod *simulatedPod) bool { return s.unreadyPredecessor(pod.Pod) != nil })
	stuck := held.where(func(pod *simulatedPod) bool { return pod.placement.Stuck() })
	switch {
	case len(lost) > state.Status.Allowed || len(stuck) > 0 && stuck[0].placement.Awaited.Outcome == report.Fits:
		return report.BudgetNeverRecovers{BudgetState: state, Evictions: len(held)}, []report.Fix{setMinAvailable(report.LowerBudget, state, stayingPods(state, held))}
	case len(queued) > state.Status.Allowed:
		first := s.unreadyPredecessor(queued[0].Pod).Ref()
		return report.BudgetAwaitsOrderedPod{BudgetState: state, Evictions: len(held), Workload: queued[0].Workload, Pod: first},
			[]report.Fix{report.RepairPod.KubectlOn("describe", first)}
	case len(stuck) > 0:
		return report.BudgetAwaitsRoom{BudgetState: state, Evictions: len(held), Scheduling: *stuck[0].placement.Awaited}, roomFixes(state, held)
	default:
		return nil, nil
	}
}

// unreadyPredecessor finds the pod, if any, that an ordered StatefulSet would wait for before
// it replaces this one. Pods that leave too are started again, so they do not count.
func (s *simulation) unreadyPredecessor(pod *cluster.Pod) *cluster.Pod {
	owner := s.OwnerOf(pod)
	if owner == nil || !owner.Ordered {
		return nil
	}
	for _, other := range s.PodsOf(owner.Ref) {
		earlier := cmp.Or(len(other.Name)-len(pod.Name), cmp.Compare(other.Name, pod.Name)) < 0
		if earlier && other.Live() && !other.Ready() && !slices.Contains(s.nodes, other.Node) {
			return other
		}
	}
	return nil
}

// invalidSelectors names budgets that protect nothing, whatever their author meant.
func invalidSelectors(s *simulation) {
	for namespace, inNamespace := range groupBy(s.budgeted(), func(pod *simulatedPod) string { return pod.Pod.Namespace }) {
		for _, budget := range s.InvalidBudgets(namespace) {
			finding := s.findOn(budget.Ref, nil, report.InvalidBudgetSelector{Budget: budget}, report.EditBudget.Edit(budget.Ref, budget.Manager))
			for _, pod := range inNamespace {
				finding.Nodes = append(finding.Nodes, pod.Pod.Node)
			}
		}
	}
}
