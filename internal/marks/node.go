package marks

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// NodeKey is the annotation that holds a Node mark.
const NodeKey = "kubectl-ops/drain"

// Manager is the field manager under which we write to nodes.
const Manager = "kubectl-ops"

// Node is our mark on a node.
type Node struct {
	header
	Drain  *Drain  `json:"drain,omitempty"`
	Roll   *Roll   `json:"roll,omitempty"`
	Holder *Holder `json:"holder,omitempty"`
	// Added lists what we have put on the node, and so may remove.
	Added []AddedKey `json:"added,omitempty"`
}

// Drain describes the cordon of a node, and what its drain has yet to see.
type Drain struct {
	// OwnCordon is false if the node was cordoned before any command of ours.
	OwnCordon bool `json:"ownCordon"`
	// ForRoll, Since, Reason and By are how earlier releases stored a single hold.
	ForRoll bool      `json:"forRoll,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Reason  string    `json:"reason,omitempty"`
	By      string    `json:"by,omitempty"`
	// StoredHolds is read through Holds, and written through WithHolds.
	StoredHolds []Hold `json:"holds,omitempty"`
	// Ready and Claims are what is still to be awaited once the pods themselves are gone.
	Ready  []ReadyCount `json:"ready,omitempty"`
	Claims []Claim      `json:"claims,omitempty"`
}

// OrNil returns nil for a mark that has nothing to say.
func (d Drain) OrNil() *Drain {
	if len(d.Holds())+len(d.Ready)+len(d.Claims) == 0 {
		return nil
	}
	return &d
}

// ReadyCount is how many ready pods a workload had before the drain.
type ReadyCount struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Pods      int    `json:"pods"`
}

// Claim names a PersistentVolumeClaim of an evicted pod.
type Claim struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// ReadNode returns the mark among a node's annotations, which is empty if there is none.
func ReadNode(annotations map[string]string) (Node, error) {
	mark, err := decode[Node](annotations, NodeKey)
	return ptr.Deref(mark, Node{}), err
}

func (n Node) problem() string {
	drain := ptr.Deref(n.Drain, Drain{})
	roll := ptr.Deref(n.Roll, Roll{})
	switch {
	case slices.ContainsFunc(drain.Ready, func(count ReadyCount) bool { return count.Pods < 0 }):
		return "it counts fewer than no pods"
	case slices.ContainsFunc(drain.Ready, func(c ReadyCount) bool { return !isObjectName(c.Namespace, c.Name) }):
		return "it has an invalid name for a workload"
	case slices.ContainsFunc(drain.Claims, func(c Claim) bool { return !isObjectName(c.Namespace, c.Name) }):
		return "it has an invalid name for a claim"
	case slices.ContainsFunc(roll.Daemons, Daemon.invalid):
		return "it has an invalid name for a daemon"
	case n.Holder != nil && !isObjectName(n.Holder.LeaseName().Namespace, n.Holder.LeaseName().Name):
		return "it has an invalid name for a Lease"
	default:
		return ""
	}
}

// Annotation is the mark's value in a merge patch: nil, which removes it, if it is empty.
func (n Node) Annotation() *string {
	if n.Drain == nil && n.Roll == nil && n.Holder == nil && len(n.Added) == 0 {
		return nil
	}
	n.Version = version
	text := encode(n)
	for len(text) > maxMarkSize && n.shorten() {
		text = encode(n)
	}
	return &text
}

// shorten halves the list that a later run would miss least, and reports whether there was one.
func (n *Node) shorten() bool {
	drain := ptr.Deref(n.Drain, Drain{})
	roll := ptr.Deref(n.Roll, Roll{})
	switch {
	case halve(&drain.Claims) || halve(&drain.Ready):
		n.Drain = &drain
	case halve(&roll.Daemons):
		n.Roll = &roll
	default:
		return false
	}
	return true
}

// Equal reports whether two marks would be stored alike.
func (n Node) Equal(other Node) bool { return ptr.Equal(n.Annotation(), other.Annotation()) }

// SameDrain is Equal for the Drain alone.
func (n Node) SameDrain(other Node) bool { return Node{Drain: n.Drain}.Equal(Node{Drain: other.Drain}) }

// Hold is one party's reason to keep a node cordoned. The node opens when none is left.
type Hold struct {
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since"`
	// ForRoll is set on a roll's hold, which passes to the roll that next takes the node.
	ForRoll bool `json:"forRoll,omitempty"`
	// UncordonOnFailure is set if its command may yet release it, so that no other relies on it.
	UncordonOnFailure bool `json:"uncordonOnFailure,omitempty"`
}

// Equal reports whether two holds would be stored alike.
func (h Hold) Equal(other Hold) bool {
	since := h.Since
	h.Since = other.Since
	return h == other && since.Equal(other.Since)
}

// Covers reports whether the hold makes another needless, as when a command is repeated.
func (h Hold) Covers(other Hold) bool {
	return h.By == other.By && (h.Reason == other.Reason || other.Reason == "") && !h.ForRoll && !h.UncordonOnFailure
}

// Holds lists the holds that our commands have placed, oldest first. The mark may be nil.
func (d *Drain) Holds() []Hold {
	switch {
	case d == nil:
		return nil
	case len(d.StoredHolds) > 0:
		return slices.Clone(d.StoredHolds)
	case d.OwnCordon || d.By != "" || d.Reason != "":
		return []Hold{{By: d.By, Reason: d.Reason, Since: d.Since, ForRoll: d.ForRoll}}
	default:
		return nil
	}
}

// WithHolds returns the mark with these holds. Past the limit, it keeps the oldest ones and the newest.
func (d Drain) WithHolds(holds []Hold) Drain {
	if len(holds) > maxHolds {
		holds = slices.Concat(holds[:maxHolds-1], holds[len(holds)-1:])
	}
	return Drain{OwnCordon: d.OwnCordon && len(holds) > 0, StoredHolds: holds, Ready: d.Ready, Claims: d.Claims}
}

// String says who holds a cordon, since when and why.
func (h Hold) String() string {
	text := cmp.Or(h.By, "someone")
	if h.ForRoll {
		text = "a roll of " + text
	}
	if !h.Since.IsZero() {
		text += " since " + h.Since.UTC().Format(time.RFC3339)
	}
	if h.Reason != "" {
		text += " (" + h.Reason + ")"
	}
	return text
}

// AddedKey names a taint, label or annotation that we may put on a node.
type AddedKey string

// The taints, whose effect is PreferNoSchedule.
const (
	// WaitingTaint steers pods away from a node that a roll has yet to drain.
	WaitingTaint AddedKey = "kubectl-ops/waiting"
	// DrainingTaint steers away the pods that tolerate a cordon.
	DrainingTaint AddedKey = "kubectl-ops/draining"
)

// The label and the annotations, whose value is "true".
const (
	ExcludeFromLoadBalancers AddedKey = corev1.LabelNodeExcludeBalancers
	ScaleDownDisabled        AddedKey = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	DoNotDisrupt             AddedKey = "karpenter.sh/do-not-disrupt"
)

// Taints lists the keys of our taints.
func Taints() []AddedKey { return []AddedKey{WaitingTaint, DrainingTaint} }

// Annotations lists the keys of the annotations that keep autoscalers from removing a node.
func Annotations() []AddedKey { return []AddedKey{ScaleDownDisabled, DoNotDisrupt} }

// Kind says what an AddedKey is the key of.
type Kind string

// The kinds of keys.
const (
	Taint      Kind = "Taint"
	Label      Kind = "Label"
	Annotation Kind = "Annotation"
)

// Kind is Taint, Label or Annotation. A key that we do not know is an annotation.
func (k AddedKey) Kind() Kind {
	switch k {
	case WaitingTaint, DrainingTaint:
		return Taint
	case ExcludeFromLoadBalancers:
		return Label
	default:
		return Annotation
	}
}

// OnNodeLabel marks the pods that run a roll's programs under --on-node, and the Jobs that own them.
const OnNodeLabel = "kubectl-ops/on-node"
