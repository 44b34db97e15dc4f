package cluster

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// Index answers questions about a Snapshot that stays as it is meanwhile. It caches them, so
// only one goroutine may use it.
type Index struct {
	*Snapshot
	byNamespace, byNode map[string][]*Pod
	byWorkload          map[Ref][]*Pod
	// budgets are filed under a label that they require, or under their namespace alone,
	// so that matching stays linear where one namespace holds thousands.
	budgets map[budgetKey][]*Budget

	// Each of these costs a pass over pods that may span thousands of nodes.
	members           Cache[string, map[*Budget][]*Pod]
	statuses          Cache[*Budget, BudgetStatus]
	mostHealthy       Cache[*Budget, int]
	serving, covering Cache[Ref, int]
}

type budgetKey struct{ namespace, label, value string }

// NewIndex indexes a snapshot. The lists of pods that it returns are sorted.
func NewIndex(snapshot *Snapshot) *Index {
	x := &Index{
		Snapshot:    snapshot,
		byNamespace: map[string][]*Pod{},
		byNode:      map[string][]*Pod{},
		byWorkload:  map[Ref][]*Pod{},
		budgets:     map[budgetKey][]*Budget{},
	}
	for _, budget := range x.Budgets {
		label, value, _ := RequiredLabel(budget.Selector)
		addTo(x.budgets, budgetKey{budget.Namespace, label, value}, budget)
	}
	for _, pod := range x.Pods {
		addTo(x.byNamespace, pod.Namespace, pod)
	}
	// One namespace at a time fits the processor's cache, where a whole cluster does not.
	for _, namespace := range slices.Sorted(maps.Keys(x.byNamespace)) {
		slices.SortFunc(x.PodsIn(namespace), (*Pod).Compare)
		for _, pod := range x.PodsIn(namespace) {
			addTo(x.byNode, pod.Node, pod)
			addTo(x.byWorkload, x.WorkloadOf(pod), pod)
		}
	}
	return x
}

func addTo[Key comparable, Item any](lists map[Key][]Item, key Key, item Item) {
	lists[key] = append(lists[key], item)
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
func (x *Index) MembersOf(budget *Budget) []*Pod {
	return x.members.Get(budget.Namespace, func() map[*Budget][]*Pod {
		members := map[*Budget][]*Pod{}
		for _, pod := range x.PodsIn(budget.Namespace) {
			for _, selecting := range x.BudgetsOf(pod) {
				addTo(members, selecting, pod)
			}
		}
		return members
	})[budget]
}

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
	return byName(matching)
}

func byName(budgets []*Budget) []*Budget {
	slices.SortFunc(budgets, func(a, b *Budget) int { return a.Compare(b.Ref) })
	return budgets
}

// InvalidBudgets lists a namespace's budgets whose selectors cannot be parsed, by name.
func (x *Index) InvalidBudgets(namespace string) []*Budget {
	invalid := func(budget *Budget) bool { return budget.SelectorErr != nil }
	return byName(lists.Filter(x.budgets[budgetKey{namespace: namespace}], invalid))
}

// PodsIn lists a namespace's pods, as far as they have been read.
func (x *Index) PodsIn(namespace string) []*Pod { return x.byNamespace[namespace] }

// ReadyPods counts a workload's serving pods, or reports that it cannot.
func (x *Index) ReadyPods(workload Ref) (count int, known bool) {
	serving := x.serving.Get(workload, func() int { return lists.Count(x.PodsOf(workload), (*Pod).Serving) })
	if x.HasPodsOf(workload) || workload.Is(KindPod) {
		return serving, true
	}
	if controller := x.Controllers[workload].Object; controller != nil && workload.Scalable() {
		return max(controller.ReadyReplicas, serving), true
	}
	return 0, false
}

// Cache holds values that are built on first use. Its zero value is ready for use.
type Cache[Key comparable, Value any] map[Key]Value

// Get returns what the cache has for the key, and builds it the first time.
func (c *Cache[Key, Value]) Get(key Key, build func() Value) Value {
	value, found := (*c)[key]
	if !found {
		if *c == nil {
			*c = Cache[Key, Value]{}
		}
		value = build()
		(*c)[key] = value
	}
	return value
}
