package scheduling

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// simulatedDrain runs a drain in rounds: budgets release what they can, the replacements
// are scheduled, and each that finds a node gives its budget an eviction back. Evicting all at
// once would be wrong both ways, since pods that await their turn count for affinity and spread.
type simulatedDrain struct {
	*Estimator
	allowed    Allowances
	order      order
	placements []Placement
	// moving leads from a preempted replacement back to its move.
	moving map[*podInfo]*movingPod
	// held pods wait for their turn, and pending ones for a node.
	held, pending []*movingPod
	// unreplaced holds the workloads whose Last pod must still stay.
	unreplaced sets.Set[cluster.Ref]
	stalled    sets.Set[*cluster.Budget]
}

type movingPod struct {
	Move
	*Placement
	workload cluster.Ref
	// replacement is resolved when the pod is first evicted or surged.
	replacement *pendingPod
}

// order is that in which the scheduler takes pods of one priority, by their requests.
type order int

const (
	largestFirst  order = -1
	smallestFirst order = +1
)

// simulateDrain takes over the replacements of an earlier run of the same moves, which are costly to resolve.
func (e *Estimator) simulateDrain(
	leaving []string, moves []Move, allowed Allowances, order order, earlier map[*podInfo]*movingPod,
) *simulatedDrain {
	defer e.reset()
	e.cordon(leaving)
	r := &simulatedDrain{
		Estimator: e, allowed: Allowances{}, order: order, placements: make([]Placement, len(moves)),
		moving:     make(map[*podInfo]*movingPod, len(moves)),
		unreplaced: sets.New[cluster.Ref](), stalled: sets.New[*cluster.Budget](),
	}
	maps.Copy(r.allowed, allowed)
	for i, move := range moves {
		m := &movingPod{Move: move, Placement: &r.placements[i], workload: e.index.WorkloadOf(move.Pod)}
		if pod := e.byPod[m.Pod]; pod != nil {
			if same := earlier[pod]; same != nil {
				m.replacement = same.replacement
			}
			r.moving[pod] = m
			r.held = append(r.held, m)
		}
		if m.Last {
			r.unreplaced.Insert(m.workload)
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
		m.Estimate = e.explain(m.replacement)
	}
	return r
}

func (r *simulatedDrain) heldByBudget(m *movingPod) bool {
	return m.Budget != nil && r.allowed[m.Budget] <= 0
}

// lowestRanks holds the rank whose turn it is on each node.
func (r *simulatedDrain) lowestRanks() map[string]int {
	ranks := map[string]int{}
	for _, m := range r.held {
		if rank, found := ranks[m.Pod.Node]; !found || m.Rank < rank {
			ranks[m.Pod.Node] = m.Rank
		}
	}
	return ranks
}

// release evicts the pods whose turn has come, and reports whether there were any.
func (r *simulatedDrain) release() bool {
	before, ranks := len(r.held), r.lowestRanks()
	// A surged pod holds up the later ranks, so what they do comes too late for its replacement.
	r.pending = slices.DeleteFunc(r.pending, func(m *movingPod) bool {
		late := m.Surged && m.Rank < ranks[m.Pod.Node]
		if late {
			m.Estimate = r.explain(m.replacement)
		}
		return late
	})
	r.held = slices.DeleteFunc(r.held, func(m *movingPod) bool {
		if r.heldByBudget(m) || m.Rank > ranks[m.Pod.Node] || m.Last && r.unreplaced.Has(m.workload) {
			return false
		}
		r.allowed[m.Budget]--
		pod := r.byPod[m.Pod]
		home := pod.node
		r.move(pod, nil)
		if m.Replaced {
			pod.Pod, pod.surged = r.index.ReplacementOf(m.Pod), m.Surged
			r.enqueue(m)
		}
		if m.Overlap {
			r.move(pod, home)
		}
		return true
	})
	return len(r.held) < before
}

func (r *simulatedDrain) enqueue(m *movingPod) {
	if m.replacement == nil {
		m.replacement = r.newPendingPod(r.byPod[m.Pod])
		m.replacement.templateNode = r.index.TemplateNodeOf(m.Pod)
	}
	r.pending = append(r.pending, m)
}

// overrideBudgets records the stall and goes on, to show what lies behind it.
func (r *simulatedDrain) overrideBudgets() {
	awaited := map[*cluster.Budget]Estimate{}
	for _, m := range r.pending {
		if m.Budget != nil && awaited[m.Budget].Outcome == Fits {
			awaited[m.Budget] = r.explain(m.replacement)
		}
	}
	for _, m := range r.held {
		if r.heldByBudget(m) {
			r.stalled.Insert(m.Budget)
			m.Awaited, m.Budget = new(awaited[m.Budget]), nil
		}
	}
}

// overrideLastPods records why the Last pods would wait for ever, and goes on as if their downtime were accepted.
func (r *simulatedDrain) overrideLastPods() {
	for _, m := range r.pending {
		if r.unreplaced.Has(m.workload) {
			m.BeforeLast = r.explain(m.replacement)
		}
	}
	ranks := r.lowestRanks()
	for _, m := range r.held {
		if m.Rank == ranks[m.Pod.Node] {
			r.unreplaced.Delete(m.workload)
		}
	}
}

// schedule places what it can.
func (r *simulatedDrain) schedule() {
	var unschedulable []*movingPod
	for progress := true; progress; {
		queue := r.pending
		r.pending, progress = nil, false
		slices.SortStableFunc(queue, r.compare)
		for _, m := range queue {
			switch {
			case r.place(m):
				r.allowed[m.Budget]++
				r.unreplaced.Delete(m.workload)
				progress = true
			case len(m.replacement.topologyKeys) > 0:
				// The moves of other pods may open a node to it.
				r.pending = append(r.pending, m)
			default:
				unschedulable = append(unschedulable, m)
			}
		}
	}
	r.pending = append(r.pending, unschedulable...)
}

// compare orders the scheduler's queue.
func (r *simulatedDrain) compare(a, b *movingPod) int {
	bySize := func(name corev1.ResourceName) int {
		return int(r.order) * cmp.Compare(a.replacement.uses(name), b.replacement.uses(name))
	}
	return cmp.Or(cmp.Compare(b.Pod.Priority, a.Pod.Priority), a.Turn-b.Turn,
		bySize(corev1.ResourceCPU), bySize(corev1.ResourceMemory))
}

// place reports whether the replacement can be expected to run.
func (r *simulatedDrain) place(m *movingPod) bool {
	p := m.replacement
	if p.templateNode != "" {
		return r.bind(m, r.byName[p.templateNode])
	}
	target := r.bestNode(p)
	switch {
	case p.unknown != "" && !m.ExpectsScaleUp:
		m.Estimate = Estimate{Outcome: Unpredictable, Unknown: p.unknown}
	case p.unknown == "" && target == nil:
		if target = r.leavingNodeFor(p); target != nil {
			m.Estimate = r.explain(p)
			m.Outcome = Returns
		} else if !m.ExpectsScaleUp || p.tiedTo(r.byName[m.Pod.Node]) {
			return r.placeByPreemption(m)
		}
	}
	r.move(p.podInfo, target)
	return true
}

// bind places a pod that bypasses the scheduler. The kubelet still checks its requests.
func (r *simulatedDrain) bind(m *movingPod, target *node) bool {
	switch {
	case target != nil && target.leaving:
		m.Estimate = Estimate{Outcome: Returns, TemplateNode: target.Name}
	case target == nil || !target.Ready() || !target.current.fits(m.replacement.requests, noPreemption):
		return false
	}
	r.move(m.replacement.podInfo, target)
	return true
}

// placeByPreemption makes room by preemption. The victims' own replacements join the queue, and their
// budgets lose a healthy pod meanwhile.
func (r *simulatedDrain) placeByPreemption(m *movingPod) bool {
	target, victims := r.findVictims(m.replacement)
	if target == nil {
		return false
	}
	for _, victim := range victims {
		r.move(victim, nil)
		next := &movingPod{Placement: &Placement{}, workload: r.index.WorkloadOf(victim.Pod)}
		next.Pod = victim.Pod
		// The victim may be a replacement itself.
		if moved := r.moving[victim]; moved != nil {
			next.Pod, next.Placement = moved.Pod, moved.Placement
		}
		// Pods of negative priority exist to be preempted: they hold room for an autoscaler.
		if victim.Priority >= 0 && m.Outcome == Fits {
			m.Estimate = Estimate{Outcome: Preempts, Victim: next.workload, VictimNode: target.Name}
		}
		if budgets := r.index.BudgetsOf(victim.Pod); len(budgets) == 1 && victim.Serving() {
			next.Budget = budgets[0]
			r.allowed[next.Budget]--
		}
		if next.workload.Replicated() || next.workload.RunsToCompletion() {
			r.enqueue(next)
		}
	}
	r.move(m.replacement.podInfo, target)
	return true
}
