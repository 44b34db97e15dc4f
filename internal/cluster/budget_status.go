package cluster

import (
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
)

// StatusOf works out a budget's numbers as the disruption controller does. It returns that
// controller's own, which may lag, where the pods or their owners' scales were not read.
func (x *Index) StatusOf(budget *Budget) BudgetStatus { return memoize(x.statuses, budget, x.statusOf) }

func (x *Index) statusOf(budget *Budget) BudgetStatus {
	if !x.HasPodsOf(budget.Ref) {
		return budget.Status
	}
	members := x.MembersOf(budget)
	status := BudgetStatus{Healthy: Count(members, (*Pod).Serving)}
	switch {
	case budget.MaxUnavailable == nil && budget.MinAvailable == nil:
	case !budget.NeedsScale():
		status.Expected, status.Desired = len(members), budget.MinAvailable.IntValue()
	default:
		scale, unscaled, known := x.scaleOf(members)
		if !known {
			return budget.Status
		}
		if unscaled != (UnscaledPod{}) {
			return BudgetStatus{Healthy: status.Healthy, Unscaled: unscaled}
		}
		status.Expected, status.Desired = scale, budget.DesiredOf(scale)
	}
	if status.Expected > 0 {
		status.Allowed = max(0, status.Healthy-status.Desired)
	}
	return status
}

// NeedsScale reports whether what the budget requires depends on how many pods its workloads want.
func (b *Budget) NeedsScale() bool {
	return b.MaxUnavailable != nil || b.MinAvailable != nil && b.MinAvailable.Type != intstr.Int
}

// DesiredOf is how many healthy pods the budget requires if it expects this many.
func (b *Budget) DesiredOf(scale int) int {
	// The server has validated both values.
	if b.MaxUnavailable != nil {
		unavailable, _ := intstr.GetScaledValueFromIntOrPercent(b.MaxUnavailable, scale, true)
		return max(0, scale-unavailable)
	}
	available, _ := intstr.GetScaledValueFromIntOrPercent(b.MinAvailable, scale, true)
	return available
}

// scaleOf sums the replicas of the pods' workloads. Pods without a controller add nothing.
func (x *Index) scaleOf(pods []*Pod) (scale int, unscaled UnscaledPod, known bool) {
	counted := sets.New[Ref]()
	known = true
	for _, pod := range pods {
		if pod.Owner == nil {
			continue
		}
		workload := x.WorkloadOf(pod)
		if counted.Has(workload) {
			continue
		}
		counted.Insert(workload)
		reading := x.Controllers[workload]
		switch {
		case workload.Is(KindJob, KindDaemonSet) || pod.Mirror:
			return 0, UnscaledPod{Pod: pod.Ref(), Owner: pod.Owner.Kind}, true
		case reading.Absent:
			return 0, UnscaledPod{pod.Ref(), workload.Kind, true}, true
		default:
			replicas, read := x.Workload(workload).Replicas()
			scale, known = scale+replicas, known && read
		}
	}
	return scale, UnscaledPod{}, known
}

// MostHealthy is how many healthy pods the budget would have if all its workloads were well.
func (x *Index) MostHealthy(budget *Budget) int {
	return memoize(x.mostHealthy, budget, x.countMostHealthy)
}

func (x *Index) countMostHealthy(budget *Budget) int {
	status := x.StatusOf(budget)
	// Only the disruption controller knows the scale of a custom or unreadable owner.
	if _, _, known := x.scaleOf(x.MembersOf(budget)); !x.HasPodsOf(budget.Ref) || !known && budget.NeedsScale() {
		return max(status.Expected, status.Healthy)
	}
	healthy := 0
	counted := sets.New[Ref]()
	for _, pod := range x.MembersOf(budget) {
		workload := x.WorkloadOf(pod)
		controller := x.Controllers[workload].Object
		switch {
		case controller == nil || !workload.Scalable() || !budget.Selector.Matches(controller.TemplateLabels):
			if pod.Live() {
				healthy++
			}
		case !counted.Has(workload):
			counted.Insert(workload)
			healthy += controller.Replicas
		}
	}
	return healthy
}

// NeverAllows reports whether the budget needs every pod that it could ever have.
func (x *Index) NeverAllows(budget *Budget) bool {
	if budget.Allows(1) && !x.HasPodsOf(budget.Ref) {
		return false
	}
	status := x.StatusOf(budget)
	return status.Computable() && x.MostHealthy(budget) <= status.Desired
}
