package roll

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
)

// taintIsHarmless reports whether the waiting taint can leave no workload in fewer zones. It outweighs soft
// rules for spreading, and would draw replicas into the zones that are finished first.
func taintIsHarmless(selected []*cluster.Node, all map[string]*cluster.Node) bool {
	zones := sets.New[string]()
	for _, node := range all {
		zones.Insert(zoneOf(node))
	}
	hasZone := func(node *cluster.Node) bool { return zoneOf(node) != "" }
	return len(zones.Delete("")) < 2 || !slices.ContainsFunc(selected, hasZone)
}

// taintWaitingNodes steers evicted pods to the nodes that are finished, so that they move once.
// Writes are made under undoCtx, so that none is still in flight when leftovers are removed.
func (r *roller) taintWaitingNodes(ctx, undoCtx context.Context) {
	var waiting []*cluster.Node
	for _, queued := range r.pool.queue {
		// The first group is about to be cordoned, unless a gate holds up its later nodes.
		place := r.reportOf(queued.name)
		first := place.Order == 1 || place.Group == 1 && !r.request.Gate.given()
		if r.request.AvoidWaitingNodes == Yes && !first && !r.pool.commandHasSucceeded(queued) {
			waiting = append(waiting, r.pool.nodes[queued.name])
		}
	}
	holder := r.lease.holder()
	holder.Waiting = true
	errs := r.operation.EditNodes(undoCtx, waiting, func(state *drain.NodeState) {
		if ctx.Err() == nil {
			releaseNode(state)
			state.Mark.Holder = &holder
			state.Add(marks.WaitingTaint)
		}
	})
	if err := firstOwnError(errs); err != nil && ctx.Err() == nil {
		r.drainer.Warn("", "going on without the taint %s on some nodes: %v", marks.WaitingTaint, err)
	}
}

// releaseNode takes off a node all that is there only while a roll has it.
func releaseNode(state *drain.NodeState) {
	state.Mark.Holder = nil
	state.Remove(slices.Concat(marks.Taints(), marks.Annotations())...)
}

// isLeftover reports whether this roll still has the node, or an earlier one failed to release it.
func (r *roller) isLeftover(node *cluster.Node) bool {
	if holder := node.Mark.Holder; holder != nil {
		return holder.LeaseName() == r.request.Lease
	}
	return node.Has(marks.WaitingTaint)
}

func (r *roller) leftovers() []*cluster.Node {
	var nodes []*cluster.Node
	for _, name := range sets.List(r.pool.selected.Union(r.pool.deselected)) {
		if node := r.pool.nodes[name]; node != nil && r.isLeftover(node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// removeLeftovers also makes the last read of the nodes, by which the roll's outcome is judged.
func (r *roller) removeLeftovers(undoCtx context.Context) error {
	ctx, cancel := context.WithTimeout(undoCtx, kube.MaxOutage)
	defer cancel()
	view, syncErr := r.nodes.Sync(ctx)
	if syncErr == nil {
		r.pool.nodes = view.Nodes
	}
	errs := r.operation.EditNodes(ctx, r.leftovers(), func(state *drain.NodeState) {
		if r.isLeftover(state.Node) {
			releaseNode(state)
		}
	})
	return cmp.Or(firstOwnError(errs), syncErr)
}

// forgetRun takes the marks of a finished run off the nodes, so that the same command starts afresh.
// Meanwhile the Lease says that all nodes are finished, since some no longer show it.
func (r *roller) forgetRun(undoCtx context.Context) error {
	ctx, cancel := context.WithTimeout(undoCtx, kube.MaxOutage)
	defer cancel()
	r.run.update(func(mark *marks.Run) { mark.Finished = true })
	if err := r.lease.renew(ctx); err != nil {
		return firstOwnError([]error{err})
	}
	r.taken.Clear()
	isDone := func(node *cluster.Node) bool { return r.run.progressOf(node).Phase == marks.PhaseDone }
	var done []*cluster.Node
	for _, node := range r.pool.nodes {
		if isDone(node) {
			done = append(done, node)
		}
	}
	err := firstOwnError(r.operation.EditNodes(ctx, done, func(state *drain.NodeState) {
		if isDone(state.Node) {
			state.Mark.Roll = nil
		}
	}))
	if err == nil {
		r.run.update(func(mark *marks.Run) { *mark = marks.Run{} })
	}
	return err
}

// firstOwnError passes over the nodes that another roll has taken, and now looks after.
func firstOwnError(errs []error) error {
	return cmp.Or(slices.DeleteFunc(errs, func(err error) bool {
		_, taken := errors.AsType[takenError](err)
		_, lost := errors.AsType[lostError](err)
		return taken || lost
	})...)
}
