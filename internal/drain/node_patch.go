package drain

import (
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

type nodePatch struct {
	Metadata metadataPatch `json:"metadata"`
	Spec     struct {
		Unschedulable bool `json:"unschedulable"`
		// Taints replaces the whole list, unless it is nil.
		Taints []corev1.Taint `json:"taints,omitzero"`
	} `json:"spec"`
}

// patchFor returns the merge patch that puts a node into the state, or nil if it is in it.
// A mark of a later version is never part of it.
func patchFor(state NodeState) *nodePatch {
	node := state.Node
	patch := &nodePatch{Metadata: metadataPatch{ResourceVersion: node.ResourceVersion}}
	patch.Spec.Unschedulable = state.Cordoned
	// A damaged mark is cleared with the cordon.
	sameMark := state.Mark.Equal(StateOf(node).Mark) && (node.MarkErr == nil || state.Cordoned)
	if sameMark || marks.IsLaterVersion(node.MarkErr) {
		if state.Cordoned == node.Cordoned {
			return nil
		}
		return patch
	}
	patch.Metadata.Labels = map[string]*string{}
	patch.Metadata.Annotations = map[string]*string{marks.NodeKey: state.Mark.Annotation()}
	for _, key := range state.newKeys() {
		patch.set(node, key, new("true"))
	}
	for _, key := range state.droppedKeys() {
		patch.set(node, key, nil)
	}
	return patch
}

// set adds a taint, label or annotation or, for a nil value, removes it.
func (p *nodePatch) set(node *cluster.Node, key marks.Key, value *string) {
	switch {
	case slices.Contains(marks.Labels(), key):
		p.Metadata.Labels[string(key)] = value
	case slices.Contains(marks.Annotations(), key):
		p.Metadata.Annotations[string(key)] = value
	default:
		if p.Spec.Taints == nil {
			p.Spec.Taints = append([]corev1.Taint{}, node.Taints...)
		}
		p.Spec.Taints = slices.DeleteFunc(p.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == string(key) })
		if value != nil {
			p.Spec.Taints = append(p.Spec.Taints, corev1.Taint{Key: string(key), Effect: corev1.TaintEffectPreferNoSchedule})
		}
	}
}

// patchNode puts a node into the state, in one write or none, unless it has changed since it was read.
func (d *Drainer) patchNode(ctx context.Context, state NodeState, dryRun kube.DryRun) (*cluster.Node, error) {
	patch := patchFor(state)
	if patch == nil || dryRun == kube.DryRunClient {
		return state.Node, nil
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	patched, err := kube.Fetch(ctx, d.Client, func() (*corev1.Node, error) {
		return d.Client.Core.Nodes().Patch(ctx, state.Node.Name, types.MergePatchType, body, metav1.PatchOptions{DryRun: dryRun.Options(), FieldManager: marks.Manager})
	})
	if err != nil {
		return nil, err
	}
	return cluster.NewNode(patched), nil
}
