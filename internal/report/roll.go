package report

import (
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// Phase is one stretch of a node's way through a roll.
type Phase string

// The phases. A node leaves out those that it has no need of.
const (
	PhaseGate    Phase = "Gate"
	PhasePlan    Phase = "Plan"
	PhaseDrain   Phase = "Drain"
	PhaseCommand Phase = "Command"
	// PhaseReplace awaits the node's deletion, and a new node. The later phases are the new node's.
	PhaseReplace  Phase = "Replace"
	PhaseReady    Phase = "Ready"
	PhaseUncordon Phase = "Uncordon"
	// PhaseWorkloads awaits the pods that could not be scheduled without the node.
	PhaseWorkloads Phase = "Workloads"
	PhaseVerify    Phase = "Verify"
	PhaseSoak      Phase = "Soak"
)

// Phases lists the phases in order.
func Phases() []Phase {
	return []Phase{PhaseGate, PhasePlan, PhaseDrain, PhaseCommand, PhaseReplace, PhaseReady, PhaseUncordon, PhaseWorkloads, PhaseVerify, PhaseSoak}
}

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
	Name    Phase     `json:"name"`
	Started time.Time `json:"started"`
	Seconds Seconds   `json:"seconds"`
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
