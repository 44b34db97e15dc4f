package scheduling

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// simulation runs a drain in rounds: budgets release what they can, the replacements
// are scheduled, and each that finds a node gives its budget an eviction back. Evicting all at
// once would be wrong both ways, since pods that await their turn count for affinity and spread.
type simulation struct {
	*clusterState
	allowed Allowances
	order   order
	moving  map[*podInfo]*movingPod
	// held pods wait for their turn, and pending ones for a node.
	held, pending []*movingPod
	// unreplaced holds the workloads whose Last pod must still stay.
	unreplaced sets.Set[cluster.Ref]
}

type movingPod struct {
	Move
	*Placement
	// replacement is nil until the pod has been evicted or surged.
	replacement *pendingPod
}

func (m *movingPod) turn() int {
	if m.Yields {
		return 1
	}
	return 0
}

// order is that in which the scheduler takes pods of one priority, by their requests.
type order int

const (
	largestFirst  order = -1
	smallestFirst order = +1
)

func (e *Estimator) simulate(leaving []string, moves []Move, allowed Allowances, order order) []Placement {
	c := e.cluster
	defer c.reset()
	c.cordon(leaving)
	placements := make([]Placement, len(moves))
	r := &simulation{
		clusterState: c, allowed: Allowances{}, order: order,
		moving: make(map[*podInfo]*movingPod, len(moves)), unreplaced: sets.New[cluster.Ref](),
	}
	maps.Copy(r.allowed, allowed)
	for i, move := range moves {
		if pod := c.byPod[move.Pod]; pod != nil {
			r.moving[pod] = &movingPod{Move: move, Placement: &placements[i]}
			r.held = append(r.held, r.moving[pod])
		}
		if move.Last {
			r.unreplaced.Insert(c.index.WorkloadOf(move.Pod))
		}
	}
	for len(r.held) > 0 {
		switch {
		case r.release():
			r.schedule()
		case slices.ContainsFunc(r.held, r.heldByBudget):
			r.overrideBudgets()
		default:
			r.overrideLastPods()
		}
	}
	for _, m := range r.pending {
		m.Scheduling = r.failure(m)
	}
	return placements
}

func (r *simulation) heldByBudget(m *movingPod) bool {
	return m.Budget != nil && r.allowed[m.Budget] <= 0
}

// lowestRanks holds the rank whose turn it is on each node.
func (r *simulation) lowestRanks() map[string]int {
	ranks := map[string]int{}
	for _, m := range r.held {
		if rank, found := ranks[m.Pod.Node]; !found || m.Rank < rank {
			ranks[m.Pod.Node] = m.Rank
		}
	}
	return ranks
}

// release evicts the pods whose turn has come, and reports whether there were any.
func (r *simulation) release() bool {
	before, ranks := len(r.held), r.lowestRanks()
	// A surged pod holds up the later ranks, so what they do comes too late for its replacement.
	r.pending = slices.DeleteFunc(r.pending, func(m *movingPod) bool {
		late := m.Surged && m.Rank < ranks[m.Pod.Node]
		if late {
			m.Scheduling = r.failure(m)
		}
		return late
	})
	r.held = slices.DeleteFunc(r.held, func(m *movingPod) bool {
		if m.Rank > ranks[m.Pod.Node] || r.heldByBudget(m) || m.Last && r.unreplaced.Has(r.index.WorkloadOf(m.Pod)) {
			return false
		}
		r.allowed[m.Budget]--
		if !m.Overlap {
			r.move(r.byPod[m.Pod], nil)
		}
		if m.Replaced {
			r.replace(r.byPod[m.Pod], r.index.ReplacementOf(m.Pod), m.Surged)
			r.enqueue(m)
		}
		return true
	})
	return len(r.held) < before
}

func (r *simulation) enqueue(m *movingPod) {
	m.replacement = r.newPendingPod(r.byPod[m.Pod])
	r.pending = append(r.pending, m)
}

// overrideBudgets records the stall and goes on, to show what lies behind it.
func (r *simulation) overrideBudgets() {
	awaited := map[*cluster.Budget]report.Scheduling{}
	for _, m := range r.pending {
		if m.Budget != nil && awaited[m.Budget].Outcome == report.Fits {
			awaited[m.Budget] = r.failure(m)
		}
	}
	for _, m := range r.held {
		if r.heldByBudget(m) {
			m.Awaited, m.Budget = new(awaited[m.Budget]), nil
		}
	}
}

// overrideLastPods records why the Last pods would wait for ever, and goes on as if their downtime were accepted.
func (r *simulation) overrideLastPods() {
	for _, m := range r.pending {
		if r.unreplaced.Has(r.index.WorkloadOf(m.Pod)) {
			m.BeforeLast = r.failure(m)
		}
	}
	ranks := r.lowestRanks()
	for _, m := range r.held {
		if m.Rank == ranks[m.Pod.Node] {
			r.unreplaced.Delete(r.index.WorkloadOf(m.Pod))
		}
	}
}

// schedule places what it can.
func (r *simulation) schedule() {
	var unschedulable []*movingPod
	for progress := true; progress && len(r.pending) > 0; {
		queue := r.pending
		r.pending, progress = nil, false
		slices.SortStableFunc(queue, func(a, b *movingPod) int {
			bySize := cmp.Or(cmp.Compare(a.replacement.uses(corev1.ResourceCPU),
				b.replacement.uses(corev1.ResourceCPU)),
				cmp.Compare(a.replacement.uses(corev1.ResourceMemory), b.replacement.uses(corev1.ResourceMemory)))
			return cmp.Or(cmp.Compare(b.Pod.Priority, a.Pod.Priority), a.turn()-b.turn(), int(r.order)*bySize)
		})
		for _, m := range queue {
			switch {
			case r.place(m):
				r.allowed[m.Budget]++
				r.unreplaced.Delete(r.index.WorkloadOf(m.Pod))
				progress = true
			case m.replacement.dependsOnPods():
				r.pending = append(r.pending, m)
			default:
				unschedulable = append(unschedulable, m)
			}
		}
	}
	r.pending = append(r.pending, unschedulable...)
}

// place reports whether the replacement can be expected to run.
func (r *simulation) place(m *movingPod) bool {
	p := m.replacement
	if name := r.templateNode(m.Pod); name != "" {
		return r.bind(m, r.byName[name])
	}
	target := r.bestNode(p)
	switch {
	case p.unknown != "":
		if !m.ScalesUp {
			m.Scheduling = report.Scheduling{Outcome: report.Unpredictable, Unknown: p.unknown}
		}
	case target != nil:
	default:
		if target = r.leavingNodeFor(p); target != nil {
			m.Scheduling = r.explain(p)
			m.Outcome = report.Returns
		} else if !m.ScalesUp || p.tiedTo(r.byName[m.Pod.Node]) {
			if target = r.placeByPreemption(m); target == nil {
				return false
			}
		}
	}
	r.move(p.podInfo, target)
	return true
}

func (r *simulation) templateNode(pod *cluster.Pod) string {
	if owner := r.index.OwnerOf(pod); owner != nil {
		return owner.TemplateNode
	}
	return ""
}

// bind places a pod that bypasses the scheduler. The kubelet still checks its requests.
func (r *simulation) bind(m *movingPod, target *node) bool {
	switch {
	case target != nil && target.leaving:
		m.Scheduling = report.Scheduling{Outcome: report.Returns, TemplateNode: target.Name}
	case target == nil || !target.Ready() || !target.current.fits(m.replacement.requests, noPreemption):
		return false
	}
	r.move(m.replacement.podInfo, target)
	return true
}

// placeByPreemption makes room by preemption. The victims' own replacements join the queue, and their
// budgets lose a healthy pod meanwhile.
func (r *simulation) placeByPreemption(m *movingPod) *node {
	target, victims := r.preempt(m.replacement)
	for _, victim := range victims {
		// Pods of negative priority exist to be preempted: they hold room for an autoscaler.
		if victim.Priority >= 0 && m.Outcome == report.Fits {
			m.Scheduling = report.Scheduling{
				Outcome: report.Preempts, Victim: r.index.WorkloadOf(victim.Pod), VictimNode: target.Name,
			}
		}
		next := &movingPod{Move: Move{Pod: victim.Pod}, Placement: &Placement{}}
		// The victim may be a replacement itself.
		if moved := r.moving[victim]; moved != nil {
			next.Pod, next.Placement = moved.Pod, moved.Placement
		}
		if budgets := r.index.BudgetsOf(victim.Pod); len(budgets) == 1 && victim.Serving() {
			next.Budget = budgets[0]
			r.allowed[next.Budget]--
		}
		workload := r.index.Workload(r.index.WorkloadOf(victim.Pod))
		if workload.Replicated() || workload.RunsToCompletion() {
			r.enqueue(next)
		}
	}
	return target
}

func (r *simulation) failure(m *movingPod) report.Scheduling {
	if name := r.templateNode(m.Pod); name != "" {
		return report.Scheduling{Outcome: report.Unschedulable, TemplateNode: name}
	}
	return r.explain(m.replacement)
}
