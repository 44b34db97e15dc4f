package roll

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// heldNodePatience bounds the wait for pods that need a node which someone else keeps cordoned.
const heldNodePatience = 30 * time.Second

// planAndCordon plans for the node again, and cordons it.
func (n *nodeRun) planAndCordon() (err error) {
	r := n.roller
	n.enter(report.PhasePlan)
	if n.planned, err = r.plan(n.ctx, n.node); err != nil {
		return err
	}
	shared, err := r.findDowntimeBeside(n.ctx, n.node)
	if err != nil {
		return err
	}
	n.planned.Findings = append(n.planned.Findings, shared...).Merged()
	n.findings = n.planned.Findings
	// What was ready before an earlier COMMAND must come back, even if that COMMAND broke it.
	earlier := n.progress
	n.progress = marks.Roll{RunID: r.request.RunID, Phase: marks.Draining, Daemons: earlier.Daemons}
	if r.request.rebootWouldCount(n.node, earlier) {
		n.progress.BootID = earlier.BootID
	}
	if err = n.planned.Refusal(); err == nil {
		// For a pod that tolerates the cordon, this node must score worse than the waiting ones.
		keepTaint := r.request.AvoidWaitingNodes && r.operation.NoteTolerations(n.planned)
		n.planned, err = r.operation.Cordon(n.ctx, n.planned, func(state *drain.NodeState) {
			n.claim(state)
			if state.Remove(marks.WaitingTaint); keepTaint {
				state.Add(marks.WaitingTaint)
			}
		})
		n.findings = append(n.findings, n.planned.Findings.Beyond(n.findings)...)
	}
	if len(n.planned.Nodes) == 0 {
		n.node, n.goneAnnounced = nil, true
		return nil
	}
	n.node, n.report.Pods = n.planned.Nodes[0], n.planned.Report().Nodes[0].Pods
	n.adoptHold()
	return err
}

// evictPods empties the node.
func (n *nodeRun) evictPods() error {
	n.enter(report.PhaseDrain)
	ctx, cancel := n.untilLeaseIsLost()
	defer cancel()
	// A new node brings back the room that the old one had, whoever has cordoned that.
	roomReturns := n.roller.request.ExpectReplacement || !n.node.HeldApartFromRolls()
	ended := n.roller.operation.EvictPods(ctx, n.planned, n.node, roomReturns)
	n.report.Pods, n.report.Waits, n.findings, n.deferred = ended.Report.Pods, ended.Report.Waits, ended.Findings, ended.Deferred
	if ended.Report.Outcome == report.Gone {
		n.node, n.goneAnnounced = nil, true
		return goneError{}
	}
	return ended.Err()
}

// untilLeaseIsLost is the node's context for work that must not go on without the Lease.
func (n *nodeRun) untilLeaseIsLost() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(n.ctx)
	leaseCtx := n.roller.leaseCtx
	stop := context.AfterFunc(leaseCtx, func() {
		if lost, ok := errors.AsType[lostError](context.Cause(leaseCtx)); ok {
			cancel(lost)
		}
	})
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// waitForWorkloads waits for the pods that could not be scheduled without the node.
func (n *nodeRun) waitForWorkloads() error {
	if len(n.deferred.Ready) == 0 {
		return nil
	}
	n.enter(report.PhaseWorkloads)
	ctx := n.ctx
	if n.node != nil && n.node.Cordoned {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, heldNodePatience, fmt.Errorf("someone else keeps it cordoned, and its pods found no other node within %s", heldNodePatience))
		defer cancel()
	}
	ended := n.roller.operation.AwaitWorkloads(ctx, n.planned, n.member.name, n.deferred)
	n.report.Waits, n.deferred = ended.Report.Waits, cluster.PostDrainWaits{}
	return ended.Err()
}
