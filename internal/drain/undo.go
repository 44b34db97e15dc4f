package drain

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// UndoCordon releases the hold that this operation placed on a node, and no other. It returns
// the node as that leaves it, or nil if it is gone or was not touched.
func (o *Operation) UndoCordon(ctx context.Context, name string) (*cluster.Node, error) {
	return o.undo(ctx, name, cordonRecord.release)
}

// rollBack is UndoCordon for nodes whose pods are untouched. Each gets its earlier mark back, as
// there is nothing to resume.
func (o *Operation) rollBack(names []string) error {
	ctx, cancel := o.UndoContext()
	defer cancel()
	return errors.Join(inParallel(names, func(_ int, name string) error {
		_, err := o.undo(ctx, name, cordonRecord.restore)
		return err
	})...)
}

func (o *Operation) undo(ctx context.Context, name string, edit func(cordonRecord, *NodeState)) (*cluster.Node, error) {
	cordon, _ := o.cordonOf(name)
	if cordon.before.Node == nil || o.settings.DryRun.Active() {
		return nil, nil
	}
	uncordoned := false
	node, err := o.editByName(ctx, name, func(state *NodeState) {
		edit(cordon, state)
		uncordoned = uncordoned || state.Node.Cordoned && !state.Cordoned
	})
	switch {
	case err != nil && cordon.before.Cordoned:
		return nil, fmt.Errorf("node %s may keep this command's mark: %w", name, err)
	case err != nil:
		return nil, fmt.Errorf("node %s may still be cordoned (%w); run: kubectl ops uncordon %s", name, err, name)
	case uncordoned && node != nil && !node.Cordoned:
		o.drainer.Listen(report.Event{Kind: report.NodeUncordoned, Node: name})
	}
	return node, nil
}

func (c cordonRecord) release(state *NodeState) {
	if c.unmarked && sameDrainMark(*state, c.before) {
		state.Cordoned = state.Cordoned && c.before.Cordoned
	} else if c.hold != nil {
		state.Release(c.hold.Equal)
	}
	if removeDrainKeys(state); !state.Cordoned {
		state.Mark.Drain, state.Mark.Roll = nil, c.before.Mark.Roll
	}
}

func (c cordonRecord) restore(state *NodeState) {
	if state.Cordoned && sameDrainMark(*state, c.state) {
		state.Cordoned, state.Mark = c.before.Cordoned, c.before.Mark
	} else {
		c.release(state)
	}
}

// lastsForDrain reports whether a key is on a node only while it is being drained.
func lastsForDrain(key marks.Key) bool {
	return key == marks.DrainingTaint || slices.Contains(marks.Annotations(), key)
}

// removeDrainKeys leaves those keys to a roll that has the node.
func removeDrainKeys(state *NodeState) {
	if holder := state.Mark.Holder; holder == nil || holder.Waiting {
		state.Remove(append(marks.Annotations(), marks.DrainingTaint)...)
	}
}
