package step

import (
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// retryInterval is the longest pause between two evictions that one budget or webhook is expected
// to refuse, however many pods it holds.
const retryInterval = 2500 * time.Millisecond

// refusals counts what one budget or webhook has refused since it last let a pod go.
type refusals struct {
	count int
	last  time.Time
}

func retryDue(r *reconciler, c *candidate) *report.Wait {
	if c.pod.last.Answer == OverBudget {
		c.node.watches.budgets = true
	}
	if !r.before(c.pod.retryAt) {
		return nil
	}
	return r.lastAnswerWait(c.pod)
}

func (r *reconciler) lastAnswerWait(pod *podState) *report.Wait {
	switch last := pod.last; last.Answer {
	case OverBudget:
		if budgets := r.index.BudgetsOf(pod.verdict.Pod); len(budgets) == 1 {
			return budgetWait(pod, budgets[0])
		}
		return report.NewWait(report.WaitBudget).WithDetails(last.Message)
	case Denied, BudgetsOverlap:
		return report.NewWait(report.WaitAdmission).WithDetails(last.Message)
	case Unanswered:
		return report.NewWait(report.WaitServer).WithDetails(last.Message).RoutineIf(pod.attempts < 3)
	default:
		return pod.responseWait()
	}
}

// retryInTurn lets the pods that one budget or webhook has refused try again one at a time, the one
// that has waited longest first.
func retryInTurn(r *reconciler, c *candidate) *report.Wait {
	pod, last := c.pod, c.pod.last
	// Where the budget is watched, it is known whether the answer would be different now.
	unwatched := c.action.budget == nil && last.Action.budget == nil
	if last.Answer != Denied && (last.Answer != OverBudget || !c.budgetClosed && !unwatched) {
		return nil
	}
	// A budget that cannot be seen may have lost sight of the StatefulSet whose pod has just gone.
	departure := r.state.disruptions.lastDeparture[pod.verdict.Pod.Namespace]
	blind := last.Answer == OverBudget && unwatched
	if blind && pod.verdict.Class != report.ClassReplicaSet && r.before(departure.Add(reactionTime)) {
		return r.lastAnswerWait(pod)
	}
	refuser := last.refuser()
	refused := r.state.disruptions.refusals[refuser]
	pod.awaitsTurn = true
	if !r.before(refused.last.Add(min(firstRetry<<min(refused.count, 10), retryInterval))) {
		ahead := r.otherPendingPod(pod, func(other *podState) bool {
			earlier := other.awaitsTurn && other.answered.Before(pod.answered)
			return other.last.refuser() == refuser && (other.inFlight || earlier)
		})
		if ahead == nil {
			return nil
		}
		// The pod ahead may turn out to be held by something else.
		r.before(r.now.Add(retryInterval))
	}
	return r.lastAnswerWait(pod)
}

func withinBudget(r *reconciler, c *candidate) *report.Wait {
	pod := c.pod.verdict.Pod
	budgets := r.index.BudgetsOf(pod)
	if c.pod.verdict.Action == report.ActionDelete || !pod.Budgeted() || len(budgets) != 1 {
		return nil
	}
	budget := budgets[0]
	usage := r.state.disruptions.usageOf(budget)
	r.noteReady(budget.Ref, budget.Status.Healthy)
	if wait := r.awaitVanishedWorkload(c, budget, usage); wait != nil || !budget.Charges(pod, budget.Status) {
		return wait
	}
	c.action.budget, c.budgetClosed = budget, !usage.allows(budget)
	if !c.budgetClosed && !usage.inFlight {
		return nil
	}
	lastTry := usage.lastEviction
	refused := c.pod.last.Answer == OverBudget && c.pod.answered.After(lastTry)
	if refused {
		lastTry = c.pod.answered
	}
	if !usage.inFlight {
		c.node.watches.budgets = true
		if !r.before(lastTry.Add(slowRetry)) {
			return nil
		}
	}
	switch {
	case c.pod.last.Answer == Denied:
		return r.lastAnswerWait(c.pod)
	case !refused && budget.Status.Healthy > budget.Status.Desired:
		// Its status has yet to show our own eviction.
		return report.NewWait(report.WaitBudgetTurn, budget.Ref).RoutineIf(true)
	default:
		return budgetWait(c.pod, budget)
	}
}

// awaitVanishedWorkload holds a pod whose budget allows only because it has lost sight of a workload.
// A budget finds its workloads through their pods, so it expects none of one that is between two.
func (r *reconciler) awaitVanishedWorkload(c *candidate, budget *cluster.Budget, usage *budgetUsage) *report.Wait {
	own := c.pod.verdict.Workload
	usage.replicas[own], _ = r.index.Workload(own).Replicas()
	usage.expected = max(usage.expected, budget.Status.Expected)
	short := false
	if missing := usage.expected - budget.Status.Expected; missing > 0 && budget.NeedsScale() {
		for workload, replicas := range usage.replicas {
			short = short || workload != own && replicas <= missing
		}
	}
	if r.heldFor(&usage.shortSince, short, replacementTimeout) {
		// The workload was deleted or scaled down.
		usage.expected, short = budget.Status.Expected, false
	}
	if !short {
		return nil
	}
	desired := budget.DesiredOf(usage.expected)
	if !c.pod.verdict.Pod.Ready() || budget.Status.Healthy-usage.evictions > desired {
		return nil
	}
	wait := report.NewWait(report.WaitBudget, budget.Ref).WithDetails(budget.Rule())
	return wait.WithCounts(budget.Status.Healthy, desired)
}

func budgetWait(pod *podState, budget *cluster.Budget) *report.Wait {
	reason := report.WaitBudget
	switch {
	case budget.Status.Broken != "":
		return report.NewWait(report.WaitBudgetBroken, budget.Ref).WithDetails(budget.Status.Broken)
	case !budget.Current:
		return report.NewWait(report.WaitBudgetStale, budget.Ref)
	case pod.last.Answer == OverBudget && slices.Contains(budget.Charged, pod.verdict.Pod.Name):
		reason = report.WaitBudgetDisruptedPod
	}
	wait := report.NewWait(reason, budget.Ref).WithDetails(budget.Rule())
	return wait.WithCounts(budget.Status.Healthy, budget.Status.Desired)
}
