package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan/scheduling"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func budgetRules() []rule { return []rule{overlappingBudgets, stallingBudgets, invalidSelectors} }

// budgeted lists the leaving pods for which the eviction API would consult budgets.
func (s *simulation) budgeted() pods {
	return s.leaving.where(func(pod *simulatedPod) bool { return pod.Budgeted() && !s.options.DisableEviction })
}

func overlappingBudgets(s *simulation) {
	for _, pod := range s.budgeted() {
		if len(pod.budgets) < 2 {
			continue
		}
		finding := s.find(pods{pod}, report.OverlappingBudgets,
			"Budgets %s select the same pods, which the server then refuses to evict",
			lists.Join(pod.budgets, " and ", (*cluster.Budget).Path))
		s.heldBy(finding.fix(overlapFixes(pod.budgets)...), pod.budgets...)
	}
}

// overlapFixes keep one of the budgets: the first, unless another cannot be deleted by hand.
func overlapFixes(budgets []*cluster.Budget) []report.Fix {
	narrow := report.Do("narrow their selectors")
	kept := max(0, slices.IndexFunc(budgets, func(budget *cluster.Budget) bool { return !budget.Manager.None() }))
	var others []cluster.Ref
	for i, budget := range budgets {
		switch {
		case i == kept:
		case !budget.Manager.None():
			return []report.Fix{narrow.Through(budget.Manager)}
		default:
			others = append(others, budget.Ref)
		}
	}
	keepOne := report.Explain("keep only one, and lose what the rest protect")
	return []report.Fix{narrow, keepOne.KubectlOnAll("delete", others)}
}

// heldBy adds to a finding the budgets that hold its pods. Under --delete-after that ends, at a cost.
func (s *simulation) heldBy(finding draft, budgets ...*cluster.Budget) {
	for _, budget := range budgets {
		finding.About(budget.Ref)
	}
	if after := s.options.DeleteAfter; after > 0 {
		finding.Severity = report.Risk
		finding.say("; if its pods are still held, --delete-after deletes them after %s", after)
	}
}

// budgetOver returns the budget that must allow the pod's eviction, if there is exactly one.
func (s *simulation) budgetOver(pod *simulatedPod) *cluster.Budget {
	if !pod.Budgeted() || s.options.DisableEviction || len(pod.budgets) != 1 {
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
	if !status.Computable() || !s.HasPodsOf(budget.Ref) {
		return status.Allowed
	}
	return max(0, status.Healthy+lists.Count(s.unready[budget], s.recovers)-status.Desired)
}

// recovers reports whether an unready pod may go, and its replacement is expected to be ready because other pods
// from its template are. A StatefulSet's pod would bring its trouble along on its volume.
func (s *simulation) recovers(pod *simulatedPod) bool {
	interchangeable := pod.Class == report.ClassReplicaSet || pod.Class == report.ClassReplicationController
	return interchangeable && s.budgetOver(pod) == nil && pod.Replaced() && !pod.stranded() &&
		slices.ContainsFunc(s.PodsOf(pod.Workload), func(other *cluster.Pod) bool {
			return other.Serving() && other.Owner.UID == pod.Owner.UID
		})
}

// heldPods are the leaving pods that one budget must let go.
type heldPods struct {
	*simulation
	cluster.BudgetStatus
	pods   pods
	budget *cluster.Budget
}

// String names the budget with its rule and numbers.
func (h heldPods) String() string {
	return fmt.Sprintf("The budget %s (%s; %d healthy, %d required)",
		h.budget.Path(), h.budget.Rule(), h.Healthy, h.Desired)
}

func stallingBudgets(s *simulation) {
	for budget, group := range lists.GroupBy(s.leaving, s.budgetOver) {
		if budget == nil || !s.HasPodsOf(budget.Ref) && !budget.Current {
			continue
		}
		held := heldPods{s, s.StatusOf(budget), group, budget}
		held.Allowed = s.allowance(budget)
		finding := held.findStall()
		if finding.Finding == nil {
			continue
		}
		for _, pod := range group {
			pod.stalled = true
		}
		held.leaveToOperator(finding)
		s.heldBy(finding, budget)
	}
}

// findStall says why the budget would not let all these pods go, and is zero if it would.
func (h heldPods) findStall() draft {
	budget := h.budget
	switch {
	case len(h.pods) <= h.Allowed:
		return draft{}
	case !h.Computable():
		why := cmp.Or(h.Broken, "it expects no pods, since those that it selects have no controller with a scale")
		if budget.MinAvailable == nil && budget.MaxUnavailable == nil {
			why = "it sets neither"
		}
		return h.find(h.pods, report.BudgetBroken, "The budget %s (%s) cannot be computed, and so allows nothing: %s",
			budget.Path(), budget.Rule(), why).fix(h.minAvailableFix("use an integer minAvailable"))
	case h.NeverAllows(budget):
		return h.find(h.pods, report.BudgetNeverAllows, "%s never allows an eviction: at full strength it has %s%s",
			h, report.CountOf(h.MostHealthy(budget), "pod"), h.pods.noSurge()).fix(h.neverAllowsFixes()...)
	case h.Allowed > 0:
		return h.findExhausted()
	}
	finding := h.find(h.pods, report.BudgetUnhealthy, "%s allows no eviction with only %d of its %s ready",
		h, h.Healthy, report.CountOf(h.MostHealthy(budget), "pod"))
	if h.ready() == len(h.pods) {
		return finding.fix(report.Explain(repairUnready).
			Kubectl("get", "pods", "-n", budget.Namespace, "-l", budget.Selector.String()))
	}
	return finding.say(", not even of an unready one, unless its unhealthyPodEvictionPolicy is AlwaysAllow").
		fix(h.edit(report.Do("allow evictions of pods that are not ready"),
			"unhealthyPodEvictionPolicy: AlwaysAllow", `"unhealthyPodEvictionPolicy":"AlwaysAllow"`))
}

// findExhausted covers a budget that allows some evictions now, and the rest only as
// replacements become ready.
func (h heldPods) findExhausted() draft {
	lost := len(h.pods) - lists.Count(h.pods, (*simulatedPod).restarts)
	queued := h.pods.where(func(pod *simulatedPod) bool { return h.unreadyPredecessor(pod) != nil })
	stuck := h.pods.where(func(pod *simulatedPod) bool { return pod.placement.Stuck() })
	lower := h.setMinAvailable(lowerBudget, h.staying())
	find := func(reason report.Reason) draft {
		return h.find(h.pods, reason, "%s allows %d of the %s needed, and ",
			h, h.Allowed, report.CountOf(len(h.pods), "eviction"))
	}
	switch {
	case lost > h.Allowed || len(stuck) > 0 && stuck[0].placement.Awaited.Outcome == scheduling.Fits:
		return find(report.BudgetNeverAllows).say("nothing will replace the pods that it releases").fix(lower)
	case len(queued) > h.Allowed:
		first := h.unreadyPredecessor(queued[0])
		return find(report.BudgetUnhealthy).
			say("%s replaces none of them until its pod %s is ready", queued[0].Workload, first.Name).
			fix(repairPod(first))
	case len(stuck) == 0:
		return draft{}
	}
	finding := find(report.BudgetNeedsRoom).
		say("recovers only if replacements find room: %s", stuck[0].placement.Awaited).advise(addNode)
	// A lack of room is never traded for all of a budget's pods.
	if h.staying() > 0 {
		finding.fix(lower)
	}
	return finding
}

// unreadyPredecessor finds the pod, if any, that an ordered StatefulSet would wait for before
// it replaces this one. Pods that leave too are started again, so they do not count.
func (s *simulation) unreadyPredecessor(pod *simulatedPod) *cluster.Pod {
	owner := s.OwnerOf(pod.Pod)
	if owner == nil || !owner.Ordered {
		return nil
	}
	return lists.Find(s.PodsOf(owner.Ref), func(other *cluster.Pod) bool {
		earlier := cmp.Or(len(other.Name)-len(pod.Name), cmp.Compare(other.Name, pod.Name)) < 0
		return earlier && other.Live() && !other.Ready() && !s.drains.Has(other.Node)
	})
}

// invalidSelectors names budgets that protect nothing, whatever their author meant.
func invalidSelectors(s *simulation) {
	for namespace, group := range lists.GroupBy(s.budgeted(), func(pod *simulatedPod) string { return pod.Namespace }) {
		for _, budget := range s.InvalidBudgets(namespace) {
			finding := s.find(group, report.NotChecked,
				"The budget %s has an invalid selector, so evictions ignore it: %v", budget.Path(), budget.SelectorErr)
			finding.fix(report.Do("correct the selector").Edit(budget.Ref, budget.Manager))
			// It is about their nodes, since nobody knows which of the pods were meant.
			finding.Pods, finding.Objects = nil, []cluster.Ref{budget.Ref}
		}
	}
}
