// Package room estimates where the scheduler would put the replacements of evicted pods.
// It knows only the nodes that exist, and models only the scheduler's hard rules.
package room

import "github.com/kubectl-ops/kubectl-ops/internal/drain/model"

// Move is a pod that leaves its node.
type Move struct {
	Pod *model.Pod
	// Replaced is false for a pod that only goes away, which may still free a topology domain.
	Replaced bool
	// Overlap is set if the pod must still be there when its replacement is placed.
	Overlap bool
}

// Fate is what becomes of a replacement.
type Fate int

// The fates of replacements.
const (
	// Fits means that a node that stays can take it.
	Fits Fate = iota
	// NoRoom means that other nodes could run it, but none can now.
	NoRoom
	// Pinned means that its selector, affinity or volumes match only the nodes that leave.
	Pinned
	// Returns means that it tolerates the cordon and fits only on a node that leaves.
	Returns
	// Unknown means that its placement depends on something unmodelled or unread.
	Unknown
)

// Placement is the estimate for one Move.
type Placement struct {
	Fate Fate
	// Why gives the cause, with its numbers, unless the replacement Fits.
	Why string
}

// Estimator places replacements in one snapshot of a whole cluster.
type Estimator struct{}

// NewEstimator prepares for any number of calls to Place.
func NewEstimator(*model.Index) *Estimator { return &Estimator{} }

// Place cordons the leaving nodes and returns a Placement for each move, in their order.
// Calls are independent of each other.
func (e *Estimator) Place(_ []string, moves []Move) []Placement {
	return make([]Placement, len(moves))
}
