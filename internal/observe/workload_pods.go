package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
)

// valuesPerScope keeps a merged selector within what proxies allow in a URL.
const valuesPerScope = 50

// scope is one list or watch of pods that covers all pods of some workloads or budgets.
type scope struct {
	namespace, labels string
	covers            sets.Set[cluster.Ref]
}

// scopesFor merges selectors that require the same label into one "label in (...)", since
// the server goes through a whole namespace for each list, however few pods match.
func scopesFor(selectors map[cluster.Ref]labels.Selector) []scope {
	type key struct{ namespace, label, whole string }
	groups := map[key][]cluster.Ref{}
	for _, ref := range slices.SortedFunc(maps.Keys(selectors), cluster.Ref.Compare) {
		group := key{namespace: ref.Namespace}
		var mergeable bool
		if group.label, _, mergeable = cluster.RequiredLabel(selectors[ref]); !mergeable {
			group.whole = selectors[ref].String()
		}
		groups[group] = append(groups[group], ref)
	}
	var scopes []scope
	for group, refs := range groups {
		if group.label == "" {
			scopes = append(scopes, scope{group.namespace, group.whole, sets.New(refs...)})
			continue
		}
		for chunk := range slices.Chunk(refs, valuesPerScope) {
			values := sets.New[string]()
			for _, ref := range chunk {
				_, value, _ := cluster.RequiredLabel(selectors[ref])
				values.Insert(value)
			}
			merged := fmt.Sprintf("%s in (%s)", group.label, strings.Join(sets.List(values), ","))
			scopes = append(scopes, scope{group.namespace, merged, sets.New(chunk...)})
		}
	}
	return scopes
}

// workloadScopes takes in a whole namespace for a workload whose selector is unknown.
func workloadScopes(snapshot *cluster.Snapshot, workloads []cluster.Ref) []scope {
	selectors := map[cluster.Ref]labels.Selector{}
	for _, workload := range workloads {
		selectors[workload] = labels.Everything()
		if controller := snapshot.Controllers[workload].Object; controller != nil && controller.Selector != nil {
			if selector, err := metav1.LabelSelectorAsSelector(controller.Selector); err == nil {
				selectors[workload] = selector
			}
		}
	}
	return scopesFor(selectors)
}

func (r *Reader) scopeQuery(s scope) query[*cluster.Pod] {
	selector, err := labels.Parse(s.labels)
	if err != nil {
		// The server says what is wrong with it.
		r = r.uncached()
	}
	isInScope := func(pod *cluster.Pod) bool { return pod.Namespace == s.namespace && selector.Matches(pod.Labels) }
	return query[*cluster.Pod]{r.pods(), s.namespace, kube.Selection{Labels: s.labels}, isInScope}
}

// podsInScopes adds the scopes' pods on other nodes.
func (r *collector) podsInScopes(ctx context.Context, scopes []scope) error {
	return each(ctx, scopes, func(ctx context.Context, s scope) error {
		listing, err := r.scopeQuery(s).List(ctx)
		if err != nil {
			return fmt.Errorf("cannot list the pods in namespace %s: %w", s.namespace, err)
		}
		r.update(func() {
			for _, pod := range listing.Items {
				if !r.Listed.Has(cluster.KindNode.Named("", pod.Node)) {
					r.Pods[pod.UID] = pod
				}
			}
			r.Listed.Insert(s.covers.UnsortedList()...)
		})
		return nil
	})
}

func (r *collector) budgets(ctx context.Context) error {
	if r.Options.DisableEviction {
		return nil
	}
	listing, err := r.allBudgets().List(ctx)
	r.update(func() {
		for _, budget := range listing.Items {
			r.Budgets[budget.Ref] = budget
		}
	})
	return r.tolerate(ctx, err, "poddisruptionbudgets", cluster.CheckBudgets)
}

func leavingByBudget(index *cluster.Index, pods []*cluster.Pod) map[*cluster.Budget]int {
	counts := map[*cluster.Budget]int{}
	for _, pod := range pods {
		if pod.Budgeted() {
			for _, budget := range index.BudgetsOf(pod) {
				counts[budget]++
			}
		}
	}
	return counts
}

// budgetMembers reads the pods of those budgets only that are in the way.
func (r *collector) budgetMembers(ctx context.Context, index *cluster.Index, pods []*cluster.Pod) error {
	selectors := map[cluster.Ref]labels.Selector{}
	for budget, leaving := range leavingByBudget(index, pods) {
		if !budget.Allows(leaving) && !r.HasPodsOf(budget.Ref) {
			selectors[budget.Ref] = budget.Selector
		}
	}
	return r.podsInScopes(ctx, scopesFor(selectors))
}

// workloadPods reads the other pods of the workloads whose ready pods must be counted exactly.
func (r *collector) workloadPods(ctx context.Context, pods []*cluster.Pod) error {
	var workloads []cluster.Ref
	for _, pod := range pods {
		workload := r.WorkloadOf(pod)
		if (r.Options.Wait.Ready && r.Workload(workload).Replicated() || pod.Surge != nil) && !r.HasPodsOf(workload) {
			workloads = append(workloads, workload)
		}
	}
	return r.podsInScopes(ctx, workloadScopes(r.Snapshot, workloads))
}

// Surges returns the live pods on a node that carry a surge mark, and a snapshot of their workloads.
func (r *Reader) Surges(ctx context.Context, node string) (*cluster.Snapshot, []*cluster.Pod, error) {
	pods, err := r.PodsOn(ctx, node)
	if err != nil {
		return nil, nil, err
	}
	surged := slices.DeleteFunc(pods, func(pod *cluster.Pod) bool {
		return pod.Surge == nil && pod.MarkErr == nil || !pod.Live()
	})
	read := r.uncached().newCollector()
	if err := read.ownersOf(ctx, surged, nil); err != nil {
		return nil, nil, err
	}
	return read.Snapshot, surged, read.workloadPods(ctx, surged)
}
