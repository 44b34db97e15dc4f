package report

import (
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// RollDetails is what a roll adds to a NodeReport.
type RollDetails struct {
	// Order is the node's place in the plan, from 1, and 0 if it is not to be rolled.
	Order int `json:"order,omitempty"`
	// Group numbers, from 1, the nodes that would be in progress together if all took equally long.
	Group  int           `json:"group,omitempty"`
	Zone   string        `json:"zone,omitempty"`
	Phases []PhaseReport `json:"phases,omitempty"`
	// ReplacedBy names the node's successor.
	ReplacedBy string `json:"replacedBy,omitempty"`
	// Before is from before COMMAND, and After is the node's or its successor's when the roll ends.
	Before *marks.NodeInfo `json:"before,omitempty"`
	After  *marks.NodeInfo `json:"after,omitempty"`
	// AlreadyRolled is set if the node is skipped because an earlier run has finished it.
	AlreadyRolled bool `json:"-"`
}

// RollSummary is what a roll adds to a Report.
type RollSummary struct {
	Cluster  Cluster   `json:"cluster,omitzero"`
	RunID    string    `json:"runID,omitempty"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	// ExpectedMoves is nil if no node is to be rolled.
	ExpectedMoves *Moves `json:"expectedMoves,omitempty"`
}

// Cluster says where a command acts. Context is empty without a kubeconfig.
type Cluster struct {
	Context string `json:"context"`
	Server  string `json:"server"`
}

// PhaseReport is a phase that a node entered. If the node did not succeed, it ended in the last.
type PhaseReport struct {
	Name    marks.Phase `json:"name"`
	Started time.Time   `json:"started"`
	Seconds Seconds     `json:"seconds"`
}

// NodeCounts says how far a roll has come.
type NodeCounts struct {
	Done, Failed, Left int
	InProgress         []string
	// Stopping is set once no other node will be started.
	Stopping bool
}

// Moves estimates how often a roll evicts pods: one that lands on a waiting node is evicted again.
type Moves struct {
	Pods      int `json:"pods"`
	Evictions int `json:"evictions"`
}
