package plan

import (
	"fmt"
	"strings"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/model"
)

// standing is how a budget stands before any eviction.
type standing struct {
	model.Account
	fullStrength int
	neverAllows  bool
}

func (p *planner) standingOf(budget *model.Budget) standing {
	result, cached := p.standings[budget]
	if !cached {
		account := p.AccountOf(budget)
		result = standing{account, p.FullStrength(budget, account), p.NeverAllows(budget)}
		p.standings[budget] = result
	}
	return result
}

// budgeted lists the leaving pods for which the eviction API would consult budgets.
func (d *departure) budgeted() pods {
	return d.pods.leaving().where(func(pod *judgedPod) bool { return pod.Pod.Budgeted() && !d.options.DisableEviction })
}

func overlappingBudgets(d *departure) {
	for _, pod := range d.budgeted() {
		budgets := d.BudgetsOf(pod.Pod)
		if len(budgets) < 2 {
			continue
		}
		refs, names := make([]model.Ref, len(budgets)), make([]string, len(budgets))
		for i, budget := range budgets {
			refs[i], names[i] = budget.Ref, budget.Path()
		}
		d.find(model.OverlappingBudgets, pods{pod},
			fmt.Sprintf("Budgets %s select the same pods, which the server then refuses to evict", strings.Join(names, " and ")),
			fmt.Sprintf("narrow their selectors, or keep only one: kubectl delete pdb %s -n %s", refs[1].Name, refs[1].Namespace), refs...)
	}
}

func stallingBudgets(d *departure) {
	soleBudget := func(pod *judgedPod) *model.Budget {
		if budgets := d.BudgetsOf(pod.Pod); len(budgets) == 1 {
			return budgets[0]
		}
		return nil
	}
	for budget, members := range groupBy(d.budgeted(), soleBudget) {
		if budget != nil {
			d.judgeBudget(budget, members)
		}
	}
	invalidSelectors(d)
}

func (d *departure) judgeBudget(budget *model.Budget, members pods) {
	now := d.standingOf(budget)
	// A surge brings its own spare pod, which is enough unless the budget is short already.
	surgeHelps := now.Broken == "" && now.Expected > 0 && now.Healthy >= now.Desired
	held := members.where(func(pod *judgedPod) bool {
		return budget.Charges(pod.Pod, now.Account) && (pod.Action != model.Surge || !surgeHelps)
	})
	if len(held) <= now.Allowed || !d.HasPodsOf(budget.Ref) && !budget.Current {
		return
	}
	subject := "The " + budget.Describe(now.Account)
	switch {
	case now.Broken != "" || now.Expected == 0:
		d.brokenBudget(budget, now, held)
	case now.neverAllows:
		d.find(model.BudgetNeverAllows, held,
			fmt.Sprintf("%s never allows an eviction: at full strength it has %s%s", subject, countOf(now.fullStrength, "pod"), surgeNote(held)),
			d.neverAllowsFix(budget, held), budget.Ref)
	case now.Allowed == 0:
		d.unhealthyBudget(budget, now, held)
	default:
		d.exhaustedBudget(budget, now, held)
	}
}

func (d *departure) brokenBudget(budget *model.Budget, now standing, held pods) {
	cause := now.Broken
	if cause == "" {
		cause = "it expects no pods, since those that it selects have no controller with a scale"
	}
	d.find(model.BudgetBroken, held,
		fmt.Sprintf("The budget %s (%s) cannot be computed, and so allows nothing: %s", budget.Path(), budget.Rule(), cause),
		"use an integer minAvailable: "+patchBudget(budget, fmt.Sprintf(`"maxUnavailable":null,"minAvailable":%d`, max(0, now.Healthy-len(held)))),
		budget.Ref)
}

func (d *departure) neverAllowsFix(budget *model.Budget, held pods) string {
	fix := patchBudget(budget, `"minAvailable":null,"maxUnavailable":1`)
	if !held[0].Workload.Scalable() {
		return patchBudget(budget, fmt.Sprintf(`"maxUnavailable":null,"minAvailable":%d`, max(0, d.standingOf(budget).Healthy-len(held))))
	}
	if !d.options.ZeroDowntime && held[0].Workload.Is(model.KindDeployment) {
		return "pass --zero-downtime, or: " + fix
	}
	return fix
}

func (d *departure) unhealthyBudget(budget *model.Budget, now standing, held pods) {
	message := fmt.Sprintf("The %s allows no eviction while %d of its %s are not ready",
		budget.Describe(now.Account), now.fullStrength-now.Healthy, countOf(now.fullStrength, "pod"))
	fix := fmt.Sprintf("repair the pods that are not ready: kubectl get pods -n %s -l '%s'", budget.Namespace, budget.Selector)
	if len(held.where(func(pod *judgedPod) bool { return !pod.Pod.Ready() })) > 0 {
		message += ", not even theirs, unless its unhealthyPodEvictionPolicy is AlwaysAllow"
		fix = patchBudget(budget, `"unhealthyPodEvictionPolicy":"AlwaysAllow"`)
	}
	d.find(model.BudgetUnhealthy, held, message, fix, budget.Ref)
}

// exhaustedBudget covers a budget that allows some evictions now, and the rest only as
// replacements become ready.
func (d *departure) exhaustedBudget(budget *model.Budget, now standing, held pods) {
	lost := held.where(func(pod *judgedPod) bool { return !pod.Replaced() })
	stranded := held.where((*judgedPod).stranded)
	if len(lost)+len(stranded) <= now.Allowed {
		return
	}
	subject := fmt.Sprintf("The %s allows %d of the %s needed", budget.Describe(now.Account), now.Allowed, countOf(len(held), "eviction"))
	if len(lost) > now.Allowed {
		d.find(model.BudgetNeverAllows, lost, subject+", and nothing will replace its pods", d.neverAllowsFix(budget, lost), budget.Ref)
		return
	}
	d.find(model.BudgetNeedsRoom, held,
		fmt.Sprintf("%s, and recovers only if replacements find room: %s", subject, stranded[0].placement.Why),
		"add a node that can take them, or: "+patchBudget(budget, fmt.Sprintf(`"maxUnavailable":null,"minAvailable":%d`, max(0, now.Healthy-len(held)))),
		budget.Ref)
}

// invalidSelectors names budgets that protect nothing, whatever their author meant.
func invalidSelectors(d *departure) {
	for namespace, neighbours := range groupBy(d.budgeted(), func(pod *judgedPod) string { return pod.Pod.Namespace }) {
		for _, budget := range d.InvalidBudgets(namespace) {
			finding := d.find(model.NotChecked, nil,
				fmt.Sprintf("The budget %s has an invalid selector, so evictions ignore it: %v", budget.Path(), budget.SelectorErr),
				fmt.Sprintf("kubectl edit pdb %s -n %s", budget.Name, budget.Namespace), budget.Ref)
			for _, pod := range neighbours {
				finding.Nodes = append(finding.Nodes, pod.Pod.Node)
			}
		}
	}
}

func patchBudget(budget *model.Budget, fields string) string {
	return fmt.Sprintf(`kubectl patch pdb %s -n %s --type=merge -p '{"spec":{%s}}'`, budget.Name, budget.Namespace, fields)
}
