package cluster

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// PostDrainWaits is what a drain must still see happen once a node's pods are gone. It is kept in the
// node's mark, since a second run could no longer tell it from the pods.
type PostDrainWaits struct {
	// Ready is how many ready pods each workload had before.
	Ready map[Ref]int
	// Claims are those whose volumes must be detached.
	Claims sets.Set[Ref]
}

// NewPostDrainWaits returns an empty PostDrainWaits.
func NewPostDrainWaits() PostDrainWaits {
	return PostDrainWaits{Ready: map[Ref]int{}, Claims: sets.New[Ref]()}
}

// PostDrainWaits reads what an earlier drain recorded. That lapses when the cordon is lifted.
func (n *Node) PostDrainWaits() PostDrainWaits {
	if !n.Cordoned {
		return NewPostDrainWaits()
	}
	return PostDrainWaitsIn(n.Mark.Drain)
}

// PostDrainWaitsIn reads the waits in a mark, which may be nil.
func PostDrainWaitsIn(mark *marks.Drain) PostDrainWaits {
	waits := NewPostDrainWaits()
	if mark == nil {
		return waits
	}
	for _, count := range mark.Ready {
		waits.Ready[Ref{count.Group, Kind(count.Kind), count.Namespace, count.Name}] = count.Pods
	}
	for _, claim := range mark.Claims {
		waits.Claims.Insert(KindClaim.Named(claim.Namespace, claim.Name))
	}
	return waits
}

// Record writes the waits into a mark. Custom workloads are left out: a later run could not
// tell whether one still exists.
func (w PostDrainWaits) Record(mark *marks.Drain) {
	mark.Ready, mark.Claims = nil, nil
	for _, ref := range SortedRefs(w.Ready) {
		if ref.Scalable() {
			mark.Ready = append(mark.Ready, marks.ReadyCount{
				Group: ref.Group, Kind: string(ref.Kind), Namespace: ref.Namespace, Name: ref.Name, Pods: w.Ready[ref],
			})
		}
	}
	for _, ref := range SortedRefs(w.Claims) {
		mark.Claims = append(mark.Claims, marks.Claim{Namespace: ref.Namespace, Name: ref.Name})
	}
}
