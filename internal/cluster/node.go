package cluster

import (
	"bytes"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// Node is what a drain needs to know of a node. It is never modified once made.
type Node struct {
	Name            string
	UID             types.UID
	ResourceVersion string
	Created         time.Time
	Terminating     bool
	Labels          labels.Set
	Taints          []corev1.Taint
	Allocatable     Resources
	Cordoned        bool
	// Trouble says why the node is not Ready, and is empty if it is.
	Trouble string
	// ReadySince is zero unless the node is Ready. It is by the kubelet's clock, and a quick reboot may not move it.
	ReadySince time.Time
	// NetworkUnavailable is the node's condition of that name.
	NetworkUnavailable bool
	marks.NodeInfo
	MachineID, ProviderID, InternalIP string
	// Attached holds the unique names of the volumes in the node's status.
	Attached []string
	Mark     marks.Node
	// MarkErr is set if the node has a mark that cannot be read.
	MarkErr error
	// annotations lists those of marks.Annotations that the node has, whoever set them.
	annotations []marks.AddedKey
	// externalHold describes a cordon that no command of ours placed, as far as the server knows it.
	externalHold marks.Hold
}

// NewNode reduces a node.
func NewNode(node *corev1.Node) *Node {
	info := node.Status.NodeInfo
	kept := &Node{
		Name:            node.Name,
		UID:             node.UID,
		ResourceVersion: node.ResourceVersion,
		Created:         node.CreationTimestamp.Time,
		Terminating:     node.DeletionTimestamp != nil,
		Labels:          node.Labels,
		Taints:          node.Spec.Taints,
		Allocatable:     NewResources(node.Status.Allocatable),
		Cordoned:        node.Spec.Unschedulable,
		MachineID:       info.MachineID,
		ProviderID:      node.Spec.ProviderID,
		NodeInfo: marks.NodeInfo{
			KubeletVersion: info.KubeletVersion, KernelVersion: info.KernelVersion,
			OSImage: info.OSImage, BootID: info.BootID,
		},
	}
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP && kept.InternalIP == "" {
			kept.InternalIP = address.Address
		}
	}
	for _, volume := range node.Status.VolumesAttached {
		kept.Attached = append(kept.Attached, string(volume.Name))
	}
	kept.readConditions(node.Status.Conditions)
	kept.readMark(node)
	return kept
}

func (n *Node) readConditions(conditions []corev1.NodeCondition) {
	n.Trouble = "it has never reported a status"
	for _, condition := range conditions {
		switch {
		case condition.Type == corev1.NodeNetworkUnavailable:
			n.NetworkUnavailable = condition.Status == corev1.ConditionTrue
		case condition.Type != corev1.NodeReady:
		case condition.Status == corev1.ConditionTrue:
			n.Trouble, n.ReadySince = "", condition.LastTransitionTime.Time
		case condition.Message == "":
			n.Trouble = "Ready=" + string(condition.Status)
		default:
			n.Trouble = "Ready=" + string(condition.Status) + ": " + condition.Message
		}
	}
}

// ControlPlane reports whether the node has the label of that role, its old label, or that of etcd.
func (n *Node) ControlPlane() bool {
	const role = "node-role.kubernetes.io/"
	return n.Labels.Has(role+"control-plane") || n.Labels.Has(role+"master") || n.Labels.Has(role+"etcd")
}

// OfKarpenter reports whether Karpenter made the node.
func (n *Node) OfKarpenter() bool { return n.Labels.Has("karpenter.sh/nodepool") }

// Ready reports the node's Ready condition.
func (n *Node) Ready() bool { return n.Trouble == "" }

// AwaitsKubelet reports whether the node's pods cannot be seen to stop, nor their volumes to be unmounted. That
// takes a kubelet that is Ready, or the taint that says that the machine is off.
func (n *Node) AwaitsKubelet() bool { return !n.Ready() && !n.HasTaint(corev1.TaintNodeOutOfService) }

// Path is the node's name, as for any object outside namespaces.
func (n *Node) Path() string { return n.Name }

// NamesOf lists the names of the nodes, in their order.
func NamesOf(nodes []*Node) []string { return lists.Map(nodes, (*Node).Path) }

// Ref names the node.
func (n *Node) Ref() Ref { return NodeRef(n.Name) }

// NodeRef names a node.
func NodeRef(name string) Ref { return Ref{Kind: KindNode, Name: name} }

// readMark reads our mark, and corrects what kubectl or the first release may have made untrue.
func (n *Node) readMark(node *corev1.Node) {
	n.Mark, n.MarkErr = marks.ReadNode(node.Annotations)
	n.annotations = lists.Filter(marks.Annotations(), func(key marks.AddedKey) bool {
		return metav1.HasAnnotation(node.ObjectMeta, string(key))
	})
	// The first release drops the list when it rewrites a mark, but nobody else uses these keys.
	for _, key := range marks.Taints() {
		if n.Has(key) && !slices.Contains(n.Mark.Added, key) && !marks.IsLaterVersion(n.MarkErr) {
			n.Mark.Added = append(n.Mark.Added, key)
		}
	}
	external := lists.Find(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return n.Cordoned && entry.Manager != marks.Manager && entry.FieldsV1 != nil &&
			bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`))
	})
	if external.FieldsV1 == nil {
		return
	}
	n.externalHold = marks.Hold{By: external.Manager, Since: ptr.Deref(external.Time, metav1.Time{}).UTC()}
	// kubectl uncordon leaves the mark in place, and it must not make a later cordon pass for ours.
	if n.Mark.Drain != nil && n.Mark.Drain.OwnCordon {
		n.Mark.Drain = nil
	}
}

// Has reports whether the node has the taint, label or annotation, whoever put it there.
func (n *Node) Has(key marks.AddedKey) bool {
	switch key.Kind() {
	case marks.Taint:
		return n.HasTaint(string(key))
	case marks.Label:
		return n.Labels.Has(string(key))
	default:
		return slices.Contains(n.annotations, key)
	}
}

// HasTaint reports whether the node has a taint with one of the keys.
func (n *Node) HasTaint(keys ...string) bool {
	return slices.ContainsFunc(n.Taints, func(taint corev1.Taint) bool { return slices.Contains(keys, taint.Key) })
}

// Added lists the taints, labels and annotations that we put on the node, and that are still there.
func (n *Node) Added() []marks.AddedKey { return lists.Filter(n.Mark.Added, n.Has) }

// Holds lists who keeps the node cordoned. A cordon that no command of ours placed comes first,
// under the name of the program that placed it, such as kubectl.
func (n *Node) Holds() []marks.Hold {
	switch mark := n.Mark.Drain; {
	case !n.Cordoned:
		return nil
	case mark != nil && mark.OwnCordon:
		return mark.Holds()
	default:
		return append([]marks.Hold{n.externalHold}, mark.Holds()...)
	}
}

// HeldApartFromRolls reports whether the node stays cordoned when a roll is done with it.
func (n *Node) HeldApartFromRolls() bool {
	return slices.ContainsFunc(n.Holds(), func(hold marks.Hold) bool { return !hold.ForRoll })
}

// NodeLease is what a watch has seen of the Lease that a node's kubelet renews. It is zero if the node has
// none. The kubelet's clock is only ever compared with itself.
type NodeLease struct {
	RenewTime time.Time
	Duration  time.Duration
	// Seen is when, by our clock, RenewTime was first read. Renewed is false if that was in the first list.
	Seen    time.Time
	Renewed bool
	// AfterSilence is set if the kubelet was silent before its last renewal.
	AfterSilence bool
}

// silence is two of the kubelet's intervals, each of which is a quarter of the Lease's duration.
func (l NodeLease) silence() time.Duration { return l.Duration / 2 }

// Silent reports whether the kubelet has missed its renewals.
func (l NodeLease) Silent(now time.Time) bool { return now.Sub(l.Seen) > l.silence() }

// Update returns the Lease after a later reading of it.
func (l NodeLease) Update(read NodeLease) NodeLease {
	if read.RenewTime.Equal(l.RenewTime) {
		return l
	}
	read.Renewed = true
	read.AfterSilence = read.RenewTime.Sub(l.RenewTime) > read.silence()
	return read
}
