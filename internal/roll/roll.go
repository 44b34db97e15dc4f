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

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-ops/kubectl-ops/internal/drain"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/observe"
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

// shared is the part of a roll that is safe for the goroutines of the nodes in progress to use.
type shared struct {
	Request
	*drain.Drainer
	operation *drain.Operation
	nodeCache *observe.NodeCache
	lease     *lease
	run       *run
	// leaseCtx ends once the Lease can no longer be renewed.
	leaseCtx context.Context
	// taken holds the UIDs of the nodes of which the roll has made itself the holder, or tried to.
	taken            sync.Map
	warnOfNodeLeases sync.Once
}

// roller is one roll command. It belongs to the goroutine that called Run.
type roller struct {
	shared
	// ctx is the command's, and undoCtx outlives it by a few seconds. Nodes may start only until startCtx
	// ends, which stop brings about.
	ctx, undoCtx, startCtx context.Context
	stop                   context.CancelCauseFunc

	pool   *pool
	report report.Report
	counts report.NodeCounts
	// namedOnly is set if the nodes that were not named may not be listed.
	namedOnly bool
	// touched is set once a node may have been cordoned.
	touched bool
	// unjudged is set until the untouched nodes have been judged with an earlier run's nodes back.
	unjudged bool
}

// Run plans for every node, takes the Lease, and rolls the nodes.
func Run(ctx context.Context, drainer *drain.Drainer, request Request) report.Report {
	// The undo after a signal or a deadline needs the nodes and the Lease too.
	undoCtx, cancel := kube.WithGrace(ctx, kube.UndoTime)
	defer cancel()
	r := &roller{shared: shared{Request: request, Drainer: drainer}, ctx: ctx, undoCtx: undoCtx, report: report.New()}
	r.startCtx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	r.lease = newLease(r.Client, r.Lease)
	r.lease.stop = r.stop
	progress := report.NewTracker()
	listen := drainer.Listen
	drainer.Listen = func(event report.Event) {
		progress.Listen(event)
		listen(event)
	}
	r.lease.mark = func() marks.Run {
		mark := *r.run.mark()
		mark.Progress = progressMark(progress)
		return mark
	}
	r.nodeCache = r.Reader.FollowNodes(undoCtx, r.Nodes.Names)
	r.operation = r.NewOperation(ctx, r.Settings)
	r.operation.Fence = r.fence
	defer r.operation.Close()

	if err := r.roll(); err != nil {
		r.concludeUnchanged(err)
	}
	return r.report
}

// roll concludes the report, or else returns why no node was changed.
func (r *roller) roll() error {
	switch err := r.prepare(); {
	case err != nil || r.report.Unsuccessful():
		return err
	case r.tooManyFailed():
		r.conclude(errors.New("--if gave no answer for some nodes"))
	case r.Settings.DryRun.Active():
		r.report.Conclude(report.Planned)
		if r.Settings.DryRun == kube.DryRunServer && len(r.pool.queue) > 0 {
			return r.takeLease()
		}
	// A roll that was cut off after its last node may have left its Lease, marks or taints to be removed.
	case len(r.pool.queue) > 0, marks.HolderOf(r.lease.seen) != "", r.run.resumed,
		len(r.pool.selectedNodes(r.isLeftover)) > 0:
		return r.rollUnderLease()
	default:
		r.conclude(nil)
	}
	return nil
}

// rollUnderLease rolls the nodes, and holds the Lease until the last program has ended.
func (r *roller) rollUnderLease() error {
	// Even a failed request may have taken it.
	defer r.releaseLease()
	if err := r.takeLease(); err != nil {
		return err
	}
	leaseCtx, loseLease := context.WithCancelCause(context.Background())
	r.leaseCtx = leaseCtx
	renewCtx, stopRenewing := context.WithCancel(r.undoCtx)
	defer stopRenewing()
	go func() {
		if err := r.lease.keepRenewing(renewCtx); renewCtx.Err() == nil {
			r.Warn("", "%v; nothing new will be started", err)
			r.stop(err)
			loseLease(err)
		}
	}()

	r.taintWaitingNodes()
	stopErr := r.dispatch()
	ctx, cancel := context.WithTimeout(r.undoCtx, kube.MaxOutage)
	defer cancel()
	err := r.removeLeftovers(ctx)
	r.conclude(stopErr)
	if err == nil && r.run.derived && r.report.Outcome == report.Rolled {
		err = r.forgetRun(ctx)
	}
	if err != nil {
		r.failForLeftovers(err)
	}
	return nil
}

// takeLease names the holder so that the user of a second roll knows whom to ask, and where to look.
func (r *roller) takeLease() error {
	host, _ := os.Hostname()
	identity := fmt.Sprintf("%s on %s (pid %d, run %s)", r.operation.User(), host, os.Getpid(), r.run.id)
	return r.lease.take(r.ctx, identity, r.Settings.DryRun)
}

func (r *roller) releaseLease() {
	ctx, cancel := r.operation.UndoContext()
	defer cancel()
	if err := r.lease.rewrite(ctx, coordinationv1.LeaseSpec{}, 0); err != nil && !is[lostError](err) {
		r.Warn("", "%v; it expires by itself within %s", err, leaseDuration)
	}
}

func is[E error](err error) bool {
	_, found := errors.AsType[E](err)
	return found
}
