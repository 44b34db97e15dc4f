package cluster

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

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
	// ReadySince is zero unless the node is Ready.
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
	annotations []marks.Key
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

// Path is the node's name, as for any object outside namespaces.
func (n *Node) Path() string { return n.Name }

// Ref names the node.
func (n *Node) Ref() Ref { return KindNode.Named("", n.Name) }
