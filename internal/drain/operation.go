package drain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/step"
	"github.com/kubectl-ops/kubectl-ops/internal/kube"
	"github.com/kubectl-ops/kubectl-ops/internal/marks"
	"github.com/kubectl-ops/kubectl-ops/internal/report"
)

// Settings say how an Operation treats each of its nodes.
type Settings struct {
	Reason string
	// NodeTimeout is 0 for none.
	NodeTimeout       time.Duration
	UncordonOnFailure bool
	// LeaveLoadBalancers is how long load balancers get to drop a node, and 0 to leave it in them.
	LeaveLoadBalancers time.Duration
	DryRun             kube.DryRun
}

// WithNodeTimeout starts the deadline of one node.
func (s Settings) WithNodeTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.NodeTimeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, s.NodeTimeout, fmt.Errorf("timed out after --node-timeout=%s", s.NodeTimeout))
}

// Operation is one command's work on nodes: Cordon, EvictPods and, on a failure, an undo. A drain
// cordons all of its nodes at once, and a roll one at a time. Its methods may be called for
// different nodes at the same time.
type Operation struct {
	*Drainer
	Settings
	// User returns the name of whoever runs the command. The first call may cost a request.
	User func() string
	// Fence is set by a roll, before its first write. It returns an error if the roll may not write to the node.
	Fence func(context.Context, *cluster.Node) error

	engine *engine
	// undoCtx outlives a deadline or a signal by a few seconds.
	undoCtx    context.Context
	cancelUndo context.CancelFunc

	// podsTolerateCordon is set once a plan has had a pod to evict that could come back.
	podsTolerateCordon atomic.Bool

	lock        sync.Mutex
	cordons     map[string]*cordonRecord
	refusedKeys sets.Set[marks.AddedKey]
}

// NewOperation starts an operation that ends with ctx. The caller must Close it.
func (d *Drainer) NewOperation(ctx context.Context, settings Settings) *Operation {
	o := &Operation{
		Drainer:     d,
		Settings:    settings,
		User:        sync.OnceValue(func() string { return d.WhoAmI(ctx) }),
		cordons:     map[string]*cordonRecord{},
		refusedKeys: sets.Set[marks.AddedKey]{},
	}
	o.undoCtx, o.cancelUndo = kube.WithGrace(ctx, kube.UndoTime)
	o.engine = startEngine(ctx, o)
	return o
}

// Close ends the operation's watches. No node may be in progress.
func (o *Operation) Close() {
	o.engine.stop()
	o.cancelUndo()
}

// UndoContext is for taking back our own changes. It lasts a few seconds, whether or not a
// deadline or a signal has ended the command.
func (o *Operation) UndoContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(o.undoCtx, kube.UndoTime)
}

// NodeResult is how the eviction of a node's pods ended.
type NodeResult step.Ending

// Err is nil for a node that is drained or gone.
func (r NodeResult) Err() error {
	switch r.Report.Outcome {
	case report.Drained, report.Gone:
		return nil
	case report.Refused:
		return RefusedError{errors.New(r.Report.Message)}
	default:
		return errors.New(r.Report.Message)
	}
}

// EvictPods empties a node of the plan that Cordon returned. If the node will be uncordoned,
// workloads that cannot be scheduled without it are left to AwaitWorkloads.
func (o *Operation) EvictPods(
	ctx context.Context, planned PlanResult, node *cluster.Node, willUncordon bool,
) NodeResult {
	cordon := o.cordonOf(node.Name)
	task := step.Task{
		Node:           node.Name,
		UID:            node.UID,
		Together:       cluster.NamesOf(planned.Nodes),
		Planned:        planned.Verdicts[node.Name],
		Protections:    planned.Protections,
		NoRoom:         planned.Findings.About(report.NoRoom, report.PinnedToNode),
		ExpectsScaleUp: planned.options.ExpectsScaleUpFor(node),
		PostDrainWaits: cordon.waits,
		NodeReturns:    willUncordon,
	}
	if !cordon.before.Cordoned {
		task.NotBefore = cordon.written.Add(BindWindow)
	}
	unfinished := o.awaitLoadBalancers(ctx, node, cordon.written)
	result := o.engine.run(ctx, task, planned.Observation)
	kinds := map[report.Outcome]report.EventKind{report.Drained: report.NodeDrained, report.Gone: report.NodeGone}
	kind := cmp.Or(kinds[result.Report.Outcome], report.NodeStopped)
	o.Listen(report.Event{Kind: kind, Node: node.Name, Report: result.Report})
	if unfinished != nil {
		result.Report.Waits = []*report.Wait{unfinished}
	}
	return result
}

// awaitLoadBalancers returns the wait if ctx ends during it.
func (o *Operation) awaitLoadBalancers(ctx context.Context, node *cluster.Node, labelled time.Time) *report.Wait {
	if remaining := o.LeaveLoadBalancers - time.Since(labelled); remaining > 0 {
		wait := report.WaitLoadBalancers.For(node.Ref())
		wait.Since, wait.Duration = labelled, o.LeaveLoadBalancers
		o.Listen(report.Event{Kind: report.Waiting, Node: node.Name, Wait: wait})
		if kube.Sleep(ctx, remaining) != nil {
			return wait
		}
	}
	return nil
}

// AwaitWorkloads waits until workloads that a node's drain deferred are ready. The plan is
// empty if an earlier command drained the node.
func (o *Operation) AwaitWorkloads(
	ctx context.Context, planned PlanResult, node string, waits cluster.PostDrainWaits,
) NodeResult {
	seed := planned.Observation
	if seed.Snapshot == nil {
		seed.Snapshot = cluster.NewSnapshot(time.Now())
	}
	task := step.Task{Node: node, PostDrainWaits: waits, OnlyWait: true}
	task.ExpectsScaleUp = planned.options.ExpectsScaleUpFor(seed.Nodes[node])
	return o.engine.run(ctx, task, seed)
}

// Workloads says what the operation has cost the workloads whose pods it evicted. It is nil unless
// the operation waits for readiness, since it has then watched none. Call it before Close.
func (o *Operation) Workloads() []report.WorkloadCost {
	if !o.Options.Wait.Ready || o.DryRun.Active() {
		return nil
	}
	e, costs := o.engine, make(chan []report.WorkloadCost)
	e.post(func() { costs <- e.live.Costs(e.state.Evictions) })
	return <-costs
}
