package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// BindWindow is how long after a cordon a pod that was already being scheduled may still land.
const BindWindow = 250 * time.Millisecond

// cordonRecord is a cordon that the operation has written, or may have. It belongs to whoever works
// on its node, but for the waits, which other nodes read under the operation's lock.
type cordonRecord struct {
	// before is what the node had, and state what was sent.
	before, state NodeState
	// hold is not on the node if an earlier one does its job.
	hold marks.Hold
	// after is the node that the write returned, and nil if it failed or the node is gone.
	after   *cluster.Node
	written time.Time
	waits   cluster.PostDrainWaits
}

func (o *Operation) cordonOf(name string) *cordonRecord {
	o.lock.Lock()
	defer o.lock.Unlock()
	o.cordons[name] = cmp.Or(o.cordons[name], &cordonRecord{})
	return o.cordons[name]
}

// Forget drops what the operation knows of a node that is no longer in progress.
func (o *Operation) Forget(name string) {
	o.lock.Lock()
	defer o.lock.Unlock()
	delete(o.cordons, name)
}

// Cordon cordons the nodes of a plan, and plans again, since pods may have landed in between.
// The new plan lacks the nodes that are gone. After an error, which is a RefusedError if the new
// plan has findings that fail, the cordons have been rolled back.
//
// The edit goes into the same write.
func (o *Operation) Cordon(ctx context.Context, first PlanResult, edit func(*NodeState)) (_ PlanResult, err error) {
	defer func() {
		if err == nil {
			return
		}
		if undoErr := o.rollBack(first.Nodes); undoErr != nil {
			// Neither is wrapped, since a refusal or a 403 would say that nothing has changed.
			err = fmt.Errorf("%v; %v", err, undoErr)
		}
	}()
	waits := o.postDrainWaits(first)
	taint := o.NoteTolerations(first)
	errs := inParallel(first.Nodes, func(node *cluster.Node) error {
		err := o.cordonNode(ctx, node, "Drain", func(state *NodeState) {
			state.SetWaits(waits[node.Name])
			if o.LeaveLoadBalancers > 0 {
				state.Add(marks.ExcludeFromLoadBalancers)
			}
			if taint {
				state.Add(marks.DrainingTaint)
			}
			if o.Fence == nil && first.keepsPodsOn(node.Name) {
				state.Add(marks.Annotations()...)
			}
			edit(state)
		})
		// kubectl drain needs no right to patch a node that is cordoned already.
		if isDenial(err) && node.Cordoned && o.Fence == nil && o.Reason == "" && o.LeaveLoadBalancers == 0 {
			*o.cordonOf(node.Name) = cordonRecord{after: node}
			return nil
		}
		return err
	})
	if err := cmp.Or(errs...); err != nil {
		return first, err
	}
	var nodes []*cluster.Node
	for _, node := range first.Nodes {
		if after := o.announceCordon(node); after != nil {
			nodes = append(nodes, after)
		}
	}
	if o.DryRun.Active() {
		return first, nil
	}

	second, err := o.replan(ctx, first, nodes)
	if err != nil {
		return first, err
	}
	waits = o.postDrainWaits(second)
	o.lock.Lock()
	defer o.lock.Unlock()
	for name := range waits {
		o.cordons[name].waits = waits[name]
	}
	return second, second.Refusal()
}

// cordonNode puts the operation's hold on the node. The command is the reason of the Event that records a --reason.
func (o *Operation) cordonNode(
	ctx context.Context, node *cluster.Node, command string, edit func(*NodeState),
) (err error) {
	cordon := o.cordonOf(node.Name)
	cordon.hold = o.NewHold()
	cordon.after, err = o.EditNode(ctx, node, func(state *NodeState) {
		// After a lost reply, the cordon that the node shows is our own.
		if cordon.before.Node == nil || !state.Cordoned || !state.Mark.SameDrain(cordon.state.Mark) {
			cordon.before = *state
		}
		state.Hold(cordon.hold)
		edit(state)
		cordon.state = *state
	})
	if err != nil {
		return fmt.Errorf("cannot cordon node %s: %w", node.Name, err)
	}
	cordon.written = time.Now()
	if cordon.after != nil && o.Reason != "" && !o.DryRun.Active() {
		o.recordReason(ctx, node, cordon.hold, command)
	}
	return nil
}

// recordReason is best effort, since kubectl drain needs no right to create Events.
func (o *Operation) recordReason(ctx context.Context, node *cluster.Node, hold marks.Hold, command string) {
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%.200s.%x", node.Name, now.UnixNano())},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
		Type:           corev1.EventTypeNormal,
		Reason:         command,
		Message:        fmt.Sprintf("%s started by %s: %s", command, hold.By, hold.Reason),
		Source:         corev1.EventSource{Component: "kubectl-ops"},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}
	brief, cancel := context.WithTimeout(ctx, bestEffort)
	defer cancel()
	_, err := kube.Call(brief, o.Client, o.Client.Core.Events(metav1.NamespaceDefault).Create, event)
	if err != nil && !apierrors.IsAlreadyExists(err) && ctx.Err() == nil {
		o.Warn(node.Name, "the reason is on node %s, but not in an Event: %v", node.Name, err)
	}
}

// NewHold returns the operation's hold on a node that it cordons now.
func (o *Operation) NewHold() marks.Hold {
	return marks.Hold{
		By:                marks.Truncate(o.User()),
		Reason:            marks.Truncate(o.Reason),
		Since:             o.Client.Now().UTC().Truncate(time.Millisecond),
		ForRoll:           o.Fence != nil,
		UncordonOnFailure: o.UncordonOnFailure && o.Fence == nil,
	}
}

// announceCordon reports what the cordon has made of a node, and returns that.
func (o *Operation) announceCordon(before *cluster.Node) *cluster.Node {
	kind := report.NodeCordoned
	after := o.cordonOf(before.Name).after
	if after == nil {
		kind = report.NodeGone
	} else if before.Cordoned {
		kind = report.NodeAlreadyCordoned
	}
	o.Listen.Announce(kind, before.Name)
	return after
}

// NoteTolerations reports whether this plan or an earlier one evicts a pod that tolerates the
// cordon. Every node that is cordoned from then on gets the DrainingTaint, since the scheduler
// prefers an empty node.
func (o *Operation) NoteTolerations(planned PlanResult) bool {
	tolerant := planned.podsWhere(func(verdict plan.Verdict) bool {
		return verdict.Action.Removes() && verdict.Replaced() && verdict.ToleratesCordon()
	})
	if len(tolerant) > 0 {
		o.podsTolerateCordon.Store(true)
	}
	return o.podsTolerateCordon.Load()
}

// postDrainWaits says what each node must wait for once its pods are gone. A workload that is
// short because of another node in progress must get back what it had before that one.
func (o *Operation) postDrainWaits(planned PlanResult) map[string]cluster.PostDrainWaits {
	index := cluster.NewIndex(planned.Observation.Snapshot)
	o.lock.Lock()
	defer o.lock.Unlock()
	byNode := map[string]cluster.PostDrainWaits{}
	for _, node := range planned.Nodes {
		waits := plan.PostDrainWaits(index, node, planned.Verdicts[node.Name], o.Options.Wait)
		for workload := range waits.Ready {
			for _, other := range o.cordons {
				waits.Ready[workload] = max(waits.Ready[workload], other.waits.Ready[workload])
			}
		}
		byNode[node.Name] = waits
	}
	return byNode
}

// rollBack undoes the cordons of nodes whose pods are untouched.
func (o *Operation) rollBack(nodes []*cluster.Node) error {
	ctx, cancel := o.UndoContext()
	defer cancel()
	return errors.Join(inParallel(nodes, func(node *cluster.Node) error {
		_, err := o.undo(ctx, node.Name, (*cordonRecord).restore)
		return err
	})...)
}

// undo takes back the operation's cordon in one of two ways. It returns the node as that leaves
// it, or nil if it is gone or was not touched.
func (o *Operation) undo(ctx context.Context, name string, how func(*cordonRecord, *NodeState)) (*cluster.Node, error) {
	cordon, uncordoned := o.cordonOf(name), false
	if cordon.before.Node == nil || o.DryRun.Active() {
		return nil, nil
	}
	node, err := o.editByName(ctx, name, func(state *NodeState) {
		how(cordon, state)
		uncordoned = uncordoned || state.Node.Cordoned && !state.Cordoned
	})
	switch {
	case err != nil && cordon.before.Cordoned:
		err = fmt.Errorf("node %s may keep this command's mark: %w", name, err)
	case err != nil:
		err = fmt.Errorf("node %s may still be cordoned (%w); run: kubectl ops uncordon %s", name, err, name)
	case uncordoned && node != nil && !node.Cordoned:
		o.Listen.Announce(report.NodeUncordoned, name)
	}
	return node, err
}

// release removes the hold that this operation placed, and no other.
func (c *cordonRecord) release(state *NodeState) {
	// The node may have taken the cordon, but not the mark that records the hold.
	unmarked := c.after != nil && !c.after.Mark.SameDrain(c.state.Mark)
	if unmarked && state.Mark.SameDrain(c.before.Mark) {
		state.Cordoned = state.Cordoned && c.before.Cordoned
	} else {
		state.Release(c.hold.Equal)
	}
	removeDrainKeys(state)
	if !state.Cordoned {
		state.Mark.Drain, state.Mark.Roll = nil, c.before.Mark.Roll
	}
}

// restore gives the node its earlier mark back, as there is nothing to resume, unless someone has changed it.
func (c *cordonRecord) restore(state *NodeState) {
	if state.Cordoned && state.Mark.SameDrain(c.state.Mark) {
		state.Cordoned, state.Mark = c.before.Cordoned, c.before.Mark
	} else {
		c.release(state)
	}
}

// drainKeys lists what is on a node only while it is being drained.
func drainKeys() []marks.AddedKey { return append(marks.Annotations(), marks.DrainingTaint) }

// removeDrainKeys leaves those keys to a roll that has the node.
func removeDrainKeys(state *NodeState) {
	if holder := state.Mark.Holder; holder == nil || holder.Waiting {
		state.Remove(drainKeys()...)
	}
}
