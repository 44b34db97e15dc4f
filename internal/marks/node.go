package marks

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"
)

// NodeKey is the annotation that holds a Node mark.
const NodeKey = "kubectl-ops/drain"

// Manager is the field manager under which we write to nodes.
const Manager = "kubectl-ops"

// Node is our mark on a node.
type Node struct {
	header
	Drain  *Drain  `json:"drain,omitempty"`
	Roll   *Roll   `json:"roll,omitempty"`
	Holder *Holder `json:"holder,omitempty"`
	// Added lists what we have put on the node, and so may remove.
	Added []Key `json:"added,omitempty"`
}

// Drain describes the cordon of a node, and what its drain has yet to see.
type Drain struct {
	// OwnCordon is false if the node was cordoned before any command of ours.
	OwnCordon bool `json:"ownCordon"`
	// ForRoll, Since, Reason and By are how earlier releases stored a single hold.
	ForRoll bool      `json:"forRoll,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Reason  string    `json:"reason,omitempty"`
	By      string    `json:"by,omitempty"`
	// StoredHolds is read through Holds, and written through WithHolds.
	StoredHolds []Hold `json:"holds,omitempty"`
	// Ready and Claims are what is still to be awaited once the pods themselves are gone.
	Ready  []ReadyCount `json:"ready,omitempty"`
	Claims []Claim      `json:"claims,omitempty"`
}

// OrNil returns nil for a mark that has nothing to say.
func (d Drain) OrNil() *Drain {
	if len(d.Holds())+len(d.Ready)+len(d.Claims) == 0 {
		return nil
	}
	return &d
}

// ReadyCount is how many ready pods a workload had before the drain.
type ReadyCount struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Pods      int    `json:"pods"`
}

// Claim names a PersistentVolumeClaim of an evicted pod.
type Claim struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// ReadNode returns the mark among a node's annotations, which is empty if there is none.
func ReadNode(annotations map[string]string) (Node, error) {
	mark, err := decode[Node](annotations, NodeKey)
	if mark == nil {
		return Node{}, err
	}
	if problem := mark.problem(); problem != "" {
		return Node{}, fmt.Errorf("annotation %s is damaged: %s", NodeKey, problem)
	}
	return *mark, nil
}

func (n Node) problem() string {
	drain, roll := ptr.Deref(n.Drain, Drain{}), ptr.Deref(n.Roll, Roll{})
	switch {
	case slices.ContainsFunc(drain.Ready, func(count ReadyCount) bool { return count.Pods < 0 }):
		return "it counts fewer than no pods"
	case slices.ContainsFunc(drain.Ready,
		func(count ReadyCount) bool { return !isObjectName(count.Namespace, count.Name) }):
		return "it has an invalid name for a workload"
	case slices.ContainsFunc(drain.Claims,
		func(claim Claim) bool { return !isObjectName(claim.Namespace, claim.Name) }):
		return "it has an invalid name for a claim"
	case slices.ContainsFunc(roll.Daemons, Daemon.invalid):
		return "it has an invalid name for a daemon"
	case n.Holder != nil && !isObjectName(n.Holder.LeaseName().Namespace, n.Holder.LeaseName().Name):
		return "it has an invalid name for a Lease"
	default:
		return ""
	}
}

// Annotation is the mark's value in a merge patch: nil, which removes it, if it is empty.
func (n Node) Annotation() *string {
	if n.Drain == nil && n.Roll == nil && n.Holder == nil && len(n.Added) == 0 {
		return nil
	}
	n.Version = version
	text := encode(n)
	for len(text) > maxMarkSize && n.shorten() {
		text = encode(n)
	}
	return &text
}

// shorten halves the list that a later run would miss least, and reports whether there was one.
func (n *Node) shorten() bool {
	drain, roll := ptr.Deref(n.Drain, Drain{}), ptr.Deref(n.Roll, Roll{})
	switch {
	case halve(&drain.Claims) || halve(&drain.Ready):
		n.Drain = &drain
	case halve(&roll.Daemons):
		n.Roll = &roll
	default:
		return false
	}
	return true
}

// Equal reports whether two marks would be stored alike.
func (n Node) Equal(other Node) bool { return ptr.Equal(n.Annotation(), other.Annotation()) }
