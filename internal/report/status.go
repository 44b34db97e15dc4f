package report

import (
	"cmp"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// MaintenanceStatus is the maintenance that is under way in a cluster, and what earlier commands left behind.
type MaintenanceStatus struct {
	Nodes []NodeStatus `json:"nodes"`
	Rolls []RollStatus `json:"rolls"`
	// StoppedRolls are the last runs under their Leases, if they had an ID and left nodes undone.
	StoppedRolls []RollStatus `json:"stoppedRolls,omitempty"`
	// Now is the time by the server's clock.
	Now time.Time `json:"-"`
}

// NodeStatus is a node that is cordoned, in an unfinished roll, or has leftovers.
type NodeStatus struct {
	Name     string `json:"name"`
	Cordoned bool   `json:"cordoned"`
	Ready    bool   `json:"ready"`
	// PodsLeft counts the running pods that a drain would remove. It is nil if pods could not be read.
	PodsLeft *int `json:"podsLeft"`
	// Since is when the node came to be listed, and zero if that is not known.
	Since     time.Time     `json:"since,omitzero"`
	Holds     []Hold        `json:"holds"`
	Roll      *RollProgress `json:"roll,omitempty"`
	Leftovers []Leftover    `json:"leftovers"`
	// MarkError says why our annotation on the node cannot be read.
	MarkError string `json:"markError,omitempty"`
}

// Hold is one party's reason to keep a node cordoned.
type Hold struct {
	By     string    `json:"by"`
	Reason string    `json:"reason"`
	Since  time.Time `json:"since,omitzero"`
}

func (h Hold) String() string { return cmp.Or(h.By, "someone") + Optional(" (%s)", h.Reason) }

// HoldsOf lists who keeps the node cordoned.
func HoldsOf(node *cluster.Node) []Hold {
	return lists.Map(node.Holds(), func(hold marks.Hold) Hold { return Hold{hold.By, hold.Reason, hold.Since} })
}

// PhaseWaiting is the phase of a node that awaits its turn in a running roll.
const PhaseWaiting marks.Phase = "Waiting"

// RollProgress is how far a roll has taken a node.
type RollProgress struct {
	RunID string      `json:"runID"`
	Phase marks.Phase `json:"phase"`
	// Message says why the node failed.
	Message string `json:"message,omitempty"`
	// Running is set while a live roll has the node.
	Running bool `json:"running"`
}

// SurgedPod is the kind of a Leftover that a surge took from its ReplicaSet.
const SurgedPod marks.Kind = "Pod"

// Leftover is something of ours that uncordon would remove.
type Leftover struct {
	Kind marks.Kind
	// Name is a key, or a pod's NAMESPACE/NAME.
	Name string
}

// MarshalText spells it as a report spells objects: KIND/NAME.
func (l Leftover) MarshalText() ([]byte, error) { return []byte(string(l.Kind) + "/" + l.Name), nil }

// RollStatus is a roll as its Lease shows it.
type RollStatus struct {
	// Lease is NAMESPACE/NAME.
	Lease  string    `json:"lease"`
	Holder string    `json:"holder"`
	RunID  string    `json:"runID,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// Stopping is set once it has been asked to start no more nodes.
	Stopping bool `json:"stopping"`
	// Progress is zero until the first node has started.
	Progress marks.RunProgress `json:"progress,omitzero"`
}
