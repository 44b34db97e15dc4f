package cluster

import (
	"fmt"
	"maps"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// Budget is a PodDisruptionBudget.
type Budget struct {
	Ref
	UID             types.UID
	ResourceVersion string
	Manager         Manager
	// Selector matches nothing if it is missing or invalid, as in the eviction API.
	Selector       labels.Selector
	SelectorErr    error
	MinAvailable   *intstr.IntOrString
	MaxUnavailable *intstr.IntOrString
	// AlwaysAllowUnready is unhealthyPodEvictionPolicy: AlwaysAllow.
	AlwaysAllowUnready bool
	// Status is the disruption controller's, which the eviction API goes by.
	Status BudgetStatus
	// Current is false until that controller has seen the present spec.
	Current bool
	// Charged names the pods that it counts as evicted, though they are not yet seen to terminate.
	Charged []string
}

// BudgetStatus is a budget's numbers.
type BudgetStatus struct {
	Expected, Healthy, Desired, Allowed int
	// Broken says why the numbers cannot be worked out. Nothing is allowed then.
	Broken string
}

// Computable reports whether the budget knows how many pods to expect, and expects some.
func (s BudgetStatus) Computable() bool { return s.Broken == "" && s.Expected > 0 }

// NewBudget reduces a PodDisruptionBudget.
func NewBudget(pdb *policyv1.PodDisruptionBudget) *Budget {
	budget := &Budget{
		Ref:                KindBudget.Named(pdb.Namespace, pdb.Name),
		UID:                pdb.UID,
		ResourceVersion:    pdb.ResourceVersion,
		Manager:            managerOf(pdb),
		MinAvailable:       pdb.Spec.MinAvailable,
		MaxUnavailable:     pdb.Spec.MaxUnavailable,
		AlwaysAllowUnready: ptr.Deref(pdb.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow,
		Current:            pdb.Status.ObservedGeneration >= pdb.Generation,
		Charged:            slices.Collect(maps.Keys(pdb.Status.DisruptedPods)),
		Status: BudgetStatus{
			Expected: int(pdb.Status.ExpectedPods),
			Healthy:  int(pdb.Status.CurrentHealthy),
			Desired:  int(pdb.Status.DesiredHealthy),
			Allowed:  int(pdb.Status.DisruptionsAllowed),
		},
	}
	budget.Selector, budget.SelectorErr = ParseSelector(pdb.Spec.Selector)
	condition := meta.FindStatusCondition(pdb.Status.Conditions, policyv1.DisruptionAllowedCondition)
	if condition != nil && condition.Reason == policyv1.SyncFailedReason {
		budget.Status.Broken = condition.Message
	}
	return budget
}

// ParseSelector returns a selector that matches nothing for one that is missing or invalid.
func ParseSelector(written *metav1.LabelSelector) (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(written)
	if err != nil {
		selector = labels.Nothing()
	}
	return selector, err
}

// Rule is the budget's spec as it is written, such as "minAvailable: 2".
func (b *Budget) Rule() string {
	switch {
	case b.MaxUnavailable != nil:
		return "maxUnavailable: " + b.MaxUnavailable.String()
	case b.MinAvailable != nil:
		return "minAvailable: " + b.MinAvailable.String()
	default:
		return "no minAvailable or maxUnavailable"
	}
}

// Allows reports whether the status already lets this many pods go, with no need to look closer.
func (b *Budget) Allows(pods int) bool { return b.Current && b.Status.Allowed >= pods }

// Charges reports whether evicting a Budgeted pod needs, and spends, an allowed disruption.
func (b *Budget) Charges(pod *Pod, status BudgetStatus) bool {
	return pod.Ready() || !b.AlwaysAllowUnready && (status.Healthy < status.Desired || status.Desired == 0)
}

// StatusOf works out a budget's numbers as the disruption controller does. It returns that
// controller's own, which may lag, where the pods or their owners' scales were not read.
func (x *Index) StatusOf(budget *Budget) BudgetStatus {
	return x.statuses.Get(budget, func() BudgetStatus { return x.statusOf(budget) })
}

func (x *Index) statusOf(budget *Budget) BudgetStatus {
	if !x.HasPodsOf(budget.Ref) {
		return budget.Status
	}
	members := x.MembersOf(budget)
	status := BudgetStatus{Healthy: lists.Count(members, (*Pod).Serving)}
	switch {
	case budget.MaxUnavailable == nil && budget.MinAvailable == nil:
	case !budget.NeedsScale():
		status.Expected, status.Desired = len(members), budget.MinAvailable.IntValue()
	default:
		scale, broken, known := x.scaleOf(members)
		if !known {
			return budget.Status
		}
		if broken != "" {
			return BudgetStatus{Healthy: status.Healthy, Broken: broken}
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
func (x *Index) scaleOf(pods []*Pod) (scale int, broken string, known bool) {
	counted := sets.New[Ref]()
	known = true
	for _, pod := range pods {
		switch workload := x.WorkloadOf(pod); {
		case pod.Owner == nil || counted.Has(workload):
		case workload.Is(KindJob, KindDaemonSet) || pod.Mirror:
			return 0, fmt.Sprintf("pod %s belongs to a %s, which has no scale", pod.Path(), pod.Owner.Kind), true
		case x.Controllers[workload].Absent:
			return 0, fmt.Sprintf("the %s of pod %s is gone", workload.Kind, pod.Path()), true
		default:
			counted.Insert(workload)
			replicas, read := x.Workload(workload).Replicas()
			scale, known = scale+replicas, known && read
		}
	}
	return scale, "", known
}

// MostHealthy is how many healthy pods the budget would have if all its workloads were well.
func (x *Index) MostHealthy(budget *Budget) int {
	return x.mostHealthy.Get(budget, func() int { return x.countMostHealthy(budget) })
}

func (x *Index) countMostHealthy(budget *Budget) int {
	status := x.StatusOf(budget)
	members := x.MembersOf(budget)
	// Only the disruption controller knows the scale of a custom or unreadable owner.
	if _, _, known := x.scaleOf(members); !x.HasPodsOf(budget.Ref) || !known && budget.NeedsScale() {
		return max(status.Expected, status.Healthy)
	}
	healthy := 0
	counted := sets.New[Ref]()
	for _, pod := range members {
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
