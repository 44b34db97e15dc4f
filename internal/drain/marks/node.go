package marks

import (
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
	Drain *Drain `json:"drain,omitempty"`
	Roll  *Roll  `json:"roll,omitempty"`
}

// Drain describes the drain that a node is cordoned for.
type Drain struct {
	// OwnCordon is false if the node was cordoned before any drain of ours.
	OwnCordon bool `json:"ownCordon"`
	// ForRoll is set if a roll placed the cordon, so that a later roll may lift it.
	ForRoll bool      `json:"forRoll,omitempty"`
	Since   time.Time `json:"since"`
	Reason  string    `json:"reason,omitempty"`
	By      string    `json:"by,omitempty"`
	// Ready and Claims are what is still to be awaited once the pods themselves are gone.
	Ready  []ReadyCount `json:"ready,omitempty"`
	Claims []Claim      `json:"claims,omitempty"`
}

// OrNil returns nil for a mark that has nothing to say.
func (d Drain) OrNil() *Drain {
	if !d.OwnCordon && d.Reason == "" && len(d.Ready)+len(d.Claims) == 0 {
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

// Phase is how far a roll has taken a node.
type Phase string

// The phases that are stored, in order. A roll starts over on a node whose phase it does not know.
const (
	// Draining means that COMMAND has not been started.
	Draining Phase = "Drain"
	// Commanding means that COMMAND may have been started, and is not known to have succeeded.
	Commanding Phase = "Command"
	// Returning means that COMMAND has succeeded.
	Returning Phase = "Ready"
	// Verifying means that the node has come back as well.
	Verifying Phase = "Verify"
	Done      Phase = "Done"
)

// Roll is a node's progress through a roll. It outlives the cordon, so that a repeated run
// can skip the node.
type Roll struct {
	RunID string `json:"runID,omitempty"`
	Phase Phase  `json:"phase"`
	// BootID is the one that the node had before COMMAND.
	BootID string `json:"bootID,omitempty"`
}

// ReadNode returns the mark among a node's annotations, which is empty if there is none.
func ReadNode(annotations map[string]string) (Node, error) {
	mark, err := decode[Node](annotations, NodeKey)
	if mark == nil {
		return Node{}, err
	}
	return *mark, nil
}

// Annotation is the mark's value in a merge patch: nil, which removes it, if it is empty.
func (n Node) Annotation() *string {
	if n.Drain == nil && n.Roll == nil {
		return nil
	}
	n.Version = version
	return new(encode(n))
}

// Equal reports whether two marks would be stored alike.
func (n Node) Equal(other Node) bool { return ptr.Equal(n.Annotation(), other.Annotation()) }
