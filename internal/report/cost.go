package report

import "github.com/kubectl-ops/kubectl-ops/internal/cluster"

// WorkloadCost is what a command did to the availability of a workload whose pods it evicted.
type WorkloadCost struct {
	Namespace string       `json:"namespace"`
	Kind      cluster.Kind `json:"kind"`
	Name      string       `json:"name"`
	Evictions int          `json:"evictions"`
	// ReadyBefore is the number of ready pods before the first eviction.
	ReadyBefore int `json:"readyBefore"`
	LowestReady int `json:"lowestReady"`
	// SecondsDown is the time for which it had lost its last ready pod.
	SecondsDown Seconds `json:"secondsDown"`
	// StillDown is set if that had not ended when the command did.
	StillDown bool `json:"stillDown,omitempty"`
	// Incomplete is set if its pods were not watched without a break, so that a change may have been missed.
	Incomplete bool `json:"incomplete,omitempty"`
}
