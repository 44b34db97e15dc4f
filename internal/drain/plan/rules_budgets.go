package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// budgeted lists the leaving pods for which the eviction API would consult budgets.
func (s *simulation) budgeted() pods {
	return s.pods.leaving().where(func(pod *simulatedPod) bool {
		return pod.Pod.Budgeted() && !s.options.DisableEviction
	})
}

func overlappingBudgets(s *simulation) {
	for _, pod := range s.budgeted() {
		if len(pod.budgets) < 2 {
			continue
		}
		refs, paths := make([]cluster.Ref, len(pod.budgets)), make([]string, len(pod.budgets))
		for i, budget := range pod.budgets {
			refs[i], paths[i] = budget.Ref, budget.Path()
		}
		message := fmt.Sprintf("Budgets %s select the same pods, which the server then refuses to evict",
			strings.Join(paths, " and "))
		s.heldBy(s.find(pods{pod}, report.OverlappingBudgets, message, overlapFixes(pod.budgets)...), refs...)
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
func (s *simulation) heldBy(finding *report.Finding, budgets ...cluster.Ref) {
	finding.About(budgets...)
	if after := s.options.DeleteAfter; after > 0 {
		finding.Severity = report.Risk
		finding.Message += "; if its pods are still held, --delete-after deletes them after " + after.String()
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
		return !pod.ready() && slices.Equal(pod.budgets, []*cluster.Budget{budget}) && s.budgetOver(pod) == nil &&
			s.recovers(pod)
	})
	return max(0, status.Healthy+len(recovering)-status.Desired)
}

// recovers reports whether an unready pod's replacement is expected to be ready, because other pods
// from its template are. A StatefulSet's pod would bring its trouble along on its volume.
func (s *simulation) recovers(pod *simulatedPod) bool {
	interchangeable := pod.Class == report.ClassReplicaSet || pod.Class == report.ClassReplicationController
	return interchangeable && pod.leaves() && pod.Replaced() && !pod.unschedulable() &&
		slices.ContainsFunc(s.PodsOf(pod.Workload), func(other *cluster.Pod) bool {
			return other.Serving() && other.Owner.UID == pod.Pod.Owner.UID
		})
}

// heldPods are the leaving pods that one budget must let go.
type heldPods struct {
	pods
	budget *cluster.Budget
	status cluster.BudgetStatus
}

// String names the budget with its rule and numbers.
func (h heldPods) String() string {
	return fmt.Sprintf("budget %s (%s; %d healthy, %d required)",
		h.budget.Path(), h.budget.Rule(), h.status.Healthy, h.status.Desired)
}

func stallingBudgets(s *simulation) {
	for budget, group := range groupBy(s.pods.leaving(), s.budgetOver) {
		if budget == nil || !s.HasPodsOf(budget.Ref) && !budget.Current {
			continue
		}
		held := heldPods{group, budget, s.StatusOf(budget)}
		held.status.Allowed = s.allowance(budget)
		stall := s.budgetStall(held)
		if stall.Reason == "" {
			continue
		}
		for _, pod := range group {
			pod.stalled = true
		}
		if hold, ok := s.operatorHold(held, stall.Reason); ok {
			stall = s.judgeHold(hold)
		}
		s.heldBy(s.find(group, stall.Reason, stall.Message, stall.Fixes...), budget.Ref)
	}
}

// budgetStall says why the budget would not let all these pods go, and is zero if it would.
func (s *simulation) budgetStall(held heldPods) report.Finding {
	budget := held.budget
	switch {
	case len(held.pods) <= held.status.Allowed:
		return report.Finding{}
	case !held.status.Computable():
		message := fmt.Sprintf("The budget %s (%s) cannot be computed, and so allows nothing: %s",
			budget.Path(), budget.Rule(), whyNotComputable(held))
		return report.NewFinding(report.BudgetBroken, message, s.minAvailableFix("use an integer minAvailable", held))
	case s.NeverAllows(budget):
		message := fmt.Sprintf("The %s never allows an eviction: at full strength it has %s%s",
			held, report.CountOf(s.MostHealthy(budget), "pod"), held.noSurge())
		return report.NewFinding(report.BudgetNeverAllows, message, s.neverAllowsFixes(held)...)
	case held.status.Allowed > 0:
		return s.exhaustedBudget(held)
	}
	message := fmt.Sprintf("The %s allows no eviction with only %d of its %s ready",
		held, held.status.Healthy, report.CountOf(s.MostHealthy(budget), "pod"))
	fix := report.Explain(repairUnready).Kubectl("get", "pods", "-n", budget.Namespace, "-l", budget.Selector.String())
	if len(held.where((*simulatedPod).ready)) < len(held.pods) {
		message += ", not even of an unready one, unless its unhealthyPodEvictionPolicy is AlwaysAllow"
		fix = s.editBudget(report.Do("allow evictions of pods that are not ready"), budget,
			"unhealthyPodEvictionPolicy: AlwaysAllow", `"unhealthyPodEvictionPolicy":"AlwaysAllow"`)
	}
	return report.NewFinding(report.BudgetUnhealthy, message, fix)
}

func whyNotComputable(held heldPods) string {
	switch unscaled := held.status.Unscaled; {
	case held.budget.MinAvailable == nil && held.budget.MaxUnavailable == nil:
		return "it sets neither"
	case unscaled.Gone:
		return fmt.Sprintf("the %s of pod %s is gone", unscaled.Owner, unscaled.Pod.Path())
	case unscaled.Owner != "":
		return fmt.Sprintf("pod %s belongs to a %s, which has no scale", unscaled.Pod.Path(), unscaled.Owner)
	default:
		return cmp.Or(held.status.Broken,
			"it expects no pods, since those that it selects have no controller with a scale")
	}
}

// exhaustedBudget covers a budget that allows some evictions now, and the rest only as
// replacements become ready.
func (s *simulation) exhaustedBudget(held heldPods) report.Finding {
	lost := held.where(func(pod *simulatedPod) bool { return !pod.Replaced() || pod.RunsOnce })
	queued := held.where(func(pod *simulatedPod) bool { return s.unreadyPredecessor(pod.Pod) != nil })
	stuck := held.where(func(pod *simulatedPod) bool { return pod.placement.Stuck() })
	allowed, lower := held.status.Allowed, s.setMinAvailable(lowerBudget, held, held.staying())
	message := fmt.Sprintf("The %s allows %d of the %s needed, and ",
		held, allowed, report.CountOf(len(held.pods), "eviction"))
	switch {
	case len(lost) > allowed || len(stuck) > 0 && stuck[0].placement.Awaited.Outcome == report.Fits:
		return report.NewFinding(report.BudgetNeverAllows, message+"nothing will replace the pods that it releases",
			lower)
	case len(queued) > allowed:
		first := s.unreadyPredecessor(queued[0].Pod).Ref()
		message += fmt.Sprintf("%s replaces none of them until its pod %s is ready", queued[0].Workload, first.Name)
		return report.NewFinding(report.BudgetUnhealthy, message, repairPod(first))
	case len(stuck) > 0:
		message += "recovers only if replacements find room: " + stuck[0].placement.Awaited.String()
		fixes := []report.Fix{report.Do(addNode)}
		// A lack of room is never traded for all of a budget's pods.
		if held.staying() > 0 {
			fixes = append(fixes, lower)
		}
		return report.NewFinding(report.BudgetNeedsRoom, message, fixes...)
	default:
		return report.Finding{}
	}
}

// The fixes that several rules offer.
const (
	addNode       = "add a node that can take them"
	addReplica    = "add a replica on another node"
	lowerBudget   = "lower the budget"
	repairUnready = "repair the pods that are not ready"
)

func repairPod(pod cluster.Ref) report.Fix {
	return report.Explain("repair that pod").KubectlOn("describe", pod)
}

func (s *simulation) neverAllowsFixes(held heldPods) []report.Fix {
	budget, fixes := held.budget, s.zeroDowntimeFix(held.pods)
	unscaled := func(pod *cluster.Pod) bool { return !s.WorkloadOf(pod).Scalable() }
	if slices.ContainsFunc(s.MembersOf(budget), unscaled) {
		return append(fixes, s.minAvailableFix(lowerBudget, held))
	}
	least := budget.MinAvailable
	if least != nil && least.Type == intstr.Int && least.IntValue() == s.MostHealthy(budget) &&
		s.canAddReplica(held.pods[0]) {
		fixes = append(fixes, report.Do(addReplica))
	}
	first := s.beforeOneAtATime(held)
	allowOne := report.Do("allow one eviction at a time")
	if first != "" || held.status.Healthy == 1 {
		allowOne = report.Explain(first + allowOne.Description)
	}
	allowOne = s.editBudget(allowOne, budget, "maxUnavailable: 1", `"minAvailable":null,"maxUnavailable":1`)
	allowOne.Description += report.TextIf(held.status.Healthy == 1, held.leaves(0))
	return append(fixes, allowOne)
}

// beforeOneAtATime says what must be done first, if anything, for a second pod to follow the first.
func (s *simulation) beforeOneAtATime(held heldPods) string {
	if len(held.where((*simulatedPod).unschedulable)) > 1 {
		return addNode + ", then "
	}
	return report.TextIf(held.status.Healthy < s.MostHealthy(held.budget), repairUnready+", then ")
}

// minAvailableFix lets the pods go one at a time if their replacements will serve, and else all at once.
func (s *simulation) minAvailableFix(description string, held heldPods) report.Fix {
	recovers := held.where(func(pod *simulatedPod) bool { return pod.Serves() && pod.Replacement == cluster.Replaced })
	if len(recovers) == len(held.pods) {
		return s.setMinAvailable(s.beforeOneAtATime(held)+description, held, held.status.Healthy-1)
	}
	return s.setMinAvailable(description, held, held.staying())
}

func (s *simulation) setMinAvailable(description string, held heldPods, pods int) report.Fix {
	fix := s.editBudget(report.Explain(description), held.budget,
		fmt.Sprintf("minAvailable: %d", pods), fmt.Sprintf(`"maxUnavailable":null,"minAvailable":%d`, pods))
	fix.Description += held.leaves(pods)
	return fix
}

// editBudget adds a patch to the budget's spec, unless that would not last. It then says what to set, and where.
func (s *simulation) editBudget(fix report.Fix, budget *cluster.Budget, setting, fields string) report.Fix {
	if budget.Manager.None() && !s.FromManifests {
		return fix.KubectlOn("patch", budget.Ref, "--type=merge", "-p", `{"spec":{`+fields+`}}`)
	}
	fix.Description += " (" + setting + ")"
	return fix.Through(budget.Manager)
}

// staying counts the budget's ready pods that do not leave.
func (h heldPods) staying() int { return max(0, h.status.Healthy-len(h.where((*simulatedPod).ready))) }

// leaves gives the cost of a weaker budget, which keeps this many pods ready.
func (h heldPods) leaves(ready int) string {
	if ready == 0 && h.status.Healthy == 1 {
		return ", which lets its only ready pod go"
	}
	return report.TextIf(h.status.Healthy > 0,
		fmt.Sprintf(", which leaves %d of its %d ready pods", ready, h.status.Healthy))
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
	for namespace, inNamespace := range groupBy(s.budgeted(),
		func(pod *simulatedPod) string { return pod.Pod.Namespace }) {
		for _, budget := range s.InvalidBudgets(namespace) {
			message := fmt.Sprintf("The budget %s has an invalid selector, so evictions ignore it: %v",
				budget.Path(), budget.SelectorErr)
			fix := report.Do("correct the selector").Edit(budget.Ref, budget.Manager)
			finding := s.find(nil, report.NotChecked, message, fix).About(budget.Ref)
			for _, pod := range inNamespace {
				finding.Nodes = append(finding.Nodes, pod.Pod.Node)
			}
		}
	}
}
