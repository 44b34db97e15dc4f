package marks

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// What a roll puts on its Lease.
const (
	// LeaseLabel has the value "true", and lets the Leases of all rolls be listed.
	LeaseLabel = "kubectl-ops/roll"
	// RunKey is the annotation that holds a Run mark.
	RunKey = "kubectl-ops/run"
	// StopKey is the annotation that asks the roll to stop. Its value says who asks.
	StopKey = "kubectl-ops/stop"
)

// Run is our mark on a Lease. It holds what cannot be kept on nodes, since COMMAND deletes them.
type Run struct {
	header
	RunID string `json:"runID,omitempty"`
	// AcquireTime is the Lease's, unless a release that knows no Run has taken it since.
	AcquireTime time.Time `json:"acquireTime"`
	// NewestNode is when the newest node was created, at the start of the run. Any later one is new.
	NewestNode time.Time `json:"newestNode,omitzero"`
	// Replacement is read as ReplacementExpected if only NewestNode is stored.
	Replacement Replacement `json:"replacement,omitempty"`
	// Replacing lists the nodes for which COMMAND may have run, and that are not back in any form.
	Replacing []ReplacedNode `json:"replacing,omitempty"`
	// Gone lists the nodes that were named on the command line, and that the run has seen go.
	Gone []string `json:"gone,omitempty"`
	// Finished is set while a run without a --run-id takes its marks off the nodes.
	Finished bool `json:"finished,omitempty"`
	// Progress is for status only. No roll reads it.
	Progress RunProgress `json:"progress,omitzero"`
}

// Replacement says whether a run's COMMAND replaces nodes.
type Replacement string

// What a run can know of that.
const (
	ReplacementNotSeen  Replacement = "NotSeen"
	ReplacementSeen     Replacement = "Seen"
	ReplacementExpected Replacement = "Expected"
)

// RunProgress is how far a roll had come when it last wrote its Lease.
type RunProgress struct {
	Done int `json:"done"`
	// Left counts the nodes that are in progress, have failed, or await their turn.
	Left  int       `json:"left"`
	Waits []RunWait `json:"waits,omitempty"`
}

// RunWait says what a node waits for or, without a Node, what holds up the next one.
type RunWait struct {
	Node       string `json:"node,omitempty"`
	WaitingFor string `json:"waitingFor"`
}

// ReplacedNode is what a roll must remember of a node that may be gone.
type ReplacedNode struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid,omitempty"`
	Zone string    `json:"zone,omitempty"`
	// ControlPlane and Karpenter are as the node's labels say.
	ControlPlane bool `json:"controlPlane,omitempty"`
	Karpenter    bool `json:"karpenter,omitempty"`
	Baseline
}

// ReadRun returns the mark among a Lease's annotations, or nil if there is none.
func ReadRun(annotations map[string]string) (*Run, error) {
	mark, err := decode[Run](annotations, RunKey)
	if mark != nil && slices.ContainsFunc(mark.Replacing, func(node ReplacedNode) bool {
		return node.Name == "" || slices.ContainsFunc(node.Daemons, Daemon.invalid)
	}) {
		return nil, fmt.Errorf("annotation %s is damaged: it has an invalid name for a node or a daemon", RunKey)
	}
	if mark != nil && mark.Replacement == "" && !mark.NewestNode.IsZero() {
		mark.Replacement = ReplacementExpected
	}
	return mark, err
}

// Annotation is the mark's value. The daemons are left out if there is no room for them.
func (r Run) Annotation() string {
	r.Version = version
	if text := encode(r); len(text) <= maxMarkSize {
		return text
	}
	r.Replacing = slices.Clone(r.Replacing)
	for i := range r.Replacing {
		r.Replacing[i].Daemons = nil
	}
	return encode(r)
}
