package marks

import (
	"fmt"
	"slices"
	"time"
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
	// NewestNode is when the newest node was created, at the start of a run that replaces nodes.
	// Any later one is a replacement.
	NewestNode time.Time `json:"newestNode,omitzero"`
	// Replacing lists the nodes for which COMMAND may have run, and no replacement is known yet.
	Replacing []ReplacedNode `json:"replacing,omitempty"`
	// Progress is for status only. No roll reads it.
	Progress RunProgress `json:"progress,omitzero"`
}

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
	Name         string   `json:"name"`
	Zone         string   `json:"zone,omitempty"`
	ControlPlane bool     `json:"controlPlane,omitempty"`
	Daemons      []Daemon `json:"daemons,omitempty"`
}

// ReadRun returns the mark among a Lease's annotations, or nil if there is none.
func ReadRun(annotations map[string]string) (*Run, error) {
	mark, err := decode[Run](annotations, RunKey)
	if mark != nil && slices.ContainsFunc(mark.Replacing, func(node ReplacedNode) bool {
		return node.Name == "" || slices.ContainsFunc(node.Daemons, Daemon.invalid)
	}) {
		return nil, fmt.Errorf("annotation %s is damaged: it has an invalid name for a node or a daemon", RunKey)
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
