package cluster

import (
	"bytes"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// readMark reads our mark, and corrects what kubectl or the first release may have made untrue.
func (n *Node) readMark(node *corev1.Node) {
	n.Mark, n.MarkErr = marks.ReadNode(node.Annotations)
	for _, key := range marks.Annotations() {
		if _, present := node.Annotations[string(key)]; present {
			n.annotations = append(n.annotations, key)
		}
	}
	// The first release drops the list when it rewrites a mark, but nobody else uses these keys.
	for _, key := range marks.Taints() {
		if n.Has(key) && !slices.Contains(n.Mark.Added, key) && !marks.IsLaterVersion(n.MarkErr) {
			n.Mark.Added = append(n.Mark.Added, key)
		}
	}
	i := slices.IndexFunc(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return n.Cordoned && entry.Manager != marks.Manager && entry.FieldsV1 != nil &&
			bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`))
	})
	if i < 0 {
		return
	}
	n.externalHold = marks.Hold{
		By: node.ManagedFields[i].Manager, Since: ptr.Deref(node.ManagedFields[i].Time, metav1.Time{}).UTC(),
	}
	// kubectl uncordon leaves the mark in place, and it must not make a later cordon pass for ours.
	if n.Mark.Drain != nil && n.Mark.Drain.OwnCordon {
		n.Mark.Drain = nil
	}
}

// Has reports whether the node has the taint, label or annotation, whoever put it there.
func (n *Node) Has(key marks.Key) bool {
	return n.Labels.Has(string(key)) && slices.Contains(marks.Labels(), key) || slices.Contains(n.annotations, key) ||
		slices.ContainsFunc(n.Taints, func(taint corev1.Taint) bool {
			return taint.Key == string(key) && slices.Contains(marks.Taints(), key)
		})
}

// Added lists the taints, labels and annotations that we put on the node, and that are still there.
func (n *Node) Added() []marks.Key {
	return slices.DeleteFunc(slices.Clone(n.Mark.Added), func(key marks.Key) bool { return !n.Has(key) })
}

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
