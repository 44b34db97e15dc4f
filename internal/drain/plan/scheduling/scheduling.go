// Package scheduling estimates where the scheduler would put the replacements of evicted pods.
// It knows only the nodes that exist.
//
// A replacement goes to a node that passes these, in this order:
//
//	candidates.go  node selector, node affinity and volumes; Ready; cordon; taints
//	search.go      requests and pod count
//	filters.go     host ports, topology spread, pod affinity, anti-affinity both ways
//	score.go       of those that pass, the one that the scheduler prefers by default
//
// A plan of a whole cluster asks once per node, so no answer may cost a pass over the cluster.
// Pods with the same selectors share their candidate nodes, those are ranked by what they have
// free, pods are counted per domain as they move, and each estimate is undone, not copied.
package scheduling

import (
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// Move is a live pod that leaves its node.
type Move struct {
	Pod *cluster.Pod
	// Replaced is false for a pod that only goes away, which may still free a topology domain.
	Replaced bool
	// Overlap is set if the pod must still be there when its replacement is placed.
	Overlap bool
	// Surged is set if it has lost its pod-template-hash label by then.
	Surged bool
	// Budget is the budget, if any, that must allow the pod to go.
	Budget *cluster.Budget
	// Rank makes it wait for its node's pods of a lower one.
	Rank int
	// Last is set if the pod stays until another of its workload has been replaced.
	Last bool
	// Turn leaves the replacement only the room that those of an earlier turn do not take.
	Turn int
	// ExpectsScaleUp makes the replacement fit if a new node like its old one would take it.
	ExpectsScaleUp bool
}

// Allowances holds how many evictions each Move's budget allows at the start.
type Allowances map[*cluster.Budget]int

// Placement is the estimate for one Move.
type Placement struct {
	Estimate
	// Awaited is nil unless the pod is Stuck. It is then the estimate for the replacement that the
	// pod waits for, or says Fits if the budget went on pods that nothing replaces.
	Awaited *Estimate
	// BeforeLast says Fits, unless no replacement of the workload has room while its Last pod stays.
	BeforeLast Estimate
}

// Stuck reports whether the pod's budget runs out for good before the pod's turn. Estimate then
// says what would happen without the budget.
func (p Placement) Stuck() bool { return p.Awaited != nil }

// Place cordons the leaving nodes and returns a Placement for each move, in their order.
// Calls are independent of each other, but must not run at the same time.
func (e *Estimator) Place(leaving []string, moves []Move, allowed Allowances) []Placement {
	// The scheduler takes pods of one priority as they come, which nobody can foresee. Largest first
	// most often finds the room if there is any. If some pod goes without even so, another order
	// may leave out one that a budget waits for.
	first := e.simulateDrain(leaving, moves, allowed, largestFirst, nil)
	lacksRoom := func(p Placement) bool { return p.Outcome == Unschedulable }
	if len(allowed) > 0 && slices.ContainsFunc(first.placements, lacksRoom) {
		second := e.simulateDrain(leaving, moves, allowed, smallestFirst, first.moving)
		for i, move := range moves {
			if second.stalled.Has(move.Budget) && !first.stalled.Has(move.Budget) {
				first.placements[i] = second.placements[i]
			}
		}
	}
	return first.placements
}
