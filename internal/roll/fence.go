package roll

import (
	"context"
	"fmt"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// takenError is a node that a live roll under another Lease has in progress.
type takenError struct {
	node  *cluster.Node
	other *lease
}

func (e takenError) Error() string {
	return fmt.Sprintf("another roll has taken node %s: %v", e.node.Name, heldError{e.other.seen})
}

func (e takenError) wait() *report.Wait {
	return report.NewWait(report.WaitOtherRoll, e.node.Ref(), e.other.ref()).WithDetails(holderOf(e.other.seen))
}

// fence comes before each write to a node, which is conditional on the copy that it is given.
// A roll may always write to a node that names it as holder, so that it can finish that node
// without its Lease. To take any other node it needs the Lease, and no live roll may have the node.
func (r *roller) fence(ctx context.Context, node *cluster.Node) error {
	if node.Mark.Holder.Is(r.lease.holder()) {
		return nil
	}
	if err := r.checkOtherRolls(ctx, node); err != nil {
		return err
	}
	// The Lease may be lost, however recently it was renewed, if a later roll has the node or has had it.
	_, takenBefore := r.taken.LoadOrStore(node.UID, true)
	if holder := node.Mark.Holder; takenBefore ||
		holder != nil && holder.AcquireTime.After(r.lease.holder().AcquireTime) {
		return r.lease.renew(ctx)
	}
	return r.lease.confirm(ctx)
}

// checkOtherRolls returns a takenError if the node is not ours to take.
func (r *roller) checkOtherRolls(ctx context.Context, node *cluster.Node) error {
	holder := node.Mark.Holder
	if holder == nil || holder.Waiting || holder.LeaseName() == r.request.Lease {
		return nil
	}
	other := newLease(r.drainer.Client, holder.LeaseName())
	if err := retryThroughOutages(ctx, r.drainer.Client, func() error { return other.read(ctx) }); err != nil {
		return fmt.Errorf("cannot tell whether another roll still has node %s: %w", node.Name, err)
	}
	if other.remaining() > 0 && acquireTimeOf(other.seen).Equal(holder.AcquireTime) {
		return takenError{node, other}
	}
	return nil
}
