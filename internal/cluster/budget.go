package cluster

import (
	"maps"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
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
	// Broken is the disruption controller's message if it cannot work the numbers out, and
	// Unscaled is set if we cannot. Nothing is allowed then.
	Broken   string
	Unscaled UnscaledPod
}

// Computable reports whether the budget knows how many pods to expect, and expects some.
func (s BudgetStatus) Computable() bool { return s.Broken == "" && s.Expected > 0 }

// UnscaledPod is a budget's pod whose owner, of this kind, has no scale or is Gone.
type UnscaledPod struct {
	Pod   Ref
	Owner Kind
	Gone  bool
}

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
	if budget.Selector, budget.SelectorErr = metav1.LabelSelectorAsSelector(pdb.Spec.Selector); budget.SelectorErr != nil {
		budget.Selector = labels.Nothing()
	}
	condition := meta.FindStatusCondition(pdb.Status.Conditions, policyv1.DisruptionAllowedCondition)
	if condition != nil && condition.Reason == policyv1.SyncFailedReason {
		budget.Status.Broken = condition.Message
	}
	return budget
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
	if pod.Ready() {
		return true
	}
	return !b.AlwaysAllowUnready && (status.Healthy < status.Desired || status.Desired == 0)
}
