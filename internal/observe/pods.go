package observe

import (
	"cmp"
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
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// valuesPerScope keeps a merged selector within what proxies allow in a URL.
const valuesPerScope = 50

// scope is one list or watch of pods: those on a node, those in a namespace with some labels, or all.
type scope struct {
	node, namespace, labels string
	// covers has the workloads, budgets or Services all of whose pods are in the scope.
	covers sets.Set[cluster.Ref]
}

func (s scope) String() string {
	switch {
	case s.node != "":
		return "the pods on node " + s.node
	case s.namespace != "":
		return "the pods in namespace " + s.namespace
	default:
		return "pods"
	}
}

// failure words an error of a list or a watch, and is nil without one.
func (s scope) failure(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot %s %s: %w", verb, s, err)
}

// scopesFor merges selectors that require the same label into one "label in (...)", since
// the server goes through a whole namespace for each list, however few pods match.
func scopesFor(selectors map[cluster.Ref]labels.Selector) []scope {
	type key struct{ namespace, label, whole string }
	keyOf := func(ref cluster.Ref) key {
		if label, _, mergeable := cluster.RequiredLabel(selectors[ref]); mergeable {
			return key{namespace: ref.Namespace, label: label}
		}
		return key{namespace: ref.Namespace, whole: selectors[ref].String()}
	}
	var scopes []scope
	for group, refs := range lists.GroupBy(cluster.SortedRefs(selectors), keyOf) {
		if group.label == "" {
			scopes = append(scopes, scope{namespace: group.namespace, labels: group.whole, covers: sets.New(refs...)})
			continue
		}
		for chunk := range slices.Chunk(refs, valuesPerScope) {
			values := sets.New[string]()
			for _, ref := range chunk {
				_, value, _ := cluster.RequiredLabel(selectors[ref])
				values.Insert(value)
			}
			merged := fmt.Sprintf("%s in (%s)", group.label, strings.Join(sets.List(values), ","))
			scopes = append(scopes, scope{namespace: group.namespace, labels: merged, covers: sets.New(chunk...)})
		}
	}
	return scopes
}

// workloadScopes takes in a whole namespace for a workload whose selector is unknown.
func workloadScopes(snapshot *cluster.Snapshot, workloads []cluster.Ref) []scope {
	selectors := map[cluster.Ref]labels.Selector{}
	for _, workload := range workloads {
		selectors[workload] = labels.Everything()
		written := snapshot.Workload(workload).Spec().Selector
		if selector, err := metav1.LabelSelectorAsSelector(written); err == nil && written != nil {
			selectors[workload] = selector
		}
	}
	return scopesFor(selectors)
}

// podQuery gives the query and the store a Packer each, since one cannot be shared between goroutines.
func (r *Reader) podQuery(s scope) (q cachedQuery[*cluster.Pod]) {
	q.Query = newQuery(r, cluster.KindPod.Named(s.namespace, ""), cluster.Packer{}.NewPod)
	q.Labels = s.labels
	if s.node != "" {
		q.Fields = kube.FieldIs("spec.nodeName", s.node)
	}
	// It is for the server to say what is wrong with a selector.
	if selector, err := labels.Parse(s.labels); err == nil {
		q.store = storeOf(r, cluster.KindPod, s.node == "" && s.namespace == "", cluster.Packer{}.NewPod)
		q.matches = func(pod *cluster.Pod) bool {
			return (s.node == "" || pod.Node == s.node) && (s.namespace == "" || pod.Namespace == s.namespace) &&
				selector.Matches(pod.Labels)
		}
	}
	return q
}

// PodsOn reads a node's pods afresh.
func (r *Reader) PodsOn(ctx context.Context, node string) ([]*cluster.Pod, error) {
	s := scope{node: node}
	listing, err := r.uncached().podQuery(s).List(ctx)
	return listing.Items, s.failure("list", err)
}

// AllPods reads every pod. A roll lists them only once, for this and for its plans.
func (r *Reader) AllPods(ctx context.Context) ([]*cluster.Pod, error) {
	listing, err := r.podQuery(scope{}).List(ctx)
	return listing.Items, scope{}.failure("list", err)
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
	c := r.uncached().newCollector(ctx)
	c.ownersOf(surged)
	c.workloadPods(surged)
	seen, err := c.result()
	return seen.Snapshot, surged, err
}

// podsIn adds the scopes' pods, which a plan cannot do without. A node's own list has the last word on its pods.
func (c *collector) podsIn(scopes ...scope) {
	each(slices.Values(scopes), func(s scope) {
		listing, err := c.podQuery(s).List(c.ctx)
		c.lock.Lock()
		defer c.lock.Unlock()
		if err != nil {
			c.err = cmp.Or(c.err, s.failure("list", err))
			c.cancel()
			return
		}
		for _, pod := range listing.Items {
			if s.node != "" || !c.Listed.Has(cluster.NodeRef(pod.Node)) {
				c.Pods[pod.UID] = pod
			}
		}
		maps.Copy(c.Listed, s.covers)
		if s.node != "" {
			c.podVersions[s.node] = listing.ResourceVersion
		}
	})
}

func (c *collector) podsOn(nodes []string) {
	each(slices.Values(nodes), func(node string) { c.podsIn(scope{node: node}) })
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
func (c *collector) budgetMembers(index *cluster.Index, pods []*cluster.Pod) {
	selectors := map[cluster.Ref]labels.Selector{}
	for budget, leaving := range leavingByBudget(index, pods) {
		if !budget.Allows(leaving) && !c.HasPodsOf(budget.Ref) {
			selectors[budget.Ref] = budget.Selector
		}
	}
	c.podsIn(scopesFor(selectors)...)
}

// workloadPods reads the other pods of the workloads whose ready pods must be counted exactly.
func (c *collector) workloadPods(pods []*cluster.Pod) {
	var workloads []cluster.Ref
	for _, pod := range pods {
		workload := c.WorkloadOf(pod)
		if (c.Options.Wait.Ready && workload.Replicated() || pod.Surge != nil) && !c.HasPodsOf(workload) {
			workloads = append(workloads, workload)
		}
	}
	c.podsIn(workloadScopes(c.Snapshot, workloads)...)
}

// operatorPods reads the other instances of the workloads that an operator's budget holds back,
// since one of them may have to take over.
func (c *collector) operatorPods(index *cluster.Index, pods []*cluster.Pod) {
	var workloads []cluster.Ref
	for _, pod := range pods {
		workload := c.WorkloadOf(pod)
		for _, budget := range index.BudgetsOf(pod) {
			owner, release := c.OwnerOf(pod), cluster.OperatorOf(pod).Release
			switch {
			case workload.IsVirtualMachine() && owner != nil && owner.Migration == cluster.MigrationUnknown:
				// KubeVirt gives a budget only to a machine that must not be shut down.
				machine := &cluster.Controller{Ref: workload, Migration: cluster.MigratesLive}
				c.Controllers[workload] = ownerReading{Object: machine}
			case budget.Allows(1) || c.HasPodsOf(workload):
			case release == cluster.BySwitchover || release == cluster.ByUnknownMeans && budget.Manager.Owner.Custom():
				workloads = append(workloads, workload)
			}
		}
	}
	c.podsIn(workloadScopes(c.Snapshot, workloads)...)
}
