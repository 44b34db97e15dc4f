package report

import (
	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// OperatorHold is a workload's pods that an operator holds back: by a budget or, where Budget is
// zero, by its webhook alone.
type OperatorHold struct {
	// Operator is zero if it is not in the table. Owner is then the budget's.
	Operator                cluster.Operator
	Workload, Budget, Owner cluster.Ref
	// Stall is the reason that the hold has if the operator does nothing.
	Stall Reason
}

// OperatorReleases the pods after a cordon, or after an attempt to evict them.
type OperatorReleases struct {
	OperatorHold
	Restarts bool
}

// OperatorCannotRelease the pods, because it lacks something.
type OperatorCannotRelease struct {
	OperatorHold
	Lacks OperatorNeed
	// Scheduling is set for NeedsRoom.
	Scheduling Scheduling
}

// OperatorNeed is something without which an operator releases no pod.
type OperatorNeed int

// What operators need.
const (
	NeedsSecondInstance OperatorNeed = iota + 1
	NeedsReadyInstances
	NeedsInstanceOnSchedulableNode
	NeedsReadyNode
	NeedsWebhook
	NeedsMigratableMachine
	NeedsRoom
	NeedsFirstHostBack
)

func (OperatorReleases) Reason() Reason        { return OperatorManaged }
func (c OperatorCannotRelease) Reason() Reason { return c.Stall }
