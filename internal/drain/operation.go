package drain

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-ops/kubectl-ops/internal/cluster"
	"github.com/kubectl-ops/kubectl-ops/internal/drain/plan"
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

// Operation is one command's work on nodes: Cordon, EvictPods and, on a failure, UndoCordon. A
// drain cordons all of its nodes at once, and a roll one at a time. Its methods may be called
// for different nodes at the same time.
type Operation struct {
	drainer  *Drainer
	settings Settings
	engine   *Engine
	// fence is nil unless the operation is a roll's.
	fence Fence
	user  func() string
	// undoCtx outlives a deadline or a signal by a few seconds.
	undoCtx    context.Context
	cancelUndo context.CancelFunc

	lock    sync.Mutex
	cordons map[string]cordonRecord
	// podsTolerateCordon is set once a plan has had a pod to evict that could come back.
	podsTolerateCordon bool
	refusedKeys        sets.Set[marks.Key]
}

// Fence returns an error if a roll may not write to the node.
type Fence func(context.Context, *cluster.Node) error

// NewOperation starts an operation that ends with ctx. The caller must Close it.
func (d *Drainer) NewOperation(ctx context.Context, settings Settings) *Operation {
	o := &Operation{
		drainer: d, settings: settings, engine: d.StartEngine(ctx),
		user:    sync.OnceValue(func() string { return d.WhoAmI(ctx) }),
		cordons: map[string]cordonRecord{}, refusedKeys: sets.New[marks.Key](),
	}
	o.undoCtx, o.cancelUndo = kube.WithGrace(ctx, kube.UndoTime)
	return o
}

// NewRollOperation is NewOperation for a roll, all of whose writes to nodes pass the fence.
func (d *Drainer) NewRollOperation(ctx context.Context, settings Settings, fence Fence) *Operation {
	o := d.NewOperation(ctx, settings)
	o.fence = fence
	return o
}

// Close ends the operation's watches.
func (o *Operation) Close() {
	o.engine.Stop()
	o.cancelUndo()
}

// User returns the name of whoever runs the command.
func (o *Operation) User() string { return o.user() }

// UndoContext is for taking back our own changes. It lasts a few seconds, whether or not a
// deadline or a signal has ended the command.
func (o *Operation) UndoContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(o.undoCtx, kube.UndoTime)
}

// NodeResult is how the eviction of a node's pods ended.
type NodeResult struct {
	Report   report.NodeReport
	Findings report.Findings
	// Deferred holds the workloads that cannot be ready until the node is uncordoned.
	Deferred cluster.PostDrainWaits
}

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
	cordon, _ := o.cordonOf(node.Name)
	unfinished := o.waitForLoadBalancers(ctx, node, cordon)
	ending := o.engine.RunTask(ctx, step.Task{
		Node:           node.Name,
		UID:            node.UID,
		Together:       namesOf(planned.Nodes),
		Planned:        planned.Verdicts[node.Name],
		Protections:    planned.Protections,
		NoRoom:         planned.Findings.About(report.NoRoom, report.PinnedToNode),
		ScalesUp:       planned.options.ScalesUp(node),
		PostDrainWaits: cordon.waits,
		NotBefore:      cordon.notEmptyBefore(),
		NodeReturns:    willUncordon,
	}, planned.Observation)

	result := NodeResult{Report: ending.Report, Findings: ending.Findings, Deferred: cluster.NewPostDrainWaits()}
	if unfinished != nil {
		result.Report.Waits = []*report.Wait{unfinished}
	}
	if ending.Report.Outcome == report.Gone {
		result.Deferred = cordon.waits
	} else if willUncordon {
		for _, workload := range ending.Deferred {
			result.Deferred.Ready[workload] = cordon.waits.Ready[workload]
		}
	}
	return result
}

// waitForLoadBalancers returns the wait if ctx ends during it.
func (o *Operation) waitForLoadBalancers(ctx context.Context, node *cluster.Node, cordon cordonRecord) *report.Wait {
	remaining := time.Until(cordon.written.Add(o.settings.LeaveLoadBalancers))
	if remaining <= 0 {
		return nil
	}
	wait := report.NewWait(report.WaitLoadBalancers, node.Ref())
	wait.Since, wait.Duration = cordon.written, o.settings.LeaveLoadBalancers
	o.drainer.Listen(report.Event{Kind: report.Waiting, Node: node.Name, Wait: wait})
	if kube.Sleep(ctx, remaining) == nil {
		return nil
	}
	return wait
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
	task.ScalesUp = planned.options.ScalesUp(seed.Nodes[node])
	return NodeResult{Report: o.engine.RunTask(ctx, task, seed).Report}
}

// postDrainWaits says what each node must wait for once its pods are gone. A workload that is
// short because of another node in progress must get back what it had before that one.
func (o *Operation) postDrainWaits(planned PlanResult) map[string]cluster.PostDrainWaits {
	index := cluster.NewIndex(planned.Observation.Snapshot)
	o.lock.Lock()
	defer o.lock.Unlock()
	byNode := map[string]cluster.PostDrainWaits{}
	for _, node := range planned.Nodes {
		waits := plan.PostDrainWaits(index, node, planned.Verdicts[node.Name], planned.options.Wait)
		for workload := range waits.Ready {
			for _, other := range o.cordons {
				waits.Ready[workload] = max(waits.Ready[workload], other.waits.Ready[workload])
			}
		}
		byNode[node.Name] = waits
	}
	return byNode
}

// Workloads says what the operation has cost the workloads whose pods it evicted. It is nil unless
// the operation waits for readiness, since it has then watched none. Call it before Close.
func (o *Operation) Workloads() []report.WorkloadCost {
	if !o.drainer.Options.Wait.Ready || o.settings.DryRun.Active() {
		return nil
	}
	return o.engine.costs()
}

func (e *Engine) costs() []report.WorkloadCost {
	result := make(chan []report.WorkloadCost, 1)
	e.post(func() { result <- e.live.Costs(e.state.Evictions()) })
	select {
	case costs := <-result:
		return costs
	case <-e.stopped:
		return nil
	}
}
