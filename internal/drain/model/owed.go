package model

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/drain/marks"
)

// Owed is what a drain must still see happen once a node's pods are gone. It is kept in the
// node's mark, since a second run could no longer tell it from the pods.
type Owed struct {
	// Ready is how many ready pods each workload had before.
	Ready map[Ref]int
	// Claims are those whose volumes must be detached.
	Claims sets.Set[Ref]
}

// NewOwed returns an empty Owed.
func NewOwed() Owed { return Owed{Ready: map[Ref]int{}, Claims: sets.New[Ref]()} }

// Owed reads what an earlier drain recorded. That lapses when the cordon is lifted.
func (n *Node) Owed() Owed {
	if !n.Cordoned {
		return NewOwed()
	}
	return OwedIn(n.Mark.Drain)
}

// OwedIn reads the debts in a mark, which may be nil.
func OwedIn(mark *marks.Drain) Owed {
	owed := NewOwed()
	if mark == nil {
		return owed
	}
	for _, count := range mark.Ready {
		owed.Ready[Ref{count.Group, Kind(count.Kind), count.Namespace, count.Name}] = count.Pods
	}
	for _, claim := range mark.Claims {
		owed.Claims.Insert(KindClaim.Named(claim.Namespace, claim.Name))
	}
	return owed
}

// Record writes the debts into a mark. Custom workloads are left out: a later run could not
// tell whether one still exists.
func (o Owed) Record(mark *marks.Drain) {
	mark.Ready, mark.Claims = nil, nil
	for _, ref := range slices.SortedFunc(maps.Keys(o.Ready), Ref.Compare) {
		if ref.Scalable() {
			mark.Ready = append(mark.Ready, marks.ReadyCount{
				Group: ref.Group, Kind: string(ref.Kind), Namespace: ref.Namespace, Name: ref.Name, Pods: o.Ready[ref],
			})
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(o.Claims), Ref.Compare) {
		mark.Claims = append(mark.Claims, marks.Claim{Namespace: ref.Namespace, Name: ref.Name})
	}
}

// OwedAfter adds what removing these pods will owe to what the node owes already.
func (x *Index) OwedAfter(node *Node, verdicts []Verdict, waits Waits) Owed {
	owed := node.Owed()
	for _, verdict := range verdicts {
		if !verdict.Action.Removes() && verdict.Action != Wait {
			continue
		}
		if waits.Volumes {
			owed.Claims.Insert(verdict.Pod.ClaimRefs()...)
		}
		if waits.Ready && verdict.Action.Removes() && verdict.Replaced() && verdict.Class != ClassJob {
			owed.Ready[verdict.Workload] = max(x.readyBefore(verdict), owed.Ready[verdict.Workload])
		}
	}
	return owed
}

// readyBefore counts a workload's ready pods without the extra one of a surge under way.
func (x *Index) readyBefore(verdict Verdict) int {
	ready, _ := x.ReadyPods(verdict.Workload)
	ready -= Count(x.PodsOf(verdict.Workload), func(pod *Pod) bool { return pod.Surge != nil && pod.Serving() })
	if mark := verdict.Pod.Surge; mark != nil {
		return max(ready, mark.Ready)
	}
	return ready
}

// Interest is what a drain under way needs to see besides its nodes and their pods.
type Interest struct {
	// Workloads are followed with all their pods.
	Workloads []Ref
	// Newcomers are pods whose owners have not been read.
	Newcomers   []*Pod
	Budgets     bool
	Attachments bool
}
