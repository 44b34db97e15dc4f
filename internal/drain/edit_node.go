package drain

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// editAttempts bounds how often an edit starts over on a node that others keep changing.
const editAttempts = 10

// EditNode changes a node in one write or none, which is conditional on the copy that edit and
// the roll's fence saw. After a conflict or a lost reply, both are called again on a fresh copy.
// The result is nil if the node is gone or has been replaced.
func (o *Operation) EditNode(ctx context.Context, node *cluster.Node, edit func(*NodeState)) (*cluster.Node, error) {
	for attempt := 1; ; attempt++ {
		edited, err := o.editOnce(ctx, o.Reader.Latest(node), edit)
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		if !apierrors.IsConflict(err) || attempt == editAttempts {
			return edited, err
		}
		current, err := o.Reader.Node(ctx, node.Name)
		if current == nil || current.UID != node.UID {
			return nil, err
		}
		node = current
	}
}

// editByName is EditNode for a fresh copy.
func (o *Operation) editByName(ctx context.Context, name string, edit func(*NodeState)) (*cluster.Node, error) {
	node, err := o.Reader.Node(ctx, name)
	if node == nil {
		return nil, err
	}
	return o.EditNode(ctx, node, edit)
}

func (o *Operation) editOnce(ctx context.Context, node *cluster.Node, edit func(*NodeState)) (*cluster.Node, error) {
	if o.Fence != nil {
		// A roll cannot do without its record.
		if marks.IsLaterVersion(node.MarkErr) {
			return nil, node.MarkErr
		}
		if err := o.Fence(ctx, node); err != nil {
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
	if !o.DryRun.Active() {
		o.Reader.Latest(edited)
	}
	return edited, err
}

// patchWithoutRefusedKeys does without the taints or annotations that an admission policy
// refuses: they make a command safer or faster, but it can do its work without them.
func (o *Operation) patchWithoutRefusedKeys(ctx context.Context, state NodeState) (*cluster.Node, error) {
	o.lock.Lock()
	state.Remove(lists.Filter(state.newKeys(), o.refusedKeys.Has)...)
	o.lock.Unlock()
	edited, refusal := o.patchNode(ctx, state)
	if !isDenial(refusal) {
		return edited, refusal
	}
	taints := marks.Taints()
	annotations := marks.Annotations()
	for _, suspects := range [][]marks.AddedKey{taints, annotations, slices.Concat(taints, annotations)} {
		keys := lists.Filter(state.newKeys(), sets.New(suspects...).Has)
		if len(keys) > 0 {
			lesser := state
			lesser.Remove(keys...)
			if edited, err := o.patchInstead(ctx, lesser, refusal, keys...); !isDenial(err) {
				return edited, err
			}
		}
	}
	// A drain can do without its mark too, as kubectl does, but not without a label that was asked for.
	if o.Fence != nil || state.Cordoned == state.Node.Cordoned ||
		slices.Contains(state.newKeys(), marks.ExcludeFromLoadBalancers) {
		return nil, refusal
	}
	state.Mark = StateOf(state.Node).Mark
	return o.patchInstead(ctx, state, refusal, marks.NodeKey)
}

// patchInstead writes a state that lacks some keys. If that works, they were the cause of the refusal.
func (o *Operation) patchInstead(
	ctx context.Context, state NodeState, refusal error, keys ...marks.AddedKey,
) (*cluster.Node, error) {
	edited, err := o.patchNode(ctx, state)
	o.lock.Lock()
	defer o.lock.Unlock()
	if err == nil && !o.refusedKeys.HasAll(keys...) {
		o.refusedKeys.Insert(keys...)
		o.Warn("", "going on without %v on nodes: %v", keys, refusal)
	}
	return edited, err
}

func isDenial(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

// EditNodes is EditNode for many nodes at once. It returns each one's error.
func (o *Operation) EditNodes(ctx context.Context, nodes []*cluster.Node, edit func(*NodeState)) []error {
	return inParallel(nodes, func(node *cluster.Node) error {
		_, err := o.EditNode(ctx, node, edit)
		return err
	})
}
