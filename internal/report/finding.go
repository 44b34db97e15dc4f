package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
)

// Severity says how badly a finding affects a drain.
type Severity string

// The severities, worst first.
const (
	// Blocker means that the drain cannot succeed as asked.
	Blocker Severity = "Blocker"
	// Stall means that it will wait until someone else acts.
	Stall Severity = "Stall"
	// Risk means that it can go ahead, at a cost.
	Risk Severity = "Risk"
)

// Compare orders severities, worst first.
func (s Severity) Compare(other Severity) int {
	order := []Severity{Blocker, Stall, Risk}
	return slices.Index(order, s) - slices.Index(order, other)
}

// Reason is the kind of a finding.
type Reason string

// The reasons for findings.
const (
	DaemonSet          Reason = "DaemonSet"
	LocalStorage       Reason = "LocalStorage"
	Unmanaged          Reason = "Unmanaged"
	Orphaned           Reason = "Orphaned"
	SelfEviction       Reason = "Self"
	OverlappingBudgets Reason = "OverlappingBudgets"
	Forbidden          Reason = "Forbidden"

	BudgetNeverAllows Reason = "BudgetNeverAllows"
	BudgetBroken      Reason = "BudgetBroken"
	BudgetUnhealthy   Reason = "BudgetUnhealthy"
	BudgetNeedsRoom   Reason = "BudgetNeedsRoom"
	NodeNotReady      Reason = "NodeNotReady"
	Finalizer         Reason = "Finalizer"
	EvictionDenied    Reason = "EvictionDenied"
	EndlessWait       Reason = "EndlessWait"

	Downtime           Reason = "Downtime"
	WorkLost           Reason = "WorkLost"
	ReplacementRefused Reason = "ReplacementRefused"
	OperatorManaged    Reason = "OperatorManaged"
	LastWebhookBackend Reason = "LastWebhookBackend"
	NoRoom             Reason = "NoRoom"
	PinnedToNode       Reason = "PinnedToNode"
	ReturnsToNode      Reason = "ReturnsToNode"
	DoNotDisrupt       Reason = "DoNotDisrupt"
	LeftoverSurge      Reason = "LeftoverSurge"
	HeldByOther        Reason = "HeldByOther"
	UnreadableMark     Reason = "UnreadableMark"
	NotChecked         Reason = "NotChecked"
)

// Reasons lists the reasons whose findings usually have this severity.
func (s Severity) Reasons() []Reason {
	switch s {
	case Blocker:
		return []Reason{DaemonSet, LocalStorage, Unmanaged, Orphaned, SelfEviction, OverlappingBudgets, Forbidden}
	case Stall:
		return []Reason{
			BudgetNeverAllows, BudgetBroken, BudgetUnhealthy, BudgetNeedsRoom, NodeNotReady, Finalizer,
			EvictionDenied, EndlessWait,
		}
	default:
		return []Reason{
			Downtime, WorkLost, ReplacementRefused, OperatorManaged, LastWebhookBackend, NoRoom, PinnedToNode,
			ReturnsToNode, DoNotDisrupt, LeftoverSurge, HeldByOther, UnreadableMark, NotChecked,
		}
	}
}

// Severity is the reason's usual severity. A rule may give a finding another.
func (r Reason) Severity() Severity {
	for _, severity := range []Severity{Blocker, Stall} {
		if slices.Contains(severity.Reasons(), r) {
			return severity
		}
	}
	return Risk
}

// Finding is something that an operator should know before a drain. Its text may hold anything
// from the cluster, and is cleaned by whoever prints it.
type Finding struct {
	Severity Severity `json:"severity"`
	Reason   Reason   `json:"reason"`
	Nodes    []string `json:"nodes"`
	// Pods are NAMESPACE/NAME.
	Pods []string `json:"pods"`
	// Objects are what an --accept can name.
	Objects []cluster.Ref `json:"objects"`
	Message string        `json:"message"`
	// Fix is the Fixes as one sentence, which the printers fill in.
	Fix string `json:"fix"`
	// Fixes are alternatives, the best first.
	Fixes    []Fix `json:"fixes"`
	Accepted bool  `json:"accepted"`
}

// NewFinding returns a finding of the usual severity for its reason.
func NewFinding(reason Reason, message string, fixes ...Fix) Finding {
	return Finding{Severity: reason.Severity(), Reason: reason, Message: message, Fixes: fixes}
}

// OnNodes returns the finding with these nodes added.
func (f Finding) OnNodes(nodes ...string) Finding {
	f.Nodes = append(f.Nodes, nodes...)
	return f
}

// About adds objects that an --accept can name, such as a budget.
func (f *Finding) About(objects ...cluster.Ref) *Finding {
	f.Objects = append(f.Objects, objects...)
	return f
}

// OnPod returns the finding with a pod added, and with its node and any objects that an --accept can name.
func (f Finding) OnPod(pod *cluster.Pod, objects ...cluster.Ref) Finding {
	f.Pods, f.Objects = append(f.Pods, pod.Path()), append(f.Objects, objects...)
	return f.OnNodes(pod.Node)
}

// Fails reports whether the finding refuses a drain at this threshold.
func (f Finding) Fails(failOn Severity) bool { return !f.Accepted && f.Severity.Compare(failOn) <= 0 }

// Compare orders findings by severity, worst first, and then by reason.
func (f Finding) Compare(other Finding) int {
	return cmp.Or(f.Severity.Compare(other.Severity), cmp.Compare(f.Reason, other.Reason))
}

// Findings is a list of findings.
type Findings []Finding

// Failing keeps the findings that refuse a drain at this threshold. An empty one keeps none.
func (f Findings) Failing(failOn Severity) Findings {
	return lists.Filter(f, func(finding Finding) bool { return finding.Fails(failOn) })
}

// Unaccepted keeps the findings with this reason that have not been accepted.
func (f Findings) Unaccepted(reason Reason) Findings {
	return lists.Filter(f, func(finding Finding) bool { return !finding.Accepted && finding.Reason == reason })
}

// About returns the objects of the findings with these reasons.
func (f Findings) About(reasons ...Reason) sets.Set[cluster.Ref] {
	objects := sets.New[cluster.Ref]()
	for _, finding := range f {
		if slices.Contains(reasons, finding.Reason) {
			objects.Insert(finding.Objects...)
		}
	}
	return objects
}

// Nodes returns the nodes of all the findings.
func (f Findings) Nodes() sets.Set[string] {
	nodes := sets.New[string]()
	for _, finding := range f {
		nodes.Insert(finding.Nodes...)
	}
	return nodes
}

// Beyond keeps the findings that say something that the earlier ones did not.
func (f Findings) Beyond(earlier Findings) Findings {
	known := lists.Set(earlier, func(finding Finding) string { return finding.Message })
	return lists.Reject(f, func(finding Finding) bool { return known.Has(finding.Message) })
}

// Add merges more findings into a list that is merged.
func (f *Findings) Add(more ...Finding) {
	if len(more) > 0 {
		*f = append(*f, more...).Merged()
	}
}

// Merged sorts the findings, worst first, and makes one of those that differ only in their nodes,
// pods and objects.
func (f Findings) Merged() Findings {
	merged := Findings{}
	for _, same := range lists.GroupBy(f, func(f Finding) string {
		return fmt.Sprint(f.Reason, f.Message, f.Severity, f.Fixes, f.Accepted)
	}) {
		first, pods := same[0], sets.New[string]()
		for _, finding := range same {
			pods.Insert(finding.Pods...)
		}
		first.Nodes, first.Pods = sets.List(same.Nodes()), sets.List(pods)
		first.Objects = append([]cluster.Ref{}, cluster.SortedRefs(same.About(first.Reason))...)
		merged = append(merged, first)
	}
	slices.SortStableFunc(merged, Finding.Compare)
	return merged
}

// Summary counts the findings by reason, as in "2 LocalStorage, 1 Unmanaged".
func (f Findings) Summary() string {
	var counts []string
	for reason, same := range lists.GroupBy(f, func(finding Finding) Reason { return finding.Reason }) {
		counts = append(counts, fmt.Sprint(len(same), " ", reason))
	}
	return strings.Join(counts, ", ")
}
