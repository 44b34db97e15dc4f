// Package report holds what a drain tells: findings, events and the final report.
package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// Outcome is how a command, or its work on one node, ended.
type Outcome string

// The outcomes of commands and nodes.
const (
	Planned     Outcome = "Planned"
	Drained     Outcome = "Drained"
	Rolled      Outcome = "Rolled"
	Cordoned    Outcome = "Cordoned"
	Uncordoned  Outcome = "Uncordoned"
	Skipped     Outcome = "Skipped"
	Gone        Outcome = "Gone"
	Refused     Outcome = "Refused"
	TimedOut    Outcome = "TimedOut"
	Failed      Outcome = "Failed"
	Interrupted Outcome = "Interrupted"
	// Stopped is a roll that was asked to start no more nodes, and has some left.
	Stopped Outcome = "Stopped"
)

// Unsuccessful reports whether the work was tried or judged, and was not completed.
func (o Outcome) Unsuccessful() bool {
	return slices.Contains([]Outcome{Refused, TimedOut, Failed, Interrupted, Stopped}, o)
}

// Report is the result of plan, drain and roll.
type Report struct {
	Outcome `json:"outcome"`
	// Message says why the outcome is unsuccessful.
	Message  string       `json:"message,omitempty"`
	Nodes    []NodeReport `json:"nodes"`
	Findings Findings     `json:"findings"`
	RollSummary
	// Input is set for a plan from files.
	Input *Input `json:"input,omitempty"`
	// Workloads is what the command cost. It is nil unless the command waits for readiness.
	Workloads []WorkloadCost `json:"workloads,omitzero"`
}

// New returns a report with no nodes and no findings.
func New() Report { return Report{Nodes: []NodeReport{}, Findings: Findings{}} }

// Node returns a node's part of the report, or that of a node with which nothing has been done.
func (r *Report) Node(name string) NodeReport {
	if i, present := r.nodeIndex(name); present {
		return r.Nodes[i]
	}
	return NodeReport{Name: name, Outcome: Planned}
}

// Has reports whether the node has a part in the report.
func (r *Report) Has(name string) bool {
	_, present := r.nodeIndex(name)
	return present
}

func (r *Report) nodeIndex(name string) (int, bool) {
	return slices.BinarySearchFunc(r.Nodes, name, func(n NodeReport, name string) int {
		return strings.Compare(n.Name, name)
	})
}

// NamesOf lists the names of the nodes, in their order.
func NamesOf(nodes []NodeReport) []string {
	return lists.Map(nodes, func(node NodeReport) string { return node.Name })
}

// Update puts in a node's result, in place of any earlier one, and the findings that came with it.
func (r *Report) Update(node NodeReport, findings ...Finding) {
	if node.Pods == nil {
		node.Pods = []PodReport{}
	}
	if i, present := r.nodeIndex(node.Name); present {
		r.Nodes[i] = node
	} else {
		r.Nodes = slices.Insert(r.Nodes, i, node)
	}
	r.Findings.Add(findings...)
}

// EndAll gives the command and all of its nodes one outcome.
func (r *Report) EndAll(outcome Outcome, message string) {
	r.Outcome, r.Message = outcome, message
	for i := range r.Nodes {
		r.Nodes[i].Outcome = outcome
	}
}

// AsRefusal is the report of a command that has changed nothing, because it was refused.
func (r Report) AsRefusal() Report {
	r.Outcome, r.Message = Refused, "refused, and nothing was changed: "+r.Message
	r.SkipPlanned("the command was refused")
	return r
}

// SkipPlanned gives the reason for which the nodes that are still Planned have had no turn.
func (r *Report) SkipPlanned(why string) {
	for i := range r.Nodes {
		if node := &r.Nodes[i]; node.Outcome == Planned {
			node.Outcome, node.Message = Skipped, why
		}
	}
}

// Conclude derives the command's outcome from that of its worst node. A node that was refused
// this late fails the command, since something has been changed.
func (r *Report) Conclude(success Outcome) {
	r.Outcome, r.Message = success, ""
	for _, worst := range []Outcome{Interrupted, Failed, Refused, TimedOut} {
		first := lists.Find(r.Nodes, func(node NodeReport) bool { return node.Outcome == worst })
		if first.Outcome != worst {
			continue
		}
		r.Outcome, r.Message = worst, fmt.Sprintf("node %s: %s", first.Name, first.Message)
		if worst == Refused {
			r.Outcome = Failed
		}
		if unfinished := lists.Count(r.Nodes, NodeReport.Unsuccessful); unfinished > 1 {
			r.Message += fmt.Sprintf(" (%d of %d nodes did not finish)", unfinished, len(r.Nodes))
		}
		return
	}
}

// NodeReport is one node's part of a Report.
type NodeReport struct {
	Name    string `json:"name"`
	Outcome `json:"outcome"`
	Message string  `json:"message,omitempty"`
	Seconds Seconds `json:"seconds,omitempty"`
	// Cordoned is set if the command leaves the node cordoned.
	Cordoned bool `json:"cordoned,omitempty"`
	RollDetails
	// Waits lists what held the node up apart from its pods, such as workloads and volumes.
	Waits []*Wait `json:"waits,omitempty"`
	// Wait is the first of the Waits, and WaitingFor their text. The printers fill both in.
	Wait       *Wait    `json:"wait,omitempty"`
	WaitingFor []string `json:"waitingFor,omitempty"`
	// Holds is set by plan, for a node that is cordoned.
	Holds []Hold `json:"holds,omitempty"`
	// Requests is the sum over the listed pods, under --required.
	Requests corev1.ResourceList `json:"requests,omitempty"`
	Pods     []PodReport         `json:"pods"`
}

// HasPod reports whether the pod is among the node's.
func (n NodeReport) HasPod(uid types.UID) bool {
	return slices.ContainsFunc(n.Pods, func(pod PodReport) bool { return pod.UID == uid })
}

// Input describes the files that a plan was made from.
type Input struct {
	Nodes int `json:"nodes"`
	Pods  int `json:"pods"`
	// Workloads counts those that had no pods, and were judged at full strength.
	Workloads  int      `json:"workloads"`
	Namespaces []string `json:"namespaces"`
	// Missing lists the resources of which there were none, so that the plan took the cluster to have none.
	Missing []string `json:"missing"`
	// Skipped are the files in a directory that hold no Kubernetes objects.
	Skipped []string `json:"skipped,omitempty"`
	// Webhooks has, for each webhook, the workloads at full strength for whose evictions it is called.
	Webhooks map[string][]cluster.Ref `json:"webhooks,omitempty"`
	// UnusedBudgets select no pod in the input.
	UnusedBudgets []cluster.Ref `json:"unusedBudgets,omitempty"`
	// Replaced objects came twice, with a difference. The later one counts.
	Replaced []cluster.Ref `json:"replaced,omitempty"`
	// WithoutNamespace counts the objects that were put in "default", if others name another namespace.
	WithoutNamespace int `json:"withoutNamespace,omitempty"`
}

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

// Seconds is a duration in a report.
type Seconds float64

// SecondsOf rounds up to milliseconds, so that nothing which happened took no time.
func SecondsOf(duration time.Duration) Seconds {
	return Seconds(max(1, math.Ceil(duration.Seconds()*1000)) / 1000)
}

// Duration is the reverse of SecondsOf.
func (s Seconds) Duration() time.Duration { return time.Duration(s * Seconds(time.Second)) }
