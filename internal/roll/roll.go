// Package roll maintains nodes a few at a time: it drains each, runs a command, and sees the node
// back into service. A node's progress is kept in its mark, so that a killed roll can go on.
package roll

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Request is what one roll command is asked to do.
type Request struct {
	Nodes          drain.Selection
	MaxUnavailable Limit
	MaxFailures    int
	// StopAfter and Soak are 0 for none.
	StopAfter, Soak time.Duration
	Command         []string
	// Gate and Verify are command lines, or empty for none.
	Gate, Verify      []string
	ExpectReboot      bool
	ExpectReplacement bool
	WaitForDaemons    bool
	AvoidWaitingNodes bool
	RunID             string
	Lease             types.NamespacedName
	// Settings.NodeTimeout covers all of a node's phases.
	Settings drain.Settings

	// Output returns where a program that runs for the node writes. It is closed after the
	// last run; for a program that is retried, lines that were seen before may be left out.
	Output func(node string, retried bool) io.WriteCloser
}

// roller is one roll command. The pool and the report belong to the goroutine that called Run;
// each node in progress has a goroutine of its own.
type roller struct {
	request      Request
	started      time.Time
	drainer      *drain.Drainer
	operation    *drain.Operation
	nodes        *drain.NodeCache
	lease        *lease
	replacements *replacements
	taken        takenNodes
	// leaseCtx ends with the command's context, or when the Lease is lost.
	leaseCtx context.Context

	pool   *pool
	report report.Report
	counts report.NodeCounts
	// touched is set once a node may have been cordoned.
	touched bool
}

// Run plans for every node, takes the Lease, and rolls the nodes.
func Run(ctx context.Context, drainer *drain.Drainer, request Request) report.Report {
	r := &roller{
		request: request, started: time.Now(), drainer: drainer, lease: newLease(drainer.Client, request.Lease),
		taken: takenNodes{uids: sets.New[types.UID]()}, report: report.New(),
	}
	progress, listen := &progressRecorder{describe: drainer.DescribeWait, waits: map[string]*report.Wait{}}, drainer.Listen
	r.lease.progress, drainer.Listen = progress.mark, func(event report.Event) {
		progress.listen(event)
		listen(event)
	}
	// The undo after a signal or a deadline needs the nodes and the Lease too.
	undoCtx, cancel := kube.WithGrace(ctx, kube.UndoTime)
	defer cancel()
	r.nodes = drainer.FollowNodes(undoCtx, request.Nodes.Names)
	r.operation = drainer.NewRollOperation(ctx, request.Settings, r.fence)
	defer r.operation.Close()

	switch err := r.prepare(ctx, undoCtx); {
	case err != nil:
		r.endUnchanged(ctx, err)
	case r.report.Outcome.Unsuccessful():
	case request.Settings.DryRun.Active():
		r.tryLease(ctx)
	// A roll that was cut off after its last node may have left its Lease or its taints to be released.
	case len(r.pool.queue) == 0 && holderOf(r.lease.seen) == "" && len(r.leftovers()) == 0:
		r.checkNodesAtExit()
		r.report.Conclude(report.Rolled)
	default:
		r.rollUnderLease(ctx, undoCtx)
	}
	return r.report
}

// rollUnderLease rolls the nodes, and holds the Lease until the last program has ended.
func (r *roller) rollUnderLease(ctx, undoCtx context.Context) {
	err := r.takeLease(ctx)
	// Even a failed request may have taken it.
	defer func() {
		brief, cancel := r.operation.UndoContext()
		defer cancel()
		if releaseErr := r.lease.release(brief); releaseErr != nil {
			r.drainer.Warn("", "%v; it expires by itself within %s", releaseErr, leaseDuration)
		}
	}()
	if err != nil {
		r.endUnchanged(ctx, err)
		return
	}
	leaseCtx, cancelLeaseCtx := context.WithCancelCause(ctx)
	defer cancelLeaseCtx(nil)
	r.leaseCtx = leaseCtx
	scheduler := r.newScheduler(ctx)
	defer scheduler.stop(nil)

	renewCtx, stopRenewing := context.WithCancel(undoCtx)
	defer stopRenewing()
	go func() {
		if err := r.lease.keepRenewing(renewCtx, scheduler.stopOnRequest); renewCtx.Err() == nil {
			r.drainer.Warn("", "%v; nothing new will be started", err)
			cancelLeaseCtx(err)
		}
	}()

	r.taintWaitingNodes(scheduler.startCtx, undoCtx)
	stopErr := scheduler.run()
	leftoverErr := r.removeLeftovers(undoCtx)
	r.conclude(ctx, stopErr)
	if leftoverErr != nil {
		r.failForLeftovers(ctx, leftoverErr)
	}
}

// takeLease names the holder so that the user of a second roll knows whom to ask, and where to look.
func (r *roller) takeLease(ctx context.Context) error {
	host, _ := os.Hostname()
	details := fmt.Sprintf("pid %d", os.Getpid())
	if r.request.RunID != "" {
		details += ", run " + r.request.RunID
	}
	holder := fmt.Sprintf("%s on %s (%s)", r.operation.User(), host, details)
	return r.lease.take(ctx, holder, r.replacements.mark(), r.request.Settings.DryRun)
}

// recordReplacements renews the Lease, with the nodes that await a replacement.
func (r *roller) recordReplacements(ctx context.Context) error {
	return r.lease.record(ctx, r.replacements.mark)
}

// endUnchanged ends a roll that has changed no node.
func (r *roller) endUnchanged(ctx context.Context, err error) {
	if _, held := errors.AsType[heldError](err); held && ctx.Err() == nil {
		err = drain.RefusedError{Cause: fmt.Errorf("another roll is under way: %w; wait for it to end", err)}
	}
	r.report.Outcome, r.report.Message = drain.FailureOutcome(ctx), err.Error()
	if drain.IsRefused(err) {
		r.report = r.report.AsRefusal()
	} else {
		r.skipQueue(err)
	}
}
