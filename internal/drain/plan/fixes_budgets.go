package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// overlapFixes keep one of the budgets: the first, unless another cannot be deleted by hand.
func overlapFixes(budgets []*cluster.Budget) []report.Fix {
	kept := max(0, slices.IndexFunc(budgets, func(budget *cluster.Budget) bool { return !budget.Manager.None() }))
	var others []cluster.Ref
	for i, budget := range budgets {
		switch {
		case i == kept:
		case !budget.Manager.None():
			return []report.Fix{{Remedy: report.NarrowSelectors, Manager: budget.Manager}}
		default:
			others = append(others, budget.Ref)
		}
	}
	return []report.Fix{report.NarrowSelectors.Do(), report.DeleteBudget.KubectlOnAll("delete", others)}
}

func (s *simulation) neverAllowsFixes(state report.BudgetState, held pods) []report.Fix {
	budget := state.Budget
	fixes := s.zeroDowntimeFix(held)
	unscaled := func(pod *cluster.Pod) bool { return !s.WorkloadOf(pod).Scalable() }
	if slices.ContainsFunc(s.MembersOf(budget), unscaled) {
		return append(fixes, s.minAvailableFix(report.LowerBudget, state, held))
	}
	if least := budget.MinAvailable; least != nil && least.Type == intstr.Int && least.IntValue() == s.MostHealthy(budget) && s.canAddReplica(held[0]) {
		fixes = append(fixes, report.AddReplica.Do())
	}
	patch := editBudget(report.AllowOneDisruption, budget, "maxUnavailable: 1", `"minAvailable":null,"maxUnavailable":1`)
	if state.Status.Healthy == 1 {
		patch.Leaves = report.ReadyPods{Of: 1}
	}
	return append(fixes, s.oneAtATime(patch, state, held))
}

// oneAtATime adds to a fix that lets one pod go at a time whatever must be done for the next to follow.
func (s *simulation) oneAtATime(fix report.Fix, state report.BudgetState, held pods) report.Fix {
	switch {
	case len(held.where((*simulatedPod).unschedulable)) > 1:
		fix.First = report.AddNode
	case state.Status.Healthy < s.MostHealthy(state.Budget):
		fix.First = report.RepairUnreadyPods
	}
	return fix
}

// minAvailableFix lets the pods go one at a time if their replacements will serve, and else all at once.
func (s *simulation) minAvailableFix(remedy report.Remedy, state report.BudgetState, held pods) report.Fix {
	recovers := held.where(func(pod *simulatedPod) bool { return pod.Serves() && pod.Replacement == cluster.Replaced })
	if len(recovers) == len(held) {
		return s.oneAtATime(setMinAvailable(remedy, state, state.Status.Healthy-1), state, held)
	}
	return setMinAvailable(remedy, state, stayingPods(state, held))
}

// roomFixes never trade a lack of room for all of a budget's pods.
func roomFixes(state report.BudgetState, held pods) []report.Fix {
	fixes := []report.Fix{report.AddNode.Do()}
	if staying := stayingPods(state, held); staying > 0 {
		fixes = append(fixes, setMinAvailable(report.LowerBudget, state, staying))
	}
	return fixes
}

func stayingPods(state report.BudgetState, held pods) int {
	return max(0, state.Status.Healthy-len(held.where((*simulatedPod).ready)))
}

func setMinAvailable(remedy report.Remedy, state report.BudgetState, pods int) report.Fix {
	fix := editBudget(remedy, state.Budget, fmt.Sprintf("minAvailable: %d", pods), fmt.Sprintf(`"maxUnavailable":null,"minAvailable":%d`, pods))
	fix.Leaves = report.ReadyPods{Ready: pods, Of: state.Status.Healthy}
	return fix
}

// editBudget is a patch to the budget's spec, unless something would undo that. It then says
// what to set, and where.
func editBudget(remedy report.Remedy, budget *cluster.Budget, setting, fields string) report.Fix {
	fix := report.Fix{Remedy: remedy, Manager: budget.Manager, Setting: setting}
	if budget.Manager.None() {
		fix.Command = remedy.KubectlOn("patch", budget.Ref, "--type=merge", "-p", `{"spec":{`+fields+`}}`).Command
	}
	return fix
}
