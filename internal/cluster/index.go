package cluster

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Index answers questions about a Snapshot that stays as it is meanwhile. It caches them, so
// only one goroutine may use it.
type Index struct {
	*Snapshot
	sorted     []*Pod
	byNode     map[string][]*Pod
	byWorkload map[Ref][]*Pod
	// budgets are filed under a label that they require, or under their namespace alone,
	// so that matching stays linear where one namespace holds thousands.
	budgets map[budgetKey][]*Budget
	// members is worked out on first use, since a drain's steps seldom ask.
	members func() map[*Budget][]*Pod
	// Each of these costs a pass over pods that may span thousands of nodes.
	statuses    map[*Budget]BudgetStatus
	mostHealthy map[*Budget]int
	serving     map[Ref]int
	covering    map[Ref]int
}

type budgetKey struct{ namespace, label, value string }

// NewIndex indexes a snapshot. The lists of pods that it returns are sorted.
func NewIndex(snapshot *Snapshot) *Index {
	index := &Index{
		Snapshot:    snapshot,
		byNode:      map[string][]*Pod{},
		byWorkload:  map[Ref][]*Pod{},
		budgets:     map[budgetKey][]*Budget{},
		statuses:    map[*Budget]BudgetStatus{},
		mostHealthy: map[*Budget]int{},
		serving:     map[Ref]int{},
		covering:    map[Ref]int{},
	}
	for _, budget := range snapshot.Budgets {
		label, value, _ := RequiredLabel(budget.Selector)
		key := budgetKey{budget.Namespace, label, value}
		index.budgets[key] = append(index.budgets[key], budget)
	}
	index.sorted = snapshot.sortedPods()
	for _, pod := range index.sorted {
		index.byNode[pod.Node] = append(index.byNode[pod.Node], pod)
		workload := snapshot.WorkloadOf(pod)
		index.byWorkload[workload] = append(index.byWorkload[workload], pod)
	}
	index.members = sync.OnceValue(func() map[*Budget][]*Pod { return index.byBudget(index.sorted) })
	return index
}

func (x *Index) byBudget(pods []*Pod) map[*Budget][]*Pod {
	members := map[*Budget][]*Pod{}
	for _, pod := range pods {
		for _, budget := range x.BudgetsOf(pod) {
			members[budget] = append(members[budget], pod)
		}
	}
	return members
}

// sortedPods sorts one namespace at a time, which fits the processor's cache where a whole
// cluster does not.
func (s *Snapshot) sortedPods() []*Pod {
	byNamespace := map[string][]*Pod{}
	for _, pod := range s.Pods {
		byNamespace[pod.Namespace] = append(byNamespace[pod.Namespace], pod)
	}
	sorted := make([]*Pod, 0, len(s.Pods))
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		slices.SortFunc(byNamespace[namespace], (*Pod).Compare)
		sorted = append(sorted, byNamespace[namespace]...)
	}
	return sorted
}

// RequiredLabel returns a label and value that every match of the selector has.
func RequiredLabel(selector labels.Selector) (label, value string, ok bool) {
	requirements, _ := selector.Requirements()
	// Of the recommended labels, the later ones in sorted order tell more workloads apart.
	for _, requirement := range slices.Backward(requirements) {
		values := requirement.ValuesUnsorted()
		operator := requirement.Operator()
		if len(values) == 1 && (operator == selection.Equals || operator == selection.In) {
			return requirement.Key(), values[0], true
		}
	}
	return "", "", false
}

// PodsOn lists a node's pods; with an empty name, those that have no node yet.
func (x *Index) PodsOn(node string) []*Pod { return x.byNode[node] }

// PodsOf lists a workload's pods, as far as they have been read.
func (x *Index) PodsOf(workload Ref) []*Pod { return x.byWorkload[workload] }

// MembersOf lists the pods that a budget selects, as far as they have been read.
func (x *Index) MembersOf(budget *Budget) []*Pod { return x.members()[budget] }

// BudgetsOf lists the budgets that select the pod, by name.
func (x *Index) BudgetsOf(pod *Pod) []*Budget {
	if len(x.budgets) == 0 {
		return nil
	}
	var matching []*Budget
	consider := func(key budgetKey) {
		for _, budget := range x.budgets[key] {
			if budget.Selector.Matches(pod.Labels) {
				matching = append(matching, budget)
			}
		}
	}
	consider(budgetKey{namespace: pod.Namespace})
	for label, value := range pod.Labels {
		consider(budgetKey{pod.Namespace, label, value})
	}
	slices.SortFunc(matching, func(a, b *Budget) int { return a.Compare(b.Ref) })
	return matching
}

// InvalidBudgets lists a namespace's budgets whose selectors cannot be parsed.
func (x *Index) InvalidBudgets(namespace string) []*Budget {
	return slices.DeleteFunc(slices.Clone(x.budgets[budgetKey{namespace: namespace}]), func(budget *Budget) bool {
		return budget.SelectorErr == nil
	})
}

// PodsIn lists a namespace's pods, as far as they have been read.
func (x *Index) PodsIn(namespace string) []*Pod {
	from := func(namespace string) int {
		i, _ := slices.BinarySearchFunc(x.sorted, namespace, func(pod *Pod, name string) int {
			return strings.Compare(pod.Namespace, name)
		})
		return i
	}
	return x.sorted[from(namespace):from(namespace+"\x00")]
}

// ReadyPods counts a workload's serving pods, or reports that it cannot.
func (x *Index) ReadyPods(workload Ref) (count int, known bool) {
	serving := memoize(x.serving, workload, func(Ref) int { return Count(x.PodsOf(workload), (*Pod).Serving) })
	if x.HasPodsOf(workload) || workload.Is(KindPod) {
		return serving, true
	}
	if controller := x.Controllers[workload].Object; controller != nil && workload.Scalable() {
		return max(controller.ReadyReplicas, serving), true
	}
	return 0, false
}

// Count counts the items that pass a test.
func Count[Item any](items []Item, test func(Item) bool) int {
	count := 0
	for _, item := range items {
		if test(item) {
			count++
		}
	}
	return count
}

func memoize[Key comparable, Value any](cache map[Key]Value, key Key, compute func(Key) Value) Value {
	value, cached := cache[key]
	if !cached {
		value = compute(key)
		cache[key] = value
	}
	return value
}
