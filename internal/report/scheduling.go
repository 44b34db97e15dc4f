package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// SchedulingOutcome is what the estimate expects of a replacement.
type SchedulingOutcome int

const (
	// Fits means that a node that stays can take it.
	Fits SchedulingOutcome = iota
	// Preempts means that a node that stays can take it, at the cost of pods of lower priority.
	Preempts
	// Unschedulable means that other nodes could run it, but none can now.
	Unschedulable
	// Pinned means that its selector, affinity or volumes match only the nodes that leave.
	Pinned
	// Returns means that it ignores the cordon and fits only on a node that leaves.
	Returns
	// Unpredictable means that it depends on something that is not modelled or was not read.
	Unpredictable
)

// Scheduling is the estimate for one replacement, with its explanation.
type Scheduling struct {
	Outcome SchedulingOutcome
	// Nodes counts the nodes that stay, and Rejections says why they do not take the pod.
	// Rejections is empty if its Selectors match none of them.
	Nodes      int
	Rejections []Rejection
	Selectors  []NodeSelector
	// TemplateNode is set if the pod bypasses the scheduler.
	TemplateNode string
	// Victim is a workload that loses a pod on VictimNode to preemption.
	Victim     cluster.Ref
	VictimNode string
	// Unknown says what the estimate lacks for an Unpredictable pod.
	Unknown string
}

// Rejection counts the nodes that fail one of the scheduler's filters.
type Rejection struct {
	Filter Filter
	Nodes  int
	// Request and MostFree are set for InsufficientResource.
	Request, MostFree cluster.Amount
}

// Filter is a reason for which the scheduler rejects a node. It starts with a verb in the plural.
type Filter string

// The filters. The zero value is a node that passes.
const (
	SelectorMismatch     Filter = "do not match"
	NotReady             Filter = "are not Ready"
	MarkedUnschedulable  Filter = "are cordoned"
	UntoleratedTaint     Filter = "have an untolerated taint"
	InsufficientResource Filter = "lack"
	HostPortInUse        Filter = "have its host port in use"
	TopologySpread       Filter = "would break its topology spread"
	PodAffinity          Filter = "do not satisfy its pod affinity"
	PodAntiAffinity      Filter = "conflict with its pod anti-affinity"
	ExistingAntiAffinity Filter = "conflict with another pod's anti-affinity"
)

// NodeSelector is something that limits a pod to nodes with certain labels or names.
type NodeSelector string

// The sources of such limits.
const (
	PodNodeSelector    NodeSelector = "its node selector"
	PodNodeAffinity    NodeSelector = "its node affinity"
	VolumeNodeAffinity NodeSelector = "its volume's node affinity"
	VolumeZone         NodeSelector = "its volume's zone"
)

// String explains an estimate other than Fits.
func (s Scheduling) String() string {
	switch {
	case s.Outcome == Unpredictable:
		return s.Unknown
	case s.Outcome == Preempts:
		return fmt.Sprintf("%s on node %s", s.Victim, s.VictimNode)
	case s.TemplateNode != "":
		return "its template names the node " + s.TemplateNode +
			TextIf(s.Outcome != Returns, ", which is missing, not Ready or full")
	case s.Nodes == 0:
		return "no node stays"
	case len(s.Rejections) == 0:
		return "no node that stays matches " + s.selectors()
	}
	var parts []string
	mostFirst := func(a, b Rejection) int { return cmp.Or(b.Nodes-a.Nodes, cmp.Compare(s.describe(a), s.describe(b))) }
	for _, rejection := range slices.SortedFunc(slices.Values(s.Rejections), mostFirst) {
		verb, rest, _ := strings.Cut(s.describe(rejection), " ")
		if rejection.Nodes == 1 {
			verb = cmp.Or(map[string]string{"are": "is", "have": "has", "do": "does", "would": "would"}[verb], verb+"s")
		}
		parts = append(parts, fmt.Sprintf("%d %s %s", rejection.Nodes, verb, rest))
	}
	return fmt.Sprintf("0 of %d nodes fit: %s", s.Nodes, strings.Join(parts, ", "))
}

func (s Scheduling) describe(r Rejection) string {
	switch {
	case r.Filter == SelectorMismatch:
		return string(r.Filter) + " " + s.selectors()
	case r.Request.Name == corev1.ResourcePods:
		return "have no pod slot free"
	case r.Filter == InsufficientResource:
		return fmt.Sprintf("lack %s (needs %s, at most %s free)",
			r.Request.Name, r.Request.Quantity(), r.MostFree.Quantity())
	default:
		return string(r.Filter)
	}
}

func (s Scheduling) selectors() string { return strings.Join(lists.Strings(s.Selectors), " and ") }
