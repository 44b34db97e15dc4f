package drain

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// editAttempts bounds how often an edit starts over on a node that others keep changing.
const editAttempts = 10

// EditNode changes a node in one write or none, which is conditional on the copy that edit and
// the roll's fence saw. After a conflict or a lost reply, both are called again on a fresh copy.
// The result is nil if the node is gone or has been replaced.
func (o *Operation) EditNode(ctx context.Context, node *cluster.Node, edit func(*NodeState)) (*cluster.Node, error) {
	for attempt := 1; ; attempt++ {
		edited, err := o.editOnce(ctx, o.drainer.Reader.Latest(node), edit)
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		if !apierrors.IsConflict(err) || attempt == editAttempts {
			return edited, err
		}
		current, err := o.drainer.Reader.Node(ctx, node.Name)
		if current == nil || current.UID != node.UID {
			return nil, err
		}
		node = current
	}
}

// editByName is EditNode for a fresh copy.
func (o *Operation) editByName(ctx context.Context, name string, edit func(*NodeState)) (*cluster.Node, error) {
	node, err := o.drainer.Reader.Node(ctx, name)
	if node == nil {
		return nil, err
	}
	return o.EditNode(ctx, node, edit)
}

func (o *Operation) editOnce(ctx context.Context, node *cluster.Node, edit func(*NodeState)) (*cluster.Node, error) {
	if o.fence != nil {
		// A roll cannot do without its record.
		if marks.IsLaterVersion(node.MarkErr) {
			return nil, node.MarkErr
		}
		if err := o.fence(ctx, node); err != nil {
			return nil, err
		}
	}
	state := StateOf(node)
	edit(&state)
	if !state.Cordoned {
		// The label goes with the cordon, whoever has lifted that.
		state.Remove(marks.ExcludeFromLoadBalancers)
	}
	edited, err := o.patchWithoutRefusedKeys(ctx, state)
	if !o.settings.DryRun.Active() {
		o.drainer.Reader.Latest(edited)
	}
	return edited, err
}

// patchWithoutRefusedKeys does without the taints or annotations that an admission policy
// refuses: they make a command safer or faster, but it can do its work without them.
func (o *Operation) patchWithoutRefusedKeys(ctx context.Context, state NodeState) (*cluster.Node, error) {
	o.lock.Lock()
	state.Remove(slices.DeleteFunc(state.newKeys(), func(key marks.Key) bool { return !o.refusedKeys.Has(key) })...)
	o.lock.Unlock()
	edited, refusal := o.drainer.patchNode(ctx, state, o.settings.DryRun)
	if !isDenial(refusal) {
		return edited, refusal
	}
	taints, annotations := marks.Taints(), marks.Annotations()
	for _, suspects := range [][]marks.Key{taints, annotations, slices.Concat(taints, annotations)} {
		keys := slices.DeleteFunc(state.newKeys(), func(key marks.Key) bool { return !slices.Contains(suspects, key) })
		if len(keys) == 0 {
			continue
		}
		without := state
		without.Remove(keys...)
		if edited, err := o.drainer.patchNode(ctx, without, o.settings.DryRun); err == nil {
			o.recordRefusal(keys, refusal)
			return edited, nil
		} else if !isDenial(err) {
			return nil, err
		}
	}
	// A drain can do without its mark too, as kubectl does, but not without a label that was asked for.
	if o.fence != nil || state.Cordoned == state.Node.Cordoned ||
		slices.Contains(state.newKeys(), marks.ExcludeFromLoadBalancers) {
		return nil, refusal
	}
	bare := StateOf(state.Node)
	bare.Cordoned = state.Cordoned
	edited, err := o.drainer.patchNode(ctx, bare, o.settings.DryRun)
	if err == nil {
		o.recordRefusal([]marks.Key{marks.NodeKey}, refusal)
	}
	return edited, err
}

func isDenial(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

func (o *Operation) recordRefusal(keys []marks.Key, refusal error) {
	o.lock.Lock()
	defer o.lock.Unlock()
	if !o.refusedKeys.HasAll(keys...) {
		o.refusedKeys.Insert(keys...)
		o.drainer.Warn("", "going on without %v on nodes: %v", keys, refusal)
	}
}

// EditNodes is EditNode for many nodes at once. It returns each one's error.
func (o *Operation) EditNodes(ctx context.Context, nodes []*cluster.Node, edit func(*NodeState)) []error {
	return inParallel(nodes, func(_ int, node *cluster.Node) error {
		_, err := o.EditNode(ctx, node, edit)
		return err
	})
}
