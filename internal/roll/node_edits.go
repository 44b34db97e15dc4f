package roll

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/lists"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// takenError is a node that a live roll under another Lease has in progress.
type takenError struct {
	error
	wait *report.Wait
}

// fence comes before each write to a node, which is conditional on the copy that it is given.
// A roll may always write to a node that names it as holder, so that it can finish that node
// without its Lease. To take any other node it needs the Lease, and no live roll may have the node.
func (s *shared) fence(ctx context.Context, node *cluster.Node) error {
	holder := node.Mark.Holder
	if holder.Is(s.lease.holder) {
		return nil
	}
	if err := s.checkOtherRolls(ctx, node); err != nil {
		return err
	}
	// The Lease may be lost, however recently it was renewed, if a later roll has the node or has had it.
	_, takenBefore := s.taken.LoadOrStore(node.UID, true)
	if takenBefore || holder != nil && holder.AcquireTime.After(s.lease.holder.AcquireTime) {
		return s.lease.renew(ctx)
	}
	return s.lease.rewrite(ctx, s.lease.claim, renewInterval)
}

// checkOtherRolls returns a takenError if the node is not ours to take.
func (s *shared) checkOtherRolls(ctx context.Context, node *cluster.Node) error {
	holder := node.Mark.Holder
	if holder == nil || holder.Waiting || holder.LeaseName() == s.Lease {
		return nil
	}
	other := newLease(s.Client, holder.LeaseName())
	if err := s.Client.RetryThroughOutages(ctx, func() error { return other.read(ctx) }); err != nil {
		return fmt.Errorf("cannot tell whether another roll still has node %s: %w", node.Name, err)
	}
	if other.remaining() <= 0 || !other.acquiredAt(holder.AcquireTime) {
		return nil
	}
	return takenError{
		fmt.Errorf("another roll has taken node %s: %v", node.Name, heldError{other.seen}),
		other.wait(report.WaitOtherRoll, node.Ref()),
	}
}

// editNodes edits those of the nodes that match, and still do at the write. It passes over any that another
// roll has taken, and now looks after.
func (r *roller) editNodes(
	ctx context.Context, nodes []*cluster.Node, matches func(*cluster.Node) bool, edit func(*drain.NodeState),
) error {
	errs := r.operation.EditNodes(ctx, lists.Filter(nodes, matches), func(state *drain.NodeState) {
		if matches(state.Node) {
			edit(state)
		}
	})
	return cmp.Or(slices.DeleteFunc(errs, isOvertaken)...)
}

func isOvertaken(err error) bool { return is[takenError](err) || is[lostError](err) }

// taintIsHarmless reports whether the waiting taint can leave no workload in fewer zones. It outweighs soft
// rules for spreading, and would draw replicas into the zones that are finished first.
func taintIsHarmless(selected []*cluster.Node, all nodeMap) bool {
	zones := sets.New[string]()
	for _, node := range all {
		zones.Insert(zoneOf(node))
	}
	hasZone := func(node *cluster.Node) bool { return zoneOf(node) != "" }
	return len(zones.Delete("")) < 2 || !slices.ContainsFunc(selected, hasZone)
}

// taintWaitingNodes steers evicted pods to the nodes that are finished, so that they move once.
// Writes are made under undoCtx, so that none is still in flight when leftovers are removed.
func (r *roller) taintWaitingNodes() {
	waits := func(node *cluster.Node) bool {
		// The first group is about to be cordoned, unless a gate holds up its later nodes.
		place := r.report.Node(node.Name)
		first := place.Order == 1 || place.Group == 1 && !r.Gate.given()
		return r.AvoidWaitingNodes == Yes && !first && r.mayStart()
	}
	holder := r.lease.holder
	holder.Waiting = true
	err := r.editNodes(r.undoCtx, r.pool.nodesToDrain(), waits, func(state *drain.NodeState) {
		letGo(state)
		state.Mark.Holder = &holder
		state.Add(marks.WaitingTaint)
	})
	if err != nil && r.mayStart() {
		r.Warn("", "going on without the taint %s on some nodes: %v", marks.WaitingTaint, err)
	}
}

// letGo takes off a node all that is there only while a roll has it.
func letGo(state *drain.NodeState) {
	state.Mark.Holder = nil
	state.Remove(append(marks.Taints(), marks.Annotations()...)...)
}

// isLeftover reports whether a node is or was selected, and this roll or an earlier one has yet to let it go.
func (r *roller) isLeftover(node *cluster.Node) bool {
	holder := node.Mark.Holder
	kept := holder != nil && holder.LeaseName() == r.Lease || holder == nil && node.Has(marks.WaitingTaint)
	return kept && (r.pool.selected.Has(node.Name) || r.report.Has(node.Name))
}

// removeLeftovers also makes the last read of the nodes, by which the roll's outcome is judged.
func (r *roller) removeLeftovers(ctx context.Context) error {
	view, err := r.nodeCache.Sync(ctx)
	if err == nil {
		r.pool.nodes = view.Nodes
	}
	return cmp.Or(r.editNodes(ctx, oldestFirst(r.pool.nodes), r.isLeftover, letGo), err)
}

// forgetRun takes the marks of a finished run off the nodes, so that the same command starts afresh.
// Meanwhile the Lease says that all nodes are finished, since some no longer show it.
func (r *roller) forgetRun(ctx context.Context) error {
	r.run.update(func(mark *marks.Run) { mark.Finished = true })
	if err := r.lease.renew(ctx); isOvertaken(err) {
		return nil
	} else if err != nil {
		return err
	}
	r.taken.Clear()
	isDone := func(node *cluster.Node) bool { return r.run.progressOf(node).Phase == marks.PhaseDone }
	err := r.editNodes(ctx, oldestFirst(r.pool.nodes), isDone, func(state *drain.NodeState) { state.Mark.Roll = nil })
	if err == nil {
		r.run.latest.Store(&marks.Run{})
	}
	return err
}
