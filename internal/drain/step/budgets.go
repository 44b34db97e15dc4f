package step

import (
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// retryInterval is the longest pause between two evictions that one budget or webhook is expected
// to refuse, however many pods it keeps back.
const retryInterval = 2500 * time.Millisecond

// refusals counts what one budget or webhook has refused since it last let a pod go.
type refusals struct {
	count int
	last  time.Time
}

// budgetUsage is what we have done to one resource version of a budget. The server's answer stays
// the authority: this only saves requests.
type budgetUsage struct {
	version   string
	evictions int
	// refused is set if the server refused an eviction at this version.
	refused bool
	// inFlight is set during an eviction. Two at once would conflict on the budget's status, and
	// the server sleeps for half a second before it retries the loser.
	inFlight     bool
	lastEviction time.Time
	// expected is the most pods that the budget has expected, and replicas what each of its workloads
	// that we drain adds to that. shortSince is zero unless it now lacks one's share.
	expected   int
	replicas   map[cluster.Ref]int
	shortSince time.Time
}

func (s *State) usageOf(budget *cluster.Budget) *budgetUsage {
	usage := s.usage[budget.UID]
	if usage == nil {
		usage = &budgetUsage{replicas: map[cluster.Ref]int{}}
		s.usage[budget.UID] = usage
	}
	if usage.version != budget.ResourceVersion {
		usage.version, usage.evictions, usage.refused = budget.ResourceVersion, 0, false
	}
	return usage
}

func (u *budgetUsage) record(a Result) {
	unchanged := u.version == a.Action.budget.ResourceVersion
	u.inFlight, u.refused = false, unchanged && a.Answer == OverBudget
	// An eviction whose answer was lost may have been carried out. Another that is tried just after
	// it could get through while the budget has lost sight of the first pod's workload.
	if a.Answer == Accepted || a.Answer == Unanswered {
		u.lastEviction = a.at
		if unchanged {
			u.evictions++
		}
	}
}

// wouldRefuse reports whether the budget is expected to refuse the next eviction.
func (s *State) wouldRefuse(budget *cluster.Budget) bool {
	usage := s.usageOf(budget)
	return usage.refused || !budget.Allows(usage.evictions+1)
}

// budgetOf returns the pod's budget, or nil unless it is seen to have exactly one.
func (r *reconciler) budgetOf(p *podState) *cluster.Budget {
	if budgets := r.BudgetsOf(p.Pod); len(budgets) == 1 {
		return budgets[0]
	}
	return nil
}

func (r *reconciler) retryDue(p *podState) *report.Wait {
	if p.last.Answer == OverBudget {
		p.node.watchesBudgets = true
	}
	if !r.before(p.retryAt) {
		return nil
	}
	return r.lastAnswerWait(p)
}

func (r *reconciler) lastAnswerWait(p *podState) *report.Wait {
	switch p.last.Answer {
	case OverBudget:
		return r.budgetWait(p)
	case Denied, BudgetsOverlap:
		return p.answerWait(report.WaitAdmission)
	case Unanswered:
		return p.answerWait(report.WaitServer).RoutineIf(p.attempts < 3)
	default:
		return p.responseWait()
	}
}

// waitToRetry lets the pods that one budget or webhook has refused try again one at a time, the one
// that has waited longest first.
func (r *reconciler) waitToRetry(p *podState) *report.Wait {
	// Where the budget is watched, it is known whether the answer would be different now.
	budget := p.request.budget
	overBudget := p.last.Answer == OverBudget
	blind := overBudget && budget == nil && p.last.Action.budget == nil
	stillClosed := overBudget && budget != nil && r.wouldRefuse(budget)
	if p.last.Answer != Denied && !blind && !stillClosed {
		return nil
	}
	// A budget that cannot be seen may have lost sight of the StatefulSet whose pod has just gone.
	if blind && p.Class != report.ClassReplicaSet && !r.passed(r.lastDeparture[p.Namespace], reactionTime) {
		return r.lastAnswerWait(p)
	}
	refuser := p.last.refuser()
	refused := r.refusals[refuser]
	p.awaitsTurn = true
	if r.passed(refused.last, min(firstRetry<<min(refused.count, 10), retryInterval)) {
		ahead := r.otherPendingPod(p, func(other *podState) bool {
			earlier := other.awaitsTurn && other.last.at.Before(p.last.at)
			return other.last.refuser() == refuser && (other.inFlight || earlier)
		})
		if ahead == nil {
			return nil
		}
		// The pod ahead may turn out to be kept back by something else.
		r.before(r.now.Add(retryInterval))
	}
	return r.lastAnswerWait(p)
}

func (r *reconciler) withinBudget(p *podState) *report.Wait {
	budget := r.budgetOf(p)
	if p.Action == report.ActionDelete || !p.Budgeted() || budget == nil {
		return nil
	}
	usage, status := r.usageOf(budget), budget.Status
	r.noteReady(budget.Ref, status.Healthy)
	if wait := r.awaitVanishedWorkload(p, budget); wait != nil || !budget.Charges(p.Pod, status) {
		return wait
	}
	p.request.budget = budget
	refused := p.last.Answer == OverBudget && p.last.at.After(usage.lastEviction)
	if !usage.inFlight {
		if !r.wouldRefuse(budget) || p.last.Answer == Unanswered {
			return nil
		}
		p.node.watchesBudgets = true
		if r.passed(usage.lastEviction, slowRetry) && (!refused || r.passed(p.last.at, slowRetry)) {
			return nil
		}
	}
	switch {
	case p.last.Answer == Denied:
		return r.lastAnswerWait(p)
	case !refused && status.Healthy > status.Desired:
		// Its status has yet to show our own eviction.
		return report.WaitBudgetTurn.Routine(budget.Ref)
	default:
		return r.budgetWait(p)
	}
}

// awaitVanishedWorkload keeps a pod whose budget allows only because it has lost sight of a workload.
// A budget finds its workloads through their pods, so it expects none of one that is between two.
func (r *reconciler) awaitVanishedWorkload(p *podState, budget *cluster.Budget) *report.Wait {
	usage, status := r.usageOf(budget), budget.Status
	usage.replicas[p.Workload], _ = r.Workload(p.Workload).Replicas()
	usage.expected = max(usage.expected, status.Expected)
	short := false
	if missing := usage.expected - status.Expected; missing > 0 && budget.NeedsScale() {
		for workload, replicas := range usage.replicas {
			short = short || workload != p.Workload && replicas <= missing
		}
	}
	if r.lasted(&usage.shortSince, short, replacementTimeout) {
		// The workload was deleted or scaled down.
		usage.expected = status.Expected
		return nil
	}
	desired := budget.DesiredOf(usage.expected)
	if !short || !p.Ready() || status.Healthy-usage.evictions > desired {
		return nil
	}
	return report.WaitBudget.For(budget.Ref).WithDetails(budget.Rule()).WithCounts(status.Healthy, desired)
}

func (r *reconciler) budgetWait(p *podState) *report.Wait {
	budget, reason := r.budgetOf(p), report.WaitBudget
	switch {
	case budget == nil:
		return p.answerWait(reason)
	case budget.Status.Broken != "":
		return report.WaitBudgetBroken.For(budget.Ref).WithDetails(budget.Status.Broken)
	case !budget.Current:
		return report.WaitBudgetStale.For(budget.Ref)
	case p.last.Answer == OverBudget && slices.Contains(budget.Charged, p.Name):
		reason = report.WaitBudgetDisruptedPod
	}
	status := budget.Status
	return reason.For(budget.Ref).WithDetails(budget.Rule()).WithCounts(status.Healthy, status.Desired)
}
