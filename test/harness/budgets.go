package harness

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Budget adds a budget of the workload's name, or edits the one that it has.
func (w *Workload) Budget(edit func(*policyv1.PodDisruptionBudgetSpec)) *Workload {
	if w.budget == nil {
		w.budget = &policyv1.PodDisruptionBudgetSpec{Selector: w.Selector()}
	}
	edit(w.budget)
	return w
}

// MinAvailable adds a budget, as in MinAvailable("2") or MinAvailable("50%").
func (w *Workload) MinAvailable(amount string) *Workload {
	return w.Budget(func(spec *policyv1.PodDisruptionBudgetSpec) { spec.MinAvailable = Amount(amount) })
}

// MaxUnavailable adds a budget, as in MaxUnavailable("1") or MaxUnavailable("25%").
func (w *Workload) MaxUnavailable(amount string) *Workload {
	return w.Budget(func(spec *policyv1.PodDisruptionBudgetSpec) { spec.MaxUnavailable = Amount(amount) })
}

// Amount parses a number or a percentage.
func Amount(text string) *intstr.IntOrString { return new(intstr.Parse(text)) }

// AddBudget creates a budget of any shape, and waits until its status counts the
// pods that are ready now, or says that it cannot.
func (e *Env) AddBudget(name string, spec policyv1.PodDisruptionBudgetSpec) {
	e.T.Helper()
	e.Add(&policyv1.PodDisruptionBudget{ObjectMeta: named(name), Spec: spec})
	e.awaitBudget(name, e.Pods())
}

func (e *Env) awaitBudget(name string, pods Pods) {
	e.T.Helper()
	selector, err := metav1.LabelSelectorAsSelector(e.GetBudget(name).Spec.Selector)
	e.Check(err)
	healthy := len(pods.Where(func(pod *corev1.Pod) bool { return IsReady(pod) && selector.Matches(labels.Set(pod.Labels)) }))
	e.Eventually("the status of budget "+name, func() bool {
		status := e.GetBudget(name).Status
		condition := meta.FindStatusCondition(status.Conditions, policyv1.DisruptionAllowedCondition)
		return condition != nil && (condition.Reason == policyv1.SyncFailedReason || int(status.CurrentHealthy) == healthy)
	})
}

// GetBudget reads a budget.
func (e *Env) GetBudget(name string) *policyv1.PodDisruptionBudget {
	e.T.Helper()
	budget, err := e.Client.PolicyV1().PodDisruptionBudgets(e.Namespace).Get(e.T.Context(), name, metav1.GetOptions{})
	e.Check(err)
	return budget
}

// DeleteBudget deletes a budget.
func (e *Env) DeleteBudget(name string) {
	e.T.Helper()
	e.Check(e.Client.PolicyV1().PodDisruptionBudgets(e.Namespace).Delete(e.T.Context(), name, metav1.DeleteOptions{}))
}
