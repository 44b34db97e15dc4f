package scheduling

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Outcome is what the estimate expects of a replacement.
type Outcome int

const (
	// Fits means that a node that stays can take it.
	Fits Outcome = iota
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

// Estimate is the estimate for one replacement, with its explanation.
type Estimate struct {
	Outcome Outcome
	// Nodes counts the nodes that stay, and Rejections says why they do not take the pod.
	// Rejections is empty if its Selectors match none of them.
	Nodes      int
	Rejections []Rejection
	Selectors  []SelectorSource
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
	Filter FilterKind
	Nodes  int
	// Request and MostFree are set for InsufficientResource.
	Request, MostFree cluster.Amount
}

// FilterKind is a reason for which the scheduler rejects a node. It starts with a verb in the plural.
type FilterKind string

// The filters. The zero value is a node that passes.
const (
	SelectorMismatch     FilterKind = "do not match"
	NotReady             FilterKind = "are not Ready"
	MarkedUnschedulable  FilterKind = "are cordoned"
	UntoleratedTaint     FilterKind = "have an untolerated taint"
	InsufficientResource FilterKind = "lack"
	HostPortInUse        FilterKind = "have its host port in use"
	TopologySpread       FilterKind = "would break its topology spread"
	PodAffinity          FilterKind = "do not satisfy its pod affinity"
	PodAntiAffinity      FilterKind = "conflict with its pod anti-affinity"
	ExistingAntiAffinity FilterKind = "conflict with another pod's anti-affinity"
)

// SelectorSource is something that limits a pod to nodes with certain labels or names.
type SelectorSource string

// The sources of such limits.
const (
	PodNodeSelector    SelectorSource = "its node selector"
	PodNodeAffinity    SelectorSource = "its node affinity"
	VolumeNodeAffinity SelectorSource = "its volume's node affinity"
	VolumeZone         SelectorSource = "its volume's zone"
)

// String explains an estimate other than Fits.
func (e Estimate) String() string {
	switch {
	case e.Outcome == Unpredictable:
		return e.Unknown
	case e.Outcome == Preempts:
		return fmt.Sprintf("%s on node %s", e.Victim, e.VictimNode)
	case e.TemplateNode != "":
		return "its template names the node " + e.TemplateNode +
			report.TextIf(e.Outcome != Returns, ", which is missing, not Ready or full")
	case e.Nodes == 0:
		return "no node stays"
	case len(e.Rejections) == 0:
		return "no node that stays matches " + e.selectors()
	}
	var parts []string
	mostFirst := func(a, b Rejection) int { return cmp.Or(b.Nodes-a.Nodes, cmp.Compare(e.describe(a), e.describe(b))) }
	for _, rejection := range slices.SortedFunc(slices.Values(e.Rejections), mostFirst) {
		verb, rest, _ := strings.Cut(e.describe(rejection), " ")
		if rejection.Nodes == 1 {
			verb = cmp.Or(map[string]string{"are": "is", "have": "has", "do": "does", "would": "would"}[verb], verb+"s")
		}
		parts = append(parts, fmt.Sprintf("%d %s %s", rejection.Nodes, verb, rest))
	}
	return fmt.Sprintf("0 of %d nodes fit: %s", e.Nodes, strings.Join(parts, ", "))
}

func (e Estimate) describe(r Rejection) string {
	switch {
	case r.Filter == SelectorMismatch:
		return string(r.Filter) + " " + e.selectors()
	case r.Request.Name == corev1.ResourcePods:
		return "have no pod slot free"
	case r.Filter == InsufficientResource:
		return fmt.Sprintf("lack %s (needs %s, at most %s free)",
			r.Request.Name, r.Request.Quantity(), r.MostFree.Quantity())
	default:
		return string(r.Filter)
	}
}

func (e Estimate) selectors() string { return strings.Join(lists.Strings(e.Selectors), " and ") }
