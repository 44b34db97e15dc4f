package printers

import (
	"fmt"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

func describeBudgetCause(cause report.Cause) string {
	switch c := cause.(type) {
	case report.BudgetsOverlap:
		paths := make([]string, len(c.Budgets))
		for i, budget := range c.Budgets {
			paths[i] = budget.Path()
		}
		return fmt.Sprintf("Budgets %s select the same pods, which the server then refuses to evict", strings.Join(paths, " and "))
	case report.InvalidBudgetSelector:
		return fmt.Sprintf("The budget %s has an invalid selector, so evictions ignore it: %v", c.Budget.Path(), c.Budget.SelectorErr)
	case report.BudgetNotComputable:
		return fmt.Sprintf("The budget %s (%s) cannot be computed, and so allows nothing: %s", c.Budget.Path(), budgetRule(c.Budget), whyNotComputable(c.BudgetState))
	case report.BudgetNeedsAllPods:
		return fmt.Sprintf("The %s never allows an eviction: at full strength it has %s%s", describeBudget(c.BudgetState), countOf(c.Pods, "pod"), describeNoSurge(c.NoSurge))
	case report.BudgetHasUnreadyPods:
		return fmt.Sprintf("The %s allows no eviction with only %d of its %s ready%s", describeBudget(c.BudgetState), c.Status.Healthy, countOf(c.Pods, "pod"),
			textIf(c.HoldsUnready, ", not even of an unready one, unless its unhealthyPodEvictionPolicy is AlwaysAllow"))
	case report.BudgetNeverRecovers:
		return allowsTooFew(c.BudgetState, c.Evictions) + ", and nothing will replace the pods that it releases"
	case report.BudgetAwaitsOrderedPod:
		return fmt.Sprintf("%s, and %s replaces none of them until its pod %s is ready", allowsTooFew(c.BudgetState, c.Evictions), c.Workload, c.Pod.Name)
	case report.BudgetAwaitsRoom:
		return fmt.Sprintf("%s, and recovers only if replacements find room: %s", allowsTooFew(c.BudgetState, c.Evictions), SchedulingText(c.Scheduling))
	default:
		return fmt.Sprintf("%s: %+v", cause.Reason(), cause)
	}
}

// describeBudget names a budget with its rule and numbers.
func describeBudget(state report.BudgetState) string {
	return fmt.Sprintf("budget %s (%s; %d healthy, %d required)", state.Budget.Path(), budgetRule(state.Budget), state.Status.Healthy, state.Status.Desired)
}

func budgetRule(budget *cluster.Budget) string {
	switch {
	case budget.MaxUnavailable != nil:
		return "maxUnavailable: " + budget.MaxUnavailable.String()
	case budget.MinAvailable != nil:
		return "minAvailable: " + budget.MinAvailable.String()
	default:
		return "no minAvailable or maxUnavailable"
	}
}

func whyNotComputable(state report.BudgetState) string {
	switch status := state.Status; {
	case state.Budget.MinAvailable == nil && state.Budget.MaxUnavailable == nil:
		return "it sets neither"
	case status.Unscaled.Gone:
		return fmt.Sprintf("the %s of pod %s is gone", status.Unscaled.Owner, status.Unscaled.Pod.Path())
	case status.Unscaled.Owner != "":
		return fmt.Sprintf("pod %s belongs to a %s, which has no scale", status.Unscaled.Pod.Path(), status.Unscaled.Owner)
	case status.Broken != "":
		return status.Broken
	default:
		return "it expects no pods, since those that it selects have no controller with a scale"
	}
}

func allowsTooFew(state report.BudgetState, evictions int) string {
	return fmt.Sprintf("The %s allows %d of the %s needed", describeBudget(state), state.Status.Allowed, countOf(evictions, "eviction"))
}
