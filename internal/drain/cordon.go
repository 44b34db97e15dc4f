package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// BindWindow is how long after a cordon a pod that was already being scheduled may still land.
const BindWindow = 250 * time.Millisecond

// cordonRecord is a cordon that the operation has written, or may have.
type cordonRecord struct {
	before, state NodeState
	// hold is nil if an earlier one does its job.
	hold    *marks.Hold
	written time.Time
	// unmarked is set if the node took the cordon, but not the mark that records the hold.
	unmarked bool
	waits    cluster.PostDrainWaits
}

// notEmptyBefore is when a read first proves that no pod is about to land.
func (c cordonRecord) notEmptyBefore() time.Time {
	if c.before.Cordoned {
		return time.Time{}
	}
	return c.written.Add(BindWindow)
}

// Cordon cordons the nodes of a plan, and plans again, since pods may have landed in between.
// The new plan lacks the nodes that are gone. After an error, which is a RefusedError if the new
// plan has findings that fail, the cordons have been rolled back.
//
// The edit goes into the same write.
func (o *Operation) Cordon(ctx context.Context, first PlanResult, edit func(*NodeState)) (PlanResult, error) {
	second, err := o.cordonAndReplan(ctx, first, edit)
	if err == nil {
		return second, nil
	}
	if undoErr := o.rollBack(namesOf(first.Nodes)); undoErr != nil {
		// Neither is wrapped, since a refusal or a 403 would say that nothing has changed.
		return second, fmt.Errorf("%v; %v", err, undoErr)
	}
	return second, err
}

func (o *Operation) cordonAndReplan(ctx context.Context, first PlanResult, edit func(*NodeState)) (PlanResult, error) {
	waits, taint := o.postDrainWaits(first), o.NoteTolerations(first)
	nodes := make([]*cluster.Node, len(first.Nodes))
	errs := inParallel(first.Nodes, func(i int, node *cluster.Node) (err error) {
		nodes[i], err = o.cordonNode(ctx, node, drainEvent, func(state *NodeState) {
			state.SetWaits(waits[node.Name])
			if o.settings.LeaveLoadBalancers > 0 {
				state.Add(marks.ExcludeFromLoadBalancers)
			}
			if taint {
				state.Add(marks.DrainingTaint)
			}
			if o.fence == nil && first.keepsPodsOn(node.Name) {
				state.Add(marks.Annotations()...)
			}
			edit(state)
		})
		// kubectl drain needs no right to patch a node that is cordoned already.
		onlyCordons := o.fence == nil && o.settings.Reason == "" && o.settings.LeaveLoadBalancers == 0
		if isDenial(err) && node.Cordoned && onlyCordons {
			o.Forget(node.Name)
			nodes[i], err = node, nil
		}
		return err
	})
	if err := cmp.Or(errs...); err != nil {
		return first, err
	}
	for i, node := range first.Nodes {
		o.AnnounceCordon(node, nodes[i])
	}
	if o.settings.DryRun.Active() {
		return first, nil
	}

	nodes = slices.DeleteFunc(nodes, func(node *cluster.Node) bool { return node == nil })
	second, err := o.drainer.replan(ctx, first, nodes)
	if err != nil {
		return first, err
	}
	for name, waits := range o.postDrainWaits(second) {
		o.updateCordon(name, func(cordon *cordonRecord) { cordon.waits = waits })
	}
	return second, second.Refusal()
}

// cordonNode returns nil if the node is gone.
func (o *Operation) cordonNode(
	ctx context.Context, node *cluster.Node, event eventReason, edit func(*NodeState),
) (*cluster.Node, error) {
	hold := o.NewHold()
	cordoned, err := o.EditNode(ctx, node, func(state *NodeState) {
		before := *state
		added := state.Hold(hold)
		edit(state)
		o.updateCordon(node.Name, func(cordon *cordonRecord) {
			// After a lost reply, the cordon that the node shows is our own.
			if cordon.before.Node == nil || !before.Cordoned || !sameDrainMark(before, cordon.state) {
				cordon.before = before
			}
			cordon.state, cordon.hold = *state, nil
			if added {
				cordon.hold = &hold
			}
		})
	})
	if err != nil {
		return nil, fmt.Errorf("cannot cordon node %s: %w", node.Name, err)
	}
	o.updateCordon(node.Name, func(cordon *cordonRecord) {
		cordon.written, cordon.unmarked = time.Now(), cordoned != nil && !sameDrainMark(StateOf(cordoned), cordon.state)
	})
	if cordoned != nil && hold.Reason != "" && !o.settings.DryRun.Active() {
		o.drainer.recordReason(ctx, cordoned, hold, event)
	}
	return cordoned, nil
}

func sameDrainMark(a, b NodeState) bool {
	return marks.Node{Drain: a.Mark.Drain}.Equal(marks.Node{Drain: b.Mark.Drain})
}

// NewHold returns the operation's hold on a node that it cordons now.
func (o *Operation) NewHold() marks.Hold {
	return marks.Hold{
		By: marks.Truncate(o.User()), Reason: marks.Truncate(o.settings.Reason),
		Since:   o.drainer.Client.Now().UTC().Truncate(time.Millisecond),
		ForRoll: o.fence != nil, UncordonOnFailure: o.settings.UncordonOnFailure && o.fence == nil,
	}
}

// NoteTolerations reports whether this plan or an earlier one evicts a pod that tolerates the
// cordon. Every node that is cordoned from then on gets the DrainingTaint, since the scheduler
// prefers an empty node.
func (o *Operation) NoteTolerations(planned PlanResult) bool {
	o.lock.Lock()
	defer o.lock.Unlock()
	for _, verdicts := range planned.Verdicts {
		for _, verdict := range verdicts {
			if verdict.Action.Removes() && verdict.Replaced() && verdict.Pod.ToleratesCordon() {
				o.podsTolerateCordon = true
			}
		}
	}
	return o.podsTolerateCordon
}

// AnnounceCordon reports what a cordon made of a node.
func (o *Operation) AnnounceCordon(before, after *cluster.Node) {
	kind := report.NodeCordoned
	if after == nil {
		kind = report.NodeGone
	} else if before.Cordoned {
		kind = report.NodeAlreadyCordoned
	}
	o.drainer.Listen(report.Event{Kind: kind, Node: before.Name})
}

func (o *Operation) cordonOf(name string) (cordonRecord, bool) {
	o.lock.Lock()
	defer o.lock.Unlock()
	cordon, ok := o.cordons[name]
	return cordon, ok
}

func (o *Operation) updateCordon(name string, update func(*cordonRecord)) {
	o.lock.Lock()
	defer o.lock.Unlock()
	cordon := o.cordons[name]
	update(&cordon)
	o.cordons[name] = cordon
}

// Forget drops what the operation knows of a node that is no longer in progress.
func (o *Operation) Forget(name string) {
	o.lock.Lock()
	defer o.lock.Unlock()
	delete(o.cordons, name)
}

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
