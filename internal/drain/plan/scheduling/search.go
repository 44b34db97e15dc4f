package scheduling

import (
	"cmp"
	"encoding/binary"
	"iter"
	"maps"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// nodesToScore is how many fitting nodes of a group are compared. The scheduler, too, scores only
// a sample of a large cluster.
const nodesToScore = 8

// query asks which nodes take a pod as the cluster is now, once their pods below the priority are gone.
type query struct {
	*pendingPod
	searchKey
	perGroup, perNode filters
	// changed holds the nodes that differ from the baseline.
	changed []*node

	// feasible lists some staying nodes that fit.
	feasible []*node
	// explanation is nil until it is asked for.
	explanation *Estimate
}

// searchKey is equal for the queries that can share a search.
type searchKey struct {
	priority                int32
	requestsKey, perNodeKey string
}

// queryKey is equal for the queries that have the same answer.
type queryKey struct {
	*candidates
	searchKey
	perGroupKey string
}

func (e *Estimator) query(p *pendingPod, priority int32) *query {
	requests := make([]byte, 0, 128)
	for _, want := range p.requests {
		requests = binary.AppendVarint(append(requests, want.Name+"="...), want.Value)
	}
	q := &query{pendingPod: p, changed: e.changed}
	q.perGroup, q.perNode = e.presentFilters(p)
	q.searchKey = searchKey{priority, string(requests), q.perNode.key()}
	key := queryKey{p.candidates, q.searchKey, q.perGroup.key()}
	if e.fruitless[key] == nil {
		for _, group := range p.groups {
			q.sample(group)
		}
	}
	if len(q.feasible) > 0 {
		return q
	}
	return e.fruitless.Get(key, func() *query { return q })
}

// rejects says why no node of the group takes the pod, if that holds for all of them alike.
func (q *query) rejects(group *domainGroup) FilterKind {
	return cmp.Or(group.closed, q.perGroup.firstFailed(group.nodes[0]))
}

func (q *query) sample(group *domainGroup) {
	if q.rejects(group) != "" {
		return
	}
	enough := len(q.feasible) + nodesToScore
	for n := range q.nodesWithRoom(group) {
		if q.perNode.firstFailed(n) == "" && !q.needsPodsBelow(q.priority, n) {
			q.feasible = append(q.feasible, n)
		}
		if len(q.feasible) == enough {
			return
		}
	}
}

// leavingNodeFor finds a leaving node that would take the pod despite its cordon, or nil.
func (e *Estimator) leavingNodeFor(p *pendingPod) *node {
	if !p.ToleratesCordon() {
		return nil
	}
	q := e.query(p, noPreemption)
	return lists.Find(e.leaving, func(n *node) bool {
		group := p.groupOf[n]
		return group != nil && n.current.fits(p.requests, noPreemption) &&
			q.rejects(group) == "" && q.perNode.firstFailed(n) == ""
	})
}

type rankedBy struct {
	resource corev1.ResourceName
	priority int32
}

// rank says how much of a resource a node has available at the baseline.
type rank struct {
	*node
	available int64
}

// split ranks the group's nodes by a resource, most first, and divides them by whether they have enough.
func (g *domainGroup) split(want cluster.Amount, priority int32) (enough, short []rank) {
	ranked := g.rankings.Get(rankedBy{want.Name, priority}, func() []rank {
		ranked := lists.Map(g.nodes, func(n *node) rank { return rank{n, n.baseline.available(want.Name, priority)} })
		return lists.SortedBy(ranked, func(n rank) int64 { return -n.available })
	})
	boundary := sort.Search(len(ranked), func(i int) bool { return ranked[i].available < want.Value })
	return ranked[:boundary], ranked[boundary:]
}

// search is a walk through a group's nodes, which all pods with the same requests and filters share. A node
// that is turned down as it is between estimates is not looked at again, until an estimate changes it.
// So a workload with a pod on every node, and room for no second one, costs one pass in all.
type search struct {
	// unseen is the rest of the ranking of the scarcest resource, so a full cluster costs no more than an empty one.
	unseen []rank
	// open nodes may fit. Those in failed had room but failed a filter, and failures counts them.
	open     []*node
	failed   map[*node]FilterKind
	failures map[FilterKind]int
}

func (q *query) search(group *domainGroup) *search {
	return group.searches.Get(q.searchKey, func() *search {
		s := &search{}
		for i, want := range q.requests {
			if enough, _ := group.split(want, q.priority); i == 0 || len(enough) < len(s.unseen) {
				s.unseen = enough
			}
		}
		return s
	})
}

// advance adds a node to the open ones, and reports whether there was any left.
func (q *query) advance(s *search) bool {
	for len(s.unseen) > 0 {
		n := s.unseen[0].node
		s.unseen = s.unseen[1:]
		if !n.baseline.fits(q.requests, q.priority) {
			continue
		}
		if n.changed || q.perNode.firstFailed(n) == "" {
			s.open = append(s.open, n)
			return true
		}
		if s.failed == nil {
			s.failed, s.failures = map[*node]FilterKind{}, map[FilterKind]int{}
		}
		s.failed[n] = q.perNode.firstFailed(n)
		s.failures[s.failed[n]]++
	}
	return false
}

// nodesWithRoom yields a group's staying nodes that have the resources, but for those known to fail a filter.
func (q *query) nodesWithRoom(group *domainGroup) iter.Seq[*node] {
	s := q.search(group)
	hasRoom := func(n *node) bool { return !n.leaving && n.current.fits(q.requests, q.priority) }
	return func(yield func(*node) bool) {
		for i := 0; i < len(s.open) || q.advance(s); i++ {
			if hasRoom(s.open[i]) && !yield(s.open[i]) {
				return
			}
		}
		// A node that the search has turned down may since have gained a pod, or lost one to preemption.
		// These come last, so that a sample that is soon full costs no pass over the changed nodes.
		for _, n := range q.changed {
			if hasRoom(n) && q.groupOf[n] == group &&
				(s.failed[n] != "" || !n.baseline.fits(q.requests, q.priority)) && !yield(n) {
				return
			}
		}
	}
}

// explain says why no node takes the pod.
func (e *Estimator) explain(p *pendingPod) Estimate {
	if p.templateNode != "" {
		return Estimate{Outcome: Unschedulable, TemplateNode: p.templateNode}
	}
	q := e.query(p, noPreemption)
	if q.explanation == nil {
		q.explanation = q.explain(len(e.nodes) - len(e.leaving))
	}
	result := *q.explanation
	result.Selectors = p.sources
	return result
}

// explain reads its counts off the searches and rankings, and corrects them for the nodes that this estimate
// has changed. As in the scheduler's message, a node that lacks two resources is counted under both.
func (q *query) explain(staying int) *Estimate {
	rejected, matching := map[FilterKind]int{}, len(q.groupOf)
	open := map[*domainGroup]*search{}
	for _, group := range q.groups {
		if failed := q.rejects(group); failed != "" {
			rejected[failed] += len(group.nodes)
			continue
		}
		open[group] = q.search(group)
		for n := range q.nodesWithRoom(group) {
			rejected[q.perNode.firstFailed(n)]++
		}
		for failed, nodes := range open[group].failures {
			rejected[failed] += nodes
		}
	}
	var changed []*node
	for _, n := range q.changed {
		group := q.groupOf[n]
		if group != nil && n.leaving {
			matching--
			rejected[q.rejects(group)]--
		}
		if s := open[group]; s != nil {
			changed = append(changed, n)
			rejected[s.failed[n]]--
		}
	}
	if staying == 0 || matching == 0 && len(q.groupOf) > 0 {
		return &Estimate{Outcome: Pinned, Nodes: staying}
	}
	rejected[SelectorMismatch] = staying - matching

	all := make([]Rejection, 0, len(rejected)+len(q.requests))
	for _, failed := range slices.Sorted(maps.Keys(rejected)) {
		all = append(all, Rejection{Filter: failed, Nodes: rejected[failed]})
	}
	for _, want := range q.requests {
		all = append(all, countShort(want, open, changed))
	}
	all = slices.DeleteFunc(all, func(r Rejection) bool { return r.Filter == "" || r.Nodes <= 0 })
	return &Estimate{Outcome: Unschedulable, Nodes: staying, Rejections: all}
}

// countShort counts the staying nodes of some groups that are short of a resource.
func countShort(want cluster.Amount, groups map[*domainGroup]*search, changed []*node) Rejection {
	nodes, mostFree := 0, cluster.Amount{Name: want.Name}
	for group := range groups {
		_, short := group.split(want, noPreemption)
		nodes += len(short)
		mostFree.Value = max(mostFree.Value, lists.Find(short, func(n rank) bool { return !n.changed }).available)
	}
	for _, n := range changed {
		if n.baseline.free.Of(want.Name) < want.Value {
			nodes--
		}
		if free := n.current.free.Of(want.Name); free < want.Value && !n.leaving {
			nodes++
			mostFree.Value = max(mostFree.Value, free)
		}
	}
	return Rejection{Filter: InsufficientResource, Nodes: nodes, Request: want, MostFree: mostFree}
}
