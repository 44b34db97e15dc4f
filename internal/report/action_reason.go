package report

import (
	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
)

// ActionReason says why a pod has its Action. Package printers words it.
type ActionReason struct {
	Code ActionCode
	// Object is the workload or the budget that the code speaks of.
	Object cluster.Ref
	// Annotation is set for WaitsForAnnotation, Refusals for IsRefused, and Obstacle for SurgeGivenUp.
	Annotation string
	Refusals   []Reason
	Obstacle   cluster.SurgeObstacle
}

// ActionCode is the kind of an ActionReason.
type ActionCode int

// The codes, grouped by action: Skip, Wait, Refuse, Surge, and Evict or Delete.
const (
	NotSelected ActionCode = iota + 1
	StaticPod
	RunsOnNode
	RunsOnEveryNode
	TerminatingTooLong
	ReturnAccepted

	WaitsForJob
	WaitsForSelector
	WaitsForAnnotation
	LeftToFinish

	IsRefused

	SurgedEarlier
	LastReadyPod
	BudgetNeverReleases
	BecameLastPod

	HasFinished
	AlreadyTerminating
	NotReplaced
	LosesEmptyDir
	CriticalGoesLast
	ReplacedByWorkload
	MaybeReplacedByWorkload
	FailsItsJob
	MayNotRunAgain
	MigratedByOperator
	FollowsItsMachine
	RestartedAfterUncordon
	StaysTerminating
	SurgeNotNeeded
	SurgeGivenUp
	HeldTooLong
)

// Flag is the flag that lets a drain go past a refusal for this reason, if there is one.
func (r Reason) Flag() string {
	switch r {
	case DaemonSet:
		return "--ignore-daemonsets"
	case LocalStorage:
		return "--delete-emptydir-data"
	case Unmanaged, Orphaned:
		return "--force"
	case WorkLost:
		return "--accept WorkLost"
	default:
		return ""
	}
}
