// Package roll maintains nodes a few at a time: it drains each, runs a command, and sees the node
// back into service. A node's progress is kept in its mark, so that a killed roll can go on.
package roll

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/onnode"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Choice is a flag that may be left out.
type Choice int

// The values of a Choice.
const (
	Unstated Choice = iota
	Yes
	No
)

// Request is what one roll command is asked to do.
type Request struct {
	Nodes          drain.Selection
	MaxUnavailable Limit
	MaxFailures    int
	// StopAt and Soak are zero for none. StopAfter is StopAt as the user gave it.
	StopAt    time.Time
	StopAfter string
	Soak      time.Duration

	Command, If, Gate, Verify Program
	// OnNode is the Runner of Command, If and Verify if they run on the node, and else nil.
	OnNode *onnode.Runner

	ExpectReboot, ExpectReplacement, AvoidWaitingNodes Choice
	WaitForDaemons                                     bool
	// RunID is empty to have one derived.
	RunID string
	Lease types.NamespacedName
	// Settings.NodeTimeout covers all of a node's phases.
	Settings drain.Settings

	// Output returns where a program that runs for the node writes. It is closed after the
	// last run; for a program that is retried, lines that were seen before may be left out.
	Output func(node string, retried bool) io.WriteCloser
}

// roller is one roll command. The pool and the report belong to the goroutine that called Run;
// each node in progress has a goroutine of its own.
type roller struct {
	request   Request
	drainer   *drain.Drainer
	operation *drain.Operation
	nodes     *drain.NodeCache
	lease     *lease
	run       *run
	// leaseCtx ends with the command's context, or when the Lease is lost.
	leaseCtx context.Context
	// taken holds the UIDs of the nodes of which the roll has made itself the holder, or tried to.
	taken            sync.Map
	warnOfNodeLeases sync.Once

	pool   *pool
	report report.Report
	counts report.NodeCounts
	// withoutTurn holds the results of the selected nodes that were never queued, or that --if has taken out.
	withoutTurn []report.NodeReport
	// touched is set once a node may have been cordoned.
	touched bool
	// unjudged is set until the untouched nodes have been judged with an earlier run's nodes back.
	unjudged bool
}

// Run plans for every node, takes the Lease, and rolls the nodes.
func Run(ctx context.Context, drainer *drain.Drainer, request Request) report.Report {
	r := &roller{
		request: request, drainer: drainer, lease: newLease(drainer.Client, request.Lease), report: report.New(),
	}
	progress := &progressRecorder{describe: drainer.DescribeWait, waits: map[string]*report.Wait{}}
	listen := drainer.Listen
	drainer.Listen = func(event report.Event) {
		progress.listen(event)
		listen(event)
	}
	r.lease.mark = func() marks.Run {
		mark := r.run.snapshot()
		mark.Progress = progress.mark()
		return mark
	}
	// The undo after a signal or a deadline needs the nodes and the Lease too.
	undoCtx, cancel := kube.WithGrace(ctx, kube.UndoTime)
	defer cancel()
	r.nodes = drainer.Reader.FollowNodes(undoCtx, request.Nodes.Names)
	r.operation = drainer.NewRollOperation(ctx, request.Settings, r.fence)
	defer r.operation.Close()

	switch err := r.prepare(ctx, undoCtx); {
	case err != nil:
		r.endUnchanged(ctx, err)
	case r.report.Outcome.Unsuccessful():
	case r.counts.Failed > request.MaxFailures:
		r.conclude(ctx, errors.New("--if gave no answer for some nodes"))
	case request.Settings.DryRun.Active():
		r.report.Conclude(report.Planned)
		r.tryLease(ctx)
	// A roll that was cut off after its last node may have left its Lease, taints or marks to be removed.
	case len(r.pool.queue) == 0 && holderOf(r.lease.seen) == "" && len(r.leftovers()) == 0 && !r.run.resumed:
		r.conclude(ctx, nil)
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
	if leftoverErr == nil && r.run.derived && r.report.Outcome == report.Rolled {
		leftoverErr = r.forgetRun(undoCtx)
	}
	if leftoverErr != nil {
		r.failForLeftovers(ctx, leftoverErr)
	}
}

// takeLease names the holder so that the user of a second roll knows whom to ask, and where to look.
func (r *roller) takeLease(ctx context.Context) error {
	host, _ := os.Hostname()
	holder := fmt.Sprintf("%s on %s (pid %d, run %s)", r.operation.User(), host, os.Getpid(), r.run.id)
	return r.lease.take(ctx, holder, r.request.Settings.DryRun)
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
