package drain

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// NodeState is all that we ever write to a node. The taints, labels and annotations follow from
// Mark.Added, so none is ever written without its record.
type NodeState struct {
	Cordoned bool
	Mark     marks.Node
	// Node is the one that the state was read from, and that the write is conditional on.
	Node *cluster.Node
}

// StateOf returns the state that a node is in.
func StateOf(node *cluster.Node) NodeState {
	state := NodeState{Cordoned: node.Cordoned, Mark: node.Mark, Node: node}
	state.Mark.Added = node.Added()
	return state
}

// Add puts on the node those of the taints, labels and annotations that it lacks.
func (s *NodeState) Add(keys ...marks.AddedKey) {
	for _, key := range keys {
		theirs := s.Node.Has(key) && !slices.Contains(s.Node.Mark.Added, key)
		if !theirs && !slices.Contains(s.Mark.Added, key) {
			s.Mark.Added = append(slices.Clip(s.Mark.Added), key)
		}
	}
}

// Remove takes off the node those of them that we put there.
func (s *NodeState) Remove(keys ...marks.AddedKey) {
	s.Mark.Added = lists.Reject(s.Mark.Added, sets.New(keys...).Has)
}

// Hold cordons the node for a holder. It adds no hold if an earlier one does that job: one that
// covers it or, for a roll, that of an earlier roll, which it takes over.
func (s *NodeState) Hold(hold marks.Hold) {
	mark := ptr.Deref(s.Mark.Drain, marks.Drain{})
	holds := mark.Holds()
	if !s.Cordoned {
		s.Cordoned, mark.OwnCordon, holds = true, true, nil
	}
	i := slices.IndexFunc(holds, func(earlier marks.Hold) bool {
		return earlier.Equal(hold) || earlier.ForRoll && hold.ForRoll || !hold.ForRoll && earlier.Covers(hold)
	})
	switch {
	case i < 0:
		holds = append(holds, hold)
	case hold.ForRoll:
		holds[i].By, holds[i].Reason = hold.By, cmp.Or(hold.Reason, holds[i].Reason)
	}
	s.Mark.Drain = mark.WithHolds(holds).OrNil()
}

// Release removes the holds that match, and uncordons the node if that leaves none.
func (s *NodeState) Release(matches func(marks.Hold) bool) {
	if mark := s.Mark.Drain; mark != nil {
		holds := slices.DeleteFunc(mark.Holds(), matches)
		s.Cordoned = s.Cordoned && (len(holds) > 0 || !mark.OwnCordon)
		s.Mark.Drain = mark.WithHolds(holds).OrNil()
	}
}

// SetWaits records what is still to be awaited, in place of what was.
func (s *NodeState) SetWaits(waits cluster.PostDrainWaits) {
	mark := ptr.Deref(s.Mark.Drain, marks.Drain{})
	waits.Record(&mark)
	s.Mark.Drain = mark.OrNil()
}

// newKeys lists what a write of the state would add to the node.
func (s *NodeState) newKeys() []marks.AddedKey {
	return lists.Reject(s.Mark.Added, s.Node.Has)
}

type nodePatch struct {
	Metadata metadataPatch `json:"metadata"`
	Spec     struct {
		Unschedulable bool `json:"unschedulable"`
		// Taints replaces the whole list, unless it is nil.
		Taints []corev1.Taint `json:"taints,omitzero"`
	} `json:"spec"`
}

// patchNode puts a node into the state, in one write or none, unless it has changed since it was
// read. A mark of a later version is never written to.
func (o *Operation) patchNode(ctx context.Context, state NodeState) (*cluster.Node, error) {
	node := state.Node
	// A damaged mark is cleared with the cordon.
	sameMark := state.Mark.Equal(StateOf(node).Mark) && (node.MarkErr == nil || state.Cordoned) ||
		marks.IsLaterVersion(node.MarkErr)
	if sameMark && state.Cordoned == node.Cordoned || o.DryRun == kube.DryRunClient {
		return node, nil
	}
	var patch nodePatch
	patch.Metadata.ResourceVersion, patch.Spec.Unschedulable = node.ResourceVersion, state.Cordoned
	if !sameMark {
		patch.Metadata.Labels = map[string]*string{}
		patch.Metadata.Annotations = map[string]*string{marks.NodeKey: state.Mark.Annotation()}
		for _, key := range state.newKeys() {
			patch.set(node, key, new("true"))
		}
		for _, key := range lists.Reject(node.Added(), sets.New(state.Mark.Added...).Has) {
			patch.set(node, key, nil)
		}
	}
	body, _ := json.Marshal(patch) // it has only strings and times
	patched, err := kube.Fetch(ctx, o.Client, func() (*corev1.Node, error) {
		options := metav1.PatchOptions{DryRun: o.DryRun.Options(), FieldManager: marks.Manager}
		return o.Client.Core.Nodes().Patch(ctx, node.Name, types.MergePatchType, body, options)
	})
	if err != nil {
		return nil, err
	}
	return cluster.NewNode(patched), nil
}

// set adds a taint, label or annotation or, for a nil value, removes it.
func (p *nodePatch) set(node *cluster.Node, key marks.AddedKey, value *string) {
	switch key.Kind() {
	case marks.Label:
		p.Metadata.Labels[string(key)] = value
	case marks.Annotation:
		p.Metadata.Annotations[string(key)] = value
	case marks.Taint:
		if p.Spec.Taints == nil {
			p.Spec.Taints = node.Taints
		}
		taint := corev1.Taint{Key: string(key), Effect: corev1.TaintEffectPreferNoSchedule}
		p.Spec.Taints = lists.Reject(p.Spec.Taints, func(old corev1.Taint) bool { return old.Key == taint.Key })
		if value != nil {
			p.Spec.Taints = append(p.Spec.Taints, taint)
		}
	}
}
